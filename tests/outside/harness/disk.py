"""A small ext4 disk of a test's own, which can be filled or lose its power."""

import fcntl
import os
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import CannotRunError

BYTES = 1 << 30
EXT4_IOC_SHUTDOWN = 0x8004587D
EXT4_GOING_FLAGS_NOLOGFLUSH = 2


class Disk:
    def __init__(self, folder: Path) -> None:
        self.image = folder / "image"
        self.path = folder / "disk"

    def mount(self) -> None:
        subprocess.run(["mount", "-o", "loop", self.image, self.path], check=True)

    def sync(self) -> None:
        subprocess.run(["sync", "--file-system", self.path], check=True)

    def cut_power(self) -> None:
        """Drops every write that has not reached the disk. No process may be using it."""
        handle = os.open(self.path, os.O_RDONLY)
        fcntl.ioctl(handle, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        os.close(handle)
        subprocess.run(["umount", self.path], check=True)
        self.mount()


@contextmanager
def disk() -> Iterator[Disk]:
    if os.geteuid() != 0:
        raise CannotRunError("Only root can mount a disk's image.")
    with tempfile.TemporaryDirectory(prefix="withy-disk-") as folder:
        made = Disk(Path(folder))
        made.path.mkdir()
        made.image.touch()
        os.truncate(made.image, BYTES)
        subprocess.run(["mkfs.ext4", "-q", "-m", "0", made.image], check=True)
        made.mount()
        try:
            yield made
        finally:
            subprocess.run(["umount", "--lazy", made.path], check=True)


def fill(folder: Path) -> Path:
    """Takes all the room on a folder's disk, and gives the file that has it."""
    filler = folder / "filler"
    with filler.open("ab", buffering=0) as file:
        with suppress(OSError):
            room = os.statvfs(folder)
            os.posix_fallocate(file.fileno(), file.tell(), room.f_bavail * room.f_frsize)
        with suppress(OSError):
            while file.write(bytes(4096)):
                pass
    return filler
