"""Ordinary pods that ask for shares, under a real API server and kube-scheduler. test_kubelet.py starts them too."""

import json
import signal

import pytest

from cluster import until_exists
from kube import PodCluster, gpu_pod
from machine import GB, MB, eventually

pytestmark = pytest.mark.heavy


@pytest.fixture
def site(make_cluster) -> PodCluster:
    return make_cluster(PodCluster).start()


def why(site, name, project="default"):
    return " ".join(reason["message"] for reason in site.json("why", name, "--project", project)["reasons"])


def test_pods_and_runs_are_on_the_same_books(site):
    (uuid,) = site.add_node("a", "A100:40GB:1")
    own = site.submit(until_exists("go"), resources={"gpu": {"share": {"memory": "16GB"}}})
    site.until(own, "running")
    site.create("bytes", gpumem=8192, gpucores=30)
    site.create("part", gpumem_percentage=25)
    assert site.kube.grant("bytes") == ("a", [(uuid, 8192, 30)]) and site.kube.grant("part") == (
        "a",
        [(uuid, 10240, 0)],
    )
    site.kube.until_event(site.create("waits", gpumem=10000), "needs 9.77GB on one GPU; a has at most 6GB free")
    assert "a has at most 6GB" in why(site, "waits")
    assert {run["name"] for run in site.json("ps", "--project", "default")} == {"bytes", "part", "waits"}
    (usage,) = (project for project in site.json("usage")["projects"] if project["name"] == "default")
    assert usage["granted"]["gpus"] == 0.55
    labels = f'namespace="default",node="a",pod="bytes",container_index="0",device_uuid="{uuid}",zone="vGPU"'
    series = f"hami_vgpu_memory_allocated_bytes{{{labels}}}"
    assert f"{series} {8 * GB}" in site.api("GET", "/metrics").body.decode()
    assert "default" in json.dumps(site.call("GET", "overview"))

    site.touch("go")
    assert site.kube.grant("waits") == ("a", [(uuid, 10000, 0)])
    ended = {"name": "work", "state": {"terminated": {"exitCode": 3}}}
    site.kube.call(
        "PATCH", "namespaces/default/pods/bytes/status", {"status": {"phase": "Failed", "containerStatuses": [ended]}}
    )
    assert site.until_pod("bytes", "failed")["exit_code"] == 3
    site.remove("part")
    assert site.until_pod("part", "terminated")["reason"] == "its pod was deleted"
    site.kube.until_event(site.create("whole"), "needs 1 GPU")
    for name in ("whole", "waits"):
        site.cli("stop", "-y", name, "--project", "default")
        eventually(
            lambda: not (pod := site.kube.pod(name)) or pod["metadata"].get("deletionTimestamp"),
            f"{name} to be deleted",
        )
    assert (node := site.nodes()["a"])["available"] == node["total"]


def test_annotations_and_the_rules_of_kube_scheduler_both_hold(site):
    a100 = site.add_node("a", "A100:40GB:4")
    l4 = site.add_node("b", "L4:24GB:2", labels={"pool": "small"})
    site.add_node("c", "H100:80GB:1", taints=[{"key": "kept", "effect": "NoSchedule"}])

    def placed(name, annotations=None, **options):
        node, cards = site.kube.grant(site.create(name, annotations=annotations, **{"gpumem": 1000, **options}))
        return node, {uuid for uuid, _, _ in cards}

    assert placed("type", {"nvidia.com/use-gputype": "v100, l4"})[0] == "b"
    assert placed("not-type", {"nvidia.com/nouse-gputype": "L4"})[0] == "a"
    assert placed("uuid", {"nvidia.com/use-gpuuuid": a100[3]}) == ("a", {a100[3]})
    assert placed("not-uuid", {"nvidia.com/nouse-gpuuuid": ",".join(a100 + l4[:1])}) == ("b", {l4[1]})
    assert placed("selector", spec={"nodeSelector": {"pool": "small"}})[0] == "b"
    on_a = {"nvidia.com/use-gputype": "A100"}
    taken = placed("packed", on_a)[1] | {uuid for uuid, _, _ in site.kube.grant("not-type")[1]} | {a100[3]}
    assert len(taken) <= 2
    assert (spread := placed("spread", on_a | {"hami.io/gpu-scheduler-policy": "spread"})[1]).isdisjoint(taken)
    assert placed("mutex", on_a | {"hami.io/gpu-scheduler-policy": "mutex"})[1].isdisjoint(taken | spread)
    assert placed("numa", on_a | {"nvidia.com/numa-bind": "true"}, gpu=2)[1] in (set(a100[:2]), set(a100[2:]))

    h100 = {"nvidia.com/use-gputype": "H100"}
    site.kube.until_event(site.create("tainted", annotations=h100), "inspan: ")
    tolerant = {"tolerations": [{"key": "kept", "operator": "Exists"}]}
    assert placed("wide", {"hami.io/node-scheduler-policy": "spread"}, spec=tolerant)[0] == "c"
    site.remove("wide")
    site.kube.call("PATCH", "nodes/c", {"spec": {"taints": None}})
    assert site.kube.grant("tainted")[0] == "c"
    site.create("nowhere", spec={"nodeSelector": {"pool": "none"}})
    site.until_pod("nowhere", "pending")
    assert "didn't match Pod's node affinity" in why(site, "nowhere")

    site.kube.until_event(
        site.create("policy", annotations={"hami.io/gpu-scheduler-policy": "sprad"}), "has 'sprad', and takes binpack"
    )
    site.kube.until_event(site.create("percent", gpumem_percentage=101), "can be at most 100")
    site.kube.until_event(site.create("unit", gpumem="3Gi"), "is a number of MB")


