//! Writes a project's first config.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use withy_config::{Sources, Suggestion};

use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::trust::{Consent, Trust};
use crate::user::{Offer, Question};
use crate::{detect, models, outside, paths};

const OPTIONAL: &str = r#"
# With no model named, the key that is set picks one.
# model = "anthropic/MODEL-ID"

# A second agent reads each task's diff before it lands.
# review = true

# A run pauses once it has spent this many dollars. The default is 20.
# limits.max_usd = 5
"#;

pub struct FirstConfig {
    pub found: Suggestion,
    pub offer: Option<Offer>,
    /// Whether the offer's lines are in force, and not commented out.
    pub is_offer_accepted: bool,
}

impl FirstConfig {
    pub fn detect(repository: &Repository) -> Result<Self> {
        let root = repository.git.root().ok_or(Error::NoCheckout)?;
        let sources =
            Sources { default_model: models::default_model(), ..paths::sources(Some(root)) };
        Ok(Self {
            found: detect::suggestion(root),
            offer: outside::offer(&sources),
            is_offer_accepted: false,
        })
    }

    /// Writes the file, which must not exist yet, and trusts it.
    pub fn write(&mut self, repository: &Repository, may_ask: bool) -> Result<()> {
        let path = paths::project_config(repository.git.top());
        if path.symlink_metadata().is_ok() {
            return Err(Error::ConfigExists);
        }
        // Fail before writing anything if there is no state folder to record trust in.
        paths::home_path(repository.git.root())?;
        let settle = |consent| Trust::settle(repository, Path::new(""), consent);
        let was_trusted = settle(Consent::REMEMBERED).map(|trust| trust.denied.is_empty());
        self.is_offer_accepted = may_ask
            && self.offer.is_some_and(|offer| repository.user.agrees(Question::UseAgent(offer)));
        create(&path, &self.text()).map_err(|cause| Error::ConfigNotWritten { path, cause })?;
        // The user asked for this file, so trust it. The repository's other files stay as trusted as they were.
        match was_trusted {
            Ok(true) => settle(Consent::given(true)).map(drop),
            Ok(false) => Trust::own_config(repository),
            // The next command says which file can't be read.
            Err(_) => Ok(()),
        }
    }

    pub fn text(&self) -> String {
        let Suggestion { check, setup, hosts } = &self.found;
        let entry = |key, value: &Option<String>, sample| match value {
            // A JSON string is also a TOML string.
            Some(value) => format!("{key} = {}", json!(value)),
            None => format!("# {key} = \"{sample}\""),
        };
        let setup = entry("setup", setup, "make install");
        let check = entry("check", check, "make test");
        let mut text = format!(
            "# Prepares each worktree. It can reach the usual package registries.\n{setup}\n\n\
         # Work lands only if this passes on the merged tree.\n{check}\n{OPTIONAL}"
        );
        if let Some(Offer { name, login }) = self.offer {
            let mark = if self.is_offer_accepted { "" } else { "# " };
            text += &format!(
                "\n# It plans, works and reviews, with no API key.\n{mark}agent = \"{name}\"\n"
            );
            if login {
                text += &format!(
                    "# It uses your sign-in, which its commands can then read.\n{mark}agents.{name}.login = true\n"
                );
            }
        }
        if !hosts.is_empty() {
            let hosts = hosts.join("\", \"");
            text += &format!(
                "\n# Lets agents add dependencies. They can reach nothing else.\nsandbox.hosts = [\"{hosts}\"]\n"
            );
        }
        text
    }
}

fn create(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().expect("the config is in a folder");
    if folder.is_symlink() {
        return Err(io::Error::other("its folder is a link"));
    }
    fs::create_dir_all(folder)?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
