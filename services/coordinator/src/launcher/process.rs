//! Starts a child process for each lease.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};
use withy_proto::Pulse;
use withy_system::timeout;

use super::tickets::Ticket;
use super::{Order, Worker};
use crate::failure::{Failure, FailureClass};
use crate::wire::job::WorkerStream;
use crate::{Home, kill_marker};

/// How long a worker may take to dial in, on a machine that is very busy.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(120);
/// How long a worker whose stream has ended gets to end its commands.
const EXIT_LIMIT: Duration = Duration::from_secs(20);

pub struct Processes {
    /// The withy binary.
    pub program: PathBuf,
    pub home: Home,
}

impl Processes {
    pub(super) async fn launch(
        &self,
        order: &Order<'_>,
        mut ticket: Ticket<'_>,
        pulse: Pulse,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let mut command = Command::new(&self.program);
        command
            .args(["serve", "worker", "--socket"])
            .arg(self.home.socket())
            .arg("--folder")
            .arg(self.home.worktrees())
            .arg("--kill-marker")
            .arg(kill_marker::path(&self.home, &order.spec.id))
            .arg("--sessions")
            .arg(self.home.sessions(&order.spec.id))
            .current_dir(self.home.path())
            .env_clear()
            .envs(order.inputs.job_environment(order.spec.plan.settings()))
            .env(withy_proto::TICKET_VARIABLE, &ticket.secret)
            .env(withy_proto::HEARTBEAT_VARIABLE, pulse.setting())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            // Ctrl-C at a coordinator's terminal must reach the coordinator alone, which then stops its workers.
            .process_group(0);
        let unstarted = |error| {
            FailureClass::NoWorker
                .because(format!("{} could not be started: {error}", self.program.display()))
        };
        *worker = Worker::Process(command.spawn().map_err(unstarted)?);
        let Worker::Process(process) = worker else { unreachable!("it was just put there") };
        let lost = |cause: &str| FailureClass::WorkerLost.because(cause.to_owned());
        tokio::select! {
            stream = timeout(ARRIVAL_LIMIT, ticket.arrival()) => stream.map_err(|_| lost("it never connected to the \
                coordinator")),
            _ = process.wait() => Err(lost("it exited before it connected to the coordinator")),
        }
    }
}

/// Waits for the process to exit, kills it if it won't, and says how it ended.
pub(super) async fn reap(mut process: Child) -> String {
    if timeout(EXIT_LIMIT, process.wait()).await.is_err() {
        let _ = process.start_kill();
    }
    match timeout(EXIT_LIMIT, process.wait()).await {
        Ok(Ok(status)) => status.to_string(),
        _ => "it could not be ended".to_owned(),
    }
}
