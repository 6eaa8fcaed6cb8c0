//! Relays a person's request for a pull request to the forge service, which alone can push, and relays its answer back.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::Stream;
use tokio::sync::{broadcast, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use withy_proto::v1::{self, Publication};
use withy_system::timeout;

use super::call::Call;
use crate::wire::parse;

/// How long to wait for the forge service. It is long because a push may need a check first.
const LIMIT: Duration = Duration::from_mins(15);
const MAX_WAITING: usize = 64;

pub struct Publications {
    /// The channel to each repository's forge service.
    services: Mutex<HashMap<String, mpsc::Sender<Publication>>>,
    ended: broadcast::Sender<Publication>,
}

impl Default for Publications {
    fn default() -> Self {
        Self { services: Mutex::default(), ended: broadcast::Sender::new(MAX_WAITING) }
    }
}

impl Publications {
    pub fn watch(
        &self,
        call: &Call<'_>,
        repository: &str,
    ) -> Result<impl Stream<Item = Publication> + use<>, Status> {
        call.check_forge()?;
        call.check_sees(&parse(repository)?)?;
        let (sender, wishes) = mpsc::channel(MAX_WAITING);
        self.services().insert(repository.to_owned(), sender);
        Ok(ReceiverStream::new(wishes))
    }

    pub async fn ask(&self, call: &Call<'_>, name: v1::RunName) -> Result<Publication, Status> {
        let id = call.find(Some(name)).await?;
        let run = call.outline(&id).await?;
        call.check_owner(&run)?;
        if matches!(run.status(), v1::RunStatus::Running | v1::RunStatus::Paused) {
            return Err(Status::failed_precondition(format!("run {id} has not ended")));
        }
        let mut ended = self.ended.subscribe();
        let service = self.services().get(&run.repository).cloned();
        let wish = Publication { run: run.id.clone(), ..Publication::default() };
        let gone = || {
            Status::failed_precondition(format!(
                "no forge service handles this repository: run `withy pr {id}` in a clone of it"
            ))
        };
        let service = service.filter(|it| it.try_send(wish).is_ok()).ok_or_else(gone)?;
        call.record(&id, None, "OpenPullRequest", serde_json::json!({})).await;
        let answer = async {
            loop {
                tokio::select! {
                    Ok(it) = ended.recv() => if it.run == run.id { return Ok(it) },
                    () = service.closed() => return Err(gone()),
                }
            }
        };
        timeout(LIMIT, answer)
            .await
            .map_err(|_| Status::deadline_exceeded("the forge service has not answered"))?
    }

    pub async fn end(&self, call: &Call<'_>, publication: Publication) -> Result<(), Status> {
        call.check_forge()?;
        call.find(Some(v1::RunName { repository: String::new(), name: publication.run.clone() }))
            .await?;
        // Whoever asked may have gone.
        let _ = self.ended.send(publication);
        Ok(())
    }

    fn services(&self) -> MutexGuard<'_, HashMap<String, mpsc::Sender<Publication>>> {
        self.services.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
