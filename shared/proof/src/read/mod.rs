//! Reads the runners' reports and output.

mod cargo;
mod failures;
mod go;
mod jest;
mod junit;
mod node;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use withy_run::job::FailedTest;
use withy_run::proof::{TestOutcome, Tests};
use withy_run::words;

const MAX_NAME_CHARS: usize = 300;
/// Room for the worktree's path and a whole name.
const MAX_GROUP_BYTES: usize = 2048;

/// The tests of one run of one runner.
type Suite = Vec<(String, TestOutcome)>;

/// Gathers the tests of one check.
pub struct Reader {
    /// The worktree's path, ending in a slash. It differs between checks, so it is stripped from test names.
    root: String,
    tests: Suite,
    /// What reports say of the tests that failed.
    reported: HashMap<String, String>,
}

impl Reader {
    pub fn new(root: &str) -> Self {
        Self { root: format!("{root}/"), tests: Vec::new(), reported: HashMap::new() }
    }

    /// Reads test results from what the check printed.
    pub fn output(&mut self, output: &str) {
        let output = words::plain(output);
        let readers = [cargo::libtest, cargo::nextest, go::read, node::tap, node::spec];
        readers.iter().flat_map(|read| read(&output)).for_each(|suite| self.add(suite));
    }

    /// One JUnit report, or several in a row.
    pub fn junit(&mut self, xml: &str) -> Result<(), String> {
        junit::read(xml, &mut self.reported)
            .map(|suites| suites.into_iter().for_each(|suite| self.add(suite)))
    }

    /// A report of Jest's or Vitest's. One that was cut short is passed over.
    pub fn jest(&mut self, json: &str) {
        self.add(jest::read(json).unwrap_or_default());
    }

    /// What the probe for unittest wrote.
    pub fn unittest(&mut self, lines: &str) {
        let read = |line: &str| match line.split_at_checked(1)? {
            ("+", name) => Some((name.to_owned(), TestOutcome::Passed)),
            ("-", name) => Some((name.to_owned(), TestOutcome::Failed)),
            (_, name) => Some((name.to_owned(), TestOutcome::Skipped)),
        };
        let mut suite = Vec::from_iter(lines.lines().filter_map(read));
        // Each subtest that fails has a line.
        suite.dedup_by(|later, earlier| {
            let is_same = later.0 == earlier.0;
            if is_same && later.1 == TestOutcome::Failed {
                earlier.1 = later.1;
            }
            is_same
        });
        self.add(suite);
    }

    pub fn finish(self) -> Tests {
        self.tests.into_iter().collect()
    }

    /// The failed tests, up to a limit, each with its own part of the check's `output`.
    pub fn failures(&self, output: &str) -> Vec<FailedTest> {
        let mut failures = failures::find(
            &self.tests.iter().cloned().collect(),
            &words::plain(output),
            &self.reported,
        );
        failures.iter_mut().for_each(|it| it.output = it.output.replace(&self.root, ""));
        failures
    }

    /// Adds a suite. Tests with the same name are numbered, so that the loss of one is noticed.
    fn add(&mut self, suite: Suite) {
        let mut seen = HashMap::new();
        for (name, outcome) in suite {
            let name = words::one_line(&name.replace(&self.root, ""), MAX_NAME_CHARS);
            let number = *seen.entry(name.clone()).and_modify(|it| *it += 1).or_insert(1);
            self.tests.push((if number > 1 { format!("{name} #{number}") } else { name }, outcome));
        }
    }
}

/// Truncates the name of a file, a package or a group, since it is copied into the name of each of its tests.
fn clipped(name: &str) -> &str {
    name.split_at(name.floor_char_boundary(MAX_GROUP_BYTES)).0
}

/// `output` without the lines that only the probe made Go print, which would bury a failure.
pub fn without_noise(output: &str) -> String {
    let noise =
        crate::pattern!(r"(?m)^(=== (RUN|PAUSE|CONT|NAME) .*| *--- (PASS|SKIP): \S+ \(.*s\))\n");
    noise.replace_all(output, "").into_owned()
}
