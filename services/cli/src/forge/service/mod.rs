//! `withy serve forge`: keeps a clone of each repository that the operator lists, and handles its issues and pull requests.

mod clone;
mod poll;

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use withy_checkout::paths;
use withy_config::Sources;
use withy_forge::Repo;

use super::forges::Forges;
use super::session::{Polling, lock};
use super::webhooks::{self, Bell};
use crate::error::{Error, Result};
use crate::terminal::keyboard;

pub struct Service {
    repos: Vec<(Repo, Arc<Bell>)>,
    polling: Polling,
    _lock: File,
}

impl Service {
    /// `config` is the folder of the server's config.
    pub async fn open(config: &Path, polling: Polling) -> Result<Self> {
        keyboard::never_ask();
        withy_git::check_version().await?;
        let _lock = lock(
            &paths::open_home(None)?,
            "forge",
            "another `withy serve forge` is using this state folder",
        )?;
        let mut repos = Vec::new();
        for forge in
            Forges::read(&Sources { user: Some(config.join("config.toml")), ..Sources::default() })?
                .0
        {
            let secret = forge.settings.webhook_secret_env.as_deref().map(secret).transpose()?;
            for path in &forge.settings.repositories {
                let bell =
                    Bell { repository: path.clone(), secret: secret.clone(), rung: Notify::new() };
                repos.push((Repo { forge: forge.clone(), path: path.clone() }, Arc::new(bell)));
            }
        }
        if repos.is_empty() {
            tracing::info!(
                "no forge in config.toml lists `repositories`, so there is nothing to do"
            );
        }
        Ok(Self { repos, polling, _lock })
    }

    pub async fn serve(&self, listener: TcpListener) -> Result<()> {
        let listed = Vec::from_iter(self.repos.iter().map(|(repo, _)| repo.clone()));
        let polls = join_all(
            self.repos.iter().map(|(repo, bell)| poll::keep(repo, &listed, bell, self.polling)),
        );
        let bells = self.repos.iter().map(|(_, bell)| bell.clone()).collect();
        let polls = async { Ok(polls.await) };
        tokio::try_join!(webhooks::serve(listener, bells), polls).map(drop).map_err(Error::new)
    }
}

fn secret(variable: &str) -> Result<String> {
    let secret =
        std::env::var(variable).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    secret.ok_or_else(|| {
        Error::new(format!("{variable} is not set"))
            .hint("set it to the webhooks' secret, or remove `webhook_secret_env`")
    })
}
