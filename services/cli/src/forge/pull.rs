//! Follows one pull request, a step at a time.

use std::time::{Duration, Instant};

use withy_checkout::Refusal;
use withy_forge::Pull;
use withy_forge::marks::{self, Note, Spent};
use withy_run::{Budget, Change, words};

use super::feedback::Feedback;
use super::publish::{Route, Unpublished, head_of};
use super::reply;
use super::round::{Round, Tips};
use super::session::{Session, Thread};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::view::{Run, RunStatus};

pub struct Watch {
    number: u64,
    /// How long to wait after a burst of comments before acting. With `None`, comments are handled at once.
    quiet: Option<Duration>,
    /// The comments that were pending at the last step, and when that list last changed.
    burst: Option<(Vec<String>, Instant)>,
    /// What the rounds so far have spent.
    pub spent: Vec<Spent>,
}

pub enum Step {
    /// `left` says what happened to a round that was in progress.
    Closed {
        is_merged: bool,
        left: Option<String>,
    },
    Quiet,
    /// More comments may be on their way.
    Settling,
    /// A round is running, or has paused.
    Working(Box<Run>),
    Answered {
        text: String,
        is_mended: bool,
    },
    StoodDown(String),
}

impl Watch {
    pub fn new(number: u64, quiet: Option<Duration>) -> Self {
        Self { number, quiet, burst: None, spent: Vec::new() }
    }

    pub async fn step(&mut self, session: &Session, client: &Client) -> Result<Step> {
        let pull = session.repo.pull(self.number).await?;
        let mut thread = session.thread(self.number).await?;
        self.spent.clone_from(&thread.rounds);
        let (id, run) = session.next_run(client, &thread).await?;
        if !pull.is_open() {
            let left = session.give_up(client, self.number, run).await?;
            return Ok(Step::Closed { is_merged: pull.merged, left });
        }
        let route = session.route(head_of(&session.repo, &pull)?, Some(self.number)).await?;
        if let Some(run) = run {
            return conclude(session, client, &route, &thread, run).await;
        }
        let mut feedback = Feedback::read(session, &pull, &mut thread).await?;
        // A push by someone without write access, or its CI result, must not start a round by itself.
        let is_strangers = session.is_strangers(&pull).await?;
        if is_strangers && feedback.comments.is_empty() {
            return Ok(Step::Quiet);
        }
        if is_strangers && pull.maintainer_can_modify == Some(false) {
            let text = "Nothing can be pushed here until its author allows edits by maintainers."
                .to_owned();
            session
                .repo
                .comment(self.number, &Note { answers: feedback.keys(), round: None }.after(&text))
                .await?;
            return Ok(Step::Answered { text, is_mended: false });
        }
        if feedback.is_empty() && pull.mergeable == Some(true) && self.quiet.is_some() {
            return Ok(Step::Quiet);
        }
        let git = &session.repository.git;
        let tips = tips(session, &route, &pull).await?;
        // If the forge has not caught up with a push, its failures belong to another commit, so drop them.
        feedback.failures.retain(|_| pull.head.sha == tips.head.as_str());
        let known = feedback.take_known(&session.repo, [&tips.base, &tips.fork]).await?;
        if !known.is_empty() {
            let text = format!(
                "This fails on `{}` too, so it is not fixed here: {}.",
                reply::line(&pull.base.branch),
                reply::line(&known.failed())
            );
            session
                .repo
                .comment(self.number, &Note { answers: known.keys(), round: None }.after(&text))
                .await?;
            return Ok(Step::Answered { text, is_mended: true });
        }
        let merged = git.merge_tree(&tips.head, &tips.base).await?;
        let merge_key = format!("merge-{}", marks::key(&format!("{} {:?}", tips.head, merged.1)));
        let must_merge = !merged.1.is_empty() && !thread.has_answered(&merge_key);
        if !must_merge && feedback.is_empty() {
            return Ok(Step::Quiet);
        }
        if let Some(why) = limit_reached(session, &thread)? {
            session
                .say_once(
                    &thread,
                    format!("down-{}", thread.rounds.len()),
                    &format!("withy has stopped working on this: {why}. A person needs to handle what is still open."),
                )
                .await?;
            return Ok(Step::StoodDown(why));
        }
        if !must_merge && self.is_settling(&feedback) {
            return Ok(Step::Settling);
        }
        git.fetch_lfs(&route.head, &tips.head).await?;
        let mut round = if must_merge {
            git.fetch_lfs(&route.base, &tips.base).await?;
            session.merge_round(id, &pull, &tips, merged, merge_key).await?
        } else {
            let purpose =
                Change { answers: feedback.keys(), asker: feedback.askers(), ..Change::default() };
            Round {
                id,
                goal: feedback.goal(&session.repo).await?,
                start: tips.head,
                origin: tips.fork,
                purpose,
            }
        };
        round.purpose.is_strangers = is_strangers;
        Ok(Step::Working(session.start_round(client, &pull, round, &thread.rounds).await?.into()))
    }

