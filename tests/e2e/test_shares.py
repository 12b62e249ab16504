"""Holding jobs to their shares of a GPU's memory and time, on the stand-in driver."""

import subprocess
import sys

import pytest

from cluster import REPOSITORY, until_exists
from containers import until_logged
from machine import DEADLINE, GB, MB, eventually, is_alive, needs_program

pytestmark = pytest.mark.cluster(gpus="A100:40GB")

TWO_GB = {"share": {"memory": "2GB"}}
CONTEXT_MB = 300
ROOM_MB = 2048 - CONTEXT_MB
EMPTY = f"{ROOM_MB} 2048 2048"
KINDS = "plain pitched managed crossed array array3d mipmap async pool graph mapped".split()


def printed(cluster, steps: str, gpu=TWO_GB, **fields) -> list[str]:
    run = cluster.submit_cuda(steps, gpu, **fields)
    cluster.until(run, "done")
    return cluster.log(run).splitlines()


@pytest.mark.parametrize("route", ["linked", "dlsym", "runtime", "linked twins", "dlsym twins", "runtime twins"])
def test_every_kind_of_memory_counts_against_the_share_by_every_route(cluster, route):
    each = "take {0} 1024 info take plain 1024 give info take {0} 2048 info"
    lines = printed(cluster, f"{route} device 0 info " + " ".join(each.format(kind) for kind in KINDS))
    assert lines[0] == EMPTY
    expected = ["ok", f"{ROOM_MB - 1024} 2048 2048", "refused", EMPTY, "refused", EMPTY]
    # What a graph keeps is not in use once it has run, so it makes way.
    of_graph = ["ok", f"{ROOM_MB - 1024} 2048 2048", "ok", EMPTY, "refused", EMPTY]
    outcomes = {kind: lines[1 + 6 * place :][:6] for place, kind in enumerate(KINDS)}  # noqa: E203
    assert outcomes == dict.fromkeys(KINDS, expected) | {"graph": of_graph}


@pytest.mark.parametrize("route", ["linked", "runtime"])
def test_a_module_or_stack_that_would_get_the_job_ended_is_refused_and_given_back(cluster, route):
    steps = " ".join(f"take {kind} 1024 info take {kind} 128 give" for kind in ("module", "stack", "kernel"))
    lines = printed(cluster, f"{route} device 0 take plain {ROOM_MB} {steps}")
    assert lines == ["ok", *["refused", "0 2048 2048", "ok"] * 3]


def test_a_reset_frees_all_and_the_hosts_memory_is_not_counted(cluster):
    steps = "device 0 take plain 1024 take array 512 reset info take host 4096 info"
    assert printed(cluster, steps) == ["ok", "ok", EMPTY, "ok", EMPTY]


def test_a_whole_gpu_has_no_preload_and_a_share_keeps_the_jobs_own(cluster):
    assert printed(cluster, "device 0 info", 1, before='test -z "$LD_PRELOAD" &&') == ["40660 40960 40960"]
    shown = cluster.cli("run", "--gpu", "0.5", "-e", "LD_PRELOAD=libm.so.6", "--", "printenv", "LD_PRELOAD").stdout
    assert shown.endswith("/libinspan-share.so:libm.so.6\n")


def test_a_lookup_of_the_next_symbol_is_still_relative_to_its_caller(cluster):
    source = cluster.write(
        "next.c",
        """#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        int puts(const char* text) {
          int (*next)(const char*) = dlsym(RTLD_NEXT, "puts");
          return next == puts ? -1 : next("wrapped");
        }""",
    )
    subprocess.run([needs_program("gcc"), "-shared", "-fPIC", "-o", "next.so", source], cwd=cluster.work, check=True)
    program = "import ctypes; ctypes.CDLL(None).puts(b'plain')"
    preload = f"LD_PRELOAD={cluster.work}/next.so"
    assert cluster.cli("run", "--gpu", "0.5", "-e", preload, "--", sys.executable, "-c", program).stdout == "wrapped\n"


