//! Tests as evidence. A worker uses [`probe`] and [`read`] to learn how each test of a check ended. The coordinator uses
//! [`guard`] to find work that changes what the tests demand, and [`new_tests`] to try new tests on the old code.
//!
//! This crate runs nothing. It makes commits for others to check, and reads their verdicts.

mod edit;
#[cfg(fuzzing)]
pub mod fuzz;
pub mod guard;
mod matching;
mod mixed;
pub mod new_tests;
pub mod paths;
pub mod probe;
pub mod read;
pub mod scripts;
mod source;
mod variants;

pub use variants::{Verdicts, Workbench};

/// A pattern that is compiled at its first use.
macro_rules! pattern {
    ($pattern:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("the pattern is valid"));
        &*COMPILED
    }};
}
use pattern;
