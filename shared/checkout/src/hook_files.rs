//! The scripts that hooks run, as the user has them, so that an agent cannot rewrite its own guard.
//!
//! Commands can read the copies. Secrets are among the files that git ignores, so of those only
//! named scripts and `.claude/hooks` are taken.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use ignore::WalkBuilder;
use withy_git::IncludedFile;
use withy_policy::hooks::Hook;

use crate::paths;
use crate::warning::Warning;

const FOLDER: &str = ".claude/hooks";
const VARIABLE: &str = "CLAUDE_PROJECT_DIR";
const HOME: [&str; 3] = ["~/", "$HOME/", "${HOME}/"];
const MAX_FILES: usize = 1000;
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_BYTES: usize = 16 << 20;
const SCRIPT_ENDINGS: [&str; 10] =
    ["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "awk"];
/// Files that programs write beside scripts. They are skipped, or the user would be asked to trust each of their changes.
const GENERATED: [&str; 6] = [".git", ".DS_Store", ".venv", "__pycache__", "node_modules", "logs"];

/// Copies of files, by their paths from the top of the checkout.
#[derive(Clone, Default)]
pub struct HookFiles {
    files: BTreeMap<PathBuf, IncludedFile>,
    bytes: usize,
    left_out: BTreeSet<PathBuf>,
    /// Scripts in the user's home and outside the project, as commands spell them.
    in_home: BTreeSet<String>,
}

impl HookFiles {
    /// Adds the files of the checkout at `root` that `hooks` may need. A copy that is here already stays as it is.
    pub fn add_for(&mut self, root: &Path, hooks: &[Hook]) {
        let words = hooks.iter().flat_map(|hook| all_words(&hook.command));
        self.in_home.extend(words.filter(|word| is_script_in_home(root, word)));
        let (untrusted, trusted): (Vec<_>, Vec<_>) = hooks.iter().partition(|it| it.is_untrusted);
        self.add_for_trusted(root, &trusted);
        self.add_for_untrusted(root, &untrusted);
    }

    /// An untrusted hook could print any file that it gets. So it gets only scripts that git does not ignore, and
    /// `.claude/hooks`, and no link.
    fn add_for_untrusted(&mut self, root: &Path, hooks: &[&Hook]) {
        if hooks.is_empty() {
            return;
        }
        let named = hooks.iter().flat_map(|hook| named_paths(root, hook));
        let scripts = named.filter(|path| root.join(path).is_file() && is_script(root, path));
        let mut paths = unignored(root, scripts.collect(), BTreeSet::new());
        for folder in BTreeSet::from_iter(hooks.iter().map(|hook| &hook.folder)) {
            paths.extend(in_hooks_folder(root, folder));
        }
        paths.retain(|path| real_path(root, path).as_ref() == Some(path));
        self.add(root, paths);
    }

    fn add_for_trusted(&mut self, root: &Path, hooks: &[&Hook]) {
        if hooks.is_empty() {
            return;
        }
        let named = hooks.iter().flat_map(|hook| named_paths(root, hook));
        let named: BTreeSet<_> = named.filter(|path| root.join(path).is_file()).collect();
        let scripts: Vec<_> = named.iter().filter(|path| is_script(root, path)).collect();
        let parents = scripts.iter().filter_map(|script| script.parent());
        let folders = parents.filter(|folder| !folder.as_os_str().is_empty()).map(Path::to_owned);
        let folders = folders.collect();
        // Add the named scripts first, so that the size limits cut off what matters least.
        self.add(root, scripts.into_iter().cloned());
        for folder in BTreeSet::from_iter(hooks.iter().map(|hook| &hook.folder)) {
            self.add(root, in_hooks_folder(root, folder));
        }
        self.add(root, unignored(root, named.clone(), BTreeSet::new()));
        self.add(root, unignored(root, named, folders));
    }

    /// Adds each of `paths` that is a file of the project.
    pub fn add(&mut self, root: &Path, paths: impl IntoIterator<Item = PathBuf>) {
        for path in paths {
            if self.files.contains_key(&path) {
                continue;
            }
            let fits = |file: &IncludedFile| self.bytes + file.content.len() <= MAX_BYTES;
            let file = if self.files.len() < MAX_FILES { read(root, &path) } else { None };
            if let Some(file) = file.filter(fits) {
                self.bytes += file.content.len();
                self.files.insert(path, file);
            } else {
                self.left_out.insert(path);
            }
        }
    }

    /// Drops the files that agents may not read, except scripts that `hooks` need in order to run.
    pub fn hide(&mut self, root: &Path, hooks: &[Hook], is_hidden: impl Fn(&Path) -> bool) {
        let named: BTreeSet<_> = hooks.iter().flat_map(|hook| named_paths(root, hook)).collect();
        let leads_to_hidden = |path: &Path| real_path(root, path).is_none_or(|it| is_hidden(&it));
        self.files.retain(|path, _| {
            named.contains(path) && is_script(root, path)
                || !(is_hidden(path) || leads_to_hidden(path))
        });
    }

    pub fn iter(&self) -> impl Iterator<Item = &IncludedFile> {
        self.files.values()
    }

    pub fn warning(&self) -> Option<Warning> {
        (!self.left_out.is_empty() || !self.in_home.is_empty()).then(|| Warning::MissingScripts {
            left_out: paths::texts(&self.left_out),
            in_home: self.in_home.iter().cloned().collect(),
        })
    }
}

/// The words of `command`, also those inside a quoted command.
fn all_words(command: &str) -> Vec<String> {
    let mut words = shell_words(command);
    words.extend(words.iter().flat_map(|word| shell_words(word)).collect::<Vec<_>>());
    words
}

fn in_home(word: &str) -> Option<PathBuf> {
    let below = HOME.iter().find_map(|home| word.strip_prefix(home))?;
    Some(paths::user_home()?.join(below))
}

fn is_script_in_home(root: &Path, word: &str) -> bool {
    in_home(word).filter(|path| !path.starts_with(root)).is_some_and(|path| {
        path.parent().zip(path.file_name()).is_some_and(|(at, name)| is_script(at, name.as_ref()))
    })
}

/// Every word of a hook's command that could be a path in the project at `root`.
fn named_paths(root: &Path, hook: &Hook) -> Vec<PathBuf> {
    let path = |word: &String| {
        let relative = match word.split_once(VARIABLE) {
            Some((_, rest)) => rest.split_once('/')?.1,
            None => word,
        };
        let path = in_home(relative).unwrap_or_else(|| hook.folder.join(relative));
        let parts = path
            .strip_prefix(root)
            .unwrap_or(&path)
            .components()
            .filter(|part| *part != Component::CurDir);
        let is_plain =
            |part| matches!(part, Component::Normal(name) if !is_generated(name.as_ref()));
        parts.clone().all(is_plain).then(|| parts.collect())
    };
    all_words(&hook.command).iter().filter_map(path).collect()
}

fn shell_words(command: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    let mut characters = command.chars();
    while let Some(character) = characters.next() {
        match (character, quote) {
            (_, Some(open)) if character == open => quote = None,
            ('\'' | '"', None) => quote = Some(character),
            ('\\', None) => word.extend(characters.next()),
            (_, None) if character.is_whitespace() || ";&|<>()`=".contains(character) => {
                words.push(std::mem::take(&mut word));
            }
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

fn is_script(root: &Path, path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    SCRIPT_ENDINGS.iter().any(|known| ending == *known)
        || read(root, path).is_some_and(|it| it.is_executable || it.content.starts_with(b"#!"))
}

fn is_generated(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    GENERATED.contains(&&*name) || name.starts_with(".env") || name.ends_with(".log")
}

/// Those of `files`, and of the files anywhere below `folders`, that git does not ignore.
fn unignored(root: &Path, files: BTreeSet<PathBuf>, folders: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let top = root.to_owned();
    let is_wanted = move |entry: &ignore::DirEntry| {
        let Ok(path) = entry.path().strip_prefix(&top) else { return false };
        files.iter().any(|file| file.starts_with(path))
            || !is_generated(path) && path.ancestors().any(|it| folders.contains(it))
    };
    let mut walker = WalkBuilder::new(root);
    files_of(root, walker.hidden(false).ignore(false).filter_entry(is_wanted))
}

fn in_hooks_folder(root: &Path, folder: &Path) -> Vec<PathBuf> {
    let mut walker = WalkBuilder::new(root.join(folder).join(FOLDER));
    files_of(root, walker.standard_filters(false).filter_entry(|entry| !is_generated(entry.path())))
}

fn files_of(root: &Path, walker: &mut WalkBuilder) -> Vec<PathBuf> {
    let entries = walker.sort_by_file_name(Ord::cmp).build().flatten();
    let files = entries.filter(|entry| entry.path().is_file());
    let paths = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
    // One more than fits, so that the cut is reported.
    paths.take(MAX_FILES + 1).collect()
}

/// Resolves `path`; `None` if it leaves the project. A cloned repository must not reach the user's other files by a symlink.
fn real_path(root: &Path, path: &Path) -> Option<PathBuf> {
    let real = root.join(path).canonicalize().ok().filter(|real| real.is_file())?;
    let inside = real.strip_prefix(root.canonicalize().ok()?).ok()?;
    (!inside.iter().any(|part| is_generated(part.as_ref()))).then(|| inside.to_owned())
}

fn read(root: &Path, path: &Path) -> Option<IncludedFile> {
    let file =
        paths::read_file(&root.join(real_path(root, path)?), path, MAX_FILE_BYTES + 1).ok()?;
    (file.content.len() as u64 <= MAX_FILE_BYTES).then_some(file)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn scripts_come_with_their_neighbours_and_without_secrets() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("repo");
        for file in [
            "../outside.sh",
            ".claude/hooks/lib/a.py",
            ".claude/hooks/__pycache__/a.pyc",
            ".env",
            ".git/HEAD",
            "README.md",
            "keys.json",
            "my tools/guard.sh",
            "my tools/denied.txt",
            "my tools/keys.json",
            "my tools/lib/rules.py",
            "my tools/words.txt",
            "top.py",
        ] {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "").unwrap();
        }
        fs::write(root.join(".gitignore"), "keys.json\n.claude\n").unwrap();
        std::os::unix::fs::symlink("../outside.sh", root.join("link.sh")).unwrap();
        let command = r#""${CLAUDE_PROJECT_DIR:-.}"/my\ tools/guard.sh .env keys.json
            sh -c 'python3 ./top.py;sh link.sh ../outside.sh'"#;
        let plan = format!("hooks.Stop = [{{ command = {command:?} }}]\n[[task]]\nid='a'\nrun='a'");
        let hooks = withy_config::parse_plan(&plan).unwrap().settings().hooks.clone();

        let mut files = HookFiles::default();
        files.add_for(&root, &hooks);
        files.hide(&root, &hooks, |path| path.ends_with("denied.txt") || path.ends_with("top.py"));

        let paths: Vec<_> = files.iter().map(|file| file.path.to_str().unwrap()).collect();
        let expected = [
            ".claude/hooks/lib/a.py",
            "my tools/guard.sh",
            "my tools/lib/rules.py",
            "my tools/words.txt",
            "top.py",
        ];
        assert_eq!(paths, expected);
        assert!(files.warning().unwrap().to_string().starts_with("hooks will not find link.sh:"));
    }
}
