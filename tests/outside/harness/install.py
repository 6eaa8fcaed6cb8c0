"""Installs outside programs once, at pinned versions. It knows nothing of any one program."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from harness import HERE, ROOT, CannotRunError

STEP_SECONDS = 20 * 60


def conda(name: str, *packages: str) -> Path:
    """Installs conda-forge packages, and returns the folder of their programs."""

    def fill(folder: Path) -> None:
        micromamba = shutil.which("micromamba")
        if micromamba is None:
            raise CannotRunError(
                f"{name} is installed with micromamba, which is not on PATH. Install micromamba."
            )
        channel = ("--override-channels", "--channel", "conda-forge")
        step(micromamba, "create", "--yes", "--quiet", "--prefix", folder, *channel, *packages)

    return once(name, " ".join(packages), fill) / "bin"


def pip(name: str) -> Path:
    """Installs exactly what pins/NAME.txt lists, and returns the folder of its programs."""
    pins = HERE / "pins" / f"{name}.txt"

    def fill(folder: Path) -> None:
        step(sys.executable, "-m", "venv", folder)
        # Compiling every module costs more than importing the few that are used.
        step(folder / "bin/pip", "install", "--no-deps", "--no-compile", "--requirement", pins)

    return once(name, sys.version + pins.read_text(), fill) / "bin"


def debian(name: str) -> Path:
    """Returns the program on PATH. Root gets one that is missing from Debian."""
    if shutil.which(name) is None:
        apt_get(name, "fonts-dejavu-core")
    found = shutil.which(name)
    if found is None:
        raise CannotRunError(f"{name} is not on PATH. Install it.")
    return Path(found)


def debian_data(package: str, path: Path) -> Path:
    """Returns `path`, which that package holds. Root gets one that is missing."""
    if not path.exists():
        apt_get(package)
    if not path.exists():
        raise CannotRunError(f"{path} is missing. Install Debian's {package}.")
    return path


def apt_get(package: str, *more: str) -> None:
    if os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"installing {package}", flush=True)
        step("apt-get", "update")
        step("apt-get", "install", "--yes", "--no-install-recommends", package, *more)


def once(name: str, recipe: str, fill: Callable[[Path], None]) -> Path:
    """Returns a folder that `fill` has made, making it afresh if `recipe` has changed.

    Environments hold their own absolute path, so they cannot be made aside and renamed. A stamp
    is written last instead, and a folder without it is thrown away.
    """
    folder = programs_folder() / name
    stamp = folder / ".installed"
    digest = hashlib.sha256(f"{folder}\n{recipe}".encode()).hexdigest()
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == digest):
            print(f"installing {name} in {folder}", flush=True)
            stamp.unlink(missing_ok=True)
            if folder.exists():
                shutil.rmtree(folder)
            fill(folder)
            stamp.write_text(digest)
    return folder


def step(*command: str | Path, seconds: int = STEP_SECONDS) -> None:
    """Runs one step of an install. It keeps the environment, which may name proxies and mirrors."""
    shown = " ".join(map(str, command))
    try:
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=seconds,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        raise CannotRunError(f"`{shown}` failed:\n{error.stdout[-4000:]}") from None
    except subprocess.TimeoutExpired:
        raise CannotRunError(f"`{shown}` took more than {seconds} s.") from None


def programs_folder() -> Path:
    folder = Path(os.environ.get("WITHY_OUTSIDE_DIR") or ROOT / "target/outside").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder
