//! One system call that the job's seccomp filter has suspended: its arguments, its caller and its reply.

#![allow(unsafe_code)]

use std::{
    ffi::OsString,
    fs::File,
    io, mem,
    os::{
        fd::{AsRawFd, OwnedFd, RawFd},
        unix::{ffi::OsStringExt, fs::FileExt},
    },
    path::PathBuf,
    sync::Arc,
};

use rustix::io::Errno;

use crate::linux::checked;

/// The smallest page size, so a read within one aligned block never runs into an unmapped page.
const BLOCK: u64 = 4096;
const SYNC_WAKE_UP: libc::c_ulong = 1;

#[derive(Clone)]
pub(super) struct Call {
    pub(super) number: libc::c_long,
    pub(super) arguments: [u64; 6],
    pub(super) thread: u32,
    id: u64,
    listener: Arc<OwnedFd>,
}

pub(super) enum Reply {
    Value(i64),
    /// The kernel makes the call, with whatever its arguments point to by then.
    Proceed,
    /// The reply has already been sent, or another thread will send it.
    Given,
}

/// Asks the kernel to switch directly between a caller and the monitor on one CPU. Needs Linux 6.6.
pub(super) fn wake_synchronously(listener: &OwnedFd) {
    // SAFETY: this request takes a number.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
}

impl Call {
    /// Waits for a call. `None` once the job has no process.
    pub(super) fn next(listener: &Arc<OwnedFd>) -> io::Result<Option<Call>> {
        let file = listener.as_raw_fd();
        loop {
            // SAFETY: the kernel wants a zeroed `seccomp_notif`, and fills it.
            let taken = unsafe {
                let mut request: libc::seccomp_notif = mem::zeroed();
                checked(libc::ioctl(file, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request))
                    .map(|_| request)
            };
            match taken {
                Ok(libc::seccomp_notif { id, pid, data, .. }) => {
                    let number = data.nr.into();
                    let listener = listener.clone();
                    return Ok(Some(Call {
                        number,
                        arguments: data.args,
                        thread: pid,
                        id,
                        listener,
                    }));
                }
                // A signal interrupted this thread or the caller.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EINTR | libc::ENOENT)) => {}
                Err(error) => return Err(error),
            }
            let mut poll = libc::pollfd { fd: file, events: libc::POLLIN, revents: 0 };
            // SAFETY: the pointer is to one `pollfd`.
            unsafe { libc::poll(&mut poll, 1, 0) };
            if poll.revents & libc::POLLHUP != 0 {
                return Ok(None);
            }
        }
    }

    pub(super) fn reply(&self, reply: io::Result<Reply>) {
        let (val, error, flags) = match reply {
            Ok(Reply::Given) => return,
            Ok(Reply::Value(value)) => (value, 0, 0),
            Ok(Reply::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Err(error) => (0, -error.raw_os_error().unwrap_or(libc::EINVAL), 0),
        };
        let reply = libc::seccomp_notif_resp { id: self.id, val, error, flags };
        // SAFETY: this request reads a `seccomp_notif_resp`. It fails only if the caller was killed.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &reply) };
    }

    /// Makes a copy of `file` the call's result, and returns its number in the caller.
    pub(super) fn give(&self, file: &OwnedFd, flags: u64) -> io::Result<RawFd> {
        let gift = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: flags as u32 & libc::O_CLOEXEC.cast_unsigned(),
        };
        let listener = self.listener.as_raw_fd();
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        checked(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ADDFD, &gift) })
            .map(|number| number as RawFd)
    }

    /// Fails if the caller has died: its pid may have been reused, so what was read through it can't be trusted.
    pub(super) fn confirm(&self) -> io::Result<()> {
        let listener = self.listener.as_raw_fd();
        // SAFETY: this request reads an id.
        checked(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.id) })
            .map(drop)
    }

    /// The link in `/proc` to one of the caller's descriptors, or to its current folder.
    pub(super) fn link(&self, descriptor: RawFd) -> PathBuf {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            _ => format!("/proc/{}/fd/{descriptor}", self.thread).into(),
        }
    }

    pub(super) fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let ours = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: the call writes no more than the length of `bytes`, and only there.
        let count =
            unsafe { libc::process_vm_readv(self.thread.cast_signed(), &ours, 1, &theirs, 1, 0) };
        if usize::try_from(count) == Ok(bytes.len()) {
            return Ok(());
        }
        // Some containers refuse `process_vm_readv`.
        let memory = File::open(format!("/proc/{}/mem", self.thread))?;
        memory.read_exact_at(bytes, address).map_err(|_| Errno::FAULT.into())
    }

    pub(super) fn words<const N: usize>(&self, address: u64) -> io::Result<[i64; N]> {
        let mut words = [[0; size_of::<i64>()]; N];
        self.read(address, words.as_flattened_mut())?;
        Ok(words.map(i64::from_ne_bytes))
    }

    pub(super) fn path(&self, mut address: u64) -> io::Result<PathBuf> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            let mut block = vec![0; (BLOCK - address % BLOCK) as usize];
            self.read(address, &mut block)?;
            if let Some(end) = block.iter().position(|byte| *byte == 0) {
                text.extend(&block[..end]);
                return Ok(OsString::from_vec(text).into());
            }
            address = address.wrapping_add(block.len() as u64);
            text.extend(block);
        }
        Err(Errno::NAMETOOLONG.into())
    }
}
