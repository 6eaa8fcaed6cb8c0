//! The only code that signals or reaps a process.
//!
//! The kernel does not reuse the id of an unreaped child, as a pid or as a group. So a command's
//! shell stays a zombie for as long as its group may need a signal, and one lock covers each check
//! that a process is still ours together with the signal that follows.

use std::{
    collections::BTreeMap,
    fmt, io,
    os::unix::process::CommandExt,
    process,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use rustix::{
    io::Errno,
    process::{
        Pid, Signal, WaitId, WaitIdOptions, WaitIdStatus, kill_process, kill_process_group, setsid,
        waitid,
    },
};
use tokio::signal::unix::{SignalKind, signal};

use crate::End;

/// Each unreaped leader, with the identity of the [`Leader`] that holds it.
type Leaders = BTreeMap<ProcessId, Weak<()>>;

static LEADERS: Mutex<Leaders> = Mutex::new(BTreeMap::new());

/// A pid above 1. `kill` treats 0 and negative ids as groups, and -1 as every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProcessId(i32);

impl ProcessId {
    pub(crate) fn new(raw: i32) -> Option<ProcessId> {
        (raw > 1).then_some(ProcessId(raw))
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.0).expect("a process id is above 1")
    }
}

impl fmt::Display for ProcessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A child that leads its own session and group. Dropping it kills the group.
pub(crate) struct Leader {
    id: ProcessId,
    /// Tells this leader from a later one with the same id, should `Orphans` reap this one.
    identity: Arc<()>,
}

impl Leader {
    /// Takes the command, so that its copies of the child's pipes are closed on return.
    pub(crate) fn spawn(mut command: process::Command) -> io::Result<Leader> {
        // SAFETY: the closure makes one async-signal-safe system call, and does not allocate.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(|| setsid().map(drop).map_err(io::Error::from));
        }
        let mut leaders = leaders();
        // Reap the leaders that were still alive when they were dropped, and have died since.
        leaders.retain(|&id, holder| holder.strong_count() > 0 || !reap(id));
        let id = i32::try_from(command.spawn()?.id()).ok().and_then(ProcessId::new);
        let id = id.ok_or_else(|| io::Error::other("the shell has no process id of its own"))?;
        let identity = Arc::new(());
        leaders.insert(id, Arc::downgrade(&identity));
        Ok(Leader { id, identity })
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn id(&self) -> ProcessId {
        self.id
    }

    /// How the leader ended, if it has. It stays unreaped.
    fn end(&self) -> io::Result<Option<End>> {
        let _leaders = self.hold().ok_or(Errno::CHILD)?;
        Ok(peek(WaitId::Pid(self.id.pid()))?.and_then(|status| {
            let exited = status.exit_status().map(End::Exited);
            exited.or(status.terminating_signal().map(End::Signalled))
        }))
    }

    /// Waits without reaping, which tokio's own child processes cannot do.
    ///
    /// `on_death` is called each time that a child of this process has died.
    pub(crate) async fn wait(&self, on_death: impl Fn()) -> io::Result<End> {
        let mut deaths = signal(SignalKind::child())?;
        loop {
            if let Some(end) = self.end()? {
                return Ok(end);
            }
            deaths.recv().await.ok_or_else(|| io::Error::other("the runtime is shutting down"))?;
            on_death();
        }
    }

