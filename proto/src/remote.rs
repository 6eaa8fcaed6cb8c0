//! The way to a team's server: its address, a token on every call, and TLS.

use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Uri};
use tonic::{Request, Status};
use withy_system::is_loopback;

/// How often each side of a TCP connection asks whether the other is still there, and how long it waits to hear.
pub const KEEP_ALIVE: Duration = Duration::from_secs(20);
const CONNECT_LIMIT: Duration = Duration::from_secs(10);

/// A channel to a coordinator, with the token that it needs, if any.
pub type Link = InterceptedService<Channel, Bearer>;

/// Puts a token on each call.
#[derive(Clone, Default)]
pub struct Bearer(Option<MetadataValue<Ascii>>);

/// A team's server, and the token for it.
#[derive(Clone)]
pub struct Remote {
    url: String,
    endpoint: Endpoint,
    bearer: Bearer,
}

/// No variant holds the token or the address, which may have a password in it.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error("the server's address is not a URL such as https://withy.example.com:7420")]
    BadUrl,
    #[error("the token holds characters that no token has")]
    BadToken,
    #[error("the token would travel unencrypted to {host}")]
    InTheClear { host: String },
    #[error("TLS can't be set up: {0}")]
    Tls(String),
}

impl Remote {
    /// `roots` are PEM certificates to trust in place of the system's.
    pub fn new(
        url: &str,
        token: &str,
        roots: Option<Vec<u8>>,
        allows_clear: bool,
    ) -> Result<Self, RemoteError> {
        let uri: Uri = url.trim().parse().map_err(|_| RemoteError::BadUrl)?;
        let (Some(scheme @ ("http" | "https")), Some(authority), "/" | "") =
            (uri.scheme_str(), uri.authority(), uri.path())
        else {
            return Err(RemoteError::BadUrl);
        };
        if authority.as_str().contains('@') {
            return Err(RemoteError::BadUrl);
        }
        let host = authority.host().trim_matches(['[', ']']);
        let mut endpoint = Endpoint::from(uri.clone())
            .connect_timeout(CONNECT_LIMIT)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE);
        if scheme == "https" {
            let tls = ClientTlsConfig::new().domain_name(host).timeout(CONNECT_LIMIT);
            let tls = match roots {
                Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
                None => tls.with_native_roots(),
            };
            endpoint =
                endpoint.tls_config(tls).map_err(|error| RemoteError::Tls(root_cause(&error)))?;
        } else if !allows_clear && !is_loopback(host) {
            return Err(RemoteError::InTheClear { host: host.to_owned() });
        }
        Self { url: format!("{scheme}://{authority}"), endpoint, bearer: Bearer::default() }
            .with_token(token)
    }

    /// The same server, for another caller.
    pub fn with_token(&self, token: &str) -> Result<Self, RemoteError> {
        let mut value: MetadataValue<_> =
            format!("Bearer {token}").parse().map_err(|_| RemoteError::BadToken)?;
        value.set_sensitive(true);
        Ok(Self { bearer: Bearer(Some(value)), ..self.clone() })
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// It connects at its first call, and again after each loss.
    pub fn link(&self) -> Link {
        Link::new(self.endpoint.connect_lazy(), self.bearer.clone())
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

/// A link to a coordinator that asks for no token.
pub fn without_token(channel: Channel) -> Link {
    Link::new(channel, Bearer::default())
}

/// The innermost error's text. Those around it say no more than "transport error".
pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
