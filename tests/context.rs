//! Tasks that are longer than their model's window.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::kit::*;

const WINDOW: usize = 32_000;

/// An agent that reads on through a long file. `at` may change a turn's step. Gives the size of its longest request.
fn reader(
    world: &World,
    turns: usize,
    at: impl Fn(usize, &Request, Step) -> Step + Send + Sync + 'static,
) -> (Task, Arc<AtomicUsize>) {
    let long: String = (0..10_000).map(|line| format!("{line} {}\n", "word ".repeat(20))).collect();
    world.repo.commit(&[("long.txt", &long), ("AGENTS.md", "rule-canary")]);
    let (turn, longest) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let measured = longest.clone();
    let step = Step::with(move |request| {
        measured.fetch_max(request.raw.len() / 4, Ordering::Relaxed);
        if request.tools().is_empty() {
            return say(&"It has read on. ".repeat(200));
        }
        assert_contains(&request.raw, "rule-canary");
        match turn.fetch_add(1, Ordering::Relaxed) {
            turn if turn == turns => finish("Read it all."),
            turn => at(
                turn,
                request,
                call("Read", json!({"file_path": "long.txt", "offset": 1 + turn * 9, "limit": 20})),
            ),
        }
    });
    world.model.improvise("reader", step.counted());
    (
        world
            .agent("reader", [])
            .with(&format!("limits = {{ max_turns = 2000, context_tokens = {WINDOW} }}")),
        longest,
    )
}

#[cfg(target_os = "linux")]
#[test]
fn a_thousand_turns_fit_a_small_window_in_flat_memory() {
    let world = World::new();
    let gates: [Gate; 10] = std::array::from_fn(|_| world.gate());
    let hundreds = gates.clone();
    let (task, longest) = reader(&world, 1_000, move |turn, _, step| {
        if turn % 100 == 99 { step.behind(&hundreds[turn / 100]) } else { step }
    });

    let running = world.start(plan([task]).with("limits.default_budget = false"));
    let memory = gates.map(|gate| {
        gate.wait_for(1);
        let memory = world.worker_memory();
        gate.open();
        memory
    });

    running.wait().exits(0).has("reader", "unchanged");
    assert!(longest.load(Ordering::Relaxed) < WINDOW);
    // A hundred turns' results are over 200 KiB. The allocator may take a lump once, so it is the median that tells.
    let mut growth = Vec::from_iter(memory.windows(2).map(|pair| pair[1].saturating_sub(pair[0])));
    growth.sort_unstable();
    assert!(growth[growth.len() / 2] < 100, "KiB at each hundred turns: {memory:?}");
    let logs = world.withy("logs last reader").exits(0).stdout;
    for stage in [
        "Old tool results were replaced by references",
        "Old turns were summarised",
        "The summaries were merged",
    ] {
        assert_contains(&logs, stage);
    }
}

#[test]
fn responses_compacts_through_the_gateway_and_the_agent_can_search_what_has_gone() {
    let world = World::new();
    let (task, _) = reader(&world, 82, |turn, request, step| match turn {
        0 => bash("echo gone-$((6 * 7))"),
        1..80 => say(&"Thinking aloud. ".repeat(100)).and(step),
        80 => {
            assert_contains(
                &request.raw,
                r#"{"type":"compaction","encrypted_content":"compacted"}"#,
            );
            assert_lacks(&request.raw, "gone-42");
            let file = request.raw.split('`').find(|it| it.ends_with("/transcript.txt")).unwrap();
            call("Grep", json!({"pattern": "^gone-", "path": file}))
        }
        _ => write("found.txt", &request.news()),
    });

    let run = world.run(task.model(RESPONSES)).exits(0);

    assert_contains(run.landed("found.txt"), "gone-42");
    let compactions =
        world.withy("logs last reader").stdout.matches("compacted by the provider").count();
    assert_eq!(run.json()["usage"]["output_tokens"], (83 + compactions as u64) * OUTPUT_TOKENS);
}

#[test]
fn a_server_that_drops_most_of_a_request_is_noticed() {
    let world = World::new();
    let prompt = "A long task. ".repeat(6_000);
    let (long, short) = (
        world.agent_told("long", &prompt, [finish("Done.")]),
        world.agent("short", [finish("Done.")]),
    );

    assert_lacks(world.run(short).exits(0).stderr, "context size");
    let run = world.run(long).exits(0);

    assert_contains(&run.stderr, "counted 1000 tokens of a request that has about 2");
    assert_contains(&run.stderr, "raise the server's context size");
}

#[test]
fn large_output_can_be_read_by_commands_and_is_gone_with_its_job() {
    let world = World::new();
    let look = Step::with(|request| {
        let file = request.news().rsplit('`').nth(1).unwrap().to_owned();
        bash(format!("grep -c '^canary-' {file}; echo x >> {file} || echo unwritable"))
    });
    let flood = bash("seq 30000; echo canary-$((6 * 7)); seq 30000");

    world.run(world.agent("a", [flood, look, finish("Done.")])).exits(0);

    assert_lacks(world.model.everything_from("a"), "canary-42");
    assert!(world.model.told("a", 2).starts_with("1\n"));
    assert_contains(world.model.told("a", 2), "unwritable");
    assert_eq!(world.stored("canary-42"), [] as [std::path::PathBuf; 0]);
}

#[test]
fn what_a_repair_merged_in_is_not_overwritten_from_memory() {
    let world = World::new();
    world.repo.commit(&[("f", "old\n")]);
    let gate = world.gate();
    let first = [read("f"), write("f", "mine\n"), finish("Done.").behind(&gate)];
    let repair = [write("f", "mine\n"), read("f"), write("f", "both\n"), finish("Merged.")];
    let agent = world.agent("a", first.into_iter().chain(repair));

    let running = world.start(plan([agent, command("b", "echo theirs > f")]));
    world.wait_for_task("b", "merged");
    gate.open();

    assert_eq!(running.wait().exits(0).landed("f").trim(), "both");
    assert_contains(world.model.told("a", 4), "has changed since you read it");
}
