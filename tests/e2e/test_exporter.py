"""/metrics of the server and of an agent, as Prometheus reads them."""

import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

from cluster import REPOSITORY
from containers import until_logged
from machine import DEADLINE, GB, MB, eventually
from prometheus import Prometheus


def parsed(text: str) -> list[tuple[str, dict, float]]:
    samples = re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
    assert len(samples) == sum(not line.startswith("#") for line in text.splitlines())
    return [
        (name, dict(re.findall(r'(\w+)="((?:\\.|[^"])*)"', labels)), float(value)) for name, labels, value in samples
    ]


def values(samples, name: str, **labels) -> list[float]:
    return [value for own, has, value in samples if own == name and labels.items() <= has.items()]


def fetch(url: str, token: str = "") -> str:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=DEADLINE) as answer:
        return answer.read().decode()


@pytest.fixture
def busy(make_cluster, free_address):
    """A cluster that has every series: a busy share, a MIG instance in use, a limit and a queue."""
    cluster = make_cluster(gpus='H100:40GB,X"1\\:40GB', driver={"MIG": "1g.5gb"}, own_agent=False)
    cluster.exporter = free_address()
    cluster.agent_flags = [
        "--metrics-listen",
        cluster.exporter,
        "--metrics-token-file",
        cluster.write("token", "a-word\n"),
    ]
    cluster.start().cli("apply", "-y", "-f", cluster.write("p.yml", "type: project\nname: main\nlimits: {gpus: 4}"))
    cluster.cli("node", "price", cluster.call("GET", "overview")["nodes"][0]["name"], "2")
    share = {"share": {"memory": "10GB", "compute": 30}}
    cluster.submit_cuda("device 0 take plain 1024 say held work plain 1000000 count", share, name="train")
    cluster.submit("sleep 1000", resources={"gpu": 1}, name="slice")
    cluster.submit("true", resources={"gpu": "H100:1"}, name="queued")
    until_logged(cluster, "train", "held")
    cluster.scraper = cluster.cli("token", "create", "--metrics").stdout.strip()

    def is_measured():
        samples = parsed(fetch(f"{cluster.url}/metrics", cluster.scraper))
        return all(
            any(values(samples, series, pod="train-0"))
            for series in ("hami_container_device_utilization_ratio", "inspan_job_gpu_sm_active_ratio")
        )

    eventually(is_measured, "the agent's gauges")
    return cluster


def documented() -> dict[str, tuple[set[str], bool]]:
    """The labels of each series, and whether agents have it."""
    rows = re.findall(
        r"^\| `((?:hami|inspan)_\w+)`( \*)? \|(.*?)\|", (REPOSITORY / "docs/operators/metrics.md").read_text(), re.M
    )
    return {name: (set(re.findall(r"\w+", labels)), bool(star)) for name, star, labels in rows}


