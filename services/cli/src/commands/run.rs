use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use withy_plan::{Flags, Sources};

use super::budget_flags::BudgetFlags;
use crate::error::{Error, Exit, Result};
use crate::launch::{self, Base, Request, Spec};
use crate::repository::Repository;
use crate::trust::Consent;
use crate::view::json;
use crate::{control, places, render, server, terminal};

/// Run a plan's tasks in parallel, and merge those that pass its check into a new branch
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The plan file
    #[arg(value_name = "PLAN.toml")]
    plan: PathBuf,
    /// The model of every prompt: PROVIDER/ID, such as anthropic/ID, or script/FILE
    #[arg(long)]
    model: Option<String>,
    /// How many tasks run at once
    #[arg(long, value_name = "N")]
    parallel: Option<usize>,
    /// The command that must pass before a task lands; "" for none
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    #[command(flatten)]
    budget: BudgetFlags,
    /// The commit to start from [default: HEAD]
    #[arg(long, value_name = "REV")]
    base: Option<String>,
    /// Start from your uncommitted changes, which stay as they are
    #[arg(long, conflicts_with = "base")]
    include_dirty: bool,
    /// Agree to what the repository's settings, hooks and .worktreeinclude ask for now
    #[arg(long)]
    trust: bool,
    /// Let commands run as you, with your files and the network in reach
    #[arg(long)]
    no_sandbox: bool,
    /// Keep requests for approval waiting even when nobody is attached to answer
    #[arg(long)]
    wait_for_approvals: bool,
    /// The result branch, which must not exist yet [default: withy/RUN]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Print the run and exit, while it goes on; `withy attach` watches it
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    /// Validate and show the plan, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy run plan.toml
  withy run plan.toml --dry-run
  withy run plan.toml --max-usd 5
  withy run plan.toml --include-dirty
  withy run plan.toml --base origin/main --branch csv-export --check ./test.sh

Exit codes:
  0    every task merged, or had nothing to change
  1    the run ended, and some task did not land
  2    nothing was started
  3    the run paused, and `withy resume` can finish it
  130  Ctrl-C paused the run";

const HOW_TO_PLAN: &str = r#"write a plan.toml like this one, then type `withy run plan.toml`

    check = "make test"

    [[task]]
    id     = "export"
    prompt = "Let users export their notes as CSV."
"#;

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        check_is_plan(&self.plan)?;
        let repository = Repository::here().await?;
        let checkout = repository.git.root();
        let sources = Sources {
            plan: self.plan,
            flags: Flags {
                model: self.model,
                parallel: self.parallel,
                check: self.check,
                budget: self.budget.into(),
                no_sandbox: self.no_sandbox,
                wait_for_approvals: self.wait_for_approvals,
            },
            default_model: launch::default_model(),
            ..places::sources(checkout)
        };
        let base = match self.base {
            Some(revision) => Base::Revision(revision),
            None if self.include_dirty => Base::Checkout,
            None => Base::Head,
        };
        let consent = Consent { is_given: self.trust, is_dry_run: self.dry_run };
        let request = Request { sources, base, branch: self.branch, consent, ..Request::default() };
        let spec = Spec::prepare(&repository, request).await?;
        if self.dry_run {
            return show_plan(&spec, self.json);
        }
        let home = places::open_home(checkout)?;
        if self.detach {
            return control::show_detached(&spec.detach(&repository, &home).await?, self.json);
        }
        spec.run(&repository, &home, self.json).await?.show(self.json)
    }
}

fn check_is_plan(argument: &Path) -> Result<()> {
    if argument.as_os_str().as_bytes().to_ascii_lowercase().ends_with(b".toml") {
        return Ok(());
    }
    let text = argument.to_string_lossy();
    let cause = if text.contains(char::is_whitespace) && !argument.exists() {
        "this withy runs plans, not goals".to_owned()
    } else {
        format!("`{text}` is not a plan: a plan's name ends in .toml")
    };
    Err(Error::new(cause).hint(HOW_TO_PLAN))
}

fn show_plan(spec: &Spec, as_json: bool) -> Result<Exit> {
    server::warn_of_ceiling();
    for warning in &spec.warnings {
        terminal::warn(warning);
    }
    if as_json {
        terminal::show_json(&json::dry_run(spec))?;
    } else {
        terminal::show(|page| render::plan::render(page, spec))?;
    }
    Ok(Exit::Success)
}

#[cfg(test)]
mod tests {
    use withy_plan::Plan;

    use super::*;

    #[test]
    fn the_plan_in_the_hint_is_valid() {
        let (_, plan) = HOW_TO_PLAN.split_once('\n').unwrap();
        let plan = Plan::parse(&format!("model = 'anthropic/any'\n{plan}")).unwrap();
        assert_eq!(plan.tasks().len(), 1);
    }
}
