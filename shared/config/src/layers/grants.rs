//! The settings that reach beyond a worktree, or that loosen the sandbox or the permissions.

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};

use withy_run::error::{quote, quote_path};
use withy_run::limits::{CPU_SECONDS, EXPIRY, MEMORY_MIB, PROCESSES};
use withy_run::settings::{add_host, outside, provider, sandbox, tools};
use withy_run::{ModelName, PlanError, Price, Provider, Search, command};

use super::Layers;
use crate::file::Source;
use crate::keys::{File, Number, Unmatched, set_limit};
use crate::trust::{Gate, provider_setting};

impl Layers {
    pub(super) fn apply_grants(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        self.apply_services(file, gate)?;
        // People paste keys into `providers` and `search`, so no line of those is shown.
        self.apply_providers(file, gate).map_err(PlanError::without_text)?;
        self.apply_agents(file, gate)?;
        self.apply_search(file, gate).map_err(PlanError::without_text)?;
        self.apply_stand_ins(file, gate)?;
        self.apply_prices(file, gate)?;
        self.add_hosts(file, gate)?;
        self.apply_switches(file, gate)?;
        self.add_to_sandbox(file, gate)
    }

    fn apply_services(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let keys = &file.keys.services;
        let own = &mut self.settings.services;
        for (setting, key, own, effect) in [
            (
                "services.up",
                &keys.up,
                &mut own.up,
                "run this as you, in your checkout, before each job",
            ),
            (
                "services.down",
                &keys.down,
                &mut own.down,
                "run this as you, in your checkout, after each job",
            ),
        ] {
            // A blank command needs trust too, since it turns off one of the user's own.
            if let Some(new) = file.source.text(key, command::optional)?
                && gate.allows(setting, effect, new.as_deref().unwrap_or_default())
            {
                *own = new;
            }
        }
        Ok(())
    }

    /// Each provider is merged key by key.
    fn apply_providers(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        for (name, entry) in &file.keys.providers {
            let name = file.source.at(entry, |_| provider::name(name))?;
            let new = entry.read(&file.source)?;
            let effect = "send your code, prompts and key to a provider with these settings";
            if gate.allows(&provider_setting(&name), effect, provider_lines(new.clone())) {
                let own = self.settings.providers.entry(name).or_default();
                if new.key_env.is_some() || new.key_command.is_some() {
                    (own.key_env, own.key_command) = (None, None);
                }
                *own = Provider {
                    headers: std::mem::take(&mut own.headers)
                        .into_iter()
                        .chain(new.headers)
                        .collect(),
                    key_command: new.key_command.or(own.key_command.take()),
                    timeout: new.timeout.or(own.timeout),
                    api: new.api.or(own.api.take()),
                    base_url: new.base_url.or(own.base_url.take()),
                    key_env: new.key_env.or(own.key_env.take()),
                    concurrency: new.concurrency.or(own.concurrency),
                    retries: new.retries.or(own.retries),
                };
            }
        }
        Ok(())
    }

    /// Each agent replaces a weaker layer's whole, and is not merged key by key.
    fn apply_agents(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        for (name, entry) in &file.keys.agents {
            let agent = file.source.at(entry, |keys| keys.read(&outside::name(name)?))?;
            let effect = match agent.login {
                true => "run this program as an agent, with access to your sign-in",
                false => "run this program as an agent, in each job's sandbox",
            };
            if gate.allows(&format!("agents.{name}"), effect, format!("{:?}", agent.words)) {
                self.settings.agents.insert(name.clone(), agent);
            }
        }
        Ok(())
    }

    /// `[search]` is replaced whole, so that a key never goes to an address from another file.
    fn apply_search(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let Some(new) = file.source.key(&file.keys.search, |keys| keys.read())? else {
            return Ok(());
        };
        let Search { api, base_url, key_env } = &new;
        let key = key_env.as_ref().map(|name| format!(", with the key in {name}"));
        let shown = format!("{api} at {base_url}{}", key.unwrap_or_default());
        if gate.allows("search", "send agents' searches to", shown) {
            self.settings.tools.search = Some(new);
        }
        Ok(())
    }

    fn apply_stand_ins(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let File { source, keys } = file;
        let mut new = BTreeMap::new();
        for (name, entry) in &keys.tools {
            let stand_in = source.at(entry, |keys| keys.read(source, name))?;
            new.insert(source.at(entry, |_| tools::replaceable(name))?, stand_in);
        }
        let effect = "give agents made-up results in place of these tools";
        if gate.allows_all("tools", effect, new.keys()) {
            self.settings.tools.stand_ins.extend(new);
        }
        Ok(())
    }

    fn apply_prices(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let File { source, keys } = file;
        let mut new = BTreeMap::new();
        for (name, entry) in &keys.prices {
            let model = source.at(entry, |_| name.parse::<ModelName>())?;
            new.insert(model.to_string(), source.at(entry, |keys| keys.read(source))?);
        }
        let effect = "count spending at these prices, in dollars per million tokens";
        if gate.allows_all("prices", effect, new.iter().map(price_line)) {
            self.settings.prices.extend(new);
        }
        Ok(())
    }

    fn add_hosts(
        &mut self,
        File { source, keys }: &File,
        gate: &mut Gate,
    ) -> Result<(), PlanError> {
        let mut new = Vec::new();
        source.texts(&keys.sandbox.hosts, |host| add_host(&mut new, host))?;
        if gate.allows_all("sandbox.hosts", "let commands reach these hosts", new) {
            source.texts(&keys.sandbox.hosts, |host| add_host(&mut self.settings.hosts, host))?;
        }
        Ok(())
    }

