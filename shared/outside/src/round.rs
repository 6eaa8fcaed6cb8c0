//! One run of the program: reads its output, answers its hooks, and saves its files on the way.

use std::time::Duration;

use futures::StreamExt;
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe::Sender;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep, sleep_until};
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::sync::CancellationToken;
use withy_run::transcript::{Entry, OutsideEvent, Todo};
use withy_sandbox::{Command, Output, Pipes, SandboxError};
use withy_system::timeout;
use withy_tools::{Duty, Outcome};

use crate::Host;
use crate::attempt::Attempt;
use crate::briefing::join;
use crate::calls::{Calls, Closed, Permitted, label};
use crate::dialect::{self, Action, Dialect, Event, Hook, Launch, Report};
use crate::hook::Caller;

const MAX_LINE_BYTES: usize = 32 << 20;
const ERROR_BYTES: usize = 8_000;
const MAX_SESSION_BYTES: usize = 256;
/// The longest time between snapshots, since the program may write files without reporting it.
const SAVE_EVERY: Duration = Duration::from_secs(20);
/// Snapshots start at least this many times the last one's duration apart, however much the program prints.
const SAVE_SPACING: u32 = 10;
const PRINT_EVERY: Duration = Duration::from_secs(1);
/// How long to wait for more output after the program exits, since a process that it left may hold the pipe open.
const DRAIN_LIMIT: Duration = Duration::from_millis(500);
const WRITE_LIMIT: Duration = Duration::from_secs(60);
const NO_RESULT: &str = "The agent reported no result.";

/// How a round ended.
pub(crate) struct End {
    pub report: Report,
    /// `None` if withy ended the program once it had no more to say.
    pub exit: Option<Output>,
    pub has_session: bool,
    /// Why withy stopped it, which fails the task.
    pub halt: Option<String>,
}

struct Round<'a, 'g, H> {
    attempt: &'a mut Attempt<'g, H>,
    dialect: Box<dyn Dialect>,
    calls: Calls,
    input: Sender,
    waits: JoinSet<Wait>,
    /// Ends the program.
    stop: CancellationToken,
    todos: Vec<Todo>,
    has_session: bool,
    is_over: bool,
    halt: Option<String>,
}

/// The result of something that is awaited while the program's output is being read.
enum Wait {
    Exit(Result<Output, SandboxError>),
    Hook(Option<(Caller, Value)>),
    Decision { id: String, asker: Asker, decided: Result<Permitted, Closed> },
}

enum Asker {
    Hook(Caller),
    /// The program asked in its output, with this request.
    Program(Value),
}

