"""The dashboard works in Chromium."""

import json
import re
import signal
from typing import Any

from harness import ROOT
from harness.chromium import ChromiumCase
from harness.project import toml
from harness.server import wait_for

QUICK = True

DEMO = ROOT / "examples/demo"
MARKUP = "<img src=x onerror=alert(1)><b id=planted>"

Call = dict[str, Any]


def script(**tasks: list[Call]) -> str:
    steps = [(task, call) for task, calls in tasks.items() for call in calls]
    return "".join(f"[[{task}]]\ncalls = [{toml(call)}]\n" for task, call in steps)


def plan(*tasks: str, keys: str = "") -> str:
    listed = "".join(f'[[task]]\nid = "{task}"\nprompt = "Do it."\n' for task in tasks)
    return f'model = "script/script.toml"\n{keys}\n{listed}'


def bash(command: str) -> Call:
    return {"tool": "Bash", "command": command}


def using(tool: str, **fields: Any) -> Call:
    return {"tool": "UseTool", "name": tool, "input": fields}


def finish(summary: str, **more: Any) -> Call:
    return {"tool": "Finish", "ok": True, "summary": summary, **more}


ASKS = 'permissions.ask = ["Bash(touch *)"]'


class Browser(ChromiumCase):
    def open(self, *flags: str) -> None:
        """Starts the dashboard, and follows its link."""
        self.ui = self.enterContext(self.made.running("ui", "--json", *flags))
        assert self.ui.stdout
        link = json.loads(self.ui.stdout.readline())["url"]
        self.origin = link.split("/enter/")[0]
        self.visit(link)
        self.expect("html").to_have_attribute("data-link", "live")

    def begin(self) -> str:
        run: str = self.made.json("run", "plan.toml", "--detach", "--wait-for-approvals")["run"]
        self.addCleanup(self.made.json, "kill", run)
        return run

    def test_the_demo_is_started_and_followed_live_to_its_end(self) -> None:
        files = [file for file in DEMO.rglob("*") if file.is_file()]
        self.prepare({str(file.relative_to(DEMO)): file.read_text() for file in files})
        self.open(
            "--model",
            "script/.withy/replies.toml",
            "--trust",
            "--trace-url",
            "http://localhost:16686/trace/",
        )
        self.look("empty")
        self.page.get_by_label("Start from a goal").fill("Let users export their notes as CSV")
        self.page.keyboard.press("Enter")
        self.expect(".plan li").to_have_count(3)
        self.look("plan")
        self.page.evaluate("window.isSamePage = true")
        self.press("Accept the plan")

        self.expect("#train").to_contain_text("held")
        self.expect("article.ask").to_contain_text("ids are unique")
        self.press("Deny")
        self.expect(".heading .pill").to_have_text("succeeded")
        self.assertTrue(self.page.evaluate("window.isSamePage"))
        self.expect(".graph a.good").to_have_count(3)
        self.expect("#checks rect.bad").not_to_have_count(0)
        self.page.reload()
        self.expect("main").to_contain_text("3 new tests, failing without the change")
        self.look("run")
        self.page.get_by_role("link", name="Changes").click()
        self.expect("#diff").to_contain_text("api/serve.sh")
        self.look("changes")
        self.page.goto(f"{self.origin}/runs/last/tasks/tests?tab=check")
        self.expect("#check").to_contain_text("not ok")
        self.look("check")
        self.page.get_by_role("link", name="Brief").click()
        self.page.wait_for_url(re.compile("tab=brief"))
        self.look("brief")

    def test_a_request_is_approved_by_keyboard_and_an_agent_is_steered(self) -> None:
        todos = [
            {"content": "Read the routes", "status": "completed"},
            {"content": "Add the export", "status": "in_progress"},
            {"content": "Run the tests", "status": "pending"},
        ]
        steps = script(
            api=[
                using("TodoWrite", todos=todos),
                bash("ls; exit 2"),
                bash("touch made"),
                finish("Done."),
            ],
            web=[using("AskUser", question="Commas or semicolons?"), finish("Done.")],
            ops=[bash("touch never"), finish("Done.")],
        )
        keys = f'goal = "Export the notes"\nlimits.max_tokens = 500_000\n{ASKS}'
        self.prepare({"plan.toml": plan("api", "web", "ops", keys=keys), "script.toml": steps})
        self.open()
        run = self.begin()
        self.expect(".top .count").to_have_text("3")
        self.look("runs")
        self.page.get_by_role("link", name="Inbox").click()
        self.look("inbox")
        self.page.get_by_label("Your answer").fill("Commas.")
        self.press("Answer")
        self.page.locator(".matter", has_text="touch never").get_by_label("Why not").fill(
            "Not today."
        )
        self.page.keyboard.press("Enter")
        self.expect(".top .count").to_have_text("1")

        self.page.goto(f"{self.origin}/runs/{run}/tasks/api")
        self.expect("#todos").to_contain_text("Add the export")
        self.page.locator("summary", has_text="ls; exit 2").click()
        self.look("task")
        self.page.get_by_label("A message to the agent").fill("Use tabs.")
        # When the page changes, it must keep what is typed and what is open.
        self.begin()
        self.expect(".top .count").to_have_text("4")
        self.page.keyboard.press("Enter")
        self.expect("#toast").to_contain_text("Sent")
        self.page.get_by_label("A message to the agent").fill("Too late.")
        self.page.get_by_label("For the rest of the run").focus()
        for key in ["Tab", "Tab", "Enter"]:
            self.page.keyboard.press(key)

        self.expect(".heading .pill").to_have_text("merged")
        self.expect("#entries .user").to_contain_text("Use tabs.")
        self.expect("#steer textarea").to_have_value("Too late.")
        self.expect("#entries details[open]").to_have_count(1)
        self.assertEqual(
            [it["files"] for it in self.made.json("attach", run)["tasks"]], [["made"], [], []]
        )
        self.assertIn("Commas.", self.made.call(self.made.withy, "logs", run, "web"))
        self.assertIn("Not today.", self.made.call(self.made.withy, "logs", run, "ops"))

    def test_the_page_reconnects_after_the_coordinator_restarts_and_the_run_goes_on(self) -> None:
        steps = script(a=[bash("touch one"), bash("echo > two"), finish("Done.")])
        self.prepare({"plan.toml": plan("a", keys=ASKS), "script.toml": steps})
        coordinator = self.enterContext(self.made.running("serve", "coordinator"))
        self.assertTrue(wait_for((self.made.state / "coordinator.sock").exists, 30))
        self.open()
        self.page.goto(f"{self.origin}/runs/{self.begin()}")
        self.expect(".heading .pill").to_have_text("needs you")

        # While the home is out of its reach, the dashboard can't start another.
        self.ui.send_signal(signal.SIGSTOP)
        coordinator.kill()
        coordinator.wait()
        aside = self.made.state.rename(self.made.state.with_name("aside"))
        self.made.state.touch()
        self.ui.send_signal(signal.SIGCONT)
        self.expect("#trouble").to_contain_text("coordinator")
        self.look("disconnected")
        self.made.state.unlink()
        aside.rename(self.made.state)

        self.expect("#trouble").to_be_hidden()
        self.expect(".heading .pill").to_have_text("paused")
        self.look("paused")
        self.press("Resume")
        self.expect(".heading .pill").to_have_text("succeeded")

    def test_markup_in_a_summary_a_file_name_and_a_diff_is_plain_text(self) -> None:
        write = {"tool": "Write", "file_path": MARKUP, "content": f"</td></table>{MARKUP}\n"}
        steps = script(a=[write, finish(MARKUP, files=[MARKUP, "<i>other"])])
        self.prepare({"plan.toml": plan("a", keys=f'goal = "{MARKUP}"'), "script.toml": steps})
        self.open()
        self.page.goto(f"{self.origin}/runs/{self.begin()}/tasks/a?tab=changes")

        for _ in ["as it changes", "as it loads"]:
            for place in ["blockquote", "#evidence .files", ".file summary", ".patch", ".crumbs"]:
                self.expect(place).to_contain_text(MARKUP)
            self.expect("#planted, main img, main i").to_have_count(0)
            self.page.reload()
        self.look("markup")

    def test_a_note_is_shown_pinned_and_forgotten(self) -> None:
        steps = script(
            a=[{"tool": "Remember", "note": f"Tests need a database. {MARKUP}"}, finish("Done.")]
        )
        self.prepare({"plan.toml": plan("a"), "script.toml": steps})
        self.made.run_plan({})
        self.open()
        self.page.get_by_role("link", name="Memory").click()
        self.page.get_by_label("A note to pin").fill("Use pnpm.")
        self.press("Pin it")
        self.expect("#notes .pill").to_have_text(["pinned", "note"])
        self.expect("#notes").to_contain_text(MARKUP)
        self.look("memory")
        self.page.locator("li", has_text="database").get_by_role("button", name="Forget").click()
        self.expect("#notes .pill").to_have_text(["pinned"])

    def test_a_thousand_tasks_and_ten_thousand_entries_make_small_pages(self) -> None:
        later = "".join(
            f'[[task]]\nid = "t{it}"\nrun = "true"\nafter = ["a"]\n' for it in range(999)
        )
        stuck = {**finish("Stuck."), "ok": False}
        self.prepare(
            {"plan.toml": plan("a") + later, "script.toml": script(a=[bash("echo hello"), stuck])}
        )
        self.open()
        run = self.begin()
        self.expect(".matter").to_contain_text("No task landed")
        transcript = self.made.state / f"runs/{run}/transcripts/a.jsonl"
        brief, *turns = transcript.read_text().splitlines(keepends=True)
        transcript.write_text(brief + "".join(turns[:2]) * 5000)

        self.page.goto(f"{self.origin}/runs/{run}")
        self.expect(".stages a").to_have_count(1000)
        self.expect("#timeline li[id]").to_have_count(50)
        self.look("large")
        self.page.locator("#task-a a").click()
        self.expect("#transcript .paging").to_contain_text(re.compile("9902.10001 of 10001"))
        self.assertLess(self.page.locator("*").count(), 1000)
        self.look("long")
        self.page.get_by_role("link", name="First").click()
        self.expect("#entry-0-0").to_contain_text("Brief")
        self.page.get_by_role("link", name="Inbox").click()
        self.press("Dismiss")
        self.expect("main").to_contain_text("Nothing needs you")
        self.look("clear")
        self.page.context.clear_cookies()
        self.page.reload()
        self.expect("h1").to_have_text("Sign in to withy")
        self.look("sign-in")

    def test_tries_are_compared_and_a_diff_is_read_side_by_side_with_more_context(self) -> None:
        lines = "".join(f"def f{it}():\n    return {it}  # A number.\n" for it in range(30))
        steps = script(
            a=[bash("sed -i 's/return 15/return \"15\"/' src/app/f.py"), finish("Done.")]
        )
        files = {"plan.toml": plan("a", keys='check = "true"'), "script.toml": steps}
        self.prepare(files | {"src/app/f.py": lines})
        run = self.made.json("run", "plan.toml", "--best-of=2")["run"]
        self.open()
        self.page.goto(f"{self.origin}/runs/{run}")
        self.expect("#tries tr").to_have_count(3)
        self.look("tries")

        self.page.locator("#tries").get_by_role("link", name="Changes").last.click()
        self.expect(".tree").to_have_text("src/app/f.py")
        self.expect(".file summary").to_contain_text("by a")
        self.page.get_by_role("link", name="Side by side").click()
        self.expect(".split tr:has(.add):has(.del) .s-keyword").to_have_text(["return"] * 2)
        self.expect(".patch").not_to_contain_text("f10")
        self.page.get_by_role("link", name="More").click()
        self.expect(".split").to_contain_text("f10")
        self.look("split")
