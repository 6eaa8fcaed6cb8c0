//! Reads what a config says of the work between runs: `[forges]`, `[[loop]]`, `notify`, `health_every` and `memory_model`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;
use withy_run::error::quote;
use withy_run::{Budget, ModelName, PlanError, Schedule, TaskId, command, plan};

use crate::file::{Project, Source, is_present};
use crate::forges::ForgeSettings;
use crate::keys::{File, Kind, LoopKeys, MAX_ROUNDS, Time};
use crate::sources::Sources;
use crate::trust::{Gate, PROJECT_CONFIG};

const LEAST_PERIOD: Duration = Duration::from_secs(1);

/// What runs between runs.
#[derive(Debug, Default)]
pub struct Background {
    pub forges: BTreeMap<String, ForgeSettings>,
    pub loops: Vec<ScheduledLoop>,
    /// A command, or a webhook's URL.
    pub notify: Option<String>,
    pub health_every: Option<Duration>,
    pub memory_model: Option<ModelName>,
}

/// A `[[loop]]`.
#[derive(Clone, Debug)]
pub struct ScheduledLoop {
    pub name: String,
    /// The checkout that it works on.
    pub repository: PathBuf,
    pub goal: String,
    pub until: Option<String>,
    pub when: Option<String>,
    pub schedule: Schedule,
    pub rounds: Option<u32>,
    pub max_time: Option<Duration>,
    pub budget: Budget,
    pub check: Option<String>,
    pub model: Option<String>,
    pub base: Option<String>,
}

/// Reads the user's config, and then the project's as far as that is trusted.
pub fn load_background(sources: &Sources) -> Result<Background, PlanError> {
    let mut background = Background::default();
    if let Some(path) = sources.user.as_deref().filter(|path| is_present(path)) {
        let config = File::parse(Source::read(path, None)?, Kind::Config)?;
        background.apply(&config, None, sources.home.as_deref())?;
    }
    if let Some(path) = sources.project.as_deref().filter(|path| is_present(path)) {
        let config = File::parse(Project::read(path)?, Kind::Config)?;
        let mut gate = Gate::closed(PROJECT_CONFIG);
        ask(&config, &mut gate)?;
        if sources.trusts(&gate.asked) {
            background.apply(&config, sources.root(), None)?;
        }
    }
    Ok(background)
}

/// Passes a project's background settings through `gate`. Each of them spends the user's money, or runs as the user.
pub fn ask(config: &File, gate: &mut Gate) -> Result<(), PlanError> {
    if gate.is_open() {
        return Ok(());
    }
    let mut own = Background::default();
    own.apply(config, Some(Path::new(".")), None)?;
    if !own.loops.is_empty() {
        let effect = "start these loops on a schedule, and run their `when` commands as you";
        gate.allows("loop", effect, loops_as_written(&config.source.text));
    }
    let effect = "run this command as you, or post to this URL, when something needs you";
    gate.allows_all("notify", effect, own.notify);
    let period = own.health_every.map(humantime::format_duration);
    gate.allows_all("health_every", "check withy's health every", period);
    gate.allows_all("memory_model", "send the memory's notes, for merging, to", own.memory_model);
    gate.allows_all(
        "forges",
        "send your token for a forge, from",
        own.forges.values().map(ForgeSettings::grant),
    );
    Ok(())
}

/// The keys of each loop, with their values as the file spells them.
fn loops_as_written(text: &str) -> String {
    #[derive(Deserialize)]
    struct Loops {
        r#loop: Vec<BTreeMap<String, Spanned<IgnoredAny>>>,
    }
    let line = |(key, value): (&String, &Spanned<_>)| {
        format!("{key} = {}", text.get(value.span()).unwrap_or_default())
    };
    let loops: Loops = toml::from_str(text).expect("the file has been read with these loops");
    let tables = loops.r#loop.iter().map(|keys| Vec::from_iter(keys.iter().map(line)).join("\n"));
    Vec::from_iter(tables).join("\n\n")
}

/// Validates the background settings, so that every command reports a mistake, and not only when a schedule starts.
pub fn check(config: &File, home: Option<&Path>) -> Result<(), PlanError> {
    Background::default().apply(config, None, home)
}

