//! Asks a person to approve tool calls, and passes on the answers.

use std::time::{Duration, SystemTime};

use withy_policy::Rule;
use withy_run::{Names, NoAnswer, RunStatus, Warning};

use super::Step;
use crate::machine::{
    Answer, Approval, Ask, Attempt, Effect, Event, Lease, Request, RequestId, TaskIndex,
};

impl Step<'_> {
    pub(super) fn on_ask(&mut self, id: RequestId, lease: Lease, ask: Ask) {
        let Some(task) = self.run.leases.attempted(lease) else {
            let refusal = Approval::unanswered(ask.number, "only an attempt at a task may ask");
            return self.perform(Effect::Decide(lease, refusal));
        };
        if let Some(answer) = self.run.inbox.standing_answer(&ask.digest).cloned() {
            return self.perform(Effect::Decide(lease, Approval::answered(ask.number, answer)));
        }
        let is_resumed = self.run.leases.job(lease.job).is_some_and(|job| job.is_suspended);
        match self.run.inbox.kept(task, &ask.digest).filter(|_| is_resumed) {
            Some(kept) => {
                self.perform(Effect::Decide(lease, Approval { number: ask.number, ..kept }))
            }
            None if !ask.files.is_empty() && self.widened(task, &ask.files).is_none() => {
                self.perform(Effect::Decide(lease, Approval::unanswered(ask.number, "")));
            }
            None => self.put(id, (task, lease), ask, None),
        }
    }

    /// `finished` is the attempt, if that has ended and waits for the answer.
    pub(super) fn put(
        &mut self,
        id: RequestId,
        (task, lease): (TaskIndex, Lease),
        ask: Ask,
        finished: Option<Box<Attempt>>,
    ) {
        let (expiry, expires) = self.expiry();
        let request =
            Request { id: id.clone(), task, ask, expires, lease, finished, reviewer: None };
        if !self.can_ask() {
            return self.on_silence(request, NoAnswer::NobodyThere);
        }
        self.run.inbox.open(request);
        self.run.revision += 1;
        self.perform(Effect::AwaitAnswer { id, expiry });
    }

    /// Whether a request would wait for an answer.
    pub(super) fn can_ask(&self) -> bool {
        self.run.is_attended || self.run.spec.plan.settings().permissions.wait
    }

    /// How long a new request waits, and until when.
    pub(super) fn expiry(&self) -> (Duration, SystemTime) {
        let expiry = self.run.spec.plan.settings().permissions.expiry;
        (expiry, self.now.checked_add(expiry).unwrap_or(self.now))
    }

    pub(super) fn on_answer(&mut self, id: &RequestId, answer: Answer, for_run: bool) {
        if let Some(task) = self.run.guard.asked_of(id) {
            return self.on_tests_answered(task, answer);
        }
        let Some(digest) = self.run.inbox.request(id).map(|request| request.ask.digest.clone())
        else {
            return;
        };
        let is_covered =
            |request: &Request| request.id == *id || for_run && request.ask.digest == digest;
        let mut is_about_files = false;
        for request in self.take_requests(is_covered) {
            is_about_files |= !request.ask.files.is_empty();
            let approval = Approval::answered(request.ask.number, answer.clone());
            self.conclude_request(request, approval);
        }
        // An approval of files has already widened its own task for good, and must not apply to other tasks.
        if for_run && !(is_about_files && answer.is_approved) {
            self.emit(Event::AnsweredForRun { digest, answer });
        }
    }

    pub(super) fn on_unanswered(&mut self, id: &RequestId) {
        if let Some(task) = self.run.guard.asked_of(id) {
            return self.on_tests_unanswered(task);
        }
        for request in self.take_requests(|request| request.id == *id && request.reviewer.is_none())
        {
            self.on_silence(request, NoAnswer::Expired);
        }
    }

    /// Drops the requests of a lease that has ended, since nobody is left to receive the answers.
    pub(super) fn withdraw_requests(&mut self, lease: Lease) {
        self.take_requests(|request| request.lease == lease && request.finished.is_none());
    }

    pub(super) fn add_rule(&mut self, rule: Rule) {
        if self.run.status != RunStatus::Running {
            return;
        }
        if !self.run.inbox.added_rules().contains(&rule) {
            self.emit(Event::RuleAdded(rule));
        }
        self.perform(Effect::ShareRules);
    }

    fn on_silence(&mut self, request: Request, silence: NoAnswer) {
        if let Some(reviewer) = self.ask_supervisor(&request) {
            return self.run.inbox.open(Request { reviewer: Some(reviewer), ..request });
        }
        let ask = &request.ask;
        let is_question = ask.is_question();
        let (call, why) = (ask.outline.clone(), ask.why.clone());
        let warning = match is_question {
            true => Warning::Unanswered { call, silence },
            false if ask.files.is_empty() => Warning::Unapproved { call, why, silence },
            false => Warning::NotWidened { files: Names::of(&ask.files), silence },
        };
        self.warn(Some(request.task), warning);
        let denial = Approval::unanswered(ask.number, silence.cause(is_question));
        self.conclude_request(request, denial);
    }

    pub(super) fn conclude_request(&mut self, request: Request, approval: Approval) {
        let Request { task, lease, ask, finished, .. } = request;
        if let (true, Some(by)) = (approval.is_approved, &approval.by) {
            self.widen(task, &ask.files, by);
        }
        // Keep the answer: the agent may have given up its worker, and will then make the call again.
        self.run.inbox.keep(task, ask.digest, approval.clone());
        self.perform(Effect::Decide(lease, approval));
        if let Some(attempt) = finished {
            self.end_attempt(lease.job, task, *attempt);
        }
    }

    pub(super) fn take_requests(&mut self, is_taken: impl Fn(&Request) -> bool) -> Vec<Request> {
        let taken = self.run.inbox.take(is_taken);
        self.run.revision += taken.len() as u64;
        taken
    }
}
