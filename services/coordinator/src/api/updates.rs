//! The stream of updates that a run's clients watch.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::watch;
use tonic::Status;
use withy_proto::v1;
use withy_run::Pause;

use crate::driver::Driven;
use crate::machine::RunStatus;
use crate::runs::RunsError;
use crate::wire::view;

/// Changes that come quicker than this share an update.
const PACE: Duration = Duration::from_millis(25);

pub type Updates = BoxStream<'static, Result<v1::Run, Status>>;

/// A client's relation to the run that it watches.
pub struct Role {
    /// The run pauses when this client goes away.
    pub is_owner: bool,
    /// The client shows the run's requests to a person.
    pub is_attendant: bool,
}

struct Viewer {
    role: Role,
    _attendance: Option<watch::Receiver<()>>,
    driven: Arc<Driven>,
    changes: watch::Receiver<Option<Result<(), String>>>,
    /// The revision of the last update.
    seen: Option<u64>,
}

/// Updates until the run has stopped.
pub fn updates(driven: Arc<Driven>, role: Role) -> Updates {
    let _attendance = role.is_attendant.then(|| driven.attend());
    let viewer = Viewer { role, _attendance, changes: driven.changes(), driven, seen: None };
    stream::unfold(Some(viewer), |viewer| async { Some(viewer?.next().await) }).boxed()
}

impl Viewer {
    async fn next(mut self) -> (Result<v1::Run, Status>, Option<Self>) {
        if self.seen.is_some() {
            let _ = tokio::time::timeout(PACE, self.driven.finished()).await;
        }
        loop {
            let end = self.changes.borrow_and_update().clone();
            let run = self.driven.run.read().await;
            if let Some(end) = end {
                // The server's next coordinator resumes the run, and the client reconnects to it.
                if run.spec.hosting.is_some()
                    && run.status == RunStatus::Paused
                    && self.driven.is_stopped_with_coordinator()
                {
                    return (Err(RunsError::Stopping.into()), None);
                }
                return (end.map(|()| view::whole(&run)).map_err(Status::internal), None);
            }
            // A stop is not sent here, but when the driver has finished and the trace has been exported.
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

impl Drop for Viewer {
    fn drop(&mut self) {
        if self.role.is_owner {
            self.driven.pause(Pause::ClientGone);
        }
    }
}
