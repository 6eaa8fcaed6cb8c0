//! One model call, and the wait for it.

use tokio_util::sync::CancellationToken;
use withy_model::{Cause, Message, Model, ModelError, Request};
use withy_run::transcript::{Compaction, Entry, Reply};
use withy_telemetry::{Span, TraceParent};

use super::{Agent, Attempt};
use crate::ending::Abort;
use crate::state::NO_CALLS;
use crate::{Link, spans, window};

/// Why no reply came.
pub(super) enum NoReply {
    /// The fault is in this request or its reply, so a fallback model is not worth paying for.
    Request(ModelError),
    Final(Abort),
}

impl<L: Link> Attempt<L> {
    /// Sends the model the new messages and stores its reply. The inner error says why no reply came.
    pub(super) async fn think(&mut self) -> Result<Result<(), Abort>, L::Error> {
        self.hear_user().await?;
        for text in self.agent.link.notices() {
            // Providers refuse a message with no text.
            if !text.trim().is_empty() {
                self.record(Entry::Notice { text }).await?;
            }
        }
        let mut ready = self.make_room().await?;
        let mut has_overflowed = false;
        while ready.is_ok() {
            ready = match self.ask().await? {
                Ok(reply) => return self.take(reply).await.map(Ok),
                Err(NoReply::Final(abort)) => Err(abort),
                Err(NoReply::Request(error)) => match error.cause() {
                    Cause::Overflow if !has_overflowed => {
                        has_overflowed = true;
                        self.make_room_after(error.to_string()).await?
                    }
                    Cause::BadRequest if self.history.has_images() => {
                        self.record(Entry::Compaction(Compaction::Images)).await.map(Ok)?
                    }
                    _ => Err(Abort::Fatal(error.to_string())),
                },
            };
        }
        Ok(ready)
    }

    async fn ask(&mut self) -> Result<Result<Reply, NoReply>, L::Error> {
        self.history.leave_for_reply(
            self.window.left(&self.agent.models[0], self.history.request().tokens()),
        );
        let Agent { models, link, trace, .. } = &mut self.agent;
        let history = &self.history;
        link.progress(self.state.turns() + 1, None, history.todos());
        let unsaved = std::mem::take(&mut self.unsaved);
        // No tool runs during the model call, so the snapshot is taken at the same time and adds no delay.
        let snapshot = async { if unsaved { link.snapshot().await } else { Ok(()) } };
        let answer = async {
            Ok(ask_in_turn(models, history.request(), history.news(), *trace, &self.stop).await)
        };
        let (answer, ()) = tokio::try_join!(answer, snapshot)?;
        Ok(answer.unwrap_or_else(|| Err(NoReply::Final(self.stop_cause()))))
    }

    /// Whether the agent's model is not known to support tool calls.
    pub(super) fn is_unproven(&self) -> bool {
        let model = &self.agent.models[0];
        !model.is_scripted()
            && !model.id().contains("claude")
            && !withy_model::is_known(model.provider(), model.id())
    }

    async fn take(&mut self, reply: Reply) -> Result<(), L::Error> {
        let sent = self.history.request().tokens();
        let counted = reply.usage.input_tokens;
        self.window.correct(sent, counted);
        self.record(Entry::Reply(reply)).await?;
        if self.is_unproven() && !self.state.has_called() && self.state.replies() == 1 {
            self.agent.tools.warn(NO_CALLS.to_owned()).await;
        }
        if window::was_cut(sent, counted) && !std::mem::replace(&mut self.has_warned_of_cut, true) {
            let provider = self.agent.models[0].provider();
            self.agent.tools.warn(format!(
                "the provider `{provider}` counted {counted} tokens of a request that has about {sent}, so its server \
                 may be dropping the task: raise the server's context size (for Ollama, OLLAMA_CONTEXT_LENGTH or \
                 `num_ctx`), and set `limits.context_tokens` to match"
            )).await;
        }
        Ok(())
    }
}

/// Asks the first model that can be reached, dropping those that can't. `None` if `stop` fires first.
pub(super) async fn ask_in_turn(
    models: &mut Vec<Model>,
    request: &Request,
    news: &[Message],
    trace: TraceParent,
    stop: &CancellationToken,
) -> Option<Result<Reply, NoReply>> {
    let mut errors = Vec::new();
    let mut may_clear = false;
    loop {
        let model = &models[0];
        let error = match traced(model, news, model.ask(request), trace, stop).await? {
            Ok(reply) => return Some(Ok(reply)),
            Err(error) => error,
        };
        match error.cause() {
            Cause::Paused | Cause::Blocked => {
                return Some(Err(NoReply::Final(Abort::Halted(error.to_string()))));
            }
            Cause::BadKey | Cause::Quota | Cause::Passing => may_clear = true,
            Cause::UnknownModel => {}
            _ => return Some(Err(NoReply::Request(error))),
        }
        errors.push(error.to_string());
        if models.len() == 1 {
            let errors = errors.join("; then the fallback: ");
            return Some(Err(NoReply::Final(if may_clear {
                Abort::Halted(errors)
            } else {
                Abort::Fatal(errors)
            })));
        }
        models.remove(0);
    }
}

/// Makes a call of `model` under a span of its own.
pub(super) async fn traced(
    model: &Model,
    news: &[Message],
    call: impl Future<Output = Result<Reply, ModelError>>,
    trace: TraceParent,
    stop: &CancellationToken,
) -> Option<Result<Reply, ModelError>> {
    let span = Span::chat(trace, model.provider(), model.id());
    spans::record_request(&span, news);
    let answer = stop.run_until_cancelled(call).await;
    match &answer {
        Some(Ok(reply)) => spans::record_reply(&span, reply),
        Some(Err(error)) if !matches!(error.cause(), Cause::Paused | Cause::Quota) => {
            span.fail(error.kind())
        }
        _ => span.stop(),
    }
    answer
}
