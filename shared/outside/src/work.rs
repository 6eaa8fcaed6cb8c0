//! Runs an outside agent from its transcript to an ending, in as many rounds as that takes.

use serde_json::{Value, json};
use withy_agent::Ending;
use withy_policy::ToolName;
use withy_run::transcript::{Entry, OutsideEvent, Transcript};
use withy_run::words::end_of;
use withy_run::{AgentKind, Usage};
use withy_sandbox::{End as Exit, Output, explain_denial};
use withy_telemetry::Span;
use withy_tools::{Call, Duty, LEAST_ROOM, Outcome};

use crate::attempt::Attempt;
use crate::briefing::{Briefing, join};
use crate::dialect::{self, Action, Fault, Report, Setup};
use crate::round::{self, End};
use crate::{Host, Runner, answer, calls};

/// How many answers may be refused. Higher than the Stop hooks' own limit, so that theirs is reached first.
const CORRECTIONS: u32 = 4;
const MAX_NOTES: usize = 20;
const REASON_CHARS: usize = 1_500;
const NO_ANSWER: &str =
    "Your last message did not end with the JSON object that is asked for. Give it now.";

impl<H: Host> Runner<'_, H> {
    /// Works until the agent ends. `opening` is the brief or a repair's message, unless the transcript has it.
    pub async fn run(
        self,
        transcript: Transcript,
        opening: Option<String>,
    ) -> Result<Ending, H::Error> {
        let timeout = self.limits.timeout;
        let stop = self.cancel.child_token();
        let mut attempt =
            Attempt { runner: self, stop: stop.clone(), briefing: Briefing::default() };
        transcript.entries().iter().for_each(|entry| attempt.briefing.apply(entry));
        let is_new = !transcript.entries().iter().any(|entry| matches!(entry, Entry::Brief { .. }));
        let opening = opening
            .map(|text| if is_new { Entry::Brief { text } } else { Entry::Opening { text } });
        let work = std::pin::pin!(attempt.work(opening));
        withy_system::stop_after(timeout, || stop.cancel(), work).await
    }
}

