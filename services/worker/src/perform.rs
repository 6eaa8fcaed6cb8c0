//! Gives a job its worktree, ports, services and sandbox, and takes them down however it went.

use std::ffi::OsString;

use withy_git::Worktree;
use withy_sandbox::{Sandbox, Strength};
use withy_telemetry::{Span, names};
use withy_tools::OUTPUTS;

use crate::job::{Job, JobResult, Work};
use crate::outside::Lodging;
use crate::ports::Ports;
use crate::services::Services;
use crate::site::Site;
use crate::stream::Stream;
use crate::walls::{Environment, Walls};
use crate::{Options, WorkerError, attempt, check, checkout, rebase};

const WEAKER_SANDBOX: &str =
    "the server's workers have the sandbox without namespaces, as is usual in containers";

/// A job whose worktree is ready.
struct Prepared<'a> {
    job: &'a Job,
    options: &'a Options,
    worktree: Worktree,
    walls: Walls,
    ports: &'a Ports,
}

pub async fn perform(
    job: &Job,
    options: &Options,
    stream: &mut Stream,
) -> Result<JobResult, WorkerError> {
    stream.show("worktree");
    let span = Span::step(job.trace, names::WORKTREE);
    let (worktree, walls) = checkout::make_worktree(job, &options.folder, stream)
        .await
        .inspect_err(|_| span.fail("worktree_failed"))?;
    drop(span);

    let ports = Ports::reserve(&options.folder, worktree.root())?;
    let prepared = Prepared { job, options, worktree, walls, ports: &ports };
    let outside_env = job.environment.iter().cloned().chain(prepared.own_variables()).collect();
    let services = match job.is_helpers() {
        true => None,
        false => Services::open(job, &options.program, outside_env).await?,
    };
    let Some(mut services) = services else {
        return prepared.work(stream, &[]).await;
    };
    stream.show("services");
    let result = async {
        services.up(&stream.cancellation()).await?;
        prepared.work(stream, &services.variables).await
    }
    .await;
    if let Some(warning) = services.down().await {
        stream.warn(warning).await?;
    }
    result
}

impl Prepared<'_> {
    /// `variables` are those of the job's services.
    async fn work(
        self,
        stream: &mut Stream,
        variables: &[(String, String)],
    ) -> Result<JobResult, WorkerError> {
        let job = self.job;
        let added =
            job.proxy_variables(&job.gateway.token).into_iter().chain(variables.iter().cloned());
        let env: Environment = self
            .walls
            .env
            .iter()
            .cloned()
            .chain(self.own_variables())
            .chain(added.map(|(name, value)| (name.into(), value.into())))
            .collect();
        let (program, root, project) = (
            &self.options.program,
            self.worktree.root().to_owned(),
            self.worktree.empty_folder("project")?,
        );
        // A port of the job's own that is in use by now is one of its services'.
        let ports = job.gateway.port().into_iter().chain(self.ports.in_use()).collect();
        let outputs = self.worktree.empty_folder(OUTPUTS)?;
        let lodging = Lodging::prepare(job, self.options, &self.worktree).await?;
        let sandbox = match self.walls.for_commands(job, &self.worktree, ports) {
            Some(mut confinement) => {
                confinement.read.extend([outputs.clone(), program.clone()]);
                confinement.write.extend(lodging.iter().map(|it| it.folder.clone()));
                confinement.ports.extend(lodging.iter().map(|it| it.door.port));
                Sandbox::confined(program, root, env.clone(), confinement).await?
            }
            None => Sandbox::kept(program, root, env.clone()).await?,
        };

        if job.is_on_server() && sandbox.strength() == Some(Strength::Landlock) {
            stream.warn(WEAKER_SANDBOX.to_owned()).await?;
        }
        let places = job.places(self.worktree.root());
        let mut site = Site {
            job,
            stream,
            sandbox,
            worktree: self.worktree,
            places,
            project,
            outputs,
            env,
            program,
            lodging: lodging.as_ref(),
        };
        let result = match &job.work {
            Work::Attempt(attempt) if job.is_helpers() => attempt::help(&mut site, attempt).await,
            Work::Attempt(attempt) => attempt::attempt(&mut site, attempt).await,
            Work::Resolve { work, .. } => rebase::resolve(&mut site, work).await,
            Work::Check { with_fix } => check::check(&mut site, *with_fix).await,
        };
        let result = result.or_else(|error| site.check_footing().and(Err(error)));
        site.sandbox.close().await;
        // Keys are not redacted there. If this fails, the slot's next job empties it.
        let _ = site.worktree.empty_folder(OUTPUTS);
        result
    }

    fn own_variables(&self) -> Environment {
        let job = self.job;
        let own: [(_, OsString); _] = [
            ("WITHY_RUN", job.run.clone().into()),
            ("WITHY_TASK", job.task().map(|task| task.id.to_string()).unwrap_or_default().into()),
            ("WITHY_JOB", job.name().into()),
            ("WITHY_PORT", self.ports.first.to_string().into()),
            ("WITHY_WORKTREE", self.worktree.root().into()),
            ("TRACEPARENT", job.trace.to_string().into()),
        ];
        own.map(|(name, value)| (name.into(), value)).into()
    }
}
