//! From files and flags to a plan.

mod agents;
mod casting;
mod ceiling;
mod claude;
mod draft;
mod firewall;
mod gateway;
mod hold;
mod keys;
mod layers;
mod mcp;
mod project;
mod scripts;
mod source;
mod staff;
mod syntax;
mod table;
mod tasks;
mod tools;
mod trust;
mod upkeep;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{self, Path, PathBuf};

use withy_policy::Source as Origin;

use self::casting::Casting;
pub use self::claude::claude_settings;
use self::claude::{ClaudeFile, Owner};
pub(crate) use self::draft::read_draft;
use self::keys::Section;
use self::layers::Layers;
use self::mcp::McpFile;
pub(crate) use self::project::Project;
use self::source::Source;
use self::table::{Table, Value};
pub use self::trust::{INCLUDE_LIST, PROJECT_CONFIG, Privilege, is_project_file, privileges};
pub use self::upkeep::{Background, MAX_ROUNDS, ScheduledLoop, load_background};
use crate::error::quote_path;
use crate::skills::Skills;
use crate::{
    Budget, ModelName, Plan, PlanError, Planning, Price, Roles, Settings, crew, plan, text,
};

/// The JSON Schema of a plan file. A config file has the same keys, but for `goal` and `task`.
pub const SCHEMA: &str = include_str!("../../plan.schema.json");
/// How many times the supervisor of a goal may be woken, unless the user says.
pub(crate) const GOAL_REPLANS: u32 = 2;

/// Everything that a plan is made from.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The plan file, unless there is a goal.
    pub plan: PathBuf,
    pub goal: Option<Goal>,
    /// The plan of the run that a goal continues, whose settings stand in for a plan file's.
    pub earlier: Option<Plan>,
    /// What holds where no file or flag says anything.
    pub suggestion: Suggestion,
    /// The project's config file, `ROOT/.withy/config.toml`. It need not exist. Claude Code's settings files are
    /// read from ROOT too.
    pub project: Option<PathBuf>,
    /// The folder that the user typed the command in, from ROOT. The settings files down to it apply too.
    pub folder: PathBuf,
    /// What the user has agreed to, of the project's [`privileges`]. If its config asks for anything else, it is not
    /// trusted, so a file that changes while the user is being asked gains nothing.
    pub trusted: Vec<Privilege>,
    /// The user's config file. It need not exist.
    pub user: Option<PathBuf>,
    /// The user's home folder: what `~` stands for, and where their `.claude/settings.json` is.
    pub home: Option<PathBuf>,
    /// The folder that the user has moved their `.claude` to.
    pub claude_folder: Option<PathBuf>,
    /// The folder of their organisation's `managed-settings.json`. It need not exist.
    pub managed_folder: Option<PathBuf>,
    /// The package registries and mirrors that a `setup` may reach, in the form of `sandbox.hosts`.
    pub package_hosts: Vec<String>,
    /// The ports of those mirrors that are on this machine's loopback.
    pub package_ports: Vec<u16>,
    /// The folders of the checkout that the user's Python imports from, as `PYTHONPATH` lists them.
    pub python_path: Option<String>,
    /// What the command line says.
    pub flags: Flags,
    /// The model for prompts when nothing else names one.
    pub default_model: Option<String>,
    /// Whether the plan is for a team's server. The user's own sandbox, services, providers, hooks and allow
    /// rules are then left out.
    pub is_for_server: bool,
    /// That server's prices, by `PROVIDER/ID`.
    pub server_prices: BTreeMap<String, Price>,
}

/// What the user wants, for the supervisor to plan.
#[derive(Clone, Debug)]
pub struct Goal {
    pub text: String,
    pub planning: Planning,
}

/// Settings that suit a repository, to judge by its files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suggestion {
    pub check: Option<String>,
    pub setup: Option<String>,
    /// In the form of `sandbox.hosts`.
    pub hosts: Vec<String>,
}

/// The settings of the command line, which beat every file.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// The model of every prompt, even one whose task names its own.
    pub model: Option<String>,
    /// The outside agent or the role of the tasks that name none.
    pub agent: Option<String>,
    /// Whether Claude Code and Codex use their own sign-ins.
    pub login: bool,
    /// How many tasks may run at once.
    pub parallel: Option<usize>,
    /// The check. An empty one turns the check off.
    pub check: Option<String>,
    /// Limits that replace those of the run's budget.
    pub budget: Budget,
    /// Whether to turn the sandbox off.
    pub no_sandbox: bool,
    /// Whether requests wait for an answer even if nobody is attached.
    pub wait_for_approvals: bool,
}

