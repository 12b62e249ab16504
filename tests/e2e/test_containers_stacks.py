"""The real py-spy reads the stacks of a hung gang in containers."""

import contextlib
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from engine import Engine
from gangs import ONE_CORE
from ranks import tool

pytestmark = [pytest.mark.heavy, pytest.mark.root]

HANG = """
import posix, time
def load_batch():
    time.sleep(1000)
def all_reduce():
    time.sleep(1000)
print("started", flush=True)
load_batch() if posix.environ[b"RANK"] == b"1" else all_reduce()
"""


def with_libraries(program: Path, place: str) -> dict[str, bytes]:
    """An image's files for a program. They are at paths that the node does not have, but for the loader."""
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    files = {place: program.read_bytes()}
    for library in map(Path, re.findall(r"(/\S+) \(0x", listed)):
        files[str(library)[1:] if library.name.startswith("ld-") else f"opt/lib/{library.name}"] = library.read_bytes()
    return files


def python_files() -> dict[str, bytes]:
    library = Path(sysconfig.get_path("stdlib"))
    files = with_libraries(Path(sys.executable), "opt/bin/python3")
    for module in (library / "os.py", *library.glob("encodings/*.py")):
        files[f"opt/lib/{library.name}/{module.relative_to(library)}"] = module.read_bytes()
    return files


def publish(engine, spy: Path | None, user: str) -> str:
    files = python_files() | {"app/train.py": HANG} | (with_libraries(spy, "opt/bin/py-spy") if spy else {})
    variables = ["PATH=/opt/bin:/bin", "LD_LIBRARY_PATH=/opt/lib", "PYTHONHOME=/opt"]
    return engine.publish("python:3", files, Env=variables, WorkingDir="/app", User=user)


@pytest.mark.parametrize("owner", ["image", "node"])
def test_the_hung_rank_of_a_gang_is_named(lab, engine, build, owner):
    """On one node the image's user is root, and on the other it is not."""
    spy = tool(build, "py-spy")
    path = {"PATH": f"{lab.env['PATH']}:{spy.parent}"} if owner == "node" else {}
    with contextlib.ExitStack() as engines:
        for name, user in (("one", "root"), ("two", "ada")):
            host = lab.add_host(name)
            own = engines.enter_context(Engine(engine.kind, build, network_of=host.pid))
            image = publish(own, spy if owner == "image" else None, user)
            host.join(*ONE_CORE, env=own.env | path)
        rank = "RANK=$((INSPAN_NODE_RANK * 2 + local)) LOCAL_RANK=$local python3 -S train.py"
        run = lab.submit(f"for local in 0 1; do {rank} & done; wait", image=image, nodes=2, progress_timeout="8s")
        reason = lab.until(run, "failed")["reason"]
        logs = "".join(lab.cli("logs", run, "--job", job).stdout for job in "01")
        for name in ("one", "two"):
            lab.until_node(name, "idle")
    assert "rank 1 (job 0 on " in reason and "it was in load_batch (train.py:" in reason, reason + logs
    assert logs.count("all_reduce (train.py:") == 3
