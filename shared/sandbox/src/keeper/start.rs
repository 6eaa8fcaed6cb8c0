//! A keeper's startup: it reads the `Start` request, and is confined before it has a thread or a child.

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
};

use tokio::runtime::Builder;

use super::{
    channel::{self, Answer, Request, Setup},
    process, temporary,
};
#[cfg(target_os = "linux")]
use crate::linux::{Side, confine};
use crate::{ResourceLimits, Strength};

/// What a keeper's commands share, beyond their folder and environment.
pub(super) struct Setting {
    pub(super) temporary: PathBuf,
    pub(super) strength: Option<Strength>,
    pub(super) limits: ResourceLimits,
    /// The link to the monitor, if there is one, which then removes the temporary folder instead of the keeper.
    pub(super) monitor: Option<OwnedFd>,
}

enum Role {
    Keeper(Setting),
    #[cfg(target_os = "linux")]
    Monitor(crate::linux::Monitor, PathBuf),
}

/// The keeper's `main`. It takes over the whole process, whose every descendant it ends.
///
/// It may fork, so it must be called before any thread or runtime is started.
pub fn keep() -> io::Result<()> {
    let owner = owner_socket()?;
    let Some((id, Request::Start { worktree, env, walls })) = channel::read_first(&owner) else {
        return Ok(());
    };
    match take_role(walls) {
        Ok(Role::Keeper(setting)) => run(process::serve(owner, id, worktree.into(), env, setting)),
        #[cfg(target_os = "linux")]
        Ok(Role::Monitor(monitor, folder)) => {
            run(monitor.watch(owner.into())).and(temporary::remove(&folder))
        }
        Err(error) => channel::write_only(&owner, id, &Answer::Failed(error.to_string())),
    }
}

fn take_role(walls: Setup) -> io::Result<Role> {
    let alone = |temporary, strength, limits| {
        Role::Keeper(Setting { temporary, strength, limits, monitor: None })
    };
    match walls {
        Setup::None => Ok(alone(temporary::create()?, None, ResourceLimits::default())),
        Setup::Seatbelt { temporary, limits } => {
            Ok(alone(temporary.into(), Some(Strength::Seatbelt), limits))
        }
        #[cfg(target_os = "linux")]
        Setup::Linux { confinement, strongest } => {
            let temporary = temporary::create()?;
            match confine(&confinement, &temporary, strongest) {
                Ok(Side::Monitor(monitor)) => Ok(Role::Monitor(monitor, temporary)),
                Ok(Side::Keeper { strength, link }) => Ok(Role::Keeper(Setting {
                    temporary,
                    strength: Some(strength),
                    limits: confinement.limits,
                    monitor: Some(link),
                })),
                Err(error) => temporary::remove(&temporary).and(Err(error)),
            }
        }
        #[cfg(not(target_os = "linux"))]
        Setup::Linux { .. } => Err(io::Error::other("withy has no sandbox for this system")),
    }
}

fn run(life: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(life);
    runtime.shutdown_background();
    ended
}

/// Duplicates the owner's socket from standard input. Commands inherit neither the copy (close-on-exec) nor the original.
fn owner_socket() -> io::Result<UnixStream> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    match socket.local_addr() {
        Ok(_) => Ok(socket),
        Err(_) => Err(io::Error::other("a keeper is started by a worker, with a socket as input")),
    }
}
