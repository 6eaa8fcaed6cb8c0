//! The server's tokens, by the hashes of their secrets, and what each has spent.

mod file;
mod first;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;
use withy_git::RepositoryName;
use withy_run::words;

use super::{Caller, Role};
use crate::secret;

const MAX_NAME_BYTES: usize = 64;

/// What a token is good for.
pub struct Grant {
    pub name: String,
    pub role: Role,
    pub repositories: Vec<RepositoryName>,
    pub monthly_usd: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub role: Role,
    /// Secrets are random and long, so a plain SHA-256 is as good as a slow hash.
    sha256: String,
    #[serde(with = "file::names")]
    pub repositories: Vec<RepositoryName>,
    pub monthly_usd: Option<f64>,
    /// By month, as `2026-12`.
    spent_usd: BTreeMap<String, f64>,
    pub created: String,
    pub created_by: String,
    pub revoked_by: Option<String>,
    #[serde(skip)]
    revoked: CancellationToken,
}

pub struct Tokens {
    path: PathBuf,
    by_name: Mutex<BTreeMap<String, Token>>,
    /// Held from a change until it is stored.
    writing: tokio::sync::Mutex<()>,
}

/// The token that pays for a run.
#[derive(Clone)]
pub struct Account {
    pub name: String,
    tokens: Arc<Tokens>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokensError {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("there is already a token `{0}`, and a name is never used twice")]
    Exists(String),
    #[error("there is no token `{}`", words::one_line(.0, MAX_NAME_BYTES))]
    Unknown(String),
    #[error("the token `{0}` has been revoked")]
    Revoked(String),
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Tokens {
    pub fn open(path: PathBuf) -> Result<Self, TokensError> {
        let by_name =
            file::read(&path).map_err(|cause| TokensError::Io { path: path.clone(), cause })?;
        Ok(Self { path, by_name: Mutex::new(by_name), writing: Default::default() })
    }

    /// Gives the token and its secret.
    pub async fn create(&self, grant: Grant, by: &str) -> Result<(Token, String), TokensError> {
        let secret = self.new_secret()?;
        Ok((self.add(grant, &secret, by).await?, secret))
    }

    pub async fn revoke(&self, name: &str, by: &str) -> Result<Token, TokensError> {
        self.change(|tokens| {
            let token =
                tokens.get_mut(name).ok_or_else(|| TokensError::Unknown(name.to_owned()))?;
            token.revoked_by.get_or_insert_with(|| by.to_owned());
            token.revoked.cancel();
            Ok(token.clone())
        })
        .await
    }

    pub fn list(&self) -> BTreeMap<String, Token> {
        self.lock().clone()
    }

    /// Whose secret this is, and what fires when it is revoked.
    pub fn identify(&self, secret: &str) -> Option<(Caller, CancellationToken)> {
        let sha256 = hash(secret);
        let tokens = self.lock();
        let (name, token) = tokens
            .iter()
            .find(|(_, token)| token.sha256 == sha256 && token.revoked_by.is_none())?;
        let caller = Caller {
            name: name.clone(),
            role: token.role,
            repositories: token.repositories.clone(),
        };
        Some((caller, token.revoked.clone()))
    }

    pub fn account(self: &Arc<Self>, name: &str) -> Result<Account, TokensError> {
        if self.lock().get(name).is_some_and(|token| token.revoked_by.is_some()) {
            return Err(TokensError::Revoked(name.to_owned()));
        }
        Ok(Account { name: name.to_owned(), tokens: self.clone() })
    }

    fn new_secret(&self) -> Result<String, TokensError> {
        let random = secret::new().map_err(|cause| TokensError::Io {
            path: self.path.clone(),
            cause: io::Error::other(cause),
        })?;
        Ok(format!("withy_{random}"))
    }

    async fn add(&self, grant: Grant, secret: &str, by: &str) -> Result<Token, TokensError> {
        grant.check().map_err(TokensError::Invalid)?;
        let Grant { name, role, repositories, monthly_usd } = grant;
        let token = Token {
            role,
            sha256: hash(secret),
            repositories,
            monthly_usd,
            spent_usd: BTreeMap::new(),
            created: format!("{:.0}", Timestamp::now()),
            created_by: by.to_owned(),
            revoked_by: None,
            revoked: CancellationToken::new(),
        };
        self.change(|tokens| match tokens.contains_key(&name) {
            true => Err(TokensError::Exists(name)),
            false => Ok(tokens.entry(name).or_insert(token).clone()),
        })
        .await
    }

    async fn change<T>(
        &self,
        change: impl FnOnce(&mut BTreeMap<String, Token>) -> Result<T, TokensError>,
    ) -> Result<T, TokensError> {
        let _writing = self.writing.lock().await;
        let changed = change(&mut self.lock())?;
        let stored = file::write(&self.path, self.list()).await;
        stored.map(|()| changed).map_err(|cause| TokensError::Io { path: self.path.clone(), cause })
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Token>> {
        self.by_name.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Grant {
    fn check(&self) -> Result<(), &'static str> {
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&self.name.len()) {
            return Err("a token's name is 1 to 64 letters, digits, `-`, `_`, `.` and `@`");
        }
        if !self.repositories.is_empty()
            && !matches!(self.role, Role::Client | Role::Forge | Role::Worker)
        {
            return Err("only a client's or a worker's token can be limited to repositories");
        }
        match self.monthly_usd {
            Some(_) if !matches!(self.role, Role::Client | Role::Forge) => {
                Err("only a client's token can have a monthly limit")
            }
            Some(limit) if !limit.is_finite() || limit <= 0.0 => {
                Err("a monthly limit is a number of US dollars above 0")
            }
            _ => Ok(()),
        }
    }
}

impl Token {
    pub fn spent_this_month(&self) -> f64 {
        self.spent_usd.get(&this_month()).copied().unwrap_or_default()
    }
}

impl Account {
    pub fn has_limit(&self) -> bool {
        self.with_token(|token| token.monthly_usd).is_some()
    }

    /// Why its runs may make no more model calls, if they may not.
    pub fn refusal(&self) -> Option<String> {
        let limit = self.with_token(|token| {
            token.monthly_usd.filter(|limit| token.spent_this_month() >= *limit)
        })?;
        Some(format!(
            "the token `{}` has spent its {} for this month; resume next month, or with another token",
            self.name,
            words::dollars(limit)
        ))
    }

    /// Resolves once the token is revoked.
    pub async fn revoked(&self) {
        self.with_token(|token| Some(token.revoked.clone())).unwrap_or_default().cancelled().await;
    }

    /// The charge counts from now on, even if it can't be stored.
    pub async fn charge(&self, usd: f64) {
        let charged = self.tokens.change(|tokens| {
            if let Some(token) = tokens.get_mut(&self.name) {
                *token.spent_usd.entry(this_month()).or_default() += usd;
            }
            Ok(())
        });
        if let Err(error) = charged.await {
            tracing::error!(token = self.name, usd, %error, "a charge was not stored");
        }
    }

    fn with_token<T>(&self, read: impl FnOnce(&Token) -> Option<T>) -> Option<T> {
        self.tokens.lock().get(&self.name).and_then(read)
    }
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn this_month() -> String {
    Timestamp::now().strftime("%Y-%m").to_string()
}
