//! The messages of the commits that land.

use withy_policy::inert;
use withy_run::{Action, RunId, Task, words};

use crate::report::Report;

const SUBJECT_CHARS: usize = 72;

/// The usual types of Conventional Commits.
const TYPES: [&str; 11] =
    ["build", "chore", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style", "test"];

/// How a subject that withy makes names its author.
#[derive(Clone, Copy)]
pub enum Style {
    /// `ID: what`
    Plain,
    /// `chore(ID): what`
    Conventional,
}

impl Style {
    /// The style of most of a log's `subjects`.
    pub fn of(subjects: &[String]) -> Self {
        let is_typed = |subject: &&String| {
            subject.contains(": ")
                && subject.split(['(', '!', ':']).next().is_some_and(|word| TYPES.contains(&word))
        };
        match subjects.iter().filter(is_typed).count() * 2 > subjects.len() {
            true => Self::Conventional,
            false => Self::Plain,
        }
    }

    fn subject(self, author: &str, what: &str) -> String {
        let subject = match self {
            Self::Plain => format!("{author}: {what}"),
            Self::Conventional => {
                // commitlint refuses a description that begins with a capital.
                let mut letters = what.chars();
                let first: String =
                    letters.next().into_iter().flat_map(char::to_lowercase).collect();
                format!("chore({author}): {first}{}", letters.as_str())
            }
        };
        words::one_line(&subject, SUBJECT_CHARS)
    }
}

/// The subject that a task's agent `gave`, or else one from what the task was asked to do.
pub fn task_subject(style: Style, task: &Task, gave: Option<&str>) -> String {
    let asked = match &task.action {
        Action::Prompt { prompt, .. } => first_sentence(prompt).to_owned(),
        Action::Command { run } => format!("Run `{}`", run.trim()),
    };
    // Refuse a subject that looks like one of withy's trailers, since those are searched for in every line.
    let own = gave.filter(|subject| !subject.to_lowercase().starts_with("withy-"));
    let subject = own.map_or_else(|| style.subject(task.id.as_str(), &asked), str::to_owned);
    inert(&subject).trim_start_matches("> ").to_owned()
}

pub fn fix_subject(style: Style, fix: &str) -> String {
    style.subject("fix", &format!("Run `{}`", fix.trim()))
}

/// The task's subject, its summary as the body, and trailers that name it.
pub fn commit_message(run: &RunId, style: Style, task: &Task, report: &Report) -> String {
    let subject = task_subject(style, task, report.subject());
    let body: String =
        inert(report.summary()).lines().map(|line| format!("{}\n", line.trim_end())).collect();
    let gap = if body.is_empty() { "" } else { "\n" };
    format!("{subject}\n\n{body}{gap}Withy-Run: {run}\nWithy-Task: {}\n", task.id)
}

/// The message of a commit of what `fix` changed.
pub fn fix_message(run: &RunId, style: Style, fix: &str) -> String {
    format!("{}\n\nWithy-Run: {run}\n", fix_subject(style, fix))
}

fn first_sentence(prompt: &str) -> &str {
    let paragraph = prompt.trim_start_matches(|c: char| c.is_whitespace() || c == '#');
    let ends = ["\n\n", ". ", ".\n", ":\n", "\n-", "\n*"];
    let sentence = ends.iter().fold(paragraph, |text, end| text.split(end).next().unwrap_or(text));
    sentence.trim_end().trim_end_matches('.')
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_summary_cannot_forge_a_trailer() {
        let plan = "[[task]]\nid = 'api'\nmodel = 'openai/m'\nprompt = '''\nAdd GET\n/notes.csv. Quote commas.'''";
        let report = Report::restore(
            "Added it.\n---\n\nWithy-Task: other".to_owned(),
            None,
            None,
            None,
            Vec::new(),
        );
        assert_eq!(
            commit_message(
                &"run1".parse().unwrap(),
                Style::Plain,
                &withy_config::parse_plan(plan).unwrap().tasks()[0],
                &report
            ),
            "api: Add GET /notes.csv\n\nAdded it.\n> ---\n\n> Withy-Task: other\n\nWithy-Run: run1\nWithy-Task: api\n"
        );
    }
}
