//! Runs a task's agent, built in or not.

mod instructions;
mod link;
mod models;
mod outside;
mod place;
pub mod rollback;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use withy_agent::{Agent, Ending, Limits};
use withy_git::{IncludedFile, Submodule};
use withy_model::{Roots, client_builder};
use withy_run::job::{Attempt, Claim, Job, Question};
use withy_run::transcript::{Entry, Finish, Transcript};
use withy_run::{Scope, Task};
use withy_tools::{Delegate, Duty, MayWrite, Toolbox, Toolset, Variables, Watch, Web, Workspace};

use self::instructions::Instructions;
use self::link::SiteLink;
use crate::WorkerError;
use crate::site::Site;
use crate::site::environment::Environment;
use crate::site::hooks;

const WORKER_GIVEN_UP: &str = "While you waited for the answer, your background processes ended and your temporary files were removed.";

/// The usual paths of withy's own settings. A change to any other is still caught before it lands.
const SETTINGS: [&str; 5] = [
    ".withy/config.toml",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".worktreeinclude",
    ".mcp.json",
];

/// Runs the attempt's agent. `notes` are added to its brief, its repair message or the result of `Integrate`.
pub async fn run(
    site: &mut Site<'_>,
    attempt: &Attempt,
    transcript: Transcript,
    notes: &[String],
    is_set_up: bool,
) -> Result<Claim, WorkerError> {
    let task = &attempt.task;
    // An outside agent, and one with calls still to make, may run git before any new reply.
    if site.agent_home.is_some()
        || attempt.transcript.entries().iter().any(|it| matches!(it, Entry::Reply(_)))
    {
        site.worktree.attach().await?;
    }
    let may_write = may_write(task, &site.job.repository.submodules);
    let workspace = Workspace {
        places: site.places.clone(),
        sandbox: site.sandbox.clone(),
        may_write,
        watch: watch(task, &site.job.inputs.hook_files),
        hooks: hooks::of(site),
        run_link: site.stream.tools(),
        toolset: toolset(attempt),
        settings: site.job.settings.tools.clone(),
        outputs: site.outputs.clone(),
        start: site.job.start.to_string(),
        program: site.program.to_owned(),
        web: web(site.job),
        variables: Variables {
            of_user: as_text(&site.job.inputs.environment),
            of_commands: as_text(&site.env),
        },
    };
    let tools = Toolbox::new(workspace);
    let instructions = Instructions::new(site, &transcript)?;
    let limits = Limits {
        max_turns: task.limits.max_turns,
        timeout: task.limits.timeout,
        summary_chars: task.limits.summary_chars,
        context_tokens: task.limits.context_tokens.map(|tokens| tokens as usize),
    };
    let mut opening =
        opening(attempt).map(|text| [std::slice::from_ref(text), notes].concat().join("\n\n"));
    if let Some(brief) = opening.as_mut().filter(|_| attempt.repair.is_none()) {
        *brief += &format!("\n\n{}", place::describe(site, attempt, is_set_up).await?);
    }
    let Site { job, agent_home, .. } = *site;
    let cancel = site.stream.cancellation();
    let allowance = place::Allowance::new(task.limits);
    let notices = Vec::from_iter(attempt.is_suspended.then(|| WORKER_GIVEN_UP.to_owned()));
    let link =
        SiteLink { site, instructions, notes: notes.to_vec(), notices, allowance, is_set_up };
    let ending = match agent_home {
        Some(agent_home) => {
            outside::run(agent_home, link, attempt, (tools, limits), (transcript, opening)).await?
        }
        None => {
            let models = models::models(attempt, &job.gateway)?;
            let role = attempt.instructions.clone();
            Agent { models, tools, role, limits, trace: job.trace, cancel, link }
                .run(transcript, opening)
                .await?
        }
    };
    claim(ending, job.run.as_str(), task, attempt.duty)
}

/// The brief or the repair's message, unless the agent got it under an earlier lease.
pub fn opening(attempt: &Attempt) -> Option<&String> {
    let mut entries = attempt.transcript.entries().iter();
    let Some(repair) = &attempt.repair else {
        let is_given = entries.any(|entry| matches!(entry, Entry::Brief { .. }));
        return (!is_given).then_some(&attempt.brief);
    };
    // Match by first line. Counting openings would be wrong, since a repair can fail before its agent is told of it.
    let heading = repair.message.lines().next();
    let is_given = entries
        .any(|entry| matches!(entry, Entry::Brief { text } | Entry::Opening { text } if text.lines().next() == heading));
    (!is_given).then_some(&repair.message)
}

