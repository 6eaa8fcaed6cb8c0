//! Brings a run's commits into the user's repository, and names them with refs. It is safe to repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use withy_client::view::{Run, RunStatus};
use withy_client::{Chunks, Client};
use withy_git::{ObjectId, RefUpdate, Spool, UserRepository};

use crate::error::{Error, Result};
use crate::refs;
use crate::warning::{Obstacle, Warning};

/// Two commands may fetch one run at once. The one that fails to lock a ref rereads the refs and retries.
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(100);

const MAX_HAVES: usize = 10_000;

/// Where the user finds a run's head.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivery {
    /// On the result branch.
    Branch,
    /// Only on the run's head ref.
    BranchLeft(Obstacle),
    /// Not in the repository, as far as is known.
    NotFetched,
    /// The run has no tasks, and so no branch.
    NoTasks,
}

impl Delivery {
    /// The name to give git for the result.
    pub fn revision(&self, run: &Run) -> String {
        match self {
            Self::Branch | Self::NotFetched => run.branch.clone(),
            Self::BranchLeft(_) => refs::head(&run.id),
            Self::NoTasks => refs::base(&run.id),
        }
    }

    pub fn warning(&self, run: &Run) -> Option<Warning> {
        match self {
            Self::Branch | Self::NoTasks => None,
            Self::BranchLeft(why) => Some(Warning::BranchLeft {
                branch: run.branch.clone(),
                why: why.clone(),
                result: refs::head(&run.id),
            }),
            Self::NotFetched => Some(Warning::NotFetched { run: run.id.clone() }),
        }
    }
}

/// Fetches the head and the tasks' commits, and sets their refs and the result branch.
pub async fn fetch(client: &Client, git: &UserRepository, run: &Run) -> Result<Delivery> {
    // The coordinator starts a loop's later rounds by itself, from a commit that this clone may not have.
    let base = refs::base(&run.id);
    if run.round.as_ref().is_some_and(|round| round.number > 1)
        && git.resolve(&base).await?.is_none()
    {
        receive_base(client, git, run).await?;
        git.update_refs(&[RefUpdate::Set { name: base, commit: run.base.clone() }]).await?;
    }
    if run.task_count == 0 {
        return Ok(Delivery::NoTasks);
    }
    let mut known = RunRefs::read(git, run).await?;
    if !known.0.contains_key(&refs::base(&run.id)) {
        if run.owner.is_some() {
            receive_base(client, git, run).await?;
        }
        if git.resolve(run.base.as_str()).await?.is_none() {
            return Err(Error::BaseGone { run: run.id.clone(), base: run.base.clone() });
        }
    }
    known.receive_missing(client, git, run).await?;
    for _ in 1..ATTEMPTS {
        if let Ok(delivery) = known.update(git, run).await {
            return Ok(delivery);
        }
        tokio::time::sleep(PAUSE).await;
        known = RunRefs::read(git, run).await?;
    }
    known.update(git, run).await
}

/// Finds a run's head, for read-only commands. A run that has stopped is fetched if it never was, but a branch that the user has
/// deleted since stays deleted.
pub async fn locate(client: &Client, git: Option<&UserRepository>, run: &Run) -> Result<Delivery> {
    if run.task_count == 0 {
        return Ok(Delivery::NoTasks);
    }
    let Some(git) = git else { return Ok(Delivery::NotFetched) };
    let known = RunRefs::read(git, run).await?;
    if known.stale(run).next().is_none() {
        return Ok(match known.branch(run) {
            Some(commit) if *commit == run.head => Delivery::Branch,
            Some(_) => Delivery::BranchLeft(Obstacle::Moved),
            None => Delivery::BranchLeft(Obstacle::Deleted),
        });
    }
    if run.status == RunStatus::Running {
        return Ok(Delivery::NotFetched);
    }
    fetch(client, git, run).await
}

/// Fetches the run's base. A colleague's run may start from a commit that this clone has never seen.
async fn receive_base(client: &Client, git: &UserRepository, run: &Run) -> Result<()> {
    let tips: BTreeSet<_> = git.refs(&[]).await?.into_values().collect();
    let tips: Vec<_> = tips.into_iter().take(MAX_HAVES).collect();
    if git.resolve(run.base.as_str()).await?.is_none() {
        receive(client, git, run, &[&run.base], &Vec::from_iter(&tips)).await?;
    }
    git.check_complete(&run.base, &tips).await.map_err(|_| Error::BaseIncomplete(run.base.clone()))
}

async fn receive(
    client: &Client,
    git: &UserRepository,
    run: &Run,
    wants: &[&ObjectId],
    haves: &[&ObjectId],
) -> Result<()> {
    Ok(git.receive(gather(git, client.pack(run, wants, haves).await?).await?).await?)
}

/// Fetches a commit's new LFS objects from a server. Local jobs write straight to the user's store, and need no fetch.
async fn receive_lfs(
    client: &Client,
    git: &UserRepository,
    run: &Run,
    commit: &ObjectId,
) -> Result<()> {
    let store = git.lfs_store().await?;
    let lacking = store.lacking(git.lfs_objects(Some(&run.base), commit).await?).await;
    if !lacking.is_empty() {
        store.receive(gather(git, client.lfs_objects(run, &lacking).await?).await?).await?;
    }
    Ok(())
}

