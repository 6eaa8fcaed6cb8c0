//! Who makes a call, and what they may see.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use withy_git::{RepositoryId, RepositoryName};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Client,
    Worker,
    Gateway,
    /// A client that also sets the specs that the dashboard's goals start from.
    Forge,
    /// The dashboard, which signs people in.
    Dashboard,
    Admin,
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// Its token's name.
    pub name: String,
    pub role: Role,
    /// The repositories that it may see. Empty means all.
    pub repositories: Vec<RepositoryName>,
}

impl Caller {
    /// No token can have this name.
    pub const SOCKET: &str = "(socket)";

    /// The socket's caller is an administrator, since whoever can open the socket can read the coordinator's files too.
    pub fn on_socket() -> Self {
        Self { name: Self::SOCKET.to_owned(), role: Role::Admin, repositories: Vec::new() }
    }

    pub fn may_see(&self, repository: &RepositoryId) -> bool {
        self.repositories.is_empty() || self.repositories.iter().any(|name| name.has_id(repository))
    }
}

impl Role {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Worker => "worker",
            Self::Gateway => "gateway",
            Self::Forge => "forge",
            Self::Dashboard => "dashboard",
            Self::Admin => "admin",
        }
    }

    /// Whether it may call a gRPC service, by that service's full name.
    pub fn may_call(self, service: &str) -> bool {
        match service {
            "withy.v1.Coordinator" => matches!(self, Self::Client | Self::Forge | Self::Admin),
            "withy.v1.Jobs" => self == Self::Worker,
            "withy.v1.Gate" => self == Self::Gateway,
            "withy.v1.People" => self == Self::Dashboard,
            "withy.v1.Access" => self == Self::Admin,
            // Health and reflection.
            _ => service.starts_with("grpc."),
        }
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all =
            [Self::Client, Self::Worker, Self::Gateway, Self::Forge, Self::Dashboard, Self::Admin];
        all.into_iter()
            .find(|role| role.as_str() == text)
            .ok_or("a role is client, worker, gateway, forge, dashboard or admin")
    }
}
