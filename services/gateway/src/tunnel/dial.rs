//! Reaching a listed host, directly or through the user's own proxy.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{HOST, PROXY_AUTHORIZATION};
use axum::http::uri::Scheme;
use axum::http::{Request, Uri};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::client::conn::http1;
use hyper::upgrade::Upgraded;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::sleep;
use withy_run::Host;
use withy_system::{Proxy, timeout};

use super::TunnelError;
use super::decide::{Listed, Target};

const RESOLVE_TIME: Duration = Duration::from_secs(10);
/// The head start that each address has over the next, so that a dead one costs little.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 16;

/// An open connection on the way to a target.
pub(super) struct Hop {
    pub stream: TcpStream,
    /// The user's proxy, if that is what the stream leads to.
    pub proxy: Option<Intercept>,
}

/// The proxy that the user's variables choose for `target`, if any.
pub(super) fn proxy_for(
    network: &BTreeMap<String, String>,
    scheme: Scheme,
    target: &Target,
) -> Option<Intercept> {
    let uri = Uri::builder().scheme(scheme).authority(target.to_string()).path_and_query("/");
    let uri = uri.build().ok()?;
    let proxy = Proxy::chosen(uri.scheme_str()?, uri.host()?, |name| network.get(name).cloned())?;
    Matcher::builder().all(proxy.address).no(proxy.exceptions).build().intercept(&uri)
}

/// Resolves the target once, vets what it found, and connects to that or to `proxy`.
pub(super) async fn dial(
    listed: &Listed<'_>,
    proxy: Option<Intercept>,
) -> Result<Hop, TunnelError> {
    let target = listed.target();
    let addresses = match resolve(target).await {
        Ok(addresses) => addresses,
        // Behind a proxy, outside names often resolve only there.
        Err(_) if proxy.is_some() => Vec::new(),
        Err(error) => return Err(TunnelError::Resolve(error)),
    };
    listed.vet(&addresses)?;
    // Loopback targets skip the proxy, whose loopback is not this machine's.
    let proxy = proxy.filter(|_| !addresses.iter().any(IpAddr::is_loopback));
    let stream = match &proxy {
        Some(proxy) => connect_to_proxy(proxy.uri()).await?,
        None => connect(&addresses, target.port).await.map_err(TunnelError::Connect)?,
    };
    stream.set_nodelay(true).map_err(TunnelError::Connect)?;
    Ok(Hop { stream, proxy })
}

/// Asks the user's proxy for a tunnel. It is given the name, since proxies allow and route by name.
pub(super) async fn tunnel_through(
    stream: TcpStream,
    proxy: &Intercept,
    target: &Target,
) -> Result<TokioIo<Upgraded>, TunnelError> {
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some(credentials) = proxy.basic_auth() {
        request = request.header(PROXY_AUTHORIZATION, credentials);
    }
    let request = request.body(Body::empty()).map_err(|_| TunnelError::BadTarget)?;
    // Done by hand: hyper-util's tunnel drops the server's first bytes if they arrive together with the proxy's answer.
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let asking = async move {
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(TunnelError::ProxyRefused(response.status()));
        }
        Ok(hyper::upgrade::on(response).await?)
    };
    let driving = async { Ok(connection.with_upgrades().await?) };
    let (upgraded, ()) = tokio::try_join!(asking, driving)?;
    Ok(TokioIo::new(upgraded))
}

async fn resolve(target: &Target) -> io::Result<Vec<IpAddr>> {
    match &target.host {
        Host::Address(address) => Ok(vec![*address]),
        Host::Name(_) if target.is_localhost() => {
            Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()])
        }
        Host::Name(name) => {
            let found = timeout(RESOLVE_TIME, lookup_host((name.as_str(), target.port))).await??;
            Ok(found.map(|socket| socket.ip().to_canonical()).take(MAX_ADDRESSES).collect())
        }
    }
}

async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let mut attempts: FuturesUnordered<_> = (0..)
        .zip(addresses.iter().copied())
        .map(|(place, address)| async move {
            sleep(STAGGER * place).await;
            TcpStream::connect(SocketAddr::new(address, port)).await
        })
        .collect();
    let mut first_error = None;
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(stream) => return Ok(stream),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| io::ErrorKind::AddrNotAvailable.into()))
}

async fn connect_to_proxy(proxy: &Uri) -> Result<TcpStream, TunnelError> {
    // Fail if the proxy's kind is unsupported: bypassing it would defeat the user's choice.
    if proxy.scheme() != Some(&Scheme::HTTP) {
        return Err(TunnelError::ProxyKind(proxy.scheme_str().unwrap_or_default().to_owned()));
    }
    let address =
        format!("{}:{}", proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(80));
    let stream = TcpStream::connect(&address).await;
    stream.map_err(|error| TunnelError::ProxyDown { address, error })
}
