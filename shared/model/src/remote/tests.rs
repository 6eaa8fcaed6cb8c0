//! The clients against a real HTTP server on loopback.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use axum::response::Response;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;

use crate::wire::Format;
use crate::wire::tests::{FORMATS, saying, sse};
use crate::{Api, CallLimits, Cause, Endpoint, Message, Model, ModelError, Request};

const KEY: &str = "sk-test-0123456789";
const SHORT: Duration = Duration::from_millis(100);
const NEVER: Duration = Duration::MAX;

/// Gives its answers in order and keeps each request's path and headers. With none left, it never answers.
struct Server {
    url: String,
    seen: Arc<Mutex<Vec<(String, HeaderMap)>>>,
    asked: Arc<Notify>,
    _task: JoinSet<()>,
}

impl Server {
    async fn start(answers: impl IntoIterator<Item = Response>) -> Server {
        let answers = Arc::new(Mutex::new(VecDeque::from_iter(answers)));
        let (seen, asked) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Notify::new()));
        let (log, bell) = (seen.clone(), asked.clone());
        let app = axum::Router::new().fallback(
            move |uri: Uri, headers: HeaderMap, _body: String| async move {
                log.lock().unwrap().push((uri.to_string(), headers));
                bell.notify_one();
                let answer = answers.lock().unwrap().pop_front();
                match answer {
                    Some(answer) => answer,
                    None => std::future::pending().await,
                }
            },
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mut task = JoinSet::new();
        task.spawn(async { axum::serve(listener, app).await.unwrap() });
        Server { url, seen, asked, _task: task }
    }

    fn endpoint(&self, api: Api) -> Endpoint {
        Endpoint {
            provider: "p".into(),
            api,
            base_url: self.url.clone(),
            key: Some(KEY.into()),
            key_env: "P_KEY".into(),
            key_command: None,
            headers: Default::default(),
            is_vertex: false,
        }
    }

    fn model(&self, api: Api) -> Model {
        self.limited(api, CallLimits::default())
    }

    fn limited(&self, api: Api, limits: CallLimits) -> Model {
        Model::remote(self.endpoint(api), "m", limits).unwrap()
    }

    fn paths(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(path, _)| path.clone()).collect()
    }
}

fn api(format: Format) -> Api {
    match format {
        Format::Anthropic => Api::Anthropic,
        Format::Responses => Api::OpenAiResponses,
        Format::Chat => Api::OpenAiChat,
    }
}

fn hello(format: Format) -> Response {
    Response::new(sse(&saying(format, "Hello.")).into())
}

fn refuse(status: u16, body: impl ToString) -> Response {
    Response::builder().status(status).body(body.to_string().into()).unwrap()
}

fn then_silence(body: String) -> Response {
    Response::new(Body::from_stream(
        stream::iter([Ok::<_, Infallible>(body)]).chain(stream::pending()),
    ))
}

async fn ask(model: &Model) -> Result<String, ModelError> {
    let request = Request { messages: vec![Message::User("Hi.".into())], ..Request::default() };
    Ok(model.ask(&request).await?.text())
}

#[tokio::test]
async fn each_api_goes_to_its_route_of_the_gateway_with_the_token() {
    let bearer = format!("Bearer {KEY}");
    for (format, path, header, value) in [
        (Format::Anthropic, "/p/v1/messages", "x-api-key", KEY),
        (Format::Responses, "/p/v1/responses", "authorization", &bearer),
        (Format::Chat, "/p/v1/chat/completions", "authorization", &bearer),
    ] {
        let server = Server::start([hello(format)]).await;
        let endpoint = Endpoint::through_gateway(&server.url, KEY, "p", api(format), "P_KEY");
        let model = Model::remote(endpoint, "m", CallLimits::default()).unwrap();
        assert_eq!(ask(&model).await.unwrap(), "Hello.");
        let (seen_path, headers) = server.seen.lock().unwrap().remove(0);
        assert_eq!((seen_path.as_str(), headers[header].to_str().unwrap()), (path, value));
        assert_eq!(headers.contains_key("anthropic-version"), format == Format::Anthropic);
    }
}

