use std::env;
use std::path::PathBuf;
use std::time::Duration;

use tokio::process::Command;
use withy_checkout::paths;
use withy_proto::TICKET_VARIABLE;
use withy_worker::{Address, Options};

use super::{Log, pulse};
use crate::client;
use crate::error::{Error, Result};

const LONGEST_KEEP: Duration = Duration::from_hours(7 * 24);
const LABELS_VARIABLE: &str = "WITHY_LABELS";

/// Run jobs for a team's server, and hand them back on SIGTERM or Ctrl-C; needs a worker token
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u16).range(1..=1000))]
    jobs: u16,
    /// A label that a plan's `worker` can ask for, such as rust; can be repeated
    #[arg(long = "label", env = LABELS_VARIABLE, value_name = "LABEL", value_delimiter = ',', value_parser = label)]
    labels: Vec<String>,
    /// Where to keep mirrors and worktrees [default: worktrees/ in WITHY_HOME]
    #[arg(long, value_name = "PATH")]
    folder: Option<PathBuf>,
    /// The socket of a coordinator that has started it for one job
    #[arg(long, hide = true)]
    socket: Option<PathBuf>,
    /// Exit at once when this file appears
    #[arg(long, hide = true)]
    kill_marker: Option<PathBuf>,
    /// Where outside agents keep their conversations
    #[arg(long, hide = true)]
    sessions: Option<PathBuf>,
    /// Do one job, for the `withy serve worker` that has started it
    #[arg(long, hide = true)]
    in_pool: bool,
}

const EXAMPLES: &str = "\
Example, with WITHY_TOKEN set:
  withy serve worker --server https://withy.example.com:7443 --jobs 4 --label rust";

impl Args {
    pub async fn execute(mut self, log: Log) -> Result<()> {
        let ticket = env::var(TICKET_VARIABLE).ok();
        let coordinator = match (self.socket.take(), &ticket) {
            (Some(socket), _) => Address::Socket(socket),
            (None, ticket) => {
                log.start();
                let remote = ticket
                    .clone()
                    .map_or_else(client::remote, |ticket| client::with_token(|| Ok(ticket)));
                Address::Server(Box::new(remote?))
            }
        };
        if ticket.is_none() && !self.in_pool {
            return self.keep_pool().await;
        }
        let is_pod = matches!(coordinator, Address::Server(_)) && !self.in_pool;
        let folder = self.folder()?;
        let options = Options {
            coordinator,
            folder: folder.clone(),
            ticket: ticket.unwrap_or_default(),
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            labels: self.labels,
            is_in_pool: self.in_pool,
            kill_marker: self.kill_marker,
            sessions: self.sessions,
            pulse: pulse()?,
            program: paths::program()?,
        };
        withy_worker::work(options).await.map_err(Error::new)?;
        if is_pod {
            // Pods may share their folder, and no pool cleans it up.
            withy_worker::free_unused(&folder, keep()?).await;
        }
        Ok(())
    }

    async fn keep_pool(self) -> Result<()> {
        let program = paths::program()?;
        withy_git::check_version().await?;
        let folder = self.folder()?;
        let keep = keep()?;
        pulse()?;
        let in_force = withy_sandbox::probe(&program).await.map_err(|error| {
            Error::new(error)
                .context("the sandbox does not work here")
                .hint("a worker needs Linux 5.19 with Landlock enabled")
        })?;
        let sandbox = in_force.strength.to_string();
        let gaps = in_force.gaps.join(" ");
        tracing::info!(
            jobs = self.jobs,
            labels = self.labels.join(","),
            sandbox,
            gaps,
            "dialling in"
        );
        let member = || {
            let mut command = Command::new(&program);
            command.args(env::args_os().skip(1)).arg("--in-pool");
            command
        };
        withy_worker::keep_pool(self.jobs.into(), (&folder, keep), member).await.map_err(Error::new)
    }

    fn folder(&self) -> Result<PathBuf> {
        let folder = match &self.folder {
            Some(folder) => paths::resolve(folder),
            None => paths::open_home(None)?.worktrees(),
        };
        let unusable = |error| Error::new(format!("cannot use {}: {error}", folder.display()));
        std::fs::create_dir_all(&folder).map_err(unusable)?;
        Ok(folder)
    }
}

/// How long unused worktrees are kept. Everything in them can be sent again.
fn keep() -> Result<Duration> {
    Ok(crate::retention::keep().map_err(Error::new)?.unwrap_or(LONGEST_KEEP).min(LONGEST_KEEP))
}

fn label(text: &str) -> Result<String, String> {
    withy_run::label(text.trim()).map_err(|error| error.remedy().to_owned())
}
