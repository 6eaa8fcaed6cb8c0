//! The arguments of every command that starts runs, and the request that they add up to.

use std::ffi::OsStr;
use std::path::Path;

use withy_checkout::launch::{Base, Request};
use withy_checkout::{Consent, Repository, Trust};
use withy_config::Flags;
use withy_run::{Approver, Budget, Planning};

use crate::error::{Error, Result};
use crate::terminal::keyboard;

#[derive(Clone, Copy, Default, clap::Args)]
pub struct BudgetFlags {
    /// Pause the run after this many tokens, input plus output [default for a new run: 100 million, for models with no price]
    #[arg(long, value_name = "N", value_parser = Budget::parse_tokens)]
    pub max_tokens: Option<u64>,
    /// Pause the run when it has spent this many US dollars in all [default for a new run: 20]
    #[arg(long, value_name = "USD", value_parser = Budget::parse_usd)]
    pub max_usd: Option<f64>,
}

impl From<BudgetFlags> for Budget {
    fn from(BudgetFlags { max_tokens, max_usd }: BudgetFlags) -> Self {
        Self { max_tokens, max_usd }
    }
}

#[derive(Clone, Default, clap::Args)]
pub struct StartFlags {
    /// The model of every agent: PROVIDER/ID, such as anthropic/ID, or script/FILE
    #[arg(long)]
    pub model: Vec<String>,
    /// The agent for tasks that name none: claude, codex, or another agent or role from `withy agents`
    #[arg(long, value_name = "NAME")]
    pub agent: Vec<String>,
    /// Let Claude Code or Codex use your own sign-in, which its commands can then read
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
    pub include_dirty: bool,
    /// Trust the repository's current settings, hooks and .worktreeinclude
    #[arg(long)]
    pub trust: bool,
    /// Run commands as you, with full access to your files and the network
    #[arg(long)]
    no_sandbox: bool,
    /// Keep requests for approval waiting even when nobody is attached to answer
    #[arg(long)]
    pub wait_for_approvals: bool,
    /// Let work land if the only failing tests already fail on the base
    #[arg(long)]
    pub accept_known_failures: bool,
}

impl StartFlags {
    /// Refuses more `--model` or `--agent` flags than the command has `tries` to use them for.
    pub fn check_count(&self, tries: usize) -> Result<()> {
        let most = self.model.len().max(self.agent.len());
        if most <= tries {
            return Ok(());
        }
        Err(Error::new(format!("--model or --agent is given {most} times"))
            .hint(format!("give it once, or try them all with `withy run --best-of {most}`")))
    }

    /// The flags for the try at `position`. Tries cycle through the given models and agents.
    pub fn of_try(&self, position: usize) -> Self {
        let pick = |all: &[String]| Vec::from_iter(all.iter().cycle().nth(position).cloned());
        Self { model: pick(&self.model), agent: pick(&self.agent), ..self.clone() }
    }

    /// A request that still needs its goal or its plan.
    pub fn request(&self, repository: &Repository) -> Request {
        let flags = Flags {
            model: self.model.first().cloned(),
            agent: self.agent.first().cloned(),
            login: self.login,
            parallel: self.parallel,
            check: self.check.clone(),
            budget: self.budget.into(),
            no_sandbox: self.no_sandbox,
            wait_for_approvals: self.wait_for_approvals,
            accept_known_failures: self.accept_known_failures,
        };
        let base = match &self.base {
            Some(revision) => Base::Revision(revision.clone()),
            None if self.include_dirty => Base::Checkout,
            None => Base::Head,
        };
        Request {
            base,
            consent: Consent::given(self.trust),
            ..Request::new(repository, repository.folder.clone(), flags)
        }
    }

    pub fn for_goal(
        &self,
        repository: &Repository,
        text: String,
        approver: Approver,
    ) -> Result<Request> {
        self.check_count(1)?;
        let mut request = self.request(repository);
        request.set_goal(repository, text, Planning { approver, earlier: None })?;
        Ok(request)
    }

    /// Settles trust now, for a command that starts runs later, when nobody can be asked.
    pub fn settle_trust(&mut self, repository: &Repository) -> Result<()> {
        Trust::settle(repository, &repository.folder, Consent::given(self.trust))?;
        // `--trust` covers the settings as they are now, and not later changes to them.
        self.trust = false;
        keyboard::never_ask();
        Ok(())
    }
}

/// Reads a goal from an argument. Text that looks like a path is refused, so that a mistyped path does not start a paid run.
pub fn goal_text(argument: &OsStr) -> Result<String> {
    let not_text =
        || Error::new("the goal is not UTF-8 text").hint("set your terminal's encoding to UTF-8");
    let text = argument.to_str().ok_or_else(not_text)?.trim();
    let is_word = !text.is_empty() && !text.contains(char::is_whitespace);
    let has_suffix =
        Path::new(text).extension().is_some_and(|suffix| !suffix.is_empty() && suffix.is_ascii());
    let looks_like_path =
        is_word && (text.contains(['/', '\\']) || text.starts_with(['.', '~']) || has_suffix);
    if !looks_like_path && !Path::new(text).exists() {
        return Ok(text.to_owned());
    }
    if text.to_lowercase().ends_with(".toml") {
        return Err(Error::new(format!("`{text}` looks like a plan, but a goal is expected here"))
            .hint("`withy run` takes a plan, and with --dry-run it only checks and shows it"));
    }
    Err(Error::new(format!(
        "`{text}` looks like a path, but is not a plan: a plan's name ends in .toml"
    ))
    .hint(format!("a goal is a sentence, such as \"Do what {text} describes\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_be_a_path_is_refused() {
        for path in
            ["plan.yaml", "plans/export", "./plan", "~/plan", "plan.toml.bak", "src", "Cargo.toml "]
        {
            assert!(goal_text(path.as_ref()).is_err(), "{path}");
        }
        for goal in ["Refactor", "Refactor.", "fix src/main.rs", "ノートをCSVで書き出す。"]
        {
            assert!(goal_text(goal.as_ref()).is_ok(), "{goal}");
        }
    }
}
