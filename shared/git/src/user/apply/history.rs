//! Finds the commits that a branch already has as copies or in a squash, and rewrites the others.

use super::{Applier, ApplyError, HookWait, Offer};
use crate::{GitError, ObjectId, UserRepository};

/// The trailer of a squashed commit, which names the last commit that the squash includes.
pub(super) const SQUASH_TRAILER: &str = "Withy-Head";

#[derive(Clone, PartialEq)]
pub(crate) struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    /// The author's name, email address and date.
    author: [String; 3],
    pub message: String,
}

/// The commits that a branch lacks, in a straight line.
#[derive(Clone)]
pub(super) struct Line {
    pub parent: ObjectId,
    pub commits: Vec<Commit>,
}

impl Line {
    pub fn tip(&self) -> &ObjectId {
        self.commits.last().map_or(&self.parent, |commit| &commit.id)
    }
}

impl Applier<'_> {
    /// The commits of the offer that `branch` lacks, on a parent that it has. They are rebased if the branch has the earlier ones
    /// only as copies, or no longer has the offer's base, which must not be brought back.
    pub(super) async fn missing(
        &self,
        offer: &Offer,
        branch: &ObjectId,
    ) -> Result<Line, ApplyError> {
        let not_base = format!("^{}", offer.base);
        let mut commits = self.repository.commits(&[offer.head.as_str(), &not_base]).await?;
        let theirs = self.repository.commits(&[branch.as_str(), &not_base]).await?;
        let (mut before, parent) = match last_taken(&commits, theirs) {
            Some((index, copy)) => {
                let last = commits.drain(..=index).next_back().expect("the index is one of them");
                (last.id, copy)
            }
            None if self.repository.has_ancestor(branch, &offer.base).await? => {
                (offer.base.clone(), offer.base.clone())
            }
            None => (offer.base.clone(), branch.clone()),
        };
        if before == parent {
            return Ok(Line { parent, commits });
        }
        let mut tree = self.tree_of(&parent).await?;
        let mut line = Line { parent, commits: Vec::new() };
        for commit in commits {
            tree = self.add_changes(&tree, &before, &commit.id).await?;
            let git = commit
                .author_variables()
                .fold(self.git.clone(), |git, (name, value)| git.with(name, value));
            let call = git.call("-c i18n.commitEncoding=UTF-8 commit-tree --no-gpg-sign -p");
            let call = call.args([line.tip().as_str(), tree.as_str()]);
            let id = call.input(commit.message.as_str()).id().await?;
            before = commit.id.clone();
            line.commits.push(Commit { id, tree: tree.clone(), ..commit });
        }
        Ok(line)
    }

    /// Recreates a line's commits from their trees and messages, signed by the user if `is_signed`, and gives the new tip.
    pub(super) async fn write_again(
        &self,
        line: &Line,
        is_signed: bool,
        wait: &mut HookWait<'_>,
    ) -> Result<ObjectId, ApplyError> {
        let (what, option) = if is_signed {
            ("signing a commit", "-S")
        } else {
            ("writing a commit", "--no-gpg-sign")
        };
        let mut tip = line.parent.clone();
        for commit in &line.commits {
            let mut command = self.command(&["-c", "i18n.commitEncoding=UTF-8", "commit-tree"]);
            command.args([option, "-p", tip.as_str(), commit.tree.as_str()]);
            command.envs(commit.author_variables());
            tip = ObjectId::from_output(&wait.run(what, command, &commit.message).await?)?;
        }
        Ok(tip)
    }
}

impl UserRepository {
    /// The commits that `rev-list` picks with these arguments, oldest first.
    pub(crate) async fn commits(&self, arguments: &[&str]) -> Result<Vec<Commit>, GitError> {
        let call = self.git.call(
            "rev-list --reverse --topo-order --no-commit-header --encoding=UTF-8 --date=raw \
             --format=%H%x00%T%x00%an%x00%ae%x00@%ad%x00%B%x00",
        );
        let output = call.args(arguments).arg("--").run().await?;
        commits_in(&output)
    }
}

/// Reads the output of `rev-list`, in the format that [`UserRepository::commits`] asks for.
pub(crate) fn commits_in(output: &[u8]) -> Result<Vec<Commit>, GitError> {
    let text = String::from_utf8_lossy(output);
    let fields: Vec<_> = text.split('\0').collect();
    let commits = fields.as_chunks().0.iter().map(|[id, tree, name, address, date, message]| {
        Ok(Commit {
            id: id.trim().parse()?,
            tree: tree.parse()?,
            author: [name, address, date].map(|part| (*part).to_owned()),
            message: (*message).to_owned(),
        })
    });
    commits.collect()
}

/// The index of the last commit in `all` up to which the branch has every one, and the branch's copy or squash of it.
fn last_taken(all: &[Commit], mut theirs: Vec<Commit>) -> Option<(usize, ObjectId)> {
    let mut taken = all.iter().enumerate().rev().find_map(|(index, commit)| {
        let trailer = format!("{SQUASH_TRAILER}: {}", commit.id);
        let squash = theirs.iter().find(|other| other.message.lines().any(|line| line == trailer));
        Some((index, squash?.id.clone()))
    });
    let next = taken.as_ref().map_or(0, |(index, _)| index + 1);
    for (index, commit) in all.iter().enumerate().skip(next) {
        let Some(copy) = theirs.iter().position(|other| other.is_copy_of(commit)) else { break };
        taken = Some((index, theirs.remove(copy).id));
    }
    taken
}

impl Commit {
    /// Signing, rebasing, cherry-picking and hooks all keep the author, the date and withy's trailers.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.author == other.author && self.trailers().eq(other.trailers())
    }

    pub fn is_withys(&self) -> bool {
        self.trailers().next().is_some()
    }

    fn trailers(&self) -> impl Iterator<Item = &str> {
        self.message.lines().filter(|line| line.starts_with("Withy-"))
    }

    pub fn author_variables(&self) -> impl Iterator<Item = (&'static str, &String)> {
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(&self.author)
    }
}
