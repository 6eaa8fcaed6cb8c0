//! Finds the commits that a remote's branch lacks, and writes them so that they can be pushed without force.

use std::path::PathBuf;

use super::UserRepository;
use super::apply::history::Commit;
use crate::{GitError, ObjectId};

/// A line of commits, and the one that it is to follow.
pub struct Outgoing {
    pub onto: ObjectId,
    /// A commit that the branch already has in a version with different changes.
    pub amended: Option<ObjectId>,
    steps: Vec<Step>,
}

struct Step {
    commit: Commit,
    parents: Vec<ObjectId>,
    /// The message, as the user's hooks have left it.
    message: String,
}

impl Outgoing {
    /// The commits that withy made.
    pub fn own(&self) -> impl Iterator<Item = &ObjectId> {
        self.steps.iter().filter(|step| step.commit.is_withys()).map(|step| &step.commit.id)
    }

    pub fn own_messages(&mut self) -> impl Iterator<Item = &mut String> {
        self.steps.iter_mut().filter(|step| step.commit.is_withys()).map(|step| &mut step.message)
    }

    pub fn count(&self) -> usize {
        self.steps.len()
    }
}

impl UserRepository {
    /// The commits of `tip` that are not in the branch at `theirs`, its `target` or `since`. A commit that the branch has as a
    /// signed or rebased copy is left out. `None` if none remains.
    pub async fn outgoing(
        &self,
        tip: &ObjectId,
        theirs: Option<&ObjectId>,
        target: &ObjectId,
        since: &[ObjectId],
    ) -> Result<Option<Outgoing>, GitError> {
        let known = Vec::from_iter(
            theirs.into_iter().chain([target]).chain(since).map(|it| format!("^{it}")),
        );
        let range =
            ["--first-parent", tip.as_str()].into_iter().chain(known.iter().map(String::as_str));
        let commits = self.commits(&Vec::from_iter(range)).await?;
        let mut pushed = Vec::new();
        if let Some(theirs) = theirs
            && !self.has_ancestor(tip, theirs).await?
        {
            pushed = self.commits(&[theirs.as_str(), &format!("^{target}")]).await?;
        }
        let (mut steps, mut amended) = (Vec::new(), None);
        for commit in commits {
            let is_copy = |it: &&Commit| {
                it.is_copy_of(&commit) && (it.is_withys() || it.message == commit.message)
            };
            let mut copies = Vec::new();
            for copy in pushed.iter().filter(is_copy) {
                copies.push(self.patch_id(&copy.id).await?);
            }
            if !copies.is_empty() {
                if copies.contains(&self.patch_id(&commit.id).await?) {
                    continue;
                }
                amended = Some(commit.id.clone());
            }
            let parents = self.parents(&commit.id).await?;
            steps.push(Step { message: commit.message.clone(), commit, parents });
        }
        let Some(mut onto) = steps.first().and_then(|it| it.parents.first()).cloned() else {
            return Ok(None);
        };
        // Move the line onto the branch's tip, unless the user has merged the branch into it.
        if let Some(theirs) = theirs
            && (self.has_ancestor(&onto, theirs).await? || !self.has_ancestor(tip, theirs).await?)
        {
            onto = theirs.clone();
        }
        Ok(Some(Outgoing { onto, amended, steps }))
    }

    /// An id that is equal for two commits that add and remove the same lines.
    async fn patch_id(&self, commit: &ObjectId) -> Result<Vec<u8>, GitError> {
        let patch = self
            .git
            .call("diff-tree --patch --unified=0 --no-commit-id --full-index")
            .arg(commit.as_str())
            .run()
            .await?;
        self.git.call("patch-id --stable").input(patch).run().await
    }

    /// Writes the line on `onto`, signed if the user signs. Gives its new tip, or else the files that conflict.
    pub async fn write_outgoing(
        &self,
        Outgoing { onto, steps, .. }: &Outgoing,
    ) -> Result<Result<ObjectId, Vec<PathBuf>>, GitError> {
        let signs = self.signs().await?;
        let mut tip = onto.clone();
        for Step { commit, parents, message } in steps {
            let Some((first, merged)) = parents.split_first() else { continue };
            if *first == tip && *message == commit.message && !(signs && commit.is_withys()) {
                tip = commit.id.clone();
                continue;
            }
            let before = self.tree_of(&tip).await?;
            let (tree, conflicts) =
                self.merge_tree(&self.stand_in(&before, first).await?, &commit.id).await?;
            if !conflicts.is_empty() {
                return Ok(Err(conflicts));
            }
            if tree == before && merged.is_empty() {
                continue;
            }
            let git = commit
                .author_variables()
                .fold(self.git.clone(), |git, (name, value)| git.with(name, value));
            let parents =
                [&tip].into_iter().chain(merged).flat_map(|parent| ["-p", parent.as_str()]);
            let call = git.call("commit-tree").arg(if signs { "-S" } else { "--no-gpg-sign" });
            tip = call.args(parents).arg(tree.as_str()).input(message.as_str()).id().await?;
        }
        Ok(Ok(tip))
    }
}
