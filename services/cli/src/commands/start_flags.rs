//! The flags of every command that starts runs, and the request that they add up to.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_config::{Flags, Goal, Sources};
use withy_run::{Approver, Planning};

use super::budget_flags::BudgetFlags;
use crate::error::Result;
use crate::launch::goal::{self, Continued};
use crate::launch::{Base, Request, Spec, models};
use crate::repository::Repository;
use crate::terminal::keyboard;
use crate::trust::{Consent, Trust};
use crate::view::Run;
use crate::{places, server};

#[derive(Clone, Default, clap::Args, Serialize, Deserialize)]
#[serde(default)]
pub struct StartFlags {
    /// The model of every agent: PROVIDER/ID, such as anthropic/ID, or script/FILE
    #[arg(long)]
    pub model: Option<String>,
    /// Who does the tasks that name nobody: claude, codex, or another agent or role that `withy agents` lists
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// Let Claude Code or Codex use your own sign-in, which is then within its reach
    #[arg(long)]
    login: bool,
    /// How many tasks run at once
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// The command that must pass before a task lands; "" for none
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    #[command(flatten)]
    pub budget: BudgetFlags,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REV")]
    pub base: Option<String>,
    /// Start from your uncommitted changes, which stay as they are
    #[arg(long, conflicts_with = "base")]
    include_dirty: bool,
    /// Agree to what the repository's settings, hooks and .worktreeinclude ask for now
    #[arg(long)]
    #[serde(skip)]
    pub trust: bool,
    /// Let commands run as you, with your files and the network in reach
    #[arg(long)]
    no_sandbox: bool,
    /// Keep requests for approval waiting even when nobody is attached to answer
    #[arg(long)]
    pub wait_for_approvals: bool,
    /// The folder that they were typed in, where that need not be the present one.
    #[arg(skip)]
    pub folder: Option<PathBuf>,
}

/// A goal as it was typed.
pub struct Wish {
    pub text: String,
    pub approver: Approver,
    /// The run that it is feedback on.
    pub earlier: Option<String>,
    pub may_ask: bool,
}

impl StartFlags {
    pub fn for_plan(&self, repository: &Repository, plan: PathBuf) -> Request {
        let folder = self.folder.as_ref().unwrap_or(&repository.folder).clone();
        let flags = Flags {
            model: self.model.clone(),
            agent: self.agent.clone(),
            login: self.login,
            parallel: self.parallel,
            check: self.check.as_ref().map(|check| goal::typed_in(&folder, check)),
            budget: self.budget.into(),
            no_sandbox: self.no_sandbox,
            wait_for_approvals: self.wait_for_approvals,
        };
        let sources = Sources {
            plan,
            flags,
            folder,
            default_model: models::default_model(),
            is_for_server: server::is_chosen(),
            ..places::sources(repository.git.root())
        };
        let base = match &self.base {
            Some(revision) => Base::Revision(revision.clone()),
            None if self.include_dirty => Base::Checkout,
            None => Base::Head,
        };
        let consent = Consent { is_given: self.trust, is_dry_run: false };
        Request { sources, base, consent, ..Request::default() }
    }

    /// Starts a run for a client that is no terminal, and leaves it to itself.
    pub async fn detach(repository: &Repository, request: Request) -> Result<Run> {
        // Consent is given once, when the command starts: later settings have not been seen.
        let spec =
            Spec::prepare(repository, Request { consent: Consent::default(), ..request }).await?;
        spec.detach(repository, &places::open_home(repository.git.root())?).await
    }

    /// Settles trust now, for a command that starts runs later, when nobody can be asked.
    pub fn settle_trust(&self, repository: &Repository) -> Result<()> {
        let consent = Consent { is_given: self.trust, is_dry_run: false };
        Trust::settle(
            repository,
            &repository.folder,
            &places::home_path(repository.git.root())?,
            consent,
        )?;
        keyboard::never_ask();
        Ok(())
    }

    pub async fn for_goal(&self, repository: &Repository, wish: Wish) -> Result<Request> {
        let mut request = self.for_plan(repository, PathBuf::new());
        let mut planning = Planning { approver: wish.approver, earlier: None };
        if let Some(name) = &wish.earlier {
            let Continued { head, plan, refs, is_exposed, earlier } =
                Continued::find(name, repository).await?;
            (request.base, request.refs) = (Base::Revision(head.to_string()), refs);
            request.is_exposed = is_exposed;
            if request.sources.folder.as_os_str().is_empty() {
                request.sources.folder.clone_from(&plan.settings().folder);
            }
            (request.sources.earlier, planning.earlier) = (Some(plan), Some(earlier));
        }
        request.sources.suggestion = goal::suggest(&request.sources, wish.may_ask)?;
        request.may_ask = wish.may_ask;
        request.sources.goal = Some(Goal { text: wish.text, planning });
        Ok(request)
    }
}