def test_both_exporters_have_the_series_of_the_reference_with_the_right_figures(busy):
    server = parsed(fetch(f"{busy.url}/metrics", busy.scraper))
    agent = parsed(fetch(f"http://{busy.exporter}/metrics", "a-word"))
    for samples, of_agent in ((server, False), (agent, True)):
        expected = {name: labels for name, (labels, both) in documented().items() if both or not of_agent}
        # This cluster has no fleet that rents; test_fuse.py reads those series.
        expected = {name: labels for name, labels in expected.items() if not name.startswith("inspan_fleet_")}
        assert {name: labels.keys() - {"zone"} for name, labels, _ in samples} == expected
        of_hami = [labels for name, labels, _ in samples if name.startswith("hami_") and name != "hami_build_info"]
        assert {labels["zone"] for labels in of_hami} == {"vGPU"}
        job = {"namespace": "main", "pod": "train-0"}
        assert values(samples, "hami_vgpu_memory_limit_bytes", **job) == [10 * GB]
        assert values(samples, "hami_vgpu_memory_used_bytes", **job) == [1324 * MB]
        assert values(samples, "hami_vgpu_memory_context_bytes", **job) == [300 * MB]
        assert values(samples, "hami_vgpu_memory_buffer_bytes", **job) == [GB]
        assert values(samples, "hami_container_device_utilization_ratio", pod="slice-0") == []
        assert values(samples, "inspan_gpu_throttle", device_index="0", cause="none") == [1]
        for series in ("inspan_gpu_sm_active_ratio", "inspan_job_gpu_sm_active_ratio"):
            assert all(0 <= ratio <= 1 for ratio in values(samples, series))
        assert 70 <= values(samples, "inspan_gpu_power_watts", device_index="0")[0] <= 670

    card = {"device_index": "0", "device_type": "NVIDIA H100 80GB HBM3", "node": busy.node()["name"]}
    assert values(server, "hami_gpu_memory_limit_bytes", **card) == [40 * GB]
    assert values(server, "hami_gpu_core_limit_ratio", **card) == [100]
    assert values(server, "hami_gpu_core_allocated_ratio", **card) == [30]
    assert values(server, "hami_node_gpu_memory_allocated_ratio", **card) == [0.25]
    assert values(server, "hami_node_gpu_overview", device_memory_limit="40960", **card) == [10 * GB]
    assert values(server, "hami_gpu_shared_count") == [1, 1]
    assert values(server, "hami_resource_quota_used", quota_name="nvidia.com/gpumem", limit="0") == [15 * 1024]
    assert values(server, "hami_resource_quota_used", quota_name="nvidia.com/gpucores", limit="400") == [130]
    assert values(server, "inspan_queue_runs", project="main") == [1]
    assert values(server, "inspan_jobs", project="main") == [2]


def test_who_may_read_what(busy):
    outsider = busy.cli("user", "add", "eve", "--project", "other", "--role", "read-only").stdout.strip()
    seen = fetch(f"{busy.url}/metrics", outsider)
    assert "hami_gpu_shared_count" in seen and "train" not in seen and '"main"' not in seen
    assert (
        "only an administrator"
        in busy.cli("token", "create", "--metrics", env={"INSPAN_TOKEN": outsider}, code=1).stderr
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        fetch(f"http://{busy.exporter}/metrics", busy.scraper)


def test_a_silent_nodes_use_is_missing_and_not_zero(busy):
    busy.kill_agent()
    eventually(lambda: "hami_host_gpu" not in fetch(f"{busy.url}/metrics", busy.scraper))
    samples = parsed(fetch(f"{busy.url}/metrics", busy.scraper))
    assert values(samples, "hami_gpu_shared_count") == [1, 1]
    busy.start_agent()


@pytest.mark.root
def test_an_agents_exporter_needs_a_token_off_loopback(offline):
    offline.own_agent = False
    offline.start_server()
    joining = ["--server", offline.url, "--token-file", offline.data / "agent-token", "--metrics-listen", "0.0.0.0:0"]
    agent = offline.spawn(["unshare", "--net", "inspan", "agent", *joining], env=offline.daemon_env)
    assert "needs --metrics-token-file" in agent.communicate(timeout=DEADLINE)[1] and agent.returncode == 2


@pytest.mark.heavy
def test_a_real_prometheus_scrapes_both_and_promtool_finds_no_fault(busy, build, free_address):
    targets = {"server": (busy.address, busy.scraper), "agent": (busy.exporter, "a-word")}
    prometheus = Prometheus(busy, build, free_address(), targets)
    tools, answers = prometheus.tools, prometheus.answers
    for address, token in targets.values():
        page = fetch(f"http://{address}/metrics", token)
        checked = subprocess.run([tools / "promtool", "check", "metrics"], input=page, text=True, capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")

    # As HAMi's dashboard does, it divides a job's use by its limit and joins a card's use to its grants.
    used = 'hami_vgpu_memory_used_bytes{pod="train-0"} / hami_vgpu_memory_limit_bytes'
    eventually(lambda: answers(used) == [1324 / 10240] * 2, "Prometheus to scrape both")
    joined = 'hami_host_gpu_memory_used_bytes{job="agent"} / on(device_uuid) hami_gpu_memory_allocated_bytes > 0'
    assert answers(joined) == [1324 / 10240]
    assert answers(r'hami_gpu_shared_count{device_type="NVIDIA X\"1\\ MIG 1g.5gb"}') == [1]
    prometheus.process.kill()