@pytest.mark.cluster(gpus="A100:40GB:3")
def test_nvml_and_cuda_agree_on_each_gpu_though_they_number_them_differently(cluster):
    cluster.until(cluster.submit("sleep 1000", resources={"gpu": 1}), "running")
    smi = f"{REPOSITORY}/tests/stand_ins/nvidia_smi.py --query-gpu=memory.total,memory.used"
    holder = f"CUDA_VISIBLE_DEVICES=1,0 {cluster.share_job} device 0 take plain 1024 say held await end >held &"
    before = f"{holder} until grep -qs held held; do sleep 0.05; done; {smi}; exec"
    lines = printed(cluster, "device 0 info", TWO_GB | {"count": 2}, before=before)
    not_granted = [] if cluster.node()["enforced"]["devices"] else ["40960, 0"]
    assert lines == ["2048, 0", f"2048, {1024 + CONTEXT_MB}", *not_granted, EMPTY]


def test_only_the_job_that_passes_its_share_is_refused_and_each_is_measured_alone(cluster):
    greedy = cluster.submit_cuda("device 0 take plain 1024 take plain 1024 say end await end", TWO_GB)
    assert until_logged(cluster, greedy, "end").split() == ["ok", "refused", "end"]
    other = cluster.submit_cuda("device 0 take plain 512 work plain 1000000 count", TWO_GB)

    def figures(run):
        return [(memory, bool(percent)) for percent, memory in cluster.gpu_figures(run)[-1:]]

    eventually(lambda: figures(other) == [((512 + CONTEXT_MB) * MB, True)], "the busy job's sample")
    eventually(lambda: figures(greedy) == [((1024 + CONTEXT_MB) * MB, False)], "the idle job's sample")


def test_a_job_that_drops_the_preload_and_passes_its_share_is_ended_with_the_numbers(cluster):
    modest = cluster.submit_cuda("device 0 take plain 1024 await end", TWO_GB, before="exec env -u LD_PRELOAD")
    greedy = cluster.submit_cuda("device 0 take plain 3796 await end", TWO_GB, before="exec env -u LD_PRELOAD")
    assert cluster.until(greedy, "failed")["reason"] == "over its share: it held 4GB of GPU 0, and was granted 2GB"
    cluster.touch("end")
    cluster.until(modest, "done")


def test_memory_that_cannot_be_attributed_is_unknown_and_ends_nothing(cluster):
    run = cluster.submit_cuda("device 0 await end", TWO_GB)
    cluster.until(run, "running")
    no_process = 2**22 + 1
    cluster.set_gpu(cluster.gpu_uuids()[0] + ".processes", f"{no_process} {10 * GB} compute\n")
    eventually(lambda: "unknown processes hold 8" in cluster.cli("status", "-v").stdout, "the unknown memory")
    cluster.touch("end")
    cluster.until(run, "done")


def test_the_ledger_ends_at_zero_after_a_million_allocations_and_kills_in_their_midst(cluster):
    victim = f"{cluster.share_job} device 0 say started churn 1000000000 >started &"
    kill = f"rm -f started; {victim} until grep -qs started started; do sleep 0.01; done; kill -9 $!; wait"
    before = f"for round in 1 2 3 4 5; do {kill}; done 2>/dev/null; exec"
    assert printed(cluster, "device 0 churn 1000000 info", before=before) == [EMPTY]


def test_a_child_that_outlives_its_parent_does_not_keep_the_parents_memory_charged(cluster):
    before = f"{cluster.share_job} device 0 take plain 1024 fork end; exec"
    assert printed(cluster, "device 0 info", before=before) == ["ok", EMPTY]


@pytest.mark.cluster(gpus="A100:40GB", driver={"CONTEXT": "10MB"})
def test_300_processes_that_start_at_once_cannot_pass_the_limit_together(cluster):
    each = f"{cluster.share_job} await go device 0 take plain 100 await end >>outcomes &"
    before = f"for rank in $(seq 300); do {each} done; touch go; {until_exists('end')}; wait; exec"
    run = cluster.submit_cuda("say over", {"share": {"memory": "10GB"}}, before=before)
    outcomes = cluster.work / "outcomes"
    eventually(lambda: outcomes.exists() and len(outcomes.read_text().split()) == 300, "every process to have tried")
    smi = [REPOSITORY / "tests/stand_ins/nvidia_smi.py", "--query-gpu=memory.used"]
    used = int(cluster.spawn(smi, env=cluster.driver_env).communicate(timeout=DEADLINE)[0])
    assert 5 * 1024 < used <= 10 * 1024 and "refused" in outcomes.read_text()
    cluster.touch("end")
    cluster.until(run, "done")


def launches(cluster, name: str) -> int:
    path = cluster.work / name
    return int(path.read_text() or 0) if path.exists() else 0


