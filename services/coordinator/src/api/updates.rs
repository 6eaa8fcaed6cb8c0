//! The stream of updates that a run's client watches.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tonic::Status;
use withy_proto::v1;

use crate::driver::Driven;
use crate::machine::RunStatus;
use crate::wire::view;

/// Changes that come quicker than this share an update.
const PACE: Duration = Duration::from_millis(25);

/// The client that a run belongs to.
struct Owner {
    driven: Arc<Driven>,
    changes: watch::Receiver<Option<Result<(), String>>>,
    /// The revision of the last update.
    seen: Option<u64>,
}

/// Updates until the run has stopped. Dropping the stream pauses the run.
pub fn updates(driven: Arc<Driven>) -> BoxStream<'static, Result<v1::Run, Status>> {
    let owner = Owner { changes: driven.changes(), driven, seen: None };
    stream::unfold(Some(owner), |owner| async { Some(owner?.next().await) }).boxed()
}

impl Owner {
    async fn next(mut self) -> (Result<v1::Run, Status>, Option<Self>) {
        if self.seen.is_some() {
            let _ = tokio::time::timeout(PACE, self.driven.finished()).await;
        }
        loop {
            let end = self.changes.borrow_and_update().clone();
            let run = self.driven.run.read().await;
            if let Some(end) = end {
                return (end.map(|()| view::whole(&run)).map_err(Status::internal), None);
            }
            // That the run has stopped is news only once its trace is out.
            if run.status == RunStatus::Running && Some(run.revision) > self.seen {
                let update = view::changes(&run, self.seen.replace(run.revision));
                drop(run);
                return (Ok(update), Some(self));
            }
            drop(run);
            let _ = self.changes.changed().await;
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.driven.pause("its client went away");
    }
}
