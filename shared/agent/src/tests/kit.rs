//! A job for an agent to work in.

use std::path::Path;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;
use withy_model::{Model, Script};
use withy_policy::hooks::{Hook, HookEvent};
use withy_policy::{Places, Rules};
use withy_run::transcript::{Compaction, Entry, Finish, Todo, ToolResult, Transcript};
use withy_sandbox::Sandbox;
use withy_telemetry::{SpanId, TraceId, TraceParent};
use withy_tools::{
    Approval, HookSetup, Hooks, Question, Record, RunLink, Toolbox, Watch, Web, Workspace,
};

use crate::{Agent, Ending, Limits, Link};

pub const BRIEF: &str = "  Do the task.\n";
pub const GLOB: &str = "calls = [{ tool = 'Glob', pattern = '*' }]";
pub const WRITE: &str = "calls = [{ tool = 'Write', file_path = 'a.txt', content = 'one' }]";
pub const NEVER: &str = "delay = '1h'";

pub fn finish(summary: &str) -> String {
    format!("calls = [{{ tool = 'Finish', ok = true, summary = '{summary}' }}]")
}

pub fn finished(summary: &str) -> Ending {
    Ending::Finished(Finish {
        ok: true,
        summary: summary.to_owned(),
        files: None,
        subject: None,
        description: None,
    })
}

#[derive(Debug, PartialEq)]
pub struct LinkDown;

/// A run with no rules, which nobody watches.
struct Nobody;

impl RunLink for Nobody {
    fn rules(&self) -> Arc<Rules> {
        Arc::default()
    }

    fn ask(&self, _: Question) -> BoxFuture<'_, Approval> {
        Box::pin(ready(Approval::default()))
    }

    fn consult(&self, _: &'static str, _: String) -> BoxFuture<'_, Result<String, String>> {
        Box::pin(ready(Err(String::new())))
    }

    fn audit(&self, _: Record) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }

    fn warn(&self, _: String) -> BoxFuture<'_, ()> {
        Box::pin(ready(()))
    }
}

pub struct Job {
    pub model: Model,
    pub role: String,
    pub limits: Limits,
    pub trace: TraceParent,
    pub cancel: CancellationToken,
    /// The transcript as it would be on disk.
    pub stored: String,
    /// One short line for each thing that the agent did with its link.
    pub events: Vec<String>,
    pub cancel_on: Option<&'static str>,
    pub fail_on: Option<&'static str>,
    /// Each notice arrives with the event beside it.
    pub notices: Vec<(&'static str, &'static str)>,
    /// A snapshot lasts until this fires.
    pub snapshot_gate: Option<CancellationToken>,
    pub stop_hook: Option<&'static str>,
    worktree: TempDir,
    slot: TempDir,
}

impl Job {
    /// Each reply is the body of one table of a script.
    pub fn playing(replies: &[&str]) -> Job {
        let script: String = replies.iter().map(|reply| format!("[[task]]\n{reply}\n")).collect();
        Job::with(Model::scripted(&Script::parse(&script).unwrap(), "task"))
    }

    pub fn with(model: Model) -> Job {
        Job {
            model,
            role: String::new(),
            limits: Limits {
                max_turns: 20,
                timeout: Duration::from_secs(120),
                summary_chars: 10,
                context_tokens: None,
            },
            trace: TraceParent {
                trace_id: TraceId::random(),
                span_id: SpanId::random(),
                sampled: true,
            },
            cancel: CancellationToken::new(),
            stored: String::new(),
            events: Vec::new(),
            cancel_on: None,
            fail_on: None,
            notices: Vec::new(),
            snapshot_gate: None,
            stop_hook: None,
            worktree: TempDir::new().unwrap(),
            slot: TempDir::new().unwrap(),
        }
    }

    pub async fn start(&mut self) -> Ending {
        self.run(Some(BRIEF)).await.unwrap()
    }

    /// Runs an agent from whatever is stored. The future is `Send`, as a worker needs it to be.
    pub fn run(
        &mut self,
        opening: Option<&str>,
    ) -> impl Future<Output = Result<Ending, LinkDown>> + Send {
        let transcript = self.transcript();
        let agent = Agent {
            models: vec![self.model.clone()],
            tools: self.tools(),
            role: self.role.clone(),
            limits: self.limits,
            trace: self.trace,
            cancel: self.cancel.clone(),
            link: self,
        };
        agent.run(transcript, opening.map(str::to_owned))
    }

