//! Accepts connections, and sends each request to a model route, the search route or to the tunnel.

use std::convert::Infallible;
use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::http::{Method, StatusCode};
use axum::response::Response;
use axum::routing::post;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tower::ServiceExt;
use withy_model::{COMPACT_ROUTE, Format};
use withy_proto::Link;
use withy_proto::v1::gate_client::GateClient;

use crate::call::Calls;
use crate::keyring::Keyring;
use crate::pass::Passes;
use crate::refusal::Refusal;
use crate::search::Searches;
use crate::tasks::Owner;
use crate::tunnel;

/// The limit on reading a request's head. It also closes idle connections, so it is longer than clients keep them, or a call
/// could race with the close.
const HEAD_LIMIT: Duration = Duration::from_secs(10 * 60);
/// How long open calls get to finish at shutdown. A call that is cut off is still paid for.
const DRAIN_LIMIT: Duration = Duration::from_secs(50);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Handlers {
    routes: Router,
    passes: Passes,
    gate: GateClient<Link>,
}

/// Serves jobs until it is dropped, which ends every call and tunnel. After `stop`, it lets open calls
/// finish, and returns.
///
/// With a `keyring` it uses keys of its own, and none that the coordinator has.
pub async fn serve(
    listener: TcpListener,
    coordinator: Link,
    keyring: Option<Keyring>,
    stop: impl Future<Output = ()>,
) -> io::Result<()> {
    let owner = Owner::default();
    let gate = GateClient::new(coordinator);
    let passes = Passes::new(gate.clone(), owner.tasks(), keyring);
    let searches = Searches::new(passes.clone());
    let routes = models(Calls::new(passes.clone(), gate.clone()))
        .route("/search", post(move |headers, query| searches.answer(headers, query)));
    let handlers = Handlers { routes, passes, gate };
    let stopping = watch::Sender::new(());
    let mut stop = pin!(stop);
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        match accepted {
            Ok((stream, _)) => {
                owner.tasks().spawn(handlers.clone().serve_connection(stream, stopping.subscribe()))
            }
            // The usual cause is a lack of file descriptors, which clears up as calls end.
            Err(error) => {
                tracing::warn!(%error, "the gateway could not accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    tracing::info!("draining");
    stopping.send_replace(());
    let _ = tokio::time::timeout(DRAIN_LIMIT, stopping.closed()).await;
    Ok(())
}

/// The model routes. The provider's URL is built from this list, so a client's path is never passed on.
fn models(calls: Calls) -> Router {
    let mut router = Router::new();
    let routes = [Format::Anthropic, Format::Responses, Format::Chat].map(|it| (it, it.route()));
    for (format, route) in routes.into_iter().chain([(Format::Responses, COMPACT_ROUTE)]) {
        let calls = calls.clone();
        let handler = move |Path(provider): Path<String>, request: Request| async move {
            let answer = calls.answer(&provider, format, route, request).await;
            answer.unwrap_or_else(|refusal| refusal.into_response(format))
        };
        router = router.route(&format!("/{{provider}}/v1/{route}"), post(handler));
    }
    router.fallback(async || {
        Refusal::new(StatusCode::NOT_FOUND, "withy's gateway has no such route")
            .into_response(Format::Anthropic)
    })
}

impl Handlers {
    async fn serve_connection(self, stream: TcpStream, mut stopping: watch::Receiver<()>) {
        // Without this, a small event would wait for the acknowledgement of the one before.
        let _ = stream.set_nodelay(true);
        let service =
            service_fn(|request: Request<Incoming>| self.clone().answer(request.map(Body::new)));
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_LIMIT)
            .serve_connection(TokioIo::new(stream), service)
            .with_upgrades();
        let mut connection = pin!(connection);
        let end = tokio::select! {
            end = &mut connection => end,
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = end {
            tracing::debug!(%error, "a connection to the gateway broke");
        }
    }

    async fn answer(self, request: Request) -> Result<Response, Infallible> {
        if request.method() == Method::CONNECT || request.uri().authority().is_some() {
            return Ok(tunnel::handle(self.passes, self.gate, request).await);
        }
        self.routes.oneshot(request).await
    }
}
