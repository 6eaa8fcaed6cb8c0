//! Ensures that a commit's objects are the repository's own, intact and synced to disk, before its id is stored.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use git2::{FileMode, Oid};
use withy_system::{blocking, durable};

use super::diff::differences;
use super::{id, oid};
use crate::error::AtPath;
use crate::{Bare, GitError, ObjectId};

impl Bare {
    /// Copies, reads back and syncs all that `commit` has beyond its parent. A damaged object is an error, and is removed so that
    /// it can be written again.
    pub async fn secure(&self, commit: &ObjectId) -> Result<(), GitError> {
        let commit = commit.clone();
        let own = self.own_objects.clone();
        let folder = self.path.join("objects");
        let loose = folder.clone();
        let news = self.with_objects(move |objects| {
            let found = objects.find_commit(oid(&commit)?)?;
            let tree = found.tree()?;
            let mut pairs = vec![[None, Some(found.id())]];
            let files =
                differences(objects, &id(found.parent_id(0)?), &commit, |trees| pairs.push(trees))?;
            // A submodule's commit is another repository's.
            let is_link = |path| {
                tree.get_path(path).is_ok_and(|it| it.filemode() == i32::from(FileMode::Commit))
            };
            pairs.extend(files.iter().filter(|(path, _)| !is_link(path)).map(|(_, sides)| *sides));
            let moved: HashSet<_> = pairs.iter().filter_map(|[old, _]| *old).collect();
            let news = pairs.iter().filter_map(|[_, new]| new.filter(|it| !moved.contains(it)));
            let news: Vec<_> = news.rev().collect();
            own.lend(|own| {
                let all = objects.odb()?;
                let own = own.odb()?;
                for &object in &news {
                    // Copy borrowed objects: git skips writing one that the lender has, but the lender may drop it.
                    if !own.exists(object) {
                        let object = all.read(object)?;
                        own.write(object.kind(), object.data())?;
                    } else if let Err(error) = own.read(object) {
                        let _ = fs::remove_file(path_of(&loose, object));
                        return Err(error);
                    }
                }
                Ok(news)
            })
        });
        let files = news
            .await?
            .into_iter()
            .map(|object| path_of(&folder, object))
            .filter(|file| file.exists());
        let paths: BTreeSet<_> = files
            .flat_map(|file| [file.with_file_name(""), file])
            .chain([folder.join("pack"), folder.clone()])
            .collect();
        blocking(move || durable::sync_all(&Vec::from_iter(paths)).at(&folder)).await
    }
}

/// Removes the loose objects that a power cut has left empty, which git would take as present. Says whether there were any.
pub(crate) fn remove_empty(objects: &Path) -> bool {
    empty_in(objects).filter(|file| fs::remove_file(file).is_ok()).count() > 0
}

pub(crate) fn empty_in(objects: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries(objects).filter(|folder| folder.file_name().len() == 2);
    let files = folders.flat_map(move |folder| entries(&folder.path()));
    // Skip objects that are still being written, which have temporary names.
    let named =
        files.filter(|file| file.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit));
    named.filter(|file| file.metadata().is_ok_and(|it| it.len() == 0)).map(|file| file.path())
}

fn path_of(objects: &Path, object: Oid) -> PathBuf {
    let name = object.to_string();
    let (folder, file) = name.split_at(2);
    objects.join(folder).join(file)
}
