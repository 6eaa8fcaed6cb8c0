//! An OTLP receiver for all three protocols, and the spans that it has been sent.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::http::HeaderMap;
use axum::routing::post;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest as Export, ExportTraceServiceResponse as Exported,
};
use prost::Message;
use serde_json::{Value, json};
use tonic::service::Routes;
use tonic::{Request, Response, Status};

use super::loopback::Loopback;
use super::text::{items, string};

pub struct Collector {
    server: Loopback,
    batches: Batches,
}

/// Every batch as OTLP JSON, however it came.
#[derive(Clone, Default)]
struct Batches(Arc<Mutex<Vec<Value>>>);

pub struct Trace {
    pub spans: Vec<Span>,
    /// Everything that was sent, to search for what must not be there.
    pub raw: String,
}

#[derive(Debug)]
pub struct Span {
    pub name: String,
    pub service: String,
    pub trace: String,
    pub id: String,
    pub parent: String,
    /// Numbers are text here too, since OTLP JSON may spell them either way.
    pub attributes: BTreeMap<String, String>,
}

impl Collector {
    pub(super) fn start() -> Collector {
        let batches = Batches::default();
        let over_http = batches.clone();
        let receive = async move |headers: HeaderMap, body: Bytes| {
            if headers["content-type"] == "application/json" {
                over_http.add(serde_json::from_slice(&body).unwrap());
                "{}"
            } else {
                over_http.add(json!(Export::decode(body).unwrap()));
                ""
            }
        };
        let grpc = Routes::new(TraceServiceServer::new(batches.clone())).into_axum_router();
        Collector { server: Loopback::serve(grpc.route("/v1/traces", post(receive))), batches }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// What has arrived so far.
    pub fn trace(&self) -> Trace {
        Trace::from_otlp(&self.batches.0.lock().unwrap())
    }
}

impl Batches {
    fn add(&self, batch: Value) {
        self.0.lock().unwrap().push(batch);
    }
}

#[tonic::async_trait]
impl TraceService for Batches {
    async fn export(&self, request: Request<Export>) -> Result<Response<Exported>, Status> {
        self.add(json!(request.into_inner()));
        Ok(Response::new(Exported::default()))
    }
}

impl Trace {
    pub fn from_otlp(batches: &[Value]) -> Trace {
        let mut spans = Vec::new();
        for resource in batches.iter().flat_map(|batch| items(&batch["resourceSpans"])) {
            let service = &attributes(&resource["resource"])["service.name"];
            let scopes = items(&resource["scopeSpans"]).iter();
            spans.extend(scopes.flat_map(|scope| items(&scope["spans"])).map(|span| Span {
                name: string(&span["name"]),
                service: service.clone(),
                trace: string(&span["traceId"]),
                id: string(&span["spanId"]),
                parent: string(&span["parentSpanId"]),
                attributes: attributes(span),
            }));
        }
        Trace { spans, raw: json!(batches).to_string() }
    }

    /// The spans whose name begins with this word.
    pub fn named(&self, word: &str) -> Vec<&Span> {
        self.spans.iter().filter(|span| span.name.split(' ').next() == Some(word)).collect()
    }

    pub fn parent(&self, child: &Span) -> Option<&Span> {
        self.spans.iter().find(|span| span.id == child.parent)
    }

    /// Asserts that the run's span is the only one without a parent here, and gives it.
    #[track_caller]
    pub fn root(&self) -> &Span {
        let roots: Vec<_> = self.spans.iter().filter(|span| self.parent(span).is_none()).collect();
        match roots[..] {
            [root] if root.name.starts_with("invoke_workflow") => root,
            _ => panic!("the run should be the only root, but the roots are {roots:#?}"),
        }
    }
}

fn attributes(holder: &Value) -> BTreeMap<String, String> {
    let pair = |attribute: &Value| {
        let value = attribute["value"].as_object().and_then(|typed| typed.values().next());
        (string(&attribute["key"]), value.map(string).unwrap_or_default())
    };
    items(&holder["attributes"]).iter().map(pair).collect()
}
