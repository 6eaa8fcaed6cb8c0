//! Makes a tree of one commit's files with some of them replaced.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use git2::{FileMode, Oid, Repository, Tree};

use super::{FOLDER_MODE, id, oid};
use crate::{Bare, CommitFiles, GitError, ObjectId};

/// What to put at a path.
#[derive(Clone, Debug)]
pub enum Replacement {
    /// Whatever this commit has there, or nothing.
    From(ObjectId),
    Text(String),
}

impl Bare {
    pub async fn overlay(
        &self,
        commit: &ObjectId,
        files: BTreeMap<PathBuf, Replacement>,
    ) -> Result<ObjectId, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            let tree_of = |commit| objects.find_commit(oid(commit)?)?.tree();
            let mut entries = Vec::new();
            for (path, replacement) in &files {
                let entry = match replacement {
                    Replacement::From(other) => {
                        tree_of(other)?.get_path(path).ok().map(|it| (it.id(), it.filemode()))
                    }
                    Replacement::Text(text) => {
                        Some((objects.blob(text.as_bytes())?, FileMode::Blob.into()))
                    }
                };
                entries.push((path.as_path(), entry));
            }
            let tree = replace(objects, Some(tree_of(&commit)?), entries)?;
            tree.map_or_else(|| objects.treebuilder(None)?.write(), Ok).map(id)
        })
        .await
    }

    /// Opens a commit's files for reading. It blocks.
    pub fn files(&self, commit: &ObjectId) -> Result<CommitFiles, GitError> {
        CommitFiles::open(&self.objects, commit)
    }
}

/// A path, and the object and the mode that it is to have.
type Entry<'a> = (&'a Path, Option<(Oid, i32)>);

/// Applies `entries` to `tree`; `None` if no file is left. git2's own builder can't swap a file for a folder, or the reverse.
fn replace(
    objects: &Repository,
    tree: Option<Tree<'_>>,
    entries: Vec<Entry<'_>>,
) -> Result<Option<Oid>, git2::Error> {
    let mut builder = objects.treebuilder(tree.as_ref())?;
    let mut by_name = BTreeMap::<_, Vec<Entry<'_>>>::new();
    for (path, entry) in entries {
        let mut parts = path.iter();
        by_name.entry(parts.next().unwrap_or_default()).or_default().push((parts.as_path(), entry));
    }
    for (name, mut inside) in by_name {
        let own = inside.extract_if(.., |(rest, _)| rest.as_os_str().is_empty()).next();
        let present = builder.get(name)?.map(|it| (it.id(), it.filemode()));
        let entry = match own.and_then(|(_, entry)| entry) {
            Some(entry) => Some(entry),
            None => {
                let folder = present.filter(|(_, mode)| *mode == FOLDER_MODE && !inside.is_empty());
                let folder = folder.map(|(folder, _)| objects.find_tree(folder)).transpose()?;
                replace(objects, folder, inside)?.map(|folder| (folder, FOLDER_MODE))
            }
        };
        match entry {
            Some((object, mode)) => drop(builder.insert(name, object, mode)?),
            None if present.is_some() => builder.remove(name)?,
            None => {}
        }
    }
    (!builder.is_empty()).then(|| builder.write()).transpose()
}
