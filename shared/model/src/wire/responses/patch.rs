//! OpenAI's `apply_patch` tool. Its calls become those of withy's own tools, so that the same rules and hooks see them.

use serde_json::{Map, Value, json};
use withy_policy::ToolName;
use withy_run::transcript::ToolCall;
use withy_run::words::shell_quoted;

use crate::wire::string_of;

pub(super) const CALL: &str = "apply_patch_call";

/// Replaces the `Edit` tool with `apply_patch` in a request's body.
pub(in crate::wire) fn offer_patch_tool(body: &mut Value) {
    let tools = body.get_mut("tools").and_then(Value::as_array_mut).into_iter().flatten();
    tools
        .filter(|tool| tool["name"] == ToolName::Edit.as_str())
        .for_each(|tool| *tool = json!({"type": "apply_patch"}));
}

/// Converts an `apply_patch` item to a call of withy's tools. The item is kept whole, to be sent back.
pub(super) fn read(item: Map<String, Value>) -> ToolCall {
    let operation = item.get("operation").cloned().unwrap_or_default();
    let (path, diff) = (string_of(&operation["path"]), string_of(&operation["diff"]));
    let side = |mark: char| {
        String::from_iter(
            diff.lines().filter_map(|line| line.strip_prefix(mark)).flat_map(|line| [line, "\n"]),
        )
    };
    let (tool, input) = match operation["type"].as_str() {
        Some("create_file") => (ToolName::Write, json!({"file_path": path, "content": side('+')})),
        Some("delete_file") => {
            (ToolName::Bash, json!({"command": format!("rm -- {}", shell_quoted(&path))}))
        }
        _ => (
            ToolName::Edit,
            json!({"file_path": path, "old_string": side('-'), "new_string": side('+'), "patch": diff}),
        ),
    };
    let id = item.get("call_id").map(string_of).unwrap_or_default();
    ToolCall { id, name: tool.as_str().to_owned(), arguments: input.to_string(), extra: item }
}

pub(super) fn is_patch(call: &ToolCall) -> bool {
    call.extra.get("type").is_some_and(|kind| kind == CALL)
}

#[cfg(test)]
mod tests {
    use withy_run::transcript::{ToolResult, ToolSpec};

    use super::*;
    use crate::wire::{Format, Reader, encode};
    use crate::{Message, Request};

    #[test]
    fn a_patch_is_an_edit_to_withy_and_goes_back_as_it_came() {
        let item = json!({"type": CALL, "call_id": "c", "status": "completed", "operation": {"type": "update_file", "path": "f", "diff": "@@\n-a\n+b\n"}});
        let mut reader = Reader::new(Format::Responses);
        reader.feed(json!({"output": [item]}).to_string().as_bytes()).unwrap();
        let reply = reader.finish().unwrap();
        assert_eq!(reply.calls().next().unwrap().name, "Edit");

        let result = ToolResult {
            call_id: "c".into(),
            output: "No.".into(),
            is_error: true,
            images: Vec::new(),
        };
        let tools =
            vec![ToolSpec { name: "Edit".into(), description: String::new(), schema: json!({}) }];
        let request = Request {
            tools,
            messages: vec![Message::Assistant(reply), Message::Results(vec![result])],
            ..Request::default()
        };
        let mut body = encode(Format::Responses, "gpt-6", &request);
        offer_patch_tool(&mut body);

        assert_eq!(body["tools"], json!([{"type": "apply_patch"}]));
        assert_eq!(
            body["input"],
            json!([item, {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "No."}])
        );
    }
}
