//! Tokens, the signature of a GitHub App, and that of a webhook.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use ring::hmac;
use ring::rand::SystemRandom;
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;
use withy_config::{ForgeKind, ForgeSettings};

use crate::error::{ForgeError, Result};

const GITHUB_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
const GH_LIMIT: Duration = Duration::from_secs(30);

pub enum Credential {
    Token(String),
    App { id: u64, key: Box<RsaKeyPair> },
}

impl Credential {
    pub async fn of(settings: &ForgeSettings, host: &str) -> Result<Self> {
        if let Some((id, file)) = &settings.app {
            let key = read_key(file)
                .map_err(|cause| ForgeError::BadKey(format!("{}: {cause}", file.display())))?;
            return Ok(Self::App { id: *id, key: key.into() });
        }
        let usual = GITHUB_VARIABLES.into_iter().filter(|_| settings.is_github_com());
        let names = settings.token_env.as_deref().map_or(Vec::from_iter(usual), |name| vec![name]);
        let mut token = names.iter().find_map(|name| clean(&std::env::var(name).ok()?));
        if token.is_none() && settings.token_env.is_none() && settings.kind == ForgeKind::Github {
            token = of_gh(host).await;
        }
        let variable = names.first().map(|it| (*it).to_owned());
        token.map(Self::Token).ok_or(ForgeError::NoToken { forge: settings.url.clone(), variable })
    }
}

/// A JSON Web Token with which an App asks for tokens.
pub fn sign(id: u64, key: &RsaKeyPair) -> Result<String> {
    // Backdated, since GitHub's clock may be behind.
    let now = Timestamp::now().as_second() - 60;
    let parts = [
        json!({"alg": "RS256", "typ": "JWT"}),
        json!({"iat": now, "exp": now + 540, "iss": id.to_string()}),
    ];
    let text = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    let signed = key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), text.as_bytes(), &mut signature);
    signed.map_err(|error| ForgeError::BadKey(error.to_string()))?;
    Ok(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

/// Whether `header`, a webhook's `X-Hub-Signature-256`, shows that the holder of `secret` sent `body`.
pub fn is_signed(secret: &str, header: &str, body: &[u8]) -> bool {
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let tag = header.strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    tag.is_some_and(|tag| hmac::verify(&key, body, &tag).is_ok())
}

fn read_key(file: &Path) -> std::result::Result<RsaKeyPair, String> {
    let key = match PrivateKeyDer::from_pem_file(file).map_err(|error| error.to_string())? {
        PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
        other => RsaKeyPair::from_pkcs8(other.secret_der()),
    };
    key.map_err(|error| format!("it is not an RSA key: {error}"))
}

async fn of_gh(host: &str) -> Option<String> {
    let mut gh = tokio::process::Command::new("gh");
    gh.args(["auth", "token", "--hostname", host]).stdin(Stdio::null()).kill_on_drop(true);
    let output = withy_system::timeout(GH_LIMIT, gh.output()).await.ok()?.ok()?;
    clean(str::from_utf8(&output.stdout).ok()?).filter(|_| output.status.success())
}

fn clean(token: &str) -> Option<String> {
    Some(token.trim().to_owned())
        .filter(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_graphic()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_webhook_needs_the_signature_of_its_own_body() {
        // The example in GitHub's manual.
        let header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
        let is_signed = |header, body: &str| {
            super::is_signed("It's a Secret to Everybody", header, body.as_bytes())
        };
        assert!(is_signed(header, "Hello, World!"));
        assert!(
            !is_signed(header, "Hello, World?") && !is_signed("sha256=", "") && !is_signed("", "")
        );
    }
}
