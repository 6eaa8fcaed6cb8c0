//! The heartbeat of a job's stream, and how long each side bears the other's silence.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{sleep, timeout};

/// The variable that sets the time between two heartbeats, in milliseconds. A coordinator passes it to its workers.
pub const HEARTBEAT_VARIABLE: &str = "WITHY_HEARTBEAT_MS";

const LEASE_BEATS: u32 = 6;

/// Longer than a lease, so that it is the coordinator that decides whenever it can.
const WORKER_BEATS: u32 = 18;

/// The time between two heartbeats.
///
/// Silence is counted in beats that the listener was awake for. So a process that was itself stopped or suspended
/// loses one beat, however long that lasted, and does not blame the other side.
#[derive(Clone, Copy, Debug)]
pub struct Pulse(Duration);

impl Pulse {
    /// Reads the value of [`HEARTBEAT_VARIABLE`], if it is set.
    pub fn from_setting(setting: Option<&str>) -> Result<Self, String> {
        match setting.map(str::parse) {
            None => Ok(Self(Duration::from_secs(5))),
            Some(Ok(millis @ 10..=600_000)) => Ok(Self(Duration::from_millis(millis))),
            Some(_) => Err(format!("{HEARTBEAT_VARIABLE} must be a number from 10 to 600000")),
        }
    }

    pub fn setting(self) -> String {
        self.0.as_millis().to_string()
    }

    /// Calls `send` once a beat, for ever.
    pub async fn beat(self, mut send: impl FnMut()) -> Infallible {
        loop {
            send();
            sleep(self.0).await;
        }
    }

    /// Waits for a worker's next message, or gives how long it was silent for.
    pub async fn hear_worker<F: Future>(self, next: F) -> Result<F::Output, Duration> {
        self.hear(LEASE_BEATS, next).await
    }

    /// Waits for the coordinator's next message, or gives how long it was silent for.
    pub async fn hear_coordinator<F: Future>(self, next: F) -> Result<F::Output, Duration> {
        self.hear(WORKER_BEATS, next).await
    }

    async fn hear<F: Future>(self, beats: u32, next: F) -> Result<F::Output, Duration> {
        let mut next = pin!(next);
        for _ in 0..beats {
            if let Ok(heard) = timeout(self.0, &mut next).await {
                return Ok(heard);
            }
        }
        Err(self.0 * beats)
    }
}
