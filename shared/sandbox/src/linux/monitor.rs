//! The process that stays outside a job's sandbox.

use std::{io, net::TcpListener, os::fd::OwnedFd, time::Duration};

use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::sleep,
};

use super::{calls::Leftovers, relay};
use crate::{Orphans, hang_up::hung_up};

/// How long a keeper has to end by itself once its owner has gone. A command may have stopped it.
const GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Monitor {
    pub(super) link: OwnedFd,
    /// Listeners on the job's own loopback.
    pub(super) ports: Vec<TcpListener>,
    pub(super) leftovers: Option<Leftovers>,
    pub(super) orphans: Orphans,
}

impl Monitor {
    /// Serves the job for as long as it has a keeper and an owner, and then kills what is left.
    pub(crate) async fn watch(self, owner: OwnedFd) -> io::Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut duties = JoinSet::new();
        for port in self.ports {
            duties.spawn(relay::serve(port));
        }
        let abandoned = async {
            hung_up(owner).await;
            sleep(GRACE).await;
        };
        tokio::select! {
            () = hung_up(self.link) => {}
            () = abandoned => {}
            _ = terminate.recv() => {}
        }
        self.orphans.end_all().await;
        drop(self.leftovers);
        Ok(())
    }
}
