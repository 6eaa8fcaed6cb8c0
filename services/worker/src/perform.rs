//! Gives a job its worktree, ports, services and sandbox, and takes them down however it went.

use std::ffi::OsString;

use withy_git::Worktree;
use withy_sandbox::Sandbox;
use withy_telemetry::{Span, names};

use crate::job::{Job, JobResult, Work};
use crate::ports::Ports;
use crate::services::Services;
use crate::site::Site;
use crate::stream::Stream;
use crate::{Options, WorkerError, attempt, check, checkout, rebase};

type Environment = Vec<(OsString, OsString)>;

pub async fn perform(
    job: &Job,
    options: &Options,
    stream: &mut Stream,
) -> Result<JobResult, WorkerError> {
    stream.show("worktree");
    let span = Span::step(job.trace, names::WORKTREE);
    let pool = options.folder.join(job.repository.id.to_string());
    let worktree = checkout::make_worktree(job, &pool, stream)
        .await
        .inspect_err(|_| span.fail("worktree_failed"))?;
    drop(span);

    let ports = Ports::reserve(&options.folder)?;
    let mut env = environment(job, &worktree, &ports);
    let Some(mut services) = Services::open(job, &options.program, env.clone()).await? else {
        return work(job, options, stream, worktree, env).await;
    };
    stream.show("services");
    let result = async {
        services.up(&stream.cancellation()).await?;
        env.extend(services.variables.iter().map(|(name, value)| (name.into(), value.into())));
        work(job, options, stream, worktree, env).await
    }
    .await;
    if let Some(warning) = services.down().await {
        stream.warn(warning).await?;
    }
    result
}

async fn work(
    job: &Job,
    options: &Options,
    stream: &mut Stream,
    worktree: Worktree,
    env: Environment,
) -> Result<JobResult, WorkerError> {
    let env = env.into_iter().chain(proxy_variables(job)).collect();
    let sandbox = Sandbox::kept(&options.program, worktree.root().to_owned(), env).await?;
    let mut site = Site { job, stream, sandbox, worktree };
    let result = match &job.work {
        Work::Attempt(attempt) => attempt::attempt(&mut site, attempt).await,
        Work::Resolve { work, .. } => rebase::resolve(&mut site, work).await,
        Work::Check { with_fix } => check::check(&mut site, *with_fix).await,
    };
    site.sandbox.close().await;
    result
}

fn environment(job: &Job, worktree: &Worktree, ports: &Ports) -> Environment {
    let own: [(_, OsString); _] = [
        ("WITHY_RUN", job.run.clone().into()),
        ("WITHY_TASK", job.task().map(|task| task.id.to_string()).unwrap_or_default().into()),
        ("WITHY_JOB", job.name().into()),
        ("WITHY_PORT", ports.first.to_string().into()),
        ("WITHY_WORKTREE", worktree.root().into()),
        ("TRACEPARENT", job.trace.to_string().into()),
    ];
    job.environment.iter().cloned().chain(own.map(|(name, value)| (name.into(), value))).collect()
}

/// Sends commands through the gateway if the plan names hosts. Their own servers stay on loopback.
fn proxy_variables(job: &Job) -> Environment {
    if job.settings.hosts.is_empty() {
        return Vec::new();
    }
    let proxy = job.gateway.url.replacen("://", &format!("://withy:{}@", job.gateway.token), 1);
    let variables = [
        ("http_proxy", &*proxy),
        ("https_proxy", &proxy),
        ("all_proxy", &proxy),
        ("no_proxy", "localhost,127.0.0.1,::1"),
    ];
    // Some programs read only one of the two spellings.
    let spellings = |(name, value): (&str, &str)| {
        [name.to_owned(), name.to_uppercase()].map(|name| (name.into(), value.into()))
    };
    variables.into_iter().flat_map(spellings).collect()
}
