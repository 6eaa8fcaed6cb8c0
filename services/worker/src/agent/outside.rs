//! Runs an outside agent for a task.

use withy_agent::{Ending, Limits};
use withy_outside::{Host, Keys, Runner};
use withy_run::Usage;
use withy_run::job::Attempt;
use withy_run::transcript::Transcript;
use withy_tools::Toolbox;

use super::link::SiteLink;
use crate::WorkerError;
use crate::site::AgentHome;

pub async fn run(
    home: &AgentHome,
    link: SiteLink<'_, '_>,
    attempt: &Attempt,
    (tools, limits): (Toolbox, Limits),
    (transcript, opening): (Transcript, Option<String>),
) -> Result<Ending, WorkerError> {
    let site = &link.site;
    let model = home.model.served();
    let mut routes = super::models::routes(attempt)?;
    routes.sort_by_key(|route| {
        model.as_ref().is_some_and(|model| model.provider() == route.provider)
    });
    let runner = Runner {
        name: home.model.agent().unwrap_or_default(),
        agent: home.agent.clone(),
        model,
        thinking: withy_model::Thinking::new(attempt.task.effort, attempt.duty),
        keys: Keys {
            gateway_url: site.job.gateway.url.clone(),
            token: site.job.gateway.token.clone(),
            routes,
        },
        tools,
        sandbox: site.sandbox.clone(),
        listener: &home.listener,
        folder: &home.folder,
        worktree: site.worktree.root().to_owned(),
        program: site.program,
        role: attempt.instructions.clone(),
        limits,
        trace: site.job.trace,
        cancel: site.stream.cancellation(),
        host: link,
    };
    runner.run(transcript, opening).await
}

impl Host for SiteLink<'_, '_> {
    async fn spent(&mut self, model: String, calls: u32, usage: Usage) -> Result<(), WorkerError> {
        self.site.stream.report_spend(model, calls, usage).await
    }
}
