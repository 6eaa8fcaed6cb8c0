//! What `go test -v` prints, and the same inside `go test -json`.

use std::collections::HashMap;

use serde_json::Value;
use withy_run::proof::TestOutcome;

use super::{Suite, clipped};
use crate::pattern;

pub(super) fn read(output: &str) -> Vec<Suite> {
    let mut suites = Vec::new();
    // A package's name comes after its tests.
    let mut tests = Suite::new();
    let mut events = Vec::new();
    for line in output.lines() {
        let test = pattern!(r"--- (PASS|FAIL|SKIP): (\S+) \(\d+\.\d+s\)$");
        let package = pattern!(r"^(ok  |FAIL)\t(\S+)(\t| \[)");
        if line.starts_with(r#"{"Time":"#) {
            events.extend(event(line));
        } else if let Some((_, [word, name])) = test.captures(line).map(|it| it.extract()) {
            tests.push((name.to_owned(), outcome(word)));
        } else if let Some((_, [word, name, _])) = package.captures(line).map(|it| it.extract()) {
            suites.push(of_package(name, word == "FAIL", std::mem::take(&mut tests)));
        }
    }
    let mut running = HashMap::<String, Suite>::new();
    for Event { package, test, outcome } in events {
        match test {
            Some(test) => running.entry(package).or_default().push((test, outcome)),
            None => {
                let own = running.remove(&package).unwrap_or_default();
                suites.push(of_package(&package, outcome == TestOutcome::Failed, own));
            }
        }
    }
    suites
}

struct Event {
    package: String,
    test: Option<String>,
    outcome: TestOutcome,
}

fn event(line: &str) -> Option<Event> {
    let event: Value = serde_json::from_str(line).ok()?;
    let action = event["Action"].as_str().filter(|it| matches!(*it, "pass" | "fail" | "skip"))?;
    Some(Event {
        package: event["Package"].as_str()?.to_owned(),
        test: event["Test"].as_str().map(str::to_owned),
        outcome: outcome(&action.to_uppercase()),
    })
}

fn of_package(package: &str, has_failed: bool, tests: Suite) -> Suite {
    let package = clipped(package);
    let is_unexplained = has_failed && tests.iter().all(|(_, it)| *it != TestOutcome::Failed);
    let tests = tests.into_iter().map(|(name, outcome)| (format!("{package}::{name}"), outcome));
    tests.chain(is_unexplained.then(|| (package.to_owned(), TestOutcome::Failed))).collect()
}

fn outcome(word: &str) -> TestOutcome {
    match word {
        "PASS" => TestOutcome::Passed,
        "FAIL" => TestOutcome::Failed,
        _ => TestOutcome::Skipped,
    }
}
