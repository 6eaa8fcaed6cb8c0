//! Answers calls with the canned or recorded results from the config, instead of running the tool.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use serde_json::Value;
use withy_run::StandIn;

use crate::{Outcome, error::ToolError};

/// How often each recorded call has been replayed, keyed by its tool and the index of its first occurrence in the recording.
#[derive(Default)]
pub(crate) struct StandIns(Mutex<HashMap<(String, usize), usize>>);

impl StandIns {
    /// Calls with the same input get their recorded results in turn, and then the last again.
    pub(crate) fn answer(&self, tool: &str, stand_in: &StandIn, input: &Value) -> Outcome {
        let alike = stand_in.recorded.iter().enumerate().filter(|(_, call)| call.input == *input);
        let (output, is_error) = match (alike.collect::<Vec<_>>().as_slice(), &stand_in.answer) {
            (alike @ [(first, _), ..], _) => {
                let mut stand_ins = self.0.lock().unwrap_or_else(PoisonError::into_inner);
                let times = stand_ins.entry((tool.to_owned(), *first)).or_default();
                let (_, call) = alike[(*times).min(alike.len() - 1)];
                *times += 1;
                (call.output.clone(), call.is_error)
            }
            ([], Some(answer)) => (answer.clone(), stand_in.is_error),
            ([], None) => {
                let why = format!(
                    "This is a rehearsal, and no call of {tool} with this input was recorded."
                );
                return ToolError::Advice(why).into();
            }
        };
        Outcome { output, is_error, ..Outcome::default() }
    }
}