impl Background {
    /// Applies one config file. `project` is its checkout if it is a project's config, and `None` for the user's.
    fn apply(
        &mut self,
        File { source, keys }: &File,
        project: Option<&Path>,
        home: Option<&Path>,
    ) -> Result<(), PlanError> {
        self.notify = source.text(&keys.notify, command::optional)?.unwrap_or(self.notify.take());
        self.health_every = source.key(&keys.health_every, period)?.or(self.health_every);
        self.memory_model =
            source.text(&keys.memory_model, ModelName::typed)?.or(self.memory_model.take());
        for (name, entry) in &keys.forges {
            // No line is shown, since people paste tokens here.
            let about = format!("[forges.{name}] in {}", source.path.display());
            let forge = ForgeSettings::read(entry).map_err(|error| error.about(&about))?;
            self.forges.insert(name.clone(), forge);
        }
        for entry in &keys.loops {
            let new = source.at(entry, |keys| scheduled(source, keys, project, home))?;
            if self.loops.iter().any(|it| it.name == new.name && it.repository == new.repository) {
                let cause = format!("two loops are named {}", quote(&new.name));
                return Err(
                    source.blame(entry, PlanError::new(cause, "give each a name of its own"))
                );
            }
            self.loops.push(new);
        }
        Ok(())
    }
}

fn scheduled(
    source: &Source,
    keys: &LoopKeys,
    project: Option<&Path>,
    home: Option<&Path>,
) -> Result<ScheduledLoop, PlanError> {
    let name = source.text(&keys.name, str::parse::<TaskId>)?;
    let name = name.ok_or_else(|| refuse("has no `name`", "give it one, such as \"nightly\""))?;
    let goal = source.text(&keys.goal, plan::goal)?;
    Ok(ScheduledLoop {
        name: name.to_string(),
        goal: goal.ok_or_else(|| refuse("has no `goal`", "say what its agents are to do"))?,
        schedule: schedule(source, keys)?,
        repository: repository(keys.repository.as_deref(), project, home)?,
        until: source.text(&keys.until, command::optional)?.flatten(),
        when: source.text(&keys.when, command::optional)?.flatten(),
        rounds: source.key(&keys.rounds, rounds)?,
        max_time: source.key(&keys.max_time, period)?,
        budget: keys.budget(source)?,
        check: keys.check.clone(),
        model: keys.model.clone(),
        base: keys.base.clone(),
    })
}

fn schedule(source: &Source, keys: &LoopKeys) -> Result<Schedule, PlanError> {
    match (&keys.every, &keys.cron, source.text(&keys.timezone, zone)?) {
        (Some(every), None, None) => source.at(every, period).map(Schedule::Every),
        (Some(_), None, Some(_)) => {
            Err(refuse("has a `timezone`, which only `cron` needs", "remove it"))
        }
        (None, Some(cron), zone) => {
            source.at(cron, |text| Schedule::cron(text, zone.unwrap_or_else(TimeZone::system)))
        }
        _ => Err(refuse(
            "must have either `every` or `cron`",
            "write `every = \"6h\"`, or `cron = \"30 2 * * *\"`",
        )),
    }
}

fn repository(
    named: Option<&str>,
    project: Option<&Path>,
    home: Option<&Path>,
) -> Result<PathBuf, PlanError> {
    let in_home = |path: &str| {
        path.strip_prefix("~/").zip(home).map_or(path.into(), |(rest, home)| home.join(rest))
    };
    match (named.map(in_home), project) {
        (None, Some(project)) => Ok(project.to_owned()),
        (Some(path), None) if path.is_absolute() || path.starts_with("~") => Ok(path),
        (Some(_), Some(_)) => {
            Err(refuse("is in a project's config, so it can't have a `repository`", "remove it"))
        }
        (_, None) => Err(refuse(
            "is not in a project's config, so it needs a `repository`",
            "give the absolute path of a checkout",
        )),
    }
}

fn refuse(cause: &str, remedy: &str) -> PlanError {
    PlanError::new(format!("the loop {cause}"), remedy)
}

fn rounds(number: &i128) -> Result<u32, PlanError> {
    u32::try_from(*number).ok().filter(|it| (1..=MAX_ROUNDS).contains(it)).ok_or_else(|| {
        PlanError::new(
            format!("a loop can't have {number} rounds"),
            format!("give 1 to {MAX_ROUNDS}"),
        )
    })
}

fn zone(name: &str) -> Result<TimeZone, PlanError> {
    TimeZone::get(name.trim()).map_err(|_| {
        PlanError::new(
            format!("there is no time zone {}", quote(name)),
            "give a name such as \"Europe/Berlin\" or \"UTC\"",
        )
    })
}

fn period(time: &Time) -> Result<Duration, PlanError> {
    Some(time.duration()?).filter(|time| *time >= LEAST_PERIOD).ok_or_else(|| {
        PlanError::new(
            "the duration must be at least one second",
            "give a duration such as \"30m\"",
        )
    })
}
