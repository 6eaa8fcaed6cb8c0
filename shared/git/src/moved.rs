//! Follows a user's repository to the place that it was moved to.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use withy_system::blocking;

use crate::error::AtPath;
use crate::{Bare, GitError, Profile, RepositoryId, folders_in};

/// Where a repository is.
pub struct Place {
    pub id: RepositoryId,
    pub objects: PathBuf,
    /// The top of its checkout.
    pub root: PathBuf,
}

impl Profile {
    /// This profile with its paths updated for the repository's new place.
    pub fn moved_to(&self, place: &Place) -> Self {
        let git_dirs =
            self.borrowed.objects.as_deref().and_then(Path::parent).zip(place.objects.parent());
        let moves: Vec<_> = git_dirs.into_iter().chain([(&*self.root, &*place.root)]).collect();
        let follow = |path: &Path| {
            let moved =
                moves.iter().find_map(|(old, new)| Some(new.join(path.strip_prefix(old).ok()?)));
            moved.unwrap_or_else(|| path.to_owned())
        };
        let mut moved = Self { id: place.id.clone(), root: place.root.clone(), ..self.clone() };
        moved.borrowed.objects = Some(place.objects.clone());
        for borrowed in moved.submodules.iter_mut().filter_map(|it| it.borrowed.as_mut()) {
            borrowed.objects = borrowed.objects.as_deref().map(follow);
        }
        if let Some(storage) = moved.checkout.config.get_mut("lfs.storage") {
            *storage = follow(Path::new(storage)).to_string_lossy().into_owned();
        }
        moved
    }
}

impl Bare {
    /// Hard-links all of `other`'s own objects, and its refs under `prefix`, into this repository. It is safe to repeat.
    pub async fn take_in(&self, other: &Bare, prefix: &str) -> Result<(), GitError> {
        let from = other.path.clone();
        let to = self.path.clone();
        let prefix = prefix.to_owned();
        blocking(move || {
            for folder in folders_in(&from.join("objects"))? {
                let Some(name) = folder.file_name().filter(|name| *name != "info") else {
                    continue;
                };
                link_all(&folder, &to.join("objects").join(name))?;
            }
            link_all(&from.join(&prefix), &to.join(&prefix))
        })
        .await
    }
}

pub(crate) fn link_all(from: &Path, to: &Path) -> Result<(), GitError> {
    let entries = match fs::read_dir(from) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.at(from)?,
    };
    fs::create_dir_all(to).at(to)?;
    for entry in entries {
        let entry = entry.at(from)?;
        let from = entry.path();
        let to = to.join(entry.file_name());
        if entry.file_type().at(&from)?.is_dir() {
            link_all(&from, &to)?;
        } else if !to.exists() {
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).at(&to)?;
        }
    }
    Ok(())
}
