//! What a job's commands, and withy's own git in its slot, may reach.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use withy_git::{Launchers, Slot, Worktree};
use withy_sandbox::grants::{self, Furnishing};
use withy_sandbox::{Confinement, ResourceLimits, Restraint};

use crate::WorkerError;
use crate::job::Job;

pub type Environment = Vec<(OsString, OsString)>;

pub struct Walls {
    /// The commands' environment, before the job's own variables.
    pub env: Environment,
    /// The system's toolchains, the private home and the user's own grants. `None` if the sandbox is off.
    common: Option<Confinement>,
}

impl Walls {
    /// `state` is the folder of all of this machine's slots.
    pub async fn new(job: &Job, slot: &Slot, state: &Path) -> Result<Self, WorkerError> {
        let settings = &job.settings.sandbox;
        if settings.is_off {
            return Ok(Self { env: job.environment.clone(), common: None });
        }
        let (user_env, pass, slot) =
            (job.environment.clone(), settings.env.clone(), slot.path().to_owned());
        let (checkout, state) = (job.repository.root.clone(), state.to_owned());
        let furnished = tokio::task::spawn_blocking(move || {
            // Caches stay with their slot, so that no task can leave something in a check's.
            let (home, caches) = (slot.join("home"), slot.join("caches"));
            grants::furnish(&Furnishing {
                user_env: &user_env,
                pass: &pass,
                home: &home,
                caches: &caches,
                off_limits: &[&checkout, &state],
            })
        });
        let furnished = furnished.await.map_err(std::io::Error::from)??;
        let common = Confinement {
            read: [furnished.read, settings.read.clone()].concat(),
            write: [furnished.write, settings.write.clone()].concat(),
            ..Confinement::default()
        };
        Ok(Self { env: furnished.env, common: Some(common) })
    }

    /// Git runs the user's filters and merge drivers on whatever an agent wrote, so it is confined too.
    pub fn for_git(
        &self,
        job: &Job,
        slot: &Slot,
        mirror: Vec<PathBuf>,
    ) -> Result<Option<Launchers>, WorkerError> {
        let Some(common) = &self.common else { return Ok(None) };
        let with = |read: Vec<PathBuf>, write: Vec<PathBuf>| Confinement {
            read: [&common.read[..], &read].concat(),
            write: [&common.write[..], &write].concat(),
            ..Confinement::default()
        };
        let submodules: Vec<_> = job
            .repository
            .submodules
            .iter()
            .flat_map(|submodule| &submodule.borrowed)
            .flat_map(|borrowed| borrowed.folders())
            .collect();
        let lfs = job.repository.checkout.config.get("lfs.storage").map(PathBuf::from);
        if let Some(lfs) = &lfs {
            // A folder can be granted only if it is there.
            std::fs::create_dir_all(lfs)?;
        }
        let own = Restraint::new(&with(
            [mirror, submodules.clone()].concat(),
            lfs.into_iter().chain([slot.path().to_owned()]).collect(),
        ))?;
        let untrusted = with(
            [submodules, vec![slot.path().join("tree"), slot.path().join("modules")]].concat(),
            Vec::new(),
        );
        let strictest = Restraint::new(&with(Vec::new(), Vec::new()))?;
        Ok(Some(Launchers {
            own: Arc::new(move |program| own.command(program)),
            // A grant holds for the folder that is there when it is made, and checking out makes these anew.
            untrusted: Arc::new(move |program| {
                Restraint::new(&untrusted).as_ref().unwrap_or(&strictest).command(program)
            }),
        }))
    }

    /// What the job's commands may reach, with `ports` of this machine's loopback beside the plan's.
    pub fn for_commands(
        &self,
        job: &Job,
        worktree: &Worktree,
        ports: Vec<u16>,
    ) -> Option<Confinement> {
        let (common, settings) = (self.common.clone()?, &job.settings.sandbox);
        Some(Confinement {
            read: [common.read, worktree.open_objects()].concat(),
            write: [common.write, worktree.folders()].concat(),
            ports: [ports, settings.ports.clone()].concat(),
            limits: ResourceLimits {
                memory_mib: settings.memory_mib,
                cpu_seconds: settings.cpu_seconds,
                processes: settings.processes,
            },
        })
    }
}
