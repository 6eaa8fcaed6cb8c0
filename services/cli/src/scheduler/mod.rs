//! Background work between runs: it fires schedules, checks health, and notifies a person when something needs them.

mod firing;
mod health;
mod notify;

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use withy_checkout::{Repository, Trust, paths};
use withy_config::{Background, Sources};
use withy_home::Home;

use crate::client;
use crate::error::Result;
use crate::view::background::Alert;

const HEALTH_EVERY: Duration = Duration::from_mins(5);
const INBOX_EVERY: Duration = Duration::from_secs(2);
/// Longer than one check of health can take.
const CHECK_LIMIT: Duration = Duration::from_mins(1);

pub struct Scheduler {
    background: Background,
    /// `None` on a team's server, whose gateway alone has the providers' keys.
    sources: Option<Sources>,
    home: Home,
}

/// What a scheduler that stops does with the loops that it has started.
#[derive(Clone, Copy, PartialEq)]
pub enum OnStop {
    PauseLoops,
    /// Their coordinator is stopping too, and handles them itself.
    LeaveLoops,
}

impl Scheduler {
    /// Reads the config of the user, and of `repository`.
    pub fn of_user(repository: Option<&Repository>) -> Result<Self> {
        let (sources, trust) = Trust::sources(repository)?;
        trust.warnings().for_each(crate::terminal::warn);
        Self::new(
            Sources { default_model: withy_checkout::models::default_model(), ..sources },
            !crate::server::is_chosen(),
        )
    }

    pub fn of_server(config: Option<&Path>) -> Result<Self> {
        Self::new(
            Sources { user: config.map(|folder| folder.join("config.toml")), ..Sources::default() },
            false,
        )
    }

    /// The loops of a forge service's clone. Those with `when` are dropped: it would run the repository's code beside the token.
    pub fn of_clone(repository: &Repository) -> Result<Self> {
        let mut scheduler =
            Self::new(Sources { user: None, ..Trust::sources(Some(repository))?.0 }, false)?;
        scheduler.background.loops.retain(|entry| {
            entry
                .when
                .as_ref()
                .inspect(|_| {
                    tracing::error!(
                        name = entry.name,
                        "a loop with `when` can't run on a server; use `until`"
                    )
                })
                .is_none()
        });
        Ok(scheduler)
    }

    /// Fires the loops until this is dropped, and does nothing else.
    pub async fn keep_loops(&self) {
        let never = CancellationToken::new();
        let loops = self.background.loops.iter();
        join_all(loops.map(|entry| firing::keep(self, entry, OnStop::LeaveLoops, &never))).await;
        std::future::pending().await
    }

    fn new(sources: Sources, has_keys: bool) -> Result<Self> {
        let background = withy_config::load_background(&sources)?;
        let home = paths::open_home(None)?;
        Ok(Self { background, sources: has_keys.then_some(sources), home })
    }

    pub fn has_loops(&self) -> bool {
        !self.background.loops.is_empty()
    }

    pub fn health_every(&self) -> Duration {
        self.background.health_every.unwrap_or(HEALTH_EVERY)
    }

    /// Works until `stop`. The first check of health comes after `delay`.
    pub async fn keep(&self, delay: Duration, on_stop: OnStop, stop: impl Future<Output = ()>) {
        crate::terminal::keyboard::never_ask();
        let stopping = CancellationToken::new();
        let schedules = join_all(
            self.background.loops.iter().map(|entry| firing::keep(self, entry, on_stop, &stopping)),
        );
        let watch = async {
            tokio::select! {
                () = stop => stopping.cancel(),
                _ = async { tokio::join!(self.watch_health(delay), self.watch_inbox()) } => {}
            }
        };
        tokio::join!(schedules, watch);
    }

    /// Checks health periodically. Connecting restarts a coordinator that has exited, and the open connection keeps it and its
    /// alerts alive until the next check.
    async fn watch_health(&self, delay: Duration) {
        sleep(delay).await;
        let reporter = std::env::current_dir().unwrap_or_default().display().to_string();
        loop {
            let mut alerts = health::check(self.sources.as_ref()).await;
            let client = client::connect(&self.home).await;
            match &client {
                Ok(client) => {
                    alerts = client
                        .check_health(&reporter, &alerts, self.health_every() * 2 + CHECK_LIMIT)
                        .await
                        .unwrap_or(alerts)
                }
                Err(error) => {
                    tracing::error!(cause = error.cause(), "the coordinator can't be reached")
                }
            }
            alerts.iter().for_each(|Alert { subject, text }| {
                tracing::warn!(subject, text, "a health check failed")
            });
            sleep(self.health_every()).await;
        }
    }

    async fn watch_inbox(&self) {
        let Some(target) = &self.background.notify else { return std::future::pending().await };
        let mut held = None;
        loop {
            sleep(INBOX_EVERY).await;
            held = match held {
                Some(client) => Some(client),
                None => client::connect(&self.home).await.ok(),
            };
            if let Some(client) = &held
                && let Err(error) = notify::of_news(client, target, &self.folder()).await
            {
                tracing::warn!(cause = error.cause(), "the inbox can't be read");
                held = None;
            }
        }
    }

    fn folder(&self) -> PathBuf {
        self.home.path().join("schedules")
    }
}
