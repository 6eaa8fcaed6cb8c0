"""docker-compose.yml comes up on a real engine, lands runs through faults, and fills Jaeger."""

import json
import re
import subprocess
import unittest
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib import request

from harness.gitea import Gitea, until
from harness.project import Project, project, withy_binary
from harness.server import LOOPBACK, get, is_up, wait_for
from harness.stack import KEY, WORKERS, Stack, docker, inspect, programs, stack
from harness.ticket import from_label_to_merge
from stand_ins.model import PORT, STEPS

QUICK = False

AGENTS = ["api", "web", "docs"]
PLAN = 'check = "test -e plan.toml"\n' + "".join(
    f'[[task]]\nid = "{agent}"\nprompt = "You are <{agent}>. Go slowly."\n' for agent in AGENTS
)
PROBE = """
try() { if (eval "$2") >/dev/null 2>&1; then echo "$1: yes"; else echo "$1: no"; fi >> found; }
python3 -m http.server --bind 127.0.0.1 $WITHY_PORT >/dev/null 2>&1 &
for try in $(seq 100); do (: </dev/tcp/127.0.0.1/$WITHY_PORT) 2>/dev/null && break; sleep 0.1; done
try "own server" ": </dev/tcp/127.0.0.1/$WITHY_PORT"
try "temporary folder" 'touch $TMPDIR/file'
try "root" 'test $(id -u) = 0'
try "worker's token" "cat /run/withy/tokens/worker/token"
try "worker's environment" "grep -q WITHY_TOKEN /proc/[0-9]*/environ"
try "worker's state" "ls /var/lib/withy/worktrees"
try "worker's home" "touch /home/withy/file"
try "signal to the worker" "kill -0 1"
try "coordinator" "timeout 2 bash -c ': </dev/tcp/COORDINATOR/7420'"
"""


