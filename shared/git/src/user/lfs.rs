//! Git LFS. Worktrees use the user's own filter and store, so they download nothing, and the user has what a task adds.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};

use withy_system::find_program;

use super::{UserRepository, is_true};
use crate::lfs_store::{new_pointers, pointers_in};
use crate::{CheckoutSettings, GitError, LfsStore, ObjectId};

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
    /// Says why LFS can't work, if `commit` uses it. A filter that cannot run is taken out of `settings`, since git would fail on
    /// it even where it is optional.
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
        Ok(self.uses_lfs(commit).await?.then_some(fault))
    }

    pub async fn uses_lfs(&self, commit: &ObjectId) -> Result<bool, GitError> {
        let call = self.without_fetching().call("grep --quiet --no-recurse-submodules -E -e");
        let line = "^[[:space:]]*[^#[:space:]].*[[:space:]]filter=lfs([[:space:]]|$)";
        Ok(call.args([line, commit.as_str(), "--", ":(top,glob)**/.gitattributes"]).ask().await?.0)
    }

    pub async fn lfs_store(&self) -> Result<LfsStore, GitError> {
        Ok(LfsStore(self.lfs_folder(self.config().await?.remove(STORAGE))))
    }

    /// The objects that `commit` points to, or only those that are new since another.
    pub async fn lfs_objects(
        &self,
        since: Option<&ObjectId>,
        commit: &ObjectId,
    ) -> Result<Vec<ObjectId>, GitError> {
        match since {
            Some(since) => new_pointers(&self.git, since, commit).await,
            None => Ok(Vec::from_iter(pointers_in(&self.git, std::slice::from_ref(commit)).await?)),
        }
    }

    /// A relative path is from the git directory.
    fn lfs_folder(&self, chosen: Option<String>) -> PathBuf {
        self.common_dir.join(chosen.as_deref().filter(|path| !path.is_empty()).unwrap_or("lfs"))
    }

    /// Sets `lfs.storage` in `config` to the absolute path of the user's store.
    pub(super) fn locate_lfs_store(&self, config: &mut BTreeMap<String, String>) {
        let store = self.lfs_folder(config.remove(STORAGE));
        if config.keys().any(|key| key.starts_with(FILTER)) {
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

/// A word with shell syntax can't be checked, so it is assumed to be installed.
fn is_installed(program: &str) -> bool {
    if program.contains(['"', '\'', '\\', '$', '~', '=', '(']) {
        return true;
    }
    if program.contains('/') {
        return Path::new(program).is_relative() || Path::new(program).is_file();
    }
    env::var_os("PATH").is_some_and(|path| find_program(program, &path).is_some())
}
