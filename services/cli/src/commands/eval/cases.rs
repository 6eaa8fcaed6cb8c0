//! Finds the commits whose own tests fail before them and pass after, and grades code by those tests.

use serde::{Deserialize, Serialize};
use withy_checkout::launch::{Base, Request, Spec};
use withy_git::ObjectId;
use withy_proof::paths::is_test;
use withy_run::proof::TestOutcome;

use super::Eval;
use super::ledger::digest;
use crate::error::{Error, Result};
use crate::render::words;
use crate::start;
use crate::terminal::{self, Tone, first_line};
use crate::view::Trial;

/// A commit that changes more files is unlikely to be a single goal.
const MAX_FILES: usize = 30;
const MAX_GOAL_CHARS: usize = 10_000;

pub struct Case {
    pub commit: ObjectId,
    pub parent: ObjectId,
    pub goal: String,
    pub demand: Demand,
}

/// What a solution must achieve on a commit's tests.
#[derive(Clone, Serialize, Deserialize)]
pub struct Demand {
    /// The tests that pass on the commit. If this is empty, only the check's exit code is known.
    passing: Vec<String>,
    /// How many of those tests do not pass on the parent's code.
    pub failing_before: usize,
    /// Whether the whole check passes on the commit.
    is_green: bool,
}

impl Case {
    pub fn title(&self) -> String {
        format!("{} {}", words::commit(&self.commit), first_line(&self.goal))
    }
}

impl Demand {
    fn missed_by<'a>(&'a self, trial: &'a Trial) -> impl Iterator<Item = &'a String> {
        self.passing.iter().filter(|name| trial.tests.get(name) != Some(TestOutcome::Passed))
    }

    fn is_met_by(&self, trial: &Trial) -> bool {
        // A runner that stops at its first failure leaves tests out of `passing`.
        let may_be_red = !self.is_green && !self.passing.is_empty();
        (may_be_red || trial.red.is_none()) && self.missed_by(trial).next().is_none()
    }
}

impl Eval {
    /// Finds up to `count` usable commits among the last `depth`, newest first.
    pub(super) async fn find_cases(&mut self, count: usize, depth: usize) -> Result<Vec<Case>> {
        let tip = self.checker(self.request.base.clone()).await?;
        let settings = tip.plan.settings();
        if settings.check.is_none() {
            return Err(Error::new("an eval needs a check, to run the tests")
                .hint("give --check, or write a config with `withy init`"));
        }
        let way = digest((&settings.check, &settings.setup));
        let mut cases = Vec::new();
        for (commit, parent) in self.repository.git.history(&tip.base, depth).await? {
            if cases.len() == count {
                break;
            }
            let files = self.repository.git.files_of(&commit).await?;
            let tests = files.iter().filter(|file| is_test(file)).count();
            if tests == 0 || tests == files.len() || files.len() > MAX_FILES {
                continue;
            }
            let goal = String::from_iter(
                self.repository.git.message_of(&commit).await?.chars().take(MAX_GOAL_CHARS),
            );
            if goal.is_empty() {
                continue;
            }
            let key = format!("{commit} {way}");
            if self.ledger.demand(&key).is_none() {
                terminal::note_line(
                    Tone::Faint,
                    &format!(
                        "Found {} of {count}; trying the tests of {}",
                        cases.len(),
                        words::commit(&commit)
                    ),
                );
                let demand = self.demand(&commit, &parent).await?;
                self.ledger.note_demand(key.clone(), demand)?;
            }
            cases.extend(self.ledger.demand(&key).flatten().map(|demand| Case {
                commit,
                parent,
                goal,
                demand,
            }));
        }
        if cases.is_empty() {
            return Err(Error::new(format!(
                "none of the last {depth} commits has test files that fail before it and pass after"
            ))
            .hint("confirm that the check passes with `withy doctor`, or raise --depth"));
        }
        if cases.len() < count {
            terminal::warn(format!(
                "the history has only {} to try",
                words::count(cases.len(), "commit")
            ));
        }
        Ok(cases)
    }

    pub(super) async fn grade(&self, case: &Case, code: &ObjectId) -> Result<bool> {
        let checker = self.checker(Base::Revision(case.commit.to_string())).await?;
        Ok(*code != case.parent
            && case.demand.is_met_by(&checker.try_tests_on(&self.client, code).await?))
    }

    async fn demand(&self, commit: &ObjectId, parent: &ObjectId) -> Result<Option<Demand>> {
        let checker = self.checker(Base::Revision(commit.to_string())).await?;
        let after = checker.try_tests_on(&self.client, commit).await?;
        let passing = after.tests.iter().filter(|(_, outcome)| *outcome == TestOutcome::Passed);
        let mut demand = Demand {
            passing: passing.map(|(name, _)| name.to_owned()).collect(),
            failing_before: 0,
            is_green: after.red.is_none(),
        };
        if !demand.is_met_by(&after) {
            return Ok(None);
        }
        if !demand.is_green {
            // Skip a commit that has a newly failing test: it could not land.
            let known = self.checker(Base::Revision(parent.to_string())).await?;
            let known = known.try_tests_on(&self.client, parent).await?;
            if after.tests.newly_failed(&known.tests).next().is_some() {
                return Ok(None);
            }
        }
        let before = checker.try_tests_on(&self.client, parent).await?;
        // A test that is merely missing on the parent, such as a doctest whose line has moved, does not count as failing.
        let has_fault = before.red.is_some()
            && (after.red.is_none() || before.tests.newly_failed(&after.tests).next().is_some());
        // Tests that live inside the source files can't be required of a different solution.
        let is_loaded = before.tests.failed().all(|name| after.tests.get(name).is_some())
            && !before.tests.is_empty();
        demand.passing.retain(|name| {
            !name.contains("(doctest)") && (!is_loaded || before.tests.get(name).is_some())
        });
        demand.failing_before = demand.missed_by(&before).count();
        Ok((has_fault && !demand.is_met_by(&before)).then_some(demand))
    }

    /// A spec for running checks, with the project's own settings and not a set-up's. Its run is never started.
    async fn checker(&self, base: Base) -> Result<Spec> {
        let mut request = Request { base, ..self.request.clone() };
        request.sources.plan = self.plan_file("check.toml", start::IDLE_PLAN)?;
        let spec = start::prepare(&self.repository, request).await?;
        spec.send_base(&self.client, &self.repository).await?;
        Ok(spec)
    }
}
