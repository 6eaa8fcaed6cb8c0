//! Finds what a check runs, by reading it: the scripts that it names, and the recipes that `make`, `just` and `npm` reach.

mod make;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use withy_git::CommitFiles;

use crate::pattern;

const MAX_STEPS: usize = 256;
/// The limit on all bytes read, since a file is read again each time that a command names it.
const MAX_READ_BYTES: usize = 256 << 20;
/// The limit on all expansions of Makefile variables. Two rounds can turn one `$(A)` into 250 kB.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const MAX_PATH_BYTES: usize = 4096;
/// These run none of the files that they are given.
const READERS: &[&str] =
    &["echo", "printf", "cat", "diff", "grep", "shellcheck", "shfmt", "test", "wc"];
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: &[&str] = &["justfile", "Justfile", ".justfile"];
const PYTEST_SETTINGS: [&str; 5] =
    ["pytest.ini", "pytest.toml", "pyproject.toml", "setup.cfg", "tox.ini"];

#[derive(Default)]
pub struct Scripts {
    pub files: BTreeSet<PathBuf>,
    /// The `files` whose output the check reads. They may be the code under test rather than part of the check.
    pub programs: BTreeSet<PathBuf>,
    /// The check, and all the commands that it reaches.
    pub commands: String,
}

impl Scripts {
    /// Finds what `check` runs among `files`. It blocks.
    pub fn of(check: &str, files: &CommitFiles) -> Self {
        Self::read(check, &|path| {
            Some(String::from_utf8_lossy(&files.read(path).ok()??.1).into_owned())
        })
    }

    /// The check's `commands`, plus any JUnit option from pytest's settings files.
    pub fn with_options(check: &str, files: &CommitFiles) -> String {
        let settings = PYTEST_SETTINGS.iter().filter_map(|name| files.read(name.as_ref()).ok()?);
        let settings =
            String::from_iter(settings.map(|it| String::from_utf8_lossy(&it.1).into_owned()));
        let report = pattern!("(--|no:)junit-?xml").find(&settings);
        Self::of(check, files).commands + report.map_or("", |it| it.as_str())
    }

    pub(crate) fn read(check: &str, read: &dyn Fn(&Path) -> Option<String>) -> Self {
        let total = Cell::new(0);
        let bounded = |path: &Path| {
            let text = if total.get() < MAX_READ_BYTES { read(path) } else { None };
            total.set(total.get() + text.as_ref().map_or(0, String::len));
            text
        };
        let mut walk = Walk {
            read: &bounded,
            found: Self::default(),
            order: Vec::new(),
            seen: BTreeSet::new(),
            room: Cell::new(MAX_EXPANDED_BYTES),
        };
        walk.shell(check, Path::new(""), Path::new(""));
        walk.found
    }
}

struct Walk<'a> {
    read: &'a dyn Fn(&Path) -> Option<String>,
    found: Scripts,
    /// The files, in the order in which they were found.
    order: Vec<PathBuf>,
    /// The pairs of file and recipe that have been visited.
    seen: BTreeSet<(PathBuf, String)>,
    /// How many more bytes variables may expand to.
    room: Cell<usize>,
}

