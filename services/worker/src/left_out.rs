//! Finds work that is in a worktree and not in its snapshot, so that it is never dropped in silence.

use std::path::PathBuf;

use withy_run::job::Red;

use crate::WorkerError;
use crate::site::Site;

const MAX_NAMED: usize = 10;

/// Reports what the last snapshot lacks: files that git could not add, files moved to an ignored name, and any of the `named`
/// files that it skips.
pub async fn find(site: &Site<'_>, named: &[String]) -> Result<Option<Red>, WorkerError> {
    if let Some(red) = unstored(site) {
        return Ok(Some(red));
    }
    let moved = site.worktree.moved_out_of_sight().await?;
    if !moved.is_empty() {
        let failure = format!(
            "it moved files to names that git ignores, so they would land as deletions: {}; `git add -f` those that \
             should land, and remove the others",
            list(&moved)
        );
        return Ok(Some(Red::new(failure, String::new())));
    }
    let files = site.worktree.left_out(named).await?;
    let failure = format!(
        "it names files that would not land, since git ignores them or `setup` made them: {}; `git add -f` one that is \
         ignored and should land, `touch` one that `setup` made, and leave the others out of `files`",
        list(&files)
    );
    Ok((!files.is_empty()).then(|| Red::new(failure, String::new())))
}

/// Reports the files that git could not add, or that are too large.
pub fn unstored(site: &Site<'_>) -> Option<Red> {
    if let Some(said) = site.worktree.omitted() {
        let failure =
            "git could not add all of its files: make them readable, or remove or ignore them";
        return Some(Red::new(failure, said.to_owned()));
    }
    let files = site.worktree.oversized();
    (!files.is_empty()).then(|| {
        Red::new(
            format!("it makes files over `limits.max_file_mib`: {}", list(files)),
            String::new(),
        )
    })
}

pub fn list(files: &[PathBuf]) -> String {
    let named = files.iter().take(MAX_NAMED).map(|file| file.display().to_string());
    let more = (files.len() > MAX_NAMED).then(|| format!("and {} more", files.len() - MAX_NAMED));
    Vec::from_iter(named.chain(more)).join(", ")
}
