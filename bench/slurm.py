"""Debian's Slurm, tuned for short jobs: no scheduling delay, and no cgroups, accounting or job output."""

import shlex
import socket
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from bench.processes import BenchError, Programs, listens
from bench.system import SLOTS


class Slurm:
    def __init__(self, programs: Programs, controller: int, node: int) -> None:
        self._call, self._controller, self._node = programs.call, controller, node
        self.name = "Slurm " + self._call("sinfo", "--version").split()[-1]

    def run(self, *command: str) -> None:
        self._call("srun", *command)

    def submit(self, *command: str) -> str:
        return self._call("sbatch", "--parsable", "--output=/dev/null", "--wrap", shlex.join(command)).strip()

    def list_jobs(self) -> None:
        self._call("squeue")

    def unfinished(self) -> set[str]:
        return set(self._call("squeue", "--noheader", "--format=%i").split())

    def succeeded(self) -> set[str]:
        return set(self._call("squeue", "--noheader", "--format=%i", "--states=COMPLETED").split())

    def cancel(self, jobs: list[str]) -> None:
        self._call("scancel", *jobs)

    def server_pid(self) -> int:
        return self._controller

    def agent_pid(self) -> int:
        return self._node


def host_name() -> str:
    return socket.gethostname().partition(".")[0]


def settings_for(folder: Path) -> dict[str, object]:
    host = host_name()
    return {
        "ClusterName": "bench",
        "SlurmctldHost": f"{host}(127.0.0.1)",
        "SlurmUser": "root",
        "AuthType": "auth/munge",
        "AuthInfo": f"socket={folder}/munge.socket",
        "StateSaveLocation": folder / "state",
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "SlurmctldLogFile": folder / "slurmctld.log",
        "SlurmdLogFile": folder / "slurmd.log",
        "SlurmctldDebug": "error",
        "SlurmdDebug": "error",
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/none",
        "MpiDefault": "none",
        "MailProg": "/bin/true",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SchedulerParameters": "batch_sched_delay=0,sched_min_interval=0,sched_interval=1,default_queue_depth=1000",
        "SlurmdParameters": "config_overrides",
        "ReturnToService": 2,
        "NodeName": f"node NodeHostname={host} NodeAddr=127.0.0.1 CPUs={SLOTS} RealMemory=4000",
        "PartitionName": "all Nodes=node Default=YES State=UP",
    }


def configure(folder: Path, settings: dict[str, object]) -> Programs:
    (folder / "state").mkdir()
    (folder / "spool").mkdir()
    (folder / "slurm.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return Programs(folder, SLURM_CONF=str(folder / "slurm.conf"))


def munge(programs: Programs) -> AbstractContextManager[int]:
    folder = programs.folder
    programs.call("mungekey", "--create", f"--keyfile={folder}/munge.key")
    munged = ["munged", "--foreground", "--force", "--num-threads=10", f"--socket={folder}/munge.socket"]
    munged += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    return programs.daemon(*munged, ready=(folder / "munge.socket").exists)


@contextmanager
def start(folder: Path) -> Iterator[Slurm]:
    programs = configure(folder, settings_for(folder))

    def node_is_idle() -> bool:
        try:
            return programs.call("sinfo", "--noheader", "--format=%t").strip() == "idle"
        except BenchError:
            return False

    with ExitStack() as daemons:
        daemons.enter_context(munge(programs))
        controller = daemons.enter_context(programs.daemon("slurmctld", "-D", "-c", ready=lambda: listens(6817)))
        node = daemons.enter_context(programs.daemon("slurmd", "-D", "-N", "node", ready=node_is_idle))
        yield Slurm(programs, controller, node)
