//! The calls, each with a bound on its wait.

mod background;
mod control;
mod detail;
mod disk;
mod fleet;
mod inbox;
mod recording;
mod series;
mod server;
mod steering;
mod tokens;

use std::time::Duration;

use tonic::{Response, Status, Streaming};
use withy_git::ObjectId;
use withy_proto::v1::coordinator_client::CoordinatorClient;
use withy_proto::{Link, MAX_MESSAGE_BYTES, v1};
use withy_run::Budget;
use withy_run::job::Checked;

pub use self::control::Attachment;
pub use self::disk::StoredRun;
pub use self::fleet::Publications;
pub use self::inbox::login_name;
pub use self::series::ScheduleHold;
pub use self::server::Terms;
pub use self::tokens::{Token, sign_in};
use crate::ClientError;
use crate::view::Run;

/// How long the coordinator may take over a call that it answers from memory.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
/// How long the coordinator may be silent during a call that runs git.
const GIT_LIMIT: Duration = Duration::from_mins(20);
/// The most that is gathered in memory as one transcript or trace.
const MAX_GATHERED_BYTES: usize = 1 << 30;

/// An open connection, which also keeps an on-demand coordinator up.
#[derive(Clone)]
pub struct Client {
    link: Link,
    /// Set if the coordinator is a team's server.
    pub terms: Option<Terms>,
    /// Whether the coordinator has this build's version and protocol.
    is_alike: bool,
}

/// A page of runs.
pub struct Listed {
    pub runs: Vec<Run>,
    /// How many there are on all pages.
    pub total: usize,
    /// A message for each run that can't be read.
    pub unreadable: Vec<String>,
}

/// What to run on a commit in place of the check.
pub struct OtherCommand {
    pub script: String,
    pub is_unconfined: bool,
}

/// A run's updates, until it has ended or paused. Dropping this pauses a run that the client owns.
pub struct Updates(Streaming<v1::Run>);

/// A pack, a patch, a transcript or a trace, as it arrives.
pub struct Chunks(Streaming<v1::Chunk>);

impl Client {
    /// Starts a run, and gives its first state.
    pub async fn start(
        &self,
        spec: v1::RunSpec,
        inputs: Option<v1::Belongings>,
        attachment: Attachment,
    ) -> Result<(Run, Updates), ClientError> {
        self.may_give_work()?;
        let request = v1::StartRunRequest {
            code_of: None,
            spec: Some(spec),
            belongings: inputs,
            is_interactive: attachment.is_interactive(),
            is_detached: attachment == Attachment::Detached,
            filters: Vec::new(),
        };
        Updates::open(answer(GIT_LIMIT, self.api().start_run(request)).await?).await
    }

    /// Resumes a run. Each limit that is set in `budget` replaces the run's own.
    pub async fn resume(
        &self,
        run: &Run,
        inputs: Option<v1::Belongings>,
        budget: Budget,
        attachment: Attachment,
    ) -> Result<(Run, Updates), ClientError> {
        self.may_give_work()?;
        let request = v1::ResumeRunRequest {
            run: Some(run.into()),
            belongings: inputs,
            budget: Some(budget.into()),
            is_interactive: attachment.is_interactive(),
            is_detached: attachment == Attachment::Detached,
            accepts_plans: false,
        };
        Updates::open(answer(GIT_LIMIT, self.api().resume_run(request)).await?).await
    }

    pub async fn pause(&self, run: &Run) -> Result<(), ClientError> {
        answer(ANSWER_LIMIT, self.api().pause_run(v1::RunName::from(run))).await.map(drop)
    }

    /// A repository's runs, newest first, and a message for each unreadable one. An empty id lists every repository's.
    pub async fn runs(&self, repository: &str) -> Result<(Vec<Run>, Vec<String>), ClientError> {
        let Listed { runs, unreadable, .. } =
            self.some_runs(repository, v1::RunFilter::default()).await?;
        Ok((runs, unreadable))
    }

    pub async fn some_runs(
        &self,
        repository: &str,
        filter: v1::RunFilter,
    ) -> Result<Listed, ClientError> {
        let request =
            v1::ListRunsRequest { repository: repository.to_owned(), filter: Some(filter) };
        let list = answer(ANSWER_LIMIT, self.api().list_runs(request)).await?;
        let runs: Vec<_> = list.runs.into_iter().map(Run::try_from).collect::<Result<_, _>>()?;
        Ok(Listed { total: runs.len().max(list.total as usize), runs, unreadable: list.unreadable })
    }

    /// Looks a run up in one repository, or in all.
    pub async fn run(&self, repository: Option<&str>, name: &str) -> Result<Run, ClientError> {
        let repository = repository.unwrap_or_default().to_owned();
        let request = v1::RunName { repository, name: name.to_owned() };
        answer(ANSWER_LIMIT, self.api().get_run(request)).await?.try_into()
    }

    pub async fn transcript(&self, run: &Run, task: &str) -> Result<Chunks, ClientError> {
        let request = v1::GetTranscriptRequest {
            run: Some(run.into()),
            task: task.to_owned(),
            is_verbatim: false,
        };
        answer(ANSWER_LIMIT, self.api().get_transcript(request)).await.map(Chunks)
    }

