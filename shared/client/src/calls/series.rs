//! Series and schedules.

use tonic::Streaming;
use withy_proto::v1;
use withy_run::Budget;

use super::{ANSWER_LIMIT, Client, ClientError, GIT_LIMIT, answer};
use crate::view::Run;

/// The client holds a schedule until it drops this.
pub struct ScheduleHold(Streaming<v1::Schedule>);

impl Client {
    /// Starts a series. It waits for the first check of the goal, for as long as the run's own limits allow.
    pub async fn start_series(
        &self,
        request: v1::StartSeriesRequest,
    ) -> Result<v1::Series, ClientError> {
        self.may_give_work()?;
        Ok(self.api().start_series(request).await?.into_inner())
    }

    /// Resumes the series that a run is part of. Each limit that is set in `budget` replaces the series' own.
    pub async fn resume_series(
        &self,
        run: &Run,
        inputs: Option<v1::Belongings>,
        budget: Budget,
        accepts_plans: bool,
    ) -> Result<(), ClientError> {
        self.may_give_work()?;
        let request = v1::ResumeRunRequest {
            run: Some(run.into()),
            belongings: inputs,
            budget: Some(budget.into()),
            is_interactive: false,
            is_detached: true,
            accepts_plans,
        };
        answer(GIT_LIMIT, self.api().resume_run(request)).await.map(drop)
    }

    /// The series that a run is part of, if there is one.
    pub async fn series(&self, run: &Run) -> Result<Option<v1::Series>, ClientError> {
        if run.series_id().is_none() || !self.is_alike && self.terms.is_none() {
            return Ok(None);
        }
        let request = v1::GetSeriesRequest { run: run.id.clone(), known_runs: None };
        match answer(GIT_LIMIT, self.api().get_series(request)).await {
            Err(ClientError::NotFound(_)) => Ok(None),
            series => series.map(Some),
        }
    }

    /// Waits until a run's series has more than `known_runs`, or has stopped. A server may restart meanwhile.
    pub async fn await_series(
        &self,
        run: &Run,
        known_runs: usize,
    ) -> Result<v1::Series, ClientError> {
        let ask = async |known_runs| {
            let request = v1::GetSeriesRequest { run: run.id.clone(), known_runs };
            Ok::<_, ClientError>(self.api().get_series(request).await?.into_inner())
        };
        loop {
            match ask(Some(known_runs as u32)).await {
                Err(error) if error.may_pass() && self.terms.is_some() => {
                    super::server::when_back(|| ask(None)).await?
                }
                series => return series,
            };
        }
    }

    pub async fn adopt_loop(&self, series: v1::Series) -> Result<(), ClientError> {
        self.may_give_work()?;
        answer(GIT_LIMIT, self.api().adopt_loop(series)).await.map(drop)
    }

    /// Waits until no other scheduler holds the schedule, and takes it. Returns its stored record, or else `first`.
    pub async fn hold_schedule(
        &self,
        first: v1::Schedule,
    ) -> Result<(v1::Schedule, ScheduleHold), ClientError> {
        self.may_give_work()?;
        let mut stream = self.api().hold_schedule(first).await?.into_inner();
        Ok((stream.message().await?.ok_or(ClientError::Lost)?, ScheduleHold(stream)))
    }

    /// Waits until no loop of the schedule is running.
    pub async fn begin_firing(&self, name: v1::ScheduleName) -> Result<(), ClientError> {
        self.api().begin_firing(name).await?;
        Ok(())
    }

    pub async fn end_firing(
        &self,
        name: v1::ScheduleName,
        failure: Option<String>,
    ) -> Result<v1::Schedule, ClientError> {
        let request = v1::EndFiringRequest { name: Some(name), failure };
        answer(ANSWER_LIMIT, self.api().end_firing(request)).await
    }
}

impl ScheduleHold {
    /// Resolves when the coordinator has gone.
    pub async fn lost(&mut self) -> ClientError {
        self.0.message().await.err().map_or(ClientError::Lost, Into::into)
    }
}
