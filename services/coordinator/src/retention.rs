//! Frees a server's old runs automatically. A run stays if it is paused, or has work that exists nowhere else.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, SystemTime};

use withy_git::ObjectId;
use withy_proto::v1;
use withy_run::RunId;

use crate::runs::{Runs, RunsError};
use crate::series::AllSeries;
use crate::store::Store;
use crate::wire::view::millis;

const LONGEST_PAUSE: Duration = Duration::from_hours(1);

const MAX_BASES: usize = 100;

/// Frees old runs periodically. It never returns.
pub async fn keep_freeing(runs: &Runs, series: &AllSeries, keep: Duration) {
    loop {
        tokio::time::sleep(keep.min(LONGEST_PAUSE)).await;
        let before = millis(SystemTime::now()).saturating_sub(keep.as_millis() as u64);
        // The series and the runs that a later run, which is being kept, still depends on.
        let mut needed = HashSet::new();
        // By repository, the latest commits that people have started new work from.
        let mut bases = HashMap::<String, Vec<ObjectId>>::new();
        for id in runs.list(None).await.unwrap_or_default() {
            let Ok(summary) = runs.listed(&id).await else { continue };
            let Some(run) = &summary.run else { continue };
            let own = run.round.as_ref().map(|it| &it.loop_id).or(run.contest.as_ref());
            let is_due = run.stopped_ms.is_some_and(|it| it < before)
                && !needed.contains(own.unwrap_or(&run.id));
            let bases = bases.entry(run.repository.clone()).or_default();
            let freed = if is_due { free(runs, series, &id, run, bases).await } else { Ok(false) };
            let is_new = run.earlier.is_none() && bases.len() < MAX_BASES;
            bases.extend(run.base.parse().ok().filter(|base| is_new && !bases.contains(base)));
            match freed {
                Ok(true) => {
                    tracing::info!(run = %id, "an old run was freed");
                    continue;
                }
                Ok(false) => {}
                Err(error) => tracing::warn!(run = %id, %error, "an old run could not be freed"),
            }
            needed.extend(
                own.cloned().into_iter().chain(run.earlier.as_ref().map(|it| it.run.clone())),
            );
        }
    }
}

async fn free(
    runs: &Runs,
    series: &AllSeries,
    id: &RunId,
    listed: &v1::Run,
    later_bases: &[ObjectId],
) -> Result<bool, RunsError> {
    if series.describe(listed.clone()).await?.series_status.is_some() {
        return Ok(false);
    }
    let (spec, head, is_pushed) = {
        let run = runs.get(id).await?;
        let run = run.read().await;
        if !run.status.has_ended() || run.has_unlanded_work() {
            return Ok(false);
        }
        (
            run.spec.clone(),
            run.train.head().clone(),
            run.published.as_ref() == Some(run.train.head()),
        )
    };

    if head != spec.base && !is_pushed {
        let bare = Store::new(&runs.home, spec).bare;
        if !bare.is_reached(&head, later_bases).await? {
            return Ok(false);
        }
    }
    series.remove_run(id).await.map(|()| true)
}
