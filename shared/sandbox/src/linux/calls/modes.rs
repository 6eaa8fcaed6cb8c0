//! Changes the mode, owner, times and attributes of a job's own files, and refuses others. Landlock does not check these calls.
//!
//! Before Linux 6.2 it does not check `truncate` either.

use std::{
    fs, io,
    os::{
        fd::{OwnedFd, RawFd},
        unix::fs::chown,
    },
    path::{Path, PathBuf},
};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, c_long};
use rustix::{
    fs::{
        AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_NOW, XattrFlags, chmod, ftruncate,
        open, removexattr, setxattr, utimensat,
    },
    io::Errno,
};

use super::{
    call::{Call, Reply},
    paths,
    shared_memory::SharedMemory,
};
use crate::reach::Reach;

const FCHMODAT2: c_long = 452;
const MAX_ATTRIBUTE_BYTES: u64 = 1 << 16;

pub(in crate::linux) const CALLS: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

pub(super) struct Modes {
    writable: Vec<PathBuf>,
}

enum Change {
    Mode(u64),
    Length(u64),
    Owner(u64, u64),
    Times(Timestamps),
    Attribute { name: PathBuf, value: Vec<u8>, flags: u64 },
    NoAttribute(PathBuf),
}

impl Modes {
    pub(super) fn new(reach: &Reach) -> Modes {
        // Leave out devices: the job may write to them, but not change their mode or owner.
        let places = reach.places.iter().filter(|place| place.is_writable);
        let paths = places.map(|place| place.path.clone());
        Modes { writable: paths.filter(|path| path.is_dir() || path.is_file()).collect() }
    }

    pub(super) fn answer(&self, call: &Call, shared: &SharedMemory) -> io::Result<Reply> {
        let (file, change) = decode(call, shared)?;
        call.confirm()?;
        let way = paths::way_to(&file);
        if !self.owns(&fs::read_link(&way)?) {
            return Err(Errno::PERM.into());
        }
        let id = |id: u64| Some(id as u32).filter(|id| *id != u32::MAX);
        match change {
            Change::Mode(mode) => chmod(way, Mode::from_bits_truncate(mode as u32))?,
            Change::Length(length) => {
                // Opening a pipe would wait for ever.
                let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
                ftruncate(open(way, flags, Mode::empty())?, length)?;
            }
            Change::Owner(user, group) => chown(way, id(user), id(group))?,
            Change::Times(times) => utimensat(CWD, way, &times, AtFlags::empty())?,
            Change::Attribute { name, value, flags } => {
                setxattr(way, name, &value, XattrFlags::from_bits_retain(flags as u32))?;
            }
            Change::NoAttribute(name) => removexattr(way, name)?,
        }
        Ok(Reply::Value(0))
    }

    fn owns(&self, path: &Path) -> bool {
        let name = path.as_os_str().as_encoded_bytes();
        let is_in_no_folder =
            ["pipe:", "socket:", "/memfd:"].iter().any(|kind| name.starts_with(kind.as_bytes()));
        is_in_no_folder || self.writable.iter().any(|place| path.starts_with(place))
    }
}

fn decode(call: &Call, shared: &SharedMemory) -> io::Result<(OwnedFd, Change)> {
    let [a, b, c, d, e, _] = call.arguments;
    let held = || paths::held(call, a as RawFd);
    let at = |folder: RawFd, path: u64, flags: i32| {
        let path = call.path(path)?;
        if flags & AT_EMPTY_PATH != 0 && path.as_os_str().is_empty() {
            return paths::held(call, folder);
        }
        let flags =
            if flags & AT_SYMLINK_NOFOLLOW == 0 { OFlags::empty() } else { OFlags::NOFOLLOW };
        match SharedMemory::name(&path) {
            Some(name) => paths::pin(&shared.folder, name, flags),
            None => paths::locate(call, folder, &path, flags),
        }
    };
    let named = || at(AT_FDCWD, a, 0);
    let link = || at(AT_FDCWD, a, AT_SYMLINK_NOFOLLOW);
    let at_or_held = |flags| if b == 0 { held() } else { at(a as RawFd, b, flags) };
    let attribute = || -> io::Result<Change> {
        let length =
            Some(d).filter(|length| *length <= MAX_ATTRIBUTE_BYTES).ok_or(Errno::TOOBIG)?;
        let mut value = vec![0; length as usize];
        call.read(c, &mut value)?;
        Ok(Change::Attribute { name: call.path(b)?, value, flags: e })
    };
    Ok(match call.number {
        libc::SYS_truncate => (named()?, Change::Length(b)),
        libc::SYS_fchmod => (held()?, Change::Mode(b)),
        libc::SYS_fchmodat => (at(a as RawFd, b, 0)?, Change::Mode(c)),
        FCHMODAT2 => (at(a as RawFd, b, d as i32)?, Change::Mode(c)),
        libc::SYS_fchown => (held()?, Change::Owner(b, c)),
        libc::SYS_fchownat => (at(a as RawFd, b, e as i32)?, Change::Owner(c, d)),
        libc::SYS_utimensat => (at_or_held(d as i32)?, times(c, || call.words(c), 1)?),
        libc::SYS_setxattr => (named()?, attribute()?),
        libc::SYS_lsetxattr => (link()?, attribute()?),
        libc::SYS_fsetxattr => (held()?, attribute()?),
        libc::SYS_removexattr => (named()?, Change::NoAttribute(call.path(b)?)),
        libc::SYS_lremovexattr => (link()?, Change::NoAttribute(call.path(b)?)),
        libc::SYS_fremovexattr => (held()?, Change::NoAttribute(call.path(b)?)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => (named()?, Change::Mode(b)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chown => (named()?, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_lchown => (link()?, Change::Owner(b, c)),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utime => {
            (named()?, times(b, || call.words(b).map(|[read, written]| [read, 0, written, 0]), 0)?)
        }
        #[cfg(target_arch = "x86_64")]
        libc::SYS_utimes => (named()?, times(b, || call.words(b), 1000)?),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_futimesat => (at_or_held(0)?, times(c, || call.words(c), 1000)?),
        _ => return Err(Errno::NOSYS.into()),
    })
}

/// Reads two timestamps, each as seconds and a fraction in units of `nanoseconds`. A null address means now.
fn times(
    address: u64,
    read: impl FnOnce() -> io::Result<[i64; 4]>,
    nanoseconds: i64,
) -> io::Result<Change> {
    let [last_access, last_modification] = if address == 0 {
        [Timespec { tv_sec: 0, tv_nsec: UTIME_NOW }; 2]
    } else {
        let [a, b, c, d] = read()?;
        let time =
            |tv_sec, part: i64| Timespec { tv_sec, tv_nsec: part.saturating_mul(nanoseconds) };
        [time(a, b), time(c, d)]
    };
    Ok(Change::Times(Timestamps { last_access, last_modification }))
}
