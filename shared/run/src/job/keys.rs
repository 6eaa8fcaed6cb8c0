//! Which of a client's variables, and which values in its included files, are keys.

use std::collections::BTreeSet;
use std::ffi::OsString;

use withy_policy::{MIN_KEY_BYTES, Redactor, names_a_secret, secret_values};

use super::JobInputs;
use crate::settings::Settings;
use crate::settings::provider::{ANTHROPIC_HEADERS, KEY_VARIABLES, OPENAI_HEADERS, Provider};

/// Variables that jobs don't get: they give the client's directory or trace, or would let a command act as withy.
const CLIENTS_OWN: [&str; 6] = [
    "PWD",
    "OLDPWD",
    "TRACEPARENT",
    "TRACESTATE",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// A shorter secret would be found by chance.
const MIN_SECRET_BYTES: usize = 8;

pub struct Keys {
    /// Redacts keys from everything that is stored or shown.
    pub hidden: Redactor,
    /// Finds the keys that must not land in a task's work. Values that the user passed with `sandbox.env` may land.
    pub kept_from_landing: Redactor,
    /// The secrets in included files, which commands can read and print.
    pub kept_from_models: Vec<String>,
}

impl Keys {
    /// `included` holds the values from [`JobInputs::included_secrets`] that are to be treated as secrets.
    pub fn new(inputs: &JobInputs, settings: &Settings, mut included: Vec<String>) -> Self {
        let of_providers = inputs.provider_keys(settings);
        let names = inputs.environment.iter().filter_map(|(name, _)| name.to_str());
        let (passed, others): (Vec<_>, Vec<_>) = names
            .filter(|name| names_a_secret(name))
            .partition(|name| settings.sandbox.env.iter().any(|passed| passed == name));
        let values = |names: Vec<&str>| -> Vec<_> {
            names.into_iter().filter_map(|name| inputs.key(name)).collect()
        };
        let passed = values(passed);
        let mut withheld = values(others);
        included.retain(|key| !passed.contains(key));
        withheld.extend(included.clone());
        withheld.retain(|key| !passed.contains(key));
        withheld.extend(of_providers);
        withheld.extend(
            inputs.setup_secrets.values().filter(|it| it.len() >= MIN_SECRET_BYTES).cloned(),
        );
        Self {
            hidden: Redactor::new([withheld.clone(), passed].concat()),
            kept_from_landing: Redactor::new(withheld),
            kept_from_models: included,
        }
    }
}

impl JobInputs {
    pub fn included_secrets(&self) -> BTreeSet<String> {
        let files = self.files.iter();
        files
            .flat_map(|file| secret_values(&file.path, &String::from_utf8_lossy(&file.content)))
            .collect()
    }

    /// What a worker and its commands see: no key under any name, and nothing that points at the user's checkout.
    pub fn job_environment(&self, settings: &Settings) -> Vec<(OsString, OsString)> {
        let keys = self.provider_keys(settings);
        let is_passed = |(name, value): &&(OsString, OsString)| {
            !self.is_from_server
                && key_variables(settings)
                    .chain(CLIENTS_OWN)
                    .chain([ANTHROPIC_HEADERS])
                    .chain(OPENAI_HEADERS.map(|(_, variable)| variable))
                    .all(|withheld| name != withheld)
                && keys.iter().all(|key| !value.to_string_lossy().contains(key))
                && !withy_git::is_repository_variable(name)
        };
        self.environment.iter().filter(is_passed).cloned().collect()
    }

    /// A variable's value, if it is long enough to be a key.
    fn key(&self, name: &str) -> Option<String> {
        Some(self.variable(name)?.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_BYTES)
    }

    fn provider_keys(&self, settings: &Settings) -> Vec<String> {
        let headers = self.variable(ANTHROPIC_HEADERS).unwrap_or_default();
        let values =
            headers.lines().filter_map(|line| line.split_once(':')?.1.split_whitespace().last());
        let values = values.filter(|value| value.len() >= MIN_KEY_BYTES).map(str::to_owned);
        key_variables(settings).filter_map(|name| self.key(name)).chain(values).collect()
    }
}

/// The variables that a run's providers and its search read keys from.
pub fn key_variables(settings: &Settings) -> impl Iterator<Item = &str> {
    let custom = settings.providers.values().flat_map(Provider::variables);
    let search = settings.tools.search.as_ref().and_then(|search| search.key_env.as_deref());
    KEY_VARIABLES.iter().copied().chain(custom).chain(search)
}
