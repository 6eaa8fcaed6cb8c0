//! Stores the user's orders for a task or a plan, whether or not its run has a driver.

use std::time::SystemTime;

use withy_run::RunId;

use super::{HANDOVER_PATIENCE, Runs, RunsError};
use crate::audit;
use crate::journal::Replay;
use crate::machine::{Answer, Decision, Effect, Input, Refusal, RequestId, Run, TaskIndex};
use crate::wire::record::read_draft;

impl Runs {
    /// Returns once the message is stored.
    pub async fn steer(&self, id: &RunId, task: TaskIndex, text: &str) -> Result<(), RunsError> {
        let input = || Input::Steer { task, text: text.to_owned() };
        if let Some(driven) = self.driven(id) {
            if driven.offer(input()).await {
                return Ok(());
            }
            driven.run.read().await.may_steer(task, text)?;
            // The message is allowed and was not taken, so the driver is stopping.
            driven.finished().await;
        }
        self.amend(id, input(), |run| run.may_steer(task, text)).await
    }

    /// Leaves the run paused, with the task pending.
    pub async fn retry(&self, id: &RunId, task: TaskIndex) -> Result<(), RunsError> {
        if let Some(driven) = self.driven(id) {
            driven.run.read().await.may_retry(task)?;
            // A running run may not be retried, so this driver is stopping.
            driven.finished().await;
        }
        self.amend(id, Input::Retry(task), |run| run.may_retry(task)).await
    }

    /// Leaves the run paused, with the draft's tasks pending.
    pub async fn accept(&self, id: &RunId, draft: String) -> Result<(), RunsError> {
        let draft = read_draft(draft);
        if let Some(driven) = self.driven(id) {
            driven.run.read().await.may_accept(&draft)?;
            // A run pauses when its plan waits, so this driver is stopping.
            driven.finished().await;
        }
        self.amend(id, Input::Accept(draft.clone()), |run| run.may_accept(&draft)).await
    }

    /// Returns whether the request was open. A request about tests stays open even if its run has paused.
    pub async fn answer(
        &self,
        id: &RunId,
        request: &RequestId,
        answer: Answer,
        for_run: bool,
    ) -> Result<bool, RunsError> {
        let input = || Input::Answered { id: request.clone(), answer: answer.clone(), for_run };
        if let Some(driven) = self.driven(id) {
            if driven.offer(input()).await {
                return Ok(true);
            }
            if driven.run.read().await.guard.asked_of(request).is_none() {
                return Ok(false);
            }
            // The request is open and the answer was not taken, so the driver is stopping.
            driven.finished().await;
        }
        let mut was_open = false;
        self.amend(id, input(), |run| {
            was_open = run.guard.asked_of(request).is_some();
            Ok(())
        })
        .await?;
        Ok(was_open)
    }

    /// A run that is running is refused.
    pub async fn accept_known_failures(&self, id: &RunId) -> Result<(), RunsError> {
        self.await_handover(id).await;
        self.amend(id, Input::AcceptKnownFailures, |_| Ok(())).await
    }

    pub async fn publish(
        &self,
        id: &RunId,
        pull_request: withy_run::PullRequest,
    ) -> Result<(), RunsError> {
        self.await_handover(id).await;
        self.amend(id, Input::Publish(pull_request), |_| Ok(())).await
    }

    /// Waits for a stopping driver to finish. A client hears that a run has stopped a moment before that.
    async fn await_handover(&self, id: &RunId) {
        if let Some(driven) = self.driven(id)
            && tokio::time::timeout(HANDOVER_PATIENCE, driven.winding_down()).await.is_ok()
        {
            driven.finished().await;
        }
    }

    pub async fn conclude(&self, id: &RunId, text: String) -> Result<(), RunsError> {
        self.amend(id, Input::Conclude(text), |_| Ok(())).await
    }

    /// A run that is running is refused.
    pub async fn dismiss(&self, id: &RunId) -> Result<(), RunsError> {
        self.amend(id, Input::Dismiss, |_| Ok(())).await
    }

    /// Gives an input to a run that has no driver, if `allow` accepts it.
    async fn amend(
        &self,
        id: &RunId,
        input: Input,
        allow: impl FnOnce(&Run) -> Result<(), Refusal>,
    ) -> Result<(), RunsError> {
        let _lock = self.lock_to_change(id).await?;
        let Replay { mut run, mut log, last_at } = self.replay(id).await?;
        let interrupted = run.step(Input::Interrupted, last_at).events;
        allow(&run)?;
        log.append(&interrupted, &run, last_at).await?;
        let now = SystemTime::now();
        let Decision { events, effects } = run.step(input, now);
        log.append(&events, &run, now).await?;
        for effect in effects {
            if let Effect::Audit { task, call } = effect {
                let line = audit::line(&run, task, call, now);
                audit::append(self.home.audit(id), line).await.map_err(RunsError::Folder)?;
            }
        }
        Ok(())
    }
}
