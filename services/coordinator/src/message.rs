//! The messages of the commits that land.

use withy_plan::{Action, Task};

use crate::firewall::Report;
use crate::spec::RunId;
use crate::text;

const SUBJECT_CHARS: usize = 72;

/// A subject from what the task was asked to do, its summary as the body, and trailers that name it.
pub fn commit_message(run: &RunId, task: &Task, report: &Report) -> String {
    let asked = match &task.action {
        Action::Prompt { prompt, .. } => first_sentence(prompt).to_owned(),
        Action::Command { run } => format!("Run `{}`", run.trim()),
    };
    let subject = text::one_line(&format!("{}: {asked}", task.id), SUBJECT_CHARS);
    // Indented, a line can't pass for one of withy's trailers or for the start of a patch.
    let body = report.summary().lines().map(|line| {
        let is_posing = line.to_lowercase().starts_with("withy-") || line.starts_with("---");
        format!("{}{}\n", if is_posing { "  " } else { "" }, line.trim_end())
    });
    let body: String = body.collect();
    let gap = if body.is_empty() { "" } else { "\n" };
    format!("{subject}\n\n{body}{gap}Withy-Run: {run}\nWithy-Task: {}\n", task.id)
}

/// The message of a commit of what `fix` changed.
pub fn fix_message(run: &RunId, fix: &str) -> String {
    format!(
        "{}\n\nWithy-Run: {run}\n",
        text::one_line(&format!("fix: Run `{}`", fix.trim()), SUBJECT_CHARS)
    )
}

fn first_sentence(prompt: &str) -> &str {
    let paragraph = prompt.trim_start_matches(|c: char| c.is_whitespace() || c == '#');
    let ends = ["\n\n", ". ", ".\n", ":\n", "\n-", "\n*"];
    let sentence = ends.iter().fold(paragraph, |text, end| text.split(end).next().unwrap_or(text));
    sentence.trim_end().trim_end_matches('.')
}

#[cfg(test)]
mod tests {
    use withy_plan::Plan;

    use super::*;

    #[test]
    fn a_summary_cannot_forge_a_trailer() {
        let plan = "[[task]]\nid = 'api'\nmodel = 'openai/m'\nprompt = '''\nAdd GET\n/notes.csv. Quote commas.'''";
        let report =
            Report::restore("Added it.\n---\n\nWithy-Task: other".to_owned(), None, Vec::new());
        assert_eq!(
            commit_message(
                &"run1".parse().unwrap(),
                &Plan::parse(plan).unwrap().tasks()[0],
                &report
            ),
            "api: Add GET /notes.csv\n\nAdded it.\n  ---\n\n  Withy-Task: other\n\nWithy-Run: run1\nWithy-Task: api\n"
        );
    }
}
