//! Events as the journal stores them.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use prost::Message;
use withy_proto::v1;
use withy_proto::v1::job_opened::Purpose as WirePurpose;
use withy_proto::v1::record::Event as Wire;

use super::values::{
    Numbered, read_charge, read_duty, read_files, read_path, read_red, write_duty, write_files,
    write_path,
};
use super::{Invalid, parse, required, spec};
use crate::firewall::Report;
use crate::machine::{
    Candidate, Clash, Digest, Event, Fault, Fix, JobId, Purpose, Start, Verdict, Work,
};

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
    encode(Wire::Started(started), at)
}

pub fn encode_event(event: &Event, at: SystemTime) -> Vec<u8> {
    let event = match event.clone() {
        Event::RunMoved { status, reason } => {
            Wire::RunMoved(v1::RunMoved { status: status.number(), reason })
        }
        Event::TaskMoved { task, status, reason } => {
            Wire::TaskMoved(v1::TaskMoved { task: task as u32, status: status.number(), reason })
        }
        Event::JobOpened { job, start, purpose, beside, snapshot } => {
            Wire::JobOpened(v1::JobOpened {
                job: job.0,
                start: start.to_string(),
                purpose: Some(match purpose {
                    Purpose::Attempt(task) => WirePurpose::Attempt(task as u32),
                    Purpose::Resolve(task) => WirePurpose::Resolve(task as u32),
                    Purpose::Check(candidate) => WirePurpose::Check(candidate.into()),
                }),
                beside: write_tasks(beside),
                snapshot: snapshot.map(|commit| commit.to_string()),
            })
        }
        Event::Leased(job) => Wire::Leased(job.0),
        Event::LeaseEnded { job, end } => {
            Wire::LeaseEnded(v1::LeaseEnded { job: job.0, end: end.number() })
        }
        Event::JobClosed(job) => Wire::JobClosed(job.0),
        Event::Snapshotted { job, commit, entries } => {
            Wire::Snapshotted(v1::Snapshotted { job: job.0, commit: commit.to_string(), entries })
        }
        Event::Replied(task) => Wire::Replied(task as u32),
        Event::Charged { task, model, usage } => {
            Wire::Charged(v1::Charged { task: task as u32, model, usage: Some(usage.into()) })
        }
        Event::Budgeted { task, budget } => Wire::Budgeted(v1::Budgeted {
            task: task.map(|task| task as u32),
            budget: Some(budget.into()),
        }),
        Event::Reported { task, report, work } => Wire::Reported(v1::Reported {
            task: task as u32,
            summary: report.summary().to_owned(),
            subject: report.subject().map(str::to_owned),
            failure: report.failure().map(str::to_owned),
            warnings: report.warnings().to_vec(),
            work: work.map(Into::into),
        }),
        Event::SentBack { task, fault, remedy, beside } => Wire::SentBack(v1::SentBack {
            task: task as u32,
            status: fault.status.number(),
            cause: fault.cause,
            output: fault.output,
            files: fault.files.iter().map(|file| write_path(file)).collect(),
            remedy: remedy.number(),
            beside: write_tasks(beside),
        }),
        Event::Checked { candidate, verdict } => {
            let fix = match &verdict {
                Verdict::Green { fix } => fix.as_ref().map(Into::into),
                Verdict::Red(_) => None,
            };
            Wire::Checked(v1::Checked {
                candidate: Some(candidate.into()),
                verdict: Some(verdict.into()),
                fix,
            })
        }
        Event::Landed { head, passed, work } => {
            let work = work.into_iter().map(|(task, work)| (task as u32, work.into())).collect();
            Wire::Landed(v1::Landed { head: head.to_string(), passed, work })
        }
        Event::Warned { task, text } => {
            Wire::Warned(v1::Warned { task: task.map(|task| task as u32), text })
        }
        Event::Steered { task, text } => Wire::Steered(v1::Steered { task: task as u32, text }),
        Event::Retried(task) => Wire::Retried(task as u32),
        Event::Enlisted { tasks, duty } => Wire::Enlisted(v1::Enlisted {
            tasks: tasks.iter().map(|task| task.as_ref().into()).collect(),
            duty: write_duty(duty),
            parent: duty.parent().map(|parent| parent as u32),
        }),
        Event::Drafted(draft) => Wire::Drafted(draft.unwrap_or_default()),
        Event::Clashed(Clash { tasks: [first, second], files }) => {
            Wire::Clashed(v1::Clashed { first: first as u32, second: second as u32, files })
        }
        Event::Noted { task, text } => Wire::Noted(v1::Steered { task: task as u32, text }),
        Event::Exposed(task) => Wire::Exposed(task as u32),
        Event::Concluded(text) => Wire::Concluded(text),
        Event::Dismissed => Wire::Dismissed(true),
        Event::Woken(tasks) => Wire::Woken(v1::Woken { tasks: write_tasks(tasks) }),
        Event::Reinstructed { task, text } => {
            Wire::Reinstructed(v1::Steered { task: task as u32, text })
        }
        Event::Replaced { task, by } => {
            Wire::Replaced(v1::Replaced { task: task as u32, by: write_tasks(by) })
        }
        Event::Delegated { task, turn, children } => Wire::Delegated(v1::Delegated {
            task: task as u32,
            turn,
            children: write_tasks(children),
        }),
        Event::RuleAdded(rule) => Wire::RuleAdded((&rule).into()),
        Event::AnsweredForRun { digest, answer } => Wire::AnsweredForRun(v1::AnsweredForRun {
            digest: digest.0,
            answer: Some(answer.into()),
        }),
        Event::Cancelling(reason) => Wire::Cancelling(reason),
        Event::Briefed { task, tokens } => Wire::Briefed(v1::Briefed { task: task as u32, tokens }),
        Event::ToolDecided { task, ruling } => {
            Wire::ToolDecided(v1::ToolDecided { task: task as u32, ruling: ruling.number() })
        }
    };
    encode(event, at)
}

