//! Why a run was not applied, and what to do about it.

use std::path::PathBuf;

use withy_checkout::{Repository, refs};
use withy_git::apply::{ApplyError, Ending};

use crate::error::{Error, Exit};
use crate::view::Run;

const NAMED_FILES: usize = 50;

pub fn explain(error: ApplyError, repository: &Repository, run: &Run) -> Error {
    let base = if run.continues.is_some() { run.origin.to_string() } else { refs::base(&run.id) };
    let head = refs::head(&run.id);
    let hint = match &error {
        ApplyError::Bare => "apply it in a worktree: `git worktree add` makes one".to_owned(),
        ApplyError::Unborn => "switch to the branch that the run began from".to_owned(),
        ApplyError::Busy => "wait for it to end".to_owned(),
        ApplyError::Unfinished(_) => "finish or abort it; `git status` says how".to_owned(),
        ApplyError::Conflict(_) if run.is_origin_dirty => format!(
            "nothing was changed; undo your later edits to those lines and apply again, or make \
             the agents' changes by hand from `git diff {base} {head}`"
        ),
        ApplyError::Conflict(_) => format!(
            "nothing was changed; resolve them yourself with `git cherry-pick {base}..{head}`, or run the plan \
             again on this branch"
        ),
        ApplyError::InTheWay(_) => {
            "nothing was changed; commit, stash or move them, then apply again".to_owned()
        }
        ApplyError::Staged(_) => {
            "nothing was changed; commit or unstage them, then apply again".to_owned()
        }
        ApplyError::Moved => "apply again".to_owned(),
        ApplyError::Message { .. } => format!(
            "nothing was changed; give a message that the hook accepts: withy apply {} --squash --message \"...\"",
            run.id
        ),
        ApplyError::Stopped(failure) => match failure.how {
            Ending::Failed => {
                "HEAD, the index and your files are as they were; fix the problem and apply again. Use --message to \
                 change the commit message, or `withy run --continue` to have agents fix the code; put a formatter \
                 in the `fix` setting"
            }
            Ending::TimedOut(_) => {
                "HEAD, the index and your files are as they were; if a hook or your signer needs longer, raise \
                 --timeout; if it needs a passphrase, apply from a terminal"
            }
            Ending::Interrupted => "HEAD, the index and your files are as they were",
        }
        .to_owned(),
        ApplyError::NotRestored { .. } => "`git status` shows what differs".to_owned(),
        ApplyError::Git(_) => "nothing was committed".to_owned(),
    };
    let checkout = repository.git.root().unwrap_or(repository.git.common_dir());
    let mut cause = format!("run {} was not applied in {}: {error}", run.id, checkout.display());
    if let ApplyError::Conflict(files) | ApplyError::InTheWay(files) | ApplyError::Staged(files) =
        &error
    {
        cause += &list(files);
    }
    let is_interrupted = matches!(&error, ApplyError::Stopped(failure) if matches!(failure.how, Ending::Interrupted));
    let error = Error::new(cause).hint(hint);
    if is_interrupted { error.with_exit(Exit::Interrupted) } else { error }
}

fn list(files: &[PathBuf]) -> String {
    let named = files.iter().take(NAMED_FILES).map(|file| format!("\n  {}", file.display()));
    let more = files.len().saturating_sub(NAMED_FILES);
    let more = (more > 0).then(|| format!("\n  ... and {more} more"));
    [":".to_owned()].into_iter().chain(named).chain(more).collect()
}
