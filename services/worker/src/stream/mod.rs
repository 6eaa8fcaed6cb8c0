//! The job's one stream to the coordinator.

pub mod dial;
pub mod relay;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tonic::Streaming;
use withy_git::{GitError, Haves, ObjectId, Spool};
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{CHUNK_BYTES, Pulse, v1};
use withy_run::Usage;
use withy_run::job::{Job, JobResult};
use withy_run::transcript::Entry;
use withy_system::timeout;
use withy_telemetry::{Recorder, names};

use self::dial::{Dialled, MAX_IN_FLIGHT};
use self::tools::ToolChannel;
use crate::WorkerError;

/// How long the coordinator may take over one answer. Making a large pack is the slowest.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(20 * 60);

/// How long to wait for the coordinator to take the result.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// Notices past this many, between two turns of the agent, are dropped.
const MAX_NOTICES: usize = 64;

pub struct Stream {
    up: mpsc::Sender<v1::FromWorker>,
    answers: mpsc::Receiver<Answer>,
    notices: mpsc::Receiver<String>,
    user_messages: watch::Receiver<Vec<String>>,
    tools: Arc<ToolChannel>,
    cancel: CancellationToken,
    recorder: Recorder,
    /// Whether entries have been stored since the last snapshot.
    is_past_snapshot: bool,
}

enum Answer {
    Pack(Bytes),
    Done(v1::Done),
}

impl Stream {
    /// Decodes the received job. The returned future reads the stream and sends the heartbeats, and must be polled. It resolves
    /// when the stream ends, or with an error if the coordinator falls silent.
    pub async fn open(
        Dialled { job, transcript, up, mut down }: Dialled,
        pulse: Pulse,
    ) -> Result<(Job, Self, impl Future<Output = Result<(), WorkerError>> + use<>), WorkerError>
    {
        let job = match Job::decode(job, &transcript)
            .map_err(|error| WorkerError::BadJob(error.to_string()))
        {
            Ok(job) => job,
            Err(error) => {
                send(&up, Up::Result(JobResult::Broken(error.to_string()).into())).await?;
                let _ = timeout(CLOSE_TIMEOUT, down.message()).await;
                return Err(error);
            }
        };

        let mut common = vec![(names::RUN_ID, job.run.to_string())];
        common.extend(job.task().map(|task| (names::TASK_ID, task.id.to_string())));
        let recorder = Recorder::install(names::WORKER, common, job.capture_content);
        let (answer, answers) = mpsc::channel(MAX_IN_FLIGHT);
        let (notice, notices) = mpsc::channel(MAX_NOTICES);
        let said = job.attempt().map(|attempt| attempt.user_messages.clone());
        let (say, user_messages) = watch::channel(said.unwrap_or_default());
        let cancel = CancellationToken::new();
        let tools = Arc::new(ToolChannel::new(&up, &job.settings.permissions));
        let listener = listen(down, pulse, answer, notice, say, tools.clone(), cancel.clone());
        let beating = beat(pulse, up.downgrade());
        let listener = async {
            tokio::select! {
                heard = listener => heard,
                never = beating => match never {},
            }
        };
        Ok((
            job,
            Self {
                up,
                answers,
                notices,
                user_messages,
                tools,
                cancel,
                recorder,
                is_past_snapshot: false,
            },
            listener,
        ))
    }

    /// Fires when the job is to stop: it was told to, or its stream has ended.
    pub fn cancellation(&self) -> CancellationToken {
        self.cancel.clone()
    }

    /// The part of the stream that tools and hooks use. Several can use it at once.
    pub fn tools(&self) -> Arc<ToolChannel> {
        self.tools.clone()
    }

    /// Fetches into `pack` the objects that `wants` need and `haves` lack.
    pub async fn fetch(
        &mut self,
        wants: &[&ObjectId],
        haves: &[&ObjectId],
        pack: &mut Spool,
    ) -> Result<(), WorkerError> {
        let names = |commits: &[&ObjectId]| commits.iter().map(ToString::to_string).collect();
        send(&self.up, Up::Want(v1::PackRequest { wants: names(wants), haves: names(haves) }))
            .await?;
        self.receive(pack).await.map(drop)
    }

    /// Fetches into `pack` what the job's start and its refs need beyond `own`. Returns the shallow boundary commits.
    pub async fn fetch_history(
        &mut self,
        own: &Haves,
        pack: &mut Spool,
    ) -> Result<Vec<ObjectId>, WorkerError> {
        send(&self.up, Up::WantHistory(own.into())).await?;
        Ok(self
            .receive(pack)
            .await?
            .shallow
            .iter()
            .map(|cut| cut.parse())
            .collect::<Result<_, GitError>>()?)
    }

    /// Fetches into `pack` the Git LFS objects that the job needs beyond `own`.
    pub async fn fetch_lfs(
        &mut self,
        own: &[ObjectId],
        pack: &mut Spool,
    ) -> Result<(), WorkerError> {
        let ids = own.iter().map(ToString::to_string).collect();
        send(&self.up, Up::WantLfs(v1::LfsObjects { ids })).await?;
        self.receive(pack).await.map(drop)
    }

    async fn receive(&mut self, pack: &mut Spool) -> Result<v1::Done, WorkerError> {
        loop {
            match self.answer().await? {
                Answer::Pack(bytes) => pack.append(&bytes).await?,
                Answer::Done(done) => return Ok(done),
            }
        }
    }

    /// Resolves once the coordinator has stored the entry.
    pub async fn store_entry(&mut self, entry: &Entry) -> Result<(), WorkerError> {
        self.is_past_snapshot = true;
        let is_reply = matches!(entry, Entry::Reply(_));
        send(&self.up, Up::Entry(v1::TranscriptEntry { line: entry.to_line(), is_reply })).await?;
        self.send_spans().await?;
        self.answer().await.map(drop)
    }

