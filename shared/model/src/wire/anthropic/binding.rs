//! Anthropic binds a thinking block to everything sent before it, and rejects it once any of that has changed.
//!
//! So a reply keeps a digest of its request, which reveals any edit to the history (a compaction, a new rule that hides a tool, a
//! redacted key, another version of withy). If another build computes digests differently, only old thinking is lost.

use std::hash::{DefaultHasher, Hash, Hasher};

use withy_run::transcript::{Block, Reply};

use crate::wire::Format;
use crate::{Message, Request};

pub(crate) fn bind_thinking(reply: &mut Reply, request: &Request) {
    let has_thinking = reply.blocks.iter().any(|block| matches!(block, Block::Opaque { .. }));
    if has_thinking && reply.format == Some(Format::Anthropic) {
        reply.prefix = digests(request).last();
    }
}

/// How many replies, from the first, must be sent without their thinking. The API allows dropping a prefix, but no gaps.
pub(super) fn unbound(request: &Request) -> usize {
    if request.replies().all(|reply| reply.prefix.is_none()) {
        return 0;
    }
    let prefixes = request.messages.iter().zip(digests(request)).filter_map(|pair| match pair {
        (Message::Assistant(reply), digest) => Some((reply.prefix, digest)),
        _ => None,
    });
    let stale = (1..).zip(prefixes).filter(|(_, (own, now))| own.is_some_and(|own| own != *now));
    stale.last().map_or(0, |(count, _)| count)
}

/// A digest of what stands before each message, and then one of the whole. Thinking is no part of them.
fn digests(request: &Request) -> impl Iterator<Item = u64> {
    let mut hasher = DefaultHasher::new();
    (&request.system, &request.tools).hash(&mut hasher);
    let first = hasher.finish();
    std::iter::once(first).chain(request.messages.iter().map(move |message| {
        match message {
            Message::User(text) => text.hash(&mut hasher),
            Message::Results(results) => results.hash(&mut hasher),
            Message::Summary(summary) => summary.hash(&mut hasher),
            Message::Assistant(reply) => {
                reply.text().hash(&mut hasher);
                reply.calls().for_each(|call| (&call.id, &call.arguments).hash(&mut hasher));
            }
        }
        hasher.finish()
    }))
}
