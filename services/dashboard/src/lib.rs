//! Web pages that show and steer runs, rendered here and kept live over server-sent events.
//!
//! It is a client of the coordinator like any other, and stores nothing: all that it keeps, in memory, is who has signed
//! in. It reads none of the user's files; a [`Starter`] does whatever needs them.
//!
//! Every text reaches a page through a template, which escapes it, and no page may run a script but its own assets
//! (`what_agents_and_repositories_write_stays_text`).

mod access;
mod actions;
mod feedback;
mod guard;
mod html;
mod oidc;
mod pages;
mod routes;
mod sessions;
mod starter;
mod state;

pub use oidc::{Oidc, challenge};
pub use sessions::new_secret;
pub use starter::Starter;
pub use state::{Checkout, Dashboard};
