//! Brings a run's commits into the user's repository, and names them with refs. It is safe to repeat.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use withy_git::{ObjectId, RefUpdate, UserRepository};

use crate::client::Client;
use crate::error::{Error, Result};
use crate::lookup::Found;
use crate::repository::refs;
use crate::view::{Run, RunStatus};
use crate::{moved, terminal};

/// Two commands may fetch one run at once. The one that loses a ref's lock looks again.
const ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(100);

const MAX_HAVES: usize = 10_000;

/// Where the user finds a run's head.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivery {
    /// On the result branch.
    Branch,
    /// Only on the run's head ref. The text says what is the matter with the branch.
    BranchLeft(String),
    /// Not in the repository, as far as is known.
    NotFetched,
    /// Nowhere but at its base: a run gets a branch once it has tasks.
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

    pub fn warn(&self, run: &Run) {
        if let Some(warning) = self.warning(run) {
            terminal::warn(&warning);
        }
    }

    pub fn warning(&self, run: &Run) -> Option<String> {
        match self {
            Self::Branch | Self::NoTasks => None,
            Self::BranchLeft(why) => Some(format!(
                "the branch {} {why}, so it was left alone; the result is {}",
                run.branch,
                refs::head(&run.id)
            )),
            Self::NotFetched => Some(format!(
                "the branch and the tasks' refs may be missing or old until you run `withy fetch {}` in the \
                 run's repository",
                run.id
            )),
        }
    }
}

/// Fetches the head and the tasks' commits, and sets their refs and the result branch.
pub async fn fetch(client: &Client, git: &UserRepository, run: &Run) -> Result<Delivery> {
    if run.task_count == 0 {
        return Ok(Delivery::NoTasks);
    }
    let mut present = Present::read(git, run).await?;
    if !present.0.contains_key(&refs::base(&run.id)) {
        if run.owner.is_some() {
            receive_base(client, git, run).await?;
        }
        moved::check_base(git, run).await?;
    }
    present.receive_missing(client, git, run).await?;
    for _ in 1..ATTEMPTS {
        if let Ok(delivery) = present.update(git, run).await {
            return Ok(delivery);
        }
        tokio::time::sleep(PAUSE).await;
        present = Present::read(git, run).await?;
    }
    present.update(git, run).await
}

/// For commands that only look. A run that has stopped is fetched if it never was, but a branch that the user has
/// deleted since stays deleted.
pub async fn locate(found: &Found) -> Delivery {
    try_locate(found).await.unwrap_or_else(|error| {
        // The run can still be shown, from a repository that is read-only for one.
        terminal::warn(&format!("the result was not fetched: {}", error.cause()));
        Delivery::NotFetched
    })
}

async fn try_locate(Found { client, repository, run }: &Found) -> Result<Delivery> {
    if run.task_count == 0 {
        return Ok(Delivery::NoTasks);
    }
    let Some(repository) = repository else { return Ok(Delivery::NotFetched) };
    let present = Present::read(&repository.git, run).await?;
    if present.stale(run).next().is_none() {
        return Ok(match present.branch(run) {
            Some(commit) if *commit == run.head => Delivery::Branch,
            Some(_) => Delivery::BranchLeft("points at another commit".to_owned()),
            None => Delivery::BranchLeft("has been deleted".to_owned()),
        });
    }
    if run.status == RunStatus::Running {
        return Ok(Delivery::NotFetched);
    }
    fetch(client, &repository.git, run).await
}

/// A colleague's run may start from a commit that this clone has never seen.
async fn receive_base(client: &Client, git: &UserRepository, run: &Run) -> Result<()> {
    let tips: BTreeSet<_> = git.refs(&[]).await?.into_values().collect();
    let tips: Vec<_> = tips.into_iter().take(MAX_HAVES).collect();
    if git.resolve(run.base.as_str()).await?.is_none() {
        receive(client, git, run, &[&run.base], &Vec::from_iter(&tips)).await?;
    }
    git.check_complete(&run.base, &tips).await.map_err(|_| {
        Error::new(format!(
            "neither this clone nor the server has the whole history of the base, {}",
            run.base
        ))
        .hint("fetch that commit from a copy that has it")
    })
}

async fn receive(
    client: &Client,
    git: &UserRepository,
    run: &Run,
    wants: &[&ObjectId],
    haves: &[&ObjectId],
) -> Result<()> {
    let (mut chunks, mut pack) = (client.pack(run, wants, haves).await?, git.spool());
    while let Some(chunk) = chunks.next().await? {
        pack.append(&chunk).await?;
    }
    Ok(git.receive(pack).await?)
}

/// The repository's refs that bear on one run.
struct Present(BTreeMap<String, ObjectId>);

impl Present {
    async fn read(git: &UserRepository, run: &Run) -> Result<Self> {
        Ok(Self(git.refs(&[refs::of_run(&run.id), refs::around_branch(&run.branch)]).await?))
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
        receive(client, git, run, &wants, &Vec::from_iter(haves)).await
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
        if !updates.is_empty() {
            git.update_refs(&updates).await?;
        }
        Ok(delivery)
    }

    /// Why the branch must not be made or moved, if it must not.
    async fn obstacle(&self, git: &UserRepository, run: &Run) -> Result<Option<String>> {
        let name = refs::branch(&run.branch);
        let last_put = self.0.get(&refs::head(&run.id));
        if self.branch(run).is_some_and(|commit| Some(commit) != last_put) {
            return Ok(Some("points at another commit".to_owned()));
        }
        if let Some(other) = self.0.keys().find(|other| refs::clash(other, &name)) {
            return Ok(Some(format!("cannot stand beside {other}")));
        }
        Ok(git.is_checked_out(&name).await?.then(|| "is checked out".to_owned()))
    }
}
