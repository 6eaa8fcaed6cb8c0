//! A connection to a language server. Its output is read only during a tool call.

use std::{collections::HashSet, path::Path, time::Duration};

use lsp_types::{
    self as lsp, Diagnostic, FileChangeType, FileEvent, TextDocumentIdentifier, Url,
    error_codes::{CONTENT_MODIFIED, SERVER_CANCELLED},
    notification::{self, Notification, Progress, PublishDiagnostics},
    request::{self, Request},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe::{Receiver, Sender},
    time::{Instant, timeout},
};

use crate::{
    changes::{ChangeTracker, Scan},
    server::Server,
    tools::Context,
};

const HEADER_BYTES: u64 = 1_000;
const MESSAGE_BYTES: usize = 32 << 20;
/// A server that is not at work and has said nothing for this long has caught up.
const QUIET: Duration = Duration::from_millis(250);
/// How long to wait for a busy server before sending the request anyway.
const BUSY_LIMIT: Duration = Duration::from_secs(120);
const DIAGNOSTICS_LIMIT: Duration = Duration::from_secs(20);
const TRIES: usize = 5;

pub(super) enum LspError {
    /// The server can't be used any more.
    Broken(String),
    /// The server could not answer this request, but is still usable.
    Refused(String),
}

pub(super) struct Client {
    server: Server,
    input: Sender,
    output: BufReader<Receiver>,
    /// A counter for both request ids and document versions.
    serial: i32,
    gives_diagnostics: bool,
    /// The work that the server has reported as in progress.
    work: HashSet<String>,
    /// The open file. `published` holds the diagnostics published for it since it was opened.
    open: Option<Url>,
    published: Option<Vec<Diagnostic>>,
    files: ChangeTracker,
}

fn uri(path: &Path) -> Url {
    Url::from_file_path(path).expect("a worktree's paths are absolute")
}

impl Client {
    pub(super) async fn start(context: &Context, command: &str) -> Result<Client, String> {
        let words: Vec<_> = command.split(' ').collect();
        let (server, pipes) = Server::start(&context.sandbox, &words, Vec::new())
            .map_err(|error| error.to_string())?;
        let mut client = Client {
            server,
            input: pipes.input,
            output: BufReader::new(pipes.output),
            serial: 0,
            gives_diagnostics: false,
            work: HashSet::new(),
            open: None,
            published: None,
            files: ChangeTracker::default(),
        };
        match client.initialize(uri(context.target.root())).await {
            Ok(()) => Ok(client),
            Err(LspError::Broken(why) | LspError::Refused(why)) => Err(client.fault(why).await),
        }
    }

    /// Explains a failure with the server's own error output if it has any, which says more than `why` (often a closed pipe).
    pub(super) async fn fault(mut self, why: String) -> String {
        self.server.last_words().await.unwrap_or(why)
    }

    /// Tells the server which files have changed, opens the call's file, and waits for the server to catch up.
    pub(super) async fn open(
        &mut self,
        context: &Context,
        language: &str,
        text: String,
    ) -> Result<TextDocumentIdentifier, LspError> {
        let mut changes = Vec::new();
        for file in self.files.differences(&Scan::from(context)).await {
            let file = context.target.root().join(file);
            // The server may not know the file yet, so it is told that it was both created and changed.
            let kinds: &[_] = match file.exists() {
                true => &[FileChangeType::CREATED, FileChangeType::CHANGED],
                false => &[FileChangeType::DELETED],
            };
            changes.extend(kinds.iter().map(|kind| FileEvent::new(uri(&file), *kind)));
        }
        if !changes.is_empty() {
            let params = lsp::DidChangeWatchedFilesParams { changes };
            self.notify::<notification::DidChangeWatchedFiles>(params).await?;
        }
        // Diagnostics that are left from an earlier call must not be taken for this one's.
        self.catch_up(Duration::ZERO).await?;
        let uri = uri(&context.target.absolute());
        self.open = Some(uri.clone());
        self.published = None;
        self.serial += 1;
        let text_document =
            lsp::TextDocumentItem::new(uri.clone(), language.to_owned(), self.serial, text);
        let params = lsp::DidOpenTextDocumentParams { text_document };
        self.notify::<notification::DidOpenTextDocument>(params).await?;
        self.catch_up(QUIET).await?;
        Ok(TextDocumentIdentifier::new(uri))
    }

