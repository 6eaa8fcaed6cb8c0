//! The work of agents whose coordinator died before it could record that work.

use crate::Home;
use crate::machine::{Event, Purpose, Run};
use crate::store::Store;

/// Shows each running agent's last snapshot as its work. This is only for display: a resumed job uses the snapshot itself.
pub async fn show(run: &mut Run, home: &Home) {
    let store = Store::new(home, run.spec.clone());
    let mut events = Vec::new();
    for job in run.leases.jobs() {
        let (&Purpose::Attempt(task), Some(snapshot)) = (&job.purpose, &job.snapshot) else {
            continue;
        };
        // Skip repairs: their snapshots may have conflict markers, and the task's earlier work has none.
        if job.leased.is_none()
            || run.tasks[task].is_helper()
            || run.tasks[task].sent_back.is_some()
        {
            continue;
        }
        // A store that can't be read must not hide the run.
        let Ok(files) = store.bare.changes(&job.start, snapshot).await else { continue };
        if !files.is_empty() {
            let report = &run.tasks[task].report;
            if let Ok(work) =
                store.commit_work(run.planned(task), report, &job.start, snapshot, files).await
            {
                events.push(Event::Reported { task, report: report.clone(), work: Some(work) });
            }
        }
    }
    events.iter().for_each(|event| run.apply(event, run.started));
}
