use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::builder::NonEmptyStringValueParser;
use futures::FutureExt;
use withy_checkout::Repository;
use withy_checkout::launch::{Request, Spec};
use withy_run::{Approver, Planning};

use crate::error::{Error, Exit, Result};
use crate::flags::StartFlags;
use crate::follow::is_interactive;
use crate::goal::{Goal, GoalFile};
use crate::lookup::{self, Found};
use crate::view::json;
use crate::{client, control, loops, render, start, terminal};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A goal in quotes, an issue's URL, - for standard input, or a plan file ending in .toml
    #[arg(
        value_name = "GOAL|PLAN.toml",
        required_unless_present = "goal_file",
        conflicts_with = "goal_file"
    )]
    work: Option<OsString>,
    #[command(flatten)]
    file: GoalFile,
    /// Accept the supervisor's plan without asking
    #[arg(long, short)]
    yes: bool,
    /// Continue from this run's branch with its settings, treating the goal as feedback on it
    #[arg(long = "continue", value_name = "RUN", conflicts_with_all = ["base", "include_dirty"])]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    earlier: Option<String>,
    #[command(flatten)]
    start: StartFlags,
    /// The result branch, which must not exist yet [default: withy/RUN]
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// Try the goal this many times under one budget, and keep the best; --model and --agent may then be repeated
    #[arg(long, value_name = "N", conflicts_with_all = ["branch", "dry_run"])]
    #[arg(value_parser = clap::value_parser!(u32).range(2..=i64::from(withy_run::plan::MAX_TRIES)))]
    best_of: Option<u32>,
    /// Push the result, and open or update its pull request
    #[arg(long, conflicts_with_all = ["best_of", "detach", "dry_run", "include_dirty"])]
    pr: bool,
    /// Start the run in the background; `withy attach` watches it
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
  withy run https://github.com/acme/shop/issues/412 --yes --pr
  withy run --continue last \"quote the commas too\"
  withy run \"speed up the search\" --best-of 2 --agent claude --agent codex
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
        self.start.check_count(self.best_of.unwrap_or(1) as usize)?;
        let goal = self.goal()?;
        let repository = lookup::repository().await?;
        if let Some(count) = self.best_of {
            let mut specs: Vec<Spec> = Vec::new();
            let mut first: Option<Request> = None;
            for position in 0..count as usize {
                let flags = self.start.of_try(position);
                let request = match &first {
                    Some(first) => first.again(flags.request(&repository).sources.flags, &specs[0]),
                    None => self.request(&repository, &flags, goal.clone()).await?,
                };
                first.get_or_insert_with(|| request.clone());
                specs.push(start::prepare(&repository, request).await?);
            }
            return loops::contest::start(repository, specs, self.detach, self.json).await;
        }
        let request = self.request(&repository, &self.start, goal).await?;
        if self.detach {
            return control::show_detached(&start::detach(&repository, request).await?, self.json);
        }
        let consent = request.consent;
        let may_warn_late = !self.dry_run && !self.pr;
        let spec = start::prepare(&repository, Request { may_warn_late, ..request }).await?;
        if self.dry_run {
            return show_plan(&spec, self.json).map(Exit::from);
        }
        if self.pr {
            return super::pr::run_and_publish(&repository, &spec, consent, self.json).await;
        }
        let run = start::run(&repository, &spec, self.json);
        tokio::try_join!(run, spec.warn_of_edits(&repository).map(Ok))?.0.show(self.json)
    }

    async fn request(
        &self,
        repository: &Repository,
        flags: &StartFlags,
        goal: Option<Goal>,
    ) -> Result<Request> {
        let may_ask = is_interactive(self.json) && !self.dry_run;
        let mut request =
            Request { branch: self.branch.clone(), may_ask, ..flags.request(repository) };
        request.consent.is_dry_run = self.dry_run;
        let approver = if self.yes { Approver::Advance } else { Approver::Person };
        let mut planning = Planning { approver, earlier: None };
        if let Some(name) = &self.earlier {
            let Found { client, run, .. } = lookup::find(name).await?;
            let pushed = match crate::forge::catch_up(&client, repository, &run, request.consent)
                .await
            {
                Err(error) if !self.pr => {
                    terminal::warn(
                        error
                            .context("continuing from your local branch instead of the remote's")
                            .cause(),
                    );
                    None
                }
                pushed => pushed?,
            };
            planning.earlier = Some(request.continue_from(&client, repository, run, pushed).await?);
        }
        match goal {
            Some(goal) => goal.set(&mut request, repository, planning).await?,
            None => request.sources.plan = self.work.clone().unwrap_or_default().into(),
        }
        Ok(request)
    }

    /// The goal to run, or `None` if the argument is a plan file.
    fn goal(&self) -> Result<Option<Goal>> {
        let work = self.work.as_deref().unwrap_or_default();
        let is_plan = work.as_bytes().to_ascii_lowercase().ends_with(b".toml");
        if is_plan && self.earlier.is_none() {
            if work.as_bytes().contains(&b' ') && !Path::new(work).exists() {
                return Err(Error::new(format!("there is no plan `{}`", work.display()))
                    .hint("check its path; if you meant it as a goal, end it with a full stop"));
            }
            return Ok(None);
        }
        if is_plan && Path::new(work).exists() {
            return Err(Error::new("--continue takes feedback, not a plan")
                .hint("to run a plan on a run's result, give its branch as --base"));
        }
        self.file.or(Some(work)).map(Some)
    }
}

fn show_plan(spec: &Spec, as_json: bool) -> Result<()> {
    client::warn_of_ceiling();
    spec.warnings.iter().for_each(terminal::warn);
    terminal::show_either(as_json, &json::dry_run(spec), |page| render::plan::render(page, spec))
}
