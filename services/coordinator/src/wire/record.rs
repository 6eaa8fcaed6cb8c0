//! Events as the journal stores them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prost::Message;
use serde_json::json;
use withy_proto::v1;
use withy_proto::v1::job_opened::Purpose as WirePurpose;
use withy_proto::v1::record::Event as Wire;
use withy_run::message::{read_path, write_path};
use withy_run::{Cause, Reason, Usage, Warning};

use super::values::{read_files, write_files};
use super::{Invalid, guard, parse, required, spec};
use crate::machine::{
    Candidate, Clash, Digest, Draft, Event, Fault, Fix, Integration, JobId, Purpose, Start,
    TaskIndex, Verdict, Work,
};
use crate::report::Report;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq)]
pub enum Record {
    Start(Start),
    Event(Event),
}

pub fn encode_start(start: &Start, at: SystemTime) -> Vec<u8> {
    let started = v1::RunStarted {
        spec: Some(start.spec.as_ref().into()),
        traceparent: start.trace.to_string(),
        base_tree: start.base_tree.to_string(),
        caller_span: start.caller.map(|span| span.to_string()),
    };
    encode(Wire::Started(started), String::new(), at)
}

pub fn encode_event(event: &Event, at: SystemTime) -> Vec<u8> {
    let facts = match event {
        Event::RunMoved { reason: Some(reason), .. }
        | Event::TaskMoved { reason: Some(reason), .. }
        | Event::Cancelling(reason) => reason.facts(),
        Event::SentBack { fault, .. } => json!(fault.cause).to_string(),
        Event::Warned { warning, .. } => json!(warning).to_string(),
        Event::Reported { report, .. } => json!(report.warnings()).to_string(),
        _ => String::new(),
    };
    let sentence = |reason: Option<Reason>| reason.map(|reason| reason.to_string());
    let event = match event.clone() {
        Event::RunMoved { status, reason } => {
            Wire::RunMoved(v1::RunMoved { status: status.into(), reason: sentence(reason) })
        }
        Event::TaskMoved { task, status, reason } => Wire::TaskMoved(v1::TaskMoved {
            task: task.0,
            status: status.into(),
            reason: sentence(reason),
        }),
        Event::JobOpened { job, start, purpose, beside, snapshot } => {
            Wire::JobOpened(v1::JobOpened {
                job: job.0,
                start: start.to_string(),
                purpose: Some(match purpose {
                    Purpose::Attempt(task) => WirePurpose::Attempt(task.0),
                    Purpose::Resolve(task) => WirePurpose::Resolve(task.0),
                    Purpose::Check(candidate) => WirePurpose::Check(candidate.into()),
                    Purpose::Guard(candidate) => WirePurpose::Guard(candidate.into()),
                    Purpose::Prove => WirePurpose::Prove(true),
                }),
                beside: write_tasks(beside),
                snapshot: snapshot.map(|commit| commit.to_string()),
            })
        }
        Event::Leased(job) => Wire::Leased(job.0),
        Event::Waiting(job) => Wire::Waiting(job.0),
        Event::Placed(job) => Wire::Placed(job.0),
        Event::LeaseEnded { job, end } => {
            Wire::LeaseEnded(v1::LeaseEnded { job: job.0, end: end.into() })
        }
        Event::JobClosed(job) => Wire::JobClosed(job.0),
        Event::Snapshotted { job, commit, entries } => {
            Wire::Snapshotted(v1::Snapshotted { job: job.0, commit: commit.to_string(), entries })
        }
        Event::Replied(task) => Wire::Replied(task.0),
        Event::Charged { task, model, usage } => {
            Wire::Charged(v1::Charged { task: task.0, model, usage: Some(usage.into()) })
        }
        Event::Budgeted { task, budget } => Wire::Budgeted(v1::Budgeted {
            task: task.map(|task| task.0),
            budget: Some(budget.into()),
        }),
        Event::Reported { task, report, work } => Wire::Reported(v1::Reported {
            task: task.0,
            summary: report.summary().to_owned(),
            subject: report.subject().map(str::to_owned),
            description: report.description().map(str::to_owned),
            failure: report.failure().map(str::to_owned),
            pictures: report.pictures().to_vec(),
            warnings: report.warnings().iter().map(ToString::to_string).collect(),
            work: work.map(Into::into),
        }),
        Event::SentBack { task, fault, remedy, beside } => Wire::SentBack(v1::SentBack {
            task: task.0,
            status: fault.status.into(),
            cause: fault.cause.to_string(),
            output: fault.output,
            files: fault.files.iter().map(write_path).collect(),
            failures: fault.failures,
            remedy: remedy.into(),
            beside: write_tasks(beside),
        }),
        Event::Checked { candidate, verdict: Verdict { checked, fix } } => {
            Wire::Checked(v1::Checked {
                candidate: Some(candidate.into()),
                verdict: Some(checked.into()),
                fix: fix.as_ref().map(Into::into),
            })
        }
        Event::Landed { head, tree, passed, work } => {
            let work = work.into_iter().map(|(task, work)| (task.0, work.into())).collect();
            let tree = tree.map(|tree| tree.to_string());
            Wire::Landed(v1::Landed { head: head.to_string(), tree, passed, work })
        }
        Event::Guarded { tree, findings } => Wire::Guarded(guard::write_findings(&tree, findings)),
        Event::Questioned { task, question } => {
            Wire::Questioned(guard::write_question(task, question))
        }
        Event::Allowed { task, allowance } => {
            Wire::Allowed(v1::Allowed { task: task.0, allowance: Some(allowance.into()) })
        }
        Event::Proved { head, tests } => Wire::Proved(v1::Proved { head: head.to_string(), tests }),
        Event::Repaired { task, is_unchanged, diagnosis } => {
            Wire::Repaired(v1::Repaired { task: task.0, is_unchanged, diagnosis })
        }
        Event::Integrating { task, integration: Integration { turn, entries, with, work } } => {
            Wire::Integrating(v1::Integrating {
                task: task.0,
                turn,
                entries,
                with: write_tasks(with),
                work: work.map(Into::into),
            })
        }
        Event::KnownFailuresAccepted => Wire::KnownFailuresAccepted(true),
        Event::Demanded(tests) => Wire::Demanded(v1::Demanded { tests }),
        Event::Warned { task, warning } => {
            Wire::Warned(v1::Warned { task: task.map(|task| task.0), text: warning.to_string() })
        }
        Event::Steered { task, text } => Wire::Steered(v1::Steered { task: task.0, text }),
        Event::Retried(task) => Wire::Retried(task.0),
        Event::Enlisted { tasks, duty, parent } => Wire::Enlisted(v1::Enlisted {
            tasks: tasks.iter().map(|task| task.as_ref().into()).collect(),
            duty: duty.into(),
            parent: parent.map(|parent| parent.0),
        }),
        Event::Drafted(draft) => Wire::Drafted(draft.map(|draft| draft.text).unwrap_or_default()),
        Event::Clashed(Clash { tasks: [first, second], files }) => {
            Wire::Clashed(v1::Clashed { first: first.0, second: second.0, files })
        }
        Event::Noted { task, text } => Wire::Noted(v1::Steered { task: task.0, text }),
        Event::Exposed(task) => Wire::Exposed(task.0),
        Event::Suspended(task) => Wire::Suspended(task.0),
        Event::Concluded(text) => Wire::Concluded(text),
        Event::Dismissed => Wire::Dismissed(true),
        Event::Published(pull_request) => Wire::Published(pull_request),
        Event::Woken(tasks) => Wire::Woken(v1::Woken { tasks: write_tasks(tasks) }),
        Event::Reinstructed { task, text } => {
            Wire::Reinstructed(v1::Steered { task: task.0, text })
        }
        Event::Replaced { task, by } => {
            Wire::Replaced(v1::Replaced { task: task.0, by: write_tasks(by) })
        }
        Event::Delegated { task, turn, children } => {
            Wire::Delegated(v1::Delegated { task: task.0, turn, children: write_tasks(children) })
        }
        Event::RuleAdded(rule) => Wire::RuleAdded((&rule).into()),
        Event::AnsweredForRun { digest, answer } => Wire::AnsweredForRun(v1::AnsweredForRun {
            digest: digest.0,
            answer: Some(answer.into()),
        }),
        Event::Cancelling(reason) => Wire::Cancelling(reason.to_string()),
        Event::Briefed { task, tokens } => Wire::Briefed(v1::Briefed { task: task.0, tokens }),
        Event::ToolDecided { task, ruling } => {
            Wire::ToolDecided(v1::ToolDecided { task: task.0, ruling: ruling.into() })
        }
    };
    encode(event, facts, at)
}

