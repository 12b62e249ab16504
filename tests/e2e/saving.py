"""Runs that save a checkpoint, and what the server has of it."""

import contextlib
import json

from cluster import until_exists
from machine import eventually

OFTEN = {"path": "ckpt", "every": "1s"}
REQUEUE = {"on_events": ["timeout", "interruption"]}
FIRST = '[ "$INSPAN_ATTEMPT" = 1 ]'
SHOW_FILES = "for f in $(find ckpt out -type f 2>/dev/null | sort); do echo $f=$(cat $f); done"


def submit(cluster, *commands, **fields) -> str:
    """The job gets a new folder at each attempt, as it does on a node that lacks the caller's."""
    return cluster.submit(*commands, caller={"environment": cluster.env}, **fields)


def twice(cluster, first: str, then: str = SHOW_FILES, **fields) -> str:
    fields = {"checkpoint": OFTEN, "retry": REQUEUE} | fields
    return submit(cluster, f"if {FIRST}; then\n{first}\nelse\n{then}\nfi", **fields)


def waits_for(cluster, name: str) -> str:
    return until_exists(str(cluster.work / name))


def last_words(cluster, run: str, job: int = 0) -> list[str]:
    attempt = cluster.until(run, "done")["jobs"][job]["attempts"]
    return cluster.cli("logs", run, "--job", str(job), "--attempt", str(attempt)).stdout.split()


def saved(cluster, run: str, job: int = 0) -> dict[str, int]:
    """The sizes of the files that the run's next attempt would start with."""
    listed = cluster.cli("cp", run, "--checkpoint", "--job", str(job), "--list", "--json", code=None)
    entries = [] if listed.returncode else json.loads(listed.stdout)
    return {entry["path"]: entry["size_bytes"] for entry in entries if entry["type"] == "file"}


def until_saved(cluster, run: str, files: dict[str, int], job: int = 0) -> None:
    eventually(lambda: saved(cluster, run, job) == files, f"{files} to be saved", every=0.2)


def until_problem(cluster, run: str) -> str:
    return eventually(lambda: cluster.show(run)["jobs"][0]["save_problem"], "a problem with saving")


def until_checked_again(cluster, run: str) -> None:
    """Waits for a snapshot that began after this call."""
    for _ in range(2):
        before = cluster.show(run)["jobs"][0]["saved_at"]
        eventually(lambda before=before: cluster.show(run)["jobs"][0]["saved_at"] != before, "another snapshot")


def stored_bytes(cluster) -> int:
    packs = {}
    for chunk in cluster.data.glob("**/chunks/*"):
        with contextlib.suppress(FileNotFoundError):
            status = chunk.stat()
            packs[status.st_ino] = status.st_size
    return sum(packs.values())


def host_of(lab, run: str, job: int = 0):
    (host,) = [host for host in lab.hosts if host.name == lab.show(run)["jobs"][job]["node"]]
    return host
