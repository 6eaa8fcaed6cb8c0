//! What this client brings for a run's jobs, at its start and when it goes on.

use std::path::{Path, PathBuf};

use withy_config::INCLUDE_LIST;
use withy_coordinator::Home;
use withy_git::{IncludedFile, UserRepository};
use withy_policy::Places;
use withy_run::Settings;

use super::memo::Memo;
use super::{included, sandbox};
use crate::error::{Error, Result};
use crate::hook_files::HookFiles;
use crate::repository::Repository;
use crate::trust::{Consent, Trust};
use crate::{places, server, terminal};

/// What this client brings for a run's jobs, besides its environment.
#[derive(Default)]
pub struct Belongings {
    pub files: Vec<IncludedFile>,
    pub hook_files: HookFiles,
}

impl Belongings {
    pub(super) async fn gather(
        git: &UserRepository,
        trust: &Trust,
        settings: &Settings,
    ) -> Result<Self> {
        let mut hook_files = trust.hook_files();
        if let Some(root) = git.root() {
            hook_files.add_for(root, &settings.hooks);
            let places = Places {
                worktree: root.to_owned(),
                checkout: root.to_owned(),
                home: places::user_home(),
                is_sandboxed: !settings.sandbox.is_off,
            };
            let rules = &settings.permissions.rules;
            let is_hidden = |file: &Path| rules.hiding(file, &places).is_some();
            hook_files.hide(root, &settings.hooks, is_hidden);
        }
        let files =
            if server::is_chosen() { Vec::new() } else { included::files(git, trust).await? };
        Ok(Self { files, hook_files })
    }
}

/// The belongings for a check of a run that exists. `trust` is the flag `--trust`. It may ask the user, or warn.
pub async fn belongings(repository: &Repository, home: &Home, trust: bool) -> Result<Belongings> {
    if server::is_chosen() {
        return Ok(Belongings::default());
    }
    gather_again(repository, home, Memo::default(), trust).await
}

/// The belongings for more work on `run`, once it is clear that it can go on. `trust` is the flag `--trust`. It may
/// ask the user, or warn.
pub async fn belongings_to_resume(
    repository: Option<&Repository>,
    run: &str,
    trust: bool,
) -> Result<Belongings> {
    if server::is_chosen() {
        return Ok(Belongings::default());
    }
    let home = places::open_home(repository.and_then(|it| it.git.root()))?;
    let memo = Memo::read(&home, run)?;
    if !memo.is_sandbox_off {
        let hint = "`withy doctor` says more; a new run can go without it, by --no-sandbox";
        sandbox::probe().await.map_err(|error| error.hint(hint))?;
    }
    match repository {
        Some(repository) => gather_again(repository, &home, memo, trust).await,
        None if memo.hook_files.is_empty() => {
            terminal::warn(
                "outside its repository, a run goes on without any files of .worktreeinclude",
            );
            Ok(Belongings::default())
        }
        None => Err(Error::new("the run's hooks need scripts from its repository")
            .hint("go to a folder of that repository")),
    }
}

async fn gather_again(
    repository: &Repository,
    home: &Home,
    memo: Memo,
    is_given: bool,
) -> Result<Belongings> {
    let (git, mut belongings) = (&repository.git, Belongings::default());
    let needs_trust = memo.has_project_hooks && !memo.hook_files.is_empty();
    // The run has its other settings already, so without files to bring there is nothing to ask about.
    if is_given || needs_trust || git.top().join(INCLUDE_LIST).exists() {
        let trust = Trust::settle(
            repository,
            &memo.folder,
            home.path(),
            Consent { is_given, is_dry_run: false },
        )?;
        if needs_trust && !trust.denied().is_empty() {
            return Err(Error::new(
                "the run has this repository's hooks, and their scripts or its settings have changed since you \
                 trusted them",
            )
            .hint("read the changes, then agree with --trust"));
        }
        for (_, warning) in trust.warnings().filter(|(file, _)| *file == INCLUDE_LIST) {
            terminal::warn(&warning);
        }
        belongings.files = included::files(git, &trust).await?;
    }
    belongings.hook_files.add(git.top(), memo.hook_files.into_iter().map(PathBuf::from));
    belongings.hook_files.warning().inspect(|warning| terminal::warn(warning));
    Ok(belongings)
}
