//! Values that the tests of several modules use.

use std::time::{Duration, UNIX_EPOCH};

use crate::{FinishedSpan, Settings, Spans, TraceParent, names};

pub const CALLER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

pub fn caller() -> TraceParent {
    CALLER.parse().unwrap()
}

/// The caller's `n`th child, which starts at second `n` and lasts for one.
pub fn finished(name: &str, n: u64) -> FinishedSpan {
    let start = UNIX_EPOCH + Duration::from_secs(n);
    FinishedSpan {
        name: name.to_owned(),
        context: TraceParent { span_id: caller().span_id.child(n), ..caller() },
        parent: Some(caller().span_id),
        start,
        end: start + Duration::from_secs(1),
        attributes: vec![(names::TASK_ID, "api".into()), (names::JOB_ID, n.into())],
        error_type: None,
    }
}

pub fn batch(numbers: impl IntoIterator<Item = u64>) -> Spans {
    let spans = numbers.into_iter().map(|n| finished(names::MERGE, n));
    Spans::from_finished(names::COORDINATOR, spans.collect())
}

pub fn read_env(env: &[(&str, &str)]) -> (Settings, Vec<String>) {
    Settings::from_env(|name| {
        env.iter().rfind(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
    })
}

/// The settings of an environment that gives no warning.
pub fn settings(env: &[(&str, &str)]) -> Settings {
    let (settings, warnings) = read_env(env);
    assert_eq!(warnings, [""; 0]);
    settings
}
