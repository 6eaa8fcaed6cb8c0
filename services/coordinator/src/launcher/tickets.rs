//! The secrets by which a worker that was started for one lease is matched to that lease.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;

use crate::secret;
use crate::wire::job::WorkerStream;

/// The lease that waits for the worker with each ticket.
#[derive(Default)]
pub struct Tickets(Mutex<HashMap<String, oneshot::Sender<WorkerStream>>>);

/// A ticket can be used once, and is revoked when this is dropped.
pub struct Ticket<'a> {
    pub secret: String,
    arrival: oneshot::Receiver<WorkerStream>,
    tickets: &'a Tickets,
}

impl Tickets {
    pub(super) fn issue(&self) -> Result<Ticket<'_>, String> {
        let secret = secret::new()?;
        let (welcome, arrival) = oneshot::channel();
        self.lock().insert(secret.clone(), welcome);
        Ok(Ticket { secret, arrival, tickets: self })
    }

    pub fn is_expected(&self, secret: &str) -> bool {
        self.lock().contains_key(secret)
    }

    /// Hands a stream to the lease that its ticket is for. Says whether there was one.
    pub fn welcome(&self, secret: &str, stream: WorkerStream) -> bool {
        self.lock().remove(secret).is_some_and(|lease| lease.send(stream).is_ok())
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<WorkerStream>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ticket<'_> {
    pub async fn arrival(&mut self) -> WorkerStream {
        (&mut self.arrival).await.expect("the sender goes only with a stream, or with the ticket")
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.tickets.lock().remove(&self.secret);
    }
}
