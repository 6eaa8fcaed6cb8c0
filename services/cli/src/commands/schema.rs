use crate::error::{Exit, Result};
use crate::terminal;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

const EXAMPLES: &str = "\
Examples:
  withy schema > plan.schema.json

Then begin a plan with the line: #:schema ./plan.schema.json";

impl Args {
    pub fn execute(self) -> Result<Exit> {
        terminal::write(withy_config::schema().as_bytes()).map(|_| Exit::Success)
    }
}
