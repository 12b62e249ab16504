"""A service's replicas: probes, rollouts, scaling and restarts."""

import json
import threading

import pytest

from busy import PRETEND
from cluster import until_exists
from machine import eventually
from renting import Renting
from services import HEALTH, REPLICA, ask, hold, in_background, serve, states, until_states

QUICK = {"window": "2s", "scale_up_delay": 0, "scale_down_delay": 0}


def test_probes_gate_traffic_and_a_failed_replica_is_replaced(cluster):
    cluster.touch("sick-web.2")
    probe = HEALTH | {"url": "/${{ env.PAGE }}", "fail_after": "3s"}
    serve(cluster, "-d", replicas=2, probes=[probe], env={"PAGE": "health"})
    eventually(lambda: "it answers 500" in cluster.cli("show", "web").stdout)
    assert {ask(cluster).json()["name"] for _ in range(4)} == {"web.1"}
    (cluster.work / "sick-web.2").unlink()
    until_states(cluster, {"web.1": "ready", "web.2": "ready"})

    cluster.touch("sick-web.1")
    eventually(lambda: states(cluster)["web.1"] != "ready")
    assert {ask(cluster).json()["name"] for _ in range(4)} == {"web.2"}
    eventually(lambda: cluster.show("web.1")["jobs"][0]["attempts"] == 2, "the replica to be replaced")
    (cluster.work / "sick-web.1").unlink()
    cluster.cli("stop", "-y", "web.2")
    until_states(cluster, {"web.1": "ready", "web.3": "ready"})
    assert "it failed for 3s; probe 1: it answers 500" in cluster.cli("event", "--run", "web.1").stdout


def test_a_service_that_never_starts_fails_with_its_output(cluster):
    said = serve(cluster, commands=["echo no such module", "exit 3"], code=3).stderr
    assert "no such module" in said and "web.1: exited with code 3" in said
    assert cluster.show("web")["status"] == "failed" and ask(cluster).status == 404


def test_rollouts_under_load_fail_no_request(cluster):
    serve(cluster, replicas=2, env={"VERSION": 1})
    stop = threading.Event()

    def load(method):
        answers = []
        while not stop.is_set():
            answers.append(ask(cluster, method=method).status)
        return set(answers)

    callers = [in_background(load, method) for method in ("GET", "POST", "POST")]
    try:
        for version in range(2, 6):
            assert "one at a time" in serve(cluster, replicas=2, env={"VERSION": version}).stdout
            assert {ask(cluster).json()["version"] for _ in range(4)} == {str(version)}
    finally:
        stop.set()
    assert [caller.result() for caller in callers] == [{200}] * 3


def test_an_old_replica_finishes_its_requests_and_what_needs_no_new_one_changes_in_place(cluster):
    serve(cluster)
    assert "nothing" in serve(cluster).stdout
    slow, _ = hold(cluster, "go")
    serve(cluster, "--restart")
    assert states(cluster) == {"web.1": "draining", "web.2": "ready"}
    cluster.touch("go")
    assert slow.result().json()["name"] == "web.1"
    assert "without a restart" in serve(cluster, replicas=2, priority=5).stdout
    until_states(cluster, {"web.2": "ready", "web.3": "ready"})
    assert cluster.show("web.1")["reason"] == "replaced by version 2"

    endless = in_background(ask, cluster, "/hold/never", "POST")
    eventually(lambda: cluster.show("web")["service"]["traffic"]["in_flight"] == 1)
    serve(cluster, "--restart", replicas=2, drain_timeout="1s")
    assert endless.result().status == 502


