//! Makes an outside agent's call of its own tool look like a call of withy's.
//!
//! Such calls go through the usual pipeline. Where the tool would run, the call is handed to the agent and waits for its result.

use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use withy_policy::ToolName;
use withy_policy::tool::{Access, Mode};

use crate::{
    Outcome, Workspace,
    error::ToolError,
    permission::Permission,
    tools::{Context, Invocation},
};

/// Claude Code tools that only organise the agent's own work. Harmless tools that withy also has are not listed here.
const HARMLESS: [&str; 7] =
    ["TaskCreate", "TaskGet", "TaskList", "TaskOutput", "TaskStop", "TaskUpdate", "ToolSearch"];

/// Carries a permitted call's final input to the outside agent, with a channel for its result.
pub(crate) type Handover = mpsc::Sender<(Value, oneshot::Sender<Outcome>)>;

pub(crate) fn bind(
    workspace: &Workspace,
    tool: &str,
    input: &Value,
    handover: Handover,
) -> Result<(Mode, Invocation), ToolError> {
    let (permission, own_name) = class(tool, input);
    let mode = match &permission {
        Permission::Write(_) => Mode::Writes,
        Permission::Run(_) | Permission::PowerShell(_) => Mode::Runs,
        _ => Mode::Reads,
    };
    let is_given = match &permission {
        Permission::Harmless => true,
        // Read-only commands are allowed in any role, since some agents have no other way to read files.
        Permission::Run(command) if withy_policy::only_reads(command, &workspace.places) => true,
        _ => workspace.toolset.has(own_name),
    };
    if !is_given {
        return Err(ToolError::Denied(format!("`{tool}` is not among the tools of your role")));
    }
    let has_file =
        matches!(ToolName::of(tool), Some(ToolName::Read | ToolName::Edit | ToolName::Write));
    let input = input.clone();
    let run = move |context: Context| async move {
        let (result, reported) = oneshot::channel();
        handover.send((input, result)).await.map_err(|_| ToolError::Cancelled)?;
        let read = has_file.then(|| context.target.relative().to_owned());
        Ok(Outcome { read, ..reported.await.map_err(|_| ToolError::Cancelled)? })
    };
    Ok((mode, Invocation { permission, run: Box::new(|context| Box::pin(run(context))) }))
}

/// What a call asks for, and the tool that a role must list for it. The names and fields are Claude Code's.
pub(crate) fn class<'a>(tool: &'a str, input: &Value) -> (Permission, &'a str) {
    let field = |names: &[&str]| {
        names.iter().find_map(|name| input[name].as_str()).unwrap_or_default().to_owned()
    };
    let path = || field(&["file_path", "notebook_path", "path"]);
    let known = match tool {
        "NotebookEdit" => Some(ToolName::Edit),
        "PowerShell" => return (Permission::PowerShell(field(&["command"])), "Bash"),
        _ => ToolName::of_alias(tool),
    };
    let permission = match known.map(|tool| tool.facts().access) {
        Some(Access::Read) => Permission::Read(path()),
        Some(Access::Edit) => Permission::Write(path()),
        _ if input["command"].is_string() => return (Permission::Run(field(&["command"])), "Bash"),
        Some(Access::Fetch) => {
            let url = reqwest::Url::parse(&field(&["url"])).ok();
            let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
            Permission::Fetch(host.trim_end_matches('.').to_owned())
        }
        Some(Access::Skill) => Permission::Skill(field(&["skill"])),
        Some(Access::Delegate) => Permission::Delegate(field(&["subagent_type"])),
        Some(Access::Harmless) => Permission::Harmless,
        _ if HARMLESS.contains(&tool) => Permission::Harmless,
        _ => Permission::Other,
    };
    (permission, known.map_or(tool, |known| known.as_str()))
}