    fn is_settling(&mut self, feedback: &Feedback) -> bool {
        let keys = feedback.keys();
        let since = self
            .burst
            .take()
            .filter(|(known, _)| *known == keys)
            .map_or_else(Instant::now, |it| it.1);
        self.burst = Some((keys, since));
        self.quiet.is_some_and(|quiet| since.elapsed() < quiet)
    }
}

/// Once a round has ended, pushes its work and replies on the pull request.
async fn conclude(
    session: &Session,
    client: &Client,
    route: &Route,
    thread: &Thread,
    run: Run,
) -> Result<Step> {
    if !run.status.has_ended() {
        // Except on a server, report only a pause at a limit: the person who paused a run knows of it already.
        if run.pause.as_ref().is_some_and(|it| it.limit().is_some())
            || run.status == RunStatus::Paused && session.listed.is_some()
        {
            session.say_once(thread, format!("paused-{}", run.id), &reply::paused(&run)).await?;
        }
        return Ok(Step::Working(run.into()));
    }
    let purpose = reply::line(run.goal.as_deref().unwrap_or_default());
    let has_succeeded = run.status == RunStatus::Succeeded;
    // Push a conflict resolution only if it succeeded: half of one is worse than none.
    let has_work =
        if run.change.conflicts.is_empty() { run.head != run.base } else { has_succeeded };
    let published = match has_work {
        true => Some(route.publish(client, &session.repository, &run, None, session.care).await),
        false => None,
    };
    let mut note = reply::note(&run);
    let (outcome, is_mended) = match published {
        None => (
            "Nothing was changed.".to_owned(),
            has_succeeded && !Feedback::has_failures(&note.answers),
        ),
        Some(Ok(_)) => (
            if has_succeeded { "The change is pushed." } else { "A part of it is pushed." }
                .to_owned(),
            has_succeeded,
        ),
        Some(Err(Unpublished::Refused(Refusal::Conflict(_)))) => {
            note.answers.clear();
            (
                "The branch has moved, and the work conflicts with it, so withy will try again."
                    .to_owned(),
                true,
            )
        }
        Some(Err(Unpublished::Refused(refusal))) => (reply::refused(&run, &refusal), false),
        Some(Err(Unpublished::Failed(error))) => return Err(error),
    };
    let text = reply::of_run(
        &run,
        &format!(
            "Round {} of {}. {purpose}. {outcome}",
            thread.rounds.len() + 1,
            session.max_rounds
        ),
    );
    session.repo.comment(thread.number, &note.after(&text)).await?;
    Ok(Step::Answered { text, is_mended })
}

async fn tips(session: &Session, route: &Route, pull: &Pull) -> Result<Tips> {
    let git = &session.repository.git;
    let gone = |branch: &str| Error::new(format!("the branch `{branch}` is gone from its remote"));
    let head = git
        .fetch_branch(&route.head, &pull.head.branch)
        .await?
        .ok_or_else(|| gone(&pull.head.branch))?;
    let base = git
        .fetch_branch(&route.base, &pull.base.branch)
        .await?
        .ok_or_else(|| gone(&pull.base.branch))?;
    let apart = || {
        Error::new("this clone has no common ancestor of the pull request and its base")
            .hint("fetch all of its history: git fetch --unshallow")
    };
    Ok(Tips { fork: git.merge_base(&head, &base).await?.ok_or_else(apart)?, head, base })
}

fn limit_reached(session: &Session, thread: &Thread) -> Result<Option<String>> {
    if thread.rounds.len() >= session.max_rounds as usize {
        return Ok(Some(format!(
            "this pull request has reached its limit of {}",
            words::count(thread.rounds.len(), "round")
        )));
    }
    let (own, default) = session.budget_left(&thread.rounds)?;
    let is_spent = |it: Budget| it.max_tokens == Some(0) || it.max_usd == Some(0.0);
    Ok((is_spent(own) || is_spent(default))
        .then(|| "the rounds of this pull request have spent their budget".to_owned()))
}
