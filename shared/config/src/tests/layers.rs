use std::os::unix::fs::symlink;
use std::time::Duration;

use withy_run::{Limits, Settings};

use super::*;
use crate::Flags;

#[test]
fn a_plan_of_commands_needs_no_model_and_no_config() {
    let limits = Limits {
        max_turns: 90,
        timeout: Duration::from_mins(30),
        repairs: 2,
        summary_chars: 2000,
        max_file_mib: 50,
        max_new_files: 2000,
        max_subagents: 10,
        subagent_depth: 2,
        context_tokens: None,
    };
    let plan = Files::new().write(PLAN, COMMAND).load();
    assert_eq!(
        plan.settings(),
        &Settings { check: None, parallel: 4, limits, ..Settings::default() }
    );
    assert_eq!(
        (plan.goal(), &plan.tasks()[0].writes, plan.tasks()[0].limits),
        (None, &None, limits)
    );
}

#[test]
fn each_layer_beats_those_below_it() {
    let mut files = Files::new();
    let layer = |n| format!("model = 'p/{n}'\ncheck = '{n}'\nparallel = {n}\n");
    let assert_from = |files: &Files, n: usize| {
        let plan = files.load();
        assert_eq!(models(&plan), [format!("p/{n}")]);
        assert_eq!(
            (plan.settings().check.clone(), plan.settings().parallel),
            (Some(n.to_string()), n)
        );
    };
    files.sources.default_model = Some("p/default".into());
    assert_eq!(models(&files.write(PLAN, PROMPT).load()), ["p/default"]);
    assert_from(files.write(USER, layer(1)), 1);
    files.write(PROJECT, layer(2));
    assert_from(files.trust(), 2);
    assert_from(files.write(PLAN, layer(3) + PROMPT), 3);
    files.sources.flags = Flags {
        model: Some("p/5".into()),
        parallel: Some(5),
        check: Some("5".into()),
        ..Flags::default()
    };
    assert_from(&files, 5);
}

#[test]
fn limits_merge_key_by_key() {
    let plan = Files::new()
        .write(USER, "[limits]\nmax_turns = 9\ntimeout = '9s'\nsummary_chars = 100")
        .write(PROJECT, "[limits]\nmax_turns = 2\ntimeout = '2s'")
        .write(PLAN, format!("limits.max_turns = 3\n{COMMAND}[task.limits]\ntimeout = '4s'"))
        .load();
    let limits = Limits {
        max_turns: 3,
        timeout: Duration::from_secs(2),
        summary_chars: 100,
        ..Limits::default()
    };
    assert_eq!(plan.settings().limits, limits);
    assert_eq!(plan.tasks()[0].limits, Limits { timeout: Duration::from_secs(4), ..limits });
}

#[test]
fn only_the_flag_beats_a_tasks_own_model() {
    let mut files = Files::new();
    assert_eq!(models(&files.write(PLAN, FULL).load()), ["openai/org/small"]);
    files.sources.flags.model = Some("p/flag".into());
    assert_eq!(models(&files.load()), ["p/flag"]);
}

#[test]
fn an_empty_check_turns_off_an_inherited_one() {
    let mut files = Files::new();
    files.write(PROJECT, "check = 'make'").write(PLAN, format!("check = ''\n{COMMAND}"));
    assert_eq!(files.load().settings().check, None);
    files.sources.flags.check = Some(String::new());
    assert_eq!(files.write(PLAN, COMMAND).load().settings().check, None);
}

#[test]
fn a_bad_flag_is_named() {
    let mut files = Files::new();
    files.write(PLAN, COMMAND);
    files.sources.flags = Flags { parallel: Some(0), ..Flags::default() };
    assert_says(&files.error(), &["--parallel", "from 1"]);
    files.sources.flags = Flags { model: Some("big".into()), ..Flags::default() };
    assert_says(&files.error(), &["--model", "PROVIDER/ID"]);
}

#[test]
fn a_config_file_cannot_hold_a_goal_or_tasks() {
    for (file, text) in [(USER, "goal = 'x'"), (PROJECT, COMMAND)] {
        let error = Files::new().write(PLAN, COMMAND).write(file, text).error();
        assert_says(&error, &[&format!("{file}:1:"), "move it to a plan file"]);
    }
}

fn scripts(plan: &Plan) -> Vec<&str> {
    models(plan)
        .iter()
        .map(|model| plan.script(model.strip_prefix("script/").unwrap()).unwrap())
        .collect()
}

#[test]
fn scripts_that_are_named_alike_stay_apart() {
    let task = |id, keys| format!("[[task]]\nid = '{id}'\nprompt = 'x'\n{keys}\n");
    let own = "model = 'script/s.toml'";
    let mut files = Files::new();
    files
        .write(PROJECT, own)
        .write("repo/.withy/s.toml", "\u{feff}project\r\n")
        .write("plans/s.toml", "plan")
        .write(PLAN, [task("a", own), task("b", ""), task("c", own), task("d", "")].concat());
    let plan = files.trust().load();
    assert_eq!(scripts(&plan), ["plan", "project\n", "plan", "project\n"]);
}

#[test]
fn a_flags_script_is_absolute_or_relative_to_the_working_folder() {
    let mut files = Files::new();
    files.write(PLAN, format!("{PROMPT}model = 'script/unused.toml'")).write("my script", "text");
    files.sources.flags.model = Some(format!("script/{}", files.path("my script").display()));
    assert_eq!(scripts(&files.load()), ["text"]);
    files.sources.flags.model = Some("script/Cargo.toml".into());
    assert_eq!(scripts(&files.load()), [crate::read_text("Cargo.toml".as_ref()).unwrap()]);
}

#[test]
fn a_missing_script_shows_the_line_that_names_it() {
    let error = Files::new().write(USER, "model = 'script/gone'").write(PLAN, PROMPT).error();
    assert_says(&error, &["home/gone`: there is no such file", "home/config.toml:1:9"]);
}

#[test]
fn a_projects_script_must_be_inside_the_project() {
    let mut files = Files::new();
    files
        .write(PLAN, PROMPT)
        .write("private", "x")
        .write("repo/.git/config", "x")
        .write("repo/s", "inside");
    files.write(PROJECT, "model = 'script/../s'");
    assert_eq!(scripts(&files.trust().load()), ["inside"]);

    symlink(files.path("private"), files.path("repo/.withy/link")).unwrap();
    for file in ["../../private", files.path("private").to_str().unwrap(), "link", "../.git/config"]
    {
        files.write(PROJECT, format!("model = 'script/{file}'"));
        let error = files.trust().error();
        assert_says(&error, &["outside the project", ".withy/config.toml:1:"]);
    }
}

#[test]
fn a_projects_config_cannot_be_a_link_to_another_of_the_users_files() {
    for (link, target) in [(PROJECT, "other/config.toml"), ("repo/.withy", "other")] {
        let files = Files::new();
        files.write(PLAN, COMMAND).write("other/config.toml", "canary");
        fs::create_dir_all(files.path(link).parent().unwrap()).unwrap();
        symlink(files.path(target), files.path(link)).unwrap();
        assert_says(&files.error(), &["outside the project"]);
        assert!(!files.error().to_string().contains("canary"));
    }
}
