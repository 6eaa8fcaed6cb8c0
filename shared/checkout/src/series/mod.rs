//! This machine's part in a loop, which the coordinator drives: it fetches the rounds, and keeps a copy of the progress.

mod format_1;

use std::fs;
use std::path::PathBuf;

use withy_client::view::Run;
use withy_client::{Client, ClientError, StoredRun};
use withy_git::UserRepository;
use withy_home::Home;
use withy_proto::v1;

use crate::delivery::{self, Delivery};
use crate::error::{Error, Result};
use crate::inputs::LaunchRecord;

/// The series that a run is part of, if there is one. A format 1 loop is migrated first.
pub async fn of(client: &Client, home: &Home, run: &Run) -> Result<Option<v1::Series>> {
    if let Some(series) = client.series(run).await? {
        return Ok(Some(series));
    }
    format_1::adopt(client, home, run).await?;
    Ok(client.series(run).await?)
}

/// Each run of a series that has not been removed, and where its head is.
pub async fn fetch(
    client: &Client,
    git: Option<&UserRepository>,
    series: &v1::Series,
) -> Result<Vec<(Run, Delivery)>> {
    let mut fetched = Vec::new();
    for run in &series.runs {
        let run = match client.run(None, &run.id).await {
            Err(ClientError::NotFound(_)) => continue,
            run => run?,
        };
        let delivery = match git {
            Some(git) => delivery::fetch(client, git, &run).await?,
            None => Delivery::NotFetched,
        };
        fetched.push((run, delivery));
    }
    Ok(fetched)
}

/// Writes the loop's `PROGRESS.md`, and gives its path.
pub fn write_progress(home: &Home, series: &v1::Series) -> Result<PathBuf> {
    let path = folder(home, &series.id).join("PROGRESS.md");
    let written = fs::create_dir_all(folder(home, &series.id))
        .and_then(|()| fs::write(&path, &series.progress));
    written.map_err(Error::file("write", &path))?;
    Ok(path)
}

pub(crate) fn has_round(runs: &[&StoredRun], id: &str) -> bool {
    runs.iter().filter_map(|stored| stored.run.as_ref()?.series_id()).any(|own| own == id)
}

/// Removes the files of each loop that has no round among `kept`.
pub(crate) fn sweep(home: &Home, kept: &[&StoredRun]) {
    for folder in withy_git::folders_in(&folder(home, "")).unwrap_or_default() {
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        if !has_round(kept, &id) {
            let _ = LaunchRecord::remove(home, &id);
            let _ = fs::remove_dir_all(&folder);
        }
    }
}

/// A loop's folder. The id may come from someone else's coordinator, so only its letters and digits are used.
fn folder(home: &Home, id: &str) -> PathBuf {
    home.path().join("loops").join(id.replace(|letter: char| !letter.is_ascii_alphanumeric(), ""))
}
