"""Starting clients and daemons, and waiting for what they do."""

import os
import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PATH = "/usr/bin:/usr/sbin:/bin:/sbin"


class BenchError(Exception):
    """Something went wrong, so no figure would mean anything."""


class Programs:
    """Runs programs in one folder, with the same small environment whoever started the benchmark."""

    def __init__(self, folder: Path, **variables: str) -> None:
        self.folder = folder
        self.environment = {"PATH": PATH, "HOME": str(folder), **variables}

    def call(self, *argv: str | Path) -> str:
        # With a timeout, Python would poll for the exit, which shows in times of a few milliseconds.
        ended = subprocess.run(
            argv, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if ended.returncode != 0:
            raise BenchError(f"{' '.join(map(str, argv))} exited with {ended.returncode}: {ended.stderr.strip()}")
        return ended.stdout

    @contextmanager
    def stream(self, *argv: str | Path) -> Iterator[tuple[int, int]]:
        """Gives a client's process id and the descriptor of its output, and kills it afterwards."""
        with subprocess.Popen(
            argv, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        ) as process:
            assert process.stdout
            try:
                yield process.pid, process.stdout.fileno()
            finally:
                process.kill()

    @contextmanager
    def daemon(self, *argv: str | Path, ready: Callable[[], bool]) -> Iterator[int]:
        """Gives its process id once it is ready. It does not get Ctrl-C, so that its jobs can be ended first."""
        name = Path(argv[0]).name
        log = self.folder / f"{name}.out"
        with log.open("wb") as output:
            process = subprocess.Popen(
                argv,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            wait_until(lambda: process.poll() is not None or ready(), f"{name} to start")
            if process.poll() is not None:
                raise BenchError(f"{name} ended as it started: {log.read_text().strip()}")
            yield process.pid
        finally:
            process.terminate()
            try:
                process.wait(timeout=15)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def wait_until(condition: Callable[[], bool], what: str, seconds: float = 60, pause: float = 0.025) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {seconds:g} seconds for {what}")
        time.sleep(pause)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _status(pid: int | str, field: str) -> int:
    match = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    if match is None:
        raise BenchError(f"process {pid} has ended")
    return int(match[1])


def resident_megabytes(pid: int) -> float:
    return _status(pid, "VmRSS") / 1024


def peak_megabytes(pid: int) -> float:
    return _status(pid, "VmHWM") / 1024


def child_of(parent: int) -> int:
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            if _status(pid, "PPid") == parent:
                return int(pid)
        except (FileNotFoundError, ProcessLookupError):
            continue
    raise BenchError(f"process {parent} has no child")


def wait_until_quiet(pid: int) -> None:
    def ticks() -> int:
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    def is_quiet() -> bool:
        before = ticks()
        time.sleep(0.5)
        return ticks() - before < 3

    wait_until(is_quiet, "a server to come to rest", 300)
