//! A plan and its settings, as the messages of `plan.proto` and `tools.proto`.

use std::collections::BTreeMap;

use withy_policy::hooks::Hook;
use withy_policy::{Rule, Rules};
use withy_proto::v1;
use withy_proto::v1::mcp_server::Transport;

use super::{message, wire};
use crate::plan::Parts;
use crate::proof::Tests;
use crate::settings::{permissions, sandbox};
use crate::{
    Action, AgentKind, Approver, Budget, EarlierRun, Effort, Limits, McpServer, ModelName,
    OutsideAgent, Permissions, Plan, PlanError, Planning, Price, Provider, Proving, RecordedCall,
    Regenerate, Role, Round, SandboxSettings, Scope, Search, Services, Settings, Skill, StandIn,
    SupervisorSettings, Task, TaskId, TestSettings, Tier, ToolSettings,
};

message!(Parts => v1::Plan {
    goal, tasks, scripts, roles, planning,
    settings or return Err(PlanError::missing("its settings")),
});
message!(Planning => v1::Planning { approver, earlier });
message!(EarlierRun => v1::Earlier { run, report, origin, is_origin_dirty });
message!(Role => v1::Role {
    name, description, instructions, tools, delegates, model, max_turns, warnings, effort });
message!(Task => v1::Task {
    id, after, writes, check, worker, agent, acceptance, plan_first, review, bounds, effort,
    action or return Err(PlanError::missing("a prompt or a command")),
    limits or return Err(PlanError::missing("a task's limits")),
    budget or Budget::default(),
});

