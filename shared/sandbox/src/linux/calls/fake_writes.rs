//! Fakes successful writes for a job that may write nothing, such as a hook that writes a log before it gives its verdict.

use std::{
    collections::HashMap,
    io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    path::{Path, PathBuf},
};

use libc::c_long;
use rustix::fs::{MemfdFlags, Mode, OFlags, memfd_create, open};

use super::{
    call::{Call, Reply},
    paths,
};

/// The calls that create, rename or remove a path, each with the index of its path argument. If that is not 0, the argument
/// before it is the folder's descriptor.
pub(in crate::linux) const CALLS: &[(c_long, usize)] = &[
    (libc::SYS_mkdirat, 1),
    (libc::SYS_renameat2, 1),
    (libc::SYS_unlinkat, 1),
    #[cfg(not(target_arch = "riscv64"))]
    (libc::SYS_renameat, 1),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, 0),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, 0),
];
const MAX_FILES: usize = 256;

pub(super) struct FakeWrites {
    /// The only folder where writes are real.
    temporary: PathBuf,
    /// In-memory new files, which the job can reopen. Writes to an existing file are dropped, so reads see the real one.
    files: HashMap<PathBuf, OwnedFd>,
}

impl FakeWrites {
    pub(super) fn new(temporary: &Path) -> FakeWrites {
        FakeWrites { temporary: temporary.to_owned(), files: HashMap::new() }
    }

    pub(super) fn answer(&mut self, call: &Call) -> Option<Reply> {
        let &(_, at) = CALLS.iter().find(|(number, _)| *number == call.number)?;
        let folder = at.checked_sub(1).map_or(libc::AT_FDCWD, |at| call.arguments[at] as RawFd);
        let path = paths::spell_out(call, folder, call.path(call.arguments[at]).ok()?).ok()?;
        self.files.remove(&path);
        self.covers(&path).then_some(Reply::Value(0))
    }

    pub(super) fn open(&mut self, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR | OFlags::CREATE);
        if writes && self.covers(path) && !self.files.contains_key(path) {
            let file = memfd_create("fake_writes", MemfdFlags::CLOEXEC)?;
            if path.exists() || self.files.len() >= MAX_FILES {
                return Ok(Some(file));
            }
            self.files.insert(path.to_owned(), file);
        }
        let Some(file) = self.files.get(path) else { return Ok(None) };
        let flags = flags - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW;
        Ok(Some(open(format!("/proc/self/fd/{}", file.as_raw_fd()), flags, Mode::empty())?))
    }

    fn covers(&self, path: &Path) -> bool {
        ![&self.temporary, Path::new("/dev"), Path::new("/proc")]
            .iter()
            .any(|own| path.starts_with(own))
    }
}
