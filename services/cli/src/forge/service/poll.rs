//! Polls one repository, and takes the next step for each issue and pull request.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::sleep;
use withy_forge::marks::Description;
use withy_forge::{Issue, Repo};

use super::clone::{self, Freshness};
use crate::client::{self, Client};
use crate::error::{Error, Result};
use crate::forge::publish::Unpublished;
use crate::forge::pull::{Step, Watch};
use crate::forge::session::{Polling, Session};
use crate::forge::webhooks::Bell;
use crate::forge::{issue, reply};
use crate::scheduler::Scheduler;
use crate::view::{Run, RunStatus};

/// After a start, an issue or pull request without the label is examined only if it has changed within this time.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(30 * 24);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

struct Poller<'a> {
    session: &'a Session,
    polling: Polling,
    freshness: Freshness,
    /// The `updated_at` of each issue that needed no action, so that it is skipped until it changes.
    idle: HashMap<u64, Timestamp>,
    followed: HashMap<u64, Watch>,
    /// The issues that have a run.
    at_work: HashSet<u64>,
    /// The results of scheduled loops that have been handled.
    published: HashSet<String>,
    /// The runs in progress. The next poll comes early if one of them stops.
    running: Vec<Run>,
    is_settling: bool,
}

/// Clones the repository, and polls it forever.
pub async fn keep(repo: &Repo, listed: &[Repo], bell: &Bell, polling: Polling) {
    let session = loop {
        match clone::open(repo, listed, polling).await {
            Ok(session) => break session,
            Err(error) => log(repo, None, &error),
        }
        sleep(polling.every).await;
    };
    let mut poller = Poller {
        session: &session,
        polling,
        freshness: Freshness::default(),
        idle: HashMap::new(),
        followed: HashMap::new(),
        at_work: HashSet::new(),
        published: HashSet::new(),
        running: Vec::new(),
        is_settling: false,
    };
    let mut scheduler = None;
    let poll = async {
        loop {
            // The scheduler is rebuilt whenever the default branch moves, since its loops may have changed.
            let loops = async {
                match &scheduler {
                    Some(scheduler) => Scheduler::keep_loops(scheduler).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = loops => {}
                () = poller.until_moved(bell, scheduler.as_ref().is_some_and(Scheduler::has_loops)) => {}
            }
            scheduler = Scheduler::of_clone(&session.repository)
                .inspect_err(|error| log(repo, None, error))
                .ok();
        }
    };
    tokio::select! { () = poll => {} () = publish_on_request(&session) => {} }
}

/// Opens the pull requests that people ask for on the dashboard. It never ends.
async fn publish_on_request(session: &Session) {
    let serve = async || -> Result<()> {
        let client = client::connect_to_server().await?;
        let mut wishes = client.publications(&session.repository.id).await?;
        loop {
            let id = wishes.next().await?;
            let publish = async {
                let run = client.run(Some(&session.repository.id), &id).await?;
                let number = run.change.pull_request.as_ref().map(|it| it.number);
                // The requester may lack write access, and any client can set a run's pull request, so check its author.
                if let Some(number) = number
                    && !session.repo.pull(number).await?.user.is(session.repo.forge.login().await?)
                {
                    return Err(Error::new(format!(
                        "the server did not open #{number}, so it will not push to it"
                    ))
                    .hint(format!("run `withy pr {id}` in a clone")));
                }
                let route = session.route(session.repo.clone(), number).await?;
                Ok::<_, Error>(
                    route
                        .publish(&client, &session.repository, &run, None, session.care)
                        .await?
                        .to_string(),
                )
            };
            let end = publish.await.map_err(|error| error.to_text());
            client.end_publication(id, end).await?;
        }
    };
    loop {
        // Ignore the error: the next poll logs why the server is unreachable.
        let _ = serve().await;
        sleep(5 * SHORTEST_PAUSE).await;
    }
}

impl Poller<'_> {
    /// Polls until the default branch has moved.
    async fn until_moved(&mut self, bell: &Bell, has_loops: bool) {
        loop {
            let looked = match self.freshness.refresh(self.session).await {
                Ok(true) => return,
                Ok(false) => self.look(has_loops).await,
                Err(error) => Err(error),
            };
            let client = looked.inspect_err(|error| log(&self.session.repo, None, error)).ok();
            sleep(SHORTEST_PAUSE).await;
            let pause = if self.is_settling { self.polling.quiet() } else { self.polling.every };
            tokio::select! {
                () = sleep(pause - SHORTEST_PAUSE) => {}
                () = bell.rung.notified() => {}
                Some(()) = until_one_stops(client.as_ref(), &self.running) => {}
            }
        }
    }

    async fn look(&mut self, has_loops: bool) -> Result<Client> {
        let session = self.session;
        (self.running, self.is_settling) = (Vec::new(), false);
        let client = client::connect_to_server().await?;
        if let Err(error) = self.freshness.set_template(session, &client).await {
            log(&session.repo, None, &error);
        }
        if has_loops && let Err(error) = self.publish_schedules(&client).await {
            log(&session.repo, None, &error);
        }
        let open = session.repo.open_issues().await?;
        // A pull request that has closed gets one last step, which ends its round.
        let closed =
            self.followed.extract_if(|number, _| open.iter().all(|it| it.number != *number));
        for (_, mut watch) in Vec::from_iter(closed) {
            watch.step(session, &client).await?;
        }
        for number in Vec::from_iter(
            self.at_work.extract_if(|number| open.iter().all(|it| it.number != *number)),
        ) {
            let (_, run) = session.next_run(&client, &session.thread(number).await?).await?;
            session.give_up(&client, number, run).await?;
        }
        for issue in open {
            let is_old = Timestamp::now().duration_since(issue.updated_at) > LOOK_BACK
                && !issue.has_label(&session.repo.forge.settings.label);
            if !self.followed.contains_key(&issue.number)
                && (is_old || self.idle.get(&issue.number) == Some(&issue.updated_at))
            {
                continue;
            }
            if let Err(error) = self.see_to(&client, &issue).await {
                log(&session.repo, Some(issue.number), &error);
                if error.may_pass() {
                    continue;
                }
                self.say_trouble(&issue, &error)
                    .await
                    .unwrap_or_else(|error| log(&session.repo, Some(issue.number), &error));
            }
        }
        Ok(client)
    }

    async fn see_to(&mut self, client: &Client, issue: &Issue) -> Result<()> {
        let (session, number) = (self.session, issue.number);
        // Timestamps are in whole seconds, so a further change could still get the one that was just read.
        let is_settled =
            Timestamp::now().duration_since(issue.updated_at) > SignedDuration::from_secs(2);
        let run = if !issue.is_pull() {
            let run = issue::step(session, client, number).await?;
            self.at_work.extend(run.as_ref().map(|_| number));
            run
        } else if self.followed.contains_key(&number) || self.is_to_follow(issue).await? {
            let watch = self
                .followed
                .entry(number)
                .or_insert(Watch::new(number, Some(self.polling.quiet())));
            match watch.step(session, client).await? {
                Step::Working(run) => Some(*run),
                step => {
                    self.is_settling |= matches!(step, Step::Settling | Step::Answered { .. });
                    return Ok(());
                }
            }
        } else {
            None
        };
        match run {
            Some(run) => {
                self.running.extend(Some(run).filter(|it| it.status == RunStatus::Running))
            }
            None => self.idle.extend(is_settled.then_some((number, issue.updated_at))),
        }
        Ok(())
    }

    /// Whether a pull request is the service's own, or has its label or a mention from someone who may write.
    async fn is_to_follow(&self, pull: &Issue) -> Result<bool> {
        let session = self.session;
        if pull.user.is(session.repo.forge.login().await?) {
            return Ok(Description::of(&pull.body).is_some()
                || !session.thread(pull.number).await?.rounds.is_empty());
        }
        let mut thread = session.thread(pull.number).await?;
        thread.comments.extend(session.repo.reviews(pull.number).await?);
        Ok(!issue::orders(session, pull, &thread).await?.is_empty())
    }

    /// Comments once on why an order cannot be carried out. The order is retried at every poll.
    async fn say_trouble(&self, issue: &Issue, error: &Error) -> Result<()> {
        let thread = self.session.thread(issue.number).await?;
        let is_ordered = self.followed.contains_key(&issue.number)
            || !issue::orders(self.session, issue, &thread).await?.is_empty();
        if is_ordered {
            let text = format!(
                "withy is stuck on this, but will keep trying: {}. Its log says more.",
                reply::line(error.cause())
            );
            self.session
                .say_once(&thread, format!("trouble-{}", thread.rounds.len()), &text)
                .await?;
        }
        Ok(())
    }

    async fn publish_schedules(&mut self, client: &Client) -> Result<()> {
        let session = self.session;
        let own = client.terms.as_ref().map(|terms| &terms.token);
        let (runs, _) = client.runs(&session.repository.id).await?;
        for run in &runs {
            if run.result_of().is_none()
                || run.owner.as_ref() != own
                || run.change.pull_request.is_some()
                || self.published.contains(&run.id)
            {
                continue;
            }
            let is_of_same_loop = |it: &&Run| {
                it.round.as_ref().and_then(|round| round.schedule.as_deref()) == run.result_of()
            };
            if let Some(last) =
                runs.iter().filter(is_of_same_loop).find_map(|it| it.change.pull_request.as_ref())
                && session.repo.pull(last.number).await?.is_open()
            {
                tracing::info!(
                    run = run.id,
                    open = last.url,
                    "a schedule's result stays in the inbox"
                );
                self.published.insert(run.id.clone());
                continue;
            }
            let route = session.route(session.repo.clone(), None).await?;
            match route.publish(client, &session.repository, run, None, session.care).await {
                Ok(published) => {
                    tracing::info!(run = run.id, %published, "a schedule has a result")
                }
                Err(Unpublished::Refused(refusal)) => {
                    tracing::warn!(run = run.id, %refusal, "a schedule's result stays in the inbox")
                }
                Err(Unpublished::Failed(error)) => return Err(error),
            }
            self.published.insert(run.id.clone());
        }
        Ok(())
    }
}

/// Waits until one of the runs stops. Returns `None` at once if there are no runs.
async fn until_one_stops(client: Option<&Client>, runs: &[Run]) -> Option<()> {
    let client = client.filter(|_| !runs.is_empty())?;
    let until_stopped = async |run| {
        if let Ok((_, mut updates)) = client.watch(run, false).await {
            while let Ok(Some(_)) = updates.next().await {}
        }
    };
    futures::future::select_all(runs.iter().map(|run| Box::pin(until_stopped(run)))).await;
    Some(())
}

fn log(repo: &Repo, number: Option<u64>, error: &Error) {
    tracing::warn!(
        repository = repo.path,
        number,
        cause = error.cause(),
        remedy = error.remedy(),
        "polling the forge failed"
    );
}
