//! Picks the runs that a caller asks for, and keeps each person's inbox their own.

use std::collections::HashSet;
use std::path::PathBuf;

use tonic::Status;
use withy_proto::v1::{self, RunStatus};
use withy_run::RunId;

use super::call::Call;

impl Call<'_> {
    pub async fn list_runs(
        &self,
        request: v1::ListRunsRequest,
    ) -> Result<v1::ListRunsResponse, Status> {
        let filter = request.filter.unwrap_or_default();
        let words = Vec::from_iter(filter.words.split_whitespace().map(str::to_lowercase));
        let page = filter.offset..if filter.limit == 0 {
            u32::MAX
        } else {
            filter.offset.saturating_add(filter.limit)
        };
        let mut list = v1::ListRunsResponse::default();
        let (mut continued, mut repositories) = (HashSet::new(), HashSet::new());
        for id in self.list(&request.repository).await? {
            let summary = match self.runs.listed(&id).await {
                Ok(summary) => summary,
                Err(error) => {
                    list.unreadable.push(format!("run {id} is left out: {error}"));
                    continue;
                }
            };
            let Some(run) = &summary.run else { continue };
            continued.extend(
                run.earlier.iter().filter(|_| self.is_for_caller(run)).map(|it| it.run.clone()),
            );
            let is_picked = filter.status.is_none_or(|status| status == run.status)
                && (!filter.is_own || self.is_owner(run))
                && has_words(run, &words)
                && (!filter.is_in_inbox
                    || !continued.contains(&run.id) && self.is_in_inbox(run).await)
                && (!filter.is_latest
                    || !run.is_base_dirty
                        && run.earlier.is_none()
                        && repositories.insert(run.repository.clone()));
            if !is_picked {
                continue;
            }
            if page.contains(&list.total) {
                match self.describe(run.clone()).await {
                    Ok(run) => list.runs.push(run),
                    Err(error) => list.unreadable.push(format!("run {id} is left out: {error}")),
                }
            }
            list.total += 1;
        }
        Ok(list)
    }

    /// Whether a run's requests are for the caller: the caller owns the run, or a service does rather than a person.
    pub fn is_for_caller(&self, run: &v1::Run) -> bool {
        self.is_owner(run) || self.team.is_some_and(|team| team.tokens.is_service(run.owner()))
    }

    pub async fn dismiss(&self, id: &RunId) -> Result<(), Status> {
        let run = self.outline(id).await?;
        if self.is_owner(&run) {
            return Ok(self.runs.dismiss(id).await?);
        }
        let mark = self
            .mark(&run)
            .ok_or_else(|| Status::failed_precondition(format!("run {id} is running")))?;
        Ok(tokio::fs::write(mark, "").await?)
    }

    pub fn has_dismissed(&self, run: &v1::Run) -> bool {
        if self.is_owner(run) {
            run.is_dismissed
        } else {
            self.mark(run).is_some_and(|it| it.exists())
        }
    }

    /// The marker file that says the caller has dismissed somebody else's run. It applies until the run resumes.
    fn mark(&self, run: &v1::Run) -> Option<PathBuf> {
        let stopped = run.stopped_ms.filter(|_| run.status() != RunStatus::Running)?;
        let folder = self.runs.home.run_folder(&run.id.parse().ok()?);
        Some(folder.join(format!("dismissed-{stopped}-{}", self.caller.name)))
    }

    async fn is_in_inbox(&self, run: &v1::Run) -> bool {
        if !self.is_for_caller(run) {
            return false;
        }
        let is_done = matches!(run.status(), RunStatus::Succeeded | RunStatus::Cancelled);
        let is_scheduled = run.round.as_ref().is_some_and(|it| it.schedule.is_some());
        let is_in_series = async || {
            (run.round.is_some() || run.contest.is_some())
                && self
                    .series
                    .describe(run.clone())
                    .await
                    .is_ok_and(|it| it.series_status.is_some())
        };
        (!is_done || is_scheduled || is_in_series().await) && !self.has_dismissed(run)
    }
}

fn has_words(run: &v1::Run, words: &[String]) -> bool {
    let change = run.change.as_ref();
    let of_change = [change.map(v1::Change::title), change.map(v1::Change::asker)];
    let texts = [
        run.id.as_str(),
        run.goal(),
        run.repository_name(),
        run.owner(),
        run.earlier.as_ref().map_or("", |it| &it.run),
    ];
    let texts = || texts.into_iter().chain(of_change.into_iter().flatten());
    words.iter().all(|word| texts().any(|text| text.to_lowercase().contains(word)))
}
