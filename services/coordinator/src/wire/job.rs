//! A worker's stream.

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use withy_git::{Holdings, ObjectId, Spool};
use withy_policy::{Redactor, Rule};
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{CHUNK_BYTES, Pulse, chunks, v1};
use withy_run::message::read_path;
use withy_run::words;
use withy_telemetry::Spans;

use super::assignment::{self, AssignmentParts};
use super::heartbeat::{self, Incoming};
use super::values::read_red;
use super::{Invalid, inbox, parse, redaction, required, spec};
use crate::driver::Assignment;
use crate::failure::Failure;
use crate::machine::{Approval, Ask, Question, Red, ToolCall, Usage};
use crate::report::Claim;

/// How long a worker may leave its stream unread.
const SEND_LIMIT: Duration = Duration::from_secs(60);

const MAX_OUTPUT_CHARS: usize = 32_000;
const MAX_CAUSE_CHARS: usize = 2000;
const MAX_UNRESOLVED: usize = 1000;
const MAX_QUESTION_CHARS: usize = 16_000;

pub enum FromWorker {
    Want { wants: Vec<ObjectId>, haves: Vec<ObjectId> },
    WantHistory(Holdings),
    Entry { line: String, is_reply: bool },
    Pack(Bytes),
    Snapshot(ObjectId),
    Activity(String),
    Warning(String),
    Spans(Spans),
    Ask(Ask),
    Audit(ToolCall),
    Consult { tool: String, input: String },
    Spent { model: String, usage: Usage },
    Result(JobResult),
}

pub enum JobResult {
    Attempted {
        claim: Claim,
        unresolved: Vec<PathBuf>,
        own_check: Option<Red>,
    },
    /// `None` if the check passed.
    Checked(Option<Red>),
    /// The worker was told to stop, or is shutting down.
    Stopped,
    Waiting {
        turn: u64,
        questions: Vec<Question>,
    },
    Halted(String),
    /// The worker can't go on, and another may.
    Lost(Failure, String),
    Broken(String),
}

/// Both directions of one worker's stream. Its errors say why the worker counts as lost.
pub struct WorkerStream {
    up: Incoming,
    down: mpsc::Sender<Result<v1::ToWorker, Status>>,
}

impl WorkerStream {
    /// Reads a worker's greeting, and gives it.
    pub async fn greet(
        mut up: Streaming<v1::FromWorker>,
        down: mpsc::Sender<Result<v1::ToWorker, Status>>,
    ) -> Result<(v1::Hello, Self), Invalid> {
        match up.message().await.map_err(Invalid::new)?.and_then(|first| first.message) {
            Some(Up::Hello(hello)) => Ok((hello, Self { up: up.boxed(), down })),
            _ => Err(Invalid::new("a worker's first message must be `hello`")),
        }
    }

    /// Trades heartbeats with a worker that has no job, until it goes away or says anything else. Safe to cancel.
    pub async fn idle(&mut self, pulse: Pulse) {
        heartbeat::idle(pulse, &mut self.up, &self.down).await;
    }

    /// Starts the heartbeats. The future must be polled for as long as the stream is used, and resolves with the
    /// cause if the lease lapses.
    pub fn keep_alive(&mut self, pulse: Pulse) -> impl Future<Output = String> + use<> {
        heartbeat::keep(pulse, &mut self.up, self.down.clone())
    }

    /// Safe to cancel: no message is lost.
    pub async fn next(&mut self, redactor: &Redactor) -> Result<FromWorker, String> {
        let next = tokio::select! {
            biased;
            // Its token was revoked, say.
            () = self.down.closed() => Ok(None),
            next = self.up.try_next() => next,
        };
        match next {
            Ok(Some(message)) => FromWorker::read(message, redactor)
                .map_err(|error| format!("it sent a bad message: {error}")),
            Ok(None) | Err(_) => Err("it went away".to_owned()),
        }
    }

    pub async fn assign(
        &mut self,
        assignment: &Assignment,
        transcript: Vec<u8>,
        inputs: AssignmentParts<'_>,
        added_rules: &[Rule],
    ) -> Result<(), String> {
        for chunk in chunks(transcript) {
            self.send(Down::Transcript(chunk)).await?;
        }
        let mut job = assignment::write(assignment, inputs);
        let permissions = job.settings.get_or_insert_default().permissions.get_or_insert_default();
        permissions.rules.extend(added_rules.iter().map(v1::Rule::from));
        self.send(Down::Job(job)).await
    }

    pub async fn decide(&mut self, approval: Approval) -> Result<(), String> {
        self.send(Down::Approval(approval.into())).await
    }

    pub async fn advise(&mut self, advice: Result<String, String>) -> Result<(), String> {
        self.send(Down::Advice(assignment::write_advice(advice))).await
    }

    pub async fn add_rule(&mut self, rule: &Rule) -> Result<(), String> {
        self.send(Down::Rule(rule.into())).await
    }

    pub async fn share_messages(&mut self, texts: Vec<String>) -> Result<(), String> {
        self.send(Down::UserMessages(v1::UserMessages { texts })).await
    }

    pub async fn notify(&mut self, notice: String) -> Result<(), String> {
        self.send(Down::Notice(notice)).await
    }

