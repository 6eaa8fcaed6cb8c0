"""Plays a kubelet: it runs the command of each Pod on its node here, and reports how that went."""

import base64
import json
import subprocess
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

NODE = "stand-in"
# No registry has an image with this in its name.
MISSING = "missing"


class Kubelet(threading.Thread):
    """`kubectl` takes its arguments, and gives the output. `env` is what the image would set."""

    def __init__(self, kubectl: Callable[..., str], env: Mapping[str, str]) -> None:
        super().__init__()
        self.kubectl = kubectl
        self.env = env
        self.stopping = threading.Event()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.folder = tempfile.TemporaryDirectory(prefix="withy-pods-")

    def run(self) -> None:
        while not self.stopping.wait(0.2):
            for pod in json.loads(self.kubectl("get", "pods", "--output=json"))["items"]:
                # A Pod can go, and its Secret can be yet to come.
                with suppress(subprocess.CalledProcessError):
                    if pod["spec"].get("nodeName") == NODE:
                        self.tend(pod)

    def stop(self) -> None:
        self.stopping.set()
        self.join()
        for process in self.processes.values():
            process.kill()
            process.wait()
        self.folder.cleanup()

    def tend(self, pod: Any) -> None:
        name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]
        process, phase = self.processes.get(name), pod["status"]["phase"]
        is_deleted = "deletionTimestamp" in pod["metadata"]
        if process and process.poll() is None:
            if is_deleted:
                process.terminate()
        elif is_deleted:
            self.kubectl("delete", "pod", name, "--force", "--wait=false")
        elif MISSING in container["image"]:
            message = f'Back-off pulling image "{container["image"]}"'
            waiting = {"reason": "ImagePullBackOff", "message": message}
            self.report(name, container, "Pending", {"waiting": waiting})
        elif process is None:
            self.processes[name] = self.start_container(name, container)
            self.report(name, container, "Running", {"running": {}})
        elif phase == "Running":
            code = process.returncode if process.returncode >= 0 else 128 - process.returncode
            end = {"exitCode": code, "reason": "Error" if code else "Completed"}
            state = {"running": None, "terminated": end}
            self.report(name, container, "Failed" if code else "Succeeded", state)

    def start_container(self, name: str, container: Any) -> "subprocess.Popen[bytes]":
        env = {it["name"]: it.get("value") or self.secret(it) for it in container["env"]}
        home = tempfile.mkdtemp(prefix=name, dir=self.folder.name)
        return subprocess.Popen(
            container["command"] + container.get("args", []),
            cwd=home,
            env={**self.env, "HOME": home, "WITHY_HOME": f"{home}/state", **env},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def secret(self, variable: Any) -> str:
        source = variable["valueFrom"]["secretKeyRef"]
        secret = json.loads(self.kubectl("get", "secret", source["name"], "--output=json"))
        return base64.b64decode(secret["data"][source["key"]]).decode()

    def report(self, name: str, container: Any, phase: str, state: Any) -> None:
        status = {
            "name": container["name"],
            "image": container["image"],
            "imageID": "",
            "ready": phase == "Running",
            "restartCount": 0,
            "state": state,
        }
        patch = json.dumps({"status": {"phase": phase, "containerStatuses": [status]}})
        self.kubectl("patch", "pod", name, "--subresource=status", "--type=merge", "--patch", patch)
