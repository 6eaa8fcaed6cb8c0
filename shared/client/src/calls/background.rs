//! Memory, health and statistics.

use std::time::Duration;

use withy_proto::v1;

use super::{ANSWER_LIMIT, Client, ClientError, GIT_LIMIT, answer};
use crate::view::background::{Alert, Change, Changed, Listing, Notices, StatsRow};
use crate::view::{Red, Trial};
use crate::wire;

impl Client {
    /// Searches a repository's memory. An empty `query` returns every note. The notes' files are looked up in `commit`.
    pub async fn memory(
        &self,
        repository: &str,
        query: &str,
        commit: Option<String>,
    ) -> Result<Listing, ClientError> {
        let request = v1::GetMemoryRequest {
            repository: repository.to_owned(),
            query: query.to_owned(),
            commit,
        };
        answer(ANSWER_LIMIT, self.api().get_memory(request)).await
    }

    pub async fn change_memory(
        &self,
        repository: &str,
        change: Change,
    ) -> Result<Changed, ClientError> {
        let request =
            v1::ChangeMemoryRequest { repository: repository.to_owned(), change: Some(change) };
        answer(ANSWER_LIMIT, self.api().change_memory(request)).await
    }

    /// Runs `command` on a spec's base, as if it were the check.
    pub async fn try_on_base(
        &self,
        mut spec: v1::RunSpec,
        inputs: Option<v1::Belongings>,
        command: &str,
        code_of: Option<&withy_git::ObjectId>,
    ) -> Result<Trial, ClientError> {
        if let Some(settings) = spec.plan.as_mut().and_then(|plan| plan.settings.as_mut()) {
            settings.check = Some(command.to_owned());
        }
        let request = v1::StartRunRequest {
            spec: Some(spec),
            belongings: inputs,
            code_of: code_of.map(ToString::to_string),
            ..Default::default()
        };
        let verdict = self.api().check_spec(request).await?.into_inner();
        let tests = withy_run::proof::Tests::decode(&verdict.tests).unwrap_or_default();
        Ok(Trial { tests, warnings: verdict.warnings.clone(), red: Red::of(verdict) })
    }

    /// Fails if one of these git filters can't run in a worktree of a spec's base.
    pub async fn try_filters(
        &self,
        mut spec: v1::RunSpec,
        inputs: Option<v1::Belongings>,
        filters: Vec<String>,
    ) -> Result<(), ClientError> {
        if let Some(settings) = spec.plan.as_mut().and_then(|plan| plan.settings.as_mut()) {
            (settings.services_up, settings.services_down) = (None, None);
        }
        let request = v1::StartRunRequest {
            spec: Some(spec),
            belongings: inputs,
            filters,
            ..Default::default()
        };
        self.api().check_spec(request).await?;
        Ok(())
    }

    pub async fn notices(&self, repository: &str) -> Result<Notices, ClientError> {
        let request = v1::ListRunsRequest { repository: repository.to_owned(), filter: None };
        answer(ANSWER_LIMIT, self.api().list_notices(request)).await
    }

    /// Reports the alerts that the caller has `found`, and returns them together with the coordinator's own.
    pub async fn check_health(
        &self,
        reporter: &str,
        found: &[Alert],
        valid: Duration,
    ) -> Result<Vec<Alert>, ClientError> {
        let request = v1::CheckHealthRequest {
            alerts: found.to_vec(),
            reporter: reporter.to_owned(),
            valid_ms: valid.as_millis() as u64,
        };
        Ok(answer(ANSWER_LIMIT, self.api().check_health(request)).await?.alerts)
    }

    /// Returns the statistics, and the number of runs.
    pub async fn stats(
        &self,
        repository: &str,
        since_ms: u64,
    ) -> Result<(Vec<StatsRow>, u32), ClientError> {
        let request = v1::GetStatsRequest { repository: repository.to_owned(), since_ms };
        let v1::Stats { rows, runs } = answer(GIT_LIMIT, self.api().get_stats(request)).await?;
        let row = |v1::StatsRow { role, model, tasks, landed, first_try, repairs, usage }| {
            StatsRow { role, model, tasks, landed, first_try, repairs, usage: wire::usage(usage) }
        };
        Ok((rows.into_iter().map(row).collect(), runs))
    }
}
