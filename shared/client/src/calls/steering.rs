//! What the user can ask for one task, or for a plan.

use withy_proto::v1;

use super::{ANSWER_LIMIT, Client, ClientError, answer};
use crate::view::Run;

impl Client {
    pub async fn steer(&self, run: &Run, task: &str, text: String) -> Result<(), ClientError> {
        let request = v1::SteerTaskRequest { run: Some(run.into()), task: task.to_owned(), text };
        answer(ANSWER_LIMIT, self.api().steer_task(request)).await.map(drop)
    }

    /// Makes a task pending again, and leaves its run paused.
    pub async fn retry(&self, run: &Run, task: &str) -> Result<(), ClientError> {
        let request = v1::RetryTaskRequest { run: Some(run.into()), task: task.to_owned() };
        answer(ANSWER_LIMIT, self.api().retry_task(request)).await.map(drop)
    }

    /// Lets the work of a run that is not running land in spite of the base's own failures.
    pub async fn accept_known_failures(&self, run: &Run) -> Result<(), ClientError> {
        answer(ANSWER_LIMIT, self.api().accept_known_failures(v1::RunName::from(run)))
            .await
            .map(drop)
    }

    /// Gives a run the tasks of `draft`, and leaves it paused.
    pub async fn accept(&self, run: &Run, draft: &str) -> Result<(), ClientError> {
        let request = v1::AcceptPlanRequest { run: Some(run.into()), draft: draft.to_owned() };
        answer(ANSWER_LIMIT, self.api().accept_plan(request)).await.map(drop)
    }
}
