use std::io;
use std::path::Path;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;
use tokio::net::UnixStream;
use tokio::sync::mpsc;
use tokio_stream::Stream;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::{Channel, Endpoint, Error};

/// Connects to a coordinator's Unix socket.
pub async fn dial(socket: &Path) -> Result<Channel, Error> {
    let socket = socket.to_owned();
    let connector = tower::service_fn(move |_| {
        let socket = socket.clone();
        async move { UnixStream::connect(socket).await.map(TokioIo::new) }
    });
    // The address only fills HTTP/2's authority. A `unix:` one would have to be UTF-8, and a path need not be.
    Endpoint::from_static("http://localhost")
        .connect_timeout(Duration::from_secs(5))
        .connect_with_connector(connector)
        .await
}

/// A channel to a server in this process, and the connections that the server is to take.
pub fn in_memory() -> (Channel, impl Stream<Item = io::Result<DuplexStream>>) {
    let (dial, dialled) = mpsc::channel(1);
    let connector = tower::service_fn(move |_| {
        let dial = dial.clone();
        let (near, far) = tokio::io::duplex(64 << 10);
        async move {
            dial.send(Ok(far))
                .await
                .map(|()| TokioIo::new(near))
                .map_err(|_| io::Error::from(io::ErrorKind::ConnectionRefused))
        }
    });
    (
        Endpoint::from_static("http://localhost").connect_with_connector_lazy(connector),
        ReceiverStream::new(dialled),
    )
}