/// Returns a record and when it was made.
pub fn decode(bytes: &[u8]) -> Result<(Record, SystemTime), Invalid> {
    let record = v1::Record::decode(bytes).map_err(Invalid::new)?;
    if record.version > VERSION {
        return Err(Invalid::new(format!(
            "a later version of withy wrote it (format {}): upgrade",
            record.version
        )));
    }
    if !i64::try_from(record.at_us).is_ok_and(|at| jiff::Timestamp::from_microsecond(at).is_ok()) {
        return Err(Invalid::new("its time is out of range"));
    }
    let at = SystemTime::UNIX_EPOCH + Duration::from_micros(record.at_us);
    let facts = record.facts;
    let read_reason = |sentence: String| Reason::decode(&sentence, &facts);
    let event = match required(record.event, "event")? {
        Wire::Started(v1::RunStarted { spec, traceparent, caller_span, base_tree }) => {
            let start = Start {
                spec: Arc::new(spec.try_into()?),
                trace: parse(&traceparent)?,
                caller: caller_span.as_deref().map(parse).transpose()?,
                base_tree: parse(&base_tree)?,
            };
            return Ok((Record::Start(start), at));
        }
        Wire::RunMoved(v1::RunMoved { status, reason }) => {
            Event::RunMoved { status: status.try_into()?, reason: reason.map(read_reason) }
        }
        Wire::TaskMoved(v1::TaskMoved { task, status, reason }) => Event::TaskMoved {
            task: TaskIndex(task),
            status: status.try_into()?,
            reason: reason.map(read_reason),
        },
        Wire::JobOpened(v1::JobOpened { job, start, purpose, beside, snapshot }) => {
            Event::JobOpened {
                job: JobId(job),
                start: parse(&start)?,
                purpose: match required(purpose, "purpose")? {
                    WirePurpose::Attempt(task) => Purpose::Attempt(TaskIndex(task)),
                    WirePurpose::Resolve(task) => Purpose::Resolve(TaskIndex(task)),
                    WirePurpose::Check(candidate) => Purpose::Check(candidate.try_into()?),
                    WirePurpose::Guard(candidate) => Purpose::Guard(candidate.try_into()?),
                    WirePurpose::Prove(_) => Purpose::Prove,
                },
                beside: read_tasks(beside),
                snapshot: snapshot.as_deref().map(parse).transpose()?,
            }
        }
        Wire::Leased(job) => Event::Leased(JobId(job)),
        Wire::Waiting(job) => Event::Waiting(JobId(job)),
        Wire::Placed(job) => Event::Placed(JobId(job)),
        Wire::LeaseEnded(v1::LeaseEnded { job, end }) => {
            Event::LeaseEnded { job: JobId(job), end: end.try_into()? }
        }
        Wire::JobClosed(job) => Event::JobClosed(JobId(job)),
        Wire::Snapshotted(v1::Snapshotted { job, commit, entries }) => {
            Event::Snapshotted { job: JobId(job), commit: parse(&commit)?, entries }
        }
        Wire::Replied(task) => Event::Replied(TaskIndex(task)),
        Wire::Charged(v1::Charged { task, model, usage }) => {
            let usage = Usage { calls: 1, ..required(usage, "usage")?.into() };
            Event::Charged { task: TaskIndex(task), model, usage: usage.costing(usage.usd) }
        }
        Wire::Budgeted(v1::Budgeted { task, budget }) => {
            Event::Budgeted { task: task.map(TaskIndex), budget: spec::budget(budget)? }
        }
        Wire::Reported(v1::Reported {
            task,
            summary,
            subject,
            description,
            failure,
            warnings,
            work,
            pictures,
        }) => {
            let said = warnings.into_iter().map(Warning::Said);
            let warnings = serde_json::from_str(&facts).unwrap_or_else(|_| said.collect());
            Event::Reported {
                task: TaskIndex(task),
                report: Report::restore(summary, subject, description, failure, warnings)
                    .with_pictures(pictures),
                work: work.map(TryInto::try_into).transpose()?,
            }
        }
        Wire::SentBack(v1::SentBack {
            task,
            status,
            cause,
            output,
            files,
            failures,
            remedy,
            beside,
        }) => Event::SentBack {
            task: TaskIndex(task),
            fault: Fault {
                status: status.try_into()?,
                cause: serde_json::from_str(&facts).unwrap_or(Cause::Said(cause)),
                output,
                files: files.into_iter().map(read_path).collect(),
                failures,
            },
            remedy: remedy.try_into()?,
            beside: read_tasks(beside),
        },
        Wire::Checked(v1::Checked { candidate, verdict, fix }) => Event::Checked {
            candidate: required(candidate, "candidate")?.try_into()?,
            verdict: Verdict {
                checked: required(verdict, "verdict")?.try_into()?,
                fix: fix.map(TryInto::try_into).transpose()?,
            },
        },
        Wire::Guarded(guarded) => guard::read_findings(guarded)?,
        Wire::Questioned(questioned) => guard::read_question(questioned)?,
        Wire::Allowed(v1::Allowed { task, allowance }) => Event::Allowed {
            task: TaskIndex(task),
            allowance: required(allowance, "allowance")?.into(),
        },
        Wire::Proved(v1::Proved { head, tests }) => Event::Proved { head: parse(&head)?, tests },
        Wire::Repaired(v1::Repaired { task, is_unchanged, diagnosis }) => {
            Event::Repaired { task: TaskIndex(task), is_unchanged, diagnosis }
        }
        Wire::Integrating(v1::Integrating { task, turn, entries, with, work }) => {
            let work = work.map(TryInto::try_into).transpose()?;
            Event::Integrating {
                task: TaskIndex(task),
                integration: Integration { turn, entries, with: read_tasks(with), work },
            }
        }
        Wire::KnownFailuresAccepted(_) => Event::KnownFailuresAccepted,
        Wire::Demanded(v1::Demanded { tests }) => Event::Demanded(tests),
        Wire::Landed(v1::Landed { head, tree, passed, work }) => {
            let work = work.into_iter().map(|(task, work)| Ok((TaskIndex(task), work.try_into()?)));
            Event::Landed {
                head: parse(&head)?,
                tree: tree.as_deref().map(parse).transpose()?,
                passed,
                work: work.collect::<Result<_, Invalid>>()?,
            }
        }
        Wire::Warned(v1::Warned { task, text }) => {
            let warning = serde_json::from_str(&facts).unwrap_or(Warning::Said(text));
            Event::Warned { task: task.map(TaskIndex), warning }
        }
        Wire::Steered(v1::Steered { task, text }) => Event::Steered { task: TaskIndex(task), text },
        Wire::Retried(task) => Event::Retried(TaskIndex(task)),
        Wire::Enlisted(v1::Enlisted { tasks, duty, parent }) => {
            let tasks =
                tasks.into_iter().map(|task| task.try_into().map(Arc::new).map_err(Invalid::new));
            Event::Enlisted {
                tasks: tasks.collect::<Result<_, _>>()?,
                duty: duty.try_into()?,
                parent: parent.map(TaskIndex),
            }
        }
        Wire::Drafted(draft) => Event::Drafted((!draft.is_empty()).then(|| read_draft(draft))),
        Wire::Clashed(v1::Clashed { first, second, files }) => {
            Event::Clashed(Clash { tasks: [TaskIndex(first), TaskIndex(second)], files })
        }
        Wire::Noted(v1::Steered { task, text }) => Event::Noted { task: TaskIndex(task), text },
        Wire::Exposed(task) => Event::Exposed(TaskIndex(task)),
        Wire::Suspended(task) => Event::Suspended(TaskIndex(task)),
        Wire::Concluded(text) => Event::Concluded(text),
        Wire::Dismissed(_) => Event::Dismissed,
        Wire::Published(pull_request) => Event::Published(pull_request),
        Wire::Woken(v1::Woken { tasks }) => Event::Woken(read_tasks(tasks)),
        Wire::Reinstructed(v1::Steered { task, text }) => {
            Event::Reinstructed { task: TaskIndex(task), text }
        }
        Wire::Replaced(v1::Replaced { task, by }) => {
            Event::Replaced { task: TaskIndex(task), by: read_tasks(by) }
        }
        Wire::Delegated(v1::Delegated { task, turn, children }) => {
            Event::Delegated { task: TaskIndex(task), turn, children: read_tasks(children) }
        }
        Wire::RuleAdded(rule) => Event::RuleAdded(spec::rule(Some(rule))?),
        Wire::AnsweredForRun(v1::AnsweredForRun { digest, answer }) => Event::AnsweredForRun {
            digest: Digest(digest),
            answer: required(answer, "answer")?.into(),
        },
        Wire::Briefed(v1::Briefed { task, tokens }) => {
            Event::Briefed { task: TaskIndex(task), tokens }
        }
        Wire::Cancelling(reason) => Event::Cancelling(read_reason(reason)),
        Wire::ToolDecided(v1::ToolDecided { task, ruling }) => {
            Event::ToolDecided { task: TaskIndex(task), ruling: ruling.try_into()? }
        }
    };
    Ok((Record::Event(event), at))
}

