//! What a project's jobs would download and build.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use withy_git::{Mirror, Pool};
use withy_run::job::Job;

use crate::WorkerError;

/// Name prefixes of the files that say which packages and toolchains a project needs.
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    "Cargo.", "build.gradle", "bun.lock", "composer.", "go.", "package-lock.json", "package.json",
    "pnpm-lock.yaml", "poetry.lock", "pom.xml", "pyproject.toml", "requirements", "rust-toolchain",
    "setup.cfg", "setup.py", "uv.lock", "yarn.lock",
];

pub struct Needs {
    /// A hash of the manifests and settings, which changes whenever the needs may have.
    pub(super) key: String,
    pub(super) has_manifests: bool,
    /// Whether a warm-up has anything to do.
    pub(super) has_packages: bool,
    /// The check's command, if this is a Cargo or Go project.
    pub(super) build: Option<String>,
    /// Cargo and Go key their builds on the paths of the dependencies' sources. For those projects every job sees its
    /// own slot at one path, where namespaces allow.
    pub has_fixed_path: bool,
}

impl Needs {
    pub async fn of(
        job: &Job,
        mirror: &Mirror,
        pool: &Pool,
        program: &Path,
    ) -> Result<Self, WorkerError> {
        let settings = &job.settings;
        let mut manifests = mirror.base_files()?.near_top();
        manifests.retain(|(name, _)| MANIFESTS.iter().any(|start| name.starts_with(start)));
        let check = settings.check.as_deref().or_else(|| job.task()?.check.as_deref());
        let is_compiled =
            manifests.iter().any(|(name, _)| name == "Cargo.toml" || name == "go.mod");
        let build = check.filter(|_| is_compiled);
        // A grant above the pool shows its real folder, where the job's own links can't be created.
        let shows_pool = |it: &PathBuf| it.canonicalize().is_ok_and(|it| pool.0.starts_with(it));
        let has_fixed_path = is_compiled
            && !settings.sandbox.is_off
            && !settings.sandbox.read.iter().chain(&settings.sandbox.write).any(shows_pool)
            && withy_sandbox::has_namespaces(program).await;

        let mut hasher = DefaultHasher::new();
        (&manifests, &settings.setup, &settings.keep, &job.repository.folder_name)
            .hash(&mut hasher);
        // Hash the plan's check, not the task's: tasks' own checks differ, but mostly need the same dependencies.
        build.map(|_| &settings.check).hash(&mut hasher);
        (settings.sandbox.is_off, has_fixed_path).hash(&mut hasher);
        let has_manifests = !manifests.is_empty();
        Ok(Self {
            key: format!("{:x}", hasher.finish()),
            has_manifests,
            has_packages: build.is_some() || has_manifests && settings.setup.is_some(),
            build: build.map(str::to_owned),
            has_fixed_path,
        })
    }

    /// Whether all that one slot has built is of use in another.
    pub(super) fn is_movable(&self) -> bool {
        self.build.is_none() || self.has_fixed_path
    }
}
