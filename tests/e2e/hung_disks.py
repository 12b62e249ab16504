"""A small disk of one host of a lab, which a test can make hang."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from machine import DEADLINE, needs_program


@contextlib.contextmanager
def frozen(lab, host, folder: Path):
    """It also thaws if the test is killed, since its input then ends."""
    script = f"fsfreeze -f {folder} && echo frozen && read -r _; fsfreeze -u {folder}"
    freezer = lab.spawn(["sh", "-c", script], host=host, stdin=subprocess.PIPE)
    try:
        assert freezer.stdout.readline() == "frozen\n"
        yield
    finally:
        freezer.communicate("\n", DEADLINE)


def mount_freezable_disk(lab, host, folder: Path, size: str = "32M") -> None:
    """Only this host has it, and it goes with the host."""
    for program in ("fsfreeze", "mkfs.ext4"):
        needs_program(program)
    if not os.access("/dev/loop-control", os.W_OK):
        pytest.skip("needs loop devices")
    image = lab.root / f"{host.name}.img"
    host.sh(f"truncate -s {size} {image}; mkfs.ext4 -q {image}; mkdir -p {folder}; mount -o loop {image} {folder}")
