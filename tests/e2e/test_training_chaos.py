"""Real PyTorch under torchrun ends with the same weights, whatever happens to it on the way."""

import contextlib
import os
import random
import re
import time

import psutil
import pytest

from cluster import FINAL, REPOSITORY
from machine import eventually, needs_program

pytestmark = [pytest.mark.heavy, pytest.mark.root]
EXAMPLE = REPOSITORY / "examples/resume"
SEEDS = [int(seed) for seed in os.environ.get("INSPAN_CHAOS_SEEDS", "1").split()]
STEPS = 1600


class Training:
    def __init__(self, lab, name: str, *flags):
        self.lab, self.name = lab, name
        lab.cli("apply", "-y", "-d", "-f", EXAMPLE / "task.yml", "-n", name, "-e", f"STEPS={STEPS}", *flags)

    def job(self, number: int = 0) -> dict:
        return self.lab.show(self.name)["jobs"][number]

    def log(self, attempt: int, job: int = 0) -> str:
        return self.lab.cli("logs", self.name, "--job", str(job), "--attempt", str(attempt), code=None).stdout

    def until_training(self, after: int) -> int:
        """Returns the number of a later attempt than `after`, once that attempt has saved some work."""

        def attempt() -> int | None:
            shown = self.lab.show(self.name)
            assert shown["status"] not in FINAL, shown["reason"]
            number = shown["jobs"][0]["attempts"]
            return number > after and shown["status"] == "running" and "saved step" in self.log(number) and number

        return eventually(attempt, f"an attempt after {after} to train", every=0.2)

    def host(self, job: int):
        (host,) = [host for host in self.lab.hosts if host.name == self.job(job)["node"]]
        return host

    def weights(self) -> set[str]:
        last = self.lab.until(self.name, "done")["jobs"][0]["attempts"]
        return {re.search(r"finished with weights (\w+)", self.log(last, job))[1] for job in (0, 1)}


def evict(training, _chance):
    training.lab.submit("true", nodes=2, priority=50, resources={"cpu": 8})


def reach_time_limit(_training, _chance):
    """The attempt is left alone until its max_duration is over."""


def rank_on(host) -> psutil.Process:
    for pid in host.pids():
        with contextlib.suppress(psutil.Error):
            if "LOCAL_RANK" in (process := psutil.Process(pid)).environ():
                return process
    pytest.fail(f"{host.name} has no rank")


def kill_rank(training, chance):
    rank_on(training.host(chance.randrange(2))).kill()


def kill_node(training, chance):
    attempt = training.job()["attempts"]
    (host := training.host(chance.randrange(2))).die()
    eventually(lambda: training.job()["attempts"] > attempt, "a replacement")
    host.mend()
    host.start_agent()


def restart_server(training, chance):
    """A restart alone disturbs nothing, so a rank dies while the server is away."""
    rank = rank_on(training.host(chance.randrange(2)))
    training.lab.kill_server()
    rank.kill()
    training.lab.start_server()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_final_weights_are_those_of_an_undisturbed_run(lab, seed):
    needs_program("torchrun")
    for name in ("one", "two", "three"):
        lab.add_node(name)
    (expected,) = Training(lab, "calm", "-e", "SECONDS_PER_STEP=0").weights()

    chance = random.Random(seed)
    faults = [evict, kill_rank, kill_node, restart_server, reach_time_limit]
    chance.shuffle(faults)
    training = Training(lab, "stormy", "--max-duration", "20s")
    attempt = 0
    for fault in faults:
        attempt = training.until_training(after=attempt)
        time.sleep(chance.uniform(0, 3))
        fault(training, chance)
    assert training.weights() == {expected}

    shown = lab.show("stormy")
    starts = [
        int(step)
        for each in shown["attempts"]
        for step in re.findall(r"starting at step (\d+)", training.log(each["attempt"]))
    ]
    assert starts == sorted(starts) and starts[-1] > 0, starts
    assert {"eviction", "error", "interruption", "timeout"} <= {each["cause"] for each in shown["attempts"]}
    assert 0 < shown["useful_ms"] < shown["running_ms"]
    lab.cli("cp", "stormy:model.pt")
