//! Finds the secret values in a file of settings, such as `.env`.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::names_a_secret;
use crate::redact::MIN_KEY_BYTES;

/// `NAME=value`, `name: value` and `"name": "value"`.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"([A-Za-z_][\w.-]*)["']?[ \t]*[=:][ \t]*(?:"([^"\r\n]*)"|'([^'\r\n]*)'|([^\s,;"'{}]+))"#,
    )
});
static URL_PASSWORD: LazyLock<Regex> = LazyLock::new(|| regex(r#"://[^\s:/@"']*:([^\s/@"']+)@"#));
static WORD_BREAK: LazyLock<Regex> = LazyLock::new(|| regex("([a-z0-9])([A-Z])"));

/// The values that a name or an address marks as secret, or all of a file that is one key.
pub fn secret_values(file: &Path, text: &str) -> Vec<String> {
    let is_secret = |name: &str| {
        names_a_secret(&WORD_BREAK.replace_all(name, "${1}_$2").replace(['.', '-'], "_"))
    };
    let settings = SETTING.captures_iter(text).filter(|setting| is_secret(&setting[1]));
    let named = settings.filter_map(|setting| setting.iter().skip(2).flatten().next());
    let passwords = URL_PASSWORD.captures_iter(text).filter_map(|address| address.get(1));
    let is_one_key = is_secret(&file.file_name().unwrap_or_default().to_string_lossy())
        && text.split_whitespace().count() == 1;
    let values =
        named.chain(passwords).map(|value| value.as_str()).chain(is_one_key.then(|| text.trim()));
    // A short word such as `postgres` stands all over a project, and `${OTHER}` is no value.
    values
        .filter(|value| value.len() >= MIN_KEY_BYTES && !value.starts_with('$'))
        .map(str::to_owned)
        .collect()
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are fixed, and the test compiles each")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_named_as_a_secret_and_could_be_one_is_found() {
        let text = "\u{feff}export API_KEY='first key of two' # note\r\nDB_PASSWORD=postgres\nHOST=db.internal.example\n\
                    URL=postgres://app:s3cret-password@db/app\nKEY_FILE=/etc/app/signing.pem\nTOKEN=${OTHER_VARIABLE}\n\
                    {\"clientSecret\": \"second-key-0123\"}\nauth-token: third-key-0123\n";
        let found = secret_values(Path::new(".env"), text);
        assert_eq!(
            found,
            ["first key of two", "second-key-0123", "third-key-0123", "s3cret-password"]
        );
        assert_eq!(
            secret_values(Path::new("config/master.key"), "0123abcd0123abcd\n"),
            ["0123abcd0123abcd"]
        );
    }
}
