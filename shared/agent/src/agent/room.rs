//! Frees space in the context window before a model call, with the mildest compaction that is enough.

use withy_model::{Cause, Message, Request};
use withy_run::transcript::{Compaction, Entry, Summary, ToolCall};
use withy_run::words::keep_ends_in_bytes;

use super::think::{NoReply, ask_in_turn, traced};
use super::{Agent, Attempt};
use crate::ending::Abort;
use crate::window::Budget;
use crate::{Link, archive, call, prompt};

const REMEDY: &str = "raise `limits.context_tokens` if the model's context window is larger, or shorten the task \
    and the instruction files";

impl<L: Link> Attempt<L> {
    pub(super) fn budget(&self) -> Budget {
        self.window.budget(&self.agent.models[0], &self.history)
    }

    /// The inner error says why there is no room.
    pub(super) async fn make_room(&mut self) -> Result<Result<(), Abort>, L::Error> {
        let budget = self.budget();
        let tokens = self.history.request().tokens();
        if tokens <= budget.limit {
            return Ok(Ok(()));
        }
        if budget.has_too_little_room() {
            return Ok(Err(self.no_room()));
        }
        let compacted = self.compact(budget).await?;
        let is_over = self.history.request().tokens() > budget.limit;
        Ok(compacted.and_then(|()| if is_over { Err(self.no_room()) } else { Ok(()) }))
    }

    /// Compacts after the provider has rejected the history as too long. `error` is the provider's message.
    pub(super) async fn make_room_after(
        &mut self,
        error: String,
    ) -> Result<Result<(), Abort>, L::Error> {
        let refused = self.window.overflow(&self.history);
        let tokens = self.history.request().tokens();
        // A fallback may have a smaller window than the model before it.
        let budget = Budget { limit: refused.limit.min(self.budget().limit), ..refused };
        // Summarise at once: there is only one retry and the real limit is unknown, so references might not free enough.
        let kept = budget.kept(&self.history.turn_tokens());
        if self.history.old_turns(kept).next().is_some()
            && let Err(abort) = self.summarise(budget, kept).await?
        {
            return Ok(Err(abort));
        }
        let has_freed = self.history.request().tokens() < tokens;
        Ok(if has_freed {
            Ok(())
        } else {
            Err(Abort::Fatal(format!("compaction frees nothing, and {error}")))
        })
    }

    async fn compact(&mut self, budget: Budget) -> Result<Result<(), Abort>, L::Error> {
        let kept = budget.kept(&self.history.turn_tokens());
        if self.history.request().tokens() - self.history.referable_tokens(kept) > budget.goal() {
            return self.summarise(budget, kept).await;
        }
        let references = Compaction::References { kept, file: self.history.file() };
        self.record(Entry::Compaction(references)).await.map(Ok)
    }

    async fn summarise(
        &mut self,
        budget: Budget,
        kept: usize,
    ) -> Result<Result<(), Abort>, L::Error> {
        self.agent.link.progress(self.state.turns() + 1, Some("summarising"), self.history.todos());
        let summary = match self.summary(budget, kept).await {
            Ok(summary) => summary,
            Err(abort) => return Ok(Err(abort)),
        };
        self.record(Entry::Compaction(Compaction::Summary {
            kept,
            file: self.history.file(),
            summary,
        }))
        .await?;
        let summaries: Vec<_> = self.history.summaries().cloned().collect();
        if summaries.len() < 2
            || summaries.iter().map(Message::tokens).sum::<usize>() <= budget.summaries_tokens()
        {
            return Ok(Ok(()));
        }
        match self.condense(budget, &summaries).await {
            Ok(summary) => {
                self.record(Entry::Compaction(Compaction::Merge { summary })).await.map(Ok)
            }
            Err(abort) => Ok(Err(abort)),
        }
    }