#[tokio::test]
async fn an_error_in_the_stream_and_an_early_end_are_retried() {
    let cases = FORMATS.map(|format| async move {
        let mut events = saying(format, "Lost.");
        events.pop();
        let early_end = sse(&events);
        let error = early_end.clone() + &sse(&[json!({"error": {"type": "overloaded_error"}})]);
        let answers = [Response::new(error.into()), Response::new(early_end.into()), hello(format)];
        let server = Server::start(answers).await;
        assert_eq!(ask(&server.model(api(format))).await.unwrap(), "Hello.");
        assert_eq!(server.paths().len(), 3);
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn a_model_is_asked_again_three_times_at_most() {
    let server = Server::start((0..5).map(|_| Response::new(Body::empty()))).await;
    let error = ask(&server.model(Api::Anthropic)).await.unwrap_err();
    assert_eq!((error.cause(), server.paths().len()), (Cause::Passing, 4));
}

#[tokio::test]
async fn a_providers_fault_is_not_laid_at_the_gateways_address() {
    let mut down = refuse(503, "<html><title>Down</title></html>");
    down.headers_mut().insert("retry-after", 3600.into());
    let server = Server::start([down]).await;
    let text = ask(&server.model(Api::Anthropic)).await.unwrap_err().to_string();
    assert!(text.starts_with("p/m failed with HTTP 503: an HTML page titled \"Down\""), "{text}");
    assert!(text.contains("a wait of 1h") && !text.contains("127.0.0.1"), "{text}");
}

#[tokio::test]
async fn the_gateways_own_refusals_are_told_from_the_providers() {
    for (status, word, cause) in [(402, "paused", Cause::Paused), (403, "forbidden", Cause::Setup)]
    {
        let mut answer =
            refuse(status, json!({"error": {"type": "billing_error", "message": "why"}}));
        answer.headers_mut().insert(crate::REFUSAL_HEADER, word.parse().unwrap());
        let server = Server::start([answer]).await;
        let error = ask(&server.model(Api::OpenAi)).await.unwrap_err();
        assert_eq!((error.cause(), &*error.to_string()), (cause, "p/m was not called: why."));
    }
}

#[tokio::test]
async fn no_error_status_is_retried() {
    for (status, code, kind) in [
        (429, "", "passing_fault"),
        (529, "", "passing_fault"),
        (400, "", "bad_request"),
        (401, "", "bad_key"),
        (403, "", "bad_key"),
        (429, "insufficient_quota", "quota"),
        (404, "model_not_found", "unknown_model"),
    ] {
        let server =
            Server::start([refuse(status, json!({"error": {"code": code}})), hello(Format::Chat)])
                .await;
        assert_eq!(ask(&server.model(Api::OpenAi)).await.unwrap_err().kind(), kind);
        assert_eq!(server.paths(), ["/responses"]);
    }
}

#[tokio::test]
async fn an_error_names_the_variable_is_short_and_never_holds_the_key() {
    let echo = format!("\u{1b}[2J{KEY} é ");
    let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>(echo.repeat(100))));
    let endless = Response::builder().status(401).body(endless).unwrap();
    let in_stream = sse(&[json!({"error": {"type": "authentication_error", "message": echo}})]);
    let server = Server::start([endless, Response::new(in_stream.into())]).await;
    for _ in 0..2 {
        let error = ask(&server.model(Api::Anthropic)).await.unwrap_err();
        let text = error.to_string();
        assert!(text.contains("P_KEY") && text.len() < 1000 && !text.contains('\u{1b}'), "{text}");
        assert!(!format!("{error:?}").contains("sk-"), "{text}");
    }
}

#[tokio::test]
async fn a_missing_responses_route_is_remembered_and_uses_no_retry() {
    for status in [404, 405, 501] {
        let server =
            Server::start([refuse(status, ""), hello(Format::Chat), hello(Format::Chat)]).await;
        let model = server.limited(Api::OpenAi, CallLimits { retries: 0, ..CallLimits::default() });
        assert_eq!(ask(&model.clone()).await.unwrap(), "Hello.");
        assert_eq!(ask(&model).await.unwrap(), "Hello.");
        assert_eq!(server.paths(), ["/responses", "/chat/completions", "/chat/completions"]);
    }
}

#[tokio::test]
async fn a_server_with_neither_route_settles_nothing() {
    let server = Server::start([refuse(404, ""), refuse(404, ""), hello(Format::Responses)]).await;
    let model = server.model(Api::OpenAi);
    assert!(ask(&model).await.unwrap_err().to_string().contains("base URL"));
    assert_eq!(ask(&model).await.unwrap(), "Hello.");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let elsewhere = Server::start([hello(Format::Anthropic)]).await;
    let redirect = Response::builder()
        .status(307)
        .header("location", &elsewhere.url)
        .body(Body::empty())
        .unwrap();
    let server = Server::start([redirect]).await;
    let error = ask(&server.model(Api::Anthropic)).await.unwrap_err();
    assert_eq!(error.cause(), Cause::BadReply);
    assert!(elsewhere.paths().is_empty());
}

#[tokio::test]
async fn a_reply_that_never_begins_meets_the_first_byte_limit() {
    for answer in [None, Some(then_silence(String::new()))] {
        let server = Server::start(answer).await;
        let model = server
            .limited(Api::Anthropic, CallLimits { retries: 0, first_byte: SHORT, idle: NEVER });
        let error = ask(&model).await.unwrap_err();
        assert!(
            error.cause() == Cause::Passing && error.to_string().contains("no reply began"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_stream_that_goes_silent_is_retried() {
    let server =
        Server::start([then_silence(": hello\n\n".into()), then_silence(": again\n\n".into())])
            .await;
    let model =
        server.limited(Api::Anthropic, CallLimits { retries: 1, first_byte: NEVER, idle: SHORT });
    assert!(ask(&model).await.unwrap_err().to_string().contains("went silent for 100ms"));
    assert_eq!(server.paths().len(), 2);
}

#[tokio::test]
async fn a_whole_reply_is_kept_though_its_stream_stays_open() {
    for (format, idle) in
        [(Format::Anthropic, NEVER), (Format::Responses, NEVER), (Format::Chat, SHORT)]
    {
        let server = Server::start([then_silence(sse(&saying(format, "Hello.")))]).await;
        let model = server.limited(api(format), CallLimits { retries: 0, first_byte: NEVER, idle });
        assert_eq!(ask(&model).await.unwrap(), "Hello.");
    }
}

#[tokio::test]
async fn dropping_a_call_closes_its_connection() {
    let (held, released) = oneshot::channel::<()>();
    let body = stream::pending::<Result<String, Infallible>>()
        .inspect(move |_| assert!(!held.is_closed()));
    let server = Server::start([Response::new(Body::from_stream(body))]).await;
    let model = server.model(Api::Anthropic);
    let mut calls = JoinSet::new();
    calls.spawn(async move { ask(&model).await });
    server.asked.notified().await;
    drop(calls);
    assert!(tokio::time::timeout(Duration::from_secs(30), released).await.is_ok());
}
