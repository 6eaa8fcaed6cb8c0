//! Runs the user's `pre-commit` and `pre-push` hooks as a check, since they may run the agents' code.

use std::path::Path;

use withy_client::OtherCommand;
use withy_client::words::shell_word;
use withy_git::{Hooks, ObjectId};

use super::Push;
use crate::error::{Refusal, Result};

/// The script is one argument of a shell, and Linux takes none over 128 KiB.
const MAX_SCRIPT_KIB: usize = 100;

impl Push<'_> {
    /// Runs the hooks on `tip`. `pre-commit` sees all that `tip` adds to `onto` as staged.
    pub(super) async fn run_hooks(
        &self,
        onto: &ObjectId,
        tip: &ObjectId,
        theirs: Option<&ObjectId>,
    ) -> Result<()> {
        let Some(Hooks { folder, files }) = self.repository.git.work_hooks().await? else {
            return Ok(());
        };
        let word = |path: &Path| shell_word(&Path::new(".").join(path).to_string_lossy());
        // The user's copies replace the hooks in the work, which an agent may have emptied.
        let copies = files.iter().map(|(path, text, can_run)| {
            let (folder, file) = (word(&path.with_file_name("")), word(path));
            let mode = if *can_run { 755 } else { 644 };
            format!(
                "mkdir -p {folder}; rm -f {file}; printf %s {} >{file}; chmod {mode} {file}\n",
                shell_word(&format!("{text}\n"))
            )
        });
        let (folder, name) = (word(&folder), shell_word(&format!("refs/heads/{}", self.branch)));
        let old = theirs.map_or("0".repeat(tip.as_str().len()), ToString::to_string);
        let script = format!(
            "# Your git hooks
set -e
{copies}git reset --quiet --soft {onto}
files=$(git diff {tip} | cksum)
git -c core.hooksPath={folder} hook run --ignore-missing pre-commit
[ \"$files\" = \"$(git diff {tip} | cksum)\" ] || {{ git diff --stat {tip}; echo 'pre-commit changed files: have `fix` do that'; exit 1; }}
git reset --quiet --soft {tip}
if [ -x {folder}/pre-push ]; then echo {name} {tip} {name} {old} | {folder}/pre-push origin \"$(git config remote.origin.url)\"; fi",
            copies = String::from_iter(copies)
        );
        if script.len() > MAX_SCRIPT_KIB << 10 {
            return Err(Refusal::HooksTooLarge(MAX_SCRIPT_KIB).into());
        }
        let instead = OtherCommand { script, is_unconfined: self.care.is_seen };
        match self.run_on(tip, Some(instead)).await?.red {
            Some(red) => Err(Refusal::Hook { output: red.output }.into()),
            None => Ok(()),
        }
    }
}
