//! What `doctor` looks at. To add a check, write a function that gives a [`Finding`], and list it in [`all`].

use serde::Serialize;
use withy_checkout::{Repository, Trust, Warning, models, outside, paths, sandbox};
use withy_config::Privilege;
use withy_run::{ModelName, Settings};
use withy_sandbox::{InForce, Strength};

use super::apparmor;
use super::trials::{self, Seen};
use crate::error::{Error, Result, offer_flags};
use crate::render::words;
use crate::{client, lookup, server};

#[derive(Serialize)]
pub struct Finding {
    pub name: &'static str,
    #[serde(rename = "status")]
    pub health: Health,
    pub summary: String,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Ok,
    Warning,
    /// No run can start until it is mended.
    Broken,
}

/// The merged config files.
struct Config {
    settings: Settings,
    model: Option<ModelName>,
    /// The privileges that the project asks for but is not trusted with.
    denied: Vec<Privilege>,
}

/// Runs every check, and calls `show` on each finding as it is made. Also returns the settings in force, if they can be read.
pub async fn all(is_quick: bool, show: impl Fn(&Finding)) -> (Vec<Finding>, Option<Settings>) {
    let (git, repository) = tokio::join!(withy_git::check_version(), lookup::repository_if_any());
    let mut findings = Vec::new();
    let shown = |finding| {
        show(&finding);
        finding
    };
    findings.push(shown(Finding::new("git", git.map(fine).map_err(Error::from))));
    let repository = repository.unwrap_or_else(|error| {
        // If git itself is broken, that has been reported already.
        if findings[0].health != Health::Broken {
            findings.push(shown(Finding::new("checkout", Err(error))));
        }
        None
    });
    let repository = repository.as_ref();
    let home = lookup::home(repository).map(|home| fine(home.path().display()));
    let (config, read) = match config(repository) {
        Ok((config, seen)) => (Some(config), Ok(seen)),
        Err(error) => (None, Err(error)),
    };
    findings.extend(
        [
            Finding::new("state", home),
            match server::url() {
                Some(url) => Finding::new("server", server(url, repository).await),
                None => sandbox(config.as_ref().map(|it| &it.settings)).await,
            },
            Finding::new("settings", read),
        ]
        .map(shown),
    );
    let can_run = findings.iter().all(|finding| finding.health != Health::Broken) && !is_quick;
    // A server has keys and a collector of its own.
    if let Some(config) = config.as_ref().filter(|_| !server::is_chosen()) {
        let key = key(config).map_err(with_offer);
        let is_tried = |it: &&ModelName| key.is_ok() && can_run && !it.is_script();
        let Settings { supervisor: team, escalate, fallback, .. } = &config.settings;
        let named =
            [&config.model, &team.supervisor_model, &team.review_model, &team.reviewer, escalate];
        let mut models = Vec::new();
        for model in named.into_iter().flatten().chain(fallback).filter(is_tried) {
            if !models.contains(&model) {
                models.push(model);
            }
        }
        findings.push(shown(Finding::new("key", key)));
        for model in models {
            findings.push(shown(Finding::new(
                "model",
                trials::model(model, &config.settings).await.map(fine),
            )));
        }
    }
    if let Some((config, repository)) = config.as_ref().zip(repository).filter(|_| can_run) {
        findings
            .push(shown(Finding::new("check", trials::check(repository, &config.settings).await)));
    }
    if !server::is_chosen() {
        findings.push(shown(Finding::new("collector", collector().await)));
    }
    (findings, config.map(|config| config.settings))
}

impl Finding {
    fn new(name: &'static str, seen: Result<Seen>) -> Self {
        match seen {
            Ok((summary, notes)) => {
                let health = if notes.is_empty() { Health::Ok } else { Health::Warning };
                Self { name, health, summary, notes }
            }
            Err(error) => {
                let (summary, rest) = error.cause().split_once('\n').unzip();
                let summary = summary.unwrap_or(error.cause()).to_owned();
                let notes = rest.into_iter().chain(error.remedy()).map(str::to_owned).collect();
                Self { name, health: Health::Broken, summary, notes }
            }
        }
    }
}

fn with_offer(error: Error) -> Error {
    match outside::offer(&paths::sources(None)).filter(|_| models::default_model().is_none()) {
        Some(offer) => {
            error.hint(format!("set a key, or give `run` the flags `{}`", offer_flags(offer)))
        }
        None => error,
    }
}

