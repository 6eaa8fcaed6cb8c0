//! Codex, through `codex exec --json`.

use serde_json::{Value, json};
use withy_model::Api;
use withy_run::Usage;
use withy_run::transcript::{Todo, TodoStatus};

use super::{
    Action, Dialect, Event, Fault, HOOK_SECONDS, Hook, Launch, Report, Setup, is_usage_limit,
    items, read_hook, result_text, text,
};
use crate::answer;

/// Bypasses Codex's sandbox, which can't be set up inside withy's, and its hook trust, as it gets only withy's hooks.
const FLAGS: [&str; 5] = [
    "--json",
    "--dangerously-bypass-approvals-and-sandbox",
    "--dangerously-bypass-hook-trust",
    "--ignore-user-config",
    "--skip-git-repo-check",
];

const SETTINGS: [&str; 6] = [
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "features.plugins=false",
    // A login shell would reset the PATH.
    "allow_login_shell=false",
    // It gets the repository's instructions from withy, as they were when the job began.
    "project_doc_max_bytes=0",
    // The provider would run the search itself, with no hook to check it.
    "web_search=\"disabled\"",
];

/// The lines of a patch that name a file, and the tool that each amounts to.
const PATCH_HEADS: [(&str, &str); 4] = [
    ("*** Add File:", "Write"),
    ("*** Update File:", "Edit"),
    ("*** Delete File:", "Edit"),
    ("*** Move to:", "Edit"),
];

#[derive(Default)]
pub(super) struct Codex {
    model: String,
    report: Report,
    is_complete: bool,
    /// Codex reports each retry as an error too, so this counts only if the turn never completes.
    last_error: Option<String>,
    /// Whether a hook has fired. Hooks and output use different ids for one call, so calls in the output are then ignored.
    is_hooked: bool,
}

impl Dialect for Codex {
    fn launch(&mut self, setup: &Setup<'_>) -> Result<Launch, String> {
        self.model = setup.model.map_or("openai/codex".to_owned(), ToString::to_string);
        // A JSON string is also a TOML string.
        let hooks = format!(
            "[{{hooks=[{{type=\"command\",command={},timeout={HOOK_SECONDS}}}]}}]",
            json!(setup.hook)
        );
        let (system, message) = setup.argument_and_input();
        let mut settings = Vec::from(SETTINGS.map(str::to_owned));
        settings.extend([
            format!("hooks.PreToolUse={hooks}"),
            format!("hooks.PostToolUse={hooks}"),
            format!("developer_instructions={}", json!(system)),
        ]);
        settings.extend(setup.model.map(|model| format!("model={}", json!(model.id()))));
        settings.extend(setup.effort().map(|it| format!("model_reasoning_effort={}", json!(it))));
        if !setup.agent.login {
            let url = json!(
                setup.keys.url(setup.model.map_or("openai", |model| model.provider()), Api::OpenAi)
            );
            settings.push("model_provider=\"withy\"".to_owned());
            settings.push(format!(
                "model_providers.withy={{name=\"withy\",base_url={url},env_key=\"OPENAI_API_KEY\",wire_api=\"responses\",\
                 request_max_retries=0,stream_max_retries=2}}"
            ));
        }
        let mut own = setup.words()?.into_iter();
        let mut words =
            Vec::from_iter(own.next().into_iter().chain(["exec".to_owned()]).chain(own));
        words.extend(setup.resumed.map(|_| "resume".to_owned()));
        words.extend(FLAGS.map(str::to_owned));
        words.extend(["--output-schema".to_owned(), setup.schema_file.display().to_string()]);
        words.extend(settings.into_iter().flat_map(|setting| ["-c".to_owned(), setting]));
        words.extend(
            setup.resumed.map(|(session, _)| session).into_iter().chain(["-"]).map(str::to_owned),
        );
        let mut env = vec![("CODEX_HOME", setup.folder.display().to_string())];
        env.extend((!setup.agent.login).then(|| ("CODEX_API_KEY", setup.keys.token.clone())));
        Ok(Launch { words, env, input: Some(message), ..Launch::default() })
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        let said: Value = serde_json::from_str(line).unwrap_or_default();
        match said["type"].as_str().unwrap_or_default() {
            "thread.started" => return vec![Event::Session(text(&said["thread_id"]))],
            kind @ ("item.started" | "item.updated" | "item.completed") => {
                return self.read_item(&said["item"], kind == "item.completed");
            }
            "turn.completed" => {
                self.is_complete = true;
                self.report.spent.insert(self.model.clone(), usage(&said["usage"]));
            }
            "turn.failed" => self.report.fault = Some(fault(text(&said["error"]["message"]))),
            "error" => self.last_error = Some(text(&said["message"])),
            _ => {}
        }
        Vec::new()
    }

