//! Changes the checkout, with the user's own git, hooks and signer.

use std::env;
use std::path::PathBuf;

use tokio::process::Command;

use super::backup::Backup;
use super::history::SQUASH_TRAILER;
use super::propose::Way;
use super::{Applier, ApplyError, Failure, Patience, Proposal};
use crate::{GitError, ObjectId, is_repository_variable};

/// These beat whatever `merge.autoStash` and `branch.*.mergeOptions` say.
const MERGE: [&str; 7] = [
    "merge",
    "--quiet",
    "--no-edit",
    "--no-squash",
    "--commit",
    "--no-autostash",
    "--no-overwrite-ignore",
];

/// What landing did.
pub struct Landed {
    /// Where HEAD is now.
    pub head: ObjectId,
    pub files: Vec<PathBuf>,
    pub is_signed: bool,
    /// Whether a hook made the commit differ from the proposal.
    pub is_altered: bool,
    /// What went wrong once HEAD had moved, as when a `post-merge` hook hangs.
    pub aftermath: Option<Failure>,
}

impl Proposal<'_> {
    /// `message` is for a merge commit or a squash. It must end in its trailers, since a squash adds one.
    pub async fn land(
        &self,
        message: &str,
        patience: &mut Patience<'_>,
    ) -> Result<Landed, ApplyError> {
        let applier = self.applier;
        let commits = !matches!(self.way, Way::Files(_));
        let is_signed = commits && applier.signs().await?;
        let tip = match &self.way {
            Way::FastForward(line) | Way::Merge(line) if is_signed => {
                applier.sign(line, patience).await?
            }
            Way::FastForward(line) | Way::Merge(line) => line.tip().clone(),
            Way::Squash { head } => head.clone(),
            Way::Files(_) => self.position.commit.clone(),
        };
        // A check or a passphrase can take minutes, in which the user goes on working.
        applier.ensure_at_rest().await?;
        if applier.position().await? != self.position {
            return Err(ApplyError::Moved);
        }
        let files = self.clear_changes().await?;

        let backup = Backup::take(applier, &files)?;
        let failure = self.change_checkout(&tip, message, patience).await.err();
        let head = applier.position().await?.commit;
        if failure.is_some() && matches!(self.way, Way::Merge(_)) {
            // If this fails, the files must still be put back, and `git status` tells the rest.
            let _ = applier.git.call("merge --quit").run().await;
        }
        let aftermath = match failure {
            Some(failure) if !commits || head == self.position.commit => {
                return Err(undo(backup, failure));
            }
            Some(_) if !self.has_landed(&head, &tip).await? => return Err(ApplyError::Moved),
            failure => failure,
        };
        drop(backup);
        let is_altered = commits && applier.tree_of(&head).await? != self.after;
        Ok(Landed { head, files, is_signed, is_altered, aftermath })
    }

    async fn change_checkout(
        &self,
        tip: &ObjectId,
        message: &str,
        patience: &mut Patience<'_>,
    ) -> Result<(), Failure> {
        let applier = self.applier;
        let mut merge = applier.command(&MERGE);
        let mut switch = applier.command(&["read-tree", "-u", "--no-recurse-submodules"]);
        let trees = [self.before.as_str(), self.after.as_str()];
        let steps = match &self.way {
            Way::FastForward(_) => {
                merge.args(["--ff-only", tip.as_str()]);
                vec![("`git merge`", merge, String::new())]
            }
            Way::Merge(_) => {
                merge.args(["--cleanup=whitespace", "--message", message, tip.as_str()]);
                vec![("`git merge`", merge, String::new())]
            }
            Way::Squash { .. } => {
                let refresh = applier.command(&["update-index", "-q", "--refresh"]);
                switch.arg("-m").args(trees);
                let commit = ["commit", "--quiet", "--cleanup=whitespace", "--file=-"];
                let message = format!("{}\n{SQUASH_TRAILER}: {tip}\n", message.trim_end());
                vec![
                    ("reading the files", refresh, String::new()),
                    ("writing the files", switch, String::new()),
                    ("`git commit`", applier.command(&commit), message),
                ]
            }
            Way::Files(index) => {
                // This index has no file times, so only `clear_changes` can tell that nothing is in the way. And a
                // change that a sparse checkout left out would be in no file and no commit.
                switch.args(["--reset", "--no-sparse-checkout"]).args(trees);
                switch.env("GIT_INDEX_FILE", &index.path);
                vec![("writing the files", switch, String::new())]
            }
        };
        for (what, command, input) in steps {
            patience.run(what, command, &input).await?;
        }
        Ok(())
    }

    /// Whether it was this landing that moved HEAD, and not somebody else.
    async fn has_landed(&self, head: &ObjectId, tip: &ObjectId) -> Result<bool, GitError> {
        let applier = self.applier;
        if matches!(self.way, Way::Squash { .. }) {
            let call = applier.git.call("rev-list --fixed-strings");
            let call = call.arg(format!("--grep={SQUASH_TRAILER}: {tip}"));
            let found = call.arg(format!("{}..{head}", self.position.commit)).run().await?;
            return Ok(!found.is_empty());
        }
        applier.has_ancestor(head, tip).await
    }
}

impl Applier<'_> {
    /// git as the user would type it, hooks and all.
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        // Housekeeping could outlast the time limit, and the user's next commit will do it.
        command.args(["-c", "maintenance.auto=false"]).args(arguments).current_dir(self.root);
        for (name, _) in env::vars_os().filter(|(name, _)| is_repository_variable(name)) {
            command.env_remove(name);
        }
        command.env("GIT_REFLOG_ACTION", "withy apply");
        command
    }

    async fn signs(&self) -> Result<bool, GitError> {
        let (_, value) = self.git.call("config --type=bool --get commit.gpgsign").ask().await?;
        Ok(value.starts_with(b"true"))
    }
}

fn undo(backup: Backup<'_>, failure: Failure) -> ApplyError {
    match backup.restore() {
        Ok(()) => failure.into(),
        Err(cause) => ApplyError::NotRestored { failure, cause, copies: backup.keep() },
    }
}
