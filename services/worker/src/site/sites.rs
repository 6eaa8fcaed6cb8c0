//! Gives a job its worktrees, ports, services and sandboxes, and takes them down however it went.

use std::ffi::OsString;

use withy_git::{Mirror, Pool, Slot, SlotKind, Worktree};
use withy_run::job::Job;
use withy_sandbox::Sandbox;
use withy_telemetry::{Span, names};
use withy_tools::OUTPUTS;

use super::AgentHome;
use super::Site;
use super::access::{self, Access, PrivateFiles};
use super::checkout::{self, Contents};
use super::environment::{self, Environment};
use super::fixed_path::FixedPath;
use super::ports::Ports;
use super::seed::{Lenders, Needs};
use super::services::Services;
use crate::stream::Stream;
use crate::{Options, WorkerError};

const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

/// Makes a job's sites: one for its work, and a new one for each commit that it checks.
pub struct Sites<'a> {
    pub job: &'a Job,
    pub mirror: Mirror,
    pub(super) needs: Needs,
    pub(super) lenders: Lenders,
    private: PrivateFiles,
    options: &'a Options,
}

/// A worktree that is ready.
struct Prepared<'a> {
    job: &'a Job,
    options: &'a Options,
    kind: SlotKind,
    worktree: Worktree,
    access: Access,
    fixed_path: Option<FixedPath>,
    ports: &'a Ports,
}

impl<'a> Sites<'a> {
    pub async fn open(
        job: &'a Job,
        options: &'a Options,
        stream: &mut Stream,
    ) -> Result<Self, WorkerError> {
        std::fs::create_dir_all(&options.folder)?;
        let private = PrivateFiles::search(job, options.state());
        let pool = Pool(options.folder.canonicalize()?.join(job.repository.id.to_string()));
        let mirror = checkout::open_mirror(job, &pool, stream).await?;
        let needs = Needs::of(job, &mirror, &pool, &options.program).await?;
        // Caches, kept folders and seeds are not fsynced, so those from an earlier boot may be corrupt after a power cut.
        let boot = tokio::fs::read_to_string(BOOT_ID).await.unwrap_or_default();
        // A run's code can write them, and a server's next run may be anyone's, so there they are per run.
        let run = if job.is_on_server() { job.run.as_str() } else { "" };
        Ok(Self {
            job,
            mirror,
            needs,
            lenders: Lenders { pool, tenant: boot + run },
            private,
            options,
        })
    }

    pub async fn acquire(&self, kind: SlotKind) -> Result<Slot, WorkerError> {
        let of_repair = self.job.name_of_repair().filter(|_| self.job.goes_on_in_place());
        let names: Vec<_> = [self.job.name()].into_iter().chain(of_repair).collect();
        let slot = Slot::acquire(&self.lenders.pool.0, kind, &names).await?;
        slot.dedicate_to(&self.lenders.tenant, &self.mirror).await?;
        Ok(slot)
    }

    /// Makes a site in `slot`, and does `work` there.
    pub async fn visit<T>(
        &self,
        slot: Slot,
        contents: Contents,
        stream: &mut Stream,
        work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
    ) -> Result<T, WorkerError> {
        let Self { job, options, .. } = *self;
        let kind = contents.kind;
        let fixed_path =
            self.needs.has_fixed_path.then(|| FixedPath::of(&self.lenders.pool, &slot));
        let span = Span::step(job.trace, names::WORKTREE);
        let made = async {
            let access = Access::new(job, &slot, options.state(), &self.private).await?;
            let worktree =
                checkout::make_worktree(job, &self.mirror, (slot, &access), contents, stream);
            Ok::<_, WorkerError>((worktree.await?, access))
        };
        let (worktree, access) = made.await.inspect_err(|_| span.fail("worktree_failed"))?;
        drop(span);

        let ports = Ports::reserve(&options.folder, worktree.root())?;
        let prepared = Prepared { job, options, kind, worktree, access, fixed_path, ports: &ports };
        let outside_env =
            job.inputs.environment.iter().cloned().chain(prepared.own_variables()).collect();
        let services = match job.attempt().is_some_and(|it| !it.duty.needs_setup()) {
            true => None,
            false => Services::open(job, &options.program, outside_env).await?,
        };
        let Some(mut services) = services else {
            return prepared.confine(stream, &[], work).await;
        };
        stream.show("services");
        let result = async {
            services.up(&stream.cancellation()).await?;
            prepared.confine(stream, &services.variables, work).await
        }
        .await;
        if let Some(warning) = services.down().await {
            stream.warn(warning).await?;
        }
        result
    }
}

