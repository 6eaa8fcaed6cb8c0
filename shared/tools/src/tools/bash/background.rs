//! Commands that run on while the agent works: their output so far, and a way to stop them.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::{io::AsyncReadExt, sync::watch, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use withy_sandbox::{Command, End, Output, Pipes, Sandbox, SandboxError};

use super::{LONGEST, USUAL};
use crate::{
    Outcome,
    error::ToolError,
    input,
    tools::{Context, Tool},
};

const MAX_RUNNING: usize = 16;
/// A finished command can be queried until this many newer ones have started.
const MAX_KEPT: usize = 64;
/// The limit on buffered unread output. The oldest bytes are dropped first.
const UNREAD_BYTES: usize = 512 << 10;
/// A nominal timeout: background commands end with their job, long before this.
const LIFE: Duration = Duration::from_hours(7 * 24);
/// How long to wait for the remaining output after a command has ended.
const DRAIN: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Background(Mutex<Commands>);

#[derive(Default)]
struct Commands {
    by_id: BTreeMap<u32, Running>,
    started: u32,
    tasks: JoinSet<()>,
}

#[derive(Clone)]
struct Running {
    state: watch::Sender<State>,
    stop: CancellationToken,
    began: Instant,
}

#[derive(Default)]
struct State {
    unread: VecDeque<u8>,
    dropped: usize,
    end: Option<Result<End, String>>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct BashOutput {
    #[serde(alias = "id", deserialize_with = "input::text_or_number")]
    bash_id: String,
    /// Milliseconds to wait for it to end. Default: until it prints something, for up to 30 s.
    timeout: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct KillShell {
    #[serde(alias = "id", alias = "bash_id", deserialize_with = "input::text_or_number")]
    shell_id: String,
}

impl Background {
    pub(super) fn start(
        &self,
        sandbox: &Sandbox,
        mut command: Command,
    ) -> Result<Outcome, ToolError> {
        let mut commands = self.commands();
        let Commands { by_id, started, tasks } = &mut *commands;
        while tasks.try_join_next().is_some() {}
        let is_over = |running: &Running| running.state.borrow().end.is_some();
        if by_id.values().filter(|running| !is_over(running)).count() == MAX_RUNNING {
            return Err(ToolError::Advice(format!(
                "{MAX_RUNNING} commands are in the background already. Stop one with KillShell."
            )));
        }
        by_id.retain(|id, running| !is_over(running) || (*started - id) as usize <= MAX_KEPT);
        command.script = format!("exec 2>&1 </dev/null; {}", command.script);
        command.timeout = LIFE;
        let running = Running {
            state: watch::Sender::default(),
            stop: CancellationToken::new(),
            began: Instant::now(),
        };
        let (pipes, run) = sandbox.piped(command, running.stop.clone())?;
        tasks.spawn(follow(pipes, run, running.state.clone()));
        *started += 1;
        by_id.insert(*started, running);
        Ok(Outcome::success(format!(
            "It runs in the background until your task ends. With UseTool, BashOutput {{\"bash_id\": \"{started}\"}} gives \
             its output, and KillShell {{\"shell_id\": \"{started}\"}} stops it."
        )))
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.commands().by_id.values().any(|running| running.state.borrow().end.is_none())
    }

    fn find(&self, id: &str) -> Result<Running, ToolError> {
        let found = id.trim().parse().ok().and_then(|id| self.commands().by_id.get(&id).cloned());
        found.ok_or_else(|| ToolError::Advice(format!("No background command has the id `{id}`. Those from before a pause or a repair have ended.")))
    }

    fn commands(&self) -> MutexGuard<'_, Commands> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Collects the output for as long as anything writes it, which may be longer than the shell lives.
async fn follow(
    mut pipes: Pipes,
    run: impl Future<Output = Result<Output, SandboxError>>,
    state: watch::Sender<State>,
) {
    let drained = CancellationToken::new();
    let read = async {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(count @ 1..) = pipes.output.read(&mut buffer).await {
            state.send_modify(|state| state.push(&buffer[..count]));
        }
        drained.cancel();
    };
    let end = async {
        let ran = run.await;
        let _ = timeout(DRAIN, drained.cancelled()).await;
        state.send_modify(|state| {
            // The shell reports a fault in the script's first line before its output is redirected.
            ran.iter().for_each(|ran| state.push(ran.text.as_bytes()));
            state.end = Some(ran.map(|ran| ran.end).map_err(|error| error.to_string()));
        });
    };
    tokio::join!(read, end);
}

impl State {
    fn push(&mut self, bytes: &[u8]) {
        self.unread.extend(bytes);
        let excess = self.unread.len().saturating_sub(UNREAD_BYTES);
        self.dropped += self.unread.drain(..excess).len();
    }
}

impl Running {
    /// Waits until `is_due`, and then takes what has not been read.
    async fn report(
        &self,
        limit: Duration,
        is_due: impl FnMut(&State) -> bool,
        cancel: &CancellationToken,
    ) -> Outcome {
        let mut changes = self.state.subscribe();
        cancel
            .run_until_cancelled(timeout(limit, async { drop(changes.wait_for(is_due).await) }))
            .await;
        let mut outcome = Outcome::default();
        self.state.send_modify(|state| {
            let unread = Vec::from(std::mem::take(&mut state.unread));
            outcome.output = match String::from_utf8_lossy(&unread).trim_end() {
                "" => "[No new output.]",
                text => text,
            }
            .to_owned();
            if let dropped @ 1.. = std::mem::take(&mut state.dropped) {
                outcome.remark(&format!("{dropped} bytes before this were not kept."));
            }
            outcome.remark(&match &state.end {
                None => format!("It is still running, after {} s.", self.began.elapsed().as_secs()),
                Some(Ok(End::Cancelled)) => "The command was stopped.".to_owned(),
                Some(Ok(end)) => format!("The command {end}."),
                Some(Err(why)) => format!("The command could not be run: {why}."),
            });
        });
        outcome
    }
}

impl Tool for BashOutput {
    const DESCRIPTION: &str =
        "Get the new output of a background shell command, and whether it has ended.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let limit = self.timeout.map_or(USUAL, Duration::from_millis).min(LONGEST);
        let is_due = |state: &State| {
            state.end.is_some() || self.timeout.is_none() && !state.unread.is_empty()
        };
        let outcome = context
            .tool_state
            .background
            .find(&self.bash_id)?
            .report(limit, is_due, &context.cancel)
            .await;
        // So that what the command has written is in the next snapshot.
        Ok(Outcome { may_have_written: true, ..outcome })
    }
}

impl Tool for KillShell {
    const DESCRIPTION: &str =
        "Stop a background shell command, with the processes that it started.";

    async fn run(self, context: Context) -> Result<Outcome, ToolError> {
        let running = context.tool_state.background.find(&self.shell_id)?;
        running.stop.cancel();
        Ok(running.report(USUAL, |state| state.end.is_some(), &context.cancel).await)
    }
}
