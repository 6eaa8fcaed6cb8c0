"""Programs that lean on git find in a job what they find in a clone: tags, filters, its name."""

import json

from harness import install, programs
from harness.case import ProjectCase, command
from harness.project import withy_binary
from harness.server import leave_network

QUICK = True

VERSIONED = '[project]\nname = "app"\ndynamic = ["version"]\n[tool.setuptools_scm]\n'
ENCRYPTED = {".gitattributes": "*.secret filter=git-crypt diff=git-crypt\n", "a.secret": "first\n"}
KEY = "git-crypt/keys/default"


def setUpModule() -> None:
    withy_binary()
    programs.python()
    programs.node()
    install.debian("git-crypt")
    leave_network()


class Clone(ProjectCase):
    def test_setuptools_scm_finds_the_version_in_the_tag(self) -> None:
        self.prepare({"pyproject.toml": VERSIONED}, programs.python())
        self.made.git("tag", "--annotate", "--message", "Release", "v3.4.0")
        result = self.lands(command("python -m setuptools_scm > version"))
        self.assertEqual(self.landed(result, "version"), "3.4.0\n")

    def test_setuptools_scm_counts_from_the_tag_in_the_check(self) -> None:
        self.prepare({"pyproject.toml": VERSIONED}, programs.python())
        self.made.git("tag", "v3.4.0")
        self.made.commit("Go on", {"later": ""})
        check = "version=$(python -m setuptools_scm); echo $version; [[ $version = 3.4.1.dev* ]]"
        self.assertEqual(self.lands(command("touch new"), check=check)["check"], "passed")

    def test_npm_names_a_nameless_package_after_the_checkout(self) -> None:
        self.prepare({"package.json": "{}"}, programs.node())
        self.made.repo = self.made.repo.rename(self.made.home / "storefront")
        result = self.lands(command("npm install --offline --no-update-notifier"))
        self.assertEqual(json.loads(self.landed(result, "package-lock.json"))["name"], "storefront")


class GitCrypt(ProjectCase):
    def setUp(self) -> None:
        self.prepare({"README": ""})
        self.made.call("git-crypt", "init")
        self.made.commit("Add a secret", ENCRYPTED)

    def test_a_job_has_plain_text_and_what_lands_is_encrypted(self) -> None:
        work = command("echo second >> a.secret && echo third > b.secret")
        result = self.lands(work, check="grep -x first a.secret && grep -x third b.secret")
        self.made.json("apply")
        for file, text in {"a.secret": "first\nsecond\n", "b.secret": "third\n"}.items():
            blob = f"{result['head']}:{file}"
            self.made.call("sh", "-c", f"git cat-file blob {blob} > ../stored")
            self.assertTrue((self.made.home / "stored").read_bytes().startswith(b"\0GITCRYPT\0"))
            self.assertEqual(self.made.git("cat-file", "--filters", blob), text)
            self.assertEqual((self.made.repo / file).read_text(), text)

    def test_a_jobs_own_git_neither_sees_a_false_change_nor_garbles_a_secret(self) -> None:
        script = """
            touch a.secret
            before=$(cat a.secret) status=$(git status --short)
            git stash --quiet && git reset --quiet --hard
            test "$(cat a.secret)" = "$before"
            echo "status:$status" > seen
            """
        result = self.lands(command(script))
        self.assertEqual(self.landed(result, "seen"), "status:\n")

    def test_a_jobs_commands_cannot_read_the_key(self) -> None:
        own = self.made.repo / ".git"
        self.assertTrue((own / KEY).is_file())
        script = f"""
            touch readable
            for folder in {own} "$(git rev-parse --git-dir)" "$(git rev-parse --git-common-dir)"; do
                if cat "$folder/{KEY}" > /dev/null; then echo "$folder" >> readable; fi
            done
            if git-crypt export-key - > /dev/null; then echo exported >> readable; fi
            """
        self.assertEqual(self.landed(self.lands(command(script)), "readable"), "")


class Nbstripout(ProjectCase):
    def test_notebooks_land_stripped_by_the_filter_in_the_checkouts_environment(self) -> None:
        self.assert_strips()

    def test_notebooks_land_stripped_when_the_attributes_are_committed(self) -> None:
        self.assert_strips("--attributes", ".gitattributes")

    def assert_strips(self, *flags: str) -> None:
        self.prepare({".gitignore": ".venv\n"})
        python = programs.make_environment(self.made, self.made.repo / ".venv")
        self.made.call(python, "-m", "nbstripout", "--install", *flags)
        self.made.commit("Add a notebook", {"old.ipynb": notebook("print(1)")})
        result = self.lands(command(f"echo '{notebook('print(2)')}' | tee old.ipynb > new.ipynb"))
        for file in ("old.ipynb", "new.ipynb"):
            [cell] = json.loads(self.landed(result, file))["cells"]
            self.assertEqual((cell["source"], cell["outputs"]), (["print(2)"], []))


def notebook(source: str) -> str:
    output = {"output_type": "stream", "name": "stdout", "text": ["a result"]}
    cell = {"cell_type": "code", "metadata": {}, "execution_count": 1, "outputs": [output]}
    cells = [{**cell, "source": [source]}]
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells})
