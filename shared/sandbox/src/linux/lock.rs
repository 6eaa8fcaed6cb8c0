//! The last step of confinement, which a process cannot undo and its descendants inherit.

#![allow(unsafe_code)]

use std::{
    io,
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    process,
    sync::Arc,
};

use rustix::thread::{
    CapabilitySet, CapabilitySets, clear_ambient_capability_set,
    remove_capability_from_bounding_set, set_capabilities, set_no_new_privs,
};

use super::{checked, files, filter};
use crate::{Confinement, Strength, reach::Reach};

/// A Landlock ruleset and a seccomp filter, ready to apply.
#[derive(Clone)]
pub(crate) struct Lock {
    ruleset: Arc<OwnedFd>,
    filter: Arc<[libc::sock_filter]>,
    has_listener: bool,
}

impl Lock {
    pub(crate) fn for_program(confinement: &Confinement) -> io::Result<Lock> {
        Lock::new(&files::reach(confinement), None, files::usable_abi()?)
    }

    /// For a job of the given strength, or else for a single program.
    pub(super) fn new(reach: &Reach, job: Option<Strength>, abi: u32) -> io::Result<Lock> {
        Ok(Lock {
            ruleset: files::ruleset(reach, job, abi)?.into(),
            filter: filter::compile(job, abi, reach.fakes_writes)?.into(),
            has_listener: job == Some(Strength::Landlock),
        })
    }

    pub(crate) fn command(&self, program: &str) -> process::Command {
        let mut command = process::Command::new(program);
        let lock = self.clone();
        // SAFETY: `apply` makes only system calls, and does not allocate.
        unsafe { command.pre_exec(move || lock.apply().map(drop)) };
        command
    }

    /// Confines this thread. Returns the seccomp listener for its monitor, if the filter has one.
    pub(super) fn apply(&self) -> io::Result<Option<OwnedFd>> {
        set_no_new_privs(true)?;
        drop_capabilities()?;
        // A signal must not restart a call that the monitor has begun to make.
        let listen =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let flags = if self.has_listener { listen } else { 0 };
        let program = libc::sock_fprog {
            len: self.filter.len() as u16,
            filter: self.filter.as_ptr().cast_mut(),
        };
        // SAFETY: the only pointer is to `program`, which the kernel copies and does not change.
        // With the flag, the last call returns a new descriptor that nothing else owns.
        unsafe {
            // Close inherited descriptors on exec, since Landlock does not apply to files that are already open.
            libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC);
            checked(libc::syscall(libc::SYS_landlock_restrict_self, self.ruleset.as_raw_fd(), 0))?;
            let mode = libc::SECCOMP_SET_MODE_FILTER;
            let listener = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program))?;
            Ok(self.has_listener.then(|| OwnedFd::from_raw_fd(listener as RawFd)))
        }
    }
}

/// Drops every capability, for this thread only.
pub(super) fn drop_capabilities() -> io::Result<()> {
    // Shrinking the bounding set needs a capability. If it fails, `no_new_privs` still prevents regaining any.
    for bit in 0..u64::BITS {
        let _ = remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit));
    }
    clear_ambient_capability_set()?;
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

#[cfg(test)]
mod tests {
    use std::{
        os::unix::net::{UnixDatagram, UnixStream},
        thread,
    };

    use super::*;

    #[test]
    fn where_landlock_cannot_refuse_unix_sockets_none_can_be_made() {
        let Ok(abi) = files::usable_abi() else { return crate::tests::skip("no Landlock") };
        let abi = abi.min(files::SOCKETS_ABI - 1);
        let lock = Lock::new(&Reach::default(), Some(Strength::Landlock), abi).unwrap();
        let confined = thread::spawn(move || {
            lock.apply().unwrap();
            [
                UnixDatagram::unbound().is_ok(),
                UnixDatagram::pair().is_ok(),
                UnixStream::pair().is_ok(),
            ]
        });
        assert_eq!(confined.join().unwrap(), [false, false, true]);
    }
}
