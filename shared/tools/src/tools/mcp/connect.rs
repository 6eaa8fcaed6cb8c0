//! Starts an MCP server in the sandbox or reaches one through the gateway, and learns its tools.

use std::{collections::BTreeMap, time::Duration};

use rmcp::{
    RoleClient,
    model::ProtocolVersion,
    service::{ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        IntoTransport, StreamableHttpClientTransport, async_rw::AsyncRwTransport,
        streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use withy_run::transcript::ToolSpec;
use withy_run::{McpServer, expand};
use withy_system::timeout;

use crate::{Workspace, server::Server};

/// A server that is run through a package manager may have to be unpacked first.
const START_LIMIT: Duration = Duration::from_secs(60);
const MESSAGE_BYTES: usize = 16 << 20;
/// Shorter values, such as ports or plain words, are not redacted: they would match by chance.
const SECRET_BYTES: usize = 8;

pub(super) struct Connection {
    pub service: RunningService<RoleClient, ()>,
    pub tools: Vec<ToolSpec>,
    _process: Option<Server>,
}

/// Redacts the values of the user's variables from a server's output or a connection error.
pub(super) fn hide_variable_values(
    mut text: String,
    server: &str,
    workspace: &Workspace,
) -> String {
    let McpServer::Address { url, headers } = &workspace.settings.servers[server] else {
        return text;
    };
    let names = headers.values().chain([url]).flat_map(|it| it.split("${").skip(1));
    for name in names.filter_map(|rest| rest.split(['}', ':']).next()) {
        let value = workspace.variables.of_user.get(name).map(|value| value.trim());
        if let Some(value) = value.filter(|value| value.len() >= SECRET_BYTES) {
            text = text.replace(value, &format!("${{{name}}}"));
        }
    }
    text
}

/// An error without the names of the library's types, and without the address, in which a key may be encoded.
pub(super) fn plain(error: impl ToString) -> String {
    let text = error.to_string();
    let cause = text.rsplit_once("] error: ").map_or(text.as_str(), |(_, cause)| cause);
    cause.split(" for url (").next().unwrap_or(cause).to_owned()
}

/// Tries both MCP handshakes, each on a fresh connection, since a server may crash on the one that it does not know.
pub(super) async fn connect(name: &str, workspace: &Workspace) -> Result<Connection, String> {
    let stateless =
        ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] };
    let either = async {
        match begin(name, workspace, ClientLifecycleMode::Initialize).await {
            Err(first) => begin(name, workspace, stateless).await.map_err(|_| first),
            connected => connected,
        }
    };
    timeout(START_LIMIT, either)
        .await
        .unwrap_or_else(|_| Err(format!("it did not answer in {START_LIMIT:?}")))
}

async fn begin(
    name: &str,
    workspace: &Workspace,
    mode: ClientLifecycleMode,
) -> Result<Connection, String> {
    match &workspace.settings.servers[name] {
        McpServer::Program { words, env } => {
            let fill = |text: &String| {
                fill_in(
                    text,
                    &workspace.variables.of_commands,
                    workspace,
                    "is not passed to commands: add it to `sandbox.env`",
                )
            };
            let words = words.iter().map(fill).collect::<Result<Vec<_>, _>>()?;
            let env = env
                .iter()
                .map(|(name, value)| Ok((name.clone(), fill(value)?)))
                .collect::<Result<_, String>>()?;
            let (mut server, pipes) = Server::start(&workspace.sandbox, &words, env)
                .map_err(|error| error.to_string())?;
            let transport = AsyncRwTransport::new_client(pipes.output, pipes.input)
                .with_max_line_length(MESSAGE_BYTES);
            match greet(name, transport, mode).await {
                Ok(connection) => Ok(Connection { _process: Some(server), ..connection }),
                Err(why) => Err(server.last_words().await.unwrap_or(why)),
            }
        }
        McpServer::Address { url, headers } => {
            let fill = |text: &String| {
                fill_in(text, &workspace.variables.of_user, workspace, "is not set")
            };
            let mut config = StreamableHttpClientTransportConfig::with_uri(fill(url)?);
            for (name, value) in headers {
                let header = name.parse().ok().zip(fill(value)?.trim().parse().ok());
                config
                    .custom_headers
                    .extend([header.ok_or_else(|| format!("its header `{name}` is not valid"))?]);
            }
            let client = workspace.web.client().await.map_err(|error| error.to_string())?;
            greet(name, StreamableHttpClientTransport::with_client(client, config), mode).await
        }
    }
}

async fn greet<E: std::error::Error + Send + Sync + 'static, A>(
    server: &str,
    transport: impl IntoTransport<RoleClient, E, A>,
    mode: ClientLifecycleMode,
) -> Result<Connection, String> {
    let service = ().serve_with_lifecycle(transport, mode).await.map_err(plain)?;
    let listed = service.list_all_tools().await.map_err(plain)?;
    let tools = listed.into_iter().map(|tool| ToolSpec {
        name: super::name(server, &tool.name),
        description: tool.description.unwrap_or_default().into_owned(),
        schema: (*tool.input_schema).clone().into(),
    });
    Ok(Connection { service, tools: tools.collect(), _process: None })
}

/// Expands `${NAME}` in `text`. `lack` ends the error message for a variable that is not in `variables`.
fn fill_in(
    text: &str,
    variables: &BTreeMap<String, String>,
    workspace: &Workspace,
    lack: &str,
) -> Result<String, String> {
    let variable = |name: &str| match name {
        "CLAUDE_PROJECT_DIR" | "workspaceFolder" | "PWD" => {
            Some(workspace.places.worktree.display().to_string())
        }
        _ => variables.get(name).cloned(),
    };
    expand(text, variable).map_err(|name| format!("it needs the variable {name}, which {lack}"))
}