async fn gather(git: &UserRepository, mut chunks: Chunks) -> Result<Spool> {
    let mut pack = git.spool();
    while let Some(chunk) = chunks.next().await? {
        pack.append(&chunk).await?;
    }
    Ok(pack)
}

/// The repository's refs that concern one run.
struct RunRefs(BTreeMap<String, ObjectId>);

impl RunRefs {
    async fn read(git: &UserRepository, run: &Run) -> Result<Self> {
        let own = [refs::of_run(&run.id), refs::sent(run), refs::around_branch(&run.branch)];
        let names =
            Vec::from_iter(own.into_iter().chain(run.change.branch.as_deref().map(refs::branch)));
        Ok(Self(git.refs(&names).await?))
    }

    fn branch(&self, run: &Run) -> Option<&ObjectId> {
        self.0.get(&refs::branch(&run.branch))
    }

    /// The run's refs that are missing or behind, each with the commit that it should name.
    fn stale<'a>(&self, run: &'a Run) -> impl Iterator<Item = (String, &'a ObjectId)> {
        let tasks = run
            .tasks
            .iter()
            .filter_map(|task| Some((refs::task(&run.id, &task.id), task.commit.as_ref()?)));
        tasks
            .chain([(refs::head(&run.id), &run.head)])
            .filter(|(name, commit)| self.0.get(name) != Some(commit))
    }

    async fn receive_missing(
        &self,
        client: &Client,
        git: &UserRepository,
        run: &Run,
    ) -> Result<()> {
        // The user's branches are no use as haves, since the store may not know their commits.
        let prefix = refs::of_run(&run.id);
        let fetched = self.0.iter().filter(|(name, _)| name.starts_with(&prefix));
        let haves: BTreeSet<_> = fetched.map(|(_, commit)| commit).chain([&run.base]).collect();
        let wants: BTreeSet<_> = self.stale(run).map(|(_, commit)| commit).collect();
        let wants: Vec<_> = wants.difference(&haves).copied().collect();
        if wants.is_empty() {
            return Ok(());
        }
        receive(client, git, run, &wants, &Vec::from_iter(haves)).await?;
        for commit in wants.into_iter().filter(|_| run.owner.is_some()) {
            receive_lfs(client, git, run, commit).await?;
        }
        Ok(())
    }

    /// Sets all of the refs or none, so the head ref always says where withy last meant the branch to be.
    async fn update(&self, git: &UserRepository, run: &Run) -> Result<Delivery> {
        let mut updates: Vec<_> = self
            .stale(run)
            .map(|(name, commit)| RefUpdate::Set { name, commit: commit.clone() })
            .collect();
        let mut delivery = Delivery::Branch;
        if self.branch(run) != Some(&run.head) {
            match self.obstacle(git, run).await? {
                Some(why) => delivery = Delivery::BranchLeft(why),
                None => updates.push(RefUpdate::Move {
                    name: refs::branch(&run.branch),
                    from: self.branch(run).cloned(),
                    to: run.head.clone(),
                }),
            }
        }
        updates.extend(self.advance_change(git, run).await?);
        if !updates.is_empty() {
            git.update_refs(&updates).await?;
        }
        Ok(delivery)
    }

    /// Whether a branch at `commit` is where withy last meant it to be. Before the first fetch, the branch of a continued change
    /// may be at the run's base, or at a commit that was pushed.
    fn is_as_left(&self, run: &Run, commit: &ObjectId) -> bool {
        match self.0.get(&refs::head(&run.id)) {
            Some(head) => head == commit,
            None => {
                run.change.branch.is_some()
                    && (*commit == run.base
                        || self.0.contains_key(&format!("{}/{commit}", refs::sent(run))))
            }
        }
    }

    /// Advances the change's branch (that of its first run), unless somebody has moved it or checked it out.
    async fn advance_change(&self, git: &UserRepository, run: &Run) -> Result<Option<RefUpdate>> {
        // A contest's tries compete, so none of them moves the change's branch yet.
        let name =
            run.change.branch.as_ref().filter(|it| **it != run.branch && run.contest.is_none());
        let Some(name) = name.map(|it| refs::branch(it)) else { return Ok(None) };
        let from = self.0.get(&name).filter(|it| self.is_as_left(run, it) && **it != run.head);
        if from.is_none() || git.is_checked_out(&name).await? {
            return Ok(None);
        }
        Ok(Some(RefUpdate::Move { name, from: from.cloned(), to: run.head.clone() }))
    }

    /// Why the branch must not be made or moved, if it must not.
    async fn obstacle(&self, git: &UserRepository, run: &Run) -> Result<Option<Obstacle>> {
        let name = refs::branch(&run.branch);

        if self.branch(run).is_some_and(|commit| !self.is_as_left(run, commit)) {
            return Ok(Some(Obstacle::Moved));
        }
        if let Some(other) = self.0.keys().find(|other| refs::clash(other, &name)) {
            return Ok(Some(Obstacle::Clash(other.clone())));
        }
        Ok(git.is_checked_out(&name).await?.then_some(Obstacle::CheckedOut))
    }
}
