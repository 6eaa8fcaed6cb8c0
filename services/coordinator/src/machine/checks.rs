//! Checks of the base and of candidates, and their retries.

use withy_git::ObjectId;

use super::step::Step;
use super::{Candidate, Event, Fault, Purpose, Run, Verdict};
use crate::text;

impl Step<'_> {
    /// Nobody should pay agents to learn that the environment is broken, so the base is checked beside them.
    pub(super) fn check_base(&mut self) {
        let run = &self.run;
        let has_agents = || (0..run.tasks.len()).any(|task| run.is_agent(task));
        if run.is_head_unknown()
            && (has_agents() || run.awaits_base_verdict())
            && !run.jobs.values().any(|job| matches!(job.purpose, Purpose::Check(_)))
        {
            self.check(
                run.head.clone(),
                Candidate { tree: run.base_tree.clone(), tasks: Vec::new() },
            );
        }
    }

    pub(super) fn check(&mut self, commit: ObjectId, candidate: Candidate) {
        self.open_job(commit, Purpose::Check(candidate), Vec::new(), None);
    }

    pub(super) fn on_checked(&mut self, commit: ObjectId, candidate: Candidate, verdict: Verdict) {
        let reds = self.run.reds.remove(&candidate.tree).unwrap_or(0);
        let is_red = matches!(verdict, Verdict::Red(_));
        if is_red && reds < self.run.spec.plan.settings().check_retries {
            if self.run.pausing.is_none() && !self.run.is_over() {
                self.run.reds.insert(candidate.tree.clone(), reds + 1);
                self.check(commit, candidate);
            }
            return;
        }
        if !is_red && reds > 0 {
            let (times, tree) = (text::count(reds as usize, "time"), self.name(&candidate));
            self.warn(
                None,
                format!(
                    "the check is flaky: it failed {times} and then passed on the same tree, {tree}"
                ),
            );
        }
        let is_base = candidate.tasks.is_empty();
        self.emit(Event::Checked { candidate, verdict: verdict.clone() });
        match verdict {
            verdict if !is_base => self.on_trial_checked(&verdict),
            Verdict::Green { .. } => {}
            Verdict::Red(red) if red.never_began && !self.run.have_all_tasks_ended() => {
                self.abort(&format!(
                    "the check can't start on the base, so the run was stopped: {}",
                    Fault::red(&red).reason()
                ));
            }
            Verdict::Red(red) => self.warn(
                None,
                format!("the base is red before any task: {}", Fault::red(&red).reason()),
            ),
        }
    }

    /// A check that gave no verdict. That is never read as a pass.
    pub(super) fn on_unchecked(&mut self, candidate: &Candidate, cause: &str) {
        if candidate.tasks.is_empty() {
            let reason = format!("the base could not be checked, so the run was stopped: {cause}");
            self.abort(&reason);
            self.run.unchecked = Some(reason);
        } else {
            self.abandon_trial(format!("it could not be checked: {cause}"));
        }
    }

    fn name(&self, candidate: &Candidate) -> String {
        match text::list(candidate.tasks.iter().map(|&task| self.run.planned(task).id.as_str())) {
            tasks if tasks.is_empty() => "the base".to_owned(),
            tasks => format!("with the work of {tasks}"),
        }
    }
}

impl Run {
    /// Whether nothing is left to wait for.
    pub(super) fn is_over(&self) -> bool {
        self.have_all_tasks_ended() && !self.awaits_base_verdict()
    }

    /// Every task has succeeded and none has landed, so the result is the base, which may be red.
    pub(super) fn awaits_base_verdict(&self) -> bool {
        self.is_head_unknown()
            && self.cancelling.is_none()
            && self.unchecked.is_none()
            && self.have_all_tasks_ended()
            && self.counted().next().is_some()
            && self.counted().all(|task| self.tasks[task].status.has_succeeded())
    }

    /// Why the head can't be called good, in a run whose tasks have all succeeded.
    pub(super) fn fault_of_head(&self) -> Option<String> {
        match self.verdicts.get(&self.base_tree).filter(|_| self.head == self.spec.base) {
            Some(Verdict::Red(red)) => Some(format!(
                "no task changed anything, and the base is red: {}; `withy logs {}` shows what was done, and \
                 `withy run --continue {1} \"WHAT TO MEND\"` goes on",
                red.failure, self.spec.id
            )),
            _ => self.unchecked.clone(),
        }
    }

    fn is_head_unknown(&self) -> bool {
        self.head == self.spec.base
            && !self.verdicts.contains_key(&self.base_tree)
            && !self.is_only_planning()
            && self.spec.plan.settings().check.is_some()
    }
}
