//! Lists, measures and removes folders, without following links.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use withy_system::blocking;

use crate::error::AtPath;
use crate::{GitError, git_dir};

/// The unit of `st_blocks`.
const BLOCK_BYTES: u64 = 512;

/// The bytes that a folder takes on disk, as far as it can be read. Links are not followed.
pub async fn disk_usage(folder: &Path) -> u64 {
    let mut folders = vec![folder.to_owned()];
    blocking(move || {
        let mut bytes = 0_u64;
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                let Ok(metadata) = entry.metadata() else { continue };
                bytes = bytes.saturating_add(metadata.blocks().saturating_mul(BLOCK_BYTES));
                folders.extend(metadata.is_dir().then(|| entry.path()));
            }
        }
        bytes
    })
    .await
}

/// Removes whatever is at `path`, read-only folders too. Links are not followed.
pub async fn remove_all(path: &Path) -> Result<(), GitError> {
    let path = path.to_owned();
    blocking(move || git_dir::remove(&path)).await
}

/// The subfolders of `folder`, sorted by name, without symlinks. A missing folder has none.
pub fn folders_in(folder: &Path) -> Result<Vec<PathBuf>, GitError> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.at(folder)?,
    };
    let mut folders = Vec::new();
    for entry in entries {
        let entry = entry.at(folder)?;
        folders.extend(entry.file_type().at(folder)?.is_dir().then(|| entry.path()));
    }
    folders.sort();
    Ok(folders)
}
