//! The Agent Client Protocol, version 1. withy offers no files or terminals, so the agent uses its own, in the sandbox.

use std::collections::HashMap;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    self as acp, AGENT_METHOD_NAMES as AGENT, CLIENT_METHOD_NAMES as CLIENT, ContentBlock,
    JsonRpcMessage, PermissionOptionKind, RequestId, RequestPermissionOutcome, Response,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus, ToolKind,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use withy_policy::ToolName;

use super::{
    Action, Dialect, Event, Fault, Launch, Report, Setup, is_usage_limit, items, result_text, text,
    unchanged,
};
use crate::briefing::join;

const VERSION: ProtocolVersion = ProtocolVersion::V1;
const MAX_TEXT_BYTES: usize = 1 << 20;
const NO_ALLOW_ONCE: &str =
    "a call was refused because the agent offered no way to allow it just once";

type PermissionRequest = acp::Request<acp::RequestPermissionRequest>;

#[derive(Default)]
pub(super) struct Acp {
    /// The request whose answer is awaited.
    step: Step,
    requests: i64,
    /// The session to resume.
    session: Option<String>,
    /// The prompt for a new session.
    whole: String,
    /// The prompt for a resumed session.
    news: String,
    worktree: String,
    meta: acp::Meta,
    /// The message that is arriving.
    saying: String,
    /// What is known of each open call, since an update has only what has changed.
    calls: HashMap<acp::ToolCallId, ToolCall>,
    report: Report,
    is_over: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Step {
    #[default]
    Initialize,
    Reopen,
    Open,
    Prompt,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Incoming {
    Request(acp::Request<Value>),
    Update(Box<acp::Notification<acp::SessionNotification>>),
    Response(Response<Value>),
}

impl Dialect for Acp {
    fn launch(&mut self, setup: &Setup<'_>) -> Result<Launch, String> {
        self.whole = join([setup.system, setup.whole].map(str::to_owned));
        self.news = setup.message().to_owned();
        self.session = setup.resumed.map(|(session, _)| session.to_owned());
        self.worktree = setup.worktree.display().to_string();
        self.meta.insert("traceparent".into(), setup.trace.to_string().into());
        let greeting = acp::InitializeRequest::new(VERSION)
            .client_info(acp::Implementation::new("withy", env!("CARGO_PKG_VERSION")));
        let folder = |name| setup.folder.join(name).display().to_string();
        Ok(Launch {
            words: setup.words()?,
            env: vec![("XDG_DATA_HOME", folder("data")), ("XDG_STATE_HOME", folder("state"))],
            input: None,
            events: vec![self.ask(Step::Initialize, AGENT.initialize, greeting)],
        })
    }

    fn read(&mut self, line: &str) -> Vec<Event> {
        match serde_json::from_str(line) {
            Ok(Incoming::Request(request))
                if *request.method == *CLIENT.session_request_permission =>
            {
                self.asked(&request)
                    .unwrap_or_else(|| refuse(request.id, acp::Error::invalid_params()))
            }
            Ok(Incoming::Request(request)) => refuse(request.id, acp::Error::method_not_found()),
            // Ignore updates before the prompt: a session that is loading replays its whole history.
            Ok(Incoming::Update(news)) if self.step == Step::Prompt => {
                news.params.map(|params| self.update(params.update)).unwrap_or_default()
            }
            Ok(Incoming::Response(Response::Result { id, result })) if self.awaits(&id) => {
                self.answered(&result).unwrap_or_else(|error| {
                    self.finish(Some(Fault::Failed(format!("its answer can't be read: {error}"))))
                })
            }
            Ok(Incoming::Response(Response::Error { id, error })) if self.awaits(&id) => {
                self.refused(error)
            }
            _ => Vec::new(),
        }
    }

    fn reply(
        &self,
        request: &Value,
        decision: Result<Option<Value>, String>,
    ) -> Result<String, String> {
        let request = PermissionRequest::deserialize(request).map_err(|error| error.to_string())?;
        Ok(permit(&request, unchanged(decision).is_ok()))
    }

    fn end(&mut self) -> Report {
        self.flush();
        let report = std::mem::take(&mut self.report);
        if self.is_over { report } else { Report { fault: Some(Fault::NoResult), ..report } }
    }
}

impl Acp {
    fn ask(&mut self, step: Step, method: &str, params: impl Serialize) -> Event {
        self.step = step;
        self.requests += 1;
        let id = self.requests.into();
        Event::Send(line(acp::Request { id, method: method.into(), params: Some(params) }))
    }

    fn awaits(&self, id: &RequestId) -> bool {
        *id == RequestId::Number(self.requests)
    }

    /// Handles a permission request. `None` if it is malformed.
    fn asked(&mut self, request: &acp::Request<Value>) -> Option<Vec<Event>> {
        let request = json!(request);
        let typed = PermissionRequest::deserialize(&request).ok()?;
        let params = typed.params.as_ref()?;
        if option(params, PermissionOptionKind::AllowOnce).is_none() {
            return Some(vec![Event::Warn(NO_ALLOW_ONCE), Event::Send(permit(&typed, false))]);
        }
        let call = self.merge(params.tool_call.clone());
        Some(vec![Event::Asks {
            id: call.tool_call_id.to_string(),
            actions: actions(&call),
            request,
        }])
    }

    fn answered(&mut self, result: &Value) -> serde_json::Result<Vec<Event>> {
        Ok(match self.step {
            Step::Initialize => match acp::InitializeResponse::deserialize(result)? {
                it if it.protocol_version == VERSION => vec![self.open(&it.agent_capabilities)],
                it => self.finish(Some(Fault::Failed(format!(
                    "it speaks version {} of the protocol, and withy speaks {VERSION}",
                    it.protocol_version
                )))),
            },
            Step::Open => {
                let session = acp::NewSessionResponse::deserialize(result)?.session_id;
                self.prompt(session.to_string(), self.whole.clone())
            }
            Step::Reopen => {
                self.prompt(self.session.clone().unwrap_or_default(), self.news.clone())
            }
            Step::Prompt => {
                let reason = acp::PromptResponse::deserialize(result)?.stop_reason;
                let fault = Fault::Failed(format!("it stopped for the reason {}", json!(reason)));
                self.finish((reason != acp::StopReason::EndTurn).then_some(fault))
            }
        })
    }

    fn refused(&mut self, acp::Error { code, message, data, .. }: acp::Error) -> Vec<Event> {
        let fault = if self.step == Step::Reopen {
            self.session = None;
            return vec![self.open(&acp::AgentCapabilities::default())];
        } else if code == acp::ErrorCode::AuthRequired {
            Fault::Halted(format!("needs a sign-in or a key: {message}"))
        } else if is_usage_limit(&message) {
            Fault::Halted(format!("has reached its usage limit: {message}"))
        } else {
            let data = result_text(&data.unwrap_or_default());
            Fault::Failed(format!("{message} {data}").trim().to_owned())
        };
        self.finish(Some(fault))
    }

    fn open(&mut self, can: &acp::AgentCapabilities) -> Event {
        let meta = self.meta.clone();
        match self.session.clone() {
            Some(session) if can.session_capabilities.resume.is_some() => {
                let params = acp::ResumeSessionRequest::new(session, &self.worktree).meta(meta);
                self.ask(Step::Reopen, AGENT.session_resume, params)
            }
            Some(session) if can.load_session => {
                let params = acp::LoadSessionRequest::new(session, &self.worktree).meta(meta);
                self.ask(Step::Reopen, AGENT.session_load, params)
            }
            _ => {
                let params = acp::NewSessionRequest::new(&self.worktree).meta(meta);
                self.ask(Step::Open, AGENT.session_new, params)
            }
        }
    }

    fn prompt(&mut self, session: String, text: String) -> Vec<Event> {
        let params =
            acp::PromptRequest::new(session.clone(), vec![text.into()]).meta(self.meta.clone());
        vec![Event::Session(session), self.ask(Step::Prompt, AGENT.session_prompt, params)]
    }

    fn finish(&mut self, fault: Option<Fault>) -> Vec<Event> {
        self.report.fault = fault;
        self.is_over = true;
        self.flush().into_iter().chain([Event::Over]).collect()
    }

    fn update(&mut self, update: SessionUpdate) -> Vec<Event> {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) if self.saying.len() < MAX_TEXT_BYTES => {
                if let ContentBlock::Text(said) = chunk.content {
                    self.saying += &said.text;
                }
                Vec::new()
            }
            // A plan's entries have a to-do's fields and statuses.
            SessionUpdate::Plan(plan) => {
                Vec::from_iter(serde_json::from_value(json!(plan.entries)).ok().map(Event::Todos))
            }
            SessionUpdate::ToolCall(call) => self.called(call.into()),
            SessionUpdate::ToolCallUpdate(news) => self.called(news),
            _ => Vec::new(),
        }
    }

