//! What the agent does next, as a pure function of its transcript's entries.

use withy_run::transcript::{Asked, Claim, Entry, Finish, Reply, Stop, ToolCall, ToolResult};

use crate::ending::{Abort, Ending};
use crate::prompt::Reminder;
use crate::repeats::{RepeatDetector, Verdict};

/// How many replies in a row without a tool call get a reminder before the agent is stopped.
const REMINDERS: u32 = 2;

const REFUSAL_CHARS: usize = 500;
const NO_BRIEF: &str = "the agent was given no brief";
const REFUSED: &str = "the model refused to go on with the task";
pub(crate) const NO_CALLS: &str = "the model has never called a tool, and an agent works only through tools: choose \
    a model that supports tool calling, and enable that on its server (for llama.cpp, `--jinja`)";
const UNPAIRED: &str = "the transcript is damaged: its tool calls and results do not match";

#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    Think,
    CallTools,
    /// Wait for the reports on these questions.
    Await(Vec<Asked>),
    Remind(Reminder),
    Finish(Finish),
    Abort(Abort),
}

/// What the entries so far add up to.
#[derive(Default)]
pub(crate) struct State {
    /// The last reply's calls, until their results come.
    unanswered: Vec<ToolCall>,
    /// Set if calls and results don't match. Providers always reject such a history, so it is never sent.
    unpaired: bool,
    /// How many of the user's messages the agent has been given.
    steers: usize,
    replies: u64,
    has_called: bool,
    round: Round,
}

/// What has happened since the latest opening.
#[derive(Default)]
struct Round {
    opening: Option<String>,
    turns: u32,
    silent_turns: u32,
    has_integrated: bool,
    is_repair: bool,
    /// Always set while the last message is a reply without calls, since a request may not end on the model's own message.
    reminder: Option<Reminder>,
    repeats: RepeatDetector,
    /// Why the repeat detector stopped the agent. Ignored if the agent finished in the same turn.
    stuck: Option<String>,
    refusal: Option<String>,
    halt: Option<String>,
    last_text: String,
    claim: Option<Claim>,
    asked: Vec<Asked>,
}

impl State {
    pub(crate) fn next(&self, max_turns: u32) -> Step {
        let round = &self.round;
        let fatal = |error: &str| Step::Abort(Abort::Fatal(error.to_owned()));
        match round.accepted() {
            _ if self.unpaired => fatal(UNPAIRED),
            _ if round.opening.is_none() => fatal(NO_BRIEF),
            _ if !self.unanswered.is_empty() => Step::CallTools,
            _ if let Some(reason) = &round.halt => fatal(reason),
            Some(finish) => Step::Finish(finish.clone()),
            None if let Some(refusal) = &round.refusal => fatal(refusal),
            None if let Some(reason) = &round.stuck => fatal(reason),
            // A notice after the last silent reply is a hook's objection, which earns another turn.
            None if round.silent_turns > REMINDERS && round.reminder.is_some() => {
                Step::Abort(Abort::Silent)
            }
            None if round.turns >= max_turns => Step::Abort(Abort::MaxTurns),
            None if !round.asked.is_empty() => Step::Await(round.asked.clone()),
            None => round.reminder.clone().map_or(Step::Think, Step::Remind),
        }
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        let answers = match entry {
            Entry::Command { .. }
            | Entry::Instructions { .. }
            | Entry::Compaction(_)
            | Entry::Outside(_) => return,
            Entry::Results { results, asked, .. } => {
                self.round.asked = asked.clone();
                self.round.has_integrated |=
                    asked.iter().any(|it| it.role == withy_run::job::Question::FOR_WORK);
                match self.round.repeats.judge(&self.unanswered, results) {
                    Some(Verdict::Warn(text)) => {
                        self.round.reminder = Some(Reminder::Warning(text))
                    }
                    Some(Verdict::Stop(reason)) => self.round.stuck = Some(reason),
                    None => {}
                }
                results.as_slice()
            }
            _ => &[],
        };
        self.answer(answers);
        match entry {
            Entry::Brief { text } | Entry::Opening { text } => {
                self.round = Round {
                    opening: Some(text.clone()),
                    is_repair: matches!(entry, Entry::Opening { .. }),
                    ..Round::default()
                };
            }
            Entry::Notice { .. } => self.round.reminder = None,
            Entry::Steer { .. } => {
                self.steers += 1;
                // What the agent claimed before it knew of this no longer stands.
                self.round.reminder = None;
                self.round.claim = None;
                self.round.repeats = RepeatDetector::default();
            }
            Entry::Rollback { .. } => {
                self.round.claim = None;
                self.round.reminder = None;
                self.round.silent_turns = 0;
                self.round.repeats = RepeatDetector::default();
            }
            Entry::Reply(reply) => {
                self.unanswered = reply.calls().map(ToolCall::resolved).collect();
                self.replies += 1;
                self.has_called |= !self.unanswered.is_empty();
                self.round.count(reply);
            }
            Entry::Results { halt: Some(reason), .. } => {
                self.round.halt = Some(reason.clone());
                self.round.claim = None;
            }
            Entry::Results { claim: Some(claim), .. } => self.round.claim = Some(claim.clone()),
            Entry::Reports { .. } => self.round.asked.clear(),
            Entry::Results { claim: None, .. }
            | Entry::Command { .. }
            | Entry::Instructions { .. }
            | Entry::Compaction(_)
            | Entry::Outside(_) => {}
        }
    }

