//! Works out the result of applying an offer, without changing the checkout.

use super::history::Line;
use super::trees::ScratchIndex;
use super::{Applier, ApplyError, Position};
use crate::{GitError, ObjectId};

/// A straight line of commits to bring in.
pub struct Offer {
    pub base: ObjectId,
    pub head: ObjectId,
    /// The uncommitted files that were kept out of `base`, and must not be read now either.
    pub withheld: Vec<std::path::PathBuf>,
}

/// How an offer is brought in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    FastForward,
    Merge,
    Squash,
    /// The files change, and HEAD and the index do not.
    Files,
}

/// The result of applying an offer, not yet written to the checkout.
pub struct Proposal<'a> {
    pub(super) applier: &'a Applier<'a>,
    pub(super) position: Position,
    /// The tree that the checkout goes from, and the one that it goes to.
    pub(super) before: ObjectId,
    pub(super) after: ObjectId,
    pub(super) way: Way,
    is_head_tree: bool,
}

pub(super) enum Way {
    FastForward(Line),
    Merge(Line),
    Squash { head: ObjectId },
    Files(ScratchIndex),
}

impl Applier<'_> {
    /// Proposes to commit the offer on the current branch, unless the branch has it already. A fast-forward that is
    /// `wanted` becomes a merge if the branch has moved.
    pub async fn propose(
        &self,
        offer: &Offer,
        wanted: Method,
    ) -> Result<Option<Proposal<'_>>, ApplyError> {
        self.ensure_at_rest().await?;
        let position = self.position().await?;
        let line = self.missing(offer, &position.commit).await?;
        if line.commits.is_empty() {
            return Ok(None);
        }
        let before = self.tree_of(&position.commit).await?;
        let after = self.merge(&position.commit, line.tip()).await?;
        let way = match wanted {
            Method::Squash => Way::Squash { head: offer.head.clone() },
            Method::FastForward if line.parent == position.commit => Way::FastForward(line),
            _ => Way::Merge(line),
        };
        self.conclude(offer, position, [before, after], way).await
    }

    /// Proposes to add the offer's changes to the files as they are now, unless they have them already.
    pub async fn propose_files(&self, offer: &Offer) -> Result<Option<Proposal<'_>>, ApplyError> {
        self.ensure_at_rest().await?;
        let position = self.position().await?;
        let (before, index) = self.read_files(&position.commit, offer).await?;
        let after = self.add_changes(&before, &offer.base, &offer.head).await?;
        self.conclude(offer, position, [before, after], Way::Files(index)).await
    }

    async fn conclude(
        &self,
        offer: &Offer,
        position: Position,
        [before, after]: [ObjectId; 2],
        way: Way,
    ) -> Result<Option<Proposal<'_>>, ApplyError> {
        if before == after {
            return Ok(None);
        }
        let is_head_tree = after == self.tree_of(&offer.head).await?;
        let proposal = Proposal { applier: self, position, before, after, way, is_head_tree };
        // Fail early, so that nobody waits for a check, or types a passphrase, only to be refused.
        proposal.clear_changes().await?;
        Ok(Some(proposal))
    }
}

impl Proposal<'_> {
    pub fn method(&self) -> Method {
        match self.way {
            Way::FastForward(_) => Method::FastForward,
            Way::Merge(_) => Method::Merge,
            Way::Squash { .. } => Method::Squash,
            Way::Files(_) => Method::Files,
        }
    }

    /// The same result as one commit. `head` is the offer's.
    pub fn squashed(self, head: ObjectId) -> Self {
        Self { way: Way::Squash { head }, ..self }
    }

    /// Where HEAD was when this was proposed. Landing fails if it has moved.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Whether the result is exactly the tree of the offer's head.
    pub fn is_head_tree(&self) -> bool {
        self.is_head_tree
    }

    /// The commit that HEAD would be, but for hooks and signing. `message` is for a merge or a squash.
    pub async fn trial_commit(&self, message: &str) -> Result<ObjectId, GitError> {
        let applier = self.applier;
        let head = &self.position.commit;
        match &self.way {
            Way::FastForward(line) => Ok(line.tip().clone()),
            Way::Merge(line) => {
                applier.repository.unsigned(&self.after, &[head, line.tip()], message).await
            }
            Way::Squash { .. } | Way::Files(_) => {
                applier.repository.unsigned(&self.after, &[head], message).await
            }
        }
    }
}
