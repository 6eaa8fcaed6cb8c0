//! One set-up's attempt at one commit's goal.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use withy_checkout::launch::{Base, Request, Spec};
use withy_run::{Amount, Approver, Budget, Pause, Planning};

use super::cases::Case;
use super::ledger::{Score, digest};
use super::{Eval, USUAL_SHARE};
use crate::client::{Attachment, ClientError};
use crate::error::{Error, Exit, Result};
use crate::follow::Follower;
use crate::view::{Run, RunStatus};
use crate::{control, start, terminal};

const SOLO: &str = "[[task]]\nid = 'solo'\nprompt = '{goal}'\n";

pub struct Setup {
    pub name: String,
    plan: PathBuf,
    /// A hash of its resolved settings.
    digest: String,
    /// Whether the built-in agent does all of its work, so that every answer of a model is counted.
    is_counted: bool,
}

impl Setup {
    pub(super) async fn read(eval: &Eval, name: &Path) -> Result<Self> {
        let plan = match name.to_str() {
            Some("solo") => eval.plan_file("solo.toml", SOLO)?,
            Some("team") => PathBuf::new(),
            _ if name.extension().is_some_and(|it| it == "toml") => name.to_owned(),
            _ => {
                return Err(Error::new(format!("there is no set-up `{}`", name.display()))
                    .hint("name `solo`, `team`, or a file whose name ends in .toml"));
            }
        };
        let name = name.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let spec = eval.spec(&plan, "A goal.", eval.request.clone()).await?;
        if spec.plan.settings().sandbox.is_off {
            return Err(Error::new(format!(
                "the set-up `{name}` has no sandbox, so its agents could read the tests"
            ))
            .hint("remove `sandbox.enabled = false`"));
        }
        let models = Vec::from_iter(spec.plan.needed_models());
        let is_counted =
            !models.is_empty() && models.iter().all(|it| it.agent().is_none() && !it.is_script());
        Ok(Self { name, plan, digest: digest(&spec.plan), is_counted })
    }

    pub(super) fn key(&self, case: &Case) -> String {
        format!("{} {} {}", case.commit, self.name, self.digest)
    }
}

impl Eval {
    /// Runs or resumes one attempt. Returns an exit code if it paused, which stops the eval too.
    pub(super) async fn attempt(
        &mut self,
        case: &Case,
        setup: &Setup,
        share: Budget,
    ) -> Result<Option<Exit>> {
        let key = setup.key(case);
        let earlier = match self.ledger.run(&key) {
            Some(id) => match self.client.run(None, id).await {
                Err(ClientError::NotFound(_)) => None,
                run => Some(run?),
            },
            None => None,
        };
        let attachment = Attachment::Owner { is_interactive: false };
        // No repository, so that the result is not fetched into the user's branches.
        let follower = Follower { client: &self.client, repository: None, attachment };
        let stopped = match earlier {
            Some(run) => {
                let inputs = control::inputs(Some(&self.repository), &run, false).await?;
                follower.follow(&run.id, follower.resume(&run, &inputs, Budget::default())).await?
            }
            None => {
                let spec = self.sealed_spec(case, setup, share).await?;
                spec.send_base(&self.client, &self.repository).await?;
                self.ledger.note_run(key.clone(), spec.id.clone())?;
                follower
                    .follow(
                        &spec.id,
                        start::start(&self.client, &self.repository, &spec, attachment),
                    )
                    .await?
            }
        };
        let run = &stopped.run;
        if !run.status.has_ended() {
            if !is_at_its_end(run) {
                return Ok(Some(stopped.note()));
            }
            self.client.cancel(run).await?;
        }
        if setup.is_counted && run.usage.total() == 0 && run.status == RunStatus::Failed {
            let why = run.tasks.iter().find_map(|it| it.reason.as_ref()).or(run.reason.as_ref());
            terminal::warn(format!(
                "no model responded, so this attempt is not graded: {}",
                why.map_or("", String::as_str)
            ));
            return self.ledger.forget(&key).map(|()| None);
        }
        let score = Score {
            run: run.id.clone(),
            is_solved: self.grade(case, &run.head).await?,
            status: if run.status.has_ended() { run.status.as_str() } else { "stopped" }.to_owned(),
            usage: run.usage,
            seconds: run.elapsed(Timestamp::now()).as_secs_f64(),
            checks: run.check_count,
            repairs: run.repair_count,
            spent_share: run.pause.as_ref().and_then(Pause::limit).map(|limit| match limit {
                Amount::Usd(usd) => (Some(usd), None),
                Amount::Tokens(tokens) | Amount::UnpricedTokens(tokens) => (None, Some(tokens)),
            }),
        };
        self.ledger.note_score(key, score).map(|()| None)
    }

    async fn sealed_spec(&self, case: &Case, setup: &Setup, share: Budget) -> Result<Spec> {
        let refs = Some(self.repository.git.refs_behind(&case.parent).await?);
        let mut request =
            Request { base: Base::Revision(case.parent.to_string()), refs, ..self.request.clone() };
        request.sources.flags.budget = share;
        let mut spec = self.spec(&setup.plan, &case.goal, request).await?;
        spec.is_trial = true;
        spec.plan.seal_off();
        spec.plan.accept_known_failures();
        spec.plan.set_budgets(
            share,
            if share == Budget::default() { USUAL_SHARE } else { Budget::DEFAULT },
        );
        Ok(spec)
    }

    async fn spec(&self, plan: &Path, goal: &str, mut request: Request) -> Result<Spec> {
        request.sources.plan = plan.to_owned();
        let planning = Planning { approver: Approver::Advance, earlier: None };
        request.sources.goal = Some(withy_config::Goal { text: goal.to_owned(), planning });
        start::prepare(&self.repository, request).await
    }
}

/// Whether the run has paused for something that an attempt never gets: more budget, or a person's decision.
fn is_at_its_end(run: &Run) -> bool {
    run.is_out_of_usd()
        || run.is_out_of_tokens()
        || run.pause.as_ref().is_some_and(Pause::is_safety_stop)
        || matches!(run.pause, Some(Pause::KnownFailures { .. } | Pause::TestChange { .. }))
}
