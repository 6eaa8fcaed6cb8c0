use withy_proto::v1;

use withy_run::{Budget, Price, Provider};

use super::*;
use crate::privileges;

const HAIKU: &str = "anthropic/claude-haiku-4-5";

fn budget(max_tokens: u64, max_usd: f64) -> Budget {
    Budget { max_tokens: Some(max_tokens), max_usd: Some(max_usd) }
}

fn asked(files: &Files) -> Vec<crate::Privilege> {
    privileges(&files.sources).unwrap()
}

#[test]
fn the_runs_budget_is_not_inherited_by_tasks() {
    let mut files = Files::new();
    files
        .write(USER, "limits = { max_tokens = 1_000, max_usd = 1 }")
        .write(PLAN, format!("limits.max_usd = 2.5\n{COMMAND}limits.max_tokens = 7"));
    let plan = files.load();
    assert_eq!(plan.settings().budget, budget(1000, 2.5));
    assert_eq!(plan.tasks()[0].budget, Budget { max_tokens: Some(7), max_usd: None });
    files.sources.flags.budget.max_tokens = Some(9000);
    assert_eq!(files.load().settings().budget, budget(9000, 2.5));
}

#[test]
fn a_limit_is_positive_and_finite() {
    for number in ["0", "-1", "-0.0", "inf", "nan", "1e999", "'20'"] {
        for key in ["max_usd", "max_tokens"] {
            let error = refusal(&format!("limits.{key} = {number}\n{COMMAND}"));
            assert_says(&error, &[key, "plan.toml:1:"]);
        }
        assert!(Budget::parse_usd(number).is_err() && Budget::parse_tokens(number).is_err());
    }
    assert_eq!(Budget::parse_tokens("5_000_000"), Ok(5_000_000));
    assert_eq!(Budget::parse_usd("$1_000.50"), Ok(1000.5));
}

#[test]
fn a_limit_in_dollars_needs_the_price_of_each_model_under_it() {
    let lines = ["`p/m` has no price", "[prices.\"p/m\"]\ninput = ", "\noutput = "];
    for text in [
        format!("model = 'p/m'\nlimits.max_usd = 1\n{PROMPT}"),
        format!("model = 'p/m'\n{PROMPT}limits.max_usd = 1"),
        format!("model = '{HAIKU}'\nfallback = ['p/m']\nlimits.max_usd = 1\n{PROMPT}"),
    ] {
        assert_says(&refusal(&text), &lines);
    }
    let other = "[[task]]\nid = 'b'\nprompt = 'x'\nmodel = 'p/m'";
    let plan = parse_plan(&format!("model = '{HAIKU}'\n{PROMPT}limits.max_usd = 1\n{other}"));
    assert_says(&plan.unwrap().check_prices(budget(1, 1.0)).unwrap_err(), &lines);
}

#[test]
fn a_script_is_free_and_has_no_fallback() {
    let mut files = Files::new();
    let top = "model = 'script/s'\nfallback = ['p/m']\nlimits.max_usd = 1";
    let plan = files.write("plans/s", "").write(PLAN, format!("{top}\n{PROMPT}")).load();
    assert_eq!(plan.models_of(&plan.tasks()[0]).len(), 1);
    files.sources.flags.model = Some(format!("script/{}", files.path("plans/s").display()));
    assert_eq!(files.load().settings().fallback, []);
}

#[test]
fn a_task_tries_each_model_once() {
    let top = "model = 'p/b'\nfallback = ['p/a', 'p/b', 'p/a', 'q/c']";
    let plan = parse_plan(&format!("{top}\n{PROMPT}")).unwrap();
    let names: Vec<_> = plan.models_of(&plan.tasks()[0]).iter().map(ToString::to_string).collect();
    assert_eq!(names, ["p/b", "p/a", "q/c"]);
}

#[test]
fn the_table_prices_a_snapshot_like_its_base_and_only_at_the_providers_own_address() {
    let price = |top: &str, model: &str| {
        parse_plan(&format!("{top}\n{COMMAND}")).unwrap().settings().price(model)
    };
    let listed =
        Some(Price { input: 1.0, output: 5.0, cache_read: 0.1, cache_write: 1.25, tier: None });
    for (suffix, expected) in [
        ("", listed),
        ("-20251001", listed),
        ("-2025-10-01", listed),
        ("-1", None),
        ("-ééééé", None),
    ] {
        assert_eq!(price("", &format!("{HAIKU}{suffix}")), expected, "{suffix}");
    }
    assert_eq!(price("providers.anthropic.retries = 1", HAIKU), listed);
    assert_eq!(price("providers.anthropic.base_url = 'http://127.0.0.1:1'", HAIKU), None);
    assert_eq!(
        price(&format!("prices.'{HAIKU}' = {{ input = 3, output = 0 }}"), HAIKU),
        Some(Price { input: 3.0, output: 0.0, cache_read: 3.0, cache_write: 3.0, tier: None })
    );
}

#[test]
fn a_stored_plan_keeps_the_prices_that_it_started_with() {
    let mut stored = v1::Plan::from(&parse_plan(&format!("model = '{HAIKU}'\n{PROMPT}")).unwrap());
    let old = Price { input: 9.0, output: 9.0, cache_read: 9.0, cache_write: 9.0, tier: None };
    *stored.settings.as_mut().unwrap().prices.get_mut(HAIKU).unwrap() = old.into();
    assert_eq!(Plan::try_from(stored).unwrap().settings().price(HAIKU), Some(old));
}

