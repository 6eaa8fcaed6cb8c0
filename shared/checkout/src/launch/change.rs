//! Makes a run continue a change: from its branch's current tip, and with its earlier runs' results and spending.

use withy_client::Client;
use withy_client::view::Run;
use withy_git::{ObjectId, UserRepository};
use withy_run::{Change, EarlierRun};

use super::request::{Base, Request};
use crate::change::tip_of;
use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::{delivery, paths};

const MAX_FILES: usize = 10_000;

impl Request {
    /// Continues from a run that has ended, with its settings. Returns what the supervisor is told of that run. `pushed` is the
    /// change's tip and origin, if a remote has it.
    pub async fn continue_from(
        &mut self,
        client: &Client,
        repository: &Repository,
        mut run: Run,
        pushed: Option<[ObjectId; 2]>,
    ) -> Result<EarlierRun> {
        if !run.status.has_ended() {
            return Err(Error::NotEnded(run.id));
        }
        let git = &repository.git;
        if git.resolve(run.head.as_str()).await?.is_none() {
            delivery::fetch(client, git, &run).await?;
        }
        let tip;
        [tip, run.origin] = match pushed {
            Some(span) => span,
            None => [tip_of(git, &run).await?, run.origin.clone()],
        };
        self.inherit(client, &run).await?;
        self.change.branch = run.change.branch.clone().or(Some(run.branch.clone()));
        self.refs = client.refs(&run.id).await?;
        self.start_at(git, &tip, &run.origin).await?;
        Ok(run.as_earlier())
    }

    /// Takes the settings of the change's last run, and adds that run to its history.
    pub async fn inherit(&mut self, client: &Client, run: &Run) -> Result<()> {
        let plan = client.plan(run).await?;
        if self.sources.folder.as_os_str().is_empty() {
            self.sources.folder.clone_from(&plan.settings().folder);
        }
        self.sources.earlier = Some(plan);
        self.is_exposed |= run.tasks.iter().any(|task| task.is_exposed);
        self.change = Change { branch: None, ..run.next_change() };
        Ok(())
    }

    /// Starts from `tip`, in a change that begins at `origin`.
    pub async fn start_at(
        &mut self,
        git: &UserRepository,
        tip: &ObjectId,
        origin: &ObjectId,
    ) -> Result<()> {
        self.base = Base::Revision(tip.to_string());
        self.change.files =
            paths::texts(git.changed_files(origin, tip).await?.iter().take(MAX_FILES));
        Ok(())
    }
}
