//! One thing that is remembered, and how it fades.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MAX_NOTE_CHARS: usize = 500;
const ID_DIGITS: usize = 8;
/// The cap on a score, so that a note that is no longer used fades in the end.
const MAX_SCORE: f64 = 10.0;

/// A note's standing. The variants are in the order of the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    /// Written or pinned by a person. It never fades.
    #[default]
    Pinned,
    Fact,
    Note,
    /// No agent sees it until a person has kept it.
    Waiting,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub id: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    pub tier: Tier,
    pub topic: String,
    /// The score on the day `used`. It decays from then on.
    pub score: f64,
    pub used: Date,
    /// `RUN/TASK@COMMIT`. Empty if a person wrote it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// The last run that found the note useful.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub user: String,
    /// Whether a person has put it in a topic's file, where it stays.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_filed: bool,
    /// The repository's files that it names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Whether one of `files` no longer exists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_stale: bool,
}

impl Tier {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pinned => "pinned",
            Self::Fact => "fact",
            Self::Note => "note",
            Self::Waiting => "waiting",
        }
    }
}

impl Note {
    pub(crate) fn new(text: &str, tier: Tier, today: Date) -> Self {
        // Defuse comments in the text that could be mistaken for withy's own, which holds the note's tier.
        let text = text
            .trim()
            .replace("<!-- withy", "<! -- withy")
            .replace("<!-- generated", "<! -- generated");
        let id = hex::encode(&Sha256::digest(gist(&text))[..ID_DIGITS / 2]);
        let (topic, source, user, files) = Default::default();
        Self {
            id,
            text,
            tier,
            topic,
            score: 1.0,
            used: today,
            source,
            user,
            files,
            is_filed: false,
            is_stale: false,
        }
        .about("")
    }

    /// With another id, for when its own is taken.
    pub(crate) fn renamed(self) -> Self {
        Self {
            id: Self::new(&format!("{} {}", self.id, self.text), self.tier, self.used).id,
            ..self
        }
    }

    pub(crate) fn about(self, topic: &str) -> Self {
        Self { topic: slug(topic), ..self }
    }

    pub fn score_on(&self, today: Date) -> f64 {
        let half_life = match self.tier {
            Tier::Pinned | Tier::Waiting => return self.score,
            Tier::Fact if !self.is_stale => 90.0,
            Tier::Fact | Tier::Note => 7.0,
        };
        let days = (today.duration_since(self.used).as_hours() / 24).max(0);
        self.score * 0.5_f64.powf(days as f64 / half_life)
    }

    /// Raises the score because `run` found the note useful. Each run counts once, and not the run that wrote the note.
    pub(crate) fn serve(&mut self, run: &str, today: Date) {
        if matches!(self.tier, Tier::Fact | Tier::Note)
            && self.user != run
            && self.source.split('/').next() != Some(run)
        {
            self.set_score(self.score_on(today) + 1.0, today);
            self.user = run.to_owned();
        }
    }

    pub(crate) fn set_score(&mut self, score: f64, today: Date) {
        self.score = (score.min(MAX_SCORE) * 100.0).round() / 100.0;
        self.used = today;
    }

    /// The words of `text` that could be paths in a repository.
    pub fn paths_in(text: &str) -> impl Iterator<Item = &str> {
        let words = text.split(|c: char| c.is_whitespace() || "`'\"()[]{},;:=".contains(c));
        let paths =
            words.map(|word| word.trim_start_matches("./").trim_end_matches(['.', '/', '!', '?']));
        paths.filter(|word| {
            (word.contains(['.', '/']) || word.ends_with("file"))
                && !word.starts_with('/')
                && !word.contains("..")
        })
    }
}

pub fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The text normalised for finding duplicates. Symbols stay, since `-x` and `--x`, or `<` and `>`, mean different things.
pub(crate) fn gist(text: &str) -> String {
    let text = text.to_lowercase().replace('`', "");
    Vec::from_iter(text.trim_end_matches(['.', '!', ' ']).split_whitespace()).join(" ")
}

/// Makes a topic safe to use as a file's name.
pub(crate) fn slug(topic: &str) -> String {
    let words = topic.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug: String = Vec::from_iter(words).join("-").to_lowercase().chars().take(32).collect();
    if slug.is_empty() { "general".to_owned() } else { slug }
}
