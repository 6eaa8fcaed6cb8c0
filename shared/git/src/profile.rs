//! What the services know of a user's repository, and its form on the wire.

use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use withy_proto::v1;

use crate::program::path_of;
use crate::{Borrowed, CheckoutSettings, GitError, Identity, ObjectId, Refs};

/// A user's repository, as its client describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub id: RepositoryId,
    pub borrowed: Borrowed,
    pub checkout: CheckoutSettings,
    pub identity: Identity,
    /// The top of the user's checkout.
    pub root: PathBuf,
    /// The name of that folder, which is safe in a path.
    pub folder_name: PathBuf,
    pub refs: Refs,
    /// The base's submodules, recursively, parents first.
    pub submodules: Vec<Submodule>,
    /// Whether a team's server stores the repository's Git LFS files.
    pub uses_lfs: bool,
}

impl Profile {
    /// The user's git directory and all of its checkouts, on this machine. It blocks.
    pub fn folders(&self) -> Vec<PathBuf> {
        let Some(common) = self.borrowed.objects.as_deref().and_then(Path::parent) else {
            return vec![self.root.clone()];
        };
        let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let links = linked.filter_map(|it| {
            Some(it.path().join(std::fs::read_to_string(it.path().join("gitdir")).ok()?.trim_end()))
        });
        let tops = links
            .chain([common.to_owned()])
            .filter(|it| it.ends_with(".git"))
            .filter_map(|it| Some(it.parent()?.to_owned()));
        tops.chain([self.root.clone(), common.to_owned()]).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Submodule {
    /// Its folder, from the top of the outermost repository.
    pub path: PathBuf,
    /// `None` if the user has not checked it out.
    pub borrowed: Option<Borrowed>,
    /// The commit that the base records for it, if the user has that commit.
    pub commit: Option<ObjectId>,
}

/// An ignored file that is copied into each worktree. It may hold secrets.
#[derive(Clone, PartialEq)]
pub struct IncludedFile {
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub is_executable: bool,
}

/// Names a repository. It is safe in a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RepositoryId(pub(crate) String);

impl FromStr for RepositoryId {
    type Err = GitError;

    fn from_str(text: &str) -> Result<Self, GitError> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'a'..=b'f' | b'0'..=b'9'));
        let is_valid = is_hex && (16..=64).contains(&text.len());
        is_valid
            .then(|| Self(text.to_owned()))
            .ok_or(GitError::BadProfile("its id must be 16 to 64 hex digits"))
    }
}

impl fmt::Display for RepositoryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl Profile {
    /// Reads a profile. `base` is any commit of the repository: its id shows the hash algorithm.
    pub fn from_wire(wire: Option<v1::Repository>, base: &ObjectId) -> Result<Self, GitError> {
        let wire = wire.ok_or(GitError::BadProfile("it is missing"))?;
        let submodule = |v1::Submodule { path, objects_path, shallow, commit }| {
            let borrowed =
                objects_path.map(|objects| read_borrowed(&objects, &shallow, base)).transpose()?;
            let commit = commit.as_deref().map(str::parse).transpose()?;
            Ok(Submodule { path: inner_path(&path)?, borrowed, commit })
        };
        let v1::CheckoutSettings { config, excludes, global_attributes, local_attributes, sparse } =
            wire.checkout.unwrap_or_default();
        let root = path_of(&wire.root_path);
        Ok(Self {
            folder_name: match &wire.folder_name[..] {
                [] => folder_name(&root),
                name => folder_name(&path_of(name)),
            },
            refs: Refs::from_wire(wire.refs, wire.default_branch)?,
            id: wire.id.parse()?,
            uses_lfs: wire.uses_lfs,
            borrowed: read_borrowed(&wire.objects_path, &wire.shallow, base)?,
            root,
            submodules: wire
                .submodules
                .into_iter()
                .map(submodule)
                .collect::<Result<_, GitError>>()?,
            checkout: CheckoutSettings {
                config,
                excludes,
                global_attributes,
                local_attributes,
                sparse,
            },
            identity: wire
                .identity
                .map(|v1::Identity { name, email }| Identity { name, email })
                .unwrap_or_default(),
        })
    }
}

impl From<&Profile> for v1::Repository {
    fn from(profile: &Profile) -> Self {
        let CheckoutSettings { config, excludes, global_attributes, local_attributes, sparse } =
            profile.checkout.clone();
        let Identity { name, email } = profile.identity.clone();
        let (refs, default_branch) = profile.refs.to_wire();
        Self {
            id: profile.id.to_string(),
            uses_lfs: profile.uses_lfs,
            objects_path: profile.borrowed.objects.as_deref().map(bytes_of).unwrap_or_default(),
            shallow: write_shallow(&profile.borrowed),
            root_path: bytes_of(&profile.root),
            folder_name: bytes_of(&profile.folder_name),
            refs,
            default_branch,
            submodules: profile.submodules.iter().map(Into::into).collect(),
            checkout: Some(v1::CheckoutSettings {
                config,
                excludes,
                global_attributes,
                local_attributes,
                sparse,
            }),
            identity: Some(v1::Identity { name, email }),
        }
    }
}

impl From<&Submodule> for v1::Submodule {
    fn from(Submodule { path, borrowed, commit }: &Submodule) -> Self {
        Self {
            commit: commit.as_ref().map(ToString::to_string),
            path: bytes_of(path),
            objects_path: borrowed.as_ref().and_then(|it| it.objects.as_deref()).map(bytes_of),
            shallow: borrowed.iter().flat_map(write_shallow).collect(),
        }
    }
}

impl From<IncludedFile> for v1::IncludedFile {
    fn from(IncludedFile { path, content, is_executable }: IncludedFile) -> Self {
        Self { path: bytes_of(&path), content, is_executable }
    }
}

impl TryFrom<v1::IncludedFile> for IncludedFile {
    type Error = GitError;

    fn try_from(
        v1::IncludedFile { path, content, is_executable }: v1::IncludedFile,
    ) -> Result<Self, GitError> {
        Ok(Self { path: inner_path(&path)?, content, is_executable })
    }
}

fn read_borrowed(
    objects: &[u8],
    shallow: &[String],
    base: &ObjectId,
) -> Result<Borrowed, GitError> {
    if objects.first().is_some_and(|first| *first != b'/') || objects.contains(&b'\n') {
        return Err(GitError::BadProfile(
            "the path of its objects must be absolute and on one line",
        ));
    }
    let shallow = shallow.iter().map(|commit| commit.parse()).collect::<Result<_, _>>()?;
    let objects = (!objects.is_empty()).then(|| path_of(objects));
    Ok(Borrowed { objects, shallow, is_sha256: base.is_sha256() })
}

fn write_shallow(borrowed: &Borrowed) -> Vec<String> {
    borrowed.shallow.iter().map(ToString::to_string).collect()
}

/// The name that a clone of the repository at `top` would have.
pub fn folder_name(top: &Path) -> PathBuf {
    let name = top.file_name().unwrap_or_default().as_bytes();
    inner_path(name.strip_suffix(b".git").unwrap_or(name)).unwrap_or_else(|_| "repo".into())
}

/// Parses a path that must stay inside a worktree: relative, with no `..` and no `.git`.
pub fn inner_path(bytes: &[u8]) -> Result<PathBuf, GitError> {
    let path = path_of(bytes);
    let is_plain =
        |part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    let is_inner = !bytes.is_empty() && path.components().all(is_plain);
    is_inner.then_some(path).ok_or(GitError::BadProfile("a path in it leads out of the worktree"))
}

fn bytes_of(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}
