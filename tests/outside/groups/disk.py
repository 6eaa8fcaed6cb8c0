"""A run pauses on a disk that is really full, and ends well once there is room."""

import unittest

from harness.disk import fill
from harness.project import Project, project, withy_binary
from harness.server import leave_mounts, wait_for

QUICK = True

FINISH = '[[a]]\ncalls = [{ tool = "Finish", ok = true, summary = "Done." }]\n'
AGENT = 'model = "script/replies.toml"\n[[task]]\nid = "a"\nprompt = "Work."\n'


def bash(command: str) -> str:
    return f"[[a]]\ncalls = [{{ tool = 'Bash', command = '{command}' }}]\n"


class FullDisk(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        withy_binary()
        leave_mounts()

    def on_small_disk(self, files: dict[str, str]) -> Project:
        made = self.enterContext(project(withy_binary(), files))
        made.state.mkdir()
        made.call("mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", made.state)
        self.addCleanup(made.call, "umount", "--lazy", made.state)
        self.addCleanup(made.wait_until_idle)
        return made

    def assert_pauses_then_lands(self, made: Project, *files: str) -> None:
        paused = made.attempt(made.withy, "run", "plan.toml")
        self.assertEqual(paused.returncode, 3, paused.stderr)
        self.assertIn("the disk is full", paused.stderr + paused.stdout)
        made.call("mount", "-o", "remount,size=512m", made.state)
        result = made.json("resume")
        self.assertEqual([task["attempts"] for task in result["tasks"]], [1])
        self.assertEqual(result["tasks"][0]["files"], list(files))

    def test_a_check_that_tidies_up_after_itself_blames_nobody(self) -> None:
        check = "head -c 40000000 /dev/zero > big; done=$?; rm big; exit $done"
        plan = f"check = 'test ! -e a || {{ {check}; }}'\n{AGENT}"
        made = self.on_small_disk({"plan.toml": plan, "replies.toml": bash("touch a") + FINISH})
        self.assert_pauses_then_lands(made, "a")

    def test_an_agent_that_fills_the_disk_takes_no_more_turns_until_there_is_room(self) -> None:
        replies = bash("head -c 40000000 /dev/zero > big") + bash("echo kept > a") + FINISH
        files = {"plan.toml": AGENT, "replies.toml": replies, ".gitignore": "big\n"}
        made = self.on_small_disk(files)
        self.assert_pauses_then_lands(made, "a")
        self.assertEqual(made.git("show", f"{made.json('status')['branch']}:a"), "kept\n")

    def test_gc_and_resume_work_after_the_journal_found_no_room(self) -> None:
        replies = "".join(bash(f"sleep 0.3; echo {step} > {step}") for step in range(8)) + FINISH
        made = self.on_small_disk({"plan.toml": AGENT, "replies.toml": replies})
        made.json("run", "plan.toml", "--detach")
        self.assertTrue(wait_for(lambda: any(made.state.glob("worktrees/*/*/tree/*/1")), 30))
        filler = fill(made.state)
        self.assertIn(made.attempt(made.withy, "attach").returncode, (2, 3))
        made.wait_until_idle()
        fill(made.state)
        made.json("gc")
        filler.unlink()
        self.assertEqual(made.json("resume")["status"], "succeeded")
