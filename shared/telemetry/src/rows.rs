//! Spans as plain values, for showing to a person.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use opentelemetry_proto::tonic::trace::v1::status::StatusCode;

use crate::spans::{Record, service_name};
use crate::{SpanId, Spans, value};

/// One line of a waterfall.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanRow {
    pub name: String,
    pub service: String,
    pub span_id: SpanId,
    /// May match no row, if the parent is the caller's span or has not ended.
    pub parent: Option<SpanId>,
    pub start: SystemTime,
    /// Never before `start`.
    pub end: SystemTime,
    pub failed: bool,
    /// A list's items are joined with ", ".
    pub attributes: BTreeMap<String, String>,
}

impl Spans {
    /// The spans in the order that they started.
    pub fn rows(&self) -> Vec<SpanRow> {
        let mut rows: Vec<SpanRow> = self.records.iter().map(row).collect();
        rows.sort_by_key(|row| row.start);
        rows
    }
}

fn row(Record { resource, span }: &Record) -> SpanRow {
    let time = |nanos| UNIX_EPOCH + Duration::from_nanos(nanos);
    let attributes = span.attributes.iter().map(|pair| (pair.key.clone(), value::display(pair)));
    SpanRow {
        name: span.name.clone(),
        service: service_name(resource),
        span_id: SpanId::from_bytes(&span.span_id).expect("a batch holds only valid ids"),
        parent: SpanId::from_bytes(&span.parent_span_id),
        start: time(span.start_time_unix_nano),
        end: time(span.end_time_unix_nano.max(span.start_time_unix_nano)),
        failed: span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error),
        attributes: attributes.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{batch, caller, finished};
    use crate::{FinishedSpan, names};

    #[test]
    fn rows_are_plain_and_in_order_of_start() {
        let check = FinishedSpan {
            end: UNIX_EPOCH,
            attributes: vec![(names::TASK_IDS, vec!["api".to_owned(), "ui".to_owned()].into())],
            error_type: Some("red"),
            ..finished(names::CHECK, 1)
        };
        let mut spans = batch([2]);
        spans.extend(Spans::from_finished(names::WORKER, vec![check]));
        let start = UNIX_EPOCH + Duration::from_secs(1);
        let attributes = [("error.type", "red"), ("withy.task.ids", "api, ui")];
        let first = SpanRow {
            name: "check".to_owned(),
            service: "withy-worker".to_owned(),
            span_id: caller().span_id.child(1),
            parent: Some(caller().span_id),
            start,
            end: start,
            failed: true,
            attributes: attributes.map(|(key, text)| (key.to_owned(), text.to_owned())).into(),
        };
        let rows = spans.rows();
        assert_eq!(rows[0], first);
        assert!(!rows[1].failed);
    }
}
