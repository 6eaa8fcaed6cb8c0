//! From files and flags to a plan.

use std::path::{self, Path};

use withy_policy::Source as Origin;
use withy_run::error::quote_path;
use withy_run::{ModelName, Plan, PlanError, Settings};

use crate::background;
use crate::claude::{self, ClaudeFile, Owner, claude_settings};
use crate::file::{Project, Source, decode, is_present};
use crate::keys::{File, Kind};
use crate::layers::{self, Layers};
use crate::mcp::McpFile;
use crate::plan::{self, Resolver};
use crate::roles::Roles;
use crate::skills::Skills;
use crate::sources::Sources;
use crate::trust::{self, Gate, INCLUDE_LIST, PROJECT_CONFIG, Privilege};

/// Reads a plan file or takes a goal, with the config files under it and the flags over it.
pub fn load(sources: &Sources) -> Result<Plan, PlanError> {
    if let Some(goal) = &sources.goal {
        let text = withy_run::plan::goal(&goal.text)?;
        let mut layers = read_configs(sources)?;
        sources.earlier.iter().try_for_each(|earlier| layers.inherit(earlier))?;
        if !sources.plan.as_os_str().is_empty() {
            let file = File::parse(Source::read(&sources.plan, None)?, Kind::Plan)?;
            if !file.keys.task.is_empty() {
                return Ok(read_plan(&file, layers, &Sources { goal: None, ..sources.clone() })?
                    .with_goal(text));
            }
            apply_plan(&file, &mut layers)?;
        }
        return plan::assemble(Some(text), None, layers, sources);
    }
    let plan = Source::read(&sources.plan, None)?;
    let layers = read_configs(sources)?;
    read_plan(&File::parse(plan, Kind::Plan)?, layers, sources)
}

/// Reads a plan alone, with no config files or flags. Its scripts are relative to the working folder.
pub fn parse_plan(text: &str) -> Result<Plan, PlanError> {
    let path = Path::new("plan.toml");
    let plan = Source::new(path, decode(path, text.as_bytes())?, None);
    read_plan(&File::parse(plan, Kind::Plan)?, Layers::default(), &Sources::default())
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
    let mut resolver = Resolver::new(&layers, Roles::default);
    let mut roles = Roles::read(sources);
    for file in roles.iter_mut() {
        file.role = resolver.resolve(file.clone())?;
    }
    Ok(roles)
}

/// Everything that the project needs the user's trust for, in a fixed order.
pub fn privileges(sources: &Sources) -> Result<Vec<Privilege>, PlanError> {
    let Some(root) = sources.root() else { return Ok(Vec::new()) };
    let mut asked = Vec::new();
    let config = root.join(PROJECT_CONFIG);
    if is_present(&config) {
        let mut own = users_layers(sources, &claude::files(sources)?)?;
        asked = apply_untrusted(&mut own, &File::parse(Project::read(&config)?, Kind::Config)?)?;
    }
    for name in claude_settings(&sources.folder) {
        asked.extend(ClaudeFile::of_project(root, &name)?.asked());
    }
    asked.extend(McpFile::of_project(root).asked());
    asked.extend(Roles::read(sources).asked);
    let list = root.join(INCLUDE_LIST);
    if is_present(&list) {
        asked.extend(trust::in_include_list(&Project::read(&list)?.text));
    }
    Ok(asked)
}

/// Warnings about what withy skips in Claude Code's settings files, `.mcp.json` and skills.
pub fn settings_warnings(sources: &Sources) -> Result<Vec<String>, PlanError> {
    let files = claude::files(sources)?;
    let servers = sources.root().map(McpFile::of_project).unwrap_or_default();
    let mut owners = [Owner::Organisation, Owner::Project, Owner::User].into_iter();
    let mode = match owners.find_map(|owner| claude::asking(&files, owner)) {
        Some(file) if read_configs(sources)?.settings.permissions.rules.ask_by_default => {
            Some(format!(
                "{}: because of its `defaultMode`, every call that no rule allows needs approval",
                file.name
            ))
        }
        _ => None,
    };
    let warnings = files.into_iter().flat_map(|file| file.warnings).chain(mode);
    Ok(warnings.chain(servers.warnings).chain(Skills::read(sources).warnings).collect())
}

