//! Watching a run that is not this client's, and ending runs.

use withy_proto::v1;

use super::{ANSWER_LIMIT, Client, ClientError, Updates, answer, login_name};
use crate::view::Run;

/// How a client is attached to a run.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    /// The run pauses if the client goes away.
    Owner {
        is_interactive: bool,
    },
    /// It only watches.
    Viewer {
        is_interactive: bool,
    },
    Detached,
}

impl Attachment {
    pub fn is_interactive(self) -> bool {
        matches!(self, Self::Owner { is_interactive: true } | Self::Viewer { is_interactive: true })
    }
}

impl Client {
    /// Returns a run's current state, and its updates. Dropping the updates does not affect the run.
    pub async fn watch(
        &self,
        run: &Run,
        is_interactive: bool,
    ) -> Result<(Run, Updates), ClientError> {
        self.join(run, Attachment::Viewer { is_interactive }).await
    }

    pub(super) async fn join(
        &self,
        run: &Run,
        attachment: Attachment,
    ) -> Result<(Run, Updates), ClientError> {
        let request = v1::WatchRunRequest {
            run: Some(run.into()),
            is_interactive: attachment.is_interactive(),
            is_owner: matches!(attachment, Attachment::Owner { .. }),
        };
        Updates::open(answer(ANSWER_LIMIT, self.api().watch_run(request)).await?).await
    }

    pub async fn dismiss(&self, run: &Run) -> Result<(), ClientError> {
        answer(ANSWER_LIMIT, self.api().dismiss_run(v1::RunName::from(run))).await.map(drop)
    }

    pub async fn cancel(&self, run: &Run) -> Result<(), ClientError> {
        self.cancel_as(run, login_name()).await
    }

    /// Cancels a run in the name of `by`. A server records the caller's token instead.
    pub async fn cancel_as(&self, run: &Run, by: String) -> Result<(), ClientError> {
        let request = v1::EndRunRequest { run: Some(run.into()), tracing: self.tracing(), by };
        answer(ANSWER_LIMIT, self.api().cancel_run(request)).await.map(drop)
    }

    pub async fn kill(&self, run: &Run) -> Result<(), ClientError> {
        let request =
            v1::EndRunRequest { run: Some(run.into()), tracing: self.tracing(), by: login_name() };
        answer(ANSWER_LIMIT, self.api().kill_run(request)).await.map(drop)
    }

    /// Kills the running runs of every repository, and gives them.
    pub async fn kill_all(&self) -> Result<Vec<Run>, ClientError> {
        let request = v1::KillAllRequest { by: login_name() };
        let list = answer(ANSWER_LIMIT, self.api().kill_all(request)).await?;
        list.runs.into_iter().map(Run::try_from).collect()
    }

    /// This process's tracing variables. A server has its own, and is sent none.
    fn tracing(&self) -> std::collections::BTreeMap<String, String> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os()
            .filter_map(text)
            .filter(|(name, _)| self.terms.is_none() && withy_telemetry::Settings::reads(name))
            .collect()
    }
}
