//! A clone, its repository on a forge, and the settings for the runs that are started for it.

use std::collections::HashSet;
use std::fs::File;
use std::time::Duration;

use withy_checkout::launch::{Request, Spec};
use withy_checkout::push::Care;
use withy_checkout::{Repository, refs};
use withy_forge::marks::{self, Note, Spent};
use withy_forge::text::mentions;
use withy_forge::{Comment, Pull, Repo, User};
use withy_git::{RefUpdate, Remote};

use super::publish::Route;
use super::{forges, reply};
use crate::client::{Attachment, Client, ClientError};
use crate::error::{Error, Result};
use crate::flags::StartFlags;
use crate::start;
use crate::view::Run;

const NAME: &str = "withy";
const LONGEST_QUIET: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, clap::Args)]
pub struct Polling {
    /// The maximum number of rounds for one pull request
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100))]
    pub rounds: u32,
    /// How often to poll the forge
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = interval)]
    pub every: Duration,
}

pub struct Session {
    pub repository: Repository,
    pub repo: Repo,
    pub flags: StartFlags,
    pub max_rounds: u32,
    pub care: Care,
    /// On a server, the repositories to which git may show the forge's token. Elsewhere git has the user's credentials.
    pub listed: Option<Vec<Repo>>,
}

/// The comments on an issue or a pull request, and the state that withy's own comments record.
pub struct Thread {
    pub number: u64,
    /// The comments that are not withy's.
    pub comments: Vec<Comment>,
    answered: HashSet<String>,
    pub rounds: Vec<Spent>,
}

impl Polling {
    /// How long no new comment must come before a burst is over.
    pub fn quiet(self) -> Duration {
        self.every.min(LONGEST_QUIET)
    }
}

impl Thread {
    pub fn has_answered(&self, key: &str) -> bool {
        self.answered.contains(key)
    }
}

impl Session {
    pub async fn thread(&self, number: u64) -> Result<Thread> {
        let login = self.repo.forge.login().await?;
        let mut thread =
            Thread { number, comments: Vec::new(), answered: HashSet::new(), rounds: Vec::new() };
        for comment in self.repo.comments(number).await? {
            match Note::of(&comment.body) {
                None => thread.comments.push(comment),
                // Notes by writers count too: a colleague may use their own token. A stranger's could silence a review.
                Some(note)
                    if comment.author.is(login) || self.repo.may_write(&comment.author).await? =>
                {
                    thread.answered.extend(note.answers);
                    thread.rounds.extend(note.round);
                }
                Some(_) => {}
            }
        }
        Ok(thread)
    }

    /// Posts a comment, unless one with this key has been posted already.
    pub async fn say_once(&self, thread: &Thread, key: String, text: &str) -> Result<()> {
        if !thread.has_answered(&key) {
            self.repo
                .comment(thread.number, &Note { answers: vec![key], round: None }.after(text))
                .await?;
        }
        Ok(())
    }

    /// Whether withy obeys `user`. The token's own account counts only at a terminal: on a server that account is withy's.
    pub async fn takes_orders_from(&self, user: &User) -> Result<bool> {
        if user.is(self.repo.forge.login().await?) {
            return Ok(self.listed.is_none() && !user.is_bot());
        }
        Ok(self.repo.may_write(user).await?)
    }

    /// Whether someone without write access can push to the pull request's branch.
    pub async fn is_strangers(&self, pull: &Pull) -> Result<bool> {
        let is_here = pull.head.repository().is_some_and(|it| self.repo.beside(it).is(&self.repo));
        Ok(!is_here
            && !pull.user.is(self.repo.forge.login().await?)
            && !self.repo.may_write(&pull.user).await?)
    }

    /// Cancels the run, if any, of a closed issue or pull request, and posts a comment about it.
    pub async fn give_up(
        &self,
        client: &Client,
        number: u64,
        run: Option<Run>,
    ) -> Result<Option<String>> {
        let Some(run) = run else { return Ok(None) };
        if !run.status.has_ended() {
            client.cancel(&run).await?;
        }
        let text = format!(
            "This was closed before run `{0}` had pushed its work. `withy diff {0}` shows that work.",
            run.id
        );
        self.repo.comment(number, &reply::note(&run).after(&text)).await?;
        Ok(Some(text))
    }

