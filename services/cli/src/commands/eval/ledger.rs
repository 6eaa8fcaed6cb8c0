//! What a repository's evals have found out so far, so that nothing is paid for twice.
//!
//! It is an append-only file of JSON lines. A later entry replaces an earlier one of the same kind and key.

use std::collections::HashMap;
use std::fmt::Debug;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};

use serde::{Deserialize, Serialize};
use withy_checkout::Repository;
use withy_run::{Budget, Usage};

use super::cases::Demand;
use crate::error::{Error, Result};

pub struct Ledger {
    file: File,
    demands: HashMap<String, Option<Demand>>,
    runs: HashMap<String, String>,
    scores: HashMap<String, Score>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    pub run: String,
    pub is_solved: bool,
    pub status: String,
    pub usage: Usage,
    pub seconds: f64,
    pub checks: u32,
    pub repairs: u32,
    /// The budget limits that cut the attempt short, if any did: dollars, then tokens.
    pub spent_share: Option<(Option<f64>, Option<u64>)>,
}

impl Score {
    /// Whether the attempt ran out of a budget smaller than `share`, and so might get further now.
    pub fn was_short_of(&self, share: Budget) -> bool {
        self.spent_share.is_some_and(|(usd, tokens)| {
            usd.is_some_and(|had| share.max_usd.is_none_or(|now| now > had))
                || tokens.is_some_and(|had| share.max_tokens.is_none_or(|now| now > had))
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Entry {
    /// `None` marks a commit that is unusable as a case.
    Demand(String, Option<Demand>),
    Run(String, String),
    Score(String, Score),
    Forgotten(String),
}

/// Hashes the settings with withy's version, so that each version's results are measured anew.
pub fn digest(settings: impl Debug) -> String {
    let mut hasher = DefaultHasher::new();
    format!("{} {settings:?}", env!("CARGO_PKG_VERSION")).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

impl Ledger {
    pub fn open(repository: &Repository) -> Result<Self> {
        let folder = repository.home()?.path().join("evals");
        let path = folder.join(format!("{}.jsonl", repository.id));
        let unusable = |error| Error::new(format!("cannot use {}: {error}", path.display()));
        fs::create_dir_all(&folder).map_err(unusable)?;
        let mut file =
            File::options().read(true).append(true).create(true).open(&path).map_err(unusable)?;
        file.try_lock().map_err(|_| {
            Error::new("another eval of this repository is running").hint("wait for it to end")
        })?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(unusable)?;
        let mut ledger =
            Self { file, demands: HashMap::new(), runs: HashMap::new(), scores: HashMap::new() };
        // A crash can leave half a line.
        bytes
            .split(|byte| *byte == b'\n')
            .flat_map(serde_json::from_slice)
            .for_each(|entry| ledger.apply(entry));
        Ok(ledger)
    }

    pub fn demand(&self, key: &str) -> Option<Option<Demand>> {
        self.demands.get(key).cloned()
    }

    pub fn run(&self, key: &str) -> Option<&String> {
        self.runs.get(key)
    }

    pub fn score(&self, key: &str) -> Option<&Score> {
        self.scores.get(key)
    }

    pub fn note_demand(&mut self, key: String, demand: Option<Demand>) -> Result<()> {
        self.add(Entry::Demand(key, demand))
    }

    pub fn note_run(&mut self, key: String, run: String) -> Result<()> {
        self.add(Entry::Run(key, run))
    }

    pub fn note_score(&mut self, key: String, score: Score) -> Result<()> {
        self.add(Entry::Score(key, score))
    }

    pub fn forget(&mut self, key: &str) -> Result<()> {
        self.add(Entry::Forgotten(key.to_owned()))
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        let line = format!("\n{}", serde_json::to_string(&entry).map_err(Error::new)?);
        let written = self.file.write_all(line.as_bytes()).and_then(|()| self.file.sync_data());
        written.map_err(|error| Error::new(error).context("the eval could not be stored"))?;
        self.apply(entry);
        Ok(())
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Demand(key, demand) => drop(self.demands.insert(key, demand)),
            Entry::Run(key, run) => drop(self.runs.insert(key, run)),
            Entry::Score(key, score) => drop(self.scores.insert(key, score)),
            Entry::Forgotten(key) => drop((self.runs.remove(&key), self.scores.remove(&key))),
        }
    }
}
