//! Makes a coordinator of another build exit, before this build starts or resumes any work.
//!
//! Such a coordinator can show, pause and end its runs for any client. But it would drop the fields of a new run that it does not
//! know, and start workers from a binary that is no longer its own.

use std::time::Duration;

use tokio::time::sleep;
use withy_checkout::paths;
use withy_system::timeout;

use crate::client::greet;
use crate::error::{Error, Result};
use crate::lookup::RunName;
use crate::view::{Run, RunStatus};
use crate::{follow, server};

const LEAVING_LIMIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// `own` is the run that the command is about to resume, and so may pause. Any other running run prevents the takeover.
pub async fn take_over(own: Option<&RunName>) -> Result<()> {
    if server::is_chosen() || !paths::home_path(None).is_ok_and(|path| path.is_dir()) {
        return Ok(());
    }
    let Ok(home) = paths::open_home(None) else { return Ok(()) };
    let Some((client, Some(version))) = greet(&home).await else { return Ok(()) };
    let (runs, _) = client.runs("").await?;
    let own = match own {
        Some(name) => Some(name.find().await?.run),
        None => None,
    };
    // All rounds of a loop are paused together.
    let work = |run: &Run| run.series_id().unwrap_or(&run.id).clone();
    let (own, others): (Vec<_>, Vec<_>) = runs
        .iter()
        .filter(|run| run.overall_status() == RunStatus::Running)
        .partition(|run| own.as_ref().is_some_and(|own| work(own) == work(run)));
    let cause = format!(
        "a coordinator from a different build of withy, {version}, is using {}",
        home.path().display()
    );
    if let Some(run) = others.first() {
        return Err(Error::new(format!("{cause}, and run {} is running there", run.id)).hint(
            format!("`withy pause {0}` and then `withy resume {0}` move it to this build", run.id),
        ));
    }
    for run in own {
        client.pause(run).await?;
        follow::until_stopped(&client, run).await?;
    }
    // The coordinator exits once it has no client. Connecting would keep it alive, so watch its socket file instead.
    drop(client);
    let socket = || std::fs::metadata(home.socket()).and_then(|it| it.modified()).ok();
    let theirs = socket();
    let left = async {
        while socket().is_some() && socket() == theirs {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(LEAVING_LIMIT, left).await.map_err(|_| {
        Error::new(format!("{cause}, and did not exit"))
            .hint("stop the `withy ui`, `withy mcp` or `withy serve coordinator` that keeps it running, then try \
                again")
    })
}
