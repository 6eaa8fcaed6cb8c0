//! What can only be known by trying it: that the model answers, and that the check passes.

use std::fs;
use std::time::{Duration, Instant};

use withy_checkout::Repository;
use withy_checkout::launch::{Request, Spec};
use withy_config::Sources;
use withy_run::{ModelName, Settings};

use crate::error::{Error, Result};
use crate::follow::listen_for_signals;
use crate::render::words;
use crate::terminal::{self, Tone, first_line};
use crate::view::{Red, Trial};
use crate::{model_call, start};

const MODEL_LIMIT: Duration = Duration::from_secs(60);
const OUTPUT_LINES: usize = 15;

/// What a check saw, and its warnings.
pub type Seen = (String, Vec<String>);

pub async fn model(name: &ModelName, settings: &Settings) -> Result<String> {
    let began = Instant::now();
    model_call::ask(name, settings, "Say OK, and nothing else.".to_owned(), MODEL_LIMIT).await?;
    Ok(format!("{name} answered in {}", words::fine_duration(began.elapsed())))
}

/// Runs the setup and the check on HEAD, as a run would.
pub async fn check(repository: &Repository, settings: &Settings) -> Result<Seen> {
    let Some(check) = &settings.check else {
        let remedy = "`withy init` looks for one, or set `check` in the config".to_owned();
        return Ok(("there is none, so results are unchecked".to_owned(), vec![remedy]));
    };
    let command = first_line(check);
    terminal::note_line(
        Tone::Faint,
        &format!("Running `{command}` on HEAD; --quick leaves that out."),
    );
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
        .hint("no work lands until it does: mend it, or give it what it lacks with `setup` and `[sandbox]`"))
}

/// A run of the project's settings that is never started.
async fn trial(repository: &Repository) -> Result<Spec> {
    let folder = tempfile::tempdir().map_err(Error::new)?;
    let plan = folder.path().join("doctor.toml");
    fs::write(&plan, "limits.replans = 0\n[[task]]\nid = 'check'\nrun = 'true'\n")
        .map_err(Error::new)?;
    let sources = Sources { plan, ..repository.sources() };
    start::prepare(repository, Request { sources, ..Request::default() }).await
}
