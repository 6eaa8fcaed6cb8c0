//! A worker's stream.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use withy_git::{ObjectId, Spool};
use withy_plan::{Action, Limits};
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{CHUNK_BYTES, chunks, v1};
use withy_telemetry::{Spans, TraceParent};

use super::{Invalid, parse, required, spec};
use crate::environment::Environment;
use crate::firewall::{Brief, Claim};
use crate::machine::{JobId, Usage, Verdict};
use crate::spec::Spec;
use crate::text;

/// How long a worker may leave its stream unread.
const SEND_LIMIT: Duration = Duration::from_secs(60);

const MAX_OUTPUT_CHARS: usize = 32_000;
const MAX_CAUSE_CHARS: usize = 2000;

/// A job, as its worker is to be told of it.
pub struct Assignment {
    pub spec: Arc<Spec>,
    pub job: JobId,
    /// The task to attempt. Without one, the job is a check.
    pub task: Option<usize>,
    pub brief: Option<Brief>,
    pub start: ObjectId,
    pub snapshot: Option<ObjectId>,
    pub trace: TraceParent,
    pub capture_content: bool,
}

pub enum FromWorker {
    Want { wants: Vec<ObjectId>, haves: Vec<ObjectId> },
    Entry { line: String, usage: Option<Usage> },
    Pack(Bytes),
    Snapshot(ObjectId),
    Activity(String),
    Spans(Spans),
    Result(JobResult),
}

pub enum JobResult {
    Attempted(Claim),
    Checked(Verdict),
    Stopped,
    Broken(String),
}

/// Both directions of one worker's stream. Its errors say why the worker counts as lost.
pub struct WorkerStream {
    up: Streaming<v1::FromWorker>,
    down: mpsc::Sender<Result<v1::ToWorker, Status>>,
}

impl Assignment {
    pub fn limits(&self) -> Limits {
        self.task
            .map_or(self.spec.plan.settings().limits, |task| self.spec.plan.tasks()[task].limits)
    }

    fn into_wire(self, environment: &Environment) -> v1::Job {
        let plan = &self.spec.plan;
        let work = match self.task.map(|task| &plan.tasks()[task]) {
            None => v1::job::Work::Check(v1::Check {
                command: plan.settings().check.clone().unwrap_or_default(),
                timeout_ms: self.limits().timeout.as_millis() as u64,
            }),
            Some(task) => {
                let model = match &task.action {
                    Action::Command { .. } => None,
                    Action::Prompt { model, .. } if model.is_script() => plan
                        .script(model.id())
                        .map(|script| v1::attempt::Model::Script(script.to_owned())),
                    Action::Prompt { model, .. } => {
                        Some(v1::attempt::Model::Endpoint(v1::Endpoint {
                            provider: model.provider().to_owned(),
                            variables: environment.for_provider(model.provider()),
                        }))
                    }
                };
                let brief = self.brief.map(Brief::into_text).unwrap_or_default();
                v1::job::Work::Attempt(v1::Attempt { task: Some(task.into()), brief, model })
            }
        };
        let variables = environment.for_jobs();
        v1::Job {
            run: self.spec.id.to_string(),
            number: self.job.0,
            repository: Some((&self.spec.repository).into()),
            base: self.spec.base.to_string(),
            start: self.start.to_string(),
            snapshot: self.snapshot.map(|commit| commit.to_string()),
            environment: variables
                .map(|(name, value)| v1::Variable {
                    name: name.as_bytes().into(),
                    value: value.as_bytes().into(),
                })
                .collect(),
            traceparent: self.trace.to_string(),
            capture_content: self.capture_content,
            work: Some(work),
        }
    }
}

impl WorkerStream {
    /// Reads a worker's greeting, and gives its ticket.
    pub async fn greet(
        mut up: Streaming<v1::FromWorker>,
        down: mpsc::Sender<Result<v1::ToWorker, Status>>,
    ) -> Result<(String, Self), Invalid> {
        match up.message().await.map_err(Invalid::new)?.and_then(|first| first.message) {
            Some(Up::Hello(hello)) => Ok((hello.ticket, Self { up, down })),
            _ => Err(Invalid::new("a worker's first message must be `hello`")),
        }
    }

