//! Issues, pull requests, reviews and CI on GitHub, Gitea and Forgejo.
//!
//! The two APIs differ in few places, so one [`Repo`] speaks both. It knows nothing of runs or of git. A token goes to
//! its own forge's address and to no other (`a_log_is_fetched_without_the_token` in `tests/outside/groups/github.py`).

mod ci;
mod comments;
mod credential;
mod error;
mod forge;
mod http;
mod issues;
pub mod marks;
mod permission;
mod pulls;
mod repo;
pub mod text;
mod types;

pub use ci::Failure;
pub use comments::Comment;
pub use credential::is_signed;
pub use error::ForgeError;
pub use forge::Forge;
pub use issues::Event;
pub use pulls::Proposal;
pub use repo::Repo;
pub use types::{Issue, Pull, User};
