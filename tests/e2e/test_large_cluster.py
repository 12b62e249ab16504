"""What changes once a cluster has very many jobs. The benchmark's load generator plays most of the nodes."""

import subprocess

import pytest

from machine import eventually

NODES, JOBS = 110, 14_000


@pytest.mark.heavy
@pytest.mark.cluster(gpus="A100:40GB:2")
def test_samples_come_less_often_with_their_peaks_and_idle_runs_are_still_stopped(cluster, build):
    for uuid in cluster.gpu_uuids():
        cluster.set_gpu(uuid, "10 0")
    token = cluster.cli("node", "token").stdout.strip()
    cluster.spawn([build / "bench/inspan-bench-nodes", cluster.url, token, str(NODES)], stderr=subprocess.DEVNULL)
    eventually(lambda: len(cluster.call("GET", "cluster/state")["nodes"]) == NODES + 1, "the nodes")
    many = cluster.submit("wait", array=f"1..{JOBS}", fleets=["default"])
    eventually(lambda: cluster.show(many)["elements"]["made"] == JOBS, "the jobs to be placed")

    on_ours = {"resources": {"gpu": 1}, "fleets": ["local"]}
    # Asking for a run's metrics would have its samples sent as they are taken.
    idle = cluster.submit("sleep 1000", utilization_policy={"min_gpu_utilization": 30, "time_window": "15s"}, **on_ours)
    assert "was under 30% busy for 15s" in cluster.until(idle, "terminated")["reason"]
    samples = cluster.call("GET", f"runs/{idle}/metrics")["jobs"][0]["samples"]
    merged = [sample for sample in samples if sample["span_ms"] > 5500]
    assert merged and {sample["gpus"][0]["peak_utilization_percent"] for sample in merged} == {10}
    assert sum(sample["span_ms"] for sample in samples) >= 15_000
    cluster.kill_server()
