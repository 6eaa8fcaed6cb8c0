//! A job's own user, mount, PID, IPC and network namespaces.

#![allow(unsafe_code)]

use std::{
    collections::BTreeSet,
    fs, io, mem,
    net::{Ipv4Addr, TcpListener},
    os::fd::AsRawFd,
};

use rustix::{
    net::{AddressFamily, SocketFlags, SocketType, socket_with},
    process::{getegid, geteuid},
    thread::{UnshareFlags, unshare_unsafe},
};

use super::{cannot_grant, checked, could_not};

/// The user keeps their ids, and has every capability in the namespaces until those are dropped.
pub(super) fn enter() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    let kinds = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWIPC
        | UnshareFlags::NEWNET;
    // SAFETY: the table of descriptors is not among what is unshared.
    unsafe { unshare_unsafe(kinds) }.map_err(could_not("make namespaces"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    // A job could otherwise use up the user's namespaces, and leave the next job with none. The
    // limit is this namespace's own. Some containers keep the file read-only.
    let _ = fs::write("/proc/sys/user/max_user_namespaces", "0");
    raise_loopback().map_err(could_not("bring the loopback device up"))
}

/// Listens on `ports` on the job's loopback, to be relayed to the same ports of the machine's.
pub(super) fn listen(ports: &[u16]) -> io::Result<Vec<TcpListener>> {
    let ports: BTreeSet<_> = ports.iter().copied().filter(|port| *port != 0).collect();
    let bind = |port| {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        listener.map_err(|error| cannot_grant(format!("port {port}"), &error))
    };
    ports.into_iter().map(bind).collect()
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: zeroes are a valid `ifreq`, which is what this request reads.
    unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}
