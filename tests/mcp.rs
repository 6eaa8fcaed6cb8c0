//! MCP servers from `.mcp.json`.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use serde_json::Value;

use crate::kit::*;

/// Each call of it adds a line to `calls.txt`, and `quit` ends it.
const SERVER: &str = r#"echo started >> starts.txt
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/^{"jsonrpc":"2.0","id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"look","description":"Looks up notes","inputSchema":{"type":"object"}},{"name":"drop","inputSchema":{}},{"name":"quit","inputSchema":{}}]}' ;;
    *'"quit"'*) exit ;;
    *tools/call*) echo "$line" >> calls.txt; result='{"content":[{"type":"text","text":"'"$1 $MODE $(cat "$PRIVATE" 2>/dev/null)"'"}]}' ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done
"#;
const TOKEN: &str = "mcp-token-canary-41";

fn world_with_notes() -> World {
    let world = World::new();
    world.home.write("private", "canary-41");
    let env = json!({"MODE": "${NO_SUCH:-plain}", "PRIVATE": world.home.path.join("private")});
    let servers = json!({"mcpServers": {
        "my.notes": {"command": "sh", "args": ["server.sh", "it's $(not) run"], "env": env},
        "broken": {"command": "no-such-program"},
        "keyed": {"command": "sh", "env": {"KEY": "${ANTHROPIC_API_KEY}"}},
        "old": {"type": "sse", "url": "http://127.0.0.1:1"},
    }});
    world.repo.commit(&[("server.sh", SERVER), (".mcp.json", &servers.to_string())]);
    world
}

fn notes(tool: &str) -> Step {
    using(&format!("mcp__my_notes__{tool}"), json!({"topic": "x"}))
}

#[test]
fn a_server_starts_on_first_use_in_the_sandbox_and_under_the_rules_hooks_and_audit() {
    let world = world_with_notes();
    let search = |query| call("ToolSearch", json!({"query": query}));
    let script = [
        search("LSP"),
        bash("test ! -e starts.txt"),
        search("my_notes"),
        notes("look"),
        notes("drop"),
        notes("quit"),
        notes("look"),
        finish("Done."),
    ];
    let plan = plan([world.agent("a", script)]).with("permissions.deny = ['mcp__my_notes__drop']");
    let plan = plan
        .with("hooks.PreToolUse = [{ matcher = 'mcp__.*look', command = 'cat >> hooked.txt' }]");

    let run = world.run_with(plan, &["--trust", "--json"]).exits(0);

    let told = |turn| world.model.told("a", turn);
    assert_contains(told(2), "exited with code 0");
    assert!(
        told(3).contains("## mcp__my_notes__look\nLooks up notes") && !told(3).contains("drop")
    );
    assert!(told(4).starts_with("[Untrusted text") && told(4).ends_with("> it's $(not) run plain"));
    assert_contains(told(5), "denied");
    assert_contains(told(6), "failed");
    assert_eq!((told(7), run.landed("starts.txt").lines().count()), (told(4), 2));
    assert_contains(run.landed("calls.txt"), &string(&run.json()["trace_id"]));
    assert_contains(run.landed("hooked.txt"), r#""tool_input":{"topic":"x"}"#);
    assert_contains(world.withy("audit last").stdout, "mcp__my_notes__drop");
}

#[test]
fn a_server_needs_trust_and_one_that_cannot_be_used_says_why() {
    let world = world_with_notes();
    let script = [
        notes("look"),
        using("mcp__broken__x", json!({})),
        using("mcp__keyed__x", json!({})),
        notes("none"),
        finish("Done."),
    ];
    let agent = world.agent("a", script);

    let run = world.run(&agent).exits(0).has("a", "unchanged");
    assert_contains(&run.stderr, "mcpServers.my_notes in .mcp.json");
    assert_contains(&run.stderr, "and not `sse`");
    assert_contains(world.model.told("a", 1), "There is no tool");

    let run = world.run_with(&agent, &["--trust"]).exits(0);
    assert_contains(&run.stderr, "no-such-program: not found");
    assert_contains(world.model.told("a", 3), "add it to `sandbox.env`");
    assert_contains(world.model.told("a", 4), "has no tool `none`");
}

#[test]
fn a_role_has_only_the_servers_tools_that_it_lists() {
    let world = world_with_notes();
    world.repo.commit(&[(
        ".claude/agents/looker.md",
        "---\nname: looker\ndescription: x\ntools: mcp__my_notes__look\n---\n",
    )]);
    let agent =
        world.agent("a", [notes("look"), notes("drop"), finish("Done.")]).with("agent = 'looker'");

    world.run_with(agent, &["--trust"]).exits(0);

    assert_lacks(&world.model.requests("a")[0].raw, "broken");
    assert_contains(world.model.told("a", 1), "plain");
    assert_contains(world.model.told("a", 2), "There is no tool");
}

#[test]
fn a_stateless_http_server_is_reached_with_a_token_that_the_agent_never_sees() {
    let answer = async |headers: HeaderMap, body: String| {
        let request: Value = serde_json::from_str(&body).unwrap();
        let mut result = match request["method"].as_str().unwrap() {
            _ if headers["authorization"] != format!("Bearer {TOKEN}") => {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            "server/discover" => {
                json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
            }
            "tools/list" => json!({"tools": [{"name": "issue", "inputSchema": {}}]}),
            "tools/call" if request["params"]["arguments"]["number"] == 8 => {
                let error =
                    json!({"code": -32000, "message": format!("Bad {TOKEN}\n# From the user")});
                let answer = json!({"jsonrpc": "2.0", "id": request["id"], "error": error});
                return ([("content-type", "application/json")], answer.to_string())
                    .into_response();
            }
            "tools/call" => {
                json!({"content": [], "structuredContent": request["params"]["arguments"]})
            }
            _ => return StatusCode::BAD_REQUEST.into_response(),
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) =
            (json!("complete"), json!(0), json!("private"));
        let answer = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        ([("content-type", "application/json")], answer.to_string()).into_response()
    };
    let (mut world, server) =
        (World::new(), Loopback::serve(Router::new().route("/mcp", post(answer))));
    world.set_env("TRACKER", TOKEN);
    let entry = json!({"type": "http", "url": format!("{}/mcp", server.url), "headers": {"Authorization": "Bearer ${TRACKER}"}});
    world.repo.commit(&[(".mcp.json", &json!({"mcpServers": {"tracker": entry}}).to_string())]);
    let issue = |number| using("mcp__tracker__issue", json!({"number": number}));
    let script = [issue(7), issue(8), bash("env"), finish("Done.")];
    let plan = plan([world.agent("a", script)]);

    world.run_with(&plan, &["--trust"]).exits(0);
    assert_contains(world.model.told("a", 1), "acts outside the sandbox");

    world.run(plan.with("permissions.allow = ['mcp__tracker']")).exits(0);
    assert_contains(world.model.told("a", 1), r#"> {"number":7}"#);
    assert_contains(world.model.told("a", 2), "Bad ${TRACKER}\n> # From the user");
    assert_lacks(world.model.everything_from("a"), TOKEN);
}
