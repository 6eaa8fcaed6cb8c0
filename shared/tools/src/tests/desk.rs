//! Stands in for the run.

use std::sync::Mutex;

use futures::future::{BoxFuture, pending, ready};
use tokio::sync::Notify;
use withy_policy::{Rule, Rules, Source};

use super::*;
use crate::{Approval, Question, Record, RunLink};

#[derive(Default)]
pub(super) struct Desk {
    pub(super) checkout: PathBuf,
    pub(super) rules: Mutex<Rules>,
    pub(super) questions: Mutex<Vec<Question>>,
    pub(super) records: Mutex<Vec<Record>>,
    pub(super) warnings: Mutex<Vec<String>>,
    /// The answer to every question. If `None`, questions wait for ever.
    pub(super) answer: Mutex<Option<bool>>,
    pub(super) is_waiting: Notify,
}

impl Desk {
    pub(super) fn add(&self, effect: Effect, text: &str) {
        let source =
            Source { name: self.checkout.join("rules").display().to_string(), anchor: None };
        self.rules.lock().unwrap().rules.push(Rule::parse(effect, text, source).unwrap());
    }

    pub(super) fn will_answer(&self, is_approved: bool) {
        *self.answer.lock().unwrap() = Some(is_approved);
    }

    pub(super) fn last(&self) -> Record {
        self.records.lock().unwrap().last().unwrap().clone()
    }
}

impl RunLink for Desk {
    fn rules(&self) -> Arc<Rules> {
        Arc::new(self.rules.lock().unwrap().clone())
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Approval> {
        self.questions.lock().unwrap().push(question);
        let Some(is_approved) = self.answer.lock().unwrap().take() else {
            self.is_waiting.notify_one();
            return Box::pin(pending());
        };
        Box::pin(ready(Approval {
            is_approved,
            by: Some("ada".into()),
            reason: "not today".into(),
        }))
    }

    fn consult(&self, _: &'static str, _: String) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(async { Err("There is no run.".to_owned()) })
    }

    fn audit(&self, record: Record) -> BoxFuture<'_, ()> {
        self.records.lock().unwrap().push(record);
        Box::pin(ready(()))
    }

    fn warn(&self, warning: String) -> BoxFuture<'_, ()> {
        self.warnings.lock().unwrap().push(warning);
        Box::pin(ready(()))
    }
}
