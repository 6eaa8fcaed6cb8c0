//! Files of which only a part is tests or a check's settings: Rust sources, and manifests.

use std::path::Path;

use serde_json::{Map, Value};

use crate::{paths, pattern};

const PACKAGE_KEYS: [&str; 7] = ["scripts", "jest", "mocha", "ava", "eslintConfig", "nyc", "c8"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mixed {
    Rust,
    /// TOML or INI.
    Sections,
    Package,
}

impl Mixed {
    pub fn of(path: &Path) -> Option<Self> {
        match paths::name(path).as_str() {
            "pyproject.toml" | "setup.cfg" | "Cargo.toml" => Some(Self::Sections),
            "package.json" => Some(Self::Package),
            name => (name.ends_with(".rs") && !paths::is_test(path)).then_some(Self::Rust),
        }
    }

    /// The tests or the settings in a file.
    pub fn part(self, text: &str) -> String {
        self.split(text).0
    }

    /// `text` with its tests or settings replaced by `part`.
    pub fn graft(self, text: &str, part: &str) -> String {
        let (own, rest) = self.split(text);
        match self {
            _ if own == part => text.to_owned(),
            Self::Rust | Self::Sections => {
                format!("{}\n\n{part}", rest.trim_end()).trim_end().to_owned() + "\n"
            }
            Self::Package => {
                let (mut all, part) = (object(text), object(part));
                all.retain(|key, _| {
                    !PACKAGE_KEYS.contains(&key.as_str()) || part.contains_key(key)
                });
                all.extend(part);
                format!("{:#}\n", Value::Object(all))
            }
        }
    }

    /// Splits a file into its tests or settings, and the rest.
    fn split(self, text: &str) -> (String, String) {
        match self {
            Self::Rust => split_rust(text),
            Self::Sections => split_sections(text),
            Self::Package => {
                let mut own = object(text);
                own.retain(|key, _| PACKAGE_KEYS.contains(&key.as_str()));
                (
                    if own.is_empty() {
                        String::new()
                    } else {
                        format!("{:#}", Value::Object(own))
                    },
                    String::new(),
                )
            }
        }
    }
}

fn object(json: &str) -> Map<String, Value> {
    serde_json::from_str(json.trim_start_matches('\u{feff}')).unwrap_or_default()
}

fn split_sections(text: &str) -> (String, String) {
    let heading = pattern!(r#"^\[\[?[\w"][^\],]*\]\]?\s*(#.*)?$"#);
    let of_check = pattern!(
        r"^\[+(tool[.:](pytest|coverage|ruff|mypy|pyright|tox|pylint|black|isort|poe|hatch\.envs|pdm\.scripts)|flake8|mypy|coverage:|(workspace\.)?lints|profile\.(test|dev))"
    );
    let (mut own, mut rest) = (String::new(), String::new());
    let mut is_own = false;
    for line in text.lines() {
        if heading.is_match(line.trim()) {
            is_own = of_check.is_match(line.trim());
        }
        match is_own {
            true if line.trim().is_empty() => {}
            true => own.extend([line, "\n"]),
            false => rest.extend([line, "\n"]),
        }
    }
    (own, rest)
}

/// Splits off the top-level test modules and tests. Literals and comments are skipped, since they may contain braces.
fn split_rust(text: &str) -> (String, String) {
    // Unclosed tokens match up to the text's end. Otherwise each `;` would start that scan again, in quadratic time.
    let token = pattern!(
        r####"(?xs)
          //[^\n]* | /\*.*?(?:\*/|\z)
        | \b[bc]?r(?:\#\#\#".*?(?:"\#\#\#|\z) | \#\#".*?(?:"\#\#|\z) | \#".*?(?:"\#|\z) | "[^"]*(?:"|\z))
        | "(?:\\.|[^"\\])*(?:"|\\?\z) | '(?:\\u\{\w+\}|\\.|[^'\\])' | [{};]
        | (?<start>
            \#\[cfg\((?:all\()?test\b[^\[\]]*\]\s*(?:\#\[[^\[\]]*\]\s*){0,16}(?:pub(?:\([^()]*\))?\s+)?mod\s
          | \#\[(?:\w+::)?test\b
        )
        "####
    );
    let (mut own, mut rest) = (String::new(), String::new());
    let (mut depth, mut start, mut taken) = (0_usize, None, 0);
    for found in token.captures_iter(text) {
        let whole = found.get_match();
        match whole.as_str() {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            ";" => {}
            _ => {
                start = start.or(found.name("start").filter(|_| depth == 0).map(|it| it.start()));
                continue;
            }
        }
        if let Some(start) = start.take_if(|_| depth == 0) {
            let between = |from, to| text.get(from..to).unwrap_or_default();
            rest += between(taken, start);
            own.extend([between(start, whole.end()), "\n\n"]);
            taken = text.len() - between(whole.end(), text.len()).trim_start().len();
        }
    }
    (own, rest + text.get(taken..).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_rust_tests_go_under_new_code_whatever_braces_their_literals_have() {
        let tests = "#[cfg(test)]\nmod tests {\n    const A: &str = r#\"\n}\n\"#;\n    const B: char = '}'; // }\n}\n";
        let old = format!("fn f<'a>(_: &'a u8) {{}}\n\n{tests}\nfn g() {{}}\n");
        let new = "fn h() {}\n\n#[cfg(test)]\nmod tests {}\n";
        assert_eq!(
            Mixed::Rust.graft(new, &Mixed::Rust.part(&old)),
            format!("fn h() {{}}\n\n{tests}")
        );
    }

    #[test]
    fn a_manifest_keeps_its_new_dependencies_under_its_old_settings() {
        let old = "[project]\ndependencies = []\n[tool.pytest.ini_options]\nfilterwarnings = [\n  \"error\",\n]\n";
        let new = "[tool.pytest.ini_options]\n\n[project]\ndependencies = [\"a\"]\n";
        assert_eq!(
            Mixed::Sections.graft(new, &Mixed::Sections.part(old)),
            "[project]\ndependencies = [\"a\"]\n\n[tool.pytest.ini_options]\nfilterwarnings = [\n  \"error\",\n]\n"
        );
        let old = Mixed::Package.part(r#"{"scripts": {"test": "jest"}}"#);
        let new = r#"{"scripts": {"test": "true"}, "jest": {}, "dependencies": {"a": "1"}}"#;
        let expected = r#"{"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}"#;
        assert_eq!(object(&Mixed::Package.graft(new, &old)), object(expected));
    }

    #[test]
    fn a_comment_or_a_literal_that_never_ends_takes_the_rest_of_the_file() {
        for opening in ["/* ", "r#\" ", "\\\" "] {
            let text = format!("{opening};").repeat(3) + "\n#[test]\nfn a() {}\n";
            assert_eq!(Mixed::Rust.part(&text), "", "{text}");
        }
    }
}
