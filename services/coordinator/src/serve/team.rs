//! A coordinator as a team's server.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use withy_proto::KEEP_ALIVE;

use super::{Core, Options, ServeError, grpc, socket};
use crate::api::Guard;
use crate::launcher::{Cluster, Pool, Source};
use crate::team::{Role, Team, TeamError, Terms, Tokens};
use crate::{fleet, retention};

/// The most streams on one connection. A gateway has two for each job.
const MAX_STREAMS: u32 = 4096;
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);

pub struct TeamOptions {
    pub listeners: Vec<Listener>,
    pub terms: Terms,
    /// Where the secrets of the first tokens go.
    pub first_tokens: PathBuf,
    /// The Kubernetes namespace to make a Job in for each lease. Without one, workers dial in by themselves.
    pub namespace: Option<String>,
    /// How long a job waits when no suitable worker is available.
    pub worker_wait: Duration,
    /// How long a run is kept after it ends. `None` means forever.
    pub keep: Option<Duration>,
    /// Where Prometheus reads its metrics.
    pub metrics: Option<SocketAddr>,
}

pub struct Listener {
    pub address: SocketAddr,
    /// The certificate chain and its key, in PEM.
    pub tls: Option<[Vec<u8>; 2]>,
}

/// Serves a team over TCP, and resumes the runs that the last coordinator was driving.
pub async fn serve_team(options: Options, own: TeamOptions) -> Result<(), ServeError> {
    let home = options.home.clone();
    let _lock = socket::lock(&home)
        .await?
        .ok_or_else(|| ServeError::Taken { home: home.path().to_owned() })?;
    let tokens = Arc::new(Tokens::open(home.tokens()).map_err(unfit)?);
    let team = Arc::new(Team::new(home, own.terms, tokens.clone()));
    if let Err(TeamError::Config(error)) = team.ceiling(None).await {
        return Err(unfit(error));
    }
    // In a cluster each worker has a ticket, so no worker token is needed.
    let mut roles = vec![Role::Admin, Role::Gateway];
    roles.extend(own.namespace.is_none().then_some(Role::Worker));
    tokens.make_first(&own.first_tokens, &roles).await.map_err(unfit)?;
    // Make these tokens only if the deployment has a folder for them, and no person's token already has the name.
    for role in [Role::Forge, Role::Dashboard] {
        let is_free = tokens.list().get(role.as_str()).is_none_or(|it| it.role == role);
        if is_free
            && own.first_tokens.join(role.as_str()).is_dir()
            && let Err(error) = tokens.make_first(&own.first_tokens, &[role]).await
        {
            tracing::warn!(%error, service = role.as_str(), "a service has no token");
        }
    }
    let source = match &own.namespace {
        Some(namespace) => Source::Cluster(Box::new(
            Cluster::connect(namespace, own.worker_wait).await.map_err(unfit)?,
        )),
        None => Source::Pool(Arc::new(Pool::new(own.worker_wait, tokens.clone()))),
    };
    let core = Core::open(options, source, Some(team.clone())).await?;
    let guard = Guard::new(tokens.clone(), core.launcher.clone());
    let mut servers = Vec::new();
    for Listener { address, tls } in own.listeners {
        let mut server = Server::builder()
            .max_concurrent_streams(MAX_STREAMS)
            .http2_keepalive_interval(Some(KEEP_ALIVE))
            .http2_keepalive_timeout(Some(KEEP_ALIVE));
        let has_tls = tls.is_some();
        if let Some([chain, key]) = tls {
            let tls = ServerTlsConfig::new()
                .identity(Identity::from_pem(chain, key))
                .timeout(HANDSHAKE_LIMIT);
            let unusable = |error| {
                unfit(format!(
                    "the TLS certificate or its key can't be used: {}",
                    withy_proto::root_cause(&error)
                ))
            };
            server = server.tls_config(tls).map_err(unusable)?;
        }
        let cannot_listen = |error| unfit(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
        tracing::info!(address = %listener.local_addr().map_err(cannot_listen)?, tls = has_tls, "listening");
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
        servers.push(
            server
                .layer(guard.clone())
                .add_routes(core.routes.clone())
                .serve_with_incoming(connections),
        );
    }
    // No call is answered before this, so no client sees its run as paused.
    core.series.restart(&team).await;
    core.runs.restart(&team).await;
    let (launcher, runs, series) = (core.launcher.clone(), core.runs.clone(), core.series.clone());
    let metrics = async {
        let Some(address) = own.metrics else { return Ok(()) };
        let served = async {
            fleet::serve_metrics(TcpListener::bind(address).await?, launcher, tokens).await
        };
        served.await.map_err(|error| unfit(format!("cannot serve metrics on {address}: {error}")))
    };
    let freeing = async {
        if let Some(keep) = own.keep {
            retention::keep_freeing(&runs, &series, keep).await;
        }
        Ok(())
    };
    let servers = async { try_join_all(servers).await.map_err(grpc) };
    core.serve(false, async { tokio::try_join!(servers, metrics, freeing).map(drop) }).await
}

fn unfit(error: impl ToString) -> ServeError {
    ServeError::Team(error.to_string())
}
