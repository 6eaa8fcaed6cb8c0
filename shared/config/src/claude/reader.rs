//! Parses one settings file, reads its rules, mode and variables, and points each error at its place in the file.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use withy_policy::{Effect, Redactor, Rule, Source as Origin, names_a_secret};
use withy_run::error::{PlanError, quote};
use withy_run::settings::{self, permissions};

use super::{ClaudeFile, Owner, folder_of, is_personal};

/// The modes in which Claude Code changes nothing that no rule allows.
const ASKING_MODES: [&str; 2] = ["plan", "dontAsk"];
const OTHER_MODES: [&str; 6] =
    ["default", "manual", "acceptEdits", "auto", "delegate", "bypassPermissions"];
const NAMED_IN_WARNING: usize = 3;

pub(super) struct Reader<'a> {
    pub(super) path: &'a Path,
    pub(super) text: String,
    pub(super) origin: Origin,
    pub(super) owner: Owner,
    pub(super) root: Option<&'a Path>,
    pub(super) home: Option<&'a Path>,
}

impl Reader<'_> {
    pub(super) fn parse(&self) -> Result<Value, PlanError> {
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

    pub(super) fn rules(&self, lists: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        if !lists.is_null() && !lists.is_object() {
            let error = PlanError::new(
                "`permissions` must be an object",
                "write it like {\"deny\": [\"Read(./.env)\"]}",
            );
            return Err(self.blame(self.find("permissions", 0), error));
        }
        let mut unusable = BTreeSet::new();
        for effect in [Effect::Deny, Effect::Ask, Effect::Allow] {
            let key = effect.as_str();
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

    pub(super) fn mode(&self, mode: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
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

    /// Reads `env`, but skips secrets in a personal file. The team's file is not filtered, since agents can read it anyway.
    pub(super) fn env(&self, variables: &Value, file: &mut ClaudeFile) {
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

    pub(super) fn folder(&self) -> &str {
        folder_of(&self.origin.name).filter(|_| self.owner == Owner::Project).unwrap_or_default()
    }

    /// The items of the list `key` in `parent`.
    pub(super) fn texts<'v>(
        &self,
        parent: &'v Value,
        key: &str,
    ) -> Result<Vec<&'v str>, PlanError> {
        let texts: Option<_> = items(&parent[key]).iter().map(Value::as_str).collect();
        texts.ok_or_else(|| {
            self.refuse(key, "must be a list of text", "write it like [\"a\", \"b\"]")
        })
    }

    pub(super) fn refuse(&self, key: &str, fault: &str, remedy: &str) -> PlanError {
        self.blame(self.find(key, 0), PlanError::new(format!("{} {fault}", quote(key)), remedy))
    }

    pub(super) fn warning(&self, what: &str, names: &BTreeSet<String>) -> Option<String> {
        let named: Vec<_> = names.iter().take(NAMED_IN_WARNING).map(|name| quote(name)).collect();
        let more = match names.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        let file = &self.origin.name;
        (!named.is_empty()).then(|| format!("{file}: {what}: {}{more}", named.join(", ")))
    }

    /// Where the JSON string `text` first stands after the offset `from`, or else `from`.
    pub(super) fn find(&self, text: &str, from: usize) -> usize {
        let written = Value::from(text).to_string();
        from + self.text.get(from..).and_then(|rest| rest.find(&written)).unwrap_or(0)
    }

    pub(super) fn blame(&self, offset: usize, error: PlanError) -> PlanError {
        error.in_file(self.path, &self.text, offset..offset).without_text()
    }
}

/// The items of a list. A value that stands alone is taken for a list of one.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}
