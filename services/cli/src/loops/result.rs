//! A loop's result, which has the form of a run's and covers all of its rounds.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};
use withy_checkout::delivery::Delivery;
use withy_checkout::launch::Spec;
use withy_checkout::{Repository, series};
use withy_proto::v1::{self, SeriesEnding as Ending};
use withy_run::Budget;

use crate::client::Client;
use crate::error::{Error, Exit, Result};
use crate::render::{self, Step, next_steps, outcome, spend, words};
use crate::terminal::{self, Cell, Column, Page, Table, Tone};
use crate::view::{Run, RunStatus, Usage, json};
use crate::{consolidate, lookup};

/// A loop that has stopped.
pub struct Stopped {
    series: v1::Series,
    /// Each round's run, and where its head is.
    rounds: Vec<(Run, Delivery)>,
    progress_file: PathBuf,
}

impl Stopped {
    /// Fetches every round, and once the loop has ended, tidies the memory as after any run.
    pub async fn fetch(
        client: &Client,
        repository: Option<&Repository>,
        series: v1::Series,
    ) -> Result<Self> {
        let rounds = series::fetch(client, repository.map(|it| &it.git), &series).await.map_err(
            |error| {
                let last = series.runs.last().map_or(&series.id, |run| &run.id);
                Error::resumable(
                    last,
                    Error::from(error).context("the result was not fetched").cause(),
                )
            },
        )?;
        let progress_file = series::write_progress(&lookup::home(repository)?, &series)?;
        let stopped = Self { series, rounds, progress_file };
        if let Some((repository, (last, _))) = repository.zip(stopped.rounds.last())
            && stopped.status().has_ended()
        {
            consolidate::after_run(client, repository, last).await;
        }
        Ok(stopped)
    }

    pub fn show(&self, is_interrupted: bool, as_json: bool) -> Result<Exit> {
        terminal::show_either(as_json, &self.json(), |page| self.render(page))?;
        Ok(match Exit::from(self.status()) {
            Exit::Resumable if is_interrupted => Exit::Interrupted,
            exit => exit,
        })
    }

    /// Prints the result of a loop that started no round. The goal and the base come from `spec`.
    pub fn show_unstarted(&self, spec: &Spec, as_json: bool) -> Result<Exit> {
        let mut json = self.json();
        json["goal"] = spec.plan.goal().into();
        json["base"] = spec.base.as_str().into();
        json["head"] = spec.base.as_str().into();
        terminal::show_either(as_json, &json, |page| self.render(page))?;
        Ok(if self.status().has_ended() { self.status().into() } else { Exit::Interrupted })
    }

    fn runs(&self) -> impl DoubleEndedIterator<Item = &Run> {
        self.rounds.iter().map(|(run, _)| run)
    }

    /// The latest round that has a branch.
    fn result(&self) -> Option<&(Run, Delivery)> {
        self.rounds.iter().rfind(|(run, _)| run.task_count > 0).or(self.rounds.last())
    }

    fn budget(&self) -> Budget {
        self.series.budget.unwrap_or_default().try_into().unwrap_or_default()
    }

    fn status(&self) -> RunStatus {
        match self.series.ending() {
            Ending::Unspecified | Ending::Budget => RunStatus::Paused,
            Ending::Success => RunStatus::Succeeded,
            Ending::Cancelled => RunStatus::Cancelled,
            _ if self.runs().any(|run| run.merged_count > 0) => RunStatus::Partial,
            _ => RunStatus::Failed,
        }
    }

