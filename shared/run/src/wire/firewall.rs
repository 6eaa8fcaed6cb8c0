//! The sandbox's settings, the rules and the hooks, as protobuf messages.

use std::path::PathBuf;
use std::time::Duration;

use withy_policy::hooks::Hook;
use withy_policy::{Rule, Rules};
use withy_proto::v1;

use super::milliseconds;
use crate::{Permissions, PlanError, SandboxSettings, permissions, sandbox, settings};

impl From<&SandboxSettings> for v1::Sandbox {
    fn from(sandbox: &SandboxSettings) -> Self {
        let texts = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
        Self {
            is_off: sandbox.is_off,
            read: texts(&sandbox.read),
            write: texts(&sandbox.write),
            ports: sandbox.ports.iter().copied().map(u32::from).collect(),
            env: sandbox.env.clone(),
            memory_mib: sandbox.memory_mib,
            cpu_seconds: sandbox.cpu_seconds,
            processes: sandbox.processes,
            setup_hosts: sandbox.setup_hosts.clone(),
        }
    }
}

impl TryFrom<v1::Sandbox> for SandboxSettings {
    type Error = PlanError;

    fn try_from(message: v1::Sandbox) -> Result<Self, PlanError> {
        let signed = |limit: Option<u64>| limit.map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        let mut setup_hosts = Vec::new();
        for host in &message.setup_hosts {
            settings::add_host(&mut setup_hosts, host)?;
        }
        Ok(Self {
            is_off: message.is_off,
            accepts_gaps: false,
            read: list("read", message.read, |path| sandbox::path(path.into()))?,
            write: list("write", message.write, |path| sandbox::path(path.into()))?,
            ports: list("ports", message.ports, |port| sandbox::port(port.into()))?,
            env: list("env", message.env, |name| sandbox::variable(&name))?,
            memory_mib: signed(message.memory_mib).map(sandbox::memory_mib).transpose()?,
            cpu_seconds: signed(message.cpu_seconds).map(sandbox::cpu_seconds).transpose()?,
            processes: signed(message.processes).map(sandbox::processes).transpose()?,
            setup_hosts,
        })
    }
}

impl From<&Permissions> for v1::Permissions {
    fn from(Permissions { rules, wait, expiry }: &Permissions) -> Self {
        Self {
            rules: rules.rules.iter().map(Into::into).collect(),
            ask_by_default: rules.ask_by_default,
            is_default_firm: rules.is_default_firm,
            wait: *wait,
            expiry_ms: milliseconds(*expiry),
        }
    }
}

impl TryFrom<v1::Permissions> for Permissions {
    type Error = PlanError;

    fn try_from(message: v1::Permissions) -> Result<Self, PlanError> {
        let mut rules = Vec::new();
        for rule in message.rules {
            let rule = Rule::try_from(rule).map_err(|error| permissions::bad_rule(&error))?;
            permissions::add_rule(&mut rules, rule)?;
        }
        Ok(Self {
            rules: Rules {
                rules,
                ask_by_default: message.ask_by_default,
                is_default_firm: message.is_default_firm,
            },
            wait: message.wait,
            expiry: permissions::expiry(Duration::from_millis(message.expiry_ms))?,
        })
    }
}

pub(super) fn hooks(messages: Vec<v1::Hook>) -> Result<Vec<Hook>, PlanError> {
    let mut hooks = Vec::new();
    for message in messages {
        let hook = Hook::try_from(message).map_err(|error| permissions::bad_hook(&error))?;
        permissions::add_hook(&mut hooks, hook)?;
    }
    Ok(hooks)
}

fn list<M, T: PartialEq>(
    key: &str,
    messages: Vec<M>,
    check: impl Fn(M) -> Result<T, PlanError>,
) -> Result<Vec<T>, PlanError> {
    let mut list = Vec::new();
    for message in messages {
        sandbox::add(key, &mut list, check(message)?)?;
    }
    Ok(list)
}
