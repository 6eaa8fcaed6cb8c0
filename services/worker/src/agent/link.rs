//! The job's side of its agent.

use std::path::PathBuf;

use withy_agent::{Link, Report};
use withy_git::GitError;
use withy_run::transcript::{Entry, Instruction, Todo, TodoStatus};

use super::instructions::Instructions;
use crate::WorkerError;
use crate::site::Site;

pub struct SiteLink<'s, 'a> {
    pub site: &'s mut Site<'a>,
    pub instructions: Instructions,
}

impl Link for SiteLink<'_, '_> {
    type Error = WorkerError;

    async fn store(&mut self, entry: &Entry) -> Result<(), WorkerError> {
        // A reply has been paid for, so it is stored whatever has become of the worktree.
        if !matches!(entry, Entry::Reply(_)) {
            self.site.check_intact()?;
        }
        self.site.stream.store_entry(entry).await?;
        match entry {
            // No first request waits for the history, but the first command does. Helpers run none.
            Entry::Reply(_) if !self.site.job.is_for_helper() => {
                self.site.check_intact()?;
                Ok(self.site.worktree.attach().await?)
            }
            Entry::Reply(_) => self.site.check_intact(),
            // More turns would be paid for in vain. The agent gets the error when the run goes on.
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
            // A build in the background may have pulled a file from under git. Only the last snapshot must succeed.
            Err(WorkerError::Snapshot { cause, .. })
                if !matches!(cause, GitError::Killed { .. }) =>
            {
                Ok(())
            }
            Ok(()) => self.site.confirm_snapshot().await,
            failed => failed,
        }
    }

    fn progress(&mut self, _turn: u32, tool: Option<&str>, todos: &[Todo]) {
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
        self.site.stream.take_notices()
    }

    async fn instructions(&mut self, read: Vec<PathBuf>) -> Vec<Instruction> {
        self.instructions.next(self.site, read).await
    }

    fn reports(&self, turn: u64) -> Option<Vec<Report>> {
        let (answered, reports) = self.site.job.attempt()?.answers.as_ref()?;
        (*answered == turn).then(|| reports.clone())
    }
}
