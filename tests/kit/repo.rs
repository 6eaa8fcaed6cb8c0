use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::process::{Environment, Process};

/// A folder of the user's, and the user's own git in it.
#[derive(Clone)]
pub struct Repo {
    pub path: PathBuf,
    pub(super) env: Environment,
}

impl Repo {
    /// Runs git with these space-separated arguments, and gives its trimmed output.
    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        self.output(Command::new("git").args(arguments.split(' '))).trim().to_owned()
    }

    /// Runs a script that stops at its first failure, and gives its trimmed output.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.output(Command::new("sh").args(["-ec", script])).trim().to_owned()
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        let path = self.path.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes these files, commits everything, and gives the commit.
    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(file, content)| self.write(file, content));
        self.sh("git add -A; git commit -qm 'Add files'; git rev-parse HEAD")
    }

    pub fn head(&self) -> String {
        self.git("rev-parse HEAD")
    }

    /// A file's exact content at a revision.
    #[track_caller]
    pub fn show(&self, revision: &str, file: &str) -> String {
        self.output(Command::new("git").args(["cat-file", "blob", &format!("{revision}:{file}")]))
    }

    /// The files at a revision, sorted.
    #[track_caller]
    pub fn files(&self, revision: &str) -> Vec<String> {
        let list = self.git(&format!("ls-tree -rz --name-only {revision}"));
        list.split_terminator('\0').map(str::to_owned).collect()
    }

    pub fn refs(&self) -> Vec<String> {
        self.git("for-each-ref --format=%(refname)").lines().map(str::to_owned).collect()
    }

    /// The bytes of every file in the folder, those in `.git` too, by relative path.
    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let relative = |path: &Path| path.strip_prefix(&self.path).unwrap().to_owned();
        contents(&self.path).into_iter().map(|(path, bytes)| (relative(&path), bytes)).collect()
    }

    /// Whether the installed git is this version or later. If not, it says what the test leaves out.
    pub fn has_git(&self, needed: (u32, u32), feature: &str) -> bool {
        let version = self.git("version");
        let mut numbers = version.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok());
        let has_it = numbers.next().zip(numbers.next()) >= Some(needed);
        if !has_it {
            // The test harness hides `eprintln!` from a test that passes.
            let note = format!("Left out, as {version} lacks it: {feature}.\n");
            std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        }
        has_it
    }

    #[track_caller]
    fn output(&self, command: &mut Command) -> String {
        command.current_dir(&self.path).env_clear().envs(&self.env);
        Process::start(command, self.clone()).wait().exits(0).stdout
    }
}

/// The bytes of every file under a folder. A link's bytes are its target.
pub(super) fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            files.extend(contents(&path));
        } else if kind.is_symlink() {
            files.insert(path.clone(), OsString::from(fs::read_link(path).unwrap()).into_vec());
        } else if kind.is_file() {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}
