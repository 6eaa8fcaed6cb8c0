//! Answers clients that free disk space, or whose repository may have moved.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use tonic::Status;
use withy_git::Place;
use withy_proto::v1;

use crate::machine::RunStatus;
use crate::runs::Runs;
use crate::series::AllSeries;
use crate::wire::{required, spec, view};

pub async fn list(runs: &Runs, series: &AllSeries) -> Result<Vec<v1::StoredRun>, Status> {
    let mut listed = Vec::new();
    for id in runs.list(None).await? {
        let folder = runs.home.run_folder(&id);
        let bytes = withy_git::disk_usage(&folder).await;
        let folder = folder.into_os_string().into_vec();
        let mut stored = v1::StoredRun { id: id.to_string(), folder, bytes, ..Default::default() };
        // The client deletes runs based on this answer, so each is read from its records and not from its summary.
        if let Ok(run) = runs.get(&id).await {
            let run = run.read().await;
            stored.run = series.describe(view::outline(&run)).await.ok();
            stored.root_path = run.spec.repository.root.clone().into_os_string().into_vec();
            stored.has_unlanded_work = run.has_unlanded_work();
            stored.is_store_damaged =
                run.status == RunStatus::Paused && runs.check_store(&run).await.is_err();
        }
        listed.push(stored);
    }
    Ok(listed)
}

pub async fn claim(runs: &Runs, request: v1::ClaimRunsRequest) -> Result<(), Status> {
    let path = |bytes| Some(PathBuf::from(OsString::from_vec(bytes))).filter(|it| it.is_absolute());
    let place = Place {
        id: required(spec::repository(&request.repository)?, "repository")?,
        objects: required(path(request.objects_path), "absolute objects_path")?,
        root: required(path(request.root_path), "absolute root_path")?,
    };
    Ok(runs.claim(&place, request.runs.iter().filter_map(|id| id.parse().ok()).collect()).await?)
}