    pub(super) async fn close(
        &mut self,
        text_document: TextDocumentIdentifier,
    ) -> Result<(), LspError> {
        let params = lsp::DidCloseTextDocumentParams { text_document };
        self.notify::<notification::DidCloseTextDocument>(params).await
    }

    /// The file's diagnostics: those that the server publishes, plus those that it returns on request if it supports that.
    pub(super) async fn diagnostics(
        &mut self,
        text_document: TextDocumentIdentifier,
    ) -> Result<Vec<Diagnostic>, LspError> {
        // Some servers run their slower checks only on a save.
        let saved =
            lsp::DidSaveTextDocumentParams { text_document: text_document.clone(), text: None };
        self.notify::<notification::DidSaveTextDocument>(saved).await?;
        let deadline = Instant::now() + DIAGNOSTICS_LIMIT;
        while !self.gives_diagnostics && self.published.is_none() {
            if !self.hear_within(deadline.saturating_duration_since(Instant::now())).await? {
                let why = "nothing about this file, so whether it has errors is unknown";
                return Err(LspError::Refused(why.into()));
            }
        }
        self.catch_up(QUIET * 2).await?;
        let mut all = self.published.take().unwrap_or_default();
        if self.gives_diagnostics {
            // The crate's own parameters would send nulls, which the protocol does not allow here.
            let params = json!({"textDocument": text_document});
            let report = self.call(request::DocumentDiagnosticRequest::METHOD, params).await?;
            all.extend(parse::<lsp::FullDocumentDiagnosticReport>(&report)?.items);
        }
        Ok(all)
    }

    pub(super) async fn request<R: Request>(
        &mut self,
        params: R::Params,
    ) -> Result<R::Result, LspError> {
        parse(&self.call(R::METHOD, params).await?)
    }

    async fn call(&mut self, method: &str, params: impl Serialize) -> Result<Value, LspError> {
        let params = json!(params);
        for _ in 0..TRIES {
            self.serial += 1;
            self.send(json!({"id": self.serial, "method": method, "params": params})).await?;
            let mut response = loop {
                let message = self.hear().await?;
                if message["id"] == self.serial && message["method"].is_null() {
                    break message;
                }
            };
            match response["error"]["code"].as_i64() {
                None => return Ok(response["result"].take()),
                Some(CONTENT_MODIFIED | SERVER_CANCELLED) => self.catch_up(QUIET).await?,
                Some(_) => {
                    let why = response["error"]["message"].as_str().unwrap_or("no");
                    return Err(LspError::Refused(why.into()));
                }
            }
        }
        Err(LspError::Refused("it is still reading the project. Try again later.".into()))
    }

    async fn notify<N: Notification>(&mut self, params: N::Params) -> Result<(), LspError> {
        self.send(json!({"method": N::METHOD, "params": params})).await
    }

