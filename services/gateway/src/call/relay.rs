//! Passes a provider's reply on piece by piece, and meters it on the way.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use withy_model::Meter;
use withy_system::{expiry, timeout};

use super::bill::Bill;
use crate::upstream::{Answer, Call, Slot};

/// How long the provider may be silent, or the client may leave the reply unread. A model can think for minutes.
const IDLE_LIMIT: Duration = Duration::from_secs(5 * 60);
/// The limit on a whole reply, which ends a stream that sends keep-alives but never finishes.
const STREAM_LIMIT: Duration = Duration::from_secs(60 * 60);
const QUEUED_PIECES: usize = 16;

/// The client's end of a reply, and the reasons to stop writing to it.
struct Outlet<'a> {
    pieces: mpsc::Sender<io::Result<Bytes>>,
    lease_ended: &'a CancellationToken,
    overtime: BoxFuture<'static, ()>,
}

pub(super) async fn relay(
    (mut answer, slot): (Answer, Slot),
    call: &Call,
    bill: Bill,
    lease_ended: &CancellationToken,
    client: oneshot::Sender<Response>,
) {
    let (pieces, queue) = mpsc::channel(QUEUED_PIECES);
    let mut outlet = Outlet { pieces, lease_ended, overtime: Box::pin(expiry(STREAM_LIMIT)) };
    let mut headers = std::mem::take(&mut answer.headers);
    call.add_window(&mut headers);
    let _ = client.send((answer.status, headers, body(queue)).into_response());

    let mut unsettled = Some((bill, Meter::new(call.format)));
    let mut redactor = call.redactor();
    let mut next = Some(Ok(answer.first.take()));
    let mut is_overloaded = false;
    let is_whole = loop {
        let piece = match next {
            Some(Ok(Some(piece))) => piece,
            Some(Ok(None)) => break true,
            Some(Err(_)) | None => break false,
        };
        if let Some((_, meter)) = &mut unsettled {
            meter.feed(&piece);
            // The client asks again as soon as it sees the error, and must find the back-off in place.
            if meter.is_overloaded() && !std::mem::replace(&mut is_overloaded, true) {
                slot.overloaded(&call.model);
            }
        }
        // Settle before sending the last event: the client's next call follows at once, and must find this one billed.
        if let Some((bill, meter)) = unsettled.take_if(|(_, meter)| meter.is_done()) {
            if !is_overloaded {
                slot.completed();
            }
            bill.settle(Some(meter)).await;
        }
        if !outlet.send(redactor.pass(piece)).await {
            break false;
        }
        next = outlet.watch(answer.rest.chunk()).await;
    };
    drop((answer, slot));
    if let Some((bill, meter)) = unsettled {
        bill.settle(Some(meter)).await;
    }
    if is_whole {
        outlet.send(redactor.finish()).await;
    } else {
        // Abort the body, so that the client does not mistake a broken reply for a complete one.
        let broken = Err(io::ErrorKind::ConnectionAborted.into());
        let _ = timeout(IDLE_LIMIT, outlet.pieces.send(broken)).await;
    }
}

fn body(queue: mpsc::Receiver<io::Result<Bytes>>) -> Body {
    Body::from_stream(ReceiverStream::new(queue).then(|piece| async {
        // Yield so that hyper flushes: it writes only when a body is pending, and drops unwritten data when one fails.
        if piece.is_err() {
            tokio::task::yield_now().await;
        }
        piece
    }))
}

impl Outlet<'_> {
    /// Returns whether the client is still taking the reply.
    async fn send(&mut self, piece: Bytes) -> bool {
        let pieces = self.pieces.clone();
        piece.is_empty() || matches!(self.watch(pieces.send(Ok(piece))).await, Some(Ok(())))
    }

    /// Waits for `work`, unless the client hangs up, the lease ends or a time limit is met.
    async fn watch<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lease_ended.cancelled() => None,
            () = self.pieces.closed() => None,
            () = &mut self.overtime => None,
            done = timeout(IDLE_LIMIT, work) => done.ok(),
        }
    }
}