#[test]
fn providers_merge_key_by_key_and_hosts_add_up() {
    let plan = Files::new()
        .write(USER, "sandbox.hosts = ['a.test']\n[providers.p]\napi = 'anthropic'\nretries = 1")
        .write(
            PLAN,
            format!("sandbox.hosts = ['b.test', 'a.test']\nproviders.p.retries = 2\n{COMMAND}"),
        )
        .load();
    let merged =
        Provider { api: Some("anthropic".into()), retries: Some(2), ..Provider::default() };
    assert_eq!(plan.settings().providers["p"], merged);
    assert_eq!(plan.settings().hosts, ["a.test", "b.test"]);
}

#[test]
fn a_bad_setting_is_explained() {
    for (line, part) in [
        ("providers.script.retries = 1", "reserved for withy's own use"),
        ("providers.'a/b'.retries = 1", "letters, digits"),
        ("providers.p.api = 'gemini'", "\"openai-chat\""),
        ("providers.p.base_url = 'localhost:8080'", "http://"),
        ("providers.p.base_ulr = 'x'", "did you mean `base_url`?"),
        ("providers.api = 'anthropic'", "[providers.NAME]"),
        ("prices.'p/m'.input = 1", "both `input` and `output`"),
        ("prices.m = { input = 1, output = 1 }", "names no provider"),
        ("prices.'p/m' = { input = -1, output = 1 }", "out of range"),
        ("fallback = ['script/s']", "cannot be a fallback"),
        ("sandbox.hosts = ['a b']", "`a b`"),
    ] {
        assert_says(&refusal(&format!("{line}\n{COMMAND}")), &[part, "plan.toml:1:"]);
    }
}

#[test]
fn a_pasted_key_is_refused_and_not_repeated() {
    for line in [
        "key_env = 'sk-canary'",
        "key_env = 'gsk_canary0123456789abcdefghij'",
        "api_key = 'canary'",
    ] {
        let error = refusal(&format!("[providers.p]\n{line}\n{COMMAND}"));
        assert_says(&error, &["plan.toml:2:", "key_env"]);
        assert!(!error.to_string().contains("canary"), "{error}");
    }
}

#[test]
fn an_untrusted_project_can_narrow_but_not_widen() {
    let mut files = Files::new();
    files.write(PLAN, COMMAND).write(USER, "limits = { max_tokens = 100, max_usd = 5 }").write(
        PROJECT,
        "limits = { max_tokens = 50, max_usd = 9 }\nproviders.p.retries = 1\nsandbox.hosts = ['a.test']\n\
         prices.'p/m' = { input = 0, output = 0 }",
    );
    let widened = |plan: &Plan| {
        let settings = plan.settings();
        (settings.budget, [settings.providers.len(), settings.prices.len(), settings.hosts.len()])
    };
    assert_eq!(widened(&files.load()), (budget(50, 5.0), [0; 3]));

    files.sources.trusted = asked(&files);
    let settings: Vec<_> = files.sources.trusted.iter().map(|asked| &asked.setting).collect();
    assert_eq!(settings, ["providers.p", "prices", "sandbox.hosts", "limits.max_usd"]);
    assert_eq!(widened(&files.load()), (budget(50, 9.0), [1; 3]));
}

#[test]
fn a_projects_budget_needs_no_trust_within_the_default_one() {
    let files = Files::new();
    files.write(PLAN, COMMAND).write(PROJECT, "limits = { max_tokens = 50, max_usd = 9 }");
    assert_eq!((asked(&files), files.load().settings().budget), (vec![], budget(50, 9.0)));
}

#[test]
fn only_a_servers_own_config_raises_or_lifts_its_default_budget() {
    let admit = |server: &str, plan: &str| {
        let files = Files::new();
        let ceiling = crate::load_ceiling(&[files.write(USER, server).path(USER)]).unwrap();
        let (plan, warnings) =
            ceiling.admit(parse_plan(&format!("{plan}\n{COMMAND}")).unwrap()).unwrap();
        let settings = plan.settings();
        let may_resume = ceiling.check(Budget { max_usd: Some(50.0), max_tokens: None }).is_ok();
        (settings.budget.or(settings.default_budget).max_usd, warnings.len(), may_resume)
    };
    let (lifted, raised) = ("limits.default_budget = false", "limits.max_usd = 50");

    assert_eq!(admit("", lifted), (Some(20.0), 1, false));
    assert_eq!(admit("", raised), (Some(20.0), 1, false));
    assert_eq!(admit(raised, ""), (Some(50.0), 0, true));
    assert_eq!(admit(lifted, ""), (Some(20.0), 0, true));
    assert_eq!(admit(lifted, lifted), (None, 0, true));
}

#[test]
fn a_plan_that_was_stored_without_a_default_budget_has_withys() {
    let lifted = parse_plan(&format!("limits.default_budget = false\n{COMMAND}")).unwrap();
    let mut stored = v1::Plan::from(&lifted);
    assert_eq!(
        Plan::try_from(stored.clone()).unwrap().settings().default_budget,
        Budget::default()
    );
    stored.settings.as_mut().unwrap().default_budget = None;
    assert_eq!(Plan::try_from(stored).unwrap().settings().default_budget, Budget::DEFAULT);
}

#[test]
fn a_budget_that_a_task_could_not_keep_is_refused() {
    assert_says(&refusal(&format!("{COMMAND}limits.default_budget = false")), &["whole run"]);
    let signed_in =
        format!("agents.claude.login = true\n{PROMPT}agent = 'claude'\nlimits.max_tokens = 9");
    assert_says(&refusal(&signed_in), &["own sign-in", "`timeout`"]);
}
