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
        if spec.hosting.is_none() {
            return self.services.launcher.launch(&order, worker).await;
        }
        let began = SystemTime::now();
        let _queued = metrics::queued_job();
        self.tell(Input::Activity { lease, activity: "waiting for a worker".to_owned() }).await;
        let arrival = self.services.launcher.launch(&order, worker).await;
        let task = assignment.job.task();
        self.tracer
            .record_own(vec![trace::queue_span(
                &spec.id,
                task,
                assignment.job.trace,
                began,
                arrival.is_ok(),
            )])
            .await;
        arrival
    }
}
