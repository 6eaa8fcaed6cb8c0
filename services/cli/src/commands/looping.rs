use std::ffi::OsString;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use withy_config::MAX_ROUNDS;
use withy_proto::v1;
use withy_run::Approver;

use crate::error::{Error, Exit, Result};
use crate::flags::StartFlags;
use crate::follow::listen_for_signals;
use crate::goal::GoalFile;
use crate::lookup::{self, Found};
use crate::scheduler::{OnStop, Scheduler};
use crate::{control, loops};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The goal: a sentence in quotes, an issue's URL, or - for standard input
    #[arg(required_unless_present_any = ["schedule", "goal_file"], conflicts_with = "goal_file")]
    goal: Option<OsString>,
    #[command(flatten)]
    file: GoalFile,
    /// A command that passes once the goal is reached [default: stop after a round in which every task lands]
    #[arg(long, value_name = "COMMAND", value_parser = NonEmptyStringValueParser::new())]
    until: Option<String>,
    /// The maximum number of rounds
    #[arg(long, visible_alias = "max-rounds", value_name = "N", default_value_t = loops::DEFAULT_ROUNDS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ROUNDS)))]
    rounds: u32,
    /// The time limit for all rounds together, such as 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    max_time: Option<Duration>,
    /// Accept each round's plan without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    start: StartFlags,
    /// Run the config's [[loop]] entries and health checks, until Ctrl-C
    #[arg(long, conflicts_with_all = OF_ONE_LOOP)]
    schedule: bool,
    /// Start the loop in the background; `withy attach` watches it
    #[arg(long)]
    detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

const OF_ONE_LOOP: [&str; 19] = [
    "goal",
    "goal_file",
    "until",
    "rounds",
    "max_time",
    "yes",
    "detach",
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

The budget covers all rounds together. The exit codes are those of `withy run`: 0 means that the goal was reached.
Ctrl-C pauses the loop, and `withy resume` continues it. Closing the terminal leaves it running.";

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        if self.schedule {
            return self.keep_schedules().await;
        }
        let goal = self.file.or(self.goal.as_deref())?;
        let repository = lookup::repository().await?;
        let approver = if self.yes { Approver::Advance } else { Approver::Person };
        let request = goal.request(&repository, &self.start, approver).await?;
        let terms = v1::Loop {
            until: self.until,
            max_rounds: self.rounds,
            accepts_plans: self.yes,
            ..Default::default()
        };
        let interrupt = async {
            match listen_for_signals() {
                Ok(mut signals) => signals.next().await,
                Err(_) => std::future::pending().await,
            }
        };
        let (client, spec, series) =
            loops::start(&repository, request, terms, self.max_time, interrupt).await?;
        if series.runs.is_empty() {
            let stopped = loops::Stopped::fetch(&client, Some(&repository), series).await?;
            return stopped.show_unstarted(&spec, self.json);
        }
        let run =
            client.run(None, &spec.id).await.map_err(|error| Error::resumable(&spec.id, error))?;
        if self.detach {
            return control::show_detached(&run, self.json);
        }
        loops::watch(&Found { client, repository: Some(repository), run }, self.json).await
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
        scheduler.keep(Duration::ZERO, OnStop::PauseLoops, listen_for_signals()?.next()).await;
        Ok(Exit::Success)
    }
}
