//! What Node's runner prints into a pipe: TAP up to Node 22, and its `spec` form since.

use withy_run::proof::TestOutcome::{self, Failed, Passed, Skipped};

use super::{Suite, clipped};
use crate::pattern;

/// Builds nested test names. Both formats print a group's result after those of its tests, which are indented further.
#[derive(Default)]
struct Nesting(Vec<(usize, String, TestOutcome)>);

impl Nesting {
    fn add(&mut self, depth: usize, name: &str, outcome: TestOutcome) {
        let first = self.0.iter().rposition(|(other, ..)| *other <= depth).map_or(0, |at| at + 1);
        let inner = &mut self.0[first..];
        for (own_depth, own_name, _) in inner.iter_mut() {
            let whole = format!("{}::{own_name}", clipped(name));
            (*own_depth, *own_name) = (depth, clipped(&whole).to_owned());
        }
        if inner.is_empty() || outcome == Failed && inner.iter().all(|(.., it)| *it != Failed) {
            self.0.push((depth, name.to_owned(), outcome));
        }
    }

    fn take(&mut self) -> Suite {
        self.0.drain(..).map(|(_, name, outcome)| (name, outcome)).collect()
    }
}

pub(super) fn tap(output: &str) -> Vec<Suite> {
    let result = pattern!(r"^( *)(ok|not ok) \d+ (?:- )?(.*?)( # (?:SKIP|TODO|skip|todo)\b.*)?$");
    let read = |stream: &str| {
        let mut tests = Nesting::default();
        let mut details_end: Option<String> = None;
        for line in stream.lines() {
            if details_end.is_some() {
                details_end = details_end.filter(|end| end != line);
            } else if line.starts_with(' ') && line.trim_start() == "---" {
                details_end = Some(line.replace('-', "."));
            } else if let Some(found) = result.captures(line) {
                let ran = if &found[2] == "ok" { Passed } else { Failed };
                let outcome = found.get(4).map_or(ran, |_| Skipped);
                tests.add(found[1].len(), &found[3].replace("\\#", "#"), outcome);
            }
        }
        tests.take()
    };
    pattern!(r"(?m)^TAP version \d+$").split(output).skip(1).map(read).collect()
}

pub(super) fn spec(output: &str) -> Vec<Suite> {
    let result = pattern!(r"^( *)([✔✖﹣⚠]) (.*) \([\d.]+ms\)( # .*)?$");
    let mut suites = Vec::new();
    let mut tests = Nesting::default();
    // The failures are listed again at the end, each under a line that says where it is.
    let mut is_repeat = false;
    for line in output.lines() {
        if line.starts_with("ℹ tests ") {
            suites.push(tests.take());
        } else if let Some(found) = result.captures(line).filter(|_| !is_repeat) {
            let ran = if &found[2] == "✔" { Passed } else { Failed };
            tests.add(found[1].len(), &found[3], found.get(4).map_or(ran, |_| Skipped));
        }
        is_repeat = line.starts_with("test at ");
    }
    suites
}
