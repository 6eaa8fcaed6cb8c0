//! Pushes a run's result: through the user's hooks and signer, with the check passed, and never by force.

mod hooks;

use std::path::PathBuf;

use withy_client::view::{Check, Run};
use withy_client::{Client, OtherCommand};
use withy_git::{ObjectId, Outgoing, Remote};
use withy_run::job::Checked;
use withy_run::{Names, is_ci_definition};

use crate::change::{note_sent, sent, tip_of};
use crate::delivery;
use crate::error::{Error, Refusal, Result};
use crate::inputs::{LaunchRecord, LocalInputs};
use crate::repository::Repository;
use crate::user::Notice;
use crate::warning::Warning;

/// Somebody else may push while the check and the hooks run.
const ATTEMPTS: u32 = 3;

/// A run that has ended, and where its result is to go.
pub struct Push<'a> {
    pub client: &'a Client,
    pub repository: &'a Repository,
    pub run: &'a Run,
    pub remote: &'a Remote,
    pub branch: &'a str,
    /// The tip of the branch that it is to be merged into.
    pub target: &'a ObjectId,
    pub care: Care,
}

#[derive(Clone, Copy)]
pub struct Care {
    /// Whether a person asked to push this very result. Hooks then run unconfined, and CI's definitions may change.
    pub is_seen: bool,
    pub skips_hooks: bool,
}

pub struct Pushed {
    /// Where the remote's branch is now, if it has one.
    pub tip: Option<ObjectId>,
    /// What the remote said, if anything was sent.
    pub said: Option<String>,
}

