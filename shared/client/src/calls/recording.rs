//! What a replay needs of a stored run.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use withy_git::Refs;
use withy_proto::v1;
use withy_run::{Plan, PlanError};

use super::{ANSWER_LIMIT, Chunks, Client, ClientError, answer};
use crate::view::Run;

impl Client {
    /// The plan that a run was started with.
    pub async fn plan(&self, run: &Run) -> Result<Plan, ClientError> {
        let plan = answer(ANSWER_LIMIT, self.api().get_plan(v1::RunName::from(run))).await?;
        plan.try_into().map_err(|_: PlanError| ClientError::Unreadable { what: "a plan" })
    }

    /// The uncommitted files that a run's base lacks.
    pub async fn uncommitted(&self, run: &Run) -> Result<Vec<PathBuf>, ClientError> {
        let spec = answer(ANSWER_LIMIT, self.api().get_spec(v1::RunName::from(run))).await?;
        Ok(spec.uncommitted.into_iter().map(PathBuf::from).collect())
    }

    /// The top of the checkout that a run on this machine was started in.
    pub async fn checkout(&self, run: &Run) -> Result<PathBuf, ClientError> {
        let spec = answer(ANSWER_LIMIT, self.api().get_spec(v1::RunName::from(run))).await?;
        Ok(OsString::from_vec(spec.repository.unwrap_or_default().root_path).into())
    }

    /// The branches and tags that a run's jobs had. A run of format 1 had none.
    pub async fn refs(&self, run: &str) -> Result<Option<Refs>, ClientError> {
        let name = v1::RunName { repository: String::new(), name: run.to_owned() };
        let spec = answer(ANSWER_LIMIT, self.api().get_spec(name)).await?;
        let v1::Repository { refs, default_branch, .. } = spec.repository.unwrap_or_default();
        let refs = Refs::from_wire(refs, default_branch);
        let refs = refs.map_err(|_| ClientError::Unreadable { what: "a run's refs" })?;
        Ok(Some(refs).filter(|refs| *refs != Refs::default()))
    }

    /// A transcript as its model saw it. It is not for showing: it may hold what looks like a secret.
    pub async fn verbatim_transcript(&self, run: &Run, task: &str) -> Result<Vec<u8>, ClientError> {
        let request = v1::GetTranscriptRequest {
            run: Some(run.into()),
            task: task.to_owned(),
            is_verbatim: true,
        };
        Chunks(answer(ANSWER_LIMIT, self.api().get_transcript(request)).await?).gather().await
    }
}
