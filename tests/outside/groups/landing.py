"""All that a task wrote lands or is sent back, under a subject that commitizen accepts."""

import os
import pwd
import shutil
from contextlib import ExitStack
from typing import Any

from harness import CannotRunError, programs
from harness.account import Account, OwnedProject
from harness.case import ProjectCase, Result, command
from harness.project import withy_binary
from harness.server import leave_network
from stand_ins.scripted_model import Call, Model, Step, scripted_model

QUICK = True

PROMPT = "Write the export."
HOOK = '#!/bin/sh\nexec cz check --commit-msg-file "$1"\n'
SUBJECTS = ["feat(notes): keep notes in folders", "fix(search): ignore the case of a query"]
CLOSE_A_FOLDER = "touch open && mkdir vault && echo kept > vault/inside && chmod 000 vault"


def setUpModule() -> None:
    withy_binary()
    programs.python()
    leave_network()


def finish(**more: Any) -> Call:
    return Call("Finish", {"ok": True, "summary": "Done.", **more})


class AgentCase(ProjectCase):
    model: Model

    def agent_lands(self, *steps: Step) -> Result:
        self.model = self.enterContext(scripted_model({PROMPT: steps}))
        self.made.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy-key"}
        return self.lands({"id": "work", "prompt": PROMPT}, limits={"max_turns": 8})

    def requests(self) -> list[str]:
        return [request.body for request in self.model.requests[PROMPT]]


class Commitizen(AgentCase):
    def setUp(self) -> None:
        self.prepare({"README": ""}, programs.python())
        hook = self.made.repo / ".git/hooks/commit-msg"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(HOOK)
        hook.chmod(0o755)
        self.made.git("commit", "--amend", "--message", "chore: start")
        for subject in SUBJECTS:
            self.made.git("commit", "--allow-empty", "--message", subject)

    def test_an_agent_is_shown_the_recent_subjects(self) -> None:
        self.agent_lands(Call("Bash", {"command": "touch export"}), finish())
        missing = [subject for subject in SUBJECTS if subject not in self.requests()[0]]
        self.assertEqual(missing, [])

    def test_a_subject_in_the_style_of_the_log_is_fast_forwarded(self) -> None:
        subject = "feat(export): write notes as CSV"
        self.agent_lands(Call("Bash", {"command": "touch export"}), finish(subject=subject))
        self.assertEqual(self.made.json("apply")["method"], "fast_forward")
        self.assertEqual(self.subjects()[:2], [subject, SUBJECTS[-1]])

    def test_a_command_gets_a_conventional_subject(self) -> None:
        result = self.lands(command("touch export"))
        self.assertEqual(self.made.json("apply")["method"], "fast_forward")
        self.assertRegex(self.subjects()[0], r"^chore\(work\): \S")
        self.made.call("cz", "check", "--rev-range", f"{result['base']}..HEAD")

    def test_a_subject_that_the_hook_refuses_is_applied_only_with_another_message(self) -> None:
        write = Call("Bash", {"command": "touch export"})
        result = self.agent_lands(write, finish(subject="Added some things"))
        refused = self.made.attempt(self.made.withy, "apply")
        self.assertEqual(refused.returncode, 1, refused.stdout + refused.stderr)
        self.assertIn("--message", refused.stderr)
        self.assertEqual(self.made.git("rev-parse", "HEAD").strip(), result["base"])
        self.assertEqual(self.made.git("status", "--short"), "")

        self.made.json("apply", "--squash", "--message", "feat: x")
        self.assertEqual(self.subjects()[:2], ["feat: x", SUBJECTS[-1]])
        self.assertEqual(self.made.git("diff", "--name-only", result["base"], "HEAD"), "export\n")

    def subjects(self) -> list[str]:
        return self.made.git("log", "--format=%s").splitlines()


class ClosedFolder(AgentCase):
    def setUp(self) -> None:
        # No mode closes a folder to root.
        nobody = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if nobody and shutil.which("setpriv") is None:
            raise CannotRunError("setpriv is not on PATH. Install it.")
        account = Account(self.enterContext(ExitStack()), nobody)
        self.made = OwnedProject(account, account.make_home({"repo/README": ""}))
        self.addCleanup(self.made.wait_until_idle)
        self.made.init()
        self.made.commit("Start")

    def test_a_command_that_closes_a_folder_fails_by_its_name(self) -> None:
        result = self.play(command(CLOSE_A_FOLDER))
        self.assert_ended(result, "check_failed")
        self.assertIn("vault", result["tasks"][0]["reason"])
        self.assertEqual(self.changed(result), [])

    def test_an_agent_that_closes_a_folder_is_sent_back_to_open_it(self) -> None:
        close, reopen = (
            Call("Bash", {"command": it}) for it in (CLOSE_A_FOLDER, "chmod 755 vault")
        )
        result = self.agent_lands(close, finish(), reopen, finish())
        self.assertEqual(self.changed(result), ["open", "vault/inside"])
        self.assertEqual(self.landed(result, "vault/inside"), "kept\n")
        self.assertEqual(["Repair" in it for it in self.requests()], [False, False, True, True])
