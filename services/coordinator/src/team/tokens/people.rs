//! The tokens of people who sign in with the team's identity provider.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Grant, Token, Tokens, TokensError, hash, is_past};
use crate::team::Role;

/// How long a sign-in lasts. Somebody who is removed from the identity provider loses access within this time.
const SECRET_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_SECRETS: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    subject: String,
    /// The hash and the expiry of each sign-in's secret, oldest first.
    secrets: Vec<(String, Timestamp)>,
}

impl Person {
    pub fn end_of(&self, sha256: &str) -> Option<Timestamp> {
        Some(self.secrets.iter().find(|(it, _)| it == sha256)?.1)
    }

    pub fn sign_out(&mut self) {
        self.secrets.clear();
    }
}

impl Tokens {
    /// Returns the person's token, and a new secret for it.
    pub async fn sign_in(
        &self,
        name: &str,
        subject: String,
        monthly_usd: Option<f64>,
        by: &str,
    ) -> Result<(Token, String), TokensError> {
        let secret = self.new_secret()?;
        let grant = Grant {
            name: name.to_owned(),
            role: Role::Client,
            repositories: Vec::new(),
            monthly_usd,
            expires: None,
        };
        // The token's own secret is never shown: the person uses only the secrets of their sign-ins.
        let mut first = Token::new(grant, &self.new_secret()?, by)?;
        first.person = Some(Person { subject: subject.clone(), secrets: Vec::new() });
        let token = self.change(|tokens| {
            let token = tokens.entry(name.to_owned()).or_insert(first);
            if token.revoked_by.is_some() || is_past(token.expires) {
                return Err(TokensError::Revoked(name.to_owned()));
            }
            let person = token.person.as_mut().filter(|it| it.subject == subject);
            let secrets = &mut person.ok_or_else(|| TokensError::Taken(name.to_owned()))?.secrets;
            secrets.push((hash(&secret), Timestamp::now() + SECRET_LIFE));
            secrets.drain(..secrets.len().saturating_sub(MAX_SECRETS));
            Ok(token.clone())
        });
        Ok((token.await?, secret))
    }
}
