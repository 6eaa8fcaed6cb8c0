//! Reads and writes objects in process. This is the only module that uses git2.

mod bare;
mod commit_files;
mod diff;
mod disjoint;
mod handles;
mod overlay;
pub(crate) mod secure;
pub(crate) mod small;
mod undone;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::PathBuf;

use git2::{ObjectFormat, Oid, Repository, Signature, Time};

pub use self::bare::Bare;
pub(crate) use self::bare::texts_in;
pub use self::commit_files::{CommitFiles, Outside};
pub use self::diff::{ChangeKind, Changes, FileChange};
pub(crate) use self::handles::Objects;
pub use self::overlay::Replacement;
use crate::{GitError, ObjectId};

/// The size of the largest file whose lines are counted, or that `read_files` returns.
const MAX_COUNTED_BYTES: usize = 1 << 20;

const MAX_READ_BYTES: usize = 64 << 20;

const FOLDER_MODE: i32 = 0o040_000;

/// A git author.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Default for Identity {
    fn default() -> Self {
        Self { name: "withy".to_owned(), email: "withy@localhost".to_owned() }
    }
}

/// A commit to write. The same values always give the same commit.
#[derive(Clone, Debug)]
pub struct NewCommit {
    pub tree: ObjectId,
    pub parent: ObjectId,
    pub message: String,
    pub identity: Identity,
    /// Seconds since the Unix epoch.
    pub time: i64,
}