macro_rules! limits_message {
    ($($(#[$doc:meta])* $name:ident $(as $wire:ident)?: $type:ty { $($facts:tt)* })*) => {
        message!(Limits => v1::Limits { $($name $(as $wire)?),* });
    };
}
crate::task_limits!(limits_message);

message!(Settings => v1::Settings {
    check, parallel, setup, fix, check_retries, regenerate, keep, keep_in_checks, folder, env,
    providers, fallback, prices, hosts, hooks, worker, agents, effort, escalate, is_sealed, is_sparse,
    check_timeout as check_timeout_ms,
    limits or return Err(PlanError::missing("its limits")),
    budget or Budget::default(),
    default_budget or Budget::DEFAULT,
    sandbox or SandboxSettings::default(),
    permissions or Permissions::default(),
    supervisor as crew or SupervisorSettings::default(),
    tools or ToolSettings::default(),
    tests or TestSettings::default(),
} flat services: Services { up as services_up, down as services_down });
message!(SupervisorSettings => v1::Crew {
    model, agent, supervisor_model, review, review_model, replans, reviewer, skips_last_review });
message!(TestSettings => v1::TestSettings { reports, must_pass, accepts_known_failures, is_unguarded, proving });
message!(SandboxSettings => v1::Sandbox {
    is_off, read, write, ports, env, memory_mib, cpu_seconds, processes, setup_hosts
} local accepts_gaps);
message!(Permissions => v1::Permissions { wait, expiry as expiry_ms } flat rules: Rules {
    rules as rules, ask_by_default as ask_by_default, is_default_firm as is_default_firm
});
message!(Budget => v1::Budget { max_tokens, max_usd });
message!(Provider => v1::Provider { api, base_url, key_env, concurrency, retries, headers, key_command, timeout as timeout_ms });
message!(Price => v1::Price { input, output, cache_read, cache_write, tier });
message!(Tier => v1::Tier { above, input, output, cache_read, cache_write });
message!(OutsideAgent => v1::OutsideAgent { kind, words, login });
message!(ToolSettings => v1::ToolSettings { is_powershell, search, servers, skills, stand_ins });
message!(Search => v1::Search { api, base_url, key_env });
message!(Skill => v1::Skill { name, description, instructions, folder });
message!(StandIn => v1::StandIn { recorded, answer, is_error });
message!(RecordedCall => v1::RecordedCall { input, output, is_error });

wire!(Effort => String, |effort| effort.as_str().to_owned(), |word| word.parse());
wire!(TaskId => String, |id| id.to_string(), |text| text.parse());
wire!(ModelName => String, |model| model.to_string(), |text| Self::stored(&text));
wire!(u16 => u32, |port| u32::from(*port), |port| {
    Self::try_from(port).or_else(|_| sandbox::port(port.into()))
});
wire!(Rule => v1::Rule, |rule| rule.into(), |rule| {
    Self::try_from(rule).map_err(|error| permissions::bad_rule(&error))
});
wire!(Hook => v1::Hook, |hook| hook.into(), |hook| {
    Self::try_from(hook).map_err(|error| permissions::bad_hook(&error))
});
wire!(serde_json::Value => String, |input| input.to_string(), |text| {
    serde_json::from_str(&text).map_err(|_| PlanError::missing("a recorded call's input"))
});
wire!(
    Scope => v1::Scope,
    |scope| v1::Scope { patterns: scope.patterns().to_vec() },
    |scope| Ok(Self::stored(scope.patterns)),
);
wire!(
    Regenerate => BTreeMap<String, String>,
    |own| own.rules().map(|(pattern, command)| (pattern.into(), command.into())).collect(),
    |rules| Ok(Self::stored(rules)),
);
wire!(
    Action => v1::task::Action,
    |action| match action {
        Self::Prompt { prompt, model } => {
            v1::task::Action::Prompt(v1::Prompt { text: prompt.clone(), model: model.to_string() })
        }
        Self::Command { run } => v1::task::Action::Run(run.clone()),
    },
    |action| Ok(match action {
        v1::task::Action::Prompt(v1::Prompt { text, model }) => {
            Self::Prompt { prompt: text, model: ModelName::stored(&model)? }
        }
        v1::task::Action::Run(run) => Self::Command { run },
    }),
);
wire!(
    McpServer => v1::McpServer,
    |server| v1::McpServer {
        transport: Some(match server.clone() {
            Self::Program { words, env } => Transport::Program(v1::McpProgram { words, env }),
            Self::Address { url, headers } => Transport::Address(v1::McpAddress { url, headers }),
        }),
    },
    |server| match server.transport {
        Some(Transport::Program(v1::McpProgram { words, env })) => Ok(Self::Program { words, env }),
        Some(Transport::Address(v1::McpAddress { url, headers })) => Ok(Self::Address { url, headers }),
        None => Err(PlanError::missing("the way to an MCP server")),
    },
);

/// Converts an enum whose variants have the same names in proto.
macro_rules! variants {
    ($name:ident { $($variant:ident),* }, $what:literal) => {
        wire!(
            $name => i32,
            |own| match own { $(Self::$variant => v1::$name::$variant.into(),)* },
            |number| match v1::$name::try_from(number) {
                $(Ok(v1::$name::$variant) => Ok(Self::$variant),)*
                _ => Err(PlanError::missing($what)),
            },
        );
    };
}
variants!(Approver { Person, Advance, Nobody }, "its `approver`");
variants!(Proving { Report, Off, Require }, "its `proving`");
variants!(AgentKind { Claude, Codex, Command, Acp }, "an agent's `kind`");

impl From<&Plan> for v1::Plan {
    fn from(plan: &Plan) -> Self {
        (&plan.parts).into()
    }
}

/// What a client sends must then be [`Plan::checked`].
impl TryFrom<v1::Plan> for Plan {
    type Error = PlanError;

    fn try_from(message: v1::Plan) -> Result<Self, PlanError> {
        Self::stored(message.try_into()?)
    }
}

impl From<Budget> for v1::Budget {
    fn from(budget: Budget) -> Self {
        (&budget).into()
    }
}

impl From<Price> for v1::Price {
    fn from(price: Price) -> Self {
        (&price).into()
    }
}

impl From<Round> for v1::Round {
    fn from(round: Round) -> Self {
        let Round { loop_id, number, progress, schedule, until, until_tests, earlier_changes } =
            round;
        let until_tests = until_tests.encode();
        let earlier_changes = earlier_changes.into_iter().map(Into::into).collect();
        Self { loop_id, number, progress, schedule, until, until_tests, earlier_changes }
    }
}

impl From<v1::Round> for Round {
    fn from(round: v1::Round) -> Self {
        let v1::Round { loop_id, number, progress, schedule, until, until_tests, earlier_changes } =
            round;
        let until_tests = Tests::decode(&until_tests).unwrap_or_default();
        let earlier_changes = earlier_changes.into_iter().flat_map(TryInto::try_into).collect();
        Self { loop_id, number, progress, schedule, until, until_tests, earlier_changes }
    }
}

impl Search {
    /// The engine as the gateway knows it, with its key.
    pub fn upstream(&self, variable: impl Fn(&str) -> Option<String>) -> v1::Upstream {
        let Search { api, base_url, key_env } = self.clone();
        let key = key_env.as_deref().and_then(variable);
        let key = key.map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let key_env = key_env.unwrap_or_default();
        v1::Upstream { api, base_url, key, key_env, ..v1::Upstream::default() }
    }
}
