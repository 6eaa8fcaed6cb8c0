//! Changes the checkout, with the user's own git, hooks and signer.

use std::env;
use std::path::PathBuf;

use tokio::process::Command;

use super::backup::Backup;
use super::history::{Line, SQUASH_TRAILER};
use super::propose::Way;
use super::{Applier, ApplyError, CommandError, HookWait, Proposal};
use crate::program::DURABLE;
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
    /// Whether a hook changed the commit's tree from the one proposed.
    pub is_altered: bool,
    /// The user's hook files that the work changes. If there are any, git was run with hooks off.
    pub hook_files: Vec<PathBuf>,
    /// A failure after HEAD had moved, as when a `post-merge` hook hangs.
    pub aftermath: Option<CommandError>,
}

/// What is to be committed, after the hooks have run.
struct Judged {
    tree: ObjectId,
    message: String,
    /// The run's commits, unless they are squashed or not committed at all.
    line: Option<Line>,
    /// Whether the hooks changed those commits, so that they must be rewritten.
    is_changed: bool,
    /// The hooks' files that the work changes. With any, git may not run the hooks itself.
    hook_files: Vec<PathBuf>,
}

impl Proposal<'_> {
    /// `message` is for a merge commit or a squash. It must end in its trailers, since a squash adds one.
    pub async fn land(&self, message: &str, wait: &mut HookWait<'_>) -> Result<Landed, ApplyError> {
        let applier = self.applier;
        let commits = !matches!(self.way, Way::Files(_));
        let is_signed = commits && applier.repository.signs().await?;
        let judged = self.judge(message, wait).await?;
        let tip = match (&judged.line, &self.way) {
            (Some(line), _) if is_signed || judged.is_changed => {
                applier.write_again(line, is_signed, wait).await?
            }
            (Some(line), _) => line.tip().clone(),
            (None, Way::Squash { head }) => head.clone(),
            (None, _) => self.position.commit.clone(),
        };
        let files = self.files_to_change().await?;

        let backup = Backup::take(applier, &files)?;
        let failure = self.change_checkout(&tip, &judged, wait).await.err();
        let head = applier.position().await?.commit;
        if failure.is_some() && matches!(self.way, Way::Merge(_)) {
            // If this fails, the files must still be put back, and `git status` tells the rest.
            let _ = applier.git.call("merge --quit").run().await;
        }
        let aftermath = match failure {
            Some(failure) if !commits || head == self.position.commit => {
                return Err(undo(backup, failure.into()));
            }
            Some(_) if !self.has_landed(&head, &tip).await? => return Err(ApplyError::Moved),
            failure => failure,
        };
        drop(backup);
        let is_altered = commits && applier.tree_of(&head).await? != self.after;
        Ok(Landed { head, files, is_signed, is_altered, hook_files: judged.hook_files, aftermath })
    }

    /// The files that landing changes, checked again: the user may have gone on working during a check, a hook or a passphrase.
    async fn files_to_change(&self) -> Result<Vec<PathBuf>, ApplyError> {
        self.applier.ensure_at_rest().await?;
        if self.applier.position().await? != self.position {
            return Err(ApplyError::Moved);
        }
        self.clear_changes().await
    }

    /// Runs the hooks that git itself will not, and leaves the checkout as it was.
    async fn judge(&self, message: &str, wait: &mut HookWait<'_>) -> Result<Judged, ApplyError> {
        let applier = self.applier;
        let files = self.files_to_change().await?;
        let hooks = applier.hooks(&files, wait).await?;
        let (line, message) = match &self.way {
            Way::FastForward(line) | Way::Merge(line) => (Some(line), message.to_owned()),
            Way::Squash { head } => {
                (None, format!("{}\n{SQUASH_TRAILER}: {head}\n", message.trim_end()))
            }
            Way::Files(_) => (None, String::new()),
        };
        let changes_hooks = !hooks.touched.is_empty();
        let mut judged = Judged {
            tree: self.after.clone(),
            message,
            line: line.cloned(),
            is_changed: false,
            hook_files: hooks.touched.clone(),
        };
        let is_own_judged = changes_hooks && matches!(self.way, Way::Merge(_) | Way::Squash { .. });
        let commits = judged.line.iter_mut().flat_map(|line| &mut line.commits);
        let own = is_own_judged.then_some(&mut judged.message);
        let messages: Vec<_> = commits.map(|commit| &mut commit.message).chain(own).collect();
        if !hooks.judge_commits || messages.is_empty() {
            return Ok(judged);
        }

        let backup = Backup::take(applier, &files)?;
        judged.tree = match self.run_hooks(&hooks, &files, messages, wait).await {
            Ok(tree) => backup.restore().map(|()| tree)?,
            Err(refusal) => return Err(undo(backup, refusal)),
        };
        let last = judged.line.as_mut().and_then(|line| line.commits.last_mut());
        if let Some(last) = last.filter(|_| judged.tree != self.after) {
            let proposed = applier.repository.stand_in(&self.after, &self.position.commit).await?;
            let altered = applier.repository.stand_in(&judged.tree, &proposed).await?;
            last.tree = applier.add_changes(&last.tree, &proposed, &altered).await?;
        }
        judged.is_changed =
            judged.line.as_ref().map(|it| &it.commits) != line.map(|it| &it.commits);
        Ok(judged)
    }

    async fn change_checkout(
        &self,
        tip: &ObjectId,
        Judged { tree, message, hook_files, .. }: &Judged,
        wait: &mut HookWait<'_>,
    ) -> Result<(), CommandError> {
        let hooks: &[_] =
            if hook_files.is_empty() { &[] } else { &["-c", "core.hooksPath=/dev/null"] };
        let git = |arguments: &[&str]| self.applier.command(&[hooks, arguments].concat());
        let mut merge = git(&MERGE);
        let mut switch = git(&["read-tree", "-u", "--no-recurse-submodules"]);
        let trees = [self.before.as_str(), tree.as_str()];
        let steps = match &self.way {
            Way::FastForward(_) => {
                merge.args(["--ff-only", tip.as_str()]);
                vec![("`git merge`", merge, String::new())]
            }
            Way::Merge(line) => {
                merge.args((line.parent == self.position.commit).then_some("--no-ff"));
                merge.args(["--cleanup=whitespace", "--message", message, tip.as_str()]);
                vec![("`git merge`", merge, String::new())]
            }
            Way::Squash { .. } => {
                let refresh = git(&["update-index", "-q", "--refresh"]);
                switch.arg("-m").args(trees);
                let commit = ["commit", "--quiet", "--cleanup=whitespace", "--file=-"];
                vec![
                    ("reading the files", refresh, String::new()),
                    ("writing the files", switch, String::new()),
                    ("`git commit`", git(&commit), message.clone()),
                ]
            }
            Way::Files(index) => {
                // This index has no file times, so only `clear_changes` can tell that nothing is in the way. Sparse checkout is
                // off, since a change that it skipped would end up in no file and no commit.
                switch.args(["--reset", "--no-sparse-checkout"]).args(trees);
                switch.env("GIT_INDEX_FILE", &index.path);
                vec![("writing the files", switch, String::new())]
            }
        };
        for (what, command, input) in steps {
            wait.run(what, command, &input).await?;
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
        applier.repository.has_ancestor(head, tip).await
    }
}

impl Applier<'_> {
    /// A git command as the user would run it, with their hooks.
    pub(super) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        // Housekeeping could outlast the time limit, and the user's next commit will do it.
        command
            .args(["-c", "maintenance.auto=false"])
            .args(DURABLE)
            .args(arguments)
            .current_dir(self.root);
        for (name, _) in env::vars_os().filter(|(name, _)| is_repository_variable(name)) {
            command.env_remove(name);
        }
        command.env("GIT_REFLOG_ACTION", "withy apply");
        command
    }
}

fn undo(backup: Backup<'_>, failure: ApplyError) -> ApplyError {
    match backup.restore() {
        Ok(()) => failure,
        Err(cause) => {
            ApplyError::NotRestored { failure: failure.into(), cause, copies: backup.keep() }
        }
    }
}
