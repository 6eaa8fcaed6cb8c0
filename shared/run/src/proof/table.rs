//! How each test of one check ended.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use flate2::Compression;
use flate2::read::{DeflateDecoder, DeflateEncoder};
pub use withy_proto::v1::TestCounts;

use crate::message::Invalid;

const MAX_TABLE_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestOutcome {
    Passed,
    Failed,
    Skipped,
}

/// Tests by name, whose parts are joined by `::`. A file or a package that can't be loaded is one failed entry.
/// The table is empty if nothing could be learned.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tests {
    outcomes: Arc<BTreeMap<String, TestOutcome>>,
    counts: TestCounts,
}

impl Tests {
    pub fn is_empty(&self) -> bool {
        self.outcomes.is_empty()
    }

    pub fn counts(&self) -> Option<TestCounts> {
        (!self.is_empty()).then_some(self.counts)
    }

    pub fn get(&self, name: &str) -> Option<TestOutcome> {
        self.outcomes.get(name).copied()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, TestOutcome)> {
        self.outcomes.iter().map(|(name, outcome)| (name.as_str(), *outcome))
    }

    pub fn failed(&self) -> impl Iterator<Item = &str> {
        let failed = self.iter().filter(|(_, outcome)| *outcome == TestOutcome::Failed);
        failed.map(|(name, _)| name).take(self.counts.failed as usize)
    }

    /// The tests that fail here, and did not in `earlier`.
    pub fn newly_failed<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a str> {
        self.failed().filter(|name| earlier.get(name) != Some(TestOutcome::Failed))
    }

    /// The tests that failed in one of the two and passed in the other.
    pub fn flips<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a str> {
        let one_way = |red: &'a Self, green: &'a Self| {
            red.failed().filter(|name| green.get(name) == Some(TestOutcome::Passed))
        };
        one_way(self, other).chain(one_way(other, self))
    }

    /// The tests of a file, a class or a package.
    pub fn inside<'a>(&'a self, suite: &'a str) -> impl Iterator<Item = (&'a str, TestOutcome)> {
        let later = self.outcomes.range(suite.to_owned()..);
        let later = later.map_while(move |(name, it)| Some((name, name.strip_prefix(suite)?, it)));
        let inside = later.filter(|(_, rest, _)| rest.starts_with("::") || rest.starts_with('.'));
        inside.map(|(name, _, outcome)| (name.as_str(), *outcome))
    }

    /// The tests that an entry of `must_pass` names: those whose names contain its words consecutively.
    pub fn named<'a>(&'a self, entry: &'a str) -> impl Iterator<Item = (&'a str, TestOutcome)> {
        let sought = words(entry);
        self.iter().filter(move |(name, _)| {
            !sought.is_empty() && words(name).windows(sought.len()).any(|row| row == sought)
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let mark = |outcome| match outcome {
            TestOutcome::Passed => "+",
            TestOutcome::Failed => "-",
            TestOutcome::Skipped => "?",
        };
        let text: String = self.iter().flat_map(|(name, it)| [mark(it), name, "\n"]).collect();
        let mut bytes = Vec::new();
        if !text.is_empty() {
            let mut encoder = DeflateEncoder::new(text.as_bytes(), Compression::fast());
            encoder.read_to_end(&mut bytes).expect("both ends are in memory");
        }
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Invalid> {
        let mut text = String::new();
        if !bytes.is_empty() {
            let mut decoder = DeflateDecoder::new(bytes).take(MAX_TABLE_BYTES);
            decoder.read_to_string(&mut text).map_err(Invalid::new)?;
        }
        let read = |line: &str| match line.split_at_checked(1) {
            Some(("+", name)) => Ok((name.to_owned(), TestOutcome::Passed)),
            Some(("-", name)) => Ok((name.to_owned(), TestOutcome::Failed)),
            Some(("?", name)) => Ok((name.to_owned(), TestOutcome::Skipped)),
            _ => Err(Invalid::new("a line of a table of tests has no outcome")),
        };
        text.lines().map(read).collect()
    }
}

/// If a test appears more than once, its last outcome wins, except that a skip never replaces a pass or a failure.
impl FromIterator<(String, TestOutcome)> for Tests {
    fn from_iter<I: IntoIterator<Item = (String, TestOutcome)>>(tests: I) -> Self {
        let mut outcomes = BTreeMap::new();
        for (name, outcome) in tests {
            let known = outcomes.entry(name).or_insert(outcome);
            if outcome != TestOutcome::Skipped {
                *known = outcome;
            }
        }
        let count = |sought| outcomes.values().filter(|it| **it == sought).count() as u32;
        let counts = TestCounts {
            passed: count(TestOutcome::Passed),
            failed: count(TestOutcome::Failed),
            skipped: count(TestOutcome::Skipped),
        };
        Self { outcomes: Arc::new(outcomes), counts }
    }
}

/// Splits a test's name into words, since runners disagree on separators and on whether a file keeps its extension.
fn words(name: &str) -> Vec<&str> {
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| !matches!(*word, "" | "py" | "rs" | "java" | "kt")).collect()
}

#[cfg(test)]
mod tests {
    use super::TestOutcome::*;
    use super::*;

    fn table(tests: &[(&str, TestOutcome)]) -> Tests {
        tests.iter().map(|(name, outcome)| ((*name).to_owned(), *outcome)).collect()
    }

    #[test]
    fn a_table_is_read_back_as_it_was_written() {
        let tests = table(&[("a::é -+", Passed), ("b", Failed), ("c", Skipped)]);
        assert_eq!(Tests::decode(&tests.encode()).unwrap(), tests);
        assert_eq!(Tests::decode(&Tests::default().encode()).unwrap().counts(), None);
    }

    #[test]
    fn a_second_run_counts_unless_it_skipped_the_test() {
        let tests = table(&[("a", Failed), ("b", Failed), ("a", Passed), ("b", Skipped)]);
        assert_eq!((tests.get("a"), tests.get("b")), (Some(Passed), Some(Failed)));
    }

    #[test]
    fn an_entry_names_tests_by_file_or_by_name_and_never_by_half_a_word() {
        let tests = table(&[("tests.test_io.T::test_a", Failed), ("tests.test_iox::b", Failed)]);
        for entry in ["tests/test_io.py", "tests/test_io.py::T::test_a", "test_a"] {
            assert_eq!(Vec::from_iter(tests.named(entry)), [("tests.test_io.T::test_a", Failed)]);
        }
        assert_eq!((tests.named("/").count(), tests.inside("tests.test_io").count()), (0, 1));
    }
}
