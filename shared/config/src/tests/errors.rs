use super::*;

#[test]
fn an_error_shows_cause_line_and_remedy() {
    insta::assert_snapshot!(refusal(&format!("{COMMAND}afer = ['b']\n")), @r"
    unknown key `afer` in a task
     --> plan.toml:4:1
      |
    4 | afer = ['b']
      | ^^^^
    help: did you mean `after`?
    ");
}

#[test]
fn a_mistake_above_the_tasks_is_explained_on_its_line() {
    for (lines, cause, remedy) in [
        ("paralel = 2", "unknown key `paralel`", "did you mean `parallel`?"),
        ("CHECK = 'x'", "unknown key `CHECK`", "did you mean `check`?"),
        ("zzz = 1", "unknown key `zzz`", "`goal`, `task`, `model`"),
        ("[[tasks]]", "unknown key `tasks`", "did you mean `[[task]]`?"),
        ("timeout = '1m'", "`timeout` does not belong", "under a `[limits]`"),
        ("prompt = 'x'", "`prompt` does not belong", "under a `[[task]]`"),
        ("[limits]\ncheck = 'x'", "`check` does not belong in `limits`", "move it above"),
        ("[limits]\nmax_turn = 3", "unknown key `max_turn`", "did you mean `max_turns`?"),
        ("limits = 3", "`limits` must be a table, not a number", "`[limits]`"),
        ("parallel = '4'", "`parallel` must be a whole number, not text", "without quotes"),
        ("parallel = 0", "`parallel` is out of range", "from 1 to 1000"),
        ("parallel = -1", "`parallel` is out of range", "from 1 to 1000"),
        ("parallel = 99999999999999999999999", "`parallel` is out of range", "from 1 to 1000"),
        ("limits.max_turns = 0", "`max_turns` is out of range", "from 1 to 10000"),
        ("limits.summary_chars = 5", "`summary_chars` is out of range", "from 100"),
        ("limits.repairs = 21", "`repairs` is out of range", "from 0 to 20"),
        ("check_retries = 11", "`check_retries` is out of range", "from 0 to 10"),
        ("check_timeout = '8d'", "`check_timeout` is out of range", "\"7d\""),
        ("up = 'x'", "`up` does not belong", "under a `[services]`"),
        ("[services]\nsetup = 'x'", "`setup` does not belong in `services`", "move it above"),
        ("merge.regenerate = { Cargo.lock = 'x' }", "must be text", "has a dot in quotes"),
        ("merge.regenerate = { '!a' = 'x' }", "excludes files", "name only"),
        ("worktree.keep = ['../a']", "the `keep` pattern `../a`", "without `..`"),
        ("limits.timeout = 30", "`30` needs a unit", "\"30m\""),
        ("limits.timeout = '0'", "`timeout` is out of range", "\"7d\""),
        ("limits.timeout = '1.5'", "`1.5` needs a unit", "\"30m\""),
        ("limits.timeout = '30M'", "`timeout` is out of range", "\"7d\""),
        ("limits.timeout = 'soon'", "`soon` cannot be read", "\"30m\""),
        ("limits.timeout = '18446744073709551615s 1000ms'", "cannot be read", "\"30m\""),
        ("model = 'big'", "`big` names no provider", "PROVIDER/ID"),
        ("model = 'openai/'", "nothing after the `/`", "PROVIDER/ID"),
        ("check = \"a\\u0000\"", "NUL", "remove it"),
        ("check = make test", "invalid TOML", "key = \"text\""),
        ("check = \"dir C:\\data\"", "invalid TOML", "single quotes"),
        ("goal = \"\"\"Ship", "never closed", "three quotes"),
        ("```toml", "invalid TOML", "Markdown"),
        ("[[task]", "invalid TOML", "close each bracket"),
        ("goal = 'a'\ngoal = 'b'", "duplicate key", "once"),
    ] {
        let place = format!("plan.toml:{}:", lines.lines().count());
        assert_says(
            &refusal(&format!("{lines}\n{COMMAND}")),
            &[cause, remedy, &place, lines.lines().last().unwrap()],
        );
    }
}

#[test]
fn a_mistake_in_a_task_is_explained_on_its_line() {
    for (line, cause, remedy) in [
        ("parallel = 2", "`parallel` does not belong in a task", "above the first `[[task]]`"),
        ("timeout = '1m'", "`timeout` does not belong in a task", "limits = { timeout = ... }"),
        ("model = 'openai/x'", "runs a command", "remove it"),
        ("after = 'b'", "`after` must be a list, not text", "after = [\"...\"]"),
        ("after = ['b' 'c']", "missing comma", "write a list as"),
        ("after = [1]", "each item of `after` must be text", "quotes"),
        ("after = ['a']", "`a` comes after itself", "remove `a`"),
        ("after = ['backedn']", "`backedn`, but no task", "did you mean `backend`?"),
        ("after = ['zzz']", "`zzz`, but no task", "add that task"),
        ("writes = ['a', '../b']", "`../b` must stay inside", "without `..`"),
        ("writes = ['api\\**']", "backslash", "with `/`"),
        ("writes = [\"api\\build\"]", "backslash", "with `/`"),
        ("writes = ['']", "is empty", "read-only"),
        ("writes = ['a[']", "`a[` is not valid", "gitignore"),
        ("writes = ['!secrets']", "nothing to exclude from", "\"**\""),
    ] {
        let plan = format!("{COMMAND}{line}\n[[task]]\nid = 'backend'\nrun = 'true'");
        assert_says(&refusal(&plan), &[cause, remedy, "plan.toml:4:", line]);
    }
}

#[test]
fn a_task_needs_a_good_id_and_one_action() {
    let long = format!("id = '{}'", "x".repeat(65));
    for (keys, cause, line) in [
        ("run = 'x'", "has no `id`", 4),
        ("id = ''", "cannot be empty", 5),
        ("id = '../up'", "`../up` cannot contain '.'", 5),
        (&long, "65 characters", 5),
        ("id = 'a'\nrun = 'x'", "duplicate task id `a`", 5),
        ("id = 'A'\nrun = 'x'", "`a` and `A` differ only in case", 5),
        ("id = 'b'", "`b` has nothing to do", 4),
        ("id = 'b'\nprompt = 'x'\nrun = 'x'", "both `prompt` and `run`", 7),
        ("id = 'b'\nprompt = ' '", "the prompt is empty", 6),
        ("id = 'b'\nrun = ''", "the command is empty", 6),
        ("id = 'b'\nrun = \"\\u0000\"", "NUL", 6),
        ("id = 'b'\nprompt = 'x'", "set ANTHROPIC_API_KEY or OPENAI_API_KEY, name a model", 6),
    ] {
        assert_says(
            &refusal(&format!("{COMMAND}[[task]]\n{keys}\n")),
            &[cause, &format!("plan.toml:{line}:")],
        );
    }
}

#[test]
fn tasks_need_double_brackets() {
    for count in [1, 2] {
        assert_says(
            &refusal(&"[task]\nid = 'a'\n".repeat(count)),
            &["`[[task]]`, in double brackets"],
        );
    }
}

#[test]
fn a_plan_needs_a_task() {
    for text in ["", "goal = 'x'", "task = []"] {
        assert_says(&refusal(text), &["plan.toml", "no tasks", "add a `[[task]]`"]);
    }
}

#[test]
fn a_cycle_is_named_without_the_tasks_that_lead_to_it() {
    let task = |id, after| format!("[[task]]\nid = '{id}'\nrun = 'x'\nafter = ['a', '{after}']\n");
    let error = refusal(
        &[COMMAND.to_owned(), task("cook", "hen"), task("hen", "egg"), task("egg", "hen")].concat(),
    );
    assert_says(&error, &["cycle: `hen` after `egg` after `hen`\n", "plan.toml:11:15"]);
}

#[test]
fn an_unclosed_string_is_blamed_before_the_lines_that_it_spoils() {
    assert_says(
        &refusal("goal = \"One line,\nand it’s two.\"\n"),
        &["plan.toml:1:", "several lines"],
    );
}

#[test]
fn a_path_that_is_no_file_is_named() {
    let mut files = Files::new();
    assert_says(&files.error(), &["plan.toml", "no such file"]);
    files.sources.plan = files.path("");
    assert_says(&files.error(), &["it is a folder"]);
}

#[test]
fn a_message_is_short_however_long_the_line() {
    let long = "长".repeat(100_000);
    let error = refusal(&format!("task = [{{ prompt = '{long}', '{long}' = 1 }}]"));
    assert_says(&error, &["unknown key", "plan.toml:1:100024"]);
    assert!(error.to_string().len() < 2000, "{error}");
}

#[test]
fn damaged_plans_never_panic_or_reach_the_terminal() {
    let pieces = [
        "\"",
        "'''",
        "[",
        "]]",
        "{",
        "=",
        "\n",
        "\r",
        "\\",
        ".",
        "\u{1b}[2J",
        "\u{9b}",
        "\u{202e}",
        "”",
        "\t",
    ];
    let pieces = [pieces.as_slice(), &["\\u001b", "\\n", "e\u{301}", "👩‍💻", "\u{a0}", "#"]].concat();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..2000 {
        let mut text = FULL.to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..4));
            text.replace_range(start..end, random.choice(&pieces).unwrap());
        }
        if let Err(error) = parse_plan(&text) {
            let message = error.to_string();
            assert!(
                !message.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
                "{message:?}"
            );
            assert!(message.contains("plan.toml") && message.lines().count() <= 7, "{message}");
            refused += 1;
        }
    }
    assert!(refused > 1000);
}
