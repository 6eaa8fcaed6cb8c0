//! Shows the supervisor's plan to the user, who accepts, edits, comments on or refuses it.

use std::fs;
use std::time::Duration;

use withy_checkout::LocalInputs;
use withy_config::Draft;
use withy_run::{Budget, Duty};

use super::{Follower, Stopped, listen_for_signals, until_stopped};
use crate::client::ClientError;
use crate::error::{Error, Exit, Result};
use crate::render;
use crate::terminal::{self, Page, Tone, keyboard};
use crate::view::Run;

const CHOICES: &str = "Run it? y: yes, e: edit it first, n: no, or say what to change > ";
const ACCEPTS: &str =
    "If you accept, work can land while these tests still fail, except for those in `must_pass`.";
const HEADER: &str = "\
# Change, add or remove tasks, then save and quit. A task has an id and a prompt, and may have agent, writes, after,
# acceptance and plan_first. For commands and settings, use `withy plan`, which writes a whole plan file.

";
const MAX_TYPO_BYTES: usize = 12;
const POLL_INTERVAL: Duration = Duration::from_millis(50);

enum Choice {
    Accept,
    Edit,
    /// Feedback for the supervisor to revise the plan with.
    Answer(String),
    Refuse,
    Leave,
}

impl Follower<'_> {
    /// If the run's plan awaits approval, accepts it or asks the user about it, and then keeps following the run.
    pub async fn settle_plan(
        self,
        mut stopped: Stopped,
        inputs: &LocalInputs,
        is_accepted: bool,
    ) -> Result<Stopped> {
        let client = self.client;
        let run = &stopped.run;
        let is_open = run.awaits_approval() && stopped.exit == Exit::Resumable;
        let Some(draft) = run.draft.as_deref().filter(|_| is_open) else { return Ok(stopped) };
        let choice = match is_accepted {
            true => client.accept(run, draft).await.map(|()| Choice::Accept).map_err(Error::from),
            false if self.attachment.is_interactive() => self.ask(run, draft).await,
            false => return Ok(stopped),
        };
        match choice.map_err(|error| Error::resumable(&run.id, error.cause()))? {
            Choice::Accept => {
                return self.follow(&run.id, self.resume(run, inputs, Budget::default())).await;
            }
            Choice::Answer(_) => {
                let planned =
                    self.follow(&run.id, self.resume(run, inputs, Budget::default())).await?;
                return Box::pin(self.settle_plan(planned, inputs, false)).await;
            }
            Choice::Refuse => {
                client.cancel(run).await?;
                stopped.run = until_stopped(client, run).await?;
                stopped.exit = Exit::NotAllLanded;
            }
            Choice::Edit | Choice::Leave => stopped.exit = Exit::Interrupted,
        }
        Ok(stopped)
    }

    /// Asks until the plan is accepted or refused, or the user leaves.
    async fn ask(&self, run: &Run, draft: &str) -> Result<Choice> {
        let mut draft = format!("{HEADER}{draft}");
        let mut outcome = Ok(());
        loop {
            terminal::note(|page| match &outcome {
                Ok(()) => {
                    render::draft::render(page, run, &draft);
                    if !run.proof.known_failures.is_empty() {
                        page.line(Tone::Plain, ACCEPTS);
                    }
                }
                Err(error) => page.error(error),
            });
            outcome = match choose().await? {
                Choice::Edit => edit(&mut draft).await,
                Choice::Accept => match self.client.accept(run, &draft).await {
                    Ok(()) => {
                        if !run.proof.known_failures.is_empty() {
                            self.client.accept_known_failures(run).await?;
                        }
                        return Ok(Choice::Accept);
                    }
                    Err(error @ ClientError::Refused(_)) => Err(error.into()),
                    Err(error) => return Err(error.into()),
                },
                Choice::Answer(words) => {
                    let supervisor = run.tasks.iter().find(|it| it.duty == Duty::Supervisor);
                    match self
                        .client
                        .steer(run, supervisor.map_or("", |it| &it.id), words.clone())
                        .await
                    {
                        Ok(()) => return Ok(Choice::Answer(words)),
                        Err(error) => Err(error.into()),
                    }
                }
                choice => return Ok(choice),
            };
        }
    }
}

async fn choose() -> Result<Choice> {
    let mut signals = listen_for_signals()?;
    let offer = |page: &mut Page| {
        page.put(Tone::Accent, CHOICES);
    };
    keyboard::discard();
    terminal::note(Page::end);
    terminal::note(offer);
    loop {
        tokio::select! {
            () = signals.next() => {
                terminal::note(Page::end);
                return Ok(Choice::Leave);
            }
            () = tokio::time::sleep(POLL_INTERVAL) => {}
        }
        let Some(line) = keyboard::line() else { continue };
        match line.trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(Choice::Accept),
            "e" | "edit" => return Ok(Choice::Edit),
            "n" | "no" => return Ok(Choice::Refuse),
            // One short word is more likely a typo than an answer, and planning again costs money.
            words if words.contains(' ') || words.len() > MAX_TYPO_BYTES => {
                return Ok(Choice::Answer(line.trim().to_owned()));
            }
            _ => terminal::note(offer),
        }
    }
}

/// Opens the draft in the user's editor. An invalid edit is still kept, so that the user can correct it.
async fn edit(draft: &mut String) -> Result<()> {
    let mut editors = ["VISUAL", "EDITOR"].into_iter().flat_map(std::env::var);
    let editor = editors.find(|editor| !editor.trim().is_empty()).unwrap_or("vi".to_owned());
    let failed = |error| Error::new(error).context("the plan could not be edited");
    let folder = tempfile::tempdir().map_err(failed)?;
    let file = folder.path().join("plan.toml");
    fs::write(&file, &draft).map_err(failed)?;
    // As for git, the variable is a command line, such as `code --wait`.
    let mut command = tokio::process::Command::new("sh");
    let status = command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(&file).status().await;
    if !status.map_err(failed)?.success() {
        return Err(Error::new(format!("`{editor}` failed, so the plan is unchanged"))
            .hint("name your editor in VISUAL or EDITOR"));
    }
    *draft = withy_config::read_text(&file)?;
    Ok(Draft::parse(draft).map(drop)?)
}
