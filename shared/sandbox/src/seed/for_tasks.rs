//! Gives a task all that the base has downloaded, installed and built. That is safe, as its worktree never decides what lands.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::copy::{Changed, Files, Transfer, changed_at};
use super::for_checks::expire_go_tests;
use super::{CACHES, IdOf, OUTPUTS, Seed, TARGETS, cargo, is_real_folder, numbered};
use crate::grants::caches::{COMPILED, DOWNLOADS};
use crate::grants::cargo::TARGET;
use crate::grants::private;

const SEEDED: &str = "seeded";

/// A task's worktree, in which no command has run yet.
pub struct Recipient {
    pub slot: PathBuf,
    pub worktree: PathBuf,
    /// The folders that an earlier job has left in it, which may be replaced.
    pub kept: Vec<PathBuf>,
    /// Whether its commands will find their own files at the paths where the seed was built.
    pub has_fixed_path: bool,
}

/// The record of what a task's slot was given from a seed.
#[derive(Serialize, Deserialize)]
pub struct Given {
    /// When that seed was filled.
    seed: Option<SystemTime>,
    pub needs_fixed_path: bool,
    copies: Vec<PathBuf>,
}

/// The last time that a slot was given a seed.
#[derive(Clone, Copy)]
struct Earlier {
    since: Option<Changed>,
    is_same_seed: bool,
}

impl Given {
    pub fn to(slot: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(slot.join(SEEDED)).ok()?).ok()
    }

    /// Removes the copies, and whatever tasks have added to them.
    pub fn withdraw(&self, from: &Recipient) -> io::Result<()> {
        let is_removable = |copy: &&PathBuf| match copy.strip_prefix(&from.worktree) {
            Ok(folder) => from.has_room_for(&folder.to_owned()),
            Err(_) => copy.parent().is_some_and(is_real_folder),
        };
        self.copies.iter().filter(is_removable).try_for_each(|copy| private::remove(copy))?;
        private::remove(&from.slot.join(SEEDED))
    }
}

impl Seed {
    /// Copies the seed to a task's slot, undoing what earlier tasks changed in the copies. `differing` are the files in which the
    /// worktree differs from the seed's commit. A partial cache is worse than none, so every copy is removed unless copying
    /// succeeds and `is_intact` holds afterwards.
    pub fn give(
        &self,
        to: &Recipient,
        differing: &[PathBuf],
        id_of: IdOf<'_>,
        is_intact: impl Fn() -> bool,
    ) -> io::Result<()> {
        let record = to.slot.join(SEEDED);
        let earlier = Earlier {
            since: changed_at(&record),
            is_same_seed: Given::to(&to.slot).is_some_and(|it| it.seed == self.filled_at()),
        };
        private::remove(&record)?;
        let mut copies = Vec::new();
        match self.copy_all(to, differing, id_of, earlier, &mut copies) {
            Ok(()) if is_intact() => {
                let given =
                    Given { seed: self.filled_at(), needs_fixed_path: to.has_fixed_path, copies };
                fs::write(record, serde_json::to_vec(&given)?)
            }
            copied => copies.iter().try_for_each(|copy| private::remove(copy)).and(copied),
        }
    }

