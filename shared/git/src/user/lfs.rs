//! Git LFS. Worktrees use the user's own filter and store, so they download nothing, and what a task adds is at hand.

use std::collections::BTreeMap;
use std::env;
use std::path::Path;

use withy_system::find_program;

use super::{UserRepository, is_true};
use crate::{CheckoutSettings, GitError, ObjectId};

const FILTER: &str = "filter.lfs.";
const STORAGE: &str = "lfs.storage";

/// Why worktrees cannot have the content of a commit's LFS files.
#[derive(Debug, PartialEq, Eq)]
pub enum LfsFault {
    /// The user's config has no `lfs` filter.
    NotConfigured,
    /// The filter's program is not installed.
    NoProgram { program: String, is_required: bool },
}

impl UserRepository {
    /// What is amiss, if `commit` uses LFS. A filter that cannot run is taken out of `settings`, since git would fail
    /// on it even where it is optional.
    pub async fn check_lfs(
        &self,
        commit: &ObjectId,
        settings: &mut CheckoutSettings,
    ) -> Result<Option<LfsFault>, GitError> {
        let value = |name: &str| settings.config.get(&format!("{FILTER}{name}"));
        let mut commands = ["process", "smudge", "clean"].into_iter().filter_map(value);
        let fault = match commands.find_map(|command| program_of(command)) {
            None => LfsFault::NotConfigured,
            Some(program) if is_installed(program) => return Ok(None),
            Some(program) => LfsFault::NoProgram {
                program: program.to_owned(),
                is_required: value("required").is_some_and(|value| is_true(value)),
            },
        };
        settings.config.retain(|key, _| !key.starts_with(FILTER) && key != STORAGE);
        let call = self.without_fetching().call("grep --quiet --no-recurse-submodules -E -e");
        let line = "^[[:space:]]*[^#[:space:]].*[[:space:]]filter=lfs([[:space:]]|$)";
        let call = call.args([line, commit.as_str(), "--", ":(top,glob)**/.gitattributes"]);
        let (uses_lfs, _) = call.ask().await?;
        Ok(uses_lfs.then_some(fault))
    }

    /// Makes `config` name the user's store from anywhere. A relative path is from the git directory.
    pub(super) fn locate_lfs_store(&self, config: &mut BTreeMap<String, String>) {
        let chosen = config.remove(STORAGE).filter(|path| !path.is_empty());
        if config.keys().any(|key| key.starts_with(FILTER)) {
            let store = self.common_dir.join(chosen.as_deref().unwrap_or("lfs"));
            config.extend(store.to_str().map(|store| (STORAGE.to_owned(), store.to_owned())));
        }
    }
}

fn program_of(command: &str) -> Option<&str> {
    let mut words = command.split_whitespace();
    match (words.next()?, words.next()) {
        ("git", Some("lfs")) => Some("git-lfs"),
        (program, _) => Some(program),
    }
}

/// A word that only a shell could make sense of gets the benefit of the doubt.
fn is_installed(program: &str) -> bool {
    if program.contains(['"', '\'', '\\', '$', '~', '=', '(']) {
        return true;
    }
    if program.contains('/') {
        return Path::new(program).is_relative() || Path::new(program).is_file();
    }
    env::var_os("PATH").is_some_and(|path| find_program(program, &path).is_some())
}
