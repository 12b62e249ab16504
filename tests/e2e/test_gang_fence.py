"""A gang's job freezes within seconds of losing both the server and a peer, and only then is it replaced.

Unless a test sets `lost_after`, a lease lasts for longer than the test may wait. So these tests see the fence at work.
"""

import contextlib
import signal
import time

import psutil
import pytest

from cluster import until_exists
from engine import Engine
from gangs import RANK, RETRY, add_nodes, beats_of, finish, pid_of, start_gang, until_attempt, until_job_beats
from leases import is_frozen, until_frozen
from machine import eventually, is_alive
from test_sick_nodes import held_by_debugger

pytestmark = pytest.mark.root

SHORT_LEASE = pytest.mark.cluster(config="nodes:\n  lost_after: 6s\n")
# Contact with the server lasts for 5 seconds, and the server then takes 2 more to decide on a restart.
PAST_THE_FENCE = 9


def was_frozen(notices: list[str]) -> bool:
    return any("it was frozen for" in notice for notice in notices)


def runs_sleep_1000(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).cmdline() == ["sleep", "1000"]


def cut_from(host, other) -> None:
    host.sh(f"ip route add blackhole {other.address}/32")


def mend_to(host, other) -> None:
    host.sh(f"ip route del blackhole {other.address}/32")


@pytest.mark.parametrize("rank", [0, 2])
def test_a_node_that_is_cut_from_everything_is_frozen_before_the_next_attempt_and_killed_on_its_return(lab, rank):
    hosts = add_nodes(lab, 4)
    run, nodes = start_gang(lab, 3)
    old = pid_of(lab, 1, rank)
    hosts[nodes[rank]].cut()
    assert nodes[rank] not in until_attempt(lab, run, 2)
    assert is_frozen(old)
    before = beats_of(lab, 1, rank)
    hosts[nodes[rank]].mend()
    eventually(lambda: not is_alive(old), "the old job to be killed")
    assert beats_of(lab, 1, rank) == before
    finish(lab, run, attempts=2)


def test_two_nodes_that_are_cut_off_together_do_not_keep_each_other_running(lab):
    hosts = add_nodes(lab, 5)
    run, nodes = start_gang(lab, 3)
    for name in nodes[:2]:
        for other in (lab.head, hosts[nodes[2]]):
            cut_from(hosts[name], other)
    until_attempt(lab, run, 2)
    assert is_frozen(pid_of(lab, 1, 0)) and is_frozen(pid_of(lab, 1, 1))
    finish(lab, run, attempts=2)


def test_the_agent_fences_a_job_whose_supervisor_is_stuck_and_the_supervisor_does_not_undo_that(lab):
    hosts = add_nodes(lab, 3)
    run, nodes = start_gang(lab, 2)
    old = pid_of(lab, 1, 1)
    with held_by_debugger(psutil.Process(old).ppid()):
        until_job_beats(lab, 1, 1, seconds=1)  # Renewals that thaw pile up, unread.
        hosts[nodes[1]].cut()
        until_attempt(lab, run, 2)
        assert is_frozen(old)
    until_job_beats(lab, 2, 0, seconds=2)
    assert is_frozen(old)
    hosts[nodes[1]].mend()
    eventually(lambda: not is_alive(old), "the old job to be killed")
    finish(lab, run, attempts=2)


@SHORT_LEASE
@pytest.mark.parametrize("rank", [0, 2])
def test_a_cut_from_the_server_alone_stops_nothing_however_long_it_lasts(lab, rank):
    hosts = add_nodes(lab, 4)
    run, nodes = start_gang(lab, 3)
    cut_from(hosts[nodes[rank]], lab.head)
    lab.until_node(nodes[rank], "lost")
    until_job_beats(lab, 1, rank, seconds=PAST_THE_FENCE + 2)
    assert "its peers can reach it" in lab.show(run)["reason"]
    mend_to(hosts[nodes[rank]], lab.head)
    assert until_attempt(lab, run, 1) == nodes
    assert not was_frozen(finish(lab, run, attempts=1))


@pytest.mark.parametrize("how", [pytest.param("stop", marks=SHORT_LEASE), "kill", "pause"])
def test_a_server_that_is_away_stops_nothing(lab, how):
    add_nodes(lab, 3)
    run, nodes = start_gang(lab, 3)
    pause = lambda: lab.server.send_signal(signal.SIGSTOP)  # noqa: E731
    {"stop": lab.stop_server, "kill": lab.kill_server, "pause": pause}[how]()
    until_job_beats(lab, 1, 2, seconds=PAST_THE_FENCE)
    lab.server.send_signal(signal.SIGCONT) if how == "pause" else lab.start_server()
    assert until_attempt(lab, run, 1) == nodes
    assert not was_frozen(finish(lab, run, attempts=1))
    assert "no word for" not in lab.daemon_log()


def test_an_agents_restart_stops_nothing(lab):
    hosts = add_nodes(lab, 3)
    run, nodes = start_gang(lab, 2)
    hosts[nodes[0]].kill_agent()
    until_job_beats(lab, 1, 0, seconds=PAST_THE_FENCE)
    hosts[nodes[0]].start_agent()
    assert until_attempt(lab, run, 1) == nodes
    assert not was_frozen(finish(lab, run, attempts=1))


