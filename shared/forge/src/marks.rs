//! The hidden markers in withy's own comments and descriptions. They hold all the state that following needs, so a process that
//! starts with none, as in CI, answers nothing twice.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::pulls::Proposal;

const NOTE: &str = "<!-- withy ";
const BEGIN: &str = "<!-- withy:begin ";
const END: &str = "\n<!-- withy:end -->";
const CLOSE: &str = " -->";

/// The last line of one of withy's comments.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    /// The keys of what the comment answers.
    pub answers: Vec<String>,
    /// Set if the comment ends a round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub round: Option<Spent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spent {
    pub usd: f64,
    pub tokens: u64,
    pub unpriced_tokens: u64,
}

/// A record of what withy last wrote in a pull request, used to detect people's edits.
#[derive(Serialize, Deserialize)]
struct Stamp {
    run: String,
    title: String,
    body: String,
    is_draft: bool,
}

/// The part of a description that withy wrote, and what people have put around it.
pub struct Description<'a> {
    before: &'a str,
    stamp: Stamp,
    own: &'a str,
    after: &'a str,
}

impl Note {
    pub fn of(comment: &str) -> Option<Self> {
        let line = comment.trim_end().lines().last()?;
        serde_json::from_str(line.strip_prefix(NOTE)?.strip_suffix(CLOSE)?).ok()
    }

    pub fn after(&self, text: &str) -> String {
        format!("{text}\n\n{NOTE}{}{CLOSE}", serde_json::to_string(self).expect("it is plain data"))
    }
}

impl<'a> Description<'a> {
    pub fn of(body: &'a str) -> Option<Self> {
        let (before, rest) = body.split_once(BEGIN)?;
        let (stamp, rest) = rest.split_once(CLOSE)?;
        let (own, after) = rest.split_once(END)?;
        Some(Self { before, stamp: serde_json::from_str(stamp).ok()?, own, after })
    }

    /// The id of the run that it describes.
    pub fn run(&self) -> &str {
        &self.stamp.run
    }

    pub fn text(&self) -> &str {
        self.own
    }

    pub fn is_edited(&self) -> bool {
        key(self.own) != self.stamp.body
    }

    /// Returns `wanted`, but keeps each part of `now` that people have edited.
    pub fn updated(&self, now: &Proposal, run: &str, wanted: &Proposal) -> Proposal {
        let title = if key(&now.title) == self.stamp.title { &wanted.title } else { &now.title };
        let is_draft =
            if now.is_draft == self.stamp.is_draft { wanted.is_draft } else { now.is_draft };
        let (own, body) = match self.is_edited() {
            true => (self.own, self.stamp.body.clone()),
            false => (wanted.body.as_str(), key(&wanted.body)),
        };
        let body = format!("{}{}{}", self.before, block(run, wanted, own, body), self.after);
        Proposal { title: title.clone(), body, is_draft }
    }
}

/// A new pull request's proposal, with its description marked as withy's.
pub fn stamped(run: &str, wanted: &Proposal) -> Proposal {
    Proposal {
        title: wanted.title.clone(),
        body: block(run, wanted, &wanted.body, key(&wanted.body)),
        is_draft: wanted.is_draft,
    }
}

/// A short hash of a text, which ignores a browser's changes to its line ends.
pub fn key(text: &str) -> String {
    hex::encode(&Sha256::digest(text.replace('\r', "").trim())[..6])
}

fn block(run: &str, wanted: &Proposal, own: &str, body: String) -> String {
    let stamp =
        Stamp { run: run.to_owned(), title: key(&wanted.title), body, is_draft: wanted.is_draft };
    let stamp = serde_json::to_string(&stamp).expect("it is plain data");
    format!("{BEGIN}{stamp}{CLOSE}\n\n{}\n{END}", own.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proposal(title: &str, body: &str, is_draft: bool) -> Proposal {
        Proposal { title: title.into(), body: body.into(), is_draft }
    }

    fn update(now: &Proposal) -> Proposal {
        Description::of(&now.body).unwrap().updated(now, "two", &proposal("Two", "Second.", false))
    }

    #[test]
    fn what_people_have_edited_stays_and_the_rest_is_renewed() {
        let first = stamped("one", &proposal("One", "First.", true));
        assert_eq!(update(&first), stamped("two", &proposal("Two", "Second.", false)));

        let around = format!("Above.\n{}\nBelow.", first.body).replace('\n', "\r\n");
        let new = update(&proposal("Mine", &around, true));
        assert_eq!(new.title, "Mine");
        assert!(
            ["Above.", "Second.", "Below."].iter().all(|it| new.body.contains(it))
                && !new.body.contains("First.")
        );

        let inside = update(&proposal("One", &first.body.replace("First.", "Better."), true));
        assert!(update(&inside).body.contains("Better.") && inside.title == "Two");
    }

    #[test]
    fn only_a_comments_last_line_is_its_note() {
        let note = Note { answers: vec!["c1".into()], round: None };
        assert_eq!(Note::of(&format!("{}\r\n", note.after("Done."))), Some(note));
        assert_eq!(Note::of("<!-- withy {} -->\nMore."), None);
        assert_eq!(Note::of("> <!-- withy {} -->"), None);
    }
}
