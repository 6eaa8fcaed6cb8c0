//! Turns a job's protobuf messages into the worker's own types and back.

use std::error::Error;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use withy_git::{Changes, GitError, Profile};
use withy_model::{CallLimits, Endpoint, EndpointError, Model, Script};
use withy_outside::Route;
use withy_proto::v1;
use withy_run::{ModelName, Task};

use withy_run::transcript::{Entry, Transcript};
use withy_tools::{Delegate, Kit};

use crate::job::{Attempt, Check, Gateway, Job, JobResult, Questions, Red, Repair, Work};

pub fn read_job(job: v1::Job, transcript: &[u8]) -> Result<Job, Box<dyn Error>> {
    if !job.run.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err("its run's id is not letters and digits".into());
    }
    let gateway = job
        .gateway
        .map(|v1::Gateway { url, token, setup_token, web_token }| Gateway {
            url,
            token,
            setup_token,
            web_token,
        })
        .ok_or("it names no gateway")?;
    let work = match job.work.ok_or("it has no work")? {
        v1::job::Work::Check(v1::Check { with_fix, is_lone, filters }) => {
            Work::Check(match is_lone {
                _ if !filters.is_empty() => Check::Filters(filters),
                true => Check::Lone,
                false => Check::Own { with_fix },
            })
        }
        v1::job::Work::Resolve(v1::Resolve { task, work }) => Work::Resolve {
            task: Box::new(task.ok_or("it has no task")?.try_into()?),
            work: read_changes(work.ok_or("it has nothing to merge")?)?,
        },
        v1::job::Work::Attempt(attempt) => {
            let task: Task = attempt.task.clone().ok_or("it has no task")?.try_into()?;
            let kit = read_kit(&attempt, &task);
            if task.model().is_some_and(|model| model.agent().is_none())
                && attempt.models.is_empty()
            {
                return Err("its agent has no model".into());
            }
            let models = attempt
                .models
                .into_iter()
                .map(|model| read_model(model, &task, &gateway))
                .collect::<Result<_, _>>()?;
            Work::Attempt(Box::new(Attempt {
                task,
                brief: attempt.brief,
                models,
                routes: attempt.routes.into_iter().map(read_route).collect::<Result<_, _>>()?,
                transcript: Transcript::parse(transcript)?,
                repair: attempt.repair.map(read_repair).transpose()?,
                has_unlanded_work: attempt.has_unlanded_work,
                user_messages: attempt.user_messages,
                role: attempt.role.map(|role| role.instructions).unwrap_or_default(),
                kit,
                answers: attempt
                    .answers
                    .map(|it| (it.turn, it.reports.into_iter().map(read_advice).collect())),
            }))
        }
    };
    let (base, text) = (job.base.parse()?, OsString::from_vec);
    let v1::Belongings { environment, files, hook_files, setup_secrets } =
        job.belongings.unwrap_or_default();
    Ok(Job {
        run: job.run,
        number: job.number,
        repository: Profile::from_wire(job.repository, &base)?,
        branch: Some(job.branch).filter(|it| withy_git::is_word(it)).unwrap_or("work".to_owned()),
        subject: job.subject,
        store: (!job.store_path.is_empty()).then(|| text(job.store_path).into()),
        base,
        start: job.start.parse()?,
        snapshot: job.snapshot.map(|commit| commit.parse()).transpose()?,
        snapshot_entries: job.snapshot_entries.try_into()?,
        hook_files: hook_files.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
        included: files.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
        settings: job.settings.ok_or("it has no settings")?.try_into()?,
        environment: environment
            .into_iter()
            .map(|variable| (text(variable.name), text(variable.value)))
            .collect(),
        setup_secrets: setup_secrets.into_iter().collect(),
        gateway,
        trace: job.traceparent.parse()?,
        capture_content: job.capture_content,
        work,
    })
}

pub fn write_entry(entry: &Entry) -> v1::TranscriptEntry {
    v1::TranscriptEntry { line: entry.to_line(), is_reply: matches!(entry, Entry::Reply(_)) }
}

