//! Runs the plan's check on a candidate.

use withy_sandbox::End;
use withy_telemetry::names;

use crate::WorkerError;
use crate::job::{Check, JobResult};
use crate::site::Site;

pub async fn check(site: &mut Site<'_>, check: &Check) -> Result<JobResult, WorkerError> {
    let output = site.run(names::COMMAND, &check.command, check.timeout).await?;
    site.stop_processes().await;
    Ok(match output.end {
        End::Cancelled => JobResult::Stopped,
        end if end.is_success() => JobResult::Checked { failure: None, output: String::new() },
        end => JobResult::Checked { failure: Some(end.to_string()), output: output.text },
    })
}
