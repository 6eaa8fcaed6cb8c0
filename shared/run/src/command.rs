//! Checks that a text can be run as a shell command.

use crate::error::{PlanError, quote};

pub fn required(text: &str) -> Result<String, PlanError> {
    if text.trim().is_empty() {
        return Err(PlanError::new(
            "the command is empty",
            "give a shell command, such as \"make generate\"",
        ));
    }
    if text.contains('\0') {
        return Err(PlanError::new(
            format!(
                "the command {} contains a NUL character, which a shell cannot be given",
                quote(text)
            ),
            "remove it, or let the command make it: printf '\\0'",
        ));
    }
    Ok(text.to_owned())
}

/// A blank command gives `None`, which is how a config layer turns off a command that it inherits.
pub fn optional(text: &str) -> Result<Option<String>, PlanError> {
    if text.trim().is_empty() { Ok(None) } else { required(text).map(Some) }
}
