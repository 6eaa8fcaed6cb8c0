//! Finds keys that were meant to restrict but would have no effect: misspelt, misplaced, or not supported by withy.

use std::collections::BTreeSet;

use serde_json::Value;
use withy_run::PlanError;

use super::ClaudeFile;
use super::reader::Reader;

/// One object of a settings file.
struct Level {
    /// The object's place in the file, as a JSON pointer.
    at: &'static str,
    /// The keys that restrict, and that withy acts on.
    obeyed: &'static [&'static str],
    /// The keys that withy can safely ignore. `None` where there are too many to list.
    harmless: Option<&'static [&'static str]>,
}

const LEVELS: [Level; 6] = [
    Level {
        at: "",
        obeyed: &[
            "permissions",
            "hooks",
            "sandbox",
            "ignorePatterns",
            "disabledMcpjsonServers",
            "allowedMcpServers",
            "deniedMcpServers",
            "disableAllHooks",
            "allowManagedHooksOnly",
            "allowManagedPermissionRulesOnly",
        ],
        harmless: None,
    },
    Level {
        at: "/permissions",
        obeyed: &["deny", "ask", "defaultMode"],
        harmless: Some(&[
            "allow",
            "additionalDirectories",
            "blockReadsOutsideWorkingDirectories",
            "disableAutoMode",
            "disableBypassPermissionsMode",
        ]),
    },
    Level {
        at: "/hooks",
        obeyed: &["PreToolUse", "PostToolUse", "Stop", "SubagentStop"],
        harmless: None,
    },
    Level {
        at: "/sandbox",
        obeyed: &["filesystem", "network"],
        harmless: Some(&[
            "enabled",
            "allowUnsandboxedCommands",
            "autoAllowBashIfSandboxed",
            "enableWeakerNestedSandbox",
            "enableWeakerNetworkIsolation",
            "excludedCommands",
            "failIfUnavailable",
            "ignoreViolations",
        ]),
    },
    Level {
        at: "/sandbox/filesystem",
        obeyed: &["denyRead", "denyWrite"],
        harmless: Some(&["allowRead", "allowWrite"]),
    },
    Level {
        at: "/sandbox/network",
        obeyed: &["deniedDomains"],
        harmless: Some(&[
            "allowAllUnixSockets",
            "allowLocalBinding",
            "allowMachLookup",
            "allowUnixSockets",
            "allowedDomains",
            "httpProxyPort",
            "socksProxyPort",
        ]),
    },
];

/// Lower-case prefixes that mark any other key as a restriction.
const RESTRICTING: [&str; 7] =
    ["deny", "denied", "disallow", "blocked", "forbid", "allowmanaged", "availablemodels"];
/// Restrictions on plugins, which withy does not have.
const IRRELEVANT: [&str; 1] = ["blockedMarketplaces"];

impl Reader<'_> {
    pub(super) fn keys(&self, top: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        let mut unheeded = BTreeSet::new();
        for level in &LEVELS {
            let found = top.pointer(level.at).unwrap_or(&Value::Null);
            if level.at.starts_with("/sandbox") && !found.is_null() && !found.is_object() {
                let key = level.at.rsplit('/').next().unwrap_or_default();
                return Err(self.refuse(key, "must be an object", "write its keys in braces"));
            }
            for key in found.as_object().into_iter().flat_map(|object| object.keys()) {
                let is_in = |keys: &[&str]| keys.contains(&key.as_str());
                let is_comment = key.starts_with(['_', '$', '/', '#']);
                if is_in(level.obeyed)
                    || level.harmless.is_some_and(is_in)
                    || is_in(&IRRELEVANT)
                    || is_comment
                {
                    continue;
                }
                if let Some(meant) = meant_by(key) {
                    let remedy =
                        format!("write it as `{meant}`, with an object for each dot, or remove it");
                    return Err(self.refuse(
                        key,
                        "would restrict nothing, as it is written here",
                        &remedy,
                    ));
                }
                let plain = plain(key);
                if level.harmless.is_some() || RESTRICTING.iter().any(|it| plain.starts_with(it)) {
                    unheeded.insert(path(level, key));
                }
            }
        }
        let what = "withy can't enforce these keys, so write their restrictions as deny rules";
        // One warning for each key, so that all are named however many there are.
        file.warnings
            .extend(unheeded.into_iter().filter_map(|key| self.warning(what, &[key].into())));
        Ok(())
    }
}

/// The full path of the restricting key that `key` is a misspelt or misplaced form of, if any.
fn meant_by(key: &str) -> Option<String> {
    let written = plain(key);
    let mut known = LEVELS.iter().flat_map(|level| level.obeyed.iter().map(move |it| (level, it)));
    let is_meant = |(level, name): &(&Level, &&str)| {
        let name = plain(name);
        // No typo is tolerated in a short name, where one letter makes a different word.
        let slips = usize::from(name.len() > 3 && level.at != "/hooks");
        strsim::osa_distance(&written, &name) <= slips || written == plain(&path(level, &name))
    };
    known.find(is_meant).map(|(level, name)| path(level, name))
}

fn path(level: &Level, key: &str) -> String {
    format!("{}/{key}", level.at).trim_start_matches('/').replace('/', ".")
}

fn plain(key: &str) -> String {
    key.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_ascii_lowercase()
}
