//! Entry points for the targets in `fuzz/`, which have text and no commits.

use std::path::Path;

use crate::guard::{doctests, loosening};
pub use crate::mixed::Mixed;
use crate::scripts::Scripts;
use crate::source::Source;

pub fn scripts(check: &str, read: &dyn Fn(&Path) -> Option<String>) -> Scripts {
    Scripts::read(check, read)
}

/// Whether `new` is `old` with whole new tests.
pub fn only_adds(old: &str, new: &str) -> bool {
    Source::new(new).only_adds_to(&Source::new(old))
}

/// Whether a test or a doctest of `old` demands less in `new`, by their text alone.
pub fn loosens(old: &str, new: &str) -> bool {
    let (before, after) = (Source::new(old), Source::new(new));
    let is_loosened = |name: &str| loosening::is_loosened(name, None, Some([&before, &after]));
    doctests::silences(old, new) || before.definitions.iter().any(|it| is_loosened(&it.name))
}