pub(crate) async fn run<H: Host>(
    attempt: &mut Attempt<'_, H>,
    dialect: Box<dyn Dialect>,
    launch: Launch,
) -> Result<End, H::Error> {
    let runner = &attempt.runner;
    let stop = attempt.stop.child_token();
    let Launch { mut words, env, input, events } = launch;
    words.iter_mut().for_each(|word| word.retain(|c| c != '\0'));
    let env = env.into_iter().map(|(name, value)| (name.to_owned(), value));
    let env = env
        .chain(runner.keys.variables())
        .chain([runner.listener.variable(&runner.keys.token)])
        .collect();
    let command =
        Command { env, input, ..Command::of_words(&words, runner.limits.timeout, ERROR_BYTES) };
    let (Pipes { input, output }, program) = runner.sandbox.piped(command, stop.clone())?;
    let mut round = Round {
        calls: Calls::new(runner.tools.clone(), runner.trace, stop.clone()),
        attempt,
        dialect,
        input,
        stop,
        waits: JoinSet::new(),
        todos: Vec::new(),
        has_session: false,
        is_over: false,
        halt: None,
    };
    round.waits.spawn(async { Wait::Exit(program.await) });
    round.show(None);
    round.take(events).await?;

    let mut lines = FramedRead::new(
        output,
        AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_LINE_BYTES),
    )
    .fuse();
    let listener = round.attempt.runner.listener;
    let mut next_save = Instant::now() + SAVE_EVERY;
    let mut earliest_save = Instant::now();
    let mut printing = interval(PRINT_EVERY);
    let exit = loop {
        tokio::select! {
            Some(line) = lines.next() => {
                round.read(line.ok().as_deref()).await?;
                next_save = next_save.min(earliest_save);
            }
            Some(caller) = listener.caller() => {
                let secret = round.attempt.runner.keys.token.clone();
                round.waits.spawn(async { Wait::Hook(caller.hear(secret).await) });
            }
            Some(wait) = round.waits.join_next() => match wait.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) {
                Wait::Exit(exit) => break exit?,
                Wait::Hook(Some((caller, said))) => round.hook(caller, &said).await?,
                Wait::Hook(None) => {}
                Wait::Decision { id, asker, decided } => round.decided(id, asker, decided).await?,
            },
            _ = printing.tick() => round.attempt.print(&round.dialect.printed()).await?,
            () = sleep_until(next_save), if round.attempt.runner.tools.duty() == Duty::Work => {
                let began = Instant::now();
                round.attempt.runner.host.snapshot().await?;
                earliest_save = began + began.elapsed() * SAVE_SPACING;
                next_save = Instant::now() + SAVE_EVERY;
            }
        }
    };
    // Only the time spent waiting counts towards the limit, not the time spent storing lines.
    let mut left = DRAIN_LIMIT;
    loop {
        let began = Instant::now();
        let Some(line) =
            (tokio::select! { biased; line = lines.next() => line, () = sleep(left) => None })
        else {
            break;
        };
        let Some(rest) = left.checked_sub(began.elapsed()) else { break };
        left = rest;
        round.read(line.ok().as_deref()).await?;
    }
    round.end(exit).await
}

impl<H: Host> Round<'_, '_, H> {
    /// Handles a line of output. `None` is a line that could not be read, after which no more can be.
    async fn read(&mut self, line: Option<&[u8]>) -> Result<(), H::Error> {
        let Some(line) = line else {
            self.halt(format!("the agent printed a line of over {} MiB", MAX_LINE_BYTES >> 20));
            return Ok(());
        };
        let events = self.dialect.read(&String::from_utf8_lossy(line));
        self.take(events).await
    }

    async fn take(&mut self, events: Vec<Event>) -> Result<(), H::Error> {
        for event in events {
            match event {
                // Ignore an id that would be unsafe as a command-line argument of the next round.
                Event::Session(id)
                    if id.is_empty() || id.len() > MAX_SESSION_BYTES || id.starts_with('-') => {}
                Event::Session(id) => {
                    self.has_session = true;
                    self.attempt.enter(id).await?;
                }
                Event::Said(text) => self.attempt.say(&text).await?,
                Event::Todos(todos) if todos == self.todos => {}
                Event::Todos(todos) => {
                    self.todos = todos.clone();
                    self.attempt.record(Entry::Outside(OutsideEvent::Planned { todos })).await?;
                }
                Event::Began { id, actions } => {
                    self.show(Some(label(&actions)));
                    self.calls.report(id, actions);
                }
                Event::Ended { id, output, is_error } => {
                    self.close(&id, &output, is_error).await?;
                    self.calls.forget(&id);
                }
                Event::Asks { id, actions, request } => {
                    self.decide(id, actions, Asker::Program(request))
                }
                Event::Warn(warning) => self.attempt.runner.tools.warn(warning.to_owned()).await,
                Event::Send(line) => self.send(line).await,
                Event::Over => {
                    self.is_over = true;
                    self.stop.cancel();
                }
            }
        }
        Ok(())
    }

