//! Turns a review's comments into the goal of a feedback round.

use serde::Deserialize;
use withy_run::words;

const QUOTED_CHARS: usize = 200;

#[derive(Deserialize)]
struct Comment {
    file: String,
    line: u64,
    /// Whether the line is numbered as it was before the change.
    old: bool,
    code: String,
    text: String,
}

/// `comments` are JSON, or empty.
pub fn goal(text: &str, comments: &str) -> Result<String, String> {
    let mut comments: Vec<Comment> = match comments {
        "" => Vec::new(),
        _ => serde_json::from_str(comments)
            .map_err(|_| "the comments can't be read: load the page again")?,
    };
    comments.retain(|it| !it.text.trim().is_empty());
    let lead = match (text.trim(), comments.len()) {
        ("", 0) => {
            return Err(
                "there is nothing to send: comment on a line, or write something".to_owned()
            );
        }
        ("", count) => format!("Deal with {} from the review", words::count(count, "comment")),
        (text, _) => text.to_owned(),
    };
    let said = comments.iter().map(|Comment { file, line, old, code, text }| {
        let side = if *old { ", as it was before the change" } else { "" };
        format!(
            "\n\nAt {}:{line}{side}:\n{}\n{}",
            words::one_line(file, 300),
            words::quote(&words::one_line(code, QUOTED_CHARS)),
            text.trim()
        )
    });
    withy_run::plan::goal(&(lead + &String::from_iter(said)))
        .map_err(|error| format!("{}: {}", error.cause(), error.remedy()))
}
