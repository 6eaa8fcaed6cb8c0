//! The configured forges, and which of them a URL or a remote belongs to.

use std::sync::Arc;

use withy_checkout::{Consent, Repository, Trust};
use withy_config::{ForgeSettings, Sources};
use withy_forge::{Forge, Repo};
use withy_git::Remote;

use crate::error::{Error, Result};
use crate::http;

pub struct Forges(pub Vec<Arc<Forge>>);

impl Forges {
    /// The forges in the user's config and in a trusted project's config, plus github.com.
    pub fn of(repository: &Repository, consent: Consent) -> Result<Self> {
        let trusted = Trust::settle(repository, &repository.folder, consent)?.granted;
        Self::read(&Sources { trusted, ..repository.sources() })
    }

    pub fn read(sources: &Sources) -> Result<Self> {
        let open = |settings: ForgeSettings| {
            let unusable = format!("cannot use the forge at {}", settings.url);
            let failed =
                |cause: String| Error::new(cause).context(&unusable).hint("check its `url`");
            let client = http::client(&settings.url).map_err(failed)?;
            Forge::new(settings, client).map(Arc::new).map_err(|error| failed(error.to_string()))
        };
        let named: Result<Vec<_>> =
            withy_config::load_background(sources)?.forges.into_values().map(open).collect();
        // Skip github.com if it can't be opened: a machine with no certificates can still use a forge on its own network.
        Ok(Self(named?.into_iter().chain(open(ForgeSettings::github())).collect()))
    }

    /// The repository and the number of an issue or a pull request.
    pub fn page(&self, url: &str) -> Result<(Repo, u64)> {
        let on = |forge: &Arc<Forge>| {
            forge.page_at(url).map(|(path, number)| (Repo { forge: forge.clone(), path }, number))
        };
        self.0.iter().find_map(on).ok_or_else(|| {
            Error::new(format!("{url} is not an issue or pull request on a configured forge")).hint(
                "add its `kind`, `url` and `token_env` under [forges.NAME] in your config; for another issue \
                 tracker, pass the text with --goal-file",
            )
        })
    }

    /// The forge repository that a remote's URLs point to.
    pub fn repo(&self, urls: &[String]) -> Option<Repo> {
        self.0.iter().find_map(|forge| {
            Some(Repo {
                forge: forge.clone(),
                path: urls.iter().find_map(|url| forge.repository_at(url))?,
            })
        })
    }
}

/// The user's own remote for `repo`, if they have one.
pub async fn named_remote(repository: &Repository, repo: &Repo) -> Result<Option<Remote>> {
    let is_it = |url: &String| {
        repo.forge.repository_at(url).is_some_and(|path| path.eq_ignore_ascii_case(&repo.path))
    };
    let mut remotes = repository.git.remotes().await?;
    remotes.sort_by_key(|(name, _)| name != "origin");
    Ok(remotes
        .into_iter()
        .find(|(_, urls)| urls.iter().any(is_it))
        .map(|(address, _)| Remote { address, ..Remote::default() }))
}

/// The user's own remote for `repo`, or else the repository's URL.
pub async fn remote(repository: &Repository, repo: &Repo) -> Result<Remote> {
    Ok(named_remote(repository, repo)
        .await?
        .unwrap_or(Remote { address: format!("{}.git", repo.url()), ..Remote::default() }))
}
