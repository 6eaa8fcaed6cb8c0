//! The details of a run or a task.

use withy_proto::v1;

use super::{ANSWER_LIMIT, Chunks, Client, ClientError, GIT_LIMIT, answer};
use crate::view::Run;
use crate::view::detail::{RunDetail, TaskDetail};

impl Client {
    /// With an empty `repository`, the run is looked up in all repositories.
    pub async fn run_detail(&self, repository: &str, name: &str) -> Result<RunDetail, ClientError> {
        let request = v1::RunName { repository: repository.to_owned(), name: name.to_owned() };
        answer(ANSWER_LIMIT, self.api().get_run_detail(request)).await?.try_into()
    }

    /// With no `first`, the excerpt is the transcript's last page.
    pub async fn task_detail(
        &self,
        run: &Run,
        task: &str,
        first: Option<u64>,
        known_bytes: Option<u64>,
    ) -> Result<TaskDetail, ClientError> {
        let request = v1::GetTaskDetailRequest {
            run: Some(run.into()),
            task: task.to_owned(),
            first,
            known_bytes,
        };
        let v1::TaskDetail { task, snapshot, excerpt } =
            answer(ANSWER_LIMIT, self.api().get_task_detail(request)).await?;
        let planned = task.and_then(|task| task.try_into().ok());
        Ok(TaskDetail {
            planned: planned.ok_or(ClientError::Unreadable { what: "a task" })?,
            snapshot,
            excerpt,
        })
    }

    /// The diff of the landed work, or of a task's changes, even while it runs. Binary files are only named.
    pub async fn diff_to_read(
        &self,
        run: &Run,
        task: Option<&str>,
        (is_whole_change, context): (bool, Option<u32>),
    ) -> Result<Chunks, ClientError> {
        let request = v1::GetDiffRequest {
            run: Some(run.into()),
            task: task.map(str::to_owned),
            is_for_reading: true,
            is_whole_change,
            context,
        };
        answer(GIT_LIMIT, self.api().get_diff(request)).await.map(Chunks)
    }
}