def until_launched(cluster, name: str, more: int) -> None:
    wanted = launches(cluster, name) + more
    eventually(lambda: launches(cluster, name) >= wanted, f"{name} to launch {more} more")


def busy(cluster, name: str, percent: int, style: str, route: str = "dlsym") -> str:
    run = cluster.submit_cuda(f"{route} device 0 work {style} 2000000 {name}", {"share": {"compute": percent}})
    until_launched(cluster, name, 1)
    return run


def large_gets_more(cluster) -> bool:
    """The split is in tests/unit/shares, and the benchmark measures it. Left alone, this GPU would give 1 to 1."""
    before = launches(cluster, "small"), launches(cluster, "large")
    until_launched(cluster, "small", 150)
    return 1.8 < (launches(cluster, "large") - before[1]) / (launches(cluster, "small") - before[0]) < 3


@pytest.mark.parametrize(
    "style, route",
    [("plain", "linked"), ("graph", "runtime twins"), ("sync", "dlsym"), ("cooperative", "runtime"), ("extended", "")],
)
def test_two_busy_shares_get_about_3_to_7(cluster, style, route):
    busy(cluster, "small", 30, style, route)
    busy(cluster, "large", 70, style, route)
    eventually(lambda: large_gets_more(cluster), "a split of about 3 to 7")


def beside_busy_neighbours(cluster, steps: str, percent: int):
    """Starts a job on both GPUs and a neighbour on each. Gives a function for its time over the slower neighbour's."""
    cluster.submit_cuda(f"{steps} 500000 both", {"count": 2, "share": {"compute": percent}})
    until_launched(cluster, "both", 1)
    for name in ("first", "second"):
        busy(cluster, name, 100 - percent, "plain")

    def ratio() -> float:
        before = {name: launches(cluster, name) for name in ("both", "first", "second")}
        for name in ("first", "second"):
            until_launched(cluster, name, 300)
        own, *others = (launches(cluster, name) - was for name, was in before.items())
        return own / (4 * min(others))

    ratio()  # The jobs work off what they queued while they were alone.
    return ratio


@pytest.mark.cluster(gpus="A100:40GB:2")
@pytest.mark.parametrize("how", ["processes", "thread"])
def test_a_job_with_collectives_keeps_pace_with_busy_neighbours(cluster, how):
    ratio = beside_busy_neighbours(cluster, f"ranks 2 {how} 2", 50)
    eventually(lambda: all(ratio() > 0.5 for _ in range(2)), "the ranks to get half as much as a neighbour")


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_a_launch_counts_on_its_streams_gpu_whichever_context_is_current(cluster):
    ratio = beside_busy_neighbours(cluster, "device 1 elsewhere 0 work plain", 20)
    eventually(lambda: all(0.15 < ratio() < 0.35 for _ in range(2)), "a split of about 2 to 8")


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_stream_ordered_memory_counts_on_its_streams_gpu_whichever_context_is_current(cluster):
    steps = "device 1 elsewhere 0 take async 1024 take async 1024 info"
    assert printed(cluster, steps, TWO_GB | {"count": 2}) == ["ok", "refused", EMPTY]


def test_a_saturating_job_gets_more_than_its_percentage_beside_a_light_one(cluster):
    cluster.submit_cuda("device 0 gap 100000 work plain 10000 light", {"share": {"compute": 80}})
    until_launched(cluster, "light", 1)
    run = busy(cluster, "heavy", 20, "plain")

    def gets_most() -> bool:
        recent = [percent or 0 for percent, _ in cluster.gpu_figures(run)[2:][-2:]]
        return len(recent) == 2 and min(recent) > 75

    eventually(gets_most, "most of the GPU to go to the saturating job")
    until_launched(cluster, "light", 1000)