    /// The entry that opens with `text`, unless the agent is already at work on that very opening,
    /// as it is when a job is started again after a crash.
    pub(crate) fn opening(&self, text: String) -> Option<Entry> {
        match &self.round.opening {
            None => Some(Entry::Brief { text }),
            Some(latest) if *latest == text && self.round.accepted().is_none() => None,
            Some(_) => Some(Entry::Opening { text }),
        }
    }

    /// The replies since the latest opening.
    pub(crate) fn turns(&self) -> u32 {
        self.round.turns
    }

    /// The replies of the whole transcript.
    pub(crate) fn replies(&self) -> u64 {
        self.replies
    }

    pub(crate) fn has_called(&self) -> bool {
        self.has_called
    }

    pub(crate) fn steers(&self) -> usize {
        self.steers
    }

    /// Whether a failure may be another task's fault: the agent has integrated others' work, and this round is not a repair.
    pub(crate) fn may_blame_others(&self) -> bool {
        self.round.has_integrated && !self.round.is_repair
    }

    pub(crate) fn has_claimed(&self) -> bool {
        self.round.claim.is_some()
    }

    /// Turns `abort` into an ending. `is_unproven` means that the model is not known to support tool calls.
    pub(crate) fn ending(&self, abort: Abort, is_unproven: bool) -> Ending {
        let sent_back = self.round.claim.as_ref().map(|claim| claim.finish.clone());
        let abort = match abort {
            Abort::Silent | Abort::MaxTurns | Abort::TimedOut
                if !self.has_called && self.replies > 0 && is_unproven =>
            {
                Abort::Fatal(NO_CALLS.to_owned())
            }
            abort => abort,
        };
        abort.into_ending(sent_back, self.round.last_text.clone())
    }

    fn answer(&mut self, results: &[ToolResult]) {
        self.unpaired |= !self
            .unanswered
            .iter()
            .map(|call| &call.id)
            .eq(results.iter().map(|result| &result.call_id));
        self.unanswered.clear();
    }
}

impl Round {
    fn accepted(&self) -> Option<&Finish> {
        self.claim.as_ref().filter(|claim| claim.accepted).map(|claim| &claim.finish)
    }

    fn count(&mut self, reply: &Reply) {
        let silent = reply.calls().next().is_none();
        self.turns = self.turns.saturating_add(1);
        self.silent_turns = if silent { self.silent_turns.saturating_add(1) } else { 0 };
        self.reminder = silent.then_some(match reply.stop {
            Stop::MaxTokens => Reminder::CutOff,
            _ => Reminder::CalledNothing,
        });
        let reason = reply
            .refusal
            .as_ref()
            .map(|it| format!(" ({})", withy_run::words::one_line(it, REFUSAL_CHARS)));
        self.refusal = (reply.stop == Stop::Refusal)
            .then(|| format!("{REFUSED}{}", reason.unwrap_or_default()));
        let text = reply.text();
        if !text.trim().is_empty() {
            self.last_text = text;
        }
    }
}
