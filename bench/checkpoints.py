"""What it costs to save a large checkpoint of which a tenth has changed, and to get it back."""

import argparse
import hashlib
import random
import sys
import time
from pathlib import Path
from typing import Any

from bench.abuse import start_lab
from bench.processes import wait_until
from bench.table import Row, at_most, report

MEGABYTE = 2**20
MEGABYTES = 1024
CHANGED_PIECES = 102  # Each is a megabyte long, at a random place.


def write_versions(folder: Path) -> float:
    """The second version also has a longer header, which moves all the rest. Returns the seconds to hash one."""
    chance = random.Random(1)
    content = bytearray().join(chance.randbytes(MEGABYTE) for _ in range(MEGABYTES))
    (folder / "1").write_bytes(content)
    for piece in chance.sample(range(MEGABYTES), CHANGED_PIECES):
        content[piece * MEGABYTE : (piece + 1) * MEGABYTE] = chance.randbytes(MEGABYTE)
    (folder / "2").write_bytes(b"header" + content)
    began = time.monotonic()
    hashlib.sha256(content)
    return time.monotonic() - began


def seconds_until_saved(lab: Any, run: str, version: int, size: int) -> float:
    lab.touch(f"save-{version}")
    began = time.monotonic()
    wait_until(lambda: bool(lab.show(run)["jobs"][0]["saved_bytes"] == size), "a snapshot", 300, 0.05)
    return time.monotonic() - began


def seconds_until_restarted(lab: Any, attempt: int) -> float:
    lab.touch(f"end-{attempt}")
    began = time.monotonic()
    wait_until((lab.work / f"started-{attempt + 1}").exists, "the next attempt", 300, 0.01)
    return time.monotonic() - began


def large_checkpoint(binaries: Path) -> tuple[list[str], list[Row]]:
    with start_lab(binaries) as lab:
        hashing = write_versions(lab.work)
        host = lab.add_node("one")
        script = f"""
            wait_for() {{ until [ -e {lab.work}/$1 ]; do sleep 0.01; done; }}
            touch {lab.work}/started-$INSPAN_ATTEMPT
            [ -d ckpt ] || for each in 1 2; do mkdir -p ckpt; wait_for save-$each; mv {lab.work}/$each ckpt/w; done
            wait_for end-$INSPAN_ATTEMPT
            exit 75"""
        fields = {"checkpoint": {"path": "ckpt", "every": "1s"}, "retry": {"on_events": ["timeout"]}}
        run = lab.submit(script, caller={"environment": lab.env}, **fields)
        lab.until(run, "running")
        first = seconds_until_saved(lab, run, 1, MEGABYTES * MEGABYTE)
        before = host.bytes_sent()
        second = seconds_until_saved(lab, run, 2, MEGABYTES * MEGABYTE + len("header"))
        sent = (host.bytes_sent() - before) / (MEGABYTES * MEGABYTE)
        same_node = seconds_until_restarted(lab, 1)
        lab.add_node("two")
        lab.cli("node", "drain", "one")
        other_node = seconds_until_restarted(lab, 2)
    return ["inspan"], [
        Row("A 1GB checkpoint of which a tenth changed: part sent", "%", [100 * sent], at_most(20, "%")),
        Row("The same: until it is saved", "s", [second]),
        Row("A new 1GB checkpoint: until it is saved", "s", [first]),
        Row("From exit 75 until the next attempt runs with it, on the same node", "s", [same_node]),
        Row("The same on another node", "s", [other_node]),
        Row("For scale, hashing 1GB once", "s", [hashing]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m bench.checkpoints", description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    sys.exit(report([large_checkpoint(parser.parse_args().binaries.resolve())]))
