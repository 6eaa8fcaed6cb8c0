//! The JSON that scripts read. A key may be added, but none may be renamed or dropped.

use serde_json::{Value, json};
use withy_checkout::delivery::Delivery;
use withy_checkout::launch::Spec;
use withy_checkout::refs;
use withy_client::words::try_status;
use withy_run::proof::{Allowance, AllowedChange, Proof};
use withy_run::{Action, Budget, Duty};

use super::{Run, Task, Usage};

pub const SCHEMA_VERSION: u32 = 1;

/// The result of a run.
pub fn result(run: &Run, delivery: &Delivery) -> Value {
    let mut value = listed(run);
    value["branch"] = delivery.revision(run).into();
    let by_model = run.usage_by_model.iter().map(|(model, spent)| (model.as_str(), usage(*spent)));
    value["usage_by_model"] = by_model.collect();
    value["summary"] = run.summary.as_str().into();
    let of_delivery = delivery.warning(run).map(|warning| warning.to_string());
    value["warnings"] = run.warnings.iter().cloned().chain(of_delivery).collect();
    value["tasks"] = run.counted().map(|each| task(run, each)).collect();
    let replaced = run.tasks.iter().filter(|each| !each.replaced_by.is_empty());
    value["replaced"] = replaced.map(|each| task(run, each)).collect();
    value["helpers"] = run.tasks.iter().filter(|each| each.is_helper()).map(helper).collect();
    value["plan"] = run.draft.clone().into();
    value["proof"] = proof(&run.proof);
    let of_try = |it: &withy_proto::v1::Try| json!({"run": it.run, "status": try_status(it), "chosen": it.is_chosen, "agent": it.agent, "files": it.files, "lines": it.lines, "changes_tests": it.changes_tests, "passes_tests_of": it.passes, "usage": usage(it.usage.unwrap_or_default().into())});
    value["tries"] = run.tries.iter().map(of_try).collect();
    value
}

/// A run in a list, which has no tasks or report.
pub fn listed(run: &Run) -> Value {
    json!({
        "schema_version": SCHEMA_VERSION,
        "run": run.id,
        "status": run.status.as_str(),
        "reason": run.reason,
        "check": run.check.as_str(),
        "goal": run.goal,
        "continues": run.continues,
        "loop": run.round.as_ref().map(|round| &round.loop_id),
        "loop_status": run.series_status.map(|status| status.as_str()),
        "base": run.base.as_str(),
        "branch": run.branch,
        "head": run.head.as_str(),
        "trace_id": run.trace_id,
        "trace_url": run.trace_url,
        "owner": run.owner,
        "asker": run.change.asker,
        "pull_request": run.change.pull_request.as_ref().map(|it| json!({"url": it.url, "number": it.number})),
        "started": run.started.to_string(),
        "stopped": run.stopped.map(|time| time.to_string()),
        "task_count": run.task_count,
        "merged_count": run.merged_count,
        "budget": budget(run.budget),
        "usage": usage(run.usage),
    })
}

