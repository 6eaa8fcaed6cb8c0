//! Makes a job's terminals, and opens no others for it.

use std::{
    collections::BTreeMap,
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use rustix::fs::{CWD, Mode, OFlags, fstat, open};

use super::paths;
use crate::linux::checked;

/// The slave end of each terminal, pinned, because its number can be reused for anyone's next terminal.
#[derive(Default)]
pub(super) struct Terminals(BTreeMap<PathBuf, OwnedFd>);

impl Terminals {
    /// `None` if the path is not that of a new terminal or of one of the job's.
    pub(super) fn open(&mut self, path: &Path, flags: OFlags) -> io::Result<Option<OwnedFd>> {
        let flags = flags - OFlags::CREATE - OFlags::NOFOLLOW;
        if path == Path::new("/dev/ptmx") {
            return self.make(flags).map(Some);
        }
        let Some(pinned) = self.0.get(path) else { return Ok(None) };
        Ok(Some(open(paths::way_to(pinned), flags, Mode::empty())?))
    }

    fn make(&mut self, flags: OFlags) -> io::Result<OwnedFd> {
        self.0.retain(|_, pinned| fstat(pinned).is_ok_and(|file| file.st_nlink > 0));
        let near = open("/dev/ptmx", flags, Mode::empty())?;
        let mut number = 0_u32;
        // SAFETY: this request writes one number.
        #[allow(unsafe_code)]
        checked(unsafe { libc::ioctl(near.as_raw_fd(), libc::TIOCGPTN, &mut number) })?;
        let path = PathBuf::from(format!("/dev/pts/{number}"));
        let pinned = paths::pin(CWD, &path, OFlags::empty())?;
        self.0.insert(path, pinned);
        Ok(near)
    }
}
