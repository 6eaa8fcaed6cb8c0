//! One attempt at a task: a command or an agent, and then a snapshot however that went.

use withy_plan::{Action, Task};
use withy_sandbox::End;
use withy_telemetry::names;

use crate::job::{Attempt, Claim, JobResult};
use crate::site::Site;
use crate::{WorkerError, agent};

/// How much of a failed command's output goes into its task's reason.
const REASON_OUTPUT_CHARS: usize = 1500;

pub async fn attempt(site: &mut Site<'_>, attempt: &Attempt) -> Result<JobResult, WorkerError> {
    let result = match &attempt.task.action {
        Action::Command { run } => command(site, &attempt.task, run).await,
        Action::Prompt { model, .. } => agent::run(site, attempt, model).await,
    };
    if let Err(WorkerError::StreamEnded) = result {
        return result;
    }
    // Nothing may write while the last snapshot is taken, or after it.
    site.stop_processes().await;
    site.snapshot().await?;
    Ok(result.unwrap_or_else(|error| JobResult::Broken(error.to_string())))
}

async fn command(site: &mut Site<'_>, task: &Task, script: &str) -> Result<JobResult, WorkerError> {
    let output = site.run(names::COMMAND, script, task.limits.timeout).await?;
    let summary = format!("Ran `{}`.", script.trim());
    Ok(match output.end {
        End::Cancelled => JobResult::Stopped,
        end if end.is_success() => JobResult::Attempted(Claim { summary, ..Claim::default() }),
        end => {
            let text = output.text.trim();
            let last: String = text
                .chars()
                .skip(text.chars().count().saturating_sub(REASON_OUTPUT_CHARS))
                .collect();
            JobResult::Attempted(Claim::failed(summary, format!("its command {end}\n{last}")))
        }
    })
}
