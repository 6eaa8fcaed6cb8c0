//! Health, and figures across runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tonic::Status;
use withy_proto::v1;
use withy_run::words;

use super::call::Call;
use crate::machine::Usage;

const MAX_ALERTS: usize = 20;

/// The alerts from each scheduler's last health check, and when they expire.
#[derive(Default)]
pub struct Health(Mutex<HashMap<String, (SystemTime, Vec<v1::Alert>)>>);

impl Health {
    pub async fn check(
        &self,
        call: &Call<'_>,
        request: v1::CheckHealthRequest,
    ) -> Result<v1::Notices, Status> {
        call.check_admin()?;
        let own = call.runs.check_health().await.into_iter();
        let own = own.map(|(subject, text)| v1::Alert { subject: subject.to_owned(), text });
        let bounded = |alert: v1::Alert| v1::Alert {
            subject: words::one_line(&alert.subject, 20),
            text: words::one_line(&alert.text, 500),
        };
        let alerts = Vec::from_iter(own.chain(request.alerts).take(MAX_ALERTS).map(bounded));
        let until = SystemTime::now() + Duration::from_millis(request.valid_ms);
        let mut reports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reports.insert(request.reporter, (until, alerts.clone()));
        Ok(v1::Notices { alerts, notes: Vec::new() })
    }

    pub fn alerts(&self) -> Vec<v1::Alert> {
        let mut reports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        reports.retain(|_, (until, _)| *until > SystemTime::now());
        let mut all = Vec::from_iter(reports.values().flat_map(|(_, alerts)| alerts).cloned());
        all.sort_by_key(|alert| (alert.subject.clone(), alert.text.clone()));
        all.dedup();
        all
    }
}

pub async fn stats(call: &Call<'_>, request: v1::GetStatsRequest) -> Result<v1::Stats, Status> {
    let since = SystemTime::UNIX_EPOCH + Duration::from_millis(request.since_ms);
    let mut rows = BTreeMap::<_, (v1::StatsRow, Usage)>::new();
    let mut runs = 0;
    for id in call.list(&request.repository).await? {
        // Skip a run that can't be read; `withy runs` reports it.
        let Ok(run) = call.runs.get(&id).await else { continue };
        let run = run.read().await;
        if run.started < since {
            break;
        }
        if run.spec.is_trial {
            continue;
        }
        runs += 1;
        // A task that the supervisor has replaced was paid for too.
        for index in run.tasks.all().filter(|&task| !run.tasks[task].is_helper()) {
            let task = &run.tasks[index];
            let has_landed = task.status.has_succeeded();
            let Some(model) =
                task.planned.model().filter(|_| has_landed || task.status.is_failure())
            else {
                continue;
            };
            let mut model = model.describe();
            model.extend(run.stronger_model(index).map(|it| format!(", then {}", it.describe())));
            let (row, usage) =
                rows.entry((task.planned.agent.clone().unwrap_or_default(), model)).or_default();
            row.tasks += 1;
            row.landed += u32::from(has_landed);
            row.first_try += u32::from(has_landed && task.all_repairs == 0 && task.retries == 0);
            row.repairs += task.all_repairs;
            *usage += task.spent;
        }
    }
    let rows = rows.into_iter().map(|((role, model), (row, usage))| v1::StatsRow {
        role,
        model,
        usage: Some(usage.into()),
        ..row
    });
    Ok(v1::Stats { rows: rows.collect(), runs })
}
