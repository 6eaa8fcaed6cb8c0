//! Repeats a goal in rounds, each an ordinary run on the head of the one before, until it holds or an exit is reached.

mod record;
mod result;

use std::cell::Cell;
use std::time::{Duration, Instant};

use withy_run::{Approver, Budget, EarlierRun};

pub use self::record::{Brief, Record};
use self::record::{CLOCK, Ending, Origin, Outcome, Round};
use crate::client::{Client, ClientError};
use crate::error::{Error, Exit, Result};
use crate::flags::BudgetFlags;
use crate::follow::{Stopped, listen_for_signals};
use crate::terminal::{self, Tone, first_line};
use crate::view::{RedCheck, Run, RunStatus, Task, Trial};
use crate::{control, start};
use withy_checkout::Repository;
use withy_checkout::delivery;
use withy_checkout::launch::{Base, Spec, require_folder};

const TICK: Duration = Duration::from_secs(1);

const OPEN_CHARS: usize = 6_000;
const TRIED_TASKS: usize = 12;

pub struct Loop<'a> {
    pub record: Record,
    pub repository: &'a Repository,
    pub client: &'a Client,
    pub as_json: bool,
}

impl Loop<'_> {
    /// Goes on from wherever it stands, and prints the result.
    pub async fn drive(mut self) -> Result<Exit> {
        let time = Cell::new((self.record.state.elapsed, Instant::now()));
        // A longer wait since the last look was a freeze.
        let elapsed = || {
            let (before, looked) = time.get();
            time.set((before + looked.elapsed().min(TICK * 2), Instant::now()));
            time.get().0
        };
        while self.record.state.ending.is_none() {
            let left = self
                .record
                .state
                .brief
                .max_time
                .map(|limit| limit.saturating_sub(self.record.state.elapsed));
            let clock = self.record.folder.join(CLOCK);
            let keep_time = async {
                loop {
                    tokio::time::sleep(TICK).await;
                    let seconds = elapsed().as_secs();
                    if left.is_some() {
                        let _ = std::fs::write(&clock, seconds.to_string());
                    }
                }
            };
            let paused = tokio::select! {
                paused = self.step(left) => paused,
                never = keep_time => never,
            };
            let paused = paused.or_else(|error| {
                if error.exit() == Exit::Interrupted { Ok(Some(error.exit())) } else { Err(error) }
            });
            self.record.state.elapsed = elapsed();
            self.record.save()?;
            if let Some(exit) = paused.map_err(|error| self.explain(error))? {
                return self.show(exit).await;
            }
        }
        let state = &self.record.state;
        let ending = state.ending.expect("the loop is over");
        if let Some(last) = state.rounds.last() {
            self.client.conclude_loop(&last.run, &state.reason(ending)).await?;
        }
        self.show(match ending {
            Ending::Success => Exit::Success,
            Ending::Budget => Exit::Resumable,
            _ => Exit::NotAllLanded,
        })
        .await
    }

    /// Takes up what `withy resume` was given.
    pub fn renew(&mut self, budget: BudgetFlags, accepts_plans: bool, trust: bool) {
        let state = &mut self.record.state;
        let own = &mut state.brief.flags.budget;
        (own.max_tokens, own.max_usd) =
            (budget.max_tokens.or(own.max_tokens), budget.max_usd.or(own.max_usd));
        (state.brief.accepts_plans, state.brief.flags.trust) =
            (state.brief.accepts_plans || accepts_plans, trust);
        state.ending = state.ending.filter(|ending| *ending != Ending::Budget);
    }

    /// Takes a round to its end, or decides that there is none. Gives an exit code if the round has paused.
    async fn step(&mut self, time_left: Option<Duration>) -> Result<Option<Exit>> {
        let stopped = match self.unfinished().await? {
            Some(run) if run.status.has_ended() => return self.close(run).await.map(|()| None),
            Some(run) => {
                let state = &self.record.state;
                let (Some(budget), brief) = (state.budget_left(), &state.brief) else {
                    return Ok(Some(Exit::Resumable));
                };
                let resumed = control::resume(
                    self.client,
                    Some(self.repository),
                    &run,
                    budget,
                    (brief.accepts_plans, brief.flags.trust),
                    self.as_json,
                );
                self.within(time_left, &run.id, resumed).await?
            }
            None => {
                let began = Instant::now();
                let Some(spec) = self.next_round(time_left).await? else { return Ok(None) };
                let time_left = time_left.map(|left| left.saturating_sub(began.elapsed()));
                self.within(time_left, &spec.id, start::run(self.repository, &spec, self.as_json))
                    .await?
            }
        };
        if !stopped.run.status.has_ended() {
            return Ok(Some(stopped.exit));
        }
        self.close(stopped.run).await.map(|()| None)
    }

    /// The last round's run, if the loop has not seen it end.
    async fn unfinished(&mut self) -> Result<Option<Run>> {
        let rounds = &mut self.record.state.rounds;
        let Some(round) = rounds.last().filter(|round| round.result.is_none()) else {
            return Ok(None);
        };
        match self.client.run(Some(&self.repository.id), &round.run).await {
            // The loop was cut short just before it started that run.
            Err(ClientError::NotFound(_)) => Ok(rounds.pop().and(None)),
            run => Ok(Some(run?)),
        }
    }

    /// Gives nothing once the loop has an ending.
    async fn next_round(&mut self, time_left: Option<Duration>) -> Result<Option<Spec>> {
        let mut spec = self.prepare().await?;
        let (until, has_landed) = (
            self.record.state.brief.until.clone(),
            self.record.state.results().next_back().is_some_and(|it| it.has_succeeded),
        );
        let holds = match &until {
            Some(until) => withy_system::timeout(
                time_left.unwrap_or(Duration::MAX),
                self.try_goal(&spec, until),
            )
            .await
            .ok()
            .transpose()?,
            None => Some(has_landed),
        };
        let state = &mut self.record.state;
        if let Some(result) = state
            .rounds
            .last_mut()
            .and_then(|round| round.result.as_mut())
            .filter(|_| until.is_some())
        {
            result.holds = holds;
        }
        state.ending = match holds {
            Some(true) => Some(Ending::Success),
            Some(false) => state.exit(),
            None => Some(Ending::Time),
        };
        if state.ending.is_some() {
            // No run will show them, and one may say why the goal seems to hold.
            spec.warnings.iter().filter(|_| state.rounds.is_empty()).for_each(terminal::warn);
            return Ok(None);
        }
        if until.is_some() && spec.plan.settings().check == until && state.rounds.is_empty() {
            terminal::warn(
                "--until is the check too, so no work lands before a round reaches the whole goal: give a weaker --check",
            );
        }
        let (number, loop_id, schedule) =
            (state.rounds.len() as u32 + 1, state.id.clone(), state.brief.schedule.clone());
        terminal::note(|page| {
            page.line(
                Tone::Strong,
                &format!("Round {number} of at most {}", state.brief.max_rounds),
            )
        });
        spec.round =
            Some(withy_run::Round { loop_id, number, progress: state.progress(), schedule });
        state.rounds.push(Round { run: spec.id.clone(), result: None });
        self.record.save()?;
        Ok(Some(spec))
    }

    async fn prepare(&mut self) -> Result<Spec> {
        let state = &mut self.record.state;
        let approver = if state.brief.accepts_plans { Approver::Advance } else { Approver::Person };
        // A loop of format 1 has none, and began at the top.
        state.brief.flags.folder.get_or_insert_default();
        let mut request =
            state.brief.flags.for_goal(self.repository, state.brief.goal.clone(), approver)?;
        // Agents may have changed the repository's settings since.
        state.brief.flags.trust = false;
        let mut left = state.budget_left().unwrap_or_default();
        // Beside a model with no price, a limit in dollars is the default one, raised by `resume`.
        let raised = left.max_usd.take_if(|_| state.spent().unpriced_tokens > 0);
        request.sources.flags.budget = left;
        if let Some(((round, result), Origin { commit: origin, is_dirty: is_origin_dirty, .. })) =
            state.rounds.last().zip(state.results().next_back()).zip(state.origin.clone())
        {
            request.base = Base::Revision(result.head.clone());
            request.refs = self.client.refs(&round.run).await?;
            let earlier = EarlierRun {
                run: round.run.clone(),
                report: String::new(),
                origin,
                is_origin_dirty,
            };
            request
                .sources
                .goal
                .iter_mut()
                .for_each(|goal| goal.planning.earlier = Some(earlier.clone()));
        }
        let mut spec = start::prepare(self.repository, request).await?;
        let default = state.default_left(spec.plan.settings().default_budget);
        spec.plan.set_default_budget(Budget { max_usd: raised.or(default.max_usd), ..default });
        if state.rounds.is_empty() {
            let Budget { max_tokens, max_usd } = spec.plan.settings().budget;
            state.brief.flags.budget = BudgetFlags { max_tokens, max_usd };
            let tree = self.repository.git.tree_of(&spec.base).await?.to_string();
            state.origin =
                Some(Origin { commit: spec.base.to_string(), tree, is_dirty: spec.is_base_dirty });
        } else {
            // The first round has had its say on those.
            spec.warnings.retain(|warning| !warning.is_about_edits());
            spec.uncommitted
                .retain(|_| state.origin.as_ref().is_some_and(|origin| !origin.is_dirty));
        }
        Ok(spec)
    }

    /// Runs `until` in the sandbox, on the commit that the next round would start from.
    async fn try_goal(&mut self, spec: &Spec, until: &str) -> Result<bool> {
        require_folder(&self.repository.git, &spec.base, &spec.plan.settings().folder).await?;
        spec.send_base(self.client, self.repository).await?;
        let mut signals = listen_for_signals()?;
        let Trial { red, has_begun, .. } = tokio::select! {
            trial = spec.try_command(self.client, until) => trial?,
            () = signals.next() => return Err(Error::new("the loop was interrupted").with_exit(Exit::Interrupted)),
        };
        let state = &mut self.record.state;
        let Some(RedCheck { failure, output }) = red else {
            state.open.clear();
            return Ok(true);
        };
        let end: String =
            output.chars().skip(output.chars().count().saturating_sub(OPEN_CHARS)).collect();
        if !has_begun && state.rounds.is_empty() {
            return Err(Error::new(format!("--until could not be run: {failure}\n{end}"))
                .hint("check its spelling, and that `setup` installs what it needs"));
        }
        state.open = format!(
            "`{until}` fails ({failure}). The end of its output:\n{}",
            String::from_iter(end.lines().map(|line| format!("    {line}\n")))
        );
        Ok(false)
    }

    /// Cancels the round when the loop's time is up.
    async fn within(
        &self,
        time_left: Option<Duration>,
        id: &str,
        round: impl Future<Output = Result<Stopped>>,
    ) -> Result<Stopped> {
        let mut round = std::pin::pin!(round);
        let cancel = async {
            withy_system::expiry(time_left.unwrap_or(Duration::MAX)).await;
            let order = async || {
                let run = self.client.run(None, id).await?;
                self.client.cancel_as(&run, "its loop's time limit".to_owned()).await
            };
            // It may not have started yet.
            while order().await.is_err() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            stopped = &mut round => stopped,
            () = cancel => round.await,
        }
    }

    async fn close(&mut self, run: Run) -> Result<()> {
        delivery::fetch(self.client, &self.repository.git, &run).await?;
        let line = |task: &Task| {
            let said = if task.is_exposed {
                "(left out, as it had read outside content)"
            } else {
                &task.summary
            };
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            let why = task
                .reason
                .as_deref()
                .map(|reason| format!(", since {:.200}", first_line(reason)))
                .unwrap_or_default();
            format!("{}: {}{why}. It said: {:.300}", task.id, task.status, said)
        };
        let unplanned = run
            .reason
            .as_deref()
            .filter(|_| run.task_count == 0)
            .map(|reason| format!("No task: {:.300}", first_line(reason)));
        let result = Outcome {
            tree: self.repository.git.tree_of(&run.head).await?.to_string(),
            head: run.head.to_string(),
            has_succeeded: run.status == RunStatus::Succeeded,
            is_cancelled: run.status == RunStatus::Cancelled,
            usage: run.usage,
            tried: run.counted().take(TRIED_TASKS).map(line).chain(unplanned).collect(),
            holds: None,
        };
        self.record.state.rounds.last_mut().expect("a round is under way").result = Some(result);
        Ok(())
    }

    /// Once a round has been paid for, no error is one that "nothing was started".
    fn explain(&self, error: Error) -> Error {
        match (self.record.state.rounds.iter().rfind(|round| round.result.is_some()), error.exit())
        {
            (Some(round), Exit::Refused) => Error::resumable(&round.run, error.to_text()),
            _ => error,
        }
    }
}
