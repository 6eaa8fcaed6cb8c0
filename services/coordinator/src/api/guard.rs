//! The layer that every TCP call passes through. It checks the call's token, role and rate limits.

mod allowance;
mod body;

use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::{self, BoxFuture, FutureExt, TryFutureExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::header::AUTHORIZATION;
use tonic::codegen::http::{Request, Response};
use tower::{Layer, Service};

use self::allowance::Allowances;
use self::body::Guarded;
use crate::launcher::Launcher;
use crate::team::{Caller, Role, Tokens, TokensError};

#[derive(Clone)]
pub struct Guard {
    tokens: Arc<Tokens>,
    launcher: Arc<Launcher>,
    allowances: Arc<Allowances>,
}

#[derive(Clone)]
pub struct Guarding<S> {
    guard: Guard,
    inner: S,
}

impl Guard {
    pub fn new(tokens: Arc<Tokens>, launcher: Arc<Launcher>) -> Self {
        Self { tokens, launcher, allowances: Arc::default() }
    }

    fn admit(
        &self,
        request: &Request<Body>,
    ) -> Result<(Caller, CancellationToken, OwnedSemaphorePermit), Status> {
        let header = request
            .headers()
            .get(AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.split_once(' '));
        let (_, secret) = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| {
                Status::unauthenticated(
                    "every call needs a token, as `authorization: Bearer TOKEN`",
                )
            })?;
        let (caller, revoked) = self.identify(secret.trim())?;
        let service = request.uri().path().split('/').nth(1).unwrap_or_default();
        if !caller.role.may_call(service) {
            let name = &caller.name;
            let role = caller.role.as_str();
            return Err(Status::permission_denied(format!(
                "the token `{name}` has the role `{role}`, which may not do that"
            )));
        }
        let open = self.allowances.open_call(&caller)?;
        Ok((caller, revoked, open))
    }

    /// A worker that was started for one lease uses its ticket as its token.
    fn identify(&self, secret: &str) -> Result<(Caller, CancellationToken), TokensError> {
        self.tokens.identify(secret).or_else(|error| {
            let caller = Caller {
                name: "(ticket)".to_owned(),
                role: Role::Worker,
                repositories: Vec::new(),
            };
            self.launcher
                .tickets
                .is_expected(secret)
                .then(|| (caller, CancellationToken::new()))
                .ok_or(error)
        })
    }
}

impl<S> Layer<S> for Guard {
    type Service = Guarding<S>;

    fn layer(&self, inner: S) -> Guarding<S> {
        Guarding { guard: self.clone(), inner }
    }
}

impl<S> Service<Request<Body>> for Guarding<S>
where
    S: Service<
            Request<Body>,
            Response = Response<Body>,
            Error: Send + 'static,
            Future: Send + 'static,
        >,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        match self.guard.admit(&request) {
            Ok((caller, revoked, open)) => {
                request.extensions_mut().insert(caller);
                let guard = |body| Body::new(Guarded::new(body, revoked, open));
                self.inner.call(request).map_ok(|response| response.map(guard)).boxed()
            }
            Err(refusal) => {
                let method = withy_run::words::one_line(request.uri().path(), 100);
                tracing::warn!(method, cause = refusal.message(), "a call was refused");
                future::ok(refusal.into_http()).boxed()
            }
        }
    }
}
