"""A job that may be replaced runs only while its node's lease holds, so that two attempts never run at once."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from cluster import until_exists
from leases import BEATING, RETRY, check_attempts_took_turns, is_frozen, until_frozen, until_it_beats
from machine import eventually, is_alive
from test_sick_nodes import held_by_debugger

QUICK_LOSS = "nodes:\n  lost_after: 2s\n"
ONE_NODE = pytest.mark.cluster(config=QUICK_LOSS, own_agent=False)
IN_LAB = pytest.mark.cluster(config=QUICK_LOSS)


def start_beating(cluster, **fields) -> tuple[str, int]:
    run = cluster.submit(*BEATING, retry=RETRY, **fields)
    cluster.until(run, "running")
    return run, int(cluster.read_when_written("pid1"))


@pytest.mark.parametrize("with_cgroups", [True, pytest.param(False, marks=pytest.mark.root)])
def test_a_job_is_frozen_without_its_agent_and_thawed_if_it_is_still_wanted(make_cluster, with_cgroups):
    cluster = make_cluster(config=QUICK_LOSS, own_agent=False)
    if not with_cgroups:
        cluster.show_daemons({}, with_cgroups=False)
    run, pid = start_beating(cluster.start())
    patient = cluster.submit("echo $$ > patient", until_exists("go"))
    other = int(cluster.read_when_written("patient"))
    cluster.kill_agent()
    until_frozen(pid)
    assert not is_frozen(other), "a job that would not be replaced has no lease"
    assert "the job is frozen when its lease ends" in cluster.until(run, "unknown")["reason"]

    cluster.start_agent()
    until_it_beats(cluster)
    cluster.touch("go")
    cluster.until(patient, "done")
    (job,) = cluster.until(run, "done")["jobs"]
    assert job["attempts"] == 1 and any("it was frozen for" in notice for notice in job["notices"])


@ONE_NODE
def test_time_spent_frozen_does_not_count_towards_max_duration(cluster):
    run, pid = start_beating(cluster, max_duration="12s")
    cluster.kill_agent()
    until_frozen(pid)
    # A run that can never fit gives up after this time, which is how the test waits for it.
    clock = cluster.submit("true", resources={"gpu": 1}, retry={"on_events": ["no-capacity"], "duration": "12s"})
    cluster.until(clock, "failed")
    assert is_frozen(pid)
    cluster.start_agent()
    cluster.touch("go")
    cluster.until(run, "done")


@ONE_NODE
def test_a_frozen_job_is_killed_where_it_stands(cluster):
    run, pid = start_beating(cluster)
    cluster.kill_agent()
    until_frozen(pid)
    cluster.call("POST", f"runs/{run}/stop", {"abort": True})
    before = (cluster.work / "beats").read_text()
    cluster.start_agent()
    cluster.until(run, "terminated")
    assert not is_alive(pid) and (cluster.work / "beats").read_text() == before


@ONE_NODE
def test_a_job_that_may_be_replaced_dies_with_its_supervisor_though_its_agent_is_gone_too(cluster):
    # The second process is in a session of its own, as torchrun's workers are.
    cluster.submit("setsid sleep 1000 & echo $! >worker", *BEATING, retry=RETRY)
    first, worker = (int(cluster.read_when_written(name)) for name in ("pid1", "worker"))
    supervisor = psutil.Process(first).parent()

    def armed_ends() -> int:
        with contextlib.suppress(FileNotFoundError):
            infos = [path.read_text() for path in Path(f"/proc/{supervisor.pid}/fdinfo").iterdir()]
            return sum(bool(int(info.split()[3], 8) & os.O_ASYNC) for info in infos)

    eventually(lambda: armed_ends() == 4, "both process groups to be tied to the supervisor")
    cluster.kill_agent()
    supervisor.kill()
    eventually(lambda: not is_alive(first) and not is_alive(worker), "the job to die")
    cluster.start_agent()
    cluster.touch("go")


@ONE_NODE
def test_a_server_that_announces_its_stop_extends_the_leases_and_one_that_crashes_does_not(cluster):
    run, pid = start_beating(cluster)
    until_it_beats(cluster)
    cluster.stop_server()
    until_it_beats(cluster, more=60)  # which takes longer than the usual lease
    cluster.start_server()
    cluster.until_connected()
    cluster.until(cluster.submit("true"), "done")
    cluster.kill_server()
    until_frozen(pid)
    cluster.start_server()
    until_it_beats(cluster)
    cluster.touch("go")
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 1


@ONE_NODE
def test_a_job_whose_folder_is_wiped_is_ended_by_its_supervisor(cluster):
    run, pid = start_beating(cluster)
    cluster.kill_agent()
    shutil.rmtree(cluster.agent_data / "attempts")
    eventually(lambda: not is_alive(pid), "the job to be killed")
    cluster.start_agent()
    assert "no longer has it" in cluster.until(run, "pending")["reason"]


@pytest.mark.heavy
@ONE_NODE
def test_a_container_is_frozen_thawed_and_killed(cluster, image):
    run = cluster.submit("while :; do echo beat; sleep 0.05; done", image=image, retry=RETRY)
    cluster.until(run, "running")
    (progress,) = cluster.agent_data.glob("attempts/*/progress.json")
    group = next(folder for folder in json.loads(progress.read_text())["group"].values() if folder)
    by_age = []
    with open(f"{group}/cgroup.procs") as members:
        for pid in map(int, members):
            with contextlib.suppress(psutil.NoSuchProcess):
                by_age.append((psutil.Process(pid).create_time(), pid))
    (_, init), (_, shell) = sorted(by_age)[:2]
    for ending in (False, True):
        cluster.kill_agent()
        until_frozen(shell)
        if ending:
            cluster.call("POST", f"runs/{run}/stop", {"abort": True})
        cluster.start_agent()
        eventually(lambda: not is_alive(shell) if ending else not is_frozen(shell), "the freeze to end")
    cluster.until(run, "terminated")
    assert not is_alive(init)


@pytest.mark.root
@IN_LAB
def test_a_stopped_agent_does_not_thaw_a_job_that_has_been_replaced(lab):
    stopped = lab.add_node("stopped")
    run, old = start_beating(lab)
    lab.add_node("spare")
    stopped.agent.send_signal(signal.SIGSTOP)
    lab.until_node("stopped", "lost")
    lab.read_when_written("pid2")
    until_it_beats(lab, more=5)
    stopped.agent.send_signal(signal.SIGCONT)
    eventually(lambda: not is_alive(old), "the old attempt to be killed")
    lab.touch("go")
    lab.until(run, "done")
    check_attempts_took_turns(lab)


@pytest.mark.root
@IN_LAB
def test_the_agent_freezes_a_job_whose_supervisor_is_stuck_when_the_link_is_cut(lab):
    node = lab.add_node("one")
    run, pid = start_beating(lab)
    with held_by_debugger(psutil.Process(pid).ppid()):
        node.cut()
        until_frozen(pid)
    node.mend()
    until_it_beats(lab)
    lab.touch("go")
    assert lab.until(run, "done")["jobs"][0]["attempts"] == 1


@pytest.mark.root
@IN_LAB
def test_the_next_server_honours_an_extended_lease_even_if_the_node_is_removed(lab):
    node = lab.add_node("one")
    run, pid = start_beating(lab)
    lab.add_node("spare")
    lab.stop_server()
    node.kill_agent()
    lab.start_server()
    lab.until_node("one", "lost")
    assert "replaced in 1h" in lab.until(run, "unknown")["reason"] and not is_frozen(pid)
    lab.cli("node", "remove", "one", "--force")
    assert "trying again in 1h" in lab.until(run, "pending")["reason"]
