//! Signing in: a one-time link or a token is exchanged for a session cookie.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Form, FromRequestParts, Path, Query, State};
use axum::http::header::{self, HeaderMap};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use withy_client::view::Run;
use withy_client::{Client, ClientError};

use crate::oidc::{ProviderAnswer, SignedIn, Terminal};
use crate::sessions::token_name;
use crate::starter::{Hosted, Starter};
use crate::state::{Dashboard, Place};
use crate::{guard, html};

const SESSION_LIFE: Duration = Duration::from_hours(7 * 24);
const ATTEMPT_COOKIE: &str = "withy-sign-in=";
const ATTEMPT_LIFE: Duration = Duration::from_mins(15);
const GREETING_LIMIT: Duration = Duration::from_secs(20);

/// Somebody who has signed in. Every call is made with their own token.
#[derive(Clone)]
pub struct Visitor {
    pub client: Client,
    pub dashboard: Arc<Dashboard>,
    cookie: String,
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    takes_tokens: bool,
    has_provider: bool,
    problem: &'a str,
}

impl Visitor {
    /// The id of the one repository that is shown, or empty for all that the token may see.
    pub fn repository(&self) -> &str {
        self.dashboard.checkout().map_or("", |checkout| &checkout.id)
    }

    pub fn token_name(&self) -> Option<&str> {
        token_name(&self.client)
    }

    pub fn is_admin(&self) -> bool {
        self.client.terms.as_ref().is_some_and(|terms| terms.is_admin)
    }

    pub fn starter(&self) -> &dyn Starter {
        self.dashboard.checkout().map_or(&Hosted, |checkout| &*checkout.starter)
    }

    pub async fn run(&self, name: &str) -> Result<Run, ClientError> {
        Ok(self.client.run_detail(self.repository(), name).await?.run)
    }

    pub fn is_signed_in(&self) -> bool {
        self.dashboard.sessions.cookies.get(&self.cookie).is_some()
    }

    pub fn sign_out(&self) {
        self.dashboard.sessions.cookies.take(&self.cookie);
    }
}

impl FromRequestParts<Arc<Dashboard>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(
        request: &mut Parts,
        dashboard: &Arc<Dashboard>,
    ) -> Result<Self, Response> {
        let name = cookie_name(&request.headers);
        let mut cookies = cookies(&request.headers, &name);
        let known = cookies
            .find_map(|cookie| Some((dashboard.sessions.cookies.get(cookie)?, cookie.to_owned())));
        match known {
            Some((client, cookie)) => Ok(Self { client, cookie, dashboard: dashboard.clone() }),
            None if request.method == Method::GET => Err(ask_to_sign_in(dashboard, "")),
            None => Err((StatusCode::UNAUTHORIZED, "You are signed out. Load the page again.")
                .into_response()),
        }
    }
}

pub async fn enter(
    State(dashboard): State<Arc<Dashboard>>,
    Path(code): Path<String>,
    headers: HeaderMap,
    visitor: Result<Visitor, Response>,
) -> Response {
    match (dashboard.sessions.links.take(&code), visitor) {
        (Some(client), _) => admit(&dashboard, client, &headers),
        (None, Ok(_)) => Redirect::to("/").into_response(),
        (None, Err(_)) => ask_to_sign_in(&dashboard, "That link has been used, or has expired."),
    }
}

