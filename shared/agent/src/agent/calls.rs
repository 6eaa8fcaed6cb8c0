//! The tool calls of one reply: which run, which run together, and one result for each.

use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use withy_policy::ToolName;
use withy_run::job::Question;
use withy_run::transcript::{
    Asked, Claim, Entry, Finish, Image, Reply, Stop, ToolCall, ToolResult,
};
use withy_telemetry::Span;
use withy_tools::{Call, Delegation, LEAST_ROOM, Outcome, Toolbox};

use super::{Agent, Attempt};
use crate::{Link, prompt, spans};

const CALLS_AT_ONCE: usize = 8;
const IMAGES_PER_TURN: usize = 8;

/// Where the reply came from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Live,
    /// An earlier run stored it, and may have begun its calls.
    Stored,
}

pub(super) enum Calls {
    Answered,
    /// A call is waiting for a person and none has changed anything, so another worker can safely repeat them all.
    Suspended,
}

/// Why a call is answered without being run.
#[derive(Clone, Copy)]
enum Skip {
    Refused,
    CutOff,
    Interrupted,
    AfterFinish,
    AfterFailure,
    BesideIntegrate,
    NoRoom,
    Stopped,
}

impl<L: Link> Attempt<L> {
    /// Answers every call of the last reply, and stores the results.
    pub(super) async fn call_tools(&mut self, origin: Origin) -> Result<Calls, L::Error> {
        let Some((calls, mut outcomes)) = self.make_calls(origin).await else {
            return Ok(Calls::Suspended);
        };
        let todos = outcomes.iter_mut().filter_map(|outcome| outcome.todos.take()).next_back();
        let seen = outcomes.iter_mut().filter_map(|outcome| outcome.seen.take()).collect();
        self.unsaved |= outcomes.iter().any(|outcome| outcome.may_have_written);
        let has_unseen =
            outcomes.iter().any(|outcome| outcome.is_error || outcome.delegation.is_some());
        let has_plan = outcomes.iter().any(|outcome| outcome.is_plan);
        let read: Vec<_> = outcomes.iter_mut().filter_map(|outcome| outcome.read.take()).collect();
        let halt = outcomes.iter().find_map(|outcome| outcome.halt.clone());
        let mut claim = None;
        let mut asked = Vec::new();
        let mut images_left = IMAGES_PER_TURN;
        let mut results = Vec::with_capacity(calls.len());
        for (call, Outcome { output, is_error, finish, delegation, pictures, .. }) in
            calls.iter().zip(outcomes)
        {
            asked.extend(delegation.map(|Delegation { role, prompt }| Asked {
                call_id: call.id.clone(),
                role,
                prompt,
            }));
            let mut result =
                ToolResult { call_id: call.id.clone(), output, is_error, images: Vec::new() };
            attach(pictures, &mut result, &mut images_left);
            match finish {
                // The agent claims success without having seen that another call failed, or the report that it asked for.
                Some(finish)
                    if finish.ok
                        && has_unseen
                        && self.state.turns() < self.agent.limits.max_turns =>
                {
                    result.output = prompt::FINISH_BESIDE_ERROR.to_owned();
                    result.is_error = true;
                }
                Some(finish) => claim = Some(self.judge(finish, &mut result)),
                None => {}
            }
            results.push(result);
        }
        self.record(Entry::Results { results, claim, halt, asked, has_plan, todos, seen }).await?;
        if !read.is_empty() {
            self.instruct(read).await?;
        }
        Ok(Calls::Answered)
    }

    /// Gives the last reply's calls, and an outcome for each, unless they are suspended.
    async fn make_calls(&mut self, origin: Origin) -> Option<(Vec<ToolCall>, Vec<Outcome>)> {
        let reply = self.history.last_reply().expect("calls are open only right after their reply");
        let calls: Vec<ToolCall> = reply.calls().map(ToolCall::resolved).collect();
        let shared = self.budget().result_bytes();
        // In a small window a batch could overfill it before any result had been measured.
        let room = shared / calls.len().max(1);
        let at_once = (shared / LEAST_ROOM / 2).clamp(1, CALLS_AT_ONCE);
        let Agent { tools, link, trace, .. } = &mut self.agent;
        let mut outcomes = Vec::<Outcome>::with_capacity(calls.len());
        let mut has_failed = false;
        for batch in batches(&calls, tools, at_once) {
            let is_full = outcomes.iter().map(|outcome| outcome.output.len()).sum::<usize>()
                > shared.max(LEAST_ROOM);
            let finished = outcomes.iter().any(|outcome| outcome.finish.is_some());
            let halted = outcomes.iter().any(|outcome| outcome.halt.is_some());
            let delegations =
                Vec::from_iter(outcomes.iter().filter_map(|it| it.delegation.as_ref()));
            let is_integrating = delegations.iter().any(|it| it.role == Question::FOR_WORK);
            let mut answers = Vec::with_capacity(batch.len());
            let mut is_made = false;
            for (position, call) in (outcomes.len()..).zip(batch) {
                let skip = unfit(reply, &calls, position, origin)
                    .or(finished.then_some(Skip::AfterFinish))
                    .or((halted || self.stop.is_cancelled()).then_some(Skip::Stopped))
                    .or((is_integrating
                        || !delegations.is_empty() && call.name == ToolName::Integrate.as_str())
                    .then_some(Skip::BesideIntegrate))
                    .or((has_failed && !tools.only_looks(&call.name, &call.arguments))
                        .then_some(Skip::AfterFailure))
                    .or(is_full.then_some(Skip::NoRoom));
                let label = tools.label(&call.name);
                is_made = skip.is_none();
                if is_made {
                    link.progress(self.state.turns(), Some(label), self.history.todos());
                }
                let span = Span::tool(*trace, label, &call.id);
                answers.push(answer(call, skip, span, room, tools, &self.stop));
            }
            let can_suspend =
                calls[..outcomes.len()].iter().all(|call| tools.is_concurrent(&call.name));
            tokio::select! {
                biased;
                answers = join_all(answers) => outcomes.extend(answers),
                () = tools.long_wait(), if can_suspend => return None,
            }
            // A change is always a batch of its own.
            if let ([call], Some(Outcome { is_error: true, .. })) = (batch, outcomes.last())
                && is_made
                && outcomes.len() < calls.len()
            {
                has_failed |= tools.is_change(&call.name, &call.arguments);
            }
        }
        Some((calls, outcomes))
    }

