//! Reads a commit's files as a checkout of it would have them, links and all.

use std::path::{Component, Path, PathBuf};

use git2::{Oid, Repository, Tree};

use super::{FOLDER_MODE, Objects, oid, read_blob};
use crate::program::path_of;
use crate::{GitError, ObjectId};

const LINK_MODE: i32 = 0o120_000;
const MAX_LINKS: usize = 16;
const MAX_BYTES: usize = 16 << 20;
const MAX_LISTED: usize = 2000;

/// The files of one commit. All of its methods block.
pub struct CommitFiles {
    objects: Repository,
    tree: Oid,
}

/// A path, or a link on its way, leads out of the commit.
#[derive(Debug)]
pub struct Outside;

impl CommitFiles {
    pub(crate) fn open(source: &Objects, commit: &ObjectId) -> Result<Self, GitError> {
        let opened = source.open().and_then(|objects| {
            let tree = objects.find_commit(oid(commit)?)?.tree_id();
            Ok(Self { objects, tree })
        });
        opened.map_err(|error| source.failure(&error))
    }

    /// The path with its symlinks resolved, and the file's content. `None` if there is no file there.
    pub fn read(&self, path: &Path) -> Result<Option<(PathBuf, Vec<u8>)>, Outside> {
        let Ok(tree) = self.objects.find_tree(self.tree) else { return Ok(None) };
        let real = self.resolve(&tree, path, &mut 0)?;
        let blob = tree.get_path(&real).ok().map(|entry| entry.id());
        Ok(blob
            .and_then(|blob| read_blob(&self.objects, Some(blob), MAX_BYTES))
            .map(|content| (real, content)))
    }

    /// The id of the file or the folder at a path.
    pub fn id(&self, path: &Path) -> Option<String> {
        Some(self.objects.find_tree(self.tree).ok()?.get_path(path).ok()?.id().to_string())
    }

    /// The name and the id of each file at the root or one folder down.
    pub fn near_top(&self) -> Vec<(String, String)> {
        let entries = |tree| {
            let tree = self.objects.find_tree(tree);
            let entries = tree.iter().flatten().take(MAX_LISTED);
            Vec::from_iter(entries.map(|entry| entry.to_owned()))
        };
        let (folders, files): (Vec<_>, Vec<_>) =
            entries(self.tree).into_iter().partition(|entry| entry.filemode() == FOLDER_MODE);
        let inner = folders.iter().flat_map(|folder| entries(folder.id()));
        let files = files.into_iter().chain(inner).filter(|entry| entry.filemode() != FOLDER_MODE);
        files
            .map(|it| (String::from_utf8_lossy(it.name_bytes()).into(), it.id().to_string()))
            .collect()
    }

    /// The files under a folder, at any depth.
    pub fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let Ok(tree) = self.objects.find_tree(self.tree) else { return Vec::new() };
        let mut files = Vec::new();
        let mut unvisited = vec![folder.to_owned()];
        for _ in 0..MAX_LISTED {
            let Some(path) = unvisited.pop() else { break };
            let real = self.resolve(&tree, &path, &mut 0).ok();
            match real.and_then(|real| tree.get_path(&real).ok()) {
                Some(entry) if entry.filemode() == FOLDER_MODE => {
                    let inner = self.objects.find_tree(entry.id());
                    let entries = inner.iter().flatten().take(MAX_LISTED);
                    unvisited.extend(entries.map(|entry| path.join(path_of(entry.name_bytes()))));
                }
                Some(_) => files.push(path),
                None => {}
            }
        }
        files
    }

    fn resolve(&self, tree: &Tree<'_>, path: &Path, links: &mut usize) -> Result<PathBuf, Outside> {
        let mut real = PathBuf::new();
        for component in path.components() {
            match component {
                Component::Normal(name) => real.push(name),
                Component::CurDir => {}
                Component::ParentDir if real.pop() => {}
                _ => return Err(Outside),
            }
            if let Some(link) = tree.get_path(&real).ok().filter(|it| it.filemode() == LINK_MODE) {
                *links += 1;
                let target =
                    read_blob(&self.objects, Some(link.id()), 4096).filter(|_| *links <= MAX_LINKS);
                real.pop();
                real = self.resolve(tree, &real.join(path_of(&target.ok_or(Outside)?)), links)?;
            }
        }
        Ok(real)
    }
}
