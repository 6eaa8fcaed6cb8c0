"""Builds the real Dockerfile on stand-ins for its base images, so that nothing is pulled."""

import os
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness import HERE, ROOT, CannotRunError, gitea
from harness.install import conda, once, step
from harness.project import withy_binary

DEBIAN = "withy-test/debian"
RUST = "withy-test/rust"
RUNTIME = "withy-test/runtime"
WITHY = "withy-test/withy"
WORKER = "withy-test/worker"
STAND_INS = "withy-test/stand-ins"

APT = "RUN apt-get update && apt-get install --yes --no-install-recommends"
FULL_BUILD_SECONDS = 60 * 60


def build_all() -> None:
    if shutil.which("docker") is None or shutil.which("debootstrap") is None:
        raise CannotRunError("This group needs root, a Docker engine and debootstrap.")
    import_debian()
    if os.environ.get("WITHY_FULL_BUILD"):
        build_rust()
    else:
        build_rust_that_copies()
    build(RUNTIME, f"FROM {DEBIAN}\nCOPY roots.pem /etc/\nENV PIP_CERT=/etc/roots.pem", roots())
    docker_build(WITHY, ROOT, BUILD_IMAGE=RUST, RUNTIME_IMAGE=RUNTIME)
    docker_build(WORKER, ROOT / "deploy/toolchain", WITHY_IMAGE=WITHY)
    jaeger = conda("jaeger", "jaeger-all-in-one=1.31.0") / "jaeger-all-in-one"
    lines = f"""FROM {DEBIAN}
        {APT} git python3 wget
        COPY jaeger-all-in-one gitea /usr/local/bin/
        COPY stand_ins /stand_ins
        USER 10001
        ENTRYPOINT ["python3", "/stand_ins/jaeger.py"]"""
    programs = {"jaeger-all-in-one": jaeger, "gitea": gitea.programs() / "gitea"}
    build(STAND_INS, lines, {**programs, "stand_ins": HERE / "stand_ins"})


def roots() -> dict[str, Path]:
    """The authorities that this machine trusts when it fetches packages."""
    file = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    return {"roots.pem": Path(file)}


def import_debian() -> None:
    def fill(folder: Path) -> None:
        step("debootstrap", "--variant=minbase", "bookworm", folder / "root")
        step("tar", "-C", folder / "root", "--exclude=*.deb", "-cf", folder / "root.tar", ".")
        shutil.rmtree(folder / "root")

    if subprocess.run(["docker", "image", "inspect", DEBIAN], capture_output=True).returncode:
        step("docker", "import", once("debian", "bookworm", fill) / "root.tar", DEBIAN)


def build_rust() -> None:
    """It has this machine's toolchain."""
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    lines = f"""FROM {DEBIAN}
        {APT} gcc libc6-dev
        COPY rust /usr/local
        COPY roots.pem /etc/
        ENV CARGO_HTTP_CAINFO=/etc/roots.pem"""
    toolchain = {f"rust/{part}": Path(sysroot, part) for part in ("bin", "lib")}
    build(RUST, lines, toolchain | roots())


def build_rust_that_copies() -> None:
    """Its cargo only puts the binary under test where a build would."""
    lines = f"""FROM {DEBIAN}
        COPY withy /prebuilt
        RUN echo 'install -D /prebuilt target/release/withy' > /bin/cargo && chmod +x /bin/cargo"""
    build(RUST, lines, {"withy": withy_binary()})


def build(tag: str, dockerfile: str, files: Mapping[str, Path]) -> None:
    with tempfile.TemporaryDirectory(prefix="withy-image-") as folder:
        Path(folder, "Dockerfile").write_text(dockerfile)
        for name, source in files.items():
            (shutil.copytree if source.is_dir() else shutil.copy)(source, Path(folder, name))
        docker_build(tag, Path(folder))


def docker_build(tag: str, context: Path, **arguments: str) -> None:
    print(f"building {tag}", flush=True)
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()]
    command = ("docker", "build", "--network=host", "--tag", tag, *flags)
    step(*command, context, seconds=FULL_BUILD_SECONDS)
