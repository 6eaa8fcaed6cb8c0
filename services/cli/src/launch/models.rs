//! Checks that every task's model can be asked, so that no task is paid for in a run that cannot finish.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};

use withy_config::{PROJECT_CONFIG, Privilege};
use withy_model::{Custom, Endpoint, EndpointError, Script};
use withy_run::{ModelName, Plan, Settings};

use crate::error::{Error, Result};

/// The model that the key in the environment picks.
pub fn default_model() -> Option<String> {
    withy_model::default_model(variable)
}

/// `denied` is what the project asks for and does not get. It is `None` for a server, which has its own providers.
pub fn check(plan: &Plan, denied: Option<&[Privilege]>) -> Result<()> {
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
        endpoint(plan.settings(), model.provider(), denied)
            .map_err(|error| error.context(&format!("cannot use the {role} `{model}`")))?;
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
            return Err(Error::new(format!("the script `{file}` has no reply for task `{id}`"))
                .hint(format!(
                    "add a [[{id}]] table for each reply, and call Finish in the last"
                )));
        }
    }
    Ok(())
}

/// The address and the key of the provider `name`.
pub fn endpoint(settings: &Settings, name: &str, denied: &[Privilege]) -> Result<Endpoint> {
    let own = settings.providers.get(name).cloned().unwrap_or_default();
    let custom = Custom {
        api: own.api.as_deref(),
        base_url: own.base_url.as_deref(),
        key_env: own.key_env.as_deref(),
    };
    Endpoint::resolve(name, custom, variable).map_err(|error| match error {
        EndpointError::UnknownProvider { .. } | EndpointError::Incomplete { .. }
            if denied.iter().any(|asked| asked.is_provider(name)) =>
        {
            Error::new(format!(
                "the provider `{name}` is defined in {PROJECT_CONFIG}, which you have not trusted"
            ))
            .hint("read the file, then agree with --trust")
        }
        EndpointError::UnknownProvider { provider } => {
            Error::new(format!("there is no provider `{provider}`")).hint(format!(
                "name a model as anthropic/ID, openai/ID, openrouter/ID, ollama/ID or script/FILE, or give \
                 `api` and `base_url` under [providers.{provider}]"
            ))
        }
        EndpointError::Incomplete { .. } | EndpointError::UnknownApi { .. } => Error::new(error),
        EndpointError::NoKey { key_env } => Error::new(format!("{key_env} is not set"))
            .hint("set it to your key, or choose another model with --model or in `fallback`"),
        EndpointError::BadKey { key_env } => {
            Error::new(format!("{key_env} holds characters that no key has"))
                .hint("set it to the key alone, on one line")
        }
        EndpointError::BadUrl { .. } => Error::new(error)
            .hint("set it to the server's http:// or https:// address, or unset it"),
    })
}

fn parse_script(plan: &Plan, file: &str) -> Result<Script> {
    let text = plan.script(file).expect("a plan holds every script that its tasks name");
    Script::parse(text).map_err(|error| {
        Error::new(format!("the script `{file}`, {error}"))
            .hint("each [[TASK]] table is one reply, with `text`, `delay` and `calls`")
    })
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
            Plan::parse(&format!("{top}\n{local}\n[[task]]\nid = 'a'\nprompt = 'x'")).unwrap();
        check(&plan, Some(denied)).unwrap_err().cause().to_owned()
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
        let denied =
            [Privilege { file: PROJECT_CONFIG.into(), setting, effect: "", value: String::new() }];
        assert!(refusal("model = 'theirs/m'", &denied).contains("have not trusted"));
        assert!(refusal("model = 'ghost/m'", &denied).contains("no provider"));
    }
}
