use clap::builder::NonEmptyStringValueParser;
use serde_json::{Value, json};
use withy_run::transcript::{Entry, ToolCall, Transcript};

use crate::error::{Error, Result};
use crate::lookup::{self, Found};
use crate::render;
use crate::terminal::{self, Tone, first_line};
use crate::view::RunStatus;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A run's id, a unique prefix of one, or `last` for this repository's latest
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    run: String,
    /// The id of a task or a helper, such as `supervisor`
    task: String,
    /// Print the transcript's entries as a JSON array
    #[arg(long)]
    json: bool,
    /// Print its tool calls with their results as JSON, for `[tools.NAME] recorded`
    #[arg(long, conflicts_with = "json")]
    calls: bool,
    /// Keep printing new entries until the task ends or its run stops
    #[arg(long, short, conflicts_with_all = ["json", "calls"])]
    follow: bool,
}

const PACE: std::time::Duration = std::time::Duration::from_millis(500);
const EXAMPLES: &str = "\
Examples:
  withy logs last backend | less
  withy logs last backend --follow
  withy logs k3x9 backend --json
  withy logs last backend --calls > calls.json";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, mut run, .. } = lookup::find(&self.run).await?;
        // How many bytes have been printed. Turns are numbered from the start, so each update renders the whole transcript.
        let mut printed = 0;
        let mut add = |entries: &[Entry], output: Option<&str>| {
            let text = terminal::rendered(&console::Term::stdout(), |page| {
                render::transcript::render(page, entries, output)
            });
            terminal::write(
                text.as_bytes()
                    .get(std::mem::replace(&mut printed, text.len())..)
                    .unwrap_or_default(),
            )
        };
        let mut known = None;
        while self.follow
            && run.status == RunStatus::Running
            && !lookup::task(&run, &self.task)?.status.has_ended()
        {
            let task = &lookup::task(&run, &self.task)?.id;
            if let Some(excerpt) = client.task_detail(&run, task, None, known).await?.excerpt {
                known = Some(excerpt.bytes);
                let lines = client.transcript(&run, task).await?.gather().await?;
                if add(Transcript::parse(&lines).map_err(Error::new)?.entries(), None)?.is_break() {
                    return Ok(());
                }
            }
            tokio::time::sleep(PACE).await;
            run = client.run(None, &run.id).await?;
        }
        let task = lookup::task(&run, &self.task)?;
        let lines = client.transcript(&run, &task.id).await?.gather().await?;
        let transcript = Transcript::parse(&lines).map_err(Error::new)?;
        let entries = transcript.entries();
        let check_output = task.check_output.as_deref();
        if self.calls {
            return terminal::show_json(&calls(entries));
        }
        if self.json {
            return terminal::show_json(&entries);
        }
        add(entries, check_output).map(drop)?;
        // A transcript does not say why a task stopped, or was never started.
        terminal::note(|page| {
            if !entries.is_empty() {
                page.end();
            }
            page.put(Tone::Plain, &format!("Task {}: ", task.id));
            page.line(render::tone_of_task(task.status), task.status_word());
            if let Some(reason) = &task.reason {
                // The rest of a red check's reason is the output that was just shown.
                let reason = if check_output.is_some() { &first_line(reason) } else { reason };
                page.lines(2, Tone::Plain, reason);
            }
        });
        Ok(())
    }
}

fn calls(entries: &[Entry]) -> Vec<Value> {
    let mut open = Vec::new();
    let mut calls = Vec::new();
    for entry in entries {
        match entry {
            Entry::Reply(reply) => open = reply.calls().map(ToolCall::resolved).collect(),
            Entry::Results { results, .. } => calls.extend(open.iter().zip(results).filter_map(|(call, result)| {
                let input = serde_json::from_str(&call.arguments).ok().filter(Value::is_object)?;
                Some(json!({"tool": call.name, "input": input, "output": result.output, "is_error": result.is_error}))
            })),
            _ => {}
        }
    }
    calls
}
