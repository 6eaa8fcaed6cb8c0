//! The commits that are checked for comparison. One whose verdict is known is not checked again.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use withy_git::{Bare, GitError, Identity, NewCommit, ObjectId, Replacement};
use withy_run::job::{Checked, Variant};

pub type Overlay = BTreeMap<PathBuf, Replacement>;

/// The results of the variants that were checked, by their position in the list.
pub type Verdicts = BTreeMap<u32, Checked>;

/// Where variants are made, and what is known already.
pub struct Workbench {
    pub bare: Bare,
    /// The commit that the job starts from.
    pub start: ObjectId,
    pub identity: Identity,
    /// When the commits are made, in seconds since the Unix epoch.
    pub time: i64,
    /// The plan's check, and its verdicts by tree.
    pub check: Option<String>,
    pub known: HashMap<ObjectId, Checked>,
}

/// A verdict that is not needed, is known already, or will come from the variant at this position.
#[derive(Clone, Default)]
pub enum Pending {
    #[default]
    Unneeded,
    Known(Checked),
    At(u32),
}

impl Pending {
    pub fn get<'a>(&'a self, verdicts: &'a Verdicts) -> Option<&'a Checked> {
        match self {
            Self::Unneeded => None,
            Self::Known(checked) => Some(checked),
            Self::At(position) => verdicts.get(position),
        }
    }
}

impl Workbench {
    /// Schedules `script` to run on `commit` with `overlay`: always, or only if one of the verdicts in `if_red` is red.
    pub(crate) async fn add(
        &self,
        variants: &mut Vec<Variant>,
        script: &str,
        (commit, overlay): (&ObjectId, &Overlay),
        if_red: Option<&[&Pending]>,
    ) -> Result<Pending, GitError> {
        let is_red = |it: &&Pending| matches!(it, Pending::Known(Checked { red: Some(_), .. }));
        let conditions = if_red.filter(|all| !all.iter().any(is_red));
        let position =
            |it: &&Pending| if let Pending::At(position) = it { Some(*position) } else { None };
        let if_red = Vec::from_iter(conditions.into_iter().flatten().filter_map(position));
        if conditions.is_some() && if_red.is_empty() {
            return Ok(Pending::Unneeded);
        }
        let tree = self.bare.overlay(commit, overlay.clone()).await?;
        if let Some(known) = self.known.get(&tree).filter(|_| self.check.as_deref() == Some(script))
        {
            return Ok(Pending::Known(known.clone()));
        }
        // Keep the commit message, since the check may inspect it.
        let message = self.bare.subjects(&self.start, 1).await?.concat();
        let (parent, identity) = (self.start.clone(), self.identity.clone());
        let commit =
            self.bare.commit(NewCommit { tree, parent, message, identity, time: self.time });
        let variant = Variant { commit: commit.await?, script: script.to_owned(), if_red };
        let position = variants.iter().position(|other| *other == variant).unwrap_or_else(|| {
            variants.push(variant);
            variants.len() - 1
        });
        Ok(Pending::At(position as u32))
    }
}