impl Walk<'_> {
    /// Follows shell text. `folder` is the working directory, and `home` the folder of the file that the text is from.
    fn shell(&mut self, text: &str, folder: &Path, home: &Path) {
        self.found.commands.extend([text, "\n"]);
        let mut folder = folder.to_owned();
        let text = text.replace("\\\n", " ");
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let commands = pattern!(r"(\$\(|`)?([^;&|()`$]|\$[^(])+(\|\s*tee\b|\|\||\|)?");
        for found in lines.flat_map(|line| commands.find_iter(line)) {
            let whole = found.as_str();
            let is_read = whole.starts_with("$(")
                || whole.starts_with('`')
                || whole.ends_with('|') && !whole.ends_with("||");
            let command = whole
                .trim_start_matches("$(")
                .trim_start_matches('`')
                .split('|')
                .next()
                .unwrap_or_default();
            let known = self.order.len();
            let words = command.split(|c: char| c.is_whitespace() || "\"',[]".contains(c));
            let words = Vec::from_iter(words.filter(|word| !word.is_empty()));
            match words[..] {
                ["cd" | "pushd", to, ..] => folder = inside(&folder, to).unwrap_or(folder),
                [first, ..] if READERS.contains(&first.trim_start_matches('@')) => {}
                _ => self.command(&words, &folder, home),
            }
            let is_judge = |it: &Path| {
                pattern!(r"\.sh$|test|check|lint|verify|(?i:makefile|justfile)|\.json$")
                    .is_match(&it.to_string_lossy())
            };
            if is_read {
                let new = self.order[known..].iter().filter(|it| !is_judge(it));
                self.found.programs.extend(new.cloned());
            }
        }
    }

    fn command(&mut self, words: &[&str], folder: &Path, home: &Path) {
        let runner = pattern!(r"^((ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|tsx|bun|deno|run)$");
        let leads_in =
            pattern!(r"^(-.*|\.|source|exec|env|time|if|then|else|do|!|\{|timeout|\d+\w?|\w+=.*)$");
        let mut is_run = true;
        for (at, word) in words.iter().enumerate() {
            let word = if at == 0 { word.trim_start_matches(['@', '-', '+']) } else { word };
            let name = word.rsplit('/').next().unwrap_or_default();
            let rest = &words[at + 1..words.len().min(at + MAX_STEPS)];
            match name {
                "make" | "gmake" if is_run => self.make(MAKEFILES, rest, folder),
                "just" if is_run => self.make(JUSTFILES, rest, folder),
                "npm" | "pnpm" | "yarn" | "bun" | "run-s" | "npm-run-all" => self.npm(rest, folder),
                "-m" => {
                    let module = rest.first().unwrap_or(&"").replace('.', "/");
                    [".py", "/__main__.py"]
                        .iter()
                        .for_each(|end| self.script(&format!("{module}{end}"), folder, home));
                }
                "tox" => self.script("tox.ini", folder, home),
                "nox" => self.script("noxfile.py", folder, home),
                "--config" | "--rcfile" | "-c" => {
                    self.script(rest.first().unwrap_or(&""), folder, home)
                }
                _ if is_run && (at > 0 || word.contains('/')) || name.ends_with(".sh") => {
                    self.script(word, folder, home)
                }
                _ => {}
            }
            let is_value = at > 0
                && matches!(words[at - 1], "-W" | "-X" | "-r" | "--require" | "--import" | "-o");
            is_run = runner.is_match(name) || is_run && (is_value || leads_in.is_match(word));
        }
    }

    fn script(&mut self, word: &str, folder: &Path, home: &Path) {
        // A variable at the start stands for the top of the worktree, or for the script's own folder.
        let word = word
            .rsplit_once(['$', '}'])
            .map_or(word, |it| it.1.split_once('/').map_or("", |it| it.1));
        let places =
            [folder, home, Path::new("")].map(|top| inside(top, word.trim_start_matches('/')));
        let found = places.into_iter().flatten().find_map(|path| Some(((self.read)(&path)?, path)));
        if let Some((text, path)) = found.filter(|(_, path)| self.enter(path, "")) {
            self.shell(&text, folder, path.parent().unwrap_or(folder));
        }
    }

    fn npm(&mut self, words: &[&str], folder: &Path) {
        let prefix = value(words, &["--prefix", "-C", "--cwd", "--dir"]);
        let Some(folder) = inside(folder, prefix.unwrap_or("")) else { return };
        let path = folder.join("package.json");
        let package = (self.read)(&path).and_then(|it| serde_json::from_str::<Value>(&it).ok());
        let names = words.iter().map(|&word| if word == "t" { "test" } else { word });
        for name in names.flat_map(|name| ["pre", "", "post"].map(|when| format!("{when}{name}"))) {
            let script = package.as_ref().and_then(|it| it["scripts"][&name].as_str());
            if let Some(script) = script.filter(|_| self.enter(&path, &name)) {
                self.shell(script, &folder, &folder);
            }
        }
    }

    /// Records a visit to a recipe. False if it was visited before, or `MAX_STEPS` is reached.
    fn enter(&mut self, path: &Path, recipe: &str) -> bool {
        self.add_file(path);
        self.seen.len() < MAX_STEPS && self.seen.insert((path.to_owned(), recipe.to_owned()))
    }

    /// Says whether the file is new.
    fn add_file(&mut self, path: &Path) -> bool {
        let is_new = self.found.files.insert(path.to_owned());
        self.order.extend(is_new.then(|| path.to_owned()));
        is_new
    }
}

