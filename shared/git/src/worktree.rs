//! A job's worktree. Its slot holds:
//!
//! - `tree`, the files;
//! - `git`, the git directory that the job's commands see and may do anything with;
//! - `snapshots` and `index`, the git directory and index that withy uses, whatever became of the first.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::AtPath;
use crate::git_dir::{self, blocking};
use crate::program::{Git, fields};
use crate::{Bare, Borrowed, CheckoutSettings, GitError, Identity, ObjectId, Slot, Spool, pack};

/// Ignored folders that survive from one job to the next, as they take long to rebuild.
const CACHES: [&str; 3] = ["target", "node_modules", ".venv"];

pub(crate) const SNAPSHOTS: &str = "snapshots";
const COMMANDS: &str = "git";
const INDEX: &str = "index";

/// Says with which settings the slot's files were written. Without it, they are not used again.
pub(crate) const STAMP: &str = "stamp";

/// What a worktree is to hold.
#[derive(Clone)]
pub struct Checkout {
    /// Has `start`.
    pub mirror: Bare,
    /// The commit that the job's commands see as HEAD.
    pub start: ObjectId,
    /// The commit whose files are written: `start`, or a snapshot to go on from.
    pub files: ObjectId,
    /// What `files` needs beyond `start`. It stays out of the mirror, which other jobs can read.
    pub own_objects: Option<Arc<Spool>>,
    pub settings: CheckoutSettings,
    pub identity: Identity,
    /// The environment that the user's filters run in.
    pub env: Vec<(OsString, OsString)>,
}

/// The files of one job.
pub struct Worktree {
    pub(crate) slot: Slot,
    pub(crate) root: PathBuf,
    pub(crate) git: Git,
    /// The last snapshot that was stored, or the commit that was checked out.
    pub(crate) stored: ObjectId,
    /// Whether the index is known to hold the files of `stored`.
    pub(crate) is_index_stored: bool,
}

impl Worktree {
    /// Gives the slot new git directories and exactly the files of `checkout`, but for the ignored caches.
    pub async fn check_out(slot: Slot, checkout: &Checkout) -> Result<Self, GitError> {
        slot.release()?;
        let worktree = Self::new(slot, checkout);
        let stamp_path = worktree.slot.path.join(STAMP);
        let stamp = stamp(&checkout.settings);
        let is_reusable = fs::read(&stamp_path).is_ok_and(|old| old == stamp);
        git_dir::remove(&stamp_path)?;

        // Whatever the last job did to the slot, starting from nothing cures it.
        if !is_reusable || worktree.reset(checkout).await.is_err() {
            worktree.empty().await?;
            if let Err(error) = worktree.reset(checkout).await {
                worktree.empty().await?;
                return Err(error);
            }
        }
        git_dir::replace(&stamp_path, &stamp)?;
        Ok(worktree)
    }

