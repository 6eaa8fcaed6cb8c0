//! Opens and saves ordinary files, and refuses every other kind. All of it blocks.
//!
//! This process is not confined, and a command may swap a folder for a link at any moment. So a
//! path is opened one name at a time, each from the descriptor of the last, and never through a link.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, ErrorKind, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path},
};

use rustix::{
    fs::{self, AtFlags, Dir, FileType, Mode, OFlags, Stat},
    io::Errno,
};

use crate::{error::ToolError, target::Target};

const SAFELY: OFlags = OFlags::CLOEXEC.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK);
const FOLDER: OFlags = SAFELY.union(OFlags::DIRECTORY);
const NEW: OFlags = SAFELY.union(OFlags::WRONLY).union(OFlags::CREATE).union(OFlags::EXCL);

pub(crate) enum Saved {
    Created,
    Replaced,
}

/// What to do about a folder that is not there.
#[derive(Clone, Copy, PartialEq)]
enum Missing {
    Fail,
    Make,
}

/// Returns the file and its size.
pub(crate) fn open(target: &Target) -> Result<(File, u64), ToolError> {
    let found = ordinary(target)?.ok_or_else(|| target.missing())?;
    let file = open_found(target).map_err(|cause| target.failed("read", cause))?;
    Ok((file, found.st_size.unsigned_abs()))
}

/// Opens a file that was just checked to be ordinary. Still safe if it has since been swapped for a pipe or a link.
pub(crate) fn open_found(target: &Target) -> io::Result<File> {
    let (folder, name) = parent(target, Missing::Fail)?;
    Ok(fs::openat(folder, name, SAFELY, Mode::empty())?.into())
}

/// Fails unless something is there, with no link on the way to it.
pub(crate) fn confirm_found(target: &Target) -> io::Result<()> {
    stat(target).map(drop)
}

pub(crate) fn stat(target: &Target) -> io::Result<Stat> {
    let (folder, name) = parent(target, Missing::Fail)?;
    Ok(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// `None` if nothing is there.
pub(crate) fn kind(target: &Target) -> Result<Option<FileType>, ToolError> {
    Ok(look(target)?.map(|found| FileType::from_raw_mode(found.st_mode)))
}

/// The names in a folder, up to `limit` of them.
pub(crate) fn names(target: &Target, limit: usize) -> io::Result<Vec<OsString>> {
    let entries = Dir::new(descend(target.root(), target.relative(), Missing::Fail)?)?;
    let names = entries
        .map_while(Result::ok)
        .map(|entry| OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
    Ok(names.filter(|name| name != "." && name != "..").take(limit).collect())
}

pub(crate) fn save(target: &Target, content: &[u8]) -> Result<Saved, ToolError> {
    let old = ordinary(target)?;
    let saved = parent(target, Missing::Make).and_then(|(folder, name)| match old {
        Some(old) => replace(&folder, name, &old, content).map(|()| Saved::Replaced),
        None => create(&folder, name, 0o666)?.write_all(content).map(|()| Saved::Created),
    });
    saved.map_err(|cause| target.failed("write", cause))
}

fn look(target: &Target) -> Result<Option<Stat>, ToolError> {
    match stat(target) {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(target.failed("reach", cause)),
    }
}

fn ordinary(target: &Target) -> Result<Option<Stat>, ToolError> {
    let found = look(target)?;
    match found.map(|found| FileType::from_raw_mode(found.st_mode)) {
        None | Some(FileType::RegularFile) => Ok(found),
        Some(FileType::Directory) => Err(ToolError::Folder(target.name())),
        Some(_) => Err(ToolError::Special(target.name())),
    }
}

/// The folder that holds the target, and the target's name in it.
fn parent(target: &Target, missing: Missing) -> io::Result<(OwnedFd, &OsStr)> {
    let path = target.relative();
    let folder = descend(target.root(), path.parent().unwrap_or(path), missing)?;
    Ok((folder, path.file_name().unwrap_or(OsStr::new("."))))
}

fn descend(root: &Path, path: &Path, missing: Missing) -> io::Result<OwnedFd> {
    let mut folder = fs::open(root, FOLDER, Mode::empty())?;
    for part in path.components() {
        let Component::Normal(name) = part else { return Err(ErrorKind::InvalidInput.into()) };
        folder = match fs::openat(&folder, name, FOLDER, Mode::empty()) {
            Err(Errno::NOENT) if missing == Missing::Make => {
                match fs::mkdirat(&folder, name, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => fs::openat(&folder, name, FOLDER, Mode::empty())?,
                    Err(error) => return Err(error.into()),
                }
            }
            opened => opened?,
        };
    }
    Ok(folder)
}

fn create(folder: &OwnedFd, name: &OsStr, mode: fs::RawMode) -> io::Result<File> {
    Ok(fs::openat(folder, name, NEW, Mode::from_raw_mode(mode))?.into())
}

/// A rename leaves the old content whole if the disk is full. It also spares the file's hard
/// links, which package managers make to a store that other projects share.
fn replace(folder: &OwnedFd, name: &OsStr, old: &Stat, content: &[u8]) -> io::Result<()> {
    let draft = OsString::from(format!(".tmp{:016x}", fastrand::u64(..)));
    let mut new = create(folder, &draft, 0o600)?;
    let replaced = new.write_all(content).and_then(|()| {
        fs::fchmod(&new, Mode::from_raw_mode(old.st_mode))?;
        Ok(fs::renameat(folder, &draft, folder, name)?)
    });
    if replaced.is_err() {
        let _ = fs::unlinkat(folder, &draft, AtFlags::empty());
    }
    replaced
}