def test_the_tightest_resource_quota_is_honoured(site):
    site.add_node("a")
    site.kube.call("POST", "namespaces", {"metadata": {"name": "lab"}})
    quotas = {
        "tight": {"limits.nvidia.com/gpumem": "25000"},
        "wide": {"limits.nvidia.com/gpumem": "99999", "limits.nvidia.com/gpucores": "50"},
    }
    for name, hard in quotas.items():
        site.kube.call("POST", "namespaces/lab/resourcequotas", {"metadata": {"name": name}, "spec": {"hard": hard}})
    site.kube.grant(site.create("first", "lab", gpumem_percentage=50, gpucores=40), "lab")
    site.kube.until_event(
        site.create("memory", "lab", gpumem=5000),
        "tight limits nvidia.com/gpumem to 25000, of which 20480 is in use",
        "lab",
    )
    site.kube.until_event(
        site.create("cores", "lab", gpumem=100, gpucores=20), "wide limits nvidia.com/gpucores to 50", "lab"
    )
    assert "ResourceQuota tight" in why(site, "memory", "lab")
    site.kube.grant(site.create("elsewhere", gpumem=30000))
    site.remove("first", "lab")
    assert [site.kube.grant(name, "lab")[1][0][1] for name in ("memory", "cores")] == [5000, 100]


def test_a_node_that_moves_over_has_its_pods_booked_before_it_takes_any(site):
    site.add_node("a")
    site.broker.send_signal(signal.SIGSTOP)
    site.describe_node("b")
    site.add_agent("b", "A100:40GB:2")
    first, second = (gpu["uuid"] for gpu in eventually(lambda: site.nodes().get("b"), "b to join")["gpus"])
    devices = {
        "hami.io/vgpu-devices-allocated": f"{first},NVIDIA,30000,60:;{first},NVIDIA,2000,10:{second},NVIDIA,40960,100:;"
    }
    old = gpu_pod("old", devices, "1", {"nodeName": "b", "schedulerName": "hami-scheduler"}, gpu=1, gpumem=30000)
    site.kube.create(old)
    plain = gpu_pod("plain", spec={"nodeName": "b"})
    plain["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "2500m", "memory": "1Gi"}}
    site.kube.create(plain)
    assert "b takes no work until" in site.cli("status").stdout
    site.broker.send_signal(signal.SIGCONT)
    (job,) = site.until_pod("old", "provisioning")["jobs"]
    assert {(gpu["uuid"], gpu["memory_bytes"], gpu["compute_percent"]) for gpu in job["devices"]} == {
        (first, 32000 * MB, 70),
        (second, 40 * GB, 100),
    }
    eventually(lambda: site.nodes()["b"]["available"]["cpus"] == 4.5, "every pod's cores to be counted")
    assert site.nodes()["b"]["available"]["memory_bytes"] == 7 * GB
    on_b = {"nvidia.com/use-gpuuuid": f"{first},{second}"}
    site.kube.until_event(site.create("new", annotations=on_b, gpumem=9000), "at most 8.75GB")
    for name in ("old", "plain"):
        site.remove(name)
    assert site.kube.grant("new")[0] == "b"
    eventually(lambda: site.nodes()["b"]["available"]["cpus"] == 8, "the cores to be free")


def test_nothing_is_lost_or_granted_twice_when_any_part_is_away(site):
    site.add_node("a", "A100:40GB:1")
    for name in ("stays", "goes"):
        site.kube.grant(site.create(name, gpumem=20000))
    site.kill_server()
    site.kube.until_event(site.create("early", gpumem=20000), "cannot reach inspan's server")
    site.start_scheduler(plain=True)
    plain = site.kube.create(gpu_pod("plain"))
    eventually(lambda: site.kube.pod(plain)["spec"].get("nodeName"), "a pod without GPUs to be bound")
    site.start_server()
    site.until_pod("early", "pending")

    # The deletion falls in a gap of the watch, which has expired by the time that it goes on.
    site.broker.send_signal(signal.SIGSTOP)
    for gap in range(2):
        site.kube.api_server.kill()
        site.kube.api_server.wait()
        site.kube.start_api_server()
        for number in range(0 if gap else 510):
            site.kube.create(gpu_pod(f"filler-{number}", spec={"schedulerName": "none"}))
        if not gap:
            site.remove("goes")
    site.broker.send_signal(signal.SIGCONT)
    site.until_pod("goes", "terminated")
    site.kube.grant("early")

    site.broker.kill()
    site.broker.wait()
    site.start_broker("guest")
    eventually(lambda: 'User "guest" cannot list' in site.daemon_log(), "it to be refused")
    site.kube.until_event(site.create("late", gpumem=20000), 'User "guest" cannot list resource')
    site.broker.kill()
    site.broker.wait()
    site.remove("early")
    site.start_broker()
    site.kube.grant("late")
    assert {run["name"] for run in site.json("ps", "--project", "default")} == {"stays", "late"}


def test_pods_that_are_placed_ahead_move_where_kube_scheduler_disagrees(make_cluster):
    site = make_cluster(PodCluster).start(with_scheduler=False)
    for name in ("a", "b"):
        site.add_node(name, "A100:40GB:1")
    site.kube.call("PATCH", "nodes/a/status", {"status": {"allocatable": {"pods": "2"}}})
    site.kube.call("PATCH", "nodes/b/status", {"status": {"allocatable": {"pods": "4"}}})
    names = [site.create(f"pod-{number}", gpumem=4000) for number in range(6)]
    site.start_scheduler()
    assert sorted(site.kube.grant(name)[0] for name in names) == list("aabbbb")
    for name in names:
        assert site.until_pod(name, "provisioning")["jobs"][0]["node"] == site.kube.grant(name)[0]
