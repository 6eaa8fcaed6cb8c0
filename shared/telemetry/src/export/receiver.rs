//! A collector on loopback for the tests. It takes all three protocols on one port.

use std::collections::VecDeque;
use std::io::Read;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use flate2::read::GzDecoder;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use prost::Message;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tonic::codec::CompressionEncoding;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status};

use crate::Spans;

/// The certificate of [`Receiver::with_tls`], and its key.
pub const PEM: &str = include_str!("receiver.pem");
const MESSAGE_LIMIT: usize = 4 * 1024 * 1024;

pub struct Receiver {
    pub url: String,
    log: Log,
    _server: JoinSet<()>,
}

#[derive(Clone, Copy)]
pub enum Answer {
    Accept,
    RejectOne,
    Unavailable,
    TooMany,
    Unauthorized,
}

#[derive(Clone)]
pub struct Received {
    pub headers: HeaderMap,
    pub spans: Spans,
}

#[derive(Clone)]
struct Log(watch::Sender<(VecDeque<Answer>, Vec<Received>)>);

impl Receiver {
    /// Gives `answers` in order, and then accepts everything.
    pub fn start(answers: &[Answer]) -> Receiver {
        Receiver::serve("http", Server::builder().accept_http1(true), answers)
    }

    pub fn with_tls() -> Receiver {
        let tls = ServerTlsConfig::new().identity(Identity::from_pem(PEM, PEM));
        Receiver::serve("https", Server::builder().tls_config(tls).unwrap(), &[])
    }

    pub fn requests(&self) -> Vec<Received> {
        self.log.0.borrow().1.clone()
    }

    pub fn spans(&self) -> Spans {
        let records = self.requests().into_iter().flat_map(|request| request.spans.records);
        Spans { records: records.collect() }
    }

    pub async fn wait_for_spans(&self, count: usize) {
        let mut log = self.log.0.subscribe();
        let arrived = log.wait_for(|(_, requests)| {
            requests.iter().map(|request| request.spans.len()).sum::<usize>() >= count
        });
        tokio::time::timeout(Duration::from_secs(120), arrived).await.unwrap().unwrap();
    }

    fn serve(scheme: &str, mut server: Server, answers: &[Answer]) -> Receiver {
        let log = Log(watch::Sender::new((answers.iter().copied().collect(), Vec::new())));
        let http = axum::Router::new()
            .route("/v1/traces", post(export_over_http))
            .layer(DefaultBodyLimit::max(MESSAGE_LIMIT))
            .with_state(log.clone());
        let grpc = TraceServiceServer::new(log.clone())
            .max_decoding_message_size(MESSAGE_LIMIT)
            .accept_compressed(CompressionEncoding::Gzip);
        let incoming =
            TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let url = format!("{scheme}://{}", incoming.local_addr().unwrap());
        let router = server.add_routes(Routes::from(http).add_service(grpc));
        let mut tasks = JoinSet::new();
        tasks.spawn(async { router.serve_with_incoming(incoming).await.unwrap() });
        Receiver { url, log, _server: tasks }
    }
}

impl Log {
    fn record(&self, headers: HeaderMap, spans: Spans) -> Answer {
        let mut answer = None;
        self.0.send_modify(|(answers, requests)| {
            requests.push(Received { headers, spans });
            answer = answers.pop_front();
        });
        answer.unwrap_or(Answer::Accept)
    }
}

#[tonic::async_trait]
impl TraceService for Log {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let (metadata, _, request) = request.into_parts();
        match self.record(metadata.into_headers(), Spans::from_request(request).unwrap()) {
            Answer::Accept => Ok(Response::new(ExportTraceServiceResponse::default())),
            Answer::RejectOne => Ok(Response::new(one_rejected())),
            Answer::Unavailable => Err(Status::unavailable("")),
            Answer::TooMany => Err(Status::resource_exhausted("")),
            Answer::Unauthorized => Err(Status::unauthenticated("bad key: canary")),
        }
    }
}

async fn export_over_http(
    State(log): State<Log>,
    headers: HeaderMap,
    sent: Bytes,
) -> (StatusCode, Vec<u8>) {
    let mut body = sent.to_vec();
    if headers.contains_key("content-encoding") {
        body.clear();
        GzDecoder::new(&*sent).read_to_end(&mut body).unwrap();
    }
    let json = headers["content-type"] == "application/json";
    let spans = if json { Spans::from_json(&body) } else { Spans::decode(&body) };
    match log.record(headers, spans.unwrap()) {
        Answer::Accept => (StatusCode::OK, Vec::new()),
        Answer::RejectOne if json => {
            (StatusCode::OK, r#"{"partialSuccess":{"rejectedSpans":"1"}}"#.into())
        }
        Answer::RejectOne => (StatusCode::OK, one_rejected().encode_to_vec()),
        Answer::Unavailable => (StatusCode::SERVICE_UNAVAILABLE, Vec::new()),
        Answer::TooMany => (StatusCode::TOO_MANY_REQUESTS, Vec::new()),
        Answer::Unauthorized => (StatusCode::UNAUTHORIZED, "bad key: canary".into()),
    }
}

fn one_rejected() -> ExportTraceServiceResponse {
    let partial = ExportTracePartialSuccess { rejected_spans: 1, ..Default::default() };
    ExportTraceServiceResponse { partial_success: Some(partial) }
}
