//! Checks of the base and of candidates, and their retries.

use withy_git::ObjectId;

use super::step::Step;
use super::{Candidate, Event, Fault, Purpose, Verdict};
use crate::text;

impl Step<'_> {
    /// Nobody should pay agents to learn that the environment is broken, so the base is checked beside them.
    pub(super) fn check_base(&mut self) {
        let run = &self.run;
        let is_unknown = run.head == run.spec.base && !run.verdicts.contains_key(&run.base_tree);
        if is_unknown
            && !run.is_only_planning()
            && run.spec.plan.settings().check.is_some()
            && (0..run.tasks.len()).any(|task| run.is_agent(task))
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
            if self.run.pausing.is_none() && !self.run.have_all_tasks_ended() {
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
            self.abort(&format!("the base could not be checked, so the run was stopped: {cause}"));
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
