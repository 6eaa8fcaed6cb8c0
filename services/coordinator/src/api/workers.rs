use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use futures::{FutureExt, future};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use withy_proto::v1;
use withy_run::words;

use super::call;
use crate::launcher::{Launcher, Member, Source};
use crate::wire::job::WorkerStream;
use crate::wire::parse_all;

const GREETING_LIMIT: Duration = Duration::from_secs(30);
/// How many messages may be on their way to one worker.
const MAX_IN_FLIGHT: usize = 8;

pub struct Workers(pub Arc<Launcher>);

#[tonic::async_trait]
impl v1::jobs_server::Jobs for Workers {
    type WorkStream = BoxStream<'static, Result<v1::ToWorker, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<v1::FromWorker>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let token = call::caller(&request)?;
        let (down, to_worker) = mpsc::channel(MAX_IN_FLIGHT);
        let greeting =
            withy_system::timeout(GREETING_LIMIT, WorkerStream::greet(request.into_inner(), down));
        let (hello, stream) =
            greeting.await.map_err(|_| Status::deadline_exceeded("no `hello` came"))??;
        let to_worker = ReceiverStream::new(to_worker);
        match &self.0.source {
            Source::Pool(pool) => {
                let member = Member {
                    name: words::one_line(&hello.name, 64),
                    version: words::one_line(&hello.version, 64),
                    labels: hello.labels,
                    warm: parse_all(&hello.warm)?,
                    token,
                };
                // The response stream owns the wait, so a worker that hangs up leaves the pool at once.
                let wait = pool
                    .clone()
                    .keep(member, stream, self.0.pulse)
                    .into_stream()
                    .filter_map(|()| future::ready(None));
                Ok(Response::new(stream::select(to_worker, wait).boxed()))
            }
            _ if self.0.tickets.welcome(&hello.ticket, stream) => {
                Ok(Response::new(to_worker.boxed()))
            }
            _ => Err(Status::permission_denied(
                "that ticket does not belong to a job, and this coordinator has no worker pool",
            )),
        }
    }
}