    async fn hook(&mut self, caller: Caller, said: &Value) -> Result<(), H::Error> {
        match self.dialect.hook(said) {
            Some(Hook::Before { id, actions }) => self.decide(id, actions, Asker::Hook(caller)),
            Some(Hook::Confirming(answer)) => caller.answer(Ok(answer)).await,
            Some(Hook::Answering) => caller.answer(self.dialect.reply(said, Ok(None))).await,
            Some(Hook::After { id, output }) => {
                let outcomes = self.close(&id, &output, false).await?;
                let read = outcomes.iter().filter_map(|outcome| outcome.read.clone()).collect();
                // Hold new messages back from the program's own sub-agents: they would never reach the main agent.
                let news = if said["agent_id"].is_null() {
                    self.attempt.hear(read).await?
                } else {
                    String::new()
                };
                let text = join(outcomes.into_iter().map(|outcome| outcome.output).chain([news]));
                caller.answer(Ok(dialect::remarks(&text))).await;
            }
            None => {}
        }
        Ok(())
    }

    fn decide(&mut self, id: String, actions: Vec<Action>, asker: Asker) {
        self.show(Some(label(&actions)));
        let decision = self.calls.decide(&id, actions);
        self.waits.spawn(async { Wait::Decision { decided: decision.await, id, asker } });
    }

    async fn decided(
        &mut self,
        id: String,
        asker: Asker,
        decided: Result<Permitted, Closed>,
    ) -> Result<(), H::Error> {
        let decision = match decided {
            Ok(permitted) => {
                let changed = permitted.changed_input();
                self.calls.permit(id.clone(), permitted);
                Ok(changed)
            }
            Err(refused) => {
                Err(join(self.record(refused).await?.into_iter().map(|outcome| outcome.output)))
            }
        };
        match asker {
            Asker::Hook(caller) => {
                let reply = self.dialect.reply(&Value::Null, decision);
                if let Err(why) = &reply {
                    self.close(&id, why, true).await?;
                }
                caller.answer(reply).await;
            }
            Asker::Program(request) => {
                self.send(self.dialect.reply(&request, decision).unwrap_or_default()).await
            }
        }
        Ok(())
    }

    async fn close(
        &mut self,
        id: &str,
        output: &str,
        is_error: bool,
    ) -> Result<Vec<Outcome>, H::Error> {
        let closed = self.calls.close(id, output, is_error).await;
        self.record(closed).await
    }

    async fn record(
        &mut self,
        Closed { deeds, outcomes }: Closed,
    ) -> Result<Vec<Outcome>, H::Error> {
        if !deeds.is_empty() {
            self.show(None);
        }
        for event in deeds {
            self.attempt.record(Entry::Outside(event)).await?;
        }
        outcomes.iter().filter_map(|outcome| outcome.halt.clone()).for_each(|why| self.halt(why));
        Ok(outcomes)
    }

    async fn end(mut self, exit: Output) -> Result<End, H::Error> {
        // A call that still waits for a person is cancelled, and so gets its place in the audit.
        self.stop.cancel();
        while let Ok(Some(Ok(wait))) = timeout(DRAIN_LIMIT, self.waits.join_next()).await {
            if let Wait::Decision { id, asker, decided } = wait {
                self.decided(id, asker, decided).await?;
            }
        }
        for id in self.calls.unclosed() {
            self.close(&id, NO_RESULT, true).await?;
        }
        self.attempt.print(&self.dialect.printed()).await?;
        let report = self.dialect.end();
        let exit = Some(exit).filter(|_| !self.is_over);
        Ok(End { report, exit, has_session: self.has_session, halt: self.halt })
    }

    /// Writes a line to the program. Errors are ignored: it has then exited or is stuck, and both are noticed elsewhere.
    async fn send(&mut self, line: String) {
        let line = line + "\n";
        let _ = self
            .stop
            .run_until_cancelled(timeout(WRITE_LIMIT, self.input.write_all(line.as_bytes())))
            .await;
    }

    fn halt(&mut self, why: String) {
        self.halt.get_or_insert(why);
        self.stop.cancel();
    }

    fn show(&mut self, tool: Option<&str>) {
        self.attempt.runner.host.progress(0, tool, &self.todos);
    }
}
