//! Finds doctests that were disabled or removed by reading the text. They live in the code's own files, so no variant can restore
//! them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use withy_git::{Bare, GitError};

use super::Work;
use crate::edit::read;
use crate::pattern;

const MAX_FILES: usize = 500;

#[derive(Default)]
pub(super) struct Doctests {
    /// The files with an example that is now marked not to run, or to fail.
    pub silenced: Vec<PathBuf>,
    /// The functions and types that were removed, along with their doctests.
    pub gone: BTreeSet<String>,
}

impl Doctests {
    /// It blocks.
    pub fn of(bare: &Bare, work: &Work) -> Result<Self, GitError> {
        let trees = [bare.files(&work.changes.start)?, bare.files(&work.changes.commit)?];
        let paths = work.files.iter().map(|file| &file.path);
        let paths = paths.filter(|it| it.extension().is_some_and(|it| it == "rs" || it == "py"));
        let (mut own, mut defined) = (Self::default(), BTreeSet::new());
        for path in paths.take(MAX_FILES) {
            let [old, new] = trees.each_ref().map(|files| read(files, path).unwrap_or_default());
            if silences(&old, &new) {
                own.silenced.push(path.clone());
            }
            own.gone.extend(items(&old));
            defined.extend(items(&new));
        }
        own.gone = &own.gone - &defined;
        Ok(own)
    }
}

fn items(text: &str) -> impl Iterator<Item = String> {
    let item = pattern!(r"(?m)^[\w \t()]*?\b(?:fn|def|class|struct|enum|trait) (\w+)");
    item.captures_iter(text).map(|found| found[1].to_owned())
}

pub(crate) fn silences(old: &str, new: &str) -> bool {
    // For each example, the change in its number of unmarked and of marked copies.
    let mut gains = BTreeMap::<&str, [i64; 2]>::new();
    for (text, sign) in [(old, -1), (new, 1)] {
        for (code, is_marked) in examples(text) {
            gains.entry(code).or_default()[usize::from(is_marked)] += sign;
        }
    }
    gains.into_values().any(|[unmarked, marked]| unmarked < 0 && marked > 0)
}

/// The first line of each example, and whether it is marked not to run or to fail.
fn examples(text: &str) -> Vec<(&str, bool)> {
    let example = pattern!(
        r"(?m)^[ \t]*(?:>>> ([^#\n]*)(.*)|//[/!] *```(.*)\n[ \t]*//[/!](.*)(?s:.*?)//[/!] *```)"
    );
    let mark = pattern!(r"\+SKIP|no_run|should_panic|compile_fail|ignore|text");
    let read = |found: regex::Captures<'_>| {
        let part = |one, other| found.get(one).or(found.get(other)).map_or(0..0, |it| it.range());
        (
            text.get(part(1, 4)).unwrap_or_default().trim(),
            mark.is_match(text.get(part(2, 3)).unwrap_or_default()),
        )
    };
    example.captures_iter(text).map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_on_an_old_example_silences_it_and_a_new_example_may_have_one() {
        let rust = "/// ```\n/// assert!(a());\n/// ```\nfn a() {}\n";
        assert!(silences(rust, &rust.replacen("```", "```no_run", 1)));
        assert!(!silences(rust, &format!("{rust}/// ```no_run\n/// b();\n/// ```\nfn b() {{}}\n")));
        let python = "    >>> a()\n    1\n";
        assert!(silences(python, &python.replace("> a()", "> a()  # doctest: +SKIP")));
        assert!(!silences(
            python,
            &python.replace("    1\n", "    1\n    >>> a()  # doctest: +SKIP\n")
        ));
    }
}
