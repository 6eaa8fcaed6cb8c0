//! Removes old runs whose work has reached the user's repository.

use std::collections::HashSet;

use jiff::Timestamp;
use withy_client::view::{Run, RunStatus, between};
use withy_client::{ClientError, StoredRun};
use withy_git::{ObjectId, RefUpdate, UserRepository};

use super::{Action, Item, Kept, Sweep};
use crate::error::Result;
use crate::inputs::LaunchRecord;
use crate::repository::Repository;
use crate::{refs, series};

impl Sweep<'_> {
    /// Gives an item for each old run, and all the runs that stay.
    pub(super) async fn runs<'r>(
        &self,
        runs: &'r [StoredRun],
        worktrees: &[Item],
    ) -> (Vec<Item>, Vec<&'r StoredRun>) {
        let mut items = Vec::new();
        let mut kept = Vec::new();
        for stored in runs {
            let item = self.settle_run(stored, worktrees, &kept).await;
            if item.as_ref().is_none_or(|item| item.action != Action::Free) {
                kept.push(stored);
            }
            items.extend(item);
        }
        (items, kept)
    }

    /// Frees or keeps one run. `None` if it is running or recent. `kept` has the newer runs that stay.
    async fn settle_run(
        &self,
        stored: &StoredRun,
        worktrees: &[Item],
        kept: &[&StoredRun],
    ) -> Option<Item> {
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
            return Some(Item { reason: Some(Kept::Unreadable), ..measure("unknown").await });
        };
        let age = between(run.stopped?, Timestamp::now());
        if run.overall_status() == RunStatus::Running || age < self.older_than {
            return None;
        }
        let mut own = worktrees.iter().filter(|item| item.run.as_ref() == Some(&run.id));
        let reason = if own.any(|item| item.action != Action::Free) {
            Some(Kept::HasWorktree)
        } else if run.series_id().is_some_and(|id| series::has_round(kept, id)) {
            Some(Kept::HasLaterRound)
        } else if self.frees_unlanded {
            None
        } else if run.overall_status() == RunStatus::Paused {
            Some(Kept::Paused)
        } else if stored.has_unlanded_work {
            Some(Kept::Unlanded)
        } else if run.owner.is_some() && run.head != run.base {
            Some(Kept::OnServer)
        } else if !is_delivered(stored, run).await {
            Some(Kept::Undelivered)
        } else if has_stray_refs(stored, run).await {
            Some(Kept::StrayRefs)
        } else {
            None
        };
        let item = measure(run.status.as_str()).await;
        Some(self.settle(item, reason, self.remove_run(run)).await)
    }

    /// Removes the refs of the runs that a server has freed, if all of their work is on a branch or a tag.
    pub(super) async fn refs_of_freed_runs(&self, here: &Repository) -> Result<()> {
        let known = HashSet::<_>::from_iter(
            self.client.runs(&here.id).await?.0.into_iter().map(|run| run.id),
        );
        let top = refs::of_run("");
        let top = top.trim_end_matches('/');
        let all = here.git.refs(&[top.to_owned()]).await?;
        let mut updates = Vec::new();
        for (name, head) in &all {
            let Some(id) =
                name.strip_prefix(&format!("{top}/")).and_then(|it| it.strip_suffix("/head"))
            else {
                continue;
            };
            let is_gone = !known.contains(id)
                && !self.home.runs().join(id).exists()
                && matches!(self.client.run(None, id).await, Err(ClientError::NotFound(_)));
            let own =
                Vec::from_iter(all.keys().filter(|name| name.starts_with(&format!("{top}/{id}/"))));
            let mut may_go = is_gone && here.git.has_on_a_branch_or_tag(head).await?;
            for task in own.iter().filter_map(|name| name.strip_prefix(&refs::task(id, ""))) {
                may_go = may_go && has_landed(here, all.get(&refs::base(id)), head, task).await?;
            }
            updates.extend(
                own.into_iter()
                    .filter(|_| may_go)
                    .map(|name| RefUpdate::Delete { name: name.clone() }),
            );
        }
        Ok(here.git.update_refs(&updates).await?)
    }

    async fn remove_run(&self, run: &Run) -> Result<()> {
        // Remove the refs last: while the run exists, they keep `git gc` from pruning its base.
        self.client.remove_run(run).await?;
        LaunchRecord::remove(self.home, &run.id)?;
        let Some(here) = self.here.filter(|here| here.id == run.repository) else { return Ok(()) };
        let mut names = here.git.refs(&[refs::of_run(&run.id)]).await?;
        let sent = here.git.refs(&[refs::sent(run)]).await?;
        if !sent.is_empty()
            && self
                .client
                .runs(&here.id)
                .await?
                .0
                .iter()
                .all(|it| refs::sent(it) != refs::sent(run))
        {
            names.extend(sent);
        }
        let updates: Vec<_> = names.into_keys().map(|name| RefUpdate::Delete { name }).collect();
        Ok(here.git.update_refs(&updates).await?)
    }
}

async fn has_landed(
    here: &Repository,
    base: Option<&ObjectId>,
    head: &ObjectId,
    task: &str,
) -> Result<bool> {
    let Some(base) = base else { return Ok(false) };
    let commits = here.git.messages(base, head).await?;
    Ok(commits
        .iter()
        .any(|it| it.lines().any(|line| line.strip_prefix("Withy-Task: ") == Some(task))))
}

/// Whether the result is on a branch or tag of the user's, and not only in the store. If git fails, it counts as not.
async fn is_delivered(stored: &StoredRun, run: &Run) -> bool {
    if run.head == run.base && !run.is_base_dirty {
        return true;
    }
    let Ok(git) = UserRepository::discover(&stored.root).await else { return false };
    git.has_on_a_branch_or_tag(&run.head).await.unwrap_or(false)
}

/// Whether a task ref has work that is on no branch or tag and not in the journal, which may have lost its last records.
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
