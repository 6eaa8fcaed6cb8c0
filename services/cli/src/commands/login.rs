use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::extract::RawQuery;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use url::Url;

use super::ui;
use crate::client;
use crate::error::{Error, Result};
use crate::follow::is_interactive;
use crate::terminal::{self, Tone};

const LIMIT: Duration = Duration::from_mins(10);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The address of the team's dashboard
    #[arg(value_name = "DASHBOARD_URL")]
    dashboard: Url,
}

const EXAMPLES: &str = "\
Example:
  withy login https://withy.example.com --server https://withy.example.com:7443

It needs a browser on this machine. The token lasts seven days, and is used where WITHY_TOKEN is not set.";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let server = client::with_token(|| Ok(String::new()))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::new)?;
        let port = listener.local_addr().map_err(Error::new)?.port();
        let verifier = withy_dashboard::new_secret();
        let origin = self.dashboard.origin().ascii_serialization();
        terminal::note_line(Tone::Plain, "Sign in at this address:");
        let link = format!(
            "{origin}/oidc/start?port={port}&challenge={}",
            withy_dashboard::challenge(&verifier)
        );
        ui::offer(&link, is_interactive(false), false)?;

        let (sender, mut queries) = mpsc::channel(1);
        let take = async move |RawQuery(query): RawQuery| {
            let _ = sender.send(query.unwrap_or_default()).await;
            "You can close this page, and go back to your terminal."
        };
        let exchange = async {
            let query = withy_system::timeout(LIMIT, queries.recv()).await.ok().flatten();
            let query = query
                .ok_or_else(|| Error::new("the sign-in was not completed").hint("try again"))?;
            ui::post(&self.dashboard, &format!("/oidc/secret?{query}&verifier={verifier}"), "none")
                .await
        };
        let secret = tokio::select! {
            secret = exchange => secret?,
            Err(error) = axum::serve(listener, Router::new().route("/", get(take))).into_future() => return Err(Error::new(error)),
        };
        let signed_in =
            client::greet_server(&server.with_token(&secret).map_err(Error::new)?).await?;
        client::keep_token(&secret)?;
        terminal::show_line(&format!(
            "Signed in to {} as {}.",
            server.url(),
            signed_in.terms.map(|it| it.token).unwrap_or_default()
        ))
    }
}
