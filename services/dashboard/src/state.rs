//! What every request shares: whose dashboard this is, and who has signed in.

use std::sync::Arc;

use withy_client::Client;
use withy_proto::Remote;

use crate::oidc::Oidc;
use crate::sessions::Sessions;
use crate::starter::Starter;

/// The repository that a dashboard on the user's own machine is for.
pub struct Checkout {
    pub id: String,
    pub name: String,
    pub starter: Box<dyn Starter>,
    /// The address of a trace viewer, to which a trace's id is added.
    pub trace_viewer: Option<String>,
}

pub struct Dashboard {
    pub(crate) place: Place,
    pub(crate) sessions: Sessions,
}

pub(crate) enum Place {
    Own(Checkout),
    Team { server: Box<Remote>, public_origin: Option<String>, oidc: Option<Box<Oidc>> },
}

impl Dashboard {
    /// A dashboard for the user's own checkout. The only way to sign in is a link from [`Self::invite`].
    pub fn of_checkout(checkout: Checkout) -> Arc<Self> {
        Arc::new(Self { place: Place::Own(checkout), sessions: Sessions::default() })
    }

    /// A dashboard for a team's server, where each visitor has their own token. `public_origin` is its address behind a proxy.
    pub fn of_server(
        server: Remote,
        public_origin: Option<String>,
        oidc: Option<Oidc>,
    ) -> Arc<Self> {
        let place =
            Place::Team { server: Box::new(server), public_origin, oidc: oidc.map(Box::new) };
        Arc::new(Self { place, sessions: Sessions::default() })
    }

    /// Gives the path of a link that signs one browser in as `client`.
    pub fn invite(&self, client: Client) -> String {
        format!("/enter/{}", self.sessions.invite(client))
    }

    pub(crate) fn checkout(&self) -> Option<&Checkout> {
        match &self.place {
            Place::Own(checkout) => Some(checkout),
            Place::Team { .. } => None,
        }
    }

    pub(crate) fn oidc(&self) -> Option<&Oidc> {
        if let Place::Team { oidc, .. } = &self.place { oidc.as_deref() } else { None }
    }

    pub(crate) fn public_origin(&self) -> Option<&str> {
        match &self.place {
            Place::Own(_) => None,
            Place::Team { public_origin, .. } => public_origin.as_deref(),
        }
    }
}
