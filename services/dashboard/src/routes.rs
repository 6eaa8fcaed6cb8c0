//! The dashboard's routes.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use tokio::net::TcpListener;

use crate::state::Dashboard;
use crate::{access, actions, guard, pages};

impl Dashboard {
    /// Serves until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        axum::serve(listener, all(self)).await
    }
}

fn all(dashboard: Arc<Dashboard>) -> Router {
    Router::new()
        .route("/", get(pages::runs::show))
        .route("/inbox", get(pages::inbox::show))
        .route("/memory", get(pages::memory::show))
        .route("/memory/{repository}/{action}", post(actions::on_memory))
        .route("/runs", post(actions::start))
        .route("/runs/{run}", get(pages::run::show))
        .route("/runs/{run}/{action}", post(actions::on_run))
        .route("/runs/{run}/tasks/{task}", get(pages::task::show))
        .route("/runs/{run}/tasks/{task}/pictures/{name}", get(pages::task::picture))
        .route("/fleet", get(pages::fleet::show))
        .route("/oidc/start", get(access::to_provider))
        .route("/oidc/callback", get(access::from_provider))
        .route("/oidc/secret", post(access::exchange))
        .route("/review.js", asset("text/javascript", include_str!("../assets/review.js")))
        .route("/enter/{code}", get(access::enter))
        .route("/links", post(access::link))
        .route("/sign-in", post(access::sign_in))
        .route("/sign-out", post(access::sign_out))
        .route("/app.css", asset("text/css", include_str!("../assets/app.css")))
        .route("/app.js", asset("text/javascript", include_str!("../assets/app.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../assets/icon.svg")))
        .fallback(pages::missing)
        .layer(from_fn_with_state(dashboard.clone(), guard::check))
        .with_state(dashboard)
}

fn asset(kind: &'static str, text: &'static str) -> MethodRouter<Arc<Dashboard>> {
    get(async move || ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text))
}
