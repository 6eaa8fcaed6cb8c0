//! The coordinator's process: one for each home.

mod socket;
mod team;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures::TryStreamExt;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::service::Routes;
use tonic::transport::{Channel, Server};
use tower::util::MapRequestLayer;
use withy_proto::Pulse;

pub use self::team::{Listener, TeamOptions, serve_team};
use crate::driver::Passes;
use crate::idle::Idleness;
use crate::journal::Journal;
use crate::launcher::{Launcher, Processes, Source};
use crate::runs::Runs;
use crate::series::AllSeries;
use crate::team::{Caller, Team};
use crate::{Home, HomeError, api, reserve};
use withy_system::Signals;

/// How long a coordinator that was started on demand waits for another client.
const LINGER: Duration = Duration::from_secs(1);

pub struct Options {
    pub home: Home,
    /// Where workers reach the gateway.
    pub gateway_url: String,
    pub pulse: Pulse,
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
    #[error("{0}")]
    Team(String),
}

/// What every coordinator has, once it holds its home's lock.
struct Core {
    home: Home,
    journal: Journal,
    idleness: Idleness,
    launcher: Arc<Launcher>,
    passes: Arc<Passes>,
    runs: Arc<Runs>,
    series: Arc<AllSeries>,
    routes: Routes,
    signals: Signals,
}

/// Serves one user, with workers that it starts from `program`. With `on_demand` it exits when idle, and leaves quietly
/// if the home already has a coordinator.
///
/// `gateway` is given its channel to the coordinator, and runs for as long as the coordinator does.
pub async fn serve<F: Future<Output = io::Result<()>>>(
    options: Options,
    program: PathBuf,
    on_demand: bool,
    gateway: impl FnOnce(Channel) -> F,
) -> Result<(), ServeError> {
    let home = options.home.clone();
    let Some(_lock) = socket::lock(&home).await? else {
        return if on_demand {
            Ok(())
        } else {
            Err(ServeError::Taken { home: home.path().to_owned() })
        };
    };
    let core = Core::open(options, Source::Processes(Processes { program, home }), None).await?;
    let (to_gate, gate) = api::gate(core.passes.clone());
    let beside = async {
        tokio::select! {
            served = gate => served.map_err(grpc),
            served = gateway(to_gate) => served.map_err(ServeError::Gateway),
        }
    };
    core.serve(on_demand, beside).await
}

impl Core {
    async fn open(
        Options { home, gateway_url, pulse }: Options,
        source: Source,
        team: Option<Arc<Team>>,
    ) -> Result<Self, ServeError> {
        let signals = Signals::listen().map_err(at(home.path()))?;
        reserve::adjust(&home);
        home.make_folders()?;
        let journal = Journal::open(&home.journal())
            .map_err(|error| ServeError::Journal(error.to_string()))?;
        let idleness = Idleness::default();
        let passes = Arc::new(Passes::new(gateway_url));
        let launcher = Arc::new(Launcher {
            source,
            pulse,
            tickets: Default::default(),
            queue: Default::default(),
        });
        let runs = Arc::new(Runs::new(
            home.clone(),
            journal.clone(),
            launcher.clone(),
            passes.clone(),
            idleness.clone(),
        ));
        let series =
            Arc::new(AllSeries::new(runs.clone(), journal.clone(), idleness.clone(), team.clone()));
        let routes =
            api::routes(runs.clone(), series.clone(), launcher.clone(), passes.clone(), team)
                .await
                .map_err(ServeError::Grpc)?;
        Ok(Self { home, journal, idleness, launcher, passes, runs, series, routes, signals })
    }

    /// Serves the socket and `beside` until SIGTERM or SIGINT, or until the journal breaks down. Runs are paused first.
    async fn serve(
        self,
        on_demand: bool,
        beside: impl Future<Output = Result<(), ServeError>>,
    ) -> Result<(), ServeError> {
        let Self { home, journal, idleness, series, routes, mut signals, .. } = self;
        let connections = UnixListenerStream::new(socket::listen(home.socket())?)
            .map_ok(|stream| idleness.count(stream));
        tracing::info!(socket = %home.socket().display(), "serving");
        let stop = async {
            let end = tokio::select! {
                () = signals.next() => Ok(()),
                error = journal.breakdown() => Err(ServeError::Journal(error.to_string())),
                () = idleness.lasted(LINGER), if on_demand => return Ok(()),
            };
            series.pause_all().await;
            // Clients are still reading their last updates and fetching what was stored.
            let _ = tokio::time::timeout(LINGER, idleness.lasted(Duration::ZERO)).await;
            end
        };
        let on_socket = MapRequestLayer::new(|mut request: Request<Body>| {
            request.extensions_mut().insert(Caller::on_socket());
            request
        });
        let server = Server::builder().layer(on_socket).add_routes(routes);
        let served = tokio::select! {
            served = server.serve_with_incoming(connections) => served.map_err(grpc),
            served = beside => served,
            end = stop => end,
        };
        let _ = fs::remove_file(home.socket());
        served
    }
}

fn grpc(error: tonic::transport::Error) -> ServeError {
    ServeError::Grpc(withy_proto::root_cause(&error))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> ServeError {
    move |cause| ServeError::Io { path: path.to_owned(), cause }
}