fn read_plan(file: &File, mut layers: Layers, sources: &Sources) -> Result<Plan, PlanError> {
    let path = &file.source.path;
    withy_run::plan::task_count(file.keys.task.len()).map_err(|it| it.about(&quote_path(path)))?;
    apply_plan(file, &mut layers)?;
    plan::assemble(file.keys.goal.clone(), Some(file), layers, sources)
}

fn apply_plan(file: &File, layers: &mut Layers) -> Result<(), PlanError> {
    let name = file.source.path.file_name().unwrap_or_default().display().to_string();
    layers.apply(file, &Origin { name, anchor: None }, &mut Gate::open())
}

/// The user's own layers: their config, applied over the `defaultMode` of their Claude Code settings.
fn users_layers(sources: &Sources, claude: &[ClaudeFile]) -> Result<Layers, PlanError> {
    let mut layers = Layers::new(sources)?;
    layers.settings.permissions.rules.ask_by_default =
        claude::asking(claude, Owner::User).is_some();
    if let Some(path) = sources.user.as_deref().filter(|path| is_present(path)) {
        let anchor = path::absolute(path).ok().and_then(|path| Some(path.parent()?.to_owned()));
        let origin = Origin { name: path.display().to_string(), anchor };
        let config = File::parse(Source::read(path, None)?, Kind::Config)?;
        background::check(&config, sources.home.as_deref())?;
        layers.apply(&config, &origin, &mut Gate::open())?;
        if sources.is_for_server {
            layers.leave_machine();
        }
    }
    Ok(layers)
}

/// Applies the project's settings that need no trust, and returns the privileges that the rest would need.
fn apply_untrusted(layers: &mut Layers, config: &File) -> Result<Vec<Privilege>, PlanError> {
    let mut gate = Gate::closed(PROJECT_CONFIG);
    layers.apply(config, &project_origin(), &mut gate)?;
    Ok(gate.asked)
}

fn project_origin() -> Origin {
    Origin { name: PROJECT_CONFIG.to_owned(), anchor: None }
}

fn read_configs(sources: &Sources) -> Result<Layers, PlanError> {
    let files = claude::files(sources)?;
    let mut layers = users_layers(sources, &files)?;
    if let Some(path) = sources.project.as_deref().filter(|path| is_present(path)) {
        let config = File::parse(Project::read(path)?, Kind::Config)?;
        let mut narrowed = layers.clone();
        if sources.trusts(&apply_untrusted(&mut narrowed, &config)?) {
            layers.apply(&config, &project_origin(), &mut Gate::open())?;
        } else {
            layers = narrowed;
        }
    }
    let mut mcp = sources.root().map(McpFile::of_project).unwrap_or_default();
    if sources.trusts(&mcp.asked()) {
        mcp.servers.retain(|name, it| files.iter().all(|file| file.servers.admit(name, it)));
        layers.settings.tools.servers = mcp.servers;
    }
    add_claude_files(&mut layers, files, sources)?;
    Ok(layers)
}

fn add_claude_files(
    layers: &mut Layers,
    files: Vec<ClaudeFile>,
    sources: &Sources,
) -> Result<(), PlanError> {
    let asks = |owner| claude::asking(&files, owner).is_some();
    layers.settings.permissions.rules.ask_by_default |=
        asks(Owner::Project) || asks(Owner::Organisation);
    let bars_allowing = files.iter().any(|file| file.bars_allow_rules);
    let bars_hooks = files.iter().any(|file| file.bars_hooks);
    for file in files {
        let is_projects = file.owner == Owner::Project;
        let is_managed = file.owner == Owner::Organisation;
        if sources.is_for_server && (!is_projects || claude::is_personal(&file.name)) {
            layers.add_rules(layers::for_server(file.narrowing))?;
            continue;
        }
        let is_trusted = !is_projects || sources.trusts(&file.asked());
        let mut gate = if is_trusted { Gate::open() } else { Gate::closed(&file.name) };
        layers.add_rules(file.narrowing)?;
        layers.settings.env.extend(file.env);
        layers.closed.add(file.closed);
        if is_trusted && (is_managed || !bars_allowing) {
            layers.add_rules(file.allowed)?;
        }
        if is_managed || !bars_hooks {
            layers.add_hooks(gate.hooks(file.hooks))?;
        }
    }
    Ok(())
}
