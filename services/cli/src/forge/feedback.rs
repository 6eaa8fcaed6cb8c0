//! A pull request's unanswered comments and CI failures, and the goal that is built from them.

use std::collections::BTreeSet;

use withy_forge::marks::key;
use withy_forge::text::{up_to_failure, visible, without_hidden};
use withy_forge::{Comment, Failure, Pull, Repo};
use withy_git::ObjectId;
use withy_run::words;

use super::session::{Session, Thread};
use super::ticket::{self, AS_DATA};
use crate::error::Result;

/// These limits keep the feedback and its framing text within a goal's size. The rest waits for the next round.
const TEXT_CHARS: usize = 13_000;
const MAX_COMMENTS: usize = 30;
const MAX_FAILURES: usize = 5;
const OF_FAILURE: &str = "ci-";

#[derive(Default)]
pub struct Feedback {
    pub comments: Vec<Comment>,
    pub failures: Vec<Failure>,
    /// The commit that has the failures.
    commit: String,
}

impl Feedback {
    pub async fn read(session: &Session, pull: &Pull, thread: &mut Thread) -> Result<Self> {
        let repo = &session.repo;
        let mut comments = Vec::new();
        for comment in
            std::mem::take(&mut thread.comments).into_iter().chain(repo.reviews(pull.number).await?)
        {
            if !thread.has_answered(&comment.key)
                && !visible(&comment.body).is_empty()
                && (comment.is_review || session.is_addressed(&comment.body).await?)
                && session.takes_orders_from(&comment.author).await?
            {
                comments.push(comment);
            }
        }
        if comments.iter().any(|it| it.place.is_some()) {
            let resolved = repo.resolved(pull.number).await?;
            comments.retain(|it| !resolved.contains(&it.key));
        }
        comments.sort_by_key(|it| it.created);
        comments.truncate(MAX_COMMENTS);
        let commit = pull.head.sha.clone();
        let mut failures = repo.failures(&commit).await?.0;
        failures.retain(|it| !thread.has_answered(&failure_key(&commit, it)));
        Ok(Self { comments, failures, commit })
    }

    pub fn is_empty(&self) -> bool {
        self.comments.is_empty() && self.failures.is_empty()
    }

    pub fn has_failures(keys: &[String]) -> bool {
        keys.iter().any(|it| it.starts_with(OF_FAILURE))
    }

    pub fn keys(&self) -> Vec<String> {
        let failures = self.failures.iter().map(|it| failure_key(&self.commit, it));
        self.comments.iter().map(|it| it.key.clone()).chain(failures).collect()
    }

    /// Removes and returns the failures that a base has too. For each, the first of `bases` with a verdict on it decides.
    pub async fn take_known(&mut self, repo: &Repo, bases: [&ObjectId; 2]) -> Result<Self> {
        let (mut known, mut judged) = (Vec::new(), BTreeSet::new());
        for base in bases {
            if self.failures.iter().any(|it| !judged.contains(&it.name)) {
                let (failed, ended) = repo.failures(base.as_str()).await?;
                known.extend(self.failures.extract_if(.., |own| {
                    !judged.contains(&own.name) && failed.iter().any(|it| it.name == own.name)
                }));
                judged.extend(ended);
            }
        }
        self.failures.truncate(MAX_FAILURES);
        Ok(Self { comments: Vec::new(), failures: known, commit: self.commit.clone() })
    }

    pub fn askers(&self) -> Option<String> {
        let logins = BTreeSet::from_iter(self.comments.iter().map(|it| &it.author.login));
        (!logins.is_empty()).then(|| words::list(logins))
    }

    pub fn failed(&self) -> String {
        words::list(self.failures.iter().map(|it| without_hidden(&it.name)))
    }

    pub async fn goal(&self, repo: &Repo) -> Result<String> {
        let asked = self.askers().map(|who| {
            format!("do what {who} asked in {}", words::count(self.comments.len(), "comment"))
        });
        let red = (!self.failures.is_empty())
            .then(|| format!("mend what fails in CI: {}", self.failed()));
        let mut parts = vec![
            words::one_line(
                &format!(
                    "On the pull request, {}",
                    Vec::from_iter(asked.into_iter().chain(red)).join(", and ")
                ),
                300,
            ),
            format!("{AS_DATA} If nothing needs to change, plan nothing, and say why."),
        ];
        let share = TEXT_CHARS / (self.comments.len() + 3 * self.failures.len()).max(1);
        let longest = ticket::longest(self.comments.iter(), share * self.comments.len());
        for Comment { author, body, place, .. } in &self.comments {
            let place = match place {
                Some((file, Some(line))) => format!(", at {}:{line}", words::one_line(file, 100)),
                Some((file, None)) => format!(", on {}", words::one_line(file, 100)),
                None => String::new(),
            };
            parts.push(format!(
                "{}{place}:\n{}",
                author.login,
                words::quote_within(&visible(body), longest)
            ));
        }
        for failure in &self.failures {
            let log = repo.log(&self.commit, failure).await?;
            let log = log.map_or("(The forge has no log of it.)".to_owned(), |log| {
                words::end_of(&up_to_failure(&log), 2 * share)
            });
            let said = format!(
                "{}\n{}\n{log}",
                failure.name,
                words::cut(&visible(&failure.summary), share, " … ")
            );
            parts.push(format!(
                "This failed:\n{}",
                words::quote_within(&without_hidden(&said), 3 * share)
            ));
        }
        Ok(parts.join("\n\n"))
    }
}

fn failure_key(commit: &str, failure: &Failure) -> String {
    format!("{OF_FAILURE}{}", key(&format!("{commit} {}", failure.name)))
}
