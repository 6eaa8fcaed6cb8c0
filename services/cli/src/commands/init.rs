use serde_json::json;
use withy_checkout::Offer;
use withy_checkout::init::FirstConfig;
use withy_config::PROJECT_CONFIG;

use crate::error::Result;
use crate::follow::is_interactive;
use crate::lookup;
use crate::render::{self, next_steps};
use crate::terminal::{self, Tone};
use crate::view::json::SCHEMA_VERSION;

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

impl Args {
    pub async fn execute(self) -> Result<()> {
        let repository = lookup::repository().await?;
        let mut config = FirstConfig::detect(&repository)?;
        if self.dry_run {
            return terminal::write(config.text().as_bytes()).map(drop);
        }
        config.write(&repository, is_interactive(self.json))?;
        let FirstConfig { found, offer, is_offer_accepted } = config;
        if found.check.is_none() {
            terminal::warn("no check was found: until you set `check`, results are unchecked");
        }
        if let Some(Offer { name, .. }) = offer.filter(|_| !is_offer_accepted) {
            terminal::warn(format!(
                "no API key is set, but `{name}` is installed: the config has lines that would use it"
            ));
        }
        let json = json!({
            "schema_version": SCHEMA_VERSION,
            "file": PROJECT_CONFIG,
            "check": found.check,
            "setup": found.setup,
            "hosts": found.hosts,
        });
        terminal::show_either(self.json, &json, |page| {
            page.line(Tone::Plain, &format!("Wrote {PROJECT_CONFIG}"));
            render::settings::suggestion(page, &found);
            let steps = [
                ("withy doctor".to_owned(), "try the key, the sandbox and the check"),
                ("withy run \"what you want\"".to_owned(), "start"),
            ];
            next_steps(page, &steps);
        })
    }
}