/// The word after one of these options.
fn value<'a>(words: &[&'a str], options: &[&str]) -> Option<&'a str> {
    words.windows(2).find(|pair| options.contains(&pair[0])).map(|pair| pair[1])
}

/// `word` as a path from the top of the worktree, unless it leads out.
fn inside(folder: &Path, word: &str) -> Option<PathBuf> {
    let mut path = folder.to_owned();
    for part in Path::new(word).components() {
        match part {
            Component::Normal(name) if !word.contains('$') => path.push(name),
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            _ => return None,
        }
    }
    (path.as_os_str().len() <= MAX_PATH_BYTES).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILES: [(&str, &str); 11] = [
        (
            "Makefile",
            "include rules.mk\nSH = bash\n.PHONY: test\ntest: lint\n\t@$(SH) ci/test.sh\n\t$(MAKE) -C web\nserve:\n\tpython3 app.py\n",
        ),
        ("rules.mk", "lint:\n\tFAST=1 python3 -B ci/lint.py app.py\n"),
        ("ci/test.sh", ". \"$(dirname \"$0\")/common\"\nwc -l < count\n"),
        ("ci/common", "sh ci/test.sh"),
        ("ci/lint.py", ""),
        ("web/Makefile", "all: ; npm test"),
        (
            "web/package.json",
            r#"{"scripts": {"pretest": "./prepare", "test": "jest", "start": "node app.js"}}"#,
        ),
        ("web/prepare", ""),
        ("web/app.js", ""),
        ("app.py", ""),
        ("count", ""),
    ];

    fn found(check: &str) -> Scripts {
        let read = |path: &Path| FILES.iter().find(|it| path == it.0).map(|it| it.1.to_owned());
        Scripts::read(check, &read)
    }

    #[test]
    fn what_a_check_runs_is_found_and_not_what_it_reads_or_other_recipes_run() {
        let Scripts { files, commands, .. } = found("make test");
        assert_eq!(files, FILES[..8].iter().map(|(path, _)| path.into()).collect());
        assert!(commands.contains("jest"));
        for check in ["python3 -m ci.lint", "python3 -W error ci/lint.py | tee log"] {
            assert_eq!(
                Vec::from_iter(&found(check).files - &found(check).programs),
                [Path::new("ci/lint.py")]
            );
        }
        for check in ["python3 app.py | grep -q 4", "test \"$(python3 app.py)\" = 4"] {
            assert_eq!(Vec::from_iter(found(check).programs), [Path::new("app.py")]);
        }
        assert_eq!(
            Vec::from_iter(found("cd web && npm start").files),
            ["web/app.js", "web/package.json"].map(Path::new)
        );
        assert!(
            found("grep -q done app.py ci/test.sh; test ! -e app.py; test $(wc -l < count) -ge 3")
                .files
                .is_empty()
        );
    }

    #[test]
    fn a_file_that_names_itself_on_each_line_is_not_read_without_end() {
        let text = format!("#{}\n{}", "x".repeat(1 << 20), "./a.sh\n".repeat(1000));
        let reads = Cell::new(0_usize);
        let read = |_: &Path| {
            reads.set(reads.get() + 1);
            Some(text.clone())
        };
        assert_eq!(Vec::from_iter(Scripts::read("./a.sh", &read).files), [Path::new("a.sh")]);
        assert!(reads.get() <= MAX_READ_BYTES >> 20);
    }

    #[test]
    fn a_recipe_of_several_targets_is_each_ones_once() {
        let read = |_: &Path| Some("a b b:\n\techo shared\nb: c\nc:\n\techo own\n".to_owned());
        let commands = Scripts::read("make b", &read).commands;
        assert_eq!(["shared", "own"].map(|word| commands.matches(word).count()), [1, 1]);
    }
}
