//! Gives a job what it needs besides its work: its inputs, its tokens and its routes to the models.

use std::sync::Arc;

use withy_proto::v1::model::Source;
use withy_run::job::{Attempt, Gateway, JobInputs, JobKind, Model, Route};
use withy_run::{ModelName, Plan};

use super::Context;
use super::assignment::Assignment;
use super::outside_calls::OutsideCalls;
use super::passes::{Holder, Token};
use crate::failure::Failure;
use crate::providers::Access;

impl Context {
    /// The returned tokens are valid until they are dropped.
    pub(super) async fn make_job(
        self: &Arc<Self>,
        Assignment { job, spec, lease, report, .. }: &mut Assignment,
        outside: Option<&Arc<OutsideCalls>>,
    ) -> Result<[Token; 3], Failure> {
        let inputs = &self.services.run_owner.inputs;
        let plan = &spec.plan;
        let models = job.attempt().into_iter().flat_map(|attempt| plan.models_of(&attempt.task));
        let access =
            Access::new(plan, models, inputs).map_err(|it| Failure::broken(it.to_string()))?;
        if let JobKind::Attempt(attempt) = &mut job.kind {
            add_routes(attempt, plan, &access);
        }
        job.subject = self.store.subject(job.task(), report.subject()).await?;
        job.store = spec.hosting.is_none().then(|| self.services.home.store(&spec.repository.id));
        job.capture_content = self.tracer.captures_content();
        job.inputs =
            JobInputs { environment: inputs.job_environment(&job.settings), ..inputs.clone() };
        // Headers and `key_command` may contain keys, so the worker gets neither.
        job.settings.providers.values_mut().for_each(|it| {
            it.headers.clear();
            it.key_command = None;
        });
        if spec.change.is_strangers {
            job.inputs.files.clear();
        }
        if job.settings.setup.is_none() || spec.change.is_strangers {
            job.inputs.setup_secrets.clear();
        }

        let passes = &self.services.passes;
        let issue = |access, holder| {
            passes
                .issue(self.clone(), *lease, access, holder, outside.cloned())
                .map_err(Failure::broken)
        };
        let web = issue(access.for_web(plan, inputs), Holder::Agent)?;
        let setup = issue(access.for_setup(plan), Holder::Setup)?;
        let own = issue(access, Holder::Agent)?;
        job.gateway = Gateway {
            url: passes.gateway_url.clone(),
            token: own.secret.clone(),
            setup_token: setup.secret.clone(),
            web_token: web.secret.clone(),
        };
        Ok([web, setup, own])
    }
}

/// Tells the attempt how to reach its models. It passes on only names, never a key.
fn add_routes(attempt: &mut Attempt, plan: &Plan, access: &Access) {
    let route = |it: &withy_proto::v1::Upstream| Route {
        api: it.api.clone(),
        key_env: if it.key_command.is_some() {
            "the output of `key_command`".to_owned()
        } else {
            it.key_env.clone()
        },
    };
    let model = |name: &ModelName| {
        let source = match name.is_script() {
            true => plan.script(name.id()).map(|script| Source::Script(script.to_owned())),
            false => access.providers.get(name.provider()).map(route).map(Source::Route),
        };
        Model { name: name.to_string(), source }
    };
    let (agents, models): (Vec<_>, Vec<_>) =
        plan.models_of(&attempt.task).into_iter().partition(|model| model.agent().is_some());
    let routes = access.providers.iter().filter(|_| !agents.is_empty());
    attempt.routes = routes.map(|(name, upstream)| (name.clone(), route(upstream))).collect();
    attempt.models = models.into_iter().map(model).collect();
}
