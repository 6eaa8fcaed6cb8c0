//! What `doctor` looks at. To add a check, write a function that gives a [`Finding`], and list it in [`all`].

use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use tokio::process::Command;
use withy_checkout::{Repository, Trust, Warning, models, outside, paths, sandbox};
use withy_config::Privilege;
use withy_run::{ModelName, Settings};
use withy_sandbox::{InForce, Strength};

use super::{apparmor, trials};
use crate::error::{Error, Result, offer_flags};
use crate::render::words;
use crate::{client, lookup, server};

const GIT_LIMIT: Duration = Duration::from_secs(10);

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

/// What the config files add up to.
pub struct Config {
    pub settings: Settings,
    pub model: Option<ModelName>,
    /// What the project asks for and does not get.
    pub denied: Vec<Privilege>,
}

/// What a check saw, and its warnings.
pub type Seen = (String, Vec<String>);

/// Every finding, and the settings in force if they can be read.
pub async fn all(is_quick: bool) -> (Vec<Finding>, Option<Settings>) {
    let (git, repository) = tokio::join!(git(), lookup::repository_if_any());
    let mut findings = vec![Finding::new("git", git)];
    let repository = repository.unwrap_or_else(|error| {
        // A fault of git's has been reported already.
        if findings[0].health != Health::Broken {
            findings.push(Finding::new("checkout", Err(error)));
        }
        None
    });
    let checkout = repository.as_ref().and_then(|repository| repository.git.root());
    let (config, read) = match config(repository.as_ref()) {
        Ok((config, seen)) => (Some(config), Ok(seen)),
        Err(error) => (None, Err(error)),
    };
    findings.extend([
        Finding::new("state", state(checkout)),
        match server::url() {
            Some(url) => Finding::new("server", server(url, repository.as_ref()).await),
            None => sandbox(config.as_ref().map(|it| &it.settings)).await,
        },
        Finding::new("settings", read),
    ]);
    let can_run = findings.iter().all(|finding| finding.health != Health::Broken) && !is_quick;
    // A server has keys and a collector of its own.
    if let Some(config) = config.as_ref().filter(|_| !server::is_chosen()) {
        let (found, key) = match trials::endpoint(config) {
            Ok((found, seen)) => (found, Ok(seen)),
            Err(error) => (None, Err(with_offer(error))),
        };
        findings.push(Finding::new("key", key));
        if let Some((endpoint, model)) = found.filter(|_| !is_quick) {
            findings.push(Finding::new(
                "model",
                trials::model(endpoint, &model, &config.settings).await,
            ));
        }
    }
    if let Some((config, repository)) = config.as_ref().zip(repository.as_ref()).filter(|_| can_run)
    {
        findings.push(Finding::new("check", trials::check(repository, &config.settings).await));
    }
    if !server::is_chosen() {
        findings.push(Finding::new("collector", collector().await));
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

async fn git() -> Result<Seen> {
    withy_git::check_version().await?;
    let output = Command::new("git").arg("version").kill_on_drop(true).output();
    let output = tokio::time::timeout(GIT_LIMIT, output).await.map_err(Error::new)?;
    let version = output.map_err(Error::new)?.stdout;
    Ok((String::from_utf8_lossy(&version).trim().to_owned(), Vec::new()))
}

fn state(checkout: Option<&Path>) -> Result<Seen> {
    Ok((paths::open_home(checkout)?.path().display().to_string(), Vec::new()))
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
    // Only a gap makes it a warning.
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
        client.runs(&repository.id).await.map_err(|error| repository.explain(error))?;
        summary += &format!("; this repository is `{name}` there");
    }
    Ok((summary, Vec::new()))
}

/// A run does not need its collector, so a fault is only a warning.
async fn collector() -> Result<Seen> {
    let (settings, mut warnings) = withy_telemetry::Settings::from_env(models::variable);
    let summary = match withy_telemetry::greet_collector(&settings).await {
        Ok(Some(origin)) => format!("{origin} takes spans"),
        Ok(None) => "none is set; `withy trace` shows a run's trace without one".to_owned(),
        Err(cause) => {
            warnings.push("start it, or mend OTEL_EXPORTER_OTLP_ENDPOINT and _PROTOCOL".to_owned());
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
        ([], []) => "; this repository asks for no trust",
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
