//! A loop's result: a run's, for all of its rounds together.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use withy_checkout::delivery::{self, Delivery};

use super::Loop;
use super::record::{Ending, PROGRESS};
use crate::error::{Exit, Result};
use crate::render::{next_steps, outcome, spend, words};
use crate::terminal::{self, Cell, Column, Page, Table, Tone};
use crate::view::{Run, RunStatus, Usage, json};

/// Each round's run, and where its head is.
type Rounds = [(Run, Delivery)];

impl Loop<'_> {
    pub(super) async fn show(self, exit: Exit) -> Result<Exit> {
        let mut rounds = Vec::new();
        for round in &self.record.state.rounds {
            let run = self.client.run(None, &round.run).await?;
            let delivery = delivery::fetch(self.client, &self.repository.git, &run).await?;
            rounds.push((run, delivery));
        }
        match self.as_json {
            true => terminal::show_json(&self.json(&rounds))?,
            false => terminal::show(|page| self.render(page, &rounds))?,
        }
        Ok(exit)
    }

    fn status(&self, rounds: &Rounds) -> RunStatus {
        match self.record.state.ending {
            None | Some(Ending::Budget) => RunStatus::Paused,
            Some(Ending::Success) => RunStatus::Succeeded,
            Some(Ending::Cancelled) => RunStatus::Cancelled,
            Some(_) if rounds.iter().any(|(run, _)| run.merged_count > 0) => RunStatus::Partial,
            Some(_) => RunStatus::Failed,
        }
    }

    fn reason(&self, rounds: &Rounds) -> String {
        let state = &self.record.state;
        match (
            state.ending,
            rounds.last().map(|(run, _)| run).filter(|run| run.status == RunStatus::Paused),
        ) {
            (Some(ending), _) => state.reason(ending),
            // The round's own words would name its share, and not the loop's budget.
            (None, Some(run)) if run.is_out_of_usd() || run.is_out_of_tokens() => {
                let own = state.brief.flags.budget;
                let is_set = if run.is_out_of_usd() {
                    own.max_usd.is_some()
                } else {
                    own.max_tokens.is_some()
                };
                match spend::limits(own.into()).filter(|_| is_set) {
                    Some(limits) => {
                        format!("the loop's budget of {limits} has no room for another call")
                    }
                    None => "the loop's default budget has no room for another call".to_owned(),
                }
            }
            (None, Some(run)) => run.reason.clone().unwrap_or_default(),
            (None, None) => "it was interrupted".to_owned(),
        }
    }

    fn json(&self, rounds: &Rounds) -> Value {
        let state = &self.record.state;
        let results =
            Vec::from_iter(rounds.iter().map(|(run, delivery)| json::result(run, delivery)));
        let origin = state.origin.as_ref().map(|origin| &origin.commit);
        let none = json!({"schema_version": json::SCHEMA_VERSION, "run": null, "check": "none", "branch": null, "head": origin, "trace_id": null, "summary": ""});
        let mut whole = results.last().cloned().unwrap_or(none);
        for list in ["tasks", "replaced", "helpers"] {
            let of_round = |(number, result): (u32, &Value)| {
                let mut entries = result[list].as_array().cloned().unwrap_or_default();
                entries.iter_mut().for_each(|entry| entry["round"] = number.into());
                entries
            };
            whole[list] = (1..).zip(&results).flat_map(of_round).collect();
        }
        let (mut warnings, mut by_model) = (Vec::new(), BTreeMap::<_, Usage>::new());
        for (run, _) in rounds {
            warnings
                .extend(Vec::from_iter(run.warnings.iter().filter(|it| !warnings.contains(it))));
            for (model, spent) in &run.usage_by_model {
                let sum = by_model.entry(model.as_str()).or_default();
                *sum = sum.plus(*spent);
            }
        }
        let round = |(index, (run, delivery)): (usize, &(Run, Delivery))| {
            json!({
                "round": index + 1, "run": run.id, "status": run.status.as_str(), "reason": run.reason, "branch": delivery.revision(run),
                "head": run.head.as_str(), "until": self.verdict(index), "usage": json::usage(run.usage),
            })
        };
        let sum =
            |count: fn(&Run) -> usize| rounds.iter().map(|(run, _)| count(run)).sum::<usize>();
        let Value::Object(own) = json!({
            "loop": state.id, "status": self.status(rounds).as_str(), "reason": self.reason(rounds), "ended_by": state.ending,
            "goal": state.brief.goal, "base": origin, "continues": null, "started": rounds.first().map(|(run, _)| run.started.to_string()),
            "branch": with_tasks(rounds).map(|(run, delivery)| delivery.revision(run)),
            "task_count": sum(|run| run.task_count), "merged_count": sum(|run| run.merged_count),
            "budget": json::budget(state.brief.flags.budget.into()), "usage": json::usage(spent(rounds)),
            "usage_by_model": Value::from_iter(by_model.into_iter().map(|(model, spent)| (model, json::usage(spent)))),
            "summary": state.progress(), "progress_file": self.record.folder.join(PROGRESS).to_string_lossy(), "warnings": warnings,
            "rounds": Vec::from_iter(rounds.iter().enumerate().map(round)),
        }) else {
            return whole;
        };
        own.into_iter().for_each(|(key, value)| whole[key] = value);
        whole
    }

    fn verdict(&self, round: usize) -> Option<&'static str> {
        let holds = self.record.state.rounds[round].result.as_ref()?.holds?;
        Some(if holds { "passed" } else { "failed" })
    }

    fn render(&self, page: &mut Page, rounds: &Rounds) {
        let status = self.status(rounds);
        let Some((last, delivery)) = rounds.last() else {
            return page
                .line(Tone::Plain, &format!("No round was started: {}.", self.reason(rounds)));
        };
        let columns = [
            Column::right("ROUND"),
            Column::left("RUN"),
            Column::left("MERGED"),
            Column::left("UNTIL"),
            Column::right("TOKENS"),
            Column::right("COST"),
        ];
        let row = |(index, (run, _)): (usize, &(Run, Delivery))| {
            let (merged, until) = (
                format!("{} of {}", run.merged_count, run.task_count),
                self.verdict(index).unwrap_or_default(),
            );
            [
                (index + 1).to_string(),
                run.id.clone(),
                merged,
                until.to_owned(),
                words::tokens(run.usage.total()),
                spend::cost(run.usage),
            ]
            .map(Cell::plain)
        };
        page.end();
        Table::new(columns, rounds.iter().enumerate().map(row)).render(page);
        if let Some(draft) = &last.draft {
            crate::render::draft::render(page, last, draft);
        }
        page.gap();
        page.put(Tone::Plain, "Loop: ").put(crate::render::tone_of_run(status), status.as_str());
        page.lines(0, Tone::Plain, &format!(", since {}", self.reason(rounds)));
        with_tasks(rounds).inspect(|(run, delivery)| {
            outcome::result(page, &Run { base: run.origin.clone(), ..run.clone() }, delivery)
        });
        page.line(
            Tone::Faint,
            &format!("What was tried is in {}", self.record.folder.join(PROGRESS).display()),
        );
        let mut steps = Vec::new();
        if last.awaits_approval() {
            steps = outcome::steps(last, delivery);
        } else if status == RunStatus::Paused {
            let is_spent = self.record.state.ending.is_some()
                || last.is_out_of_usd()
                || last.is_out_of_tokens();
            let has_dollars = self.record.state.brief.flags.budget.max_usd.is_some();
            let flag = if last.is_out_of_usd() || has_dollars && !last.is_out_of_tokens() {
                " --max-usd USD"
            } else {
                " --max-tokens N"
            };
            steps.push((
                format!("withy resume {}{}", last.id, if is_spent { flag } else { "" }),
                "go on with the loop",
            ));
        }
        if last.head != last.origin && last.status.has_ended() {
            steps.push((
                format!("git diff {} {}", words::commit(&last.origin), words::commit(&last.head)),
                "review all of its rounds",
            ));
            steps.push((format!("withy apply {}", last.id), "take them"));
        }
        if !steps.is_empty() {
            next_steps(page, &steps);
        }
    }
}

/// The latest round that has a branch.
fn with_tasks(rounds: &Rounds) -> Option<&(Run, Delivery)> {
    rounds.iter().rfind(|(run, _)| run.task_count > 0).or(rounds.last())
}

fn spent(rounds: &Rounds) -> Usage {
    rounds.iter().fold(Usage::default(), |sum, (run, _)| sum.plus(run.usage))
}
