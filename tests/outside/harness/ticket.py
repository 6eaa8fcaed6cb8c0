"""A ticket's whole way through `withy serve forge`, with the model of stand_ins/model.py."""

import unittest
from collections.abc import Callable

from harness.gitea import Hosted, until


def from_label_to_merge(
    case: unittest.TestCase, hosted: Hosted, fault: Callable[[], object]
) -> None:
    """`fault` is called before, in and after each step."""
    label = hosted.api("POST", "labels", name="withy", color="#00aa00")["id"]
    issue = hosted.api(
        "POST", "issues", title="Add a feature", body="A slow-ticket: make-feature."
    )["number"]
    hosted.api("POST", f"issues/{issue}/comments", by="stranger", body="@withy make-zombie")
    hosted.api("POST", f"issues/{issue}/labels", labels=[label])
    fault()
    hosted.wait_for_comment(issue, "is working on")
    fault()
    [pull] = until("a pull request", lambda: hosted.api("GET", "pulls"))
    fault()
    number, branch = pull["number"], pull["head"]["ref"]
    hosted.wait_for_comment(issue, f"is in #{number}")
    case.assertIn(f"Closes #{issue}", pull["body"])

    def round_ends(count: int) -> None:
        fault()
        hosted.wait_for_comment(number, f"Round {count} of")
        fault()

    theirs = hosted.push(branch, {"theirs": "x"})
    line = {"path": "feature.0", "new_position": 1, "body": "Please make-mended."}
    hosted.api(
        "POST", f"pulls/{number}/reviews", event="REQUEST_CHANGES", body="Nearly.", comments=[line]
    )
    round_ends(1)

    hosted.made.git("fetch", "origin")
    head = hosted.made.git("rev-parse", f"origin/{branch}").strip()
    hosted.api("POST", f"statuses/{head}", state="failure", context="lint", description="make-tidy")
    round_ends(2)

    base = hosted.push("main", {"feature.0": "another\n"})
    round_ends(3)

    files = hosted.files(branch)
    case.assertLessEqual({"feature.5", "theirs", "mended.5", "tidy.5"}, files)
    case.assertNotIn("zombie.0", files)
    for commit in (theirs, head, base):
        hosted.made.git("merge-base", "--is-ancestor", commit, f"origin/{branch}")
    until("a merge", lambda: hosted.api("GET", f"pulls/{number}")["mergeable"])
    hosted.api("POST", f"pulls/{number}/merge", Do="merge")
    until("the issue's end", lambda: hosted.api("GET", f"issues/{issue}")["state"] == "closed")
    counts = [len(hosted.comments(it)) for it in (issue, number)]
    case.assertEqual(counts, [2, 3], hosted.comments(number))
    case.assertEqual(len(hosted.api("GET", "pulls?state=all")), 1)
