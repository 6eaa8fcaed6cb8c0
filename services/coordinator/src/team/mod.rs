//! What makes a coordinator a team's server: tokens, a ceiling on plans, and secrets of its own.

mod caller;
pub mod payer;
mod secrets;
mod tokens;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use withy_git::{GitError, IncludedFile, RepositoryName};
use withy_run::job::JobInputs;
use withy_run::{Ceiling, Hosting, PlanError, Spec, words};

pub use self::caller::{Caller, Role};
pub use self::tokens::{Account, Change, Grant, Token, Tokens, TokensError};
use crate::Home;
use crate::store::Store;

const CONFIG: &str = "config.toml";
/// A placeholder for the client's checkout, which is not on any of the server's machines.
const NO_CHECKOUT: &str = "/withy-client-checkout";

/// What the server's operator has set.
pub struct Terms {
    /// Holds `config.toml` and `repositories/`. It is read again whenever a run starts or resumes.
    pub config: Option<PathBuf>,
    /// The address of the trace viewer, to which a trace's id is added.
    pub trace_viewer: Option<String>,
    /// The package registries that `setup` may reach.
    pub package_hosts: Vec<String>,
    /// The variables of every run: those for tracing, and those that name packages' mirrors.
    pub environment: BTreeMap<OsString, OsString>,
}

pub struct Team {
    pub tokens: Arc<Tokens>,
    terms: Terms,
    home: Home,
}

#[derive(Debug, thiserror::Error)]
pub enum TeamError {
    #[error(
        "this coordinator is a team's server, and takes no local runs: connect to it with --server"
    )]
    NotHosted,
    #[error("the repository's id does not match its name")]
    WrongId,
    #[error("the base commit has not been sent to the server")]
    NoBase,
    #[error("on a server, hooks take their files from the base, which lacks {0}: commit them")]
    NoHookFiles(String),
    #[error("{}: {}", .0.cause(), .0.remedy())]
    Refused(PlanError),
    /// The cause is for the operator, and may quote their file.
    #[error("the server's config can't be read; its log says why")]
    Config(PlanError),
    #[error("the server's secrets for this repository can't be read: {0}")]
    Secrets(io::Error),
    #[error(transparent)]
    Tokens(#[from] TokensError),
    #[error(transparent)]
    Git(#[from] GitError),
}

impl Team {
    pub fn new(home: Home, terms: Terms, tokens: Arc<Tokens>) -> Self {
        Self { tokens, terms, home }
    }

    /// The server's settings, overridden by those that it has for one repository.
    pub async fn ceiling(&self, repository: Option<&RepositoryName>) -> Result<Ceiling, TeamError> {
        let folders = self
            .terms
            .config
            .clone()
            .into_iter()
            .chain(repository.and_then(|name| self.folder_of(name)));
        let files: Vec<_> = folders.map(|folder| folder.join(CONFIG)).collect();
        let loaded = tokio::task::spawn_blocking(move || withy_config::load_ceiling(&files)).await;
        let mut ceiling = loaded.expect("reading a config does not panic").map_err(|error| {
            tracing::error!(%error, "the config can't be read");
            TeamError::Config(error)
        })?;
        ceiling.settings.sandbox.setup_hosts.clone_from(&self.terms.package_hosts);
        Ok(ceiling)
    }

    /// Turns a client's spec into one that the server runs, with none of the client's paths or programs left in it.
    pub async fn admit(
        &self,
        mut spec: Spec,
        owner: &Caller,
        has_base: bool,
    ) -> Result<Spec, TeamError> {
        let hosting = spec.hosting.as_mut().ok_or(TeamError::NotHosted)?;
        if hosting.name.id(spec.base.is_sha256()) != spec.repository.id {
            return Err(TeamError::WrongId);
        }
        hosting.owner = owner.name.clone();
        hosting.trace_viewer = self.terms.trace_viewer.clone();
        let holdings =
            self.home.sent_store(&spec.repository.id, spec.base.is_sha256()).haves().await?;
        if !has_base && !holdings.commits.contains(&spec.base) {
            return Err(TeamError::NoBase);
        }
        let (plan, warnings) = self
            .ceiling(Some(&hosting.name))
            .await?
            .admit(spec.plan)
            .map_err(TeamError::Refused)?;
        spec.warnings.extend(warnings);
        let repository = &mut spec.repository;
        repository.borrowed.objects = None;
        repository.borrowed.shallow.clear();
        repository.submodules.iter_mut().for_each(|submodule| submodule.borrowed = None);
        repository.checkout = std::mem::take(&mut repository.checkout).portable();
        repository.root = NO_CHECKOUT.into();
        Ok(Spec { plan, ..spec })
    }

    /// Applies the server's current settings to a later run of a series.
    pub async fn admit_again(&self, mut spec: Spec) -> Result<Spec, TeamError> {
        let hosting = spec.hosting.as_ref().ok_or(TeamError::NotHosted)?;
        let ceiling = self.ceiling(Some(&hosting.name)).await?;
        let (plan, mut warnings) = ceiling.admit_again(spec.plan).map_err(TeamError::Refused)?;
        warnings.retain(|warning| !spec.warnings.contains(warning));
        spec.warnings.extend(warnings);
        Ok(Spec { plan, ..spec })
    }

    /// What a run's jobs are given here, in place of a client's environment and files.
    pub async fn job_inputs(&self, spec: &Arc<Spec>) -> Result<JobInputs, TeamError> {
        let hosting = spec.hosting.as_ref().ok_or(TeamError::NotHosted)?;
        let setup_secrets = match self.folder_of(&hosting.name) {
            Some(folder) => {
                secrets::read(&folder.join("secrets")).await.map_err(TeamError::Secrets)?
            }
            None => BTreeMap::new(),
        };
        Ok(JobInputs {
            environment: self.environment(),
            files: Vec::new(),
            hook_files: self.hook_files(spec, hosting).await?,
            setup_secrets,
            is_from_server: true,
        })
    }

    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        Vec::from_iter(self.terms.environment.clone())
    }

    async fn hook_files(
        &self,
        spec: &Arc<Spec>,
        hosting: &Hosting,
    ) -> Result<Vec<IncludedFile>, TeamError> {
        let mut missing: BTreeSet<_> = hosting.hook_paths.iter().cloned().collect();
        let found = Store::new(&self.home, spec.clone())
            .bare
            .read_files(&spec.base, missing.clone())
            .await?;
        found.iter().for_each(|(path, _)| _ = missing.remove(path));
        if !missing.is_empty() {
            return Err(TeamError::NoHookFiles(words::list(missing)));
        }
        Ok(found
            .into_iter()
            .map(|(path, content)| IncludedFile { path, content, is_executable: true })
            .collect())
    }

    /// The repository's config folder. Names are lower-case, but a folder may keep its URL's capitals, so case is ignored.
    fn folder_of(&self, repository: &RepositoryName) -> Option<PathBuf> {
        let top = self.terms.config.as_ref()?.join("repositories");
        Some(repository.as_str().split('/').fold(top, |folder, part| {
            let mut entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            let found =
                entries.find(|entry| entry.file_name().to_string_lossy().to_lowercase() == part);
            found.map_or_else(|| folder.join(part), |entry| entry.path())
        }))
    }
}
