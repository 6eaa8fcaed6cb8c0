//! An HTTP proxy to the hosts that a job's pass lists, and to no others.

mod decide;
mod dial;
mod forward;
mod slot;
#[cfg(test)]
mod tests;

use std::io;
use std::time::Duration;

use axum::extract::Request;
use axum::http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use axum::http::uri::Scheme;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::copy_bidirectional;
use tokio_util::either::Either;
use withy_proto::Link;
use withy_proto::v1::Refusal;
use withy_proto::v1::gate_client::GateClient;
use withy_run::{Host, HostPattern};
use withy_system::timeout;

use self::decide::{Listed, Refused, Target};
use self::dial::{Hop, dial, proxy_for, tunnel_through};
use self::slot::{MAX_TUNNELS, Slot};
use crate::pass::{Pass, Passes, Unidentified};

const CONNECT_TIME: Duration = Duration::from_secs(30);
const RECORD_TIME: Duration = Duration::from_secs(5);

/// Why a job did not get its connection.
#[derive(Debug, thiserror::Error)]
enum TunnelError {
    #[error("this proxy needs the token of a running job as its password")]
    NoToken,
    #[error("the job's token can't be checked, because the coordinator does not answer")]
    NoCoordinator,
    #[error("this proxy takes `CONNECT HOST:PORT`, or a request for an `http://` URL")]
    BadTarget,
    #[error(transparent)]
    Refused(#[from] Refused),
    #[error("this job already has {MAX_TUNNELS} connections open")]
    Full,
    #[error("can't resolve the host's name: {0}")]
    Resolve(io::Error),
    #[error("can't connect to the host: {0}")]
    Connect(io::Error),
    #[error("no connection was made in {} seconds", CONNECT_TIME.as_secs())]
    Slow,
    #[error("the exchange broke off: {0}")]
    Exchange(#[from] hyper::Error),
    #[error("can't connect to your proxy at {address}: {error}")]
    ProxyDown { address: String, error: io::Error },
    #[error("your proxy is `{0}://`, and commands can go only through an `http://` one")]
    ProxyKind(String),
    #[error("your proxy answered {0}")]
    ProxyRefused(StatusCode),
}

/// Answers a `CONNECT`, or a request for an absolute URL.
pub(crate) async fn handle(passes: Passes, gate: GateClient<Link>, request: Request) -> Response {
    let Some(token) = token(request.headers()) else { return TunnelError::NoToken.into_response() };
    let pass = match passes.identify(&token).await {
        Ok(pass) => pass,
        Err(Unidentified::Unknown) => return TunnelError::NoToken.into_response(),
        Err(Unidentified::Coordinator(_)) => return TunnelError::NoCoordinator.into_response(),
    };
    let Some(target) = target(&request) else { return TunnelError::BadTarget.into_response() };
    let outcome = pass
        .ended
        .run_until_cancelled(pass_on(&passes, &pass, gate.clone(), &target, request))
        .await;
    let outcome = outcome.unwrap_or(Err(TunnelError::NoToken));
    if let Err(TunnelError::Refused(refused)) = &outcome {
        record(gate, Refusal { token, target: target.to_string(), reason: refused.to_string() })
            .await;
    }
    outcome.into_response()
}

async fn pass_on(
    passes: &Passes,
    pass: &Pass,
    mut gate: GateClient<Link>,
    target: &Target,
    request: Request,
) -> Result<Response, TunnelError> {
    // The patterns were validated with the plan. One that does not parse allows nothing.
    let patterns: Vec<HostPattern> = pass.hosts.iter().flat_map(|entry| entry.parse()).collect();
    let listed = Listed::new(&patterns, target)?;
    let slot = Slot::reserve(&pass.token, pass.ended.clone()).ok_or(TunnelError::Full)?;
    let recording = gate.record_connection(withy_proto::v1::Token { secret: pass.token.clone() });
    timeout(CONNECT_TIME, recording)
        .await
        .ok()
        .and_then(Result::ok)
        .ok_or(TunnelError::NoCoordinator)?;
    if request.method() == Method::CONNECT {
        tunnel(passes, pass, &listed, slot, request).await
    } else {
        exchange(passes, pass, &listed, slot, request).await
    }
}

async fn tunnel(
    passes: &Passes,
    pass: &Pass,
    listed: &Listed<'_>,
    slot: Slot,
    request: Request,
) -> Result<Response, TunnelError> {
    let target = listed.target();
    let connecting = async {
        let Hop { stream, proxy } =
            dial(listed, proxy_for(&pass.network, Scheme::HTTPS, target)).await?;
        match proxy {
            Some(proxy) => tunnel_through(stream, &proxy, target).await.map(Either::Left),
            None => Ok(Either::Right(stream)),
        }
    };
    let mut far =
        slot.watch(timeout(CONNECT_TIME, connecting).await.map_err(|_| TunnelError::Slow)??);
    let upgrade = hyper::upgrade::on(request);
    passes.spawn(slot.carry(async move {
        let near = upgrade.await.map_err(io::Error::other)?;
        copy_bidirectional(&mut TokioIo::new(near), &mut far).await
    }));
    Ok(StatusCode::OK.into_response())
}

async fn exchange(
    passes: &Passes,
    pass: &Pass,
    listed: &Listed<'_>,
    slot: Slot,
    request: Request,
) -> Result<Response, TunnelError> {
    let target = listed.target();
    let connecting = dial(listed, proxy_for(&pass.network, Scheme::HTTP, target));
    let Hop { stream, proxy } =
        timeout(CONNECT_TIME, connecting).await.map_err(|_| TunnelError::Slow)??;
    let request = forward::outbound(request, target, proxy.as_ref())?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(slot.watch(stream))).await?;
    passes.spawn(slot.carry(connection));
    let response = sender.send_request(request).await?;
    // Don't forward the user's proxy's 407: the job would read it as a demand for its own token.
    if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED && proxy.is_some() {
        return Err(TunnelError::ProxyRefused(response.status()));
    }
    Ok(forward::inbound(response))
}

/// The job's token, which is the password of the Basic credentials. The user name is ignored.
fn token(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let credentials = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (_, password) = credentials.split_once(':')?;
    scheme.eq_ignore_ascii_case("basic").then(|| password.to_owned())
}

fn target(request: &Request) -> Option<Target> {
    let uri = request.uri();
    let host = uri.host()?;
    let port = if request.method() == Method::CONNECT {
        uri.port_u16()?
    } else if uri.scheme() != Some(&Scheme::HTTP) {
        return None;
    } else if uri.authority()?.as_str().ends_with(host) {
        80
    } else {
        uri.port_u16()?
    };
    (port != 0).then_some(Target { host: Host::parse(host)?, port })
}

/// Records a refusal with the coordinator. The connection is refused even if this fails.
async fn record(mut gate: GateClient<Link>, refusal: Refusal) {
    if !matches!(timeout(RECORD_TIME, gate.record_refusal(refusal)).await, Ok(Ok(_))) {
        tracing::warn!("a refused connection was not recorded");
    }
}

impl IntoResponse for TunnelError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::NoToken => StatusCode::PROXY_AUTHENTICATION_REQUIRED,
            Self::BadTarget => StatusCode::BAD_REQUEST,
            Self::Refused(_) => StatusCode::FORBIDDEN,
            Self::NoCoordinator | Self::Full => StatusCode::SERVICE_UNAVAILABLE,
            Self::Slow => StatusCode::GATEWAY_TIMEOUT,
            Self::Resolve(_)
            | Self::Connect(_)
            | Self::Exchange(_)
            | Self::ProxyDown { .. }
            | Self::ProxyKind(_)
            | Self::ProxyRefused(_) => StatusCode::BAD_GATEWAY,
        };
        let mut response = (status, format!("withy: {self}\n")).into_response();
        if matches!(self, Self::NoToken) {
            // git sends its credentials only once it has been challenged.
            let challenge = HeaderValue::from_static("Basic realm=\"withy\"");
            response.headers_mut().insert(PROXY_AUTHENTICATE, challenge);
        }
        response
    }
}