/// Gives a record and when it was made.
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
            Event::RunMoved { status: Numbered::from_number(status)?, reason }
        }
        Wire::TaskMoved(v1::TaskMoved { task, status, reason }) => {
            Event::TaskMoved { task: task as usize, status: Numbered::from_number(status)?, reason }
        }
        Wire::JobOpened(v1::JobOpened { job, start, purpose, beside, snapshot }) => {
            Event::JobOpened {
                job: JobId(job),
                start: parse(&start)?,
                purpose: match required(purpose, "purpose")? {
                    WirePurpose::Attempt(task) => Purpose::Attempt(task as usize),
                    WirePurpose::Resolve(task) => Purpose::Resolve(task as usize),
                    WirePurpose::Check(candidate) => Purpose::Check(candidate.try_into()?),
                },
                beside: read_tasks(beside),
                snapshot: snapshot.as_deref().map(parse).transpose()?,
            }
        }
        Wire::Leased(job) => Event::Leased(JobId(job)),
        Wire::LeaseEnded(v1::LeaseEnded { job, end }) => {
            Event::LeaseEnded { job: JobId(job), end: Numbered::from_number(end)? }
        }
        Wire::JobClosed(job) => Event::JobClosed(JobId(job)),
        Wire::Snapshotted(v1::Snapshotted { job, commit, entries }) => {
            Event::Snapshotted { job: JobId(job), commit: parse(&commit)?, entries }
        }
        Wire::Replied(task) => Event::Replied(task as usize),
        Wire::Charged(v1::Charged { task, model, usage }) => Event::Charged {
            task: task as usize,
            model,
            usage: read_charge(required(usage, "usage")?),
        },
        Wire::Budgeted(v1::Budgeted { task, budget }) => {
            Event::Budgeted { task: task.map(|task| task as usize), budget: spec::budget(budget)? }
        }
        Wire::Reported(v1::Reported { task, summary, subject, failure, warnings, work }) => {
            Event::Reported {
                task: task as usize,
                report: Report::restore(summary, subject, failure, warnings),
                work: work.map(TryInto::try_into).transpose()?,
            }
        }
        Wire::SentBack(v1::SentBack { task, status, cause, output, files, remedy, beside }) => {
            Event::SentBack {
                task: task as usize,
                fault: Fault {
                    status: Numbered::from_number(status)?,
                    cause,
                    output,
                    files: files.into_iter().map(read_path).collect(),
                },
                remedy: Numbered::from_number(remedy)?,
                beside: read_tasks(beside),
            }
        }
        Wire::Checked(v1::Checked { candidate, verdict, fix }) => Event::Checked {
            candidate: required(candidate, "candidate")?.try_into()?,
            verdict: match read_red(required(verdict, "verdict")?) {
                Some(red) => Verdict::Red(red),
                None => Verdict::Green { fix: fix.map(TryInto::try_into).transpose()? },
            },
        },
        Wire::Landed(v1::Landed { head, passed, work }) => {
            let work = work.into_iter().map(|(task, work)| Ok((task as usize, work.try_into()?)));
            Event::Landed {
                head: parse(&head)?,
                passed,
                work: work.collect::<Result<_, Invalid>>()?,
            }
        }
        Wire::Warned(v1::Warned { task, text }) => {
            Event::Warned { task: task.map(|task| task as usize), text }
        }
        Wire::Steered(v1::Steered { task, text }) => Event::Steered { task: task as usize, text },
        Wire::Retried(task) => Event::Retried(task as usize),
        Wire::Enlisted(v1::Enlisted { tasks, duty, parent }) => {
            let tasks =
                tasks.into_iter().map(|task| task.try_into().map(Arc::new).map_err(Invalid::new));
            Event::Enlisted {
                tasks: tasks.collect::<Result<_, _>>()?,
                duty: read_duty(duty, parent)?,
            }
        }
        Wire::Drafted(draft) => Event::Drafted(Some(draft).filter(|draft| !draft.is_empty())),
        Wire::Clashed(v1::Clashed { first, second, files }) => {
            Event::Clashed(Clash { tasks: [first as usize, second as usize], files })
        }
        Wire::Noted(v1::Steered { task, text }) => Event::Noted { task: task as usize, text },
        Wire::Exposed(task) => Event::Exposed(task as usize),
        Wire::Concluded(text) => Event::Concluded(text),
        Wire::Dismissed(_) => Event::Dismissed,
        Wire::Woken(v1::Woken { tasks }) => Event::Woken(read_tasks(tasks)),
        Wire::Reinstructed(v1::Steered { task, text }) => {
            Event::Reinstructed { task: task as usize, text }
        }
        Wire::Replaced(v1::Replaced { task, by }) => {
            Event::Replaced { task: task as usize, by: read_tasks(by) }
        }
        Wire::Delegated(v1::Delegated { task, turn, children }) => {
            Event::Delegated { task: task as usize, turn, children: read_tasks(children) }
        }
        Wire::RuleAdded(rule) => Event::RuleAdded(spec::rule(Some(rule))?),
        Wire::AnsweredForRun(v1::AnsweredForRun { digest, answer }) => Event::AnsweredForRun {
            digest: Digest(digest),
            answer: required(answer, "answer")?.into(),
        },
        Wire::Briefed(v1::Briefed { task, tokens }) => {
            Event::Briefed { task: task as usize, tokens }
        }
        Wire::Cancelling(reason) => Event::Cancelling(reason),
        Wire::ToolDecided(v1::ToolDecided { task, ruling }) => {
            Event::ToolDecided { task: task as usize, ruling: Numbered::from_number(ruling)? }
        }
    };
    Ok((Record::Event(event), at))
}

/// Microseconds since the Unix epoch.
pub fn micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

fn encode(event: Wire, at: SystemTime) -> Vec<u8> {
    v1::Record { version: VERSION, at_us: micros(at), event: Some(event) }.encode_to_vec()
}

fn write_tasks(tasks: Vec<usize>) -> Vec<u32> {
    tasks.into_iter().map(|task| task as u32).collect()
}

fn read_tasks(tasks: Vec<u32>) -> Vec<usize> {
    tasks.into_iter().map(|task| task as usize).collect()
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
