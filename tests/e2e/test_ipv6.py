"""Gangs on nodes that have only IPv6 addresses, or that differ in the kind of address that they go by."""

import sys

import pytest

from gangs import ONE_CORE, RETRY, add_nodes, finish, pid_of, start_gang, until_attempt, until_job_beats
from lab import NETWORK, Lab
from leases import is_frozen
from test_gang_fence import PAST_THE_FENCE

pytestmark = pytest.mark.root


@pytest.fixture
def lab(make_cluster):
    return make_cluster(Lab, ipv6=True).start()


def check_that_a_gang_outlasts_the_server(lab, size: int) -> None:
    run, nodes = start_gang(lab, size)
    lab.kill_server()
    for rank in range(size):
        until_job_beats(lab, 1, rank, seconds=PAST_THE_FENCE if rank == 0 else 0.1)
    lab.start_server()
    assert until_attempt(lab, run, 1) == nodes
    assert not [notice for notice in finish(lab, run, attempts=1) if "frozen" in notice]


def test_a_gang_outlasts_the_server(lab):
    add_nodes(lab, 3)
    check_that_a_gang_outlasts_the_server(lab, 3)


def test_a_node_that_is_cut_off_is_frozen_and_replaced(lab):
    hosts = add_nodes(lab, 3)
    run, nodes = start_gang(lab, 2)
    hosts[nodes[1]].cut()
    assert nodes[1] not in until_attempt(lab, run, 2)
    assert is_frozen(pid_of(lab, 1, 1))
    finish(lab, run, attempts=2)


def test_a_node_goes_by_neither_dockers_bridge_nor_a_short_lived_address(lab):
    hosts = [lab.add_host(name) for name in ("one", "two")]
    for number, host in enumerate(hosts):
        host.sh("ip link add docker0 type bridge")
        host.add_address("172.17.0.1", "docker0")
        host.sh(f"ip addr add fd77::dead:{number}/64 dev eth0 nodad preferred_lft 0")
        host.join(*ONE_CORE)
    assert [lab.nodes()[host.name]["address"] for host in hosts] == [host.address for host in hosts]
    check_that_a_gang_outlasts_the_server(lab, 2)


def test_a_gang_whose_nodes_go_by_different_kinds_of_address_outlasts_the_server(lab):
    one, two = (lab.add_host(name) for name in ("one", "two"))
    one.add_address(f"{NETWORK}.2")
    two.add_address(f"{NETWORK}.3")
    one.join(*ONE_CORE, "--address", one.address)
    two.join(*ONE_CORE)
    assert lab.nodes()["two"]["address"] == f"{NETWORK}.3"
    check_that_a_gang_outlasts_the_server(lab, 2)


def test_jobs_reach_each_other(lab):
    add_nodes(lab, 2)
    meet = """
import os, socket, time
place = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["INSPAN_NODE_RANK"] == "0":
    print(socket.create_server(place, family=socket.AF_INET6).accept()[0].recv(9).decode())
else:
    while (link := socket.socket(socket.AF_INET6)).connect_ex(place):
        time.sleep(0.1)
    link.send(b"met")
"""
    remote = "inspan-rsh $(tail -n 1 $INSPAN_MPI_HOSTFILE) 'echo rank $INSPAN_NODE_RANK'"
    script = f"[ $INSPAN_NODE_RANK = 1 ] || {remote}; {sys.executable} {lab.write('meet.py', meet)}"
    run = lab.submit(script, nodes=2, retry=RETRY, startup_order="workers-first")
    lab.until(run, "done")
    assert lab.log(run).splitlines() == ["rank 1", "met"]