    fn copy_all(
        &self,
        to: &Recipient,
        differing: &[PathBuf],
        id_of: IdOf<'_>,
        earlier: Earlier,
        copies: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let mut copy = |original: &Path, place: PathBuf, files| {
            copies.push(place.clone());
            // A dated copy's mtime doesn't show which seed it came from.
            let is_comparable = earlier.is_same_seed || !matches!(files, Files::Dated(_));
            let since = earlier.since.filter(|_| is_comparable);
            Transfer { from: &self.slot, to: &to.slot, files, since }.make_like(original, &place)
        };
        let has_builds = to.has_fixed_path && self.has_same_vendored(id_of);
        if to.has_fixed_path && !has_builds {
            // Cargo would take an earlier build of a vendored package for this task's version of it.
            private::remove(&to.slot.join(CACHES).join(TARGET))?;
            let places = self.record.targets.iter().filter(|place| to.has_room_for(place));
            places.map(|it| to.worktree.join(it)).try_for_each(|it| private::remove(&it))?;
        }
        for name in DOWNLOADS.iter().chain(COMPILED).chain(has_builds.then_some(&TARGET)) {
            let original = self.part(CACHES).join(name);
            if original.exists() {
                let place = private::folder(&to.slot.join(CACHES), Path::new(name))?;
                copy(&original, place, Files::Copied)?;
            }
        }
        expire_go_tests(&to.slot)?;

        // Dating the builds now makes Cargo treat every source file as up to date, except those touched afterwards.
        let as_just_built = Files::Dated(SystemTime::now());
        let touched = to.to_touch(differing);
        let mut built = Vec::new();
        for (original, place) in numbered(self.part(OUTPUTS), &self.record.outputs) {
            if !to.has_room_for(place) {
                continue;
            }
            if !cargo::is_build_folder(&original) {
                copy(&original, to.worktree.join(place), Files::Relocated)?;
            } else if has_builds && touched.is_some() {
                copy(&original, to.worktree.join(place), as_just_built)?;
                built.push(place);
            }
        }
        for (original, place) in numbered(self.part(TARGETS), &self.record.targets) {
            let is_kept = self.record.kept.contains(place);
            if has_builds && is_kept && !built.contains(&place) && to.has_room_for(place) {
                copy(&original, to.worktree.join(place), Files::Copied)?;
            }
        }
        if built.is_empty() {
            return Ok(());
        }
        touched
            .iter()
            .flatten()
            .try_for_each(|path| File::open(path)?.set_modified(SystemTime::now()))
    }
}

impl Recipient {
    fn has_room_for(&self, folder: &PathBuf) -> bool {
        let place = self.worktree.join(folder);
        place.parent().is_some_and(is_real_folder)
            && (place.symlink_metadata().is_err() || self.kept.contains(folder))
    }

    /// The paths to touch so that Cargo rebuilds: each differing file, or its folder if it is gone. `None` if a symlink or a
    /// submodule differs, since no mtime would show that.
    fn to_touch(&self, differing: &[PathBuf]) -> Option<Vec<PathBuf>> {
        let touched = |file: &PathBuf| {
            let path = self.worktree.join(file);
            let found = path.ancestors().find(|it| it.symlink_metadata().is_ok())?;
            let is_plain = found.canonicalize().ok()? == found && (found != path || path.is_file());
            is_plain.then(|| found.to_owned())
        };
        differing.iter().map(touched).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seed::{Record, SEED};

    #[test]
    fn a_task_with_other_vendored_packages_gets_no_builds_and_keeps_none() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| folder.path().canonicalize().unwrap().join(name);
        let stored = at("check-0").join(SEED).join(TARGETS).join("0");
        fs::create_dir_all(&stored).unwrap();
        fs::write(stored.join("library"), "").unwrap();
        fs::create_dir_all(at("task-0/tree")).unwrap();
        let targets = vec![PathBuf::from("target")];
        let record = Record {
            commit: "base".to_owned(),
            targets: targets.clone(),
            kept: targets.clone(),
            vendored: vec![("vendor".into(), "same".to_owned())],
            ..Record::default()
        };
        let seed = Seed { slot: at("check-0"), record };
        let (slot, worktree) = (at("task-0"), at("task-0/tree"));
        let task = Recipient { slot, worktree, kept: targets, has_fixed_path: true };

        let has_builds = ["same", "other"].map(|id| {
            seed.give(&task, &[], &|_| Some(id.to_owned()), || true).unwrap();
            at("task-0/tree/target/library").exists()
        });

        assert_eq!(has_builds, [true, false]);
    }
}
