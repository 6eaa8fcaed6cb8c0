//! The token that pays for a run.

use std::sync::Arc;

use withy_run::words;

use super::{Token, Tokens, this_month};

#[derive(Clone)]
pub struct Account {
    pub name: String,
    tokens: Arc<Tokens>,
}

impl Account {
    pub(super) fn new(name: String, tokens: Arc<Tokens>) -> Self {
        Self { name, tokens }
    }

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
    pub async fn charge(&self, repository: &str, usd: f64) {
        let charged = self.tokens.change(|tokens| {
            if let Some(token) = tokens.get_mut(&self.name) {
                *token.spent_usd.entry(this_month()).or_default() += usd;
                *token
                    .spent_on
                    .entry(this_month())
                    .or_default()
                    .entry(repository.to_owned())
                    .or_default() += usd;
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
