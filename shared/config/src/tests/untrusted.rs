use withy_run::{Planning, Proving};

use super::*;
use crate::{Goal, load_roles, privileges};

fn asked(files: &Files) -> Vec<String> {
    privileges(&files.sources).unwrap().into_iter().map(|asked| asked.setting).collect()
}

#[test]
fn no_model_and_no_looser_limit_counts_until_the_project_is_trusted() {
    for line in [
        "model = 'q/m'",
        "fallback = ['q/m']",
        "agent = 'backend'",
        "agent = 'claude'",
        "supervisor_model = 'q/m'",
        "review = 'q/m'",
        "models.sonnet = 'q/m'",
        "sandbox.accept_gaps = true",
        "parallel = 5",
        "check_retries = 1",
        "check_timeout = '31m'",
        "worktree.keep_in_checks = ['target']",
        "limits.max_turns = 91",
        "limits.timeout = '31m'",
        "limits.repairs = 3",
        "limits.summary_chars = 2001",
        "limits.max_file_mib = 51",
        "limits.max_new_files = 2001",
        "limits.max_subagents = 11",
        "limits.subagent_depth = 3",
        "limits.context_tokens = 9_000_000",
        "limits.replans = 3",
        "limits.max_usd = 21",
        "limits.max_tokens = 100_000_001",
        "limits.default_budget = false",
    ] {
        let mut files = Files::new();
        let planning = Planning { approver: withy_run::Approver::Person, earlier: None };
        files.sources.plan.clear();
        files.sources.goal = Some(Goal { text: "Do it.".into(), planning });
        files
            .write(USER, "model = 'p/m'\nreview = true\nprices.'p/m' = { input = 1, output = 1 }")
            .write("home/.claude/agents/a.md", "---\nmodel: sonnet\n---\n");
        let terms = |plan: Plan| (plan.settings().clone(), plan.roles().clone());
        let own = terms(files.load());

        assert!(terms(files.write(PROJECT, line).load()) == own, "{line}");
        assert!(matches!(&asked(&files)[..], [one] if line.starts_with(one)), "{line}");
        assert!(terms(files.trust().load()) != own, "{line}");
    }
}

#[test]
fn a_project_drops_a_required_proof_only_once_trusted() {
    let mut files = Files::new();
    let proving = |files: &Files| files.settings().tests.proving;
    assert_eq!(proving(files.write(PROJECT, "proof = 'off'")), Proving::Off);

    assert_eq!(proving(files.write(USER, "proof = 'require'")), Proving::Require);
    assert_eq!(asked(&files), ["proof"]);
    assert_eq!(proving(files.trust()), Proving::Off);
}

#[test]
fn a_lower_limit_counts_beside_one_that_is_held() {
    let files = Files::new();
    let settings =
        files.write(PROJECT, "limits = { max_turns = 5, repairs = 9, max_usd = 3 }").settings();
    assert_eq!((settings.limits.max_turns, settings.limits.repairs), (5, 2));
    assert_eq!(
        (settings.budget.max_usd, asked(&files)),
        (Some(3.0), vec!["limits.repairs".into()])
    );
}

#[test]
fn a_projects_roles_take_no_model_more_turns_or_a_name_of_the_users_until_it_is_trusted() {
    let mut files = Files::new();
    files.sources.claude_folder = Some(files.path("moved"));
    files
        .write("moved/agents/mine.md", "---\nname: mine\n---\nMine.")
        .write("repo/.claude/agents/a.md", "---\nname: mine\n---\nTheirs.")
        .write("repo/.claude/agents/b.md", "---\nname: reviewer\n---\nTheirs.")
        .write("repo/.claude/agents/c.md", "---\nname: new\nmodel: q/m\nmaxTurns: 500\n---\n");
    let seen = |files: &Files| {
        let roles = load_roles(&files.sources).unwrap();
        let role = |name| roles.find(name).unwrap().role.clone();
        let theirs = ["mine", "reviewer"].map(|name| role(name).instructions == "Theirs.");
        (theirs, role("new").model.is_some(), role("new").max_turns)
    };

    assert_eq!(seen(&files), ([false; 2], false, Some(90)));
    assert_eq!(asked(&files), ["roles", "model", "maxTurns"]);
    assert_eq!(seen(files.trust()), ([true; 2], true, Some(500)));
}

/// A user's agreement is stored as a digest of these privileges, so changing them would revoke it.
#[test]
fn what_a_config_asks_for_keeps_its_order_and_its_values() {
    let files = Files::new();
    files.write(USER, "review = true\npermissions.default = 'ask'\nsandbox.processes = 1");
    files.write(PROJECT, include_str!("asks_for_all.toml"));
    let asked = privileges(&files.sources).unwrap();
    let lines = asked.iter().map(|it| format!("{}: {}", it.setting, it.value.replace('\n', "; ")));
    let lines = lines.map(|line| line.trim_end().to_owned());
    insta::assert_snapshot!(Vec::from_iter(lines).join("\n"), @r#"
    services.up: db up
    services.down:
    providers.empty:
    providers.q: api = openai-chat; base_url = http://127.0.0.1:1; retries = 1
    agents.mine: ["mine", "-q"]
    search: brave at http://127.0.0.1:1, with the key in BRAVE_API_KEY
    tools: Read
    prices: q/m: input 1, output 2.5, cache_read 1, cache_write 1
    sandbox.hosts: a.test
    sandbox.enabled: false
    sandbox.accept_gaps: true
    sandbox.processes: 2
    permissions.default: allow
    permissions.wait: true
    permissions.expiry: 1h
    sandbox.read: ~/a
    sandbox.write: /b
    sandbox.ports: 80; 80
    sandbox.env: A
    model: q/m
    supervisor_model: q/lead
    models: haiku = q/h; sonnet = q/s
    fallback: q/b; q/a
    agent: backend
    review: false
    limits.max_turns: 91
    limits.repairs: 3
    limits.summary_chars: 2001
    limits.max_file_mib: 51
    limits.max_new_files: 2001
    limits.max_subagents: 11
    limits.subagent_depth: 3
    parallel: 5
    check_retries: 1
    limits.context_tokens: 5000
    limits.replans: 1
    limits.timeout: 31m
    check_timeout: 1h 30m
    worktree.keep_in_checks: target
    limits.max_tokens: 100000001
    limits.max_usd: 20.5
    limits.default_budget: false
    loop: every = "6h"; goal = 'Tidy up.'; max_tokens = 1_000; name = "nightly"
    notify: say
    health_every: 1m 30s
    memory_model: q/memory
    permissions.allow: Edit
    hooks: PreToolUse Edit: guard; Stop: stop
    "#);
}
