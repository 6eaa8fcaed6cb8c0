//! A check outside the run's normal course, such as of a merge that the user is about to make.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::{RwLock, mpsc};
use withy_git::ObjectId;
use withy_proto::v1;
use withy_run::job::{Check, Checked, JobKind};
use withy_run::{Cause, Spec};

use super::assignment::Assignment;
use super::{Context, MAX_INPUTS, Services, lease};
use crate::machine::{
    Candidate, Input, JobId, Lease, LeaseEnd, LeaseRecord, Outcome, Purpose, Run,
};
use crate::trace;

const MAX_WARNINGS: usize = 20;

/// A verdict, and what else its worker noticed.
pub struct Finding {
    pub checked: Checked,
    pub warnings: Vec<String>,
}

impl From<Finding> for v1::Verdict {
    fn from(Finding { checked, warnings }: Finding) -> Self {
        Self { warnings, ..checked.into() }
    }
}

/// Runs `check` on a commit with the settings of `spec`, or says why there is no verdict. Dropping it stops the worker.
pub async fn check(
    run: &Arc<RwLock<Run>>,
    commit: ObjectId,
    (spec, check): (Arc<Spec>, Check),
    services: Services,
) -> Result<Finding, String> {
    // No job of the run's own has a number this high.
    let lease = Lease { job: JobId(fastrand::u32(1 << 31..)), epoch: 1 };
    let (inbox, mut inputs) = mpsc::channel(MAX_INPUTS);
    let (context, assignment) = {
        let run = run.read().await;
        let assignment = Assignment::of(&run, spec, lease, commit.clone(), JobKind::Check(check));
        (Arc::new(Context::new(&run, services, inbox).await.0), assignment)
    };
    context.store.prepare().await.map_err(|error| error.to_string())?;

    let began = SystemTime::now();
    let (_handle, held) = lease::new(context.clone(), run.clone(), assignment, Vec::new());
    let mut warnings = Vec::new();
    let outcome = async {
        loop {
            match inputs.recv().await.expect("the context holds the sender").0 {
                Input::LeaseOver { outcome, .. } => return outcome,
                Input::Warn(warning) if warnings.len() < MAX_WARNINGS => {
                    warnings.push(warning.to_string())
                }
                _ => {}
            }
        }
    };
    let verdict = match tokio::join!(held, outcome).1 {
        Outcome::Checked(verdict) => Ok(verdict.checked),
        Outcome::Stopped { cause, .. }
        | Outcome::Halted { cause, .. }
        | Outcome::Broken { cause, .. } => Err(cause),
        Outcome::HandedBack { .. } => Err("its worker was shut down".to_owned()),
        Outcome::Attempted(_)
        | Outcome::Guarded(_)
        | Outcome::Proved(_)
        | Outcome::Waiting { .. } => Err(Cause::WrongResult.to_string()),
    };

    let end = if matches!(verdict, Ok(Checked { red: None, .. })) {
        LeaseEnd::Succeeded
    } else {
        LeaseEnd::Failed
    };
    let purpose = Purpose::Check(Candidate { tree: commit.clone(), tasks: Vec::new() });
    let record = LeaseRecord {
        lease,
        start: commit,
        purpose,
        began,
        placed: Some(began),
        ended: SystemTime::now(),
        end,
    };
    let span = trace::lease_span(&*run.read().await, &record);
    context.tracer.finish(span).await;
    verdict.map(|checked| Finding { checked, warnings })
}
