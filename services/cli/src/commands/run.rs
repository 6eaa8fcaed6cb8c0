use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use withy_run::Approver;

use super::start_flags::{StartFlags, Wish};
use crate::error::{Error, Exit, Result};
use crate::follow::is_interactive;
use crate::launch::{Request, Spec, goal};
use crate::repository::Repository;
use crate::view::json;
use crate::{control, places, render, server, terminal};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What you want, as a sentence in quotes, or a plan file whose name ends in .toml
    #[arg(value_name = "GOAL|PLAN.toml")]
    work: OsString,
    /// Accept the supervisor's plan unseen
    #[arg(long, short)]
    yes: bool,
    /// Start from this run's head, report and settings, and take the goal as feedback on it
    #[arg(long = "continue", value_name = "RUN", conflicts_with_all = ["base", "include_dirty"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    earlier: Option<String>,
    #[command(flatten)]
    start: StartFlags,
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
  withy run \"let users export their notes as CSV\"
  withy run \"move to the new logger\" --yes --max-usd 5
  withy run --continue last \"quote the commas too\"
  withy run plan.toml --dry-run
  withy run plan.toml --base origin/main --branch csv-export --check ./test.sh

Exit codes:
  0    every task merged, or had nothing to change
  1    the run ended, and some task did not land
  2    nothing was started
  3    the run paused, or its plan waits to be accepted: `withy resume` can finish it
  130  Ctrl-C paused the run";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let goal = self.goal()?;
        let repository = Repository::here().await?;
        let mut request = match goal {
            Some(text) => self.start.for_goal(&repository, self.wish(text)).await?,
            None => self.start.for_plan(&repository, self.work.into()),
        };
        request.consent.is_dry_run = self.dry_run;
        request.may_ask = is_interactive(self.json) && !self.dry_run;
        let spec = Spec::prepare(&repository, Request { branch: self.branch, ..request }).await?;
        if self.dry_run {
            return show_plan(&spec, self.json);
        }
        let home = places::open_home(repository.git.root())?;
        if self.detach {
            return control::show_detached(&spec.detach(&repository, &home).await?, self.json);
        }
        spec.run(&repository, &home, self.json).await?.show(self.json)
    }

    /// Gives nothing for a plan file.
    fn goal(&self) -> Result<Option<String>> {
        let is_plan = self.work.as_bytes().to_ascii_lowercase().ends_with(b".toml");
        if is_plan && self.earlier.is_none() {
            if self.work.as_bytes().contains(&b' ') && !Path::new(&self.work).exists() {
                return Err(Error::new(format!("there is no plan `{}`", self.work.display()))
                    .hint("check its path; if that is a goal, end it with a full stop"));
            }
            return Ok(None);
        }
        if is_plan && Path::new(&self.work).exists() {
            return Err(Error::new("--continue takes feedback, not a plan")
                .hint("to run a plan on a run's result, give its branch as --base"));
        }
        goal::text(&self.work).map(Some)
    }

    fn wish(&self, text: String) -> Wish {
        Wish {
            text,
            approver: if self.yes { Approver::Advance } else { Approver::Person },
            earlier: self.earlier.clone(),
            may_ask: is_interactive(self.json) && !self.yes && !self.dry_run,
        }
    }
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
