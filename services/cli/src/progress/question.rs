//! Prompts the person at the terminal to answer one request.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::render;
use crate::terminal::{self, Page, Tone, keyboard};
use crate::view::inbox::{Answer, Request};
use crate::view::{Run, Task};

const CHOICES: &str = "Allow it? y: once, a: always in this run, n [reason]: no > ";

/// An open prompt. The run's updates are held back meanwhile, so that nothing is printed over the answer.
pub struct Question {
    pub id: String,
    takes_text: bool,
    latest: Option<Run>,
    changed: BTreeMap<String, Task>,
}

impl Question {
    pub fn ask(request: &Request) -> Self {
        keyboard::discard();
        terminal::note(|page| {
            page.end();
            render::request::render(page, request, Timestamp::now());
            offer_choices(page, request.is_question());
        });
        Self {
            id: request.id.clone(),
            takes_text: request.is_question(),
            latest: None,
            changed: BTreeMap::new(),
        }
    }

    /// The answer, once one has been typed.
    pub fn answer(&self) -> Option<Answer> {
        let line = keyboard::line()?;
        let answer = match line.trim() {
            words if self.takes_text => Answer::to_question(words).ok(),
            choice => parse(choice),
        };
        if answer.is_none() {
            terminal::note(|page| offer_choices(page, self.takes_text));
        }
        answer
    }

    pub fn hold(&mut self, mut update: Run) {
        self.changed.extend(update.tasks.drain(..).map(|task| (task.id.clone(), task)));
        self.latest = Some(update);
    }

    /// All that was held back, as one update.
    pub fn into_update(self) -> Option<Run> {
        Some(Run { tasks: self.changed.into_values().collect(), ..self.latest? })
    }
}

fn offer_choices(page: &mut Page, takes_text: bool) {
    page.put(Tone::Accent, if takes_text { "Your answer > " } else { CHOICES });
}

fn parse(line: &str) -> Option<Answer> {
    let (word, reason) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
    let (is_approved, for_run) = match (word.to_ascii_lowercase().as_str(), reason) {
        ("y" | "yes", "") => (true, false),
        ("a" | "always", "") => (true, true),
        ("n" | "no", _) => (false, false),
        _ => return None,
    };
    Some(Answer { is_approved, for_run, reason: reason.trim().to_owned(), is_to_question: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_yes_approves() {
        for line in ["\n", "a bad idea\n", "yes, but not now\n", "yy\n"] {
            assert_eq!(parse(line), None, "{line}");
        }
        assert!(parse(" Y\n").is_some_and(|answer| answer.is_approved && !answer.for_run));
        let reason = "use make".to_owned();
        assert_eq!(
            parse("no, use make\n"),
            Some(Answer { is_approved: false, for_run: false, reason, is_to_question: false })
        );
    }
}
