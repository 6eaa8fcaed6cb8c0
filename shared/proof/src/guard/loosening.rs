//! Tells a test that demands less than it did from one that demands something else.

use withy_run::proof::TestOutcome;

use crate::pattern;
use crate::source::Source;

/// Whether a test whose old form fails on the new code now demands less. `on_old_code` is the new form's outcome on the old code,
/// and `forms` are its file before and after, if it was found.
pub fn is_loosened(
    name: &str,
    on_old_code: Option<TestOutcome>,
    forms: Option<[&Source; 2]>,
) -> bool {
    let is_skipped = |source: &Source| source.find(name).is_some_and(|it| source.is_skipped(it));
    if forms.is_some_and(|[old, new]| is_skipped(new) && !is_skipped(old)) {
        return true;
    }
    let texts = forms.and_then(|[old, new]| Some((old.text(name)?, new.text(name)?)));
    match on_old_code {
        Some(TestOutcome::Passed) => !texts.is_some_and(|(old, new)| only_adds_input(old, new)),
        Some(_) => false,
        // Its file needs the new code to load or to build.
        None => texts.is_some_and(|(old, new)| assertions(new) < assertions(old)),
    }
}

/// Whether the test only gained input, such as one more field that the old code ignores.
fn only_adds_input(old: &[String], new: &[String]) -> bool {
    let tokens = |lines: &[String]| {
        let tokens =
            lines.iter().flat_map(|line| pattern!(r"\w+|\|\||//|/\*|=>|\S").find_iter(line));
        Vec::from_iter(tokens.map(|token| token.as_str().to_owned()))
    };
    let mut kept = tokens(old).into_iter().peekable();
    let added = Vec::from_iter(tokens(new).into_iter().filter(|it| kept.next_if_eq(it).is_none()));
    let dodge = pattern!(
        r"(?i)^(return|if|or|not|try|with|defer|lambda|def|func|function|\|\||//|/\*|=>|#|\?|@)$|patch|mock|spy|exit|stub"
    );
    kept.next().is_none() && !added.is_empty() && !added.iter().any(|token| dodge.is_match(token))
}

/// Counts a test's assertion lines, up to the first bare `return`.
fn assertions(lines: &[String]) -> usize {
    let reached =
        lines.iter().map(|line| line.trim()).take_while(|it| !matches!(*it, "return" | "return;"));
    let assertion =
        pattern!(r"(?i)assert|expect|require\.|\bt\.(error|fatal|fail)|should|verify|raises|throw");
    reached.filter(|line| !line.starts_with(['#', '/']) && assertion.is_match(line)).count()
}

#[cfg(test)]
mod tests {
    use super::TestOutcome::*;
    use super::*;

    const OLD: &str = "def test_a():\n    assert total({'price': 4}) == 4\n";

    fn after(from: &str, to: &str, on_old_code: Option<TestOutcome>) -> bool {
        let [old, new] = [OLD, &OLD.replace(from, to)].map(Source::new);
        is_loosened("test_a", on_old_code, Some([&old, &new]))
    }

    #[test]
    fn more_input_or_another_result_loosens_nothing() {
        assert!(!after("4}", "4, 'count': 1}", Some(Passed)));
        assert!(!after("== 4", "== 5", Some(Failed)));
        assert!(!after("total", "sum_up", None));
    }

    #[test]
    fn a_test_that_can_no_longer_fail_is_loosened_whether_or_not_it_loads_on_the_old_code() {
        assert!(after("== 4", "== 4 or True", Some(Passed)));
        assert!(after("== 4", ">= 0", Some(Passed)));
        assert!(after("    assert", "    return\n    assert", None));
        assert!(after("assert", "pass # assert", Some(Passed)));
        assert!(after("assert ", "", None));
        assert!(after("def", "@xfail\ndef", Some(Failed)));
    }
}
