//! Rates a candidate's verdict against the tests of the base and of the head. The tests can turn a green exit code red. A red
//! exit code never turns green, though it may show only the base's own failures.

use withy_run::job::{Checked, Red};
use withy_run::proof::{TestOutcome, Tests};
use withy_run::{Names, TestSettings};

#[derive(Debug)]
pub(super) struct Standard {
    pub base: Option<Tests>,
    pub head: Tests,
    pub is_head_red: bool,
    pub must_pass: Vec<String>,
    pub accepts_known_failures: bool,
    /// Whether an agent has been asked to fix the known failures.
    pub has_sent_back: bool,
}

pub(super) enum Rating {
    /// Green, or with known failures that are accepted.
    Passed,
    /// It fails only in these tests, which fail on the head too.
    Known(Names),
    Red(Red),
}

impl Standard {
    pub fn new(settings: &TestSettings) -> Self {
        Self {
            base: None,
            head: Tests::default(),
            is_head_red: false,
            must_pass: settings.must_pass.clone(),
            accepts_known_failures: settings.accepts_known_failures,
            has_sent_back: false,
        }
    }

    /// Records the verdict on a new head.
    pub fn follow(&mut self, head: &Checked) {
        self.head = head.tests.clone();
        self.is_head_red = head.red.is_some();
    }

    /// How the check failed, if it did. When the head is red, a failed test counts even if the check exited with 0.
    pub fn failure(&self, checked: &Checked) -> Option<Red> {
        checked.failure(&if self.is_head_red { Tests::default() } else { self.head.clone() })
    }

    pub fn rate(&self, checked: &Checked) -> Rating {
        let tests = &checked.tests;
        let adds_no_failure = self.is_head_red
            && tests.failed().next().is_some()
            && tests.newly_failed(&self.head).next().is_none();
        let red = match self.failure(checked) {
            Some(red) if !adds_no_failure => return Rating::Red(red),
            red => red,
        };
        let unmet = self.must_pass.iter().flat_map(|entry| self.unmet(entry, tests, red.is_some()));
        let unmet = Names::of(unmet);
        match red {
            red if !unmet.is_empty() => {
                let failure = format!("these tests of `must_pass` do not pass: {unmet}");
                Rating::Red(Red { failure, ..red.unwrap_or_default() })
            }
            Some(_) if !self.accepts_known_failures => Rating::Known(Names::of(tests.failed())),
            _ => Rating::Passed,
        }
    }

    /// The tests of one `must_pass` entry that fail, or that failed on the base and are now skipped or gone.
    fn unmet<'a>(&'a self, entry: &'a str, tests: &'a Tests, is_red: bool) -> Vec<&'a str> {
        let failed = |tests: &'a Tests| {
            tests.named(entry).filter(|(_, it)| *it == TestOutcome::Failed).map(|(name, _)| name)
        };
        let has_passed = |(_, outcome): (&str, _)| outcome == TestOutcome::Passed;
        let is_dodged = |name: &&str| match tests.get(name) {
            Some(outcome) => outcome == TestOutcome::Skipped,
            // A file that could not be loaded on the base is now listed as its tests, so look for one that passes.
            None => !tests.inside(name).chain(tests.named(name)).any(has_passed),
        };
        let dodged = self.base.iter().flat_map(failed).filter(is_dodged);
        let mut unmet = Vec::from_iter(failed(tests).chain(dodged));
        if is_red && unmet.is_empty() && tests.named(entry).next().is_none() {
            // The entry may be one of the failing tests, under another name.
            unmet.push(entry);
        }
        unmet
    }
}
