use std::fs;
use std::io::{self, Write};
use std::path::Path;

use serde_json::json;
use withy_config::{PROJECT_CONFIG, Sources, Suggestion};

use crate::error::{Error, Exit, Result};
use crate::follow::is_interactive;
use crate::launch::models;
use crate::launch::outside::Offer;
use crate::render::{self, next_steps};
use crate::repository::Repository;
use crate::terminal::{self, Tone};
use crate::trust::{Consent, Trust};
use crate::view::json::SCHEMA_VERSION;
use crate::{detect, places};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print the config, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print what was found as JSON
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy init
  withy init --dry-run";

const OPTIONAL: &str = r#"
# With no model named, the key that is set picks one.
# model = "anthropic/MODEL-ID"

# A second agent reads each task's diff before it lands.
# review = true

# A run pauses once it has spent this many dollars. The default is 20.
# limits.max_usd = 5
"#;

impl Args {
    pub async fn execute(self) -> Result<Exit> {
        let repository = Repository::here().await?;
        let root = repository.git.root().ok_or_else(|| {
            Error::new("this repository has no checkout to write to")
                .hint("go to one of its worktrees")
        })?;
        let (found, path) = (detect::suggestion(root), places::project_config(root));
        let offer = Offer::find(&Sources {
            default_model: models::default_model(),
            ..places::sources(Some(root))
        });
        if self.dry_run {
            return terminal::write(config(&found, offer.as_ref(), false).as_bytes())
                .map(|_| Exit::Success);
        }
        if path.symlink_metadata().is_ok() {
            return Err(Error::new(format!(
                "{PROJECT_CONFIG} already exists, and was left as it is"
            ))
            .hint("`withy init --dry-run` prints what would be written"));
        }
        let home = places::home_path(Some(root))?;
        let settle = |is_given| {
            Trust::settle(
                &repository,
                "".as_ref(),
                &home,
                Consent { is_given, is_dry_run: !is_given },
            )
        };
        let was_trusted = settle(false).map(|trust| trust.denied().is_empty());
        let is_accepted =
            is_interactive(self.json) && offer.as_ref().is_some_and(Offer::is_accepted);
        write(&path, &config(&found, offer.as_ref(), is_accepted)).map_err(|error| {
            Error::new(format!("cannot write {}: {error}", path.display()))
                .hint("check its folder, and that the disk has room")
        })?;
        // The user has asked for this file. That says nothing of the repository's others.
        match was_trusted {
            Ok(true) => drop(settle(true)?),
            Ok(false) => Trust::own_config(&repository, &home)?,
            // The next command says which file can't be read.
            Err(_) => {}
        }
        if found.check.is_none() {
            terminal::warn("no check was found: until you set `check`, results are unchecked");
        }
        if let Some(Offer { name, .. }) = offer.filter(|_| !is_accepted) {
            terminal::warn(&format!(
                "no API key is set, but `{name}` is installed: the config has lines that would use it"
            ));
        }
        if self.json {
            let Suggestion { check, setup, hosts } = found;
            terminal::show_json(&json!({
                "schema_version": SCHEMA_VERSION,
                "file": PROJECT_CONFIG,
                "check": check,
                "setup": setup,
                "hosts": hosts,
            }))?;
            return Ok(Exit::Success);
        }
        terminal::show(|page| {
            page.line(Tone::Plain, &format!("Wrote {PROJECT_CONFIG}"));
            render::settings::suggestion(page, &found);
            let steps = [
                ("withy doctor".to_owned(), "try the key, the sandbox and the check"),
                ("withy run \"what you want\"".to_owned(), "start"),
            ];
            next_steps(page, &steps);
        })?;
        Ok(Exit::Success)
    }
}

fn config(
    Suggestion { check, setup, hosts }: &Suggestion,
    offer: Option<&Offer>,
    is_accepted: bool,
) -> String {
    let entry = |key, value: &Option<String>, sample| match value {
        // A JSON string is also a TOML string.
        Some(value) => format!("{key} = {}", json!(value)),
        None => format!("# {key} = \"{sample}\""),
    };
    let (setup, check) =
        (entry("setup", setup, "make install"), entry("check", check, "make test"));
    let mut text = format!(
        "# Prepares each worktree. It can reach the usual package registries.\n{setup}\n\n\
         # Work lands only if this passes on the merged tree.\n{check}\n{OPTIONAL}"
    );
    if let Some(Offer { name, login }) = offer {
        let mark = if is_accepted { "" } else { "# " };
        text += &format!(
            "\n# It plans, works and reviews, with no API key.\n{mark}agent = \"{name}\"\n"
        );
        if *login {
            text += &format!(
                "# It uses your sign-in, which is then within its reach.\n{mark}agents.{name}.login = true\n"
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

fn write(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().expect("the config is in a folder");
    if folder.is_symlink() {
        return Err(io::Error::other("its folder is a link"));
    }
    fs::create_dir_all(folder)?;
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
