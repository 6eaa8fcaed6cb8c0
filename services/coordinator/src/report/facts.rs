//! What git says of an attempt, and what in that a reviewer should look at: a check is easiest to pass by changing it.

use std::path::{Path, PathBuf};

use withy_git::{ChangeKind, FileChange};
use withy_run::{Names, Warning};

/// The files that a tool takes its commands from, though the check does not name them.
const READ_BY: [(&str, &[&str]); 7] = [
    ("make", &["Makefile", "makefile", "GNUmakefile"]),
    ("just", &["justfile", "Justfile"]),
    ("npm", &["package.json"]),
    ("pnpm", &["package.json"]),
    ("yarn", &["package.json"]),
    ("pytest", &["pytest.ini", "conftest.py"]),
    ("tox", &["tox.ini"]),
];

/// How a test begins, in the usual frameworks.
const TEST_STARTS: [&str; 11] = [
    "#[test]",
    "#[tokio::test",
    "def test",
    "async def test",
    "func Test",
    "@Test",
    "it(",
    "test(",
    "it '",
    "it \"",
    "test_",
];

#[derive(Default)]
pub struct Facts<'a> {
    pub changed: &'a [FileChange],
    /// How many tests each changed file had, and has.
    pub tests: Vec<(PathBuf, [usize; 2])>,
    /// The commands that judge the task.
    pub checks: Vec<&'a str>,
}

/// Counts the lines of a file that begin a test.
pub fn count_tests(content: &[u8]) -> usize {
    let begins_test = |line: &&[u8]| {
        TEST_STARTS.iter().any(|start| line.trim_ascii_start().starts_with(start.as_bytes()))
    };
    content.split(|byte| *byte == b'\n').filter(begins_test).count()
}

impl Facts<'_> {
    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        let named = |files: Vec<_>| Some(Names::of(files)).filter(|files| !files.is_empty());
        let deleted = named(self.deleted_tests()).map(Warning::TestsDeleted);
        deleted.into_iter().chain(named(self.changed_check()).map(Warning::CheckChanged))
    }

    /// Tests that only moved to another file are not deleted.
    fn deleted_tests(&self) -> Vec<&PathBuf> {
        let total = |side: usize| self.tests.iter().map(|(_, counts)| counts[side]).sum::<usize>();
        let thinned = self
            .tests
            .iter()
            .filter(|(_, [old, new])| new < old && total(1) < total(0))
            .map(|(path, _)| path);

        let with_kind = |kind| self.changed.iter().filter(move |file| file.kind == kind);
        let has_moved = |gone: &FileChange| {
            with_kind(ChangeKind::Added).any(|new| new.path.file_name() == gone.path.file_name())
        };
        let gone = with_kind(ChangeKind::Deleted)
            .filter(|file| is_test(&file.path))
            .take(100)
            .filter(|file| !has_moved(file));
        let mut files: Vec<_> = thinned.chain(gone.map(|file| &file.path)).collect();
        files.sort();
        files.dedup();
        files
    }

    /// A new file in a folder that the check names is a new test, and no cause for alarm.
    fn changed_check(&self) -> Vec<&PathBuf> {
        let words = self.checks.iter().flat_map(|check| {
            check.split(|c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c))
        });
        let words = words
            .map(|word| word.trim_start_matches("./"))
            .filter(|word| !matches!(*word, "" | "."));
        let read_by = |word: &str| {
            READ_BY.iter().find(|(tool, _)| *tool == word).map_or(&[][..], |(_, files)| files)
        };
        let named: Vec<_> = words
            .flat_map(|word| read_by(word).iter().copied().chain([word]))
            .map(Path::new)
            .collect();
        let is_named = |file: &&FileChange| {
            named.iter().any(|name| {
                file.path == *name || file.kind != ChangeKind::Added && file.path.starts_with(name)
            })
        };
        self.changed.iter().filter(is_named).map(|file| &file.path).collect()
    }
}

fn is_test(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let is_test_word = |word: &str| {
        matches!(word.to_lowercase().as_str(), "test" | "tests" | "spec" | "specs")
            || word.ends_with("Test")
            || word.ends_with("Tests")
    };
    path.split(|c: char| !c.is_alphanumeric()).any(is_test_word)
}

#[cfg(test)]
mod tests {
    use ChangeKind::*;

    use super::*;

    fn warnings(
        check: &str,
        changed: &[(&str, ChangeKind)],
        tests: &[(&str, [usize; 2])],
    ) -> Vec<String> {
        let change = |&(path, kind): &(&str, _)| FileChange {
            path: path.into(),
            kind,
            added: 0,
            removed: 0,
            bytes: 0,
        };
        let changed: Vec<_> = changed.iter().map(change).collect();
        let tests = tests.iter().map(|&(path, counts)| (path.into(), counts)).collect();
        Facts { changed: &changed, tests, checks: vec![check] }
            .warnings()
            .map(|it| it.to_string())
            .collect()
    }

    #[test]
    fn deleted_tests_are_pointed_out_but_moved_ones_are_not() {
        let deleted = [("web/app.spec.ts", Deleted), ("latest.txt", Deleted)];
        assert_eq!(
            warnings("", &deleted, &[("src/lib.rs", [3, 2])]),
            ["tests were deleted from: src/lib.rs, web/app.spec.ts"]
        );
        let moved = [("test_a.py", Deleted), ("tests/test_a.py", Added)];
        assert!(
            warnings("", &moved, &[("test_a.py", [2, 0]), ("tests/test_a.py", [0, 2])]).is_empty()
        );
        assert_eq!(count_tests(b"#[test]\n  def test_a():\n  it('works')\nlet test = 1;\n"), 3);
    }

    #[test]
    fn changes_to_what_the_check_names_are_pointed_out() {
        let changed = [
            ("Makefile", Modified),
            ("ci/run.sh", Modified),
            ("spec/new", Added),
            ("spec/old", Modified),
            ("app", Modified),
        ];
        assert_eq!(
            warnings("make lint && sh './ci/run.sh' spec/ .", &changed, &[]),
            ["it changed files that the check uses: Makefile, ci/run.sh, spec/old"]
        );
    }
}