impl Prepared<'_> {
    /// `variables` are those of the job's services.
    async fn confine<T>(
        self,
        stream: &mut Stream,
        variables: &[(String, String)],
        work: impl AsyncFnOnce(&mut Site<'_>) -> Result<T, WorkerError>,
    ) -> Result<T, WorkerError> {
        let job = self.job;
        let root = self.worktree.root().to_owned();
        let added = environment::proxy_variables(job, &job.gateway.token);
        let added = added.into_iter().chain(variables.iter().cloned());
        let mut env: Environment = environment::for_commands(job, self.access.env.clone(), &root)
            .into_iter()
            .chain(self.own_variables())
            .chain(added.map(|(name, value)| (name.into(), value.into())))
            .collect();
        let program = &self.options.program;
        let project = self.worktree.empty_folder("project")?;
        // Any of the job's ports that is already in use belongs to one of its services.
        let gateway = job.gateway_address().map(|(_, port)| port);
        let ports = gateway.into_iter().chain(self.ports.in_use()).collect();
        let outputs = self.worktree.empty_folder(OUTPUTS)?;
        let probes = self.worktree.empty_folder("probes")?;
        let agent_home = match self.kind {
            SlotKind::Task => AgentHome::prepare(job, self.options, &self.worktree).await?,
            SlotKind::Check => None,
        };
        let links = access::link_siblings(job, &self.access, &root);
        let mut read_only = None;
        let sandbox = match self.access.for_commands(job, &self.worktree, links, ports) {
            Some(mut confinement) => {
                confinement.read.extend([outputs.clone(), program.clone()]);
                if let Some(own) = super::hooks::read_only(job, &confinement) {
                    read_only =
                        Some(Sandbox::confined(program, root.clone(), env.clone(), own).await?);
                }
                if let Some(fixed_path) = &self.fixed_path {
                    fixed_path.apply(&mut confinement, &mut env);
                }
                confinement.write.extend((self.kind == SlotKind::Check).then(|| probes.clone()));
                confinement.write.extend(agent_home.iter().map(|it| it.folder.clone()));
                confinement.ports.extend(agent_home.iter().map(|it| it.listener.port));
                Sandbox::confined(program, root, env.clone(), confinement).await?
            }
            None => Sandbox::kept(program, root, env.clone()).await?,
        };

        let places = job.places(self.worktree.root());
        let mut site = Site {
            job,
            stream,
            sandbox,
            read_only,
            worktree: self.worktree,
            places,
            project,
            outputs,
            probes,
            env,
            program,
            agent_home: agent_home.as_ref(),
        };
        let result = work(&mut site).await;
        let result = result.or_else(|error| site.check_intact().and(Err(error)));
        site.sandbox.close().await;
        if let Some(read_only) = &site.read_only {
            read_only.close().await;
        }
        if matches!(result, Err(WorkerError::Snapshot { .. })) {
            // If this fails too, the agent is rolled back by one turn.
            let _ = site.worktree.vouch().await;
        }
        // The outputs hold unredacted keys, so remove them. If this fails, the slot's next job does it.
        let _ = site.worktree.empty_folder(OUTPUTS);
        result
    }

    fn own_variables(&self) -> Environment {
        let job = self.job;
        let own: [(_, OsString); _] = [
            ("WITHY_RUN", job.run.to_string().into()),
            ("WITHY_TASK", job.task().map(|task| task.id.to_string()).unwrap_or_default().into()),
            ("WITHY_JOB", job.name().into()),
            ("WITHY_PORT", self.ports.first.to_string().into()),
            ("WITHY_WORKTREE", self.worktree.root().into()),
            ("TRACEPARENT", job.trace.to_string().into()),
        ];
        own.map(|(name, value)| (name.into(), value)).into()
    }
}
