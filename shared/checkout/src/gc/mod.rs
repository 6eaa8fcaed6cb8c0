//! Lists what withy keeps on disk, and frees whatever holds no work that would be lost.

mod demos;
mod rest;
mod runs;
mod worktrees;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Serialize, Serializer};
use withy_client::Client;
use withy_home::Home;

use crate::error::Result;
use crate::repository::Repository;

pub struct Sweep<'a> {
    pub client: &'a Client,
    pub home: &'a Home,
    /// The only repository whose refs are removed with their runs.
    pub here: Option<&'a Repository>,
    pub older_than: Duration,
    pub frees_unlanded: bool,
    pub is_dry_run: bool,
}

#[derive(Serialize)]
pub struct Item {
    /// `worktree`, `run`, `demo`, `store` or `damaged`.
    pub kind: &'static str,
    pub name: String,
    pub path: String,
    pub bytes: u64,
    pub state: &'static str,
    /// The run that it belongs to.
    pub run: Option<String>,
    pub action: Action,
    pub reason: Option<Kept>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Keep,
    Free,
    Failed,
}

/// Why an item is still there.
#[derive(Debug, thiserror::Error)]
pub enum Kept {
    #[error(transparent)]
    Failed(crate::error::Error),
    #[error("{} may hold work of {} that is stored nowhere else", tree.display(), match run {
        Some(run) => format!("run {run}"),
        None => "an unknown run".to_owned(),
    })]
    UnstoredWork { tree: PathBuf, run: Option<String> },
    #[error("it may hold work of run {0} that its damaged store has lost")]
    StoreDamaged(String),
    #[error("it may hold work that is stored nowhere else")]
    Damaged,
    #[error("its records can't be read")]
    Unreadable,
    #[error("one of its worktrees is kept")]
    HasWorktree,
    #[error("it is paused; `withy resume` finishes it")]
    Paused,
    #[error("a later round of its loop is kept")]
    HasLaterRound,
    #[error("some of its work has not landed")]
    Unlanded,
    #[error("a server can't know whether its result was fetched")]
    OnServer,
    #[error("its result was not found on any branch or tag of its repository")]
    Undelivered,
    #[error("one of its refs has work that is on no branch or tag")]
    StrayRefs,
    #[error("you have worked in {}", .0.display())]
    WorkedIn(PathBuf),
    #[error("one of its runs is kept")]
    HasRun,
    #[error("it has a run that the journal no longer lists")]
    HasForgottenRun,
    #[error("it is your current directory")]
    Current,
}

impl Sweep<'_> {
    pub async fn execute(&self) -> Result<Vec<Item>> {
        let stored = self.client.stored_runs().await?;
        // On a server, only the runs can be listed and freed.
        let is_local = self.client.terms.is_none();
        let mut items = if is_local { self.worktrees(&stored).await? } else { Vec::new() };
        let (old, kept) = self.runs(&stored, &items).await;
        items.extend(old);
        if is_local && !self.is_dry_run {
            crate::series::sweep(self.home, &kept);
        }
        if is_local {
            items.extend(self.demos(&stored, &kept).await?);
            items.extend(self.stores_and_damaged().await?);
        }
        Ok(items)
    }

    /// Frees one repository's old runs with their refs, and leaves its worktrees warm.
    pub async fn old_runs(&self, here: &Repository) -> Result<()> {
        if self.client.terms.is_some() {
            return self.refs_of_freed_runs(here).await;
        }
        let mut stored = self.client.stored_runs().await?;
        stored.retain(|it| it.run.as_ref().is_some_and(|run| run.repository == here.id));
        let worktrees = Sweep { is_dry_run: true, ..*self }.worktrees(&stored).await?;
        self.runs(&stored, &worktrees).await;
        Ok(())
    }

    /// Awaits `free` unless there is a reason to keep the item or this is a dry run. One failure stops nothing else.
    async fn settle(
        &self,
        item: Item,
        reason: Option<Kept>,
        free: impl Future<Output = Result<()>>,
    ) -> Item {
        if reason.is_some() {
            return Item { reason, ..item };
        }
        match if self.is_dry_run { Ok(()) } else { free.await } {
            Ok(()) => Item { action: Action::Free, ..item },
            Err(error) => {
                Item { action: Action::Failed, reason: Some(Kept::Failed(error)), ..item }
            }
        }
    }

    /// `None` if the folder's age can't be read.
    fn is_old(&self, folder: &Path) -> Option<bool> {
        let changed = folder.metadata().and_then(|it| it.modified()).ok()?;
        Some(changed.elapsed().unwrap_or_default() >= self.older_than)
    }
}

impl Item {
    /// Measures the folder at `path`, and names it by its path from `top`.
    async fn measure(kind: &'static str, top: &Path, path: &Path, state: &'static str) -> Self {
        Self {
            kind,
            name: path.strip_prefix(top).unwrap_or(path).to_string_lossy().into_owned(),
            path: path.to_string_lossy().into_owned(),
            bytes: withy_git::disk_usage(path).await,
            state,
            run: None,
            action: Action::Keep,
            reason: None,
        }
    }
}

impl Serialize for Kept {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
