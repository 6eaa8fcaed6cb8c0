//! The objects that one repository reads from another.

use std::fs;
use std::path::PathBuf;

use crate::ObjectId;
use crate::program::path_of;

/// Git itself follows a chain of alternates only five deep.
const MAX_LENDERS: usize = 32;

/// The objects that a repository of withy's borrows instead of copying.
#[derive(Clone, Debug, PartialEq)]
pub struct Borrowed {
    /// The lender's object folder. `None` on a team's server, which is sent the objects.
    pub objects: Option<PathBuf>,
    /// The commits at which the lender's history stops.
    pub shallow: Vec<ObjectId>,
    pub is_sha256: bool,
}

impl Borrowed {
    /// The lender's object folder, and those that it borrows from in turn.
    pub fn folders(&self) -> Vec<PathBuf> {
        let mut folders = Vec::from_iter(self.objects.clone());
        for position in 0..MAX_LENDERS {
            let Some(folder) = folders.get(position).cloned() else { break };
            let alternates = fs::read(folder.join("info/alternates")).unwrap_or_default();
            let lines = alternates
                .split(|byte| *byte == b'\n')
                .filter(|line| !line.is_empty() && !line.starts_with(b"#"));
            folders.extend(lines.map(|line| folder.join(path_of(line))));
        }
        folders
    }

    /// Whether the lender is a partial clone, which may lack objects that its commits name.
    pub(crate) fn is_partial(&self) -> bool {
        let packs = self.objects.iter().flat_map(|it| fs::read_dir(it.join("pack"))).flatten();
        packs.flatten().any(|file| file.path().extension().is_some_and(|it| it == "promisor"))
    }
}
