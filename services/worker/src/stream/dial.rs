//! Reaches the coordinator, and waits for a job.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};
use withy_git::Pool;
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::jobs_client::JobsClient;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{MAX_MESSAGE_BYTES, Pulse, root_cause, v1};

use super::{beat, send};
use crate::{Address, Options, WorkerError};

/// How many messages may be on their way, in each direction.
pub const MAX_IN_FLIGHT: usize = 16;

/// A job as it came, with both directions of its stream.
pub struct Dialled {
    pub job: v1::Job,
    pub transcript: Vec<u8>,
    pub up: mpsc::Sender<v1::FromWorker>,
    pub down: Streaming<v1::ToWorker>,
}

pub async fn dial(options: &Options) -> Result<Dialled, WorkerError> {
    let link = match &options.coordinator {
        Address::Socket(socket) => {
            let channel = withy_proto::dial(socket).await;
            withy_proto::without_token(
                channel.map_err(|error| WorkerError::NoJob(root_cause(&error)))?,
            )
        }
        Address::Server(remote) => remote.link(),
    };
    let (up, sent) = mpsc::channel(MAX_IN_FLIGHT);
    send(&up, Up::Hello(hello(options))).await?;
    let mut client = JobsClient::new(link).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let pulse = options.pulse;
    let opened = pulse.hear_coordinator(client.work(ReceiverStream::new(sent))).await;
    let mut down = opened.map_err(WorkerError::Unwatched)?.map_err(no_job)?.into_inner();
    let (job, transcript) = tokio::select! {
        received = receive_job(&mut down, pulse) => received?,
        never = beat(pulse, up.downgrade()) => match never {},
    };
    Ok(Dialled { job, transcript, up, down })
}

fn hello(options: &Options) -> v1::Hello {
    // Only a server chooses among workers.
    let pools = match options.coordinator {
        Address::Socket(_) => Vec::new(),
        Address::Server(_) => Pool::all(&options.folder).unwrap_or_default(),
    };
    let pools = pools.into_iter().filter(|pool| pool.received().is_dir());
    let ids = pools
        .filter_map(|pool| pool.0.file_name()?.to_str()?.parse::<withy_git::RepositoryId>().ok());
    v1::Hello {
        ticket: options.ticket.clone(),
        name: options.name.clone(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        labels: options.labels.clone(),
        warm: ids.map(|id| id.to_string()).collect(),
    }
}

async fn receive_job(
    down: &mut Streaming<v1::ToWorker>,
    pulse: Pulse,
) -> Result<(v1::Job, Vec<u8>), WorkerError> {
    let mut transcript = Vec::new();
    loop {
        let next = pulse.hear_coordinator(down.message()).await.map_err(WorkerError::Unwatched)?;
        match next.map_err(no_job)?.and_then(|next| next.message) {
            Some(Down::Transcript(chunk)) => transcript.extend(chunk.data),
            Some(Down::Heartbeat(_)) => {}
            Some(Down::Job(job)) => return Ok((job, transcript)),
            _ => return Err(WorkerError::NoJob("the stream ended before a job came".to_owned())),
        }
    }
}

fn no_job(status: Status) -> WorkerError {
    WorkerError::NoJob(
        std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), root_cause),
    )
}
