//! Reads the user's package settings, and keeps the part that is safe to give to a job.

use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::secrets::{scrub, without_credentials};
use super::user::{User, read_text};

/// One tool's settings file.
pub(super) struct SettingsFile {
    /// The variable that overrides the file's path.
    variable: &'static str,
    /// Where the tool looks in a home. The first is where a job's copy goes.
    in_home: &'static [&'static str],
    /// The system's files, which jobs can read as they are.
    system: &'static [&'static str],
    /// Keys that say where packages come from.
    sources: &'static [&'static str],
    /// The other keys that are kept.
    others: &'static [&'static str],
}

pub(super) const SETTINGS_FILES: &[SettingsFile] = &[
    SettingsFile {
        variable: "PIP_CONFIG_FILE",
        in_home: &[
            ".config/pip/pip.conf",
            "Library/Application Support/pip/pip.conf",
            ".pip/pip.conf",
        ],
        system: &["/etc/pip.conf", "/etc/xdg/pip/pip.conf"],
        sources: &["index-url", "extra-index-url", "find-links"],
        others: &["cert", "no-index", "timeout", "trusted-host"],
    },
    SettingsFile {
        variable: "UV_CONFIG_FILE",
        in_home: &[".config/uv/uv.toml"],
        system: &["/etc/uv/uv.toml"],
        sources: &["index", "index-url", "extra-index-url", "find-links"],
        others: &["exclude-newer", "index-strategy", "native-tls", "no-index", "offline"],
    },
    SettingsFile {
        variable: "NPM_CONFIG_USERCONFIG",
        in_home: &[".npmrc"],
        system: &["/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"],
        sources: &["registry"],
        others: &[
            "audit",
            "cafile",
            "ignore-scripts",
            "legacy-peer-deps",
            "save-exact",
            "strict-ssl",
        ],
    },
    SettingsFile {
        variable: "GOENV",
        in_home: &[".config/go/env", "Library/Application Support/go/env"],
        system: &[],
        sources: &["goproxy"],
        others: &["goflags", "gonoproxy", "gonosumdb", "goprivate", "gosumdb", "gotoolchain"],
    },
    SettingsFile {
        variable: "MISE_GLOBAL_CONFIG_FILE",
        in_home: &[".config/mise/config.toml"],
        system: &[],
        sources: &[],
        others: &["tools"],
    },
];

/// A settings file, filtered down to the keys that are safe to keep.
#[derive(Default)]
pub(super) struct Kept {
    pub text: String,
    /// The values in it, which may name files and addresses.
    pub values: Vec<String>,
}

impl SettingsFile {
    /// The job's copy of the user's file, and where in a home it belongs.
    pub fn copy(&self, user: &User<'_>) -> Option<(&'static str, Kept)> {
        let keys = [self.sources, self.others].concat();
        Some((self.in_home.first()?, self.read(&self.find(user)?, &keys)?))
    }

    /// The values that say where packages come from, the user's and the system's.
    pub fn sources(&self, user: &User<'_>) -> Vec<String> {
        let files = self.find(user).into_iter().chain(self.system.iter().map(PathBuf::from));
        files.filter_map(|file| self.read(&file, self.sources)).flat_map(|it| it.values).collect()
    }

    fn find(&self, user: &User<'_>) -> Option<PathBuf> {
        let defaults = self.in_home.iter().filter_map(|relative| user.in_home(relative));
        user.path(self.variable).into_iter().chain(defaults).find(|file| file.is_file())
    }

    fn read(&self, file: &Path, keys: &[&str]) -> Option<Kept> {
        let text = read_text(file)?;
        if self.in_home.iter().any(|name| name.ends_with(".toml")) {
            keep_toml(&text, keys)
        } else {
            Some(keep_lines(&text, keys))
        }
    }
}

/// Every string in a value, at any depth.
pub(super) fn strings(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Table(table) => table.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn keep_toml(text: &str, keys: &[&str]) -> Option<Kept> {
    let mut table: Table = text.parse().ok()?;
    table.retain(|key, _| keys.contains(&key));
    scrub(&mut table);
    let values = table.values().flat_map(strings).collect();
    Some(Kept { text: toml::to_string(&table).ok()?, values })
}

/// Keeps the `key = value` lines for `keys`, with their indented continuation lines and the `[section]` headers.
fn keep_lines(text: &str, keys: &[&str]) -> Kept {
    let mut kept = Kept::default();
    let mut is_keeping = false;
    for line in text.lines().map(without_credentials) {
        let content = line.trim();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let value = if content.starts_with('[') && content.ends_with(']') {
            is_keeping = false;
            None
        } else if let Some((key, value)) = content.split_once('=') {
            is_keeping = keys.contains(&plain_key(key).as_str());
            if !is_keeping {
                continue;
            }
            Some(value)
        } else if is_keeping && line.starts_with([' ', '\t']) {
            Some(content)
        } else {
            is_keeping = false;
            continue;
        };
        kept.values.extend(value.map(|value| value.trim().trim_matches('"').to_owned()));
        kept.text.push_str(&line);
        kept.text.push('\n');
    }
    kept
}

/// Normalizes a key: drops npm's `@scope:`, lowercases it and turns `_` into `-`, as pip allows either.
fn plain_key(key: &str) -> String {
    let key = key.trim();
    let unscoped = key.strip_prefix('@').and_then(|key| key.split_once(':'));
    unscoped.map_or(key, |(_, key)| key).to_ascii_lowercase().replace('_', "-")
}
