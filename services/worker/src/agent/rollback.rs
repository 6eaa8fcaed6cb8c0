//! Keeps an agent's transcript and its files in step, even if the worktree is lost.

use withy_run::job::Attempt;
use withy_run::transcript::Transcript;

use crate::site::Site;
use crate::{WorkerError, agent};

/// Returns the transcript to continue from, with a note of any calls whose effects the files have lost.
///
/// This must come before the slot is kept or a snapshot is taken, as either hides the loss from a later lease.
pub async fn reconcile(site: &mut Site<'_>, attempt: &Attempt) -> Result<Transcript, WorkerError> {
    let mut transcript = attempt.transcript.clone();
    if site.worktree.is_vouched_for() || agent::opening(attempt).is_some() {
        return Ok(transcript);
    }
    let added = withy_agent::roll_back(transcript.entries(), site.job.snapshot_entries);
    for entry in &added {
        site.stream.store_entry(entry).await?;
        transcript.push(entry.clone());
    }
    if !added.is_empty() {
        let task = &attempt.task.id;
        let warning = format!(
            "`{task}` lost its worker or its worktree, and its agent went on from the last snapshot"
        );
        site.stream.warn(warning).await?;
    }
    Ok(transcript)
}