/// What a run would do.
pub fn dry_run(spec: &Spec) -> Value {
    let tasks = spec.plan.tasks().iter().map(|task| {
        let (prompt, model, run) = match &task.action {
            Action::Prompt { prompt, model } => (Some(prompt), Some(model.to_string()), None),
            Action::Command { run } => (None, None, Some(run)),
        };
        json!({
            "id": task.id.as_str(),
            "prompt": prompt,
            "model": model,
            "agent": task.agent,
            "acceptance": task.acceptance,
            "plan_first": task.plan_first,
            "review": task.review.as_ref().map(ToString::to_string),
            "run": run,
            "after": task.after.iter().map(|id| id.as_str()).collect::<Value>(),
            "writes": task.writes.as_ref().map(|scope| scope.patterns()),
            "check": task.check,
            "worker": task.worker,
            "budget": budget(task.budget),
        })
    });
    let settings = spec.plan.settings();
    let mut value = json!({
        "schema_version": SCHEMA_VERSION,
        "dry_run": true,
        "goal": spec.plan.goal(),
        "base": spec.base.as_str(),
        "include_dirty": spec.is_base_dirty,
        "branch": spec.chosen_branch,
        "setup": settings.setup,
        "fix": settings.fix,
        "check_command": settings.check,
        "test_reports": settings.tests.reports,
        "must_pass": settings.tests.must_pass,
        "accept_known_failures": settings.tests.accepts_known_failures,
        "guard": !settings.tests.is_unguarded,
        "services": {"up": settings.services.up, "down": settings.services.down},
        "regenerate": settings.regenerate.rules().collect::<Value>(),
        "included": spec.included(),
        "parallel": settings.parallel,
        "supervisor_model": settings.supervisor.own_model().map(ToString::to_string),
        "replans": settings.supervisor.replans,
        "budget": budget(settings.budget),
        "fallback": settings.fallback.iter().map(ToString::to_string).collect::<Value>(),
        "hosts": settings.hosts,
        "warnings": spec.warnings.iter().map(ToString::to_string).collect::<Value>(),
        "tasks": tasks.collect::<Value>(),
    });
    super::settings::add(&mut value, settings);
    value
}

pub fn task(run: &Run, task: &Task) -> Value {
    json!({
        "id": task.id,
        "status": task.status.as_str(),
        "reason": task.reason,
        "summary": task.summary,
        "pictures": task.pictures,
        "files": task.files.iter().map(|file| file.path.as_str()).collect::<Value>(),
        "ref": task.commit.as_ref().map(|_| refs::task(&run.id, &task.id)),
        "attempts": task.attempts,
        "warnings": task.warnings,
        "usage": usage(task.usage),
        "agent": task.agent,
        "program": task.program,
        "replaced_by": task.replaced_by,
    })
}

fn proof(Proof { tests, new, changes, known_failures, review }: &Proof) -> Value {
    let change = |AllowedChange { change, task, allowance }: &AllowedChange| {
        let allowed_by = match allowance {
            Allowance::Reviewer { .. } => Some("reviewer"),
            Allowance::Person { .. } => Some("person"),
            Allowance::Rehearsal => None,
        };
        json!({
            "name": change.name,
            "how": change.kind.as_str(),
            "files": Value::from_iter(change.files.iter().map(|file| file.to_string_lossy())),
            "task": task,
            "allowed_by": allowed_by,
        })
    };
    let (lost, changed): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.change.is_loss());
    json!({
        "tests": tests.map(|it| json!({"passed": it.passed, "failed": it.failed, "skipped": it.skipped})),
        "new": Value::from_iter(new.iter().map(|it| json!({"name": it.name, "fails_on_base": it.fails_on_base}))),
        "changed": Value::from_iter(changed.into_iter().map(change)),
        "lost": Value::from_iter(lost.into_iter().map(change)),
        "known_failures": Value::from_iter(known_failures.iter().map(|name| json!({"name": name}))),
        "review": review.as_ref().map(|it| {
            json!({"ok": it.is_complete, "reason": it.reason, "title": it.title, "description": it.description})
        }),
    })
}

fn helper(helper: &Task) -> Value {
    json!({
        "id": helper.id,
        "duty": if helper.duty.is_reviewer() { Duty::Reviewer } else { helper.duty }.as_str(),
        "parent": helper.parent,
        "agent": helper.agent,
        "program": helper.program,
        "status": helper.status_word(),
        "reason": helper.reason,
        "summary": helper.summary,
        "warnings": helper.warnings,
        "usage": usage(helper.usage),
    })
}

pub fn usage(usage: Usage) -> Value {
    // Sums of floats leave noise in their last digits.
    let round = |usd: f64| (usd * 1e12).round() / 1e12;
    json!({
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "output_tokens": usage.output_tokens,
        "usd": usage.usd.map(round),
        "known_usd": round(usage.known()),
    })
}

