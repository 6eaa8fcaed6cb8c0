use super::*;

/// Tasks that each come after the next, so that a search from the first goes all the way down.
fn chain(count: usize) -> String {
    let task = |n| format!("[[task]]\nid = 't{n}'\nrun = 'true'\nwrites = ['t{n}/**/*.rs']\n");
    (1..count)
        .map(|n| format!("{}after = ['t{}']\n", task(n), n + 1))
        .chain([task(count)])
        .collect()
}

#[test]
fn ten_thousand_tasks_are_the_most() {
    let plan = parse_plan(&chain(10_000)).unwrap();
    assert_eq!(plan.position(&"t10000".parse().unwrap()), Some(9999));
    assert_says(&refusal(&chain(10_001)), &["10001 tasks", "10,000"]);
}

#[test]
fn a_long_cycle_gets_a_short_message() {
    let error = refusal(&(chain(10_000) + "after = ['t1']"));
    assert_says(&error, &["`t1` after `t2`", "9980 more after `t1`"]);
}

#[test]
fn one_mebibyte_is_the_most() {
    let largest = COMMAND.to_owned() + &"#".repeat(1024 * 1024 - COMMAND.len());
    let mut files = Files::new();
    assert_eq!(files.write(PLAN, &largest).load().tasks().len(), 1);
    assert_says(&files.write(PLAN, largest + "#").error(), &["plan.toml", "1 MiB"]);
    files.sources.plan = "/dev/zero".into();
    assert_says(&files.error(), &["1 MiB"]);
}

#[test]
fn scripts_are_bounded_together() {
    let files = Files::new();
    let task = |n| {
        files.write(&format!("plans/{n}"), "#".repeat(1024 * 1024));
        format!("[[task]]\nid = 't{n}'\nprompt = 'x'\nmodel = 'script/{n}'\n")
    };
    assert_says(
        &files.write(PLAN, (0..5).map(task).collect::<String>()).error(),
        &["4 MiB", "script/4"],
    );
}

#[test]
fn deep_nesting_does_not_overflow_the_stack() {
    let dots = |count| "a.".repeat(count) + "a";
    let dotted_tables =
        format!("goal = {}1{}", format!("{{ {} = ", dots(78)).repeat(79), "}".repeat(79));
    for text in [
        format!("goal = {}", "[".repeat(100_000)),
        format!("goal = {}", "{a = ".repeat(100_000)),
        format!("{} = 1", dots(100_000)),
        format!("[{}]", dots(100_000)),
        dotted_tables,
    ] {
        assert_says(&refusal(&text), &["plan.toml"]);
    }
}
