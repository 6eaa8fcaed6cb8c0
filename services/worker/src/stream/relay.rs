//! Relays a loopback port to a gateway on another machine, since a sandbox can reach only loopback.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

/// More than the gateway lets one job have.
const MAX_CONNECTIONS: usize = 1024;
const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// Long enough for a gateway to finish its open calls and restart.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(90);
const PAUSE: Duration = Duration::from_millis(250);

/// Gives the address to use in place of `url`, and the future that serves it.
pub async fn open(url: &str) -> io::Result<(String, impl Future<Output = Infallible> + use<>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let near = format!("http://{}", listener.local_addr()?);
    let far = url.trim_start_matches("http://").to_owned();
    let serve = async move {
        let mut connections = JoinSet::new();
        loop {
            while connections.try_join_next().is_some() {}
            match listener.accept().await {
                Ok((stream, _)) if connections.len() < MAX_CONNECTIONS => {
                    drop(connections.spawn(carry(stream, far.clone())))
                }
                _ => sleep(PAUSE).await,
            }
        }
    };
    Ok((near, serve))
}

async fn carry(mut near: TcpStream, gateway: String) -> io::Result<()> {
    let deadline = Instant::now() + RECONNECT_TIMEOUT;
    let mut far = loop {
        match timeout(CONNECT_LIMIT, TcpStream::connect(&gateway))
            .await
            .map_err(io::Error::from)
            .flatten()
        {
            Ok(far) => break far,
            Err(_) if Instant::now() < deadline => sleep(PAUSE).await,
            Err(error) => {
                tracing::warn!(gateway, %error, "the gateway can't be reached");
                return Err(error);
            }
        }
    };
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    copy_bidirectional(&mut near, &mut far).await.map(drop)
}
