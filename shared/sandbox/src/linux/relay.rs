//! Carries connections from a port of the job's loopback to the same port of the machine's.

use std::{
    io,
    net::{self, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{sleep, timeout},
};

/// Further connections wait in the listener's queue.
const MAX_CONNECTIONS: usize = 256;
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// The wait after a failed `accept`, which happens while descriptors have run out.
const PAUSE: Duration = Duration::from_millis(50);

pub(super) async fn serve(listener: net::TcpListener) -> io::Result<()> {
    let port = listener.local_addr()?.port();
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((inside, _)) => drop(connections.spawn(carry(inside, port))),
                Err(_) => sleep(PAUSE).await,
            },
        }
    }
}

async fn carry(mut inside: TcpStream, port: u16) -> io::Result<()> {
    // A server that was told `localhost` may listen on either.
    let addresses: [SocketAddr; 2] =
        [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let mut outside = timeout(CONNECT_LIMIT, TcpStream::connect(&addresses[..])).await??;
    inside.set_nodelay(true)?;
    outside.set_nodelay(true)?;
    copy_bidirectional(&mut inside, &mut outside).await.map(drop)
}
