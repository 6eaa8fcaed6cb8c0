//! What an operator and the forge service ask of a server.

use tonic::Streaming;
use withy_proto::v1::{self, Publication};

use super::{ANSWER_LIMIT, Chunks, Client, ClientError, GIT_LIMIT, answer};
use crate::view::Run;

/// A stream of the runs for which someone has asked for a pull request.
pub struct Publications(Streaming<Publication>);

impl Client {
    pub async fn fleet(&self) -> Result<v1::Fleet, ClientError> {
        answer(ANSWER_LIMIT, self.api().get_fleet(v1::GetFleetRequest {})).await
    }

    pub async fn backup(&self) -> Result<Chunks, ClientError> {
        answer(ANSWER_LIMIT, self.api().get_backup(v1::GetBackupRequest {})).await.map(Chunks)
    }

    /// Has the forge service open the run's pull request, and returns its message.
    pub async fn open_pull_request(&self, run: &Run) -> Result<String, ClientError> {
        let ended = answer(GIT_LIMIT, self.api().open_pull_request(v1::RunName::from(run))).await?;
        if ended.has_failed { Err(ClientError::Refused(ended.said)) } else { Ok(ended.said) }
    }

    pub async fn publications(&self, repository: &str) -> Result<Publications, ClientError> {
        let request = v1::ListRunsRequest { repository: repository.to_owned(), filter: None };
        answer(ANSWER_LIMIT, self.api().watch_publications(request)).await.map(Publications)
    }

    pub async fn end_publication(
        &self,
        run: String,
        end: Result<String, String>,
    ) -> Result<(), ClientError> {
        let has_failed = end.is_err();
        let said = end.unwrap_or_else(|why| why);
        answer(ANSWER_LIMIT, self.api().end_publication(Publication { run, said, has_failed }))
            .await
            .map(drop)
    }
}

impl Publications {
    /// Waits for the next run's id.
    pub async fn next(&mut self) -> Result<String, ClientError> {
        Ok(self.0.message().await?.ok_or(ClientError::Lost)?.run)
    }
}
