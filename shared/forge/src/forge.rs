//! One forge: its URLs, and the account that withy uses there.

use std::collections::HashMap;
use std::time::Duration;

use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use url::Url;
use withy_config::{ForgeKind, ForgeSettings};

use crate::credential::{Credential, sign};
use crate::error::{ForgeError, Result};
use crate::http::Http;
use crate::types::User;

/// GitHub allows 80 content-creating requests a minute.
const GITHUB_SPACING: Duration = Duration::from_secs(1);
/// How long an App's token is reused. It lasts an hour, but a push or a check may come between taking it and using it.
const TOKEN_LIFE: Duration = Duration::from_mins(15);
const ACTIONS_USER: &str = "github-actions[bot]";

pub struct Forge {
    pub settings: ForgeSettings,
    url: Url,
    pub(crate) http: Http,
    credential: OnceCell<Credential>,
    /// An App's tokens by repository, each with when it was made.
    tokens: Mutex<HashMap<String, (String, Instant)>>,
    login: OnceCell<String>,
}

impl Forge {
    /// `client` must follow no redirect. No token is looked for before the first call.
    pub fn new(
        settings: ForgeSettings,
        client: Client,
    ) -> std::result::Result<Self, url::ParseError> {
        let url = Url::parse(&format!("{}/", settings.url))?;
        let (api, spacing) = match (settings.kind, url.host_str().unwrap_or_default()) {
            (ForgeKind::Github, host) if host == "github.com" || host.ends_with(".ghe.com") => {
                (Url::parse(&format!("https://api.{host}/"))?, GITHUB_SPACING)
            }
            (ForgeKind::Github, _) => (url.join("api/v3/")?, GITHUB_SPACING),
            _ => (url.join("api/v1/")?, Duration::ZERO),
        };
        let http = Http::new(api, client, spacing);
        Ok(Self {
            settings,
            url,
            http,
            credential: OnceCell::new(),
            tokens: Mutex::default(),
            login: OnceCell::new(),
        })
    }

    /// The OWNER/NAME that a remote's URL names, if it is this forge's.
    pub fn repository_at(&self, remote: &str) -> Option<String> {
        let remote = match remote.split_once(':') {
            Some((host, path)) if !remote.contains("://") => {
                format!("ssh://{host}/{}", path.trim_start_matches('/'))
            }
            _ => remote.to_owned(),
        };
        let [owner, name] = &self.parts_of(&remote)?[..] else { return None };
        let name = name.strip_suffix(".git").unwrap_or(name);
        (!matches!(name, "" | "." | "..")).then(|| format!("{owner}/{name}"))
    }

    /// The OWNER/NAME and the number of the issue or the pull request that a page of this forge shows.
    pub fn page_at(&self, address: &str) -> Option<(String, u64)> {
        match &self.parts_of(address)?[..] {
            [owner, name, kind, number, ..]
                if ["issues", "pull", "pulls"].contains(&kind.as_str()) =>
            {
                Some((format!("{owner}/{name}"), number.parse().ok()?))
            }
            _ => None,
        }
    }

    /// The name of the account that withy acts as.
    pub async fn login(&self) -> Result<&str> {
        let ask = async || match self.credential().await? {
            Credential::App { id, key } => {
                let app: Value =
                    self.http.call(Method::GET, "app", None, &sign(*id, key)?).await?.json()?;
                Ok(format!("{}[bot]", app["slug"].as_str().unwrap_or_default()))
            }
            Credential::Token(token) => {
                match self.http.call(Method::GET, "user", None, token).await {
                    // A GitHub Actions token is not allowed to look up its own user.
                    Err(error) if self.is_github() && error.status() == Some(403) => {
                        Ok(ACTIONS_USER.to_owned())
                    }
                    answer => Ok::<_, ForgeError>(answer?.json::<User>()?.login),
                }
            }
        };
        Ok(self.login.get_or_try_init(ask).await?)
    }

    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) fn is_github(&self) -> bool {
        self.settings.kind == ForgeKind::Github
    }

    pub(crate) async fn token(&self, repository: &str) -> Result<String> {
        let (id, key) = match self.credential().await? {
            Credential::Token(token) => return Ok(token.clone()),
            Credential::App { id, key } => (*id, key),
        };
        let mut tokens = self.tokens.lock().await;
        if let Some((token, _)) =
            tokens.get(repository).filter(|(_, made)| made.elapsed() < TOKEN_LIFE)
        {
            return Ok(token.clone());
        }
        let signed = sign(id, key)?;
        let installed: Value = self
            .http
            .call(Method::GET, &format!("repos/{repository}/installation"), None, &signed)
            .await?
            .json()?;
        let path = format!("app/installations/{}/access_tokens", installed["id"]);
        let only = json!({"repositories": [repository.rsplit('/').next()]});
        let answer = self.http.call(Method::POST, &path, Some(&only), &signed).await?;
        let token = answer.json::<Value>()?["token"]
            .as_str()
            .ok_or(answer.unreadable("it has no token"))?
            .to_owned();
        tokens.insert(repository.to_owned(), (token.clone(), Instant::now()));
        Ok(token)
    }

    async fn credential(&self) -> Result<&Credential> {
        self.credential.get_or_try_init(|| Credential::of(&self.settings, self.host())).await
    }

    /// The path segments after this forge's base URL, if `address` is on it. For SSH, only the host is compared.
    fn parts_of(&self, address: &str) -> Option<Vec<String>> {
        let url = Url::parse(address.trim()).ok().filter(|it| {
            it.host_str().is_some_and(|host| host.eq_ignore_ascii_case(self.host()))
        })?;
        let path = match url.scheme() {
            "http" | "https" => url
                .path()
                .strip_prefix(self.url.path())
                .filter(|_| url.port() == self.url.port())?,
            _ => url.path(),
        };
        Some(path.split('/').filter(|part| !part.is_empty()).map(str::to_owned).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_forges_own_addresses_are_its() {
        let client = withy_model::client_builder().tls_certs_only([]).build().unwrap();
        let settings =
            ForgeSettings { url: "https://example.com/git".into(), ..ForgeSettings::github() };
        let forge = Forge::new(settings, client).unwrap();
        for remote in [
            "https://ada:pw@example.com/git/acme/shop.git/",
            "git@example.com:acme/shop.git",
            "ssh://git@EXAMPLE.com:2222/acme/shop",
        ] {
            assert_eq!(forge.repository_at(remote).as_deref(), Some("acme/shop"), "{remote}");
        }
        for remote in [
            "https://example.com:8443/git/acme/shop",
            "https://example.com.evil.test/git/acme/shop",
            "https://example.com/acme/shop",
            "/srv/acme/shop",
        ] {
            assert_eq!(forge.repository_at(remote), None, "{remote}");
        }
        assert_eq!(
            forge.page_at("https://example.com/git/acme/shop/pull/7/files?w=1#top"),
            Some(("acme/shop".into(), 7))
        );
        assert_eq!(forge.page_at("https://example.com/git/acme/shop/commit/7"), None);
    }
}
