//! Makes, packs and receives one small commit in process, which spares each turn four runs of git.
//!
//! Nothing is rejected here: whatever is large or unusual is left to git (`only_what_git_would_take_is_received_in_process`).

pub(crate) mod plain;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use git2::{Buf, Error, Index, ObjectType, Oid, Repository, Signature};

use super::diff::differing_files;
use super::{id, oid, write_commit};
use crate::spool::MAX_BYTES_IN_MEMORY;
use crate::{Identity, ObjectId};

const MAX_OBJECTS: usize = 64;
const MAX_BYTES: usize = MAX_BYTES_IN_MEMORY;

type Object = (ObjectType, Vec<u8>);

/// Commits an index on `parent`, and packs what is new. `None` if that is large or unusual, or changes a path in `leave`.
pub(crate) fn snapshot(
    objects: &Repository,
    index: &Path,
    parent: &ObjectId,
    leave: &[PathBuf],
) -> Result<Option<(ObjectId, Vec<u8>)>, Error> {
    let tree = Index::open_ext(index, objects.object_format())?.write_tree_to(objects)?;
    let database = objects.odb()?;
    let base = objects.find_commit(oid(parent)?)?;
    let read = |tree| Some(database.read(tree).ok()?.data().to_vec());
    let Some(news) = news(base.tree_id(), tree, read) else { return Ok(None) };
    let sizes = news.iter().map(|(object, _)| Ok(database.read_header(*object)?.0));
    if sizes.sum::<Result<usize, Error>>()? > MAX_BYTES {
        return Ok(None);
    }

    let Identity { name, email } = Identity::default();
    let author = Signature::now(&name, &email)?;
    let tree = objects.find_tree(tree)?;
    let commit = write_commit(objects, &author, "Snapshot\n", &tree, &base)?;
    if !leave.is_empty() {
        let changed = differing_files(objects, parent, &id(commit))?;
        if leave.iter().any(|path| changed.contains_key(path)) {
            return Ok(None);
        }
    }
    let mut packer = objects.packbuilder()?;
    let mut pack = Buf::new();
    for object in news.into_iter().map(|(object, _)| object).chain([commit]) {
        packer.insert_object(object, None)?;
    }
    packer.write_buf(&mut pack)?;
    Ok(Some((id(commit), pack.to_vec())))
}

/// Adds a pack's one commit if all that it changes is plainly sound, and says whether it did.
pub(crate) fn receive(objects: &Repository, pack: &[u8]) -> Result<bool, Error> {
    let Some(sent) = plain::pack(pack, MAX_OBJECTS, MAX_BYTES) else { return Ok(false) };
    let database = objects.odb()?;
    let format = objects.object_format();
    let named = |it: Object| Ok((Oid::hash_object_ext(it.0, &it.1, format)?, it));
    let sent = sent.into_iter().map(named).collect::<Result<HashMap<_, _>, Error>>()?;
    let mut commits = sent.values().filter(|(kind, _)| *kind == ObjectType::Commit);
    let (Some((_, commit)), None) = (commits.next(), commits.next()) else { return Ok(false) };
    let Some((tree, parent)) = plain::commit(commit) else { return Ok(false) };
    let tree = oid(&tree)?;
    let base = objects.find_commit(oid(&parent)?)?;

    let read = |tree| match sent.get(&tree) {
        Some((_, content)) => Some(content.clone()),
        None => Some(database.read(tree).ok()?.data().to_vec()),
    };
    let kind_of = |object: &Oid| match sent.get(object) {
        Some((kind, _)) => Some(*kind),
        None => Some(database.read_header(*object).ok()?.1),
    };
    let Some(news) = news(base.tree_id(), tree, read) else { return Ok(false) };
    if tree.object_format() != format
        || news.iter().any(|(object, kind)| kind_of(object) != Some(*kind))
    {
        return Ok(false);
    }
    // No object is written before those that it points to.
    for (kind, content) in news.iter().rev().filter_map(|(object, _)| sent.get(object)) {
        database.write(*kind, content)?;
    }
    database.write(ObjectType::Commit, commit).map(|_| true)
}

/// The objects in the tree `new` that differ from `old`, each folder before its contents. `None` if they are many or unusual.
fn news(
    old: Oid,
    new: Oid,
    read: impl Fn(Oid) -> Option<Vec<u8>>,
) -> Option<Vec<(Oid, ObjectType)>> {
    let id_bytes = old.as_bytes().len();
    let mut news = Vec::new();
    let mut folders = vec![(Some(old), new)];
    while let Some((old, new)) = folders.pop() {
        news.push((new, ObjectType::Tree));
        let old = old.map_or(Some(Vec::new()), &read)?;
        let new = read(new)?;
        let old: HashMap<_, _> =
            plain::tree(&old, id_bytes)?.into_iter().map(|entry| (entry.name, entry)).collect();
        for entry in plain::tree(&new, id_bytes)? {
            let was = old.get(entry.name);
            if was == Some(&entry) {
                continue;
            }
            let object = Oid::from_bytes(entry.id).ok()?;
            match entry.kind() {
                _ if !entry.is_harmless() || news.len() + folders.len() >= MAX_OBJECTS => {
                    return None;
                }
                ObjectType::Blob => news.push((object, ObjectType::Blob)),
                ObjectType::Tree => {
                    let was = was.filter(|was| was.kind() == ObjectType::Tree);
                    folders.push((was.and_then(|was| Oid::from_bytes(was.id).ok()), object));
                }
                _ => return None,
            }
        }
    }
    Some(news)
}

/// The inode and mtime (seconds, nanoseconds) that an index records for each of `files`. A rename keeps these.
pub fn inodes_and_times(
    objects: &Repository,
    index: &Path,
    files: &[PathBuf],
) -> Result<HashSet<[u32; 3]>, Error> {
    let index = Index::open_ext(index, objects.object_format())?;
    let entries = files.iter().filter_map(|file| index.get_path(file, 0));
    Ok(entries
        .map(|it| [it.ino, it.mtime.seconds().cast_unsigned(), it.mtime.nanoseconds()])
        .collect())
}
