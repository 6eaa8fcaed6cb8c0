use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use tokio::net::TcpListener;
use tokio::runtime::Builder;
use withy_proto::{HEARTBEAT_VARIABLE, Pulse, TICKET_VARIABLE};

use super::{on_one_thread, on_runtime};
use crate::error::{Error, Exit, Result};
use crate::places;

/// Run one of withy's services; other commands start them as needed
#[derive(clap::Args)]
#[command(after_help = COORDINATOR_EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    service: Service,
}

#[derive(clap::Subcommand)]
enum Service {
    /// Schedule and store the runs of WITHY_HOME, until SIGTERM or Ctrl-C
    #[command(after_help = COORDINATOR_EXAMPLE)]
    Coordinator {
        /// Leave the terminal, and exit when idle
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Do one job for a coordinator, which gives it a ticket in WITHY_TICKET
    #[command(after_help = WORKER_EXAMPLE)]
    Worker {
        /// The coordinator's socket
        #[arg(long, value_name = "PATH")]
        socket: PathBuf,
        /// Where to keep mirrors and worktrees
        #[arg(long, value_name = "PATH")]
        folder: PathBuf,
        /// A file whose appearance makes it exit at once
        #[arg(long, value_name = "PATH")]
        kill_marker: Option<PathBuf>,
    },
    /// Run a worker's commands, and end them all when the worker goes
    #[command(hide = true)]
    Keeper,
}

const COORDINATOR_EXAMPLE: &str = "\
Example:
  withy serve coordinator    # stays up, and logs to standard error";

const WORKER_EXAMPLE: &str = "\
Example, as a coordinator starts it:
  withy serve worker --socket /srv/withy/coordinator.sock --folder /srv/withy/work";

impl Args {
    pub fn execute(self) -> Result<Exit> {
        match self.service {
            Service::Coordinator { on_demand } => {
                if on_demand {
                    // In a session of its own, neither Ctrl-C nor a closed terminal reaches it, and its workers'
                    // commands cannot open that terminal. The call fails only if it already leads a process group.
                    let _ = rustix::process::setsid();
                }
                on_runtime(Builder::new_multi_thread(), coordinate(on_demand))
            }
            Service::Worker { socket, folder, kill_marker } => {
                on_one_thread(work(socket, folder, kill_marker))
            }
            Service::Keeper => keep(),
        }
    }
}

async fn coordinate(on_demand: bool) -> Result<Exit> {
    tracing_subscriber::fmt().with_writer(io::stderr).log_internal_errors(false).init();
    let home = places::open_home(None)?;
    let no_port = |error| Error::new(error).context("cannot open a loopback port for the gateway");
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(no_port)?;
    let gateway_url = format!("http://{}", listener.local_addr().map_err(no_port)?);
    let options = withy_coordinator::Options {
        home,
        program: places::program()?,
        on_demand,
        pulse: pulse()?,
        gateway_url,
    };
    withy_coordinator::serve(options, |gate| withy_gateway::serve(listener, gate))
        .await
        .map_err(Error::new)?;
    Ok(Exit::Success)
}

async fn work(socket: PathBuf, folder: PathBuf, kill_marker: Option<PathBuf>) -> Result<Exit> {
    let ticket = std::env::var(TICKET_VARIABLE).map_err(|_| {
        Error::new(format!("{TICKET_VARIABLE} is not set"))
            .hint("the coordinator starts workers by itself: use `withy run PLAN.toml`")
    })?;
    withy_worker::work(withy_worker::Options {
        socket,
        folder,
        ticket,
        kill_marker,
        pulse: pulse()?,
        program: places::program()?,
    })
    .await
    .map_err(Error::new)?;
    Ok(Exit::Success)
}

fn pulse() -> Result<Pulse> {
    Pulse::from_setting(std::env::var(HEARTBEAT_VARIABLE).ok().as_deref()).map_err(Error::new)
}

fn keep() -> Result<Exit> {
    withy_sandbox::keep().map_err(|error| Error::new(error).context("the keeper failed"))?;
    Ok(Exit::Success)
}
