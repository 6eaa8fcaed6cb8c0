use std::io::{self, IsTerminal};

use crate::client::Chunks;
use crate::error::Result;
use crate::lookup::{self, Found, RunName};
use crate::render::patch::Painter;
use crate::terminal::{self, Tone};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// A task's id [default: all that landed]
    task: Option<String>,
}

const EXAMPLES: &str = "\
Examples:
  withy diff
  withy diff last backend
  withy diff k3x9 | git apply";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, run, .. } = self.run.find().await?;
        let task = self.task.map(|id| lookup::task(&run, &id)).transpose()?;
        let nothing = match task {
            Some(task)
                if task.commit.is_none() && (task.files.is_empty() || !task.status.has_ended()) =>
            {
                format!("Task {} has no changes.", task.id)
            }
            None if run.head == run.base => format!("Run {} has landed no changes.", run.id),
            _ => {
                let patch = client.diff(&run, task.map(|task| task.id.as_str())).await?;
                return if io::stdout().is_terminal() {
                    paint(patch).await
                } else {
                    copy(patch).await
                };
            }
        };
        terminal::note_line(Tone::Plain, &nothing);
        Ok(())
    }
}

async fn paint(mut patch: Chunks) -> Result<()> {
    let mut painter = Painter::default();
    while let Some(piece) = patch.next().await? {
        terminal::show(|page| painter.render(page, &piece))?;
    }
    terminal::show(|page| painter.finish_line(page))
}

/// Copies the patch to standard output unchanged, since `git apply` needs the exact bytes.
async fn copy(mut patch: Chunks) -> Result<()> {
    while let Some(piece) = patch.next().await? {
        if terminal::write(&piece)?.is_break() {
            break;
        }
    }
    Ok(())
}
