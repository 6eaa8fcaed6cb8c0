//! The folder and hook listener of an outside agent, which must exist before its sandbox is made.

use std::fs;
use std::path::PathBuf;

use withy_git::Worktree;
use withy_outside::HookListener;
use withy_run::job::Job;
use withy_run::{AgentKind, ModelName, OutsideAgent};

use crate::{Options, WorkerError};

pub struct AgentHome {
    pub agent: OutsideAgent,
    pub model: ModelName,
    /// Where it keeps its conversations, and its sign-in if it uses one.
    pub folder: PathBuf,
    pub listener: HookListener,
}

impl AgentHome {
    /// Gives nothing unless the job is an outside agent's.
    pub async fn prepare(
        job: &Job,
        options: &Options,
        worktree: &Worktree,
    ) -> Result<Option<Self>, WorkerError> {
        let Some(task) = job.attempt().map(|attempt| &attempt.task) else { return Ok(None) };
        let Some((model, agent)) =
            task.model().and_then(|model| Some((model.clone(), job.settings.agent_of(model)?)))
        else {
            return Ok(None);
        };
        let folder = match &options.sessions {
            _ if agent.login => sign_in(job, &agent)?,
            Some(sessions) => sessions.join(task.id.as_str()),
            None => worktree.empty_folder("sessions")?,
        };
        fs::create_dir_all(&folder)?;
        Ok(Some(Self { agent, model, folder, listener: HookListener::open().await? }))
    }
}

/// The user's own folder for the program. It is never copied: copies that refresh in parallel sign the user out.
fn sign_in(job: &Job, agent: &OutsideAgent) -> Result<PathBuf, WorkerError> {
    let (variable, usual) = match agent.kind {
        AgentKind::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
        _ => ("CODEX_HOME", ".codex"),
    };
    let path = |name| job.inputs.value(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let folder =
        path(variable).or_else(|| Some(path("HOME")?.join(usual))).filter(|folder| folder.is_dir());
    folder.and_then(|folder| folder.canonicalize().ok()).ok_or_else(|| {
        WorkerError::Halted(format!(
            "`{}` has no sign-in in ~/{usual}; run it once to sign in, and resume",
            agent.words[0]
        ))
    })
}
