//! Asks the coordinator what a job's token allows, and learns when it expires.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use withy_policy::Redactor;
use withy_proto::Link;
use withy_proto::v1;
use withy_proto::v1::gate_client::GateClient;

use crate::estimate::Correction;
use crate::keyring::Keyring;
use crate::refusal::Refusal;
use crate::tasks::Tasks;

const ANSWER_LIMIT: Duration = Duration::from_secs(30);

/// What one lease may do. It holds keys, and so has no `Debug`.
pub(crate) struct Pass {
    pub token: String,
    pub providers: BTreeMap<String, v1::Upstream>,
    /// The providers that the lease may call but this gateway can't, each with the reason.
    pub lacking: BTreeMap<String, String>,
    pub trace_id: String,
    pub search: Option<v1::Upstream>,
    /// The hosts that it may open tunnels to.
    pub hosts: Vec<String>,
    /// The user's proxy and certificate variables.
    pub network: BTreeMap<String, String>,
    /// Redacts the secrets that the job's commands can read.
    pub redactor: Redactor,
    /// Cancelled when the lease ends, or the coordinator or the gateway does.
    pub ended: CancellationToken,
    /// Corrects input token estimates, from the counts of the lease's earlier calls.
    pub correction: Correction,
}

/// Why a token got no pass.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unidentified {
    #[error("the token does not belong to a running withy job")]
    Unknown,
    #[error("withy's coordinator could not be reached: {}", .0.message())]
    Coordinator(Status),
}

/// The passes of the leases that have used the gateway and not yet ended.
#[derive(Clone)]
pub(crate) struct Passes {
    gate: GateClient<Link>,
    tasks: Tasks,
    keyring: Option<Arc<Keyring>>,
    live: Arc<Mutex<HashMap<String, Arc<Pass>>>>,
}

impl From<Status> for Unidentified {
    fn from(status: Status) -> Unidentified {
        match status.code() {
            Code::Unauthenticated => Unidentified::Unknown,
            _ => Unidentified::Coordinator(status),
        }
    }
}

impl Passes {
    pub fn new(gate: GateClient<Link>, tasks: Tasks, keyring: Option<Keyring>) -> Passes {
        Passes { gate, tasks, keyring: keyring.map(Arc::new), live: Arc::default() }
    }

    /// Starts work that goes on after its request has been answered, and ends with the server.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
    }

    pub async fn identify(&self, token: &str) -> Result<Arc<Pass>, Unidentified> {
        if let Some(pass) = self.live().get(token) {
            return Ok(pass.clone());
        }
        let asking = async {
            let request = v1::Token { secret: token.to_owned() };
            let mut lease = self.gate.clone().identify(request).await?.into_inner();
            Ok::<_, Status>((lease.message().await?, lease))
        };
        let (granted, mut lease) = withy_system::timeout(ANSWER_LIMIT, asking)
            .await
            .unwrap_or_else(|_| Err(Status::deadline_exceeded("it gave no answer")))?;
        let mut granted = granted.ok_or(Unidentified::Unknown)?;
        let lacking =
            self.keyring.as_ref().map(|keyring| keyring.fill(&mut granted)).unwrap_or_default();
        let pass = Arc::new(Pass {
            token: token.to_owned(),
            providers: granted.providers.into_iter().collect(),
            lacking,
            trace_id: granted.trace_id,
            search: granted.search,
            hosts: granted.hosts,
            network: granted.network.into_iter().collect(),
            redactor: Redactor::new(granted.redacted),
            ended: CancellationToken::new(),
            correction: Correction::default(),
        });
        self.live().insert(token.to_owned(), pass.clone());
        let passes = self.clone();
        let token = token.to_owned();
        let end = pass.ended.clone().drop_guard();
        self.spawn(async move {
            while let Ok(Some(_)) = lease.message().await {}
            passes.live().remove(&token);
            drop(end);
        });
        Ok(pass)
    }

    fn live(&self) -> MutexGuard<'_, HashMap<String, Arc<Pass>>> {
        self.live.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Unidentified> for Refusal {
    fn from(error: Unidentified) -> Refusal {
        let status = match error {
            Unidentified::Unknown => StatusCode::UNAUTHORIZED,
            Unidentified::Coordinator(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Refusal::new(status, error.to_string())
    }
}
