//! The headers sent to a provider: those from its SDK's environment variables, overridden by the user's own.

use std::collections::BTreeMap;

use withy_run::settings::provider::{self, ANTHROPIC_HEADERS, OPENAI_HEADERS, Provider};

use super::{EndpointError, variable};

pub(super) fn of(
    name: &str,
    custom: &Provider,
    env: &impl Fn(&str) -> Option<String>,
) -> Result<BTreeMap<String, String>, EndpointError> {
    let checked = |name: &str, value: &str, place: &str| {
        provider::header(name, value)
            .map_err(|_| EndpointError::BadHeader { place: place.to_owned() })
    };
    let mut headers = Vec::new();
    let lines =
        variable(env, ANTHROPIC_HEADERS).filter(|_| name == "anthropic").unwrap_or_default();
    for line in lines.lines().filter(|line| !line.trim().is_empty()) {
        let (name, value) = line.split_once(':').unwrap_or_default();
        headers.push(checked(name, value, ANTHROPIC_HEADERS)?);
    }
    for (header, source) in OPENAI_HEADERS.into_iter().filter(|_| name == "openai") {
        headers.extend(
            variable(env, source).map(|value| checked(header, &value, source)).transpose()?,
        );
    }
    for (header, template) in &custom.headers {
        let mut value = template.clone();
        for source in provider::variables_in(template) {
            let text = variable(env, source)
                .ok_or_else(|| EndpointError::NoHeader { variable: source.to_owned() })?;
            value = value.replace(&format!("${{{source}}}"), &text);
        }
        headers.push(checked(header, &value, &format!("the header `{header}`"))?);
    }
    Ok(headers.into_iter().collect())
}
