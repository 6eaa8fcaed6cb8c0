//! Gets a job its commits and its worktree.

use std::path::Path;
use std::sync::Arc;

use withy_git::{Bare, Checkout, Hides, Mirror, ObjectId, Pool, Slot, SlotKind, Spool, Worktree};
use withy_policy::{Redactor, secret_values};
use withy_run::Action;
use withy_run::job::{Check, Job, JobKind};

use super::access::Access;
use crate::WorkerError;
use crate::stream::Stream;

/// What a worktree is to hold.
#[derive(Clone)]
pub struct Contents {
    pub kind: SlotKind,
    /// The commit that is its HEAD.
    pub start: ObjectId,
    pub files: ObjectId,
    /// The objects that `start` and `files` need and the mirror lacks.
    pub own_objects: Option<Arc<Spool>>,
}

impl Contents {
    /// For a check of a commit that is in the mirror, or else in `pack`.
    pub fn to_check(commit: ObjectId, pack: Option<Spool>) -> Self {
        let start = commit.clone();
        let own_objects = pack.map(Arc::new);
        Self { kind: SlotKind::Check, start, files: commit, own_objects }
    }

    /// For a task's job. Fetches its snapshot and any work that it must merge.
    pub async fn of_task(
        job: &Job,
        mirror: &Mirror,
        stream: &mut Stream,
    ) -> Result<Self, WorkerError> {
        let changes = job.work_to_merge().into_iter().chain(job.later_work());
        let snapshot = job.snapshot.iter().filter(|files| **files != job.start);
        let own: Vec<_> = snapshot.chain(changes.map(|work| &work.commit)).collect();
        let mut own_objects = None;
        if !own.is_empty() {
            let mut pack = mirror.spool();
            stream.fetch(&own, &[&job.start], &mut pack).await?;
            own_objects = Some(Arc::new(pack));
        }
        let files = job.snapshot.as_ref().unwrap_or(&job.start).clone();
        Ok(Self { kind: SlotKind::Task, start: job.start.clone(), files, own_objects })
    }
}

/// Opens the run's mirror. On a server, it first fetches the history from the coordinator.
pub async fn open_mirror(
    job: &Job,
    pool: &Pool,
    stream: &mut Stream,
) -> Result<Mirror, WorkerError> {
    let is_lone = matches!(&job.kind, JobKind::Check(Check::Lone));
    let name = if is_lone && job.start != job.base { job.name() } else { job.run.to_string() };
    let mut source =
        Bare::at(job.store.clone().unwrap_or(pool.received()), job.repository.borrowed.clone());
    if job.store.is_none() {
        source.create().await?;
        let own = source.haves().await?;
        if !own.commits.contains(&job.start) || !Mirror::is_complete(pool, &name) {
            let mut pack = source.spool();
            let shallow = stream.fetch_history(&own, &mut pack).await?;
            source.receive_history(pack, &job.start, &[], shallow).await?;
            source.hold_submodules(&job.repository).await?;
        }
        if job.repository.uses_lfs {
            let path = std::env::var_os("PATH").unwrap_or_default();
            withy_system::find_program("git-lfs", &path).ok_or(withy_git::GitError::NoLfs)?;
            let mut pack = source.spool();
            stream.fetch_lfs(&source.lfs().list().await, &mut pack).await?;
            source.lfs().receive(pack).await?;
        }
        source = source.with_present_history().await?;
    }
    Ok(Mirror::open(pool, &name, source, &job.repository.refs, [&job.base, &job.start]).await?)
}

pub async fn make_worktree(
    job: &Job,
    mirror: &Mirror,
    (slot, access): (Slot, &Access),
    Contents { kind, start, files, own_objects }: Contents,
    stream: &mut Stream,
) -> Result<Worktree, WorkerError> {
    let is_agent = kind == SlotKind::Task
        && job
            .attempt()
            .is_some_and(|attempt| matches!(attempt.task.action, Action::Prompt { .. }));
    let included = job
        .inputs
        .files
        .iter()
        .flat_map(|file| secret_values(&file.path, &String::from_utf8_lossy(&file.content)));
    let keys = Redactor::new(included.collect());
    let mut repository = mirror.with_sent_submodules(job.repository.clone());
    // Only a fresh agent's worktree is sparse: earlier work, conflicts and what a reviewer must read may be anywhere.
    let is_fresh = files == start && own_objects.is_none();
    let is_reviewer = job.attempt().is_some_and(|attempt| attempt.duty.is_reviewer());
    if !(job.settings.is_sparse && is_agent && is_fresh) || is_reviewer {
        repository.checkout.sparse = None;
    }
    let checkout = Checkout {
        launchers: access.for_git(job, &slot, mirror)?,
        hides: hides(job, &slot).filter(|_| is_agent),
        mirror: mirror.clone(),
        branch: job.branch.clone(),
        start,
        files,
        own_objects,
        repository,
        keep: match kind {
            SlotKind::Task => job.settings.keep.clone(),
            SlotKind::Check => job.settings.keep_in_checks.clone(),
        },
        max_file_bytes: u64::from(
            job.task().map_or(job.settings.limits, |task| task.limits).max_file_mib,
        ) << 20,
        secrets: Arc::new(move |content| keys.secrets(content)),
        env: access.env.clone(),
    };
    // An agent continues from the files that its last worker left. Any other job starts again from a clean checkout.
    let worktree = match slot.holds_own_work() && is_agent {
        true => {
            let (worktree, aside) = Worktree::recover(slot, &checkout).await?;
            if let Some(aside) = aside {
                let aside = aside.display();
                stream
                    .warn(format!("a worktree was damaged, or ahead of its last snapshot; its files are kept in {aside}"))
                    .await?;
            }
            worktree
        }
        false => Worktree::check_out(slot, &checkout).await?,
    };
    if let Some(first) = worktree.hidden().first() {
        let more = match worktree.hidden().len() - 1 {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let files = format!("{}{more}", first.display());
        stream.warn(format!("a deny rule hides tracked files from agents, and so git's history too; the check still sees them: {files}")).await?;
    }
    Ok(worktree)
}

fn hides(job: &Job, slot: &Slot) -> Option<Hides> {
    let rules = job.settings.permissions.rules.clone();
    let places = job.places(&Worktree::root_in(slot, &job.repository));
    rules
        .hides_files()
        .then(|| Arc::new(move |file: &Path| rules.hiding(file, &places).is_some()) as Hides)
}
