//! The Job and the Secret of one lease.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{
    EnvVar, EnvVarSource, PodTemplateSpec, Secret, SecretKeySelector,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::Resource;
use kube::api::ObjectMeta;
use withy_proto::{HEARTBEAT_VARIABLE, Pulse, TICKET_VARIABLE};

use crate::launcher::Order;

pub const LEASE_LABEL: &str = "withy/lease";
const TICKET_KEY: &str = "ticket";
const SECONDS_TO_LIVE: i32 = 600;
/// The resource limits for a template that sets none.
const LIMITS: [(&str, &str); 2] = [("cpu", "2"), ("memory", "4Gi")];

/// A lease always gets the same name, so making it twice is harmless.
pub fn name(order: &Order<'_>) -> String {
    format!("withy-{}-{}-{}", order.spec.id, order.lease.job.0, order.lease.epoch)
}

/// The template's first container is the worker. The coordinator alone decides whether a job is tried again.
pub fn job(
    order: &Order<'_>,
    mut template: PodTemplateSpec,
    patience: Duration,
    pulse: Pulse,
) -> Job {
    let name = name(order);
    let labels = [
        ("app.kubernetes.io/name", "withy"),
        ("app.kubernetes.io/component", "worker"),
        ("withy/run", order.spec.id.as_str()),
        (LEASE_LABEL, &name),
    ];
    let labels = BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
    template.metadata.get_or_insert_default().labels.get_or_insert_default().extend(labels.clone());
    let pod = template.spec.get_or_insert_default();
    pod.restart_policy = Some("Never".to_owned());
    pod.automount_service_account_token.get_or_insert(false);
    if let Some(worker) = pod.containers.first_mut() {
        let secret =
            SecretKeySelector { name: name.clone(), key: TICKET_KEY.to_owned(), optional: None };
        let ticket = EnvVarSource { secret_key_ref: Some(secret), ..EnvVarSource::default() };
        worker.env.get_or_insert_default().extend([
            EnvVar { name: TICKET_VARIABLE.to_owned(), value: None, value_from: Some(ticket) },
            EnvVar {
                name: HEARTBEAT_VARIABLE.to_owned(),
                value: Some(pulse.setting()),
                value_from: None,
            },
        ]);
        let resources = worker.resources.get_or_insert_default();
        for (resource, default) in LIMITS {
            // A limit may not be under its request.
            let asked =
                resources.requests.as_ref().and_then(|requests| requests.get(resource).cloned());
            let limit = asked.unwrap_or_else(|| Quantity(default.to_owned()));
            resources.limits.get_or_insert_default().entry(resource.to_owned()).or_insert(limit);
        }
    }
    let spec = JobSpec {
        template,
        backoff_limit: Some(0),
        active_deadline_seconds: Some((patience + order.time_limit).as_secs().cast_signed()),
        ttl_seconds_after_finished: Some(SECONDS_TO_LIVE),
        ..JobSpec::default()
    };
    let metadata = ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() };
    Job { metadata, spec: Some(spec), status: None }
}

/// The Secret with the lease's ticket. The Job owns it, so it is deleted with the Job.
pub fn secret(job: &Job, ticket: &str) -> Secret {
    let metadata = ObjectMeta {
        name: job.metadata.name.clone(),
        owner_references: Some(Vec::from_iter(job.owner_ref(&()))),
        ..ObjectMeta::default()
    };
    let data = BTreeMap::from([(TICKET_KEY.to_owned(), ticket.to_owned())]);
    Secret { metadata, string_data: Some(data), immutable: Some(true), ..Secret::default() }
}
