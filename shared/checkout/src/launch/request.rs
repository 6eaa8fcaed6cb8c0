//! What a run is asked to do, and what it starts from.

use std::path::{Path, PathBuf};

use withy_client::words;
use withy_config::{Flags, Goal, Sources, Suggestion};
use withy_git::Refs;
use withy_run::{Approver, Change, Planning};

use crate::error::Result;
use crate::repository::Repository;
use crate::trust::Consent;
use crate::user::{Notice, Question};
use crate::{detect, models};

#[derive(Clone, Default)]
pub struct Request {
    /// The id of the run, for a caller that must find it again after a crash.
    pub id: Option<String>,
    pub change: Change,
    pub sources: Sources,
    pub base: Base,
    /// The refs of the run that this one continues, which its jobs get too.
    pub refs: Option<Refs>,
    /// Whether an agent of that run has read outside content.
    pub is_exposed: bool,
    pub branch: Option<String>,
    pub consent: Consent,
    /// Whether to go on without the sandbox if it does not work. Only the demo's own script may.
    pub is_sandbox_optional: bool,
    /// Whether a person is there to be offered an outside agent, or a check.
    pub may_ask: bool,
    /// Whether the caller will await [`super::Spec::warn_of_edits`], so that a large checkout need not be searched first.
    pub may_warn_late: bool,
}

/// What a run starts from.
#[derive(Clone, Default, PartialEq, Eq)]
pub enum Base {
    #[default]
    Head,
    Revision(String),
    /// HEAD with the user's uncommitted edits.
    Checkout,
}

impl Request {
    /// A request with the settings that apply in `folder`, where the flags' check also runs. It still needs a goal or a plan.
    pub fn new(repository: &Repository, folder: PathBuf, mut flags: Flags) -> Self {
        flags.check = flags.check.map(|check| command_in(&folder, &check));
        let sources = Sources {
            flags,
            folder,
            default_model: models::default_model(),
            is_for_server: repository.name.is_some(),
            ..repository.sources()
        };
        Self { sources, ..Self::default() }
    }

    /// This request with other `flags`, starting from the same commit as `first`.
    pub fn again(&self, flags: Flags, first: &super::Spec) -> Self {
        let sources = Sources { flags, ..self.sources.clone() };
        Self {
            sources,
            base: Base::Revision(first.base.to_string()),
            refs: Some(first.profile.refs.clone()),
            ..self.clone()
        }
    }

    pub fn set_goal(
        &mut self,
        repository: &Repository,
        text: String,
        planning: Planning,
    ) -> Result<()> {
        self.suggest(repository, self.may_ask && planning.approver != Approver::Advance)?;
        self.sources.goal = Some(Goal { text, planning });
        Ok(())
    }

    /// Gives a project that has no config and no check the commands that `init` would write.
    pub fn suggest(&mut self, repository: &Repository, may_ask: bool) -> Result<()> {
        let sources = &mut self.sources;
        let has_settings = sources.project.as_deref().is_none_or(Path::exists)
            || sources.flags.check.is_some()
            || sources.earlier.is_some();
        if has_settings {
            return Ok(());
        }
        let Some(mut found) = detect_check(repository.git.top(), &sources.folder) else {
            return Ok(());
        };
        if withy_config::load_settings(sources)?.check.is_some() {
            return Ok(());
        }
        // Hosts are opened only if a person agrees to them.
        if !may_ask || sources.is_for_server {
            found.hosts.clear();
        }
        if !may_ask {
            repository.user.tell(Notice::UsingSuggestion(&found));
        }
        if !may_ask || repository.user.agrees(Question::UseSuggestion(&found)) {
            sources.suggestion = found;
        }
        Ok(())
    }
}

/// Rewrites a command that was typed in `folder`, so that it can be run from the top of the checkout.
pub fn command_in(folder: &Path, command: &str) -> String {
    let folder = folder.to_string_lossy();
    if folder.is_empty() || command.trim().is_empty() {
        return command.to_owned();
    }
    format!("cd ./{}; {command}", words::shell_word(&folder))
}

/// The commands of the project at `root` if it has a check, or else of the one in `folder`.
fn detect_check(root: &Path, folder: &Path) -> Option<Suggestion> {
    let at_top = detect::suggestion(root);
    if at_top.check.is_some() {
        return Some(at_top);
    }
    let Suggestion { setup, check, hosts } = detect::suggestion(&root.join(folder));
    let check = Some(command_in(folder, &check?));
    Some(Suggestion { setup: setup.map(|setup| command_in(folder, &setup)), check, hosts })
}
