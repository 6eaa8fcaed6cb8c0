//! Starts a round of work on the current tip of a pull request's branch.

use std::path::PathBuf;

use withy_checkout::Trust;
use withy_checkout::launch::Request;
use withy_forge::Pull;
use withy_forge::marks::Spent;
use withy_git::ObjectId;
use withy_run::{Approver, Budget, Change, EarlierRun, Planning, words};

use super::description::closed_issue;
use super::publish::address;
use super::session::Session;
use super::ticket;
use crate::client::Client;
use crate::error::Result;
use crate::start;
use crate::view::Run;

/// A pull request's commits, as git has them.
pub struct Tips {
    pub head: ObjectId,
    pub base: ObjectId,
    /// The merge base of `head` and `base`.
    pub fork: ObjectId,
}

pub struct Round {
    pub id: String,
    pub goal: String,
    pub start: ObjectId,
    /// The commit on which the change is based, as seen from `start`.
    pub origin: ObjectId,
    /// Only `answers`, `asker`, `conflicts` and `is_strangers` are used.
    pub purpose: Change,
}

impl Session {
    /// A round that resolves conflicts. It starts from a merge of the base branch, with the conflict markers in `tree`.
    pub async fn merge_round(
        &self,
        id: String,
        pull: &Pull,
        tips: &Tips,
        (tree, files): (ObjectId, Vec<PathBuf>),
        key: String,
    ) -> Result<Round> {
        let git = &self.repository.git;
        let base = words::one_line(&pull.base.branch, 100);
        let message = format!("Merge branch '{base}' into {}\n", pull.head.branch);
        let parents = [tips.head.clone(), tips.base.clone()];
        let author = git.identity().await.unwrap_or_default();
        let start = git
            .commit_as(&author, jiff::Timestamp::now().as_second(), &tree, &parents, &message)
            .await?;
        let conflicts =
            Vec::from_iter(files.iter().map(|file| file.to_string_lossy().into_owned()));
        let goal = format!(
            "Resolve the conflicts with {base}\n\n{base} has been merged into the pull request's branch, and your worktree has the \
             result. In a marker, {} is the pull request, and {} is {base}. Keep what both sides meant, leave no marker, and \
             change nothing else. A file with no marker was deleted or moved on one side, or is binary. These conflict:\n{}",
            tips.head,
            tips.base,
            words::quote_within(&words::plain(&conflicts.join("\n")), 10_000)
        );
        let purpose = Change { answers: vec![key], conflicts, ..Change::default() };
        Ok(Round { id, goal, start, origin: tips.base.clone(), purpose })
    }

    pub async fn start_round(
        &self,
        client: &Client,
        pull: &Pull,
        round: Round,
        spent: &[Spent],
    ) -> Result<Run> {
        let Round { id, goal, start, origin, purpose } = round;
        let mut request = self.request(id);
        let mut earlier = EarlierRun {
            run: String::new(),
            report: String::new(),
            origin: origin.to_string(),
            is_origin_dirty: false,
        };
        match self.last_run(client, pull).await? {
            Some(last) => {
                request.inherit(client, &last).await?;
                (earlier.run, earlier.report) = (last.id, last.description);
            }
            None => {
                request.change.goal = Some(match closed_issue(pull) {
                    Some(number) => {
                        ticket::goal(
                            &self.repo,
                            &self.repo.issue(number).await?,
                            &self.repo.comments(number).await?,
                        )
                        .await?
                    }
                    None => format!(
                        "that of pull request {}. {}\n{}",
                        pull.number,
                        ticket::AS_DATA,
                        ticket::quoted(pull.title(), &pull.body)
                    ),
                });
            }
        }
        // On a server, use the default branch's current settings and not the earlier run's.
        request.sources.earlier.take_if(|_| self.listed.is_some());
        let Change { answers, asker, conflicts, is_strangers, .. } = purpose;
        request.change.title.get_or_insert(ticket::title(pull.title()));
        request.change = Change {
            is_strangers,
            answers,
            asker,
            conflicts,
            pull_request: Some(address(pull)),
            ..request.change
        };
        request.start_at(&self.repository.git, &start, &origin).await?;
        request.set_goal(
            &self.repository,
            goal,
            Planning { approver: Approver::Advance, earlier: Some(earlier) },
        )?;
        let mut spec = start::prepare(&self.repository, request).await?;
        let (budget, default_budget) = self.budget_left(spent)?;
        spec.plan.set_budgets(budget, default_budget);
        self.start(client, &spec).await
    }

    /// What earlier rounds have left of the budget, and of the default one. A limit that is used up is zero.
    pub fn budget_left(&self, spent: &[Spent]) -> Result<(Budget, Budget)> {
        let Request { mut sources, .. } = self.flags.request(&self.repository);
        sources.trusted = Trust::sources(Some(&self.repository))?.1.granted;
        let settings = withy_config::load_settings(&sources)?;
        let usd: f64 = spent.iter().map(|it| it.usd).sum();
        let left = |whole: Budget, tokens: fn(&Spent) -> u64| Budget {
            max_tokens: whole
                .max_tokens
                .map(|limit| spent.iter().map(tokens).fold(limit, u64::saturating_sub)),
            max_usd: whole.max_usd.map(|limit| (limit - usd).max(0.0)),
        };
        let (own, mut default) = (
            left(settings.budget, |it| it.tokens),
            left(settings.default_budget, |it| it.unpriced_tokens),
        );
        default.max_usd.take_if(|_| own.max_usd.is_some());
        default.max_tokens.take_if(|_| own.max_tokens.is_some());
        Ok((own, default))
    }

    /// The latest ended run that this clone has for the pull request.
    async fn last_run(&self, client: &Client, pull: &Pull) -> Result<Option<Run>> {
        let (runs, _) = client.runs(&self.repository.id).await?;
        let is_its =
            |run: &&Run| run.status.has_ended() && run.change.pull_request == Some(address(pull));
        match runs.iter().find(is_its) {
            Some(run) => Ok(Some(client.run(None, &run.id).await?)),
            None => Ok(None),
        }
    }
}
