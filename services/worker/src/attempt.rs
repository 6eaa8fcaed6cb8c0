//! One attempt at a task: its worktree is set up, its command or agent runs, and its work is stored however that went.

use withy_policy::hooks::HookEvent;
use withy_run::Action;
use withy_run::job::{Attempt, Claim, Question, Red};

use crate::agent::{self, rollback};
use crate::rebase::{self, Rebase};
use crate::site::checkout::Contents;
use crate::site::{Site, Step, denied, end_of, hooks};
use crate::{WorkerError, left_out, pictures};

/// Runs the attempt. Returns its claim, and also its work if the task's own check still has to run on that.
pub async fn attempt(
    site: &mut Site<'_>,
    attempt: &Attempt,
) -> Result<(Claim, Option<Contents>), WorkerError> {
    let transcript = rollback::reconcile(site, attempt).await?;
    let mut rebase = None;
    if let Some(work) = site.job.work_to_merge() {
        let rebase = rebase.insert(Rebase::new(site, work).await?);
        if site.job.snapshot.is_none() {
            rebase.write(site).await?;
        }
    }
    rebase::show_later_work(site).await?;
    let mut notes = Vec::from_iter(rebase.as_ref().and_then(Rebase::describe));
    if let Some(red) = site.set_up().await? {
        let failure = format!("{}\n{}", red.failure, end_of(&red.output));
        // Continue if there is unlanded work: it may have broken `setup`, and this task may be the fix.
        if !attempt.has_unlanded_work && site.job.snapshot.is_none() {
            return Ok((Claim::failed(String::new(), failure), None));
        }
        notes
            .push(format!("Your worktree may be incomplete, as {}", failure.replace('\n', "\n> ")));
    }

    if let Some(repair) = attempt.repair.as_ref().filter(|repair| !repair.log.is_empty()) {
        let file = site.outputs.join("check.log");
        tokio::fs::write(&file, &repair.log).await?;
        notes.push(format!("The whole output is in `{}`, for Read, Grep or Bash.", file.display()));
    }
    // Don't keep the slot on a server: the next lease may go to any machine, so these files could be stale on return.
    if !site.job.is_on_server() {
        site.worktree.keep_for(&site.job.name())?;
    }
    let claim = match &attempt.task.action {
        Action::Command { run } => command(site, run).await,
        Action::Prompt { .. } => agent::run(site, attempt, transcript, &notes, true).await,
    };
    if let Err(error @ (WorkerError::StreamEnded | WorkerError::Snapshot { .. })) = claim {
        return Err(error);
    }
    site.last_snapshot().await?;
    // A job that asks for other tasks' work is not waiting: it ends here, and the next job has a new start.
    let is_waiting = matches!(&claim, Err(WorkerError::Waiting { questions, .. }) if !questions.iter().any(Question::is_for_work));
    let strayed = if is_waiting { None } else { rebase::rejoin(site).await? };
    let is_agent = matches!(attempt.task.action, Action::Prompt { .. });
    if is_agent {
        site.confirm_snapshot().await?;
    }
    let named = claim.iter().filter(|it| it.failure.is_none()).flat_map(|it| it.files.clone());
    let mut missing = left_out::find(site, &named.flatten().collect::<Vec<_>>()).await?;
    // A job that will continue returns to its slot if that has files, a stash or commits which no snapshot has.
    let is_cut_short = claim.as_ref().is_err_and(|it| !matches!(it, WorkerError::Waiting { .. }));
    let goes_on_here = is_waiting || is_cut_short && missing.is_some();
    if !site.job.is_on_server() && !goes_on_here {
        hand_over(site, missing.as_mut().filter(|_| claim.is_ok()))?;
    }

    let mut claim = claim?;
    if let (None, Some(rebase)) = (&claim.failure, rebase) {
        rebase.conclude(site, &mut claim).await?;
    }
    claim.pictures = pictures::collect(site.worktree.root(), &mut claim.warnings);
    claim.oversized = site.worktree.oversized().to_vec();
    if claim.is_sound() {
        claim.own_check = strayed.or(missing);
    }
    if claim.is_sound() && is_agent {
        claim.own_check = denied::edits(site).await?;
    }
    if claim.is_sound() {
        claim.own_check = hooks::before_commit(site).await?;
    }
    if !claim.is_sound() || attempt.task.check.is_none() {
        return Ok((claim, None));
    }
    let work = site.commit(claim.subject.as_deref().unwrap_or(&site.job.subject)).await?;
    Ok((claim, Some(work)))
}

/// Frees the slot, or keeps it for the task's repair if it has `missing` files.
fn hand_over(site: &Site<'_>, missing: Option<&mut Red>) -> Result<(), WorkerError> {
    let Some((red, repair)) = missing.zip(site.job.name_of_repair()) else {
        return Ok(site.worktree.release()?);
    };
    red.output += &format!("\nThe files are still in {}", site.worktree.root().display());
    Ok(site.worktree.keep_for(&repair)?)
}

/// Runs a helper's attempt, whose file changes are not kept.
pub async fn help(site: &mut Site<'_>, attempt: &Attempt) -> Result<Claim, WorkerError> {
    // Hooks may need what `setup` installs, even where the agent only reads.
    let is_about_calls = |event| matches!(event, HookEvent::PreToolUse | HookEvent::PostToolUse);
    let has_hooks = site.job.settings.hooks.iter().any(|hook| is_about_calls(hook.event));
    let is_set_up = attempt.duty.needs_setup() || has_hooks;
    if is_set_up {
        site.set_up().await?;
    }
    agent::run(site, attempt, attempt.transcript.clone(), &[], is_set_up).await
}

async fn command(site: &mut Site<'_>, script: &str) -> Result<Claim, WorkerError> {
    let failure = site
        .run(Step::Task, script)
        .await?
        .map(|red| format!("{}\n{}", red.failure, end_of(&red.output)));
    Ok(Claim { summary: format!("Ran `{}`.", script.trim()), failure, ..Claim::default() })
}
