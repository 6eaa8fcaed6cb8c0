//! Takes an issue from its label or its mention to a pull request, a step at a time.

use jiff::{SignedDuration, Timestamp};
use withy_forge::marks::Note;
use withy_forge::{Issue, User};
use withy_run::{Approver, Change, Planning};

use super::publish::{Published, Unpublished};
use super::session::{Session, Thread};
use super::{reply, ticket};
use crate::client::Client;
use crate::error::Result;
use crate::start;
use crate::view::{Run, RunStatus};

/// A forge updates an issue's timestamp a moment after the label or comment that changed it.
const SLACK: SignedDuration = SignedDuration::from_secs(2);

const CHANGED: &str = "No run was started: this issue may have changed since it was given to withy, and its author \
    has no write access to the repository. Read it again, then add the label again or mention withy.";

/// A request for withy to work: a label or a mention from someone with write access.
pub struct Order {
    key: String,
    by: User,
    time: Timestamp,
}

/// Takes the issue's next step. Returns its run if that has not ended.
pub async fn step(session: &Session, client: &Client, number: u64) -> Result<Option<Run>> {
    let thread = session.thread(number).await?;
    let run = match session.next_run(client, &thread).await? {
        (_, Some(run)) => run,
        (id, None) => match begin(session, client, &thread, id).await? {
            Some(run) => run,
            None => return Ok(None),
        },
    };
    match run.status {
        RunStatus::Running => {
            session
                .say_once(
                    &thread,
                    format!("started-{}", run.id),
                    &format!("Run `{}` is working on this.", run.id),
                )
                .await?
        }
        RunStatus::Paused => {
            session.say_once(&thread, format!("paused-{}", run.id), &reply::paused(&run)).await?
        }
        _ => return conclude(session, client, number, &run).await.map(|()| None),
    }
    Ok(Some(run))
}

/// All orders, answered or not, oldest first.
pub async fn orders(session: &Session, issue: &Issue, thread: &Thread) -> Result<Vec<Order>> {
    let label = &session.repo.forge.settings.label;
    let mut said = Vec::new();
    if session.is_addressed(&issue.body).await? {
        said.push(Order {
            key: "text".to_owned(),
            by: issue.user.clone(),
            time: Timestamp::UNIX_EPOCH,
        });
    }
    for event in session.repo.events(issue.number).await? {
        if event.adds_label(label) && issue.has_label(label) {
            said.push(Order {
                key: format!("e{}", event.id),
                by: event.actor,
                time: event.created_at,
            });
        }
    }
    for comment in &thread.comments {
        if session.is_addressed(&comment.body).await? {
            said.push(Order {
                key: comment.key.clone(),
                by: comment.author.clone(),
                time: comment.created,
            });
        }
    }
    let mut orders = Vec::new();
    for order in said {
        if session.takes_orders_from(&order.by).await? {
            orders.push(order);
        }
    }
    orders.sort_by_key(|it| it.time);
    Ok(orders)
}

/// The open pull request that an earlier order has led to.
async fn open_pull(session: &Session, client: &Client, thread: &Thread) -> Result<Option<u64>> {
    for round in 0..thread.rounds.len() {
        let (_, run) = session.run_of(client, thread.number, round).await?;
        if let Some(pull) = run.and_then(|it| it.change.pull_request)
            && session.repo.pull(pull.number).await?.is_open()
        {
            return Ok(Some(pull.number));
        }
    }
    Ok(None)
}

async fn begin(
    session: &Session,
    client: &Client,
    thread: &Thread,
    id: String,
) -> Result<Option<Run>> {
    let Session { repository, repo, .. } = session;
    let issue = repo.issue(thread.number).await?;
    let mut orders = orders(session, &issue, thread).await?;
    orders.retain(|order| !thread.has_answered(&order.key));
    let Some((asker, time)) = orders.last().map(|order| (order.by.login.clone(), order.time))
    else {
        return Ok(None);
    };
    let answers = orders.into_iter().map(|order| order.key).collect();
    let refusal = match open_pull(session, client, thread).await? {
        Some(number) => Some(format!(
            "No run was started, since #{number} is already open for this issue. Mention withy there."
        )),
        None if repo.may_write(&issue.user).await? => None,
        None => repo.may_be_edited(&issue, time + SLACK).await?.then(|| CHANGED.to_owned()),
    };
    if let Some(text) = refusal {
        repo.comment(issue.number, &Note { answers, round: None }.after(&text)).await?;
        return Ok(None);
    }
    let mut request = session.request(id);
    request.change = Change { asker: Some(asker), answers, ..ticket::change(&issue) };
    let goal = ticket::goal(repo, &issue, &thread.comments).await?;
    request.set_goal(repository, goal, Planning { approver: Approver::Advance, earlier: None })?;
    let run = session.start(client, &start::prepare(repository, request).await?).await?;
    tracing::info!(
        repository = repo.path,
        issue = issue.number,
        run = run.id,
        asker = run.change.asker,
        "a run began"
    );
    Ok(Some(run))
}

async fn conclude(session: &Session, client: &Client, number: u64, run: &Run) -> Result<()> {
    let route = session.route(session.repo.clone(), None).await?;
    let outcome = match route.publish(client, &session.repository, run, None, session.care).await {
        Ok(Published::Opened(pull) | Published::Updated(pull) | Published::UpToDate(pull)) => {
            format!("The change is in #{}.", pull.number)
        }
        Ok(_) => "Nothing was changed.".to_owned(),
        Err(Unpublished::Refused(refusal)) => reply::refused(run, &refusal),
        Err(Unpublished::Failed(error)) => return Err(error),
    };
    Ok(session.repo.comment(number, &reply::note(run).after(&reply::of_run(run, &outcome))).await?)
}
