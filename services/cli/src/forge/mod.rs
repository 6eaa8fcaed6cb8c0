//! Tickets in and pull requests out, for `run`, `pr`, `follow` and `serve forge`.
//!
//! Nothing here waits for a run or depends on state of its own. Each step reads the forge and the coordinator, and does the one
//! thing that comes next. A run's id is derived from what it answers, and each reply records what it has answered, so an
//! interrupted step can simply be repeated.

mod description;
mod feedback;
mod forges;
mod issue;
mod publish;
mod pull;
mod reply;
mod round;
mod service;
mod session;
pub mod ticket;
mod webhooks;

pub use self::forges::Forges;
pub use self::publish::{Published, Route, catch_up};
pub use self::pull::{Step, Watch};
pub use self::service::Service;
pub use self::session::{Polling, Session};
