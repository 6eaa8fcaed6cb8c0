//! Memory, loops, health and figures.

use std::time::Duration;

use withy_proto::v1;
use withy_proto::v1::change_memory_request::Change as Wire;

use super::{ANSWER_LIMIT, Client, ClientError, GIT_LIMIT, answer};
use crate::view::upkeep::{
    Alert, Archived, Change, Changed, Listing, Merge, Note, Notices, StatsRow,
};
use crate::view::{RedCheck, Trial};
use crate::wire;

impl Client {
    /// With no `query` it gives every note. Their files are looked for in `commit`.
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
        let v1::MemoryListing { notes, reports, folder, wants_dream } =
            answer(ANSWER_LIMIT, self.api().get_memory(request)).await?;
        let reports = reports
            .into_iter()
            .map(|v1::Archived { name, text }| Archived { name, text })
            .collect();
        Ok(Listing { notes: notes.into_iter().map(note).collect(), reports, folder, wants_dream })
    }

    pub async fn change_memory(
        &self,
        repository: &str,
        change: Change,
    ) -> Result<Changed, ClientError> {
        let change = match change {
            Change::Pin(text) => Wire::Pin(text),
            Change::Keep(id) => Wire::Keep(id),
            Change::Forget(id) => Wire::Forget(id),
            Change::Dream { merges, commit } => Wire::Dream(v1::Dream {
                has_model: merges.is_some(),
                merges: merges
                    .into_iter()
                    .flatten()
                    .map(|Merge { ids, text }| v1::Merge { ids, text })
                    .collect(),
                commit,
            }),
            Change::Undo => Wire::Undo(true),
        };
        let request =
            v1::ChangeMemoryRequest { repository: repository.to_owned(), change: Some(change) };
        let changed = answer(ANSWER_LIMIT, self.api().change_memory(request)).await?;
        Ok(Changed { note: changed.note.map(note), counts: changed.counts })
    }

    /// Runs `command` on a spec's base, as if it were the check.
    pub async fn try_on_base(
        &self,
        mut spec: v1::RunSpec,
        belongings: Option<v1::Belongings>,
        command: &str,
    ) -> Result<Trial, ClientError> {
        if let Some(settings) = spec.plan.as_mut().and_then(|plan| plan.settings.as_mut()) {
            settings.check = Some(command.to_owned());
        }
        let request = v1::StartRunRequest { spec: Some(spec), belongings, ..Default::default() };
        let v1::Verdict { failure, output, never_began, warnings } =
            self.api().check_spec(request).await?.into_inner();
        let red = failure.map(|failure| RedCheck { failure, output });
        Ok(Trial { red, has_begun: !never_began, warnings })
    }

    /// Fails if one of these git filters can't run in a worktree of a spec's base.
    pub async fn try_filters(
        &self,
        mut spec: v1::RunSpec,
        belongings: Option<v1::Belongings>,
        filters: Vec<String>,
    ) -> Result<(), ClientError> {
        if let Some(settings) = spec.plan.as_mut().and_then(|plan| plan.settings.as_mut()) {
            (settings.services_up, settings.services_down) = (None, None);
        }
        let request =
            v1::StartRunRequest { spec: Some(spec), belongings, filters, ..Default::default() };
        self.api().check_spec(request).await?;
        Ok(())
    }

    pub async fn conclude_loop(&self, run: &str, text: &str) -> Result<(), ClientError> {
        let request = v1::ConcludeLoopRequest { run: run.to_owned(), text: text.to_owned() };
        answer(ANSWER_LIMIT, self.api().conclude_loop(request)).await.map(drop)
    }

    pub async fn notices(&self, repository: &str) -> Result<Notices, ClientError> {
        let request = v1::ListRunsRequest { repository: repository.to_owned() };
        answer(ANSWER_LIMIT, self.api().list_notices(request)).await.map(notices)
    }

    /// `found` is what the caller has seen itself. It gives that and what the coordinator finds.
    pub async fn check_health(
        &self,
        reporter: &str,
        found: &[Alert],
        valid: Duration,
    ) -> Result<Vec<Alert>, ClientError> {
        let alerts = found
            .iter()
            .cloned()
            .map(|Alert { subject, text }| v1::Alert { subject, text })
            .collect();
        Ok(notices(
            answer(
                ANSWER_LIMIT,
                self.api().check_health(v1::CheckHealthRequest {
                    alerts,
                    reporter: reporter.to_owned(),
                    valid_ms: valid.as_millis() as u64,
                }),
            )
            .await?,
        )
        .alerts)
    }

    /// Gives the number of runs too.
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

fn notices(v1::Notices { alerts, notes }: v1::Notices) -> Notices {
    let alerts =
        alerts.into_iter().map(|v1::Alert { subject, text }| Alert { subject, text }).collect();
    Notices { alerts, notes: notes.into_iter().map(note).collect() }
}

fn note(
    v1::Note { id, text, tier, topic, score, source, is_stale, is_in_index, repository }: v1::Note,
) -> Note {
    Note {
        id,
        text,
        tier,
        topic,
        score,
        source: Some(source).filter(|it| !it.is_empty()),
        is_stale,
        is_in_index,
        repository,
    }
}
