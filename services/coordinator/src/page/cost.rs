//! What a run has cost.

use withy_run::words;

use super::MAX_TASKS;
use crate::machine::{Run, Usage};

/// The run's total cost, and that of the whole change if it has had other runs.
pub fn total(run: &Run) -> String {
    let past = &run.spec.change.runs;
    if past.is_empty() {
        return own(run);
    }
    let spent: Usage = past.iter().map(|it| Usage::from(it.usage.unwrap_or_default())).sum();
    let Usage { input_tokens, output_tokens, usd, .. } = spent.plus(run.budgets.usage());
    format!(
        "All {} runs of this change: {input_tokens} tokens in and {output_tokens} out{}.\n\nThis run: {}",
        past.len() + 1,
        usd.map(|usd| format!(", for {}", words::dollars(usd))).unwrap_or_default(),
        own(run)
    )
}

fn own(run: &Run) -> String {
    let Usage { calls, input_tokens, cached_tokens, output_tokens, usd, .. } = run.budgets.usage();
    if calls == 0 {
        return "No tokens were spent.".to_owned();
    }
    let price = match (usd, run.budgets.usage().known()) {
        (Some(usd), _) => format!("That is {}.", words::dollars(usd)),
        (None, 0.0) => "The price is unknown: `[prices]` can set it.".to_owned(),
        (None, known) => format!(
            "That is {}, and {} tokens whose price is unknown: `[prices]` can set it.",
            words::dollars(known),
            run.budgets.usage().unpriced_tokens
        ),
    };
    format!(
        "{}: {input_tokens} tokens in ({cached_tokens} cached, {}%) and {output_tokens} out. {price}",
        words::count(calls as usize, "model call"),
        cached_tokens.saturating_mul(100) / input_tokens.max(1)
    )
}

/// The total, and then what each model and each of the costliest tasks spent.
pub fn bill(run: &Run) -> String {
    let mut tasks: Vec<_> = run
        .tasks
        .all()
        .map(|task| (run.planned(task).id.as_str(), run.tasks[task].usage))
        .collect();
    tasks.retain(|(_, usage)| usage.calls > 0);
    tasks.sort_by_key(|(_, usage)| std::cmp::Reverse(usage.total()));
    let models =
        run.budgets.by_model().iter().map(|(model, usage)| (model.as_str(), *usage)).collect();
    [Some(total(run)), table("task", tasks), table("model", models)]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn table(subject: &str, rows: Vec<(&str, Usage)>) -> Option<String> {
    let width =
        rows.iter().take(MAX_TASKS).map(|(name, _)| name.chars().count()).max()?.max(subject.len());
    let line = |name: &str, cells: [String; 6]| {
        format!("| {name:width$} |{}", cells.map(|cell| format!(" {cell:>11} |")).concat())
    };
    let mut lines = vec![
        line(
            subject,
            ["calls", "input", "cache read", "cache write", "output", "cost"].map(String::from),
        ),
        line(&"-".repeat(width), [(); 6].map(|()| "----------:".to_owned())),
    ];
    lines.extend(rows.iter().take(MAX_TASKS).map(|(name, usage)| {
        let [calls, input, read, write, output] = [
            usage.calls.into(),
            usage.input_tokens,
            usage.cached_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
        ]
        .map(|count| count.to_string());
        line(
            &name.replace('|', "/"),
            [
                calls,
                input,
                read,
                write,
                output,
                match (usage.usd, usage.known()) {
                    (Some(usd), _) => words::dollars(usd),
                    (None, 0.0) => "unknown".to_owned(),
                    (None, known) => format!("over {}", words::dollars(known)),
                },
            ],
        )
    }));
    if rows.len() > MAX_TASKS {
        lines.push(format!("\nAnd {} more.", rows.len() - MAX_TASKS));
    }
    Some(lines.join("\n"))
}
