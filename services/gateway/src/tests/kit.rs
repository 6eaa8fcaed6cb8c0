//! A gateway, its coordinator and a provider, all controlled by the test.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Status};
use withy_proto::v1;
use withy_proto::v1::admission::Answer;
use withy_proto::v1::gate_server::{Gate, GateServer};

pub const TOKEN: &str = "job-token";
pub const KEY: &str = "sk-real-0123456789";
pub const MESSAGES: &str = "/p/v1/messages";
/// 40 bytes, and so an estimate of 10 tokens.
pub const BODY: &str = r#"{"model": "m",  "stream": true, "x": 10}"#;
pub const START: &str = "data: {\"type\":\"message_start\",\"message\":{\"usage\":{\"input_tokens\":7,\"cache_read_input_tokens\":30}}}\n\n";
pub const WORDS: &str =
    "data: {\"type\":\"content_block_delta\",\"delta\":{\"text\":\"twelve bytes\"}}\n\n";
pub const END: &str = "data: {\"type\":\"message_delta\",\"usage\":{\"output_tokens\":50}}\n\ndata: {\"type\":\"message_stop\"}\n\n";

type Reply<T> = Result<tonic::Response<T>, Status>;

/// The stand-in for the coordinator.
pub struct Desk {
    pass: v1::Pass,
    pub lease: CancellationToken,
    /// What to answer in place of admitting a call.
    pub objection: Mutex<Option<Answer>>,
    /// Each admission takes one permit.
    pub admissions: Semaphore,
    calls: AtomicU64,
    asked: mpsc::Sender<v1::AdmitRequest>,
    settled: mpsc::Sender<v1::Settlement>,
}

#[tonic::async_trait]
impl Gate for Desk {
    type IdentifyStream = BoxStream<'static, Result<v1::Pass, Status>>;

    async fn identify(&self, token: Request<v1::Token>) -> Reply<Self::IdentifyStream> {
        self.check(&token.get_ref().secret)?;
        let lease = stream::iter([Ok(self.pass.clone())]).chain(stream::pending());
        Ok(lease.take_until(self.lease.clone().cancelled_owned()).boxed().into())
    }

    async fn admit(&self, request: Request<v1::AdmitRequest>) -> Reply<v1::Admission> {
        self.check(&request.get_ref().token)?;
        self.asked.try_send(request.into_inner()).unwrap();
        self.admissions.acquire().await.unwrap().forget();
        let call = Answer::Call(self.calls.fetch_add(1, Ordering::Relaxed));
        Ok(v1::Admission { answer: self.objection.lock().unwrap().take().or(Some(call)) }.into())
    }

    async fn settle(&self, settlement: Request<v1::Settlement>) -> Reply<v1::Recorded> {
        self.settled.try_send(settlement.into_inner()).unwrap();
        Ok(v1::Recorded {}.into())
    }

    async fn record_connection(&self, _: Request<v1::Token>) -> Reply<v1::Recorded> {
        Ok(v1::Recorded {}.into())
    }

    async fn record_refusal(&self, _: Request<v1::Refusal>) -> Reply<v1::Recorded> {
        Ok(v1::Recorded {}.into())
    }
}

impl Desk {
    fn check(&self, token: &str) -> Result<(), Status> {
        let is_good = token == TOKEN && !self.lease.is_cancelled();
        if is_good { Ok(()) } else { Err(Status::unauthenticated("no such lease")) }
    }
}

/// A request that has reached the provider and waits for the test's answer.
pub struct Arrival {
    pub head: Parts,
    pub body: Bytes,
    answer: oneshot::Sender<Response>,
}

impl Arrival {
    pub fn answer(self, status: u16, headers: &[(&str, &str)], body: impl Into<Body>) {
        let response = Response::builder().status(status);
        let response =
            headers.iter().fold(response, |so_far, (name, value)| so_far.header(*name, *value));
        self.answer.send(response.body(body.into()).unwrap()).unwrap();
    }

    pub fn reply(self) {
        self.answer(200, &[], [START, WORDS, END].concat());
    }

