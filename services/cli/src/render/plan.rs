//! What a run would do, with every layer of config applied.

use withy_checkout::launch::Spec;
use withy_run::{Action, Task};

use super::settings::{self, fact};
use super::{spend, words};
use crate::terminal::{Cell, Column, Page, Table, Tone, first_line};

const NAMED_FILES: usize = 10;

pub fn render(page: &mut Page, spec: &Spec) {
    let plan = &spec.plan;
    let settings = plan.settings();
    let edits = if spec.is_base_dirty { " with your uncommitted changes" } else { "" };
    let included = spec.included();
    let fallback: Vec<_> = settings.fallback.iter().map(ToString::to_string).collect();
    let sign_ins = Vec::from_iter(
        settings.agents.iter().filter(|(_, it)| it.login).map(|(name, _)| name.as_str()),
    );
    let facts = [
        ("Goal", plan.goal().map(str::to_owned)),
        ("Base", Some(words::commit(&spec.base) + edits)),
        ("Branch", spec.chosen_branch.clone().or_else(|| Some("withy/RUN".to_owned()))),
        ("Included", (!included.is_empty()).then(|| words::list(&included, NAMED_FILES))),
        ("Services", settings.services.up.as_ref().map(|up| format!("up: {up}"))),
        ("Services", settings.services.down.as_ref().map(|down| format!("down: {down}"))),
        ("Setup", settings.setup.clone()),
        ("Fix", settings.fix.clone()),
        (
            "Check",
            settings
                .check
                .clone()
                .or_else(|| Some("none: the result will be unchecked".to_owned())),
        ),
        ("Parallel", Some(settings.parallel.to_string())),
        (
            "Planner",
            settings.supervisor.own_model().map(|model| {
                format!(
                    "{}, with {}",
                    model.describe(),
                    words::count(settings.supervisor.replans as usize, "replan")
                )
            }),
        ),
        ("Budget", spend::limits(settings.budget)),
        ("Fallback", (!fallback.is_empty()).then(|| fallback.join(", "))),
        ("Hosts", (!settings.hosts.is_empty()).then(|| settings.hosts.join(", "))),
        (
            "Sign-in",
            (!sign_ins.is_empty()).then(|| {
                format!(
                    "{} can use your sign-in, change the folder that holds it, and reach its vendor's hosts",
                    sign_ins.join(" or ")
                )
            }),
        ),
        ("Sandbox", Some(if settings.sandbox.is_off { "off" } else { "on" }.to_owned())),
    ];
    let facts = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    for (name, value) in facts.chain(settings::facts(settings)) {
        fact(page, name, &value);
    }
    settings::rules_and_hooks(page, settings);
    page.gap();
    let list_width = (page.width() / 4).max(8);
    let columns = [
        Column::left("TASK"),
        Column::left("AFTER").at_most(list_width),
        Column::left("WRITES").at_most(list_width),
        Column::left("ROLE"),
        Column::left("MODEL"),
        Column::left("WORK"),
    ];
    Table::new(columns, plan.tasks().iter().map(row)).render(page);
    page.gap();
    for task in plan.tasks() {
        if let Some(check) = &task.check {
            page.put(Tone::Faint, &format!("Check of {}: ", task.id))
                .line(Tone::Plain, check.trim());
        }
        if let Some(model) = &task.review {
            page.put(Tone::Faint, &format!("Reviewer of {}: ", task.id))
                .line(Tone::Plain, &model.describe());
        }
        if let Some(limits) = spend::limits(task.budget) {
            page.put(Tone::Faint, &format!("Budget of {}: ", task.id)).line(Tone::Plain, &limits);
        }
    }
    page.gap();
    let verdict = match plan.planning() {
        Some(_) => "The settings are valid. Nothing was started: `withy plan` writes the tasks.",
        None => "The plan is valid. Nothing was started.",
    };
    page.line(Tone::Plain, verdict);
}

fn row(task: &Task) -> [Cell; 6] {
    let after: Vec<_> = task.after.iter().map(|id| id.as_str()).collect();
    let writes = words::writes(task.writes.as_ref());
    let agent = task.agent.clone().unwrap_or_default();
    let (model, work) = match &task.action {
        Action::Prompt { prompt, model } => (model.describe(), first_line(prompt)),
        Action::Command { run } => (String::new(), format!("$ {}", first_line(run))),
    };
    [task.id.to_string(), after.join(", "), writes, agent, model, work].map(Cell::plain)
}
