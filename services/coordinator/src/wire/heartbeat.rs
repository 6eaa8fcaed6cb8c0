//! Heartbeats to and from a worker. They flow beside its lease, whatever that is busy with.

use futures::stream::{BoxStream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{Pulse, v1};

/// How many of a worker's messages may wait for its lease. While the queue is full, the worker does not count as silent.
const MAX_WAITING: usize = 8;

pub type Incoming = BoxStream<'static, Result<v1::FromWorker, Status>>;

/// Takes the heartbeats out of `up`. The future moves the other messages, and resolves if the lease lapses.
pub fn keep(
    pulse: Pulse,
    up: &mut Incoming,
    down: mpsc::Sender<Result<v1::ToWorker, Status>>,
) -> impl Future<Output = String> + use<> {
    let (pass_on, waiting) = mpsc::channel(MAX_WAITING);
    let mut raw = std::mem::replace(up, ReceiverStream::new(waiting).boxed());
    let listen = async move {
        loop {
            match pulse.hear_worker(raw.next()).await {
                Err(silence) => return format!("it sent no heartbeat for {silence:?}"),
                Ok(Some(Ok(v1::FromWorker { message: Some(Up::Heartbeat(_)) }))) => {}
                Ok(Some(message)) => drop(pass_on.send(message).await),
                Ok(None) => break,
            }
        }
        // The lease still has the last messages to read, and then sees the end of the stream by itself.
        drop(pass_on);
        std::future::pending().await
    };
    async move {
        tokio::select! {
            cause = listen => cause,
            never = pulse.beat(|| send_beat(&down)) => match never {},
        }
    }
}

/// Resolves once a worker with no job has fallen silent, gone away or sent anything but a heartbeat.
pub async fn idle(
    pulse: Pulse,
    up: &mut Incoming,
    down: &mpsc::Sender<Result<v1::ToWorker, Status>>,
) {
    let listen = async {
        while let Ok(Some(Ok(v1::FromWorker { message: Some(Up::Heartbeat(_)) }))) =
            pulse.hear_worker(up.next()).await
        {}
    };
    tokio::select! {
        () = listen => {}
        never = pulse.beat(|| send_beat(down)) => match never {},
    }
}

fn send_beat(down: &mpsc::Sender<Result<v1::ToWorker, Status>>) {
    // If the queue is full, its messages show the worker that the coordinator is alive.
    let _ = down.try_send(Ok(v1::ToWorker { message: Some(Down::Heartbeat(v1::Heartbeat {})) }));
}