    /// Summarises the old turns: by the provider's own compaction if it has one and the result fits, else by asking the model.
    async fn summary(&mut self, budget: Budget, kept: usize) -> Result<Summary, Abort> {
        let model = &self.agent.models[0];
        let request = self.history.before(kept);
        if let Some(compacting) = model.compact(&request) {
            let answer = traced(model, &[], compacting, self.agent.trace, &self.stop).await;
            let items = match answer.ok_or_else(|| self.stop_cause())? {
                Ok(reply) => withy_model::compaction(reply),
                Err(error) if matches!(error.cause(), Cause::Paused | Cause::Blocked) => {
                    return Err(Abort::Halted(error.to_string()));
                }
                Err(_) => Vec::new(),
            };
            let text = outline(self.history.summaries().chain(self.history.old_turns(kept)));
            let summary = Summary {
                items,
                provider: Some(model.provider().to_owned()),
                ..framed(text, budget)
            };
            if !summary.items.is_empty()
                && Message::Summary(summary.clone()).tokens() <= budget.summaries_tokens()
            {
                return Ok(summary);
            }
        }
        let turns: Vec<_> = self.history.old_turns(kept).cloned().collect();
        self.condense(budget, &turns).await
    }

    /// Has the model write notes on `messages`. Where it gives none, a list of their calls stands in.
    async fn condense(&mut self, budget: Budget, messages: &[Message]) -> Result<Summary, Abort> {
        let Agent { models, trace, .. } = &mut self.agent;
        let notes = if models[0].is_scripted() {
            String::new()
        } else {
            let request = summary_request(&self.history.request().messages[0], messages, budget);
            match ask_in_turn(models, &request, &request.messages, *trace, &self.stop).await {
                Some(Ok(reply)) => reply.text(),
                Some(Err(NoReply::Request(_))) => String::new(),
                Some(Err(NoReply::Final(abort))) => return Err(abort),
                None => return Err(self.stop_cause()),
            }
        };
        Ok(framed(if notes.trim().is_empty() { outline(messages.iter()) } else { notes }, budget))
    }

    fn no_room(&self) -> Abort {
        let Budget { limit, fixed } = self.budget();
        let limit = self.window.corrected(limit);
        let fixed = self.window.corrected(fixed);
        Abort::Fatal(format!(
            "compaction frees too little: the task, the instructions and the tools take about {fixed} tokens, and a \
             window of {} leaves only {limit} once the reply is reserved; {REMEDY}",
            self.window.size(&self.agent.models[0])
        ))
    }
}

fn summary_request(brief: &Message, messages: &[Message], budget: Budget) -> Request {
    let room = budget.record_bytes();
    let words = budget.summary_bytes() / 8;
    let task = keep_ends_in_bytes(archive::parts(brief).concat(), room / 8);
    let record = keep_ends_in_bytes(
        messages.iter().flat_map(archive::parts).collect(),
        room - task.len().min(room / 8),
    );
    let text = format!(
        "# The task\n{task}\n# The record\n{record}\nWrite the notes now, in at most {words} words."
    );
    Request {
        system: prompt::SUMMARISER.to_owned(),
        messages: vec![Message::User(text)],
        reply_room: Some(budget.limit / 3),
        ..Request::default()
    }
}

fn framed(notes: String, budget: Budget) -> Summary {
    Summary {
        text: keep_ends_in_bytes(prompt::summary(&notes), budget.summary_bytes()),
        ..Summary::default()
    }
}

/// A summary made without a model: the earlier notes and a list of the calls.
fn outline<'a>(messages: impl Iterator<Item = &'a Message>) -> String {
    let lines = messages.flat_map(|message| match message {
        Message::Summary(summary) => {
            summary.text.lines().filter_map(|it| it.strip_prefix("> ")).map(str::to_owned).collect()
        }
        Message::Assistant(reply) => reply
            .calls()
            .map(ToolCall::resolved)
            .map(|it| format!("Called {} {}", it.name, call::outline(&it)))
            .collect(),
        Message::User(_) | Message::Results(_) => Vec::new(),
    });
    lines.collect::<Vec<_>>().join("\n")
}
