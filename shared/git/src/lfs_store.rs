//! Moves the content of Git LFS files between a client, a team's server and its workers.
//!
//! In a pack, each object is its id, a space, its size, a line feed and its bytes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use withy_system::blocking;

use crate::error::AtPath;
use crate::program::Git;
use crate::{Bare, GitError, ObjectId, Pool, Profile, Spool};

/// The prefix of the line in a pointer file that holds the object's id.
const POINTER: &str = "oid sha256:";
const FOLDER: &str = "lfs";
const MAX_HEADER_BYTES: u64 = 100;

/// A folder of objects, laid out as git-lfs has them.
#[derive(Clone)]
pub struct LfsStore(pub(crate) PathBuf);

impl LfsStore {
    pub async fn lacking(&self, mut ids: Vec<ObjectId>) -> Vec<ObjectId> {
        let store = self.clone();
        blocking(move || {
            ids.retain(|id| !store.path(id).is_file());
            ids
        })
        .await
    }

    pub async fn list(&self) -> Vec<ObjectId> {
        let top = self.0.join("objects");
        let inside = |folder: PathBuf| {
            fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path())
        };
        let id = |file: PathBuf| file.file_name()?.to_str()?.parse().ok();
        blocking(move || inside(top).flat_map(inside).flat_map(inside).filter_map(id).collect())
            .await
    }

    /// Packs those of `ids` that are here. A text that only looks like a pointer has no object.
    pub async fn pack(&self, ids: Vec<ObjectId>) -> Result<Spool, GitError> {
        fs::create_dir_all(&self.0).at(&self.0)?;
        let pack = Spool::on_disk(&self.0)?;
        let (store, mut output) = (self.clone(), pack.handle().await?);
        let write = move || {
            for id in ids {
                let Ok(mut object) = File::open(store.path(&id)) else { continue };
                writeln!(output, "{id} {}", object.metadata()?.len())?;
                io::copy(&mut object, &mut output)?;
            }
            Ok(())
        };
        blocking(write).await.at(&self.0).map(|()| pack)
    }

    /// Adds a pack's objects, checking each one's hash against its id.
    pub async fn receive(&self, pack: Spool) -> Result<(), GitError> {
        let (store, mut input) = (self.clone(), BufReader::new(pack.handle().await?));
        blocking(move || {
            loop {
                let mut header = String::new();
                if input
                    .by_ref()
                    .take(MAX_HEADER_BYTES)
                    .read_line(&mut header)
                    .map_err(|_| GitError::BadPack)?
                    == 0
                {
                    return Ok(());
                }
                let (id, size) = header.trim_end().split_once(' ').ok_or(GitError::BadPack)?;
                store.add(
                    &id.parse()?,
                    input.by_ref().take(size.parse().map_err(|_| GitError::BadPack)?),
                )?;
            }
        })
        .await
    }

    fn add(&self, id: &ObjectId, mut content: impl Read) -> Result<(), GitError> {
        let path = self.path(id);
        let folder = path.with_file_name("");
        let mut digest = Sha256::new();
        let mut write = || {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            io::copy(&mut content, &mut file)?;
            file.rewind()?;
            io::copy(&mut file, &mut digest)?;
            file.as_file().sync_all().map(|()| file)
        };
        let file = write().at(&path)?;
        if hex::encode(digest.finalize()) != id.as_str() {
            return Err(GitError::BadPack);
        }
        file.persist(&path).map(drop).map_err(|error| error.error).at(&path)
    }

    fn path(&self, id: &ObjectId) -> PathBuf {
        let (first, rest) = id.as_str().split_at(2);
        self.0.join("objects").join(first).join(rest.split_at(2).0).join(id.as_str())
    }
}

impl Bare {
    pub fn lfs(&self) -> LfsStore {
        LfsStore(self.path.join(FOLDER))
    }

    /// Packs the LFS objects that `commits` point to, except those in `theirs`.
    pub async fn pack_lfs(
        &self,
        commits: &[ObjectId],
        theirs: Vec<ObjectId>,
    ) -> Result<Spool, GitError> {
        let needed = &pointers_in(&self.git, commits).await? - &BTreeSet::from_iter(theirs);
        self.lfs().pack(Vec::from_iter(needed)).await
    }
}

impl Profile {
    /// On a server's worker, configures the Git LFS filter for worktrees, using the objects that the worker is sent.
    pub fn use_lfs_store_of(&mut self, pool: &Pool) {
        let store = pool.received().join(FOLDER);
        let config = [
            ("filter.lfs.process", "git-lfs filter-process"),
            ("filter.lfs.required", "true"),
            ("lfs.storage", &*store.to_string_lossy()),
        ]
        .map(|(key, value)| (key.to_owned(), value.to_owned()));
        if self.uses_lfs {
            self.checkout.config.extend(config);
        }
    }
}

pub(crate) async fn pointers_in(
    git: &Git,
    commits: &[ObjectId],
) -> Result<BTreeSet<ObjectId>, GitError> {
    let call = git.call("grep --text -h --no-color --no-line-number --no-recurse-submodules -E -e");
    let call = call.arg(format!("^{POINTER}[0-9a-f]{{64}}$"));
    Ok(ids_after(POINTER, &call.args(commits.iter().map(ObjectId::as_str)).ask().await?.1))
}

/// The objects that `to` points to in files which differ from those of `from`.
pub(crate) async fn new_pointers(
    git: &Git,
    from: &ObjectId,
    to: &ObjectId,
) -> Result<Vec<ObjectId>, GitError> {
    let call = git.call("diff-tree --patch --unified=0 --text").arg(format!("-G^{POINTER}"));
    let patch = call.args([from.as_str(), to.as_str()]).run().await?;
    Ok(Vec::from_iter(ids_after(&format!("+{POINTER}"), &patch)))
}

fn ids_after(prefix: &str, output: &[u8]) -> BTreeSet<ObjectId> {
    let text = String::from_utf8_lossy(output);
    text.lines().filter_map(|line| line.strip_prefix(prefix)?.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_content_that_fits_its_id_is_stored() {
        let folder = tempfile::tempdir().unwrap();
        let [ours, theirs] = ["ours", "theirs"].map(|name| LfsStore(folder.path().join(name)));
        let id: ObjectId = hex::encode(Sha256::digest("large")).parse().unwrap();
        let pack = |text: &str| Spool::holding(folder.path(), format!("{id} 5\n{text}").into());

        for bad in ["small", "lar"] {
            assert!(matches!(ours.receive(pack(bad)).await, Err(GitError::BadPack)));
        }
        assert_eq!(ours.list().await, []);
        ours.receive(pack("large")).await.unwrap();
        theirs.receive(ours.pack(ours.list().await).await.unwrap()).await.unwrap();
        assert_eq!(fs::read(theirs.path(&id)).unwrap(), b"large");
    }
}
