//! Gives every task of the server one owner, so that none outlives it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::task::JoinSet;

/// Holds the tasks. Dropping it ends them.
#[derive(Default)]
pub(crate) struct Owner(Arc<Mutex<JoinSet<()>>>);

/// Starts tasks for an `Owner`. It is a weak handle, so a task can hold one without keeping itself alive.
#[derive(Clone)]
pub(crate) struct Tasks(Weak<Mutex<JoinSet<()>>>);

impl Owner {
    pub fn tasks(&self) -> Tasks {
        Tasks(Arc::downgrade(&self.0))
    }
}

impl Tasks {
    /// Starts `task`, or drops it if the owner has gone.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(set) = self.0.upgrade() {
            let mut set = set.lock().unwrap_or_else(PoisonError::into_inner);
            while set.try_join_next().is_some() {}
            set.spawn(task);
        }
    }
}
