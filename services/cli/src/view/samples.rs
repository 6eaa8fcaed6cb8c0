//! Runs and tasks for tests to show.

use jiff::Timestamp;
use withy_git::ObjectId;
use withy_proto::v1;
use withy_run::proof::{Proof, TestCounts};

use super::*;

/// A moment, counted from the start of the sample run.
pub fn at(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + milliseconds).unwrap()
}

fn commit(digit: &str) -> ObjectId {
    digit.repeat(40).parse().unwrap()
}

/// A default run with one default task, as the coordinator would send it.
fn blank() -> Run {
    let task = v1::TaskState {
        status: v1::TaskStatus::Pending.into(),
        duty: v1::Duty::Work.into(),
        ..Default::default()
    };
    let run = v1::Run {
        status: v1::RunStatus::Running.into(),
        base: commit("a").to_string(),
        head: commit("b").to_string(),
        tasks: vec![task],
        ..Default::default()
    };
    run.try_into().unwrap()
}

/// A run that has ended with these tasks.
pub fn run(tasks: impl IntoIterator<Item = Task>) -> Run {
    let tasks: Vec<_> = tasks.into_iter().collect();
    let merged_count = tasks.iter().filter(|task| task.status == TaskStatus::Merged).count();
    Run {
        id: "k3x9m2ab".into(),
        goal: Some("Export notes as CSV".into()),
        status: if merged_count == tasks.len() { RunStatus::Succeeded } else { RunStatus::Partial },
        check: Check::Passed { command: "make test".into() },
        proof: Proof {
            tests: Some(TestCounts { passed: 12, failed: 0, skipped: 1 }),
            ..Proof::default()
        },
        branch: "withy/k3x9m2ab".into(),
        trace_id: "c".repeat(32),
        summary: "The report.".into(),
        usage: Usage {
            input_tokens: 24_000,
            cached_tokens: 18_000,
            output_tokens: 1_600,
            ..Usage::default()
        },
        task_count: tasks.len(),
        merged_count,
        tasks,
        started: at(0),
        stopped: Some(at(95_000)),
        ..blank()
    }
}

/// A task that was never started.
pub fn task(id: &str, status: TaskStatus) -> Task {
    Task { id: id.into(), status, ..blank().tasks.remove(0) }
}

/// A task whose agent changed a file.
pub fn worked(id: &str, status: TaskStatus) -> Task {
    Task {
        summary: format!("Add the {id} part\n\nWith more to say."),
        files: vec![FileChange {
            path: format!("{id}/part.txt"),
            added: 12,
            removed: 3,
            is_deleted: false,
        }],
        commit: Some(commit("d")),
        attempts: 1,
        usage: Usage {
            input_tokens: 12_000,
            cached_tokens: 9_000,
            output_tokens: 800,
            ..Usage::default()
        },
        turns: 4,
        started: Some(at(0)),
        stopped: Some(at(42_000)),
        ..task(id, status)
    }
}