    /// Rejects `Finish` once, if a turn is left, for a long summary or for a failure that may be another task's fault.
    fn judge(&self, finish: Finish, result: &mut ToolResult) -> Claim {
        let limits = self.agent.limits;
        let length = finish.summary.chars().count();
        let is_hasty = !finish.ok && self.state.may_blame_others();
        let accepted = length <= limits.summary_chars && !is_hasty
            || self.state.has_claimed()
            || self.state.turns() >= limits.max_turns;
        if !accepted {
            result.output = if is_hasty {
                prompt::WHOSE_FAULT.to_owned()
            } else {
                prompt::shorten(length, limits.summary_chars)
            };
            result.is_error = true;
        }
        Claim { accepted, finish }
    }
}

fn attach(pictures: Vec<Image>, result: &mut ToolResult, left: &mut usize) {
    let Some(rest) = left.checked_sub(pictures.len()) else {
        return result.output.push_str(prompt::TOO_MANY_IMAGES);
    };
    result.images = pictures;
    *left = rest;
}

/// Groups neighbours that are safe to run together. Any other call is a batch of its own.
fn batches<'a>(calls: &'a [ToolCall], tools: &Toolbox, at_once: usize) -> Vec<&'a [ToolCall]> {
    calls
        .chunk_by(|a, b| tools.is_concurrent(&a.name) && tools.is_concurrent(&b.name))
        .flat_map(|neighbours| neighbours.chunks(at_once))
        .collect()
}

/// Why the call at `position` must not run, if the reply was refused, cut off or interrupted.
fn unfit(reply: &Reply, calls: &[ToolCall], position: usize, origin: Origin) -> Option<Skip> {
    // These are safe to repeat, but only alone: beside other calls they depend on those calls' results.
    let repeatable = matches!(calls, [call] if matches!(ToolName::of(&call.name), Some(ToolName::Finish | ToolName::SubmitPlan | ToolName::SubmitReview)));
    match reply.stop {
        Stop::Refusal => Some(Skip::Refused),
        // Valid JSON proves nothing here, as some servers close the brackets of a cut call.
        Stop::MaxTokens if position + 1 == calls.len() => Some(Skip::CutOff),
        _ if origin == Origin::Stored && !repeatable => Some(Skip::Interrupted),
        _ => None,
    }
}

async fn answer(
    call: &ToolCall,
    skip: Option<Skip>,
    span: Span,
    room: usize,
    tools: &Toolbox,
    stop: &CancellationToken,
) -> Outcome {
    let made = Call {
        id: call.id.clone(),
        name: call.name.clone(),
        arguments: call.arguments.clone(),
        trace: span.traceparent(),
        cancel: stop.clone(),
        room,
    };
    let outcome = match skip {
        Some(skip) => tools.skip(&made, skip.reason()).await,
        None => tools.call(made).await,
    };
    spans::record_call(&span, call, &outcome.output);
    if outcome.is_error && stop.is_cancelled() {
        span.stop();
    } else if outcome.is_error {
        span.fail(if skip.is_some() { "not_run" } else { "tool_error" });
    }
    outcome
}

impl Skip {
    fn reason(self) -> &'static str {
        match self {
            Skip::Refused => prompt::CALL_REFUSED,
            Skip::CutOff => prompt::CALL_CUT_OFF,
            Skip::Interrupted => prompt::CALL_INTERRUPTED,
            Skip::AfterFinish => prompt::CALL_AFTER_FINISH,
            Skip::AfterFailure => prompt::CALL_AFTER_FAILURE,
            Skip::BesideIntegrate => prompt::CALL_BESIDE_INTEGRATE,
            Skip::NoRoom => prompt::CALL_NO_ROOM,
            Skip::Stopped => prompt::CALL_STOPPED,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::kit::Job;

    #[test]
    fn only_safe_neighbours_share_a_batch_and_a_batch_is_bounded() {
        let names = ["Read", "Grep", "Write", "Edit", "Glob", "Nonsense"];
        let call = |name: &str| ToolCall { name: name.to_owned(), ..ToolCall::default() };
        let calls: Vec<_> =
            names.into_iter().chain(["Read"; CALLS_AT_ONCE + 1]).map(call).collect();

        let batches = batches(&calls, &Job::playing(&[]).tools(), CALLS_AT_ONCE);
        let sizes: Vec<_> = batches.iter().map(|batch| batch.len()).collect();
        assert_eq!(sizes, [2, 1, 1, 1, 1, CALLS_AT_ONCE, 1]);
    }
}
