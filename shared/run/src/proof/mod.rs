//! What a run's tests show, and the sentences that reports use for it.

mod change;
mod table;

pub use change::{Allowance, AllowedChange, CHANGE_TESTS, TestChange, TestChangeKind};
pub use table::{TestCounts, TestOutcome, Tests};
use withy_proto::v1;
pub use withy_proto::v1::{LastReview, NewTest};

use crate::message::Invalid;
use crate::words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proof {
    pub tests: Option<TestCounts>,
    pub new: Vec<NewTest>,
    pub changes: Vec<AllowedChange>,
    /// The tests that fail on the base, and still fail on the head.
    pub known_failures: Vec<String>,
    pub review: Option<LastReview>,
}

impl Proof {
    /// What the tests of a checked head show, a sentence each.
    pub fn findings(&self) -> Vec<String> {
        let Some(TestCounts { passed, failed, skipped }) = self.tests else {
            return vec![
                "Only the check's exit code is known: it named no tests, and no `test_reports` has them."
                    .to_owned(),
            ];
        };
        let mut findings =
            vec![format!("Tests: {passed} passed, {failed} failed, {skipped} skipped.")];
        if !self.known_failures.is_empty() {
            findings.push(format!(
                "Failing on the base too: {}. Tests and steps of the check after the failing one may not have run.",
                code_list(&self.known_failures)
            ));
        }
        let kinds = [
            (Some(true), "failing without the change"),
            (Some(false), "passing without the change too"),
            (None, "not run on the base's code"),
        ];
        for (kind, what) in kinds {
            let tests = self.new.iter().filter(|test| test.fails_on_base == kind);
            let names = Vec::from_iter(tests.map(|test| &test.name));
            if !names.is_empty() {
                let count = words::count(names.len(), "new test");
                findings.push(format!("{count}, {what}: {}.", code_list(names)));
            }
        }
        findings
    }

    /// A sentence for each test that was changed or lost.
    pub fn change_lines(&self) -> impl Iterator<Item = String> {
        let line = |AllowedChange { change, task, allowance }: &AllowedChange| {
            format!("{change} ({task}; {allowance}).")
        };
        self.changes.iter().map(line)
    }

    /// What the last reviewer says is not done.
    pub fn missing(&self) -> Option<&str> {
        self.review.as_ref().filter(|review| !review.is_complete).map(|it| it.reason.as_str())
    }
}

fn code_list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let code = |name: &str| format!("`{}`", words::one_line(name, 150).replace('`', "'"));
    words::list(names.into_iter().map(|name| code(name.as_ref())))
}

impl From<Proof> for v1::Proof {
    fn from(Proof { tests, new, changes, known_failures, review }: Proof) -> Self {
        let changes = changes.into_iter().map(Into::into).collect();
        Self { tests, new, changes, known_failures, review }
    }
}

impl TryFrom<v1::Proof> for Proof {
    type Error = Invalid;

    fn try_from(wire: v1::Proof) -> Result<Self, Invalid> {
        let v1::Proof { tests, new, changes, known_failures, review } = wire;
        let changes = changes.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?;
        Ok(Self { tests, new, changes, known_failures, review })
    }
}
