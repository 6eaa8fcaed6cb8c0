//! What `cargo test` and `cargo nextest` print. Neither has a stable machine format that a variable could turn on.

use std::collections::HashSet;

use withy_run::proof::TestOutcome::{self, Failed, Passed, Skipped};

use super::{Suite, clipped};
use crate::pattern;

pub(super) fn libtest(output: &str) -> Vec<Suite> {
    let mut suites = Vec::new();
    // Two crates of a workspace may each have a `tests/api.rs`, so one run of Cargo is one suite.
    let mut suite = Suite::new();
    let mut target = String::new();
    let mut lines = output.lines();
    while let Some(line) = lines.next() {
        let running = pattern!(
            r"^ +(?:Running (?:unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]+\)|Doc-tests (\S+))$"
        );
        let unbuilt = pattern!(
            r#"^error: could not compile `(\S+)` \((?:lib test|(bin|test) "(\S+)"(?: test)?)\)"#
        );
        if let Some(found) = running.captures(line) {
            let is_integration =
                found.get(1).is_some_and(|path| !path.as_str().starts_with("src/"));
            let name = found.get(2).or(found.get(3)).map_or("", |it| it.as_str());
            target = if is_integration { format!("tests/{name}") } else { name.to_owned() };
        } else if let Some(found) = unbuilt.captures(line) {
            let name = found.get(3).map_or(&found[1], |it| it.as_str()).replace('-', "_");
            let is_integration = found.get(2).is_some_and(|kind| kind.as_str() == "test");
            suite.push((if is_integration { format!("tests/{name}") } else { name }, Failed));
        } else if pattern!(r"^running \d+ tests?$").is_match(line) {
            suite.extend(binary(clipped(&target), &mut lines));
        } else if line.trim_start().starts_with("Finished ") {
            suites.push(std::mem::take(&mut suite));
        }
    }
    suites.push(suite);
    suites
}

/// Reads up to the end of one test program.
fn binary<'a>(target: &str, lines: &mut impl Iterator<Item = &'a str>) -> Suite {
    let mut tests = Vec::new();
    let mut failed = Vec::new();
    // What the tests printed comes under a heading, and may look like anything.
    let mut is_quoting = false;
    let mut has_ended = false;
    for line in lines {
        let test = pattern!(r"\btest (\S+|\S+ - .*\(line \d+\))(?: - [a-z ]+)? \.\.\. (\w*)");
        if line.starts_with("test result: ") || line.starts_with("error: test failed, to rerun") {
            has_ended = line.starts_with("test");
            break;
        } else if matches!(line, "failures:" | "successes:") {
            is_quoting = true;
            failed = if line == "failures:" { vec![""] } else { Vec::new() };
        } else if let Some(name) = line.strip_prefix("    ").filter(|_| !failed.is_empty()) {
            failed.push(name);
        } else if let Some(found) = test.captures(line).filter(|_| !is_quoting) {
            let (_, [name, word]) = found.extract();
            tests.push((name, word));
        }
    }
    let failed: HashSet<&str> = failed.into_iter().collect();
    let outcome = |name: &str, word: &str| match word {
        _ if word == "FAILED" || failed.contains(name) => Some(Failed),
        "ignored" => Some(Skipped),
        // Uncaptured output may stand between a name and its `ok`.
        _ => (has_ended || word == "ok").then_some(Passed),
    };
    // A doctest's name includes its line number, which changes. So use the item's name, and the order within the item.
    let place = |name: &str| match pattern!(r"^(\S+) - (.*?) ?\(line (\d+)\)$").captures(name) {
        Some(it) => (format!("{}::{} (doctest)", &it[1], &it[2]), it[3].parse().unwrap_or(0)),
        None => (name.to_owned(), 0_u32),
    };
    let tests = tests.iter().filter_map(|&(name, word)| Some((place(name), outcome(name, word)?)));
    let mut tests = Vec::from_iter(tests);
    tests.sort_by(|(one, _), (other, _)| one.cmp(other));
    let tests = tests.into_iter().map(|((name, _), it)| (format!("{target}::{name}"), it));
    tests.chain((!has_ended).then(|| (target.to_owned(), Failed))).collect()
}

pub(super) fn nextest(output: &str) -> Vec<Suite> {
    let status = pattern!(
        r"(?m)^ {0,12}(?:TRY \d+ )?(PASS|LEAK|FLAKY \S+|SKIP|FAIL|FAIL \+ LEAK|LEAK-FAIL|XFAIL|TIMEOUT|TMT|ABORT|SIG\w+) \[[ \d.s>]+\] (?:\(.*?\) +)?(\S+) +(\S+)$"
    );
    let read = |found: regex::Captures<'_>| {
        let (_, [word, binary, name]) = found.extract();
        let outcome: TestOutcome = match word {
            "SKIP" => Skipped,
            _ if matches!(word, "PASS" | "LEAK") || word.starts_with("FLAKY") => Passed,
            _ => Failed,
        };
        // Name targets as `cargo test` does, so that they match the name of a failed build.
        let target = match binary.split_once("::") {
            Some((_, inner)) => {
                inner.split_once('/').map_or(format!("tests/{inner}"), |it| it.1.to_owned())
            }
            None => binary.to_owned(),
        };
        // A test has a line for each try, and again in the summary.
        vec![(format!("{}::{name}", target.replace('-', "_")), outcome)]
    };
    status.captures_iter(output).map(read).collect()
}
