//! Pushes a result, and opens or updates its pull request.

use std::fmt;

use withy_checkout::change::sent;
use withy_checkout::launch::Spec;
use withy_checkout::push::{Care, Push, Pushed};
use withy_checkout::{Consent, Refusal, Repository};
use withy_forge::marks;
use withy_forge::{Pull, Repo};
use withy_git::{ObjectId, Refs, Remote};
use withy_run::{Change, PullRequest};

use super::description::{describe, proposal};
use super::forges::{self, Forges};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::view::Run;

/// Where a result is pushed to, and what it is then to be merged into.
pub struct Route {
    pub head: Remote,
    pub base: Remote,
    /// The head and base repositories, if they are on a forge that withy knows.
    pub repos: Option<[Repo; 2]>,
    /// The change's pull request, if it has one.
    pub number: Option<u64>,
}

/// A change's branch on the remote, and the branch that it is to be merged into.
struct Place {
    pull: Option<Pull>,
    branch: String,
    into: String,
    target: ObjectId,
}

pub enum Published {
    Nothing,
    Opened(PullRequest),
    Updated(PullRequest),
    /// The pull request already had all the commits.
    UpToDate(PullRequest),
    /// Pushed to a host that withy does not know. `link` is the URL that the host printed, if any.
    Pushed {
        branch: String,
        link: Option<String>,
    },
}

/// Why a result was not published.
pub enum Unpublished {
    /// Retrying will not help until a person acts.
    Refused(Refusal),
    Failed(Error),
}

/// If the run's change has been pushed, returns its tip on the remote and its merge base with the target branch.
pub async fn catch_up(
    client: &Client,
    repository: &Repository,
    run: &Run,
    consent: Consent,
) -> Result<Option<[ObjectId; 2]>> {
    let is_out = run.change.pull_request.is_some() || !sent(&repository.git, run).await?.is_empty();
    if !is_out || !run.status.has_ended() {
        return Ok(None);
    }
    let route =
        Route::of_checkout(&Forges::of(repository, consent)?, repository, &run.change).await?;
    route.catch_up(client, repository, run).await
}

impl Route {
    /// The head is `remote.pushDefault` or `origin`. The base is that repository's parent if it is a fork, or else the same.
    pub async fn of_checkout(
        forges: &Forges,
        repository: &Repository,
        change: &Change,
    ) -> Result<Self> {
        if let Some(known) = &change.pull_request {
            let (base, number) = forges.page(&known.url)?;
            let pull = open(base.pull(number).await?)?;
            return Self::between(repository, [head_of(&base, &pull)?, base], Some(number)).await;
        }
        let remotes = repository.git.remotes().await?;
        let urls_of = |name: &str| remotes.iter().find(|(it, _)| it == name).map(|(_, urls)| urls);
        let only = if let [(name, _)] = &remotes[..] { name } else { "origin" };
        let name = repository.git.push_default().await?.unwrap_or(only.to_owned());
        let urls = urls_of(&name).ok_or_else(|| {
            Error::new(format!("this repository has no remote `{name}`"))
                .hint(format!("add it with `git remote add {name} URL`"))
        })?;
        let Some(head) = forges.repo(urls) else {
            let remote = Remote { address: name, ..Remote::default() };
            return Ok(Self { head: remote.clone(), base: remote, repos: None, number: None });
        };
        // Many forks are a team's main repository, so the parent is the base only if a remote or the ticket points to it.
        let of_remotes =
            ["upstream", "origin"].into_iter().filter_map(|name| forges.repo(urls_of(name)?));
        let of_issue = change.issue.iter().filter_map(|url| Some(forges.page(url).ok()?.0));
        let named = Vec::from_iter(of_remotes.chain(of_issue));
        let parent = head.parent().await?.filter(|parent| named.iter().any(|it| it.is(parent)));
        let route = Self::between(repository, [head.clone(), parent.unwrap_or(head)], None).await?;
        Ok(Self { head: Remote { address: name, ..Remote::default() }, ..route })
    }

