//! The models that a job's agent may ask.

use std::error::Error;

use withy_model::{CallLimits, Endpoint, Model, Script, Thinking};
use withy_outside::Route;
use withy_proto::v1::model::Source;
use withy_run::ModelName;
use withy_run::job::{self, Attempt, Gateway};

use crate::WorkerError;

/// A built-in agent's own model, and then the fallbacks.
pub fn models(attempt: &Attempt, gateway: &Gateway) -> Result<Vec<Model>, WorkerError> {
    if attempt.models.is_empty() {
        return Err(bad_job("its agent has no model"));
    }
    attempt.models.iter().map(|it| model(it, attempt, gateway).map_err(bad_job)).collect()
}

/// The providers that an outside agent may call.
pub fn routes(attempt: &Attempt) -> Result<Vec<Route>, WorkerError> {
    let route = |(provider, job::Route { api, key_env })| {
        Ok(Route { provider, api: api.parse().map_err(bad_job)?, key_env })
    };
    attempt.routes.clone().into_iter().map(route).collect()
}

fn model(
    model: &job::Model,
    attempt: &Attempt,
    gateway: &Gateway,
) -> Result<Model, Box<dyn Error>> {
    let name: ModelName = model.name.parse()?;
    Ok(match model.source.as_ref().ok_or("a model has no source")? {
        Source::Script(text) => Model::scripted(&Script::parse(text)?, attempt.task.id.as_str()),
        Source::Route(job::Route { api, key_env }) => {
            let Gateway { url, token, .. } = gateway;
            let endpoint =
                Endpoint::through_gateway(url, token, name.provider(), api.parse()?, key_env);
            Model::remote(endpoint, name.id(), CallLimits::default())?
                .with_thinking(Thinking::new(attempt.task.effort, attempt.duty))
        }
    })
}

fn bad_job(error: impl ToString) -> WorkerError {
    WorkerError::BadJob(error.to_string())
}
