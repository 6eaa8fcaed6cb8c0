//! Resolves paths as the caller would, since `.` and `/proc/self` mean something else in the monitor.

use std::{
    fs, io,
    os::fd::{AsFd, AsRawFd, OwnedFd, RawFd},
    path::{Path, PathBuf},
};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use super::call::Call;

const STREAMS: [&str; 3] = ["/dev/stdin", "/dev/stdout", "/dev/stderr"];
const DESCRIPTORS: [&str; 3] = ["/proc/self/fd", "/proc/thread-self/fd", "/dev/fd"];

/// The file that one of the caller's descriptors stands for.
pub(super) fn held(call: &Call, descriptor: RawFd) -> io::Result<OwnedFd> {
    let file = open(call.link(descriptor), OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    Ok(file.map_err(|error| match error {
        rustix::io::Errno::NOENT => rustix::io::Errno::BADF,
        other => other,
    })?)
}

/// Resolves `path` relative to the caller's descriptor `folder`, and pins the file.
pub(super) fn locate(
    call: &Call,
    folder: RawFd,
    path: &Path,
    flags: OFlags,
) -> io::Result<OwnedFd> {
    match through_descriptor(path) {
        Some((descriptor, rest)) if rest.as_os_str().is_empty() => held(call, descriptor),
        Some((descriptor, rest)) => pin(held(call, descriptor)?, rest, flags),
        None if path.is_absolute() => pin(rustix::fs::CWD, path, flags),
        None => pin(held(call, folder)?, path, flags),
    }
}

/// Makes `path`, relative to `folder`, absolute. The result is only a name: it does not prove which file the call reaches.
pub(super) fn spell_out(call: &Call, folder: RawFd, path: PathBuf) -> io::Result<PathBuf> {
    match through_descriptor(&path) {
        Some((descriptor, rest)) => {
            Ok(fs::read_link(call.link(descriptor))?.iter().chain(rest).collect())
        }
        None if path.is_absolute() => Ok(path),
        None => Ok(fs::read_link(call.link(folder))?.join(path)),
    }
}

/// Opens a file with `O_PATH`. Refuses the magic links of `/proc`, which could lead to other processes' files.
pub(super) fn pin(folder: impl AsFd, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::PATH | OFlags::CLOEXEC;
    Ok(openat2(folder, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS)?)
}

/// A path that leads to a pinned file, whatever is renamed meanwhile.
pub(super) fn way_to(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn through_descriptor(path: &Path) -> Option<(RawFd, &Path)> {
    if let Some((stream, _)) = (0..).zip(STREAMS).find(|(_, name)| path == Path::new(name)) {
        return Some((stream, Path::new("")));
    }
    if let Ok(rest) = path.strip_prefix("/proc/self/cwd") {
        return Some((libc::AT_FDCWD, rest));
    }
    let mut rest = DESCRIPTORS.iter().find_map(|folder| path.strip_prefix(folder).ok())?.iter();
    Some((rest.next()?.to_str()?.parse().ok()?, rest.as_path()))
}
