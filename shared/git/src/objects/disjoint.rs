//! Merges changes that share no file in process, which spares most landings a run of git.
//!
//! Whatever both sides touched is left to git, and with it every rename that could matter
//! (`a_merge_in_process_is_the_one_that_git_makes`).

use std::collections::HashMap;

use git2::{Error, Oid, Repository};

use super::{FOLDER_MODE, id, oid};
use crate::{Bare, ObjectId};

/// Bounds the recursion: a tree that an agent made may be deep enough to overflow the stack.
const MAX_DEPTH: usize = 32;

type Entries = HashMap<Vec<u8>, (Oid, i32)>;

impl Bare {
    /// The tree of `onto` with the changes from `start` to `work`. `None` if git has to do the merge.
    pub(crate) async fn merge_disjoint(
        &self,
        onto: &ObjectId,
        start: &ObjectId,
        work: &ObjectId,
    ) -> Option<ObjectId> {
        let [onto, start, work] = [onto, start, work].map(ObjectId::clone);
        let merged = self.with_objects(move |objects| {
            let tree = |commit| Ok::<_, Error>(objects.find_commit(oid(commit)?)?.tree_id());
            merge(objects, [tree(&onto)?, tree(&start)?, tree(&work)?], 0)
        });
        merged.await.ok()?.map(id)
    }
}

fn merge(
    objects: &Repository,
    [onto, start, work]: [Oid; 3],
    depth: usize,
) -> Result<Option<Oid>, Error> {
    let old = entries(objects, start)?;
    let new = entries(objects, work)?;
    let mut merged = objects.treebuilder(Some(&objects.find_tree(onto)?))?;
    let added = new.keys().filter(|name| !old.contains_key(*name));
    for name in old.keys().chain(added).filter(|name| old.get(*name) != new.get(*name)) {
        let present = merged.get(name.clone())?.map(|entry| (entry.id(), entry.filemode()));
        let entry = match [present, old.get(name).copied(), new.get(name).copied()] {
            [present, old, new] if present == old => new,
            [Some((onto, FOLDER_MODE)), Some((start, FOLDER_MODE)), Some((work, FOLDER_MODE))]
                if depth < MAX_DEPTH =>
            {
                let Some(folder) = merge(objects, [onto, start, work], depth + 1)? else {
                    return Ok(None);
                };
                Some((folder, FOLDER_MODE))
            }
            _ => return Ok(None),
        };
        match entry {
            Some((object, mode)) => merged.insert(name.clone(), object, mode).map(drop)?,
            None => merged.remove(name.clone())?,
        }
    }
    // Git keeps no empty folder.
    (!merged.is_empty()).then(|| merged.write()).transpose()
}

fn entries(objects: &Repository, tree: Oid) -> Result<Entries, Error> {
    let tree = objects.find_tree(tree)?;
    Ok(tree.iter().map(|it| (it.name_bytes().to_vec(), (it.id(), it.filemode()))).collect())
}
