mod coordinator;
mod dashboard;
mod forge;
mod gateway;
mod health;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::net::TcpListener;
use tokio::runtime::Builder;
use withy_proto::{HEARTBEAT_VARIABLE, Pulse};

use super::{on_one_thread, on_runtime};
use crate::error::{Error, Exit, Result};

const LOG_VARIABLE: &str = "WITHY_LOG_FORMAT";
const CONFIG_VARIABLE: &str = "WITHY_CONFIG_DIR";

#[derive(clap::Args)]
#[command(after_help = coordinator::EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    service: Service,
    /// The format of the log, which goes to standard error
    #[arg(long, global = true, env = LOG_VARIABLE, value_name = "FORM", default_value = "text")]
    log: Log,
}

#[derive(clap::Subcommand)]
enum Service {
    Coordinator(coordinator::Args),
    Gateway(gateway::Args),
    Worker(worker::Args),
    Dashboard(dashboard::Args),
    Forge(forge::Args),
    Health(health::Args),
    /// Run a worker's commands, and end them all when the worker exits
    #[command(hide = true, after_help = "Example, as a worker starts it:\n  withy serve keeper")]
    Keeper,
    /// Print the text of the PDF or the web page on standard input
    #[command(hide = true, after_help = "Example:\n  withy serve extractor < paper.pdf")]
    Extractor,
    /// Ask the worker to decide on an outside agent's tool call, read from standard input
    #[command(hide = true, after_help = "Example, as the agent starts it:\n  withy serve hook")]
    Hook,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Log {
    Text,
    Json,
}

impl Args {
    pub fn execute(self) -> Result<Exit> {
        let served = match self.service {
            Service::Coordinator(args) => {
                args.leave_terminal();
                self.log.start();
                on_runtime(Builder::new_multi_thread(), || args.execute())
            }
            Service::Gateway(args) => {
                self.log.start();
                on_runtime(Builder::new_multi_thread(), || args.execute())
            }
            Service::Dashboard(args) => {
                self.log.start();
                on_runtime(Builder::new_multi_thread(), || args.execute())
            }
            Service::Forge(args) => {
                self.log.start();
                on_one_thread(|| args.execute())
            }
            Service::Worker(args) => on_one_thread(|| args.execute(self.log)),
            Service::Health(args) => return on_one_thread(|| args.execute()),
            Service::Extractor => {
                withy_tools::extract().map(|()| Exit::Success).map_err(Error::new)
            }
            Service::Hook => std::process::exit(withy_outside::run_hook().into()),
            Service::Keeper => {
                // A broken pipe is not a failure: the owner has exited, as a client does when it refuses a run during the probe.
                if let Err(error) = withy_sandbox::keep()
                    && error.kind() != io::ErrorKind::BrokenPipe
                {
                    return Err(Error::new(error).context("the keeper failed"));
                }
                return Ok(Exit::Success);
            }
        };
        match served {
            Err(error) if self.log == Log::Json && tracing::dispatcher::has_been_set() => {
                tracing::error!(cause = error.cause(), remedy = error.remedy(), "stopped");
                Ok(error.exit())
            }
            served => served,
        }
    }
}

impl Log {
    fn start(self) {
        let log = tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false);
        match self {
            Self::Text => log.init(),
            Self::Json => {
                log.json().flatten_event(true).with_current_span(false).with_span_list(false).init()
            }
        }
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener> {
    let cannot_listen = |error| Error::new(format!("cannot listen on {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    tracing::info!(address = %listener.local_addr().map_err(cannot_listen)?, "listening");
    Ok(listener)
}

fn pulse() -> Result<Pulse> {
    Pulse::from_setting(std::env::var(HEARTBEAT_VARIABLE).ok().as_deref()).map_err(Error::new)
}

/// Rejects a missing config folder, which would otherwise be read as a config with no limits.
fn folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}
