//! The proxy as a command meets it. Every server here is one that the test starts on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Response, Status};
use withy_proto::v1;
use withy_proto::v1::gate_server::{Gate, GateServer};

use super::*;

const TOKEN: &str = "job-token";
/// `withy:job-token`.
const CREDENTIALS: &str = "Proxy-Authorization: Basic d2l0aHk6am9iLXRva2Vu\r\n";

/// A coordinator with one lease.
struct OneLease {
    pass: v1::Pass,
    ended: CancellationToken,
    refusals: mpsc::Sender<Refusal>,
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl Gate for OneLease {
    type IdentifyStream = BoxStream<'static, Result<v1::Pass, Status>>;

    async fn identify(&self, token: Request<v1::Token>) -> Answer<Self::IdentifyStream> {
        if token.get_ref().secret != TOKEN || self.ended.is_cancelled() {
            return Err(Status::unauthenticated("no such lease"));
        }
        let lease = stream::iter([Ok(self.pass.clone())]).chain(stream::pending());
        Ok(Response::new(lease.take_until(self.ended.clone().cancelled_owned()).boxed()))
    }

    async fn admit(&self, _: Request<v1::AdmitRequest>) -> Answer<v1::Admission> {
        Err(Status::unimplemented("no model is called"))
    }

    async fn settle(&self, _: Request<v1::Settlement>) -> Answer<v1::Recorded> {
        Err(Status::unimplemented("no model is called"))
    }

    async fn record_connection(&self, _: Request<v1::Token>) -> Answer<v1::Recorded> {
        Ok(Response::new(v1::Recorded {}))
    }

    async fn record_refusal(&self, refusal: Request<Refusal>) -> Answer<v1::Recorded> {
        self.refusals.send(refusal.into_inner()).await.unwrap();
        Ok(Response::new(v1::Recorded {}))
    }
}

struct Road {
    gateway: SocketAddr,
    ended: CancellationToken,
    refusals: mpsc::Receiver<Refusal>,
    servers: JoinSet<()>,
}

impl Road {
    async fn start(hosts: &[&str], network: &[(&str, &str)]) -> Self {
        let pass = v1::Pass {
            hosts: hosts.iter().map(ToString::to_string).collect(),
            network: network.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..v1::Pass::default()
        };
        let (ended, (sender, refusals)) = (CancellationToken::new(), mpsc::channel(8));
        let gate = Arc::new(OneLease { pass, ended: ended.clone(), refusals: sender });
        let ((gate_listener, coordinator), (listener, gateway)) = (listen().await, listen().await);
        let channel =
            Endpoint::from_shared(format!("http://{coordinator}")).unwrap().connect_lazy();
        let incoming = TcpIncoming::from(gate_listener);
        let serving = Server::builder().serve_with_incoming(GateServer::from_arc(gate), incoming);
        let mut servers = JoinSet::new();
        servers.spawn(async { serving.await.unwrap() });
        servers.spawn(async {
            crate::serve(
                listener,
                withy_proto::without_token(channel),
                None,
                std::future::pending(),
            )
            .await
            .unwrap()
        });
        Self { gateway, ended, refusals, servers }
    }

    async fn send(&self, line: &str, rest: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.gateway).await.unwrap();
        stream.write_all(format!("{line} HTTP/1.1\r\n{rest}").as_bytes()).await.unwrap();
        stream
    }

    async fn ask(&self, line: &str) -> TcpStream {
        self.send(line, &format!("{CREDENTIALS}\r\n")).await
    }
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

async fn read_through(stream: &mut TcpStream, end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        let byte = timeout(CONNECT_TIME, stream.read_u8()).await.unwrap();
        text.push(byte.unwrap_or_else(|error| panic!("{error} after {text:?}")).into());
    }
    text
}

async fn head(stream: &mut TcpStream) -> String {
    read_through(stream, "\r\n\r\n").await
}

async fn expect_status(stream: &mut TcpStream, status: u16) -> String {
    let head = head(stream).await;
    assert!(head.starts_with(&format!("HTTP/1.1 {status} ")), "{head}");
    head
}

async fn accept(listener: &TcpListener) -> TcpStream {
    timeout(CONNECT_TIME, listener.accept()).await.unwrap().unwrap().0
}

async fn is_closed(stream: &mut TcpStream) -> bool {
    matches!(timeout(CONNECT_TIME, stream.read(&mut [0])).await, Ok(Ok(0) | Err(_)))
}

#[tokio::test]
async fn a_tunnel_carries_both_ways_until_the_lease_ends() {
    let (server, address) = listen().await;
    let road = Road::start(&["localhost"], &[]).await;
    let line = format!("CONNECT LocalHost.:{}", address.port());
    let mut near = road.ask(&line).await;
    expect_status(&mut near, 200).await;
    let mut far = accept(&server).await;
    near.write_all(b"ping\n").await.unwrap();
    assert_eq!(read_through(&mut far, "\n").await, "ping\n");
    far.write_all(b"pong\n").await.unwrap();
    assert_eq!(read_through(&mut near, "\n").await, "pong\n");

    road.ended.cancel();
    assert!(is_closed(&mut near).await && is_closed(&mut far).await);
    expect_status(&mut road.ask(&line).await, 407).await;
}

#[tokio::test]
async fn a_tunnel_ends_with_the_gateway() {
    let (_server, address) = listen().await;
    let mut road = Road::start(&["127.0.0.1"], &[]).await;
    let mut near = road.ask(&format!("CONNECT {address}")).await;
    expect_status(&mut near, 200).await;
    road.servers.shutdown().await;
    assert!(is_closed(&mut near).await);
}

