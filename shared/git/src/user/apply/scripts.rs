//! Finds the files that a hook runs, by reading it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const MAX_SCRIPTS: usize = 256;

/// A line with one of these loads the code that it names.
const LOADERS: [&str; 3] = ["import", "require", "require_relative"];

/// The word after one of these, in a hook, is a script.
#[rustfmt::skip]
const RUNNERS: [&str; 14] = [
    ".", "bash", "bun", "exec", "node", "perl", "php", "python", "python3", "ruby", "run", "sh", "source", "tsx",
];

/// The programs that take their commands from a file which a hook does not name.
#[rustfmt::skip]
const RECIPES: [(&str, &str); 6] = [
    ("make", "Makefile"), ("just", "justfile"), ("npm", "package.json"), ("npx", "package.json"),
    ("pnpm", "package.json"), ("yarn", "package.json"),
];

/// The checkout's files that `words`, from hooks in `folder`, name, and all that those run or load in turn.
pub(super) fn reached(root: &Path, folder: &Path, words: &[PathBuf]) -> BTreeSet<PathBuf> {
    let mut unread = Vec::from_iter(words.iter().flat_map(|word| named(root, folder, word)));
    let mut reached = BTreeSet::new();
    while reached.len() < MAX_SCRIPTS
        && let Some(script) = unread.pop()
    {
        if reached.insert(script.clone()) {
            let text = fs::read_to_string(&script).unwrap_or_default();
            let folder = script.with_file_name("");
            unread.extend(run_by(&text).iter().flat_map(|word| named(root, &folder, word)));
            unread.extend(loaded_by(&text, &folder));
        }
    }
    reached
}

/// The files that `word` may name. A leading variable may stand for the checkout's root or the script's `folder`.
fn named(root: &Path, folder: &Path, word: &Path) -> Vec<PathBuf> {
    let parts = Vec::from_iter(word.iter());
    let last_unknown =
        parts.iter().rposition(|part| part.to_string_lossy().contains(['$', ')', '`']));
    let known = PathBuf::from_iter(&parts[last_unknown.map_or(0, |at| at + 1)..]);
    let paths = [root, folder].into_iter().filter_map(|top| top.join(&known).canonicalize().ok());
    paths.filter(|path| path.starts_with(root) && path.is_file()).collect()
}

/// The modules in a script's own folder that it imports.
fn loaded_by(script: &str, folder: &Path) -> Vec<PathBuf> {
    let lines = script.lines().map(|line| {
        Vec::from_iter(line.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)))
    });
    let words: BTreeSet<_> =
        lines.filter(|words| words.iter().any(|word| LOADERS.contains(word))).flatten().collect();
    let beside = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    beside
        .filter(|path| {
            path.is_file()
                && path.file_stem().and_then(|it| it.to_str()).is_some_and(|it| words.contains(it))
        })
        .collect()
}

/// The paths that hooks run, and not those that they only look at.
pub(super) fn run_by(hooks: &str) -> Vec<PathBuf> {
    // Remove these commands first: their spaces would split a path into words.
    let inner = ["git rev-parse --show-toplevel", "dirname -- ", "dirname "];
    let hooks = inner.iter().fold(hooks.to_owned(), |text, command| text.replace(command, ""));
    let lines = hooks.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut run = Vec::new();
    for command in lines.flat_map(|line| line.split([';', '&', '|'])) {
        let words = command.split_whitespace().filter(|word| !word.starts_with('-'));
        let mut is_program = true;
        for word in words.map(|word| word.replace(['"', '\'', ',', '}'], "")) {
            let name = word.rsplit('/').next().unwrap_or_default();
            if is_program || word.ends_with(".sh") {
                run.push(word.trim_start_matches("./").into());
            }
            run.extend(
                RECIPES.iter().filter(|(tool, _)| *tool == name).map(|(_, file)| file.into()),
            );
            let leads_in = ["!", "do", "if", "then"].contains(&name) || word.contains('=');
            is_program = RUNNERS.contains(&name)
                || ["entry:", "run:", "script:"].contains(&name)
                || is_program && leads_in;
        }
    }
    run
}

/// Whether a path in a hook begins with the top of the checkout, or with something that may stand for it.
pub(super) fn is_rooted(path: &Path) -> bool {
    path.is_absolute() || path.to_string_lossy().contains(['$', ')', '`'])
}
