//! The agent's to-do list. The loop keeps it, and the live view shows it.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_run::transcript::{Todo, TodoStatus};

use crate::{
    Outcome,
    error::ToolError,
    tools::{Context, Tool},
};

/// The list is never summarised away, so it must stay small.
const MAX_ITEMS: usize = 50;
const MAX_CHARS: usize = 4_000;

#[derive(Deserialize, JsonSchema)]
pub(super) struct TodoWrite {
    /// The whole list, which replaces the last.
    todos: Vec<Todo>,
}

impl Tool for TodoWrite {
    const DESCRIPTION: &str = "Keep a to-do list for a task of many steps. The user sees it, and it stays with you when old turns are summarised.";

    async fn run(self, _: Context) -> Result<Outcome, ToolError> {
        let todos = &self.todos;
        let count = self.todos.len();
        if count > MAX_ITEMS
            || todos.iter().map(|it| it.content.chars().count()).sum::<usize>() > MAX_CHARS
        {
            return Err(ToolError::Advice(format!(
                "The list may have {MAX_ITEMS} items, and {MAX_CHARS} characters in all. Shorten it."
            )));
        }
        let done = todos.iter().filter(|it| it.status == TodoStatus::Completed).count();
        Ok(Outcome {
            todos: Some(self.todos),
            ..Outcome::success(format!("Noted: {done} of {count} done."))
        })
    }
}
