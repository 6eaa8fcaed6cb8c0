//! The environment and the files that a run's jobs are given. They hold keys, so they are never stored or logged.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use withy_git::IncludedFile;
use withy_run::Settings;

/// A shorter key is a placeholder, such as `none`, and may well be part of an unrelated value.
const MIN_KEY_BYTES: usize = 12;

/// Variables that say where the client stood, or that would let a command act as withy.
const CLIENTS_OWN: [&str; 6] = [
    "PWD",
    "OLDPWD",
    "TRACEPARENT",
    "TRACESTATE",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

#[derive(Clone, Default)]
pub struct JobInputs {
    pub environment: BTreeMap<OsString, OsString>,
    pub files: Vec<IncludedFile>,
    /// The hooks' scripts, as the user has them.
    pub hook_files: Vec<IncludedFile>,
    pub setup_secrets: BTreeMap<String, String>,
    /// Whether a team's server made them, and no client. Its workers have their own environment, and its gateway the keys.
    pub is_from_server: bool,
}

impl JobInputs {
    pub fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(OsStr::new(name))?.to_str().map(str::to_owned)
    }

    /// A variable's value, if it is long enough to be a key.
    pub fn key(&self, name: &str) -> Option<String> {
        Some(self.variable(name)?.trim().to_owned()).filter(|key| key.len() >= MIN_KEY_BYTES)
    }

    pub fn provider_keys(&self, settings: &Settings) -> Vec<String> {
        key_names(settings).filter_map(|name| self.key(name)).collect()
    }

    /// What a worker and its commands see: no key under any name, and nothing that points at the user's checkout.
    pub fn job_environment(
        &self,
        settings: &Settings,
    ) -> impl Iterator<Item = (&OsString, &OsString)> + use<'_> {
        let key_names: Vec<_> = key_names(settings).map(str::to_owned).collect();
        let keys = self.provider_keys(settings);
        self.environment.iter().filter(move |(name, value)| {
            let is_withheld = key_names
                .iter()
                .map(String::as_str)
                .chain(CLIENTS_OWN)
                .any(|withheld| *name == withheld);
            let holds_key = keys.iter().any(|key| value.to_string_lossy().contains(key));
            !self.is_from_server
                && !is_withheld
                && !holds_key
                && !withy_git::is_repository_variable(name)
        })
    }
}

pub fn key_names(settings: &Settings) -> impl Iterator<Item = &str> {
    let custom = settings.providers.values().filter_map(|provider| provider.key_env.as_deref());
    let search = settings.tools.search.as_ref().and_then(|search| search.key_env.as_deref());
    withy_model::KEY_VARIABLES.iter().copied().chain(custom).chain(search)
}