    pub fn tools(&self) -> Toolbox {
        let root = self.worktree.path().canonicalize().unwrap();
        let env = vec![("PATH".into(), std::env::var_os("PATH").unwrap())];
        let sandbox = Sandbox::new(root.clone(), env);
        let places = Places { worktree: root, is_sandboxed: true, ..Places::default() };
        let hook = |command: &str| Hook {
            event: HookEvent::Stop,
            matcher: String::new(),
            command: command.to_owned(),
            timeout: self.limits.timeout,
            source: String::new(),
            condition: None,
            folder: Default::default(),
            is_untrusted: false,
        };
        let run_link = Arc::new(Nobody);
        let hooks = Hooks::new(HookSetup {
            hooks: Vec::from_iter(self.stop_hook.map(hook)),
            scripts: Vec::new(),
            read_only: None,
            project: places.worktree.clone(),
            places: places.clone(),
            sandbox: sandbox.clone(),
            run_link: run_link.clone(),
            run: String::new(),
            task: String::new(),
        });
        let (may_write, watch) = (Arc::new(|_: &Path| Ok(())), Watch::Files(Vec::new()));
        Toolbox::new(Workspace {
            places,
            sandbox,
            may_write,
            watch,
            hooks,
            run_link,
            toolset: withy_tools::Toolset::default(),
            settings: Default::default(),
            outputs: self.outputs(),
            start: String::new(),
            program: PathBuf::new(),
            web: Web::new(String::new(), String::new(), withy_model::client_builder),
            variables: Default::default(),
        })
    }

    fn outputs(&self) -> PathBuf {
        let folder = self.slot.path().join(withy_tools::OUTPUTS);
        std::fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// Loses all but the first entries, as a crash would, and forgets the events.
    pub fn crash_after(&mut self, entries: usize) {
        self.stored = self.stored.split_inclusive('\n').take(entries).collect();
        self.events.clear();
    }

    pub fn transcript(&self) -> Transcript {
        Transcript::parse(self.stored.as_bytes()).unwrap()
    }

    pub fn kinds(&self) -> String {
        self.transcript().entries().iter().map(kind).collect::<Vec<_>>().join(" ")
    }

    pub fn results(&self) -> Vec<ToolResult> {
        let results = |entry| match entry {
            Entry::Results { results, .. } => results,
            _ => Vec::new(),
        };
        self.transcript().into_entries().into_iter().flat_map(results).collect()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.worktree.path().join(name)
    }

    pub fn file(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.path(name)).ok()
    }

    fn note(&mut self, event: &str) -> Result<(), LinkDown> {
        if self.fail_on == Some(event) {
            return Err(LinkDown);
        }
        if self.cancel_on.is_some_and(|end| event.ends_with(end)) {
            self.cancel.cancel();
        }
        self.events.push(event.to_owned());
        Ok(())
    }
}

impl Link for &mut Job {
    type Error = LinkDown;

    async fn store(&mut self, entry: &Entry) -> Result<(), LinkDown> {
        self.note(kind(entry))?;
        self.stored += &(entry.to_line() + "\n");
        Ok(())
    }

    async fn snapshot(&mut self) -> Result<(), LinkDown> {
        self.note("snapshot")?;
        if let Some(gate) = &self.snapshot_gate {
            gate.cancelled().await;
        }
        // A snapshot that is dropped half-way never gets past this.
        for _ in 0..10 {
            tokio::task::yield_now().await;
        }
        self.note("saved")
    }

    fn progress(&mut self, turn: u32, tool: Option<&str>, _: &[Todo]) {
        self.note(&format!("{turn}:{}", tool.unwrap_or("think"))).unwrap();
    }

    async fn instructions(&mut self, _: Vec<PathBuf>) -> Vec<withy_run::transcript::Instruction> {
        Vec::new()
    }

    fn is_suspended(&self) -> bool {
        false
    }

    fn reports(&self, _: u64, _: bool) -> Option<Vec<crate::Report>> {
        None
    }

    fn user_messages(&self) -> Vec<String> {
        Vec::new()
    }

    fn notices(&mut self) -> Vec<String> {
        let arrived = |(event, _): &mut (&str, &str)| self.events.iter().any(|seen| seen == event);
        self.notices.extract_if(.., arrived).map(|(_, text)| text.to_owned()).collect()
    }
}

fn kind(entry: &Entry) -> &'static str {
    match entry {
        Entry::Brief { .. } => "brief",
        Entry::Opening { .. } => "opening",
        Entry::Notice { .. } => "notice",
        Entry::Steer { .. } => "steer",
        Entry::Rollback { .. } => "rollback",
        Entry::Reply(_) => "reply",
        Entry::Results { .. } => "results",
        Entry::Outside(_) => "outside",
        Entry::Command { .. } => "command",
        Entry::Reports { .. } => "reports",
        Entry::Instructions { .. } => "instructions",
        Entry::Compaction(Compaction::References { .. }) => "references",
        Entry::Compaction(Compaction::Summary { .. }) => "summary",
        Entry::Compaction(Compaction::Merge { .. }) => "merge",
        Entry::Compaction(Compaction::Images) => "images",
    }
}

/// Polls for something that another task or process is about to do.
pub async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect("it happens in time");
}
