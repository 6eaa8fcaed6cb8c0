//! What this machine gives a run's jobs besides the commit: its environment, included files and hooks' scripts.

mod included;
mod record;

use std::path::PathBuf;

use withy_client::view::Run;
use withy_config::INCLUDE_LIST;
use withy_git::IncludedFile;
use withy_proto::v1;
use withy_run::{Settings, job};

pub(crate) use self::record::LaunchRecord;
use crate::error::{Error, Result};
use crate::hook_files::HookFiles;
use crate::paths;
use crate::repository::Repository;
use crate::trust::{Consent, Trust};

/// A run's inputs from this machine. They can hold keys, so they are never stored, and are gathered again on each resume.
pub struct LocalInputs {
    pub files: Vec<IncludedFile>,
    pub(crate) hook_files: HookFiles,
    is_for_server: bool,
}

impl LocalInputs {
    pub fn without_files(is_for_server: bool) -> Self {
        Self { files: Vec::new(), hook_files: HookFiles::default(), is_for_server }
    }

    pub(crate) async fn to_start(
        repository: &Repository,
        trust: &Trust,
        settings: &Settings,
    ) -> Result<Self> {
        let mut hook_files = trust.scripts.clone();
        if let Some(root) = repository.git.root() {
            let places = repository.places(settings);
            let rules = &settings.permissions.rules;
            hook_files.add_for(root, &settings.hooks);
            hook_files.hide(root, &settings.hooks, |file| rules.hiding(file, &places).is_some());
        }
        let is_for_server = repository.name.is_some();
        let files = if is_for_server {
            Vec::new()
        } else {
            included::files(&repository.git, trust).await?
        };
        Ok(Self { files, hook_files, is_for_server })
    }

    /// Gathers the inputs to resume `run`. Fails if it needs a sandbox that does not work. With no repository, the run must be
    /// one of this machine's.
    pub async fn to_resume(
        repository: Option<&Repository>,
        run: &Run,
        is_trusted: bool,
    ) -> Result<Self> {
        if repository.is_some_and(|it| it.name.is_some()) {
            return Ok(Self::without_files(true));
        }
        let record =
            LaunchRecord::of(&paths::open_home(repository.and_then(|it| it.git.root()))?, run)?;
        if !record.is_sandbox_off {
            withy_sandbox::probe(&paths::program()?).await.map_err(Error::NoSandboxToResume)?;
        }
        match repository {
            Some(repository) => Self::by_record(repository, record, is_trusted).await,
            None if record.hook_files.is_empty() => Ok(Self::without_files(false)),
            None => Err(Error::HooksNeedRepository),
        }
    }

    /// Gathers the inputs for an existing run from its launch record. `is_trusted` is the flag `--trust`.
    pub(crate) async fn by_record(
        repository: &Repository,
        record: LaunchRecord,
        is_trusted: bool,
    ) -> Result<Self> {
        let Repository { git, user, name, .. } = repository;
        let mut inputs = Self::without_files(name.is_some());
        if inputs.is_for_server {
            return Ok(inputs);
        }
        let needs_trust = record.has_project_hooks && !record.hook_files.is_empty();
        // The run has its other settings already, so ask for trust only if there are files to send.
        if is_trusted || needs_trust || git.top().join(INCLUDE_LIST).exists() {
            let trust = Trust::settle(repository, &record.folder, Consent::given(is_trusted))?;
            if needs_trust && !trust.denied.is_empty() {
                return Err(Error::HooksChanged);
            }
            trust.warnings_about(|file| file == INCLUDE_LIST).for_each(|it| user.warn(&it));
            inputs.files = included::files(git, &trust).await?;
        }
        inputs.hook_files.add(git.top(), record.hook_files.into_iter().map(PathBuf::from));
        inputs.hook_files.warning().inspect(|warning| user.warn(warning));
        Ok(inputs)
    }

    /// A server is never sent this process's environment, or any file that git does not have.
    pub fn to_wire(&self) -> Option<v1::Belongings> {
        (!self.is_for_server).then(|| self.with_environment().into())
    }

    pub(crate) fn with_environment(&self) -> job::JobInputs {
        job::JobInputs {
            environment: std::env::vars_os().collect(),
            files: self.files.clone(),
            hook_files: self.hook_files.iter().cloned().collect(),
            ..Default::default()
        }
    }
}
