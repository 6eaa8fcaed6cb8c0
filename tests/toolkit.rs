//! To-do lists, questions, skills, background commands, PDFs, and answers that stand in for tools.

use crate::kit::*;

fn question(world: &World) -> Task {
    world.agent("a", [using("AskUser", json!({"question": "Commas or tabs?"})), finish("Done.")])
}

fn open_request(world: &World) -> String {
    until("a request", || world.withy("inbox --json").json()[0].is_object());
    string(&world.withy("inbox --json").json()[0]["id"])
}

#[test]
fn a_found_tool_leaves_the_prefix_alone_and_the_to_do_list_is_in_the_live_view() {
    let world = World::new();
    let gate = world.gate();
    let todos = json!({"todos": [{"content": "Look", "status": "completed"}, {"content": "Write the tests", "status": "in_progress"}]});
    let script = [
        call("ToolSearch", json!({"query": "todo"})),
        using("TodoWrite", todos),
        finish("Done.").behind(&gate),
    ];

    let running = world.start(world.agent("a", script));
    until("the list", || world.withy("status").stdout.contains("1/2 done · Write the tests"));
    gate.open();

    running.wait().exits(0);
    let requests = world.model.requests("a");
    assert!(requests[0].raw.len() < 8_000);
    assert!(requests.iter().all(|it| it.body["tools"] == requests[0].body["tools"]));
    assert_contains(world.model.told("a", 1), "in_progress");
    let audit = world.withy("audit last").stdout;
    assert!(audit.contains("TodoWrite") && !audit.contains("UseTool"));
}

#[test]
fn a_question_waits_in_the_inbox_and_an_answer_approves_no_call() {
    let world = World::new();
    let toucher = world.agent("b", [bash("touch b"), finish("Done.")]).after("a");
    let plan =
        plan([question(&world), toucher]).with("permissions = { wait = true, ask = ['Bash'] }");

    let running = world.start(plan);
    let id = open_request(&world);
    assert_contains(world.withy("inbox").stdout, &format!("`withy answer {id} TEXT`"));
    world.withy(&format!("answer {id} Tabs, please")).exits(0);
    let id = open_request(&world);
    assert_contains(world.withy(&format!("answer {id} no")).stderr, "not a question");
    world.withy(&format!("deny {id}")).exits(0);

    running.wait().exits(0).has("b", "unchanged");
    assert_eq!(world.model.told("a", 1), "The user answers: Tabs, please");
}

#[test]
fn a_question_is_answered_at_the_terminal_and_with_nobody_there_does_not_wait() {
    let world = World::new();
    let run = world.run(question(&world)).exits(0);
    assert_contains(&run.task("a")["warnings"], "went unanswered");
    assert_contains(world.model.told("a", 1), "Make a sensible choice");

    let terminal = Terminal::open();
    let running = world.start_on(&terminal, question(&world));
    terminal.answer("Your answer >", 1, "no commas");
    running.wait().exits(0);
    assert_eq!(world.model.told("a", 1), "The user answers: no commas");
}

#[test]
fn skills_are_listed_by_name_and_loaded_on_use() {
    let world = World::new();
    let skill = |keys: &str| format!("\u{feff}---\r\n{keys}\r\n---\r\nbody-canary\r\n");
    world.repo.commit(&[
        (
            ".claude/skills/release/SKILL.md",
            &skill("name: release\r\ndescription: Use when: cutting one"),
        ),
        (".agents/skills/manual/SKILL.md", &skill("disable-model-invocation: true")),
        (".agents/skills/secret/SKILL.md", &skill("description: No.")),
        (".agents/skills/broken/SKILL.md", "---\nname: broken\n"),
    ]);
    world.home.write(".claude/skills/mine/SKILL.md", "No frontmatter.");
    world.home.write(".claude/skills/mine/notes.txt", "notes-canary");
    let load = |name| call("Skill", json!({"skill": name}));
    let notes = Step::with(|request| {
        bash(format!("cat {}/notes.txt", request.news().split('`').nth(1).unwrap()))
    });
    let script = [load("release"), load("secret"), load("mine"), notes, finish("Done.")];

    let run = world
        .run(plan([world.agent("a", script)]).with("permissions.deny = ['Skill(secret)']"))
        .exits(0);

    let first = &world.model.requests("a")[0].raw;
    assert_contains(first, r"- mine\n- release: Use when: cutting one");
    assert!(!first.contains("body-canary") && !first.contains("manual"));
    assert_contains(world.model.told("a", 1), "`.claude/skills/release`.\n\nbody-canary");
    assert_contains(world.model.told("a", 2), "denied");
    assert_contains(world.model.told("a", 4), "notes-canary");
    assert_contains(&run.stderr, "no closing `---`");
}

