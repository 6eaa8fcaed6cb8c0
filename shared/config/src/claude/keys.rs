//! Finds the keys that were meant to restrict, and would not: those that are misspelt or misplaced, or that withy lacks.

use std::collections::BTreeSet;

use serde_json::Value;
use withy_run::PlanError;

use super::ClaudeFile;
use super::reader::Reader;

/// One object of a settings file.
struct Level {
    /// As a JSON pointer.
    at: &'static str,
    /// The keys that restrict, and that withy acts on.
    obeyed: &'static [&'static str],
    /// Those that ask for nothing that withy would not do anyway. `None` where there are too many to list.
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

/// How the names of the other keys that restrict begin, in lower case.
const RESTRICTING: [&str; 7] =
    ["deny", "denied", "disallow", "blocked", "forbid", "allowmanaged", "availablemodels"];
/// They are about plugins, which withy has none of.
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
        // Each is named, however many there are.
        file.warnings
            .extend(unheeded.into_iter().filter_map(|key| self.warning(what, &[key].into())));
        Ok(())
    }
}

/// The key that restricts, in its place, of which `key` is another spelling.
fn meant_by(key: &str) -> Option<String> {
    let written = plain(key);
    let mut known = LEVELS.iter().flat_map(|level| level.obeyed.iter().map(move |it| (level, it)));
    let is_meant = |(level, name): &(&Level, &&str)| {
        let name = plain(name);
        // In a short word, one letter makes another word.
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
