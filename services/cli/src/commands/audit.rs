use serde_json::json;

use crate::error::Result;
use crate::lookup::{self, Found, RunName};
use crate::render::{self, words};
use crate::terminal;
use crate::view::audit;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Only this task's calls
    #[arg(long)]
    task: Option<String>,
    /// Only calls of this tool; `Network` is for refused connections
    #[arg(long)]
    tool: Option<String>,
    /// Only calls with this outcome
    #[arg(long, value_parser = ["allowed", "approved", "denied", "blocked", "invalid"])]
    decision: Option<String>,
    /// Print the entries and the anomalies as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy audit
  withy audit k3x9 --task backend --tool Bash
  withy audit --decision denied --json";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let Found { client, run, .. } = self.run.find().await?;
        let task = self.task.map(|id| lookup::task(&run, &id)).transpose()?;
        let is_of_task =
            |id: &Option<String>| task.is_none_or(|task| id.as_ref() == Some(&task.id));
        let (mut entries, unreadable) = audit::parse(&client.audit(&run).await?.gather().await?)?;
        if unreadable > 0 {
            terminal::warn(format!(
                "{} of the audit log can't be read",
                words::count(unreadable, "line")
            ));
        }
        // Find anomalies before filtering, so that a filter can neither create a burst of denials nor hide one.
        let mut anomalies = audit::anomalies(&entries, &run.tasks);
        anomalies.retain(|anomaly| is_of_task(&anomaly.task));
        entries.retain(|entry| {
            is_of_task(&entry.task)
                && self.tool.as_ref().is_none_or(|tool| tool.eq_ignore_ascii_case(&entry.tool))
                && self.decision.as_ref().is_none_or(|decision| *decision == entry.decision)
        });
        let json = json!({"entries": entries, "anomalies": anomalies});
        terminal::show_either(self.json, &json, |page| {
            render::audit::render(page, &entries, &anomalies)
        })
    }
}
