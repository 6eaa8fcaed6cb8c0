//! What is stored of a loop, so that any later command can go on with it.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_coordinator::Home;
use withy_run::Budget;

use crate::error::{Error, Result};
use crate::flags::StartFlags;
use crate::view::Usage;

const VERSION: u32 = 1;
const STATE: &str = "loop.json";
/// The seconds that it has run, written as it goes, so that a crash gives it no more time.
pub const CLOCK: &str = "seconds";
pub const PROGRESS: &str = "PROGRESS.md";
/// Rounds in a row.
const MOST_IDLE: usize = 2;

/// What the user asked for.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub goal: String,
    pub until: Option<String>,
    pub max_rounds: u32,
    pub max_time: Option<Duration>,
    pub accepts_plans: bool,
    pub schedule: Option<String>,
    /// Their budget is for the whole loop.
    pub flags: StartFlags,
}

#[derive(Serialize, Deserialize)]
pub struct State {
    version: u32,
    pub id: String,
    pub brief: Brief,
    pub origin: Option<Origin>,
    pub rounds: Vec<Round>,
    /// How `until` last failed.
    pub open: String,
    pub elapsed: Duration,
    pub ending: Option<Ending>,
}

/// The first round's base.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub commit: String,
    pub tree: String,
    /// Whether it is a commit of uncommitted edits.
    pub is_dirty: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Round {
    pub run: String,
    /// Set once the run has ended.
    pub result: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub head: String,
    pub tree: String,
    pub has_succeeded: bool,
    pub is_cancelled: bool,
    pub usage: Usage,
    /// A line for each task.
    pub tried: Vec<String>,
    /// Whether `until` holds on its head, once that is known.
    pub holds: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Success,
    Rounds,
    Budget,
    Time,
    NoProgress,
    Cancelled,
}

/// A loop's folder, which only one process has at a time.
pub struct Record {
    pub folder: PathBuf,
    pub state: State,
    _lock: File,
}

impl Record {
    pub fn begin(home: &Home, id: String, brief: Brief) -> Result<Self> {
        let folder = folder(home, &id);
        let lock = fs::create_dir_all(&folder)
            .and_then(|()| File::open(&folder))
            .and_then(|lock| lock.lock().map(|()| lock));
        let (origin, rounds, open, elapsed, ending) = Default::default();
        let state = State { version: VERSION, id, brief, origin, rounds, open, elapsed, ending };
        Ok(Self { _lock: lock.map_err(|error| failed(&folder, &error))?, folder, state })
    }

    /// Gives nothing if the loop was started on another machine.
    pub fn open(home: &Home, id: &str) -> Result<Option<Self>> {
        let folder = folder(home, id);
        let lock = match File::open(&folder) {
            _ if !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) => return Ok(None),
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            lock => lock.map_err(|error| failed(&folder, &error))?,
        };
        lock.try_lock().map_err(|_| {
            Error::new(format!("loop {id} is still running"))
                .hint("`withy attach` watches its present round")
        })?;
        let read = fs::read(folder.join(STATE))
            .and_then(|text| Ok(serde_json::from_slice::<State>(&text)?));
        let mut state = read.map_err(|error| failed(&folder, &error))?;
        let seconds =
            fs::read_to_string(folder.join(CLOCK)).ok().and_then(|text| text.parse().ok());
        state.elapsed = state.elapsed.max(Duration::from_secs(seconds.unwrap_or(0)));
        if state.version > VERSION {
            return Err(Error::new(format!("a later withy has stored loop {id}")).hint("upgrade"));
        }
        Ok(Some(Self { folder, state, _lock: lock }))
    }

    /// Removes the loops none of whose runs is left, unless they are under way.
    pub fn sweep(home: &Home) {
        for folder in withy_git::folders_in(&folder(home, "")).unwrap_or_default() {
            let record = folder.file_name().and_then(|id| Self::open(home, id.to_str()?).ok()?);
            if record.is_some_and(|it| {
                !it.state.rounds.iter().any(|round| home.runs().join(&round.run).exists())
            }) {
                let _ = fs::remove_dir_all(folder);
            }
        }
    }

    pub fn save(&self) -> Result<()> {
        let state = serde_json::to_string(&self.state).expect("it is plain data");
        let mut files = [(STATE, state), (PROGRESS, self.state.progress())].into_iter();
        let saved = files.try_for_each(|(name, text)| {
            withy_system::durable::replace(&self.folder.join(name), text.as_bytes())
        });
        saved.map_err(|error| failed(&self.folder, &error))
    }
}

impl State {
    pub fn results(&self) -> impl DoubleEndedIterator<Item = &Outcome> {
        self.rounds.iter().flat_map(|round| &round.result)
    }

    pub fn spent(&self) -> Usage {
        self.results().fold(Usage::default(), |sum, result| sum.plus(result.usage))
    }

