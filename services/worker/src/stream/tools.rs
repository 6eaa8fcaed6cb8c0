//! The tools' share of the job's stream: rules and approvals come down it, and requests, the audit and warnings go up.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::{mpsc, oneshot};
use withy_policy::{Rule, Rules};
use withy_proto::v1;
use withy_proto::v1::from_worker::Message as Up;
use withy_run::Permissions;
use withy_run::job::read_advice;
use withy_system::timeout;
use withy_tools::{Approval, Question, Record, RunLink, Verdict};

use super::{ANSWER_LIMIT, send};

/// How long to wait past a request's expiry for the coordinator to report that it has expired.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);

/// The most distinct warnings to send. Further ones are dropped.
const MAX_WARNINGS: usize = 32;

pub struct ToolChannel {
    /// Weak, so that the stream still ends when its owner drops it.
    up: mpsc::WeakSender<v1::FromWorker>,
    patience: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    rules: Arc<Rules>,
    requests: u32,
    waiting: HashMap<u32, oneshot::Sender<Approval>>,
    warnings: HashSet<String>,
    consulting: Option<oneshot::Sender<v1::Advice>>,
}

impl ToolChannel {
    pub fn new(up: &mpsc::Sender<v1::FromWorker>, permissions: &Permissions) -> Self {
        let state = State { rules: Arc::new(permissions.rules.clone()), ..State::default() };
        let patience = permissions.expiry.saturating_add(EXPIRY_MARGIN);
        Self { up: up.downgrade(), patience, state: Mutex::new(state) }
    }

    pub async fn add_rule(&self, rule: v1::Rule) {
        match Rule::try_from(rule) {
            Ok(rule) => Arc::make_mut(&mut self.state().rules).rules.push(rule),
            Err(error) => {
                self.warn(format!("a worker could not apply an added rule: {error}")).await
            }
        }
    }

    /// Wakes the call that asked, unless it has given up.
    pub fn answer(&self, approval: v1::Approval) {
        let v1::Approval { number, is_approved, by, reason } = approval;
        if let Some(waiter) = self.state().waiting.remove(&number) {
            let _ = waiter.send(Approval { is_approved, by, reason });
        }
    }

    pub fn advise(&self, advice: v1::Advice) {
        if let Some(waiter) = self.state().consulting.take() {
            let _ = waiter.send(advice);
        }
    }

    /// It fails only if the stream has ended, which ends the job too.
    async fn send(&self, message: Up) -> Option<()> {
        send(&self.up.upgrade()?, message).await.ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RunLink for ToolChannel {
    fn rules(&self) -> Arc<Rules> {
        self.state().rules.clone()
    }

    fn ask(&self, Question { tool, input, why }: Question) -> BoxFuture<'_, Approval> {
        let (waiter, answer) = oneshot::channel();
        let mut state = self.state();
        state.requests = state.requests.wrapping_add(1);
        let number = state.requests;
        state.waiting.retain(|_, waiter| !waiter.is_closed());
        state.waiting.insert(number, waiter);
        Box::pin(async move {
            let answered = async {
                self.send(Up::Ask(v1::ApprovalRequest { number, tool, input, why })).await?;
                timeout(self.patience, answer).await.ok()?.ok()
            };
            let silence =
                || Approval { reason: "no answer came".to_owned(), ..Approval::default() };
            answered.await.unwrap_or_else(silence)
        })
    }

    fn consult(&self, tool: &'static str, input: String) -> BoxFuture<'_, Result<String, String>> {
        let (waiter, advice) = oneshot::channel();
        self.state().consulting = Some(waiter);
        Box::pin(async move {
            let answered = async {
                self.send(Up::Consult(v1::Consultation { tool: tool.to_owned(), input })).await?;
                timeout(ANSWER_LIMIT, advice).await.ok()?.ok()
            };
            answered
                .await
                .map_or_else(|| Err("The run did not answer. Try again.".to_owned()), read_advice)
        })
    }

    fn audit(&self, record: Record) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.send(Up::Audit(write_record(record))).await;
        })
    }

    fn warn(&self, warning: String) -> BoxFuture<'_, ()> {
        let warnings = &mut self.state().warnings;
        let is_news = warnings.len() < MAX_WARNINGS && warnings.insert(warning.clone());
        Box::pin(async move {
            if is_news {
                self.send(Up::Warning(warning)).await;
            }
        })
    }
}

fn write_record(record: Record) -> v1::ToolCall {
    let Record { tool, input, files, verdict, rule, answered_by, duration, tokens, is_error } =
        record;
    let decision = match verdict {
        Verdict::Allowed => "allowed",
        Verdict::Approved => "approved",
        Verdict::Denied => "denied",
        Verdict::Blocked => "blocked",
        Verdict::Invalid => "invalid",
    };
    let decision = decision.to_owned();
    let duration_ms = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
    v1::ToolCall { tool, input, files, decision, rule, answered_by, duration_ms, tokens, is_error }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn open_requests_each_get_their_own_answer_and_a_warning_is_sent_once() {
        let (up, mut sent) = mpsc::channel(8);
        let line = ToolChannel::new(&up, &Permissions::default());
        let ask = |tool: &str| {
            line.ask(Question { tool: tool.into(), input: "{}".into(), why: String::new() })
        };
        let answer_in_reverse = async {
            let requests = [sent.recv().await.unwrap(), sent.recv().await.unwrap()];
            for request in requests.into_iter().rev() {
                let Some(Up::Ask(asked)) = request.message else { panic!("not a request") };
                line.answer(v1::Approval {
                    number: asked.number,
                    by: Some(asked.tool),
                    ..Default::default()
                });
            }
        };
        let (read, bash, ()) = tokio::join!(ask("Read"), ask("Bash"), answer_in_reverse);
        assert_eq!([read.by.unwrap(), bash.by.unwrap()], ["Read", "Bash"]);

        line.warn("again".into()).await;
        line.warn("again".into()).await;
        assert_eq!(sent.len(), 1);
    }
}
