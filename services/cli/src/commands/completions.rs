use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::error::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The shell
    shell: Shell,
}

const EXAMPLES: &str = "\
Examples:
  withy completions bash > ~/.local/share/bash-completion/completions/withy
  withy completions zsh > ~/.zfunc/_withy
  withy completions fish > ~/.config/fish/completions/withy.fish";

impl Args {
    pub fn execute(self) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "withy", &mut script);
        terminal::write(&script).map(|_| Exit::Success)
    }
}
