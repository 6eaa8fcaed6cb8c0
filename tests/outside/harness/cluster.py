"""A real Kubernetes control plane on loopback, with RBAC, and with no node."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import CannotRunError
from harness.install import conda
from harness.server import LOOPBACK, end, wait_for

API = f"https://{LOOPBACK}:6443"
ADMIN_TOKEN = "test-administrator"


def programs() -> Path:
    return conda(
        "kubernetes", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"
    )


class Cluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.programs = programs()
        self.admin = self.config("admin", ADMIN_TOKEN)

    def config(self, name: str, token: str) -> Path:
        """Writes a kubeconfig."""
        cluster = {"server": API, "certificate-authority": str(self.folder / "apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.json"
        path.write_text(json.dumps(config))
        return path

    def kubectl(self, *arguments: str, text: str | None = None) -> str:
        command = [str(self.programs / "kubectl"), f"--kubeconfig={self.admin}", *arguments]
        env = {"HOME": str(self.folder)}
        done = subprocess.run(
            command, env=env, input=text, capture_output=True, text=True, timeout=120
        )
        if done.returncode != 0:
            error = subprocess.CalledProcessError(done.returncode, arguments, done.stdout)
            error.add_note(done.stderr)
            raise error
        return done.stdout

    def is_ready(self) -> bool:
        try:
            return self.kubectl("get", "--raw=/readyz") == "ok"
        except subprocess.CalledProcessError:
            return False


@contextmanager
def cluster() -> Iterator[Cluster]:
    """Its ports are the usual ones, so leave the network first."""
    with tempfile.TemporaryDirectory(prefix="withy-cluster-") as folder, ExitStack() as servers:
        made = Cluster(Path(folder))
        log = servers.enter_context((made.folder / "log").open("wb"))

        def start(line: str) -> None:
            program, *flags = line.split()
            command = [str(made.programs / program), *flags]
            servers.callback(
                end, subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log)
            )

        (made.folder / "tokens.csv").write_text(f"{ADMIN_TOKEN},admin,1,system:masters\n")
        subprocess.run(
            ["openssl", "genrsa", "-out", "sa.key", "2048"],
            cwd=folder,
            capture_output=True,
            check=True,
        )
        start("etcd --data-dir=etcd")
        start(
            f"""kube-apiserver --etcd-servers=http://{LOOPBACK}:2379 --cert-dir=.
            --bind-address={LOOPBACK} --advertise-address={LOOPBACK}
            --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --authorization-mode=RBAC --token-auth-file=tokens.csv --service-account-issuer=test
            --service-account-key-file=sa.key --service-account-signing-key-file=sa.key"""
        )
        if not wait_for(made.is_ready, 120):
            tail = (made.folder / "log").read_text(errors="replace")[-4000:]
            raise CannotRunError(f"The API server did not become ready. The log ends:\n{tail}")
        alone = f"--kubeconfig={made.admin} --leader-elect=false --secure-port=0"
        start(f"kube-scheduler {alone}")
        controllers = "job,garbagecollector,ttl-after-finished,serviceaccount"
        start(f"kube-controller-manager {alone} --controllers={controllers}")
        yield made
