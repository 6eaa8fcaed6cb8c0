//! Reads what Claude Code's own sandbox denies. That becomes deny rules, and no setting of withy's sandbox may allow it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use withy_policy::{Effect, Rule};
use withy_run::error::{quote, quote_path};
use withy_run::settings::permissions;
use withy_run::{PlanError, Settings};

use super::reader::Reader;
use super::{ClaudeFile, Owner};

/// The paths and domains that settings files deny, each with the key and the file that deny it.
#[derive(Clone, Default)]
pub struct Closed {
    unreadable: Vec<(PathBuf, String)>,
    unwritable: Vec<(PathBuf, String)>,
    domains: Vec<(String, String)>,
    /// Set if an organisation insists on a sandbox.
    needs_sandbox: Option<String>,
}

impl Closed {
    pub fn add(&mut self, more: Self) {
        self.unreadable.extend(more.unreadable);
        self.unwritable.extend(more.unwritable);
        self.domains.extend(more.domains);
        self.needs_sandbox = more.needs_sandbox.or(self.needs_sandbox.take());
    }

    /// Fails if `sandbox` settings would allow something that is denied here.
    pub fn check(&self, Settings { sandbox, hosts, .. }: &Settings) -> Result<(), PlanError> {
        let refuse = |setting: &str, what: String, by: &str| {
            let cause = format!("`sandbox.{setting}` opens {what}, which {by} closes");
            Err(PlanError::new(cause, "narrow one of the two settings"))
        };
        for (setting, grants, closed) in [
            ("read", &sandbox.read, &self.unreadable),
            ("write", &sandbox.write, &self.unreadable),
            ("write", &sandbox.write, &self.unwritable),
        ] {
            let is_open =
                |path: &Path| grants.iter().any(|it| it.starts_with(path) || path.starts_with(it));
            if let Some((path, by)) = closed.iter().find(|(path, _)| is_open(path)) {
                return refuse(setting, quote_path(path), by);
            }
        }
        for (domain, by) in &self.domains {
            let names =
                hosts.iter().map(|host| host.split(':').next().unwrap_or(host).to_lowercase());
            if let Some(host) =
                names.into_iter().find(|it| covers(domain, it) || covers(it, domain))
            {
                return refuse("hosts", quote(&host), by);
            }
        }
        match &self.needs_sandbox {
            Some(by) if sandbox.is_off => Err(PlanError::new(
                format!("{by} asks for a sandbox, and withy's is off"),
                "leave out --no-sandbox and `sandbox.enabled = false`",
            )),
            _ => Ok(()),
        }
    }
}

fn covers(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |end| host.ends_with(end))
}

impl Reader<'_> {
    pub(super) fn sandbox(&self, top: &Value, file: &mut ClaudeFile) -> Result<(), PlanError> {
        let sandbox = &top["sandbox"];
        let by = |key: &str| format!("`{key}` in {}", self.origin.name);
        for (key, tool) in [("denyRead", "Read"), ("denyWrite", "Edit")] {
            for text in self.texts(&sandbox["filesystem"], key)? {
                let Some(path) = self.absolute(text) else {
                    self.deny(key, &format!("{tool}({text})"), file)?;
                    continue;
                };
                // Skip a folder above the project: denying it means "all but the project", as withy's sandbox does.
                if self.root.is_some_and(|root| root.starts_with(&path) && root != path) {
                    continue;
                }
                self.deny(
                    key,
                    &format!("{tool}({}{text})", if text.starts_with('/') { "/" } else { "" }),
                    file,
                )?;
                if self.root.is_some_and(|root| path.starts_with(root)) {
                    continue;
                }
                if tool == "Edit" {
                    file.closed.unwritable.push((path, by(key)));
                    continue;
                }
                file.closed.unreadable.push((path, by(key)));
            }
        }
        for pattern in self.texts(top, "ignorePatterns")? {
            self.deny("ignorePatterns", &format!("Read({pattern})"), file)?;
        }
        for domain in self.texts(&sandbox["network"], "deniedDomains")? {
            self.deny("deniedDomains", &format!("WebFetch(domain:{domain})"), file)?;
            file.closed.domains.push((domain.to_lowercase(), by("deniedDomains")));
        }
        if self.owner == Owner::Organisation && sandbox["enabled"] == true {
            file.closed.needs_sandbox = Some(by("sandbox.enabled"));
        }
        Ok(())
    }

    /// `text` as an absolute path, without a final `**`. Unlike in a rule, a single leading slash makes it absolute.
    fn absolute(&self, text: &str) -> Option<PathBuf> {
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => self.home?.join(rest),
            Err(_) => text.starts_with('/').then(|| PathBuf::from(text))?,
        };
        let is_plain =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
        let plain: PathBuf = path.iter().take_while(is_plain).collect();
        // `~/**/.env` is about some of the project's files too, so it must stay a rule.
        let is_whole = plain.iter().count() == path.iter().count() || path == plain.join("**");
        Some(if is_whole { plain } else { path })
    }

    fn deny(&self, key: &str, rule: &str, file: &mut ClaudeFile) -> Result<(), PlanError> {
        let mut rules = Vec::new();
        Rule::add_to(&mut rules, Effect::Deny, rule, &self.origin, self.folder())
            .map_err(|error| self.blame(self.find(key, 0), permissions::bad_rule(&error)))?;
        file.narrowing.extend(rules);
        Ok(())
    }
}
