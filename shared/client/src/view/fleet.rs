//! A server's spend, summed up.

use std::collections::BTreeMap;

use withy_proto::v1::{Fleet, Spend};

pub fn by_person(fleet: &Fleet) -> Vec<(&str, f64)> {
    sums(fleet, |it| &it.token)
}

pub fn by_repository(fleet: &Fleet) -> Vec<(&str, f64)> {
    sums(fleet, |it| if it.repository.is_empty() { "(unknown)" } else { &it.repository })
}

/// The spend summed by `key`, largest first.
fn sums(fleet: &Fleet, key: fn(&Spend) -> &str) -> Vec<(&str, f64)> {
    let mut sums = BTreeMap::<_, f64>::new();
    fleet.spend.iter().for_each(|it| *sums.entry(key(it)).or_default() += it.usd);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|one, other| other.1.total_cmp(&one.1));
    sums
}

/// An explanation, if jobs are queued although a worker is idle.
pub fn why_idle(fleet: &Fleet) -> Option<&'static str> {
    let is_odd = !fleet.queue.is_empty() && fleet.workers.iter().any(|it| it.job.is_none());
    is_odd.then_some(
        "An idle worker is either reserved for other users, or does not match what these jobs need.",
    )
}
