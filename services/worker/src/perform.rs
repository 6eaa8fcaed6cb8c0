//! Does a job of any kind.

use std::future::pending;

use withy_run::job::{Job, JobKind, JobResult};

use crate::error::WorkerError;
use crate::options::Options;
use crate::site::checkout::Contents;
use crate::site::{Site, Sites, seed};
use crate::stream::Stream;
use crate::{attempt, check, rebase};

pub async fn perform(
    job: &Job,
    options: &Options,
    stream: &mut Stream,
) -> Result<JobResult, WorkerError> {
    stream.show("worktree");
    let sites = Sites::open(job, options, stream).await?;
    let copy = async {
        // Ignore a failure: whatever needs the history tries again, and reports the error.
        let _ = sites.mirror.fill().await;
        pending().await
    };
    tokio::select! {
        biased;
        result = work(&sites, stream) => result,
        never = copy => never,
    }
}

async fn work(sites: &Sites<'_>, stream: &mut Stream) -> Result<JobResult, WorkerError> {
    let job = sites.job;
    if !job.variants().is_empty() {
        return Box::pin(check::of_variants(sites, stream)).await.map(JobResult::Compared);
    }
    if let JobKind::Check(check) = &job.kind {
        return check::of_job(sites, check, stream).await.map(JobResult::Checked);
    }
    let contents = Contents::of_task(job, &sites.mirror, stream).await?;
    let work = async |site: &mut Site<'_>| match &job.kind {
        JobKind::Attempt(it) if job.is_for_helper() => Ok((attempt::help(site, it).await?, None)),
        JobKind::Attempt(it) => attempt::attempt(site, it).await,
        JobKind::Resolve { work, .. } => Ok((rebase::resolve(site, work).await?, None)),
        JobKind::Check(_) => unreachable!("a check has sites of its own"),
    };
    let (mut claim, to_check) = seed::visit_task(sites, contents, stream, work).await?;
    if let Some(contents) = to_check {
        claim.own_check = check::of_task(sites, contents, stream).await?;
    }
    Ok(JobResult::Attempted(claim))
}
