//! The dashboard, over HTTP. `tests/outside` has it in a browser.

use crate::kit::*;

pub fn open(world: &World, flags: &str) -> (Process, String) {
    let ui = world.start_withy(format!("ui {flags}").trim());
    until("it printed its link", || ui.stdout().ends_with('\n'));
    let link = ui.stdout().trim().to_owned();
    (ui, link)
}

#[track_caller]
pub fn act(browser: &Browser, action: &str, form: &[(&str, &str)]) {
    let (status, answer) = browser.post(&format!("/runs/last/{action}"), form);
    assert_eq!(status, 200, "{answer}");
}

#[test]
fn only_the_browser_that_followed_the_link_gets_in_and_only_from_its_own_pages() {
    let mut world = World::new();
    let other = world.run(command("a", "touch a")).exits(0).id();
    world.new_repo("second", "");
    let own = world.run(command("a", "false")).exits(1).id();
    let (ui, link) = open(&world, "");
    let (browser, late) = (Browser::enter(&link), Browser::enter(&link));

    let (status, page) = browser.get("/");
    assert_eq!(status, 200);
    assert_contains(&page, &own);
    assert_contains(&page, "content-security-policy: default-src 'none'; script-src 'self';");
    assert_lacks(&page, &other);
    assert_eq!(browser.get(&format!("/runs/{other}")).0, 404);
    assert_eq!(browser.post(&format!("/runs/{other}/dismiss"), &[]).0, 422);

    for path in ["/", "/inbox", "/runs/last", "/runs/last/tasks/a"] {
        assert_eq!(late.get(path).0, 401);
    }
    assert_eq!(late.post("/runs/last/dismiss", &[]).0, 401);
    assert_eq!(browser.send("GET /", "host: rebound.example", "").0, 403);
    for origin in ["", "\r\norigin: null", "\r\norigin: http://127.0.0.1:1"] {
        let headers = format!("host: {}{origin}", browser.host);
        assert_eq!(browser.send("POST /runs/last/dismiss", &headers, "").0, 403);
    }
    assert_contains(browser.get("/inbox").1, "No task landed");
    ui.stop(Signal::INT).exits(0);
}

#[test]
fn what_agents_and_repositories_write_stays_text() {
    let world = World::new();
    let markup = "\"><x-planted>`</textarea><x-planted>`";
    let file = markup.replace('/', "");
    let todos = json!({"todos": [{"content": markup, "status": "pending"}]});
    let script = [
        say(markup).and(write(&file, markup)).and(call(markup, json!({markup: markup}))),
        using("TodoWrite", todos),
        call("Finish", json!({"ok": true, "summary": markup, "files": [markup]})),
    ];
    let plan = plan([world.agent_told("a", markup, script)]).set("goal", markup).without_repairs();
    world.run(plan.check(format!("! cat *planted* || {{ echo '{markup}'; false; }}"))).exits(1);
    let (_ui, link) = open(&world, "");
    let browser = Browser::enter(&link);

    let tabs = ["transcript", "changes", "check", "brief"]
        .map(|tab| format!("/runs/last/tasks/a?tab={tab}"));
    for path in ["/", "/inbox", "/runs/last?only=%22%3E%3Cx-planted%3E"]
        .into_iter()
        .chain(tabs.iter().map(String::as_str))
    {
        for page in [browser.get(path).1, browser.watch(path).next().unwrap()] {
            assert_contains(&page, "&#60;x-planted&#62;");
            assert_lacks(&page, "<x-planted");
        }
    }
}

