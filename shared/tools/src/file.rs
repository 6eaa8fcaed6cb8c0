//! Opens and saves ordinary files, and refuses every other kind. All of it blocks.

use std::{
    fs::{self, File, Metadata},
    io::{self, ErrorKind, Write},
    path::Path,
};

use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

use crate::{error::ToolError, permission::Target};

/// Returns the file and its size.
pub(crate) fn open(target: &Target) -> Result<(File, u64), ToolError> {
    let metadata = ordinary(target)?.ok_or_else(|| ToolError::Missing(target.name()))?;
    let file = open_path(&target.absolute()).map_err(|cause| target.failed("read", cause))?;
    Ok((file, metadata.len()))
}

/// Opens what was just seen to be an ordinary file, and is safe if it has become a pipe or a link.
pub(crate) fn open_path(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOFOLLOW;
    Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
}

pub(crate) enum Saved {
    Created,
    Replaced,
}

pub(crate) fn save(target: &Target, content: &[u8]) -> Result<Saved, ToolError> {
    let path = target.absolute();
    let folder = path.parent().unwrap_or(target.root());
    let saved = match ordinary(target)? {
        Some(old) => replace(folder, &path, &old, content).map(|()| Saved::Replaced),
        None => create(folder, &path, content).map(|()| Saved::Created),
    };
    saved.map_err(|cause| target.failed("write", cause))
}

/// `None` if nothing is there.
pub(crate) fn metadata(target: &Target) -> Result<Option<Metadata>, ToolError> {
    match target.absolute().symlink_metadata() {
        Ok(metadata) => Ok(Some(metadata)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(target.failed("reach", cause)),
    }
}

fn ordinary(target: &Target) -> Result<Option<Metadata>, ToolError> {
    match metadata(target)? {
        Some(found) if found.is_dir() => Err(ToolError::Folder(target.name())),
        Some(found) if !found.is_file() => Err(ToolError::Special(target.name())),
        found => Ok(found),
    }
}

fn create(folder: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    File::create_new(path)?.write_all(content)
}

/// A rename leaves the old content whole if the disk is full. It also spares the file's hard
/// links, which package managers make to a store that other projects share.
fn replace(folder: &Path, path: &Path, old: &Metadata, content: &[u8]) -> io::Result<()> {
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(content)?;
    new.as_file().set_permissions(old.permissions())?;
    new.persist(path)?;
    Ok(())
}
