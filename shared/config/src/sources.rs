//! Where a plan's files are, and what the command line says.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use withy_run::{Budget, Plan, Planning, Price};

use crate::trust::{PROJECT_CONFIG, Privilege};

/// Everything that a plan is made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The plan file. With a goal it is optional, and need not have tasks.
    pub plan: PathBuf,
    pub goal: Option<Goal>,
    /// The plan of the run that a goal continues, whose settings stand in for a plan file's.
    pub earlier: Option<Plan>,
    /// The defaults to use where no file or flag sets a value.
    pub suggestion: Suggestion,
    /// The project's config file, `ROOT/.withy/config.toml`. It need not exist. Claude Code's settings files are
    /// read from ROOT too.
    pub project: Option<PathBuf>,
    /// The folder that the user typed the command in, from ROOT. The settings files down to it apply too.
    pub folder: PathBuf,
    /// The project's [`privileges`](crate::privileges) that the user has agreed to. If its config asks for anything else, it is
    /// not trusted, so a file that changes while the user is being asked gains nothing.
    pub trusted: Vec<Privilege>,
    /// The user's config file. It need not exist.
    pub user: Option<PathBuf>,
    /// The user's home folder: what `~` stands for, and where their `.claude/settings.json` is.
    pub home: Option<PathBuf>,
    /// The folder that the user has moved their `.claude` to.
    pub claude_folder: Option<PathBuf>,
    /// The folder of their organisation's `managed-settings.json`. It need not exist.
    pub managed_folder: Option<PathBuf>,
    /// The package registries and mirrors that a `setup` may reach, in the form of `sandbox.hosts`.
    pub package_hosts: Vec<String>,
    /// The ports of those mirrors that are on this machine's loopback.
    pub package_ports: Vec<u16>,
    /// The folders of the checkout that the user's Python imports from, as `PYTHONPATH` lists them.
    pub python_path: Option<String>,
    /// What the command line says.
    pub flags: Flags,
    /// The model for prompts when nothing else names one.
    pub default_model: Option<String>,
    /// Whether the plan is for a team's server. The user's own sandbox, services, providers, hooks and allow
    /// rules are then left out.
    pub is_for_server: bool,
    /// That server's prices, by `PROVIDER/ID`.
    pub server_prices: BTreeMap<String, Price>,
}

/// What the user wants, for the supervisor to plan.
#[derive(Clone, Debug)]
pub struct Goal {
    pub text: String,
    pub planning: Planning,
}

/// Settings that suit a repository, to judge by its files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suggestion {
    pub check: Option<String>,
    pub setup: Option<String>,
    /// In the form of `sandbox.hosts`.
    pub hosts: Vec<String>,
}

/// The settings of the command line, which beat every file.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The model of every prompt, even one whose task names its own.
    pub model: Option<String>,
    /// The outside agent or the role of the tasks that name none.
    pub agent: Option<String>,
    /// Whether Claude Code and Codex use their own sign-ins.
    pub login: bool,
    /// How many tasks may run at once.
    pub parallel: Option<usize>,
    /// The check. An empty one turns the check off.
    pub check: Option<String>,
    /// Limits that replace those of the run's budget.
    pub budget: Budget,
    /// Whether to turn the sandbox off.
    pub no_sandbox: bool,
    /// Whether requests wait for an answer even if nobody is attached.
    pub wait_for_approvals: bool,
    /// Whether work may land if the only failing tests already fail on the base.
    pub accept_known_failures: bool,
}

impl Sources {
    /// The top of the project's checkout.
    pub(crate) fn root(&self) -> Option<&Path> {
        self.project.as_deref().filter(|path| path.ends_with(PROJECT_CONFIG))?.ancestors().nth(2)
    }

    /// Whether the user has agreed to all that a file asks for.
    pub(crate) fn trusts(&self, asked: &[Privilege]) -> bool {
        asked.iter().all(|it| self.trusted.contains(it))
    }
}
