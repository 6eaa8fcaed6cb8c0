//! The coordinator's process: one for each home.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::{Channel, Server};

use crate::driver::Passes;
use crate::idle::Idleness;
use crate::journal::Journal;
use crate::launcher::Launcher;
use crate::runs::Runs;
use crate::{Home, HomeError, api, reserve};

/// How long a coordinator that was started on demand waits for another client.
const LINGER: Duration = Duration::from_secs(1);

/// How long to wait for a coordinator that holds the lock to start answering, or to finish leaving.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);

pub struct Options {
    pub home: Home,
    /// The withy binary, to start workers with.
    pub program: PathBuf,
    /// Whether to exit when idle, and to leave quietly if the home already has a coordinator.
    pub on_demand: bool,
    /// Where workers reach the gateway.
    pub gateway_url: String,
    pub pulse: withy_proto::Pulse,
}

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Home(#[from] HomeError),
    #[error("another coordinator is using {}", home.display())]
    Taken { home: PathBuf },
    #[error("could not use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Journal(String),
    #[error("could not serve gRPC: {0}")]
    Grpc(String),
    #[error("the gateway failed: {0}")]
    Gateway(io::Error),
}

/// Serves until SIGTERM or SIGINT, until the journal breaks down, or until idle if on demand. Runs are paused first.
///
/// `gateway` is given its channel to the coordinator, and runs for as long as the coordinator does.
pub async fn serve<F: Future<Output = io::Result<()>>>(
    options: Options,
    gateway: impl FnOnce(Channel) -> F,
) -> Result<(), ServeError> {
    let Options { home, program, on_demand, pulse, gateway_url } = options;
    let Some(_lock) = lock(&home).await? else {
        return if on_demand {
            Ok(())
        } else {
            Err(ServeError::Taken { home: home.path().to_owned() })
        };
    };
    let mut terminate = signal(SignalKind::terminate()).map_err(at(home.path()))?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(at(home.path()))?;
    reserve::adjust(&home);
    home.make_folders()?;
    let journal =
        Journal::open(&home.journal()).map_err(|error| ServeError::Journal(error.to_string()))?;

    let (idleness, breakdown) = (Idleness::default(), journal.breakdown());
    let launcher = Arc::new(Launcher::new(program, home.clone(), pulse));
    let passes = Arc::new(Passes::new(gateway_url));
    let (to_gate, gate) = api::gate(passes.clone());
    let runs =
        Arc::new(Runs::new(home.clone(), journal, launcher.clone(), passes, idleness.clone()));
    let routes = api::routes(runs.clone(), launcher).await.map_err(ServeError::Grpc)?;
    let connections =
        UnixListenerStream::new(listen(home.socket())?).map_ok(|stream| idleness.count(stream));
    tracing::info!(socket = %home.socket().display(), "serving");

    let stop = async {
        let end = tokio::select! {
                    _ = terminate.recv() => Ok(()),
                    _ = interrupt.recv() => Ok(()),
                    error = breakdown => Err(ServeError::Journal(error.to_string())),
                    () = idleness.lasted(LINGER), if on_demand => return Ok(()),
        };
        runs.pause_all().await;
        // Clients are still reading their last updates and fetching what was stored.
        let _ = tokio::time::timeout(LINGER, idleness.lasted(Duration::ZERO)).await;
        end
    };
    let grpc = |error: tonic::transport::Error| ServeError::Grpc(error.to_string());
    let served = tokio::select! {
        served = Server::builder().add_routes(routes).serve_with_incoming(connections) => served.map_err(grpc),
        served = gate => served.map_err(grpc),
        served = gateway(to_gate) => served.map_err(ServeError::Gateway),
        end = stop => end,
    };
    let _ = fs::remove_file(home.socket());
    served
}

/// Takes the home's lock, or gives nothing if the coordinator that has it answers.
async fn lock(home: &Home) -> Result<Option<File>, ServeError> {
    let path = home.lock_file();
    let file = File::create(&path).map_err(at(&path))?;
    let deadline = Instant::now() + LOCK_PATIENCE;
    while Instant::now() < deadline {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            Err(TryLockError::WouldBlock) if UnixStream::connect(home.socket()).await.is_ok() => {
                return Ok(None);
            }
            Err(TryLockError::WouldBlock) => sleep(Duration::from_millis(10)).await,
        }
    }
    Err(ServeError::Taken { home: home.path().to_owned() })
}

/// Binds a socket that only its owner can open, even for a moment.
fn listen(path: &Path) -> Result<UnixListener, ServeError> {
    // The lock is ours, so a socket that is there is a dead coordinator's.
    let _ = fs::remove_file(path);
    let socket = tokio::net::UnixSocket::new_stream().map_err(at(path))?;
    socket
        .bind(path)
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o600)))
        .map_err(at(path))?;
    socket.listen(1024).map_err(at(path))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> ServeError {
    move |cause| ServeError::Io { path: path.to_owned(), cause }
}
