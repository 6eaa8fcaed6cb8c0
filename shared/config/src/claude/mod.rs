//! Reads the rules, hooks and variables in Claude Code's settings files.
//!
//! The files belong to another program, so unknown keys are ignored. But no restriction is silently dropped: it is obeyed, or
//! named in an error or a warning. No error shows a line's text, since `env` in these files holds keys.

mod hooks;
mod keys;
mod reader;
mod sandbox;
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use withy_policy::hooks::Hook;
use withy_policy::{Rule, Source as Origin};
use withy_run::error::{PlanError, quote_path};

use self::reader::Reader;
pub use self::sandbox::Closed;
use self::servers::Servers;
use crate::file::{is_present, read_text};
use crate::sources::Sources;
use crate::trust::{Gate, PROJECT_CONFIG, Privilege};

/// A project's settings files, relative to its checkout. The user's own file is the first path, relative to their home.
const CLAUDE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED: &str = "managed-settings.json";
const MANAGED_PARTS: &str = "managed-settings.d";

/// The settings files that apply in a folder of a project, from its top, the weakest first.
pub fn claude_settings(folder: &Path) -> Vec<String> {
    let folders = Vec::from_iter(folder.ancestors()).into_iter().rev();
    let files = folders.flat_map(|folder| CLAUDE_SETTINGS.map(|name| folder.join(name)));
    files.map(|file| file.to_string_lossy().into_owned()).collect()
}

/// The folder that one of a project's settings files is for, with a slash after it unless it is the top.
fn folder_of(name: &str) -> Option<&str> {
    let folder = CLAUDE_SETTINGS.iter().find_map(|file| name.strip_suffix(file))?;
    (folder != "~/").then_some(folder)
}

/// Whether `source`, of a rule or a hook, is one of a project's own files.
pub fn is_project_file(source: &str) -> bool {
    source == PROJECT_CONFIG || folder_of(source).is_some()
}

/// Whether one of a project's settings files is the user's own, and not the team's.
pub fn is_personal(name: &str) -> bool {
    name.ends_with(CLAUDE_SETTINGS[1])
}

/// Every file that applies, the weakest first.
pub fn files(sources: &Sources) -> Result<Vec<ClaudeFile>, PlanError> {
    let root = sources.root();
    let home = sources.home.as_deref();
    let read = |path: PathBuf, name: String, owner| {
        let origin = Origin { name, anchor: path.parent().map(Path::to_owned) };
        ClaudeFile::read(&path, origin, owner, root, home)
    };
    let usual = home.map(|home| home.join(".claude"));
    let mut files = Vec::new();
    if let Some(folder) = &usual {
        files.push(read(
            folder.join("settings.json"),
            format!("~/{}", CLAUDE_SETTINGS[0]),
            Owner::User,
        )?);
    }
    if let Some(folder) = sources.claude_folder.as_ref().filter(|it| Some(*it) != usual.as_ref()) {
        // Claude Code then ignores `~/.claude/settings.json`. Its restrictions still apply here, but not its allow rules.
        files.iter_mut().for_each(|file| file.allowed.clear());
        let name = "$CLAUDE_CONFIG_DIR/settings.json".to_owned();
        files.push(read(folder.join("settings.json"), name, Owner::User)?);
    }
    if let Some(root) = root {
        for name in claude_settings(&sources.folder) {
            let origin = Origin { name: name.clone(), anchor: None };
            files.push(ClaudeFile::read(
                &root.join(name),
                origin,
                Owner::Project,
                Some(root),
                home,
            )?);
        }
    }
    if let Some(folder) = &sources.managed_folder {
        let parts = folder.join(MANAGED_PARTS).read_dir().into_iter().flatten().flatten();
        let parts = parts.map(|entry| entry.path());
        let parts = parts.filter(|path| path.extension().is_some_and(|it| it == "json"));
        for path in [folder.join(MANAGED)].into_iter().chain(BTreeSet::from_iter(parts)) {
            files.push(read(path.clone(), path.display().to_string(), Owner::Organisation)?);
        }
        if is_present(&folder.join(servers::MANAGED)) {
            files.push(ClaudeFile::without_servers());
        }
    }
    Ok(files)
}