    fn ended_by(&self) -> Option<&'static str> {
        Some(match self.series.ending() {
            Ending::Unspecified => return None,
            Ending::Success => "success",
            Ending::Rounds => "rounds",
            Ending::Budget => "budget",
            Ending::Time => "time",
            Ending::NoProgress => "no_progress",
            Ending::Cancelled => "cancelled",
        })
    }

    fn reason(&self) -> String {
        let budget = self.budget();
        match (
            &self.series.reason,
            self.runs().next_back().filter(|run| run.status == RunStatus::Paused),
        ) {
            (Some(reason), _) => reason.clone(),
            // The round's own reason would name its share, and not the loop's budget.
            (None, Some(run)) if run.is_out_of_usd() || run.is_out_of_tokens() => {
                let is_set = if run.is_out_of_usd() {
                    budget.max_usd.is_some()
                } else {
                    budget.max_tokens.is_some()
                };
                match spend::limits(budget).filter(|_| is_set) {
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

    fn verdict(&self, run: &Run) -> Option<&'static str> {
        let holds = self.series.runs.iter().find(|it| it.id == run.id)?.holds?;
        Some(if holds { "passed" } else { "failed" })
    }

    fn json(&self) -> Value {
        let results =
            Vec::from_iter(self.rounds.iter().map(|(run, delivery)| json::result(run, delivery)));
        let none = json!({"schema_version": json::SCHEMA_VERSION, "run": null, "check": "none", "trace_id": null});
        let mut whole = results.last().cloned().unwrap_or(none);
        for list in ["tasks", "replaced", "helpers"] {
            let of_round = |(run, result): (&Run, &Value)| {
                let mut entries = result[list].as_array().cloned().unwrap_or_default();
                entries.iter_mut().for_each(|entry| entry["round"] = number(run).into());
                entries
            };
            whole[list] = self.runs().zip(&results).flat_map(of_round).collect();
        }
        let mut warnings = Vec::new();
        let mut by_model = BTreeMap::<_, Usage>::new();
        for run in self.runs() {
            warnings
                .extend(Vec::from_iter(run.warnings.iter().filter(|it| !warnings.contains(it))));
            for (model, spent) in &run.usage_by_model {
                let sum = by_model.entry(model.as_str()).or_default();
                *sum = sum.plus(*spent);
            }
        }
        let round = |(run, delivery): &(Run, Delivery)| {
            json!({
                "round": number(run), "run": run.id, "status": run.status.as_str(), "reason": run.reason,
                "branch": delivery.revision(run), "head": run.head.as_str(), "until": self.verdict(run),
                "usage": json::usage(run.usage),
            })
        };
        let first = self.runs().next();
        let own = json!({
            "loop": self.series.id, "status": self.status().as_str(), "reason": self.reason(), "ended_by": self.ended_by(),
            "base": first.map(|run| run.origin.as_str()), "continues": null, "started": first.map(|run| run.started.to_string()),
            "branch": self.result().map(|(run, delivery)| delivery.revision(run)),
            "task_count": self.runs().map(|run| run.task_count).sum::<usize>(),
            "merged_count": self.runs().map(|run| run.merged_count).sum::<usize>(),
            "budget": json::budget(self.budget()),
            "usage": json::usage(self.runs().fold(Usage::default(), |sum, run| sum.plus(run.usage))),
            "usage_by_model": Value::from_iter(by_model.into_iter().map(|(model, spent)| (model, json::usage(spent)))),
            "summary": self.series.progress, "progress_file": self.progress_file.to_string_lossy(), "warnings": warnings,
            "rounds": Vec::from_iter(self.rounds.iter().map(round)),
        });
        own.as_object().into_iter().flatten().for_each(|(key, value)| whole[key] = value.clone());
        whole
    }

    fn render(&self, page: &mut Page) {
        let Some((last, delivery)) = self.rounds.last() else {
            return page.line(Tone::Plain, &format!("No round was started: {}.", self.reason()));
        };
        let columns = [
            Column::right("ROUND"),
            Column::left("RUN"),
            Column::left("MERGED"),
            Column::left("UNTIL"),
            Column::right("TOKENS"),
            Column::right("COST"),
        ];
        let row = |run: &Run| {
            [
                number(run).to_string(),
                run.id.clone(),
                format!("{} of {}", run.merged_count, run.task_count),
                self.verdict(run).unwrap_or_default().to_owned(),
                words::tokens(run.usage.total()),
                spend::cost(run.usage),
            ]
            .map(Cell::plain)
        };
        page.end();
        Table::new(columns, self.runs().map(row)).render(page);
        if let Some(draft) = &last.draft {
            render::draft::render(page, last, draft);
        }
        page.gap();
        page.put(Tone::Plain, "Loop: ")
            .put(render::tone_of_run(self.status()), self.status().as_str());
        page.lines(0, Tone::Plain, &format!(", since {}", self.reason()));
        if let Some((run, delivery)) = self.result() {
            outcome::result(page, &Run { base: run.origin.clone(), ..run.clone() }, delivery);
        }
        page.line(Tone::Faint, &format!("What was tried is in {}", self.progress_file.display()));
        let steps = self.steps(last, delivery);
        if !steps.is_empty() {
            next_steps(page, &steps);
        }
    }

    fn steps(&self, last: &Run, delivery: &Delivery) -> Vec<Step> {
        let mut steps = Vec::new();
        if last.awaits_approval() {
            steps = outcome::steps(last, delivery);
        } else if self.status() == RunStatus::Paused {
            let flag = match self.series.ending() {
                _ if last.is_out_of_usd() => " --max-usd USD",
                _ if last.is_out_of_tokens() => " --max-tokens N",
                Ending::Budget if self.budget().max_usd.is_some() => " --max-usd USD",
                Ending::Budget => " --max-tokens N",
                _ => "",
            };
            steps.push((format!("withy resume {}{flag}", last.id), "continue the loop"));
        }
        if last.head != last.origin && last.status.has_ended() {
            steps.push((
                format!("git diff {} {}", words::commit(&last.origin), words::commit(&last.head)),
                "review all of its rounds",
            ));
            steps.push((format!("withy apply {}", last.id), "take them"));
        }
        steps
    }
}

fn number(run: &Run) -> u32 {
    run.round.as_ref().map_or(0, |round| round.number)
}
