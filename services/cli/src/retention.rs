//! How long ended runs are kept, and the automatic cleanup of a repository's old runs and refs.

use std::fs::{self, File};
use std::time::Duration;

use withy_checkout::Repository;
use withy_checkout::gc::Sweep;

use crate::client::Client;
use crate::terminal;

const VARIABLE: &str = "WITHY_KEEP";
const USUAL: Duration = Duration::from_hours(30 * 24);
const LONGEST_PAUSE: Duration = Duration::from_hours(24);

/// The retention period, or `None` to keep everything forever.
pub fn keep() -> Result<Option<Duration>, String> {
    match std::env::var(VARIABLE).unwrap_or_default().trim() {
        "" => Ok(Some(USUAL)),
        "forever" => Ok(None),
        text => humantime::parse_duration(text)
            .ok()
            .filter(|it| !it.is_zero())
            .map(Some)
            .ok_or(format!("{VARIABLE} is not a duration: give one such as 30d, or `forever`")),
    }
}

/// Frees old runs, at most once per day or retention period, whichever is shorter. The first run only starts that clock.
pub async fn after_run(client: &Client, repository: &Repository) {
    let keep = keep().inspect_err(|error| terminal::warn(error));
    let (Ok(Some(keep)), Ok(home)) = (keep, repository.home()) else { return };
    let stamp = home.path().join("swept").join(&repository.id);
    let age = stamp
        .metadata()
        .and_then(|it| it.modified())
        .ok()
        .map(|it| it.elapsed().unwrap_or_default());
    let is_due = age.is_some_and(|age| age > keep.min(LONGEST_PAUSE));
    if is_due || age.is_none() {
        let _ = fs::create_dir_all(stamp.with_file_name("")).and_then(|()| File::create(&stamp));
    }
    let sweep = Sweep {
        client,
        home: &home,
        here: Some(repository),
        older_than: keep,
        frees_unlanded: false,
        is_dry_run: false,
    };
    if is_due && let Err(error) = sweep.old_runs(repository).await {
        terminal::warn(format!("old runs could not be freed: {error}"));
    }
}
