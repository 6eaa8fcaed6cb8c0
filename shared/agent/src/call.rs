//! What can be told of a tool call from the transcript alone.

use withy_policy::ToolName;
use withy_run::transcript::ToolCall;

const ARGUMENT_CHARS: usize = 160;

/// Whether the call may have changed files. Judged by name, since a stored call may use a tool that this job lacks.
pub(crate) fn may_write(call: &ToolCall) -> bool {
    ToolName::of(&call.name).is_none_or(|tool| tool.facts().mode.may_write())
}

/// The start of its arguments, on one line.
pub(crate) fn outline(call: &ToolCall) -> String {
    let mut arguments = call.arguments.chars();
    let shown: String = arguments.by_ref().take(ARGUMENT_CHARS).collect();
    shown.replace('\n', " ") + if arguments.next().is_some() { "…" } else { "" }
}
