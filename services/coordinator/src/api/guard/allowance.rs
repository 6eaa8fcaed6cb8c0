//! How many calls each token may make, and have open.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tonic::Status;

use crate::team::{Caller, Role};

/// How many seconds' worth of calls may come at once.
const BURST_SECONDS: f64 = 5.0;

/// By the token's name.
#[derive(Default)]
pub struct Allowances(Mutex<HashMap<String, Allowance>>);

struct Allowance {
    open: Arc<Semaphore>,
    calls_left: f64,
    counted: Instant,
}

impl Allowances {
    /// The call counts as open until the permit is dropped.
    pub fn open_call(&self, caller: &Caller) -> Result<OwnedSemaphorePermit, Status> {
        // All workers may share a token, and a gateway holds two streams for each job.
        let (max_open, a_second) = match caller.role {
            Role::Client | Role::Forge | Role::Dashboard | Role::Admin => (100, 50.0),
            Role::Worker | Role::Gateway => (20_000, 5000.0),
        };
        let burst = a_second * BURST_SECONDS;
        let now = Instant::now();
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Allowance {
            open: Arc::new(Semaphore::new(max_open)),
            calls_left: burst,
            counted: now,
        };
        let own = all.entry(caller.name.clone()).or_insert_with(new);
        own.calls_left = burst.min(own.calls_left + (now - own.counted).as_secs_f64() * a_second);
        own.counted = now;
        let refuse = |limit: String| {
            Status::resource_exhausted(format!("the token `{}` may {limit}", caller.name))
        };
        if own.calls_left < 1.0 {
            return Err(refuse(format!("make {a_second} calls a second")));
        }
        own.calls_left -= 1.0;
        own.open
            .clone()
            .try_acquire_owned()
            .map_err(|_| refuse(format!("have {max_open} calls open")))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn client(name: &str) -> Caller {
        Caller { name: name.to_owned(), role: Role::Client, repositories: Vec::new() }
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_cut_off_for_its_own_token_alone_and_time_refills_it() {
        let allowances = Allowances::default();
        let ada = client("ada");
        let admitted = || (0..1000).filter(|_| allowances.open_call(&ada).is_ok()).count();
        assert_eq!(admitted(), 250);
        assert!(allowances.open_call(&client("bob")).is_ok());
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!(admitted(), 50);
    }

    #[tokio::test]
    async fn a_call_that_ends_makes_room_for_another() {
        let allowances = Allowances::default();
        let ada = client("ada");
        let mut open: Vec<_> = (0..100).map(|_| allowances.open_call(&ada).unwrap()).collect();
        assert!(allowances.open_call(&ada).unwrap_err().message().contains("100 calls open"));
        open.pop();
        assert!(allowances.open_call(&ada).is_ok());
    }
}
