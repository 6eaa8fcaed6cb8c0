//! What a job's commands, and withy's own git in its slot, may reach.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use withy_git::{Launchers, Mirror, Slot, SlotKind, Worktree};
use withy_run::job::Job;
use withy_sandbox::grants::{self, Inputs};
use withy_sandbox::{Closed, Confinement, ProgramSandbox, ResourceLimits, SandboxError, Seed};
use withy_system::{blocking, start_blocking};

use super::environment::Environment;
use crate::WorkerError;

pub struct Access {
    /// The commands' environment, before the job's own variables are added.
    pub env: Environment,
    /// The system's toolchains, the private home and the user's own grants. `None` if the sandbox is off.
    common: Option<Confinement>,
}

/// How long a search for private files counts as current. One that appears after the search would be readable.
const SEARCH_LIFE: Duration = Duration::from_secs(1);

/// A search for what is closed to a job. It takes as long as the rest of the job's start, so it runs beside that.
pub struct PrivateFiles {
    began: Instant,
    found: Shared<BoxFuture<'static, Closed>>,
}

impl PrivateFiles {
    pub fn search(job: &Job, state: &Path) -> Self {
        let is_off = job.settings.sandbox.is_off;
        let mut folders = own_folders(job, state);
        folders.extend(home(job).map(Path::to_owned));
        let search = move || match is_off {
            true => Closed::default(),
            false => Closed::with(&Vec::from_iter(folders.iter().map(PathBuf::as_path))),
        };
        Self { began: Instant::now(), found: start_blocking(search).boxed().shared() }
    }

    async fn current(&self, job: &Job, state: &Path) -> Closed {
        match self.began.elapsed() < SEARCH_LIFE {
            true => self.found.clone().await,
            false => Self::search(job, state).found.await,
        }
    }
}

impl Access {
    /// `state` is the folder that holds all of this machine's slots.
    pub async fn new(
        job: &Job,
        slot: &Slot,
        state: &Path,
        private: &PrivateFiles,
    ) -> Result<Self, WorkerError> {
        // Caches stay with their slot, so that no task can leave something in a check's.
        let settings = &job.settings.sandbox;
        let caches = Seed::caches(slot.path());
        if settings.is_off {
            let mut env = job.inputs.environment.clone();
            if slot.kind() == SlotKind::Check {
                env.extend(grants::unshared_builds(&job.inputs.environment, &caches));
            }
            return Ok(Self { env, common: None });
        }
        let proxy = job.gateway_address().map(|(host, port)| (host.to_owned(), port));
        let user_env = job.inputs.environment.clone();
        let pass = settings.env.clone();
        let slot = slot.path().to_owned();
        let own = own_folders(job, state);
        let granted = blocking(move || {
            grants::prepare(&Inputs {
                user_env: &user_env,
                pass: &pass,
                home: &slot.join("home"),
                caches: &caches,
                off_limits: &Vec::from_iter(own.iter().map(PathBuf::as_path)),
                proxy: proxy.as_ref().map(|(host, port)| (host.as_str(), *port)),
            })
        });
        let granted = granted.await?;
        let hidden = job.settings.permissions.rules.hidden_paths(home(job));
        let closed = private.current(job, state).await.and(&hidden);
        let common = Confinement {
            read: [granted.read, settings.read.clone()].concat(),
            write: [granted.write, settings.write.clone()].concat(),
            closed,
            ..Confinement::default()
        };
        Ok(Self { env: granted.env, common: Some(common) })
    }