    /// Waits on this thread for the leader to die. Dropping it then ends its group and reaps it.
    pub(crate) fn reap_blocking(self) {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(self.id.pid()), options));
    }

    /// Drops the leader without killing its group. Once it has died, a later spawn reaps it.
    pub(crate) fn release(mut self) {
        self.identity = Arc::new(());
    }

    /// Signals the whole group, and says whether the signal was sent.
    pub(crate) fn signal(&self, signal: Signal) -> bool {
        self.hold().is_some_and(|_leaders| send(kill_process_group, self.id, signal))
    }

    /// Whether any process of the group is alive. The BSDs do not count zombies here; Linux does.
    #[cfg(not(target_os = "linux"))]
    pub(crate) fn has_members(&self) -> bool {
        self.hold()
            .is_some_and(|_leaders| rustix::process::test_kill_process_group(self.id.pid()).is_ok())
    }

    /// Takes the lock if the leader is still our unreaped child. Nothing else can reap it while the lock is held.
    fn hold(&self) -> Option<MutexGuard<'static, Leaders>> {
        let leaders = leaders();
        let same = leaders.get(&self.id)?.ptr_eq(&Arc::downgrade(&self.identity));
        (same && is_child(self.id)).then_some(leaders)
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        if let Some(mut leaders) = self.hold() {
            // This fails only if nothing in the group is left that we may signal.
            send(kill_process_group, self.id, Signal::KILL);
            if reap(self.id) {
                leaders.remove(&self.id);
            }
        }
    }
}

/// Says whether the signal was sent.
fn send(kill: fn(Pid, Signal) -> rustix::io::Result<()>, id: ProcessId, signal: Signal) -> bool {
    let send = move || kill(id.pid(), signal).is_ok();
    #[cfg(target_os = "linux")]
    let send = || crate::unconfined::run(send);
    send()
}

/// Kills `id` if it is our unreaped child, with any group that it leads. Reaps it if it is dead.
pub(crate) fn kill_child(id: ProcessId) {
    let mut leaders = leaders();
    if is_child(id) {
        // Failure is harmless: it may lead no group, or now belong to another user.
        send(kill_process_group, id, Signal::KILL);
        send(kill_process, id, Signal::KILL);
    }
    if reap(id) {
        leaders.remove(&id);
    }
}

/// Reaps the dead children that no [`Leader`] holds and that `unclaimed` accepts.
#[cfg(target_os = "linux")]
pub(crate) fn reap_where(children: Vec<ProcessId>, unclaimed: impl Fn(ProcessId) -> bool) {
    let leaders = leaders();
    for id in children.into_iter().filter(|id| !leaders.contains_key(id) && unclaimed(*id)) {
        reap(id);
    }
}

/// The shells that have not been reaped.
#[cfg(not(target_os = "linux"))]
pub(crate) fn unreaped_leaders() -> Vec<ProcessId> {
    leaders().keys().copied().collect()
}

/// Whether this process has any child, dead or alive.
pub(crate) fn any_left() -> bool {
    peek(WaitId::All).is_ok()
}

fn leaders() -> MutexGuard<'static, Leaders> {
    LEADERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_child(id: ProcessId) -> bool {
    peek(WaitId::Pid(id.pid())).is_ok()
}

fn peek(id: WaitId<'_>) -> rustix::io::Result<Option<WaitIdStatus>> {
    waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT)
}

/// Reaps `id` if it is dead, and says whether it is now no child of ours.
fn reap(id: ProcessId) -> bool {
    let _ = waitid(WaitId::Pid(id.pid()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    !is_child(id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_that_kill_reads_as_many_processes_cannot_be_made() {
        for raw in [i32::MIN, -2, -1, 0, 1] {
            assert_eq!(ProcessId::new(raw), None);
        }
        assert_eq!(ProcessId::new(2), Some(ProcessId(2)));
    }

    #[test]
    fn a_reaped_leader_is_never_signalled() {
        let mut command = process::Command::new("sleep");
        command.arg("600");
        let current = Leader::spawn(command).unwrap();
        // Simulates a reaped leader whose pid has been reused by a new command.
        let stale = Leader { id: current.id, identity: Arc::new(()) };
        assert!(!stale.signal(Signal::KILL));
        assert!(stale.end().is_err());
        drop(stale);

        assert!(current.signal(Signal::TERM));
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(current.id.pid()), options)).unwrap();
        assert_eq!(current.end().unwrap(), Some(End::Signalled(Signal::TERM.as_raw())));
        kill_child(current.id);
        assert!(!current.signal(Signal::KILL));
    }
}