fn fine(summary: impl ToString) -> Seen {
    (summary.to_string(), Vec::new())
}

/// How the default model's key was found.
fn key(Config { settings, model, denied }: &Config) -> Result<Seen> {
    let model = model.as_ref().ok_or_else(|| {
        Error::new("no key is set, and no model is named")
            .hint("set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a `model` or an `agent` in the config")
    })?;
    if model.agent().is_some() {
        let warning = outside::check(settings, model, denied)?;
        let summary = format!("{} does the work", model.describe());
        return Ok((summary, warning.iter().map(ToString::to_string).collect()));
    }
    let endpoint =
        (!model.is_script()).then(|| models::endpoint(settings, model.provider(), denied));
    Ok(fine(
        match endpoint
            .transpose()?
            .filter(|endpoint| endpoint.key.is_some() || endpoint.key_command.is_some())
        {
            Some(endpoint) if endpoint.key_command.is_some() => {
                "it comes from `key_command`".to_owned()
            }
            Some(endpoint) => format!("{} is set", endpoint.key_env),
            None => format!("{model} needs none"),
        },
    ))
}

async fn sandbox(settings: Option<&Settings>) -> Finding {
    let finding = |seen| Finding::new("sandbox", seen);
    if settings.is_some_and(|settings| settings.sandbox.is_off) {
        let summary = "off, by `sandbox.enabled = false`".to_owned();
        return finding(Ok((summary, vec![Warning::SandboxOff.to_string()])));
    }
    let InForce { strength, landlock_abi, gaps, remarks } = match sandbox::probe().await {
        Ok(in_force) => in_force,
        Err(error) => return finding(Err(error.into())),
    };
    let abi = landlock_abi.map(|abi| format!(", Landlock ABI {abi}")).unwrap_or_default();
    // Only gaps make the finding a warning, so remarks are added afterwards.
    let mut finding = finding(Ok((format!("{strength}{abi}"), gaps)));
    finding.notes.extend(remarks);
    if strength == Strength::Landlock {
        finding.notes.extend(paths::program().ok().and_then(|it| apparmor::advice(&it)));
    }
    finding
}

async fn server(url: &str, repository: Option<&Repository>) -> Result<Seen> {
    let client = client::connect_to_server().await?;
    let mut summary =
        format!("{url}, as `{}`", client.terms.as_ref().map_or("", |terms| &terms.token));
    if let Some((repository, name)) = repository.and_then(|it| Some((it, it.name.as_ref()?))) {
        client
            .some_runs(&repository.id, crate::view::latest(1))
            .await
            .map_err(|error| repository.explain(error))?;
        summary += &format!("; this repository is `{name}` there");
    }
    Ok(fine(summary))
}

/// A run does not need its collector, so a fault is only a warning.
async fn collector() -> Result<Seen> {
    let (settings, mut warnings) = withy_telemetry::Settings::from_env(models::variable);
    let summary = match withy_telemetry::greet_collector(&settings).await {
        Ok(Some(origin)) => format!("{origin} takes spans"),
        Ok(None) => "none is set; `withy trace` shows a run's trace without one".to_owned(),
        Err(cause) => {
            warnings
                .push("start it, or correct OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL".to_owned());
            cause
        }
    };
    Ok((summary, warnings))
}

fn config(repository: Option<&Repository>) -> Result<(Config, Seen)> {
    let (mut sources, trust) = Trust::sources(repository)?;
    sources.is_for_server = server::is_chosen();
    sources.default_model = models::default_model();
    let of_trust = trust.warnings().chain(trust.scripts.warning());
    let mut warnings = Vec::from_iter(of_trust.map(|warning| warning.to_string()));
    let standing = match (&trust.granted[..], &trust.denied[..]) {
        _ if repository.is_none() => "",
        ([], []) => "; this repository has no settings that need trust",
        (_, []) => "; this repository is trusted",
        _ => "; this repository is not trusted",
    };
    let settings = withy_config::load_settings(&sources)?;
    warnings.extend(withy_config::settings_warnings(&sources)?);
    warnings.extend_from_slice(withy_config::load_roles(&sources)?.problems());
    let rules = words::count(settings.permissions.rules.rules.len(), "rule");
    let hooks = words::count(settings.hooks.len(), "hook");
    let config =
        Config { settings, model: withy_config::default_model(&sources)?, denied: trust.denied };
    Ok((config, (format!("{rules} and {hooks} in force{standing}"), warnings)))
}
