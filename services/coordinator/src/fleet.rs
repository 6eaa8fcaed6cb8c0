//! A server's status, for its operator and for Prometheus.

use std::fmt::Write;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use tokio::net::TcpListener;
use withy_proto::v1;
use withy_telemetry::metrics;

use crate::launcher::{Launcher, Source};
use crate::team::Tokens;

pub fn of(launcher: &Launcher, tokens: &Tokens) -> v1::Fleet {
    let workers =
        if let Source::Pool(pool) = &launcher.source { pool.workers() } else { Vec::new() };
    v1::Fleet { workers, queue: launcher.queue.jobs(), spend: spend(tokens, true) }
}

pub async fn serve_metrics(
    listener: TcpListener,
    launcher: Arc<Launcher>,
    tokens: Arc<Tokens>,
) -> std::io::Result<()> {
    let page = async move || exposition(&of(&launcher, &tokens), &spend(&tokens, false));
    axum::serve(listener, Router::new().route("/metrics", get(page))).await
}

fn spend(tokens: &Tokens, is_this_month: bool) -> Vec<v1::Spend> {
    let mut spend = Vec::new();
    for (name, token) in tokens.list() {
        let own = token.spend(is_this_month).into_iter();
        spend.extend(own.map(|(repository, usd)| v1::Spend {
            token: name.clone(),
            repository,
            usd,
        }));
    }
    spend.sort_by(|one, other| other.usd.total_cmp(&one.usd));
    spend
}

fn exposition(fleet: &v1::Fleet, spend: &[v1::Spend]) -> String {
    let mut text = String::new();
    let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP withy_{name} {help}\n# TYPE withy_{name} {kind}");
        for (labels, value) in samples {
            let _ = writeln!(text, "withy_{name}{{{labels}}} {value}");
        }
    };
    let alone = |value: u64| vec![(String::new(), value as f64)];
    let workers = [("idle", false), ("busy", true)].map(|(state, is_busy)| {
        let count = fleet.workers.iter().filter(|it| it.job.is_some() == is_busy).count();
        (label("state", state), count as f64)
    });
    let spent = |it: &v1::Spend| {
        (format!("{},{}", label("token", &it.token), label("repository", &it.repository)), it.usd)
    };
    let by_outcome = |counts: Vec<(&str, u64)>| {
        counts.into_iter().map(|(it, count)| (label("outcome", it), count as f64)).collect()
    };
    let [runs, tasks] = metrics::outcomes();
    family("workers", "Workers that are connected.", workers.into());
    family("queue_jobs", "Jobs that wait for a worker.", alone(fleet.queue.len() as u64));
    family(
        "queue_oldest_seconds",
        "How long the first of them has waited.",
        alone(fleet.queue.first().map_or(0, |it| it.seconds)),
    );
    family(
        "spent_dollars_total",
        "What model calls with a price have cost.",
        spend.iter().map(spent).collect(),
    );
    family("runs_total", "Runs that have ended since the coordinator started.", by_outcome(runs));
    family("tasks_total", "Tasks that have ended since then.", by_outcome(tasks));
    text
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}