#[test]
fn a_background_command_is_sandboxed_under_the_rules_and_ends_with_its_job() {
    let world = World::new();
    world.home.write("private", "canary-41");
    let start =
        |command: &str| call("Bash", json!({"command": command, "run_in_background": true}));
    let serve = format!("cat {}/private 2>&-; echo up; sleep 1000", world.home.path.display());
    let script = [
        start("terraform apply"),
        start(&serve),
        using("BashOutput", json!({"bash_id": "1"})),
        finish("Done."),
    ];

    world
        .run(plan([world.agent("a", script)]).with("permissions.deny = ['Bash(terraform *)']"))
        .exits(0);

    assert_contains(world.model.told("a", 1), "denied");
    assert_contains(world.model.told("a", 3), "up\n[It is still running");
    assert_lacks(world.model.everything_from("a"), "canary-41");
}

#[test]
fn a_rehearsal_gets_recorded_and_fixed_answers_and_runs_none_of_those_tools() {
    let world = World::new();
    let count = || bash("echo x >> log; wc -l < log");
    world.run(world.agent("a", [count(), count(), finish("Done.")])).exits(0);
    world.home.write("calls.json", world.withy("logs last a --calls").exits(0).stdout);
    let script =
        [count(), count(), bash("other"), using("mcp__db__query", json!({})), finish("Done.")];
    let plan = plan([world.agent("a", script)])
        .set("tools.Bash.recorded", world.home.path.join("calls.json").display());

    let run = world.run(plan.clone().set("tools.mcp__db__query.answer", "3 rows")).exits(0);

    assert_contains(&run.has("a", "unchanged").stderr, "instead of running Bash, mcp__db__query");
    for (turn, told) in (1..).zip([
        "1\n[The command",
        "2\n[The command",
        "no call of Bash with this input",
        "3 rows",
    ]) {
        assert_contains(world.model.told("a", turn), told);
    }
    world.run(plan.clone().set("tools.WebFech.answer", "")).refuses(&["did you mean `WebFetch`"]);
    world.run(plan.set("tools.Finish.answer", "")).refuses(&["can't be replaced"]);
}

#[test]
fn several_edits_at_once_get_round_neither_a_guard_of_edit_nor_its_stand_in() {
    let world = World::new();
    let edits =
        json!({"file_path": "README.md", "edits": [{"old_string": "sample", "new_string": "x"}]});
    let guard =
        "hooks.PreToolUse = [{ matcher = 'Edit|Write', command = 'echo guarded >&2; exit 2' }]";

    let agent = world.agent("a", [using("MultiEdit", edits), finish("Done.")]);

    for line in [guard, "tools.Edit.answer = 'Edited.'"] {
        world.run(plan([agent.clone()]).with(line)).exits(0).has("a", "unchanged");
        assert_contains(world.model.told("a", 1), "There is no tool");
    }
    world.run(agent).exits(0).has("a", "merged");
}

/// A PDF with one line of text on each page.
fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Kids[{kids}]/Count {}>>", pages.len()),
    ];
    for text in pages {
        let (font, stream) = (
            "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
            format!("BT /F 12 Tf 72 700 Td ({text}) Tj ET"),
        );
        let contents = objects.len() + 2;
        objects.push(format!("<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F{font}>>>>/Contents {contents} 0 R>>"));
        objects.push(format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (count, at) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {count}\n{table}trailer\n<</Size {count}/Root 1 0 R>>\nstartxref\n{at}\n%%EOF\n").into_bytes()
}

#[test]
fn a_pdf_is_read_by_page() {
    let world = World::new();
    world.repo.write("a.pdf", pdf(&["First page", "", "Third page"]));
    world.repo.write("cut.pdf", &pdf(&["First page"])[..20]);
    world.repo.sh("git add . && git commit -qm PDFs");
    let pages = |pages| call("Read", json!({"file_path": "a.pdf", "pages": pages}));
    let turns = [
        (read("a.pdf"), "[Page 1 of 3]\nFirst page\n[Page 2 of 3]\n[This page has no text"),
        (pages(json!(3)), "[Page 3 of 3]\nThird page"),
        (pages(json!("2-9")), "[Page 2 of 3]"),
        (pages(json!("0")), "The PDF has 3 pages"),
        (pages(json!("3-2")), "The PDF has 3 pages"),
        (read("cut.pdf"), "`cut.pdf` can't be shown: the PDF is damaged"),
    ];
    let script = turns.iter().map(|(step, _)| step.clone()).chain([finish("Done.")]);

    world.run(world.agent("a", script)).exits(0);

    for (turn, (_, start)) in (1..).zip(turns) {
        assert!(world.model.told("a", turn).starts_with(start), "{}", world.model.told("a", turn));
    }
}
