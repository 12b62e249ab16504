"""How soon all of a gang's processes run again after a fault, beside Slurm with `--requeue`."""

import argparse
import contextlib
import os
import shlex
import signal
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from bench import slurm
from bench.abuse import start_lab
from bench.measures import in_turns, medians
from bench.processes import BenchError, wait_until
from bench.table import Row, at_most, report

RANKS = 4
ROUNDS = 3
# A rank ignores the signals to stop, as one does that waits in a collective for a peer that is gone.
RANK = "trap '' INT TERM; echo $INSPAN_NODE_RANK$SLURM_PROCID > {folder}/$$; exec sleep 100000"

# Slurm starts a requeued job only once its old credentials have expired, and 5 is the least that it accepts for that.
CRED_EXPIRE = 5
SLURM_TUNING = {"SlurmdTimeout": 1, "MessageTimeout": 1, "TCPTimeout": 1, "KillWait": 1, "RequeueExit": 1}


class Gangs(Protocol):
    """A cluster on a lab's hosts, with a node for each rank and one more."""

    name: str
    lab: Any

    def submit(self, script: str) -> str:
        """Queues a job that runs the script on RANKS nodes, and is started again after any fault."""

    def cancel(self, job: str) -> None:
        """Ends the job, and waits until every node is idle."""

    def boot(self, host: Any) -> None:
        """Starts the node's daemon."""


class InspanGangs:
    name = "inspan"

    def __init__(self, lab: Any) -> None:
        self.lab = lab
        for number in range(RANKS + 1):
            lab.add_node(f"n{number}")

    def submit(self, script: str) -> str:
        return str(self.lab.submit(script, nodes=RANKS, retry={"on_events": ["error", "interruption"]}))

    def cancel(self, job: str) -> None:
        self.lab.call("POST", f"runs/{job}/stop", {"abort": True})
        for host in self.lab.hosts:
            self.lab.until_node(host.name, "idle")

    def boot(self, host: Any) -> None:
        host.start_agent()


class SlurmGangs:
    """Uses the lab for its hosts only."""

    def __init__(self, lab: Any, daemons: contextlib.ExitStack) -> None:
        self.lab, self._daemons = lab, daemons
        hosts = [lab.add_host(f"n{number}") for number in range(RANKS + 1)]
        names, addresses = (",".join(getattr(host, field) for host in hosts) for field in ("name", "address"))
        (folder := lab.root / "slurm").mkdir()
        settings = slurm.settings_for(folder)
        settings |= SLURM_TUNING | {
            "SlurmctldHost": f"{slurm.host_name()}({lab.head.address})",
            "AuthInfo": f"{settings['AuthInfo']},cred_expire={CRED_EXPIRE}",
            "SlurmdSpoolDir": folder / "spool" / "%n",
            "SlurmdPidFile": folder / "%n.pid",
            "SlurmdLogFile": folder / "%n.log",
            "NodeName": f"{names} NodeAddr={addresses} CPUs=1",
            "PartitionName": "all Nodes=ALL Default=YES State=UP",
        }
        self._programs = slurm.configure(folder, settings)
        self.name = "Slurm " + self._call("sinfo", "--version").split()[-1]
        daemons.enter_context(slurm.munge(self._programs))
        self._start(lab.head, "slurmctld", "-D", "-c")
        for host in hosts:
            self.boot(host)
        self._wait_until_idle()

    def _call(self, *argv: str) -> str:
        return self._programs.call(*self.lab.head.enter(), *argv)

    def _start(self, host: Any, *argv: str) -> None:
        self._daemons.enter_context(self._programs.daemon(*host.enter(), *argv, ready=lambda: True))

    def _wait_until_idle(self) -> None:
        def is_idle() -> bool:
            with contextlib.suppress(BenchError):
                return self._call("sinfo", "--noheader", "--format=%t").split() == ["idle"]
            return False

        wait_until(is_idle, "Slurm's nodes to be idle", 180, pause=0.5)

    def submit(self, script: str) -> str:
        step = shlex.join(["srun", "--kill-on-bad-exit", "sh", "-c", script])
        flags = ["--parsable", "--requeue", f"--nodes={RANKS}", "--output=/dev/null"]
        return self._call("sbatch", *flags, "--wrap", f"{step} || exit {SLURM_TUNING['RequeueExit']}").strip()

    def cancel(self, job: str) -> None:
        self._call("scancel", job)
        self._wait_until_idle()

    def boot(self, host: Any) -> None:
        self._start(host, "slurmd", "-D", "-N", host.name)


def running_ranks(folder: Path) -> dict[int, str]:
    """Gives the rank of each process that has started and is still there."""
    pids = (int(name) for name in os.listdir(folder) if Path("/proc", name).exists())
    return {pid: rank for pid in pids if (rank := (folder / str(pid)).read_text().strip())}


def seconds_to_heal(system: Gangs, kills_node: bool) -> float:
    """Of a new gang, whose rank 1 has the fault."""
    (folder := system.lab.work / f"ranks-{time.monotonic_ns()}").mkdir()
    job = system.submit(RANK.format(folder=folder))
    wait_until(lambda: len(running_ranks(folder)) == RANKS, f"the gang of {system.name} to start")
    time.sleep(2)  # for the start to be reported
    first = running_ranks(folder)
    (victim,) = (pid for pid, rank in first.items() if rank == "1")
    (host,) = (host for host in system.lab.hosts if victim in host.pids())
    began = time.monotonic()
    host.die() if kills_node else os.kill(victim, signal.SIGKILL)
    wait_until(lambda: len(running_ranks(folder).keys() - first) == RANKS, f"{system.name} to heal its gang", 600, 0.01)
    seconds = time.monotonic() - began
    if kills_node:
        host.mend()
        system.boot(host)
    system.cancel(job)
    return seconds


def beside_slurm(binaries: Path, rounds: int = ROUNDS) -> tuple[list[str], list[Row]]:
    with contextlib.ExitStack() as stack:
        ours, theirs = (stack.enter_context(start_lab(binaries)) for _ in range(2))
        stack.callback(lambda: [host.die() for host in theirs.hosts])  # A job's steps outlive their slurmd.
        systems: list[Gangs] = [InspanGangs(ours), SlurmGangs(theirs, stack)]
        rows = []
        for fault, kills_node, limit in (("A rank crashes", False, 2), ("A node dies", True, 20)):
            figures = medians(in_turns(systems, rounds, partial(seconds_to_heal, kills_node=kills_node)))
            rows.append(Row(f"{fault}: all {RANKS} ranks run again", "s", figures, at_most(limit, "s")))
    return [system.name for system in systems], rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m bench.healing", description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder of programs, such as build/bin")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="how many faults each median is of")
    given = parser.parse_args()
    sys.exit(report([beside_slurm(given.binaries.resolve(), given.rounds)]))