pub fn budget(Budget { max_tokens, max_usd }: Budget) -> Value {
    json!({"max_tokens": max_tokens, "max_usd": max_usd})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::{TaskStatus, samples};

    #[test]
    fn the_result_keeps_its_shape() {
        let run = samples::run([
            samples::worked("api", TaskStatus::Merged),
            samples::task("web", TaskStatus::Skipped),
        ]);
        insta::assert_snapshot!(format!("{:#}", result(&run, &Delivery::Branch)), @r#"
        {
          "schema_version": 1,
          "run": "k3x9m2ab",
          "status": "partial",
          "reason": null,
          "check": "passed",
          "goal": "Export notes as CSV",
          "continues": null,
          "loop": null,
          "loop_status": null,
          "base": "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
          "branch": "withy/k3x9m2ab",
          "head": "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb",
          "trace_id": "cccccccccccccccccccccccccccccccc",
          "trace_url": null,
          "owner": null,
          "asker": null,
          "pull_request": null,
          "started": "2027-01-15T08:00:00Z",
          "stopped": "2027-01-15T08:01:35Z",
          "task_count": 2,
          "merged_count": 1,
          "budget": {
            "max_tokens": null,
            "max_usd": null
          },
          "usage": {
            "input_tokens": 24000,
            "cached_tokens": 18000,
            "cache_write_tokens": 0,
            "output_tokens": 1600,
            "usd": null,
            "known_usd": 0.0
          },
          "usage_by_model": {},
          "summary": "The report.",
          "warnings": [],
          "tasks": [
            {
              "id": "api",
              "status": "merged",
              "reason": null,
              "summary": "Add the api part\n\nWith more to say.",
              "pictures": [],
              "files": [
                "api/part.txt"
              ],
              "ref": "refs/withy/v1/k3x9m2ab/tasks/api",
              "attempts": 1,
              "warnings": [],
              "usage": {
                "input_tokens": 12000,
                "cached_tokens": 9000,
                "cache_write_tokens": 0,
                "output_tokens": 800,
                "usd": null,
                "known_usd": 0.0
              },
              "agent": null,
              "program": null,
              "replaced_by": []
            },
            {
              "id": "web",
              "status": "skipped",
              "reason": null,
              "summary": "",
              "pictures": [],
              "files": [],
              "ref": null,
              "attempts": 0,
              "warnings": [],
              "usage": {
                "input_tokens": 0,
                "cached_tokens": 0,
                "cache_write_tokens": 0,
                "output_tokens": 0,
                "usd": null,
                "known_usd": 0.0
              },
              "agent": null,
              "program": null,
              "replaced_by": []
            }
          ],
          "replaced": [],
          "helpers": [],
          "plan": null,
          "proof": {
            "tests": {
              "passed": 12,
              "failed": 0,
              "skipped": 1
            },
            "new": [],
            "changed": [],
            "lost": [],
            "known_failures": [],
            "review": null
          },
          "tries": []
        }
        "#);
    }

    #[test]
    fn only_a_known_price_gives_dollars() {
        let mut run = samples::run([]);
        let priced = Usage { usd: Some(0.1 + 0.2), ..run.usage };
        run.usage_by_model = [("p/known".into(), priced), ("p/unknown".into(), run.usage)].into();
        let by_model = &result(&run, &Delivery::Branch)["usage_by_model"];
        assert_eq!(by_model["p/known"]["usd"], 0.3);
        assert_eq!(by_model["p/unknown"].get("usd"), Some(&Value::Null));
    }

    #[test]
    fn a_branch_that_was_left_alone_is_not_named_as_the_result() {
        let value =
            result(&samples::run([]), &Delivery::BranchLeft(withy_checkout::Obstacle::CheckedOut));
        assert_eq!(value["branch"], "refs/withy/v1/k3x9m2ab/head");
        assert!(value["warnings"][0].as_str().unwrap().contains("is checked out"));
    }
}
