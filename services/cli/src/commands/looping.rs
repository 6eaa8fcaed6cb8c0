use std::ffi::OsString;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use withy_checkout::launch::command_in;
use withy_checkout::{Repository, paths};
use withy_config::MAX_ROUNDS;

use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::flags::{StartFlags, goal_text};
use crate::follow::listen_for_signals;
use crate::lookup;
use crate::loops::{Brief, Loop, Record};
use crate::terminal::{self, Tone};
use crate::upkeep::Scheduler;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// What you want, as a sentence in quotes
    #[arg(required_unless_present = "schedule")]
    goal: Option<OsString>,
    /// The command that passes once the goal is reached [default: a round in which every task lands]
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    until: Option<String>,
    /// The most rounds that it may have
    #[arg(long, visible_alias = "max-rounds", value_name = "N", default_value_t = 5)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROUNDS)))]
    rounds: u32,
    /// How long all of them may take, such as 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// Accept each round's plan unseen
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    start: StartFlags,
    /// Run the config's [[loop]] entries and the checks of health, until Ctrl-C
    #[arg(long, conflicts_with_all = OF_ONE_LOOP)]
    schedule: bool,
    /// The [[loop]] that this is a firing of
    #[arg(long, hide = true)]
    fired: Option<String>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const OF_ONE_LOOP: [&str; 17] = [
    "goal",
    "until",
    "rounds",
    "max_time",
    "yes",
    "json",
    "model",
    "agent",
    "login",
    "parallel",
    "check",
    "max_tokens",
    "max_usd",
    "base",
    "include_dirty",
    "no_sandbox",
    "wait_for_approvals",
];

const EXAMPLES: &str = "\
Examples:
  withy loop \"get the lint warnings to zero\" --until \"make lint\" --yes --max-usd 10
  withy loop --schedule

A budget is for all rounds together. The exit codes are those of `withy run`: 0 means that the goal holds, and
`withy resume` goes on with a loop that paused or was killed.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let Some(goal) = &self.goal else { return self.keep_schedules().await };
        let (goal, (repository, client)) = (goal_text(goal)?, lookup::here().await?);
        if let Some(name) = &self.fired
            && let Some(run) =
                waiting_result(&client, &repository, name, self.start.base.as_deref()).await?
        {
            terminal::note(|page| {
                page.line(
                    Tone::Plain,
                    &format!("Run {run} has been there already, and waits in the inbox."),
                )
            });
            return Ok(Exit::Success);
        }
        let (home, mut flags) = (repository.home()?, self.start);
        // It may be resumed from another folder.
        flags.folder = Some(repository.folder.clone());
        if let Some(file) = flags.model.as_deref().and_then(|model| model.strip_prefix("script/")) {
            flags.model = Some(format!("script/{}", paths::resolve(file.as_ref()).display()));
        }
        let brief = Brief {
            goal,
            until: self.until.map(|until| command_in(&repository.folder, &until)),
            max_rounds: self.rounds,
            max_time: self.max_time,
            accepts_plans: self.yes,
            schedule: self.fired,
            flags,
        };
        let record = Record::begin(&home, withy_client::new_id(), brief)?;
        Loop { record, repository: &repository, client: &client, as_json: self.json }.drive().await
    }

    async fn keep_schedules(mut self) -> Result<Exit> {
        let repository = lookup::repository_if_any().await?;
        repository.iter().try_for_each(|repository| self.start.settle_trust(repository))?;
        let scheduler = Scheduler::of_user(repository.as_ref())?;
        if !scheduler.has_loops() {
            let hint = "add a [[loop]] with a name, a goal and `every` or `cron` to .withy/config.toml, and agree to it with --trust";
            return Err(Error::new("no loop is scheduled").hint(hint));
        }
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
        scheduler.keep(Duration::ZERO, listen_for_signals()?.next()).await;
        Ok(Exit::Success)
    }
}

/// The same commit is not paid for again while the schedule's last result for it waits.
async fn waiting_result(
    client: &Client,
    repository: &Repository,
    schedule: &str,
    base: Option<&str>,
) -> Result<Option<String>> {
    let (base, (runs, _)) =
        (repository.git.resolve(base.unwrap_or("HEAD")).await?, client.runs(&repository.id).await?);
    Ok(runs
        .into_iter()
        .find(|run| run.result_of() == Some(schedule) && Some(&run.origin) == base.as_ref())
        .map(|run| run.id))
}
