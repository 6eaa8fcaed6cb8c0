mod starter;

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::net::TcpListener;
use url::Url;
use withy_dashboard::{Checkout, Dashboard};

use self::starter::FromCheckout;
use crate::client;
use crate::error::{Error, Result};
use crate::flags::StartFlags;
use crate::follow::{is_interactive, listen_for_signals};
use crate::terminal::{self, Tone, keyboard};
use crate::{lookup, server};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The localhost port to listen on [default: any free port]
    #[arg(long)]
    port: Option<u16>,
    /// Print the link, and open no browser
    #[arg(long)]
    no_open: bool,
    /// The URL prefix of trace links [default: Jaeger's, on the host of your OTLP endpoint]
    #[arg(long, env = crate::trace_viewer::VARIABLE, value_name = "URL")]
    trace_url: Option<Url>,
    /// Get a one-time link to a team's dashboard instead, with the token in WITHY_TOKEN
    #[arg(long, value_name = "URL", conflicts_with = "port")]
    at: Option<Url>,
    /// Print the link as JSON, and open no browser
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    start: StartFlags,
}

const EXAMPLES: &str = "\
Examples:
  withy ui
  withy ui --port 7422 --no-open --max-usd 20
  withy ui --at http://localhost:7422";

const WATCH_INTERVAL: Duration = Duration::from_millis(500);
const LINK_LIMIT: Duration = Duration::from_secs(30);

impl Args {
    pub async fn execute(mut self) -> Result<()> {
        let is_at_hand = is_interactive(self.json);
        let as_json = self.json;
        let opens = is_at_hand && !self.no_open;
        if let Some(dashboard) = &self.at {
            return offer(&link_to(dashboard).await?, opens, as_json);
        }
        let repository = lookup::repository().await?;
        self.start.settle_trust(&repository)?;
        let home = repository.home()?;
        let mut signals = listen_for_signals()?;
        let client = lookup::connect(Some(&repository)).await?;
        client
            .some_runs(&repository.id, crate::view::latest(1))
            .await
            .map_err(|error| repository.explain(error))?;

        let cannot_listen = |error| {
            Error::new(format!("cannot listen on that port: {error}"))
                .hint("choose another with --port")
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port.unwrap_or(0)))
            .await
            .map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        self.start.wait_for_approvals = true;
        let dashboard = Dashboard::of_checkout(Checkout {
            id: repository.id.clone(),
            name: repository.git.top().file_name().unwrap_or_default().display().to_string(),
            trace_viewer: self.trace_url.map(String::from).or_else(crate::trace_viewer::usual),
            starter: Box::new(FromCheckout { repository, flags: self.start }),
        });
        let link = || format!("http://{address}{}", dashboard.invite(client.clone()));
        offer(&link(), opens, as_json)?;
        if is_at_hand {
            terminal::note_line(
                Tone::Faint,
                "The link works once. Press Enter for a new link, or Ctrl-C to close the dashboard; runs keep going.",
            );
        }
        let watch = async {
            loop {
                tokio::time::sleep(WATCH_INTERVAL).await;
                // Only a new connection starts a coordinator. The dashboard's own client then reconnects to it.
                if !server::is_chosen() && client.is_lost().await {
                    let _ = client::connect(&home).await;
                }
                if is_at_hand && keyboard::line().is_some() {
                    offer(&link(), false, false)?;
                }
            }
        };
        tokio::select! {
            served = dashboard.clone().serve(listener) => served.map_err(Error::new),
            failed = watch => failed,
            () = signals.next() => Ok(()),
        }
    }
}

pub fn offer(link: &str, opens: bool, as_json: bool) -> Result<()> {
    if opens {
        let mut opener = tokio::process::Command::new(if cfg!(target_os = "macos") {
            "open"
        } else {
            "xdg-open"
        });
        // If no browser opens, the user can still use the printed link.
        let _ = opener
            .arg(link)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
    }
    match as_json {
        true => terminal::show_json_text(&json!({"url": link}).to_string()),
        false => terminal::show(|page| page.line(Tone::Accent, link)),
    }
}

async fn link_to(dashboard: &Url) -> Result<String> {
    let path = post(dashboard, "/links", &client::token()?).await?;
    let is_link = path.starts_with("/enter/");
    let link = is_link.then(|| dashboard.origin().ascii_serialization() + &path);
    link.ok_or_else(|| {
        Error::new(format!("{dashboard} is not a withy dashboard")).hint("check the address")
    })
}

/// Posts to a team's dashboard, and returns the response body.
pub async fn post(dashboard: &Url, path: &str, token: &str) -> Result<String> {
    let origin = dashboard.origin().ascii_serialization();
    let is_loopback = dashboard.host_str().is_some_and(withy_system::is_loopback);
    if dashboard.scheme() != "https" && !is_loopback && !server::is_insecure() {
        return Err(Error::new(format!("the token would travel unencrypted to {dashboard}")).hint(
            "use the dashboard's https:// address, or --insecure on a network that you trust",
        ));
    }
    let failed = |error| {
        Error::new(format!("cannot reach {origin}: {}", withy_model::failure_of(error)))
            .hint("check the address, and that the dashboard is up")
    };
    let roots = withy_model::Roots::named_by(|name| std::env::var(name).ok());
    let http =
        roots.trust(withy_model::client_builder().timeout(LINK_LIMIT)).map_err(Error::new)?;
    let http = if is_loopback { http.no_proxy() } else { http }.build().map_err(failed)?;
    let answer =
        http.post(format!("{origin}{path}")).bearer_auth(token).send().await.map_err(failed)?;
    match (answer.status(), answer.text().await.map_err(failed)?) {
        (status, text) if status.is_success() => Ok(text),
        (status, said) => Err(Error::new(format!(
            "{origin} answered {status}: {:.300}",
            terminal::first_line(&said)
        ))
        .hint("check the address, and your token")),
    }
}
