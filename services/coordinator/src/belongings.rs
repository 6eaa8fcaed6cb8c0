//! What a client brings for the jobs of a run. It holds keys, so it is never stored or logged.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use withy_git::IncludedFile;

/// Variables that say where the client stood, or that would let a command act as withy.
const CLIENTS_OWN: [&str; 6] = [
    "PWD",
    "OLDPWD",
    "TRACEPARENT",
    "TRACESTATE",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

pub struct Belongings {
    pub environment: BTreeMap<OsString, OsString>,
    pub files: Vec<IncludedFile>,
}

impl Belongings {
    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(OsStr::new(name))?.to_str().map(str::to_owned)
    }

    /// What a worker and its commands see: no key, and nothing that points at the user's checkout.
    pub fn job_environment(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.environment.iter().filter(|(name, _)| {
            let is_withheld = withy_model::KEY_VARIABLES
                .iter()
                .chain(&CLIENTS_OWN)
                .any(|withheld| name == withheld);
            !is_withheld && !withy_git::is_repository_variable(name)
        })
    }

    /// The variables that say where a provider is and hold its key.
    pub fn provider_variables(&self, provider: &str) -> BTreeMap<String, String> {
        let prefix = format!("{}_", provider.to_uppercase());
        let variables =
            self.environment.iter().filter_map(|(name, value)| name.to_str().zip(value.to_str()));
        variables
            .filter(|(name, _)| name.starts_with(&prefix))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }
}
