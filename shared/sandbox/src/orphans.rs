//! Catches the processes that leave their command's group, as daemons do.

use std::{io, time::Duration};

use tokio::time::{Instant, sleep};

use crate::children;

/// How long to keep trying. A process that is stuck in the kernel, or now another user's, may never die.
const LIMIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

/// The right to end every descendant of this process.
#[derive(Debug)]
pub struct Orphans(());

impl Orphans {
    /// Makes this process a subreaper, which inherits its orphaned descendants. It does nothing except on Linux.
    ///
    /// This holds for the whole process, so only the `main` of a worker or a keeper calls it.
    pub fn adopt() -> io::Result<Orphans> {
        #[cfg(target_os = "linux")]
        rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
        Ok(Orphans(()))
    }

    /// Kills and reaps every descendant of this process, so the caller must be running no child.
    pub async fn end_all(&self) {
        let deadline = Instant::now() + LIMIT;
        // Each death hands that process's children to us, for the next round.
        while children::any_left() && Instant::now() < deadline {
            #[cfg(target_os = "linux")]
            let found = crate::procfs::children();
            #[cfg(not(target_os = "linux"))]
            let found = children::unreaped_leaders();
            found.into_iter().for_each(children::kill_child);
            if children::any_left() {
                sleep(POLL).await;
            }
        }
    }

    /// Reaps every dead child but the commands' shells, so the caller must wait for no other.
    pub(crate) fn reap_all(&self) {
        #[cfg(target_os = "linux")]
        children::reap_where(crate::procfs::children(), |_| true);
    }
}

/// Reaps adopted processes that have died, as init would have.
///
/// To `kill -0` a zombie is alive, so a script that stops a server and waits for it would hang.
pub(crate) fn reap_dead() {
    #[cfg(target_os = "linux")]
    if rustix::process::child_subreaper().is_ok_and(|setting| setting.is_some()) {
        children::reap_where(crate::procfs::children(), crate::procfs::was_adopted);
    }
}
