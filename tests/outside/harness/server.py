"""Starts an outside server where only this machine can reach it, and ends it."""

import ctypes
import fcntl
import http.client
import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from harness import CannotRunError

LOOPBACK = "127.0.0.1"
READY_SECONDS = 300

CLONE_NEWNS = 0x20000
CLONE_NEWUSER = 0x10000000
CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
SIOCSIFADDR = 0x8916
IFF_UP = 1


@contextmanager
def serving(
    command: Sequence[str | Path], env: Mapping[str, str], port: int, health: str
) -> Iterator[None]:
    """Runs a server in a fresh home with only `env`, from the time that `health` answers 200."""
    with tempfile.TemporaryDirectory(prefix="withy-server-") as home:
        log = Path(home, "server.log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                command,
                cwd=home,
                env={"HOME": home, "TMPDIR": home, "PATH": os.defpath, "LANG": "C.UTF-8", **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        try:
            wait_for(lambda: process.poll() is not None or is_up(port, health), READY_SECONDS)
            if not is_up(port, health):
                tail = log.read_text(errors="replace")[-4000:]
                raise CannotRunError(f"{command[0]} did not become ready. Its log ends:\n{tail}")
            yield
        finally:
            end(process)


def end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def get(port: int, path: str) -> tuple[int, bytes]:
    """Unlike urllib, this never goes through a proxy."""
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=30)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read()


def is_up(port: int, health: str) -> bool:
    try:
        return get(port, health)[0] == 200
    except (OSError, http.client.HTTPException):
        return False


def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    return True


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def leave_network(alias: str | None = None) -> None:
    """Moves this process for good to a new network that has only loopback. Install things first.

    `alias` is one more address for loopback, for a server that must not look local.
    """
    unshare(CLONE_NEWNET, "network", (os.geteuid(), os.getegid()))
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        if alias:
            request = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(alias))
            fcntl.ioctl(handle, SIOCSIFADDR, request)


def leave_mounts() -> None:
    """Gives this process mounts of its own, for good. It is root there, as `mount` demands."""
    unshare(CLONE_NEWNS, "mount", (0, 0))
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)


def unshare(flag: int, kind: str, inside: tuple[int, int]) -> None:
    user, group = os.geteuid(), os.getegid()
    call = getattr(ctypes.CDLL(None, use_errno=True), "unshare", None)
    if call is None:
        raise CannotRunError(f"This group needs a {kind} namespace, which only Linux has.")
    if call(flag if user == 0 else flag | CLONE_NEWUSER) != 0:
        raise CannotRunError(
            f"Cannot make a {kind} namespace: {os.strerror(ctypes.get_errno())}. "
            "This group needs root with CAP_SYS_ADMIN, or unprivileged user namespaces."
        )
    if user != 0:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{inside[0]} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{inside[1]} {group} 1")
