//! `[agents.NAME] command`.

use super::*;

/// A shell command that asks the model through the gateway. bash alone can, so the tests need no HTTP client.
fn ask_model() -> String {
    let body = json!({"model": "mock", "max_tokens": 9, "stream": true, "messages": [{"role": "user", "content": "Hi"}]});
    let body = body.to_string();
    format!(
        r#"ask() {{
            local address=${{ANTHROPIC_BASE_URL#http://}}; local host=${{address%%/*}}
            exec 3<> /dev/tcp/${{host/://}}
            printf 'POST /%s/v1/messages HTTP/1.1\r\nhost: h\r\nconnection: close\r\nx-api-key: %s\r\n' "${{address#*/}}" "$ANTHROPIC_API_KEY" >&3
            printf 'anthropic-version: 2023-06-01\r\ncontent-length: {}\r\n\r\n%s' '{body}' >&3
            cat <&3 > /dev/null
        }}"#,
        body.len()
    )
}

fn asking(script: &str) -> Plan {
    let command = json!(["bash", "-c", format!("{}\n{script}", ask_model())]);
    plan([task("a", "mine")]).with(&format!("agents.mine.command = {command}"))
}

#[test]
fn a_brief_is_one_argument_or_standard_input_and_never_meets_a_shell() {
    let mut world = World::new();
    world.install("by-word", r#"printf %s "$2" > word; echo $# > count; cat > input"#);
    let prompt = "Keep $(touch hacked) and `this`; 'as' \"typed\" {model} {prompt}.";
    let tasks = [
        Task::prompt("a", prompt).with("agent = \"word\"\nrole = \"backend\""),
        Task::prompt("b", prompt).with("agent = \"mine\""),
    ];
    let plan = with_script(tasks, "cat > piped; seq 5000; echo The end.")
        .with(r#"agents.word.command = ["by-word", "--task", "{prompt}"]"#);

    let run = world.run(plan).exits(0);

    assert_eq!(run.files(), ["README.md", "count", "input", "piped", "word"]);
    assert_eq!([run.landed("count"), run.landed("input")], ["2\n", ""]);
    assert_contains(run.landed("word"), prompt);
    assert_contains(run.landed("piped"), prompt);
    let role = include_str!("../../shared/config/roles/backend.md").lines().last().unwrap();
    assert_contains(run.landed("word"), role);
    assert_lacks(run.landed("piped"), role);
    let summary = string(&run.task("b")["summary"]);
    assert!(summary.ends_with("5000\nThe end.") && summary.len() <= 2000, "{summary}");
    assert_eq!([&run.task("a")["agent"], &run.task("a")["program"]], ["backend", "word"]);
}

#[test]
fn a_program_has_the_same_walls_as_the_built_in_agent() {
    let world = World::new();
    world.home.write("diary", "canary-77");
    let script = format!("env > env; cat {}/diary > diary; touch stray", world.home.path.display());

    let scoped = task("a", "mine").with(r#"writes = ["env", "diary"]"#);
    let run = world.run(with_script([scoped], &script).without_repairs()).exits(1);

    let run = run.has("a", "out_of_scope");
    let env = run.work("a", "env");
    assert_contains(&env, &format!("TRACEPARENT=00-{}", string(&run["trace_id"])));
    ["ANTHROPIC_API_KEY=", "OPENAI_BASE_URL="].iter().for_each(|it| assert_contains(&env, it));
    assert_lacks(&env, KEY);
    assert_lacks(&env, world.model.url());
    assert_lacks(&env, &format!("HOME={}\n", world.home.path.display()));
    assert_eq!(run.work("a", "diary"), "");
}

#[test]
fn the_gateway_bills_and_traces_a_programs_calls_and_a_spent_budget_pauses_it() {
    let world = World::new();
    world.model.answer_unmarked([say("Hello.")]);
    let script = "test -e begun && { touch ended; exit; }; touch begun; while :; do ask; done";

    let paused = world.run(asking(script).with("limits.max_tokens = 2100")).exits(3);
    let calls = world.model.requests("");
    let run = world.withy("resume --json --max-tokens 9000").exits(0);

    assert_contains(&paused["reason"], "budget");
    assert_eq!(calls[0].headers["x-api-key"], KEY);
    assert_eq!(run["usage"]["input_tokens"], calls.len() as u64 * INPUT_TOKENS);
    assert_eq!(run.files(), ["README.md", "begun", "ended"]);
    let trace = world.stored_trace();
    trace.root();
    let parents = trace.named("chat").into_iter().map(|chat| &trace.parent(chat).unwrap().name);
    assert_eq!(Vec::from_iter(parents), vec!["invoke_agent a"; calls.len()]);
}

#[test]
fn a_program_is_stopped_at_its_last_turn_and_at_its_timeout() {
    let world = World::new();
    world.model.answer_unmarked([say("Hello.")]);

    let run = world.run(asking("while :; do ask; done").with("limits.max_turns = 3")).exits(1);
    assert_contains(&run.task("a")["reason"], "all of its 3 turns");
    assert_eq!(world.model.requests("").len(), 3);

    let stuck = with_script([task("a", "mine")], "touch half; sleep 600 & sleep 600");
    let run = world.run(stuck.set("limits.timeout", "1s")).exits(1).has("a", "failed");
    assert_contains(&run.task("a")["reason"], "limits.timeout");
    assert_eq!(run.work("a", "half"), "");
}

#[test]
fn a_program_whose_last_model_call_failed_has_not_succeeded() {
    let world = World::new();
    world.model.answer_unmarked([refuse(401, "bad key")]);

    let run = world.run(asking("touch half; ask")).exits(3);

    assert_contains(&run["reason"], "HTTP 401");
    world.model.answer_unmarked([refuse(400, "bad request")]);
    let run = world.withy("resume --json").exits(1).has("a", "failed");
    assert_contains(&run.task("a")["reason"], "HTTP 400");
}

#[test]
fn a_repair_starts_from_the_work_with_the_task_and_the_failure_in_its_brief() {
    let world = World::new();
    let script = "if test -e bad; then rm bad; cat > brief; else touch bad good; echo I began.; fi";
    let check = "! test -e bad || { echo bad-is-there; exit 1; }";

    let run = world.run(with_script([task("a", "mine")], script).check(check)).exits(0);

    assert_eq!(run.files(), ["README.md", "brief", "good"]);
    for part in ["Do the work.", "> I began.", "bad-is-there"] {
        assert_contains(run.landed("brief"), part);
    }
}

#[test]
fn a_message_from_the_user_earns_a_program_another_round() {
    let world = World::new();
    let gate = world.gate();
    let running = world.start(with_script([task("a", "mine")], &format!("cat > brief; {gate}")));
    gate.wait_for(1);

    world.withy("steer last a use tabs").exits(0);
    gate.open();

    assert_contains(running.wait().exits(0).landed("brief"), "use tabs");
}

#[test]
fn a_program_that_fails_or_is_missing_says_why() {
    let world = World::new();
    let plan = with_script([task("a", "mine"), task("b", "gone")], "echo No quota. >&2; exit 7")
        .with(r#"agents.gone.command = ["no-such-agent"]"#);

    let run = world.run(plan).exits(1).has("a", "failed").has("b", "failed");

    assert_contains(&run.task("a")["reason"], "`mine` exited with code 7");
    assert_contains(&run.task("a")["reason"], "No quota.");
    assert_contains(&run.task("b")["reason"], "not on the sandbox's PATH");
}

#[test]
fn a_program_can_give_up_or_keep_a_file_in_a_conflict_with_a_last_line_of_json() {
    let world = World::new();
    let gate = world.gate();
    let keep = r#"echo '{"ok": true, "summary": "Kept.", "files": ["README.md"]}'"#;
    let script =
        format!("if grep -q conflict; then {keep}; else echo mine > README.md; {gate}; fi");
    let running =
        world.start(with_script([command("a", "rm README.md"), task("b", "mine")], &script));
    gate.wait_for(1);
    world.wait_for_task("a", "merged");
    gate.open();
    assert_eq!(running.wait().exits(0).landed("README.md"), "mine\n");

    let run = world.run(with_script([task("a", "mine")], r#"touch a; echo '{"ok": false}'"#));
    run.exits(1).has("a", "failed");
}

#[test]
fn a_program_can_name_its_commit_with_a_last_line_of_json() {
    let world = World::new();
    let script = r#"touch a; echo '{"ok": true, "subject": "Add the letter a"}'"#;

    let run = world.run(with_script([task("a", "mine")], script)).exits(0);

    let log = world.repo.git(&format!("log --format=%s main..{}", run.branch()));
    assert_eq!(log.trim_end(), "Add the letter a");
}

#[test]
fn what_a_program_prints_is_in_its_log_while_it_runs() {
    let world = World::new();
    let gate = world.gate();
    let running = world
        .start(with_script([task("a", "mine")], &format!("echo half-way; {gate}; echo oops >&2")));
    gate.wait_for(1);

    until("the log has the line", || world.withy("logs last a").stdout.contains("half-way"));
    gate.open();

    running.wait().exits(0);
    assert_contains(world.withy("logs last a"), "oops");
}
