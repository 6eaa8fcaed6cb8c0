//! What an agent is told of the other tasks' work that it has been given.

use withy_run::{TaskStatus, words};

use super::brief::{MAX_TASKS, more};
use crate::machine::{Integration, Run, TaskIndex};

/// The result of `Integrate`.
pub(super) fn account(run: &Run, task: TaskIndex, integration: &Integration) -> String {
    let tasks = &run.tasks;
    let line = |other: &TaskIndex| {
        let what = match tasks[*other].status == TaskStatus::Merged
            || tasks[task].beside.contains(other)
        {
            true => words::list(tasks[*other].files().iter().map(|file| &file.path)),
            false => "left out, as it does not merge with the rest for now".to_owned(),
        };
        format!("{}: {what}", tasks.id(*other))
    };
    let lines =
        integration.with.iter().take(MAX_TASKS).map(line).chain(more(integration.with.len()));
    let lost = words::list(tasks[task].lost_parts.iter().map(|&it| tasks.id(it)));
    let lost = if lost.is_empty() {
        lost
    } else {
        format!("The work of {lost} was given up, and is no longer there. ")
    };
    format!(
        "Your worktree now has the finished work of these tasks, with your changes merged on top. `git status` and \
         `git diff HEAD` show yours alone. Background processes, pictures and ignored files are gone.\n- {}\n\
         {lost}Their files are still theirs. If their work is at fault, keep your own right, and finish with ok set and the fault in your summary.",
        Vec::from_iter(lines).join("\n- ")
    )
}

pub(super) fn for_outside_agent(run: &Run, task: TaskIndex, integration: &Integration) -> String {
    format!(
        "# The other tasks' work\n\n{}\n\nRun the tests on the whole, and mend what is wrong in your own part, if anything. \
         Then call Finish, with a summary of your whole task.",
        account(run, task, integration)
    )
}
