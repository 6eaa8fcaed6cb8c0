//! The tools of MCP servers. A server is started when it is first needed, and ends with the job.

mod connect;
mod result;

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::{Map, Value, json};
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};
use withy_policy::tool::Mode;
use withy_run::ToolSettings;
use withy_run::transcript::ToolSpec;

use self::connect::Connection;
use crate::{
    Outcome,
    error::ToolError,
    permission::Permission,
    text,
    tools::{Context, Definition, Invocation},
};

const PREFIX: &str = "mcp__";
const CALL_LIMIT: Duration = Duration::from_secs(5 * 60);

/// Each server's connection, if it has one, by its name.
pub(crate) struct Servers(HashMap<String, Mutex<Option<Arc<Connection>>>>);

pub(crate) fn name(server: &str, tool: &str) -> String {
    format!("{PREFIX}{server}__{tool}")
}

/// The server and the tool that a name stands for.
pub(crate) fn parts(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PREFIX)?.split_once("__")
}

/// Defines an MCP tool. The server validates the input itself, and its claim that a tool is read-only is not trusted.
pub(crate) fn definition(name: &str, is_local: bool) -> Definition {
    let spec = ToolSpec {
        name: name.into(),
        description: String::new(),
        schema: json!({"type": "object"}),
    };
    let name = name.to_owned();
    let bind = move |input| {
        let (Value::Object(input), name) = (input, name.clone()) else {
            return Err("they are not an object".into());
        };
        let run = async move |context: Context| {
            context
                .cancel
                .run_until_cancelled(call(&context, &name, input))
                .await
                .ok_or(ToolError::Cancelled)?
        };
        Ok(Invocation {
            permission: Permission::Served { is_local },
            run: Box::new(|context| Box::pin(run(context))),
        })
    };
    Definition { spec, mode: Mode::Runs, bind: Box::new(bind) }
}

pub(crate) async fn tools(context: &Context, server: &str) -> Result<Vec<ToolSpec>, ToolError> {
    let connection = context.cancel.run_until_cancelled(connection(context, server)).await;
    Ok(connection.ok_or(ToolError::Cancelled)??.tools.clone())
}

impl Servers {
    pub(crate) fn new(settings: &ToolSettings) -> Servers {
        Servers(settings.servers.keys().map(|name| (name.clone(), Mutex::default())).collect())
    }

    /// Whether a server that has been started has a tool of this name.
    pub(crate) fn has_listed(&self, name: &str) -> bool {
        let connection =
            parts(name).and_then(|(server, _)| self.0.get(server)?.try_lock().ok()?.clone());
        connection.is_some_and(|it| it.tools.iter().any(|tool| tool.name == name))
    }
}

/// The server's connection, opened on first use and again if it has closed.
async fn connection(context: &Context, server: &str) -> Result<Arc<Connection>, ToolError> {
    let workspace = &context.tool_state.workspace;
    let mut kept = context.tool_state.servers.0[server].lock().await;
    if let Some(connection) = kept.as_ref().filter(|it| !it.service.is_transport_closed()) {
        return Ok(connection.clone());
    }
    match connect::connect(server, workspace).await {
        Ok(connection) => Ok(kept.insert(Arc::new(connection)).clone()),
        Err(why) => {
            let why = connect::hide_variable_values(why, server, workspace);
            workspace
                .run_link
                .warn(format!("the MCP server `{server}` can't be used: {why}"))
                .await;
            Err(ToolError::Advice(format!(
                "The MCP server `{server}` can't be used.\n{}",
                quoted(server, &why)
            )))
        }
    }
}

async fn call(
    context: &Context,
    name: &str,
    input: Map<String, Value>,
) -> Result<Outcome, ToolError> {
    let (server, tool) = parts(name).expect("only such a name has this definition");
    let connection = connection(context, server).await?;
    let Some(spec) = connection.tools.iter().find(|spec| spec.name == name) else {
        return Err(ToolError::Advice(format!(
            "The MCP server `{server}` has no tool `{tool}`. ToolSearch lists its tools."
        )));
    };
    let request = json!({"name": tool, "arguments": input, "_meta": {"traceparent": context.trace.to_string()}});
    let answer = async {
        let request = serde_json::from_value(request).map_err(connect::plain)?;
        let answer = timeout(CALL_LIMIT, connection.service.call_tool(request)).await;
        answer.map_err(|_| format!("it gave no answer in {CALL_LIMIT:?}"))?.map_err(connect::plain)
    };
    let outcome = match answer.await {
        Ok(answer) => spawn_blocking(move || result::outcome(&json!(answer))).await?,
        Err(why) => {
            ToolError::Advice(format!("The call failed: {why}\nIts input is: {}", spec.schema))
                .into()
        }
    };
    let output =
        connect::hide_variable_values(outcome.output, server, &context.tool_state.workspace);
    Ok(Outcome { output: quoted(server, &output), ..outcome })
}

fn quoted(server: &str, said: &str) -> String {
    text::untrusted(&format!("the MCP server `{server}`"), said)
}