def test_a_version_that_is_never_ready_leaves_the_old_one_serving(cluster):
    good = {"replicas": 2, "probes": [HEALTH], "env": {"VERSION": "good"}}
    serve(cluster, **good)
    serve(cluster, "-d", **good | {"env": {"SICK": 1}})
    until_states(cluster, {"web.1": "ready", "web.2": "ready", "web.3": "starting"})
    cluster.kill_server()
    cluster.start_server()
    cluster.cli("stop", "-y", "web.1")
    cluster.cli("stop", "-y", "web.2")
    until_states(cluster, {"web.3": "starting", "web.4": "ready", "web.5": "ready"})
    assert ask(cluster).json()["version"] == "good", "the old version is replaced by its like"

    said = serve(cluster, **good | {"env": {"SICK": 1}, "start_timeout": "1s"}, code=125).stderr
    assert "version 3 failed, so version 1 serves on" in said and "it answers 500" in said
    eventually(lambda: cluster.show("web")["service"]["settled"])
    assert {ask(cluster).json()["version"] for _ in range(4)} == {"good"}
    assert "nothing" in serve(cluster, **good).stdout


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_groups_have_their_own_resources_and_commands(cluster):
    whole = {"name": "whole", "replicas": 1, "resources": {"gpu": 1}, "commands": [f"VERSION=whole {REPLICA}"]}
    parts = {"name": "parts", "count": 2, "commands": [f"VERSION=part {REPLICA}"]}
    serve(cluster, commands=None, resources={"gpu": 0.25}, groups=[whole, parts])
    replicas = cluster.show("web")["service"]["replicas"]
    assert [(each["group"], each["gpus"]) for each in replicas] == [("whole", 1), ("parts", 0.25), ("parts", 0.25)]
    assert sorted(ask(cluster).json()["version"] for _ in range(3)) == ["part", "part", "whole"]
    serve(cluster, commands=None, resources={"gpu": 0.25}, groups=[parts])
    until_states(cluster, {"web.2": "ready", "web.3": "ready"})


def test_a_service_outlasts_its_server_and_its_agent(make_cluster):
    cluster = make_cluster(own_agent=False).start()
    serve(cluster)
    serve(cluster, name="lasting")  # whose port no other test wants
    own = cluster.show("lasting")["service"]["own_url"]
    cluster.kill_server()
    cluster.start_server()
    assert ask(cluster).json()["name"] == "web.1"
    cluster.kill_agent()
    until_states(cluster, {"web.1": "unreachable"})
    waiting = in_background(ask, cluster, method="POST")
    cluster.start_agent()
    assert waiting.result().status == 200
    assert cluster.show("web.1")["jobs"][0]["attempts"] == 1 and cluster.show("lasting")["service"]["own_url"] == own


def test_scaling_by_requests_in_flight_from_zero_and_back(cluster):
    scaling = QUICK | {"metric": "in_flight", "target": 2}
    assert "at its first request" in serve(cluster, replicas="0..3", scaling=scaling).stdout
    assert states(cluster) == {} and cluster.show("web")["status"] == "running"
    held = [hold(cluster, "go")[0] for _ in range(4)]
    until_states(cluster, {"web.1": "ready", "web.2": "ready"})
    cluster.touch("go")
    assert [each.result().status for each in held] == [200] * 4
    until_states(cluster, {})
    assert "from 0 to 1 replica: a request has come" in cluster.cli("event", "--run", "web").stdout


def test_scaling_by_requests_a_second(cluster):
    serve(cluster, replicas="1..2", scaling=QUICK | {"metric": "rps", "target": 0.5})
    eventually(lambda: ask(cluster).json()["name"] != "web.1", "a second replica to serve")
    eventually(lambda: len(states(cluster)) == 1)


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_scaling_by_gpu_utilisation(cluster):
    commands = [f"({until_exists('busy')}; {PRETEND} 1 95) &", REPLICA]
    scaling = QUICK | {"metric": "gpu_utilization", "target": 50}
    serve(cluster, replicas="1..2", scaling=scaling, resources={"gpu": 1}, commands=commands, env=cluster.driver_env)
    assert len(states(cluster)) == 1
    cluster.touch("busy")
    eventually(lambda: list(states(cluster).values()) == ["ready", "ready"])


def test_a_request_waits_only_so_long(cluster):
    serve(cluster, "-d", commands=["sleep 1000"], wait_timeout="1s")
    answer = eventually(lambda: (answer := ask(cluster)).status != 404 and answer)
    assert answer.status == 503 and "wait_timeout of 1s" in answer.json()["error"]["message"]


def test_a_request_at_zero_waits_for_a_machine_to_be_rented(make_cluster):
    cluster = make_cluster(Renting)
    cluster.start_server()
    cluster.fleet(idle_duration="1s")
    assert "Rents" in serve(cluster, replicas="0..1", scaling=QUICK | {"metric": "rps", "target": 100}).stdout
    assert cluster.machines() == []
    assert ask(cluster).json()["name"] == "web.1"
    cluster.until_empty()


