//! The state of each `[[loop]]`: which scheduler holds it, when it last fired, and how its firings have failed.
//!
//! A scheduler has the config and the clone, so it works out when a firing is due, and prepares the loop.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use withy_proto::v1;
use withy_run::words;

use super::AllSeries;
use crate::locks::{Guard, Locks};
use crate::runs::RunsError;
use crate::team::{Caller, Role};
use crate::wire::view::millis;
use crate::wire::{Invalid, required};

const MAX_KEY_BYTES: usize = 400;
const MAX_FAILURE_CHARS: usize = 500;

pub struct Schedules {
    series: Arc<AllSeries>,
    locks: Locks<String>,
    /// The scheduler that holds each schedule, by the schedule's key.
    holders: Mutex<BTreeMap<String, Caller>>,
}

/// A scheduler holds a schedule until this is dropped.
pub struct Hold {
    schedules: Arc<Schedules>,
    key: String,
    _lock: Guard,
}

impl Schedules {
    pub fn new(series: Arc<AllSeries>) -> Self {
        Self { series, locks: Locks::default(), holders: Mutex::default() }
    }

    /// Waits until no other scheduler holds the schedule. `first` is stored if nothing is stored yet.
    pub async fn hold(
        self: &Arc<Self>,
        caller: &Caller,
        first: v1::Schedule,
    ) -> Result<(v1::Schedule, Hold), RunsError> {
        let key = key(caller, required(first.name.as_ref(), "name")?)?;
        let hold = Hold { schedules: self.clone(), _lock: self.locks.lock(&key).await, key };
        self.holders().insert(hold.key.clone(), caller.clone());
        let schedule = self.series.journal.schedule(&hold.key).await?.unwrap_or(first);
        Ok((self.store(&hold.key, schedule).await?, hold))
    }

    /// Waits until no loop of the schedule is running, whoever started or resumed it.
    pub async fn begin_firing(
        &self,
        caller: &Caller,
        name: v1::ScheduleName,
    ) -> Result<v1::Schedule, RunsError> {
        self.series
            .wait_until(|all| all.values().all(|it| it.schedule.as_ref() != Some(&name)))
            .await;
        let key = key(caller, &name)?;
        let fired_ms = Some(millis(SystemTime::now()));
        self.store(&key, v1::Schedule { fired_ms, ..self.load(&key).await? }).await
    }

    pub async fn end_firing(
        &self,
        caller: &Caller,
        request: v1::EndFiringRequest,
    ) -> Result<v1::Schedule, RunsError> {
        let key = key(caller, &required(request.name, "name")?)?;
        let schedule = self.load(&key).await?;
        if request.failure.is_none() && schedule.failure.is_none() {
            return Ok(schedule);
        }
        let failures =
            if request.failure.is_some() { schedule.failures.saturating_add(1) } else { 0 };
        self.store(&key, v1::Schedule { failure: request.failure, failures, ..schedule }).await
    }

    /// Alerts for the failures of schedules that the caller holds. Everybody sees those of an administrator.
    pub async fn alerts(&self, caller: &Caller) -> Vec<v1::Alert> {
        let mut holders = self.holders().clone();
        holders.retain(|_, holder| holder.role == Role::Admin || holder.name == caller.name);
        let mut alerts = Vec::new();
        for key in holders.keys() {
            let Ok(v1::Schedule { name: Some(name), failure: Some(why), failures, .. }) =
                self.load(key).await
            else {
                continue;
            };
            let times =
                if failures > 1 { format!(" {failures} times in a row") } else { String::new() };
            let text = format!("the loop {} failed{times}: {why}", name.name);
            alerts.push(v1::Alert { subject: "schedule".to_owned(), text });
        }
        alerts
    }

    async fn load(&self, key: &str) -> Result<v1::Schedule, RunsError> {
        let schedule = self.series.journal.schedule(key).await?;
        Ok(schedule.ok_or_else(|| Invalid::new("that schedule has never been held"))?)
    }

    async fn store(
        &self,
        key: &str,
        mut schedule: v1::Schedule,
    ) -> Result<v1::Schedule, RunsError> {
        schedule.failure = schedule.failure.map(|why| words::one_line(&why, MAX_FAILURE_CHARS));
        self.series.journal.store_schedule(key, &schedule).await?;
        Ok(schedule)
    }

    fn holders(&self) -> MutexGuard<'_, BTreeMap<String, Caller>> {
        self.holders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.schedules.holders().remove(&self.key);
    }
}

/// On a server, each token has schedules of its own.
fn key(caller: &Caller, name: &v1::ScheduleName) -> Result<String, Invalid> {
    let key = format!("{}/{}/{}", caller.name, name.checkout, name.name);
    (key.len() <= MAX_KEY_BYTES)
        .then_some(key)
        .ok_or_else(|| Invalid::new("the schedule's name is too long"))
}
