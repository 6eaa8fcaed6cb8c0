//! How busy the machine's cores were while something ran.

use std::time::Instant;

/// Linux counts a core's time in hundredths of a second.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Load {
    began: Instant,
    ticks: Option<u64>,
}

impl Load {
    pub fn begin() -> Self {
        Self { began: Instant::now(), ticks: busy_ticks() }
    }

    /// How many copies of the machine's load since `begin` would fit on its cores. It is 1 if that is unknown.
    pub fn room(&self) -> u32 {
        let cores = std::thread::available_parallelism().map_or(1, usize::from) as f64;
        let Some((before, now)) = self.ticks.zip(busy_ticks()) else { return 1 };
        let used = now.saturating_sub(before) as f64
            / TICKS_PER_SECOND
            / self.began.elapsed().as_secs_f64();
        ((cores / used) as u32).max(1)
    }
}

fn busy_ticks() -> Option<u64> {
    let stat = std::fs::read_to_string("/proc/stat").ok()?;
    // The user's time, that of niced processes, and the kernel's.
    stat.split_whitespace().skip(1).take(3).map(|ticks| ticks.parse::<u64>().ok()).sum()
}

/// Whether a descendant of this process has a name that `is_wanted` accepts. `None` except on Linux.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn is_running(is_wanted: fn(&str) -> bool) -> Option<bool> {
    #[cfg(target_os = "linux")]
    return Some(crate::procfs::has_descendant_named(is_wanted));
    #[cfg(not(target_os = "linux"))]
    return None;
}
