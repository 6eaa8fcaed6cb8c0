use crate::error::{Exit, Result};
use crate::terminal;

/// Print the JSON Schema of plan files, with which an editor can complete and check them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {}

const EXAMPLES: &str = "\
Examples:
  withy schema > plan.schema.json

Then begin a plan with the line: #:schema ./plan.schema.json";

impl Args {
    pub fn execute(self) -> Result<Exit> {
        terminal::write(withy_plan::SCHEMA.as_bytes()).map(|_| Exit::Success)
    }
}
