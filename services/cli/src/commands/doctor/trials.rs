//! What can only be known by trying it: that the model answers, and that the check passes.

use std::fs;
use std::time::{Duration, Instant};

use withy_config::Sources;
use withy_model::Endpoint;
use withy_run::{ModelName, Settings};

use super::checks::{Config, Seen};
use crate::client;
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;
use crate::launch::question::LoneCall;
use crate::launch::{Request, Spec, models, outside};
use crate::places;
use crate::render::words;
use crate::repository::Repository;
use crate::terminal::{self, Tone, first_line};
use crate::view::{RedCheck, Trial};

const MODEL_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_LINES: usize = 15;

/// Where the default model is, unless it is a script or an outside agent, and how its key was found.
pub fn endpoint(config: &Config) -> Result<(Option<(Endpoint, ModelName)>, Seen)> {
    let model = config.model.clone().ok_or_else(|| {
        Error::new("no key is set, and no model is named")
            .hint("set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a `model` or an `agent` in the config")
    })?;
    if model.is_script() {
        return Ok((None, (format!("{model} needs none"), Vec::new())));
    }
    if model.agent().is_some() {
        let warning = outside::check(&config.settings, &model, &config.denied)?;
        return Ok((
            None,
            (
                format!("{} does the work, and was not tried", model.describe()),
                Vec::from_iter(warning),
            ),
        ));
    }
    let endpoint = models::endpoint(&config.settings, model.provider(), &config.denied)?;
    let summary = match &endpoint.key {
        Some(_) => format!("{} is set", endpoint.key_env),
        None => format!("{model} needs none"),
    };
    Ok((Some((endpoint, model)), (summary, Vec::new())))
}

pub async fn model(endpoint: Endpoint, name: &ModelName, settings: &Settings) -> Result<Seen> {
    let began = Instant::now();
    let call = LoneCall { endpoint, model: name, settings, time: MODEL_LIMIT };
    call.ask("Say OK, and nothing else.".to_owned()).await?;
    Ok((format!("{name} answered in {}", words::fine_duration(began.elapsed())), Vec::new()))
}

/// Runs the setup and the check on HEAD, as a run would.
pub async fn check(repository: &Repository, settings: &Settings) -> Result<Seen> {
    let Some(check) = &settings.check else {
        let remedy = "`withy init` looks for one, or set `check` in the config".to_owned();
        return Ok(("there is none, so results are unchecked".to_owned(), vec![remedy]));
    };
    let command = first_line(check);
    terminal::note(|page| {
        page.line(Tone::Faint, &format!("Running `{command}` on HEAD; --quick leaves that out."))
    });
    let spec = trial(repository).await?;
    let client = client::connect(&places::open_home(repository.git.root())?).await?;
    spec.provide(&client, repository).await?;
    let (mut signals, began) = (listen_for_signals()?, Instant::now());
    let Trial { red, warnings, .. } = tokio::select! {
        trial = client.try_on_base((&spec).into(), client::bring(&spec.belongings), check) => trial?,
        () = signals.next() => return Err(Error::new(format!("`{command}` was interrupted"))),
    };
    let (base, time) = (words::commit(&spec.base), words::duration(began.elapsed()));
    let Some(RedCheck { failure, output }) = red else {
        return Ok((format!("`{command}` passed on {base} in {time}"), warnings));
    };
    let lines: Vec<_> = output.trim_end().lines().collect();
    let end = lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().copied();
    let said = Vec::from_iter(
        [&*failure].into_iter().chain(end).chain(warnings.iter().map(String::as_str)),
    );
    Err(Error::new(format!("`{command}` did not pass on {base}\n{}", said.join("\n")))
        .hint("no work lands until it does: mend it, or give it what it lacks with `setup` and `[sandbox]`"))
}

/// A run of the project's settings that is never started.
async fn trial(repository: &Repository) -> Result<Spec> {
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let plan = folder.path().join("doctor.toml");
    fs::write(&plan, "limits.replans = 0\n[[task]]\nid = 'check'\nrun = 'true'\n")
        .map_err(Error::new)?;
    let sources = Sources { plan, ..repository.sources() };
    Spec::prepare(repository, Request { sources, ..Request::default() }).await
}
