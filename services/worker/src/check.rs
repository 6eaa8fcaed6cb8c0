//! Checks a commit as a fresh clone of it would be checked: in a worktree that nothing else has run in.

use std::collections::BTreeMap;

use withy_git::SlotKind;
use withy_run::job::{Check, Checked, Red};

use crate::site::checkout::Contents;
use crate::site::{Site, Sites, Step, denied, end_of, hooks, seed};
use crate::stream::Stream;
use crate::{WorkerError, diagnosis, left_out, test_run};

/// How many times a check that was killed is run again.
const MAX_KILLS: u32 = 2;

type Verdict = Result<Checked, WorkerError>;

/// Runs the plan's `fix` and its check on the job's start.
pub async fn of_job(sites: &Sites<'_>, check: &Check, stream: &mut Stream) -> Verdict {
    let mut kills = 0;
    loop {
        let checked = Box::pin(once(sites, check, stream)).await?;
        if !is_to_repeat(&checked, &mut kills, stream).await? {
            return Ok(checked);
        }
    }
}

async fn once(sites: &Sites<'_>, check: &Check, stream: &mut Stream) -> Verdict {
    let job = sites.job;
    let settings = &job.settings;
    let mut contents = Contents::to_check(job.start.clone(), None);
    if let Check::Filters(filters) = check {
        let slot = sites.acquire(SlotKind::Check).await?;
        let work = async |site: &mut Site<'_>| Ok(site.worktree.try_filters(filters).await?);
        return sites.visit(slot, contents, stream, work).await.map(|()| Checked::default());
    }
    if let Some(script) = settings.fix.as_ref().filter(|_| matches!(check, Check::Candidate)) {
        match seed::visit_check(sites, contents, stream, async |site| fix(site, script).await)
            .await?
        {
            Ok(fixed) if settings.check.is_some() => contents = fixed,
            fixed => return Ok(fixed.err().into()),
        }
    }
    let script = settings.check.as_deref();
    if contents.start != job.base {
        return seed::visit_check(sites, contents, stream, async |site| {
            run(site, Step::Check, script).await
        })
        .await;
    }
    let is_lone = matches!(check, Check::Lone);
    if !is_lone {
        // Build the seed first, so that the run's tasks wait only for the build and not for the base's tests.
        seed::build_once(sites, stream).await?;
    }
    let work = async |site: &mut Site<'_>| {
        let checked = of_base(site, script, is_lone).await?;
        let progress = match &checked.red {
            Some(red) if red.never_began => seed::Progress::NotSetUp,
            Some(_) => seed::Progress::SetUp,
            None => seed::Progress::Complete,
        };
        Ok((progress, checked))
    };
    seed::visit_base(sites, sites.acquire(SlotKind::Check).await?, stream, work).await
}

/// Runs a task's own check on its work.
pub async fn of_task(
    sites: &Sites<'_>,
    contents: Contents,
    stream: &mut Stream,
) -> Result<Option<Red>, WorkerError> {
    let script = sites.job.task().and_then(|task| task.check.as_deref());
    Ok(of_commit(sites, contents, (Step::OwnCheck, script), stream).await?.red)
}

/// Checks each of the job's variants that is needed. The results are keyed by the variant's index.
pub async fn of_variants(
    sites: &Sites<'_>,
    stream: &mut Stream,
) -> Result<BTreeMap<u32, Checked>, WorkerError> {
    let mut verdicts = BTreeMap::<u32, Checked>::new();
    for (position, variant) in (0..).zip(sites.job.variants()) {
        let is_red = |other| {
            verdicts
                .get(other)
                .is_some_and(|it| it.red.is_some() || it.tests.failed().next().is_some())
        };
        if variant.if_red.is_empty() || variant.if_red.iter().any(is_red) {
            let mut pack = sites.mirror.spool();
            stream.fetch(&[&variant.commit], &[&sites.job.start], &mut pack).await?;
            let contents = Contents::to_check(variant.commit.clone(), Some(pack));
            let mut checked =
                of_commit(sites, contents, (Step::Check, Some(&variant.script)), stream).await?;
            // Keep only the end of the output: nobody is shown it, and all the variants go in one message.
            checked.red = checked.red.map(|red| Red::new(red.failure, end_of(&red.output)));
            verdicts.insert(position, checked);
        }
    }
    Ok(verdicts)
}

async fn of_commit(
    sites: &Sites<'_>,
    contents: Contents,
    (step, script): (Step, Option<&str>),
    stream: &mut Stream,
) -> Verdict {
    let mut kills = 0;
    loop {
        let work = async |site: &mut Site<'_>| run(site, step, script).await;
        let checked = seed::visit_check(sites, contents.clone(), stream, work).await?;
        if !is_to_repeat(&checked, &mut kills, stream).await? {
            return Ok(checked);
        }
    }
}

/// Whether to run a check again because it was killed. That says nothing about the work, unless it happens every time.
async fn is_to_repeat(
    checked: &Checked,
    kills: &mut u32,
    stream: &mut Stream,
) -> Result<bool, WorkerError> {
    let Some(red) = checked.red.as_ref().filter(|red| red.was_killed && *kills < MAX_KILLS) else {
        return Ok(false);
    };
    *kills += 1;
    stream
        .warn(format!(
            "a check was killed or ran out of memory, and was run again: {}",
            red.failure
        ))
        .await?;
    Ok(true)
}

async fn run(site: &mut Site<'_>, step: Step, script: Option<&str>) -> Verdict {
    match (site.set_up_for_check().await?, script) {
        (None, Some(script)) => Box::pin(test_run::run(site, step, script)).await,
        (red, _) => Ok(red.into()),
    }
}

/// Checks the base. No task can have caused a failure here, so the user is told the likely cause.
async fn of_base(site: &mut Site<'_>, script: Option<&str>, is_lone: bool) -> Verdict {
    let mut checked = Checked::from(site.set_up_for_check().await?);
    if let (None, Some(script)) = (&checked.red, script) {
        let before = if is_lone { site.worktree.edited().await? } else { Vec::new() };
        checked = Box::pin(test_run::run(site, Step::Check, script)).await?;
        let mut edited = if is_lone { site.worktree.edited().await? } else { Vec::new() };
        edited.retain(|file| !before.contains(file));
        if !edited.is_empty() {
            let warning = format!(
                "the check changes tracked files, so an agent that runs it changes them too: {}; make the check \
                 leave them alone, or let `fix` write them",
                left_out::list(&edited)
            );
            site.stream.warn(warning).await?;
        }
    }
    if let Some(red) = &mut checked.red
        && let Some(cause) = diagnosis::likely_cause(site, &red.output)
    {
        red.failure += &format!(" (likely cause: {cause})");
    }
    Ok(checked)
}

/// Runs `fix`, and returns the commit to check. Its changes land, so they are held to the same rules as an agent's work.
async fn fix(site: &mut Site<'_>, script: &str) -> Result<Result<Contents, Red>, WorkerError> {
    let mut red = site.set_up().await?;
    if red.is_none() {
        red = site.run(Step::Fix, script).await?;
    }
    if let Some(red) = red {
        return Ok(Err(red));
    }
    site.last_snapshot().await?;
    let refusal = match left_out::find(site, &[]).await?.or(denied::edits(site).await?) {
        None => hooks::before_commit(site).await?,
        refusal => refusal,
    };
    Ok(match refusal {
        Some(red) => Err(Red { failure: format!("`fix` was refused: {}", red.failure), ..red }),
        None => Ok(site.commit(&site.job.subject).await?),
    })
}
