//! Runs and tasks for tests to show.

use std::collections::BTreeMap;

use jiff::Timestamp;
use withy_git::ObjectId;
use withy_run::Budget;

use super::*;

/// A moment, counted from the start of the sample run.
pub fn at(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + milliseconds).unwrap()
}

fn commit(digit: &str) -> ObjectId {
    digit.repeat(40).parse().unwrap()
}

/// A run that has ended with these tasks.
pub fn run(tasks: impl IntoIterator<Item = Task>) -> Run {
    let tasks: Vec<_> = tasks.into_iter().collect();
    let merged_count = tasks.iter().filter(|task| task.status == TaskStatus::Merged).count();
    Run {
        id: "k3x9m2ab".into(),
        repository: "0".repeat(16),
        goal: Some("Export notes as CSV".into()),
        status: if merged_count == tasks.len() { RunStatus::Succeeded } else { RunStatus::Partial },
        reason: None,
        pause: None,
        check: Check::Passed { command: "make test".into() },

        base: commit("a"),
        is_base_dirty: false,
        description: String::new(),
        branch: "withy/k3x9m2ab".into(),
        head: commit("b"),
        trace_url: None,
        owner: None,
        is_dismissed: false,
        round: None,
        conclusion: None,
        series_status: None,
        repository_name: None,
        trace_id: "c".repeat(32),
        summary: "The report.".into(),
        warnings: Vec::new(),
        usage: Usage {
            input_tokens: 24_000,
            cached_tokens: 18_000,
            output_tokens: 1_600,
            ..Usage::default()
        },
        usage_by_model: BTreeMap::new(),
        budget: Budget::default(),
        requests: Vec::new(),
        added_rules: Vec::new(),
        task_count: tasks.len(),
        draft: None,
        continues: None,
        origin: commit("a"),
        is_origin_dirty: false,
        merged_count,
        tasks,
        started: at(0),
        stopped: Some(at(95_000)),
    }
}

/// A task that was never started.
pub fn task(id: &str, status: TaskStatus) -> Task {
    Task {
        id: id.into(),
        status,
        reason: None,
        pause: None,
        summary: String::new(),
        files: Vec::new(),
        commit: None,
        attempts: 0,
        warnings: Vec::new(),
        usage: Usage::default(),
        turns: 0,
        activity: None,
        started: None,
        stopped: None,
        check_output: None,
        duty: Duty::Work,
        parent: None,
        replaced_by: Vec::new(),
        agent: None,
        program: None,
        is_exposed: false,
        after: Vec::new(),
        tally: Default::default(),
    }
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
