use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::error::Result;
use crate::lookup;
use crate::render::words;
use crate::terminal::{self, Cell, Column, Table, Tone};
use crate::view::background::StatsRow;
use crate::view::json::{SCHEMA_VERSION, usage};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only runs in this recent period, such as 7d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  withy stats
  withy stats --since 7d --json";

impl Args {
    pub async fn execute(self) -> Result<()> {
        let (repository, client) = lookup::here().await?;
        let since =
            self.since.and_then(|since| SystemTime::UNIX_EPOCH.elapsed().ok()?.checked_sub(since));
        let (rows, runs) =
            client.stats(&repository.id, since.map_or(0, |since| since.as_millis() as u64)).await?;
        let total = rows.iter().fold(StatsRow::default(), |sum, row| StatsRow {
            tasks: sum.tasks + row.tasks,
            landed: sum.landed + row.landed,
            first_try: sum.first_try + row.first_try,
            repairs: sum.repairs + row.repairs,
            usage: sum.usage.plus(row.usage),
            ..sum
        });
        let as_rows: Value = rows.iter().map(as_json).collect();
        let json = json!({"schema_version": SCHEMA_VERSION, "runs": runs, "total": as_json(&total), "rows": as_rows});
        terminal::show_either(self.json, &json, |page| {
            if rows.is_empty() {
                return page.line(Tone::Plain, "No agent's task has finished yet.");
            }
            let titles =
                ["ROLE", "MODEL", "TASKS", "LANDED", "FIRST TRY", "REPAIRS", "COST PER LANDED"];
            let columns = titles.map(|title| match title {
                "ROLE" | "MODEL" => Column::left(title),
                _ => Column::right(title),
            });
            let total = StatsRow { role: "all".to_owned(), ..total };
            let rows = rows.iter().chain((rows.len() > 1).then_some(&total)).map(cells);
            Table::new(columns, rows).render(page);
            page.gap();
            let runs = words::count(runs as usize, "run");
            let remark = "The cost includes tasks that did not land, but not planning.";
            page.line(Tone::Faint, &format!("Of {runs}. {remark}"));
        })
    }
}

fn cells(row: &StatsRow) -> [Cell; 7] {
    let cost = match (usd_per_landed(row), row.usage.total().checked_div(row.landed.into())) {
        (Some(usd), _) => words::dollars(usd),
        (None, Some(tokens @ 1..)) => format!("{} tokens", words::tokens(tokens)),
        (None, _) => String::new(),
    };
    let share = format!("{:.0}%", 100.0 * first_try_share(row).unwrap_or_default());
    let role = if row.role.is_empty() { "(none)" } else { &row.role };
    [
        role.to_owned(),
        row.model.clone(),
        row.tasks.to_string(),
        row.landed.to_string(),
        share,
        row.repairs.to_string(),
        cost,
    ]
    .map(Cell::plain)
}

fn as_json(row: &StatsRow) -> Value {
    let name = |name: &str| Some(name.to_owned()).filter(|name| !name.is_empty());
    json!({
        "role": name(&row.role), "model": name(&row.model), "tasks": row.tasks, "landed": row.landed, "first_try": row.first_try,
        "first_try_share": first_try_share(row), "repairs": row.repairs, "usd_per_landed": usd_per_landed(row), "usage": usage(row.usage),
    })
}

fn first_try_share(row: &StatsRow) -> Option<f64> {
    (row.tasks > 0).then(|| f64::from(row.first_try) / f64::from(row.tasks))
}

fn usd_per_landed(row: &StatsRow) -> Option<f64> {
    row.usage.usd.filter(|_| row.landed > 0).map(|usd| usd / f64::from(row.landed))
}
