//! Performs the machine's effects, once its events are stored.

use std::time::{Duration, SystemTime};

use withy_git::ObjectId;
use withy_run::Pause;

use super::orders::Handle;
use super::{Assignment, Driver, lease};
use crate::failure::Failure;
use crate::firewall::Brief;
use crate::machine::{Effect, Input, Run, StackFor, TaskIndex};
use crate::store::Load;
use crate::{audit, trace};

/// How long the gateway gets to settle a call whose lease has ended.
const SETTLEMENT_LIMIT: Duration = Duration::from_secs(5);

/// How long a plan waits for the base's check before it is shown without the result.
const BASE_LIMIT: Duration = Duration::from_secs(60);

impl Driver {
    pub(super) fn perform(&mut self, effect: Effect, run: &Run) {
        match effect {
            Effect::Launch(lease) => {
                if let Some(assignment) = Assignment::new(run, lease) {
                    let (handle, held) = lease::new(
                        self.context.clone(),
                        self.driven.run.clone(),
                        assignment,
                        run.inbox.added_rules().to_vec(),
                    );
                    self.leases.insert(lease, handle);
                    self.effects.spawn(held);
                }
            }
            Effect::Cancel(lease) => self.leases.get(&lease).into_iter().for_each(Handle::cancel),
            Effect::Kill(lease) => self.leases.get(&lease).into_iter().for_each(Handle::kill),
            Effect::Answer(call, admission) => self.context.services.passes.answer(call, admission),
            Effect::Expire(call) => self.tell_after(SETTLEMENT_LIMIT, Input::Expired(call)),
            Effect::TellOfClash { lease, rival, files } => {
                if let Some(lease) = self.leases.get(&lease) {
                    lease.notify(Brief::of_clash(run.tasks.id(rival), &files).into());
                }
            }
            Effect::TellOfBase(lease) => {
                if let Some((lease, text)) =
                    self.leases.get(&lease).zip(Brief::of_red_base(run, lease))
                {
                    lease.notify(text.into());
                }
            }
            Effect::TellOfWork(lease) => self
                .leases
                .get(&lease)
                .into_iter()
                .for_each(|it| it.notify(Brief::of_finished_work().into())),
            Effect::AwaitBase => self.tell_after(BASE_LIMIT, Input::Pause(Pause::AwaitsApproval)),
            Effect::AwaitAnswer { id, expiry } => self.tell_after(expiry, Input::Unanswered(id)),
            Effect::Decide(lease, approval) => {
                if let Some(lease) = self.leases.get(&lease) {
                    lease.decide(approval);
                }
            }
            Effect::ShareMessages(task) => {
                for (lease, handle) in &self.leases {
                    if run.leases.job(lease.job).is_some_and(|job| job.purpose.task() == Some(task))
                    {
                        handle.share_messages(&run.tasks[task].user_messages);
                    }
                }
            }
            Effect::ShareRules => {
                self.leases.values().for_each(|lease| lease.share_rules(run.inbox.added_rules()))
            }
            Effect::Audit { task, call } => {
                self.audited += &audit::line(run, task, call, SystemTime::now())
            }
            Effect::Stack { purpose, onto, tasks } => self.stack(purpose, onto, &tasks, run),
            Effect::TryMerge(overlap) => {
                let context = self.context.clone();
                self.effects.spawn(async move {
                    // A failed trial merge is ignored: it is only for a warning, and the train finds the conflict anyway.
                    if let Ok(files) = context.store.try_merge(&overlap).await {
                        context
                            .tell(Input::Foreseen {
                                task: overlap.task,
                                rival: overlap.rival,
                                files,
                            })
                            .await;
                    }
                });
            }
        }
    }

    /// Gives the machine an input after a while, unless the run has stopped by then.
    fn tell_after(&mut self, delay: Duration, input: Input) {
        let context = self.context.clone();
        self.effects.spawn(async move {
            if withy_system::timeout(delay, context.inbox.closed()).await.is_err() {
                context.tell(input).await;
            }
        });
    }

    fn stack(&mut self, purpose: StackFor, onto: ObjectId, tasks: &[TaskIndex], run: &Run) {
        let load = |&task: &TaskIndex| {
            let state = &run.tasks[task];
            Some(Load {
                task,
                planned: state.planned.clone(),
                report: state.report.clone(),
                work: state.finished_work()?.clone(),
            })
        };
        let loads = tasks.iter().filter_map(load).collect();
        let context = self.context.clone();
        let span = trace::merge_span(run, tasks, SystemTime::now());
        self.effects.spawn(async move {
            let stack = context.store.stack(onto, loads).await;
            let span = trace::end_merge_span(span, stack.as_ref().ok(), SystemTime::now());
            let stack = match stack {
                Ok(stack) => Ok(stack),
                Err(error) => Err(context.respond(Failure::of_git("", error)).await.cause),
            };
            context.tell(Input::Stacked(purpose, stack)).await;
            context.tracer.record_own(vec![span]).await;
        });
    }
}
