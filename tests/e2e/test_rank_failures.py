"""What a run says and does when one of its ranks crashes, exits with 75 or hangs."""

import os
import signal
import sys

import psutil
import pytest

from cluster import until_exists
from containers import in_work
from machine import eventually
from ranks import tool, torchrun

# The ranks sum a number until the test writes the file `fault`, and then run the text that follows.
TRAINER = """
import os, sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
time.sleep(2)  # A supervisor looks for ranks once a second.
with open(f"ready{rank}", "w") as out:
    print(os.getpid(), file=out)

def step():
    dist.all_reduce(seen := torch.tensor(int(os.path.exists("fault"))))
    time.sleep(0.02)
    return seen.item()

while not step():
    print("step")
"""
ONCE = {"on_events": ["error"], "max_attempts": 1}


def train(cluster, after_fault: str, ranks: int, **fields) -> str:
    cluster.write("train.py", TRAINER + after_fault)
    run = cluster.submit(torchrun("train.py", ranks), **fields)
    for rank in range(ranks * fields.get("nodes", 1)):
        cluster.read_when_written(f"ready{rank}")
    return run


@pytest.fixture
def pair(lab):
    for name in ("one", "two"):
        lab.add_node(name)
    lab.env["GLOO_SOCKET_IFNAME"] = "eth0"
    return lab


@pytest.mark.heavy
def test_exit_code_75_passes_through_torchrun_and_the_other_rank_finishes_saving(cluster):
    saving = """
while rank == 0 and not os.path.exists("go"):
    time.sleep(0.02)
print("saved", rank)
sys.exit(75)
"""
    run = train(cluster, saving, 2, stop_duration="10m")
    launcher = psutil.Process(int(cluster.read_when_written("ready0"))).parent()
    cluster.touch("fault")
    eventually(lambda: launcher.status() == psutil.STATUS_STOPPED, "torchrun to be paused")
    cluster.touch("go")
    shown = cluster.until(run, "failed")
    assert shown["jobs"][0]["exit_code"] == 75 and "saved but not finished" in shown["reason"]
    assert "saved 0" in cluster.log(run)


@pytest.mark.heavy
def test_without_a_retry_torchrun_ends_by_itself_and_the_reason_names_the_rank(cluster):
    run = train(cluster, "os._exit(3) if rank == 1 else time.sleep(1000)", 2)
    cluster.touch("fault")
    assert cluster.until(run, "failed")["reason"] == "exited with code 1 after rank 1 exited with code 3"
    assert "Root Cause" in cluster.log(run)


@pytest.mark.heavy
def test_with_a_retry_a_crash_ends_the_job_though_the_other_rank_ignores_signals(cluster):
    stuck = """
import signal
for each in (signal.SIGINT, signal.SIGTERM):
    signal.signal(each, lambda *_: None)
dist.barrier()
os._exit(3) if rank == 1 else time.sleep(1000)
"""
    run = train(cluster, stuck, 2, retry=ONCE, stop_duration="off")
    cluster.touch("fault")
    shown = cluster.until(run, "failed")
    assert shown["reason"].startswith("rank 1 exited with code 3") and shown["jobs"][0]["exit_code"] == 3


@pytest.mark.heavy
@pytest.mark.root
@pytest.mark.parametrize("retry", [ONCE, False])
@pytest.mark.parametrize("fault", ["exception", "kill"])
def test_a_gang_names_the_rank_that_failed_first(pair, fault, retry):
    run = train(pair, "assert rank != 1, 'a bad batch'\nstep()", 1, nodes=2, retry=retry)
    if fault == "kill":
        os.kill(int(pair.read_when_written("ready1")), signal.SIGKILL)
    else:
        pair.touch("fault")
    reason = pair.until(run, "failed")["reason"]
    assert reason.startswith("job 1 on "), reason
    assert "SignalException" not in pair.log(run)
    assert ("rank 1 was killed by signal 9" if fault == "kill" else "a bad batch") in reason + pair.log(run)


@pytest.mark.root
def test_a_job_that_is_slow_to_exit_after_its_exception_is_still_the_cause(pair):
    slow = "import atexit, time; atexit.register(time.sleep, 1000); raise ValueError('a bad batch')"
    culprit = f'{sys.executable} -c "{slow}"'
    victim = f"{until_exists('go')}; echo 'RuntimeError: [gloo/tcp/pair.cc] Connection closed by peer' >&2; exit 1"
    run = pair.submit(f"if [ $INSPAN_NODE_RANK = 1 ]; then {culprit}; else {victim}; fi", nodes=2)
    pair.until(run, "running")
    eventually(lambda: "ValueError" in pair.cli("logs", run, "--job", "1").stdout, "the exception")
    pair.touch("go")
    reason = pair.until(run, "failed")["reason"]
    assert reason.startswith("job 1 on ") and "failed with ValueError: a bad batch" in reason


