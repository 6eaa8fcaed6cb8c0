//! Converts a job to and from proto.

use withy_git::{Changes, Profile};
use withy_proto::v1;
use withy_proto::v1::job::Work;

use super::{Attempt, Check, Job, JobKind, Repair, Variant};
use crate::message::{Invalid, parse, read_path, required, write_path};
use crate::plan::Task;
use crate::transcript::Transcript;

impl From<&Job> for v1::Job {
    fn from(job: &Job) -> Self {
        let work = match &job.kind {
            JobKind::Attempt(attempt) => Work::Attempt(write_attempt(attempt)),
            JobKind::Resolve { task, work } => Work::Resolve(v1::Resolve {
                task: Some(task.as_ref().into()),
                work: Some(write_changes(work)),
            }),
            JobKind::Check(check) => Work::Check(v1::Check {
                with_fix: matches!(check, Check::Candidate),
                is_lone: matches!(check, Check::Lone | Check::Filters(_)),
                filters: if let Check::Filters(names) = check { names.clone() } else { Vec::new() },
                variants: job.variants().iter().map(write_variant).collect(),
            }),
        };
        Self {
            run: job.run.to_string(),
            number: job.number,
            repository: Some((&job.repository).into()),
            settings: Some((&job.settings).into()),
            branch: job.branch.clone(),
            subject: job.subject.clone(),
            store_path: job.store.as_ref().map(write_path).unwrap_or_default(),
            base: job.base.to_string(),
            start: job.start.to_string(),
            snapshot: job.snapshot.as_ref().map(ToString::to_string),
            snapshot_entries: job.snapshot_entries as u64,
            belongings: Some(job.inputs.clone().into()),
            gateway: Some(job.gateway.clone()),
            traceparent: job.trace.to_string(),
            capture_content: job.capture_content,
            work: Some(work),
        }
    }
}

impl Job {
    pub fn decode(wire: v1::Job, transcript: &[u8]) -> Result<Self, Invalid> {
        let kind = match required(wire.work, "work")? {
            Work::Attempt(attempt) => JobKind::Attempt(read_attempt(attempt, transcript)?.into()),
            Work::Resolve(v1::Resolve { task, work }) => JobKind::Resolve {
                task: read_task(task)?.into(),
                work: read_changes(required(work, "work")?)?,
            },
            Work::Check(v1::Check { with_fix, is_lone, filters, variants }) => {
                JobKind::Check(match is_lone {
                    _ if !filters.is_empty() => Check::Filters(filters),
                    _ if !variants.is_empty() => Check::Variants(
                        variants.into_iter().map(read_variant).collect::<Result<_, _>>()?,
                    ),
                    true => Check::Lone,
                    false if with_fix => Check::Candidate,
                    false => Check::Base,
                })
            }
        };
        let base = parse(&wire.base)?;
        Ok(Self {
            run: parse(&wire.run)?,
            number: wire.number,
            repository: Profile::from_wire(wire.repository, &base).map_err(Invalid::new)?,
            settings: required(wire.settings, "settings")?.try_into().map_err(Invalid::new)?,
            branch: if withy_git::is_word(&wire.branch) { wire.branch } else { "work".to_owned() },
            subject: wire.subject,
            store: (!wire.store_path.is_empty()).then(|| read_path(wire.store_path)),
            base,
            start: parse(&wire.start)?,
            snapshot: wire.snapshot.as_deref().map(parse).transpose()?,
            snapshot_entries: wire.snapshot_entries as usize,
            inputs: wire.belongings.try_into()?,
            gateway: required(wire.gateway, "gateway")?,
            trace: parse(&wire.traceparent)?,
            capture_content: wire.capture_content,
            kind,
        })
    }
}

pub fn write_advice(advice: Result<String, String>) -> v1::Advice {
    v1::Advice { is_error: advice.is_err(), text: advice.unwrap_or_else(|error| error) }
}

pub fn read_advice(v1::Advice { text, is_error }: v1::Advice) -> Result<String, String> {
    if is_error { Err(text) } else { Ok(text) }
}

fn write_attempt(attempt: &Attempt) -> v1::Attempt {
    let role = |tools| v1::Role {
        tools,
        instructions: attempt.instructions.clone(),
        ..Default::default()
    };
    let delegate = |(name, description)| v1::Role { name, description, ..Default::default() };
    v1::Attempt {
        task: Some((&attempt.task).into()),
        duty: attempt.duty.into(),
        brief: attempt.brief.clone(),
        models: attempt.models.clone(),
        routes: attempt.routes.clone(),
        repair: attempt.repair.as_ref().map(|repair| v1::Repair {
            message: repair.message.clone(),
            log: repair.log.clone(),
            later: repair.later.iter().map(write_changes).collect(),
        }),
        has_unlanded_work: attempt.has_unlanded_work,
        work: attempt.work.as_ref().map(write_changes),
        can_integrate: attempt.can_integrate,
        is_suspended: attempt.is_suspended,
        user_messages: attempt.user_messages.clone(),
        role: attempt.tools.clone().map(role),
        delegates: attempt.delegates.iter().cloned().map(delegate).collect(),
        subagents_left: attempt.subagents_left,
        answers: attempt.answers.clone().map(|(turn, reports)| v1::Answers {
            turn,
            reports: reports.into_iter().map(write_advice).collect(),
        }),
    }
}

fn read_attempt(wire: v1::Attempt, transcript: &[u8]) -> Result<Attempt, Invalid> {
    let (instructions, tools) = wire.role.map(|role| (role.instructions, role.tools)).unzip();
    let answers =
        wire.answers.map(|it| (it.turn, it.reports.into_iter().map(read_advice).collect()));
    Ok(Attempt {
        task: read_task(wire.task)?,
        duty: wire.duty.try_into()?,
        brief: wire.brief,
        models: wire.models,
        routes: wire.routes,
        transcript: Transcript::parse(transcript).map_err(Invalid::new)?,
        repair: wire.repair.map(read_repair).transpose()?,
        has_unlanded_work: wire.has_unlanded_work,
        work: wire.work.map(read_changes).transpose()?,
        can_integrate: wire.can_integrate,
        is_suspended: wire.is_suspended,
        user_messages: wire.user_messages,
        instructions: instructions.unwrap_or_default(),
        tools,
        delegates: wire.delegates.into_iter().map(|role| (role.name, role.description)).collect(),
        subagents_left: wire.subagents_left,
        answers,
    })
}

fn read_task(task: Option<v1::Task>) -> Result<Task, Invalid> {
    required(task, "task")?.try_into().map_err(Invalid::new)
}

fn read_repair(v1::Repair { message, log, later }: v1::Repair) -> Result<Repair, Invalid> {
    Ok(Repair {
        message,
        log,
        later: later.into_iter().map(read_changes).collect::<Result<_, _>>()?,
    })
}

fn write_changes(Changes { start, commit }: &Changes) -> v1::Changes {
    v1::Changes { start: start.to_string(), commit: commit.to_string() }
}

fn read_changes(v1::Changes { start, commit }: v1::Changes) -> Result<Changes, Invalid> {
    Ok(Changes { start: parse(&start)?, commit: parse(&commit)? })
}

fn write_variant(Variant { commit, script, if_red }: &Variant) -> v1::Variant {
    v1::Variant { commit: commit.to_string(), script: script.clone(), if_red: if_red.clone() }
}

fn read_variant(v1::Variant { commit, script, if_red }: v1::Variant) -> Result<Variant, Invalid> {
    Ok(Variant { commit: parse(&commit)?, script, if_red })
}
