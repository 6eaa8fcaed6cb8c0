//! Which of the machine's sockets listen on an address.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    net::{Ipv4Addr, Ipv6Addr, SocketAddrV4},
};

const LISTENING: &str = "0A";
/// A small buffer: listeners come first in a table, and the kernel is slow to generate the rest.
const READ_AHEAD: usize = 256;

/// The inode of every listener that could get a connection meant for `address`.
pub(super) fn on(address: SocketAddrV4) -> io::Result<Vec<u64>> {
    let mut found = Vec::new();
    // A kernel may have no IPv6.
    for table in [Some(File::open("/proc/net/tcp")?), File::open("/proc/net/tcp6").ok()] {
        let rows =
            table.into_iter().flat_map(|it| BufReader::with_capacity(READ_AHEAD, it).lines());
        for row in rows.skip(1) {
            let Some((host, port, inode)) = listener(&row?) else { break };
            let overlaps = |host: Ipv4Addr| {
                host == *address.ip() || host.is_unspecified() || address.ip().is_unspecified()
            };
            found.extend((port == address.port() && host.is_some_and(overlaps)).then_some(inode));
        }
    }
    Ok(found)
}

/// Parses a listener's row into its address (if IPv4 can reach it), port and inode.
fn listener(row: &str) -> Option<(Option<Ipv4Addr>, u16, u64)> {
    let mut columns = row.split_whitespace();
    let (host, port) = columns.nth(1)?.split_once(':')?;
    columns.nth(1).filter(|state| *state == LISTENING)?;
    // Each group of four bytes is printed as a native-endian number.
    let group =
        |n: usize| Some(u32::from_str_radix(host.get(8 * n..8 * (n + 1))?, 16).ok()?.to_ne_bytes());
    let bytes: Vec<u8> = (0..4).map_while(group).flatten().collect();
    let host = match <[u8; 16]>::try_from(&*bytes).map(Ipv6Addr::from) {
        Ok(Ipv6Addr::UNSPECIFIED) => Some(Ipv4Addr::UNSPECIFIED),
        Ok(host) => host.to_ipv4_mapped(),
        Err(_) => Some(group(0)?.into()),
    };
    Some((host, u16::from_str_radix(port, 16).ok()?, columns.nth(5)?.parse().ok()?))
}
