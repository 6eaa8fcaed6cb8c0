//! The `withy` program: the command line, and the way into each service.
//!
//! The CLI is the only part of withy that reads the user's files or writes their repository, to which it adds nothing
//! but objects and refs, until `withy apply`. It decides nothing about a run: it is always a gRPC client of the coordinator.
//!
//! - [`commands`] has a file for each command.
//! - [`client`] reaches the coordinator, and alone makes the wire's messages.
//! - [`render`] does no I/O. It fills a [`terminal::Page`], which cleans all text that is put on it
//!   (`a_page_obeys_no_text`).

mod approval;
mod client;
mod commands;
mod control;
mod delivery;
mod demo_app;
mod detect;
mod dream;
mod error;
mod follow;
mod hook_files;
mod launch;
mod lookup;
mod loops;
mod moved;
mod places;
mod progress;
mod removal;
mod render;
mod repository;
mod server;
mod terminal;
mod trust;
mod upkeep;
mod view;

use std::process::ExitCode;

fn main() -> ExitCode {
    let exit = commands::Cli::read().execute().unwrap_or_else(|error| {
        terminal::note(|page| error.render(page));
        error.exit()
    });
    ExitCode::from(exit as u8)
}
