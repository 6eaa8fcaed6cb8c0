//! Measures a history, and shortens it. It is only ever cut just before a reply, so no call loses its result.

use withy_model::{Message, Request, result_tokens};
use withy_run::transcript::{Compaction, Summary, ToolResult};

use super::{History, Mark, is_reply};
use crate::prompt;

/// A shorter result stays, as a reference would save little.
const LONG_TOKENS: usize = 150;
const REFERENCE_TOKENS: usize = 70;

impl History {
    pub(super) fn compact(&mut self, compaction: Compaction) {
        match compaction {
            Compaction::References { kept, file } => self.refer(self.cut(kept), &file),
            Compaction::Summary { kept, file, summary } => {
                self.summarise(self.cut(kept), &file, summary)
            }
            Compaction::Merge { summary } => {
                let mut merged = Some(Message::Summary(summary));
                self.rewrite(self.marks.len(), |message, _| {
                    if is_summary(&message) { merged.take() } else { Some(message) }
                });
            }
            Compaction::Images => {
                let answered = self.marks.len() - self.news().len();
                self.is_blind = !self.request.messages[..answered].iter().any(has_images);
                for message in &mut self.request.messages {
                    if let Message::Results(results) = message {
                        results.iter_mut().for_each(drop_images);
                    }
                }
            }
        }
    }

    /// The tokens that no compaction can free.
    pub(crate) fn fixed_tokens(&self) -> usize {
        self.request.tokens() - self.passing(self.marks.len()).map(Message::tokens).sum::<usize>()
    }

    /// The tokens of each turn that a compaction could free, the latest first.
    pub(crate) fn turn_tokens(&self) -> Vec<usize> {
        let mut turns = Vec::new();
        let mut tokens = 0;
        for message in self.passing(self.marks.len()).rev() {
            tokens += message.tokens();
            if is_reply(message) {
                turns.push(std::mem::take(&mut tokens));
            }
        }
        turns
    }

    /// About how many tokens references would free.
    pub(crate) fn referable_tokens(&self, kept: usize) -> usize {
        let long = self.old_turns(kept).flat_map(results).filter(|result| is_long(result));
        long.map(|result| result_tokens(result) - REFERENCE_TOKENS).sum()
    }

    /// The messages that a summary would replace: the unpinned ones before the latest `kept` turns.
    pub(crate) fn old_turns(&self, kept: usize) -> impl Iterator<Item = &Message> {
        self.passing(self.cut(kept)).filter(|message| !is_summary(message))
    }

    /// The request as it was before the latest `kept` turns.
    pub(crate) fn before(&self, kept: usize) -> Request {
        let messages = self.request.messages[..self.cut(kept)].to_vec();
        Request { system: self.request.system.clone(), messages, ..Request::default() }
    }

    pub(crate) fn summaries(&self) -> impl Iterator<Item = &Message> {
        self.request.messages.iter().filter(|message| is_summary(message))
    }

    pub(crate) fn has_images(&self) -> bool {
        self.request.messages.iter().any(has_images)
    }

    /// Where the latest `kept` turns begin.
    fn cut(&self, kept: usize) -> usize {
        let mut replies = self.request.messages.iter().enumerate().filter(|(_, it)| is_reply(it));
        kept.checked_sub(1)
            .map_or(self.marks.len(), |back| replies.nth_back(back).map_or(0, |(at, _)| at))
    }

    fn passing(&self, end: usize) -> impl DoubleEndedIterator<Item = &Message> {
        let marked = self.request.messages[..end].iter().zip(&self.marks);
        marked.filter(|(_, mark)| matches!(mark, Mark::Passing(_))).map(|(message, _)| message)
    }

    fn refer(&mut self, end: usize, file: &str) {
        for marked in self.request.messages[..end].iter_mut().zip(&self.marks) {
            let (Message::Results(results), Mark::Passing(lines)) = marked else { continue };
            for (result, line) in
                results.iter_mut().zip(lines).filter(|(result, _)| is_long(result))
            {
                result.output = prompt::reference(file, *line);
                result.images = Vec::new();
            }
        }
    }

    fn summarise(&mut self, end: usize, file: &str, summary: Summary) {
        self.request.earlier_replies +=
            self.request.messages[..end].iter().filter(|it| is_reply(it)).count();
        let end = self.rewrite(end, |message, mark| {
            let stays = matches!(mark, Mark::Pinned | Mark::Opening)
                || is_summary(&message) && summary.items.is_empty();
            stays.then_some(message)
        });
        let note = Message::User(prompt::after_summaries(file, &self.todos));
        self.request.messages.splice(end..end, [Message::Summary(summary), note]);
        self.marks.splice(end..end, [Mark::Passing(Vec::new()), Mark::Note]);
    }

    /// Replaces or removes the messages before `end`, and returns the new index of `end`.
    fn rewrite(
        &mut self,
        end: usize,
        mut change: impl FnMut(Message, &Mark) -> Option<Message>,
    ) -> usize {
        let old = self.request.messages.drain(..end).zip(self.marks.drain(..end));
        let (messages, marks): (Vec<_>, Vec<_>) =
            old.filter_map(|(message, mark)| Some((change(message, &mark)?, mark))).unzip();
        let end = marks.len();
        self.request.messages.splice(..0, messages);
        self.marks.splice(..0, marks);
        end
    }
}

pub(super) fn drop_images(result: &mut ToolResult) {
    if !std::mem::take(&mut result.images).is_empty() {
        result.output += prompt::IMAGE_LEFT_OUT;
    }
}

fn results(message: &Message) -> &[ToolResult] {
    if let Message::Results(results) = message { results } else { &[] }
}

fn has_images(message: &Message) -> bool {
    results(message).iter().any(|result| !result.images.is_empty())
}

fn is_long(result: &ToolResult) -> bool {
    result_tokens(result) > LONG_TOKENS
}

fn is_summary(message: &Message) -> bool {
    matches!(message, Message::Summary(_))
}
