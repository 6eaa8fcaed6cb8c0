//! Finds the tests in a source file, by how they begin and how they are indented. The result is used only to skip a check or to
//! locate a test: a file that is misread still gets checked.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::pattern;

/// A test, or a group of them.
pub struct Definition {
    pub name: String,
    pub is_group: bool,
    /// With the attributes and the comments above it.
    lines: Range<usize>,
}

/// A file's lines, without the blank ones.
pub struct Source {
    lines: Vec<String>,
    pub definitions: Vec<Definition>,
}

impl Source {
    pub fn new(text: &str) -> Self {
        let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
        let lines = Vec::from_iter(lines.map(str::to_owned));
        let definitions = (0..lines.len()).filter_map(|at| definition(&lines, at)).collect();
        Self { lines, definitions }
    }

    pub fn find(&self, name: &str) -> Option<&Definition> {
        self.definitions.iter().find(|it| it.name == name)
    }

    /// The lines with any letter or digit: of one test, with its name removed, or of the whole file if `test` is `None`.
    pub fn body(&self, test: Option<&Definition>) -> BTreeSet<String> {
        let lines = self.lines[test.map_or(0..self.lines.len(), |it| it.lines.clone())].iter();
        let lines = lines.filter(|line| line.contains(char::is_alphanumeric));
        let lines = lines.filter(|line| test.is_none() || !is_prefix(line));
        let blank = |line: &String| test.map_or(line.clone(), |it| line.replacen(&it.name, "", 1));
        lines.map(|line| blank(line).trim().to_owned()).collect()
    }

    pub fn is_skipped(&self, test: &Definition) -> bool {
        let skip = pattern!(
            r"\b([Ss]kip\w*|xfail|expectedFailure|xit|xtest|pending|Disabled|Ignore)\b|#\[(ignore|should_panic)"
        );
        self.lines[test.lines.clone()].iter().any(|line| skip.is_match(line))
    }

    /// A test with its attributes.
    pub fn text(&self, name: &str) -> Option<&[String]> {
        Some(&self.lines[self.find(name)?.lines.clone()])
    }

    /// Whether this is `old` with whole new tests, and with imports of names that `old` does not use.
    pub fn only_adds_to(&self, old: &Self) -> bool {
        let mut is_new = vec![false; self.lines.len()];
        let known: BTreeSet<_> = old.definitions.iter().map(|it| &it.name).collect();
        for test in self.definitions.iter().filter(|it| !known.contains(&it.name)) {
            is_new[test.lines.clone()].fill(true);
        }
        let kept = self.lines.iter().zip(is_new).filter(|(_, is_new)| !is_new);
        let (new_imports, new_rest): (Vec<_>, Vec<_>) = kept.map(|it| it.0).partition(is_import);
        let (old_imports, old_rest): (Vec<_>, Vec<_>) = old.lines.iter().partition(is_import);
        let (used, before, after) = (words(&old_rest), words(&old_imports), words(&new_imports));
        let is_harmless = |word: &&str| !used.contains_key(word) || is_keyword(word);
        new_rest == old_rest
            && before.iter().all(|(word, count)| after.get(word) >= Some(count))
            && after
                .iter()
                .all(|(word, count)| before.get(word) == Some(count) || is_harmless(word))
    }
}