    pub async fn is_addressed(&self, text: &str) -> Result<bool> {
        let login = self.repo.forge.login().await?.trim_end_matches("[bot]");
        Ok(mentions(text, NAME) || self.listed.is_some() && mentions(text, login))
    }

    pub async fn remote(&self, repo: &Repo) -> Result<Remote> {
        let mut remote = forges::remote(&self.repository, repo).await?;
        if let Some(listed) = &self.listed {
            let fork = Some(repo).filter(|repo| !listed.iter().any(|it| it.is(repo)));
            for repo in listed.iter().chain(fork) {
                // A GitHub App is seldom installed on a fork, but the fork can still be read without it.
                match repo.git_config().await {
                    Err(error) if error.status() == Some(404) => {}
                    config => remote.config.extend(config?),
                }
            }
            // Submodules are often named as SSH addresses, and the service has no key.
            let (url, host) = (&repo.forge.settings.url, repo.forge.host());
            remote.config.extend(
                [format!("git@{host}:"), format!("ssh://git@{host}/")]
                    .map(|it| (format!("url.{url}/.insteadof"), it)),
            );
        }
        Ok(remote)
    }

    pub async fn route(&self, head: Repo, number: Option<u64>) -> Result<Route> {
        Ok(Route {
            head: self.remote(&head).await?,
            base: self.remote(&self.repo).await?,
            repos: Some([head, self.repo.clone()]),
            number,
        })
    }

    /// The id of the run for a thread's next round, and that run if it has been started.
    pub async fn next_run(
        &self,
        client: &Client,
        thread: &Thread,
    ) -> Result<(String, Option<Run>)> {
        self.run_of(client, thread.number, thread.rounds.len()).await
    }

    pub async fn run_of(
        &self,
        client: &Client,
        number: u64,
        round: usize,
    ) -> Result<(String, Option<Run>)> {
        let id = marks::key(&format!(
            "{} {} {} {}",
            self.repository.id,
            self.repo.url().to_lowercase(),
            number,
            round
        ));
        match client.run(Some(&self.repository.id), &id).await {
            Err(ClientError::NotFound(_)) => Ok((id, None)),
            found => Ok((id, Some(found?))),
        }
    }

    /// A request for a run whose goal comes from the forge.
    pub fn request(&self, id: String) -> Request {
        Request { id: Some(id), is_exposed: true, ..self.flags.request(&self.repository) }
    }

    pub async fn start(&self, client: &Client, spec: &Spec) -> Result<Run> {
        spec.send_base(client, &self.repository).await?;
        // An interrupted start may have left the ref that pins its base.
        self.repository
            .git
            .update_refs(&[RefUpdate::Delete { name: refs::base(&spec.id) }])
            .await?;
        Ok(start::start(client, &self.repository, spec, Attachment::Detached).await?.0)
    }

    /// Locks a pull request for following. Fails if it does not belong to this clone, or if another local command follows it.
    pub async fn claim(&self, number: u64) -> Result<File> {
        let pull = self.repo.pull(number).await?;
        let head = super::publish::head_of(&self.repo, &pull).unwrap_or(self.repo.clone());
        if forges::named_remote(&self.repository, &self.repo)
            .await?
            .or(forges::named_remote(&self.repository, &head).await?)
            .is_none()
        {
            return Err(Error::new(format!(
                "no remote of this repository points to {}",
                self.repo.url()
            ))
            .hint("go to a clone of it"));
        }
        lock(
            &self.repository.home()?,
            &marks::key(&pull.html_url),
            "another `withy follow` is following this pull request",
        )
    }
}

/// Takes a file lock, which is held until the file is dropped or the process ends. `taken` is the error if it is in use.
pub fn lock(home: &withy_home::Home, name: &str, taken: &str) -> Result<File> {
    let path = home.path().join("locks").join(name);
    let file = std::fs::create_dir_all(path.with_file_name("")).and_then(|()| File::create(&path));
    let file =
        file.map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
    file.try_lock().map(|()| file).map_err(|_| Error::new(taken).hint("stop that one first"))
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text).ok();
    time.filter(|it| (Duration::from_secs(1)..=Duration::from_hours(24)).contains(it))
        .ok_or("give a duration from 1s to 24h, such as 30s")
}
