//! The settings of tools as protobuf messages.

use withy_proto::v1;
use withy_proto::v1::mcp_server::Transport;

use super::missing;
use crate::{McpServer, PlanError, RecordedCall, Search, Skill, StandIn, ToolSettings, tools};

impl From<&ToolSettings> for v1::ToolSettings {
    fn from(settings: &ToolSettings) -> Self {
        let ToolSettings { is_powershell, search, servers, skills, stand_ins } = settings.clone();
        let skill = |Skill { name, description, instructions, folder }| v1::Skill {
            name,
            description,
            instructions,
            folder,
        };
        Self {
            is_powershell,
            search: search.map(|Search { api, base_url, key_env }| v1::Search {
                api,
                base_url,
                key_env,
            }),
            servers: servers.into_iter().map(|(name, it)| (name, write_server(it))).collect(),
            skills: skills.into_iter().map(skill).collect(),
            stand_ins: stand_ins.into_iter().map(|(name, it)| (name, write_stand_in(it))).collect(),
        }
    }
}

impl TryFrom<v1::ToolSettings> for ToolSettings {
    type Error = PlanError;

    fn try_from(message: v1::ToolSettings) -> Result<Self, PlanError> {
        let v1::ToolSettings { is_powershell, search, servers, skills, stand_ins } = message;
        let search =
            search.map(|it| Search::new(&it.api, Some(&it.base_url), it.key_env.as_deref()));
        let servers = servers
            .into_iter()
            .map(|(name, it)| Ok((tools::server_name(&name)?, read_server(it)?)));
        let stand_ins = stand_ins
            .into_iter()
            .map(|(name, it)| Ok((tools::replaceable(&name)?, read_stand_in(it)?)));
        let skill = |v1::Skill { name, description, instructions, folder }| Skill {
            name,
            description,
            instructions,
            folder,
        };
        Ok(Self {
            is_powershell,
            search: search.transpose()?,
            servers: servers.collect::<Result<_, PlanError>>()?,
            skills: skills.into_iter().map(skill).collect(),
            stand_ins: stand_ins.collect::<Result<_, PlanError>>()?,
        })
    }
}

impl Search {
    /// The engine as the gateway knows it, with its key.
    pub fn upstream(&self, variable: impl Fn(&str) -> Option<String>) -> v1::Upstream {
        let Search { api, base_url, key_env } = self.clone();
        let key = key_env
            .as_deref()
            .and_then(variable)
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty());
        v1::Upstream {
            api,
            base_url,
            key,
            key_env: key_env.unwrap_or_default(),
            ..v1::Upstream::default()
        }
    }
}

fn write_server(server: McpServer) -> v1::McpServer {
    let transport = match server {
        McpServer::Program { words, env } => {
            Transport::Program(v1::McpProgram { words, env: env.into_iter().collect() })
        }
        McpServer::Address { url, headers } => {
            Transport::Address(v1::McpAddress { url, headers: headers.into_iter().collect() })
        }
    };
    v1::McpServer { transport: Some(transport) }
}

fn read_server(server: v1::McpServer) -> Result<McpServer, PlanError> {
    Ok(match server.transport.ok_or_else(|| missing("the way to an MCP server"))? {
        Transport::Program(it) => {
            McpServer::Program { words: it.words, env: it.env.into_iter().collect() }
        }
        Transport::Address(it) => {
            McpServer::Address { url: it.url, headers: it.headers.into_iter().collect() }
        }
    })
}

fn write_stand_in(StandIn { recorded, answer, is_error }: StandIn) -> v1::StandIn {
    let call = |RecordedCall { input, output, is_error }| v1::RecordedCall {
        input: input.to_string(),
        output,
        is_error,
    };
    v1::StandIn { recorded: recorded.into_iter().map(call).collect(), answer, is_error }
}

fn read_stand_in(
    v1::StandIn { recorded, answer, is_error }: v1::StandIn,
) -> Result<StandIn, PlanError> {
    let call = |v1::RecordedCall { input, output, is_error }| {
        let input = serde_json::from_str(&input).map_err(|_| missing("a recorded call's input"))?;
        Ok(RecordedCall { input, output, is_error })
    };
    Ok(StandIn {
        recorded: recorded.into_iter().map(call).collect::<Result<_, PlanError>>()?,
        answer,
        is_error,
    })
}
