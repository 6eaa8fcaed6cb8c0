"""A team's server as processes of this machine, with the model of stand_ins/model.py."""

import subprocess
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from harness.project import Project, write
from harness.server import LOOPBACK, end, free_port, wait_for
from stand_ins.model import Model


@contextmanager
def model() -> Iterator[dict[str, str]]:
    """Gives the variables that lead to it."""
    with ThreadingHTTPServer((LOOPBACK, 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://{LOOPBACK}:{server.server_port}"
            yield {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "sk-dummy-for-this-test"}
        finally:
            server.shutdown()


class Team:
    def __init__(self, made: Project) -> None:
        self.made, self.folder = made, made.home / "server"
        self.address, self.metrics = (f"{LOOPBACK}:{free_port()}" for _ in range(2))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def as_role(self, role: str) -> dict[str, str]:
        token = self.folder / "tokens" / role / "token"
        return {"WITHY_SERVER": f"http://{self.address}", "WITHY_TOKEN_FILE": str(token)}

    def serve(self, service: str, flags: str, env: Mapping[str, str]) -> None:
        """Kills the service first if it is running."""
        if old := self.processes.pop(service, None):
            old.kill()
            old.wait()
        with (self.folder / f"{service}.log").open("ab") as log:
            self.processes[service] = subprocess.Popen(
                [self.made.withy, "serve", service, *flags.split()],
                cwd=self.folder,
                env={
                    **self.made.env,
                    "HOME": str(self.folder),
                    "WITHY_HOME": str(self.folder / service),
                    **env,
                },
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def holders(self, text: str) -> list[str]:
        """The server's files and logs that have `text`."""
        files = [it for it in self.folder.rglob("*") if it.is_file()]
        return [str(it) for it in files if text.encode() in it.read_bytes()]

    def stop(self) -> None:
        while self.processes:
            end(self.processes.popitem()[1])


@contextmanager
def team(made: Project, config: str) -> Iterator[Team]:
    """A coordinator, a gateway and a worker."""
    server, gateway = Team(made), f"{LOOPBACK}:{free_port()}"
    write(server.folder, {"config/config.toml": f'model = "anthropic/scripted"\n{config}'})
    for role in ("forge", "dashboard"):
        (server.folder / "tokens" / role).mkdir(parents=True)
    with model() as keys:
        try:
            flags = f"--listen={server.address} --gateway-url=http://{gateway} --config=config"
            flags += f" --first-tokens={server.folder}/tokens --metrics={server.metrics}"
            server.serve("coordinator", flags, {})
            admin = server.as_role("admin")
            wait_for(
                lambda: made.attempt(made.withy, "serve", "health", env=admin).returncode == 0, 30
            )
            server.serve(
                "gateway", f"--listen={gateway} --config=config", keys | server.as_role("gateway")
            )
            server.serve("worker", "", server.as_role("worker"))
            yield server
        except AssertionError as error:
            for log in server.folder.glob("forge.log"):
                error.add_note(log.read_text()[-4000:])
            raise
        finally:
            server.stop()
