//! Builds the base once, and starts checks and tasks from the result.

mod for_checks;
mod for_tasks;
mod needs;
mod warm_up;

use std::cmp::Reverse;

use withy_git::Pool;
use withy_sandbox::Seed;

pub use self::for_checks::{Progress, visit_base, visit_check};
pub use self::for_tasks::visit_task;
pub use self::needs::Needs;
pub use self::warm_up::build_once;

/// The check slots whose seeds a job may copy.
#[derive(Clone)]
pub struct Lenders {
    pub pool: Pool,
    /// The boot id, plus the run on a server. A job may copy only from slots that have the same tenant.
    pub tenant: String,
}

impl Lenders {
    /// Newest first.
    fn seeds(&self) -> Vec<Seed> {
        let slots = self.pool.check_slots_of(&self.tenant);
        let mut seeds = Vec::from_iter(slots.iter().map(|slot| Seed::of(slot)));
        seeds.sort_by_key(|seed| Reverse(seed.filled_at()));
        seeds
    }

    /// Whether `seed` is unchanged. Another run or `withy gc` may empty a slot while its seed is copied.
    fn still_have(&self, seed: &Seed) -> bool {
        self.seeds().contains(seed)
    }
}