    /// What the rounds that have ended leave of the budget, or `None` if they have spent it.
    pub fn budget_left(&self) -> Option<Budget> {
        let (Budget { max_tokens, max_usd }, spent) =
            (self.brief.flags.budget.into(), self.spent());
        let max_tokens = max_tokens.map(|limit| limit.saturating_sub(spent.total()));
        let max_usd = max_usd.map(|limit| limit - spent.known());
        (max_tokens != Some(0) && max_usd.is_none_or(|left| left > 0.0))
            .then_some(Budget { max_tokens, max_usd })
    }

    /// What the rounds that have ended leave of the default budget `whole`. Once that is spent, it has no room for a call.
    pub fn default_left(&self, whole: Budget) -> Budget {
        let spent = self.spent();
        Budget {
            max_tokens: whole
                .max_tokens
                .map(|all| all.saturating_sub(spent.unpriced_tokens).max(1)),
            max_usd: whole.max_usd.map(|all| (all - spent.known()).max(f64::EPSILON)),
        }
    }

    /// Why no further round is to begin, now that the goal does not hold.
    pub fn exit(&self) -> Option<Ending> {
        // A round that only undoes another has got nowhere either.
        let mut trees = Vec::from_iter(self.origin.iter().map(|origin| &origin.tree));
        let idle = self.results().fold(0, |idle, result| {
            let is_known = trees.contains(&&result.tree);
            trees.push(&result.tree);
            if is_known { idle + 1 } else { 0 }
        });
        let exits = [
            (self.brief.max_time.is_some_and(|limit| self.elapsed >= limit), Ending::Time),
            (
                self.results().next_back().is_some_and(|result| result.is_cancelled),
                Ending::Cancelled,
            ),
            (idle >= MOST_IDLE, Ending::NoProgress),
            (self.rounds.len() >= self.brief.max_rounds as usize, Ending::Rounds),
            (self.budget_left().is_none(), Ending::Budget),
        ];
        exits.into_iter().find_map(|(is_reached, ending)| is_reached.then_some(ending))
    }

    /// Why it has ended, as a clause.
    pub fn reason(&self, ending: Ending) -> String {
        let goal = self
            .brief
            .until
            .as_ref()
            .map(|until| format!("`{}`", crate::terminal::first_line(until)));
        let rounds = crate::render::words::count(self.rounds.len(), "round");
        let cause = match ending {
            Ending::Success if self.rounds.is_empty() => {
                return format!("{} passes already", goal.unwrap_or_default());
            }
            Ending::Success => {
                return format!(
                    "{} after {rounds}",
                    goal.map_or("every task has landed".to_owned(), |goal| format!(
                        "{goal} passes"
                    ))
                );
            }
            Ending::Rounds => format!("it has had its {rounds}"),
            Ending::Budget => "its budget is spent".to_owned(),
            Ending::Time => "its time is up".to_owned(),
            Ending::NoProgress => format!("{MOST_IDLE} rounds in a row made no progress"),
            Ending::Cancelled => "a round was cancelled".to_owned(),
        };
        goal.iter().fold(cause, |cause, goal| format!("{cause}, and {goal} has not passed"))
    }

    /// The only thing that one round tells the next.
    pub fn progress(&self) -> String {
        let (mut tried, mut results) = (String::new(), String::new());
        for (number, result) in (1..).zip(self.results()) {
            tried += &format!(
                "Round {number}:\n{}",
                String::from_iter(result.tried.iter().map(|line| format!("- {line}\n")))
            );
            let goal = result.holds.map_or("", |holds| {
                if holds {
                    ", and the goal's command passes"
                } else {
                    ", and the goal's command fails"
                }
            });
            results += &format!(
                "- Round {number}: {} landed{goal}.\n",
                if result.has_succeeded { "every task" } else { "not every task" }
            );
        }
        let next = match (self.ending, &self.brief.until) {
            (Some(ending), _) => format!("Nothing: {}.", self.reason(ending)),
            (None, Some(until)) => format!("Make `{until}` pass, without weakening what it tests."),
            (None, None) => "Do what the goal still needs.".to_owned(),
        };
        let sections =
            [("Tried", &tried), ("Result", &results), ("Open", &self.open), ("Next", &next)];
        let sections = sections.map(|(title, text)| {
            format!(
                "\n## {title}\n{}\n",
                Some(text.trim_end()).filter(|it| !it.is_empty()).unwrap_or("Nothing.")
            )
        });
        format!("# Progress\n{}", sections.concat())
    }
}

fn folder(home: &Home, id: &str) -> PathBuf {
    home.path().join("loops").join(id)
}

fn failed(folder: &std::path::Path, error: &io::Error) -> Error {
    Error::new(format!("cannot use {}: {error}", folder.display()))
        .hint("check its permissions, and that the disk has room")
}
