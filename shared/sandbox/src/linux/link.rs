//! The socket between a keeper and its monitor. Each learns of the other's death by its closing.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    net::TcpListener,
    os::fd::{AsFd, OwnedFd},
    time::Duration,
};

use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, recvmsg, sendmsg, socketpair,
    sockopt::{Timeout, set_socket_timeout},
};

use super::BAD_GRANT;

const REPORT_TIMEOUT: Duration = Duration::from_secs(20);
const MESSAGE_BYTES: usize = 4096;
const PORT: &[u8] = b"port";
const CALLS: &[u8] = b"calls";
const READY: &[u8] = b"ready";
/// Any other message is an error's text. This byte precedes it if a grant caused the error.
const GRANT: u8 = 0;

/// The descriptors that a keeper hands to its monitor to serve.
#[derive(Default)]
pub(super) struct Duties {
    /// Listeners on the job's own loopback.
    pub(super) ports: Vec<TcpListener>,
    /// The seccomp listener, which receives the job's suspended system calls.
    pub(super) calls: Option<OwnedFd>,
}

pub(super) fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

pub(super) fn report_ready(link: &OwnedFd, duties: Duties) -> io::Result<()> {
    duties.ports.into_iter().try_for_each(|port| send(link, PORT, Some(port.into())))?;
    duties.calls.into_iter().try_for_each(|calls| send(link, CALLS, Some(calls)))?;
    send(link, READY, None)
}

pub(super) fn report_failure(link: &OwnedFd, error: &io::Error) {
    let mark = (error.kind() == BAD_GRANT).then_some(GRANT);
    // This fails only if the monitor has gone.
    let _ = send(link, &[mark.as_slice(), error.to_string().as_bytes()].concat(), None);
}

pub(super) fn await_report(link: &OwnedFd) -> io::Result<Duties> {
    set_socket_timeout(link, Timeout::Recv, Some(REPORT_TIMEOUT))?;
    let mut duties = Duties::default();
    loop {
        let (message, file) = receive(link)?;
        match (&*message, file) {
            (PORT, Some(port)) => duties.ports.push(port.into()),
            (CALLS, Some(calls)) => duties.calls = Some(calls),
            (READY, _) => return Ok(duties),
            (b"", _) => return Err(io::Error::other("the keeper died as it confined itself")),
            ([GRANT, why @ ..], _) => {
                return Err(io::Error::new(BAD_GRANT, String::from_utf8_lossy(why)));
            }
            (why, _) => return Err(io::Error::other(String::from_utf8_lossy(why))),
        }
    }
}

fn send(link: &OwnedFd, message: &[u8], file: Option<OwnedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let files = file.as_ref().map(AsFd::as_fd);
    let mut control = SendAncillaryBuffer::new(&mut space);
    if files.is_some() {
        control.push(SendAncillaryMessage::ScmRights(files.as_slice()));
    }
    sendmsg(link, &[IoSlice::new(message)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

fn receive(link: &OwnedFd) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut message = vec![0; MESSAGE_BYTES];
    let received = rustix::io::retry_on_intr(|| {
        recvmsg(link, &mut [IoSliceMut::new(&mut message)], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    message.truncate(received.bytes);
    let file = control.drain().find_map(|part| match part {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((message, file))
}
