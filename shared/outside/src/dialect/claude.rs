//! Claude Code, through `claude -p --output-format stream-json`.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::{Value, json};
use withy_run::Usage;

use super::{
    Action, Dialect, Event, Fault, HOOK_SECONDS, Hook, Launch, Report, Setup, is_usage_limit,
    items, read_hook, result_text, text,
};

/// The tool with which Claude Code gives an answer that follows a schema.
const ANSWERING: &str = "StructuredOutput";

#[derive(Default)]
pub(super) struct Claude {
    result: Option<Value>,
    /// When the usage limit resets, if Claude Code has reached it.
    resets: Option<Timestamp>,
    /// The tool and the file of each call that its hook has asked about.
    asked: HashSet<(String, String)>,
}

impl Dialect for Claude {
    fn launch(&mut self, setup: &Setup<'_>) -> Result<Launch, String> {
        let hooks = json!([{"matcher": "", "hooks": [{"type": "command", "command": setup.hook, "timeout": HOOK_SECONDS}]}]);
        let settings = json!({"hooks": {"PreToolUse": hooks, "PostToolUse": hooks, "PermissionRequest": hooks}}).to_string();
        let schema = setup.schema.to_string();
        let max_turns = setup.max_turns.to_string();
        let (system, message) = setup.argument_and_input();
        let mut flags = vec!["-p", "--output-format", "stream-json", "--verbose"];
        // Only the hook can allow a call, and the repository's own hooks and servers are not started.
        flags.extend([
            "--permission-mode",
            "default",
            "--setting-sources",
            "",
            "--strict-mcp-config",
        ]);
        flags.extend([
            "--settings",
            &settings,
            "--json-schema",
            &schema,
            "--append-system-prompt",
            system,
        ]);
        flags.extend(setup.model.iter().flat_map(|model| ["--model", model.id()]));
        flags.extend(setup.effort().into_iter().flat_map(|effort| ["--effort", effort]));
        flags.extend(setup.resumed.iter().flat_map(|(session, _)| ["--resume", session]));
        if setup.agent.login {
            flags.extend(["--max-turns", &max_turns]);
        }
        Ok(Launch {
            words: setup.words()?.into_iter().chain(flags.into_iter().map(str::to_owned)).collect(),
            env: vec![
                ("CLAUDE_CONFIG_DIR", setup.folder.display().to_string()),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".to_owned()),
                // Rules read a command as starting at the top of the worktree.
                ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1".to_owned()),
                ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1".to_owned()),
            ],
            input: Some(message),
            ..Launch::default()
        })
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        let said: Value = serde_json::from_str(line).unwrap_or_default();
        let is_own = said["parent_tool_use_id"].is_null();
        match (said["type"].as_str(), &said["rate_limit_info"]) {
            (Some("system"), _) if said["subtype"] == "init" => {
                return vec![Event::Session(text(&said["session_id"]))];
            }
            (Some("assistant" | "user"), _) => {
                let is_reply = is_own && said["type"] == "assistant";
                return items(&said["message"]["content"])
                    .flat_map(|block| read_block(block, is_reply))
                    .collect();
            }
            (Some("rate_limit_event"), limit) if limit["status"] == "rejected" => {
                self.resets = limit["resetsAt"]
                    .as_i64()
                    .and_then(|second| Timestamp::from_second(second).ok());
            }
            (Some("result"), _) => self.result = Some(said),
            _ => {}
        }
        Vec::new()
    }

    fn hook(&mut self, said: &Value) -> Option<Hook> {
        let call = (text(&said["tool_name"]), text(&said["tool_input"]["file_path"]));
        // Claude Code asks again about files that it protects, such as `.npmrc`. A refused call never gets this far.
        if said["hook_event_name"] == "PermissionRequest" {
            let behavior = if self.asked.contains(&call) { "allow" } else { "deny" };
            let output =
                json!({"hookEventName": "PermissionRequest", "decision": {"behavior": behavior}});
            return Some(Hook::Confirming(json!({"hookSpecificOutput": output}).to_string()));
        }
        self.asked.insert(call);
        match read_hook(said, |action| vec![action])? {
            Hook::Before { .. } if said["tool_name"] == ANSWERING => Some(Hook::Answering),
            hook => Some(hook),
        }
    }

