//! Whether the sandbox works on this machine, and what a run's user must know about it.

use std::path::Path;

use withy_sandbox::{InForce, Strength};

use crate::error::{Error, Result};
use crate::repository::Repository;
use crate::user::Question;
use crate::warning::Warning;
use crate::{paths, trust};

/// The name of the record that remembers that the user accepted the gaps.
const RECORD: &str = "sandbox-gaps";

/// Starts a sandbox, and tests that it confines a command.
pub async fn probe() -> Result<InForce> {
    withy_sandbox::probe(&paths::program()?).await.map_err(Error::NoSandbox)
}

/// Refuses a run where the sandbox has gaps, unless the user agrees, or has agreed to these before.
pub(crate) fn settle_gaps(
    repository: &Repository,
    InForce { strength, gaps, .. }: InForce,
    is_accepted: bool,
) -> Result<Option<Warning>> {
    let home = paths::home_path(repository.git.root())?;
    settle(&gaps, is_accepted, &home, || repository.user.agrees(Question::SandboxGaps(&gaps)))?;
    // Only `withy doctor` shows the gaps of the full sandbox.
    let is_shown = strength != Strength::Namespaces && !gaps.is_empty();
    Ok(is_shown.then_some(Warning::SandboxGaps { strength, gaps }))
}

fn settle(
    gaps: &[String],
    is_accepted: bool,
    home: &Path,
    ask: impl FnOnce() -> bool,
) -> Result<()> {
    let text = gaps.join("\n");
    if gaps.is_empty() || is_accepted || trust::is_remembered(home, RECORD, &text) {
        return Ok(());
    }
    if ask() {
        trust::remember(home, RECORD, &text)
    } else {
        Err(Error::SandboxGaps(gaps.to_vec()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_need_one_yes_or_the_setting_and_other_gaps_another() {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().join("state");
        let gaps = ["One.".to_owned(), "Two.".to_owned()];
        let unasked = || panic!("nobody should be asked");

        settle(&[], false, &home, unasked).unwrap();
        settle(&gaps[..1], true, &home, unasked).unwrap();
        let refusal = settle(&gaps[..1], false, &home, || false);
        assert!(matches!(refusal, Err(Error::SandboxGaps(named)) if named == ["One."]));

        settle(&gaps[..1], false, &home, || true).unwrap();
        settle(&gaps[..1], false, &home, unasked).unwrap();
        assert!(settle(&gaps, false, &home, || false).is_err());
    }
}
