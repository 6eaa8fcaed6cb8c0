//! Finds the secret values in a file of settings, such as `.env`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::redact::{MIN_KEY_BYTES, tokens};
use crate::{Redactor, names_a_secret};

/// `NAME=value`, `name: value` and `"name": "value"`, anywhere in a line. The value may begin a list or a block of YAML.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"([A-Za-z_][\w.-]*)["']?[ \t]*[=:][ \t]*(?:\[\s*|[>|]-?\s+)?(?:"([^"\r\n]*)"|'([^'\r\n]*)'|([^\s,;"'{}]+))"#,
    )
});
/// `NAME=value` with no quotes, to the line's end or its comment.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?mR)^[\u{feff} \t]*(?:export )?(\w+)[ \t]*=[ \t]*([^\s"'].*?)(?:[ \t]+#.*|[ \t]*)$"#)
});
/// A key in the user part of a URL, as in a Sentry DSN.
static URL_KEY: LazyLock<Regex> = LazyLock::new(|| regex(r"://(\w{20,})@"));
static WORD_BREAK: LazyLock<Regex> = LazyLock::new(|| regex("([a-z0-9])([A-Z])"));

/// Name endings that mark a secret in a settings file. Not used for the environment, where `PWD` is harmless.
const MORE_WORDS: [&str; 6] = ["PASS", "PWD", "PAT", "SALT", "AUTH", "CREDENTIALS"];
const MIN_PASSWORD_BYTES: usize = 8;

/// Whether people keep secrets in a file of this name.
pub fn is_for_secrets(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_sample =
        ["example", "sample", "template", "dist"].iter().any(|word| name.contains(word));
    !is_sample
        && (name.starts_with(".env")
            || name.ends_with(".env")
            || name == ".npmrc"
            || name == ".pypirc")
}

/// The secrets in a settings file: values recognised by name, place in a URL or shape, or the whole text if it is a single key.
pub fn secret_values(file: &Path, text: &str) -> BTreeSet<String> {
    let settings = SETTING.captures_iter(text).chain(LINE.captures_iter(text));
    let named = settings.filter_map(|setting| secret_in(&setting));
    let in_addresses =
        URL_KEY.captures_iter(text).filter_map(|address| Some(address.get(1)?.as_str()));
    let shaped = tokens(text.as_bytes()).filter_map(|place| text.get(place));
    let is_one_key =
        names_a_secret(&words(&file.file_name().unwrap_or_default().to_string_lossy()))
            && text.split_whitespace().count() == 1;
    let values = named.chain(in_addresses).chain(shaped).chain(is_one_key.then(|| text.trim()));
    let private =
        Redactor::default().secrets(text.as_bytes()).into_iter().flat_map(String::from_utf8);
    values.filter(|value| value.len() >= MIN_KEY_BYTES).map(str::to_owned).chain(private).collect()
}

fn secret_in<'a>(setting: &Captures<'a>) -> Option<&'a str> {
    let name = words(&setting[1]);
    let value = setting.iter().skip(2).flatten().next()?.as_str();
    if name.contains("WEBHOOK") && value.starts_with("https://") {
        return Some(value);
    }
    let is_variable = value.starts_with('$') && !setting[0].ends_with('\'');
    let is_path = value.starts_with(['/', '.', '~']) && value.contains('.');
    let is_mixed =
        value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic);
    let last = name.rsplit('_').next()?;
    // `TOKEN_ISSUER` is no secret, and `SECRET_KEY_BASE` is.
    let is_plural = last.strip_suffix('S').is_some_and(names_a_secret) && is_mixed;
    let is_named = is_plural
        || MORE_WORDS.contains(&last)
        || names_a_secret(&name) && (names_a_secret(last) || is_mixed);
    if !is_named || is_variable || is_path || value.contains("://") {
        None
    } else if value.len() >= MIN_KEY_BYTES {
        Some(value)
    } else {
        // A short value could occur by chance, so the secret is the whole `NAME=value`.
        Some(setting.get(0)?.as_str()).filter(|_| is_mixed && value.len() >= MIN_PASSWORD_BYTES)
    }
}

/// Normalises a name: `clientSecret` and `client-secret` both become `CLIENT_SECRET`.
fn words(name: &str) -> String {
    WORD_BREAK.replace_all(name, "${1}_$2").replace(['.', '-'], "_").to_ascii_uppercase()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are fixed, and the test compiles each")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_in_files_as_people_write_them() {
        for (text, secret) in [
            ("\u{feff}export API_KEY='first key of two' # note\r\n", "first key of two"),
            ("URL=postgres://app:s3cret-password@db/app", "s3cret-password"),
            ("{\"clientSecret\": \"second-key-0123\"}", "second-key-0123"),
            ("{\"tokens\": [\"fourth-key-0123\"]}", "fourth-key-0123"),
            ("client_secret: >-\n  fifth-key-0123\n", "fifth-key-0123"),
            ("auth-token: third-key-0123", "third-key-0123"),
            ("SMTP_PASS=abc,defghijklm # note\r\n", "abc,defghijklm"),
            ("SECRET_KEY='$2b$12$abcdefgh'", "$2b$12$abcdefgh"),
            ("SECRET_KEY_BASE=0123abcd0123abcd", "0123abcd0123abcd"),
            ("MYSQL_PWD=hunter2222", "MYSQL_PWD=hunter2222"),
            ("GH=ghp_0123456789abcdefghij", "ghp_0123456789abcdefghij"),
            ("SLACK_WEBHOOK_URL=https://example.com/T0/B0", "https://example.com/T0/B0"),
            ("SENTRY_DSN=https://0123456789abcdef0123@example.com/1", "0123456789abcdef0123"),
        ] {
            assert_eq!(Vec::from_iter(secret_values(Path::new(".env"), text)), [secret]);
        }
        assert_eq!(secret_values(Path::new("config/master.key"), "0123abcd0123abcd\n").len(), 1);
        let line = "QUJD".repeat(16);
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{line}\n-----END PRIVATE KEY-----\n");
        assert!(secret_values(Path::new("dev.pem"), &pem).contains(&line));
    }

    #[test]
    fn other_settings_are_no_secrets() {
        let text = "DB_PASSWORD=postgres\nHOST=db.internal.example\nKEY_FILE=/etc/app/signing.pem\n\
                    TOKEN=${OTHER_VARIABLE}\nJWT_TOKEN_ISSUER=http://localhost:3000\nTOKEN_AUDIENCE=my-company-api\n\
                    GOOGLE_APPLICATION_CREDENTIALS=./service-account.json\n";
        assert_eq!(secret_values(Path::new(".env"), text), BTreeSet::new());
    }
}
