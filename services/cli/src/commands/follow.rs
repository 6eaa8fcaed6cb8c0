use std::time::Duration;

use withy_checkout::push::Care;
use withy_checkout::{Consent, Repository};

use crate::client::{Attachment, Client};
use crate::error::{Error, Exit, Result};
use crate::flags::StartFlags;
use crate::follow::{Follower, listen_for_signals};
use crate::forge::{Forges, Polling, Session, Step, Watch};
use crate::terminal::{self, Tone};
use crate::view::{Run, RunStatus};
use crate::{control, lookup};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The pull request's URL
    #[arg(value_name = "PR_URL", conflicts_with_all = ["base", "include_dirty"])]
    url: String,
    /// Handle the current feedback, then exit
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    polling: Polling,
    /// Skip your git hooks
    #[arg(long)]
    no_verify: bool,
    #[command(flatten)]
    start: StartFlags,
}

const EXAMPLES: &str = "\
Examples:
  withy follow https://github.com/acme/shop/pull/7
  withy follow https://github.com/acme/shop/pull/7 --once --max-usd 5

The rounds and the budget are totals for the whole life of the pull request.

Exit codes:
  0    the pull request is merged or closed; with --once, nothing is left to answer
  1    withy has given up; with --once, also if a round did not fix its problem
  2    nothing was started
  3    a round has paused; run this command again to resume it
  130  Ctrl-C stopped it";

impl Args {
    pub async fn execute(mut self) -> Result<Exit> {
        self.start.check_count(1)?;
        let repository = lookup::repository().await?;
        self.start.settle_trust(&repository)?;
        let (repo, number) = Forges::of(&repository, Consent::REMEMBERED)?.page(&self.url)?;
        let care = Care { is_seen: false, skips_hooks: self.no_verify };
        let session = Session {
            repository,
            repo,
            flags: self.start.clone(),
            max_rounds: self.polling.rounds,
            care,
            listed: None,
        };
        let mut watch = Watch::new(number, (!self.once).then(|| self.polling.quiet()));
        let _lock = session.claim(number).await?;
        let (mut exit, mut has_begun) = (Exit::Success, false);
        loop {
            let step = async {
                let client = lookup::connect(Some(&session.repository)).await?;
                Ok::<_, Error>((watch.step(&session, &client).await?, client))
            };
            let pause = match unless_stopped(step).await {
                Err(error) if error.may_pass() && has_begun && !self.once => {
                    terminal::warn(error.cause());
                    self.polling.every
                }
                Err(error) => return Err(error),
                Ok((Step::Closed { is_merged, left }, _)) => {
                    left.iter().for_each(terminal::warn);
                    return terminal::show_line(if is_merged {
                        "It is merged."
                    } else {
                        "It is closed."
                    })
                    .map(Exit::from);
                }
                Ok((Step::StoodDown(why), _)) => {
                    return Err(Error::new(why)
                        .hint("raise --rounds or --max-usd")
                        .with_exit(Exit::NotAllLanded));
                }
                Ok((Step::Quiet, _)) if self.once => {
                    return terminal::show_line("Nothing is left to answer.").map(|()| exit);
                }
                Ok((Step::Quiet, _)) => self.polling.every,
                Ok((Step::Settling, _)) => self.polling.quiet(),
                Ok((Step::Answered { text, is_mended }, _)) => {
                    terminal::show(|page| page.lines(0, Tone::Plain, &text))?;
                    exit = if is_mended { exit } else { Exit::NotAllLanded };
                    Duration::ZERO
                }
                Ok((Step::Working(run), _)) if run.status == RunStatus::Paused && has_begun => {
                    return Err(Error::new(format!(
                        "run {} has paused: {}",
                        run.id,
                        run.reason.unwrap_or_default()
                    ))
                    .hint("fix that, and run this command again")
                    .with_exit(Exit::Resumable));
                }
                Ok((Step::Working(run), client)) => {
                    let budget = session.budget_left(&watch.spent)?.0;
                    if see_through(&client, &session.repository, &run, budget).await?
                        == Exit::Interrupted
                    {
                        return Ok(Exit::Interrupted);
                    }
                    Duration::ZERO
                }
            };
            has_begun = true;
            unless_stopped(async {
                tokio::time::sleep(pause).await;
                Ok(())
            })
            .await?;
        }
    }
}

/// Follows a round until it stops, resuming it first if it is paused.
async fn see_through(
    client: &Client,
    repository: &Repository,
    run: &Run,
    budget: withy_run::Budget,
) -> Result<Exit> {
    let follower = Follower {
        client,
        repository: Some(repository),
        attachment: Attachment::Viewer { is_interactive: false },
    };
    let open = async {
        if run.status == RunStatus::Paused {
            let inputs = control::inputs(Some(repository), run, false).await?;
            Follower { attachment: Attachment::Detached, ..follower }
                .resume(run, &inputs, budget)
                .await?;
        }
        Ok(client.watch(run, false).await?)
    };
    Ok(follower.follow(&run.id, open).await?.exit)
}

/// Runs `work` until a signal arrives. Every step is safe to interrupt.
async fn unless_stopped<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let mut signals = listen_for_signals()?;
    tokio::select! {
        done = work => done,
        () = signals.next() => Err(Error::new("stopped").hint("run the same command again to continue").with_exit(Exit::Interrupted)),
    }
}
