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
    /// Whatever is started for the lease is put in `worker`, which must be reaped.
    pub(super) async fn place(
        &self,
        assignment: &Assignment,
        time_limit: Duration,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let spec = &*assignment.spec;
        let lease = assignment.lease;
        // It comes again for as long as it holds, so one that finds the inbox full is not missed.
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
        // A process of this machine is there at once.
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
