//! Reads `[forges]`.

use std::path::PathBuf;

use withy_run::PlanError;
use withy_run::error::quote;
use withy_run::settings::provider::key_env;

use crate::keys::ForgeKeys;
pub use crate::keys::ForgeKind;

const GITHUB: &str = "https://github.com";
const LABEL: &str = "withy";

#[derive(Clone, Debug)]
pub struct ForgeSettings {
    pub kind: ForgeKind,
    /// With no slash at its end.
    pub url: String,
    pub token_env: Option<String>,
    /// A GitHub App's id, and its private key's file.
    pub app: Option<(u64, PathBuf)>,
    pub repositories: Vec<String>,
    pub label: String,
    pub webhook_secret_env: Option<String>,
}

impl ForgeSettings {
    pub fn github() -> Self {
        Self {
            kind: ForgeKind::Github,
            url: GITHUB.to_owned(),
            token_env: None,
            app: None,
            repositories: Vec::new(),
            label: LABEL.to_owned(),
            webhook_secret_env: None,
        }
    }

    pub fn is_github_com(&self) -> bool {
        self.url == GITHUB
    }

    pub(crate) fn read(keys: &ForgeKeys) -> Result<Self, PlanError> {
        let kind = keys
            .kind
            .ok_or_else(|| refuse("has no `kind`", "give \"github\", \"gitea\" or \"forgejo\""))?;
        let is_github = kind == ForgeKind::Github;
        let url = keys
            .url
            .as_deref()
            .or(is_github.then_some(GITHUB))
            .unwrap_or_default()
            .trim()
            .trim_end_matches('/');
        let address = url.strip_prefix("https://").or(url.strip_prefix("http://"));
        if address.is_none_or(|it| it.is_empty() || it.contains(['@', '?', '#', ' '])) {
            return Err(refuse(
                "needs a `url` with no password in it",
                "write it as \"https://git.example.com\"",
            ));
        }
        let app = match (keys.app_id, keys.app_key_file.as_deref().map(PathBuf::from)) {
            (None, None) => None,
            (Some(id), Some(file))
                if is_github && file.is_absolute() && keys.token_env.is_none() =>
            {
                Some((id, file))
            }
            _ => {
                return Err(refuse(
                    "is not set up correctly as a GitHub App",
                    "a GitHub App needs `kind = \"github\"`, `app_id`, an absolute path as `app_key_file`, and no \
                     `token_env`",
                ));
            }
        };
        if !is_github && keys.token_env.is_none() {
            return Err(refuse(
                "has no `token_env`",
                "set it to the name of the environment variable that holds the \
                token",
            ));
        }
        let is_name = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_bad = |path: &&String| {
            !path.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        };
        if let Some(bad) = keys.repositories.iter().find(is_bad) {
            return Err(refuse(
                &format!("has the invalid repository name {}", quote(bad)),
                "write each as OWNER/NAME",
            ));
        }
        Ok(Self {
            kind,
            url: url.to_owned(),
            token_env: variable("token_env", keys.token_env.as_deref())?,
            app,
            repositories: keys.repositories.clone(),
            label: keys.label.as_deref().unwrap_or(LABEL).trim().to_owned(),
            webhook_secret_env: variable("webhook_secret_env", keys.webhook_secret_env.as_deref())?,
        })
    }

    /// For the trust prompt: which credential would be sent to which address.
    pub(crate) fn grant(&self) -> String {
        let app = self.app.as_ref().map(|(_, file)| file.display().to_string());
        format!(
            "{} to {}",
            self.token_env.clone().or(app).unwrap_or("the token of `gh`".to_owned()),
            self.url
        )
    }
}

/// Validates a variable's name. The error does not repeat the text, which may be the secret itself.
fn variable(key: &str, name: Option<&str>) -> Result<Option<String>, PlanError> {
    name.map(key_env).transpose().map_err(|_| {
        PlanError::new(
            format!("`{key}` must be the name of an environment variable"),
            "put the secret in an environment variable, and give that variable's name here",
        )
    })
}

fn refuse(cause: &str, remedy: &str) -> PlanError {
    PlanError::new(format!("the forge {cause}"), remedy)
}
