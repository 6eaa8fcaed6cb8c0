//! Who is looking: a one-time link or a token, and then a cookie.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::extract::{Form, FromRequestParts, Path, State};
use axum::http::header::{self, HeaderMap};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use withy_client::view::Run;
use withy_client::{Client, ClientError};

use crate::sessions::token_name;
use crate::starter::{Hosted, Starter};
use crate::state::{Dashboard, Place};
use crate::{guard, html};

const SESSION_LIFE: Duration = Duration::from_hours(7 * 24);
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
    problem: &'a str,
}

impl Visitor {
    /// The id of the one repository that is shown, or nothing for all that the token may see.
    pub fn repository(&self) -> &str {
        self.dashboard.checkout().map_or("", |checkout| &checkout.id)
    }

    pub fn token_name(&self) -> Option<&str> {
        token_name(&self.client)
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
        let lines =
            request.headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|it| it.trim().strip_prefix(&name));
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

pub async fn sign_out(visitor: Visitor) -> Redirect {
    visitor.sign_out();
    Redirect::to("/")
}

pub fn ask_to_sign_in(dashboard: &Dashboard, problem: &str) -> Response {
    html::whole(
        StatusCode::UNAUTHORIZED,
        &SignInPage { takes_tokens: dashboard.checkout().is_none(), problem },
    )
}

async fn greet(dashboard: &Dashboard, token: &str) -> Result<Client, String> {
    let Place::Team { server, .. } = &dashboard.place else {
        return Err("This dashboard takes no tokens.".to_owned());
    };
    let server = server.with_token(token.trim()).map_err(|error| html::sentence(&error))?;
    let greeted = tokio::time::timeout(GREETING_LIMIT, Client::greet(server.link())).await;
    let greeted =
        greeted.map_err(|_| html::sentence(&ClientError::Silent { limit: GREETING_LIMIT }))?;
    Ok(greeted.map_err(|status| html::sentence(&ClientError::from(status)))?.0)
}

fn admit(dashboard: &Dashboard, client: Client, headers: &HeaderMap) -> Response {
    let secret = dashboard.sessions.cookies.add(client, SESSION_LIFE);
    let seconds = SESSION_LIFE.as_secs();
    let secure = if dashboard.public_origin().is_some_and(|it| it.starts_with("https:")) {
        "; Secure"
    } else {
        ""
    };
    let cookie = format!(
        "{}{secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}",
        cookie_name(headers)
    );
    ([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response()
}

/// With its `=`. It has the port in it, since a browser shares cookies between the dashboards on one host.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = guard::text(headers, header::HOST)
        .and_then(|host| host.rsplit(':').next()?.parse::<u16>().ok());
    format!("withy-{}=", port.unwrap_or_default())
}