    fn reply(&self, _: &Value, decision: Result<Option<Value>, String>) -> Result<String, String> {
        let mut output = json!({"hookEventName": "PreToolUse", "permissionDecision": "allow"});
        if let Some(input) = decision? {
            output["updatedInput"] = input;
        }
        Ok(json!({"hookSpecificOutput": output}).to_string())
    }

    fn end(&mut self) -> Report {
        let Some(result) = self.result.take() else {
            return Report { fault: Some(Fault::NoResult), ..Report::default() };
        };
        let has_failed = result["is_error"] == true || result["subtype"] != "success";
        let models = result["modelUsage"].as_object().into_iter().flatten();
        Report {
            text: if has_failed { String::new() } else { text(&result["result"]) },
            answer: Some(result["structured_output"].clone()).filter(Value::is_object),
            fault: has_failed.then(|| self.fault(&result)),
            spent: models.map(|(model, counts)| (priced_name(model), usage(counts))).collect(),
            calls: result["num_turns"]
                .as_u64()
                .and_then(|turns| turns.try_into().ok())
                .unwrap_or(1),
        }
    }
}

impl Claude {
    fn fault(&self, result: &Value) -> Fault {
        let said = [&result["result"], &result["errors"], &result["subtype"]].map(result_text);
        let message = said.into_iter().find(|it| !it.trim().is_empty()).unwrap_or_default();
        // Older releases put the reset time after a `|` in the message.
        let stated = message
            .rsplit_once('|')
            .and_then(|(_, second)| Timestamp::from_second(second.trim().parse().ok()?).ok());
        match (self.resets.or(stated), result["api_error_status"].as_u64()) {
            (Some(time), _) => Fault::Halted(format!(
                "has reached its usage limit, which resets at {}",
                time.strftime("%F %R UTC")
            )),
            _ if is_usage_limit(&message) => {
                Fault::Halted(format!("has reached its usage limit: {message}"))
            }
            (_, status) if status == Some(401) || result["api_error"] == "no_credential" => {
                Fault::Halted(format!("is not signed in, or its key was refused: {message}"))
            }
            (_, Some(429 | 500..)) => Fault::Halted(format!("can't reach its model: {message}")),
            _ => Fault::Failed(message),
        }
    }
}

fn read_block(block: &Value, is_reply: bool) -> Vec<Event> {
    match block["type"].as_str() {
        Some("text") if is_reply => vec![Event::Said(text(&block["text"]))],
        Some("tool_use") if block["name"] != ANSWERING => {
            let todos =
                serde_json::from_value(block["input"]["todos"].clone()).ok().map(Event::Todos);
            let actions = vec![Action::new(&text(&block["name"]), block["input"].clone())];
            todos.into_iter().chain([Event::Began { id: text(&block["id"]), actions }]).collect()
        }
        Some("tool_result") => vec![Event::Ended {
            id: text(&block["tool_use_id"]),
            output: result_text(&block["content"]),
            is_error: block["is_error"] == true,
        }],
        _ => Vec::new(),
    }
}

/// The model's name in the price table, without the suffix that marks a larger window, such as `[1m]`.
fn priced_name(model: &str) -> String {
    format!("anthropic/{}", model.split('[').next().unwrap_or(model))
}

fn usage(counts: &Value) -> Usage {
    let [plain, cached_tokens, cache_write_tokens, output_tokens] =
        ["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens"]
            .map(|key| counts[key].as_u64().unwrap_or(0));
    let input_tokens = plain.saturating_add(cached_tokens).saturating_add(cache_write_tokens);
    Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens, ..Usage::default() }
}
