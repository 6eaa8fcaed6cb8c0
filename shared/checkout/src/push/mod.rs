//! Pushes a run's result: through the user's hooks and signer, with the check passed, and never by force.

mod hooks;

use std::path::PathBuf;

use withy_client::view::{Check, Run};
use withy_client::{Client, OtherCommand};
use withy_git::{ObjectId, Outgoing, Remote};
use withy_run::job::Checked;
use withy_run::{Names, is_ci_definition};

use crate::error::{Refusal, Result};
use crate::inputs::{LaunchRecord, LocalInputs};
use crate::repository::Repository;
use crate::user::Notice;
use crate::warning::Warning;
use crate::{delivery, refs};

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
    /// Whether a person has asked for this very result. Hooks then run as them, and CI's definitions may change.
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
        let Self { client, repository, run, remote, branch, target, care } = self;
        let git = &repository.git;
        if run.is_origin_dirty {
            return Err(Refusal::Dirty.into());
        }
        delivery::fetch(client, git, run).await?;
        let theirs = git.fetch_branch(remote, branch).await?;
        if let Some(theirs) = theirs.as_ref().filter(|_| run.change.pull_request.is_none()) {
            let ids = run.change.runs.iter().map(|past| &past.id).chain([&run.id]);
            if !git.has_line(theirs, target, ids.map(|id| format!("Withy-Run: {id}"))).await? {
                return Err(Refusal::Taken(branch.to_owned()).into());
            }
        }
        let (result, since) = self.result().await?;
        let Some(mut outgoing) =
            git.outgoing(&result, theirs.as_ref(), target, since.as_ref()).await?
        else {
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

    /// The commit to push. For a run that began at the remote's branch, also where that was: what people have taken
    /// off it since must not come back.
    async fn result(&self) -> Result<(ObjectId, Option<ObjectId>)> {
        let (git, run) = (&self.repository.git, self.run);
        if run.change.conflicts.is_empty() {
            // A person means the branch as they have left it.
            let branch = git.resolve(&refs::branch(&run.branch)).await?;
            let branch = branch.filter(|tip| self.care.is_seen && *tip != run.base);
            let since = (!run.change.answers.is_empty()).then(|| run.base.clone());
            return Ok((branch.unwrap_or(run.head.clone()), since));
        }
        // The run's base is a merge with its markers, which no history should have.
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
