//! Gives a job's hooks what they need, and runs those that come before its work joins the train.

use std::path::PathBuf;

use withy_git::IncludedFile;
use withy_run::job::{Job, Red};
use withy_sandbox::Confinement;
use withy_tools::{HookSetup, Hooks, Script};

use super::Site;
use crate::WorkerError;

/// The hooks of the job's agent.
pub fn of(site: &Site<'_>) -> Hooks {
    let Some(attempt) = site.job.attempt() else { return with_shelf(site, site.project.clone()) };
    // The shelf is per task: an attempt's next worker continues with these files, and must find what hooks moved aside.
    let name = format!("{}-{}", site.job.run, attempt.task.id);
    with_shelf(site, site.project.with_file_name("shelves").join(name))
}

/// The confinement for untrusted hooks, if the job has any: that of its commands, but with faked writes and no ports.
pub fn read_only(job: &Job, commands: &Confinement) -> Option<Confinement> {
    job.settings.hooks.iter().any(|hook| hook.is_untrusted).then(|| {
        let mut own = commands.clone();
        own.read.append(&mut own.write);
        own.ports.clear();
        own.fakes_writes = true;
        own
    })
}

fn with_shelf(site: &Site<'_>, project: PathBuf) -> Hooks {
    let script = |file: &IncludedFile| Script {
        path: file.path.clone(),
        content: file.content.clone(),
        is_executable: file.is_executable,
    };
    Hooks::new(HookSetup {
        hooks: site.job.settings.hooks.clone(),
        scripts: site.job.inputs.hook_files.iter().map(script).collect(),
        project,
        places: site.places.clone(),
        sandbox: site.sandbox.clone(),
        read_only: site.read_only.clone(),
        run_link: site.stream.tools(),
        run: site.job.run.to_string(),
        task: site.job.task().map(|task| task.id.to_string()).unwrap_or_default(),
    })
}

/// Runs the PreCommit hooks, if the job has changed anything, and returns their objection.
pub async fn before_commit(site: &Site<'_>) -> Result<Option<Red>, WorkerError> {
    if *site.worktree.stored() == site.job.start {
        return Ok(None);
    }
    let cancel = site.stream.cancellation();
    let found = with_shelf(site, site.project.clone()).before_commit(site.job.trace, &cancel).await;
    if cancel.is_cancelled() {
        return Err(WorkerError::Cancelled);
    }
    let failure = format!("{} objected", found.by);
    Ok(found.objection.map(|output| Red::new(failure, output)))
}
