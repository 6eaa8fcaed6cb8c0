//! Normalises different servers' replies, so that each can be acted on and sent back.

use std::collections::HashSet;

use withy_run::transcript::{Block, Reply, Stop, ToolCall};

use crate::Request;

pub(crate) fn tidied(mut reply: Reply) -> Reply {
    reply
        .blocks
        .retain(|block| !matches!(block, Block::Text { text, .. } if text.trim().is_empty()));
    for call in calls_mut(&mut reply).filter(|call| call.arguments.trim().is_empty()) {
        call.arguments = "{}".to_owned();
    }
    // Some servers end a turn of calls with a plain stop, so the calls decide.
    if matches!(reply.stop, Stop::Done | Stop::ToolUse) {
        reply.stop = if reply.calls().next().is_some() { Stop::ToolUse } else { Stop::Done };
    }
    reply
}

/// Replaces call ids that are missing, or already used in this reply or in the history before it.
pub(crate) fn make_ids_unique(reply: &mut Reply, history: &Request) {
    let mut taken: HashSet<String> =
        history.replies().flat_map(Reply::calls).map(|call| call.id.clone()).collect();
    let mut serial = taken.len() + history.earlier_replies;
    for call in calls_mut(reply) {
        while call.id.is_empty() || !taken.insert(call.id.clone()) {
            serial += 1;
            call.id = format!("call_withy_{serial}");
        }
    }
}

fn calls_mut(reply: &mut Reply) -> impl Iterator<Item = &mut ToolCall> {
    reply.blocks.iter_mut().filter_map(|block| match block {
        Block::Call(call) => Some(call),
        Block::Text { .. } | Block::Opaque { .. } => None,
    })
}
