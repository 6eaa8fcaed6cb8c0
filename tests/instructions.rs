//! Which of a repository's instruction files reach an agent, and when.

use crate::kit::*;

#[test]
fn each_file_comes_once_when_it_first_bears_on_the_task_even_across_a_repair() {
    let world = World::new();
    world.repo.commit(&[
        ("AGENTS.md", "\u{feff}root-rule\r\nSee @docs/style.md.\r\n"),
        ("CLAUDE.md", "@AGENTS.md\n"),
        ("docs/style.md", "imported-rule @../CLAUDE.md\n"),
        (".claude/rules/all.md", "general-rule\n"),
        (".claude/rules/css.md", "---\npaths: [\"**/*.css\"]\n---\ncss-rule\n"),
        ("api/AGENTS.md", "api-rule\n"),
        ("web/CLAUDE.md", "web-rule\n"),
        ("web/style.css", ""),
        ("billing/AGENTS.md", "billing-rule\n"),
    ]);
    let css = || read("web/style.css");
    let script =
        [css(), css(), finish("Done."), css().and(write("api/proof", "x")), finish("Done.")];

    world
        .run(
            world
                .agent("a", script)
                .with("writes = ['api/**']")
                .with("check = 'test -e api/proof'"),
        )
        .exits(0);

    let rules = [
        "root-rule",
        "imported-rule",
        "general-rule",
        "api-rule",
        "web-rule",
        "css-rule",
        "billing-rule",
    ];
    let requests = world.model.requests("a");
    let counts = |turn: usize| rules.map(|rule| requests[turn].raw.matches(rule).count());
    assert_eq!(counts(0), [1, 1, 1, 1, 0, 0, 0]);
    assert_eq!([counts(1), counts(4)], [[1, 1, 1, 1, 1, 1, 0]; 2]);
}

#[test]
fn an_import_or_a_link_reaches_nothing_that_the_agent_may_not_read() {
    let world = World::new();
    world.home.write("private.md", "canary-home");
    let private = world.home.path.join("private.md");
    world.repo.sh(&format!("ln -s {} CLAUDE.md", private.display()));
    let imports = format!(
        "root-rule @secrets/key.md @~/private.md @{} @../../../private.md",
        private.display()
    );
    world.repo.commit(&[("AGENTS.md", &imports), ("secrets/key.md", "canary-denied")]);
    let plan = plan([world.agent("a", [finish("Done.")])])
        .with("permissions.deny = ['Read(./secrets/**)']");

    for flags in [&["--json"][..], &["--json", "--no-sandbox"]] {
        assert_contains(&world.run_with(&plan, flags).exits(0)["warnings"], "CLAUDE.md");
    }

    assert_contains(world.model.everything_from("a"), "root-rule");
    assert_lacks(world.model.everything_from("a"), "canary");
}

#[test]
fn an_agent_writes_neither_its_own_instructions_nor_its_reviewers() {
    let world = World::new();
    world.repo.commit(&[("docs/rules.md", "root-rule\n"), ("private.txt", "canary-41")]);
    world
        .repo
        .sh("ln -s docs linked; ln -s linked/rules.md AGENTS.md; git add -A; git commit -qm Link");
    let forge = bash(
        "mkdir x; echo @../private.txt > x/AGENTS.md; echo forged-rule | tee CLAUDE.md > docs/rules.md",
    );
    world.model.learn("reviewer of a", [finish("Fine.")]);

    world
        .run(world.agent("a", [forge, read("x/AGENTS.md"), finish("Done.")]).with("review = true"))
        .exits(0);

    assert_lacks(world.model.everything_from("a"), "canary-41");
    let system = &world.model.requests("reviewer of a")[0].body["system"];
    assert_contains(system, "root-rule");
    assert_lacks(system, "forged-rule");
}