#[tokio::test]
async fn a_request_without_a_good_token_is_challenged() {
    let (_server, address) = listen().await;
    let road = Road::start(&["127.0.0.1"], &[]).await;
    for header in ["", "Proxy-Authorization: Basic YTpi\r\n", "Proxy-Authorization: Basic é\r\n"] {
        for line in [format!("CONNECT {address}"), format!("GET http://{address}/")] {
            let head =
                expect_status(&mut road.send(&line, &format!("{header}\r\n")).await, 407).await;
            assert!(head.contains("proxy-authenticate: Basic realm="), "{head}");
        }
    }
}

#[tokio::test]
async fn a_refusal_names_the_setting_and_is_recorded() {
    let (_server, address) = listen().await;
    let mut road = Road::start(&["*"], &[]).await;
    let by_name = format!("localhost:{}", address.port());
    for (line, target) in [
        (format!("CONNECT {address}"), address.to_string()),
        (format!("GET http://{by_name}/"), by_name),
    ] {
        let mut near = road.ask(&line).await;
        expect_status(&mut near, 403).await;
        let text = read_through(&mut near, "\n").await;
        assert!(text.contains(&format!("add \"{address}\" to `sandbox.hosts`")), "{text}");
        let reason = text.trim_start_matches("withy: ").trim_end().to_owned();
        assert_eq!(road.refusals.try_recv(), Ok(Refusal { token: TOKEN.into(), target, reason }));
    }
}

#[tokio::test]
async fn plain_http_is_streamed_without_the_token() {
    let (server, address) = listen().await;
    let (_proxy, unused) = listen().await;
    let road = Road::start(&["127.0.0.1"], &[("HTTP_PROXY", &unused.to_string())]).await;
    let headers = "Host: other.test\r\nConnection: x-hop\r\nX-Hop: 1\r\nContent-Length: 3\r\n";
    let rest = format!("{CREDENTIALS}{headers}\r\nhi\n");
    let mut near = road.send(&format!("POST http://{address}/a?b"), &rest).await;
    let mut far = accept(&server).await;
    let sent = head(&mut far).await;
    let mut lines: Vec<_> = sent.trim_end().lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["POST /a?b HTTP/1.1", "content-length: 3", &format!("host: {address}")]);
    assert_eq!(read_through(&mut far, "\n").await, "hi\n");

    far.write_all(b"HTTP/1.1 201 Created\r\nContent-Length: 99\r\n\r\nfirst\n").await.unwrap();
    expect_status(&mut near, 201).await;
    assert_eq!(read_through(&mut near, "\n").await, "first\n");
    road.ended.cancel();
    assert!(is_closed(&mut near).await);
}

#[tokio::test]
async fn a_target_that_makes_no_sense_is_a_bad_request() {
    let road = Road::start(&[], &[]).await;
    for line in ["CONNECT localhost", "GET ftp://localhost/", "GET http://localhost:99999/"] {
        expect_status(&mut road.ask(line).await, 400).await;
    }
}

#[tokio::test]
async fn the_users_proxy_gets_the_name_and_its_own_credentials() {
    let (server, address) = listen().await;
    let network = [("https_proxy".to_owned(), format!("http://a:b@{address}"))].into();
    let target = Target { host: Host::parse("example.test").unwrap(), port: 22 };
    let proxy = proxy_for(&network, Scheme::HTTPS, &target).unwrap();
    let open = async |answer: &str| {
        let stream = TcpStream::connect(address).await.unwrap();
        let mut far = accept(&server).await;
        let answering = async {
            let sent = head(&mut far).await;
            assert!(sent.starts_with("CONNECT example.test:22 HTTP/1.1\r\n"), "{sent}");
            assert!(sent.contains("proxy-authorization: Basic YTpi\r\n"), "{sent}");
            far.write_all(answer.as_bytes()).await.unwrap();
        };
        tokio::join!(tunnel_through(stream, &proxy, &target), answering).0
    };
    let mut greeting = String::new();
    let mut near = open("HTTP/1.1 200 OK\r\n\r\nhello").await.unwrap();
    near.read_to_string(&mut greeting).await.unwrap();
    assert_eq!(greeting, "hello");
    let refused = open("HTTP/1.1 403 No\r\nContent-Length: 9\r\n\r\n").await;
    assert!(matches!(refused, Err(TunnelError::ProxyRefused(StatusCode::FORBIDDEN))));

    let request = axum::http::Request::get("http://example.test:22?q").body(().into()).unwrap();
    let request = forward::outbound(request, &target, Some(&proxy)).unwrap();
    assert_eq!(request.uri().to_string(), "http://example.test:22/?q");
    assert_eq!(request.headers()[PROXY_AUTHORIZATION], "Basic YTpi");
}

#[test]
fn the_users_variables_choose_the_proxy() {
    let choose = |variables: &[(&str, &str)], scheme, host| {
        let network = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let target = Target { host: Host::parse(host).unwrap(), port: 443 };
        proxy_for(&network, scheme, &target).map(|proxy| proxy.uri().to_string())
    };
    let set =
        [("HTTPS_PROXY", ""), ("https_proxy", "s:1"), ("ALL_PROXY", "a:1"), ("no_proxy", ".in")];
    assert_eq!(choose(&set, Scheme::HTTPS, "x.test").as_deref(), Some("http://s:1/"));
    assert_eq!(choose(&set, Scheme::HTTP, "x.test").as_deref(), Some("http://a:1/"));
    assert_eq!(choose(&set, Scheme::HTTPS, "x.in"), None);
    assert_eq!(choose(&[("ALL_PROXY", "a:1"), ("NO_PROXY", "*")], Scheme::HTTP, "192.0.2.1"), None);
}