    /// Resolves once the coordinator has stored the snapshot.
    pub async fn store_snapshot(
        &mut self,
        commit: &ObjectId,
        pack: Spool,
    ) -> Result<(), WorkerError> {
        self.send_pack(pack).await?;
        self.name_snapshot(commit).await
    }

    /// Resolves once the coordinator has stored these objects of Git LFS.
    pub async fn store_lfs(&mut self, pack: Spool) -> Result<(), WorkerError> {
        self.send_pack(pack).await?;
        send(&self.up, Up::LfsSent(true)).await?;
        self.answer().await.map(drop)
    }

    async fn send_pack(&mut self, pack: Spool) -> Result<(), WorkerError> {
        // Half a pack would spoil the next one, so the job can't go on from here.
        let unreadable = |error: GitError| std::io::Error::other(error);
        let mut pieces = pack.into_pieces(CHUNK_BYTES).await.map_err(unreadable)?;
        while let Some(data) = pieces.try_next().await.map_err(unreadable)? {
            send(&self.up, Up::Pack(v1::Chunk { data })).await?;
        }
        Ok(())
    }

    /// Tells the coordinator that the last snapshot is still current, so that later entries are not treated as lost work.
    pub async fn confirm_snapshot(&mut self, commit: &ObjectId) -> Result<(), WorkerError> {
        if self.is_past_snapshot { self.name_snapshot(commit).await } else { Ok(()) }
    }

    async fn name_snapshot(&mut self, commit: &ObjectId) -> Result<(), WorkerError> {
        self.is_past_snapshot = false;
        send(&self.up, Up::Snapshot(commit.to_string())).await?;
        self.answer().await.map(drop)
    }

    /// Reports what the job is doing. It is only for display, so it is dropped if the queue is full.
    pub fn show(&self, activity: &str) {
        let _ =
            self.up.try_send(v1::FromWorker { message: Some(Up::Activity(activity.to_owned())) });
    }

    /// Tells the user something about the run.
    pub async fn warn(&mut self, warning: String) -> Result<(), WorkerError> {
        send(&self.up, Up::Warning(warning)).await
    }

    pub async fn report_spend(
        &mut self,
        model: String,
        calls: u32,
        usage: Usage,
    ) -> Result<(), WorkerError> {
        let tokens = Some(usage.into());
        send(&self.up, Up::Spent(v1::Spent { model, calls, tokens })).await
    }

    pub fn user_messages(&self) -> Vec<String> {
        self.user_messages.borrow().clone()
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.notices.try_recv().ok()).collect()
    }

    pub async fn finish(&mut self, result: JobResult) -> Result<(), WorkerError> {
        self.send_spans().await?;
        send(&self.up, Up::Result(result.into())).await
    }

    /// Resolves when the coordinator has ended the stream.
    pub async fn ended(&mut self) {
        while self.answers.recv().await.is_some() {}
    }

    async fn send_spans(&mut self) -> Result<(), WorkerError> {
        match self.recorder.drain() {
            Some(spans) => send(&self.up, Up::Spans(spans.encode())).await,
            None => Ok(()),
        }
    }

    async fn answer(&mut self) -> Result<Answer, WorkerError> {
        timeout(ANSWER_LIMIT, self.answers.recv())
            .await
            .ok()
            .flatten()
            .ok_or(WorkerError::StreamEnded)
    }
}

pub async fn send(up: &mpsc::Sender<v1::FromWorker>, message: Up) -> Result<(), WorkerError> {
    let sent = timeout(ANSWER_LIMIT, up.send(v1::FromWorker { message: Some(message) })).await;
    sent.ok().and_then(Result::ok).ok_or(WorkerError::StreamEnded)
}

/// Sends heartbeats for ever. The sender is weak, so that the stream still ends when its owner drops it.
pub async fn beat(pulse: Pulse, up: mpsc::WeakSender<v1::FromWorker>) -> std::convert::Infallible {
    let send = || {
        if let Some(up) = up.upgrade() {
            // If the queue is full, the queued messages will show that the worker is alive.
            let _ = up.try_send(v1::FromWorker { message: Some(Up::Heartbeat(v1::Heartbeat {})) });
        }
    };
    pulse.beat(send).await
}

async fn listen(
    mut down: Streaming<v1::ToWorker>,
    pulse: Pulse,
    answers: mpsc::Sender<Answer>,
    notices: mpsc::Sender<String>,
    user_messages: watch::Sender<Vec<String>>,
    tools: Arc<ToolChannel>,
    cancel: CancellationToken,
) -> Result<(), WorkerError> {
    let _stop_at_the_end = cancel.clone().drop_guard();
    while let Ok(Some(next)) =
        pulse.hear_coordinator(down.message()).await.map_err(WorkerError::Unwatched)?
    {
        match next.message {
            Some(Down::Pack(chunk)) => drop(answers.send(Answer::Pack(chunk.data)).await),
            Some(Down::Done(done)) => drop(answers.send(Answer::Done(done)).await),
            Some(Down::Notice(text)) => drop(notices.try_send(text)),
            Some(Down::UserMessages(said)) => drop(user_messages.send_replace(said.texts)),
            Some(Down::Approval(approval)) => tools.answer(approval),
            Some(Down::Advice(advice)) => tools.advise(advice),
            Some(Down::Rule(rule)) => tools.add_rule(rule).await,
            Some(Down::Cancel(_)) => cancel.cancel(),
            Some(Down::Heartbeat(_)) => {}
            // Ignore unexpected messages: a newer coordinator may send kinds that this worker doesn't know.
            Some(Down::Transcript(_) | Down::Job(_)) | None => {}
        }
    }
    Ok(())
}
