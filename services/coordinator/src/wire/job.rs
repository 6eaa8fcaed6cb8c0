//! A worker's stream.

use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};
use withy_git::{Haves, ObjectId, Spool};
use withy_policy::Redactor;
use withy_proto::v1::from_worker::Message as Up;
use withy_proto::v1::to_worker::Message as Down;
use withy_proto::{CHUNK_BYTES, Pulse, v1};
use withy_run::job::{Checked, FailedTest, JobResult, Red};
use withy_run::{Usage, words};
use withy_telemetry::Spans;

use super::heartbeat::{self, Incoming};
use super::{Invalid, inbox, parse, required, spec};
use crate::failure::Failure;
use crate::machine::{Ask, ToolCall};

/// How long a worker may leave its stream unread.
const SEND_LIMIT: Duration = Duration::from_secs(60);

const MAX_LOG_CHARS: usize = 8 << 20;
const MAX_FAILED_TESTS: usize = 100;
const MAX_TEST_OUTPUT_CHARS: usize = 4000;
const MAX_CAUSE_CHARS: usize = 2000;
const MAX_FILES: usize = 1000;
const MAX_QUESTION_CHARS: usize = 16_000;

pub enum FromWorker {
    Want { wants: Vec<ObjectId>, haves: Vec<ObjectId> },
    WantHistory(Haves),
    WantLfs(Vec<ObjectId>),
    LfsSent,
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

/// Both directions of one worker's stream.
pub struct WorkerStream {
    up: Incoming,
    down: mpsc::Sender<Result<v1::ToWorker, Status>>,
}

impl WorkerStream {
    /// Reads a worker's greeting, and returns it with the stream.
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
    pub async fn next(&mut self, redactor: &Redactor) -> Result<FromWorker, Failure> {
        let next = tokio::select! {
            biased;
            // The response was closed, for example because the worker's token was revoked.
            () = self.down.closed() => Ok(None),
            next = self.up.try_next() => next,
        };
        let message = next.ok().flatten().ok_or_else(gone)?;
        FromWorker::read(message, redactor)
            .map_err(|error| Failure::lost(format!("it sent a bad message: {error}")))
    }

    /// `shallow` are the commits at which the history in the pack stops.
    pub async fn send_pack(&mut self, pack: Spool, shallow: &[ObjectId]) -> Result<(), Failure> {
        let unread = |error: withy_git::GitError| Failure::lost(error.to_string());
        let mut pieces = pack.into_pieces(CHUNK_BYTES).await.map_err(unread)?;
        while let Some(data) = pieces.try_next().await.map_err(unread)? {
            self.send(Down::Pack(v1::Chunk { data })).await?;
        }
        let shallow = shallow.iter().map(ToString::to_string).collect();
        self.send(Down::Done(v1::Done { shallow })).await
    }

