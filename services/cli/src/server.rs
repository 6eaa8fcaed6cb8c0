//! The team's server that a command was pointed at, if any.

use std::sync::OnceLock;

pub const SERVER_VARIABLE: &str = "WITHY_SERVER";
const INSECURE_VARIABLE: &str = "WITHY_INSECURE";

/// Global, like the environment: the choice applies to the whole process.
static CHOSEN: OnceLock<Flags> = OnceLock::new();

#[derive(clap::Args)]
#[command(next_help_heading = "A team's server")]
pub struct Flags {
    /// Use this server in place of your own machine, with the token in WITHY_TOKEN
    #[arg(long, global = true, env = SERVER_VARIABLE, hide_env_values = true, value_name = "URL")]
    server: Option<String>,
    /// Send the token to another host even without TLS
    #[arg(long, global = true, env = INSECURE_VARIABLE, value_parser = clap::builder::FalseyValueParser::new())]
    insecure: bool,
}

impl Flags {
    pub fn choose(self) {
        let _ = CHOSEN.set(self);
    }
}

/// The server's address. An empty one means none, so that `--server ''` overrides `WITHY_SERVER` for one command.
pub fn url() -> Option<&'static str> {
    CHOSEN.get()?.server.as_deref().filter(|url| !url.trim().is_empty())
}

pub fn is_chosen() -> bool {
    url().is_some()
}

pub fn is_insecure() -> bool {
    CHOSEN.get().is_some_and(|flags| flags.insecure)
}
