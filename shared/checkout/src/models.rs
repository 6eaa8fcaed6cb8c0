//! Checks that every task's model can be called, so that no task is paid for in a run that cannot finish.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use withy_config::Privilege;
use withy_model::{Endpoint, EndpointError, Script};
use withy_run::{ModelName, Plan, Settings};

use crate::error::{Error, Result};

/// The model that the key in the environment picks.
pub fn default_model() -> Option<String> {
    withy_model::default_model(variable)
}

/// `denied` is what an untrusted project asks for. It is `None` for a server, which has its own providers.
pub(crate) fn check(plan: &Plan, denied: Option<&[Privilege]>) -> Result<()> {
    if let Some(denied) = denied {
        check_providers(plan, denied)?;
    }
    check_scripts(plan)
}

fn check_providers(plan: &Plan, denied: &[Privilege]) -> Result<()> {
    let mut providers = HashSet::new();
    for model in plan
        .needed_models()
        .filter(|it| !it.is_script() && it.agent().is_none() && providers.insert(it.provider()))
    {
        let role = if plan.settings().fallback.contains(model) { "fallback" } else { "model" };
        endpoint(plan.settings(), model.provider(), denied).map_err(|cause| Error::Unusable {
            role,
            name: format!("`{model}`"),
            cause: cause.into(),
        })?;
    }
    Ok(())
}

fn check_scripts(plan: &Plan) -> Result<()> {
    let of_tasks = plan.tasks().iter().map(|task| (task.id.as_str(), task.model()));
    let of_goal = plan.planning().map(|_| ("supervisor", plan.settings().supervisor.own_model()));
    let mut scripts = HashMap::new();
    for (id, model) in of_tasks.chain(of_goal) {
        let Some(file) = model.filter(|model| model.is_script()).map(ModelName::id) else {
            continue;
        };
        let script = match scripts.entry(file) {
            Entry::Occupied(parsed) => parsed.into_mut(),
            Entry::Vacant(unparsed) => unparsed.insert(parse_script(plan, file)?),
        };
        if !script.has_task(id) {
            return Err(Error::NoReply { file: file.to_owned(), task: id.to_owned() });
        }
    }
    Ok(())
}

/// The address and the key of the provider `name`.
pub fn endpoint(settings: &Settings, name: &str, denied: &[Privilege]) -> Result<Endpoint> {
    let own = settings.providers.get(name).cloned().unwrap_or_default();

    Endpoint::resolve(name, &own, variable).map_err(|error| match error {
        EndpointError::UnknownProvider { .. } | EndpointError::Incomplete { .. }
            if denied.iter().any(|asked| asked.is_provider(name)) =>
        {
            Error::UntrustedProvider(name.to_owned())
        }
        EndpointError::UnknownProvider { provider } => Error::UnknownProvider(provider),
        EndpointError::NoKey { key_env } => Error::NoKey(key_env),
        EndpointError::BadKey { key_env } => Error::BadKey(key_env),
        _ => Error::Endpoint(error),
    })
}

fn parse_script(plan: &Plan, file: &str) -> Result<Script> {
    let text = plan.script(file).expect("a plan holds every script that its tasks name");
    Script::parse(text).map_err(|cause| Error::BadScript { file: file.to_owned(), cause })
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(top: &str, denied: &[Privilege]) -> String {
        let local = "providers.local = { api = 'openai-chat', base_url = 'http://127.0.0.1:1' }";
        let plan =
            withy_config::parse_plan(&format!("{top}\n{local}\n[[task]]\nid = 'a'\nprompt = 'x'"))
                .unwrap();
        check(&plan, Some(denied)).unwrap_err().to_string()
    }

    #[test]
    fn a_fallback_is_checked_like_the_model() {
        assert_eq!(
            refusal("model = 'local/m'\nfallback = ['ghost/m']", &[]),
            "cannot use the fallback `ghost/m`: there is no provider `ghost`"
        );
    }

    #[test]
    fn a_provider_that_only_an_untrusted_project_defines_is_said_to_be_so() {
        let setting = "providers.theirs".to_owned();
        let denied = [Privilege {
            file: withy_config::PROJECT_CONFIG.into(),
            setting,
            effect: "",
            value: String::new(),
        }];
        assert!(refusal("model = 'theirs/m'", &denied).contains("have not trusted"));
        assert!(refusal("model = 'ghost/m'", &denied).contains("no provider"));
    }
}
