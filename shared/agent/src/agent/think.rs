//! One model call, and the wait for it.

use tokio_util::sync::CancellationToken;
use withy_model::{Cause, Model, ModelError, Reply};
use withy_telemetry::{Span, TraceParent};

use super::{Agent, Attempt};
use crate::ending::Abort;
use crate::history::History;
use crate::{Entry, Link, spans};

impl<L: Link> Attempt<L> {
    /// Gives the model the news and stores its reply. The inner error says why none came.
    pub(super) async fn think(&mut self) -> Result<Result<(), Abort>, L::Error> {
        self.hear_user().await?;
        for text in self.agent.link.notices() {
            // Providers refuse a message with no text.
            if !text.trim().is_empty() {
                self.record(Entry::Notice { text }).await?;
            }
        }

        let Agent { models, link, trace, .. } = &mut self.agent;
        link.progress(self.state.turns() + 1, None);
        let unsaved = std::mem::take(&mut self.unsaved);
        // The files stand still while the model thinks, so the snapshot costs the turn no time.
        let snapshot = async { if unsaved { link.snapshot().await } else { Ok(()) } };
        let answer = async { Ok(ask_in_turn(models, &self.history, *trace, &self.stop).await) };
        let (answer, ()) = tokio::try_join!(answer, snapshot)?;

        match answer {
            Some(Ok(reply)) => self.record(Entry::Reply(reply)).await.map(Ok),
            Some(Err(abort)) => Ok(Err(abort)),
            None => Ok(Err(self.stop_cause())),
        }
    }
}

/// Asks the first model that is within reach. Gives nothing if `stop` fires first.
async fn ask_in_turn(
    models: &mut Vec<Model>,
    history: &History,
    trace: TraceParent,
    stop: &CancellationToken,
) -> Option<Result<Reply, Abort>> {
    let (mut errors, mut may_clear) = (Vec::new(), false);
    while let Some(model) = models.first() {
        let error = match ask(model, history, trace, stop).await? {
            Ok(reply) => return Some(Ok(reply)),
            Err(error) => error,
        };
        match error.cause() {
            Cause::Paused => return Some(Err(Abort::Halted(error.to_string()))),
            Cause::BadKey | Cause::Quota | Cause::Passing => may_clear = true,
            Cause::UnknownModel => {}
            // The fault is in this request or its reply, and no cause to spend on another model.
            _ => return Some(Err(Abort::Fatal(error.to_string()))),
        }
        errors.push(error.to_string());
        models.remove(0);
    }
    let errors = errors.join("; then the fallback: ");
    Some(Err(if may_clear { Abort::Halted(errors) } else { Abort::Fatal(errors) }))
}

async fn ask(
    model: &Model,
    history: &History,
    trace: TraceParent,
    stop: &CancellationToken,
) -> Option<Result<Reply, ModelError>> {
    let span = Span::chat(trace, model.provider(), model.id());
    spans::record_request(&span, history.news());
    let answer = stop.run_until_cancelled(model.ask(history.request())).await;
    match &answer {
        Some(Ok(reply)) => spans::record_reply(&span, reply),
        Some(Err(error)) => span.fail(error.kind()),
        None => span.fail("stopped"),
    }
    answer
}
