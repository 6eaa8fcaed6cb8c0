//! Measures time spent working.

use std::time::{Duration, SystemTime};

/// A stopwatch that runs while any of its jobs has a worker.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// The total of the periods that have ended.
    pub ended: Duration,
    pub since: Option<SystemTime>,
    jobs: u32,
}

impl Clock {
    pub(super) fn start(&mut self, at: SystemTime) {
        self.jobs += 1;
        self.since.get_or_insert(at);
    }

    pub(super) fn stop(&mut self, at: SystemTime) {
        self.jobs -= 1;
        if let Some(since) = self.since.take_if(|_| self.jobs == 0) {
            self.ended += at.duration_since(since).unwrap_or_default();
        }
    }
}
