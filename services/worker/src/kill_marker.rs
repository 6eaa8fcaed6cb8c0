//! The file by which `withy kill` reaches a worker whose coordinator does not answer.

use std::path::Path;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Resolves once the marker file exists, or never if `marker` is `None`.
pub async fn appears(marker: Option<&Path>) {
    let Some(marker) = marker else { return std::future::pending().await };
    while !marker.exists() {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