fn toolset(attempt: &Attempt) -> Toolset {
    let delegate = |(name, description)| Delegate { name, description };
    Toolset {
        duty: attempt.duty,
        listed: attempt.tools.clone(),
        delegates: attempt.delegates.iter().cloned().map(delegate).collect(),
        subagents_left: attempt.subagents_left,
        plans_first: attempt.task.plan_first,
        can_integrate: attempt.can_integrate,
    }
}

fn web(job: &Job) -> Web {
    let variables = as_text(&job.inputs.environment);
    let roots =
        Roots::named_by(|name| variables.get(name).filter(|value| !value.is_empty()).cloned());
    // On a machine with no certificates, plain HTTP still works.
    let builder = move || {
        roots.trust(client_builder()).unwrap_or_else(|_| client_builder().tls_certs_only([]))
    };
    Web::new(job.gateway.url.clone(), job.gateway.web_token.clone(), builder)
}

fn as_text(environment: &Environment) -> BTreeMap<String, String> {
    let text = |(name, value): &(OsString, OsString)| {
        Some((name.to_str()?.to_owned(), value.to_str()?.to_owned()))
    };
    environment.iter().filter_map(text).collect()
}

fn may_write(task: &Task, submodules: &[Submodule]) -> MayWrite {
    let task = task.clone();
    let submodules = submodules.to_vec();
    Arc::new(move |file: &Path| {
        if submodules.iter().any(|submodule| file.starts_with(&submodule.path)) {
            return Err("it is in a submodule, where no change can land".to_owned());
        }
        task.may_write(file).map_err(|why| match task.writes.as_ref().map(Scope::patterns) {
            None | Some([]) => why,
            Some(patterns) => format!("{why}; this task may change only: {}", patterns.join(", ")),
        })
    })
}

/// A task with no `writes` may change anything but withy's settings, and those files can be watched without running git.
fn watch(task: &Task, hook_files: &[IncludedFile]) -> Watch {
    if task.writes.is_some() {
        return Watch::Everything;
    }
    let scripts = hook_files.iter().map(|file| file.path.clone());
    Watch::Files(SETTINGS.into_iter().map(PathBuf::from).chain(scripts).collect())
}

/// Turns the agent's ending into its claim about the task. An interruption becomes an error instead.
fn claim(ending: Ending, run: &str, task: &Task, duty: Duty) -> Result<Claim, WorkerError> {
    Ok(match ending {
        Ending::Cancelled => return Err(WorkerError::Cancelled),
        Ending::Waiting { turn, questions } => {
            let questions =
                questions.into_iter().map(|it| Question { role: it.role, prompt: it.prompt });
            return Err(WorkerError::Waiting { turn, questions: questions.collect() });
        }
        Ending::Halted { cause } => return Err(WorkerError::Halted(cause)),
        Ending::Finished(Finish { ok, summary, files, subject, description }) => {
            let description = description.filter(|_| duty == Duty::LastReviewer);
            let failure = (!ok).then(|| "the agent said that it could not do the task".to_owned());
            Claim {
                summary,
                files,
                subject,
                description,
                failure,
                is_refusal: !ok,
                ..Claim::default()
            }
        }
        Ending::Unfinished { last_text } if duty.is_reviewer() => {
            Claim::failed(last_text, "the reviewer stopped without a verdict".to_owned())
        }
        Ending::Unfinished { last_text } if duty == Duty::Work => {
            let failure = format!(
                "the agent stopped without calling Finish, so the task may not be done: {}",
                withy_run::way_on(run, task.id.as_str())
            );
            Claim::failed(last_text, failure)
        }
        Ending::Unfinished { last_text } if last_text.is_empty() => Claim::failed(
            last_text,
            "the agent stopped without calling Finish, and said nothing".to_owned(),
        ),
        Ending::Unfinished { last_text } => {
            let warning =
                "the agent never called Finish, so its last text is used as its summary".to_owned();
            Claim { summary: last_text, warnings: vec![warning], ..Claim::default() }
        }
        Ending::MaxTurns { last_text } => Claim::failed(
            last_text,
            format!(
                "the agent used all of its {} turns (`limits.max_turns`)",
                task.limits.max_turns
            ),
        ),
        Ending::TimedOut { last_text } => Claim::failed(
            last_text,
            format!("the agent timed out after {:?} (`limits.timeout`)", task.limits.timeout),
        ),
        Ending::Fatal { error, last_text } => Claim::failed(last_text, error),
    })
}
