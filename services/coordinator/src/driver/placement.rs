//! A lease's wait for its worker.

use std::time::{Duration, SystemTime};

use withy_run::Warning;
use withy_telemetry::metrics;

use super::{Assignment, Context};
use crate::failure::Failure;
use crate::launcher::{Order, Worker};
use crate::machine::Input;
use crate::trace;
use crate::wire::job::WorkerStream;

impl Context {
    /// Waits for a worker. Any process or Job that is started is put in `worker`, which the caller must reap.
    pub(super) async fn place(
        &self,
        assignment: &Assignment,
        time_limit: Duration,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let spec = &*assignment.spec;
        let lease = assignment.lease;
        // A warning repeats while its cause lasts, so it can be dropped if the inbox is full.
        let warn = |warning| drop(self.inbox.try_send((Input::Warn(Warning::Said(warning)), None)));
        let inputs = &self.services.run_owner.inputs;
        let order = Order {
            spec,
            trace_id: self.trace_id,
            lease,
            label: assignment.label(),
            time_limit,
            inputs,
            warn: &warn,
        };
        let began = SystemTime::now();
        // A local worker process starts at once, so the wait is reported only on a server.
        let is_hosted = spec.hosting.is_some();
        let _queued = metrics::queued_job();
        if is_hosted {
            self.tell(Input::Placement { lease, is_placed: false }).await;
        }
        let arrival = self.services.launcher.launch(&order, worker).await;
        if is_hosted && arrival.is_ok() {
            self.tell(Input::Placement { lease, is_placed: true }).await;
        }
        let task = assignment.job.task();
        let span = trace::queue_span(&spec.id, task, assignment.job.trace, began, arrival.is_ok());
        self.tracer.record_own(vec![span]).await;
        arrival
    }
}
