//! The jobs that wait for a worker, for an operator to see.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Instant;

use withy_proto::v1::FleetJob;

type Place = (FleetJob, Instant);

#[derive(Default)]
pub struct Queue(Mutex<Vec<Weak<Place>>>);

impl Queue {
    /// The job is listed for as long as the returned value is kept.
    pub(super) fn join(&self, job: FleetJob) -> Arc<Place> {
        let place = Arc::new((job, Instant::now()));
        let mut places = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        places.retain(|it| it.strong_count() > 0);
        places.push(Arc::downgrade(&place));
        place
    }

    /// Oldest first.
    pub fn jobs(&self) -> Vec<FleetJob> {
        let places = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let shown = |place: Arc<Place>| FleetJob {
            seconds: place.1.elapsed().as_secs(),
            ..place.0.clone()
        };
        places.iter().filter_map(Weak::upgrade).map(shown).collect()
    }
}
