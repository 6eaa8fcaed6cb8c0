use serde_json::json;
use withy_policy::Places;

use super::*;
use crate::settings_warnings;

const SHARED: &str = "repo/.claude/settings.json";
const LOCAL: &str = "repo/.claude/settings.local.json";
const OWN: &str = "home/.claude/settings.json";

#[test]
fn a_projects_allow_rules_and_hooks_wait_for_trust_and_the_users_hooks_never_run() {
    let file = |name: &str| {
        json!({
            "model": "opus",
            "permissions": {"deny": [format!("Read(/{name})")], "allow": [format!("Bash({name})")]},
            "hooks": {"Stop": [{"hooks": [{"type": "command", "command": name}]}]},
        })
        .to_string()
    };
    let mut files = Files::new();
    files.write(OWN, file("a")).write(SHARED, file("b")).write(LOCAL, file("c"));
    let settings = files.settings();
    assert_eq!(
        rules(&settings),
        ["deny Read(/a)", "allow Bash(a)", "deny Read(/b)", "deny Read(/c)"]
    );
    assert_eq!(Vec::from_iter(settings.hooks.iter().map(|it| it.is_untrusted)), [true, true]);
    let anchor = |rule: usize| settings.permissions.rules.rules[rule].source().anchor.clone();
    assert_eq!((anchor(0), anchor(2)), (Some(files.path("home/.claude")), None));

    let settings = files.trust().settings();
    assert_eq!(rules(&settings).len(), 6);
    assert_eq!(settings.hooks.iter().map(|hook| &hook.command).collect::<Vec<_>>(), ["b", "c"]);
    assert!(settings.hooks.iter().all(|hook| !hook.is_untrusted));
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "\u{feff}{\r\n\"permissions\": {\"deny\": [\"Edit\"]}\r\n}\r\n";
    let wide: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [text.as_bytes(), &wide] {
        assert_eq!(rules(&Files::new().write(SHARED, content).settings()), ["deny Edit"]);
    }
    assert!(rules(&Files::new().write(SHARED, "\n").settings()).is_empty());
}

