//! A batch of ended spans, and its two OTLP encodings.

use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use prost::Message;

use crate::{SpanId, TelemetryError, TraceId, names, value};

/// The instrumentation scope of every span.
pub(crate) const SCOPE: &str = "withy";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A batch of ended spans, from any number of services.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spans {
    pub(crate) records: Vec<Record>,
}

/// A span with its service. OTLP nests the two, but a flat list is easier to cut and to join.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub resource: Arc<Resource>,
    pub span: otlp::Span,
}

impl Spans {
    /// Reads what [`Spans::encode`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Spans, TelemetryError> {
        let request = ExportTraceServiceRequest::decode(bytes)
            .map_err(|error| TelemetryError::Decode(error.to_string()))?;
        Spans::from_request(request)
    }

    /// The batch as OTLP protobuf.
    pub fn encode(&self) -> Vec<u8> {
        self.to_request().encode_to_vec()
    }

    /// The batch as OTLP JSON, on one line.
    pub fn to_json(&self) -> String {
        let json = serde_json::to_string(&self.to_request()).expect("OTLP's keys are all strings");
        // Some readers mistake an empty id for a parent. Quotes inside strings are escaped, so this matches only the field.
        json.replace(r#""parentSpanId":"","#, "")
    }

    pub fn extend(&mut self, more: Spans) {
        self.records.extend(more.records);
    }

    /// Replaces every text in the spans' names, attributes, events and statuses.
    pub fn rewrite_text(&mut self, rewrite: &impl Fn(&str) -> String) {
        for Record { span, .. } in &mut self.records {
            let mut texts = vec![&mut span.name];
            texts.extend(span.status.iter_mut().map(|status| &mut status.message));
            let mut attributes: Vec<_> = span.attributes.iter_mut().collect();
            for event in &mut span.events {
                texts.push(&mut event.name);
                attributes.extend(&mut event.attributes);
            }
            let mut values: Vec<&mut AnyValue> =
                attributes.into_iter().flat_map(|attribute| &mut attribute.value).collect();
            while let Some(value) = values.pop() {
                match &mut value.value {
                    Some(any_value::Value::StringValue(text)) => texts.push(text),
                    Some(any_value::Value::ArrayValue(array)) => values.extend(&mut array.values),
                    Some(any_value::Value::KvlistValue(list)) => {
                        values.extend(list.values.iter_mut().flat_map(|pair| &mut pair.value));
                    }
                    _ => {}
                }
            }
            texts.into_iter().for_each(|text| *text = rewrite(text));
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    pub(crate) fn of_service(service: &str, spans: impl IntoIterator<Item = otlp::Span>) -> Spans {
        let mut resource = Resource::default();
        value::set(&mut resource.attributes, names::SERVICE_NAME, service);
        value::set(&mut resource.attributes, names::SERVICE_VERSION, VERSION);
        let resource = Arc::new(resource);
        let records = spans.into_iter().map(|span| Record { resource: resource.clone(), span });
        Spans { records: records.collect() }
    }

    pub(crate) fn from_json(json: &[u8]) -> Result<Spans, TelemetryError> {
        let request = serde_json::from_slice(json)
            .map_err(|error| TelemetryError::Decode(error.to_string()))?;
        Spans::from_request(request)
    }

    pub(crate) fn from_request(
        request: ExportTraceServiceRequest,
    ) -> Result<Spans, TelemetryError> {
        let mut records = Vec::new();
        for group in request.resource_spans {
            let resource = Arc::new(group.resource.unwrap_or_default());
            for span in group.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                // A collector refuses a whole batch for one bad id, so none is let in.
                check_ids(&span)?;
                records.push(Record { resource: resource.clone(), span });
            }
        }
        Ok(Spans { records })
    }

    pub(crate) fn to_request(&self) -> ExportTraceServiceRequest {
        let mut groups: Vec<(&Resource, Vec<otlp::Span>)> = Vec::new();
        for Record { resource, span } in &self.records {
            match groups.iter_mut().find(|(known, _)| *known == resource.as_ref()) {
                Some((_, spans)) => spans.push(span.clone()),
                None => groups.push((resource, vec![span.clone()])),
            }
        }
        let groups = groups.into_iter().map(|(resource, spans)| resource_spans(resource, spans));
        ExportTraceServiceRequest { resource_spans: groups.collect() }
    }
}

pub(crate) fn service_name(resource: &Resource) -> String {
    let name = resource.attributes.iter().find(|attribute| attribute.key == names::SERVICE_NAME);
    name.map(value::display).unwrap_or_default()
}

fn check_ids(span: &otlp::Span) -> Result<(), TelemetryError> {
    TraceId::from_bytes(&span.trace_id).ok_or(TelemetryError::TraceId)?;
    SpanId::from_bytes(&span.span_id).ok_or(TelemetryError::SpanId)?;
    if !span.parent_span_id.is_empty() {
        SpanId::from_bytes(&span.parent_span_id).ok_or(TelemetryError::SpanId)?;
    }
    Ok(())
}

fn resource_spans(resource: &Resource, spans: Vec<otlp::Span>) -> otlp::ResourceSpans {
    let scope = InstrumentationScope {
        name: SCOPE.to_owned(),
        version: VERSION.to_owned(),
        ..InstrumentationScope::default()
    };
    otlp::ResourceSpans {
        resource: Some(resource.clone()),
        scope_spans: vec![otlp::ScopeSpans { scope: Some(scope), spans, ..Default::default() }],
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::FinishedSpan;
    use crate::samples::{batch, caller, finished};

    #[test]
    fn json_is_otlp_json() {
        let root = FinishedSpan {
            context: caller(),
            parent: None,
            attributes: vec![
                (names::INPUT_TOKENS, u64::MAX.into()),
                (names::TASK_IDS, vec!["api".to_owned()].into()),
            ],
            error_type: Some("check_failed"),
            ..finished(names::INVOKE_WORKFLOW, 7)
        };
        let json = Spans::from_finished(names::COORDINATOR, vec![root]).to_json();
        let json: serde_json::Value = serde_json::from_str(&json).unwrap();
        let group = &json["resourceSpans"][0];
        assert_eq!(
            group["resource"]["attributes"][0],
            json!({"key": "service.name", "value": {"stringValue": "withy-coordinator"}})
        );
        assert_eq!(
            group["scopeSpans"][0]["spans"],
            json!([{
                "traceId": "4bf92f3577b34da6a3ce929d0e0e4736", "spanId": "00f067aa0ba902b7",
                "traceState": "", "flags": 1, "name": "invoke_workflow", "kind": 1,
                "startTimeUnixNano": "7000000000", "endTimeUnixNano": "8000000000",
                "attributes": [
                    {"key": "gen_ai.operation.name", "value": {"stringValue": "invoke_workflow"}},
                    {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "9223372036854775807"}},
                    {"key": "withy.task.ids", "value": {"arrayValue": {"values": [{"stringValue": "api"}]}}},
                    {"key": "error.type", "value": {"stringValue": "check_failed"}},
                ],
                "droppedAttributesCount": 0, "events": [], "droppedEventsCount": 0,
                "links": [], "droppedLinksCount": 0, "status": {"message": "", "code": 2},
            }])
        );
        assert_eq!(Spans::default().to_json(), r#"{"resourceSpans":[]}"#);
    }

    #[test]
    fn both_encodings_read_back_whole() {
        let attributes = vec![
            (names::TOOL_RESULT, "\"parentSpanId\":\"\",\n\0é".into()),
            (names::TASK_IDS, Vec::new().into()),
            (names::OUTCOME, "".into()),
        ];
        let root = FinishedSpan { parent: None, attributes, ..finished(names::CHECK, 9) };
        let mut spans = batch(0..3);
        spans.extend(Spans::from_finished(names::WORKER, vec![root]));
        assert_eq!(Spans::decode(&spans.encode()).unwrap(), spans);
        assert_eq!(Spans::from_json(spans.to_json().as_bytes()).unwrap(), spans);
    }

    #[test]
    fn a_service_is_named_once_however_many_batches_it_sent() {
        let mut spans = batch([0]);
        spans.extend(Spans::from_finished(names::WORKER, vec![finished(names::SETUP, 1)]));
        spans.extend(batch([2]));
        assert_eq!(spans.to_request().resource_spans.len(), 2);
    }

    #[test]
    fn a_span_with_a_bad_id_is_refused() {
        let mut spans = batch([0]);
        spans.records[0].span.span_id.pop();
        assert!(matches!(Spans::decode(&spans.encode()), Err(TelemetryError::SpanId)));
    }

    #[test]
    fn damaged_bytes_are_refused_or_give_spans_that_can_be_shown() {
        let mut random = fastrand::Rng::with_seed(1);
        let whole = batch(0..2).encode();
        for _ in 0..1000 {
            let mut bytes = whole.clone();
            bytes[random.usize(..whole.len())] = random.u8(..);
            if let Ok(spans) = Spans::decode(&bytes) {
                assert!(spans.rows().iter().all(|row| row.start <= row.end));
                assert!(spans.to_json().starts_with(r#"{"resourceSpans":["#));
            }
        }
    }
}