impl Bare {
    pub async fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| Ok(id(objects.find_commit(oid(&commit)?)?.tree_id())))
            .await
    }

    /// Whether a commit can't be read from the disk as it is now.
    pub async fn lacks(&self, commit: &ObjectId) -> bool {
        self.objects.forget();
        matches!(self.tree_of(commit).await, Err(GitError::Objects { .. }))
    }

    pub async fn parent_of(&self, commit: &ObjectId) -> Result<Option<ObjectId>, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            Ok(objects.find_commit(oid(&commit)?)?.parent_ids().next().map(id))
        })
        .await
    }

    /// The subjects of a commit and of those before it, newest first, without merges.
    pub async fn subjects(&self, commit: &ObjectId, count: usize) -> Result<Vec<String>, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            let first = objects.find_commit(oid(&commit)?)?;
            // Follow a merge's last parent, which is the work that it merged in.
            let line = std::iter::successors(Some(first), |it| it.parents().next_back());
            let plain = line.take(count * 4).filter(|commit| commit.parent_count() < 2).take(count);
            let subject = |commit: git2::Commit<'_>| {
                String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned()
            };
            Ok(plain.map(subject).collect())
        })
        .await
    }

    pub async fn commit(&self, new: NewCommit) -> Result<ObjectId, GitError> {
        let commit = self.with_objects(move |objects| {
            let author =
                Signature::new(&new.identity.name, &new.identity.email, &Time::new(new.time, 0))?;
            let tree = objects.find_tree(oid(&new.tree)?)?;
            let parent = objects.find_commit(oid(&new.parent)?)?;
            write_commit(objects, &author, &new.message, &tree, &parent).map(id)
        });
        let commit = commit.await?;
        self.secure(&commit).await.map(|()| commit)
    }

    /// Up to `limit` of a commit's folders, the shallowest first, with the names in each. A folder's name ends in a slash.
    pub async fn folders(
        &self,
        commit: &ObjectId,
        limit: usize,
    ) -> Result<Vec<(PathBuf, Vec<String>)>, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            let mut unvisited =
                VecDeque::from([(PathBuf::new(), objects.find_commit(oid(&commit)?)?.tree_id())]);
            let mut folders = Vec::new();
            while let Some((path, tree)) = unvisited.pop_front().filter(|_| folders.len() < limit) {
                let mut names = Vec::new();
                for entry in &objects.find_tree(tree)? {
                    let name = String::from_utf8_lossy(entry.name_bytes()).into_owned();
                    let is_folder = entry.kind() == Some(git2::ObjectType::Tree);
                    if is_folder && !name.starts_with('.') {
                        unvisited.push_back((path.join(&name), entry.id()));
                    }
                    names.push(if is_folder { name + "/" } else { name });
                }
                folders.push((path, names));
            }
            Ok(folders)
        })
        .await
    }

    /// Those of `paths` that are files or folders in a commit.
    pub async fn paths_in(
        &self,
        commit: &ObjectId,
        mut paths: HashSet<String>,
    ) -> Result<HashSet<String>, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            let tree = objects.find_commit(oid(&commit)?)?.tree()?;
            paths.retain(|path| tree.get_path(path.as_ref()).is_ok());
            Ok(paths)
        })
        .await
    }

    /// Those of `paths` that are small files in a commit, with their content.
    pub async fn read_files(
        &self,
        commit: &ObjectId,
        paths: BTreeSet<PathBuf>,
    ) -> Result<Vec<(PathBuf, Vec<u8>)>, GitError> {
        let commit = commit.clone();
        self.with_objects(move |objects| {
            let tree = objects.find_commit(oid(&commit)?)?.tree()?;
            let read = |path: PathBuf| {
                let content =
                    read_blob(objects, Some(tree.get_path(&path).ok()?.id()), MAX_COUNTED_BYTES)?;
                Some((path, content))
            };
            Ok(paths.into_iter().filter_map(read).collect())
        })
        .await
    }

    /// Those of `commits` that exist here but lack a parent.
    pub(crate) async fn lacking_parents(
        &self,
        mut commits: Vec<ObjectId>,
    ) -> Result<Vec<ObjectId>, GitError> {
        self.with_objects(move |objects| {
            let database = objects.odb()?;
            // Read the raw object: git2 hides the parents of a commit on the shallow boundary.
            let lacks_parent = |commit: &ObjectId| {
                let stored = database.read(oid(commit).ok()?).ok()?;
                let text = String::from_utf8_lossy(stored.data()).into_owned();
                let mut parents = text
                    .lines()
                    .skip(1)
                    .map_while(|line| line.strip_prefix("parent ")?.parse().ok());
                Some(
                    parents.any(|parent| !oid(&parent).is_ok_and(|parent| database.exists(parent))),
                )
            };
            commits.retain(|commit| lacks_parent(commit) == Some(true));
            Ok(commits)
        })
        .await
    }

    /// Those of `ids` that are here.
    pub async fn present(&self, mut ids: Vec<ObjectId>) -> Result<Vec<ObjectId>, GitError> {
        self.with_objects(move |objects| {
            let database = objects.odb()?;
            ids.retain(|id| oid(id).is_ok_and(|oid| database.exists(oid)));
            Ok(ids)
        })
        .await
    }

    async fn with_objects<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Repository) -> Result<T, git2::Error> + Send + 'static,
    ) -> Result<T, GitError> {
        self.objects.with(work).await
    }
}

/// Writes a commit. git2's own `commit` is avoided, as it returns an id even if the write failed.
fn write_commit(
    objects: &Repository,
    author: &Signature<'_>,
    message: &str,
    tree: &git2::Tree<'_>,
    parent: &git2::Commit<'_>,
) -> Result<Oid, git2::Error> {
    let content = objects.commit_create_buffer(author, author, message, tree, &[parent])?;
    objects.odb()?.write(git2::ObjectType::Commit, &content)
}

/// A file's content, which is empty if there is no file.
fn read_blob(objects: &Repository, blob: Option<Oid>, limit: usize) -> Option<Vec<u8>> {
    let Some(blob) = blob else { return Some(Vec::new()) };
    let (size, _) = objects.odb().ok()?.read_header(blob).ok()?;
    (size <= limit).then(|| Some(objects.find_blob(blob).ok()?.content().to_vec()))?
}

fn oid(id: &ObjectId) -> Result<Oid, git2::Error> {
    Oid::from_str_ext(
        id.as_str(),
        if id.is_sha256() { ObjectFormat::Sha256 } else { ObjectFormat::Sha1 },
    )
}

fn id(oid: Oid) -> ObjectId {
    oid.to_string().parse().expect("git2 prints ids as full hex")
}