#[test]
fn a_goal_is_started_and_its_plan_is_edited_and_accepted() {
    let world = World::new();
    let task = world.proposal("a", json!({}), [write("a", ""), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);
    let (_ui, link) = open(&world, "--check true");
    let browser = Browser::enter(&link);

    assert_contains(browser.post("/runs", &[("text", " ")]).1, "goal");
    assert_eq!(browser.post("/runs", &[("text", "Add a file.")]).0, 201);
    let draft = string(&world.wait_for_run("paused")["plan"]);
    assert_contains(browser.get("/inbox").1, "A plan waits");
    let (status, refusal) =
        browser.post("/runs/last/accept", &[("text", &format!("{draft}run = 'x'"))]);
    assert_eq!(status, 422, "{refusal}");
    act(&browser, "accept", &[("text", &draft.replace("\"a\"", "\"b\"").replace('\n', "\r\n"))]);

    assert_eq!(world.wait_for_run("succeeded").has("b", "merged")["check"], "passed");
}

#[test]
fn a_run_is_paused_resumed_with_a_new_limit_cancelled_and_tried_again() {
    let world = World::new();
    let gate = world.gate();
    let script = [write("early", "so far"), bash(&gate), finish("Done."), finish("Done.")];
    world.run_with(world.agent("a", script), &["--detach"]).exits(0);
    let (_ui, link) = open(&world, "");
    let browser = Browser::enter(&link);
    gate.wait_for(1);
    assert!(
        browser.watch("/runs/last/tasks/a?tab=changes").any(|page| page.contains("so far</td>"))
    );

    act(&browser, "pause", &[]);
    world.wait_for_run("paused");
    act(&browser, "dismiss", &[]);
    assert_contains(browser.get("/inbox").1, "Nothing needs you");
    assert_eq!(browser.post("/runs/last/resume", &[("max_tokens", "lots")]).0, 422);
    act(&browser, "pause", &[]);
    act(&browser, "cancel", &[]);
    world.wait_for_run("cancelled");
    gate.open();
    act(&browser, "retry", &[("task", "a"), ("max_tokens", "90_000")]);

    assert_eq!(world.wait_for_run("succeeded")["budget"]["max_tokens"], 90_000);
    assert_contains(browser.get("/runs/last").1, "of 90.0k");
}

#[test]
fn a_request_waits_while_its_run_is_on_a_screen() {
    let world = World::new();
    let gate = world.gate();
    let script = [bash("touch a").behind(&gate), finish("Done.")];
    let running = world.start(plan([world.agent("a", script)]).with("permissions.ask = ['Bash']"));
    gate.wait_for(1);
    let (_ui, link) = open(&world, "");
    let browser = Browser::enter(&link);
    let mut pages = browser.watch("/runs/last");
    pages.next().unwrap();

    gate.open();
    assert!(pages.any(|page| page.contains("asks to use Bash")));
    let request = string(&world.withy("inbox --json").json()[0]["id"]);
    act(&browser, "approve", &[("request", &request)]);

    assert_eq!(running.wait().exits(0).files(), ["README.md", "a"]);
    assert_contains(
        browser.post("/runs/last/deny", &[("request", &request)]).1,
        "has been answered",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_server_each_visitor_sees_and_does_what_their_own_token_may() {
    let mut world = World::new();
    let team = Team::start(&mut world);
    let first = world.run(plan([command("a", "touch a")]).check("true")).exits(0).id();
    let served = world.start_withy("serve dashboard --listen 127.0.0.1:0 --log json");
    until("it listened", || served.stderr().ends_with('\n'));
    let address =
        string(&serde_json::from_str::<serde_json::Value>(&served.stderr()).unwrap()["address"]);
    let ask = format!("ui --at http://{address} --json");
    let ada = Browser::enter(&string(&world.withy(&ask).exits(0)["url"]));

    let task = world.proposal("b", json!({}), [write("b", ""), finish("Done.")]);
    world.model.learn(SUPERVISOR, [submit([task])]);
    assert_contains(ada.get("/").1, &format!("<option value=\"{first}\""));
    let (status, answer) = ada.post("/runs", &[("text", "Add b."), ("like", &first)]);
    assert_eq!(status, 201, "{answer}");
    act(&ada, "accept", &[("text", &string(&world.wait_for_run("paused")["plan"]))]);
    let run = world.wait_for_run("succeeded");
    assert_eq!([&run["owner"], &run["check"]], ["ada", "passed"]);
    assert_eq!(run.files(), ["README.md", "b"]);

    world.set_env("WITHY_TOKEN", team.token("bo --repository example.com/other"));
    let bo = Browser::enter(&string(&world.withy(&ask).exits(0)["url"]));
    assert_contains(bo.get("/").1, "No runs yet");
    assert_eq!(bo.get(&format!("/runs/{first}")).0, 404);
    assert_eq!(bo.post("/runs", &[("text", "Add c."), ("like", &first)]).0, 422);

    let mut pages = bo.watch("/");
    pages.next().unwrap();
    team.admin("token revoke bo").exits(0);
    assert_eq!(pages.next(), None);
    assert_eq!(bo.get("/").0, 401);
    world.withy(&ask).refuses(&["revoked"]);
    world.withy("ui --at http://dashboard.invalid").refuses(&["unencrypted"]);
    served.stop(Signal::TERM).exits(0);
}

#[test]
fn a_task_is_tried_again_with_a_hint_and_its_result_is_applied() {
    let world = World::new();
    let stuck = call("Finish", json!({"ok": false, "summary": "**Which** name?"}));
    world
        .run(plan([world.agent("a", [stuck, write("a", "x"), finish("Done.")])]).check("true"))
        .exits(1);
    let (_ui, link) = open(&world, "");
    let browser = Browser::enter(&link);
    let page = browser.get("/runs/last").1;
    assert_contains(&page, "<strong>Which</strong>");
    assert_lacks(&page, ">passed<");

    act(&browser, "retry", &[("task", "a"), ("text", "Call it a.")]);
    world.wait_for_run("succeeded");
    assert_contains(world.withy("logs last a"), "Call it a.");
    act(&browser, "apply", &[]);
    assert_eq!(world.repo.show("main", "a"), "x");
}

#[test]
fn a_plan_is_answered_in_words() {
    let world = World::new();
    let propose = |id| submit([world.proposal(id, json!({}), [finish("Done.")])]);
    world.model.learn(SUPERVISOR, [propose("first"), propose("second")]);
    world.withy_with(&["run", "Add notes", "--json"]).exits(3);
    let (_ui, link) = open(&world, "");

    act(&Browser::enter(&link), "replan", &[("text", "Use one task.")]);

    until("a new plan waited", || string(&world.withy("status --json")["plan"]).contains("second"));
    assert_contains(world.withy("logs last supervisor"), "Use one task.");
}
