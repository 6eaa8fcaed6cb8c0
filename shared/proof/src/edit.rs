//! One change to a test, or to a script or a setting of the check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use withy_git::{
    Bare, ChangeKind, Changes, CommitFiles, FileChange, GitError, ObjectId, Replacement,
};

use crate::mixed::Mixed;
use crate::paths;
use crate::source::Source;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Test,
    Check,
}

/// A file's text in one commit. For a mixed file, only the part that is tests or settings.
pub struct Form {
    pub commit: ObjectId,
    /// `None` if the file, or that part of it, does not exist.
    pub text: Option<String>,
    pub source: Source,
}

pub struct Edit {
    pub path: PathBuf,
    pub role: Role,
    mixed: Option<Mixed>,
    pub old: Form,
    pub new: Form,
}

impl Form {
    fn new(commit: &ObjectId, text: Option<String>) -> Self {
        let source = Source::new(text.as_deref().unwrap_or_default());
        Self { commit: commit.clone(), text, source }
    }
}

impl Edit {
    /// The changes in `files` that touch tests or the check. `scripts` are the files that the checks run. It blocks.
    pub fn all(
        bare: &Bare,
        Changes { start, commit }: &Changes,
        files: &[FileChange],
        scripts: &BTreeSet<PathBuf>,
    ) -> Result<Vec<Self>, GitError> {
        let files =
            Vec::from_iter(files.iter().filter_map(|it| Some((it, role(&it.path, scripts)?))));
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let (before, after) = (bare.files(start)?, bare.files(commit)?);
        let edit = |(FileChange { path, kind, .. }, role): (&FileChange, Role)| {
            let mixed = Mixed::of(path);
            let form = |commit: &ObjectId, files, lacking| {
                let text = (*kind != lacking).then(|| read(files, path).unwrap_or_default());
                let part = |text: String| match mixed {
                    Some(mixed) => Some(mixed.part(&text)).filter(|part| !part.is_empty()),
                    None => Some(text),
                };
                Form::new(commit, text.and_then(part))
            };
            let old = form(start, &before, ChangeKind::Added);
            let new = form(commit, &after, ChangeKind::Deleted);
            (mixed.is_none() || old.text != new.text).then(|| Self {
                path: path.clone(),
                role,
                mixed,
                old,
                new,
            })
        };
        Ok(files.into_iter().filter_map(edit).collect())
    }

    /// This edit reverted: both `old` and `new` are the file as it was before.
    pub fn undone(&self) -> Self {
        let old = || Form::new(&self.old.commit, self.old.text.clone());
        Self { path: self.path.clone(), role: self.role, mixed: self.mixed, old: old(), new: old() }
    }

    /// Whether the edit only adds, and so can't change what the old tests demand (unless it tampers with them as they run).
    pub fn is_addition(&self) -> bool {
        match (&self.old.text, &self.new.text) {
            (None, _) if self.role == Role::Test => !paths::is_hook(&self.path),
            (None, _) => self.mixed.is_none() && !paths::is_setting(&self.path),
            (old, new) if old == new || new.is_none() => false,
            _ => self.role == Role::Test && self.new.source.only_adds_to(&self.old.source),
        }
    }

    /// How many times each line was added, or removed. It stays the same when the work is merged with other work.
    pub fn lines(&self) -> BTreeMap<&str, i64> {
        let mut counts = BTreeMap::new();
        for (form, sign) in [(&self.old, -1), (&self.new, 1)] {
            for line in form.text.iter().flat_map(|text| text.lines().chain([""])) {
                *counts.entry(line).or_default() += sign;
            }
        }
        counts.retain(|_, count| *count != 0);
        counts
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        match self.old.text == other.old.text {
            true => self.new.text == other.new.text,
            false => self.lines() == other.lines(),
        }
    }

    /// The replacement that gives the file this `form` in `onto`. `None` for part of a mixed file that `onto` lacks.
    pub fn replacement(&self, form: &Form, onto: &CommitFiles) -> Option<(PathBuf, Replacement)> {
        let replacement = match self.mixed {
            Some(mixed) => {
                let part = form.text.as_deref().unwrap_or_default();
                Replacement::Text(mixed.graft(&read(onto, &self.path)?, part))
            }
            None => Replacement::From(form.commit.clone()),
        };
        Some((self.path.clone(), replacement))
    }
}

fn role(path: &Path, scripts: &BTreeSet<PathBuf>) -> Option<Role> {
    // `python3 test_a.py` runs a test, and `sh test.sh` a script of the check.
    let is_script = scripts.contains(path) && path.extension().is_none_or(|it| it == "sh");
    match Mixed::of(path) {
        Some(Mixed::Rust) => Some(Role::Test),
        Some(_) => Some(Role::Check),
        None if paths::is_named_as_test(path) && !is_script => Some(Role::Test),
        None if scripts.contains(path) || paths::is_setting(path) => Some(Role::Check),
        None => paths::is_test(path).then_some(Role::Test),
    }
}

pub fn read(files: &CommitFiles, path: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&files.read(path).ok()??.1).into_owned())
}
