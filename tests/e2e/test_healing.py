"""After a fault, a gang keeps its healthy nodes and its place in the queue."""

import pytest

from cluster import until_exists
from gangs import ONE_CORE, RANK, RETRY, add_nodes, finish, start_gang, until_attempt
from machine import eventually
from test_gpu_health import raise_xid
from test_scheduler import FOREVER, apply_terms

pytestmark = pytest.mark.root


def node_of(lab, run: str) -> str:
    return lab.until(run, "running")["jobs"][0]["node"]


def test_a_gang_replaces_a_dead_node_ahead_of_the_queue_and_keeps_its_other_nodes_meanwhile(lab):
    hosts = add_nodes(lab, 4)
    busy = lab.submit(until_exists("free"))
    replacement = node_of(lab, busy)
    run, nodes = start_gang(lab, 3)
    queued = lab.submit("true", priority=1)
    hosts[nodes[1]].die()
    assert "neither the server nor its peers can reach" in lab.until(run, "pending")["reason"]
    assert lab.nodes()[nodes[1]]["status"] == "unknown", "the job was given up long before its node is lost"
    assert lab.show(queued)["status"] == "pending"

    lab.touch("free")
    assert until_attempt(lab, run, 2) == [nodes[0], replacement, nodes[2]]
    assert lab.show(queued)["status"] == "pending"
    finish(lab, run, attempts=2)
    lab.until(queued, "done")


def test_of_two_gangs_that_each_lose_a_node_the_older_goes_on_with_the_others_healthy_node(lab):
    hosts = add_nodes(lab, 4)
    older, nodes = start_gang(lab, 2)
    newer = lab.submit(FOREVER, nodes=2, retry=RETRY)
    others = [job["node"] for job in lab.until(newer, "running")["jobs"]]
    for node in (nodes[1], others[1]):
        hosts[node].die()
    assert until_attempt(lab, older, 2) == [nodes[0], others[0]]
    assert lab.show(newer)["status"] == "pending"
    lab.cli("stop", "-y", newer)
    finish(lab, older, attempts=2)


def test_after_a_ranks_crash_the_gang_restarts_at_once_on_the_same_nodes(lab):
    add_nodes(lab, 3)
    run, nodes = start_gang(lab, 3)
    queued = lab.submit("true")
    lab.touch("crash1.1")
    assert until_attempt(lab, run, 2) == nodes
    (retry,) = [event for event in lab.json("event", "--run", run) if event["kind"] == "run.retrying"]
    assert f"job 1 on {nodes[1]}" in retry["message"] and "trying again at once" in retry["message"]
    assert lab.show(queued)["status"] == "pending"
    finish(lab, run, attempts=2)


def test_a_gpus_fault_moves_only_the_job_that_had_it(lab):
    add_nodes(lab, 3, gpus="A100:40GB:1")
    run = lab.submit(RANK, nodes=2, resources={"gpu": 1})
    nodes = until_attempt(lab, run, 1)
    raise_xid(lab, lab.show(run)["jobs"][0]["devices"][0]["uuid"], 95)
    healed = until_attempt(lab, run, 2)
    assert healed[0] not in nodes and healed[1] == nodes[1]
    finish(lab, run, attempts=2)


def test_a_spare_runs_only_preemptible_work_and_replaces_a_dead_node(lab):
    hosts = add_nodes(lab, 3)
    run, nodes = start_gang(lab, 2, spares=1)
    (spare,) = set(hosts) - set(nodes)
    lasting = lab.submit("true")
    borrower = lab.submit(until_exists("go"), preemptible=True)
    assert node_of(lab, borrower) == spare
    assert lab.show(lasting)["status"] == "pending"

    hosts[nodes[0]].die()
    assert until_attempt(lab, run, 2) == [spare, nodes[1]]
    assert lab.until(borrower, "pending")["evictions"] == 1
    finish(lab, run, attempts=2)
    for waiting in (lasting, borrower):
        lab.until(waiting, "done")


def test_a_range_of_nodes_carries_on_with_fewer_and_grows_again_at_a_restart(lab):
    hosts = add_nodes(lab, 3)
    run = lab.submit("echo $INSPAN_NODES_NUM > size$INSPAN_ATTEMPT", RANK, nodes="2..3", retry=RETRY)
    nodes = until_attempt(lab, run, 1)
    hosts[nodes[1]].die()
    assert sorted(until_attempt(lab, run, 2)) == sorted([nodes[0], nodes[2]])

    hosts[nodes[1]].mend()
    hosts[nodes[1]].start_agent()
    lab.until_node(nodes[1], "idle")
    lab.touch("crash2.0")
    assert sorted(until_attempt(lab, run, 3)) == sorted(nodes)
    assert [lab.read_when_written(f"size{attempt}") for attempt in (1, 2, 3)] == ["3", "2", "3"]
    finish(lab, run, attempts=3)


