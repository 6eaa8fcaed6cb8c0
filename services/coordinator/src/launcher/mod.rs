//! Gets a lease its worker: a child process, one of a pool that has dialled in, or a Kubernetes Job.

mod kubernetes;
mod pool;
mod process;
mod queue;
mod tickets;

use std::sync::Arc;
use std::time::Duration;

use withy_git::RepositoryId;
use withy_proto::{Pulse, v1};
use withy_run::Spec;
use withy_run::job::JobInputs;
use withy_telemetry::TraceId;

pub use self::kubernetes::Cluster;
pub use self::pool::{Member, Pool};
pub use self::process::Processes;
pub use self::queue::Queue;
pub use self::tickets::Tickets;
use crate::failure::{Failure, FailureClass};
use crate::machine::Lease;
use crate::wire::job::WorkerStream;

pub struct Launcher {
    pub source: Source,
    pub pulse: Pulse,
    pub tickets: Tickets,
    pub queue: Queue,
}

/// Where workers come from.
pub enum Source {
    Processes(Processes),
    Pool(Arc<Pool>),
    Cluster(Box<Cluster>),
}

/// The job that a worker is wanted for.
pub struct Order<'a> {
    pub spec: &'a Spec,
    pub trace_id: TraceId,
    pub lease: Lease,
    pub label: Option<&'a str>,
    /// The longest that the lease can last, once it has its worker.
    pub time_limit: Duration,
    pub inputs: &'a JobInputs,
    /// Tells the user why the job is still waiting.
    pub warn: &'a (dyn Fn(String) + Sync),
}

/// The handle to a lease's worker, if one has been started.
#[derive(Default)]
pub enum Worker {
    #[default]
    None,
    Process(tokio::process::Child),
    PoolEntry(#[expect(dead_code, reason = "it is held until the lease ends")] pool::PoolEntry),
    /// A Kubernetes Job, by its name.
    Job(String),
}

impl Launcher {
    /// Waits for a worker to dial in. Any process or Job that is started is put in `worker`, which the caller must reap.
    pub async fn launch(
        &self,
        order: &Order<'_>,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let _place = self.queue.join(order.shown());
        let ticket = || self.tickets.issue().map_err(|cause| FailureClass::NoWorker.because(cause));
        match &self.source {
            Source::Processes(processes) => {
                processes.launch(order, ticket()?, self.pulse, worker).await
            }
            Source::Pool(pool) => pool.take(order, worker).await,
            Source::Cluster(cluster) => cluster.launch(order, ticket()?, self.pulse, worker).await,
        }
    }

    /// Ends a worker whose stream has ended, and says how it ended if that is known.
    pub async fn reap(&self, worker: Worker, has_finished: bool) -> Option<String> {
        match (worker, &self.source) {
            (Worker::Process(process), _) => Some(process::reap(process).await),
            // A finished worker's Job is left to its time to live, which keeps its logs until then.
            (Worker::Job(name), Source::Cluster(cluster)) if !has_finished => {
                cluster.remove(&name).await
            }
            _ => None,
        }
    }
}

impl Order<'_> {
    fn shown(&self) -> v1::FleetJob {
        v1::FleetJob {
            run: self.spec.id.to_string(),
            owner: self.spec.hosting.as_ref().map(|it| it.owner.clone()).unwrap_or_default(),
            repository: self
                .spec
                .hosting
                .as_ref()
                .map(|it| it.name.to_string())
                .unwrap_or_default(),
            label: self.label.map(str::to_owned),
            seconds: 0,
        }
    }

    fn repository(&self) -> &RepositoryId {
        &self.spec.repository.id
    }
}

impl Worker {
    /// Kills a process that can't be asked to leave, or gets no time to. Its keepers then end its commands. A worker
    /// on another machine stops by itself when its stream ends.
    pub fn kill(&mut self) {
        if let Self::Process(process) = self {
            let _ = process.start_kill();
        }
    }
}