    pub async fn picture(
        &self,
        run: &Run,
        task: &str,
        name: &str,
    ) -> Result<v1::Picture, ClientError> {
        let request = v1::GetPictureRequest {
            run: Some(run.into()),
            task: task.to_owned(),
            name: name.to_owned(),
        };
        answer(ANSWER_LIMIT, self.api().get_picture(request)).await
    }

    pub async fn trace(&self, run: &Run) -> Result<Chunks, ClientError> {
        answer(ANSWER_LIMIT, self.api().get_trace(v1::RunName::from(run))).await.map(Chunks)
    }

    pub async fn diff(&self, run: &Run, task: Option<&str>) -> Result<Chunks, ClientError> {
        let request = v1::GetDiffRequest {
            run: Some(run.into()),
            task: task.map(str::to_owned),
            is_for_reading: false,
            ..Default::default()
        };
        answer(GIT_LIMIT, self.api().get_diff(request)).await.map(Chunks)
    }

    pub async fn pack(
        &self,
        run: &Run,
        wants: &[&ObjectId],
        haves: &[&ObjectId],
    ) -> Result<Chunks, ClientError> {
        let names = |ids: &[&ObjectId]| ids.iter().map(ToString::to_string).collect();
        let commits = v1::PackRequest { wants: names(wants), haves: names(haves) };
        let request = v1::GetPackRequest {
            run: Some(run.into()),
            commits: Some(commits),
            ..Default::default()
        };
        answer(GIT_LIMIT, self.api().get_pack(request)).await.map(Chunks)
    }

    pub async fn lfs_objects(&self, run: &Run, ids: &[ObjectId]) -> Result<Chunks, ClientError> {
        let lfs_objects = ids.iter().map(ToString::to_string).collect();
        let request = v1::GetPackRequest { run: Some(run.into()), commits: None, lfs_objects };
        answer(GIT_LIMIT, self.api().get_pack(request)).await.map(Chunks)
    }

    pub async fn note_pull_request(
        &self,
        run: &Run,
        pull_request: v1::PullRequest,
    ) -> Result<(), ClientError> {
        let request =
            v1::NotePullRequestRequest { run: Some(run.into()), pull_request: Some(pull_request) };
        answer(ANSWER_LIMIT, self.api().note_pull_request(request)).await.map(drop)
    }

    /// Runs a run's check on a commit, for as long as the run's own limits allow.
    pub async fn check_commit(
        &self,
        run: &Run,
        commit: &ObjectId,
        refs: &withy_git::Refs,
        inputs: Option<v1::Belongings>,
        instead: Option<OtherCommand>,
    ) -> Result<Checked, ClientError> {
        let (refs, default_branch) = refs.to_wire();
        let request = v1::CheckCommitRequest {
            run: Some(run.into()),
            commit: commit.to_string(),
            refs,
            default_branch,
            belongings: inputs,
            is_unconfined: instead.as_ref().is_some_and(|it| it.is_unconfined),
            command: instead.map(|it| it.script),
        };
        let verdict = self.api().check_commit(request).await?.into_inner();
        verdict.try_into().map_err(|_| ClientError::Unreadable { what: "a verdict" })
    }

    fn api(&self) -> CoordinatorClient<Link> {
        CoordinatorClient::new(self.link.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

impl Updates {
    async fn open(mut stream: Streaming<v1::Run>) -> Result<(Run, Self), ClientError> {
        let first = next_within(GIT_LIMIT, &mut stream).await?.ok_or(ClientError::Lost)?;
        Ok((first.try_into()?, Self(stream)))
    }

    /// Waits as long as the run's own limits allow. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Run>, ClientError> {
        self.0.message().await?.map(Run::try_from).transpose()
    }
}

impl Chunks {
    pub async fn next(&mut self) -> Result<Option<Vec<u8>>, ClientError> {
        Ok(next_within(GIT_LIMIT, &mut self.0).await?.map(|chunk| chunk.data.into()))
    }

    /// At most `limit` bytes from the start, and whether there are more.
    pub async fn start(mut self, limit: usize) -> Result<(Vec<u8>, bool), ClientError> {
        let mut bytes = Vec::new();
        while bytes.len() <= limit
            && let Some(chunk) = self.next().await?
        {
            bytes.extend(chunk);
        }
        let has_more = bytes.len() > limit;
        bytes.truncate(limit);
        Ok((bytes, has_more))
    }

    pub async fn gather(self) -> Result<Vec<u8>, ClientError> {
        match self.start(MAX_GATHERED_BYTES).await? {
            (bytes, false) => Ok(bytes),
            (_, true) => Err(ClientError::TooLarge { limit: MAX_GATHERED_BYTES }),
        }
    }
}

async fn answer<T>(
    limit: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, ClientError> {
    let response = withy_system::timeout(limit, call).await;
    Ok(response.map_err(|_| ClientError::Silent { limit })??.into_inner())
}

async fn next_within<T>(
    limit: Duration,
    stream: &mut Streaming<T>,
) -> Result<Option<T>, ClientError> {
    let next = withy_system::timeout(limit, stream.message()).await;
    Ok(next.map_err(|_| ClientError::Silent { limit })??)
}
