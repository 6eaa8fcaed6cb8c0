//! Brings a run's result into the current branch. What that does to the checkout is in [`withy_git::apply`].

mod message;

use std::io;
use std::pin::pin;
use std::time::Duration;

use withy_client::Client;
use withy_client::view::{Check, Red, Run};
use withy_git::apply::{ApplyError, HookWait, Landed, Method, Offer, Position, Proposal};
use withy_run::job::Checked;

use crate::delivery;
use crate::error::{Error, Result};
use crate::inputs::{LaunchRecord, LocalInputs};
use crate::repository::Repository;
use crate::user::Notice;
use crate::warning::Warning;

/// A run that has stopped, and how to apply it.
pub struct Apply<'a> {
    pub client: &'a Client,
    pub repository: &'a Repository,
    pub run: &'a Run,
    pub squash: bool,
    /// The commit's message. With one, there is a commit even where a fast-forward would do.
    pub message: Option<&'a str>,
    /// The flag `--trust`, for the files that a check needs.
    pub is_trusted: bool,
    /// How long the user's hooks and signer may take.
    pub limit: Duration,
    /// Whether there is a terminal, on which they can ask for a passphrase.
    pub has_terminal: bool,
}

pub enum Outcome {
    /// The run has landed nothing.
    Nothing,
    AlreadyApplied,
    Applied {
        method: Method,
        from: Position,
        landed: Landed,
        evidence: Evidence,
    },
}

/// What is known about whether the applied tree passes the check.
#[derive(Clone, Copy)]
pub enum Evidence {
    PassedInRun,
    PassedNow,
    /// The check fails on it, but only in tests whose failure was accepted.
    KnownFailures,
    NoCheck,
    LaterEdits,
    Altered,
}

impl Apply<'_> {
    /// Applies the run. `listen` is called just before the checkout is changed; if its future resolves, the change is undone.
    pub async fn execute<F: Future<Output = ()> + Send>(
        self,
        listen: impl FnOnce() -> io::Result<F>,
    ) -> Result<Outcome> {
        let Self { client, repository, run, limit, has_terminal, .. } = self;
        let applier = repository.git.applier().await?;
        delivery::fetch(client, &repository.git, run).await?;
        if run.head == run.origin {
            return Ok(Outcome::Nothing);
        }
        let withheld = client.uncommitted(run).await?;
        let offer = Offer { base: run.origin.clone(), head: run.head.clone(), withheld };
        let proposal = match (run.is_origin_dirty, self.squash, self.message) {
            (true, ..) => applier.propose_files(&offer).await?,
            (_, true, _) => applier.propose(&offer, Method::Squash).await?,
            (_, _, Some(_)) => applier.propose(&offer, Method::Merge).await?,
            (_, _, None) => applier.propose(&offer, Method::FastForward).await?,
        };
        let Some(mut proposal) = proposal else { return Ok(Outcome::AlreadyApplied) };
        let message = message::of_commit(run, proposal.method(), self.message);
        let evidence = self.check(&proposal, &message).await?;
        let interrupt = pin!(listen().map_err(Error::NoSignals)?);
        let mut wait = HookWait { limit, has_terminal, interrupt };
        let mut landed = proposal.land(&message, &mut wait).await;
        // A hook refused a message. Retry as a squash, which unlike a merge does not bring the tasks' messages.
        if self.message.is_some()
            && proposal.method() == Method::Merge
            && let Err(ApplyError::Message { subject, .. }) = &landed
        {
            repository.user.warn(&Warning::Squashed { subject: subject.clone() });
            proposal = proposal.squashed(run.head.clone());
            landed = proposal.land(&message, &mut wait).await;
        }
        let landed = landed?;
        let evidence = if landed.is_altered { Evidence::Altered } else { evidence };
        let from = proposal.position().clone();
        Ok(Outcome::Applied { method: proposal.method(), from, landed, evidence })
    }

    /// Runs the check on the result, unless that very tree has already passed. A failure is an error.
    async fn check(&self, proposal: &Proposal<'_>, message: &str) -> Result<Evidence> {
        let Self { client, repository, run, .. } = *self;
        let git = &repository.git;
        if run.check == Check::Unchecked {
            return Ok(Evidence::NoCheck);
        }
        if proposal.is_head_tree() && matches!(run.check, Check::Passed { .. }) {
            return Ok(Evidence::PassedInRun);
        }
        let has_known_failures = matches!(run.check, Check::KnownFailures { .. });
        if proposal.is_head_tree() && has_known_failures {
            return Ok(Evidence::KnownFailures);
        }
        if proposal.method() == Method::Files {
            // Skip the check: the user's work in progress often fails it, and that is no reason to keep the agents' changes out.
            let started_on = git.resolve(&format!("{}^", run.origin)).await?;
            if started_on.as_ref() == Some(&proposal.position().commit) {
                return Ok(Evidence::LaterEdits);
            }
        }
        let inputs =
            LocalInputs::by_record(repository, LaunchRecord::default(), self.is_trusted).await?;
        repository.user.tell(Notice::CheckingMerge);
        let commit = proposal.trial_commit(message).await?;
        let mut refs = git.refs_for("HEAD").await?;
        git.drop_unreached_tags(&mut refs, &commit).await?;
        repository.send_history(client, &commit, refs.ids().cloned().collect()).await?;
        let Checked { red, tests } =
            client.check_commit(run, &commit, &refs, inputs.to_wire(), None).await?;
        match red {
            None => Ok(Evidence::PassedNow),
            Some(_) if run.has_accepted(&tests) => Ok(Evidence::KnownFailures),
            Some(Red { failure, output, .. }) => Err(Error::RedMerge { failure, output, commit }),
        }
    }
}
