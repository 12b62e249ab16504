#!/usr/bin/env python3
"""A `command` backend whose machines are agents on this machine, with made-up sizes.

docs/operators/backends.md explains it.
"""

import contextlib
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

NO_CAPACITY = 75
MACHINES = Path(os.environ.get("INSPAN_HOME") or tempfile.gettempdir(), f"inspan-example-machines-{os.getuid()}")


def agent_of(folder: Path) -> int | None:
    """Its process id, if that still is the agent of this folder."""
    with contextlib.suppress(OSError, ValueError):
        pid = int((folder / "pid").read_text())
        if bytes(folder) in Path(f"/proc/{pid}/cmdline").read_bytes():
            return pid
    return None


def jobs_of(folder: Path) -> list[int]:
    """The supervisors of that machine's jobs, and all their descendants."""
    found, parents = [], {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parents[int(process.name)] = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if b"/inspan-supervisor\0" + bytes(folder) + b"/" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid and child not in found]
    return found


def create(request: dict[str, Any]) -> int:
    with (Path(__file__).parent / "catalog.csv").open() as catalog:
        sizes = {row["instance_name"]: row for row in csv.DictReader(catalog)}
    if (size := sizes.get(request["instance_type"])) is None:
        print("there is no such type", file=sys.stderr)
        return NO_CAPACITY
    folder = MACHINES / request["id"]
    if agent_of(folder):  # the call is a repeat
        return 0
    folder.mkdir(parents=True, exist_ok=True)
    # The GPUs are there only with the stand-in driver.
    gpus = (
        {"INSPAN_TEST_GPUS": f"{size['gpu_name']}:{size['gpu_memory']}GB:{size['gpu_count']}"}
        if size["gpu_name"]
        else {}
    )
    environment = {name: value for name, value in os.environ.items() if name != "INSPAN_TEST_GPUS"} | gpus
    flags = ["--data-dir", str(folder / "data"), "--cpus", size["cpu"], "--memory", f"{size['memory']}GB"]
    with (folder / "agent.log").open("a") as log:
        command = ["inspan", "agent", *request["agent_args"], *flags]
        agent = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
    (folder / "pid").write_text(str(agent.pid))
    return 0


def delete(request: dict[str, Any]) -> int:
    folder = MACHINES / request["id"]
    if pid := agent_of(folder):
        os.kill(pid, signal.SIGTERM)
    while agent_of(folder):
        time.sleep(0.05)
    # Jobs outlive their agent, but not their machine: inspan starts them anew once it is gone.
    for pid in jobs_of(folder):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)
    shutil.rmtree(folder, ignore_errors=True)
    return 0


def main(verb: str) -> int:
    if verb == "list":
        print(json.dumps([folder.name for folder in MACHINES.glob("*")]))
        return 0
    return {"create": create, "delete": delete}[verb](json.load(sys.stdin))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