    fn called(&mut self, news: acp::ToolCallUpdate) -> Vec<Event> {
        let call = self.merge(news);
        let id = call.tool_call_id.to_string();
        let mut events = Vec::from_iter(self.flush());
        events.push(Event::Began { id: id.clone(), actions: actions(&call) });
        if let ToolCallStatus::Completed | ToolCallStatus::Failed = call.status {
            self.calls.remove(&call.tool_call_id);
            let result =
                if call.content.is_empty() { json!(call.raw_output) } else { json!(call.content) };
            let is_error = call.status == ToolCallStatus::Failed;
            events.push(Event::Ended { id, output: result_text(&result), is_error });
        }
        events
    }

    fn merge(&mut self, news: acp::ToolCallUpdate) -> ToolCall {
        let call = self
            .calls
            .entry(news.tool_call_id)
            .or_insert_with_key(|id| ToolCall::new(id.clone(), ""));
        call.update(news.fields);
        call.clone()
    }

    fn flush(&mut self) -> Option<Event> {
        self.report.text =
            Some(std::mem::take(&mut self.saying)).filter(|text| !text.trim().is_empty())?;
        Some(Event::Said(self.report.text.clone()))
    }
}

fn line(message: impl Serialize) -> String {
    json!(JsonRpcMessage::wrap(message)).to_string()
}

