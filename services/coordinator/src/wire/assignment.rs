//! A job as its worker receives it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use withy_proto::v1;
use withy_run::message::write_path;
use withy_run::{ModelName, Plan};

use crate::driver::{Assignment, Attempt, Check, JobKind};
use crate::inputs::JobInputs;
use crate::machine::Changes;
use crate::providers::{Access, Upstream};

/// What a job is given beside its work.
pub struct AssignmentParts<'a> {
    pub inputs: &'a JobInputs,
    /// The store, for a worker that shares the coordinator's disk.
    pub store: Option<&'a Path>,
    pub subject: String,
    pub gateway_url: &'a str,
    pub token: &'a str,
    pub setup_token: &'a str,
    pub web_token: &'a str,
    /// Only the names in it are passed on, never a key.
    pub access: &'a Access,
    pub capture_content: bool,
}

pub fn write(assignment: &Assignment, parts: AssignmentParts<'_>) -> v1::Job {
    let AssignmentParts {
        inputs,
        store,
        subject,
        gateway_url,
        token,
        setup_token,
        web_token,
        access,
        capture_content,
    } = parts;
    let Assignment { spec, lease, start, snapshot, snapshot_entries, trace, kind, .. } = assignment;
    let work = match kind {
        JobKind::Check(check) => v1::job::Work::Check(v1::Check {
            with_fix: matches!(check, Check::Candidate { .. }),
            is_lone: matches!(check, Check::Lone | Check::Filters(_)),
            filters: if let Check::Filters(names) = check { names.clone() } else { Vec::new() },
        }),
        JobKind::Resolve { task, work, .. } => v1::job::Work::Resolve(v1::Resolve {
            task: Some(task.as_ref().into()),
            work: Some(write_changes(work)),
        }),
        JobKind::Attempt(attempt) => {
            v1::job::Work::Attempt(write_attempt(attempt, &spec.plan, access))
        }
    };
    let variables = inputs.job_environment(spec.plan.settings());
    v1::Job {
        run: spec.id.to_string(),
        number: lease.job.0,
        repository: Some((&spec.repository).into()),
        settings: Some(spec.plan.settings().into()),
        base: spec.base.to_string(),
        subject,
        branch: spec.branch.clone(),
        store_path: store.map(write_path).unwrap_or_default(),
        start: start.to_string(),
        snapshot: snapshot.as_ref().map(ToString::to_string),
        snapshot_entries: *snapshot_entries,
        belongings: Some(v1::Belongings {
            environment: variables
                .map(|(name, value)| v1::Variable {
                    name: name.as_bytes().into(),
                    value: value.as_bytes().into(),
                })
                .collect(),
            files: inputs.files.iter().cloned().map(Into::into).collect(),
            setup_secrets: spec
                .plan
                .settings()
                .setup
                .iter()
                .flat_map(|_| inputs.setup_secrets.clone())
                .collect(),
            hook_files: inputs.hook_files.iter().cloned().map(Into::into).collect(),
        }),
        traceparent: trace.to_string(),
        capture_content,
        gateway: Some(v1::Gateway {
            url: gateway_url.to_owned(),
            token: token.to_owned(),
            setup_token: setup_token.to_owned(),
            web_token: web_token.to_owned(),
        }),
        work: Some(work),
    }
}

pub fn write_advice(advice: Result<String, String>) -> v1::Advice {
    v1::Advice { is_error: advice.is_err(), text: advice.unwrap_or_else(|error| error) }
}

fn write_attempt(attempt: &Attempt, plan: &Plan, access: &Access) -> v1::Attempt {
    let task = attempt.task.as_ref();
    let answers = attempt.answers.clone();
    let (agents, models): (Vec<_>, Vec<_>) =
        plan.models_of(task).into_iter().partition(|model| model.agent().is_some());
    let routes = access.providers.iter().filter(|_| !agents.is_empty());
    v1::Attempt {
        task: Some(task.into()),
        brief: attempt.brief.as_ref().map(|brief| brief.text().to_owned()).unwrap_or_default(),
        models: models.into_iter().map(|name| model(plan, name, access)).collect(),
        routes: routes.map(|(name, upstream)| (name.clone(), route(upstream))).collect(),
        repair: attempt.repair.as_ref().map(|repair| v1::Repair {
            message: repair.brief.text().to_owned(),
            work: repair.work.as_ref().map(write_changes),
            later: repair.later.iter().map(write_changes).collect(),
        }),
        has_unlanded_work: attempt.has_unlanded_work,
        user_messages: attempt.user_messages.clone(),
        duty: attempt.duty.into(),
        role: plan.role_of(task).map(Into::into),
        delegates: attempt.delegates.iter().map(Into::into).collect(),
        subagents_left: attempt.subagents_left,
        answers: answers.map(|(turn, reports)| v1::Answers {
            turn,
            reports: reports.into_iter().map(write_advice).collect(),
        }),
    }
}

fn model(plan: &Plan, name: &ModelName, access: &Access) -> v1::Model {
    let source = if name.is_script() {
        plan.script(name.id()).map(|script| v1::model::Source::Script(script.to_owned()))
    } else {
        access.providers.get(name.provider()).map(route).map(v1::model::Source::Route)
    };
    v1::Model { name: name.to_string(), source }
}

fn route(Upstream { endpoint, .. }: &Upstream) -> v1::Route {
    v1::Route { api: endpoint.api.name().to_owned(), key_env: endpoint.key_env.clone() }
}

fn write_changes(Changes { start, commit }: &Changes) -> v1::Changes {
    v1::Changes { start: start.to_string(), commit: commit.to_string() }
}