    /// The single values of `[sandbox]` and `[permissions]`. Each needs trust only to loosen.
    fn apply_switches(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let source = &file.source;
        let keys = &file.keys.sandbox;
        let own = &mut self.settings.sandbox;
        if let Some(&is_on) = keys.enabled.as_deref()
            && (is_on
                || gate.allows(
                    "sandbox.enabled",
                    "run all commands as you, with no sandbox",
                    false,
                ))
        {
            own.is_off = !is_on;
        }
        let effect = "start runs where the sandbox has gaps";
        if let Some(&accepts) = keys.accept_gaps.as_deref()
            && (!accepts || own.accepts_gaps || gate.allows("sandbox.accept_gaps", effect, true))
        {
            own.accepts_gaps = accepts;
        }
        set_limit(&MEMORY_MIB, &keys.memory_mib, &mut own.memory_mib, source, gate)?;
        set_limit(&CPU_SECONDS, &keys.cpu_seconds, &mut own.cpu_seconds, source, gate)?;
        set_limit(&PROCESSES, &keys.processes, &mut own.processes, source, gate)?;

        let keys = &file.keys.permissions;
        let own = &mut self.settings.permissions;
        let effect = "stop asking about every call";
        if let Some(asks) = keys.default.map(|default| default == Unmatched::Ask)
            && (asks
                || !own.rules.ask_by_default
                || gate.allows("permissions.default", effect, "allow"))
        {
            own.rules.ask_by_default = asks;
        }
        let effect = "keep requests waiting when nobody is attached";
        if let Some(wait) = keys.wait
            && (!wait || gate.allows("permissions.wait", effect, true))
        {
            own.wait = wait;
        }
        set_limit(&EXPIRY, &keys.expiry, &mut own.expiry, source, gate)
    }

    /// Adds paths, ports and variables.
    fn add_to_sandbox(&mut self, file: &File, gate: &mut Gate) -> Result<(), PlanError> {
        let source = &file.source;
        let keys = &file.keys.sandbox;
        let own = &mut self.settings.sandbox;
        for (key, list, own, effect) in [
            ("read", &keys.read, &mut own.read, "let commands read these paths"),
            ("write", &keys.write, &mut own.write, "let commands change these paths"),
        ] {
            let shown = list.iter().map(|text| shown_path(text, source));
            if gate.allows_all(&format!("sandbox.{key}"), effect, shown) {
                let home = self.home.as_deref();
                source.texts(list, |it| sandbox::add(key, own, expand(it, &source.path, home)?))?;
            }
        }
        let ports = keys.ports.iter().map(|port| source.at(port, |it| sandbox::port(it.number()?)));
        let ports = ports.collect::<Result<Vec<_>, _>>()?;
        let effect = "let commands reach these ports of this machine";
        if gate.allows_all("sandbox.ports", effect, &ports) {
            for (item, port) in keys.ports.iter().zip(ports) {
                source.at(item, |_| sandbox::add("ports", &mut own.ports, port))?;
            }
        }
        let names = source.texts(&keys.env, sandbox::variable)?;
        if gate.allows_all("sandbox.env", "pass these environment variables to commands", names) {
            source.texts(&keys.env, |name| sandbox::add("env", &mut own.env, name.to_owned()))?;
        }
        Ok(())
    }
}

/// A path as shown in the trust prompt. A harmless name may be a link out of the project, so its target is shown too.
fn shown_path(text: &str, source: &Source) -> String {
    let leads_out = !text.starts_with(['~', '/']) && source.resolve(text).is_err();
    match source.path.with_file_name(text).canonicalize() {
        Ok(real) if leads_out => format!("{text}, which is {}", real.display()),
        _ => text.to_owned(),
    }
}

/// The absolute path that `file` means by `text`.
fn expand(text: &str, file: &Path, home: Option<&Path>) -> Result<PathBuf, PlanError> {
    let refuse = |fault: &str| {
        let remedy = "name a file or a folder, such as \"~/datasets\" or \"/opt/data\"";
        PlanError::new(format!("the path {} {fault}", quote(text)), remedy)
    };
    let path = match Path::new(text).strip_prefix("~") {
        Ok(rest) => home.ok_or_else(|| refuse("needs HOME, which is not set"))?.join(rest),
        Err(_) if text.trim().is_empty() => return Err(refuse("is empty")),
        Err(_) if text.starts_with(['~', '$']) || text.contains('*') => {
            return Err(refuse("has a variable, a wildcard or another user's `~`"));
        }
        Err(_) => file.with_file_name(text),
    };
    let path = path::absolute(&path)
        .map_err(|error| refuse(&format!("cannot be found from {}: {error}", quote_path(file))))?;
    sandbox::path(path.components().collect())
}

fn provider_lines(provider: Provider) -> String {
    let Provider { api, base_url, key_env, concurrency, retries, headers, key_command, timeout } =
        provider;
    let keys = [
        ("api", api),
        ("base_url", base_url),
        ("key_env", key_env),
        ("concurrency", concurrency.map(|number| number.to_string())),
        ("retries", retries.map(|number| number.to_string())),
        ("key_command", key_command),
        ("headers", (!headers.is_empty()).then(|| format!("{headers:?}"))),
        ("timeout", timeout.map(|time| format!("{time:?}"))),
    ];
    let lines = keys.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}", value?)));
    lines.collect::<Vec<_>>().join("\n")
}

fn price_line((model, price): (&String, &Price)) -> String {
    let Price { input, output, cache_read, cache_write, .. } = price;
    format!(
        "{model}: input {input}, output {output}, cache_read {cache_read}, cache_write {cache_write}"
    )
}
