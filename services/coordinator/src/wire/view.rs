//! A run as clients see it.

use std::time::SystemTime;

use withy_proto::v1;
use withy_run::proof::Proof;
use withy_run::{Reason, words};

use super::inbox::write_requests;
use super::record::micros;
use super::values::write_files;
use crate::machine::{Clock, Purpose, Run, TaskIndex, TaskStatus};
use crate::page::{description, page, title};

/// The run with every task and its report.
pub fn whole(run: &Run) -> v1::Run {
    let change = v1::Change {
        title: title(run),
        pull_request: run.pull_request.clone(),
        ..run.spec.change.clone()
    };
    v1::Run {
        summary: page(run),
        description: description(run),
        change: Some(change),
        ..changes(run, None)
    }
}

/// The run with the tasks that changed after a revision, or with all of them.
pub fn changes(run: &Run, since: Option<u64>) -> v1::Run {
    let changed = run.tasks.all().filter(|&task| Some(run.tasks[task].revision) > since);
    v1::Run {
        tasks: changed.map(|task| task_state(run, task)).collect(),
        proof: Some(run.proof().into()),
        ..outline(run)
    }
}

/// The run with every task, and its timeline.
pub fn detail(run: &Run) -> v1::RunDetail {
    let ids =
        |tasks: &[TaskIndex]| tasks.iter().map(|&task| run.planned(task).id.to_string()).collect();
    let stint = |purpose: &Purpose, began| v1::Stint {
        is_check: purpose.task().is_none(),
        tasks: ids(purpose.tasks()),
        began_ms: millis(began),
        ..Default::default()
    };
    let ended = run.leases.ended().iter().map(|lease| v1::Stint {
        ended_ms: Some(millis(lease.ended)),
        end: lease.end.into(),
        ..stint(&lease.purpose, lease.placed.unwrap_or(lease.ended))
    });
    let held = run.leases.jobs().filter_map(|job| Some(stint(&job.purpose, job.placed?)));
    let clashes = run
        .overlaps
        .clashes()
        .iter()
        .map(|it| v1::Clash { tasks: ids(&it.tasks), files: it.files.clone() });
    v1::RunDetail {
        run: Some(changes(run, None)),
        stints: ended.chain(held).collect(),
        clashes: clashes.collect(),
    }
}

/// The run without its tasks.
pub fn outline(run: &Run) -> v1::Run {
    let hosting = run.spec.hosting.as_ref();
    let change = &run.spec.change;
    let earlier = run.spec.plan.planning().and_then(|planning| planning.earlier.as_ref());
    v1::Run {
        owner: hosting.map(|hosting| hosting.owner.clone()),
        repository_name: hosting.map(|hosting| hosting.name.to_string()),
        is_dismissed: run.is_dismissed,
        contest: run.spec.contest.clone(),
        tries: Vec::new(),
        change: Some(v1::Change {
            title: title(run),
            branch: change.branch.clone(),
            issue: change.issue.clone(),
            asker: change.asker.clone(),
            pull_request: run.pull_request.clone(),
            ..Default::default()
        }),
        check_count: run.train.check_count(),
        work_time: Some(work_time(run.leases.clock(None))),
        repair_count: run.tasks.iter().map(|task| task.all_repairs).sum(),
        round: run.spec.round.clone().map(|round| v1::Round {
            progress: String::new(),
            until_tests: Vec::new(),
            earlier_changes: Vec::new(),
            ..round.into()
        }),
        conclusion: run.conclusion.clone(),
        series_status: None,
        series_budget: None,
        trace_url: hosting.and_then(|hosting| {
            Some(format!("{}{}", hosting.trace_viewer.as_ref()?, run.trace.trace_id))
        }),
        id: run.spec.id.to_string(),
        repository: run.spec.repository.id.to_string(),
        goal: run.spec.plan.goal().map(str::to_owned),
        status: run.status.into(),
        reason: run.reason.as_ref().map(Reason::to_string),
        reason_facts: run.reason.as_ref().map(Reason::facts).unwrap_or_default(),
        check: run.spec.plan.settings().check.clone(),
        head_passed: run.train.head_passed(),
        proof: Some(Proof { new: Vec::new(), review: None, ..run.proof() }.into()),
        base: run.spec.base.to_string(),
        branch: run.spec.branch.clone(),
        head: run.train.head().to_string(),
        trace_id: run.trace.trace_id.to_string(),
        summary: String::new(),
        description: String::new(),
        is_base_dirty: run.spec.is_base_dirty,
        warnings: run.warnings.iter().map(ToString::to_string).collect(),
        usage: Some(run.budgets.usage().into()),
        usage_by_model: run
            .budgets
            .by_model()
            .iter()
            .map(|(model, usage)| (model.clone(), (*usage).into()))
            .collect(),
        budget: Some(run.budgets.shown().into()),
        requests: write_requests(run),
        added_rules: run.inbox.added_rules().iter().map(Into::into).collect(),
        tasks: Vec::new(),
        task_count: run.tasks.counted().count() as u32,
        draft: run.offered_draft().map(str::to_owned),
        earlier: earlier.map(|earlier| v1::Earlier {
            run: earlier.run.clone(),
            report: String::new(),
            origin: earlier.origin.clone(),
            is_origin_dirty: earlier.is_origin_dirty,
        }),
        merged_count: run.tasks.count(TaskStatus::Merged) as u32,
        started_ms: millis(run.started),
        stopped_ms: run.stopped.map(millis),
    }
}

fn task_state(run: &Run, task: TaskIndex) -> v1::TaskState {
    let state = &run.tasks[task];
    let id = |task| run.tasks.id(task).to_owned();
    v1::TaskState {
        id: id(task),
        status: state.status.into(),
        reason: state.reason.as_ref().map(Reason::to_string),
        reason_facts: state.reason.as_ref().map(Reason::facts).unwrap_or_default(),
        summary: state.report.summary().to_owned(),
        files: write_files(state.files()),
        commit: state
            .work
            .as_ref()
            .filter(|work| !work.is_withheld)
            .map(|work| work.commit.to_string()),
        attempts: state.attempts,
        warnings: state.all_warnings().map(ToString::to_string).collect(),
        usage: Some(state.usage.into()),
        turns: state.turns,
        activity: state.activity.clone(),
        started_ms: state.started.map(millis),
        stopped_ms: state.stopped.map(millis),
        check_output: state.check_output.clone(),
        work_time: Some(work_time(run.leases.clock(Some(task)))),
        pictures: state.report.pictures().to_vec(),
        duty: state.duty.into(),
        parent: state.parent.map(id),
        replaced_by: state.replaced_by.iter().copied().map(id).collect(),
        agent: state.planned.agent.clone(),
        is_exposed: run.is_exposed(task),
        after: state.planned.after.iter().map(ToString::to_string).collect(),
        tally: Some(v1::Tally {
            brief_tokens: state.tally.brief_tokens,
            report_tokens: words::tokens(state.report.summary()),
            allowed: state.tally.allowed,
            approved: state.tally.approved,
            denied: state.tally.denied,
        }),
        program: state.planned.model().and_then(|model| model.agent()).map(str::to_owned),
    }
}

fn work_time(Clock { ended, since, .. }: Clock) -> v1::WorkTime {
    v1::WorkTime { ended_ms: ended.as_millis() as u64, since_ms: since.map(millis) }
}

pub fn millis(time: SystemTime) -> u64 {
    micros(time) / 1000
}
