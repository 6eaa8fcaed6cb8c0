use std::net::{Ipv4Addr, SocketAddr};

use std::path::PathBuf;
use std::time::Duration;

use futures::FutureExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use withy_checkout::paths;
use withy_coordinator::{Listener, Options, TeamOptions, Terms};
use withy_sandbox::grants;
use withy_telemetry::metrics;

use super::{CONFIG_VARIABLE, folder, pulse};
use crate::error::{Error, Exit, Result};
use crate::follow::listen_for_signals;
use crate::lookup;
use crate::scheduler::{OnStop, Scheduler};

const START_TIME: Duration = Duration::from_secs(1);

/// Schedule and store the runs of WITHY_HOME, and run the config's [[loop]] entries, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("tcp").args(["listen", "listen_tls"]).multiple(true).requires("gateway_url"))]
pub struct Args {
    /// Detach from the terminal, and exit when idle
    #[arg(long, hide = true, conflicts_with = "tcp")]
    on_demand: bool,
    /// Serve a team at this address, such as 127.0.0.1:7420; every call needs a token
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// Like --listen, but with TLS; both can be given
    #[arg(long, env = "WITHY_LISTEN_TLS", value_name = "ADDRESS", requires_all = ["tls_cert", "tls_key"])]
    listen_tls: Option<SocketAddr>,
    /// The certificate chain, in PEM
    #[arg(long, env = "WITHY_TLS_CERT", value_name = "FILE", requires = "listen_tls")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, env = "WITHY_TLS_KEY", value_name = "FILE", requires = "listen_tls")]
    tls_key: Option<PathBuf>,
    /// Where workers reach the gateway, such as http://gateway:7421
    #[arg(long, value_name = "URL", requires = "tcp", value_parser = gateway_url)]
    gateway_url: Option<String>,
    /// The folder with the server's config.toml and repositories/
    #[arg(long, env = CONFIG_VARIABLE, value_name = "FOLDER", value_parser = folder)]
    config: Option<PathBuf>,
    /// Where the first tokens are written, as NAME/token [default: tokens/ in WITHY_HOME]
    #[arg(long, value_name = "FOLDER", requires = "tcp")]
    first_tokens: Option<PathBuf>,
    /// The URL prefix of trace links, to which the trace id is appended, such as http://localhost:16686/trace/
    #[arg(long, value_name = "URL", requires = "tcp")]
    trace_url: Option<String>,
    /// Run each job as a Kubernetes Job in this namespace, instead of on a pool of workers
    #[arg(long, value_name = "NAMESPACE", requires = "tcp")]
    kubernetes: Option<String>,
    /// How long a job waits when no suitable worker is available, before its run pauses
    #[arg(long, value_name = "TIME", default_value = "10m", requires = "tcp", value_parser = wait)]
    worker_wait: Duration,
    /// The address at which to serve Prometheus /metrics, without authentication
    #[arg(long, value_name = "ADDRESS", requires = "tcp")]
    metrics: Option<SocketAddr>,
}

pub const EXAMPLES: &str = "\
Examples:
  withy serve coordinator       # for this user; stays up, and logs to standard error
  withy serve coordinator --listen 127.0.0.1:7420 --gateway-url http://127.0.0.1:7421";

impl Args {
    /// Moves an on-demand coordinator to its own session, so that neither Ctrl-C nor a closed terminal reaches it, and its
    /// workers' commands cannot open that terminal.
    pub fn leave_terminal(&self) {
        if self.on_demand {
            // The call fails only if it already leads a process group.
            let _ = rustix::process::setsid();
        }
    }