@pytest.mark.parametrize(
    "fields, said",
    [
        ({"port": None}, "'port' is missing"),
        ({"replicas": "1..4"}, "a range needs 'scaling'"),
        ({"replicas": "2.."}, "upper bound"),
        ({"scaling": {"metric": "rps", "target": 1}}, "needs a range of replicas"),
        ({"replicas": "0..2", "scaling": {"metric": "gpu_utilization", "target": 50}}, "needs a GPU"),
        ({"probes": [{"type": "http", "method": "get", "body": "x"}]}, "has no body"),
        ({"probes": [{"type": "http", "url": "/${{ env.KEY }}"}]}, "list it under 'env'"),
        ({"rate_limits": [{"rps": 1}, {"rps": 2}]}, "the prefix /"),
        ({"groups": [{"replicas": 1, "commands": ["x"]}]}, "each has its own"),
        ({"commands": None, "groups": [{"replicas": 1}]}, "nothing to run"),
        ({"commands": None, "groups": [{"replicas": 1, "router": {"type": "sglang"}}]}, "'router' is not supported"),
        ({"model": {"name": "m", "format": "tgi"}}, "write 'format: openai'"),
        ({"gateway": "mine"}, "services.domain"),
        ({"https": False}, "remove it"),
        ({"nodes": 2}, "write 'replicas'"),
    ],
)
def test_a_wrong_file_says_what_to_do(offline, fields, said):
    file = {"type": "service", "port": 80, "commands": ["x"], **fields}
    error = offline.cli("validate", "-f", offline.write("s.yml", json.dumps(file, indent=1)), code=2).stderr
    assert error.startswith("s.yml:") and said in error


def test_the_long_form_reads_back_the_same(offline):
    group = {"count": "0..2", "scaling": {"metric": "rps", "target": 0.5}, "image": "a", "spot_policy": "auto"}
    probe = {"type": "http", "body": "{}", "headers": [{"name": "A", "value": "b"}]}
    limit = {"rps": 2, "key": {"type": "header", "header": "A"}}
    service = {"type": "service", "port": "80:8000", "replicas": [group], "probes": [probe], "rate_limits": [limit]}
    for file in (service | {"model": "m", "gateway": False}, {"type": "dev-environment", "ide": "zed", "init": ["x"]}):
        long = offline.cli("validate", "-f", offline.write("a.yml", json.dumps(file))).stdout
        assert offline.cli("validate", "-f", offline.write("b.yml", long)).stdout == long


def test_a_waiting_task_takes_a_new_priority_in_place(cluster):
    cluster.submit(until_exists("go"), resources={"cpu": 8})
    for name, priority in (("first", 1), ("second", 0), ("second", 2)):
        file = {"type": "task", "name": name, "commands": [f"echo {name} >> order"], "resources": {"cpu": 8}}
        cluster.cli("apply", "-y", "-d", "-f", cluster.write("t.yml", json.dumps(file | {"priority": priority})))
    cluster.touch("go")
    cluster.cli("wait", "first", "second")
    assert (cluster.work / "order").read_text() == "second\nfirst\n"


def test_a_replica_that_is_stopped_finishes_its_requests_first(cluster):
    serve(cluster)
    slow, _ = hold(cluster, "go")
    cluster.cli("stop", "-y", "-d", "web.1")
    until_states(cluster, {"web.1": "draining", "web.2": "ready"})
    cluster.touch("go")
    assert slow.result().json()["name"] == "web.1"
    assert cluster.until("web.1", "terminated")["reason"] == "stopped by admin"


def test_a_port_that_is_taken_or_wrong_is_named(cluster):
    assert f"listens on port {cluster.port}" in serve(cluster, port=cluster.port, code=125).stderr
    assert "replica.failed  web: web.1: " in cluster.cli("event", "--run", "web").stdout
    serve(cluster, "-d", commands=["sleep 1000"])
    eventually(lambda: "nothing listens on port" in cluster.cli("why", "web").stdout)
