//! The server's tokens, by the hashes of their secrets, and what each has spent.

mod account;
mod file;
mod first;
mod people;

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

pub use self::account::Account;
use self::people::Person;
use super::{Caller, Role};
use crate::secret;

const MAX_NAME_BYTES: usize = 64;

/// What a token allows.
pub struct Grant {
    pub name: String,
    pub role: Role,
    pub repositories: Vec<RepositoryName>,
    pub monthly_usd: Option<f64>,
    pub expires: Option<Timestamp>,
}

/// The changes to make to a token. A field that is `None` stays as it is.
pub struct Change {
    pub monthly_usd: Option<Option<f64>>,
    pub expires: Option<Option<Timestamp>>,
    pub is_rotated: bool,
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
    /// The part of `spent_usd` whose repository is known, by month and then by repository.
    #[serde(default)]
    spent_on: BTreeMap<String, BTreeMap<String, f64>>,
    pub expires: Option<Timestamp>,
    person: Option<Person>,
    #[serde(skip)]
    revoked: CancellationToken,
    /// Fires when its secrets stop being valid: when it is revoked or rotated.
    #[serde(skip)]
    closed: CancellationToken,
}

pub struct Tokens {
    path: PathBuf,
    by_name: Mutex<BTreeMap<String, Token>>,
    /// Held from a change until it is stored.
    writing: tokio::sync::Mutex<()>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokensError {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("there is already a token `{0}`, and names can't be reused")]
    Exists(String),
    #[error("there is no token `{}`", words::one_line(.0, MAX_NAME_BYTES))]
    Unknown(String),
    #[error("the token `{0}` has been revoked")]
    Revoked(String),
    #[error(
        "the token `{0}` has expired: sign in again with `withy login`, or ask the server's operator to renew it"
    )]
    Expired(String),
    #[error("the token is unknown, or has been revoked")]
    NoSuchSecret,
    #[error("the name `{0}` belongs to another token: ask the server's operator for a token")]
    Taken(String),
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl Tokens {
    pub fn open(path: PathBuf) -> Result<Self, TokensError> {
        let by_name =
            file::read(&path).map_err(|cause| TokensError::Io { path: path.clone(), cause })?;
        Ok(Self { path, by_name: Mutex::new(by_name), writing: Default::default() })
    }

    /// Returns the new token and its secret.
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
            token.closed.cancel();
            Ok(token.clone())
        })
        .await
    }

    /// Changes a token. Returns it with its new secret, which is empty unless it was rotated.
    pub async fn amend(&self, name: &str, change: Change) -> Result<(Token, String), TokensError> {
        let secret = if change.is_rotated { self.new_secret()? } else { String::new() };
        let changed = self.change(|tokens| {
            let token =
                tokens.get_mut(name).ok_or_else(|| TokensError::Unknown(name.to_owned()))?;
            let grant = Grant {
                name: name.to_owned(),
                role: token.role,
                repositories: Vec::new(),
                monthly_usd: change.monthly_usd.unwrap_or(token.monthly_usd),
                expires: change.expires.unwrap_or(token.expires),
            };
            grant.check().map_err(TokensError::Invalid)?;
            if token.revoked_by.is_some() {
                return Err(TokensError::Invalid("that token has been revoked, which can't be undone"));
            }
            if change.is_rotated
                && token.created_by == Caller::SOCKET
                && name == token.role.as_str()
            {
                return Err(TokensError::Invalid(
                    "to rotate one of the server's own tokens, remove its file and restart the server",
                ));
            }
            (token.monthly_usd, token.expires) = (grant.monthly_usd, grant.expires);
            if change.is_rotated {
                token.sha256 = hash(&secret);
                token.person.iter_mut().for_each(Person::sign_out);
                std::mem::take(&mut token.closed).cancel();
            }
            Ok(token.clone())
        });
        Ok((changed.await?, secret))
    }

    /// Whether a token is the forge service's, or the one that the server's own schedules have.
    pub fn is_service(&self, name: &str) -> bool {
        let is_it = |token: &Token| token.role == Role::Forge || name == Role::Admin.as_str();
        name == Caller::SOCKET || self.lock().get(name).is_some_and(is_it)
    }

    /// Whether more than one person can start runs.
    pub fn is_shared(&self) -> bool {
        let is_person = |it: &&Token| {
            it.role == Role::Client && it.revoked_by.is_none() && !is_past(it.expires)
        };
        self.lock().values().filter(is_person).count() > 1
    }

    pub fn list(&self) -> BTreeMap<String, Token> {
        self.lock().clone()
    }

    /// The caller that a secret belongs to, and a signal that fires when the token is revoked or rotated.
    pub fn identify(&self, secret: &str) -> Result<(Caller, CancellationToken), TokensError> {
        let sha256 = hash(secret);
        let tokens = self.lock();
        let (name, token, ends) = tokens
            .iter()
            .filter(|(_, token)| token.revoked_by.is_none())
            .find_map(|(name, token)| match token.sha256 == sha256 {
                true => Some((name, token, None)),
                false => Some((name, token, Some(token.person.as_ref()?.end_of(&sha256)?))),
            })
            .ok_or(TokensError::NoSuchSecret)?;
        if is_past(token.expires) || is_past(ends) {
            return Err(TokensError::Expired(name.clone()));
        }
        let caller = Caller {
            name: name.clone(),
            role: token.role,
            repositories: token.repositories.clone(),
        };
        Ok((caller, token.closed.clone()))
    }

    pub fn account(self: &Arc<Self>, name: &str) -> Result<Account, TokensError> {
        if self.lock().get(name).is_some_and(|token| token.revoked_by.is_some()) {
            return Err(TokensError::Revoked(name.to_owned()));
        }
        Ok(Account::new(name.to_owned(), self.clone()))
    }

    fn new_secret(&self) -> Result<String, TokensError> {
        let random = secret::new().map_err(|cause| TokensError::Io {
            path: self.path.clone(),
            cause: io::Error::other(cause),
        })?;
        Ok(format!("withy_{random}"))
    }

    async fn add(&self, grant: Grant, secret: &str, by: &str) -> Result<Token, TokensError> {
        let name = grant.name.clone();
        let token = Token::new(grant, secret, by)?;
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
        let is_plain = self.name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@+".contains(c));
        if !is_plain || !(1..=MAX_NAME_BYTES).contains(&self.name.len()) {
            return Err(
                "a token's name must be 1 to 64 letters, digits, `-`, `_`, `.`, `+` and `@`",
            );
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
                Err("a monthly limit must be a number of US dollars above 0")
            }
            _ => Ok(()),
        }
    }
}

