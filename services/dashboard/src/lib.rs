//! Web pages that show and steer runs, rendered here and kept live over server-sent events.
//!
//! It is a client of the coordinator like any other, and stores nothing: all that it keeps, in memory, is who has signed
//! in. It reads none of the user's files; a [`Starter`] does whatever needs them.
//!
//! Every text reaches a page through a template, which escapes it, and no page may run a script but the one asset
//! (`what_agents_and_repositories_write_stays_text`).

mod access;
mod actions;
mod guard;
mod hosted;
mod live;
mod pages;
mod routes;

use std::io;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::net::TcpListener;
use withy_client::Client;
use withy_client::view::Run;
use withy_proto::Remote;
use withy_run::Budget;

use crate::access::Sessions;

/// Starts and resumes runs, and leaves them detached. An error is a sentence for the user.
pub trait Starter: Send + Sync {
    /// Gives the new run's id. `like` is the run whose repository and settings it takes, where there is no checkout.
    fn start<'a>(
        &'a self,
        client: &'a Client,
        goal: String,
        like: &'a str,
    ) -> BoxFuture<'a, Result<String, String>>;

    fn resume<'a>(
        &'a self,
        client: &'a Client,
        run: &'a Run,
        budget: Budget,
    ) -> BoxFuture<'a, Result<(), String>>;
}

/// The repository that a dashboard on the user's own machine is for.
pub struct Checkout {
    pub id: String,
    pub name: String,
    pub starter: Box<dyn Starter>,
    /// The address of a trace viewer, to which a trace's id is added.
    pub trace_viewer: Option<String>,
}

pub struct Dashboard {
    place: Place,
    sessions: Sessions,
}

enum Place {
    Own(Checkout),
    Team { server: Box<Remote>, public_origin: Option<String> },
}

impl Dashboard {
    /// Only [`Self::invite`] lets anybody in.
    pub fn of_checkout(checkout: Checkout) -> Arc<Self> {
        Arc::new(Self { place: Place::Own(checkout), sessions: Sessions::default() })
    }

    /// Each visitor brings a token of the server's. `public_origin` is its address behind a proxy.
    pub fn of_server(server: Remote, public_origin: Option<String>) -> Arc<Self> {
        let place = Place::Team { server: Box::new(server), public_origin };
        Arc::new(Self { place, sessions: Sessions::default() })
    }

    /// Gives the path of a link that signs one browser in as `client`.
    pub fn invite(&self, client: Client) -> String {
        format!("/enter/{}", self.sessions.invite(client))
    }

    /// Serves until the future is dropped.
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        axum::serve(listener, routes::all(self)).await
    }

    fn checkout(&self) -> Option<&Checkout> {
        match &self.place {
            Place::Own(checkout) => Some(checkout),
            Place::Team { .. } => None,
        }
    }

    fn public_origin(&self) -> Option<&str> {
        match &self.place {
            Place::Own(_) => None,
            Place::Team { public_origin, .. } => public_origin.as_deref(),
        }
    }
}