pub fn read_draft(text: String) -> Draft {
    let read = withy_config::Draft::parse(&text).map_err(|error| error.to_string());
    let must_pass = read.as_ref().map(|draft| draft.must_pass().to_vec()).unwrap_or_default();
    Draft { must_pass, tasks: read.map(|draft| draft.tasks().to_vec()), text }
}

/// Microseconds since the Unix epoch.
pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

fn encode(event: Wire, facts: String, at: SystemTime) -> Vec<u8> {
    v1::Record { version: VERSION, at_us: micros(at), facts, event: Some(event) }.encode_to_vec()
}

fn write_tasks(tasks: Vec<TaskIndex>) -> Vec<u32> {
    tasks.into_iter().map(|task| task.0).collect()
}

fn read_tasks(tasks: Vec<u32>) -> Vec<TaskIndex> {
    tasks.into_iter().map(TaskIndex).collect()
}

impl From<&Fix> for v1::Fix {
    fn from(Fix { parent, commit, tree }: &Fix) -> Self {
        Self { parent: parent.to_string(), commit: commit.to_string(), tree: tree.to_string() }
    }
}

impl TryFrom<v1::Fix> for Fix {
    type Error = Invalid;

    fn try_from(v1::Fix { parent, commit, tree }: v1::Fix) -> Result<Self, Invalid> {
        Ok(Self { parent: parse(&parent)?, commit: parse(&commit)?, tree: parse(&tree)? })
    }
}

impl From<Candidate> for v1::Candidate {
    fn from(Candidate { tree, tasks }: Candidate) -> Self {
        Self { tree: tree.to_string(), tasks: write_tasks(tasks) }
    }
}

impl TryFrom<v1::Candidate> for Candidate {
    type Error = Invalid;

    fn try_from(v1::Candidate { tree, tasks }: v1::Candidate) -> Result<Self, Invalid> {
        Ok(Self { tree: parse(&tree)?, tasks: read_tasks(tasks) })
    }
}

impl From<Work> for v1::Work {
    fn from(Work { start, commit, files, is_withheld }: Work) -> Self {
        Self {
            start: start.to_string(),
            commit: commit.to_string(),
            files: write_files(&files),
            is_withheld,
        }
    }
}

impl TryFrom<v1::Work> for Work {
    type Error = Invalid;

    fn try_from(v1::Work { start, commit, files, is_withheld }: v1::Work) -> Result<Self, Invalid> {
        Ok(Self {
            start: parse(&start)?,
            commit: parse(&commit)?,
            files: read_files(files)?,
            is_withheld,
        })
    }
}
