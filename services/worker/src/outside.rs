//! Runs an outside agent for a task.

use std::fs;
use std::path::PathBuf;

use withy_agent::{Ending, Limits};
use withy_git::Worktree;
use withy_outside::{Door, Guest, Host, Keys};
use withy_run::transcript::Transcript;
use withy_run::{AgentKind, ModelName, OutsideAgent, Usage};
use withy_tools::Toolbox;

use crate::job::{Attempt, Job};
use crate::link::SiteLink;
use crate::{Options, WorkerError};

/// What an outside agent needs that must be there before its sandbox is.
pub struct AgentHome {
    agent: OutsideAgent,
    model: ModelName,
    /// Where it keeps its conversations, and its sign-in if it uses one.
    pub folder: PathBuf,
    pub door: Door,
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
        Ok(Some(Self { agent, model, folder, door: Door::open().await? }))
    }

    pub async fn run(
        &self,
        link: SiteLink<'_, '_>,
        attempt: &Attempt,
        (tools, limits): (Toolbox, Limits),
        (transcript, opening): (Transcript, Option<String>),
    ) -> Result<Ending, WorkerError> {
        let (site, model, mut routes) = (&link.site, self.model.served(), attempt.routes.clone());
        routes.sort_by_key(|route| {
            model.as_ref().is_some_and(|model| model.provider() == route.provider)
        });
        let guest = Guest {
            name: self.model.agent().unwrap_or_default(),
            agent: self.agent.clone(),
            model,
            keys: Keys {
                gateway_url: site.job.gateway.url.clone(),
                token: site.job.gateway.token.clone(),
                routes,
            },
            tools,
            sandbox: site.sandbox.clone(),
            door: &self.door,
            folder: &self.folder,
            worktree: site.worktree.root().to_owned(),
            program: site.program,
            role: attempt.role.clone(),
            limits,
            trace: site.job.trace,
            cancel: site.stream.cancellation(),
            host: link,
        };
        guest.run(transcript, opening).await
    }
}

impl Host for SiteLink<'_, '_> {
    async fn spent(&mut self, model: String, calls: u32, usage: Usage) -> Result<(), WorkerError> {
        self.site.stream.report_spend(model, calls, usage).await
    }
}

/// The user's own folder for the program. It is never copied: copies that refresh in parallel sign the user out.
fn sign_in(job: &Job, agent: &OutsideAgent) -> Result<PathBuf, WorkerError> {
    let (variable, usual) = match agent.kind {
        AgentKind::Claude => ("CLAUDE_CONFIG_DIR", ".claude"),
        _ => ("CODEX_HOME", ".codex"),
    };
    let path = |wanted: &str| {
        let (_, value) = job.environment.iter().find(|(name, _)| name == wanted)?;
        Some(PathBuf::from(value)).filter(|path| path.is_absolute())
    };
    let folder =
        path(variable).or_else(|| Some(path("HOME")?.join(usual))).filter(|folder| folder.is_dir());
    folder.and_then(|folder| folder.canonicalize().ok()).ok_or_else(|| {
        WorkerError::Halted(format!(
            "`{}` has no sign-in in ~/{usual}; run it once to sign in, and resume",
            agent.words[0]
        ))
    })
}
