//! Which of a client's variables hold keys.

use withy_plan::Settings;
use withy_policy::Redactor;

use crate::belongings::Belongings;

const SECRET_WORDS: [&str; 8] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PGPASSWORD", "PASSPHRASE"];

/// A name that ends in one of these says where a secret is, or which one, and not what it is.
const POINTER_WORDS: [&str; 9] =
    ["FILE", "PATH", "DIR", "URL", "ENDPOINT", "ID", "NAME", "COMMAND", "CMD"];

/// A shorter secret would be found by chance.
const MIN_SECRET_BYTES: usize = 8;

pub struct Keys {
    /// For all that is stored or shown.
    pub hidden: Redactor,
    /// For work. What the user handed to commands with `sandbox.env` is theirs to have written down.
    pub kept_from_landing: Redactor,
}

impl Keys {
    pub fn new(belongings: &Belongings, settings: &Settings) -> Self {
        let of_providers = belongings.provider_keys(settings);
        let names = belongings.environment.keys().filter_map(|name| name.to_str());
        let (passed, others): (Vec<_>, Vec<_>) = names
            .filter(|name| names_a_secret(name))
            .partition(|name| settings.sandbox.env.iter().any(|passed| passed == name));
        let values = |names: Vec<&str>| -> Vec<_> {
            names.into_iter().filter_map(|name| belongings.key(name)).collect()
        };
        let (passed, mut withheld) = (values(passed), values(others));
        withheld.retain(|key| !passed.contains(key));
        withheld.extend(of_providers);
        withheld.extend(
            belongings.setup_secrets.values().filter(|it| it.len() >= MIN_SECRET_BYTES).cloned(),
        );
        Self {
            hidden: Redactor::new([withheld.clone(), passed].concat()),
            kept_from_landing: Redactor::new(withheld),
        }
    }
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split('_').collect();
    words.iter().any(|word| SECRET_WORDS.contains(word))
        && !words.last().is_some_and(|word| POINTER_WORDS.contains(word))
        && !words.contains(&"PUBLIC")
        && !name.starts_with("GIT_CONFIG_KEY_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_a_secret_from_a_pointer_to_one() {
        for name in ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "SECRET_KEY_BASE", "db_password"] {
            assert!(names_a_secret(name), "{name}");
        }
        for name in ["KEYBOARD", "SSH_KEY_PATH", "TOKEN_URL", "PUBLIC_KEY", "GIT_CONFIG_KEY_0"] {
            assert!(!names_a_secret(name), "{name}");
        }
    }
}