    async fn between(
        repository: &Repository,
        repos: [Repo; 2],
        number: Option<u64>,
    ) -> Result<Self> {
        let (head, base) = (
            forges::remote(repository, &repos[0]).await?,
            forges::remote(repository, &repos[1]).await?,
        );
        Ok(Self { head, base, repos: Some(repos), number })
    }

    /// Pushes the result, and opens or updates its pull request. It is safe to repeat.
    pub async fn publish(
        &self,
        client: &Client,
        repository: &Repository,
        run: &Run,
        into: Option<String>,
        care: Care,
    ) -> Result<Published, Unpublished> {
        // Reload the run: a streamed update has only an outline of its change.
        let run = &client.run(None, &run.id).await?;
        if run.head == run.origin {
            return Ok(Published::Nothing);
        }
        let Place { pull, branch, into, target } =
            self.place(client, repository, run, into).await?;
        let push = Push {
            client,
            repository,
            run,
            remote: &self.head,
            branch: &branch,
            target: &target,
            care,
        };
        let Pushed { tip, said } = push.execute().await.map_err(|error| match error {
            withy_checkout::Error::NotPushed(refusal) => Unpublished::Refused(refusal),
            _ => error.into(),
        })?;
        let Some(tip) = tip else { return Ok(Published::Nothing) };
        let published = match (&self.repos, pull) {
            (None, _) => Published::Pushed { link: said.as_deref().and_then(link_in), branch },
            (Some([head, base]), None) => {
                let proposal = marks::stamped(&run.id, &proposal(base, run, &tip));
                Published::Opened(address(&base.open_pull(head, &branch, &into, &proposal).await?))
            }
            (Some([_, base]), Some(pull)) => {
                // Reload the pull request, which people may have edited while the check and the hooks ran.
                describe(base, &base.pull(pull.number).await?, run, &tip).await?;
                if said.is_some() {
                    Published::Updated(address(&pull))
                } else {
                    Published::UpToDate(address(&pull))
                }
            }
        };
        if let Some(pull_request) = published.pull_request() {
            client.note_pull_request(run, pull_request).await?;
        }
        Ok(published)
    }

    /// If the remote has the change's branch, returns the commit that a follow-up run starts from, and its merge base.
    async fn catch_up(
        &self,
        client: &Client,
        repository: &Repository,
        run: &Run,
    ) -> Result<Option<[ObjectId; 2]>> {
        let Place { branch, target, .. } = &self.place(client, repository, run, None).await?;
        let care = Care { is_seen: true, skips_hooks: true };
        let push = Push { client, repository, run, remote: &self.head, branch, target, care };
        let Some(tip) = push.caught_up().await? else { return Ok(None) };
        Ok(repository.git.merge_base(&tip, target).await?.map(|origin| [tip, origin]))
    }

    /// Refuses a new change whose base has unpushed commits, which the pull request would publish without asking.
    pub async fn refuse_unpushed(&self, repository: &Repository, spec: &Spec) -> Result<()> {
        if !spec.change.runs.is_empty() {
            return Ok(());
        }
        let (into, target) = self.target(repository, spec.profile.refs.clone(), None).await?;
        if repository.git.has_ancestor(&target, &spec.base).await? {
            return Ok(());
        }
        Err(Error::new(format!("the run would start from commits that the remote's `{into}` lacks, and --pr would publish them"))
        .hint("push them first, start from the remote's branch with --base, or leave out --pr and run `withy pr` afterwards"))
    }

    async fn place(
        &self,
        client: &Client,
        repository: &Repository,
        run: &Run,
        mut into: Option<String>,
    ) -> Result<Place> {
        let mut branch = run.change.branch.clone().unwrap_or(run.branch.clone());
        let pull = match (&self.repos, self.number) {
            (Some([_, base]), Some(number)) => Some(open(base.pull(number).await?)?),
            (Some([head, base]), None) => base.pull_from(head, &branch).await?,
            (None, _) => None,
        };
        if let Some(pull) = &pull {
            (branch, into) = (pull.head.branch.clone(), Some(pull.base.branch.clone()));
        }
        let (into, target) =
            self.target(repository, client.refs(&run.id).await?.unwrap_or_default(), into).await?;
        Ok(Place { pull, branch, into, target })
    }

