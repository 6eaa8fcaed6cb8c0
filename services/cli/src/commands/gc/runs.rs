//! Removes old runs whose work the user has.

use jiff::Timestamp;
use withy_coordinator::Home;
use withy_git::UserRepository;

use super::Args;
use super::listing::{Action, Item};
use crate::client::{Client, StoredRun};
use crate::removal::remove_run;
use crate::repository::{Repository, refs};
use crate::view::{Run, RunStatus, between};

pub struct Sweep<'a> {
    pub args: &'a Args,
    pub home: &'a Home,
    pub client: &'a Client,
    pub here: Option<&'a Repository>,
}

impl Sweep<'_> {
    /// Gives an item for each old run, and all the runs that stay.
    pub async fn collect<'r>(
        &self,
        runs: &'r [StoredRun],
        worktrees: &[Item],
    ) -> (Vec<Item>, Vec<&'r StoredRun>) {
        let (mut items, mut kept) = (Vec::new(), Vec::new());
        for stored in runs {
            let item = self.settle(stored, worktrees).await;
            if item.as_ref().is_none_or(|item| item.action != Action::Free) {
                kept.push(stored);
            }
            items.extend(item);
        }
        (items, kept)
    }

    async fn settle(&self, stored: &StoredRun, worktrees: &[Item]) -> Option<Item> {
        let measure = async |state| {
            let item = Item::measure("run", self.home.path(), &stored.folder, state).await;
            Item {
                name: stored.id.clone(),
                bytes: stored.bytes,
                run: Some(stored.id.clone()),
                ..item
            }
        };
        let Some(run) = &stored.run else {
            let reason = Some("its records can't be read".to_owned());
            return Some(Item { reason, ..measure("unknown").await });
        };
        let age = between(run.stopped?, Timestamp::now());
        if run.status == RunStatus::Running || age < self.args.older_than {
            return None;
        }
        let mut own = worktrees.iter().filter(|item| item.run.as_ref() == Some(&run.id));
        let objection = if own.any(|item| item.action != Action::Free) {
            Some("one of its worktrees is kept")
        } else if self.args.unlanded {
            None
        } else if run.status == RunStatus::Paused {
            Some("it is paused; `withy resume` finishes it")
        } else if stored.has_unlanded_work {
            Some("some of its work has not landed")
        } else if run.owner.is_some() && run.head != run.base {
            Some("a server can't know whether its result was fetched")
        } else if !is_delivered(stored, run).await {
            Some("its result was not found on any branch or tag of its repository")
        } else if has_stray_refs(stored, run).await {
            Some("one of its refs has work that is on no branch or tag")
        } else {
            None
        };
        let item = measure(run.status.as_str()).await;
        Some(
            self.args
                .settle(
                    item,
                    objection.map(str::to_owned),
                    remove_run(self.client, self.home, self.here, run),
                )
                .await,
        )
    }
}

/// A run that nobody fetched has its result in the store alone. A question that git can't answer is a no.
async fn is_delivered(stored: &StoredRun, run: &Run) -> bool {
    if run.head == run.base && !run.is_base_dirty {
        return true;
    }
    let Ok(git) = UserRepository::discover(&stored.root).await else { return false };
    git.has_on_a_branch_or_tag(&run.head).await.unwrap_or(false)
}

/// A journal that has lost its last records does not know of all the work that the run's refs name.
async fn has_stray_refs(stored: &StoredRun, run: &Run) -> bool {
    let Ok(git) = UserRepository::discover(&stored.root).await else { return false };
    let Ok(tasks) = git.refs(&[refs::task(&run.id, "")]).await else { return true };
    for commit in tasks.values() {
        let is_recorded = run.tasks.iter().any(|task| task.commit.as_ref() == Some(commit));
        if !is_recorded && !git.has_on_a_branch_or_tag(commit).await.unwrap_or(false) {
            return true;
        }
    }
    false
}
