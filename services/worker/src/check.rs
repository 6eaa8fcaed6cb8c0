//! Runs the plan's `setup`, `fix` and check on a candidate.

use crate::WorkerError;
use crate::job::JobResult;
use crate::site::{Site, Step};

pub async fn check(site: &mut Site<'_>, with_fix: bool) -> Result<JobResult, WorkerError> {
    let settings = &site.job.settings;
    let mut red = site.set_up().await?;
    if let (None, Some(fix), true) = (&red, &settings.fix, with_fix) {
        red = site.run(Step::Fix, fix).await?;
        // Before the check, so that what lands is what was checked, without what the check leaves behind.
        site.snapshot().await?;
    }
    if let (None, Some(check)) = (&red, &settings.check) {
        red = site.run(Step::Check, check).await?;
    }
    Ok(JobResult::Checked(red))
}
