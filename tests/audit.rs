//! What is recorded of each tool call, and what is kept out of every record.

use crate::kit::*;

/// Prints a private key's block, which this file does not hold.
const PRINT_PRIVATE_KEY: &str = "k='PRIVATE KEY'; \
    printf -- '-----BEGIN %s-----\\n%s\\n-----END %s-----\\n' \"$k\" \"$(seq -s Ab 40)\" \"$k\"";

#[test]
fn every_call_is_a_line_that_can_be_filtered_for() {
    let world = World::new();
    let agent = world.agent("a", [write("a", "text"), bash("touch b"), finish("Done.")]);
    let run = world.run(plan([agent]).with("permissions.deny = ['Bash(touch *)']")).exits(0);

    let file = world.state().join(format!("runs/{}/audit.jsonl", run.id()));
    let audit = world.withy("audit --json").exits(0);
    let denied = world.withy("audit --task a --tool bash --decision denied --json").exits(0);

    assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 3);
    assert_eq!(audit["entries"][0]["files"], json!(["a"]));
    assert_eq!(audit["anomalies"], json!([]));
    let [entry] = items(&denied["entries"]) else { panic!("{denied}") };
    assert_eq!((&entry["run"], &entry["input"]["command"]), (&run["run"], &json!("touch b")));
    assert_contains(&entry["rule"], "Bash(touch *)");
    assert_contains(&run["summary"], "## Firewall");
    assert_contains(&run["summary"], "2 allowed, 0 approved, 1 denied");
}

#[test]
fn a_burst_of_denials_and_a_mass_deletion_are_pointed_out() {
    let world = World::new();
    world.repo.sh("mkdir old; for n in $(seq 25); do echo $n > old/$n; done");
    world.repo.commit(&[]);
    let tries = (0..5).map(|n| bash(format!("touch {n}"))).chain([finish("Gave up.")]);
    let tasks = [world.agent("eager", tries), command("tidy", "rm -r old")];
    world.run(plan(tasks).with("permissions.deny = ['Bash(touch *)']")).exits(0);

    let audit = world.withy("audit").exits(0);

    assert_contains(&audit, "eager: a burst of denials");
    assert_contains(&audit, "tidy: mass deletion");
}

#[test]
fn a_secret_that_a_command_prints_is_in_no_record() {
    let mut world = World::new();
    let secret = "canary-0123456789";
    world.set_env("SHOP_TOKEN", secret);
    world.set_env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    let script =
        [bash(format!("echo $SHOP_TOKEN {secret} | tee a")), finish(&format!("Saw {secret}."))];
    let tasks = [world.agent("a", script), command("b", "echo $SHOP_TOKEN; false")];

    let run = world.run(plan(tasks).with("sandbox.env = ['SHOP_TOKEN']")).has("a", "merged");

    assert_contains(run.landed("a"), secret);
    assert_lacks(&run, secret);
    for command in ["audit --json", "logs last a", "logs last b", "report", "trace --json"] {
        assert_lacks(world.withy(command).exits(0), secret);
    }
    let records = world.state().join("runs");
    assert!(!world.stored(secret).iter().any(|file| file.starts_with(&records)));
}

#[test]
fn work_that_adds_a_key_is_sent_back_and_never_lands() {
    let mut world = World::new();
    let key = "canary-key-0123456789";
    world.set_env("OPENAI_API_KEY", key);
    let script =
        [write("app.env", key), finish("Done."), write("app.env", "KEY="), finish("Took it out.")];
    let tasks = [world.agent("a", script), command("b", format!("{PRINT_PRIVATE_KEY} > id.pem"))];

    let run = world.run(plan(tasks)).exits(1).has("a", "merged").has("b", "failed");

    assert_eq!(run.landed("app.env"), "KEY=");
    assert_contains(world.model.told("a", 2), "app.env");
    assert_lacks(world.model.told("a", 2), key);
    assert_contains(&run.task("b")["reason"], "id.pem");
}

#[test]
fn withys_own_settings_are_out_of_scope_unless_writes_names_them() {
    let world = World::new();
    let script = "mkdir -p .withy; echo 'parallel = 1' > .withy/config.toml";

    let run = world.run(command("a", script)).exits(1).has("a", "out_of_scope");

    assert_contains(&run.task("a")["reason"], ".withy/config.toml");
    world.run(command("a", script).with("writes = ['.withy/config.toml']")).exits(0);
}