    /// Begins a stream, which goes on with what is sent and ends when the sender is dropped.
    pub fn begin(self, first: &'static str) -> mpsc::Sender<io::Result<&'static str>> {
        let (more, pieces) = mpsc::channel(8);
        more.try_send(Ok(first)).unwrap();
        self.answer(200, &[], Body::from_stream(ReceiverStream::new(pieces)));
        more
    }
}

pub struct World {
    pub url: String,
    pub desk: Arc<Desk>,
    pub arrivals: mpsc::Receiver<Arrival>,
    pub asked: mpsc::Receiver<v1::AdmitRequest>,
    pub settled: mpsc::Receiver<v1::Settlement>,
    pub gateway: AbortHandle,
    pub client: reqwest::Client,
    tasks: JoinSet<()>,
}

/// A call that is under way.
pub type Pending = oneshot::Receiver<reqwest::Response>;

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

impl World {
    pub async fn start() -> World {
        World::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut v1::Upstream)) -> World {
        World::with_pass(|pass| change(pass.providers.get_mut("p").unwrap())).await
    }

    /// The pass begins with one provider, `p`, which speaks Messages.
    pub async fn with_pass(change: impl FnOnce(&mut v1::Pass)) -> World {
        let mut tasks = JoinSet::new();
        let (arrive, arrivals) = mpsc::channel(64);
        let provider = axum::Router::new().fallback(move |head: Parts, body: Bytes| async move {
            // The gateway asks for the model's context window, which this server does not report.
            if head.method != axum::http::Method::POST {
                return Response::builder().status(404).body(Body::empty()).unwrap();
            }
            let (answer, answered) = oneshot::channel();
            assert!(arrive.send(Arrival { head, body, answer }).await.is_ok());
            answered.await.unwrap_or_default()
        });
        let (listener, base_url) = listen().await;
        tasks.spawn(async { axum::serve(listener, provider).await.unwrap() });

        let upstream = v1::Upstream {
            api: "anthropic".into(),
            base_url,
            key: Some(KEY.into()),
            key_env: "P_KEY".into(),
            concurrency: 8,
            retries: 2,
            ..Default::default()
        };
        let mut pass =
            v1::Pass { providers: [("p".into(), upstream)].into(), ..Default::default() };
        change(&mut pass);
        let ((ask, asked), (settle, settled)) = (mpsc::channel(64), mpsc::channel(64));
        let desk = Arc::new(Desk {
            pass,
            lease: CancellationToken::new(),
            objection: Mutex::default(),
            admissions: Semaphore::new(64),
            calls: AtomicU64::new(0),
            asked: ask,
            settled: settle,
        });
        let (listener, gate_url) = listen().await;
        let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
        let gate =
            Server::builder().serve_with_incoming(GateServer::from_arc(desk.clone()), incoming);
        tasks.spawn(async { gate.await.unwrap() });

        let channel = Endpoint::from_shared(gate_url).unwrap().connect_lazy();
        let (listener, url) = listen().await;
        let gateway = tasks.spawn(async {
            crate::serve(
                listener,
                withy_proto::without_token(channel),
                None,
                std::future::pending(),
            )
            .await
            .unwrap()
        });
        let client = withy_model::client_builder().tls_certs_only([]).build().unwrap();
        World { url, desk, arrivals, asked, settled, gateway, client, tasks }
    }

    pub fn post(&self, path: &str) -> reqwest::RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).header("x-api-key", TOKEN).body(BODY)
    }

    /// Sends a request in the background. Dropping the result hangs up.
    pub fn send(&mut self, request: reqwest::RequestBuilder) -> Pending {
        let (mut done, pending) = oneshot::channel();
        self.tasks.spawn(async move {
            tokio::select! {
                response = request.send() => drop(done.send(response.unwrap())),
                () = done.closed() => {}
            }
        });
        pending
    }

    pub fn call(&mut self) -> Pending {
        self.send(self.post(MESSAGES))
    }

    pub async fn arrival(&mut self) -> Arrival {
        self.arrivals.recv().await.unwrap()
    }

    /// The input and output of the next settlement.
    pub async fn charge(&mut self) -> Option<(u64, u64)> {
        self.settled.recv().await.unwrap().tokens.map(|tokens| (tokens.input, tokens.output))
    }
}