impl Push<'_> {
    /// It is safe to repeat: what the branch has already is not sent again.
    pub async fn execute(self) -> Result<Pushed> {
        let (git, run) = (&self.repository.git, self.run);
        if run.is_origin_dirty {
            return Err(Refusal::Dirty.into());
        }
        delivery::fetch(self.client, git, run).await?;
        let (result, since) = self.result().await?;
        let mut attempts = 1..ATTEMPTS;
        let pushed = loop {
            let theirs = git.fetch_branch(self.remote, self.branch).await?;
            match self.onto(theirs.clone(), &result, since.as_ref()).await {
                Err(Error::Git(_))
                    if attempts.next().is_some()
                        && git.fetch_branch(self.remote, self.branch).await? != theirs => {}
                pushed => break pushed?,
            }
        };
        if let Some(tip) = &pushed.tip {
            note_sent(git, run, vec![&result, &run.head, tip]).await?;
        }
        Ok(pushed)
    }

    /// The commit for a run that continues the change to start from: the remote's branch, with unpushed commits on top.
    pub async fn caught_up(&self) -> Result<Option<ObjectId>> {
        let (git, run) = (&self.repository.git, self.run);
        delivery::fetch(self.client, git, run).await?;
        let Some(theirs) = git.fetch_branch(self.remote, self.branch).await? else {
            return Ok(None);
        };
        git.fetch_lfs(self.remote, &theirs).await?;
        let mut tip = theirs.clone();
        // Leave out an unpushed conflict resolution: its history has the conflict markers.
        if run.change.conflicts.is_empty()
            && let Some(outgoing) = self
                .outgoing(&tip_of(git, run).await?, Some(&theirs), self.round_base().as_ref())
                .await?
        {
            tip = git
                .write_outgoing(&outgoing)
                .await?
                .map_err(|files| Refusal::Conflict(Names::of(files)))?;
        }
        note_sent(git, run, vec![&theirs]).await?;
        Ok(Some(tip))
    }

    async fn outgoing(
        &self,
        result: &ObjectId,
        theirs: Option<&ObjectId>,
        since: Option<&ObjectId>,
    ) -> Result<Option<Outgoing>> {
        let git = &self.repository.git;
        // A branch that has been deleted is pushed whole.
        let mut known = if theirs.is_some() { sent(git, self.run).await? } else { Vec::new() };
        known.extend(since.cloned());
        let outgoing = git.outgoing(result, theirs, self.target, &known).await?;
        match outgoing.as_ref().and_then(|it| it.amended.as_ref()) {
            Some(commit) => Err(Refusal::Amended(commit.clone()).into()),
            None => Ok(outgoing),
        }
    }

    /// The run's base, if it is a round of feedback, which began at the remote branch's tip.
    fn round_base(&self) -> Option<ObjectId> {
        (!self.run.change.answers.is_empty()).then(|| self.run.base.clone())
    }

    /// Pushes `result` to the branch, which is at `theirs`.
    async fn onto(
        &self,
        theirs: Option<ObjectId>,
        result: &ObjectId,
        since: Option<&ObjectId>,
    ) -> Result<Pushed> {
        let Self { repository, run, remote, branch, target, care, .. } = *self;
        let git = &repository.git;
        if let Some(theirs) = theirs.as_ref().filter(|_| run.change.pull_request.is_none()) {
            let ids = run.change.runs.iter().map(|past| &past.id).chain([&run.id]);
            if !git.has_line(theirs, target, ids.map(|id| format!("Withy-Run: {id}"))).await? {
                return Err(Refusal::Taken(branch.to_owned()).into());
            }
        }
        let Some(mut outgoing) = self.outgoing(result, theirs.as_ref(), since).await? else {
            return Ok(Pushed { tip: theirs, said: None });
        };
        if !care.is_seen {
            self.refuse_ci_definitions(&outgoing).await?;
        }
        for message in outgoing.own_messages().filter(|_| !care.skips_hooks) {
            *message =
                git.judge_message(message).await?.map_err(|output| Refusal::Hook { output })?;
        }
        let written = git.write_outgoing(&outgoing).await?;
        let tip = written.map_err(|files| Refusal::Conflict(Names::of(files)))?;
        if Some(&tip) == theirs.as_ref() {
            return Ok(Pushed { tip: theirs, said: None });
        }
        self.check(&tip).await?;
        if !care.skips_hooks {
            self.run_hooks(&outgoing.onto, &tip, theirs.as_ref()).await?;
        }
        if let count @ 1.. = outgoing.count() - outgoing.own().count() {
            repository.user.warn(&Warning::OwnCommitsPushed { count });
        }
        let said = git.push(remote, &tip, branch).await?;
        Ok(Pushed { tip: Some(tip), said: Some(said) })
    }

    /// The commit to push. For a run that began at the remote's branch, also where that was.
    async fn result(&self) -> Result<(ObjectId, Option<ObjectId>)> {
        let (git, run) = (&self.repository.git, self.run);
        if run.change.conflicts.is_empty() {
            // A person who asks for the push means the branch as they have left it, not just the run's head.
            let tip = if self.care.is_seen { tip_of(git, run).await? } else { run.head.clone() };
            return Ok((tip, self.round_base()));
        }
        // The run's base is a merge with conflict markers, which must not be pushed. Redo that merge with the resolved tree.
        let sides = git.parents(&run.base).await?;
        let unresolved = git.with_markers(&run.head, &sides).await?;
        if !unresolved.is_empty() {
            return Err(Refusal::Markers(Names::of(unresolved)).into());
        }
        let author = git.identity().await.unwrap_or_default();
        let message = format!("{}\n\nWithy-Run: {}\n", git.message_of(&run.base).await?, run.id);
        let tree = git.tree_of(&run.head).await?;
        let merge =
            git.commit_as(&author, run.started.as_second(), &tree, &sides, &message).await?;
        Ok((merge, sides.first().cloned()))
    }

    async fn refuse_ci_definitions(&self, outgoing: &Outgoing) -> Result<()> {
        let git = &self.repository.git;
        let mut files: Vec<PathBuf> = git.changed_files(&self.run.base, &self.run.head).await?;
        for commit in outgoing.own() {
            files.extend(git.files_of(commit).await?);
        }
        files.retain(|file| is_ci_definition(file));
        files.sort();
        files.dedup();
        if files.is_empty() { Ok(()) } else { Err(Refusal::CiDefinitions(Names::of(files)).into()) }
    }

    /// Checks `tip`, unless the run has checked that very tree.
    async fn check(&self, tip: &ObjectId) -> Result<()> {
        let (git, run) = (&self.repository.git, self.run);
        let is_same = git.tree_of(tip).await? == git.tree_of(&run.head).await?;
        match run.check {
            Check::Unchecked => return Ok(()),
            Check::Passed { .. } | Check::KnownFailures { .. } if is_same => return Ok(()),
            _ => self.repository.user.tell(Notice::CheckingMerge),
        }
        match self.run_on(tip, None).await? {
            Checked { red: Some(red), tests } if !run.has_accepted(&tests) => {
                Err(Refusal::Red(red.into()).into())
            }
            _ => Ok(()),
        }
    }

    /// Runs the setup, and then the check or another command, in a clean worktree of `commit`.
    async fn run_on(&self, commit: &ObjectId, instead: Option<OtherCommand>) -> Result<Checked> {
        let Self { client, repository, run, .. } = *self;
        let inputs = LocalInputs::by_record(repository, LaunchRecord::default(), false).await?;
        let mut refs = repository.git.refs_for(commit.as_str()).await?;
        repository.git.drop_unreached_tags(&mut refs, commit).await?;
        repository.send_history(client, commit, refs.ids().cloned().collect()).await?;
        Ok(client.check_commit(run, commit, &refs, inputs.to_wire(), instead).await?)
    }
}
