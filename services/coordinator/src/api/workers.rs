use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use withy_proto::v1;

use crate::launcher::Launcher;
use crate::wire::job::WorkerStream;

const GREETING_LIMIT: Duration = Duration::from_secs(30);

/// How many messages may be on their way to one worker.
const MAX_IN_FLIGHT: usize = 8;

pub struct Workers(pub Arc<Launcher>);

#[tonic::async_trait]
impl v1::jobs_server::Jobs for Workers {
    type WorkStream = ReceiverStream<Result<v1::ToWorker, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<v1::FromWorker>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (down, to_worker) = mpsc::channel(MAX_IN_FLIGHT);
        let greeting =
            tokio::time::timeout(GREETING_LIMIT, WorkerStream::greet(request.into_inner(), down));
        let (ticket, stream) =
            greeting.await.map_err(|_| Status::deadline_exceeded("no `hello` came"))??;
        if !self.0.welcome(&ticket, stream) {
            return Err(Status::permission_denied("that ticket is for no lease"));
        }
        Ok(Response::new(ReceiverStream::new(to_worker)))
    }
}
