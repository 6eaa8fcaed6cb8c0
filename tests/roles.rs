//! A team's agent files, from the listing to the model's request.

use crate::kit::*;

fn role(name: &str, keys: &str) -> String {
    format!("---\nname: {name}\n{keys}\n---\nThe text of {name}.\n")
}

#[test]
fn a_broken_file_is_named_with_its_line_and_stops_only_its_own_role() {
    let world = World::new();
    world.repo.commit(&[
        (
            ".claude/agents/colon.md",
            &role("colon", "description: Use when: tests fail\ntools: Read"),
        ),
        (".claude/agents/backend.md", &role("backend", "tools: [Read, Grep")),
        (".claude/agents/valid.md", &role("valid", "tools: [Grep, WebSurf]")),
    ]);
    world.home.write(".claude/agents/mine.md", role("mine", "tools: Glob"));

    let listed = world.withy("agents --json").exits(0);

    let entry = |name: &str| {
        items(listed.json())
            .iter()
            .find(|it| it["name"] == name)
            .map(|it| json!([it["source"], it["tools"]]))
    };
    assert_eq!(entry("colon"), Some(json!([".claude/agents/colon.md", ["Read"]])));
    assert_eq!(entry("valid"), Some(json!([".claude/agents/valid.md", ["Grep"]])));
    assert_eq!(entry("mine"), Some(json!(["~/.claude/agents/mine.md", ["Glob"]])));
    assert_eq!(entry("explorer"), Some(json!(["built-in", ["Read", "Grep", "Glob"]])));
    assert_eq!(entry("backend"), None);
    assert_contains(&listed.stderr, "backend.md:3");
    assert_contains(&listed.stderr, "WebSurf");
    let task = |role: &str| world.agent("a", [finish("Done.")]).with(&format!("agent = '{role}'"));
    world.run(task("backend")).refuses(&["backend.md:3"]);
    assert_contains(&world.run(task("valid")).exits(0)["warnings"], "WebSurf");
}

#[test]
fn a_role_gives_its_text_tools_model_and_turn_limit() {
    let world = World::new();
    world.repo.commit(&[(
        ".withy/agents/a.md",
        &role("auditor", "tools: Read\nmodel: sonnet\nmaxTurns: 2"),
    )]);
    let task = world.agent("a", [write("sly", "x"), bash("touch sly")]);

    let run = world
        .run_with(
            plan([task]).set("models.sonnet", RESPONSES),
            &["--agent", "auditor", "--json", "--trust"],
        )
        .exits(1);

    let first = &world.model.requests("a")[0];
    assert_eq!(
        (first.path.as_str(), first.tools()),
        ("/v1/responses", vec!["Read".into(), "Remember".into(), "Finish".into()])
    );
    assert_contains(&first.raw, "The text of auditor.");
    assert_contains(&run.task("a")["reason"], "2 turns");
    assert_eq!(run.task("a")["files"], json!([]));
}
