//! Tickets in and pull requests out, for `run`, `pr`, `follow` and `serve forge`.
//!
//! Nothing here waits for a run or keeps state that it needs. Each step looks at the forge and at the coordinator, and
//! does the one thing that is next. A run's id follows from what it answers, and a reply notes what it has answered, so a
//! step that is cut short is simply taken again.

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
pub use self::publish::{Published, Route};
pub use self::pull::{Step, Watch};
pub use self::service::Service;
pub use self::session::{Polling, Session};
