//! What the user can ask for one task.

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
}