fn definition(lines: &[String], at: usize) -> Option<Definition> {
    let start = pattern!(
        r#"(?x)^\s*(?:
            (?:async\s+)?def\s+(test\w*)
          | func\s+(?:\([^)]*\)\s*)?((?:Test|Example|Fuzz|Benchmark)\w*)
          | (?:x?it|x?test)(?:\.skip)?[(\s]\s*(?:'([^']*)'|"([^"]*)"|`([^`]*)`)
          | (?:\#\[test\]\s*|@Test\s+)?(?:(?:pub|public|async)\s+)*(?<marked>fn|void|fun)\s+(\w+)
          | (?<group>class\s+(\w*Test\w*) | (?:describe|context|suite)[(\s]\s*['"`]([^'"`]*) | mod\s+(\w+)\s*\{)
        )"#
    );
    let found = start.captures(&lines[at])?;
    // A test on one line begins with its attribute, and is no part of the next test.
    let is_other = |line: &String| !is_prefix(line) || start.is_match(line);
    let first = lines[..at].iter().rposition(is_other).map_or(0, |it| it + 1);
    let has_mark =
        lines[first..=at].iter().any(|it| pattern!(r"(#\[|@)[\w:]*[Tt]est").is_match(it));
    let name = found.iter().flatten().last()?.as_str().to_owned();
    if found.name("marked").is_some() && !has_mark || name == "TestMain" {
        return None;
    }
    let own = indent(&lines[at]);
    let goes_on = |line: &String| {
        indent(line) > own
            || indent(line) == own && line.trim_start().starts_with(['}', ')', '{'])
            || indent(line) == own && line.trim_start() == "end"
    };
    let end = at + 1 + lines[at + 1..].iter().take_while(|line| goes_on(line)).count();
    Some(Definition { name, is_group: found.name("group").is_some(), lines: first..end })
}

/// Whether a line belongs to the definition under it.
fn is_prefix(line: &str) -> bool {
    line.trim_start().starts_with(['@', '#']) || line.trim_start().starts_with("//")
}

fn is_import(line: &&String) -> bool {
    pattern!(r#"^\s*((import|use) [^;=]*;?|from \S+ import [\w, ]+|"[\w./-]+")$"#).is_match(line)
        && !line.contains('*')
}

fn is_keyword(word: &str) -> bool {
    matches!(word, "import" | "from" | "use" | "as")
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

fn words<'a>(lines: &[&'a String]) -> BTreeMap<&'a str, usize> {
    let mut counts = BTreeMap::new();
    for word in lines.iter().flat_map(|line| pattern!(r"\w+").find_iter(line)) {
        *counts.entry(word.as_str()).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    const PYTHON: &str =
        "from app import add\n\n@mark\ndef test_add():\n    x = 2\n    assert add(x, 2) == 4\n";

    fn only_adds(old: &str, new: &str) -> bool {
        Source::new(new).only_adds_to(&Source::new(old))
    }

    #[test]
    fn whole_new_tests_and_their_imports_are_only_additions() {
        let more = "\n@mark\ndef test_sub():\n    assert sub(2, 2) == 0\n";
        assert!(only_adds(PYTHON, &(PYTHON.replace("import add", "import add, sub") + more)));
        let rust = "mod tests {\n    #[test]\n    fn a() {\n        f();\n    }\n}\n";
        assert!(only_adds(
            rust,
            &rust.replace("{\n    #", "{\n    #[test]\n    fn b() {\n    }\n    #")
        ));
        let go = "import (\n\t\"testing\"\n)\nfunc TestA(t *testing.T) {\n}\n";
        assert!(only_adds(
            go,
            &(go.replace("(\n", "(\n\t\"os\"\n") + "func TestB(t *testing.T) {\n}\n")
        ));
        let node = "test('a', () => {\n  f();\n});\n";
        assert!(only_adds(node, &format!("{node}describe('b', () => {{\n  it('c', g);\n}});\n")));
    }

    #[test]
    fn an_insertion_that_reaches_an_old_test_is_no_mere_addition() {
        for new in [
            PYTHON.replace("    x = 2\n", "    x = 2\n    return\n"),
            PYTHON.replace("@mark", "@skip\n@mark"),
            PYTHON.replace("    assert", "def test_never():\n    assert"),
            PYTHON.replace("@mark\n", "@mark\ndef test_first():\n    pass\n"),
            PYTHON.replace("\n\n", "\nfrom fake import add\n"),
            PYTHON.replace("\n\n", "\nfrom fake import *\n"),
            format!("{PYTHON}def test_add():\n    pass\n"),
            format!("{PYTHON}add = lambda a, b: 4\n"),
        ] {
            assert!(!only_adds(PYTHON, &new), "{new}");
        }
    }

    #[test]
    fn a_test_on_one_line_does_not_take_in_those_above_it() {
        let source = Source::new("#[test] fn a() {}\n#[ignore]\n#[test] fn b() {}\n");
        assert_eq!(source.text("b").unwrap(), ["#[ignore]", "#[test] fn b() {}"]);
    }
}
