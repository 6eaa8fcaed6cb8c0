//! Splits this process into a confined keeper and its monitor, trying each strength in turn.

use std::{io, os::fd::OwnedFd, path::Path};

use rustix::process::{DumpableBehavior, set_dumpable_behavior, setsid};

use super::{
    BAD_GRANT,
    calls::Answers,
    checked, could_not, files,
    link::{self, Duties},
    lock::Lock,
    monitor::Monitor,
    namespaces, view,
};
use crate::{Aliases, Confinement, Orphans, Strength, reach::Reach};

/// Which of the two processes this has become.
pub(crate) enum Side {
    /// The link closes when the monitor dies.
    Keeper {
        strength: Strength,
        link: OwnedFd,
    },
    Monitor(Monitor),
}

/// Forks, and returns in both processes. An error is returned only in the unconfined one. No other thread may be running.
pub(crate) fn confine(
    confinement: &Confinement,
    temporary: &Path,
    strongest: Strength,
) -> io::Result<Side> {
    let abi = files::usable_abi()?;
    let attempt = |strength| -> io::Result<Side> {
        let orphans = Orphans::adopt()?;
        let mut granted = confinement.clone();
        granted.write.extend((strength != Strength::Namespaces).then(|| temporary.to_owned()));
        let mut reach = files::reach(&granted);
        reach.links.extend(granted.aliases.iter().flat_map(Aliases::links));
        let (outer, inner) = link::pair()?;
        if !fork()? {
            drop(inner);
            let Duties { ports, calls } = link::await_report(&outer)?;
            let answer = |calls| Answers::new(&reach, &granted.ports, temporary, abi)?.serve(calls);
            let leftovers = calls.map(answer).transpose()?;
            return Ok(Side::Monitor(Monitor { link: outer, ports, leftovers, orphans }));
        }
        drop(outer);
        let entered = enter(strength, &reach, &confinement.ports, temporary, abi);
        if let Err(error) = entered.and_then(|duties| link::report_ready(&inner, duties)) {
            link::report_failure(&inner, &error);
            exit();
        }
        Ok(Side::Keeper { strength, link: inner })
    };
    // Only the monitor can fake a write.
    let strongest = if confinement.fakes_writes { Strength::Landlock } else { strongest };
    // Only trying tells: some systems allow the namespaces, and then refuse every mount in them.
    let may_do_without = strongest == Strength::Namespaces && confinement.aliases.is_none();
    match attempt(strongest) {
        Err(error) if may_do_without && error.kind() != BAD_GRANT => attempt(Strength::Landlock),
        side => side,
    }
}

fn enter(
    strength: Strength,
    reach: &Reach,
    ports: &[u16],
    temporary: &Path,
    abi: u32,
) -> io::Result<Duties> {
    let mut duties = Duties::default();
    if strength == Strength::Namespaces {
        namespaces::enter()?;
        // Only a child is in the new PID namespace. As its first process, its death ends the rest.
        if !fork()? {
            exit();
        }
        view::enter(reach, temporary)?;
        duties.ports = namespaces::listen(ports)?;
    } else {
        crate::unconfined::start(super::lock::drop_capabilities)?;
    }
    // A signal to the monitor's group must leave the keeper alive, to end the commands.
    setsid()?;
    // Commands share the keeper's confinement, so nothing else stops them from tracing it.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let lock = Lock::new(reach, Some(strength), abi)?;
    duties.calls = lock.apply().map_err(could_not("apply Landlock and seccomp"))?;
    Ok(duties)
}

/// Returns `true` in the child.
#[allow(unsafe_code)]
fn fork() -> io::Result<bool> {
    // SAFETY: no runtime has been built yet, so no other thread can hold a lock.
    Ok(checked(unsafe { libc::fork() }).map_err(could_not("fork"))? == 0)
}

#[allow(unsafe_code)]
fn exit() -> ! {
    // SAFETY: the call has no preconditions. It skips the exit handlers, which are the parent's.
    unsafe { libc::_exit(0) }
}
