use withy_proto::v1;

use super::*;

#[test]
fn a_plan_crosses_the_wire_unchanged() {
    let more = "[[task]]\nid = 'x'\nprompt = 'x'\nmodel = 'script/s'\nlimits.timeout = '1500us'";
    let plan = Files::new().write(PLAN, format!("{FULL}{more}")).write("plans/s", "text").load();
    let decoded = Plan::try_from(v1::Plan::from(&plan)).unwrap();
    assert_eq!(decoded, plan);
    assert_eq!(decoded.checked().unwrap(), plan);
}

#[test]
fn a_task_comes_after_another_only_once() {
    let plan = parse_plan(&FULL.replace(r#"["backend"]"#, r#"["backend", "backend"]"#)).unwrap();
    assert_eq!(plan.tasks()[1].after, ["backend".parse().unwrap()]);
}

#[test]
fn a_message_is_checked_like_a_file() {
    fn prompt(text: &str, model: &str) -> Option<v1::task::Action> {
        Some(v1::task::Action::Prompt(v1::Prompt { text: text.into(), model: model.into() }))
    }
    fn settings(plan: &mut v1::Plan) -> &mut v1::Settings {
        plan.settings.as_mut().unwrap()
    }
    type Damage = fn(&mut v1::Plan);
    let cases: &[(Damage, &str)] = &[
        (|plan| plan.tasks.clear(), "no tasks"),
        (|plan| plan.tasks.resize(10_001, plan.tasks[1].clone()), "10,000"),
        (|plan| settings(plan).parallel = 0, "`parallel`"),
        (|plan| settings(plan).check = Some("\0".into()), "NUL"),
        (|plan| settings(plan).limits = None, "limits"),
        (|plan| settings(plan).check_timeout_ms = 0, "`check_timeout`"),
        (|plan| settings(plan).keep = vec!["../x".into()], "`keep`"),
        (|plan| settings(plan).budget.as_mut().unwrap().max_usd = Some(f64::NAN), "`max_usd`"),
        (|plan| settings(plan).budget.as_mut().unwrap().max_usd = Some(1.0), "has no price"),
        (|plan| settings(plan).prices.get_mut("local/big").unwrap().input = -1.0, "price"),
        (|plan| settings(plan).providers.get_mut("local").unwrap().concurrency = Some(0), "from 1"),
        (|plan| settings(plan).fallback = vec!["script/s".into()], "fallback"),
        (|plan| settings(plan).hosts = vec!["a b".into()], "a b"),
        (|plan| settings(plan).sandbox.as_mut().unwrap().read = vec!["a".into()], "absolute"),
        (|plan| settings(plan).sandbox.as_mut().unwrap().ports = vec![70_000], "`ports`"),
        (|plan| settings(plan).permissions.as_mut().unwrap().expiry_ms = 0, "`expiry`"),
        (|plan| settings(plan).hooks[0].matcher = "(".into(), "matcher"),
        (|plan| settings(plan).regenerate = [("!a".into(), "x".into())].into(), "excludes"),
        (|plan| settings(plan).folder = "../x".into(), "not a folder of the checkout"),
        (|plan| plan.tasks[0].action = prompt("x", "p/a b"), "a space"),
        (|plan| plan.roles.clear(), "the role"),
        (|plan| plan.settings = None, "settings"),
        (|plan| plan.tasks[0].id = "../x".into(), "`../x`"),
        (|plan| plan.tasks[1].id = "Backend".into(), "duplicate"),
        (|plan| plan.tasks[0].after = vec!["client".into()], "cycle"),
        (|plan| plan.tasks[0].after = vec!["ghost".into()], "`ghost`"),
        (|plan| plan.tasks[0].action = None, "a prompt or a command"),
        (|plan| plan.tasks[0].action = prompt("", "p/m"), "prompt is empty"),
        (|plan| plan.tasks[0].action = prompt("x", "m"), "no provider"),
        (|plan| plan.tasks[0].action = prompt("x", "script/Cargo.toml"), "the text of the script"),
        (|plan| plan.tasks[0].writes = Some(v1::Scope { patterns: vec!["..".into()] }), "`..`"),
        (
            |plan| plan.tasks[0].limits.as_mut().unwrap().timeout_ms = u64::MAX,
            "task `backend`: `timeout`",
        ),
    ];
    for (damage, cause) in cases {
        let mut message = v1::Plan::from(&parse_plan(FULL).unwrap());
        damage(&mut message);
        assert_says(&Plan::try_from(message).and_then(Plan::checked).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_stored_plan_opens_whole_though_a_rule_of_today_refuses_it() {
    let mut stored = v1::Plan::from(&parse_plan(FULL).unwrap());
    let settings = stored.settings.as_mut().unwrap();
    settings.parallel = 5000;
    settings.hosts = vec!["a b".into()];
    settings.fallback = vec!["p/a b".into()];
    settings.regenerate.insert("../x".into(), "make".into());
    settings.budget.as_mut().unwrap().max_usd = Some(1.0);
    stored.tasks[0].limits.as_mut().unwrap().repairs = 99;
    stored.tasks[0].writes = Some(v1::Scope { patterns: vec!["a\\b".into()] });

    let plan = Plan::try_from(stored.clone()).unwrap();
    assert_eq!(v1::Plan::from(&plan), stored);
    assert!(plan.checked().is_err());
}
