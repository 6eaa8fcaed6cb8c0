//! Tool calls that wait for a person, and the rules that are added while a run goes on.
//!
//! A request is not stored: it goes with its lease, and an agent that goes on asks again.

use std::collections::HashMap;
use std::time::SystemTime;

use withy_policy::Rule;

use super::event::Event;
use super::ids::{Lease, RequestId, TaskIndex};
use super::request::{Answer, Ask, Digest};

#[derive(Debug, Default)]
pub struct Inbox {
    requests: Vec<Request>,
    added_rules: Vec<Rule>,
    standing: HashMap<Digest, Answer>,
}

#[derive(Debug)]
pub struct Request {
    pub id: RequestId,
    pub task: TaskIndex,
    pub ask: Ask,
    pub expires: SystemTime,
    pub lease: Lease,
}

impl Inbox {
    /// Oldest first.
    pub fn requests(&self) -> &[Request] {
        &self.requests
    }

    pub fn request(&self, id: &RequestId) -> Option<&Request> {
        self.requests.iter().find(|request| request.id == *id)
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
            Event::RuleAdded(rule) => self.added_rules.push(rule.clone()),
            Event::AnsweredForRun { digest, answer } => {
                self.standing.insert(digest.clone(), answer.clone());
            }
            _ => {}
        }
    }
}
