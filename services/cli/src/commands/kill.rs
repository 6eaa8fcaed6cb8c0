use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;
use withy_checkout::Repository;
use withy_coordinator::Label;
use withy_home::Home;

use crate::client::{self, login_name};
use crate::error::{Error, Result};
use crate::lookup::{self, Found, LAST, RunName};
use crate::terminal::{self, Tone};
use crate::view::json::SCHEMA_VERSION;
use crate::{follow, server};

/// How long the coordinator gets to accept the kill, before a marker file is left for the workers instead.
const ORDER_LIMIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    run: RunName,
    /// Kill every run that is running, in any repository
    #[arg(long, conflicts_with = "run")]
    all: bool,
    /// Print the ids of the killed runs as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy kill
  withy kill k3x9
  withy kill --all

It works even when the coordinator does not answer.";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let repository = if self.all { None } else { lookup::repository_if_any().await? };
        let home = lookup::home(repository.as_ref())?;
        let by_coordinator = if server::is_chosen() {
            Some(self.on_server().await?)
        } else {
            self.by_coordinator(&home).await?
        };
        let (killed, is_confirmed) = match by_coordinator {
            Some(killed) => (killed, true),
            None => (self.by_marker(&home, repository.as_ref())?, false),
        };
        let json = json!({ "schema_version": SCHEMA_VERSION, "killed": killed, "confirmed": is_confirmed });
        terminal::show_either(self.json, &json, |page| {
            if killed.is_empty() {
                page.line(Tone::Plain, "Nothing was running.");
            }
            for id in &killed {
                let line = format!("Killed run {id}. `withy status {id}` shows what is kept.");
                page.line(Tone::Plain, &line);
            }
        })
    }

    /// Kills through the API only: this process cannot leave a marker file on a server.
    async fn on_server(&self) -> Result<Vec<String>> {
        if self.all {
            let runs = client::connect_to_server().await?.kill_all().await?;
            return Ok(runs.into_iter().map(|run| run.id).collect());
        }
        let Found { client, run, .. } = self.run.find().await?;
        if run.overall_status().has_ended() {
            return Ok(Vec::new());
        }
        client.kill(&run).await?;
        Ok(vec![follow::until_stopped(&client, &run).await?.id])
    }

    /// Returns the ids of the killed runs, or `None` if the coordinator did not accept the kill.
    async fn by_coordinator(&self, home: &Home) -> Result<Option<Vec<String>>> {
        let order = async {
            let Ok(client) = client::connect(home).await else { return Ok::<_, Error>(None) };
            if self.all {
                return Ok(client.kill_all().await.ok().map(|runs| (client, runs)));
            }
            let run = self.run.find().await?.run;
            if run.overall_status().has_ended() {
                return Ok(Some((client, Vec::new())));
            }
            Ok(client.kill(&run).await.ok().map(|()| (client, vec![run])))
        };
        let Some((client, runs)) = timeout(ORDER_LIMIT, order).await.unwrap_or(Ok(None))? else {
            return Ok(None);
        };
        for run in &runs {
            follow::until_stopped(&client, run).await?;
        }
        Ok(Some(runs.into_iter().map(|run| run.id).collect()))
    }

    fn by_marker(&self, home: &Home, repository: Option<&Repository>) -> Result<Vec<String>> {
        let mut labels = Label::all(home);
        if self.all {
            labels.retain(|label| label.is_running);
        } else {
            labels = vec![pick(labels, repository, self.run.as_str())?];
        }
        terminal::warn(
            "the coordinator does not answer, so the kill request was written to a file: workers see it and exit \
             within a second, and the coordinator records it when it next reads the run",
        );
        // Mark every run before reporting an error, so that one failure does not leave the others running.
        let results: Vec<_> = labels.iter().map(|label| mark(home, label)).collect();
        results.into_iter().collect()
    }
}

fn mark(home: &Home, label: &Label) -> Result<String> {
    label.kill(home, &login_name()).map(|()| label.id().to_owned()).map_err(|error| {
        Error::new(format!("cannot mark run {} as killed: {error}", label.id()))
            .hint(format!("check that you may write to {}", home.path().display()))
    })
}

/// Resolves `name` to a run, as the coordinator would have.
fn pick(mut labels: Vec<Label>, repository: Option<&Repository>, name: &str) -> Result<Label> {
    labels.retain(|label| repository.map_or(name != LAST, |it| it.id == label.repository));
    let picked = if name == LAST {
        labels.into_iter().max_by_key(|label| label.started_us)
    } else {
        labels.retain(|label| label.id().starts_with(name));
        let is_unique = labels.len() == 1;
        labels.into_iter().find(|label| is_unique || label.id() == name)
    };
    picked.ok_or_else(|| {
        Error::new(format!(
            "the coordinator does not answer, and `{name}` does not match exactly one run here"
        ))
        .hint("give the run's full id, or use `withy kill --all`")
    })
}