    /// The branch to merge into, and its tip.
    async fn target(
        &self,
        repository: &Repository,
        refs: Refs,
        chosen: Option<String>,
    ) -> Result<(String, ObjectId)> {
        let git = &repository.git;
        let mut names = Vec::from_iter(chosen);
        if names.is_empty() {
            let (tips, default) = refs.to_wire();
            let own = tips.keys().filter_map(|name| name.strip_prefix("refs/heads/"));
            names.extend(own.filter(|name| Some(*name) != default.as_deref()).map(str::to_owned));
            names.extend(git.default_branch_at(&self.base).await?.into_iter().chain(default));
        }
        for name in &names {
            if let Some(tip) = git.fetch_branch(&self.base, name).await? {
                return Ok((name.clone(), tip));
            }
        }
        Err(Error::new(format!(
            "the remote has no branch `{}` to merge into",
            names.last().map_or("", String::as_str)
        ))
        .hint("push that branch first, or name another with `withy pr --into`"))
    }
}

pub fn head_of(base: &Repo, pull: &Pull) -> Result<Repo> {
    let gone = || Error::new(format!("the fork that {} came from has been deleted", pull.html_url));
    Ok(base.beside(pull.head.repository().ok_or_else(gone)?))
}

pub fn address(pull: &Pull) -> PullRequest {
    PullRequest { url: pull.html_url.clone(), number: pull.number }
}

fn open(pull: Pull) -> Result<Pull> {
    if pull.is_open() {
        return Ok(pull);
    }
    Err(Error::new(format!(
        "the pull request of this change, {}, is no longer open",
        pull.html_url
    ))
    .hint(if pull.merged {
        "start a new run, without --continue"
    } else {
        "open it again, or start a new run without --continue"
    }))
}

/// Finds the link for opening a pull request, which hosts print in reply to a push.
fn link_in(said: &str) -> Option<String> {
    said.split_whitespace()
        .find(|word| word.starts_with("https://") || word.starts_with("http://"))
        .map(str::to_owned)
}

impl Published {
    pub fn pull_request(&self) -> Option<PullRequest> {
        match self {
            Self::Opened(it) | Self::Updated(it) | Self::UpToDate(it) => Some(it.clone()),
            Self::Nothing | Self::Pushed { .. } => None,
        }
    }
}

impl fmt::Display for Published {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => write!(formatter, "There is nothing to push."),
            Self::Opened(it) => write!(formatter, "Opened {}", it.url),
            Self::Updated(it) => write!(formatter, "Pushed to {}", it.url),
            Self::UpToDate(it) => write!(formatter, "Up to date: {}", it.url),
            Self::Pushed { branch, link: Some(link) } => {
                write!(formatter, "Pushed {branch}. Open its pull request at {link}")
            }
            Self::Pushed { branch, link: None } => write!(
                formatter,
                "Pushed {branch}. To have withy open the pull request too, add the remote's host under [forges] in \
                 your config."
            ),
        }
    }
}

macro_rules! failed_by {
    ($($cause:ty),*) => {$(
        impl From<$cause> for Unpublished {
            fn from(error: $cause) -> Self {
                Self::Failed(error.into())
            }
        }
    )*};
}
failed_by!(withy_checkout::Error, withy_client::ClientError, withy_forge::ForgeError);

impl From<Error> for Unpublished {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Unpublished> for Error {
    fn from(why: Unpublished) -> Self {
        match why {
            Unpublished::Refused(refusal) => withy_checkout::Error::from(refusal).into(),
            Unpublished::Failed(error) => error,
        }
    }
}
