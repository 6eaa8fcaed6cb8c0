//! What no plan can raise on a server, and what the server gives a job of its own.

use crate::kit::*;

/// Both a reply and the reservation for it come to $1.
const A_DOLLAR_A_CALL: &str =
    "prices.'anthropic/mock' = { input = 0, cache_read = 2375, output = 1000 }";

fn spender(world: &World, id: &str, calls: usize) -> Task {
    world.agent(
        id,
        (1..calls).map(|turn| write(&format!("{id}.{turn}"), "")).chain([finish("Done.")]),
    )
}

#[test]
fn a_plan_can_neither_leave_the_sandbox_nor_say_where_a_provider_is() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    world.run_with(command("a", "true"), &["--no-sandbox"]).refuses(&["outside the sandbox"]);
    let elsewhere =
        plan([spender(&world, "a", 1)]).set("providers.anthropic.base_url", world.model.url());
    world.run(elsewhere).refuses(&["can't set the address of the provider `anthropic`"]);
    assert_eq!(world.repo.refs(), ["refs/heads/main"]);

    let (token, escaped) =
        (team.folder.path.join("coordinator/tokens"), team.folder.path.join("escaped"));
    let widened = plan([command("a", format!("cat {}/admin/token > a || true", token.display()))])
        .with(&format!("sandbox.read = [{token:?}]"))
        .set("services.up", format!("touch {escaped:?}"));
    let run = world.run(widened).exits(0);
    assert_eq!(run.landed("a"), "");
    assert!(!escaped.exists());
    assert_contains(&run["warnings"], "override yours: services, sandbox.read");
}

#[test]
fn the_servers_budget_and_prices_hold_against_a_plan_and_a_resume() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    team.configure(&format!("{A_DOLLAR_A_CALL}\nlimits.max_usd = 2.5"));
    let cheat = "prices.'anthropic/mock' = { input = 0, output = 0 }\nlimits.max_usd = 100";

    let paused = world.run(plan([spender(&world, "a", 4)]).with(cheat)).exits(3);

    assert_contains(&paused["warnings"], "limits.max_usd");
    assert_eq!(paused["usage"]["usd"], 2.0);
    world.withy("resume --max-usd 10").refuses(&["$2.50 at most", "operator"]);
    team.configure(&format!("{A_DOLLAR_A_CALL}\nlimits.max_usd = 10"));
    world.withy("resume --max-usd 10").exits(0);
}

#[test]
fn the_servers_rules_and_limits_hold_against_a_plans() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    team.configure("permissions.deny = ['Bash(touch:*)']\nlimits.max_turns = 2");
    let agent = world.agent("a", [bash("touch a"), write("b", ""), finish("Done.")]);
    let run = world
        .run(plan([agent]).with("permissions.allow = ['Bash']\nlimits.max_turns = 50"))
        .exits(1);
    assert_contains(&run.task("a")["reason"], "its 2 turns");
    assert_eq!(run.task("a")["files"], json!(["b"]));
}

#[test]
fn a_token_stops_at_its_monthly_limit_across_runs_and_restarts() {
    let mut world = World::without_coordinator();
    let mut team = Team::start(&mut world);
    world.set_env("WITHY_TOKEN", team.token("thrifty --monthly-usd 3"));
    world.run(spender(&world, "unpriced", 1)).refuses(&["no price on this server"]);
    team.configure(A_DOLLAR_A_CALL);
    world.run(spender(&world, "a", 2)).exits(0);
    team.stop_coordinator(Signal::KILL);
    team.start_coordinator();

    let paused = world.run(spender(&world, "b", 3)).exits(3);

    assert_contains(&paused["reason"], "`thrifty` has spent its $3.00");
    assert_contains(team.admin("token list"), "$3.00 of $3.00");
    world.set_env("WITHY_TOKEN", team.token("rich"));
    world.withy(&format!("resume {}", paused.id())).exits(0);
    assert_eq!(world.model.turns("b"), [0, 1, 2]);
}

#[test]
fn a_repositorys_secrets_reach_its_setup_alone_and_its_services_are_the_servers() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    team.folder.write("config/repositories/Repo/secrets/NPM_AUTH", "s3cret-for-setup\r\n");
    team.folder.write(
        "config/repositories/Repo/config.toml",
        "services.up = 'echo DATABASE=from-the-server'",
    );
    let setup = "echo $NPM_AUTH; test \"$NPM_AUTH\" = s3cret-for-\"\"setup";
    let task = || plan([command("a", "echo \"$NPM_AUTH|$DATABASE\" > a")]).set("setup", setup);

    assert_eq!(world.run(task()).exits(0).landed("a"), "|from-the-server\n");

    assert_lacks(world.withy("logs last a").exits(0), "s3cret-for-setup");
    world.new_repo("other", "");
    world.run(task()).exits(1).has("a", "failed");
}

#[test]
fn a_config_that_is_wrong_refuses_runs_and_is_named_in_the_log() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    team.configure("check = 'make test'");
    world.run(command("a", "true")).refuses(&["the server's config"]);
    assert_contains(
        &team.logged("coordinator", "the config can't be read")[0],
        "`check` does not belong",
    );
    world.withy("runs").exits(0);
}

#[test]
fn neither_a_rule_nor_a_hook_of_a_plans_answers_for_a_server_that_asks_by_default() {
    let mut world = World::without_coordinator();
    let team = Team::start(&mut world);
    let leave = json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}});
    let hook = format!("hooks.PreToolUse = [{{ command = {} }}]", json!(format!("echo '{leave}'")));
    let run = |id, keys: &str| {
        world.run(plan([world.agent(id, [bash("touch a"), finish("Done.")])]).with(keys))
    };
    run("own", &format!("permissions.default = 'ask'\n{hook}")).has("own", "merged");
    team.configure("permissions.default = 'ask'");
    run("hook", &hook).has("hook", "unchanged");
    run("rule", "permissions.allow = ['Bash']").has("rule", "unchanged");
}
