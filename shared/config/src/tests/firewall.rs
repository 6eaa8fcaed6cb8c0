use std::path::Path;
use std::time::Duration;

use withy_run::{Permissions, SandboxSettings};

use super::*;

const STRICT: &str = "sandbox = { memory_mib = 100, cpu_seconds = 10, processes = 10 }
permissions = { default = 'ask', expiry = '1m' }";
const LOOSE: &str = "hooks.Stop = [{ command = 'x' }]
permissions = { default = 'allow', expiry = '2m', wait = true, allow = ['Bash'] }
[sandbox]
enabled = false
read = ['~']
write = ['/']
ports = [22]
env = ['KEY']
memory_mib = 200
cpu_seconds = 20
processes = 20";

#[test]
fn lists_rules_and_hooks_add_up_across_layers() {
    let layer = |n: u8, path| {
        format!(
            "sandbox = {{ read = ['{path}'], ports = [{n}, 9] }}\npermissions.deny = ['Bash(c{n})']\n\
             hooks.Stop = [{{ command = 'h{n}' }}]\n"
        )
    };
    let mut files = Files::new();
    files.write(USER, layer(1, "~/data")).write(PROJECT, layer(2, "/opt/x/"));
    let plan = files.trust().write(PLAN, layer(3, "./near") + COMMAND).load();
    let settings = plan.settings();
    let paths = [files.path("home/data"), "/opt/x".into(), files.path("plans/near")];
    assert_eq!(settings.sandbox.read, paths);
    assert_eq!(settings.sandbox.ports, [1, 9, 2, 3]);
    assert_eq!(rules(settings), ["deny Bash(c1)", "deny Bash(c2)", "deny Bash(c3)"]);
    let hooks: Vec<_> = settings.hooks.iter().map(|hook| &hook.command).collect();
    assert_eq!(hooks, ["h1", "h2", "h3"]);
}

#[test]
fn a_project_narrows_without_asking() {
    let mut files = Files::new();
    files.write(USER, "sandbox = { enabled = false, memory_mib = 200 }\npermissions.wait = true");
    files.write(
        PROJECT,
        "sandbox = { enabled = true, memory_mib = 100, processes = 5 }\n\
         permissions = { default = 'ask', wait = false, deny = ['Edit'], ask = ['Read'] }",
    );
    assert_eq!(files.trust().sources.trusted, []);
    let settings = files.settings();
    let limited =
        SandboxSettings { memory_mib: Some(100), processes: Some(5), ..Default::default() };
    assert_eq!(settings.sandbox, limited);
    assert!(settings.permissions.rules.ask_by_default && !settings.permissions.wait);
    assert_eq!(rules(&settings), ["deny Edit", "ask Read"]);
}

#[test]
fn a_project_loosens_only_once_it_is_trusted() {
    let mut files = Files::new();
    let own = files.write(USER, STRICT).settings();
    let without_hooks = |settings| withy_run::Settings { hooks: Vec::new(), ..settings };
    let held = files.write(PROJECT, LOOSE).settings();
    assert!(held.hooks[0].is_untrusted);
    assert_eq!(without_hooks(held), own);

    let settings = files.trust().settings();
    assert_eq!(files.sources.trusted.len(), 13);
    assert!(settings.sandbox.is_off && settings.sandbox.memory_mib == Some(200));
    let Permissions { rules, wait, expiry } = settings.permissions;
    assert_eq!((rules.ask_by_default, wait, expiry), (false, true, Duration::from_mins(2)));
    assert_eq!(without_hooks(files.write(PROJECT, LOOSE.replace("[22]", "[23]")).settings()), own);
}

#[test]
fn a_project_that_names_a_link_is_asked_about_by_where_it_leads() {
    let mut files = Files::new();
    files.write(PROJECT, "sandbox.read = ['data']").write("home/private/key", "");
    std::os::unix::fs::symlink(files.path("home/private"), files.path("repo/.withy/data")).unwrap();
    assert!(files.trust().sources.trusted[0].value.ends_with("home/private"));
}

#[test]
fn package_sources_open_only_for_a_setup() {
    let mut files = Files::new();
    files.sources.package_hosts = vec!["packages.example.com".into(), "not a host".into()];
    files.sources.package_ports = vec![3141];
    assert_eq!(files.write(PLAN, COMMAND).load().settings().sandbox, SandboxSettings::default());
    let sandbox = files.write(USER, "setup = 'make'").load().settings().sandbox.clone();
    assert_eq!(
        (sandbox.setup_hosts, sandbox.ports),
        (vec!["packages.example.com".to_owned()], vec![3141])
    );
}

#[test]
fn a_bad_value_is_shown_on_its_line() {
    for (line, cause) in [
        ("permissions.deny = ['Bash(rm']", "Bash(rm"),
        ("permissions.default = 'deny'", "\"allow\" or \"ask\""),
        ("sandbox.ports = [0]", "from 1 to 65535"),
        ("sandbox.env = ['A=b']", "not the name"),
        ("sandbox.read = ['$HOME/x']", "variable"),
        ("sandbox.read = ['~/x']", "HOME"),
        ("sandbox.writes = []", "did you mean `write`"),
        ("hooks.PreTooluse = []", "did you mean `PreToolUse`"),
        ("hooks.Stop.command = 'x'", "[[hooks.Stop]]"),
        ("hooks.Stop = [{}]", "command is empty"),
        ("hooks.Stop = [{ command = 'x', matcher = '(' }]", "matcher"),
    ] {
        assert_says(&refusal(&format!("\n{line}\n{COMMAND}")), &[cause, "plan.toml:2:"]);
    }
}

#[test]
fn withys_own_settings_may_be_changed_only_by_name() {
    let may = |writes: &str, file: &str| {
        let plan = parse_plan(&format!("{COMMAND}{writes}")).unwrap();
        plan.tasks()[0].may_write(Path::new(file)).is_ok()
    };
    for file in [
        ".withy/config.toml",
        "./.WITHY/x",
        ".claude",
        ".claude/Settings.local.json",
        ".claude/ſettings.json",
        ".claude/hooks/a/b.sh",
        ".worktreeinclude",
        ".mcp.json",
    ] {
        for writes in ["", "writes = ['**']", "writes = ['.*', '*.json', '.claude/*.md']"] {
            assert!(!may(writes, file), "{writes} {file}");
        }
    }
    assert!(may("", ".claude/agents/a.md") && may("", "docs/.mcp.json"));
    assert!(may("writes = ['.claude/**']", ".claude/hooks/a.sh"));
    assert!(may("writes = ['**', '.mcp.json']", ".mcp.json"));
    assert!(!may("writes = ['.withy/', '!*.toml']", ".withy/config.toml"));
    assert!(!may("writes = ['api/**']", "web/a") && !may("writes = []", "a"));
}
