//! The user's clean and smudge filters, and what each needs in order to run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::CheckoutSettings;

/// The name of git-crypt's key folder in the git directory, and the prefix of its filters' names.
pub(crate) const GIT_CRYPT: &str = "git-crypt";

/// Every job can read these.
const SYSTEM: [&str; 4] = ["/bin", "/dev", "/sbin", "/usr"];

pub struct Filter<'a> {
    pub name: &'a str,
    settings: &'a CheckoutSettings,
}

impl CheckoutSettings {
    /// The filters that have a command.
    pub fn filters(&self) -> impl Iterator<Item = Filter<'_>> {
        let keys = self.config.keys().filter_map(|key| key.strip_prefix("filter."));
        let names: BTreeSet<_> = keys.filter_map(|key| Some(key.rsplit_once('.')?.0)).collect();
        let filters = names.into_iter().map(|name| Filter { name, settings: self });
        filters.filter(|filter| filter.commands().next().is_some())
    }
}

impl Filter<'_> {
    /// The files outside the system's folders that its commands name: programs, scripts and perhaps keys.
    pub fn paths(&self) -> Vec<PathBuf> {
        let words = self.commands().flat_map(|command| shlex::split(command).unwrap_or_default());
        let paths =
            words.map(|word| PathBuf::from(word.rsplit(['=', ':']).next().unwrap_or(&word)));
        let is_own = |path: &Path| !SYSTEM.iter().any(|system| path.starts_with(system));
        paths.filter(|path| path.is_absolute() && is_own(path)).collect()
    }

    /// Whether it needs something that a job's commands are not given, so that only withy's own git runs it.
    pub(crate) fn is_private(&self) -> bool {
        self.name.starts_with(GIT_CRYPT) || !self.paths().is_empty()
    }

    /// Whether a freshly checked-out file may differ from its blob.
    pub(crate) fn smudges(&self) -> bool {
        self.command("process").is_some() || self.command("smudge").is_some_and(|it| it != "cat")
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        key.strip_prefix("filter.")
            .and_then(|it| it.rsplit_once('.'))
            .is_some_and(|it| it.0 == self.name)
    }

    /// The config that makes git fail if the filter fails, instead of using the file unfiltered.
    pub(crate) fn required(&self) -> Vec<(String, &'static str)> {
        let key = |name| format!("filter.{}.{name}", self.name);
        let lacks = |side: &&str| self.command(side).or(self.command("process")).is_none();
        let missing = ["clean", "smudge"].into_iter().filter(lacks).map(|side| (key(side), "cat"));
        missing.chain([(key("required"), "true")]).collect()
    }

    /// A pathspec for the files that use this filter.
    pub(crate) fn pathspec(&self) -> String {
        format!(":(attr:filter={})", self.name)
    }

    fn commands(&self) -> impl Iterator<Item = &str> {
        ["process", "clean", "smudge"].into_iter().filter_map(|side| self.command(side))
    }

    fn command(&self, side: &str) -> Option<&str> {
        let command = self.settings.config.get(&format!("filter.{}.{side}", self.name))?;
        Some(command.trim()).filter(|command| !command.is_empty())
    }
}
