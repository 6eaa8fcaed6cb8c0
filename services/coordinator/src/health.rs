//! The coordinator's checks of its own health. A worker that falls silent is replaced by its lease, not here.

use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::Home;
use crate::driver::Passes;
use crate::launcher::{Launcher, Source};

const LEAST_FREE_BYTES: u64 = 1 << 30;
const LIMIT: Duration = Duration::from_secs(10);

/// Returns each unhealthy component, with a description of its problem.
pub async fn check(
    home: &Home,
    launcher: &Launcher,
    passes: &Passes,
) -> Vec<(&'static str, String)> {
    crate::reserve::adjust(home);
    let disk =
        withy_git::free_bytes(home.path()).filter(|free| *free < LEAST_FREE_BYTES).map(|free| {
            format!(
                "the disk of {} has {} MiB free: `withy gc` frees worktrees and old runs",
                home.path().display(),
                free >> 20
            )
        });
    let providers = passes.outages().into_iter().map(|(provider, status)| {
        ("provider", Some(format!("the last call to `{provider}` failed with HTTP {status}: check its key, its limits and its status")))
    });
    let found = [
        ("workers", workers(launcher).await),
        ("gateway", gateway(&passes.gateway_url).await),
        ("disk", disk),
    ];
    found
        .into_iter()
        .chain(providers)
        .filter_map(|(subject, text)| Some((subject, text?)))
        .collect()
}

async fn workers(launcher: &Launcher) -> Option<String> {
    match &launcher.source {
        Source::Processes(processes) => {
            let mut command = tokio::process::Command::new(&processes.program);
            let tried = timeout(LIMIT, command.arg("--version").kill_on_drop(true).output()).await;
            let works = matches!(tried, Ok(Ok(output)) if output.status.success());
            (!works).then(|| {
                format!(
                    "{} can't be started as a worker: start the coordinator again from a withy \
                binary that exists",
                    processes.program.display()
                )
            })
        }
        Source::Pool(pool) => pool
            .is_empty()
            .then(|| "no worker is connected: start one, and look at its log".to_owned()),
        // Nothing to check: a Job is made only for a lease, and the run pauses if that fails.
        Source::Cluster(_) => None,
    }
}

async fn gateway(url: &str) -> Option<String> {
    let connected = timeout(LIMIT, TcpStream::connect(url.trim_start_matches("http://"))).await;
    (!matches!(connected, Ok(Ok(_))))
        .then(|| format!("the gateway does not answer at {url}: start it, and look at its log"))
}
