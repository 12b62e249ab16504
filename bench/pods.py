"""Pods with shares beside plain pods under kube-scheduler alone."""

import contextlib
import json
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from bench.measures import in_turns
from bench.rigs import rig
from bench.table import Row, ratio_at_least

NODES = 20
PODS = 1000
ROUNDS = 3


def bindings_a_second(site: Any, pods: list[dict[str, Any]], plain: bool) -> float:
    """The pods are there before kube-scheduler starts. The time is from the first binding to the last."""
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(site.kube.create, pods))
    times: dict[str, float] = {}
    version = site.kube.call("GET", "pods?limit=1")["metadata"]["resourceVersion"]
    site.start_scheduler(plain)
    # The API server ends a watch that falls behind.
    while len(times) < len(pods):
        with contextlib.closing(site.kube.connection()) as connection:
            path = f"/api/v1/pods?watch=1&resourceVersion={version}"
            connection.request("GET", path, None, {"Authorization": "Bearer admin"})
            for line in connection.getresponse():
                pod = json.loads(line)["object"]
                version = pod["metadata"]["resourceVersion"]
                if "nodeName" in pod["spec"]:
                    times.setdefault(pod["metadata"]["name"], time.monotonic())
                if len(times) == len(pods):
                    break
    return (len(pods) - 1) / (max(times.values()) - min(times.values()))


def plain_pods_a_second(build: Path, nodes: int = NODES, pods: int = PODS, gpus: int = 512) -> float:
    kube = rig("kube")
    with contextlib.closing(kube.PodCluster(build)) as site:
        site.kube.start()
        for node in range(nodes):
            site.describe_node(f"n{node}", gpus=gpus)
        return bindings_a_second(site, [kube.gpu_pod(f"p{number}", gpu=1) for number in range(pods)], plain=True)


def share_pods_a_second(build: Path) -> float:
    kube = rig("kube")
    with contextlib.closing(kube.PodCluster(build)) as site:
        site.start(with_scheduler=False)
        for node in range(NODES):
            site.add_node(f"n{node}", "H100:80GB:8")
        asks = {"gpu": 1, "gpumem": 8000, "gpucores": 10, "spec": {"schedulerName": "inspan"}}
        return bindings_a_second(site, [kube.gpu_pod(f"p{number}", **asks) for number in range(PODS)], plain=False)


def beside_plain_pods(build: Path) -> Iterator[Row]:
    rivals: list[Callable[[Path], float]] = [share_pods_a_second, plain_pods_a_second]
    rates = [statistics.median(each) for each in in_turns(rivals, ROUNDS, lambda measure: measure(build))]
    yield Row(f"{PODS:,} pods bound to {NODES} nodes", "a second", rates, ratio_at_least(0.5), 0)
