//! Removes old demo repositories that nobody has worked in.

use std::fs;
use std::path::Path;

use withy_client::StoredRun;
use withy_git::{UserRepository, folders_in, remove_all};
use withy_home::Home;

use super::{Item, Kept, Sweep};
use crate::error::Result;
use crate::{demo, refs};

impl Sweep<'_> {
    pub(super) async fn demos(
        &self,
        known: &[StoredRun],
        kept: &[&StoredRun],
    ) -> Result<Vec<Item>> {
        let top = self.home.path().join(demo::FOLDER);
        let mut items = Vec::new();
        for folder in folders_in(&top)?.into_iter().filter(|it| self.is_old(it) != Some(false)) {
            let (state, reason) = match is_untouched(&folder).await {
                Err(error) => ("unknown", Some(Kept::Failed(error))),
                Ok(false) => ("changed", Some(Kept::WorkedIn(folder.clone()))),
                Ok(true) if kept.iter().any(|run| run.root == folder) => {
                    ("untouched", Some(Kept::HasRun))
                }
                Ok(true) if has_forgotten_run(self.home, &folder, known).await => {
                    ("untouched", Some(Kept::HasForgottenRun))
                }
                Ok(true) => {
                    let is_current = self.here.is_some_and(|here| here.git.top() == folder);
                    ("untouched", is_current.then_some(Kept::Current))
                }
            };
            let item = Item::measure("demo", &top, &folder, state).await;
            items.push(self.settle(item, reason, async { Ok(remove_all(&folder).await?) }).await);
        }
        Ok(items)
    }
}

/// Whether the repository holds only the app's first commit, and result branches as withy left them.
async fn is_untouched(folder: &Path) -> Result<bool> {
    let git = UserRepository::discover(folder).await?;
    let moves = fs::read(git.common_dir().join("logs/HEAD")).unwrap_or_default();
    if git.root() != Some(folder)
        || moves.iter().filter(|byte| **byte == b'\n').count() != 1
        || git.common_dir().join("worktrees").exists()
        || !git.uncommitted().await?.is_empty()
        || git.ignored().await?.iter().any(|path| path != Path::new(demo::SCRIPT))
    {
        return Ok(false);
    }
    let head = git.resolve("HEAD").await?;
    let all = git.refs(&[]).await?;
    Ok(all.iter().all(|(name, commit)| match name.strip_prefix(&refs::branch("withy/")) {
        Some(run) => all.get(&refs::head(run)) == Some(commit),
        None => name.starts_with(&refs::of_run("")) || head.as_ref() == Some(commit),
    }))
}

/// Whether the repository has a run that the journal no longer lists, as after a damaged journal was set aside.
async fn has_forgotten_run(home: &Home, folder: &Path, known: &[StoredRun]) -> bool {
    let names = async { UserRepository::discover(folder).await?.refs(&[refs::of_run("")]).await };
    let Ok(names) = names.await else { return true };
    let mut runs =
        names.keys().filter_map(|name| name.strip_prefix(&refs::of_run(""))?.split('/').next());
    runs.any(|run| home.runs().join(run).is_dir() && !known.iter().any(|known| known.id == run))
}
