use std::thread;
use std::time::{Duration, Instant};

/// The bound on every wait. Only a failing test reaches it, so it is generous enough for a loaded machine.
const PATIENCE: Duration = Duration::from_secs(45);

/// Waits for a condition, and fails the test if it never holds.
#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "waited in vain until {what}");
}

/// Whether a condition came to hold in time.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        // A long wait polls less often, to leave the cores to what it waits for.
        let pause = start.elapsed() / 20;
        thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
    true
}

/// Runs a future, such as a gRPC call, within the same bound.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await }).unwrap()
}
