//! Tool calls that wait for a person, and the rules that are added during a run.
//!
//! A request is not stored: it is dropped when its run stops, and a resumed agent asks again.

use std::collections::HashMap;
use std::time::SystemTime;

use withy_policy::Rule;

use super::event::Event;
use super::ids::{Lease, RequestId, TaskIndex};
use super::input::Attempt;
use super::request::{Answer, Approval, Ask, Digest};

#[derive(Debug, Default)]
pub struct Inbox {
    requests: Vec<Request>,
    added_rules: Vec<Rule>,
    standing: HashMap<Digest, Answer>,
    /// The answers to the calls of each agent's last reply.
    kept: HashMap<TaskIndex, HashMap<Digest, Approval>>,
}

#[derive(Debug)]
pub struct Request {
    pub id: RequestId,
    pub task: TaskIndex,
    pub ask: Ask,
    pub expires: SystemTime,
    pub lease: Lease,
    /// The attempt, if that has ended and its work waits for the answer.
    pub finished: Option<Box<Attempt>>,
    /// The supervisor's helper, if it decides the request instead of a person.
    pub reviewer: Option<TaskIndex>,
}

impl Inbox {
    /// The requests that wait for a person, oldest first.
    pub fn requests(&self) -> impl Iterator<Item = &Request> {
        self.requests.iter().filter(|request| request.reviewer.is_none())
    }

    /// The request that the supervisor's `helper` is to decide.
    pub fn put_to(&self, helper: TaskIndex) -> Option<&Ask> {
        self.requests
            .iter()
            .find(|request| request.reviewer == Some(helper))
            .map(|request| &request.ask)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub(super) fn has_request_of(&self, task: TaskIndex) -> bool {
        self.requests.iter().any(|request| request.task == task)
    }

    pub(super) fn keep(&mut self, task: TaskIndex, digest: Digest, approval: Approval) {
        self.kept.entry(task).or_default().insert(digest, approval);
    }

    pub(super) fn kept(&self, task: TaskIndex, digest: &Digest) -> Option<Approval> {
        self.kept.get(&task)?.get(digest).cloned()
    }

    pub fn request(&self, id: &RequestId) -> Option<&Request> {
        self.requests().find(|request| request.id == *id)
    }

    pub fn added_rules(&self) -> &[Rule] {
        &self.added_rules
    }

    /// The answer to this call that holds for the rest of the run.
    pub(super) fn standing_answer(&self, digest: &Digest) -> Option<&Answer> {
        self.standing.get(digest)
    }

    pub(super) fn open(&mut self, request: Request) {
        self.requests.push(request);
    }

    pub(super) fn take(&mut self, is_taken: impl Fn(&Request) -> bool) -> Vec<Request> {
        self.requests.extract_if(.., |request| is_taken(request)).collect()
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::Replied(task) => drop(self.kept.remove(task)),
            Event::RunMoved { .. } => self.requests.clear(),
            Event::RuleAdded(rule) => self.added_rules.push(rule.clone()),
            Event::AnsweredForRun { digest, answer } => {
                self.standing.insert(digest.clone(), answer.clone());
            }
            _ => {}
        }
    }
}