/// Reads a plan file or takes a goal, with the config files under it and the flags over it.
pub fn load(sources: &Sources) -> Result<Plan, PlanError> {
    if let Some(goal) = &sources.goal {
        let mut layers = read_configs(sources)?;
        sources.earlier.iter().try_for_each(|earlier| layers.inherit(earlier))?;
        return assemble(Some(crew::goal(&goal.text)?), &[], layers, sources);
    }
    let plan = Source::read(&sources.plan, None)?;
    let layers = read_configs(sources)?;
    syntax::parse(&plan, Section::Plan, |table| read_plan(table, layers, sources))
}

/// Reads the config and settings files alone, ignoring `sources.plan`.
pub fn load_settings(sources: &Sources) -> Result<Settings, PlanError> {
    let mut layers = read_configs(sources)?;
    layers.apply_flags(&sources.flags)?;
    Ok(layers.into_settings())
}

/// The model or the outside agent of prompts that name none.
pub fn default_model(sources: &Sources) -> Result<Option<ModelName>, PlanError> {
    let mut layers = read_configs(sources)?;
    layers.apply_flags(&sources.flags)?;
    Ok(layers.usual_agent().or_else(|| layers.model(None).map(|model| model.name.clone())))
}

/// Reads every role, and gives each the model that it would have in a run.
pub fn load_roles(sources: &Sources) -> Result<Roles, PlanError> {
    let layers = read_configs(sources)?;
    let (mut casting, mut roles) = (Casting::new(&layers, Roles::default), role_files(sources));
    for file in roles.iter_mut() {
        file.role = casting.resolve(file.clone())?;
    }
    Ok(roles)
}

/// What withy passes over in Claude Code's settings files, `.mcp.json` and skills.
pub fn settings_warnings(sources: &Sources) -> Result<Vec<String>, PlanError> {
    let files = claude::files(sources)?;
    let servers = project_root(sources).map(McpFile::of_project).unwrap_or_default();
    let mut owners = [Owner::Organisation, Owner::Project, Owner::User].into_iter();
    let mode = match owners.find_map(|owner| claude::asking(&files, owner)) {
        Some(file) if read_configs(sources)?.settings.permissions.rules.ask_by_default => Some(
            format!("{}: by its `defaultMode`, every call that no rule allows asks", file.name),
        ),
        _ => None,
    };
    let warnings = files.into_iter().flat_map(|file| file.warnings).chain(mode);
    Ok(warnings.chain(servers.warnings).chain(skills(sources).warnings).collect())
}

/// The user's own config, over the mode of their Claude Code.
fn users_layers(sources: &Sources, claude: &[ClaudeFile]) -> Result<Layers, PlanError> {
    let mut layers = Layers::new(sources)?;
    layers.settings.permissions.rules.ask_by_default =
        claude::asking(claude, Owner::User).is_some();
    if let Some(path) = sources.user.as_deref().filter(|path| is_present(path)) {
        let anchor = path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned()));
        let origin = Origin { name: path.display().to_string(), anchor };
        let config = Source::read(path, None)?;
        syntax::parse(&config, Section::Config, |table| {
            upkeep::check(table, sources.home.as_deref())?;
            layers.apply(table, &origin)
        })?;
        if sources.is_for_server {
            layers.leave_machine();
        }
    }
    Ok(layers)
}

fn read_configs(sources: &Sources) -> Result<Layers, PlanError> {
    let files = claude::files(sources)?;
    let mut layers = users_layers(sources, &files)?;
    let is_trusted = |asked: Vec<Privilege>| asked.iter().all(|it| sources.trusted.contains(it));
    if let Some(path) = sources.project.as_deref().filter(|path| is_present(path)) {
        let origin = trust::project_origin();
        syntax::parse(&Project::read(path)?, Section::Config, |table| {
            if is_trusted(trust::in_config(table, &layers)?) {
                layers.apply(table, &origin)
            } else {
                layers.apply_untrusted(table, &origin)
            }
        })?;
    }
    let McpFile { mut servers, .. } =
        project_root(sources).map(McpFile::of_project).unwrap_or_default();
    if is_trusted(trust::in_mcp_file(&servers)) {
        servers.retain(|name, server| files.iter().all(|file| file.servers.admit(name, server)));
        layers.settings.tools.servers = servers;
    }
    layers.settings.permissions.rules.ask_by_default |= claude::asking(&files, Owner::Project)
        .is_some()
        || claude::asking(&files, Owner::Organisation).is_some();
    let bars_allowing = files.iter().any(|file| file.bars_allow_rules);
    let bars_hooks = files.iter().any(|file| file.bars_hooks);
    for file in files {
        let (is_projects, is_managed) =
            (file.owner == Owner::Project, file.owner == Owner::Organisation);
        if sources.is_for_server && (!is_projects || claude::is_personal(&file.name)) {
            layers.add_rules(layers::for_server(file.narrowing))?;
            continue;
        }
        let is_obeyed = !is_projects || is_trusted(trust::in_claude(&file.name, &file));
        layers.add_rules(file.narrowing)?;
        layers.settings.env.extend(file.env);
        layers.closed.add(file.closed);
        if is_obeyed && (is_managed || !bars_allowing) {
            layers.add_rules(file.allowed)?;
        }
        match is_obeyed {
            _ if bars_hooks && !is_managed => {}
            true => layers.add_hooks(file.hooks)?,
            false => layers.add_untrusted_hooks(file.hooks)?,
        }
    }
    Ok(layers)
}

