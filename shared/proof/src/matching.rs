//! Tells tests that were moved or renamed from those that are gone.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use withy_run::proof::{TestOutcome, Tests};

use crate::edit::Form;
use crate::{paths, pattern};

/// How many tests that are gone, and how many new ones, are compared by their text.
const MAX_COMPARED: usize = 500;

/// Files at one version, each with its path.
pub type Forms<'a> = [(&'a Path, &'a Form)];

/// Maps each test of `old` that was renamed or moved to its name in `new`.
pub fn renamed<'a>(
    (old, old_files): (&'a Tests, &Forms<'_>),
    (new, new_files): (&'a Tests, &Forms<'_>),
) -> BTreeMap<&'a str, &'a str> {
    let only = |own: &'a Tests, other: &Tests| {
        let ran = own.iter().filter(|(_, outcome)| *outcome != TestOutcome::Skipped);
        Vec::from_iter(ran.map(|(name, _)| name).filter(|name| other.get(name).is_none()))
    };
    let (mut gone, mut added) = (only(old, new), only(new, old));
    let mut pairs = BTreeMap::new();
    // First match tests that moved, then those whose parameters are printed differently, perhaps on every run.
    for key in [leaf, without_parameters] {
        let mut by_key = HashMap::<_, Vec<_>>::new();
        added.iter().rev().for_each(|name| by_key.entry(key(name)).or_default().push(*name));
        pairs.extend(
            gone.iter().filter_map(|&name| Some((name, by_key.get_mut(key(name))?.pop()?))),
        );
        gone.retain(|name| !pairs.contains_key(name));
        added = by_key.into_values().flatten().collect();
        added.sort_unstable();
    }
    let with_body = |names: Vec<&'a str>, files| {
        Vec::from_iter(
            names.into_iter().take(MAX_COMPARED).filter_map(|it| Some((it, body(it, files)?))),
        )
    };
    let mut added = with_body(added, new_files);
    for (name, body) in with_body(gone, old_files) {
        let shared = |other: &BTreeSet<String>| body.intersection(other).count();
        let best = (0..added.len()).rev().max_by_key(|&at| shared(&added[at].1));
        if let Some(at) = best.filter(|&at| shared(&added[at].1) * 2 > body.len()) {
            pairs.insert(name, added.remove(at).0);
        }
    }
    pairs
}

/// Whether the test's file, class or package is named after `path`.
pub fn is_in(name: &str, path: &Path) -> bool {
    let file = paths::name(path);
    let stem = file.split('.').next().unwrap_or_default();
    let mut words = without_parameters(name).split([':', '/', '.', ' ']);
    !stem.is_empty() && words.any(|word| word == stem)
}

/// The name that the test has in its source.
pub fn function(name: &str) -> &str {
    let name = without_parameters(name);
    name.rsplit("::").next().unwrap_or(name)
}

/// Hides the index that pytest gives a case that it can't name, since an index does not say which case was added or removed.
pub fn without_index(name: &str) -> String {
    let function = without_parameters(name);
    let has_index = name
        .strip_prefix(function)
        .is_some_and(|it| pattern!(r"[\[-][a-z_]+\d+[\]-]").is_match(it));
    if has_index { format!("{function}[…]") } else { name.to_owned() }
}

fn leaf(name: &str) -> &str {
    name.get(without_parameters(name).len() - function(name).len()..).unwrap_or(name)
}

/// The test's name without its parameters. A Go subtest counts as a parameter.
fn without_parameters(name: &str) -> &str {
    let whole =
        pattern!(r"^(.*?::(?:Test|Fuzz)\w*)/|^(.*?\w)(?:\[.*|\(.*\)(?:\[.*)?)$|^(.*) #\d+$");
    let found = whole.captures(name).and_then(|it| it.iter().skip(1).flatten().next());
    found.map_or(name, |it| it.as_str())
}

/// The lines of a test's body. If the test is a whole file, the lines of that file.
fn body(name: &str, files: &Forms<'_>) -> Option<BTreeSet<String>> {
    let own = function(name);
    let mut files = files.to_vec();
    files.sort_by_key(|(path, _)| !is_in(name, path));
    let defined = files.iter().find_map(|(_, it)| Some(it.source.body(Some(it.source.find(own)?))));
    defined.or_else(|| Some(files.iter().find(|(path, _)| is_in(own, path))?.1.source.body(None)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tests_function_is_found_in_each_runners_name() {
        for (name, own) in [
            ("tests.test_a.T::test_b[x::y-1]", "test_b"),
            ("example.com/m/a::TestOk/sub_one", "TestOk"),
            ("app.AppTest::adds(int, int)[2]", "adds"),
            ("a.test.js::sum::adds 1 (one) #2", "adds 1 (one)"),
        ] {
            assert_eq!(function(name), own);
        }
    }
}