impl<H: Host> Attempt<'_, H> {
    async fn work(&mut self, opening: Option<Entry>) -> Result<Ending, H::Error> {
        let mut was_interrupted = opening.is_none();
        let mut corrections = 0;
        if let Some(opening) = opening {
            self.record(opening).await?;
        }
        if self.runner.agent.login {
            let name = self.runner.name;
            let warning = format!(
                "`{name}` used your own sign-in, and could read and change the folder that holds it; its spend is \
                 self-reported"
            );
            self.runner.tools.warn(warning).await;
        }
        loop {
            self.hear(Vec::new()).await?;
            let was_resumed = self.briefing.session.is_some();
            let end = match self.round(was_interrupted).await? {
                Ok(end) => end,
                Err(why) => return Ok(self.failed(format!("could not be started: {why}"))),
            };
            self.charge(&end.report).await?;
            self.take_last_words(&end).await?;
            let last_text = self.briefing.last_text.clone();
            let fault = fault(&end);
            match (end.halt, fault) {
                _ if self.runner.cancel.is_cancelled() => return Ok(Ending::Cancelled),
                _ if self.stop.is_cancelled() => return Ok(Ending::TimedOut { last_text }),
                (Some(error), _) => return Ok(Ending::Fatal { error, last_text }),
                (_, Some(Err(why))) => return Ok(self.halted(&why)),
                (_, Some(Ok(_))) if was_resumed && !end.has_session => {
                    self.briefing.session = None;
                    continue;
                }
                (_, Some(Ok(why))) => return Ok(self.failed(why)),
                (None, None) => {}
            }
            was_interrupted = false;
            self.briefing.mark_heard();
            if self.runner.host.user_messages().len() > self.briefing.steers {
                continue;
            }
            let refusal = match self.submit(end.report).await? {
                Outcome { finish: Some(finish), .. } => return Ok(Ending::Finished(finish)),
                _ if self.runner.cancel.is_cancelled() => return Ok(Ending::Cancelled),
                Outcome { halt: Some(error), .. } => return Ok(Ending::Fatal { error, last_text }),
                Outcome { output, .. } => output,
            };
            corrections += 1;
            if corrections > CORRECTIONS {
                let why = if refusal == NO_ANSWER {
                    "its output must end with a JSON object"
                } else {
                    &refusal
                };
                return Ok(self.failed(format!("gave no answer that could be accepted: {why}")));
            }
            self.record(Entry::Notice { text: refusal }).await?;
        }
    }

    async fn round(&mut self, was_interrupted: bool) -> Result<Result<End, String>, H::Error> {
        let runner = &self.runner;
        let briefing = &self.briefing;
        let duty = runner.tools.duty();
        let schema = answer::schema(&runner.tools, runner.limits.summary_chars);
        let schema_file = runner.tools.outputs().join("answer.schema.json");
        tokio::fs::write(&schema_file, answer::strict(schema.clone()).to_string()).await?;
        let mut dialect = dialect::of(runner.agent.kind);
        let news = briefing.news(was_interrupted);
        let launch = dialect.launch(&Setup {
            thinking: self.runner.thinking,
            agent: &runner.agent,
            model: runner.model.as_ref(),
            keys: &runner.keys,
            system: &briefing.system(
                duty,
                &runner.role,
                Some(&schema).filter(|_| runner.is_known() || duty != Duty::Work),
            ),
            whole: &briefing.whole(),
            resumed: briefing.session.as_ref().map(|(id, _)| (id.as_str(), news.as_str())),
            schema: &schema,
            schema_file: &schema_file,
            hook: &withy_sandbox::quoted(&[&*runner.program.to_string_lossy(), "serve", "hook"]),
            folder: runner.folder,
            worktree: &runner.worktree,
            max_turns: runner.limits.max_turns,
            trace: runner.trace,
        });
        match launch {
            Ok(launch) => round::run(self, dialect, launch).await.map(Ok),
            Err(why) => Ok(Err(why)),
        }
    }

    /// Submits the round's answer as a call of `Finish`, `SubmitPlan` or `SubmitReview`.
    async fn submit(&mut self, report: Report) -> Result<Outcome, H::Error> {
        let duty = self.runner.tools.duty();
        let answer = match report.answer {
            Some(answer) => answer,
            None if duty == Duty::Work => {
                let mut said = answer::at_end(&report.text).unwrap_or_default();
                said["ok"] = (said["ok"] != false).into();
                if !said["summary"].is_string() {
                    said["summary"] = self.briefing.last_text.as_str().into();
                }
                said
            }
            None => answer::at_end(&report.text).unwrap_or_default(),
        };
        if answer == Value::Null {
            return Ok(Outcome { output: NO_ANSWER.to_owned(), ..Outcome::default() });
        }
        for note in answer["notes"]
            .as_array()
            .into_iter()
            .flatten()
            .take(MAX_NOTES)
            .filter(|_| duty == Duty::Work)
        {
            self.call(ToolName::Remember.as_str(), json!({"note": note})).await?;
        }
        let (tool, input) = answer::as_call(duty, answer);
        self.call(tool, input).await
    }

    async fn call(&mut self, tool: &str, input: Value) -> Result<Outcome, H::Error> {
        let id = "answer";
        let span = Span::tool(self.runner.trace, tool, id);
        let call = Call {
            id: id.to_owned(),
            name: tool.to_owned(),
            arguments: input.to_string(),
            trace: span.traceparent(),
            cancel: self.stop.clone(),
            room: LEAST_ROOM,
        };
        let outcome = self.runner.tools.call(call).await;
        let action = Action { tool: tool.to_owned(), input };
        self.record(Entry::Outside(calls::event(&action, &outcome.output, outcome.is_error)))
            .await?;
        Ok(outcome)
    }

    /// Reports the session's usage since the last round, for an agent whose own sign-in bypasses the gateway.
    async fn charge(&mut self, Report { spent, calls, .. }: &Report) -> Result<(), H::Error> {
        if !self.runner.agent.login || spent.is_empty() {
            return Ok(());
        }
        let (id, before) = self.briefing.session.clone().unwrap_or_default();
        let mut calls = *calls;
        for (model, total) in spent {
            let usage = total.since(before.get(model).copied().unwrap_or_default());
            if usage != Usage::default() {
                self.runner.host.spent(model.clone(), std::mem::take(&mut calls), usage).await?;
            }
        }
        if id.is_empty() {
            Ok(())
        } else {
            self.record(Entry::Outside(OutsideEvent::Session { id, spent: spent.clone() })).await
        }
    }

    /// Records the agent's final text. For a plain program that is the end of its output, or of stderr if there is none.
    async fn take_last_words(&mut self, End { report, exit, .. }: &End) -> Result<(), H::Error> {
        if self.runner.agent.kind != AgentKind::Command {
            return self.say(&report.text).await;
        }
        let errors = exit.as_ref().map_or("", |exit| &exit.text);
        self.print(errors).await?;
        let text = if report.text.trim().is_empty() { errors } else { &report.text };
        let limit = self.runner.limits.summary_chars;
        let end = end_of(text, limit);
        // A summary should not begin in the middle of a line.
        let lines = end.split_once('\n').filter(|_| text.trim().chars().count() > limit);
        self.say(lines.map_or(&end, |(_, whole)| whole)).await
    }

    fn failed(&self, why: String) -> Ending {
        if self.lacks_key() {
            return self.halted(&why);
        }
        Ending::Fatal {
            error: format!("`{}` {why}", self.runner.name),
            last_text: self.briefing.last_text.clone(),
        }
    }

    fn halted(&self, why: &str) -> Ending {
        let remedy = match (self.lacks_key(), self.runner.agent.kind) {
            (false, _) => "",
            (true, AgentKind::Claude) => {
                "; set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN and resume, or run again with --login"
            }
            (true, _) => "; set OPENAI_API_KEY and resume, or run again with --login",
        };
        Ending::Halted {
            cause: format!("`{}` {}{remedy}", self.runner.name, why.trim_end_matches('.')),
        }
    }

    fn lacks_key(&self) -> bool {
        self.runner.is_known() && !self.runner.agent.login && self.runner.keys.routes.is_empty()
    }
}

/// What went wrong, as the end of a sentence about the agent: `Ok` for a failure, `Err` if no repair could fix it.
fn fault(End { report, exit, .. }: &End) -> Option<Result<String, String>> {
    let Output { end, text, .. } = match (&report.fault, exit) {
        (Some(Fault::Halted(why)), _) => return Some(Err(why.clone())),
        (Some(Fault::Failed(why)), _) => {
            return Some(Ok(format!("failed: {}", end_of(why, REASON_CHARS))));
        }
        (_, None) => return None,
        (None, Some(exit)) if exit.end.is_success() => return None,
        (_, Some(exit)) => exit,
    };
    let how = match end {
        Exit::Exited(0) => "ended without saying how its work went".to_owned(),
        Exit::Exited(127) => {
            format!("{end}, probably because its program is not on the sandbox's PATH")
        }
        end => end.to_string(),
    };
    let said = join([&report.text, text].map(|text| end_of(text, REASON_CHARS / 2)));
    let remedy = explain_denial(&said).map(|denial| denial.for_user).unwrap_or_default();
    Some(Ok(format!("{how}\n{said}\n{remedy}").trim().to_owned()))
}