#[test]
fn what_withy_cannot_use_is_skipped_with_a_line_for_each_kind() {
    let mut files = Files::new();
    let file = json!({
        "permissions": {"allow": ["Bash(oops", 7, "Bash(ls)"]},
        "hooks": {
            "SessionStart": [{"hooks": [{"type": "command", "command": "a"}]}],
            "preEditHook": {"command": "npx"},
            "PreToolUse": [{"matcher": "^(?!Read)", "hooks": [
                {"type": "prompt", "prompt": "Is it safe?"},
                {"type": "command", "command": "b", "timeout": "60000", "if": "Bash(git *)"},
                {"type": "command", "command": "sh", "args": ["${CLAUDE_PROJECT_DIR}/a b", "$x"]},
            ]}],
        },
    });
    files.write(SHARED, file.to_string());
    let settings = files.trust().settings();
    assert_eq!(rules(&settings), ["allow Bash(ls)"]);
    let hooks = settings.hooks.iter().map(|it| (&*it.command, &*it.matcher, it.timeout.as_secs()));
    let quoted = r#"'sh' ''"$CLAUDE_PROJECT_DIR"'/a b' '$x'"#;
    assert_eq!(hooks.collect::<Vec<_>>(), [("b", "", 3600), (quoted, "", 600)]);
    assert_eq!(settings.hooks[0].condition.as_deref(), Some("Bash(git *)"));
    insta::assert_snapshot!(settings_warnings(&files.sources).unwrap().join("\n"), @r"
    .claude/settings.json: skipped allow rules that withy cannot use: `7`, `Bash(oops`
    .claude/settings.json: skipped hooks of kinds that withy does not support: `PreToolUse (prompt)`, `SessionStart`, `preEditHook`
    .claude/settings.json: hooks run for all tools, as withy cannot read their matchers: `^(?!Read)`
    ");
}

#[test]
fn what_would_drop_a_protection_is_an_error_with_its_line_but_not_its_text() {
    for (text, cause) in [
        ("{\n\"env\": {\"KEY\": \"hunter2\",}}", "invalid JSON"),
        ("{\"permissions\": {\"deny\": [\n\"Read(oops\"]}}", "Read(oops"),
        ("{\"permissions\": {\n\"ask\": [{}]}}", "`ask` must be"),
        ("{\n\"permissions\": []}", "must be an object"),
        ("{\"permissions\": {\n\"Deny\": [\"Edit\"]}}", "`permissions.deny`"),
        ("{\"permissions\": {\n\"denny\": [\"Edit\"]}}", "`permissions.deny`"),
        ("{\n\"deny\": [\"Edit\"]}", "`permissions.deny`"),
        ("{\n\"permissions.ask\": [\"Edit\"]}", "`permissions.ask`"),
        ("{\n\"Permissions\": {}}", "`permissions`"),
        ("{\"sandbox\": {\n\"denyRead\": [\"a\"]}}", "`sandbox.filesystem.denyRead`"),
        ("{\"sandbox\": {\"filesystem\": {\n\"denyRead\": [7]}}}", "a list of text"),
        ("{\"hooks\": {\n\"pre_tool_use\": []}}", "`hooks.PreToolUse`"),
        ("{\"hooks\": {\"Stop\": [{\"hooks\": [{\n\"timeout\": \"soon\"}]}]}}", "not a number"),
        ("{\"permissions\": {\n\"defaultMode\": \"Plan\"}}", "is not a valid mode"),
        ("{\n\"deniedMcpServers\": [{\"name\": \"a\"}]}", "can't be read"),
    ] {
        let error = Files::new().write(PLAN, COMMAND).write(LOCAL, text).error();
        assert_says(&error, &[cause, "settings.local.json:2:"]);
        assert!(!error.to_string().contains("hunter2"));
    }
}

/// Whether agents may not read `file`, by the rules as a worker gets them.
fn is_hidden(files: &Files, file: &str) -> bool {
    let sent = withy_proto::v1::Settings::from(&files.settings());
    let rules = withy_run::Settings::try_from(sent).unwrap().permissions.rules;
    let (top, home) = (files.path("repo"), Some(files.path("repo").parent().unwrap().to_owned()));
    let places = Places { worktree: top.clone(), checkout: top, home, is_sandboxed: true };
    rules.hiding(file.as_ref(), &places).is_some()
}

#[test]
fn an_exception_opens_only_what_the_earlier_rules_of_its_own_list_close() {
    let deny = |rules: &[&str]| json!({"permissions": {"deny": rules}}).to_string();
    let files = Files::new();
    files.write(OWN, deny(&["Read(.env.mine)"])).write(
        SHARED,
        deny(&[
            "Read(.env.*)",
            "Read(vault/)",
            "Read(!.env.example)",
            "Read(!.env.mine)",
            "Read(!.env.b)",
            "Read(*.b)",
        ]),
    );
    for (file, hidden) in [
        (".env.example", false),
        ("web/.env.example", false),
        (".env.local", true),
        (".env.mine", true),
        (".env.b", true),
        ("vault/.env.example", true),
    ] {
        assert_eq!(is_hidden(&files, file), hidden, "{file}");
    }
}

#[test]
fn the_moved_and_the_managed_files_protect_too() {
    let deny = |path: &str| json!({"sandbox": {"filesystem": {"denyRead": [path]}}}).to_string();
    let mut files = Files::new();
    (files.sources.claude_folder, files.sources.managed_folder) =
        (Some(files.path("moved")), Some(files.path("managed")));
    files
        .write(OWN, deny("./a"))
        .write("moved/settings.json", deny("b"))
        .write("managed/managed-settings.d/more.json", deny(files.path("repo/c").to_str().unwrap()))
        .write(LOCAL, deny(files.path("").to_str().unwrap()));
    assert_eq!(["a/x", "b", "c/x", "d"].map(|it| is_hidden(&files, it)), [true, true, true, false]);

    let hooks = |name| json!({"Stop": [{"hooks": [{"command": name}]}]});
    let managed = json!({
        "allowManagedHooksOnly": true,
        "allowManagedPermissionRulesOnly": true,
        "hooks": hooks("theirs"),
        "sandbox": {"enabled": true},
    });
    files.write("managed/managed-settings.json", managed.to_string()).write(
        SHARED,
        json!({"hooks": hooks("ours"), "permissions": {"allow": ["Bash"]}}).to_string(),
    );
    let settings = files.trust().settings();
    assert_eq!(Vec::from_iter(settings.hooks.iter().map(|it| &*it.command)), ["theirs"]);
    assert!(!rules(&settings).contains(&"allow Bash".to_owned()));
    files.sources.flags.no_sandbox = true;
    assert_says(
        &files.write(PLAN, COMMAND).error(),
        &["managed-settings.json", "asks for a sandbox"],
    );
}

#[test]
fn withys_sandbox_is_not_opened_where_claudes_is_closed() {
    let sandbox = json!({
        "filesystem": {"denyRead": ["~/.aws/**"], "denyWrite": ["~/data"]},
        "network": {"deniedDomains": ["*.example.com"]},
    });
    let files = Files::new();
    files.write(OWN, json!({"sandbox": sandbox}).to_string());
    for (grant, key) in [
        ("read = ['~']", "denyRead"),
        ("write = ['~/data/new']", "denyWrite"),
        ("hosts = ['a.example.com:443']", "deniedDomains"),
    ] {
        assert_says(&files.write(PLAN, format!("sandbox.{grant}\n{COMMAND}")).error(), &[key]);
    }
    files.write(PLAN, format!("sandbox.read = ['~/data']\n{COMMAND}")).load();
}

#[test]
fn a_mode_that_changes_nothing_unasked_is_obeyed_and_a_clone_cannot_lift_the_users() {
    let mode = |mode| json!({"permissions": {"defaultMode": mode}}).to_string();
    let asks = |files: &Files| files.settings().permissions.rules.ask_by_default;
    let files = Files::new();
    assert!(asks(files.write(SHARED, mode("plan"))));
    assert!(settings_warnings(&files.sources).unwrap()[0].contains("defaultMode"));
    assert!(!asks(files.write(LOCAL, mode("acceptEdits"))));
    assert!(asks(
        files.write(OWN, mode("dontAsk")).write(PROJECT, "permissions.default = 'allow'")
    ));
    assert!(!asks(files.write(USER, "permissions.default = 'allow'")));
    assert_eq!(settings_warnings(&files.sources).unwrap(), [""; 0]);
}

#[test]
fn a_server_that_any_file_bars_does_not_start() {
    let mut files = Files::new();
    let servers =
        json!({"a": {"command": "x"}, "b": {"command": "y"}, "c": {"url": "https://c.test/mcp"}});
    files.write("repo/.mcp.json", json!({"mcpServers": servers}).to_string());
    for (settings, left) in [
        (json!({"disabledMcpjsonServers": ["a"]}), "bc"),
        (
            json!({"deniedMcpServers": [{"serverUrl": "https://*.test/*"}, {"serverCommand": ["y"]}]}),
            "a",
        ),
        (json!({"allowedMcpServers": [{"serverName": "a"}, {"serverCommand": ["y"]}]}), "b"),
        (json!({"allowedMcpServers": []}), ""),
    ] {
        files.write(OWN, settings.to_string());
        assert_eq!(String::from_iter(files.trust().settings().tools.servers.into_keys()), left);
    }
}

#[test]
fn a_restriction_that_withy_lacks_is_named() {
    let own = json!({
        "availableModels": ["haiku"],
        "sandbox": {"credentials": {}},
        "hooks": {"PreToolUse": [{}]},
        "theme": "dark",
    });
    let warnings = settings_warnings(&Files::new().write(OWN, own.to_string()).sources).unwrap();
    let named = Vec::from_iter(warnings.iter().map(|it| it.rsplit(": ").next().unwrap()));
    assert_eq!(named, ["`availableModels`", "`sandbox.credentials`", "`PreToolUse`"]);
}
