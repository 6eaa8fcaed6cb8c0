//! Keeps the service's clone of one repository up to date, and also the server's run template for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use withy_checkout::push::Care;
use withy_checkout::{Consent, Notice, Question, Repository, Trust, User, Warning, paths};
use withy_forge::Repo;
use withy_git::{Identity, ObjectId, UserRepository};
use withy_proto::v1;
use withy_run::Approver;

use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::StartFlags;
use crate::forge::session::{Polling, Session};
use crate::start;

/// The server remembers only the latest commits that it was sent, so a template's base is sent again this often.
const TEMPLATE_LIFE: Duration = Duration::from_mins(10);

/// A `User` for the service, where nobody can be asked: it declines every question, and logs warnings.
struct Logged;

/// What the clone had when it was last refreshed.
#[derive(Default)]
pub struct Freshness {
    tip: Option<ObjectId>,
    template: Option<(v1::RunSpec, Instant)>,
}

pub async fn open(repo: &Repo, listed: &[Repo], polling: Polling) -> Result<Session> {
    let host = repo.forge.host();
    let folder = paths::open_home(None)?.path().join("clones").join(host).join(&repo.path);
    let login = repo.forge.login().await?;
    let author =
        Identity { name: login.to_owned(), email: format!("{login}@users.noreply.{host}") };
    UserRepository::prepare_clone(&folder, &format!("{}.git", repo.url()), &author).await?;
    let mut flags = StartFlags::default();
    // The operator has listed the repository, and the server's ceiling holds over its settings.
    flags.trust = true;
    Ok(Session {
        repository: Repository::discover(&folder, true, Arc::new(Logged)).await?,
        repo: repo.clone(),
        flags,
        max_rounds: polling.rounds,
        care: Care { is_seen: false, skips_hooks: true },
        listed: Some(
            listed.iter().filter(|it| Arc::ptr_eq(&it.forge, &repo.forge)).cloned().collect(),
        ),
    })
}

impl Freshness {
    /// Updates the clone to the default branch's current tip, and returns whether that has moved.
    pub async fn refresh(&mut self, session: &Session) -> Result<bool> {
        let Session { repository, repo, .. } = session;
        let origin = session.remote(repo).await?;
        let branch = repository.git.default_branch_at(&origin).await?;
        let branch = branch.ok_or_else(|| Error::new("the repository has no default branch"))?;
        let tip = repository.git.fetch_branch(&origin, &branch).await?;
        if tip == self.tip {
            return Ok(false);
        }
        repository.git.refresh_clone(&origin, &branch).await?;
        Trust::settle(repository, &repository.folder, Consent::given(true))?;
        *self = Self { tip, template: None };
        Ok(true)
    }

    /// Sends the server the template for goals that are started on the dashboard. The server forgets it on a restart.
    pub async fn set_template(&mut self, session: &Session, client: &Client) -> Result<()> {
        let template = match self.template.take().filter(|(_, made)| made.elapsed() < TEMPLATE_LIFE)
        {
            Some(template) => template,
            None => {
                let mut flags = session.flags.clone();
                flags.wait_for_approvals = true;
                let request =
                    flags.for_goal(&session.repository, "A goal.".to_owned(), Approver::Person)?;
                let spec = start::prepare(&session.repository, request).await?;
                spec.send_base(client, &session.repository).await?;
                ((&spec).into(), Instant::now())
            }
        };
        Ok(client.set_template(self.template.insert(template).0.clone()).await?)
    }
}

impl User for Logged {
    fn agrees(&self, _: Question<'_>) -> bool {
        false
    }

    fn warn(&self, warning: &Warning) {
        tracing::warn!(%warning, "a clone has a warning");
    }

    fn tell(&self, _: Notice<'_>) {}
}