    fn hook(&mut self, said: &Value) -> Option<Hook> {
        self.is_hooked = true;
        read_hook(said, |action| match action.tool.as_str() {
            "apply_patch" => patched_files(&text(&action.input["command"])),
            "update_plan" => vec![Action::new("TodoWrite", action.input)],
            "view_image" => vec![Action::new("Read", json!({"file_path": action.input["path"]}))],
            _ => vec![action],
        })
    }

    fn end(&mut self) -> Report {
        let mut report = std::mem::take(&mut self.report);
        if !self.is_complete {
            report.fault =
                report.fault.or(self.last_error.take().map(fault)).or(Some(Fault::NoResult));
        }
        Report { answer: answer::at_end(&report.text), calls: report.calls + 1, ..report }
    }
}

impl Codex {
    fn read_item(&mut self, item: &Value, is_over: bool) -> Vec<Event> {
        let (actions, output) = match item["type"].as_str().unwrap_or_default() {
            "agent_message" if is_over => {
                self.report.text = text(&item["text"]);
                return vec![Event::Said(self.report.text.clone())];
            }
            "todo_list" => return vec![Event::Todos(items(&item["items"]).map(todo).collect())],
            "command_execution" => (
                vec![Action::new("Bash", json!({"command": item["command"]}))],
                &item["aggregated_output"],
            ),
            "file_change" => {
                let action = |change: &Value| {
                    Action::new(
                        if change["kind"] == "add" { "Write" } else { "Edit" },
                        json!({"file_path": change["path"]}),
                    )
                };
                (items(&item["changes"]).map(action).collect(), &Value::Null)
            }
            "mcp_tool_call" => {
                let tool = format!("mcp__{}__{}", text(&item["server"]), text(&item["tool"]));
                (vec![Action::new(&tool, item["arguments"].clone())], &item["result"])
            }
            "web_search" => {
                (vec![Action::new("WebSearch", json!({"query": item["query"]}))], &Value::Null)
            }
            _ => return Vec::new(),
        };
        self.report.calls += u32::from(is_over);
        if self.is_hooked {
            return Vec::new();
        }
        let id = text(&item["id"]);
        let is_error =
            item["status"] == "failed" || item["exit_code"].as_i64().is_some_and(|code| code != 0);
        let ended =
            is_over.then(|| Event::Ended { id: id.clone(), output: result_text(output), is_error });
        [Event::Began { id, actions }].into_iter().chain(ended).collect()
    }
}

/// One action for each file, with the lines that the patch adds to it.
fn patched_files(patch: &str) -> Vec<Action> {
    let mut files: Vec<(&str, &str, String)> = Vec::new();
    for line in patch.lines() {
        let head = PATCH_HEADS
            .iter()
            .find_map(|(head, tool)| Some((*tool, line.trim().strip_prefix(head)?.trim())));
        match (head, line.strip_prefix('+').zip(files.last_mut())) {
            (Some((tool, path)), _) => files.push((tool, path, String::new())),
            (None, Some((added, (_, _, text)))) => text.extend([added, "\n"]),
            (None, None) => {}
        }
    }
    let action = |(tool, path, added)| {
        Action::new(
            tool,
            json!({"file_path": path, if tool == "Write" { "content" } else { "new_string" }: added}),
        )
    };
    files.into_iter().map(action).collect()
}

fn fault(message: String) -> Fault {
    if is_usage_limit(&message) {
        Fault::Halted(format!("has reached its usage limit: {message}"))
    } else if message.contains("401 Unauthorized") {
        Fault::Halted(format!("is not signed in, or its key was refused: {message}"))
    } else {
        Fault::Failed(message)
    }
}

fn todo(item: &Value) -> Todo {
    let status =
        if item["completed"] == true { TodoStatus::Completed } else { TodoStatus::Pending };
    Todo { content: text(&item["text"]), status }
}

fn usage(counts: &Value) -> Usage {
    let count = |key: &str| counts[key].as_u64().unwrap_or(0);
    Usage {
        input_tokens: count("input_tokens"),
        cached_tokens: count("cached_input_tokens"),
        cache_write_tokens: count("cache_write_input_tokens"),
        output_tokens: count("output_tokens"),
        reasoning_tokens: count("reasoning_output_tokens"),
        ..Usage::default()
    }
}
