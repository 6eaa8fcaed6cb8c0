//! Turns a job's protobuf messages into the worker's own types and back.

use std::error::Error;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use withy_agent::{Entry, Transcript};
use withy_git::Profile;
use withy_proto::v1;

use crate::job::{Attempt, Check, Claim, Job, JobResult, ModelSource, Work};

pub fn read_job(job: v1::Job, transcript: &[u8]) -> Result<Job, Box<dyn Error>> {
    if !job.run.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Err("its run's id is not letters and digits".into());
    }
    let work = match job.work.ok_or("it has no work")? {
        v1::job::Work::Check(v1::Check { command, timeout_ms }) => {
            Work::Check(Check { command, timeout: Duration::from_millis(timeout_ms) })
        }
        v1::job::Work::Attempt(attempt) => Work::Attempt(Box::new(Attempt {
            task: attempt.task.ok_or("it has no task")?.try_into()?,
            brief: attempt.brief,
            model: attempt.model.map(|model| match model {
                v1::attempt::Model::Endpoint(v1::Endpoint { provider, variables }) => {
                    ModelSource::Endpoint { provider, variables }
                }
                v1::attempt::Model::Script(text) => ModelSource::Script(text),
            }),
            transcript: Transcript::parse(transcript)?,
        })),
    };
    let (base, text) = (job.base.parse()?, OsString::from_vec);
    Ok(Job {
        run: job.run,
        number: job.number,
        repository: Profile::from_wire(job.repository, &base)?,
        base,
        start: job.start.parse()?,
        snapshot: job.snapshot.map(|commit| commit.parse()).transpose()?,
        environment: job
            .environment
            .into_iter()
            .map(|variable| (text(variable.name), text(variable.value)))
            .collect(),
        trace: job.traceparent.parse()?,
        capture_content: job.capture_content,
        work,
    })
}

pub fn write_entry(entry: &Entry) -> v1::TranscriptEntry {
    let usage = match entry {
        Entry::Reply(reply) => Some(v1::Usage {
            input_tokens: reply.usage.input_tokens,
            cached_tokens: reply.usage.cached_tokens,
            output_tokens: reply.usage.output_tokens,
        }),
        _ => None,
    };
    v1::TranscriptEntry { line: entry.to_line(), usage }
}

impl From<JobResult> for v1::JobResult {
    fn from(result: JobResult) -> Self {
        use v1::job_result::Result as Wire;
        let result = match result {
            JobResult::Attempted(Claim { summary, files, failure, warnings }) => {
                Wire::Attempted(v1::Claim {
                    summary,
                    files: files.map(|paths| v1::ClaimedFiles { paths }),
                    failure,
                    warnings,
                })
            }
            JobResult::Checked { failure, output } => {
                Wire::Checked(v1::Verdict { failure, output })
            }
            JobResult::Stopped => Wire::Stopped(v1::Cancel {}),
            JobResult::Broken(cause) => Wire::Broken(cause),
        };
        Self { result: Some(result) }
    }
}
