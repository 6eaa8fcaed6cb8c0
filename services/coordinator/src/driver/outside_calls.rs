//! Keeps count of an outside agent's model calls, since its worker sees none of them.

use std::time::SystemTime;

use tokio::sync::watch;
use withy_run::job::{Claim, JobResult};
use withy_telemetry::{FinishedSpan, SpanId, TraceParent, names};

use super::assignment::Assignment;
use crate::machine::{Admission, Usage};

/// The calls of one lease.
pub struct OutsideCalls {
    trace: TraceParent,
    run: String,
    task: String,
    max_turns: u32,
    /// Whether the agent's own output says how its work went. If not, its last model call decides.
    is_believed: bool,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    turns: u32,
    stop: Option<Stop>,
    /// The status of the last call, if it failed.
    failure: Option<u32>,
}

/// Why the agent must be stopped. Otherwise it might retry forever, or give up and report success.
#[derive(Clone)]
enum Stop {
    Failed(String),
    Paused(String),
}

/// How a call ended.
#[derive(Clone, Copy, Default)]
pub struct Settlement {
    /// `None` if it cost nothing.
    pub usage: Option<Usage>,
    /// Its HTTP status, if it got no reply.
    pub failure: Option<u32>,
}

/// Whether a provider's HTTP status is a failure that no agent could fix.
pub fn is_outage(status: u32) -> bool {
    matches!(status, 401..=403 | 429 | 500..)
}

impl OutsideCalls {
    /// Returns `None` unless the job is an outside agent's.
    pub fn open(assignment: &Assignment) -> Option<Self> {
        let task = assignment.job.task()?;
        Some(Self {
            trace: assignment.job.trace,
            run: assignment.spec.id.to_string(),
            task: task.id.to_string(),
            max_turns: task.limits.max_turns,
            is_believed: assignment.outside_agent()?.kind.maker().is_some(),
            state: watch::Sender::default(),
        })
    }

    /// Counts a requested call, and refuses it if no turn is left.
    pub fn take_turn(&self) -> Result<(), Admission> {
        self.state.send_modify(|state| {
            state.turns = state.turns.saturating_add(1);
            if state.turns > self.max_turns {
                state.stop.get_or_insert(Stop::Failed(self.out_of_turns()));
            }
        });
        match self.state.borrow().turns > self.max_turns {
            true => Err(Admission::Forbidden(self.out_of_turns())),
            false => Ok(()),
        }
    }

    pub fn note(&self, admission: &Admission) {
        let stop = match admission {
            Admission::Granted => return,
            Admission::Paused(why) => Stop::Paused(why.clone()),
            Admission::Forbidden(why) => Stop::Failed(why.clone()),
        };
        self.state.send_modify(|state| _ = state.stop.get_or_insert(stop));
    }

    /// Records how a call ended, and returns its span. `model` is `PROVIDER/ID`.
    pub fn settle(
        &self,
        model: &str,
        start: SystemTime,
        Settlement { usage, failure }: Settlement,
    ) -> FinishedSpan {
        self.state.send_modify(|state| state.failure = failure);
        let (provider, id) = model.split_once('/').unwrap_or_default();
        let mut attributes = vec![
            (names::RUN_ID, self.run.as_str().into()),
            (names::TASK_ID, self.task.as_str().into()),
            (names::PROVIDER, provider.into()),
            (names::REQUEST_MODEL, id.into()),
        ];
        attributes.extend(usage.into_iter().flat_map(|usage| {
            [
                (names::INPUT_TOKENS, usage.input_tokens.into()),
                (names::CACHED_TOKENS, usage.cached_tokens.into()),
                (names::CACHE_WRITE_TOKENS, usage.cache_write_tokens.into()),
                (names::CACHE_CREATION_TOKENS, usage.cache_write_tokens.into()),
                (names::OUTPUT_TOKENS, usage.output_tokens.into()),
            ]
        }));
        FinishedSpan {
            name: format!("{} {id}", names::CHAT),
            context: TraceParent { span_id: SpanId::random(), ..self.trace },
            parent: Some(self.trace.span_id),
            start,
            end: SystemTime::now(),
            attributes,
            error_type: failure.map(|_| "model_failed"),
        }
    }

    /// Resolves once the agent must be stopped.
    pub async fn closed(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.stop.is_some()).await;
    }

    /// Corrects the worker's result according to how the model calls went.
    pub fn conclude(&self, result: JobResult) -> JobResult {
        let State { stop, failure, .. } = &*self.state.borrow();
        let failed = |why| JobResult::Attempted(Claim::failed(String::new(), why));
        match (&result, stop, failure) {
            (
                JobResult::Attempted(_) | JobResult::Stopped | JobResult::Halted(_),
                Some(stop),
                _,
            ) => match stop.clone() {
                Stop::Paused(why) => JobResult::Halted(why),
                Stop::Failed(why) => failed(why),
            },
            (JobResult::Attempted(claim), _, Some(status)) => {
                let said = claim
                    .failure
                    .as_ref()
                    .map(|it| format!(", and {}", withy_run::words::one_line(it, 500)));
                let why = format!(
                    "its last model call failed with HTTP {status}{}",
                    said.as_deref().unwrap_or_default()
                );
                match said {
                    _ if self.is_believed && (claim.failure.is_none() || claim.is_refusal) => {
                        result
                    }
                    _ if is_outage(*status) => JobResult::Halted(why),
                    None => failed(why),
                    Some(_) => result,
                }
            }
            _ => result,
        }
    }

    fn out_of_turns(&self) -> String {
        format!("the agent used all of its {} turns (`limits.max_turns`)", self.max_turns)
    }
}
