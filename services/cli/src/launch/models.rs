//! Checks that every task's model can be asked, so that no task is paid for in a run that cannot finish.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use withy_model::{Endpoint, EndpointError, Script};
use withy_plan::{Action, ModelName, Plan};

use crate::error::{Error, Result};

/// The model that the key in the environment picks.
pub fn default_model() -> Option<String> {
    withy_model::default_model(variable)
}

pub fn check(plan: &Plan) -> Result<()> {
    let mut providers = HashSet::new();
    let mut scripts = HashMap::new();
    for task in plan.tasks() {
        let Action::Prompt { model, .. } = &task.action else { continue };
        if !model.is_script() {
            if providers.insert(model.provider()) {
                check_provider(model)?;
            }
            continue;
        }
        let (file, id) = (model.id(), &task.id);
        let script = match scripts.entry(file) {
            Entry::Occupied(parsed) => parsed.into_mut(),
            Entry::Vacant(unparsed) => unparsed.insert(parse_script(plan, file)?),
        };
        if !script.has_task(id.as_str()) {
            return Err(Error::new(format!("the script `{file}` has no reply for task `{id}`"))
                .hint(format!(
                    "add a [[{id}]] table for each reply, and call Finish in the last"
                )));
        }
    }
    Ok(())
}

fn check_provider(model: &ModelName) -> Result<()> {
    let error = match Endpoint::built_in(model.provider(), variable) {
        Ok(_) => return Ok(()),
        Err(error) => error,
    };
    let error = match error {
        EndpointError::UnknownProvider { provider } => {
            Error::new(format!("there is no provider `{provider}`"))
                .hint("name a model as anthropic/ID, openai/ID or script/FILE")
        }
        EndpointError::NoKey { key_env } => Error::new(format!("{key_env} is not set"))
            .hint("set it to your key, or choose another model with --model"),
        EndpointError::BadKey { key_env } => {
            Error::new(format!("{key_env} holds characters that no key has"))
                .hint("set it to the key alone, on one line")
        }
        EndpointError::BadUrl { .. } => Error::new(error)
            .hint("set it to the server's http:// or https:// address, or unset it"),
    };
    Err(error.context(&format!("cannot use the model `{model}`")))
}

fn parse_script(plan: &Plan, file: &str) -> Result<Script> {
    let text = plan.script(file).expect("a plan holds every script that its tasks name");
    Script::parse(text).map_err(|error| {
        Error::new(format!("the script `{file}`, {error}"))
            .hint("each [[TASK]] table is one reply, with `text`, `delay` and `calls`")
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
