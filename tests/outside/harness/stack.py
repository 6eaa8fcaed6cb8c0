"""The real docker-compose.yml, up on this machine's Docker engine under a name of its own."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import HERE, ROOT, images
from harness.install import conda
from harness.server import LOOPBACK, free_port, wait_for

KEY = "sk-dummy-for-the-gateway-alone"
WORKERS = 3
FORGES = """[forges.ours]
kind = "gitea"
url = "http://gitea:3000"
token_env = "FORGE_TOKEN"
repositories = ["owner/app"]
"""


def programs() -> Path:
    return conda("compose", "docker-compose=5.5.1", "grpcurl=1.9.3")


def docker(*arguments: str) -> str:
    return subprocess.check_output(["docker", *arguments], text=True, stderr=subprocess.STDOUT)


def inspect(container: str) -> Any:
    return json.loads(docker("inspect", container))[0]


class Stack:
    def __init__(self, folder: Path) -> None:
        self.name = f"withy-test-{os.getpid()}"
        self.port, self.tls_port, self.jaeger_port = free_port(), free_port(), free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.dashboard = f"{LOOPBACK}:{free_port()}"
        self.certificate = folder / "cert.pem"
        self.gitea_port = free_port()
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "WITHY_IMAGE": images.WITHY,
            "WITHY_WORKER_IMAGE": images.WORKER,
            "JAEGER_IMAGE": images.STAND_INS,
            "WITHY_PUBLISH": f"{LOOPBACK}:{self.port}",
            "WITHY_PUBLISH_TLS": f"{LOOPBACK}:{self.tls_port}",
            "WITHY_PUBLISH_DASHBOARD": self.dashboard,
            "WITHY_TLS_FOLDER": str(folder),
            "WITHY_PUBLISH_WEBHOOKS": f"{LOOPBACK}:{free_port()}",
            "WITHY_PUBLISH_METRICS": f"{LOOPBACK}:{free_port()}",
            "GITEA_PUBLISH": f"{LOOPBACK}:{self.gitea_port}",
            "JAEGER_PUBLISH": f"{LOOPBACK}:{self.jaeger_port}",
            "JAEGER_URL": f"http://{LOOPBACK}:{self.jaeger_port}",
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": "http://model:8080",
        }

    def compose(self, *arguments: str) -> str:
        files = [
            ROOT / "docker-compose.yml",
            ROOT / "deploy/compose.tls.yml",
            HERE / "stand_ins/compose.yml",
        ]
        # With no file of variables, the developer's own keys in .env stay out.
        flags = [
            f"--project-name={self.name}",
            "--env-file=/dev/null",
            *(f"--file={file}" for file in files),
        ]
        done = subprocess.run(
            [programs() / "docker-compose", *flags, *arguments],
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        if done.returncode != 0:
            raise AssertionError(
                f"compose {' '.join(arguments)} failed:\n{done.stderr}{done.stdout}"
            )
        return done.stdout

    def withy(self, *arguments: str) -> str:
        """Runs withy as the operator does."""
        return self.compose("exec", "-T", "coordinator", "withy", *arguments)

    def containers(self, service: str) -> list[str]:
        return self.compose("ps", "--all", "--quiet", service).split()

    def wait_until_healthy(self) -> None:
        services = ("coordinator", "gateway", "worker", "dashboard", "forge", "jaeger")
        containers = [container for service in services for container in self.containers(service)]

        def are_healthy() -> bool:
            return all(inspect(it)["State"]["Health"]["Status"] == "healthy" for it in containers)

        if not wait_for(are_healthy, 120):
            raise AssertionError(self.compose("ps", "--all") + self.compose("logs", "--tail=20"))


@contextmanager
def stack() -> Iterator[Stack]:
    images.build_all()
    with tempfile.TemporaryDirectory(prefix="withy-stack-") as folder:
        made = Stack(Path(folder))
        Path(folder, "config.toml").write_text(FORGES)
        make_certificate(Path(folder))
        try:
            made.compose("up", "--detach", "--no-build", f"--scale=worker={WORKERS}")
            made.wait_until_healthy()
            yield made
        finally:
            made.compose("down", "--volumes", "--timeout=20")


def make_certificate(folder: Path) -> None:
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=withy -keyout key.pem -out cert.pem"
    extensions = [f"subjectAltName=IP:{LOOPBACK}", "basicConstraints=CA:FALSE"]
    flags = [word for extension in extensions for word in ("-addext", extension)]
    subprocess.run(
        ["openssl", *request.split(), *flags], cwd=folder, capture_output=True, check=True
    )
    for path in (folder, *folder.iterdir()):
        os.chown(path, 10001, 10001)
