//! The branches and tags that a job's repository has.

use std::collections::BTreeMap;
use std::path::Path;

use crate::program::Git;
use crate::{GitError, ObjectId, git_dir};

pub(crate) const HEADS: &str = "refs/heads/";
pub(crate) const ORIGIN: &str = "refs/remotes/origin/";
pub(crate) const PACKED: &str = "packed-refs";
pub(crate) const TAGS: &str = "refs/tags/";

/// Some of the user's refs, as they were when a run began.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Refs {
    /// By full name.
    pub(crate) tips: BTreeMap<String, ObjectId>,
    pub(crate) default_branch: Option<String>,
}

impl Refs {
    pub fn from_wire(
        tips: BTreeMap<String, String>,
        default_branch: Option<String>,
    ) -> Result<Self, GitError> {
        let is_known = |name: &String| [HEADS, ORIGIN, TAGS].iter().any(|it| name.starts_with(it));
        if !tips.keys().all(is_known) || !tips.keys().chain(&default_branch).all(|it| is_word(it)) {
            return Err(GitError::BadProfile("a ref in it is not a branch or tag"));
        }
        let tips = tips.into_iter().map(|(name, id)| Ok((name, id.parse()?)));
        Ok(Self { tips: tips.collect::<Result<_, GitError>>()?, default_branch })
    }

    pub fn to_wire(&self) -> (BTreeMap<String, String>, Option<String>) {
        let tips = self.tips.iter().map(|(name, id)| (name.clone(), id.to_string()));
        (tips.collect(), self.default_branch.clone())
    }

    pub fn ids(&self) -> impl Iterator<Item = &ObjectId> {
        self.tips.values()
    }

    /// The tip of `origin`'s default branch, whose history the repository's next run most likely has too.
    pub(crate) fn trunk(&self) -> Option<&ObjectId> {
        self.tips.get(&format!("{ORIGIN}{}", self.default_branch.as_ref()?))
    }

    /// The local branches, and those of `origin`.
    pub(crate) fn branches(&self) -> impl Iterator<Item = (&String, &ObjectId)> {
        self.tips.iter().filter(|(name, _)| !name.starts_with(TAGS))
    }

    /// Drops the tags that neither a branch nor `base` reaches. `git` must have them by the same names.
    pub(crate) async fn drop_unreached_tags(
        &mut self,
        git: &Git,
        base: &ObjectId,
    ) -> Result<(), GitError> {
        if self.branches().count() == self.tips.len() {
            return Ok(());
        }
        let tips = self.branches().map(|(_, tip)| tip).chain([base]);
        let call = git.call("for-each-ref --format=%(objectname):%(refname)");
        let call = call.args(tips.map(|tip| format!("--merged={tip}"))).arg(TAGS);
        let reached = refs_in(&call.run().await?)?;
        self.tips.retain(|name, id| !name.starts_with(TAGS) || reached.get(name) == Some(id));
        Ok(())
    }

    /// The refs that `origin` itself has.
    pub(crate) fn of_origin(&self) -> Self {
        let at_origin = |(name, id): (&String, &ObjectId)| match name.strip_prefix(ORIGIN) {
            Some(branch) => Some((format!("{HEADS}{branch}"), id.clone())),
            None => name.starts_with(TAGS).then(|| (name.clone(), id.clone())),
        };
        Self { tips: self.tips.iter().filter_map(at_origin).collect(), default_branch: None }
    }

    /// Writes them as git's `packed-refs`. Unlike a loose ref, a name there can't be a path out of the folder.
    pub(crate) fn write(&self, file: &Path) -> Result<(), GitError> {
        let lines: String = self.tips.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        git_dir::replace(file, lines.as_bytes())
    }

    /// The refs that `write` put in a file.
    pub(crate) fn read(file: &Path) -> Self {
        let text = std::fs::read_to_string(file).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.split_once(' '));
        let tips = lines.filter_map(|(id, name)| Some((name.to_owned(), id.parse().ok()?)));
        Self { tips: tips.collect(), default_branch: None }
    }
}

/// Whether a name is safe in a line of git's own files: not empty, with no space or control character.
pub fn is_word(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c == ' ' || c.is_ascii_control())
}

/// Parses the output of `for-each-ref --format=%(objectname):%(refname)`.
pub(crate) fn refs_in(output: &[u8]) -> Result<BTreeMap<String, ObjectId>, GitError> {
    let text = String::from_utf8_lossy(output);
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(id, name)| Ok((name.to_owned(), id.parse()?)))
        .collect()
}
