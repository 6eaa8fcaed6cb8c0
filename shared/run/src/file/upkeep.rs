//! Reads what a config says of the work between runs: `[[loop]]`, `notify`, `health_every` and `memory_model`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::tz::TimeZone;

use super::keys::Section;
use super::layers::command;
use super::project::Project;
use super::source::Source;
use super::table::{Table, Value};
use super::trust::Asked;
use super::{Sources, gateway, is_present, project_root, syntax};
use crate::error::quote;
use crate::{Budget, ModelName, PlanError, Schedule, TaskId, crew};

pub const MAX_ROUNDS: u32 = 100;
const LEAST_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Background {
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
    let mut upkeep = Background::default();
    if let Some(path) = sources.user.as_deref().filter(|path| is_present(path)) {
        syntax::parse(&Source::read(path, None)?, Section::Config, |table| {
            upkeep.apply(table, None, sources.home.as_deref())
        })?;
    }
    if let Some(path) = sources.project.as_deref().filter(|path| is_present(path)) {
        syntax::parse(&Project::read(path)?, Section::Config, |table| {
            let is_trusted = |(setting, _, value): &Asked| {
                sources
                    .trusted
                    .iter()
                    .any(|it| it.setting == *setting && Some(&it.value) == value.as_ref())
            };
            match asked(table)?.iter().filter(|(_, _, value)| value.is_some()).all(is_trusted) {
                true => upkeep.apply(table, project_root(sources), None),
                false => Ok(()),
            }
        })?;
    }
    Ok(upkeep)
}

/// What a project's config asks for. Each of these spends the user's money, or runs as them.
pub(super) fn asked(table: &Table<'_>) -> Result<[Asked; 4], PlanError> {
    let mut upkeep = Background::default();
    upkeep.apply(table, Some(Path::new(".")), None)?;
    let loops = table.get("loop").map(|all| all.tables()).transpose()?.unwrap_or_default();
    let loops = loops
        .iter()
        .map(|entry| Ok(entry.table(Section::Loop)?.lines()))
        .collect::<Result<Vec<_>, PlanError>>()?;
    Ok([
        (
            "loop",
            "start these loops on a schedule, and run each `when` as you",
            (!loops.is_empty()).then(|| loops.join("\n\n")),
        ),
        ("notify", "run this as you, or post to it, when something needs you", upkeep.notify),
        (
            "health_every",
            "check withy's health every",
            upkeep.health_every.map(|time| humantime::format_duration(time).to_string()),
        ),
        (
            "memory_model",
            "send the memory's notes, for merging, to",
            upkeep.memory_model.map(|model| model.to_string()),
        ),
    ])
}

/// So that a slip is reported by every command, and not only when a schedule starts.
pub(super) fn check(table: &Table<'_>, home: Option<&Path>) -> Result<(), PlanError> {
    Background::default().apply(table, None, home)
}

impl Background {
    /// `project` is the checkout whose own config `table` is.
    fn apply(
        &mut self,
        table: &Table<'_>,
        project: Option<&Path>,
        home: Option<&Path>,
    ) -> Result<(), PlanError> {
        table.set("notify", &mut self.notify, command)?;
        table.set("health_every", &mut self.health_every, |value| period(value).map(Some))?;
        table.set("memory_model", &mut self.memory_model, |value| {
            value.text(ModelName::typed).map(Some)
        })?;
        for entry in table.get("loop").map(|all| all.tables()).transpose()?.unwrap_or_default() {
            let scheduled = scheduled(&entry.table(Section::Loop)?, project, home)?;
            if self.loops.iter().any(|other| {
                (&other.name, &other.repository) == (&scheduled.name, &scheduled.repository)
            }) {
                return Err(entry.blame(PlanError::new(
                    format!("two loops are named {}", quote(&scheduled.name)),
                    "give each a name of its own",
                )));
            }
            self.loops.push(scheduled);
        }
        Ok(())
    }
}

fn scheduled(
    table: &Table<'_>,
    project: Option<&Path>,
    home: Option<&Path>,
) -> Result<ScheduledLoop, PlanError> {
    let refuse = |cause: &str, remedy: &str| {
        table.blame(PlanError::new(format!("the loop {cause}"), remedy))
    };
    let text = |key| table.get(key).map(|value| value.text(|text| Ok(text.to_owned()))).transpose();
    let shell =
        |key| Ok::<_, PlanError>(table.get(key).as_ref().map(command).transpose()?.flatten());
    let name = table
        .get("name")
        .ok_or_else(|| refuse("has no `name`", "give it one, such as \"nightly\""))?;
    let goal = table
        .get("goal")
        .ok_or_else(|| refuse("has no `goal`", "say what its agents are to do"))?;
    let zone = table.get("timezone").map(|value| value.text(Schedule::zone)).transpose()?;
    let schedule = match (table.get("every"), table.get("cron"), zone) {
        (Some(every), None, None) => Schedule::Every(period(&every)?),
        (Some(_), None, Some(_)) => {
            return Err(refuse("has a `timezone`, which only `cron` needs", "remove it"));
        }
        (None, Some(cron), zone) => {
            cron.text(|text| Schedule::cron(text, zone.unwrap_or_else(TimeZone::system)))?
        }
        _ => {
            return Err(refuse(
                "must have either `every` or `cron`",
                "write `every = \"6h\"`, or `cron = \"30 2 * * *\"`",
            ));
        }
    };
    let in_home = |path: &str| {
        path.strip_prefix("~/").zip(home).map_or(path.into(), |(rest, home)| home.join(rest))
    };
    let repository = match (text("repository")?.as_deref().map(in_home), project) {
        (None, Some(project)) => project.to_owned(),
        (Some(path), None) if path.is_absolute() || path.starts_with("~") => path,
        (Some(_), Some(_)) => {
            return Err(refuse("is a project's, and so can't name a `repository`", "remove it"));
        }
        (_, None) => {
            return Err(refuse(
                "is not a project's, and so needs a `repository`",
                "give the whole path of a checkout",
            ));
        }
    };
    let rounds = |number| u32::try_from(number).ok().filter(|it| (1..=MAX_ROUNDS).contains(it));
    let rounds = |number| {
        rounds(number).ok_or_else(|| {
            PlanError::new(
                format!("a loop can't have {number} rounds"),
                format!("give 1 to {MAX_ROUNDS}"),
            )
        })
    };
    Ok(ScheduledLoop {
        name: name.text(str::parse::<TaskId>)?.to_string(),
        goal: goal.text(crew::goal)?,
        until: shell("until")?,
        when: shell("when")?,
        rounds: table.get("rounds").map(|value| value.integer(rounds)).transpose()?,
        max_time: table.get("max_time").as_ref().map(period).transpose()?,
        budget: gateway::budget_in(table)?,
        check: text("check")?,
        model: text("model")?,
        base: text("base")?,
        schedule,
        repository,
    })
}

fn period(value: &Value<'_>) -> Result<Duration, PlanError> {
    value.duration(|time| {
        Some(time)
            .filter(|time| *time >= LEAST_PERIOD)
            .ok_or_else(|| PlanError::new("that is under a second", "give a time such as \"30m\""))
    })
}
