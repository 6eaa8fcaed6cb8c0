//! The `withy` program: the command line, and the way into each service.
//!
//! The CLI parses, calls and prints. It decides nothing about a run, which the coordinator does, and what reads or writes
//! the user's repository is in [`withy_checkout`].
//!
//! - [`commands`] has a file for each command.
//! - [`client`] reaches the coordinator, and [`start`] is the one way to start a run there.
//! - [`render`] does no I/O. It fills a [`terminal::Page`], which cleans all text that is put on it
//!   (`a_page_obeys_no_text`).

mod client;
mod commands;
mod consolidate;
mod control;
mod error;
mod flags;
mod follow;
mod forge;
mod goal;
mod http;
mod lookup;
mod loops;
mod model_call;
mod progress;
mod render;
mod retention;
mod scheduler;
mod server;
mod start;
mod takeover;
mod terminal;
mod trace_viewer;
mod user;
mod view;

use std::process::ExitCode;

fn main() -> ExitCode {
    let exit = commands::Cli::read().execute().unwrap_or_else(|error| {
        terminal::note(|page| page.error(&error));
        error.exit()
    });
    ExitCode::from(exit as u8)
}
