//! Makes a Kubernetes Job for each lease.

mod objects;
mod pods;

use std::fmt::Debug;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodTemplate, Secret};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, Config};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use withy_proto::{Pulse, root_cause};

use self::pods::PodState;
use super::tickets::Ticket;
use super::{Order, Worker};
use crate::failure::{Failure, FailureClass};
use crate::wire::job::WorkerStream;

/// The PodTemplate for a job with no label. For a job with a label, `-LABEL` is appended.
const TEMPLATE: &str = "withy-worker";
const LOOK_INTERVAL: Duration = Duration::from_secs(2);
const ANSWER_LIMIT: Duration = Duration::from_secs(20);
const ATTEMPTS: u32 = 3;

pub struct Cluster {
    jobs: Api<Job>,
    pods: Api<Pod>,
    secrets: Api<Secret>,
    templates: Api<PodTemplate>,
    /// How long a Pod may take to start. A node may have to be made for it first.
    patience: Duration,
}

impl Cluster {
    /// Uses `KUBECONFIG`, or the service account of the Pod that this runs in.
    pub async fn connect(namespace: &str, patience: Duration) -> Result<Self, String> {
        let unusable =
            |error: &dyn std::error::Error| format!("Kubernetes can't be reached: {error}");
        let mut config = Config::infer().await.map_err(|error| unusable(&error))?;
        (config.connect_timeout, config.read_timeout) = (Some(ANSWER_LIMIT), Some(ANSWER_LIMIT));
        let client = Client::try_from(config).map_err(|error| unusable(&error))?;
        Ok(Self {
            jobs: Api::namespaced(client.clone(), namespace),
            pods: Api::namespaced(client.clone(), namespace),
            secrets: Api::namespaced(client.clone(), namespace),
            templates: Api::namespaced(client, namespace),
            patience,
        })
    }

    pub(super) async fn launch(
        &self,
        order: &Order<'_>,
        mut ticket: Ticket<'_>,
        pulse: Pulse,
        worker: &mut Worker,
    ) -> Result<WorkerStream, Failure> {
        let name = objects::name(order);
        *worker = Worker::Job(name.clone());
        self.create(order, &ticket.secret, pulse)
            .await
            .map_err(|cause| FailureClass::Unplaced.because(cause))?;
        tokio::select! {
            stream = ticket.arrival() => Ok(stream),
            absence = self.watch(&name, order) => Err(absence),
        }
    }

    /// Deletes a Job with its Pod and its Secret, and says how the Pod had ended, if it had.
    pub(super) async fn remove(&self, name: &str) -> Option<String> {
        let state = self.state(name).await;
        match self.jobs.delete(name, &DeleteParams::background()).await {
            Err(error) if !has_code(&error, 404) => {
                tracing::warn!(job = name, %error, "a Job was not deleted")
            }
            _ => {}
        }
        if let PodState::Ended(how) = state { Some(how) } else { None }
    }

    async fn create(&self, order: &Order<'_>, ticket: &str, pulse: Pulse) -> Result<(), String> {
        let template =
            order.label.map_or(TEMPLATE.to_owned(), |label| format!("{TEMPLATE}-{label}"));
        let found = with_retries(|| self.templates.get_opt(&template))
            .await?
            .and_then(|found| found.template);
        let pod = found.ok_or_else(|| format!("there is no PodTemplate `{template}`"))?;
        let job = objects::job(order, pod, self.patience, pulse);
        let job = match create_once(&self.jobs, &job).await? {
            Some(made) => made,
            None => {
                with_retries(|| self.jobs.get(job.metadata.name.as_deref().unwrap_or_default()))
                    .await?
            }
        };
        // The Secret comes second, so that the Job can own it. Its Pod waits for it.
        create_once(&self.secrets, &objects::secret(&job, ticket)).await.map(drop)
    }

    /// Resolves once it is clear that no worker will dial in.
    async fn watch(&self, name: &str, order: &Order<'_>) -> Failure {
        let mut waited = Duration::ZERO;
        loop {
            sleep(LOOK_INTERVAL).await;
            let cause = match self.state(name).await {
                PodState::Ended(how) => {
                    return FailureClass::WorkerLost
                        .because(format!("its Pod ended before it connected: {how}"));
                }
                PodState::Stuck(cause) => {
                    (order.warn)(format!("a job is waiting, since {cause}"));
                    cause
                }
                PodState::Waiting(cause) => cause,
            };
            waited += LOOK_INTERVAL;
            if waited >= self.patience {
                return FailureClass::Unplaced.because(cause);
            }
        }
    }

    async fn state(&self, name: &str) -> PodState {
        match self
            .pods
            .list(&ListParams::default().labels(&format!("{}={name}", objects::LEASE_LABEL)))
            .await
        {
            Ok(pods) => pods::state(pods.items.first()),
            Err(error) => PodState::Waiting(explain(&error)),
        }
    }
}

/// Returns `None` if the object already exists, as when an earlier try succeeded but its response was lost.
async fn create_once<T: Clone + Debug + DeserializeOwned + Serialize>(
    api: &Api<T>,
    object: &T,
) -> Result<Option<T>, String> {
    with_retries(|| async {
        match api.create(&PostParams::default(), object).await {
            Err(error) if has_code(&error, 409) => Ok(None),
            made => made.map(Some),
        }
    })
    .await
}

async fn with_retries<T, F: Future<Output = kube::Result<T>>>(
    call: impl Fn() -> F,
) -> Result<T, String> {
    for _ in 1..ATTEMPTS {
        match call().await {
            Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => {
                return Err(explain(&kube::Error::Api(status)));
            }
            Err(_) => {}
            Ok(answer) => return Ok(answer),
        }
        sleep(LOOK_INTERVAL).await;
    }
    call().await.map_err(|error| explain(&error))
}

fn has_code(error: &kube::Error, code: u16) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == code)
}

fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => format!("Kubernetes refused: {}", status.message),
        _ => format!("Kubernetes does not answer: {}", root_cause(error)),
    }
}