    /// Goes on in a slot that `holds_own_work`, with its files as they are.
    pub fn take_over(slot: Slot, checkout: &Checkout) -> Result<Self, GitError> {
        git_dir::remove(&slot.path.join(INDEX).with_extension("lock"))?;
        Ok(Self { is_index_stored: false, ..Self::new(slot, checkout) })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Keeps other jobs out of the slot, even if this process dies, until `release`.
    pub fn keep(&self) -> Result<(), GitError> {
        self.slot.keep()
    }

    /// Gives the slot back. Only call it when its work is stored or not wanted.
    pub fn release(self) -> Result<(), GitError> {
        self.slot.release()
    }

    fn new(slot: Slot, checkout: &Checkout) -> Self {
        let root = slot.path.join("tree");
        let git = Git::isolated(&slot.path.join(SNAPSHOTS), &root, checkout.env.iter().cloned())
            .with("GIT_WORK_TREE", &root)
            .with("GIT_INDEX_FILE", slot.path.join(INDEX));
        Self { slot, root, git, stored: checkout.files.clone(), is_index_stored: true }
    }

    async fn empty(&self) -> Result<(), GitError> {
        let index = self.slot.path.join(INDEX);
        let paths = [self.root.clone(), index.with_extension("lock"), index];
        blocking(move || paths.iter().try_for_each(|path| git_dir::remove(path))).await
    }

    async fn reset(&self, checkout: &Checkout) -> Result<(), GitError> {
        let (slot, root, owned) = (self.slot.path.clone(), self.root.clone(), checkout.clone());
        blocking(move || write_git_dirs(&slot, &root, &owned)).await?;

        if let Some(objects) = &checkout.own_objects {
            pack::receive(&self.git, objects, &[]).await?;
        }
        self.git.call("read-tree --reset -u").arg(checkout.files.as_str()).run().await?;
        // Twice, so that a folder with a cache's name is kept only if git ignores it.
        self.git.call("clean -ffdq").run().await?;
        self.git
            .call("clean -ffdqx")
            .args(CACHES.map(|cache| format!("--exclude={cache}")))
            .run()
            .await?;
        self.keep_line_endings_as_committed().await?;

        let index = self.slot.path.join(COMMANDS).join("index");
        if checkout.files == checkout.start {
            tokio::fs::copy(self.slot.path.join(INDEX), &index).await.at(&index)?;
        } else {
            self.git
                .clone()
                .with("GIT_INDEX_FILE", index)
                .call("read-tree")
                .arg(checkout.start.as_str())
                .run()
                .await?;
        }
        Ok(())
    }

    /// A file that was committed with CRLF before its `text` attribute was set looks edited as soon as it is
    /// checked out. Turning the attribute off keeps it out of the snapshots of jobs that never touched it.
    async fn keep_line_endings_as_committed(&self) -> Result<(), GitError> {
        let edited = self.git.call("ls-files --modified -z").run().await?;
        if edited.is_empty() {
            return Ok(());
        }
        let path = self.slot.path.join(SNAPSHOTS).join("info/attributes");
        let mut attributes = fs::read(&path).at(&path)?;
        for file in fields(&edited) {
            let literal = |byte: &u8| {
                if b"*?[\\\"".contains(byte) || byte.is_ascii_whitespace() { b'?' } else { *byte }
            };
            attributes
                .extend(b"\n/".iter().copied().chain(file.iter().map(literal)).chain(*b" -text\n"));
        }
        git_dir::replace(&path, &attributes)
    }
}

fn write_git_dirs(slot: &Path, root: &Path, checkout: &Checkout) -> Result<(), GitError> {
    let borrowed = checkout.mirror.lend();
    let commands = slot.join(COMMANDS);
    write_git_dir(&slot.join(SNAPSHOTS), &borrowed, checkout)?;
    write_git_dir(&commands, &borrowed, checkout)?;

    fs::create_dir_all(root).at(root)?;
    git_dir::remove(&root.join(".git"))?;
    git_dir::replace(
        &root.join(".git"),
        &[b"gitdir: ", commands.as_os_str().as_bytes(), b"\n"].concat(),
    )
}

fn write_git_dir(path: &Path, borrowed: &Borrowed, checkout: &Checkout) -> Result<(), GitError> {
    let Checkout { settings, identity, start, .. } = checkout;
    let attributes = path.join("info/global-attributes");
    let attributes_name = attributes.to_string_lossy();
    let mut config = vec![
        ("core.bare", "false"),
        ("core.excludesfile", "/dev/null"),
        ("core.attributesfile", &attributes_name),
        ("core.safecrlf", "false"),
        ("user.name", &identity.name),
        ("user.email", &identity.email),
        // A signer would wait for a person, and these commits never land.
        ("commit.gpgsign", "false"),
        ("tag.gpgsign", "false"),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
    ];
    config.extend(settings.shared_config());

    git_dir::remove(path)?;
    git_dir::write(path, borrowed, &config)?;
    let files = [
        (path.join(git_dir::BRANCH), &format!("{start}\n").into_bytes()),
        (path.join("info/exclude"), &settings.excludes),
        (path.join("info/attributes"), &settings.local_attributes),
        (attributes.clone(), &settings.global_attributes),
    ];
    files.iter().try_for_each(|(path, content)| fs::write(path, content).at(path))
}

fn stamp(settings: &CheckoutSettings) -> Vec<u8> {
    let mut hasher = DefaultHasher::new();
    (&settings.config, &settings.global_attributes, &settings.local_attributes).hash(&mut hasher);
    format!("{:016x}", hasher.finish()).into_bytes()
}
