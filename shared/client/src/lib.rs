//! The coordinator's API for the CLI and the dashboard: its calls, and runs and tasks as they come back.
//!
//! It knows nothing of terminals, pages or the user's files, and the caller makes the connection.

mod calls;
pub mod clean;
mod error;
pub mod view;
mod wire;
pub mod words;

pub use self::calls::OtherCommand;
pub use calls::{
    Attachment, Chunks, Client, Listed, Publications, ScheduleHold, StoredRun, Terms, Token,
    Updates, login_name, sign_in,
};
pub use error::ClientError;
