//! Finds each failing test's own output in a check's log, under the heading that its runner gives it.

use std::collections::HashMap;

use withy_run::job::FailedTest;
use withy_run::proof::Tests;
use withy_run::words;

use super::without_noise;
use crate::pattern;

const MAX_TESTS: usize = 100;
const MAX_CHARS: usize = 4000;
/// The total size of all failures' output.
const BUDGET_CHARS: usize = 100_000;

/// Each failed test with its output from `log`. `reported`, the text from report files, is the fallback: it may lack what was
/// printed.
pub(super) fn find(
    tests: &Tests,
    log: &str,
    reported: &HashMap<String, String>,
) -> Vec<FailedTest> {
    let failed = Vec::from_iter(tests.failed().take(MAX_TESTS));
    let Some(share) = BUDGET_CHARS.checked_div(failed.len()) else { return Vec::new() };
    let sections = sections(log);
    let describe = |name: &str| {
        let own = parts(name.rsplit("::").next().unwrap_or(name).trim_end_matches(" (doctest)"));
        let whole = parts(name);
        let named = sections
            .iter()
            .filter(|(title, _)| !own.is_empty() && title.windows(own.len()).any(|row| row == own));
        let strangers = |title: &[&str]| title.iter().filter(|word| !whole.contains(word)).count();
        let best = named.min_by_key(|(title, text)| (strangers(title), usize::MAX - text.len()));
        let text = best.map(|(_, text)| without_noise(text)).filter(|text| !text.trim().is_empty());
        let text = text.or_else(|| reported.get(name).cloned()).unwrap_or_default();
        FailedTest {
            name: name.to_owned(),
            output: keep_end_lines(text.trim(), share.min(MAX_CHARS)),
        }
    };
    failed.into_iter().map(describe).collect()
}

/// Shortens text to whole lines from both ends. Secrets are redacted later, and half of one would not be recognised.
fn keep_end_lines(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let fitting = |lines: &mut dyn Iterator<Item = &str>| {
        let mut used = 0;
        lines
            .take_while(|line| {
                used += line.len() + 1;
                used <= limit / 2
            })
            .count()
    };
    // Split at `\n` so that carriage returns count, as in `text.len()`. Otherwise the two ends could overlap.
    let all = || text.split('\n');
    let mut lines = Vec::from_iter(all());
    let gone = fitting(&mut all())..lines.len() - fitting(&mut all().rev());
    let mark = format!("[{} left out]", words::count(gone.len(), "line"));
    lines.splice(gone, [mark.as_str()]);
    lines.join("\n")
}

/// The words of each heading, and the text under it.
fn sections(log: &str) -> Vec<(Vec<&str>, &str)> {
    let boundary = pattern!(
        r"(?mx)^(?:
            _+\ (.*[[:alnum:]].*)\ _+ | (?:FAIL|ERROR):\ (.+) | ----\ (.+)\ stdout\ ---- | ===\ (?:RUN|NAME)\ +(.+)
          | \ *not\ ok\ \d+\ -\ (.+) | \ *✖\ (.+)\ \(.*s\) | \ *●\ (.+) | \ +FAIL\ +(?:\[.*\]\ )?(.+)
          | ={5,}\ .* | ={70} | Ran\ \d+\ test.* | failures: | \ *ok\ \d+.* | \ *\#\ Subtest.* | \ *1\.\.\d+ | \ *[✔ℹ]\ .*
          | (?:FAIL|PASS|ok)(?:\s.*)? | Test\ Suites:.* | \ +(?:PASS|Summary)\ \[.*
        )$"
    );
    let found = Vec::from_iter(boundary.captures_iter(log));
    let ends = found.iter().skip(1).map(|next| next.get_match().start()).chain([log.len()]);
    let section = |(heading, end): (&regex::Captures<'_>, usize)| {
        let title = heading.iter().skip(1).flatten().next()?.range();
        Some((parts(log.get(title)?), log.get(heading.get_match().end()..end)?))
    };
    found.iter().zip(ends).filter_map(section).collect()
}

fn parts(name: &str) -> Vec<&str> {
    name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use withy_run::proof::TestOutcome::Failed;

    use super::*;

    #[test]
    fn a_long_output_loses_whole_lines() {
        assert_eq!(
            keep_end_lines("one\ntwo two two\nthree three\nfour", 16),
            "one\n[2 lines left out]\nfour"
        );
    }

    #[test]
    fn an_output_that_is_long_only_by_its_carriage_returns_is_cut_too() {
        assert_eq!(
            keep_end_lines("a\r\nb\r\nc\r\nd\r\ne\r\nf\r\ng", 16),
            "a\r\nb\r\n[2 lines left out]\ne\r\nf\r\ng"
        );
    }

    #[test]
    fn a_failing_test_gets_the_text_under_its_own_heading_and_no_other() {
        for (name, log) in [
            (
                "t.T::test_a",
                "___ T.test_a_b ___\nother\n___ T.test_a ___\nown\n===== short summary =====\nother",
            ),
            ("t::test_a[1]", "___ test_a[2] ___\nother\n___ test_a[1] ___\nown\n"),
            (
                "t.T::test_a",
                "FAIL: test_a (t.U.test_a)\nother\nFAIL: test_a (t.T.test_a)\nown\nRan 2 tests in 0s\n",
            ),
            ("c::tests::a", "---- tests::a stdout ----\nown\n\nfailures:\n    tests::a\n"),
            ("m::TestA", "=== RUN   TestA\nown\n=== RUN   TestB\nother\n--- PASS: TestB (0.00s)\n"),
            ("sum::adds", "not ok 1 - adds\nown\nok 2 - other\n"),
            ("a.test.js::sum::adds", "  ● sum › adds\nown\nTest Suites: 1 failed\n"),
        ] {
            let tests = Tests::from_iter([(name.to_owned(), Failed)]);
            assert_eq!(find(&tests, log, &HashMap::new())[0].output, "own", "{log}");
        }
    }
}