    /// Safe to cancel: no message is lost.
    pub async fn next(&mut self) -> Result<FromWorker, String> {
        match self.up.message().await {
            Ok(Some(message)) => {
                message.try_into().map_err(|error| format!("it sent a bad message: {error}"))
            }
            Ok(None) | Err(_) => Err("it went away".to_owned()),
        }
    }

    pub async fn assign(
        &mut self,
        assignment: Assignment,
        transcript: Vec<u8>,
        environment: &Environment,
    ) -> Result<(), String> {
        for chunk in chunks(transcript) {
            self.send(Down::Transcript(chunk)).await?;
        }
        self.send(Down::Job(assignment.into_wire(environment))).await
    }

    pub async fn send_pack(&mut self, pack: Spool) -> Result<(), String> {
        let mut pieces = pack.into_pieces(CHUNK_BYTES).await.map_err(|error| error.to_string())?;
        while let Some(data) = pieces.try_next().await.map_err(|error| error.to_string())? {
            self.send(Down::Pack(v1::Chunk { data })).await?;
        }
        self.done().await
    }

    pub async fn done(&mut self) -> Result<(), String> {
        self.send(Down::Done(v1::Done {})).await
    }

    pub async fn cancel(&mut self) -> Result<(), String> {
        self.send(Down::Cancel(v1::Cancel {})).await
    }

    async fn send(&mut self, message: Down) -> Result<(), String> {
        let sent =
            self.down.send_timeout(Ok(v1::ToWorker { message: Some(message) }), SEND_LIMIT).await;
        sent.map_err(|_| "it went away".to_owned())
    }
}

impl TryFrom<v1::FromWorker> for FromWorker {
    type Error = Invalid;

    fn try_from(wire: v1::FromWorker) -> Result<Self, Invalid> {
        Ok(match required(wire.message, "message")? {
            Up::Hello(_) => return Err(Invalid::new("`hello` came twice")),
            Up::Want(request) => spec::pack_request(Some(request))
                .map(|(wants, haves)| Self::Want { wants, haves })?,
            Up::Entry(entry) => {
                Self::Entry { line: entry.line, usage: entry.usage.map(Into::into) }
            }
            Up::Pack(chunk) => Self::Pack(chunk.data),
            Up::Snapshot(commit) => Self::Snapshot(parse(&commit)?),
            Up::Activity(activity) => Self::Activity(activity),
            Up::Spans(spans) => Self::Spans(Spans::decode(&spans).map_err(Invalid::new)?),
            Up::Result(result) => Self::Result(required(result.result, "result")?.into()),
        })
    }
}

impl From<v1::job_result::Result> for JobResult {
    fn from(result: v1::job_result::Result) -> Self {
        use v1::job_result::Result as Wire;
        let bound = |text: &str, limit| text::cut(&text::plain(text), limit, "\n…\n");
        match result {
            Wire::Attempted(v1::Claim { summary, files, failure, warnings }) => {
                Self::Attempted(Claim {
                    summary,
                    files: files.map(|files| files.paths),
                    failure,
                    warnings,
                })
            }
            Wire::Checked(v1::Verdict { failure: None, .. }) => Self::Checked(Verdict::Green),
            Wire::Checked(v1::Verdict { failure: Some(failure), output }) => {
                Self::Checked(Verdict::Red {
                    failure: text::one_line(&failure, MAX_CAUSE_CHARS),
                    output: bound(&output, MAX_OUTPUT_CHARS),
                })
            }
            Wire::Stopped(_) => Self::Stopped,
            Wire::Broken(cause) => Self::Broken(bound(&cause, MAX_CAUSE_CHARS)),
        }
    }
}
