//! What is learned of a job while its lease is held.

use std::path::PathBuf;

use withy_git::ObjectId;
use withy_policy::ToolName;
use withy_policy::tool::Access;
use withy_run::{Names, Role, Warning, words};

use super::Step;
use crate::machine::{Clash, Effect, Event, Lease, Ruling, TaskIndex, ToolCall};

impl Step<'_> {
    pub(super) fn on_activity(&mut self, lease: Lease, activity: String) {
        if let Some(job) = self.run.leases.held_job(lease) {
            self.run.revision += 1;
            self.run.tasks.show(job.purpose.tasks(), &activity, self.run.revision);
        }
    }

    pub(super) fn on_placement(&mut self, lease: Lease, is_placed: bool) {
        if self.run.leases.held_job(lease).is_some() {
            self.emit(if is_placed { Event::Placed(lease.job) } else { Event::Waiting(lease.job) });
            let activity = if is_placed { "worktree" } else { withy_run::WAITING_FOR_A_WORKER };
            self.on_activity(lease, activity.to_owned());
        }
    }

    /// Counts a job's brief, once for all of its leases, and reports the warnings of the agent's role.
    pub(super) fn on_briefed(&mut self, lease: Lease, tokens: u64) {
        let job = self.run.leases.held_job(lease).filter(|job| !job.is_briefed);
        let Some(task) = job.and_then(|job| job.purpose.task()) else { return };
        let role = self.run.spec.plan.role_of(self.run.planned(task));
        for warning in Vec::from_iter(role.into_iter().flat_map(Role::named_warnings)) {
            self.warn(None, Warning::Said(words::one_line(&warning, 1000)));
        }
        self.emit(Event::Briefed { task, tokens });
    }

    pub(super) fn on_reply(&mut self, lease: Lease) {
        if let Some(task) = self.run.leases.attempted(lease) {
            self.emit(Event::Replied(task));
        }
    }

    pub(super) fn on_refusal(&mut self, lease: Lease, target: &str, why: String) {
        let task = self.run.leases.held_job(lease).and_then(|job| job.purpose.task());
        self.warn(task, Warning::ConnectionRefused { target: target.to_owned(), why: why.clone() });
        self.perform(Effect::Audit { task, call: ToolCall::refused_connection(target, why) });
    }

    pub(super) fn on_tool_call(&mut self, lease: Lease, call: ToolCall) {
        if let Some(task) = self.run.leases.attempted(lease) {
            self.emit(Event::ToolDecided { task, ruling: call.ruling });
            // With no sandbox, a command can fetch without going through the gateway.
            let is_outside = match ToolName::of(&call.tool).map(|tool| tool.facts().access) {
                Some(Access::Fetch | Access::Search) => true,
                Some(Access::Command) => self.run.spec.plan.settings().sandbox.is_off,
                _ => call.tool.starts_with("mcp__"),
            };
            if is_outside && matches!(call.ruling, Ruling::Allowed | Ruling::Approved) {
                self.expose(self.run.tasks.root(task));
            }
            self.perform(Effect::Audit { task: Some(task), call });
        }
    }

    pub(super) fn on_fetch(&mut self, lease: Lease) {
        if let Some(task) = self.run.leases.attempted(lease) {
            self.expose(self.run.tasks.root(task));
        }
    }

    pub(super) fn expose(&mut self, task: TaskIndex) {
        if !self.run.tasks[task].has_read_outside {
            self.emit(Event::Exposed(task));
        }
    }

    pub(super) fn on_note(&mut self, lease: Lease, text: String) {
        if let Some(task) = self
            .run
            .leases
            .attempted(lease)
            .filter(|&task| !self.run.tasks[task].proposed.contains(&text))
        {
            self.emit(Event::Noted { task, text });
        }
    }

    pub(super) fn on_snapshot(
        &mut self,
        lease: Lease,
        commit: ObjectId,
        entries: u64,
        paths: Vec<PathBuf>,
    ) {
        if self.run.leases.held_job(lease).is_none() {
            return;
        }
        self.emit(Event::Snapshotted { job: lease.job, commit, entries });
        let run = &mut *self.run;
        if let Some(task) = run.leases.attempted(lease).filter(|&it| !run.tasks[it].is_helper()) {
            let paths = paths.into_iter().collect();
            let found =
                run.overlaps.look_ahead(&run.tasks, &run.leases, run.train.head(), task, paths);
            self.decision.effects.extend(found.into_iter().map(Effect::TryMerge));
        }
    }

    pub(super) fn on_foreseen(&mut self, task: TaskIndex, rival: TaskIndex, files: Vec<PathBuf>) {
        if files.is_empty() || self.run.overlaps.has_told(task, rival) {
            return;
        }
        let files = Names::of(files);
        let tasks = [task.min(rival), task.max(rival)];
        let [first, second] = tasks.map(|task| self.run.tasks.id(task).to_owned());
        self.warn(None, Warning::Clash { first, second, files: files.clone() });
        self.emit(Event::Clashed(Clash { tasks, files: files.to_string() }));
        for lease in self.run.leases.held() {
            let rival = match self.run.leases.attempted(lease) {
                Some(own) if own == task => rival,
                Some(own) if own == rival => task,
                _ => continue,
            };
            self.perform(Effect::TellOfClash { lease, rival, files: files.clone() });
        }
    }
}
