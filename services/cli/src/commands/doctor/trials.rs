//! What can only be known by trying it: that the model answers, and that the check passes.

use std::fs;
use std::time::{Duration, Instant};

use withy_model::Endpoint;
use withy_plan::{ModelName, Settings, Sources};

use super::checks::{Config, Seen};
use crate::client::{Bond, Client};
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;
use crate::launch::{Request, Spec, models, outside};
use crate::render::words;
use crate::repository::Repository;
use crate::terminal::{self, Tone, first_line};
use crate::view::Run;
use crate::{control, places, removal};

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

pub async fn model(endpoint: Endpoint, name: &ModelName) -> Result<Seen> {
    let began = Instant::now();
    models::ask(endpoint, name, "Say OK, and nothing else.".to_owned(), MODEL_LIMIT).await?;
    Ok((format!("{name} answered in {}", words::fine_duration(began.elapsed())), Vec::new()))
}

/// Runs the setup and the check on HEAD, in a run that is removed afterwards.
pub async fn check(repository: &Repository, settings: &Settings) -> Result<Seen> {
    let Some(check) = &settings.check else {
        let remedy = "`withy init` looks for one, or set `check` in the config".to_owned();
        return Ok(("there is none, so results are unchecked".to_owned(), vec![remedy]));
    };
    let command = first_line(check);
    terminal::note(|page| {
        page.line(Tone::Faint, &format!("Running `{command}` on HEAD; --quick leaves that out."))
    });
    let spec = trial(repository, check).await?;
    let home = places::open_home(repository.git.root())?;
    let client = spec.connect(repository, &home).await?;
    let mut signals = listen_for_signals()?;
    let (started, mut updates) =
        spec.start(&client, &repository.git, &home, Bond::Owner { is_interactive: false }).await?;
    tokio::select! {
        () = async { while let Ok(Some(_)) = updates.next().await {} } => {}
        () = signals.next() => {}
    }
    let run = end(&client, &started).await?;
    removal::remove_run(&client, &home, Some(repository), &run).await?;
    let (base, time) =
        (words::commit(&run.base), words::duration(run.elapsed(jiff::Timestamp::now())));
    let Some(task) = run.tasks.first().filter(|task| !task.status.has_succeeded()) else {
        return Ok((format!("`{command}` passed on {base} in {time}"), Vec::new()));
    };
    let said = task.check_output.as_ref().or(task.reason.as_ref()).or(run.reason.as_ref());
    let lines: Vec<_> = said.map_or("", String::as_str).trim_end().lines().collect();
    let end = lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n");
    Err(Error::new(format!("`{command}` did not pass on {base}\n{end}"))
        .hint("no work lands until it does: mend it, or give it what it lacks with `setup` and `[sandbox]`"))
}

/// A plan whose only task does nothing, and has the project's check as its own.
async fn trial(repository: &Repository, check: &str) -> Result<Spec> {
    let text = format!(
        "goal = 'withy doctor'\ncheck = ''\nfix = ''\nlimits = {{ replans = 0, repairs = 0 }}\n\
         [[task]]\nid = 'check'\nrun = 'true'\ncheck = {}\n",
        serde_json::json!(check)
    );
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let plan = folder.path().join("doctor.toml");
    fs::write(&plan, text).map_err(Error::new)?;
    let sources = Sources { plan, ..places::sources(repository.git.root()) };
    Ok(Spec {
        is_trial: true,
        ..Spec::prepare(repository, Request { sources, ..Request::default() }).await?
    })
}

/// Sees to it that the run has ended, and gives it with its tasks.
async fn end(client: &Client, started: &Run) -> Result<Run> {
    let look = || client.run(Some(&started.repository), &started.id);
    if !look().await?.status.has_ended() {
        client.cancel(started).await?;
        control::stopped(client, started).await?;
    }
    Ok(look().await?)
}