def test_behind_a_firewall_a_notice_names_the_port_and_restarts_of_server_and_agent_only_freeze(lab):
    hosts = add_nodes(lab, 3)
    for host in hosts.values():
        host.sh("ip rule add ipproto udp blackhole")
    run, nodes = start_gang(lab, 2)
    port = psutil.Process(pid_of(lab, 1, 1)).environ()["INSPAN_PEERS"].split()[1].rpartition(":")[2]
    blocked = f"UDP port {port} of {hosts[nodes[1]].address}"
    eventually(lambda: any(blocked in notice for notice in lab.show(run)["jobs"][0]["notices"]), "the notice")

    lab.kill_server()
    for rank in (0, 1):
        until_frozen(pid_of(lab, 1, rank))
    lab.start_server()
    assert until_attempt(lab, run, 1) == nodes

    hosts[nodes[1]].kill_agent()
    until_frozen(pid_of(lab, 1, 1))
    hosts[nodes[1]].start_agent()
    assert until_attempt(lab, run, 1) == nodes

    for host in hosts.values():
        host.sh("ip rule del ipproto udp blackhole")
    eventually(lambda: not any("UDP" in notice for notice in lab.show(run)["jobs"][0]["notices"]), "the notice to go")
    assert was_frozen(finish(lab, run, attempts=1))


def test_a_job_that_finishes_early_costs_its_peers_at_most_a_freeze(lab):
    add_nodes(lab, 3)
    run, _ = start_gang(lab, 3)
    lab.touch("finish1.2")
    lab.until_job(run, 2, "done")
    until_job_beats(lab, 1, 0, seconds=PAST_THE_FENCE)
    lab.kill_server()
    until_frozen(pid_of(lab, 1, 0))
    lab.start_server()
    until_job_beats(lab, 1, 0)
    finish(lab, run, attempts=1)


def test_jobs_start_without_a_peer_that_is_slow_to_start_and_its_agent_may_restart_meanwhile(lab):
    check = f"until [ ! -e {lab.work}/slow ]; do sleep 0.1; done"
    hosts = add_nodes(lab, 1) | {"slow": lab.add_node("slow", "--cpus", "1", "--health-check", check)}
    lab.cli("node", "drain", "n0")
    lab.until(lab.submit("touch slow"), "done")  # The health check that follows this job holds up the next.
    lab.cli("node", "resume", "n0")
    run = lab.submit(RANK, nodes=2, retry=RETRY)
    early = eventually(lambda: [job["node"] for job in lab.show(run)["jobs"] if job["node"]]).index("n0")
    until_job_beats(lab, 1, early, seconds=5)
    hosts["slow"].kill_agent()
    until_job_beats(lab, 1, early, seconds=3)
    (lab.work / "slow").unlink()
    hosts["slow"].start_agent()
    until_attempt(lab, run, 1)
    assert not any("UDP" in notice or "frozen" in notice for notice in finish(lab, run, attempts=1))


@pytest.mark.parametrize("order", ["master-first", "workers-first"])
def test_a_held_job_joins_the_fence(lab, order):
    hosts = add_nodes(lab, 3)
    run, nodes = start_gang(lab, 2, startup_order=order)
    hosts[nodes[1]].cut()
    until_attempt(lab, run, 2)
    assert is_frozen(pid_of(lab, 1, 1))
    finish(lab, run, attempts=2)


def test_a_job_that_is_frozen_while_it_stops_keeps_its_grace_period(lab):
    add_nodes(lab, 2)
    save = f"{until_exists('back')}; touch saved$INSPAN_NODE_RANK; exit 0"
    run = lab.submit(f"trap '{save}' INT", RANK, nodes=2, retry=RETRY, max_duration="4s", stop_duration="10s")
    until_attempt(lab, run, 1)
    lab.kill_server()
    until_frozen(pid := pid_of(lab, 1, 0))
    frozen_at = time.monotonic()
    eventually(lambda: time.monotonic() > frozen_at + 11, "more time than the grace period to pass")
    assert is_alive(pid)
    lab.touch("back")
    lab.start_server()
    eventually(lambda: all((lab.work / f"saved{rank}").exists() for rank in (0, 1)), "both jobs to save")


@pytest.mark.heavy
def test_a_gang_in_containers_is_fenced(lab, engine, build):
    with contextlib.ExitStack() as engines:
        hosts = {name: lab.add_host(name) for name in ("one", "two", "three")}
        for host in hosts.values():
            own = engines.enter_context(Engine(engine.kind, build, network_of=host.pid))
            image = own.publish("busybox:1")
            host.join(env=own.env)
        script = "while [ $INSPAN_ATTEMPT = 1 ]; do sleep 1000; done"
        run = lab.submit(script, image=image, nodes=2, retry=RETRY)
        host = hosts[lab.until(run, "running")["jobs"][1]["node"]]
        (old,) = eventually(lambda: [pid for pid in host.pids() if runs_sleep_1000(pid)], "the job's process")
        host.cut()
        assert lab.until(run, "done")["jobs"][0]["attempts"] == 2
        assert is_frozen(old)
        host.mend()
        eventually(lambda: not is_alive(old), "the old job to be killed")
        lab.until_node(host.name, "idle")
