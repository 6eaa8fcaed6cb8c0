//! Which providers and hosts a job may reach, from its plan and its client's environment.

use std::collections::BTreeMap;

use withy_model::{Endpoint, EndpointError};
use withy_proto::v1;
use withy_run::job::{JobInputs, key_variables};
use withy_run::{AgentKind, ModelName, Plan};

/// About fifteen seconds of back-off.
const DEFAULT_RETRIES: u32 = 5;

/// What the gateway lets one lease do. It holds keys.
pub struct Access {
    pub providers: BTreeMap<String, v1::Upstream>,
    pub hosts: Vec<String>,
    /// The client's proxy and certificate variables.
    pub network: BTreeMap<String, String>,
    pub search: Option<v1::Upstream>,
}

impl Access {
    /// The access for `setup`: the same hosts plus the package registries, and no provider.
    pub fn for_setup(&self, plan: &Plan) -> Self {
        let hosts = [&self.hosts[..], &plan.settings().sandbox.setup_hosts].concat();
        Self { providers: BTreeMap::new(), hosts, network: self.network.clone(), search: None }
    }

    /// The access for the worker's own web requests, which it checks against the rules. Any public name is open, and so is what
    /// an allow rule or an MCP server names. On a team's server only the operator's `sandbox.hosts` are.
    pub fn for_web(&self, plan: &Plan, inputs: &JobInputs) -> Self {
        let settings = plan.settings();
        let variable = |name: &str| inputs.variable(name);
        let mut hosts = self.hosts.clone();
        if !inputs.is_from_server {
            let allowed = settings.permissions.rules.allowed_hosts();
            hosts.extend(allowed.chain(["*"]).map(str::to_owned));
            hosts
                .extend(settings.tools.servers.values().filter_map(|server| server.host(variable)));
        }
        let search = settings.tools.search.as_ref().map(|search| search.upstream(variable));
        Self { providers: BTreeMap::new(), hosts, network: self.network.clone(), search }
    }

    /// Access to the providers of `models`. An outside agent also gets those that it may pick by itself, if they have keys.
    pub fn new<'a>(
        plan: &Plan,
        models: impl IntoIterator<Item = &'a ModelName>,
        inputs: &JobInputs,
    ) -> Result<Self, EndpointError> {
        let mut providers = BTreeMap::new();
        let mut hosts = plan.settings().hosts.clone();
        for model in models {
            let agent = plan.settings().agent_of(model);
            if let Some(agent) = agent.as_ref().filter(|agent| agent.login) {
                hosts.extend(agent.hosts().iter().map(ToString::to_string));
                continue;
            }
            let kind = agent.map(|agent| agent.kind);
            let served = model.served();
            let open = |name: &str| Ok((name.to_owned(), upstream(plan, name, kind, inputs)?));
            let usual = match kind.map(AgentKind::maker) {
                Some(None) => vec!["anthropic", "openai"],
                Some(Some(maker)) if served.is_none() => vec![maker],
                _ => Vec::new(),
            };
            providers.extend(usual.into_iter().flat_map(open));
            providers.extend(served.map(|model| open(model.provider())).transpose()?);
        }
        Ok(Self {
            providers,
            hosts,
            network: withy_model::network(|name| inputs.variable(name)),
            search: None,
        })
    }
}

fn upstream(
    plan: &Plan,
    name: &str,
    kind: Option<AgentKind>,
    inputs: &JobInputs,
) -> Result<v1::Upstream, EndpointError> {
    let own = plan.settings().providers.get(name).cloned().unwrap_or_default();
    let custom = &own;
    let endpoint = if inputs.is_from_server {
        // Only the gateway knows whether the key is there.
        let any_key = |name: &str| {
            key_variables(plan.settings()).any(|key| key == name).then(|| "unknown".to_owned())
        };
        Endpoint { key: None, ..Endpoint::resolve(name, custom, any_key)? }
    } else if kind == Some(AgentKind::Claude) {
        Endpoint::for_claude_code(name, custom, |name| inputs.variable(name))?
    } else {
        Endpoint::resolve(name, custom, |name| inputs.variable(name))?
    };
    let environment =
        inputs.environment.iter().filter(|_| own.key_command.is_some() && !inputs.is_from_server);
    let environment = environment
        .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), value.to_str()?.to_owned())));
    // Ollama does not report its slots, and has one unless this says otherwise.
    let of_ollama = || {
        inputs.variable("OLLAMA_NUM_PARALLEL").and_then(|it| it.parse().ok()).unwrap_or(1).max(1)
    };
    Ok(v1::Upstream {
        environment: environment.collect(),
        concurrency: own.concurrency.or((name == "ollama").then(of_ollama)).unwrap_or(0),
        retries: own.retries.unwrap_or(DEFAULT_RETRIES),
        timeout_ms: own.timeout.map(withy_run::limits::milliseconds),
        ..endpoint.upstream()
    })
}
