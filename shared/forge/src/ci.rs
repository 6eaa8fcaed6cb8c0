//! A commit's CI results.

use std::collections::HashSet;

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use crate::error::Result;
use crate::repo::Repo;
use crate::types::or_default;

/// A job or a status that has failed.
pub struct Failure {
    pub name: String,
    pub summary: String,
    /// The id of its GitHub Actions job.
    job: Option<u64>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    #[serde(alias = "status")]
    state: String,
    #[serde(default, deserialize_with = "or_default")]
    description: String,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    conclusion: Option<String>,
    #[serde(default)]
    output: Value,
    #[serde(default)]
    app: Value,
}

impl CheckRun {
    fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out"))
    }
}

impl Repo {
    /// A commit's failures, and the names of all its checks that have ended.
    pub async fn failures(&self, commit: &str) -> Result<(Vec<Failure>, HashSet<String>)> {
        let (mut failures, mut ended) = (Vec::new(), HashSet::new());
        let statuses: Vec<Status> =
            self.list(&format!("commits/{commit}/status"), Some("statuses")).await?;
        for Status { context, state, description } in
            statuses.into_iter().filter(|it| it.state != "pending")
        {
            ended.insert(context.clone());
            if ["failure", "error"].contains(&state.as_str()) {
                failures.push(Failure { name: context, summary: description, job: None });
            }
        }
        let runs: Vec<CheckRun> = match self.forge.is_github() {
            true => self.list(&format!("commits/{commit}/check-runs"), Some("check_runs")).await?,
            false => Vec::new(),
        };
        for run in runs.into_iter().filter(|it| it.conclusion.is_some()) {
            ended.insert(run.name.clone());
            if run.has_failed() {
                let parts = ["title", "summary", "text"]
                    .into_iter()
                    .filter_map(|it| run.output[it].as_str());
                let job = (run.app["slug"] == "github-actions").then_some(run.id);
                failures.push(Failure {
                    summary: Vec::from_iter(parts).join("\n"),
                    name: run.name,
                    job,
                });
            }
        }
        Ok((failures, ended))
    }

    /// The log of a failure on `commit`, if the forge ran its job and still has that.
    pub async fn log(&self, commit: &str, failure: &Failure) -> Result<Option<String>> {
        let fetch = async {
            let job = if self.forge.is_github() {
                failure.job
            } else {
                self.gitea_job(commit, &failure.name).await?
            };
            let Some(job) = job else { return Ok(None) };
            let log = self.call(Method::GET, &format!("actions/jobs/{job}/logs"), None).await?.body;
            Ok(Some(String::from_utf8_lossy(&log).into_owned()))
        };
        fetch.await.or_else(
            |error: crate::ForgeError| if error.is_closed() { Ok(None) } else { Err(error) },
        )
    }

    /// Gitea Actions names a status `WORKFLOW / JOB (EVENT)`.
    async fn gitea_job(&self, commit: &str, status: &str) -> Result<Option<u64>> {
        let runs: Vec<Value> =
            self.list(&format!("actions/runs?head_sha={commit}"), Some("workflow_runs")).await?;
        for run in runs {
            let jobs: Vec<CheckRun> =
                self.list(&format!("actions/runs/{}/jobs", run["id"]), Some("jobs")).await?;
            if let Some(job) = jobs
                .iter()
                .find(|it| it.has_failed() && status.contains(&format!(" / {} (", it.name)))
            {
                return Ok(Some(job.id));
            }
        }
        Ok(None)
    }
}