    /// `shallow` are the commits at which the history in the pack stops.
    pub async fn send_pack(&mut self, pack: Spool, shallow: &[ObjectId]) -> Result<(), String> {
        let mut pieces = pack.into_pieces(CHUNK_BYTES).await.map_err(|error| error.to_string())?;
        while let Some(data) = pieces.try_next().await.map_err(|error| error.to_string())? {
            self.send(Down::Pack(v1::Chunk { data })).await?;
        }
        self.send(Down::Done(v1::Done {
            shallow: shallow.iter().map(ToString::to_string).collect(),
        }))
        .await
    }

    pub async fn done(&mut self) -> Result<(), String> {
        self.send(Down::Done(v1::Done::default())).await
    }

    pub async fn cancel(&mut self) -> Result<(), String> {
        self.send(Down::Cancel(v1::Cancel {})).await
    }

    async fn send(&mut self, message: Down) -> Result<(), String> {
        let sending = self.down.send(Ok(v1::ToWorker { message: Some(message) }));
        let sent = withy_system::timeout(SEND_LIMIT, sending).await;
        sent.ok().and_then(Result::ok).ok_or_else(|| "it went away".to_owned())
    }
}

impl FromWorker {
    fn read(wire: v1::FromWorker, redactor: &Redactor) -> Result<Self, Invalid> {
        let mut message = required(wire.message, "message")?;
        redaction::redact(&mut message, redactor);
        Ok(match message {
            Up::Hello(_) => return Err(Invalid::new("`hello` came twice")),
            Up::Heartbeat(_) => return Err(Invalid::new("a heartbeat came outside a lease")),
            Up::Want(request) => spec::pack_request(Some(request))
                .map(|(wants, haves)| Self::Want { wants, haves })?,
            Up::WantHistory(theirs) => Self::WantHistory(theirs.try_into().map_err(Invalid::new)?),
            Up::Entry(entry) => Self::Entry { line: entry.line, is_reply: entry.is_reply },
            Up::Pack(chunk) => Self::Pack(chunk.data),
            Up::Snapshot(commit) => Self::Snapshot(parse(&commit)?),
            Up::Activity(activity) => Self::Activity(activity),
            Up::Warning(warning) => Self::Warning(bound(&warning, MAX_CAUSE_CHARS)),
            Up::Spans(spans) => {
                let mut spans = Spans::decode(&spans).map_err(Invalid::new)?;
                spans.rewrite_text(&|text| redactor.redact(text).into_owned());
                Self::Spans(spans)
            }
            Up::Ask(ask) => Self::Ask(inbox::read_ask(ask, redactor)),
            Up::Consult(v1::Consultation { tool, input }) => Self::Consult { tool, input },
            Up::Spent(v1::Spent { model, calls, tokens }) => Self::Spent {
                model: words::one_line(&redactor.redact(&model), 200),
                usage: Usage { calls: calls.max(1), ..tokens.unwrap_or_default().into() },
            },
            Up::Audit(call) => Self::Audit(inbox::read_call(call, redactor)?),
            Up::Result(result) => Self::Result(required(result.result, "result")?.into()),
        })
    }
}

impl From<v1::job_result::Result> for JobResult {
    fn from(result: v1::job_result::Result) -> Self {
        use v1::job_result::Result as Wire;
        match result {
            Wire::Attempted(v1::Claim {
                summary,
                subject,
                files,
                failure,
                warnings,
                unresolved,
                oversized,
                own_check,
                is_refusal,
            }) => Self::Attempted {
                claim: Claim {
                    summary,
                    subject,
                    files: files.map(|files| files.paths),
                    oversized: oversized.into_iter().take(MAX_UNRESOLVED).map(read_path).collect(),
                    failure,
                    warnings,
                    is_refusal,
                },
                unresolved: unresolved.into_iter().take(MAX_UNRESOLVED).map(read_path).collect(),
                own_check: own_check.and_then(bounded_red),
            },
            Wire::Checked(verdict) => Self::Checked(bounded_red(verdict)),
            Wire::Stopped(_) => Self::Stopped,
            Wire::Waiting(v1::Questions { turn, questions }) => {
                let read = |v1::Question { agent, prompt }| Question {
                    role: agent,
                    prompt: bound(&prompt, MAX_QUESTION_CHARS),
                };
                Self::Waiting { turn, questions: questions.into_iter().map(read).collect() }
            }
            Wire::Halted(cause) => Self::Halted(words::one_line(&cause, MAX_CAUSE_CHARS)),
            Wire::KeeperLost(cause) => {
                Self::Lost(Failure::WorkerLost, words::one_line(&cause, MAX_CAUSE_CHARS))
            }
            Wire::WorktreeLost(_) => {
                Self::Lost(Failure::WorktreeLost, "its worktree was removed or damaged".to_owned())
            }
            Wire::Broken(cause) => Self::Broken(bound(&cause, MAX_CAUSE_CHARS)),
        }
    }
}

fn bounded_red(verdict: v1::Verdict) -> Option<Red> {
    let red = read_red(verdict)?;
    Some(Red {
        failure: words::one_line(&red.failure, MAX_CAUSE_CHARS),
        output: bound(&red.output, MAX_OUTPUT_CHARS),
        ..red
    })
}

fn bound(text: &str, limit: usize) -> String {
    words::cut(&words::plain(text), limit, "\n…\n")
}
