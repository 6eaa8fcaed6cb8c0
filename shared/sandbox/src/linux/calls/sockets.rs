//! Makes a job's TCP sockets, and connects them only to its own servers and to granted ports.
//!
//! Docker refuses `pidfd_getfd`, so the monitor keeps a copy of each socket that it makes. A copy keeps the socket open, so it is
//! dropped as soon as the socket connects or listens.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    net::{Ipv4Addr, SocketAddrV4, UdpSocket},
    os::fd::{AsRawFd, OwnedFd, RawFd},
    path::Path,
    thread,
};

use rustix::{
    fs::{OFlags, fcntl_getfl, fcntl_setfl, fstat},
    io::Errno,
    net::{AddressFamily, SocketFlags, SocketType, bind, connect, socket_with},
};

use super::{
    call::{Call, Reply},
    listeners,
};
use crate::{
    linux::{checked, files::PORTS_ABI},
    procfs,
};

/// Above this many copies, those of sockets that the job closed without using are dropped.
const SPARE_COPIES: usize = 256;

pub(super) struct Sockets {
    granted: Vec<u16>,
    /// Whether Landlock refuses a TCP connection that the job makes itself.
    has_port_rules: bool,
    /// Keyed by inode, as `servers` is.
    copies: BTreeMap<u64, Copy>,
    servers: BTreeSet<u64>,
}

struct Copy {
    socket: OwnedFd,
    /// The process and the descriptor where the job last had it.
    seen: (u32, RawFd),
    is_bound: bool,
}

impl Sockets {
    pub(super) fn new(granted: &[u16], abi: u32) -> Sockets {
        let (copies, servers) = Default::default();
        Sockets { granted: granted.to_vec(), has_port_rules: abi >= PORTS_ABI, copies, servers }
    }

    pub(super) fn answer(&mut self, call: &Call) -> io::Result<Reply> {
        self.drop_closed();
        if call.number == libc::SYS_socket {
            return self.make(call);
        }
        let inode = socket_at(&call.link(call.arguments[0] as RawFd));
        let address = (call.number != libc::SYS_listen).then(|| address(call)).flatten();
        call.confirm()?;
        match (call.number, inode.zip(address)) {
            (libc::SYS_listen, _) => {
                self.servers.extend(inode);
                inode.and_then(|inode| self.copies.remove(&inode));
                Ok(Reply::Proceed)
            }
            (libc::SYS_bind, Some((inode, address))) => self.bind(call, inode, address),
            (libc::SYS_bind, None) => Ok(Reply::Proceed),
            (_, Some((inode, address))) => self.connect(call, inode, address),
            // It looks like a Unix socket, but the job could still swap in a TCP one. Proceed only if Landlock would refuse that.
            _ if self.has_port_rules => Ok(Reply::Proceed),
            _ => Err(Errno::ACCESS.into()),
        }
    }

    fn make(&mut self, call: &Call) -> io::Result<Reply> {
        let asked = call.arguments[1];
        let socket =
            on_loopback(SocketFlags::from_bits_retain(asked as u32) & SocketFlags::NONBLOCK)?;
        let inode = fstat(&socket)?.st_ino;
        let process = process_of(call)?;
        let seen = (process, call.give(&socket, asked)?);
        self.copies.insert(inode, Copy { socket, seen, is_bound: false });
        Ok(Reply::Given)
    }

    fn bind(&mut self, call: &Call, inode: u64, address: SocketAddrV4) -> io::Result<Reply> {
        let copy = self.copies.get_mut(&inode).ok_or(Errno::INVAL)?;
        // With `SO_REUSEPORT`, the kernel would let the job take a share of another server's connections.
        if address.port() != 0
            && listeners::on(address)?.iter().any(|it| !self.servers.contains(it))
        {
            return Err(Errno::ADDRINUSE.into());
        }
        bind(&copy.socket, &address)?;
        copy.seen = (process_of(call)?, call.arguments[0] as RawFd);
        copy.is_bound = true;
        Ok(Reply::Value(0))
    }

