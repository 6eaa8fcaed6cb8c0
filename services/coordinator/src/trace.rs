//! The spans that outlast a process. Their ids and times come from the journal, so a crash orphans nothing.

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use withy_run::{Action, RunId, Task, words};
use withy_telemetry::{FinishedSpan, Settings, SpanFile, SpanId, Spans, TraceParent, Value, names};

use crate::machine::{Lease, LeaseEnd, LeaseRecord, Purpose, Run, RunStatus, Stack, TaskIndex};

const TITLE_CHARS: usize = 200;
/// A shorter gap between two spans gets no span of its own.
const LEAST_GAP: Duration = Duration::from_millis(20);

type Attributes = Vec<(&'static str, Value)>;

/// The span that a lease's worker puts its own spans under.
pub fn lease_context(run: &Run, lease: Lease) -> TraceParent {
    let number = u64::from(lease.job.0) << 32 | u64::from(lease.epoch);
    TraceParent { span_id: run.trace.span_id.child(number), ..run.trace }
}

/// The spans that were kept in a run's file.
pub async fn read(file: PathBuf) -> io::Result<Spans> {
    tokio::task::spawn_blocking(move || SpanFile::new(file).read()).await?
}

/// The spans that the journal implies and `kept` lacks. Those that are still open end `now`.
pub fn missing_spans(run: &Run, kept: &Spans, now: SystemTime) -> Vec<FinishedSpan> {
    let open = run.leases.jobs().filter(|job| job.leased.is_some());
    let open = open.map(|job| job.record(now, LeaseEnd::Stopped));
    let leases =
        run.leases.ended().iter().cloned().chain(open).map(|lease| lease_span(run, &lease));
    let kept: HashSet<_> = kept.rows().iter().map(|row| row.span_id).collect();
    leases
        .chain([run_span(run, &Settings::from_env(|_| None).0, now)])
        .filter(|span| !kept.contains(&span.context.span_id))
        .collect()
}

pub fn run_span(run: &Run, settings: &Settings, now: SystemTime) -> FinishedSpan {
    let spec = &run.spec;
    let folder = || Some(spec.repository.root.file_name()?.to_string_lossy().into_owned());
    let title = crate::page::title(run).or(spec.plan.goal().map(str::to_owned));
    let known = [
        (names::REPOSITORY, spec.hosting.as_ref().map(|it| it.name.to_string()).or_else(folder)),
        (names::OWNER, spec.hosting.as_ref().map(|it| it.owner.clone())),
        (names::ASKER, spec.change.asker.clone()),
        (
            names::TITLE,
            title.filter(|_| settings.has_titles()).map(|it| words::headline(&it, TITLE_CHARS)),
        ),
        (names::URL, settings.page_of(spec.id.as_str())),
    ];
    let known = known.into_iter().filter_map(|(key, value)| Some((key, value?.into())));
    FinishedSpan {
        name: names::INVOKE_WORKFLOW.to_owned(),
        context: run.trace,
        parent: run.caller,
        start: run.started,
        end: run.stopped.unwrap_or(now),
        attributes: [
            (names::RUN_ID, run.spec.id.as_str().into()),
            (names::COST, run.budgets.usage().known().into()),
            (names::WORKFLOW_NAME, "withy".into()),
            (names::OUTCOME, run.status.to_string().into()),
            (names::COMMIT, run.train.head().as_str().into()),
            (names::INPUT_TOKENS, run.budgets.usage().input_tokens.into()),
            (names::OUTPUT_TOKENS, run.budgets.usage().output_tokens.into()),
        ]
        .into_iter()
        .chain(known)
        .collect(),
        error_type: matches!(
            run.status,
            RunStatus::Partial | RunStatus::Failed | RunStatus::Cancelled
        )
        .then_some("tasks_did_not_land"),
    }
}

/// A child span of `root`, with the same attributes and end.
pub fn under(root: FinishedSpan, name: &str, start: SystemTime) -> FinishedSpan {
    FinishedSpan {
        name: name.to_owned(),
        context: TraceParent { span_id: SpanId::random(), ..root.context },
        parent: Some(root.context.span_id),
        start,
        ..root
    }
}

/// A span for each stretch of `lease` that none of `children` covers.
pub fn gaps(lease: &FinishedSpan, mut children: Vec<[SystemTime; 2]>) -> Vec<FinishedSpan> {
    // A lease that got a worker has at least the span of its wait, so one with no children was queued throughout.
    let name = if children.is_empty() { names::QUEUE } else { names::BOOKKEEPING };
    children.sort();
    let mut covered = lease.start;
    let mut gaps = Vec::new();
    for [start, end] in children.into_iter().chain([[lease.end; 2]]) {
        let start = start.min(lease.end);
        if start.duration_since(covered).is_ok_and(|gap| gap >= LEAST_GAP) {
            let attributes = lease
                .attributes
                .iter()
                .filter(|(key, _)| [names::RUN_ID, names::TASK_ID].contains(key))
                .cloned()
                .collect();
            let gap = FinishedSpan { end: start, error_type: None, attributes, ..lease.clone() };
            gaps.push(under(gap, name, covered));
        }
        covered = covered.max(end);
    }
    gaps
}

pub fn lease_span(run: &Run, record: &LeaseRecord) -> FinishedSpan {
    let (name, mut attributes, failure) = match &record.purpose {
        Purpose::Attempt(task) => {
            let name = format!("{} {}", names::INVOKE_AGENT, run.planned(*task).id);
            (name, agent_attributes(run, *task), "attempt_failed")
        }
        Purpose::Resolve(task) => {
            (names::MERGE.to_owned(), task_attributes(run, &[*task]), "conflict")
        }
        Purpose::Check(candidate) => {
            (names::CHECK.to_owned(), task_attributes(run, &candidate.tasks), "check_failed")
        }
        Purpose::Guard(candidate) => {
            (names::GUARD.to_owned(), task_attributes(run, &candidate.tasks), "not_checked")
        }
        Purpose::Prove => (names::PROOF.to_owned(), task_attributes(run, &[]), "not_checked"),
    };
    let error_type = match record.end {
        LeaseEnd::Succeeded | LeaseEnd::Stopped => None,
        LeaseEnd::Failed => Some(failure),
        LeaseEnd::Lost => Some("worker_lost"),
    };
    attributes.extend([
        (names::JOB_ID, u64::from(record.lease.job.0).into()),
        (names::COMMIT, record.start.as_str().into()),
        (names::OUTCOME, record.end.as_str().into()),
    ]);
    FinishedSpan {
        name,
        context: lease_context(run, record.lease),
        parent: Some(run.trace.span_id),
        start: record.began,
        end: record.ended,
        attributes,
        error_type,
    }
}

/// The span of a lease's wait for a worker, which ends now.
pub fn queue_span(
    run: &RunId,
    task: Option<&Task>,
    lease: TraceParent,
    began: SystemTime,
    was_placed: bool,
) -> FinishedSpan {
    let task = task.map(|task| (names::TASK_ID, task.id.as_str().into()));
    FinishedSpan {
        name: names::QUEUE.to_owned(),
        context: TraceParent { span_id: SpanId::random(), ..lease },
        parent: Some(lease.span_id),
        start: began,
        end: SystemTime::now(),
        attributes: [(names::RUN_ID, run.as_str().into())].into_iter().chain(task).collect(),
        error_type: (!was_placed).then_some("no_worker"),
    }
}

/// The span of a merge that begins now. `end_merge_span` completes it.
pub fn merge_span(run: &Run, tasks: &[TaskIndex], now: SystemTime) -> FinishedSpan {
    FinishedSpan {
        name: names::MERGE.to_owned(),
        context: TraceParent { span_id: SpanId::random(), ..run.trace },
        parent: Some(run.trace.span_id),
        start: now,
        end: now,
        attributes: task_attributes(run, tasks),
        error_type: None,
    }
}

pub fn end_merge_span(span: FinishedSpan, stack: Option<&Stack>, now: SystemTime) -> FinishedSpan {
    let error_type = match stack {
        Some(stack) => (!stack.conflicts.is_empty()).then_some("conflict"),
        None => Some("git_failed"),
    };
    FinishedSpan { end: now, error_type, ..span }
}

fn agent_attributes(run: &Run, task: TaskIndex) -> Attributes {
    let planned = run.planned(task);
    let mut attributes = task_attributes(run, &[task]);
    attributes.push((names::AGENT_NAME, planned.id.as_str().into()));
    if let Action::Prompt { model, .. } = &planned.action {
        let asked = if model.agent().is_some() { model.served() } else { Some(model.clone()) };
        attributes.extend(asked.iter().flat_map(|model| {
            [(names::PROVIDER, model.provider().into()), (names::REQUEST_MODEL, model.id().into())]
        }));
        attributes.extend(model.agent().map(|agent| (names::OUTSIDE_AGENT, agent.into())));
        attributes.push((names::CONVERSATION_ID, format!("{}/{}", run.spec.id, planned.id).into()));
    }
    attributes
}

fn task_attributes(run: &Run, tasks: &[TaskIndex]) -> Attributes {
    let id = |task: &TaskIndex| run.planned(*task).id.to_string();
    let tasks = match tasks {
        [] => None,
        [task] => Some((names::TASK_ID, id(task).into())),
        tasks => Some((names::TASK_IDS, tasks.iter().map(id).collect::<Vec<_>>().into())),
    };
    [(names::RUN_ID, run.spec.id.as_str().into())].into_iter().chain(tasks).collect()
}