    pub async fn send(&mut self, message: Down) -> Result<(), Failure> {
        let sending = self.down.send(Ok(v1::ToWorker { message: Some(message) }));
        withy_system::timeout(SEND_LIMIT, sending).await.ok().and_then(Result::ok).ok_or_else(gone)
    }
}

impl FromWorker {
    /// Secrets are taken out before anything is cut, as half a key would no longer be recognised.
    fn read(wire: v1::FromWorker, redactor: &Redactor) -> Result<Self, Invalid> {
        Ok(match required(wire.message, "message")? {
            Up::Hello(_) => return Err(Invalid::new("`hello` came twice")),
            Up::Heartbeat(_) => return Err(Invalid::new("a heartbeat came outside a lease")),
            Up::Want(request) => spec::pack_request(Some(request))
                .map(|(wants, haves)| Self::Want { wants, haves })?,
            Up::WantHistory(theirs) => Self::WantHistory(theirs.try_into().map_err(Invalid::new)?),
            Up::WantLfs(theirs) => Self::WantLfs(super::parse_all(&theirs.ids)?),
            Up::LfsSent(_) => Self::LfsSent,
            // Redact only known keys: a transcript is replayed to its model, which must find what it wrote.
            Up::Entry(v1::TranscriptEntry { line, is_reply }) => {
                Self::Entry { line: redactor.redact_known(&line).into_owned(), is_reply }
            }
            Up::Pack(chunk) => Self::Pack(chunk.data),
            Up::Snapshot(commit) => Self::Snapshot(parse(&commit)?),
            Up::Activity(text) => Self::Activity(words::one_line(&clear(&text, redactor), 80)),
            Up::Warning(text) => Self::Warning(bound(&text, MAX_CAUSE_CHARS, redactor)),
            Up::Spans(spans) => {
                let mut spans = Spans::decode(&spans).map_err(Invalid::new)?;
                spans.rewrite_text(&|text| redactor.redact(text).into_owned());
                Self::Spans(spans)
            }
            Up::Ask(ask) => Self::Ask(inbox::read_ask(ask, redactor)),
            Up::Consult(v1::Consultation { tool, input }) => {
                Self::Consult { tool, input: redactor.redact_known(&input).into_owned() }
            }
            Up::Spent(v1::Spent { model, calls, tokens }) => Self::Spent {
                model: words::one_line(&redactor.redact(&model), 200),
                usage: Usage { calls: calls.max(1), ..tokens.unwrap_or_default().into() },
            },
            Up::Audit(call) => Self::Audit(inbox::read_call(call, redactor)?),
            Up::Result(result) => Self::Result(admit(result.try_into()?, redactor)),
        })
    }
}

/// Redacts a result and bounds its size, except for a claim's text, which the report bounds.
fn admit(mut result: JobResult, redactor: &Redactor) -> JobResult {
    let line = |text: &mut String| *text = words::one_line(&clear(text, redactor), MAX_CAUSE_CHARS);
    let admit_red = |red: &mut Red| {
        line(&mut red.failure);
        red.output = bound(&red.output, MAX_LOG_CHARS, redactor);
        red.failures.truncate(MAX_FAILED_TESTS);
        for FailedTest { name, output } in &mut red.failures {
            *name = words::one_line(&redactor.redact_known(name), MAX_CAUSE_CHARS);
            *output = bound(output, MAX_TEST_OUTPUT_CHARS, redactor);
        }
    };
    let admit_checked = |Checked { red, tests }: &mut Checked| {
        red.iter_mut().for_each(admit_red);
        let name = |name| words::one_line(&redactor.redact_known(name), MAX_CAUSE_CHARS);
        *tests = tests.iter().map(|(own, outcome)| (name(own), outcome)).collect();
    };
    match &mut result {
        JobResult::Attempted(claim) => {
            let said = [&mut claim.summary]
                .into_iter()
                .chain(&mut claim.subject)
                .chain(&mut claim.description)
                .chain(&mut claim.failure);
            let lists = claim.files.iter_mut().flatten().chain(&mut claim.warnings);
            said.chain(lists).for_each(|text| *text = clear(text, redactor));
            claim.unresolved.truncate(MAX_FILES);
            claim.oversized.truncate(MAX_FILES);
            claim.own_check.iter_mut().for_each(admit_red);
        }
        JobResult::Checked(checked) => admit_checked(checked),
        JobResult::Compared(verdicts) => verdicts.values_mut().for_each(admit_checked),
        JobResult::Waiting { questions, .. } => {
            for question in questions {
                question.prompt = bound(&question.prompt, MAX_QUESTION_CHARS, redactor);
            }
        }
        JobResult::Halted(cause) | JobResult::KeeperLost(cause) | JobResult::GitKilled(cause) => {
            line(cause)
        }
        JobResult::Broken(cause) => *cause = bound(cause, MAX_CAUSE_CHARS, redactor),
        JobResult::Stopped | JobResult::WorktreeLost => {}
    }
    result
}

/// Strips colour codes before redacting: one in the middle of a key would hide it here, and be gone when it is shown.
pub fn clear(text: &str, redactor: &Redactor) -> String {
    redactor.redact(&words::plain(text)).into_owned()
}

fn bound(text: &str, limit: usize, redactor: &Redactor) -> String {
    words::cut(&clear(text, redactor), limit, "\n…\n")
}

fn gone() -> Failure {
    Failure::lost("it disconnected")
}