    pub async fn execute(mut self) -> Result<Exit> {
        let scheduler = match &self.gateway_url {
            Some(_) => Scheduler::of_server(self.config.as_deref())?,
            None if self.config.is_some() => {
                return Err(Error::new("--config is for a team's server")
                    .hint("add --listen and --gateway-url"));
            }
            None if self.on_demand => return self.serve_user().await.map(|()| Exit::Success),
            None => Scheduler::of_user(lookup::repository_if_any().await?.as_ref())?,
        };
        let mut signals = listen_for_signals()?;
        let stopped = CancellationToken::new();
        let serve = async {
            let _stopped = stopped.drop_guard_ref();
            match self.gateway_url.take() {
                Some(gateway_url) => self.serve_team(gateway_url).await,
                None => self.serve_user().await,
            }
        };
        // Wait, so that workers and the gateway can connect before a health check reports them missing.
        let background = async {
            // A scheduled loop that fired before the coordinator was up would start a second one.
            if stopped.run_until_cancelled(tokio::time::sleep(START_TIME)).await.is_some() {
                scheduler
                    .keep(
                        scheduler.health_every(),
                        OnStop::LeaveLoops,
                        stopped.run_until_cancelled(signals.next()).map(drop),
                    )
                    .await;
            }
        };
        tokio::join!(serve, background).0.map(|()| Exit::Success)
    }

    async fn serve_user(self) -> Result<()> {
        let no_port =
            |error| Error::new(error).context("cannot open a loopback port for the gateway");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_port)?;
        let gateway_url = format!("http://{}", listener.local_addr().map_err(no_port)?);
        let options = Options { home: paths::open_home(None)?, gateway_url, pulse: pulse()? };
        let gateway = |gate| {
            withy_gateway::serve(
                listener,
                withy_proto::without_token(gate),
                None,
                std::future::pending(),
            )
        };
        withy_coordinator::serve(options, paths::program()?, self.on_demand, gateway)
            .await
            .map_err(Error::new)
    }

    async fn serve_team(self, gateway_url: String) -> Result<()> {
        withy_git::check_version().await?;
        let home = paths::open_home(None)?;
        let tls = self
            .tls_cert
            .zip(self.tls_key)
            .map(|(chain, key)| Ok::<_, Error>([read(chain)?, read(key)?]))
            .transpose()?;
        let plain = self.listen.map(|address| Listener { address, tls: None });
        let environment: Vec<_> = std::env::vars_os().collect();
        let own = TeamOptions {
            listeners: plain
                .into_iter()
                .chain(self.listen_tls.map(|address| Listener { address, tls }))
                .collect(),
            terms: Terms {
                config: self.config,
                trace_viewer: self.trace_url.filter(|url| !url.is_empty()),
                package_hosts: grants::package_sources(&environment).hosts,
                environment: environment
                    .into_iter()
                    .filter(|(name, _)| {
                        name.to_str().is_some_and(|it| {
                            withy_telemetry::Settings::reads(it) || grants::is_mirror(it)
                        })
                    })
                    .collect(),
            },
            first_tokens: self.first_tokens.unwrap_or_else(|| home.path().join("tokens")),
            namespace: self.kubernetes,
            worker_wait: self.worker_wait,
            keep: crate::retention::keep().map_err(Error::new)?,
            metrics: self.metrics,
        };
        let _metrics = metrics::Export::start().map_err(Error::new)?;
        withy_coordinator::serve_team(Options { home, gateway_url, pulse: pulse()? }, own)
            .await
            .map_err(Error::new)
    }
}

fn read(path: PathBuf) -> Result<Vec<u8>> {
    std::fs::read(&path)
        .map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))
}

fn gateway_url(text: &str) -> Result<String, &'static str> {
    let text = text.trim_end_matches('/');
    let address = text.strip_prefix("http://").and_then(|address| address.rsplit_once(':'));
    let is_plain = address.is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains(['/', '@']) && port.parse::<u16>().is_ok()
    });
    is_plain.then(|| text.to_owned()).ok_or("write it as http://HOST:PORT")
}

fn wait(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|time| *time <= Duration::from_hours(24))
        .ok_or("give a time of up to 24h, such as 10m")
}
