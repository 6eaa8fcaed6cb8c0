"""Installs llama.cpp and the model, and serves it."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import CannotRunError, install
from harness.server import LOOPBACK, free_port, serving
from llama_cpp import gguf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Mirrors may have only a model's main branch, so its files are pinned by content.
FILES = {
    "config.json": "8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a",
    "model.safetensors": "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
    "tokenizer.json": "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
}


@contextmanager
def llama_server() -> Iterator[int]:
    """Yields the server's port."""
    programs = install.conda("llama.cpp", "llama.cpp=9222=cpu*")
    port = free_port()
    command: list[str | Path] = [
        programs / "llama-server",
        *("--model", install_model(programs), "--alias", MODEL, "--offline"),
        *("--host", LOOPBACK, "--port", str(port)),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("template.jinja")),
        # Threads spin while they wait for each other, so on a busy machine one is the fastest.
        *("--ctx-size", "4096", "--parallel", "1", "--threads", "1"),
    ]
    with serving(command, {}, port, "/health"):
        yield port


def install_model(programs: Path) -> Path:
    def fill(folder: Path) -> None:
        source = folder / "source"
        install.step(install.pip("hf") / "hf", "download", MODEL, *FILES, "--local-dir", source)
        for name, digest in FILES.items():
            if hashlib.sha256((source / name).read_bytes()).hexdigest() != digest:
                raise CannotRunError(f"{name} of {MODEL} is not the file that is pinned.")
        gguf.convert(source, source / "bf16.gguf")
        install.step(programs / "llama-quantize", source / "bf16.gguf", folder / "q8.gguf", "Q8_0")
        shutil.rmtree(source)

    return install.once("model", f"{FILES}{Path(gguf.__file__).read_text()}", fill) / "q8.gguf"
