//! The questions, warnings and notices that the crate has for its user.

use std::path::Path;

use withy_config::{Privilege, Suggestion};

use crate::warning::Warning;

/// The person or program that a repository was opened for. Where no person is present, it agrees to nothing.
pub trait User: Send + Sync {
    fn agrees(&self, question: Question<'_>) -> bool;
    fn warn(&self, warning: &Warning);
    fn tell(&self, notice: Notice<'_>);
}

pub enum Question<'a> {
    /// Whether the repository at `root` gets what its files ask for, with the scripts of its hooks.
    Trust {
        root: &'a Path,
        asked: &'a [Privilege],
        scripts: Vec<&'a Path>,
    },
    /// Whether to run with these gaps in the sandbox, now and later.
    SandboxGaps(&'a [String]),
    /// Whether to use these commands in a project that has no config.
    UseSuggestion(&'a Suggestion),
    UseAgent(Offer),
}

pub enum Notice<'a> {
    /// These commands are used without asking, since the project has no config.
    UsingSuggestion(&'a Suggestion),
    /// The user's branch has moved, so the merged tree is checked before it is applied.
    CheckingMerge,
}

/// An outside agent that is installed, for a user who has no key.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub name: &'static str,
    /// Whether it would have to use its own sign-in.
    pub login: bool,
}
