"""The manifests and the launcher work against a real control plane, with a stand-in kubelet."""

import base64
import functools
import json
import os
import shutil
import subprocess
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from http.server import ThreadingHTTPServer
from pathlib import Path
from typing import Any

from harness import ROOT
from harness.cluster import Cluster, cluster, programs
from harness.project import Project, project, withy_binary
from harness.server import LOOPBACK, end, leave_network, wait_for
from stand_ins.kubelet import MISSING, NODE, Kubelet
from stand_ins.model import PORT, STEPS, Model

QUICK = False

MANIFESTS = ROOT / "deploy/kubernetes"
WORKERS = "--namespace=withy-workers"
SERVER = f"http://{LOOPBACK}:7420"
WORKER_WAIT_SECONDS = 12


class Kubernetes(unittest.TestCase):
    cluster: Cluster
    kubelet: Kubelet
    folder: Path
    env: dict[str, str]

    @classmethod
    def setUpClass(cls) -> None:
        withy = withy_binary()
        programs()
        leave_network()
        cls.cluster = cls.enterClassContext(cluster())
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory(prefix="withy-")))
        cls.env = {"PATH": f"{withy.parent}:{os.environ['PATH']}", "HOME": str(cls.folder)}
        # A warning, as of Pod Security's, fails this.
        cls.cluster.kubectl("apply", "--kustomize", str(MANIFESTS), "--warnings-as-errors")
        cls.add_template("", {"nodeName": NODE})
        cls.kubelet = Kubelet(functools.partial(cls.cluster.kubectl, WORKERS), cls.env)
        cls.kubelet.start()
        cls.addClassCleanup(cls.kubelet.stop)
        model = cls.enterClassContext(ThreadingHTTPServer((LOOPBACK, PORT), Model))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        cls.addClassCleanup(model.shutdown)

        account = cls.cluster.kubectl("create", "token", "coordinator", "--namespace=withy")
        cls.serve(
            f"coordinator --listen={LOOPBACK}:7420 --gateway-url=http://{LOOPBACK}:7421"
            f" --config={MANIFESTS}"
            f" --kubernetes=withy-workers --worker-wait={WORKER_WAIT_SECONDS}s",
            KUBECONFIG=str(cls.cluster.config("coordinator", account.strip())),
        )
        wait_for((cls.folder / "state/coordinator.sock").exists, 30)
        cls.serve(
            "gateway",
            WITHY_SERVER=SERVER,
            WITHY_TOKEN_FILE=str(cls.folder / "state/tokens/gateway/token"),
            ANTHROPIC_BASE_URL=f"http://{LOOPBACK}:{PORT}",
        )

    def test_the_cache_component_gives_the_pods_a_volume_that_is_accepted(self) -> None:
        copy = Path(shutil.copytree(MANIFESTS, self.folder / "with-cache"))
        with (copy / "kustomization.yaml").open("a") as kustomization:
            kustomization.write("components: [cache]\n")
        flags = ("--dry-run=server", "--warnings-as-errors", "--output=yaml")
        made = self.cluster.kubectl("apply", "--kustomize", str(copy), *flags)
        self.assertIn("claimName: withy-cache", made)

    @classmethod
    def serve(cls, line: str, **env: str) -> None:
        env |= {**cls.env, "WITHY_HOME": str(cls.folder / "state")}
        command = ["withy", "serve", *line.split()]
        cls.addClassCleanup(end, subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL))

    @classmethod
    def add_template(cls, suffix: str, pod: dict[str, Any], **container: Any) -> None:
        """Copies the manifests' template, with an address that needs no cluster DNS."""
        template = cls.get("podtemplate", "withy-worker")
        template["metadata"] = {"name": f"withy-worker{suffix}"}
        spec = template["template"]["spec"]
        spec |= pod
        spec["containers"][0] |= container | {"env": [{"name": "WITHY_SERVER", "value": SERVER}]}
        cls.cluster.kubectl(
            WORKERS, "replace", "--force", "--filename=-", text=json.dumps(template)
        )

    @classmethod
    def get(cls, *words: str) -> Any:
        return json.loads(cls.cluster.kubectl(WORKERS, "get", *words, "--output=json"))

    def client(self, plan: str) -> Project:
        made = self.enterContext(project(withy_binary(), {"plan.toml": plan}))
        token = str(self.folder / "state/tokens/admin/token")
        made.env |= {"WITHY_SERVER": SERVER, "WITHY_TOKEN_FILE": token}
        return made

    def jobs_of(self, run: str) -> list[Any]:
        return list(self.get("jobs", f"--selector=withy/run={run}")["items"])

    def paused(self, label: str) -> Any:
        made = self.client(f"worker = '{label}'\n[[task]]\nid = 'a'\nrun = 'touch a'")
        with self.assertRaisesRegex(AssertionError, "exited 3"):
            made.run_plan({})
        result = made.json("status")
        self.assertTrue(wait_for(lambda: not self.jobs_of(result["run"]), 30))
        return result

    def test_each_lease_gets_a_bounded_job_whose_token_is_in_a_secret(self) -> None:
        tasks = "".join(f"[[task]]\nid = '{it}'\nprompt = 'You are <{it}>.'\n" for it in "ab")
        result = self.client(f"check = 'true'\n{tasks}").run_plan({})

        self.assertEqual([len(task["files"]) for task in result["tasks"]], [STEPS, STEPS])
        run = result["run"]
        self.assertTrue(
            wait_for(lambda: all(job["status"].get("succeeded") for job in self.jobs_of(run)), 30)
        )
        job = self.get("job", f"withy-{run}-1-1")
        spec, secret = job["spec"], self.get("secret", f"withy-{run}-1-1")
        self.assertEqual(
            (spec["backoffLimit"], spec["template"]["spec"]["restartPolicy"]), (0, "Never")
        )
        self.assertGreater(min(spec["activeDeadlineSeconds"], spec["ttlSecondsAfterFinished"]), 0)
        self.assertEqual(
            spec["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"], "4Gi"
        )
        ticket = base64.b64decode(secret["data"]["ticket"]).decode()
        self.assertNotIn(ticket, json.dumps(job))
        used = subprocess.run(
            ["withy", "serve", "health", f"--server={SERVER}"],
            env={**self.env, "WITHY_TOKEN": ticket},
            capture_output=True,
            text=True,
        )
        self.assertIn("the token is unknown", used.stderr)

        self.cluster.kubectl(
            WORKERS,
            "patch",
            "job",
            job["metadata"]["name"],
            '--patch={"spec":{"ttlSecondsAfterFinished":0}}',
        )
        self.assertTrue(
            wait_for(lambda: secret["metadata"]["uid"] not in json.dumps(self.get("secrets")), 60)
        )

    def test_a_pod_that_is_evicted_hands_its_job_to_one_of_the_next_epoch(self) -> None:
        made = self.client("[[task]]\nid = 'a'\nprompt = 'You are <a>. Go slowly.'")
        calls = Model.calls
        with ThreadPoolExecutor() as threads:
            running = threads.submit(made.run_plan, {})
            self.assertTrue(wait_for(lambda: Model.calls > calls + 1, 60))
            run = made.json("status")["run"]
            self.cluster.kubectl(
                WORKERS, "delete", "pods", f"--selector=withy/run={run}", "--wait=false"
            )
            self.assertEqual(len(running.result()["tasks"][0]["files"]), STEPS)
        self.assertEqual(
            [job["metadata"]["name"] for job in self.jobs_of(run)], [f"withy-{run}-1-2"]
        )

    def test_a_job_that_is_there_already_is_used_and_not_made_twice(self) -> None:
        self.add_template("-twice", {"nodeName": NODE}, image=MISSING)
        made = self.client("worker = 'twice'\n[[task]]\nid = 'a'\nrun = 'touch a'")
        run = made.json("run", "plan.toml", "--detach")["run"]
        self.assertTrue(wait_for(lambda: bool(self.jobs_of(run)), 30))
        # The next lease's Job, as if the answer to making it had been lost.
        text = json.dumps(self.jobs_of(run)[0]["spec"]["template"]["spec"]).replace(
            f"{run}-1-1", f"{run}-1-2"
        )
        made.json("pause")
        pod = {"spec": json.loads(text.replace(MISSING, "withy"))}
        job = {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": f"withy-{run}-1-2"},
            "spec": {"template": pod},
        }
        self.cluster.kubectl(WORKERS, "create", "--filename=-", text=json.dumps(job))
        # The template's image is still missing, so only that Job can do the work.
        self.assertEqual(made.json("resume")["status"], "succeeded")

    def test_a_pod_that_cannot_be_scheduled_is_reported_with_the_schedulers_reason(self) -> None:
        self.add_template("-gpu", {"nodeName": None})
        result = self.paused("gpu")
        self.assertIn("can't be scheduled: Unschedulable: no nodes available", result["reason"])
        self.assertIn("can't be scheduled", json.dumps(result["warnings"]))

    def test_an_image_that_cannot_be_pulled_is_reported(self) -> None:
        self.add_template("-typo", {"nodeName": NODE}, image=MISSING)
        self.assertIn("can't pull its image: ImagePullBackOff", self.paused("typo")["reason"])

    def test_a_label_with_no_template_is_reported(self) -> None:
        self.assertIn("no PodTemplate `withy-worker-cobol`", self.paused("cobol")["reason"])

    def test_the_coordinator_can_read_no_secret_and_make_nothing_beside_the_keys(self) -> None:
        account = "--as=system:serviceaccount:withy:coordinator"
        self.cluster.kubectl("auth", "can-i", account, WORKERS, "create", "jobs")
        for words in (
            "get secrets -n withy-workers",
            "get secrets -n withy",
            "create jobs -n withy",
            "create pods -n withy-workers",
        ):
            with self.assertRaises(subprocess.CalledProcessError) as refusal:
                self.cluster.kubectl("auth", "can-i", account, *words.split())
            self.assertEqual(refusal.exception.output, "no\n")
