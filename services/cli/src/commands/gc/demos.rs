//! Removes old demo repositories that nobody has worked in.

use std::fs;
use std::path::Path;

use withy_coordinator::Home;
use withy_git::{UserRepository, folders_in, remove_all};

use super::Args;
use super::listing::Item;
use crate::client::StoredRun;
use crate::demo_app;
use crate::error::Result;
use crate::repository::{Repository, refs};

pub async fn collect(
    args: &Args,
    home: &Home,
    known: &[StoredRun],
    kept: &[&StoredRun],
    here: Option<&Repository>,
) -> Result<Vec<Item>> {
    let (top, mut items) = (home.path().join(demo_app::FOLDER), Vec::new());
    for folder in folders_in(&top)? {
        let changed = fs::metadata(&folder).and_then(|metadata| metadata.modified());
        if changed.is_ok_and(|at| at.elapsed().unwrap_or_default() < args.older_than) {
            continue;
        }
        let (state, objection) = match is_untouched(&folder).await {
            Err(error) => ("unknown", Some(error.cause().to_owned())),
            Ok(false) => ("changed", Some(format!("you have worked in {}", folder.display()))),
            Ok(true) if kept.iter().any(|run| run.root == folder) => {
                ("untouched", Some("one of its runs is kept".to_owned()))
            }
            Ok(true) if has_forgotten_run(home, &folder, known).await => {
                ("untouched", Some("it has a run that the journal no longer knows".to_owned()))
            }
            Ok(true) if here.is_some_and(|here| here.git.top() == folder) => {
                ("untouched", Some("you are in it".to_owned()))
            }
            Ok(true) => ("untouched", None),
        };
        let item = Item::measure("demo", &top, &folder, state).await;
        items.push(args.settle(item, objection, async { Ok(remove_all(&folder).await?) }).await);
    }
    Ok(items)
}

/// Whether the repository holds only the app's first commit, and result branches as withy left them.
async fn is_untouched(folder: &Path) -> Result<bool> {
    let git = UserRepository::discover(folder).await?;
    let moves = fs::read(git.common_dir().join("logs/HEAD")).unwrap_or_default();
    if git.root() != Some(folder)
        || moves.iter().filter(|byte| **byte == b'\n').count() != 1
        || git.common_dir().join("worktrees").exists()
        || !git.uncommitted().await?.is_empty()
        || git.ignored().await?.iter().any(|path| path != Path::new(demo_app::SCRIPT))
    {
        return Ok(false);
    }
    let (head, all) = (git.resolve("HEAD").await?, git.refs(&[]).await?);
    Ok(all.iter().all(|(name, commit)| match name.strip_prefix(&refs::branch("withy/")) {
        Some(run) => all.get(&refs::head(run)) == Some(commit),
        None => name.starts_with(&refs::of_run("")) || head.as_ref() == Some(commit),
    }))
}

/// A journal that was set aside leaves runs whose folders and refs are all that there is of them.
async fn has_forgotten_run(home: &Home, folder: &Path, known: &[StoredRun]) -> bool {
    let names = async { UserRepository::discover(folder).await?.refs(&[refs::of_run("")]).await };
    let Ok(names) = names.await else { return true };
    let mut runs =
        names.keys().filter_map(|name| name.strip_prefix(&refs::of_run(""))?.split('/').next());
    runs.any(|run| home.runs().join(run).is_dir() && !known.iter().any(|known| known.id == run))
}