@pytest.mark.root
def test_after_a_peers_failure_a_stuck_job_is_killed_and_one_that_writes_is_not(pair):
    pair.add_node("three")
    script = f"""case $INSPAN_NODE_RANK in
      0) {until_exists("go")}; exit 1;;
      1) trap '' INT; echo >ready1; sleep 1000;;
      2) exec {sys.executable} writer.py;;
    esac"""
    writing = """
import signal, time
def save(*_):
    with open("checkpoint", "wb", buffering=0) as out:
        for _ in range(350):
            out.write(bytes(100_000))
            time.sleep(0.02)
    open("saved", "w")
    raise SystemExit
signal.signal(signal.SIGINT, save)
print(file=open("ready2", "w"))
time.sleep(1000)
"""
    pair.write("writer.py", writing)
    run = pair.submit(script, nodes=3, stop_duration="off")
    for name in ("ready1", "ready2"):
        pair.read_when_written(name)
    pair.touch("go")
    assert [job["exit_code"] for job in pair.until(run, "failed")["jobs"]] == [1, 137, 0]
    assert (pair.work / "saved").exists()


@pytest.mark.root
def test_a_job_that_is_saving_is_not_signalled_when_its_peer_exits_with_75(pair):
    saving = """
import os, sys, time
with open("checkpoint", "wb", buffering=0) as out:
    while not os.path.exists("go"):
        out.write(bytes(50_000))
        time.sleep(0.02)
    for _ in range(100):
        out.write(bytes(50_000))
        time.sleep(0.02)
open("saved", "w")
time.sleep(1000)
"""
    saver = f"{sys.executable} {pair.write('saver.py', saving)}"
    script = f"if [ $INSPAN_NODE_RANK = 0 ]; then {saver}; else {until_exists('checkpoint')}; exit 75; fi"
    run = pair.submit(script, nodes=2, stop_duration="10m")
    pair.until(run, "terminating")
    pair.touch("go")
    assert [job["exit_code"] for job in pair.until(run, "failed")["jobs"]] == [130, 75]
    assert (pair.work / "saved").exists()


HANG = """
def load_batch():
    time.sleep(1000)
load_batch() if rank == 1 else step()
"""


def hang(cluster, **fields) -> tuple[str, str]:
    """Returns the reason and the log. A loop keeps the log alive for as long as PyTorch takes to start."""
    cluster.write("train.py", TRAINER + HANG)
    cluster.touch("fault")
    starting = "until [ -e ready0 -a -e ready1 ]; do echo starting; sleep 0.5; done &"
    run = cluster.submit(starting, torchrun("train.py", 2), progress_timeout="4s", **fields)
    return cluster.until(run, "failed")["reason"], cluster.log(run)


@pytest.mark.heavy
@pytest.mark.root
@pytest.mark.parametrize("owner", ["job", "node"])
def test_a_hung_rank_is_named_with_py_spy(make_cluster, build, owner):
    cluster = make_cluster()
    path = {"PATH": f"{cluster.env['PATH']}:{tool(build, 'py-spy').parent}"}
    cluster.daemon_env |= path if owner == "node" else {}
    reason, log = hang(cluster.start(), env=path if owner == "job" else {})
    assert "rank 1 (job 0 on " in reason and "it was in load_batch (train.py:" in reason, reason
    assert "the stack of rank 0" in log and "all_reduce (" in log and "the stack of rank 1" in log


@pytest.mark.heavy
def test_without_py_spy_the_run_says_that_it_cannot_tell(cluster):
    reason, log = hang(cluster)
    assert "cannot tell which rank hung; with py-spy installed" in reason, reason
    assert "inspan: rank 1 is in " in log


def stand_in_py_spy(cluster, body: str) -> None:
    (cluster.work / "bin").mkdir()
    (cluster.work / cluster.write("bin/py-spy", f"#!/bin/sh\n{body}\n")).chmod(0o755)


def test_a_py_spy_that_hangs_does_not_keep_the_answer_back(cluster):
    stand_in_py_spy(cluster, "exec sleep 1000")
    run = cluster.submit("PATH=$PWD/bin:$PATH sleep 1000", progress_timeout="1s")
    cluster.until(run, "failed")
    assert "inspan: sleep is in " in cluster.log(run)


@pytest.mark.heavy
def test_in_a_container_py_spy_has_the_jobs_rights_and_secrets_stay_masked(cluster, image):
    cluster.work.chmod(0o755)
    stand_in_py_spy(cluster, 'echo "Thread 1"; echo "    $(cat /proc/$4/comm)_$(id -u)_$API_TOKEN (a.py:1)"')
    fields = {"image": image, "user": "1234", "env": {"API_TOKEN": "a-very-secret-token"}, **in_work(cluster)}
    run = cluster.submit("PATH=/work/bin:$PATH /bin/sleep 1000", progress_timeout="2s", **fields)
    for text in (cluster.until(run, "failed")["reason"], cluster.log(run)):
        assert "sleep_1234_" in text and "very-secret" not in text, text