fn refuse(id: RequestId, error: acp::Error) -> Vec<Event> {
    vec![Event::Send(line(Response::<()>::Error { id, error }))]
}

/// Answers a permission request. It never picks an "always" option, since the rules may deny the next call.
fn permit(request: &PermissionRequest, is_allowed: bool) -> String {
    let kind =
        if is_allowed { PermissionOptionKind::AllowOnce } else { PermissionOptionKind::RejectOnce };
    let outcome = match request.params.as_ref().and_then(|params| option(params, kind)) {
        Some(id) => RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(id)),
        None => RequestPermissionOutcome::Cancelled,
    };
    let result = acp::RequestPermissionResponse::new(outcome);
    line(Response::<_>::Result { id: request.id.clone(), result })
}

fn option(
    request: &acp::RequestPermissionRequest,
    kind: PermissionOptionKind,
) -> Option<acp::PermissionOptionId> {
    request.options.iter().find(|option| option.kind == kind).map(|it| it.option_id.clone())
}

/// Maps a call to actions. ACP defines only its kind and locations, so the rest is looked for in the usual input fields.
fn actions(call: &ToolCall) -> Vec<Action> {
    let ToolCall { title, raw_input, .. } = call;
    let field = |names: &[&str]| names.iter().find_map(|name| raw_input.as_ref()?.get(name));
    let diffs = call.content.iter().filter_map(|content| match content {
        ToolCallContent::Diff(diff) => Some(&diff.path),
        _ => None,
    });
    let places = call.locations.iter().map(|place| &place.path).chain(diffs);
    let mut paths: Vec<_> = places.filter_map(|path| path.to_str()).collect();
    paths.extend(field(&["file_path", "filePath", "path"]).and_then(Value::as_str));
    paths.sort_unstable();
    paths.dedup();
    let one = |tool: ToolName, input| vec![Action::new(tool.as_str(), input)];
    let each = |tool| match &paths[..] {
        [] => one(tool, json!({"path": ".", "title": title})),
        paths => paths.iter().flat_map(|path| one(tool, json!({"file_path": path}))).collect(),
    };
    match call.kind {
        ToolKind::Read => each(ToolName::Read),
        ToolKind::Search => each(ToolName::Grep),
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move if !paths.is_empty() => {
            each(ToolName::Edit)
        }
        ToolKind::Execute => {
            let command =
                field(&["command", "cmd"]).map_or(title.trim_matches('`').to_owned(), command_line);
            one(ToolName::Bash, json!({"command": command}))
        }
        ToolKind::Fetch => {
            one(ToolName::WebFetch, json!({"url": field(&["url"]).unwrap_or(&json!(title))}))
        }
        ToolKind::Think => one(ToolName::TodoWrite, json!({"title": title})),
        _ => vec![Action::new("Other", json!({"title": title, "input": raw_input}))],
    }
}

/// A command may come as a program and its arguments.
fn command_line(command: &Value) -> String {
    command.as_str().map_or_else(
        || withy_sandbox::quoted(&Vec::from_iter(items(command).map(text))),
        str::to_owned,
    )
}