@pytest.mark.root
def test_a_run_on_several_nodes_books_half_of_the_time_and_leaves_the_rest_also_under_a_new_agent(lab):
    hosts = [lab.add_node(name, gpus="A100:40GB") for name in ("one", "two")]
    lab.driver_env["INSPAN_TEST_GPUS"] = "A100:40GB"
    before = "INSPAN_TEST_GPU_SEED=$(cat seed-$NVIDIA_VISIBLE_DEVICES) exec"
    for name, node in lab.nodes().items():
        for gpu in node["gpus"]:
            lab.write(f"seed-{gpu['uuid']}", name)
    work = "device 0 work plain 2000000"
    gang = lab.submit_cuda(f"{work} rank$INSPAN_NODE_RANK", {"share": {"compute": 10}}, before, nodes=2)
    for rank in ("rank0", "rank1"):
        until_launched(lab, rank, 1)
    assert "reserved 50% of the time" in " ".join(lab.cli("show", gang).stdout.split())
    assert lab.show(gang)["jobs"][0]["devices"][0]["memory_bytes"] == 4096 * MB
    larger = lab.submit("true", resources={"gpu": {"share": {"compute": 70}}})
    assert lab.show(larger)["status"] == "pending"
    lab.cli("stop", "-y", larger)
    lab.submit_cuda(f"{work} neighbour", {"share": {"compute": 50}}, before)
    until_launched(lab, "neighbour", 1)

    def neighbour_gets_half() -> bool:
        was = [launches(lab, name) for name in ("rank0", "rank1", "neighbour")]
        until_launched(lab, "neighbour", 400)
        *ranks, neighbour = (launches(lab, name) - each for name, each in zip(("rank0", "rank1", "neighbour"), was))
        return 0.8 < min(ranks) / neighbour < 1.2

    for host in hosts:
        host.kill_agent()
        host.start_agent()
    eventually(lambda: all(neighbour_gets_half() for _ in range(2)), "the neighbour to get half of its GPU")


def test_taking_turns_does_not_spoil_a_capture(cluster):
    runs = [busy(cluster, "small", 30, "capture"), busy(cluster, "large", 70, "capture")]
    until_launched(cluster, "small", 200)
    assert [cluster.show(run)["status"] for run in runs] == ["running"] * 2


def test_idle_time_is_lent_out_unless_the_share_is_strict(cluster):
    def utilization(run):
        return [(0, 0), *cluster.gpu_figures(run)[6:]][-1][0] or 0

    lent = busy(cluster, "lent", 20, "plain")
    eventually(lambda: utilization(lent) > 90, "the whole GPU to be lent")
    cluster.cli("stop", "-y", lent)
    variables = [flag for name, value in cluster.driver_env.items() for flag in ("-e", f"{name}={value}")]
    steps = [cluster.share_job, *"device 0 work plain 2000000 strict".split()]
    strict = cluster.cli("run", "-d", "--gpu", "0.2", "--gpu-strict", *variables, "--", *steps).stdout.strip()
    until_launched(cluster, "strict", 300)
    eventually(lambda: 10 <= utilization(strict) <= 25, "a fifth of the GPU")


@pytest.mark.cluster(gpus="A100:40GB", own_agent=False)
def test_jobs_work_on_while_the_agent_is_away_and_take_turns_again_once_it_is_back(cluster):
    busy(cluster, "small", 30, "plain")
    busy(cluster, "large", 70, "plain")
    cluster.kill_agent()
    until_launched(cluster, "small", 300)
    cluster.start_agent()
    eventually(lambda: large_gets_more(cluster), "a split of about 3 to 7")


def test_a_tenant_that_is_frozen_in_its_turn_does_not_hold_up_the_other(cluster):
    busy(cluster, "large", 70, "plain")
    (frozen,) = cluster.processes("share-job")
    frozen.suspend()
    busy(cluster, "small", 30, "plain")
    until_launched(cluster, "small", 500)
    assert is_alive(frozen.pid)


@pytest.mark.cluster(gpus="L40S:46068MB", cpus=32, memory="32GB", driver={"RESERVED": "450MB"})
def test_shares_are_booked_against_what_the_driver_leaves(cluster):
    for _ in range(24):
        cluster.submit(
            "sleep 1000", resources={"gpu": {"name": "L40S", "memory": "48GB", "share": {"memory": "2000MB"}}}
        )
    assert sum(run["status"] == "pending" for run in cluster.json("ps")) == 2
    cluster.cli("stop", "-y", "--abort", *(run["name"] for run in cluster.json("ps")))
    assert cluster.json("run", "--gpu", "1", "--", "true")["jobs"][0]["devices"][0]["memory_bytes"] == 46068 * MB


def test_a_work_folder_that_nothing_can_be_preloaded_from_fails_the_job_with_the_cause(make_cluster):
    cluster = make_cluster(gpus="A100:40GB", own_agent=False)
    cluster.agent_flags = ["--work-dir", str(cluster.root / "with space")]
    assert "another --work-dir" in cluster.start().cli("run", "--gpu", "0.5", "--", "true", code=125).stderr