class Compose(unittest.TestCase):
    stack: Stack
    token: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.stack = cls.enterClassContext(stack())
        cls.token = cls.stack.withy("token", "create", "ada").strip()

    def setUp(self) -> None:
        self.stack.wait_until_healthy()

    def client(self, plan: str) -> Project:
        made = self.enterContext(project(withy_binary(), {"plan.toml": plan}))
        made.env |= {"WITHY_SERVER": self.stack.url, "WITHY_TOKEN": self.token}
        return made

    def land(self, fault: Callable[[str], object]) -> Any:
        """Runs three agents, gives `fault` a busy worker, and checks the result."""
        made, workers = self.client(PLAN), self.stack.containers("worker")
        before = [tasks_begun(worker) for worker in workers]
        with ThreadPoolExecutor() as threads:
            running = threads.submit(made.run_plan, {})
            are_busy = wait_for(
                lambda: all(tasks_begun(it) > n for it, n in zip(workers, before, strict=True)), 60
            )
            self.assertTrue(are_busy, "each worker should have had a task")
            fault(workers[0])
            result = running.result()
        files = {f"{agent}.{step}" for agent in AGENTS for step in range(STEPS)}
        self.assertEqual(
            set(made.git("ls-tree", "--name-only", result["branch"]).split()), {"plan.toml", *files}
        )
        self.assertEqual(
            made.git("rev-list", "--count", f"main..{result['branch']}"), f"{len(AGENTS)}\n"
        )
        return result

    def test_a_run_lands_over_three_workers(self) -> None:
        self.assertEqual(len(self.stack.containers("worker")), WORKERS)
        self.assertEqual(self.land(lambda _: None)["check"], "passed")

    def test_a_run_lands_when_a_worker_is_killed(self) -> None:
        result = self.land(lambda worker: docker("kill", worker))
        docker("start", *self.stack.containers("worker"))
        self.assertIn("worker_lost", json.dumps(self.spans(result["trace_id"])))

    def test_a_run_lands_when_a_worker_is_cut_off_and_returns(self) -> None:
        def cut_off(worker: str) -> None:
            network = f"{self.stack.name}_inside"
            docker("network", "disconnect", network, worker)
            coordinator = self.stack.containers("coordinator")[0]
            self.assertTrue(
                wait_for(lambda: "sent no heartbeat" in docker("logs", coordinator), 60)
            )
            docker("network", "connect", network, worker)

        self.land(cut_off)
        # Only a pool that has it back can give each of the three a task.
        worker = self.stack.containers("worker")[0]
        self.assertTrue(
            wait_for(
                lambda: (
                    docker("logs", worker).count("a job began")
                    == docker("logs", worker).count("a job ended")
                ),
                120,
            )
        )
        self.land(lambda _: None)

    def test_a_run_lands_when_the_coordinator_is_restarted(self) -> None:
        self.land(lambda _: docker("restart", "--time=60", *self.stack.containers("coordinator")))

    def test_a_label_leads_to_a_merge_though_the_forge_service_is_killed_at_each_step(self) -> None:
        until("Gitea", lambda: is_up(self.stack.gitea_port, "/api/healthz"))
        gitea = Gitea(f"http://{LOOPBACK}:{self.stack.gitea_port}")
        files = {".withy/config.toml": 'check = "test -e .withy"\n'}
        hosted = gitea.host(self.enterContext(project(withy_binary(), files)), "app")
        token = self.stack.env["FORGE_TOKEN"] = gitea.token("withy")
        self.stack.compose("up", "--detach", "--no-build", "--no-deps", "forge")
        [forge] = self.stack.containers("forge")

        from_label_to_merge(self, hosted, lambda: (docker("kill", forge), docker("start", forge)))

        self.assertNotIn(token, self.stack.compose("logs"))
        for service in ("coordinator", "gateway", "worker", "dashboard"):
            self.assertNotIn(token, json.dumps(inspect(self.stack.containers(service)[0])))

    def test_the_demo_needs_no_key_and_its_trace_reads_well_in_jaeger(self) -> None:
        printed = self.stack.withy("demo")
        link = re.findall(rf"http://{LOOPBACK}:{self.stack.jaeger_port}/trace/\w+", printed)[0]
        spans = self.spans(link.rpartition("/")[2])

        ids = {span["spanID"] for span in spans}
        roots = [
            span for span in spans if not any(it["spanID"] in ids for it in span["references"])
        ]
        self.assertEqual([root["operationName"] for root in roots], ["invoke_workflow"])
        agents = {
            span["operationName"]: span
            for span in reversed(spans)
            if span["operationName"].startswith("invoke_agent")
        }
        del agents["invoke_agent supervisor"]
        self.assertEqual(
            set(agents), {f"invoke_agent {task}" for task in ("backend", "frontend", "tests")}
        )
        self.assertLess(
            max(it["startTime"] for it in agents.values()),
            min(it["startTime"] + it["duration"] for it in agents.values()),
        )
        red = {
            span["operationName"]
            for span in spans
            if any(tag["key"] == "error" for tag in span["tags"])
        }
        self.assertIn("check", red)

    def test_the_sandbox_holds_under_dockers_defaults_and_localhost_works(self) -> None:
        probe = PROBE.replace("COORDINATOR", self.address("coordinator", "inside"))
        made = self.client(f"worker = 'python'\n[[task]]\nid = 'probe'\nrun = {json.dumps(probe)}")
        result = made.run_plan({})
        found = made.git("show", f"{result['branch']}:found").splitlines()
        self.assertEqual(
            [line for line in found if line.endswith("yes")],
            ["own server: yes", "temporary folder: yes"],
        )
        self.assertEqual(len(found), 9)

    def test_the_dashboard_shows_a_run_to_whoever_has_a_link(self) -> None:
        made = self.client('[[task]]\nid = "a"\nrun = "touch a"\n')
        run = made.run_plan({})
        link = made.json("ui", "--at", f"http://{self.stack.dashboard}")["url"]
        browser = request.build_opener(request.ProxyHandler({}), request.HTTPCookieProcessor())
        self.assertIn(run["run"], browser.open(link).read().decode())
        page = browser.open(f"http://{self.stack.dashboard}/runs/{run['run']}").read().decode()
        self.assertIn(run["trace_url"], page)

    def test_only_the_gateway_has_a_key_and_only_it_and_the_forge_a_road_out(self) -> None:
        knock = f": </dev/tcp/{self.address('model', 'outside')}/{PORT}"
        for service in ("coordinator", "gateway", "worker", "dashboard", "forge", "jaeger"):
            container = self.stack.containers(service)[0]
            knocked = subprocess.run(
                ["docker", "exec", container, "timeout", "3", "bash", "-c", knock],
                capture_output=True,
            )
            facts = inspect(container)
            self.assertEqual(
                (knocked.returncode == 0, KEY in json.dumps(facts)),
                (service in ("gateway", "forge"), service == "gateway"),
                service,
            )
            self.assertNotEqual(docker("exec", container, "id", "-u").strip(), "0")
            self.assertFalse(facts["HostConfig"]["Privileged"])
            self.assertNotIn("docker.sock", json.dumps(facts["Mounts"]))
            self.assertGreater(facts["HostConfig"]["Memory"], 0)

    def test_a_client_on_another_machine_uses_tls(self) -> None:
        made = self.client("[[task]]\nid = 'a'\nrun = 'touch a'")
        tls = {
            "WITHY_SERVER": f"https://{LOOPBACK}:{self.stack.tls_port}",
            "WITHY_SERVER_CA": str(self.stack.certificate),
        }
        self.assertEqual(made.run_plan(tls)["tasks"][0]["files"], ["a"])

    def test_grpcurl_lists_and_calls_the_api_and_each_call_needs_its_token(self) -> None:
        def grpcurl(flag: str, token: str, *words: str) -> str:
            command = [
                str(programs() / "grpcurl"),
                "-plaintext",
                flag,
                f"authorization: Bearer {token}",
            ]
            done = subprocess.run(
                [*command, f"{LOOPBACK}:{self.stack.port}", *words], capture_output=True, text=True
            )
            return done.stdout + done.stderr

        services = [name for name in grpcurl("-H", self.token, "list").split() if "withy" in name]
        self.assertEqual(
            services,
            [f"withy.v1.{name}" for name in ("Access", "Coordinator", "Gate", "Jobs", "People")],
        )
        self.assertEqual(
            json.loads(grpcurl("-H", self.token, "withy.v1.Coordinator.GetVersion"))["server"][
                "token"
            ],
            "ada",
        )
        self.assertIn("Unauthenticated", grpcurl("-H", "wrong", "list"))
        for service in services:
            for method in grpcurl("-H", self.token, "list", service).split():
                # The token goes with the look-up of the method alone.
                self.assertIn("Unauthenticated", grpcurl("-reflect-header", self.token, method))
                if service != "withy.v1.Coordinator":
                    self.assertIn("PermissionDenied", grpcurl("-H", self.token, method))

    def address(self, service: str, network: str) -> str:
        networks = inspect(self.stack.containers(service)[0])["NetworkSettings"]["Networks"]
        return str(networks[f"{self.stack.name}_{network}"]["IPAddress"])

    def spans(self, trace: str) -> list[Any]:
        """A trace's spans as Jaeger has them, earliest first, once the root has come."""
        path = f"/api/traces/{trace}"
        self.assertTrue(
            wait_for(lambda: b"invoke_workflow" in get(self.stack.jaeger_port, path)[1], 30)
        )
        spans = json.loads(get(self.stack.jaeger_port, path)[1])["data"][0]["spans"]
        return sorted(spans, key=lambda span: span["startTime"])


def tasks_begun(worker: str) -> int:
    return sum(
        "a job began" in line and '"task"' in line for line in docker("logs", worker).splitlines()
    )