/// Gives the bearer of a token the path of a one-time link.
pub async fn link(State(dashboard): State<Arc<Dashboard>>, headers: HeaderMap) -> Response {
    let token =
        guard::text(&headers, header::AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
    match greet(&dashboard, token.unwrap_or_default()).await {
        Ok(client) => dashboard.invite(client).into_response(),
        Err(problem) => (StatusCode::UNAUTHORIZED, problem).into_response(),
    }
}

pub async fn sign_in(
    State(dashboard): State<Arc<Dashboard>>,
    headers: HeaderMap,
    Form(form): Form<SignIn>,
) -> Response {
    match greet(&dashboard, &form.token).await {
        Ok(client) => admit(&dashboard, client, &headers),
        Err(problem) => ask_to_sign_in(&dashboard, &problem),
    }
}

#[derive(Deserialize)]
pub struct Exchange {
    code: String,
    verifier: String,
}

/// Sends the browser to the identity provider.
pub async fn to_provider(
    State(dashboard): State<Arc<Dashboard>>,
    headers: HeaderMap,
    Query(terminal): Query<Terminal>,
) -> Response {
    let Some(oidc) = dashboard.oidc() else {
        return ask_to_sign_in(&dashboard, "This dashboard has no identity provider.");
    };
    match oidc.begin(&callback(&dashboard, &headers), terminal).await {
        Ok((url, attempt)) => (
            [(header::SET_COOKIE, cookie(&dashboard, ATTEMPT_COOKIE, &attempt, ATTEMPT_LIFE))],
            Redirect::to(&url),
        )
            .into_response(),
        Err(problem) => ask_to_sign_in(&dashboard, &html::sentence(&problem)),
    }
}

pub async fn from_provider(
    State(dashboard): State<Arc<Dashboard>>,
    headers: HeaderMap,
    Query(answer): Query<ProviderAnswer>,
) -> Response {
    let signed_in = async {
        let oidc = dashboard.oidc().ok_or("this dashboard has no identity provider")?;
        let attempt = cookies(&headers, ATTEMPT_COOKIE).next().unwrap_or_default();
        Ok::<_, String>(match oidc.end(&callback(&dashboard, &headers), attempt, answer).await? {
            SignedIn::Browser(secret) => {
                admit(&dashboard, greet(&dashboard, &secret).await?, &headers)
            }
            SignedIn::Terminal(url) => Redirect::to(&url).into_response(),
        })
    };
    signed_in.await.unwrap_or_else(|problem| ask_to_sign_in(&dashboard, &html::sentence(&problem)))
}

/// Exchanges the one-time code of `withy login` for the user's secret.
pub async fn exchange(
    State(dashboard): State<Arc<Dashboard>>,
    Query(form): Query<Exchange>,
) -> Result<String, StatusCode> {
    dashboard
        .oidc()
        .and_then(|oidc| oidc.exchange(&form.code, &form.verifier))
        .ok_or(StatusCode::UNAUTHORIZED)
}

pub async fn sign_out(visitor: Visitor) -> Redirect {
    visitor.sign_out();
    Redirect::to("/")
}

pub fn ask_to_sign_in(dashboard: &Dashboard, problem: &str) -> Response {
    html::whole(
        StatusCode::UNAUTHORIZED,
        &SignInPage {
            takes_tokens: dashboard.checkout().is_none(),
            has_provider: dashboard.oidc().is_some(),
            problem,
        },
    )
}

async fn greet(dashboard: &Dashboard, token: &str) -> Result<Client, String> {
    let Place::Team { server, .. } = &dashboard.place else {
        return Err("This dashboard does not accept tokens.".to_owned());
    };
    let server = server.with_token(token.trim()).map_err(|error| html::sentence(&error))?;
    let greeted = tokio::time::timeout(GREETING_LIMIT, Client::greet(server.link())).await;
    let greeted =
        greeted.map_err(|_| html::sentence(&ClientError::Silent { limit: GREETING_LIMIT }))?;
    Ok(greeted.map_err(|status| html::sentence(&ClientError::from(status)))?.0)
}

fn admit(dashboard: &Dashboard, client: Client, headers: &HeaderMap) -> Response {
    let secret = dashboard.sessions.cookies.add(client, SESSION_LIFE);
    let cookie = cookie(dashboard, &cookie_name(headers), &secret, SESSION_LIFE);
    ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

fn cookie(dashboard: &Dashboard, name: &str, value: &str, life: Duration) -> String {
    let is_secure = dashboard.public_origin().is_some_and(|it| it.starts_with("https:"));
    let secure = if is_secure { "; Secure" } else { "" };
    format!("{name}{value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", life.as_secs())
}

fn cookies<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(';')).filter_map(move |it| it.trim().strip_prefix(name))
}

fn callback(dashboard: &Dashboard, headers: &HeaderMap) -> String {
    let own = format!("http://{}", guard::text(headers, header::HOST).unwrap_or_default());
    format!("{}/oidc/callback", dashboard.public_origin().unwrap_or(&own))
}

/// The cookie's name and its `=`. It includes the port, since a browser shares cookies between the dashboards on one host.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = guard::text(headers, header::HOST)
        .and_then(|host| host.rsplit(':').next()?.parse::<u16>().ok());
    format!("withy-{}=", port.unwrap_or_default())
}
