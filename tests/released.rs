//! What the release of format 1 stored goes on, and what it printed is still printed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::kit::*;

const LOOP: &str = "yzprevzt";
pub const HELD: &str = "9ay834a3";
const OVER_OWN_BUDGET: &str = "cjzmb48y";

/// The commands whose values, and not only whose keys, must stay as they were.
const OF_STORED_RUNS: [&str; 7] = ["runs", "status", "report", "fetch", "audit", "logs", "stats"];
/// Sentences may be put otherwise.
const PROSE: [&str; 3] = ["summary", "reason", "warnings"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)
}

fn read_json(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture("format-1-paused").join(name)).unwrap()).unwrap()
}

/// A world with the fixture's repository and state, both moved from where they were made.
pub fn unpacked() -> World {
    let mut world = World::without_coordinator();
    let archive = fixture("format-1-paused/files.tar.gz");
    world.home.sh(&format!("cd .. && rm -rf repo && tar -xzof {archive:?}"));
    world.start_coordinator();
    world
}

/// Every value that is no list or object, with its place.
fn leaves<'a>(value: &'a Value, place: &str) -> Vec<(String, &'a Value)> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, it)| leaves(it, &format!("{place}/{}", key.replace('/', "~1"))))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(at, it)| leaves(it, &format!("{place}/{at}")))
            .collect(),
        leaf => vec![(place.to_owned(), leaf)],
    }
}

/// The places of a value's leaves, with no positions in lists.
fn keys(value: &Value) -> BTreeSet<String> {
    let without_positions = |place: &str| {
        Vec::from_iter(place.split('/').filter(|part| part.parse::<usize>().is_err())).join("/")
    };
    leaves(value, "").iter().map(|(place, _)| without_positions(place)).collect()
}

/// Whether the run's ceiling is meant, which a run of format 1 did not have.
fn is_default_budget(place: &str, was: &Value) -> bool {
    place.ends_with("budget/max_usd") && was.is_null()
}

#[test]
fn json_keeps_its_keys_and_a_stored_run_its_values() {
    let world = unpacked();

    for (command, was) in read_json("output.json").as_object().unwrap() {
        let printed = world.withy(command);
        let lost = &keys(was) - &keys(printed.json());
        assert_eq!(lost, BTreeSet::new(), "{command}");

        let values = leaves(was, "")
            .into_iter()
            .filter(|_| OF_STORED_RUNS.iter().any(|it| command.starts_with(it)));
        for (place, was) in
            values.filter(|(place, _)| !place.split('/').any(|key| PROSE.contains(&key)))
        {
            if !is_default_budget(&place, was) {
                assert_eq!(printed.json().pointer(&place), Some(was), "{command}: {place}");
            }
        }
    }
}

#[test]
fn notes_are_listed_and_reach_agents() {
    let world = unpacked();

    assert_contains(world.withy("memory").stdout, "Seed the database first.");
    world.run(world.agent("next", [finish("Nothing to do.")])).exits(0);
    assert_contains(world.model.told("next", 0), "Use tabs.");
}

#[test]
fn a_run_that_paused_on_a_tasks_own_budget_goes_on() {
    let world = unpacked();
    world
        .model
        .learn("spender", [give_up("This turn is stored."), write("two", "2"), finish("Done.")]);
    world.withy(&format!("resume {OVER_OWN_BUDGET}")).exits(3);

    let run = world.withy(&format!("resume {OVER_OWN_BUDGET} --max-tokens 900000 --json")).exits(0);

    assert_eq!(run.files(), ["README.md", "one", "two"]);
    assert_eq!(world.model.turns("spender"), [1, 2]);
}

#[test]
fn held_work_lands_with_a_repair_that_goes_on() {
    let world = unpacked();
    let stored = || give_up("This turn is stored.");
    world.model.learn("api", [stored(), stored(), bash("mv bad given"), finish("Mended.")]);

    let run = world.withy(&format!("resume {HELD} --json")).exits(0);

    assert_eq!(run.files(), ["README.md", "given", "need"]);
    assert_eq!((world.model.turns("api"), &run.task("api")["attempts"]), (vec![2, 3], &json!(2)));
}

#[test]
fn a_paused_loop_goes_on() {
    let world = unpacked();
    world
        .model
        .learn("maker", [give_up("This turn is stored."), write("done", ""), finish("Done.")]);

    let ended = world.withy(&format!("resume {LOOP} --json")).exits(0);

    assert_eq!(ended["ended_by"], "success");
    assert_eq!(ended.files(), ["README.md", "done", "half"]);
}

#[test]
fn a_paused_loop_goes_on_detached_into_new_rounds() {
    let world = unpacked();
    world.model.learn("maker", [give_up("This turn is stored."), finish("Not yet.")]);
    let task = world.proposal("last", json!({}), [write("done", ""), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);

    world.withy(&format!("resume {LOOP} --detach")).exits(0);

    let ended = world.withy(&format!("attach {LOOP} --json")).exits(0);
    assert_eq!((&ended["loop"], items(&ended["rounds"]).len()), (&json!("6ncw9bpz"), 2));
    assert_eq!(ended.files(), ["README.md", "done", "half"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_servers_tokens_work_as_they_did() {
    let mut world = World::without_coordinator();
    let mut team = Team::plan(&world);
    let archive = fixture("format-1-paused/files.tar.gz");
    team.folder.sh(&format!("tar -xzof {archive:?} server && mv server coordinator"));
    team.open(&mut world);

    for (token, code) in [("kept", 0), ("revoked", 2)] {
        world.set_env("WITHY_TOKEN", team.folder.sh(&format!("cat coordinator/{token}")));
        world.withy("runs").exits(code);
    }
    assert_contains(team.admin("token list").exits(0).stdout, "$50");
}

#[test]
fn the_schema_keeps_its_keys_and_their_types() {
    let (was, now) = (read_json("schema.json"), World::without_coordinator().withy("schema"));

    assert_eq!(
        &typed_keys(&was, &was, "") - &typed_keys(now.json(), now.json(), ""),
        BTreeSet::new()
    );
}

/// Each key that a schema allows, with its type, however the schema is put together.
fn typed_keys(schema: &Value, top: &Value, key: &str) -> BTreeSet<String> {
    let named = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, it)| (it, format!("{key}.{name}")));
    let unnamed = ["items", "additionalProperties"].map(|part| (&schema[part], format!("{key}.*")));
    let referred = schema["$ref"].as_str().and_then(|to| top.pointer(to.trim_start_matches('#')));
    let choices =
        ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|part| schema[part].as_array()).flatten();
    let parts = named.chain(unnamed).chain(choices.chain(referred).map(|it| (it, key.to_owned())));
    let own = leaves(&schema["type"], "")
        .into_iter()
        .filter_map(|(_, kind)| Some(format!("{key}: {}", kind.as_str()?)));
    parts
        .filter(|(part, _)| part.is_object())
        .flat_map(|(part, key)| typed_keys(part, top, &key))
        .chain(own)
        .collect()
}

#[test]
fn bad_plans_get_the_same_errors() {
    let world = World::new();
    for case in fs::read_to_string(fixture("errors.txt")).unwrap().split("===\n") {
        let (plan, error) = case.split_once("---\n").unwrap();
        world.repo.write("plan.toml", plan);

        assert_eq!(world.withy("run plan.toml").exits(2).stderr, error);
    }
}
