//! Runs another program as an agent, with the same endings as the built-in agent.
//!
//! The work is done in rounds. Each starts the program in the job's sandbox, gives it a message and reads its output to the end.
//! Its answer goes through the same `Finish` or `SubmitPlan` as a model's call, and a refusal starts another round.
//!
//! A [`dialect`] knows one kind of program, and does no I/O. To add a kind, write one. The sandbox and the gateway apply whatever
//! the program does; rules and hooks apply only to the calls that it asks about.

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
