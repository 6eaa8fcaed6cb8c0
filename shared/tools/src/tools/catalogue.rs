//! Which tools one agent has, and which of them its model is told of from the start.

use std::sync::Arc;

use withy_policy::tool::{Grant, Offer};
use withy_policy::{Effect, Places, Request, Rule, Rules, Source, ToolName, hooks::HookEvent};
use withy_run::transcript::ToolSpec;

use crate::{
    Duty, Toolset, Workspace,
    error::ToolError,
    tools::{Definition, mcp},
};

pub(crate) struct Catalogue {
    /// Offered, unless a rule hides one.
    core: Vec<Arc<Definition>>,
    /// Found with `ToolSearch`.
    deferred: Vec<Arc<Definition>>,
    /// Tools that are always offered, because the agent can't do its duty without them.
    essential: Vec<Arc<Definition>>,
    finders: Vec<Arc<Definition>>,
    /// The MCP servers whose tools the agent may use: each one's name, and whether it runs on this machine.
    servers: Vec<(String, bool)>,
    toolset: Toolset,
}

impl Catalogue {
    pub(crate) fn new(Workspace { toolset, settings, hooks, .. }: &Workspace) -> Catalogue {
        let offered = |offer| -> Vec<Arc<Definition>> {
            // A supervisor can only ask the user before it plans, so it gets `AskUser` from the start.
            let is_brought_forward =
                |name: &ToolName| *name == ToolName::AskUser && toolset.duty == Duty::Supervisor;
            let names = ToolName::ALL.iter().filter(|name| {
                offer == if is_brought_forward(name) { Offer::Core } else { name.facts().offer }
            });
            names
                .filter_map(|name| super::definition(*name, toolset, settings))
                .map(Arc::new)
                .collect()
        };
        let mut deferred = offered(Offer::Deferred);
        // `Recall` alone is not worth the tokens that `ToolSearch` and `UseTool` cost.
        if deferred.iter().all(|tool| tool.spec.name == ToolName::Recall.as_str()) {
            deferred.clear();
        }
        // Drop a tool's variants (such as `MultiEdit` for `Edit`) if they would bypass its hook or stand-in.
        let hooks = hooks.on(&[HookEvent::PreToolUse, HookEvent::PostToolUse]);
        let is_replaced = |tool| settings.stand_ins.contains_key(tool);
        for name in ToolName::ALL {
            if let Grant::As(usual) = name.facts().grant
                && let (usual, form) = (usual.as_str(), name.as_str())
                && (hooks.iter().any(|hook| hook.is_for(usual) && !hook.is_for(form))
                    || is_replaced(usual) && !is_replaced(form))
            {
                deferred.retain(|tool| tool.spec.name != form);
            }
        }
        let is_working = toolset.duty == Duty::Work;
        let replaced = settings
            .stand_ins
            .keys()
            .filter(|name| is_working && mcp::parts(name).is_some() && is_listed(toolset, name));
        deferred.extend(replaced.map(|name| Arc::new(mcp::definition(name, true))));
        let is_named = |server: &str| {
            let mut listed = toolset.listed.iter().flatten();
            is_listed(toolset, &mcp::name(server, ""))
                || listed.any(|it| it.starts_with(&mcp::name(server, "")))
        };
        let servers = settings.servers.iter().filter(|(name, _)| is_working && is_named(name));
        Catalogue {
            core: offered(Offer::Core),
            deferred,
            essential: offered(Offer::Essential),
            finders: offered(Offer::Finder),
            servers: servers.map(|(name, server)| (name.clone(), server.is_local())).collect(),
            toolset: toolset.clone(),
        }
    }

    pub(crate) fn offered(&self, rules: &Rules) -> Vec<ToolSpec> {
        let mut specs: Vec<ToolSpec> = shown(&self.core, rules).cloned().collect();
        let servers = self.servers(rules).map(|name| format!("those of the MCP server {name}"));
        let more: Vec<_> = self.deferred(rules).map(|it| it.name.clone()).chain(servers).collect();
        if !more.is_empty() {
            let search = specs.len();
            specs.extend(self.finders.iter().map(|tool| tool.spec.clone()));
            specs[search].description += &format!(" {}.", more.join(", "));
        }
        specs.extend(self.essential.iter().map(|tool| tool.spec.clone()));
        specs
    }

    pub(crate) fn deferred<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a ToolSpec> {
        shown(&self.deferred, rules)
    }

    pub(crate) fn servers<'a>(&'a self, rules: &'a Rules) -> impl Iterator<Item = &'a str> {
        let names = self.servers.iter().map(|(name, _)| name.as_str());
        names.filter(|name| !rules.hides_tool(&mcp::name(name, "")))
    }

    /// A tool that the agent has from the start, offered or not.
    pub(crate) fn built_in(&self, name: &str) -> Option<&Arc<Definition>> {
        let mut all =
            self.core.iter().chain(&self.deferred).chain(&self.finders).chain(&self.essential);
        all.find(|tool| tool.spec.name == name)
    }

    /// Looks up a tool. MCP servers are not started for this, so any name with a known server's prefix is accepted.
    pub(crate) fn find(&self, name: &str) -> Option<Arc<Definition>> {
        self.built_in(name).cloned().or_else(|| {
            let (server, _) = mcp::parts(name).filter(|_| is_listed(&self.toolset, name))?;
            let (_, is_local) = self.servers.iter().find(|(known, _)| known == server)?;
            Some(Arc::new(mcp::definition(name, *is_local)))
        })
    }

    pub(crate) fn unknown(&self, name: &str, rules: &Rules) -> ToolError {
        let known: Vec<_> = self.offered(rules).into_iter().map(|spec| spec.name).collect();
        ToolError::UnknownTool { name: name.into(), known: known.join(", ") }
    }
}

fn shown<'a>(tools: &'a [Arc<Definition>], rules: &'a Rules) -> impl Iterator<Item = &'a ToolSpec> {
    tools.iter().map(|tool| &tool.spec).filter(|spec| !rules.hides_tool(&spec.name))
}

/// Whether the role lists this MCP tool. The list's entries use the syntax of permission rules.
fn is_listed(toolset: &Toolset, tool: &str) -> bool {
    let covers = |entry: &String| {
        let rule = Rule::parse(Effect::Deny, entry, Source { name: String::new(), anchor: None });
        rule.is_ok_and(|rule| rule.matches(&Request::Other(tool), &Places::default()))
    };
    toolset.listed.as_ref().is_none_or(|listed| listed.iter().any(covers))
}
