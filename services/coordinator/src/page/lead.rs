//! What a reviewer needs first, in both forms of the report. All of it is fact, except the last reviewer's verdict.

use std::collections::BTreeSet;
use std::path::Path;

use withy_run::words;

use super::MAX_TASKS;
use crate::machine::{Run, TaskStatus};

/// A heading, and sentences that may have an agent's or a test's text in them.
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
}

pub fn sections(run: &Run) -> impl Iterator<Item = Section> {
    let proof = run.proof();
    let has_landed = *run.train.head() != run.spec.base;
    let is_checked = run.spec.plan.settings().check.is_some();
    let is_known = is_checked && has_landed || proof.tests.is_some();
    let mut findings = if is_known { proof.findings() } else { Vec::new() };
    if is_checked && run.spec.plan.settings().tests.is_unguarded {
        findings.push("The guard is off, so agents may have weakened the tests.".to_owned());
    }
    let missing =
        proof.missing().map(|it| format!("The last reviewer says: {}", words::one_line(it, 2000)));
    let sections = [
        ("What changed", Vec::from_iter(files(run))),
        ("What the tests show", findings),
        ("Tests changed or lost", proof.change_lines().collect()),
        ("Not done", missing.into_iter().chain(unlanded(run)).collect()),
    ];
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).map(|(title, mut lines)| {
        if let more @ 1.. = lines.len().saturating_sub(MAX_TASKS) {
            lines.truncate(MAX_TASKS);
            lines.push(format!("And {more} more: `withy status --json` lists them."));
        }
        Section { title, lines }
    })
}

/// Whether the check passed, as a sentence.
pub fn verdict(run: &Run) -> String {
    let Some(check) = &run.spec.plan.settings().check else {
        return "The result is unchecked: the plan has no check.".to_owned();
    };
    let check = words::one_line(check, 500);
    match (run.train.head_passed(), *run.train.head() == run.spec.base) {
        (true, true) => format!("It is still at the base, which passed the check, `{check}`."),
        (true, false) => format!("It passed the check, `{check}`.{}", beyond_a_clone(run)),
        (false, true) => {
            "It is still at the base, which has not passed the check in this run.".to_owned()
        }
        (false, false) => format!(
            "The check, `{check}`, fails on it with known failures, which were accepted.{}",
            beyond_a_clone(run)
        ),
    }
}

fn files(run: &Run) -> Option<String> {
    let merged = run.tasks.with_status(TaskStatus::Merged).flat_map(|task| run.tasks[task].files());
    let merged = Vec::from_iter(merged);
    let added: u64 = merged.iter().map(|file| u64::from(file.added)).sum();
    let removed: u64 = merged.iter().map(|file| u64::from(file.removed)).sum();
    let past = &run.spec.change.files;
    let own = merged.iter().map(|file| file.path.as_path());
    let paths = BTreeSet::from_iter(own.chain(past.iter().map(Path::new)));
    let count = words::count(paths.len(), "file");
    let whose = if past.is_empty() { "" } else { " in the last run" };
    (!paths.is_empty())
        .then(|| format!("{count} (+{added} -{removed}{whose}): {}", words::list(paths)))
}

fn unlanded(run: &Run) -> impl Iterator<Item = String> {
    let tasks = run.tasks.counted().map(|task| &run.tasks[task]);
    let undone = run
        .spec
        .change
        .undone
        .iter()
        .filter(|id| run.tasks.counted().all(|task| run.planned(task).id.as_str() != *id));
    tasks
        .filter(|task| !task.status.has_succeeded())
        .map(|task| {
            let why = task.reason.as_ref().map(|it| words::one_line(&it.cause.to_string(), 300));
            let why = why.map(|why| format!(": {why}")).unwrap_or_default();
            format!("**{}** (`{}`){why}", task.planned.id, task.status)
        })
        .chain(undone.map(|id| format!("**{id}** did not land in an earlier run")))
}

/// What the check had that a fresh clone has not, as sentences that each begin with a space.
fn beyond_a_clone(run: &Run) -> String {
    let variables = Vec::from_iter(run.spec.plan.settings().env.keys().cloned());
    let lists = [
        ("variables from your settings", &variables),
        ("files of `.worktreeinclude`", &run.spec.included),
        (
            "what earlier checks left in the folders of `worktree.keep_in_checks`",
            &run.spec.plan.settings().keep_in_checks,
        ),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lists
        .map(|(what, names)| {
            format!(" Unlike a fresh clone, the check had {what}: {}.", words::list(names))
        })
        .collect()
}
