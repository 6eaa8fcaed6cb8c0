//! Builds the audit record of one tool call while the call runs.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use serde_json::Value;
use withy_run::words::{keep_ends, tokens};

use crate::{Call, Outcome, Record, Verdict, input};

const FIELD_CHARS: usize = 4_000;
const INPUT_CHARS: usize = 16_000;
const NAME_CHARS: usize = 200;
const FILES: usize = 500;

/// A call's record, which each layer adds to.
#[derive(Clone)]
pub(crate) struct CallLog(Arc<Mutex<Record>>);

impl CallLog {
    pub(crate) fn of(call: &Call) -> CallLog {
        let input = input::parse(&call.arguments).unwrap_or_else(|_| call.arguments.clone().into());
        let tool = keep_ends(call.name.clone(), NAME_CHARS);
        CallLog(Arc::new(Mutex::new(Record { tool, input: shortened(input), ..Record::default() })))
    }

    /// A later decision replaces an earlier one.
    pub(crate) fn decide(&self, verdict: Verdict, rule: &str) {
        let mut record = self.record();
        record.verdict = verdict;
        record.rule = keep_ends(rule.into(), FIELD_CHARS);
    }

    pub(crate) fn answered_by(&self, person: Option<String>) {
        self.record().answered_by = person;
    }

    /// Replaces the recorded input with a hook's rewritten one, and forgets the files noted so far.
    pub(crate) fn replace_input(&self, input: Value) {
        let mut record = self.record();
        record.input = shortened(input);
        record.files = Vec::new();
    }

    pub(crate) fn touch(&self, file: String) {
        let files = &mut self.record().files;
        if files.len() < FILES && !files.contains(&file) {
            files.push(keep_ends(file, FIELD_CHARS));
        }
    }

    pub(crate) fn close(&self, began: Instant, outcome: &Outcome) -> Record {
        Record {
            duration: began.elapsed(),
            tokens: tokens(&outcome.output),
            is_error: outcome.is_error,
            ..self.record().clone()
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Shortens individual fields rather than the whole JSON where possible, so that the input keeps its shape.
fn shortened(mut input: Value) -> String {
    for field in input.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
        if let Value::String(long) = field {
            *long = keep_ends(std::mem::take(long), FIELD_CHARS);
        }
    }
    let json = input.to_string();
    if json.chars().count() <= INPUT_CHARS {
        return json;
    }
    Value::from(keep_ends(json, FIELD_CHARS)).to_string()
}
