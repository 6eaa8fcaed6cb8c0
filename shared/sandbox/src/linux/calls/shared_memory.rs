//! A job's own `/dev/shm`, for the calls that `shm_open` and `sem_open` make.
//!
//! Its files are kept in the job's temporary folder, so they are removed with it and never fill the real `/dev/shm`.

use std::{
    fs, io,
    os::fd::OwnedFd,
    path::{Component, Path},
};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, fcntl_setfl, linkat, openat, unlinkat};

use super::{
    call::{Call, Reply},
    paths,
};

pub(super) struct SharedMemory {
    pub(super) folder: OwnedFd,
}

impl SharedMemory {
    pub(super) fn new(temporary: &Path) -> io::Result<SharedMemory> {
        let path = temporary.join(".shm");
        fs::create_dir(&path)?;
        Ok(SharedMemory { folder: paths::pin(CWD, &path, OFlags::DIRECTORY | OFlags::NOFOLLOW)? })
    }

    /// The name of a file that lies right in `/dev/shm`.
    pub(super) fn name(path: &Path) -> Option<&Path> {
        let mut parts = path.strip_prefix("/dev/shm").ok()?.components();
        match (parts.next(), parts.next()) {
            (Some(Component::Normal(name)), None) => Some(Path::new(name)),
            _ => None,
        }
    }

    pub(super) fn open(&self, name: &Path, flags: OFlags, mode: u64) -> io::Result<OwnedFd> {
        // The job can put a link or a pipe there.
        let wary = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let file = openat(&self.folder, name, wary, Mode::from_bits_truncate(mode as u32))?;
        fcntl_setfl(&file, flags)?;
        Ok(file)
    }

    pub(super) fn link(&self, call: &Call, old: u64, new: u64) -> io::Result<Reply> {
        let old = call.path(old).unwrap_or_default();
        let new = call.path(new).unwrap_or_default();
        let Some((old, new)) = Self::name(&old).zip(Self::name(&new)) else {
            return Ok(Reply::Proceed);
        };
        linkat(&self.folder, old, &self.folder, new, AtFlags::empty())?;
        Ok(Reply::Value(0))
    }

    pub(super) fn unlink(&self, call: &Call, path: u64) -> io::Result<Reply> {
        let path = call.path(path).unwrap_or_default();
        let Some(name) = Self::name(&path) else { return Ok(Reply::Proceed) };
        unlinkat(&self.folder, name, AtFlags::empty())?;
        Ok(Reply::Value(0))
    }
}