impl From<JobResult> for v1::JobResult {
    fn from(result: JobResult) -> Self {
        use v1::job_result::Result as Wire;
        let result = match result {
            JobResult::Attempted(claim) => Wire::Attempted(v1::Claim {
                summary: claim.summary,
                files: claim.files.map(|paths| v1::ClaimedFiles { paths }),
                failure: claim.failure,
                warnings: claim.warnings,
                unresolved: claim
                    .unresolved
                    .into_iter()
                    .map(|path| path.into_os_string().into_vec())
                    .collect(),
                oversized: claim
                    .oversized
                    .into_iter()
                    .map(|it| it.into_os_string().into_vec())
                    .collect(),
                own_check: claim.own_check.map(Into::into),
                is_refusal: claim.is_refusal,
                subject: claim.subject,
            }),
            JobResult::Checked(red) => Wire::Checked(red.map(Into::into).unwrap_or_default()),
            JobResult::Waiting(Questions { turn, questions }) => {
                let questions = questions
                    .into_iter()
                    .map(|asked| v1::Question { agent: asked.role, prompt: asked.prompt });
                Wire::Waiting(v1::Questions { turn, questions: questions.collect() })
            }
            JobResult::Stopped => Wire::Stopped(v1::Cancel {}),
            JobResult::Halted(cause) => Wire::Halted(cause),
            JobResult::KeeperLost(cause) => Wire::KeeperLost(cause),
            JobResult::WorktreeLost => Wire::WorktreeLost(v1::Cancel {}),
            JobResult::Broken(cause) => Wire::Broken(cause),
        };
        Self { result: Some(result) }
    }
}

impl From<Red> for v1::Verdict {
    fn from(Red { failure, output, never_began }: Red) -> Self {
        Self { failure: Some(failure), output, never_began, warnings: Vec::new() }
    }
}

pub fn read_advice(v1::Advice { text, is_error }: v1::Advice) -> Result<String, String> {
    if is_error { Err(text) } else { Ok(text) }
}

fn read_kit(attempt: &v1::Attempt, task: &Task) -> Kit {
    let delegate = |role: &v1::Role| Delegate {
        name: role.name.clone(),
        description: role.description.clone(),
    };
    Kit {
        duty: attempt.duty.try_into().unwrap_or(withy_run::Duty::Subagent),
        listed: attempt.role.as_ref().map(|role| role.tools.clone()),
        delegates: attempt.delegates.iter().map(delegate).collect(),
        subagents_left: attempt.subagents_left,
        plans_first: task.plan_first,
    }
}

fn read_model(model: v1::Model, task: &Task, gateway: &Gateway) -> Result<Model, Box<dyn Error>> {
    let name: ModelName = model.name.parse()?;
    Ok(match model.source.ok_or("a model has no source")? {
        v1::model::Source::Script(text) => {
            Model::scripted(&Script::parse(&text)?, task.id.as_str())
        }
        v1::model::Source::Route(v1::Route { api, key_env }) => {
            let endpoint = Endpoint::through_gateway(
                &gateway.url,
                &gateway.token,
                name.provider(),
                api.parse()?,
                &key_env,
            );
            Model::remote(endpoint, name.id(), CallLimits::default())?
        }
    })
}

fn read_route(
    (provider, v1::Route { api, key_env }): (String, v1::Route),
) -> Result<Route, EndpointError> {
    Ok(Route { provider, api: api.parse()?, key_env })
}

fn read_repair(v1::Repair { message, work, later }: v1::Repair) -> Result<Repair, GitError> {
    Ok(Repair {
        message,
        work: work.map(read_changes).transpose()?,
        later: later.into_iter().map(read_changes).collect::<Result<_, _>>()?,
    })
}

fn read_changes(v1::Changes { start, commit }: v1::Changes) -> Result<Changes, GitError> {
    Ok(Changes { start: start.parse()?, commit: commit.parse()? })
}