/// This owner's strongest file that sets `defaultMode`, if that mode asks for approval.
pub fn asking(files: &[ClaudeFile], owner: Owner) -> Option<&ClaudeFile> {
    let strongest = files.iter().rfind(|file| file.owner == owner && file.asks.is_some());
    strongest.filter(|file| file.asks == Some(true))
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Owner {
    User,
    #[default]
    Project,
    Organisation,
}

/// What withy takes from one file.
#[derive(Default)]
pub struct ClaudeFile {
    /// The file's name, as shown to people. A project's is relative to its checkout.
    pub name: String,
    pub owner: Owner,
    /// Its deny and ask rules.
    pub narrowing: Vec<Rule>,
    pub allowed: Vec<Rule>,
    pub hooks: Vec<Hook>,
    pub env: BTreeMap<String, String>,
    pub servers: Servers,
    pub closed: Closed,
    /// Whether only the organisation's allow rules count, of those in Claude Code's files.
    pub bars_allow_rules: bool,
    /// Whether hooks from Claude Code's files are ignored, except the organisation's.
    pub bars_hooks: bool,
    /// Whether its `defaultMode`, if it has one, is to ask.
    asks: Option<bool>,
    pub warnings: Vec<String>,
}

impl ClaudeFile {
    /// Reads `name`, one of [`claude_settings`], of the project at `root`.
    pub fn of_project(root: &Path, name: &str) -> Result<Self, PlanError> {
        let origin = Origin { name: name.to_owned(), anchor: None };
        Self::read(&root.join(name), origin, Owner::Project, Some(root), None)
    }

    /// The privileges that a project's file needs trust for.
    pub fn asked(&self) -> Vec<Privilege> {
        let mut gate = Gate::closed(&self.name);
        gate.allows_rules(&self.allowed);
        gate.hooks(self.hooks.clone());
        gate.asked
    }

    /// An organisation that has its own MCP servers allows no others.
    fn without_servers() -> Self {
        Self { owner: Owner::Organisation, servers: Servers::none(), ..Self::default() }
    }

    fn read(
        path: &Path,
        origin: Origin,
        owner: Owner,
        root: Option<&Path>,
        home: Option<&Path>,
    ) -> Result<Self, PlanError> {
        let mut file = Self { name: origin.name.clone(), owner, ..Self::default() };
        if !is_present(path) {
            return Ok(file);
        }
        if path.metadata().is_ok_and(|it| !it.is_file()) {
            return Err(PlanError::new(format!("{} is not a file", quote_path(path)), "remove it"));
        }
        let text = read_text(path).map_err(PlanError::without_text)?;
        let reader = Reader { path, text, origin, owner, root, home };
        let top = reader.parse()?;
        reader.keys(&top, &mut file)?;
        reader.rules(&top["permissions"], &mut file)?;
        reader.mode(&top["permissions"]["defaultMode"], &mut file)?;
        reader.sandbox(&top, &mut file)?;
        file.servers = reader.servers(&top)?;
        let is_disabled = top["disableAllHooks"] == true;
        match owner {
            Owner::Project => reader.env(&top["env"], &mut file),
            Owner::User => file.bars_hooks = is_disabled,
            Owner::Organisation => {
                file.bars_hooks = is_disabled || top["allowManagedHooksOnly"] == true;
                file.bars_allow_rules = top["allowManagedPermissionRulesOnly"] == true;
            }
        }
        match owner {
            _ if is_disabled => {}
            Owner::User => reader.desktop_hooks(&top["hooks"], &mut file),
            _ => reader.hooks(&top["hooks"], &mut file)?,
        }
        Ok(file)
    }
}
