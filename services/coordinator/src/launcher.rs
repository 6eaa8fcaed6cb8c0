//! Starts a worker process for a lease, and meets it when it dials in.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;
use withy_proto::Pulse;

use crate::belongings::Belongings;
use crate::spec::Spec;
use crate::wire::job::WorkerStream;
use crate::{Home, kill_marker, secret};

/// How long a worker may take to dial in, on a machine that is very busy.
const ARRIVAL_LIMIT: Duration = Duration::from_secs(120);

/// How long a worker whose stream has ended gets to end its commands.
const EXIT_LIMIT: Duration = Duration::from_secs(20);

pub struct Launcher {
    program: PathBuf,
    home: Home,
    pub pulse: Pulse,
    /// Who waits for the worker with each ticket.
    expected: Mutex<HashMap<String, oneshot::Sender<WorkerStream>>>,
}

/// A worker's process.
pub struct Worker<'a> {
    launcher: &'a Launcher,
    ticket: String,
    arrival: oneshot::Receiver<WorkerStream>,
    process: Child,
}

impl Launcher {
    pub fn new(program: PathBuf, home: Home, pulse: Pulse) -> Self {
        Self { program, home, pulse, expected: Mutex::default() }
    }

    pub fn launch(&self, belongings: &Belongings, spec: &Spec) -> Result<Worker<'_>, String> {
        let ticket = secret::new()?;
        let (welcome, arrival) = oneshot::channel();
        self.expected().insert(ticket.clone(), welcome);

        let mut command = Command::new(&self.program);
        command
            .args(["serve", "worker", "--socket"])
            .arg(self.home.socket())
            .arg("--folder")
            .arg(self.home.worktrees())
            .arg("--kill-marker")
            .arg(kill_marker::path(&self.home, &spec.id))
            .current_dir(self.home.path())
            .env_clear()
            .envs(belongings.job_environment(spec.plan.settings()))
            .env(withy_proto::TICKET_VARIABLE, &ticket)
            .env(withy_proto::HEARTBEAT_VARIABLE, self.pulse.setting())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            // Ctrl-C at a coordinator's terminal must reach the coordinator alone, which then stops its workers.
            .process_group(0);
        let process = command.spawn().map_err(|error| {
            self.expected().remove(&ticket);
            format!("{} could not be started: {error}", self.program.display())
        })?;
        Ok(Worker { launcher: self, ticket, arrival, process })
    }

    /// Hands a stream to the lease that its ticket is for. Says whether there was one.
    pub fn welcome(&self, ticket: &str, stream: WorkerStream) -> bool {
        self.expected().remove(ticket).is_some_and(|lease| lease.send(stream).is_ok())
    }

    fn expected(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<WorkerStream>>> {
        self.expected.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Worker<'_> {
    /// Waits for the worker to dial in, or says why it never will.
    pub async fn arrival(&mut self) -> Result<WorkerStream, String> {
        tokio::select! {
            stream = timeout(ARRIVAL_LIMIT, &mut self.arrival) => match stream {
                Ok(Ok(stream)) => Ok(stream),
                _ => Err("it never dialled in".to_owned()),
            },
            _ = self.process.wait() => Err("it exited before it dialled in".to_owned()),
        }
    }

    /// Kills a worker that can't be asked to leave, or gets no time to. Its keepers then end its commands.
    pub fn kill(&mut self) {
        let _ = self.process.start_kill();
    }

    /// Waits for the process to exit, kills it if it won't, and says how it ended.
    pub async fn reap(mut self) -> String {
        self.launcher.expected().remove(&self.ticket);
        drop(self.arrival);
        if timeout(EXIT_LIMIT, self.process.wait()).await.is_err() {
            let _ = self.process.start_kill();
        }
        match timeout(EXIT_LIMIT, self.process.wait()).await {
            Ok(Ok(status)) => status.to_string(),
            _ => "it could not be ended".to_owned(),
        }
    }
}