    async fn initialize(&mut self, root: Url) -> Result<(), LspError> {
        let capabilities = json!({
            "window": {"workDoneProgress": true},
            "experimental": {"serverStatusNotification": true},
            "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": true}},
            "textDocument": {
                "publishDiagnostics": {"versionSupport": true},
                "diagnostic": {},
                "hover": {"contentFormat": ["markdown", "plaintext"]},
                "documentSymbol": {"hierarchicalDocumentSymbolSupport": true},
            },
        });
        #[expect(deprecated, reason = "some servers know no workspace folders")]
        let params = lsp::InitializeParams {
            capabilities: parse(&capabilities)?,
            root_uri: Some(root.clone()),
            workspace_folders: Some(vec![lsp::WorkspaceFolder {
                uri: root,
                name: "worktree".into(),
            }]),
            ..Default::default()
        };
        // Only one capability is read, so that a server with an odd one among the rest still works.
        let result = self.call(request::Initialize::METHOD, params).await?;
        self.gives_diagnostics = result["capabilities"]["diagnosticProvider"].is_object();
        self.notify::<notification::Initialized>(lsp::InitializedParams {}).await?;
        let settings = lsp::DidChangeConfigurationParams { settings: json!({}) };
        self.notify::<notification::DidChangeConfiguration>(settings).await
    }

    /// Listens until the server has no work, and has been silent for `quiet`.
    async fn catch_up(&mut self, quiet: Duration) -> Result<(), LspError> {
        let deadline = Instant::now() + BUSY_LIMIT;
        while let Some(left) = deadline.checked_duration_since(Instant::now())
            && self.hear_within(if self.work.is_empty() { quiet } else { left }).await?
        {}
        // Forget unfinished work, so that work that never ends is waited for only once.
        self.work.clear();
        Ok(())
    }

    /// Says whether a message came. Only the wait for its first byte is cut short.
    async fn hear_within(&mut self, limit: Duration) -> Result<bool, LspError> {
        let has_come = timeout(limit, self.output.fill_buf()).await.is_ok();
        if has_come { self.hear().await.map(|_| true) } else { Ok(false) }
    }

    /// Reads a message, and acts on it if it is the server's own request or notification.
    async fn hear(&mut self) -> Result<Value, LspError> {
        let message = self
            .read()
            .await
            .map_err(|error| LspError::Broken(format!("its output can't be read: {error}")))?;
        let params = &message["params"];
        match message["method"].as_str().unwrap_or_default() {
            Progress::METHOD => {
                self.note_work(params["token"].to_string(), params["value"]["kind"] != "end")
            }
            "experimental/serverStatus" => {
                self.note_work("status".into(), params["quiescent"] == false)
            }
            PublishDiagnostics::METHOD => {
                // Servers differ in which characters of a URI they escape.
                if let Ok(news) = parse::<lsp::PublishDiagnosticsParams>(params)
                    && self.open.as_ref().map(Url::to_file_path) == Some(news.uri.to_file_path())
                {
                    self.published = Some(news.diagnostics);
                }
            }
            method if !method.is_empty() && !message["id"].is_null() => {
                // `workspace/configuration` needs one value for each item. Any other request gets a null result.
                let settings =
                    params["items"].as_array().map(|items| vec![Value::Null; items.len()]);
                self.send(json!({"id": message["id"], "result": settings})).await?;
            }
            _ => {}
        }
        Ok(message)
    }

    fn note_work(&mut self, name: String, goes_on: bool) {
        if goes_on {
            self.work.insert(name);
        } else {
            self.work.remove(&name);
        }
    }

    async fn read(&mut self) -> std::io::Result<Value> {
        let mut length = None;
        loop {
            let mut line = String::new();
            if (&mut self.output).take(HEADER_BYTES).read_line(&mut line).await? == 0 {
                return Err(std::io::ErrorKind::UnexpectedEof.into());
            }
            match (line.split_once(':'), length) {
                (Some((name, value)), _) if name.eq_ignore_ascii_case("content-length") => {
                    length = value.trim().parse().ok()
                }
                (None, Some(length @ ..=MESSAGE_BYTES)) => {
                    let mut body = vec![0; length];
                    self.output.read_exact(&mut body).await?;
                    return Ok(serde_json::from_slice(&body)?);
                }
                (None, Some(_)) => return Err(std::io::Error::other("a message is over 32 MiB")),
                _ => {}
            }
        }
    }

    async fn send(&mut self, mut message: Value) -> Result<(), LspError> {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let sent = self
            .input
            .write_all(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await;
        sent.map_err(|error| LspError::Broken(format!("it takes no input: {error}")))
    }
}

fn parse<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, LspError> {
    T::deserialize(value)
        .map_err(|error| LspError::Refused(format!("something that can't be read ({error})")))
}
