use std::time::Duration;

use serde_json::{Value, json};
use withy_client::view::fleet::{by_person, by_repository, why_idle};
use withy_proto::v1::{Fleet, FleetJob};

use crate::client;
use crate::error::Result;
use crate::render::words;
use crate::terminal::{self, Cell, Column, Page, Table, Tone};
use crate::view::json::SCHEMA_VERSION;

const SHOWN_JOBS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Example:
  withy fleet --server https://withy.example.com:7443";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let fleet = client::connect_to_server().await?.fleet().await?;
        terminal::show_either(self.json, &as_json(&fleet), |page| render(page, &fleet))
    }
}

fn as_json(fleet: &Fleet) -> Value {
    let job = |FleetJob { run, owner, repository, label, seconds }: &FleetJob| json!({"run": run, "owner": owner, "repository": repository, "label": label, "seconds": seconds});
    let workers = fleet.workers.iter().map(|it| {
        json!({"name": it.name, "version": it.version, "labels": it.labels, "job": it.job.as_ref().map(job)})
    });
    let spend = fleet
        .spend
        .iter()
        .map(|it| json!({"token": it.token, "repository": it.repository, "usd": it.usd}));
    json!({
        "schema_version": SCHEMA_VERSION,
        "workers": Vec::from_iter(workers),
        "queue": Vec::from_iter(fleet.queue.iter().map(job)),
        "spend": Vec::from_iter(spend),
    })
}

fn render(page: &mut Page, fleet: &Fleet) {
    let time = |job: &FleetJob| words::duration(Duration::from_secs(job.seconds));
    page.line(Tone::Strong, &words::count(fleet.workers.len(), "worker"));
    let workers = fleet.workers.iter().map(|worker| {
        let idle = ["idle", "", "", ""].map(str::to_owned);
        let [run, owner, time, repository] = worker
            .job
            .as_ref()
            .map_or(idle, |it| [it.run.clone(), it.owner.clone(), time(it), it.repository.clone()]);
        [
            worker.name.clone(),
            worker.version.clone(),
            worker.labels.join(","),
            run,
            owner,
            time,
            repository,
        ]
    });
    table(page, ["MACHINE", "VERSION", "LABELS", "RUN", "FOR", "TIME", "REPOSITORY"], workers);
    page.line(Tone::Strong, &format!("{} in the queue", words::count(fleet.queue.len(), "job")));
    why_idle(fleet).into_iter().for_each(|it| page.line(Tone::Faint, it));
    let queue = fleet.queue.iter().take(SHOWN_JOBS);
    let queue = queue.map(|it| {
        [it.run.clone(), it.owner.clone(), time(it), it.label().to_owned(), it.repository.clone()]
    });
    table(page, ["RUN", "FOR", "WAITED", "NEEDS", "REPOSITORY"], queue);
    for (title, sums) in [("PERSON", by_person(fleet)), ("REPOSITORY", by_repository(fleet))] {
        table(
            page,
            [title, "THIS MONTH"],
            sums.into_iter().map(|(name, usd)| [name.to_owned(), words::dollars(usd)]),
        );
    }
}

fn table<const N: usize>(
    page: &mut Page,
    titles: [&'static str; N],
    rows: impl Iterator<Item = [String; N]>,
) {
    let rows = Vec::from_iter(rows.map(|row| row.map(Cell::plain)));
    if !rows.is_empty() {
        Table::new(titles.map(Column::left), rows).render(page);
    }
    page.gap();
}