    /// Git runs the user's filters and merge drivers on whatever an agent wrote, so it is confined too.
    pub fn for_git(
        &self,
        job: &Job,
        slot: &Slot,
        mirror: &Mirror,
    ) -> Result<Option<Launchers>, WorkerError> {
        let Some(common) = &self.common else { return Ok(None) };
        let with = |read: Vec<PathBuf>, write: Vec<PathBuf>| Confinement {
            read: [&common.read[..], &read].concat(),
            write: [&common.write[..], &write].concat(),
            closed: common.closed.clone(),
            ..Confinement::default()
        };
        let lfs = job.repository.checkout.config.get("lfs.storage").map(PathBuf::from);
        if let Some(lfs) = &lfs {
            // A folder can be granted only if it is there.
            std::fs::create_dir_all(lfs)?;
        }
        let filters: Vec<_> = job.repository.checkout.filters().flat_map(|it| it.paths()).collect();
        let filters = grants::needs_of(&job.inputs.environment, &filters, &job.repository.root);
        let objects = vec![mirror.modules(), mirror.path().to_owned()];
        let own = |more: Vec<PathBuf>| {
            let write = lfs.iter().cloned().chain([slot.path().to_owned()]).collect();
            with([&objects[..], &filters, &more].concat(), write)
        };
        let borrowing = ProgramSandbox::new(&own(mirror.source_folders()))?;
        // Build the other two rulesets lazily: each takes milliseconds, and the first model request needs neither.
        let own = own(Vec::new());
        let own = LazyLock::new(move || ProgramSandbox::new(&own));
        let (written, lists) = Worktree::git_folders_in(slot, &job.repository);
        let untrusted = with([objects, vec![lists]].concat(), written.into());
        Ok(Some(Launchers {
            own: Arc::new(move |program| confined(&own, program)),
            borrowing: Arc::new(move |program| borrowing.command(program)),
            // Rebuilt for each command: a grant applies to the folder that exists then, and a checkout recreates these.
            untrusted: Arc::new(move |program| confined(&ProgramSandbox::new(&untrusted), program)),
        }))
    }

    /// The confinement for the job's commands. `links` and the loopback `ports` are granted on top of the plan's grants.
    pub fn for_commands(
        &self,
        job: &Job,
        worktree: &Worktree,
        links: Vec<PathBuf>,
        ports: Vec<u16>,
    ) -> Option<Confinement> {
        let common = self.common.clone()?;
        let settings = &job.settings.sandbox;
        Some(Confinement {
            read: [common.read, worktree.open_to_git(), links].concat(),
            write: [common.write, worktree.folders()].concat(),
            closed: common.closed,
            aliases: None,
            fakes_writes: false,
            ports: [ports, settings.ports.clone()].concat(),
            limits: ResourceLimits {
                memory_mib: settings.memory_mib,
                cpu_seconds: settings.cpu_seconds,
                processes: settings.processes,
            },
        })
    }
}

/// The user's repository and withy's state.
fn own_folders(job: &Job, state: &Path) -> Vec<PathBuf> {
    [job.repository.folders(), vec![state.to_owned()]].concat()
}

fn home(job: &Job) -> Option<&Path> {
    job.inputs.environment.iter().rfind(|(name, _)| name == "HOME").map(|(_, it)| Path::new(it))
}

/// If the rules could not be made, the command fails to start.
fn confined(sandbox: &Result<ProgramSandbox, SandboxError>, program: &str) -> Command {
    sandbox.as_ref().map_or_else(|_| Command::new(""), |sandbox| sandbox.command(program))
}

/// Symlinks each granted sibling of the checkout beside the worktree, so that `../NAME` works. Returns the paths to grant.
pub fn link_siblings(job: &Job, access: &Access, worktree: &Path) -> Vec<PathBuf> {
    let checkout = &job.repository.root;
    let settings = &job.settings.sandbox;
    let Some((theirs, ours)) = checkout.parent().zip(worktree.parent()) else { return Vec::new() };
    let granted = settings.read.iter().chain(&settings.write);
    let granted = granted.flat_map(|path| match path.canonicalize() {
        Ok(real) if theirs.starts_with(&real) => {
            // Granting a symlink grants its target, which may be a closed path.
            let is_closed = |path: &Path| {
                let found = access.common.as_ref().zip(path.canonicalize().ok());
                found.is_some_and(|(common, path)| common.closed.hides(&path, &real))
            };
            let beside = theirs.read_dir().into_iter().flatten().flatten().map(|it| it.path());
            beside.filter(|path| !is_closed(path)).collect()
        }
        // Keep the path as written too, since a sibling that is a symlink goes by its own name.
        real => Vec::from_iter(real.into_iter().chain([path.clone()])),
    });
    let link = |path: PathBuf| {
        let inside = path.strip_prefix(theirs).ok().filter(|_| !path.starts_with(checkout))?;
        let name = inside.iter().next()?;
        // The link exists already if two grants are in the same sibling.
        let _ = symlink(theirs.join(name), ours.join(name));
        Some(ours.join(inside))
    };
    granted.filter_map(link).collect()
}
