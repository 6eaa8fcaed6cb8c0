//! A repository that borrows nothing, and is sent whole histories.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use withy_proto::v1;
use withy_system::blocking;

use crate::error::AtPath;
use crate::program::Git;
use crate::{Bare, Borrowed, GitError, ObjectId, Spool, git_dir, pack};

const HELD_REFS: &str = "refs/withy/held";
/// How many commits are remembered. An older one is most likely in the history of a newer one.
const MAX_HELD: usize = 64;

/// The commits that a repository has in full, which git calls its haves.
#[derive(Default)]
pub struct Haves {
    /// Newest first.
    pub commits: Vec<ObjectId>,
    /// The commits at which their history stops.
    pub shallow: Vec<ObjectId>,
}

impl Bare {
    pub async fn haves(&self) -> Result<Haves, GitError> {
        let path = self.path.clone();
        blocking(move || {
            Ok(Haves { commits: held(path.join(HELD_REFS)), shallow: git_dir::shallow(&path)? })
        })
        .await
    }

    /// Packs what `theirs` lacks of the `tips` that exist here. Also returns this repository's shallow boundary commits.
    pub async fn pack_history(
        &self,
        tips: Vec<ObjectId>,
        theirs: &Haves,
    ) -> Result<(Spool, Vec<ObjectId>), GitError> {
        let shallow = self.haves().await?.shallow;
        Ok((pack_beyond(&self.git, &self.path, self.present(tips).await?, theirs).await?, shallow))
    }

    /// The same repository with its current shallow boundary, for a mirror to copy from.
    pub async fn with_present_history(self) -> Result<Self, GitError> {
        let borrowed = Borrowed { shallow: self.haves().await?.shallow, ..self.borrowed };
        Ok(Self::at(self.path, borrowed))
    }

    /// Adds a pack of what `commit` and `tips` need beyond the haves. The sender's history stops at `shallow`.
    ///
    /// Old commits are not checked with `git fsck`, which many real histories fail.
    pub async fn receive_history(
        &self,
        pack: Spool,
        commit: &ObjectId,
        tips: &[ObjectId],
        shallow: Vec<ObjectId>,
    ) -> Result<(), GitError> {
        pack::receive(&self.git, &pack, &[]).await?;
        self.note_cuts(shallow).await?;
        self.tree_of(commit).await?;
        let held = self.haves().await?.commits;
        check_complete(&self.git, &[tips, std::slice::from_ref(commit)].concat(), &held).await?;
        self.hold(commit).await
    }

    /// Remembers the commits of a repository's submodules that have come with its history.
    pub async fn hold_submodules(&self, repository: &crate::Profile) -> Result<(), GitError> {
        let commits = repository.submodules.iter().filter_map(|it| it.commit.clone()).collect();
        for commit in self.present(commits).await? {
            self.hold(&commit).await?;
        }
        Ok(())
    }

    async fn hold(&self, commit: &ObjectId) -> Result<(), GitError> {
        let held = self.haves().await?.commits;
        for old in held.iter().filter(|it| *it != commit).skip(MAX_HELD - 1) {
            git_dir::remove(&self.path.join(HELD_REFS).join(old.as_str()))?;
        }
        let name = format!("{HELD_REFS}/{commit}");
        self.set_ref(&name, commit).await?;
        // Touch the ref to make it the newest. Recreating it would leave a gap, in which another client may start a run from it.
        let path = self.path.join(name);
        fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now())).at(&path)
    }

    /// Records where the history is shallow. A commit stays on that list only while one of its parents is missing, so a
    /// later pack can complete what an earlier one cut short.
    async fn note_cuts(&self, mut cuts: Vec<ObjectId>) -> Result<(), GitError> {
        let path = self.path.clone();
        let lock = blocking(move || {
            fs::File::open(&path).and_then(|folder| folder.lock().map(|()| folder)).at(&path)
        })
        .await?;
        let noted = async {
            cuts.extend(git_dir::shallow(&self.path)?);
            cuts.sort();
            cuts.dedup();
            git_dir::write_shallow(&self.path, &self.lacking_parents(cuts).await?)
        };
        let noted = noted.await;
        let _ = lock.unlock();
        noted
    }
}

/// Packs what `theirs` lacks of `wants`, and of the history beyond its shallow boundary.
pub(crate) async fn pack_beyond(
    git: &Git,
    spool_folder: &Path,
    mut wants: Vec<ObjectId>,
    theirs: &Haves,
) -> Result<Spool, GitError> {
    wants.extend(
        with_parents(git, &theirs.shallow)
            .await?
            .into_iter()
            .flat_map(|line| line.into_iter().skip(1)),
    );
    let haves: Vec<_> = with_parents(git, &theirs.commits)
        .await?
        .into_iter()
        .flat_map(|line| line.into_iter().take(1))
        .collect();
    let cuts: String = theirs.shallow.iter().map(|cut| format!("--shallow {cut}\n")).collect();
    pack::make_of(git, spool_folder, cuts + &pack::revisions(&wants, &haves)).await
}

/// Those of `commits` that are here, each followed by its parents unless the history stops at it.
async fn with_parents(git: &Git, commits: &[ObjectId]) -> Result<Vec<Vec<ObjectId>>, GitError> {
    if commits.is_empty() {
        return Ok(Vec::new());
    }
    let call = git.call("rev-list --no-walk --parents --ignore-missing --stdin");
    let lines = call.input(pack::revisions(commits, &[])).run().await?;
    String::from_utf8_lossy(&lines)
        .lines()
        .map(|line| line.split(' ').map(str::parse).collect())
        .collect()
}

/// Fails if anything that `tips` need beyond `complete` is missing.
pub(crate) async fn check_complete(
    git: &Git,
    tips: &[ObjectId],
    complete: &[ObjectId],
) -> Result<(), GitError> {
    let call = git.call("rev-list --objects --quiet --stdin");
    call.input(pack::revisions(tips, complete)).run().await.map(drop)
}

fn held(folder: PathBuf) -> Vec<ObjectId> {
    let read = |entry: fs::DirEntry| {
        Some((
            Reverse(entry.metadata().ok()?.modified().ok()?),
            entry.file_name().to_str()?.parse().ok()?,
        ))
    };
    let mut held: Vec<(_, ObjectId)> =
        fs::read_dir(folder).into_iter().flatten().flatten().filter_map(read).collect();
    held.sort();
    held.into_iter().map(|(_, commit)| commit).collect()
}

impl From<&Haves> for v1::Holdings {
    fn from(haves: &Haves) -> Self {
        let names = |commits: &[ObjectId]| commits.iter().map(ToString::to_string).collect();
        Self { commits: names(&haves.commits), shallow: names(&haves.shallow), ..Self::default() }
    }
}

impl TryFrom<v1::Holdings> for Haves {
    type Error = GitError;

    fn try_from(wire: v1::Holdings) -> Result<Self, GitError> {
        let commits =
            |names: Vec<String>| names.iter().map(|name| name.parse()).collect::<Result<_, _>>();
        Ok(Self { commits: commits(wire.commits)?, shallow: commits(wire.shallow)? })
    }
}
