//! Has another program do an agent's work, and ends as the built-in agent would.
//!
//! The work is done in rounds. Each starts the program in the job's sandbox, gives it a message and reads it to its end.
//! What it answers is put to the same `Finish` or `SubmitPlan` as a model's call, and a refusal opens another round.
//!
//! A [`dialect`] knows one kind of program, and does no I/O. To add a kind, write one. The sandbox and the gateway
//! hold whatever the program does; rules and hooks hold only for the calls that it asks about.

mod answer;
mod attempt;
mod briefing;
mod calls;
mod dialect;
mod hook;
mod keys;
mod round;
mod runner;
mod work;

pub use hook::{HookListener, run_hook};
pub use keys::{Keys, Route};
pub use runner::{Host, Runner};
