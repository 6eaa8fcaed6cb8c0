//! Finds the commits that a branch already has in another form, and writes the others again.

use super::{Applier, ApplyError, Offer, Patience};
use crate::{GitError, ObjectId};

/// In a squashed commit, it names the last commit that the squash stands for.
pub(super) const SQUASH_TRAILER: &str = "Withy-Head";

#[derive(Clone)]
pub(crate) struct Commit {
    pub id: ObjectId,
    pub tree: ObjectId,
    /// The name, the address and the date.
    author: [String; 3],
    message: String,
}

/// The commits that a branch lacks, in a straight line.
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
    /// What `branch` lacks of the offer. If it has the first commits only as copies, the rest is moved onto those.
    pub(super) async fn missing(
        &self,
        offer: &Offer,
        branch: &ObjectId,
    ) -> Result<Line, ApplyError> {
        let not_base = format!("^{}", offer.base);
        let all = self.commits(&[offer.head.as_str(), &not_base]).await?;
        let theirs = self.commits(&[branch.as_str(), &not_base]).await?;

        let Some((index, copy)) = last_taken(&all, theirs) else {
            return Ok(Line { parent: offer.base.clone(), commits: all });
        };
        let mut line = Line { parent: copy, commits: Vec::new() };
        if line.parent == all[index].id {
            line.commits = all[index + 1..].to_vec();
            return Ok(line);
        }
        let mut tree = self.tree_of(&line.parent).await?;
        for (before, commit) in all[index..].iter().zip(&all[index + 1..]) {
            tree = self.add_changes(&tree, &before.id, &commit.id).await?;
            let git = commit
                .author_variables()
                .fold(self.git.clone(), |git, (name, value)| git.with(name, value));
            let call = git.call("-c i18n.commitEncoding=UTF-8 commit-tree --no-gpg-sign -p");
            let call = call.args([line.tip().as_str(), tree.as_str()]);
            let id = call.input(commit.message.as_str()).id().await?;
            line.commits.push(Commit { id, tree: tree.clone(), ..commit.clone() });
        }
        Ok(line)
    }

    /// Writes a line again with the user's signature on each commit, and gives its new tip.
    pub(super) async fn sign(
        &self,
        line: &Line,
        patience: &mut Patience<'_>,
    ) -> Result<ObjectId, ApplyError> {
        let mut tip = line.parent.clone();
        for commit in &line.commits {
            let mut command = self.command(&["-c", "i18n.commitEncoding=UTF-8", "commit-tree"]);
            command.args(["-S", "-p", tip.as_str(), commit.tree.as_str()]);
            command.envs(commit.author_variables());
            let output = patience.run("signing a commit", command, &commit.message).await?;
            tip = ObjectId::from_output(&output)?;
        }
        Ok(tip)
    }

    /// The commits that `rev-list` picks with these arguments, oldest first.
    async fn commits(&self, arguments: &[&str]) -> Result<Vec<Commit>, GitError> {
        let call = self.git.call(
            "rev-list --reverse --topo-order --no-commit-header --encoding=UTF-8 --date=raw \
             --format=%H%x00%T%x00%an%x00%ae%x00@%ad%x00%B%x00",
        );
        let output = call.args(arguments).arg("--").run().await?;
        commits_in(&output)
    }
}

/// Reads the output of `rev-list`, in the format that [`Applier::commits`] asks for.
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

/// How far into `all` a branch's commits reach without a gap, and the one that stands for that point.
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
    /// Signing, rebasing and cherry-picking all keep the author, the date and the message.
    fn is_copy_of(&self, other: &Self) -> bool {
        self.author == other.author && self.message == other.message
    }

    fn author_variables(&self) -> impl Iterator<Item = (&'static str, &String)> {
        ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(&self.author)
    }
}
