//! Makes the job's own repository like a fresh clone, once the mirror has its history.

use std::fs;

use super::own_git;
use crate::error::AtPath;
use crate::refs::{HEADS, ORIGIN, PACKED};
use crate::{GitError, ObjectId, Refs, SlotKind, Worktree, git_dir};

impl Worktree {
    /// Waits for the mirror, and gives the job's git its refs. No command may run in the worktree before this.
    pub async fn attach(&mut self) -> Result<(), GitError> {
        if self.is_attached {
            return Ok(());
        }
        self.checkout.mirror.fill().await?;
        self.git = own_git(&self.slot, &self.checkout, |launchers| &launchers.own);
        if !self.is_taken_over {
            if !self.is_closed() {
                self.write_refs(self.checkout.mirror.refs(), &self.checkout.start)?;
            }
            if self.slot.kind == SlotKind::Check {
                self.receive_own_objects(&self.jobs_git()).await?;
            }
            if self.checkout.files != self.checkout.start {
                self.share_tracking().await?;
            }
        }
        self.is_attached = true;
        Ok(())
    }

    pub(super) fn write_refs(&self, mut refs: Refs, head: &ObjectId) -> Result<(), GitError> {
        let git_dir = self.jobs_git_dir();
        refs.tips.insert(format!("{HEADS}{}", self.checkout.branch), head.clone());
        refs.write(&git_dir.join(PACKED))?;
        let (Some(default), Some(_)) = (&refs.default_branch, refs.trunk()) else { return Ok(()) };
        let folder = git_dir.join(ORIGIN);
        fs::create_dir_all(&folder).at(&folder)?;
        git_dir::replace(&folder.join("HEAD"), format!("ref: {ORIGIN}{default}\n").as_bytes())
    }
}
