//! The agent's `Link` to its job: stores its transcript and snapshots, and passes it messages.

use std::path::PathBuf;

use serde_json::Value;
use withy_agent::{Link, Report};
use withy_git::GitError;
use withy_policy::ToolName;
use withy_run::transcript::{Entry, Instruction, Reply, Todo, TodoStatus, ToolCall};

use super::instructions::Instructions;
use super::place::Allowance;
use crate::site::Site;
use crate::{WorkerError, left_out};

pub struct SiteLink<'s, 'a> {
    pub site: &'s mut Site<'a>,
    pub instructions: Instructions,
    /// What the worker has to add to the result of `Integrate`.
    pub notes: Vec<String>,
    /// The worker's own messages for the agent.
    pub notices: Vec<String>,
    pub allowance: Allowance,
    pub is_set_up: bool,
}

impl Link for SiteLink<'_, '_> {
    type Error = WorkerError;

    async fn store(&mut self, entry: &Entry) -> Result<(), WorkerError> {
        // A reply has been paid for, so it is stored even if the worktree is lost.
        if !matches!(entry, Entry::Reply(_)) {
            self.site.check_intact()?;
        }
        self.site.stream.store_entry(entry).await?;
        match entry {
            // Attach the history now: commands need it, but the first request need not wait. Most helpers run no command.
            Entry::Reply(_) if !self.site.job.is_for_helper() => {
                self.site.check_intact()?;
                Ok(self.site.worktree.attach().await?)
            }
            Entry::Reply(reply) if let commands @ [_, ..] = &self.commands(reply)[..] => {
                self.site.worktree.attach().await?;
                let only_reads =
                    commands.iter().all(|it| withy_policy::only_reads(it, &self.site.places));
                if !only_reads
                    && !std::mem::replace(&mut self.is_set_up, true)
                    && let Some(red) = self.site.set_up().await?
                {
                    self.notices
                        .push(format!("Your worktree may be incomplete, as {}.", red.failure));
                }
                Ok(())
            }
            Entry::Reply(_) => self.site.check_intact(),
            // Stop if a tool ran out of room, as more turns would be wasted. The agent sees the error when the run resumes.
            Entry::Results { results, .. } => {
                let errors: Vec<_> =
                    results.iter().filter(|it| it.is_error).map(|it| it.output.as_str()).collect();
                let starved =
                    withy_git::starved(&errors.join("\n"), self.site.worktree.root()).await;
                starved.map_or(Ok(()), |line| Err(WorkerError::NoRoom(line)))
            }
            _ => Ok(()),
        }
    }

    async fn snapshot(&mut self) -> Result<(), WorkerError> {
        match self.site.snapshot().await {
            // A background build may have removed a file while git read it. Only the last snapshot must succeed.
            Err(WorkerError::Snapshot { cause, .. })
                if !matches!(cause, GitError::Killed { .. }) =>
            {
                Ok(())
            }
            Ok(()) => self.site.confirm_snapshot().await,
            failed => failed,
        }
    }

    fn progress(&mut self, turn: u32, tool: Option<&str>, todos: &[Todo]) {
        self.allowance.turns_used = turn;
        let doing = tool.unwrap_or("thinking");
        let with = |status| todos.iter().filter(move |todo| todo.status == status);
        let done = with(TodoStatus::Completed).count();
        let next = with(TodoStatus::InProgress).chain(with(TodoStatus::Pending)).next();
        self.site.stream.show(&match next {
            Some(next) => format!("{doing} · {done}/{} done · {}", todos.len(), next.content),
            None => doing.to_owned(),
        });
    }

    fn user_messages(&self) -> Vec<String> {
        self.site.stream.user_messages()
    }

    fn notices(&mut self) -> Vec<String> {
        self.notices
            .drain(..)
            .chain(self.site.stream.take_notices())
            .chain(self.allowance.warnings())
            .collect()
    }

    fn is_suspended(&self) -> bool {
        self.site.job.attempt().is_some_and(|attempt| attempt.is_suspended)
    }

    async fn instructions(&mut self, read: Vec<PathBuf>) -> Vec<Instruction> {
        self.instructions.next(self.site, read).await
    }

    fn reports(&self, turn: u64, is_for_work: bool) -> Option<Vec<Report>> {
        // Refuse to merge if some files can't be stored: the next worktree would lack them.
        if is_for_work && let Some(red) = left_out::unstored(self.site) {
            return Some(vec![Err(format!(
                "Nothing was merged, as your worktree can't be stored whole: {}\n{}",
                red.failure, red.output
            ))]);
        }
        let (answered, reports) = self.site.job.attempt()?.answers.as_ref()?;
        let notes = if is_for_work { &self.notes[..] } else { &[] };
        let complete =
            |report: &Report| report.clone().map(|text| [&[text], notes].concat().join("\n\n"));
        (*answered == turn).then(|| reports.iter().map(complete).collect())
    }
}

impl SiteLink<'_, '_> {
    fn commands(&self, reply: &Reply) -> Vec<String> {
        let has_tool = self.site.job.attempt().is_some_and(|attempt| attempt.duty.runs_commands());
        let calls = reply
            .calls()
            .map(ToolCall::resolved)
            .filter(|it| has_tool && it.name == ToolName::Bash.as_str());
        let command = |call: ToolCall| {
            Some(
                serde_json::from_str::<Value>(&call.arguments).ok()?["command"]
                    .as_str()?
                    .to_owned(),
            )
        };
        calls.filter_map(command).collect()
    }
}