def test_a_node_on_which_several_users_gangs_fail_is_tested_and_set_aside(lab):
    # The cluster can do without the bad node only because it has this one, which is too busy for the gangs.
    lab.add_node("busy", *ONE_CORE, "--allow-unisolated")
    lab.until(lab.submit(FOREVER), "running")
    lab.add_node("good", *ONE_CORE, "--allow-unisolated")
    check = f"echo $INSPAN_HEALTH_REASON >> {lab.work}/checks"
    bad = lab.add_node("bad", *ONE_CORE, "--allow-unisolated", "--health-check", check, gpus="A100:40GB:1")
    bad.sh("touch /etc/bad-node")
    (gpu,) = lab.nodes()["bad"]["gpus"]
    lab.set_gpu(gpu["uuid"], "cuda=wrong")  # Only a self-test shows this.

    def fail_as(user: dict, program: str) -> None:
        task = {"commands": [f"echo {program}", "[ ! -e /etc/bad-node ] || exit 1", FOREVER], "nodes": 2}
        run = lab.call("POST", "runs", task, token=user["INSPAN_TOKEN"])["name"]
        assert "job 1 on bad: exited with code 1" in lab.until(run, "failed")["reason"]

    ann, bob = lab.add_user("ann"), lab.add_user("bob")
    for program in ("one", "two", "three"):
        fail_as(ann, program)
    assert lab.nodes()["bad"]["status"] == "idle", "one user's failures prove nothing"
    fail_as(bob, "four")
    lab.until_node("bad", "unhealthy")
    assert "failed first on it, so it is tested, and set aside for 1h" in " ".join(lab.cli("status").stdout.split())
    eventually(lambda: "suspected" in (lab.work / "checks").read_text(), "the health check to be run")
    eventually(lambda: "wrong answer" in (lab.nodes()["bad"]["gpus"][0]["set_aside"] or ""), "the GPU to be tested")
    assert [lab.nodes()[name]["status"] for name in ("bad", "good")] == ["unhealthy", "idle"]
    lab.cli("node", "resume", "bad")
    lab.until_node("bad", "idle")


def test_a_guaranteed_run_gets_its_hardware_from_a_gang_that_is_healing(lab):
    hosts = add_nodes(lab, 3, gpus="A100:40GB:1")
    apply_terms(lab, "name: vision\nguarantees: [A100:1]")
    run, nodes = start_gang(lab, 3, resources={"gpu": 1}, preemptible=True)
    hosts[nodes[2]].die()
    lab.until(run, "pending")

    owner = lab.call("POST", "runs?project=vision", lab.task("true", resources={"gpu": 1}))["name"]
    done = eventually(lambda: (now := lab.call("GET", f"runs/{owner}?project=vision"))["status"] == "done" and now)
    assert done["jobs"][0]["guaranteed"]
    lab.add_node("new", *ONE_CORE, gpus="A100:40GB:1")
    assert until_attempt(lab, run, 2) == [*nodes[:2], "new"]
    finish(lab, run, attempts=2)


def test_a_guaranteed_gang_heals_on_hardware_that_another_project_has_borrowed(lab):
    hosts = add_nodes(lab, 3, gpus="A100:40GB:1")
    apply_terms(lab, "name: main\nguarantees: [{gpu: A100:1, count: 2}]", "name: other")
    run, nodes = start_gang(lab, 2, resources={"gpu": 1})
    lab.call("POST", "runs?project=other", lab.task(FOREVER, name="borrower", resources={"gpu": 1}, preemptible=True))

    def borrower() -> dict:
        return lab.call("GET", "runs/borrower?project=other")

    eventually(lambda: borrower()["status"] == "running", "the borrower to start")
    hosts[nodes[1]].die()
    assert until_attempt(lab, run, 2) == [nodes[0], *set(hosts) - set(nodes)]
    assert all(job["guaranteed"] for job in lab.show(run)["jobs"]) and borrower()["evictions"] == 1
    finish(lab, run, attempts=2)
