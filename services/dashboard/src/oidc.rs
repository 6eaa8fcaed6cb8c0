//! Signs people in with the team's OpenID Connect provider: the code flow with PKCE, and then its `userinfo`.
//!
//! The identity comes straight from the provider, over the dashboard's own connection, so no signature is verified.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};
use withy_proto::{Remote, v1};

use crate::sessions::new_secret;

const CALL_LIMIT: Duration = Duration::from_secs(20);
const CODE_LIFE: Duration = Duration::from_mins(2);
const GROUP: &str = "group:";

pub struct Oidc {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    /// Who may sign in: email addresses, `@DOMAIN` and `group:NAME`.
    pub allowed: Vec<String>,
    pub monthly_usd: Option<f64>,
    pub http: reqwest::Client,
    /// The team's server, with the dashboard's own token.
    pub server: Remote,
    /// The secrets that `withy login` has yet to fetch, by code and challenge.
    pub waiting: Mutex<HashMap<[String; 2], (String, Instant)>>,
}

/// The port and challenge of `withy login`, if that began the sign-in.
#[derive(Deserialize)]
pub struct Terminal {
    port: Option<u16>,
    #[serde(default)]
    challenge: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProviderAnswer {
    code: String,
    state: String,
    error: Option<String>,
}

pub enum SignedIn {
    /// A sign-in from a browser, with the person's secret.
    Browser(String),
    /// A sign-in from `withy login`, with the loopback URL that delivers its code.
    Terminal(String),
}

#[derive(Deserialize)]
struct Provider {
    authorization_endpoint: String,
    token_endpoint: String,
    userinfo_endpoint: String,
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    #[serde(default)]
    id_token: String,
}

#[derive(Deserialize)]
struct Person {
    sub: String,
    email: Option<String>,
    email_verified: Option<bool>,
    groups: Option<Vec<String>>,
}

impl Oidc {
    /// Returns the URL to send the browser to, and the state that it must bring back in a cookie.
    pub(crate) async fn begin(
        &self,
        callback: &str,
        terminal: Terminal,
    ) -> Result<(String, String), String> {
        if !terminal.challenge.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
            return Err("that link did not come from `withy login`".to_owned());
        }
        let (state, verifier) = (new_secret(), new_secret());
        let has_groups = self.allowed.iter().any(|it| it.starts_with(GROUP));
        let fields = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", callback),
            ("scope", if has_groups { "openid email groups" } else { "openid email" }),
            ("state", &state),
            ("code_challenge", &challenge(&verifier)),
            ("code_challenge_method", "S256"),
        ];
        let url = Url::parse_with_params(&self.provider().await?.authorization_endpoint, fields);
        let attempt =
            format!("{state}.{verifier}.{}.{}", terminal.port.unwrap_or(0), terminal.challenge);
        Ok((url.map_err(|error| error.to_string())?.into(), attempt))
    }

    pub(crate) async fn end(
        &self,
        callback: &str,
        attempt: &str,
        answer: ProviderAnswer,
    ) -> Result<SignedIn, String> {
        let [verifier, port, challenge] = match Vec::from_iter(attempt.split('.'))[..] {
            [state, verifier, port, challenge] if state == answer.state => {
                [verifier, port, challenge]
            }
            _ => {
                return Err(
                    "that sign-in did not begin in this browser, or has expired: try again"
                        .to_owned(),
                );
            }
        };
        if let Some(error) = answer.error {
            return Err(format!("the identity provider has refused: {error:.100}"));
        }
        let provider = self.provider().await?;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &answer.code),
            ("redirect_uri", callback),
            ("code_verifier", verifier),
        ];
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let ask = self
            .http
            .post(provider.token_endpoint)
            .basic_auth(&self.client_id, Some(&self.client_secret));
        let granted: Granted =
            json(ask.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)).await?;
        let mut person: Person =
            json(self.http.get(provider.userinfo_endpoint).bearer_auth(granted.access_token))
                .await?;
        // Some providers put `email_verified` only in the ID token.
        let claims = claims(&granted.id_token).filter(|it| it.email == person.email);
        person.email_verified = person.email_verified.or(claims.and_then(|it| it.email_verified));
        let name = admitted(&self.allowed, &person)?;
        let request = v1::SignInRequest {
            name,
            subject: format!("{} {}", self.issuer, person.sub),
            monthly_usd: self.monthly_usd,
        };
        let secret = withy_client::sign_in(self.server.link(), request)
            .await
            .map_err(|error| error.to_string())?;
        let Some(port) = port.parse::<u16>().ok().filter(|port| *port > 0) else {
            return Ok(SignedIn::Browser(secret));
        };
        let code = new_secret();
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        waiting.retain(|_, (_, made)| made.elapsed() < CODE_LIFE);
        waiting.insert([code.clone(), challenge.to_owned()], (secret, Instant::now()));
        Ok(SignedIn::Terminal(format!("http://127.0.0.1:{port}/?code={code}")))
    }

    pub(crate) fn exchange(&self, code: &str, verifier: &str) -> Option<String> {
        let taken = self
            .waiting
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .remove(&[code.to_owned(), challenge(verifier)]);
        taken.filter(|(_, made)| made.elapsed() < CODE_LIFE).map(|(secret, _)| secret)
    }

    async fn provider(&self) -> Result<Provider, String> {
        json(self.http.get(format!("{}/.well-known/openid-configuration", self.issuer))).await
    }
}

/// The PKCE challenge for a verifier (S256).
pub fn challenge(verifier: &str) -> String {
    URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

fn claims(id_token: &str) -> Option<Person> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(id_token.split('.').nth(1)?).ok()?).ok()
}

/// Returns the person's email address, if they may sign in.
fn admitted(allowed: &[String], person: &Person) -> Result<String, String> {
    let email = person.email.as_ref().filter(|_| person.email_verified != Some(false));
    let email =
        email.ok_or("the identity provider has no verified email address for you")?.to_lowercase();
    let allows = |rule: &String| match rule.strip_prefix(GROUP) {
        Some(group) => person.groups.iter().flatten().any(|it| it == group),
        None if person.email_verified.is_none() => false,
        None if rule.starts_with('@') => email.ends_with(&rule.to_lowercase()),
        None => rule.eq_ignore_ascii_case(&email),
    };
    if allowed.iter().any(allows) {
        Ok(email)
    } else {
        Err(format!("the address {email} may not use this server: ask its operator"))
    }
}

async fn json<T: DeserializeOwned>(call: reqwest::RequestBuilder) -> Result<T, String> {
    let answered =
        async { call.timeout(CALL_LIMIT).send().await?.error_for_status()?.bytes().await };
    let body = answered
        .await
        .map_err(|error| format!("a call to the identity provider has failed: {error}"))?;
    serde_json::from_slice(&body)
        .map_err(|error| format!("the identity provider's answer can't be read: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_those_who_are_named_get_in() {
        let allowed = ["@example.com", "bo@other.test", "group:staff"].map(str::to_owned);
        let is_in = |email: &str, email_verified, group: &str| {
            let person = Person {
                sub: "1".into(),
                email: Some(email.into()),
                email_verified,
                groups: Some(vec![group.into()]),
            };
            admitted(&allowed, &person).is_ok()
        };
        assert!(
            is_in("Ada@Example.com", Some(true), "")
                && is_in("bo@other.test", Some(true), "")
                && is_in("c@d.test", None, "staff")
        );
        assert!(
            !is_in("ada@example.com", Some(false), "")
                && !is_in("ada@example.com", None, "")
                && !is_in("eve@notexample.com", Some(true), "")
                && !is_in("eve@other.test", Some(true), "guests")
        );
    }
}
