//! Makes a new seed from what a job of the base has left in its slot.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use withy_system::Trash;

use super::copy::{Files, Transfer};
use super::for_checks::MARK;
use super::{
    CACHES, IdOf, LOCK, OUTPUTS, RECORD, Record, SEED, Seed, TARGETS, cargo, entries, folders,
    is_real_folder, numbered,
};
use crate::grants::caches::{COMPILED, DOWNLOADS, PRE_COMMIT};
use crate::grants::cargo::TARGET;
use crate::grants::private;

const MAX_KEYS: usize = 8;
/// What checks often write, and no build reads as a source.
const NO_SOURCES: &[&str] =
    &["Cargo.lock", "__pycache__", ".coverage", ".mypy_cache", ".pytest_cache", ".ruff_cache"];

/// A slot in which the base has been set up or checked, and nothing runs any more. Its lists hold paths in the worktree.
pub struct Filled {
    pub key: String,
    pub commit: String,
    pub slot: PathBuf,
    pub worktree: PathBuf,
    /// What the job's commands have added or changed. A new folder is one entry.
    pub written: Vec<PathBuf>,
    /// The folders in `written` that tasks keep.
    pub kept: Vec<PathBuf>,
    /// Whether the commands succeeded. If not, they may have left a partial install.
    pub is_complete: bool,
}

impl Seed {
    /// Replaces the seed of `filled.slot`, a slot that was restored from this seed.
    pub fn renew(self, filled: &Filled, id_of: IdOf<'_>) -> io::Result<()> {
        let draft = filled.slot.join("seed.new");
        private::remove(&draft)?;
        let renewed = self.fill(&draft, filled, id_of).and_then(|()| replace(&filled.slot, &draft));
        renewed.and(private::remove(&draft))
    }

    fn fill(self, draft: &Path, filled: &Filled, id_of: IdOf<'_>) -> io::Result<()> {
        let Filled { slot, worktree, .. } = filled;
        let caches = slot.join(CACHES);
        private::folder(draft, Path::new(""))?;
        let take = |from: &Path, to: &Path| {
            private::folder(draft, to.parent().expect("it is in the seed"))?;
            fs::rename(from, draft.join(to)).map(|()| draft.join(to))
        };
        let names = DOWNLOADS.iter().chain(COMPILED).chain([&PRE_COMMIT]);
        for name in names.filter(|name| is_real_folder(&caches.join(name))) {
            take(&caches.join(name), &Path::new(CACHES).join(name))?;
        }
        drop_own_packages(&draft.join(CACHES))?;

        let (targets, outputs) = (filled.targets(), filled.outputs());
        for (stored, place) in numbered(OUTPUTS.into(), &outputs) {
            let folder = worktree.join(place);
            if targets.contains(place) {
                cargo::drop_incremental(&folder)?;
                let links = Transfer { from: slot, to: slot, files: Files::Linked, since: None };
                links.make_like(&folder, &draft.join(stored))?;
            } else {
                take(&folder, &stored)?;
            }
        }
        let places = numbered(TARGETS.into(), &targets).map(|(to, from)| (to, worktree.join(from)));
        let shared = (Path::new(CACHES).join(TARGET), caches.join(TARGET));
        let mut vendored = Vec::new();
        for (to, from) in places.chain([shared]).filter(|(_, from)| is_real_folder(from)) {
            vendored.extend(cargo::keep_dependencies(&take(&from, &to)?, worktree, id_of)?);
        }

        let older = self.record.keys.into_iter().filter(|(known, _)| *known != filled.key);
        let keys = [(filled.key.clone(), SystemTime::now())].into_iter().chain(older);
        let record = Record {
            keys: keys.take(MAX_KEYS).collect(),
            line_began: self.record.line_began.or(Some(SystemTime::now())),
            commit: filled.commit.clone(),
            targets,
            outputs,
            kept: filled.kept.clone(),
            vendored,
        };
        fs::write(draft.join(RECORD), serde_json::to_vec(&record)?)
    }
}

impl Filled {
    fn targets(&self) -> Vec<PathBuf> {
        let is_target = |it: &&PathBuf| self.is_folder(it) && cargo::is_build_folder(&self.at(it));
        self.written.iter().filter(is_target).cloned().collect()
    }

    /// The kept folders that are known to work in another slot.
    fn outputs(&self) -> Vec<PathBuf> {
        let is_movable = |folder: &&PathBuf| {
            let is_install =
                folder.ends_with("node_modules") || self.at(folder).join("pyvenv.cfg").is_file();
            is_install && self.is_complete
                || self.targets().contains(folder)
                    && cargo::has_only_builds(&self.at(folder))
                    && !self.may_have_generated_sources()
        };
        self.kept.iter().filter(|it| self.is_folder(it)).filter(is_movable).cloned().collect()
    }

    /// Whether the job wrote outside the kept folders. If so, its builds can't be reused: a build script that generated sources
    /// would not run again for a task, which would lack them, and the check may have changed the sources it built.
    fn may_have_generated_sources(&self) -> bool {
        self.written.iter().filter(|path| !self.kept.contains(path)).any(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            !NO_SOURCES.contains(&&*name)
        })
    }

    fn at(&self, path: &Path) -> PathBuf {
        self.worktree.join(path)
    }

    fn is_folder(&self, path: &Path) -> bool {
        is_real_folder(&self.at(path))
    }
}

fn replace(slot: &Path, draft: &Path) -> io::Result<()> {
    let (seed, old) = (slot.join(SEED), slot.join("seed.old"));
    private::remove(&old)?;
    let lock = File::create(slot.with_file_name(LOCK))?;
    lock.lock()?;
    if seed.exists() {
        fs::rename(&seed, &old)?;
    }
    fs::rename(draft, seed)?;
    lock.unlock()?;
    // Reuse the old seed's folders as the slot's caches, so that the next check has only the differences to restore.
    for name in [CACHES, TARGETS].into_iter().filter(|name| old.join(name).exists()) {
        private::remove(&slot.join(name))?;
        fs::rename(old.join(name), slot.join(name))?;
    }
    fs::write(slot.join(MARK), "restored")?;
    Trash::of(slot).take(&old).or_else(|_| private::remove(&old))
}

/// uv and Maven cache the project's own packages too, by their paths and names.
fn drop_own_packages(caches: &Path) -> io::Result<()> {
    for bucket in folders(&caches.join("uv")) {
        ["editable", "path"].iter().try_for_each(|name| private::remove(&bucket.join(name)))?;
    }
    let mut unvisited = folders(&caches.join("maven"));
    while let Some(folder) = unvisited.pop() {
        if folder.join("maven-metadata-local.xml").exists() {
            private::remove(&folder)?;
        }
        unvisited.extend(folders(&folder));
        // These record a download that failed, which Maven would not try again for a day.
        let failures =
            entries(&folder).filter(|it| it.extension().is_some_and(|it| it == "lastUpdated"));
        Vec::from_iter(failures).iter().try_for_each(|failure| private::remove(failure))?;
    }
    Ok(())
}