impl Token {
    fn new(grant: Grant, secret: &str, by: &str) -> Result<Self, TokensError> {
        grant.check().map_err(TokensError::Invalid)?;
        let Grant { role, repositories, monthly_usd, expires, .. } = grant;
        Ok(Self {
            role,
            sha256: hash(secret),
            repositories,
            monthly_usd,
            expires,
            spent_usd: BTreeMap::new(),
            spent_on: BTreeMap::new(),
            created: format!("{:.0}", Timestamp::now()),
            created_by: by.to_owned(),
            revoked_by: None,
            person: None,
            revoked: CancellationToken::new(),
            closed: CancellationToken::new(),
        })
    }

    /// Spending by repository, for this month or all time. Spending with no known repository is under the empty name.
    pub fn spend(&self, is_this_month: bool) -> BTreeMap<String, f64> {
        let counts = |month: &String| !is_this_month || *month == this_month();
        let mut spend = BTreeMap::<String, f64>::new();
        for (repository, usd) in self.spent_on.iter().filter(|it| counts(it.0)).flat_map(|it| it.1)
        {
            *spend.entry(repository.clone()).or_default() += usd;
        }
        let all: f64 = self.spent_usd.iter().filter(|it| counts(it.0)).map(|it| it.1).sum();
        let rest = all - spend.values().sum::<f64>();
        spend.extend((rest > 1e-6).then_some((String::new(), rest)));
        spend
    }

    pub fn spent_this_month(&self) -> f64 {
        self.spent_usd.get(&this_month()).copied().unwrap_or_default()
    }
}

fn is_past(time: Option<Timestamp>) -> bool {
    time.is_some_and(|it| it <= Timestamp::now())
}

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

fn this_month() -> String {
    Timestamp::now().strftime("%Y-%m").to_string()
}
