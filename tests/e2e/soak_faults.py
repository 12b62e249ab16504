"""The soak's faults, and the record of those that may rightly harm a run."""

import contextlib
import io
import random
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import psutil
import pytest

from clocks import DAY
from hung_disks import frozen
from machine import eventually, fill_disk
from soak_rig import GREEDY, GREEDY_LIMIT, SLUGGISH, STEADY, Rig
from soak_work import Stream

# After that part of the time the server is left alive, so that its memory can be watched.
SERVER_KILLS_END = 0.4
# Longer than the 15 seconds after which a link counts as silent.
LONG_FAULT = 18


class Lane:
    """Faults that follow one another, in a thread. Those of different lanes overlap."""

    def __init__(self, faults: "Faults", chance: random.Random):
        self.faults, self.rig, self.chance = faults, faults.rig, chance

    def run(self, kinds: list[Callable]) -> None:
        """The first round is made whole and in order, however short the soak."""
        for kind in kinds:
            self._inflict(kind)
        while self.faults.time_left() > 0:
            self._inflict(self.chance.choice(kinds))

    def _inflict(self, kind: Callable) -> None:
        self.faults.cancelled.wait(self.chance.uniform(1, 6))
        is_too_late = self.faults.time_left() < self.rig.seconds * (1 - SERVER_KILLS_END)
        if self.faults.cancelled.is_set() or (kind is Lane.kill_server and is_too_late and self.faults.spans[kind]):
            return
        began = time.time()
        self.rig.note(kind.__name__)
        target = kind(self)
        self.rig.note(f"{kind.__name__} is over" + (f" for {target}" if target else ""))
        self.faults.spans[kind].append((began, time.time()))

    def _hold(self, meanwhile: Callable = lambda: None) -> None:
        is_long = self.chance.random() < 0.1 and self.faults.time_left() > LONG_FAULT
        end = time.monotonic() + (LONG_FAULT if is_long else self.chance.uniform(0.5, 5))
        meanwhile()
        while not self.faults.cancelled.wait(0.25) and time.monotonic() < end:
            meanwhile()

    def _pause(self, process: psutil.Process) -> None:
        process.send_signal(signal.SIGSTOP)
        self._hold()
        process.send_signal(signal.SIGCONT)

    def _fill(self, folder: Path) -> None:
        """Again and again, since the daemons delete files of their own."""
        self._hold(lambda: fill_disk(folder / "filler"))
        (folder / "filler").unlink()

    def _strike_a_supervisor(self, strike: Callable) -> str:
        """Returns its attempt, as RUN-JOB-NUMBER."""

        def struck() -> str | None:
            supervisors = self.rig.processes("inspan-supervisor")
            pids = {each.pid for each in supervisors}
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                victim = self.chance.choice(supervisors)
                attempt = Path(victim.cmdline()[1]).name
                # A child with its name is about to become the job.
                if victim.ppid() not in pids:
                    strike(victim)
                    return attempt

        return eventually(struck, "a supervisor to be running", every=0.5)

    def kill_server(self) -> None:
        assert self.rig.server.poll() is None, "the server ended by itself"
        self.rig.kill_server()
        self._hold()
        self.rig.start_server()

    def pause_server(self) -> None:
        self._pause(psutil.Process(self.rig.server.pid))

    def fill_server(self) -> None:
        self._fill(self.rig.data)

    def jump_clock(self) -> None:
        self.rig.clock.set(self.chance.choice([400 * DAY, -400 * DAY]))
        self._hold()
        self.rig.clock.set(0)

    def kill_agent(self) -> str:
        host = self.chance.choice([host for host in self.rig.hosts if host.name != STEADY])
        assert host.agent.poll() is None, f"the agent of {host.name} ended by itself"
        host.kill_agent()
        self._hold()
        host.spawn_agent()
        return host.name

    def pause_agent(self) -> str:
        host = self.chance.choice(self.rig.hosts)
        self._pause(psutil.Process(host.agent.pid))
        return host.name

    def cut_link(self) -> str:
        host = self.chance.choice(self.rig.hosts)
        host.cut()
        self._hold()
        host.mend()
        return host.name

    def lose_node(self) -> str:
        """Cuts a node off under a job, until that job has been replaced."""
        run = self.faults.stream.start_lasting(f"lasting-{len(self.faults.spans[Lane.lose_node])}")
        host = self.rig.host(run["jobs"][0]["node"])

        story = io.StringIO()

        def is_replaced() -> bool:
            shown = self.rig.answer("GET", f"runs/{run['id']}").json()
            job = shown["jobs"][0]
            print(time.strftime("%T"), run["name"], shown["status"], shown["reason"], file=story)
            return job["attempts"] > 1 and job["started_at"] is not None

        host.cut()
        try:
            eventually(is_replaced, f"{run['name']} to be replaced", every=0.5)
        except pytest.fail.Exception as failure:
            pytest.fail(f"{failure}\n{story.getvalue()}")
        finally:
            host.mend()
        return host.name

    def kill_supervisor(self) -> str:
        attempt = self._strike_a_supervisor(psutil.Process.kill)
        self.faults.orphaned.add(attempt)
        return attempt

    def pause_supervisor(self) -> str:
        return self._strike_a_supervisor(self._pause)

    def fill_node(self) -> None:
        self._fill(self.rig.cramped_data)

    def hang_disk(self) -> None:
        with frozen(self.rig, self.rig.host(SLUGGISH), self.rig.freezable_disk):
            self._hold()

    def flood_queue(self) -> None:
        """A member submits runs that cannot start until they are refused, and keeps asking why those wait."""
        rig, runs = self.rig, []

        def ask(method: str, path: str, body=None, **headers):
            return rig.answer(method, f"{path}?project={GREEDY}", body, token=rig.greedy_token, headers=headers)

        task = {"commands": ["true"], "nodes": 1000, "retry": True}
        key = f"flood-{len(self.faults.spans[Lane.flood_queue])}"
        while (answer := ask("POST", "runs", task, **{"Idempotency-Key": f"{key}-{len(runs)}"})).status == 200:
            runs.append(answer.json()["id"])
            assert len(runs) <= GREEDY_LIMIT
        assert (answer.status, len(runs)) == (409, GREEDY_LIMIT) or answer.status == 507, answer.body
        self._hold(lambda: [ask("GET", f"runs/{run}/why") for run in runs[:10]])
        for run in runs:
            eventually(lambda: ask("POST", f"runs/{run}/stop", {}).status == 200, "a run to stop")


LANES = [
    [Lane.kill_server, Lane.fill_server, Lane.pause_server, Lane.jump_clock],
    [Lane.lose_node, Lane.cut_link, Lane.kill_agent, Lane.pause_agent],
    [Lane.kill_supervisor, Lane.fill_node, Lane.pause_supervisor],
    [Lane.hang_disk, Lane.flood_queue],
]


class Faults:
    def __init__(self, rig: Rig, stream: Stream):
        self.rig, self.stream = rig, stream
        self.cancelled = threading.Event()
        self.spans: dict[Callable, list[tuple[float, float]]] = defaultdict(list)
        self.orphaned: set[str] = set()  # attempts whose supervisor was killed
        self._end = time.monotonic() + rig.seconds

    def time_left(self) -> float:
        return 0 if self.cancelled.is_set() else self._end - time.monotonic()

    def happened(self, kind: Callable, since: float, until: float) -> bool:
        return any(began <= until and since <= ended for began, ended in self.spans[kind])