    fn connect(&mut self, call: &Call, inode: u64, address: SocketAddrV4) -> io::Result<Reply> {
        let socket = &self.copies.get(&inode).ok_or(Errno::ISCONN)?.socket;
        self.admit(address)?;
        let flags = fcntl_getfl(socket)?;
        fcntl_setfl(socket, flags | OFlags::NONBLOCK)?;
        // On loopback, a second `connect` nearly always returns the final result.
        let outcome = connect(socket, &address).or_else(|error| match error {
            Errno::INPROGRESS => connect(socket, &address),
            other => Err(other),
        });
        fcntl_setfl(socket, flags)?;
        if let Err(error) = outcome
            && error != Errno::ALREADY
        {
            return Err(error.into());
        }
        let copy = self.copies.remove(&inode);
        if flags.contains(OFlags::NONBLOCK) {
            return Err(Errno::INPROGRESS.into());
        }
        let Some(Copy { socket, .. }) = copy.filter(|_| outcome.is_err()) else {
            return Ok(Reply::Value(0));
        };
        // The server's backlog is full, and the server may need the monitor to drain it. So wait on another thread.
        let call = call.clone();
        thread::Builder::new().spawn(move || {
            let outcome = wait_for_connection(socket);
            call.reply(outcome.map(|()| Reply::Value(0)));
        })?;
        Ok(Reply::Given)
    }

    fn admit(&self, address: SocketAddrV4) -> io::Result<()> {
        let host = Some(*address.ip()).filter(|it| !it.is_unspecified());
        let host = host.unwrap_or(Ipv4Addr::LOCALHOST);
        if host.is_loopback() && self.granted.contains(&address.port()) {
            return Ok(());
        }
        // A trial bind tells whether the address is one of this machine's.
        if !host.is_loopback() && UdpSocket::bind((host, 0)).is_err() {
            return Err(Errno::NETUNREACH.into());
        }
        // Pass the original address: a bound socket that connects to 0.0.0.0 reaches the address that it is bound to.
        let all = listeners::on(address)?;
        let is_own = !all.is_empty() && all.iter().all(|it| self.servers.contains(it));
        if is_own { Ok(()) } else { Err(Errno::CONNREFUSED.into()) }
    }

    /// Drops the copies of closed sockets. Programs find a free port by binding and closing, and a copy would keep it taken.
    fn drop_closed(&mut self) {
        let is_crowded = self.copies.len() > SPARE_COPIES;
        self.copies.retain(|inode, Copy { seen: (process, descriptor), is_bound, .. }| {
            !(*is_bound || is_crowded)
                || socket_at(format!("/proc/{process}/fd/{descriptor}").as_ref()) == Some(*inode)
        });
    }
}

fn process_of(call: &Call) -> io::Result<u32> {
    Ok(procfs::process_of(call.thread).ok_or(Errno::SRCH)?)
}

fn socket_at(link: &Path) -> Option<u64> {
    let text = fs::read_link(link).ok()?;
    text.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The address of a `bind` or a `connect`, if it is one of IPv4.
fn address(call: &Call) -> Option<SocketAddrV4> {
    let mut bytes = [0; 8];
    call.read(call.arguments[1], &mut bytes).ok()?;
    let [family @ .., high, low, a, b, c, d] = bytes;
    let is_whole = call.arguments[2] as u32 as usize >= size_of::<libc::sockaddr_in>();
    (is_whole && i32::from(u16::from_ne_bytes(family)) == libc::AF_INET)
        .then(|| SocketAddrV4::new(Ipv4Addr::new(a, b, c, d), u16::from_be_bytes([high, low])))
}

/// Polls, because calling `connect` again could start a new connection long after the address was admitted.
#[allow(unsafe_code)]
fn wait_for_connection(socket: OwnedFd) -> io::Result<()> {
    let mut poll = libc::pollfd { fd: socket.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    checked(unsafe { libc::poll(&mut poll, 1, -1) })?;
    Ok(rustix::net::sockopt::socket_error(socket)??)
}

#[allow(unsafe_code)]
fn on_loopback(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    let socket = socket_with(AddressFamily::INET, SocketType::STREAM, flags, None)?;
    let level = libc::SOL_SOCKET;
    let option = libc::SO_BINDTODEVICE;
    // SAFETY: the name has the two bytes that the call is told of.
    checked(unsafe {
        libc::setsockopt(socket.as_raw_fd(), level, option, c"lo".as_ptr().cast(), 2)
    })?;
    Ok(socket)
}
