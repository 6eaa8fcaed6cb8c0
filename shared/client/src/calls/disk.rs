//! The calls that free disk space, and that follow a repository that has moved.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use withy_git::UserRepository;
use withy_proto::v1;

use super::{Client, ClientError, GIT_LIMIT, answer};
use crate::view::Run;

/// What is needed to decide whether a run can be deleted.
pub struct StoredRun {
    pub id: String,
    pub folder: PathBuf,
    /// `None` if its records can't be read.
    pub run: Option<Run>,
    /// The top of its checkout.
    pub root: PathBuf,
    pub has_unlanded_work: bool,
    pub is_store_damaged: bool,
    pub bytes: u64,
}

impl Client {
    /// The runs of every repository, newest first.
    pub async fn stored_runs(&self) -> Result<Vec<StoredRun>, ClientError> {
        let request = v1::ListStoredRunsRequest {};
        let list = answer(GIT_LIMIT, self.api().list_stored_runs(request)).await?;
        let path = |bytes| PathBuf::from(OsString::from_vec(bytes));
        let read = |stored: v1::StoredRun| StoredRun {
            id: stored.id,
            folder: path(stored.folder),
            run: stored.run.and_then(|run| run.try_into().ok()),
            root: path(stored.root_path),
            has_unlanded_work: stored.has_unlanded_work,
            is_store_damaged: stored.is_store_damaged,
            bytes: stored.bytes,
        };
        Ok(list.runs.into_iter().map(read).collect())
    }

    pub async fn remove_run(&self, run: &Run) -> Result<(), ClientError> {
        answer(GIT_LIMIT, self.api().remove_run(v1::RunName::from(run))).await.map(drop)
    }

    /// Tells the coordinator that the repository `id` has the refs of these runs.
    pub async fn claim_runs(
        &self,
        id: &str,
        git: &UserRepository,
        runs: Vec<String>,
    ) -> Result<(), ClientError> {
        let request = v1::ClaimRunsRequest {
            repository: id.to_owned(),
            objects_path: git.common_dir().join("objects").into_os_string().into_vec(),
            root_path: git.top().as_os_str().as_bytes().to_vec(),
            runs,
        };
        answer(GIT_LIMIT, self.api().claim_runs(request)).await.map(drop)
    }
}
