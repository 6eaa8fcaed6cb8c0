//! What can only be known by trying it: that the model can work, and that the check passes.

use std::fs;
use std::time::{Duration, Instant};

use withy_checkout::launch::{Request, Spec};
use withy_checkout::{Repository, demo};
use withy_config::Sources;
use withy_run::{ModelName, Plan, Settings};

use crate::client::Attachment;
use crate::error::{Error, Result};
use crate::follow::listen_for_signals;
use crate::render::words;
use crate::terminal::{self, Tone, first_line};
use crate::view::{Red, Trial};
use crate::{lookup, start};

const QUESTION: &str =
    "Read the file NEWS.txt with a tool. Then finish, with its first word as your summary.";
const MODEL_TURNS: u32 = 6;
const MODEL_LIMIT: Duration = Duration::from_secs(5 * 60);
const OUTPUT_LINES: usize = 15;

/// A doctor check's summary and warnings.
pub type Seen = (String, Vec<String>);

/// Gives an agent a task of two turns, in a run of its own on the demo's app, which is then removed.
pub async fn model(name: &ModelName, settings: &Settings) -> Result<String> {
    let demos = lookup::home(None)?.path().join(demo::FOLDER);
    let folder = fs::create_dir_all(&demos)
        .and_then(|()| tempfile::tempdir_in(&demos))
        .map_err(Error::new)?;
    demo::create(folder.path()).await?;
    let repository = lookup::repository_at(folder.path()).await?;
    let mut settings = Settings {
        fallback: Vec::new(),
        permissions: Default::default(),
        folder: Default::default(),
        ..settings.clone()
    };
    settings.tools = Default::default();
    settings.limits.max_turns = MODEL_TURNS;
    settings.limits.timeout = settings.limits.timeout.min(MODEL_LIMIT);
    let mut spec = trial(&repository).await?;
    spec.plan = Plan::of_one_question(settings, "doctor", QUESTION.to_owned(), name.clone())?;
    spec.is_trial = true;
    let client = start::connect(&repository, &spec).await?;
    let (run, mut updates) =
        start::start(&client, &repository, &spec, Attachment::Owner { is_interactive: false })
            .await?;

    while updates.next().await?.is_some() {}
    let run = client.run(None, &run.id).await?;
    let _ = client.remove_run(&run).await;
    spec.forget(&repository).await;
    let model = name.describe();
    match run.tasks.first() {
        Some(task)
            if task.status.has_succeeded() && task.usage.calls == 1 && name.agent().is_none() =>
        {
            Err(Error::new(format!(
                "{model} finished without reading the file that it was asked for"
            ))
            .hint("choose a model that is better at calling tools"))
        }
        Some(task) if task.status.has_succeeded() => Ok(format!(
            "{model} called tools and finished, in {}",
            words::fine_duration(run.elapsed(jiff::Timestamp::now()))
        )),
        task => {
            let reason = task.and_then(|it| it.reason.clone()).or(run.reason).unwrap_or_default();
            Err(Error::new(format!("{model} could not complete a two-turn test task\n{reason}")))
        }
    }
}

/// Runs the setup and the check on HEAD, as a run would.
pub async fn check(repository: &Repository, settings: &Settings) -> Result<Seen> {
    let Some(check) = &settings.check else {
        let remedy = "`withy init` looks for one, or set `check` in the config".to_owned();
        return Ok(("no check is set, so results are unchecked".to_owned(), vec![remedy]));
    };
    let command = first_line(check);
    terminal::note_line(Tone::Faint, &format!("Running `{command}` on HEAD; --quick skips this."));
    let spec = trial(repository).await?;
    let client = start::connect(repository, &spec).await?;
    let mut signals = listen_for_signals()?;
    let began = Instant::now();
    let Trial { red, warnings, .. } = tokio::select! {
        trial = spec.try_command(&client, check) => trial?,
        () = signals.next() => return Err(Error::new(format!("`{command}` was interrupted"))),
    };
    let base = words::commit(&spec.base);
    let time = words::duration(began.elapsed());
    let Some(Red { failure, output, .. }) = red else {
        return Ok((format!("`{command}` passed on {base} in {time}"), warnings));
    };
    let lines: Vec<_> = output.trim_end().lines().collect();
    let end = lines[lines.len().saturating_sub(OUTPUT_LINES)..].iter().copied();
    let said = Vec::from_iter(
        [&*failure].into_iter().chain(end).chain(warnings.iter().map(String::as_str)),
    );
    Err(Error::new(format!("`{command}` did not pass on {base}\n{}", said.join("\n")))
        .hint("no work can land until the check passes: fix it, or provide what it needs with `setup` and `[sandbox]`"))
}

/// A spec with the project's settings and a placeholder plan.
async fn trial(repository: &Repository) -> Result<Spec> {
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let plan = folder.path().join("doctor.toml");
    fs::write(&plan, start::IDLE_PLAN).map_err(Error::new)?;
    let sources = Sources { plan, ..repository.sources() };
    start::prepare(repository, Request { sources, ..Request::default() }).await
}
