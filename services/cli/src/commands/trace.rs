use withy_telemetry::Spans;

use crate::error::{Error, Result};
use crate::lookup::{Found, RunName};
use crate::render::{waterfall, words};
use crate::terminal::{self, Tone};
use crate::view::RunStatus;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Print the trace as OTLP JSON, which Jaeger can load
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy trace
  withy trace k3x9 --json > trace.json";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, run, .. } = self.run.find().await?;
        let spans =
            Spans::decode(&client.trace(&run).await?.gather().await?).map_err(Error::new)?;
        if self.json {
            return terminal::show_json_text(&spans.to_json());
        }
        terminal::show(|page| {
            waterfall::render(page, &spans.rows());
            page.gap();
            let count = words::count(spans.len(), "span");
            page.line(Tone::Faint, &format!("Run {}, trace {}: {count}", run.id, run.trace_id));
            if run.status == RunStatus::Running {
                page.line(
                    Tone::Faint,
                    "The run is still running. Each span appears once it has ended.",
                );
            }
        })
    }
}
