//! What is learned from the check's tests, and what is demanded of them.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{PlanError, quote};
use crate::{Scope, words};

const MAX_ENTRIES: usize = 1000;
const MAX_ENTRY_CHARS: usize = 500;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestSettings {
    /// The JUnit XML files that the check writes, in gitignore's syntax.
    pub reports: Vec<String>,
    pub must_pass: Vec<String>,
    pub accepts_known_failures: bool,
    pub is_unguarded: bool,
    pub proving: Proving,
}

/// What is done with new tests.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Proving {
    #[default]
    Report,
    Off,
    Require,
}

impl TestSettings {
    pub(super) fn check(&self) -> Result<(), PlanError> {
        Scope::of_key("test_reports", self.reports.clone())?;
        entry_count(self.must_pass.len())?;
        self.must_pass.iter().try_for_each(|text| entry(text).map(drop))
    }
}

/// Checks one entry of `must_pass`.
pub fn entry(text: &str) -> Result<String, PlanError> {
    if text.contains(char::is_alphanumeric) && text.chars().count() <= MAX_ENTRY_CHARS {
        return Ok(words::one_line(text, MAX_ENTRY_CHARS));
    }
    Err(PlanError::new(
        format!("{} in `must_pass` names no test", quote(text)),
        "give a test's name or its file, such as \"tests/test_io.py\", in 500 characters at most",
    ))
}

pub fn entry_count(count: usize) -> Result<(), PlanError> {
    if count > MAX_ENTRIES {
        return Err(PlanError::new("`must_pass` has over 1,000 entries", "name files, not tests"));
    }
    Ok(())
}
