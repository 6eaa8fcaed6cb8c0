//! Reads the rules, hooks and variables in Claude Code's settings files.
//!
//! The files are another program's, so what withy does not know is passed over. But nothing that protects is: what
//! restricts is obeyed, or named in an error or a warning. No error shows a line's text, since `env` in these files holds keys.

mod hooks;
mod keys;
mod sandbox;
mod servers;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde_json::Value;
use withy_policy::hooks::Hook;
use withy_policy::{Effect, Redactor, Rule, Source as Origin, names_a_secret};
use withy_run::error::{PlanError, quote, quote_path};
use withy_run::settings::{self, permissions};

pub use self::sandbox::Closed;
use self::servers::Servers;
use crate::file::{is_present, read_text};
use crate::sources::Sources;
use crate::trust::{Gate, PROJECT_CONFIG, Privilege};

/// A project's settings files, from the top of its checkout. The user's own has the first name, from their home.
const CLAUDE_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];
const MANAGED: &str = "managed-settings.json";
const MANAGED_PARTS: &str = "managed-settings.d";
/// The modes in which Claude Code changes nothing that no rule allows.
const ASKING_MODES: [&str; 2] = ["plan", "dontAsk"];
const OTHER_MODES: [&str; 6] =
    ["default", "manual", "acceptEdits", "auto", "delegate", "bypassPermissions"];
const NAMED_IN_WARNING: usize = 3;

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
        // The usual file is then not Claude Code's, but what it protects may be protected nowhere else.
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

/// The strongest of this owner's files that has a mode, if that is one that asks.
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
    /// For people. A project's is from the top of its checkout.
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
    /// The same for hooks.
    pub bars_hooks: bool,
    /// Whether its `defaultMode`, if it has one, is to ask.
    asks: Option<bool>,
    pub warnings: Vec<String>,
}

struct Reader<'a> {
    path: &'a Path,
    text: String,
    origin: Origin,
    owner: Owner,
    root: Option<&'a Path>,
    home: Option<&'a Path>,
}

impl ClaudeFile {
    /// Reads `name`, one of [`claude_settings`], of the project at `root`.
    pub fn of_project(root: &Path, name: &str) -> Result<Self, PlanError> {
        let origin = Origin { name: name.to_owned(), anchor: None };
        Self::read(&root.join(name), origin, Owner::Project, Some(root), None)
    }

    /// What a project's file asks for.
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

impl Reader<'_> {
    fn parse(&self) -> Result<Value, PlanError> {
        if self.text.trim().is_empty() {
            return Ok(Value::Null);
        }
        let remedy = "fix the file: continuing without it would drop its deny rules and hooks";
        match serde_json::from_str(&self.text) {
            Ok(top @ Value::Object(_)) => Ok(top),
            Ok(_) => Err(self.blame(0, PlanError::new("the settings are not an object", remedy))),
            Err(error) => {
                let before = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
                let offset = before.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
                let message = error.to_string();
                let message = message.split(" at line ").next().unwrap_or_default();
                Err(self.blame(offset, PlanError::new(format!("invalid JSON: {message}"), remedy)))
            }
        }
    }

    fn rules(&self, lists: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        if !lists.is_null() && !lists.is_object() {
            let error = PlanError::new(
                "`permissions` must be an object",
                "write it like {\"deny\": [\"Read(./.env)\"]}",
            );
            return Err(self.blame(self.find("permissions", 0), error));
        }
        let mut unusable = BTreeSet::new();
        for effect in [Effect::Deny, Effect::Ask, Effect::Allow] {
            let key = permissions::key(effect);
            let mut rules = Vec::new();
            for item in items(&lists[key]) {
                let added = match item.as_str() {
                    Some(text) => {
                        Rule::add_to(&mut rules, effect, text, &self.origin, self.folder())
                            .map_err(|error| permissions::bad_rule(&error))
                    }
                    None => Err(permissions::bad_rule(&format!("`{key}` must be a list of text"))),
                };
                match (added, effect) {
                    (Ok(()), _) => {}
                    (Err(_), Effect::Allow) => {
                        unusable.insert(item.as_str().map_or_else(|| item.to_string(), Into::into));
                    }
                    (Err(error), _) => {
                        let offset = self.find(item.as_str().unwrap_or(key), self.find(key, 0));
                        return Err(self.blame(offset, error));
                    }
                }
            }
            let list =
                if effect == Effect::Allow { &mut file.allowed } else { &mut file.narrowing };
            list.extend(rules);
        }
        file.warnings.extend(self.warning("skipped allow rules that withy cannot use", &unusable));
        Ok(())
    }

    fn mode(&self, mode: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        file.asks = match mode.as_str() {
            _ if mode.is_null() => None,
            Some(mode) if OTHER_MODES.contains(&mode) => Some(false),
            Some(mode) if ASKING_MODES.contains(&mode) => Some(true),
            _ => {
                let modes = [&ASKING_MODES[..], &OTHER_MODES].concat().join(", ");
                return Err(self.refuse(
                    "defaultMode",
                    "is not a valid mode",
                    &format!("write one of {modes}"),
                ));
            }
        };
        Ok(())
    }

    /// The team's file is there for agents to read in any case, but the user's own may hold their secrets.
    fn env(&self, variables: &Value, file: &mut ClaudeFile) {
        let mut secrets = BTreeSet::new();
        for (name, value) in variables.as_object().into_iter().flatten() {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            let is_secret = || names_a_secret(name) || Redactor::default().redact(&value) != value;
            if !settings::may_set(name, &value) {
                continue;
            } else if is_personal(&self.origin.name) && is_secret() {
                secrets.insert(name.clone());
            } else {
                file.env.insert(name.clone(), value);
            }
        }
        let what = "commands get a secret only if you export it and name it in `sandbox.env`";
        file.warnings.extend(self.warning(what, &secrets));
    }

    fn folder(&self) -> &str {
        folder_of(&self.origin.name).filter(|_| self.owner == Owner::Project).unwrap_or_default()
    }

    /// The items of the list `key` in `parent`.
    fn texts<'v>(&self, parent: &'v Value, key: &str) -> Result<Vec<&'v str>, PlanError> {
        let texts: Option<_> = items(&parent[key]).iter().map(Value::as_str).collect();
        texts.ok_or_else(|| {
            self.refuse(key, "must be a list of text", "write it like [\"a\", \"b\"]")
        })
    }

    fn refuse(&self, key: &str, fault: &str, remedy: &str) -> PlanError {
        self.blame(self.find(key, 0), PlanError::new(format!("{} {fault}", quote(key)), remedy))
    }

    fn warning(&self, what: &str, names: &BTreeSet<String>) -> Option<String> {
        let named: Vec<_> = names.iter().take(NAMED_IN_WARNING).map(|name| quote(name)).collect();
        let more = match names.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let file = &self.origin.name;
        (!named.is_empty()).then(|| format!("{file}: {what}: {}{more}", named.join(", ")))
    }

    /// Where the JSON string `text` first stands after the offset `from`, or else `from`.
    fn find(&self, text: &str, from: usize) -> usize {
        let written = Value::from(text).to_string();
        from + self.text.get(from..).and_then(|rest| rest.find(&written)).unwrap_or(0)
    }

    fn blame(&self, offset: usize, error: PlanError) -> PlanError {
        error.in_file(self.path, &self.text, offset..offset).without_text()
    }
}

/// The items of a list. A value that stands alone is taken for a list of one.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}