impl Plan {
    /// Reads a plan alone, with no config files or flags. Its scripts are relative to the working folder.
    pub fn parse(text: &str) -> Result<Self, PlanError> {
        let path = Path::new("plan.toml");
        let plan = Source::new(path, text::decode(path, text.as_bytes())?, None);
        syntax::parse(&plan, Section::Plan, |table| {
            read_plan(table, Layers::default(), &Sources::default())
        })
    }
}

fn read_plan(table: &Table<'_>, mut layers: Layers, sources: &Sources) -> Result<Plan, PlanError> {
    let entries = table.get("task").map(|tasks| tasks.tables()).transpose()?.unwrap_or_default();
    plan::task_count(entries.len()).map_err(|error| error.about(&quote_path(table.file())))?;
    let goal = table.get("goal").map(|goal| goal.text(|text| Ok(text.to_owned()))).transpose()?;
    let name = table.file().file_name().unwrap_or_default().display().to_string();
    layers.apply(table, &Origin { name, anchor: None })?;
    assemble(goal, &entries, layers, sources)
}

fn assemble(
    goal: Option<String>,
    entries: &[Value<'_>],
    mut layers: Layers,
    sources: &Sources,
) -> Result<Plan, PlanError> {
    layers.apply_flags(&sources.flags)?;
    layers.closed.check(&layers.settings)?;
    refuse_unconfined_hooks(&layers.settings)?;
    layers.add_package_sources(sources)?;
    layers.add_skills(skills(sources).found.into_values().collect())?;
    let planning = sources.goal.as_ref().map(|goal| goal.planning.clone());
    let replans = layers.staff.replans.unwrap_or(if planning.is_some() { GOAL_REPLANS } else { 0 });
    let mut casting = Casting::new(&layers, || role_files(sources));
    let tasks: Vec<_> =
        entries.iter().map(|entry| tasks::read(entry, &mut casting)).collect::<Result<_, _>>()?;
    let crew = casting.crew(&tasks, replans)?;
    let (roles, scripts) = casting.finish();
    let settings = Settings { supervisor: crew, ..layers.into_settings() };
    let mut plan =
        Plan::new(goal, tasks, settings, scripts).map_err(|fault| tasks::locate(fault, entries))?;
    (plan.roles, plan.planning) = (roles, planning);
    plan.priced()
}

/// Such a hook would run as the user, and going on without it would drop a guard.
fn refuse_unconfined_hooks(settings: &Settings) -> Result<(), PlanError> {
    match settings.hooks.iter().find(|hook| hook.is_untrusted && settings.sandbox.is_off) {
        Some(hook) => Err(PlanError::new(
            format!(
                "the hooks in {} are not trusted, so they run only in the sandbox, which is off",
                hook.source
            ),
            "read them, then agree with --trust; or leave the sandbox on",
        )),
        None => Ok(()),
    }
}

fn role_files(sources: &Sources) -> Roles {
    Roles::read(project_root(sources), sources)
}

fn skills(sources: &Sources) -> Skills {
    Skills::read(project_root(sources), sources.home.as_deref().filter(|_| !sources.is_for_server))
}

fn project_root(sources: &Sources) -> Option<&Path> {
    sources.project.as_deref().filter(|path| path.ends_with(PROJECT_CONFIG))?.ancestors().nth(2)
}

/// A file that may be there but cannot be seen counts as present, so that reading it reports why.
fn is_present(path: &Path) -> bool {
    !path
        .metadata()
        .is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}
