//! The message of a merge commit or a squash.

use withy_client::clean::first_line;
use withy_client::view::{Run, TaskStatus};
use withy_git::apply::Method;
use withy_policy::inert;
use withy_run::proof::LastReview;

const SUBJECT_CHARS: usize = 72;
const GOAL_CHARS: usize = 2000;
const ITEM_CHARS: usize = 200;

/// The message that the user typed, or else the last reviewer's, or else the goal and a line for each merged task. The run's
/// trailer is appended.
pub fn of_commit(run: &Run, method: Method, typed: Option<&str>) -> String {
    let words = typed.map_or_else(|| describe(run, method), str::to_owned);
    format!("{}\n\nWithy-Run: {}\n", words.trim_end(), run.id)
}

fn describe(run: &Run, method: Method) -> String {
    if let Some(LastReview { title: Some(title), description, .. }) = &run.proof.review
        && method == Method::Squash
    {
        return format!(
            "{}\n\n{}",
            inert(&one_line(title)),
            inert(description.as_deref().unwrap_or_default())
        );
    }
    let merged = run.tasks.iter().filter(|task| task.status == TaskStatus::Merged);
    let ids: Vec<_> = merged.clone().map(|task| task.id.as_str()).collect();
    let goal = run.goal.as_deref().map(one_line).filter(|goal| !goal.is_empty());
    let subject = match (method, &goal) {
        (Method::Merge, Some(goal)) => format!("Merge {}: {goal}", run.branch),
        (Method::Merge, None) => format!("Merge {}", run.branch),
        (_, Some(goal)) => goal.clone(),
        (_, None) => format!("Apply the work of {}", ids.join(", ")),
    };
    let mut message = format!("{}\n\n", cut(&subject, SUBJECT_CHARS));
    if let Some(goal) = goal.filter(|_| subject.chars().count() > SUBJECT_CHARS) {
        message += &format!("Goal: {}\n\n", cut(&goal, GOAL_CHARS));
    }
    for task in merged {
        let item = format!("- {}: {}", task.id, inert(&one_line(&first_line(&task.summary))));
        message += &format!("{}\n", cut(item.trim_end_matches([':', ' ']), ITEM_CHARS));
    }
    message
}

/// Joins text into one line, so that none of it can be taken for a trailer.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

fn cut(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit {
        return text.to_owned();
    }
    text.chars().take(limit - "...".len()).chain("...".chars()).collect()
}
