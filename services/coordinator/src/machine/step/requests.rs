//! Puts tool calls to a person, and passes on the answers.

use std::time::{Duration, SystemTime};

use withy_policy::Rule;
use withy_run::{NoAnswer, RunStatus, Warning};

use super::Step;
use crate::machine::{Answer, Approval, Ask, Effect, Event, Lease, Request, RequestId};

impl Step<'_> {
    pub(super) fn on_ask(&mut self, id: RequestId, lease: Lease, ask: Ask) {
        let Some(task) = self.run.leases.attempted(lease) else {
            let refusal = Approval::unanswered(ask.number, "only an attempt at a task may ask");
            return self.perform(Effect::Decide(lease, refusal));
        };
        if let Some(answer) = self.run.inbox.standing_answer(&ask.digest).cloned() {
            return self.perform(Effect::Decide(lease, Approval::answered(ask.number, answer)));
        }
        let (expiry, expires) = self.expiry();
        let request = Request { id: id.clone(), task, ask, expires, lease };
        if !self.can_ask() {
            return self.deny_unanswered(request, NoAnswer::NobodyThere);
        }
        self.run.inbox.open(request);
        self.run.revision += 1;
        self.perform(Effect::AwaitAnswer { id, lease: Some(lease), expiry });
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
        for Request { lease, ask, .. } in self.take_requests(is_covered) {
            self.perform(Effect::Decide(lease, Approval::answered(ask.number, answer.clone())));
        }
        if for_run {
            self.emit(Event::AnsweredForRun { digest, answer });
        }
    }

    pub(super) fn on_unanswered(&mut self, id: &RequestId) {
        if let Some(task) = self.run.guard.asked_of(id) {
            return self.on_tests_unanswered(task);
        }
        for request in self.take_requests(|request| request.id == *id) {
            self.deny_unanswered(request, NoAnswer::Expired);
        }
    }

    /// Nobody is left to hear the answer to a request whose lease has ended.
    pub(super) fn withdraw_requests(&mut self, lease: Lease) {
        self.take_requests(|request| request.lease == lease);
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

    fn deny_unanswered(&mut self, Request { task, lease, ask, .. }: Request, silence: NoAnswer) {
        let is_question = ask.is_question();
        let warning = match is_question {
            true => Warning::Unanswered { call: ask.outline, silence },
            false => Warning::Unapproved { call: ask.outline, why: ask.why, silence },
        };
        self.warn(Some(task), warning);
        let denial = Approval::unanswered(ask.number, silence.cause(is_question));
        self.perform(Effect::Decide(lease, denial));
    }

    fn take_requests(&mut self, is_taken: impl Fn(&Request) -> bool) -> Vec<Request> {
        let taken = self.run.inbox.take(is_taken);
        self.run.revision += taken.len() as u64;
        taken
    }
}
