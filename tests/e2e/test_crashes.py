"""Promises 1, 2 and 4 while server, agent and supervisor are killed."""

import contextlib
import http.client
import os
import random
import re
import signal
import sys
import threading
import time
from datetime import datetime
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import until_exists
from jobs import numbered_lines
from machine import DEADLINE, eventually, is_alive, remove_cgroup

# As a daemon does that sets its title.
BLANKED = """
import ctypes, time
ctypes.memset(ctypes.POINTER(ctypes.c_void_p).in_dll(ctypes.CDLL(None), "environ")[0], 0, 4)
print("blanked", flush=True)
time.sleep(1000)
"""

KILLS = 14

# mkdir is atomic, so it fails for a job that starts twice and for a GPU that two jobs hold at once.
JOB = """
mkdir started-$INSPAN_RUN_NAME || echo $INSPAN_RUN_NAME started twice >>broken
gpus=${{NVIDIA_VISIBLE_DEVICES#void}}
for gpu in ${{gpus//,/ }}; do mkdir $gpu || echo $gpu granted twice >>broken; done
seq 20000; sleep {pause}; seq 20001 40000
for gpu in ${{gpus//,/ }}; do rmdir $gpu; done
exit {code}
"""


def submit_until_told(cluster, chance: random.Random, enough: threading.Event) -> dict[str, int]:
    """Returns each acknowledged run's exit code. Like the CLI, it repeats a request that got no answer."""
    codes = {}
    while not enough.wait(chance.uniform(0, 0.15)):
        name, code = f"job-{len(codes)}", chance.choice([0, 0, 3])
        script = JOB.format(pause=chance.choice([0, 0.05, 0.3]), code=code)
        task = cluster.task(
            script, name=name, resources={"gpu": chance.randint(0, 2), "cpu": "0.5..", "memory": "64MB.."}
        )

        def acknowledged() -> bool:
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                return cluster.call("POST", "runs", task, headers={"Idempotency-Key": name})["name"] == name

        eventually(acknowledged, "the server to answer")
        codes[name] = code
    return codes


@pytest.mark.parametrize("own_agent, seed", [(True, 1), (True, 2), (False, 3), (False, 4)])
def test_a_stream_of_jobs_survives_kills_at_random_moments(make_cluster, own_agent, seed):
    cluster = make_cluster(gpus="A100:40GB:4", own_agent=own_agent).start()
    counter = "i=0; until [ -e go ]; do echo $((++i)); sleep 0.01; done; echo $i >counted"
    attached = cluster.spawn(["inspan", "run", "-n", "long", "--", "bash", "-c", counter])
    first_line = attached.stdout.readline()
    chance, enough = random.Random(seed), threading.Event()
    with ThreadPoolExecutor() as pool:
        stream = pool.submit(submit_until_told, cluster, random.Random(seed), enough)
        try:
            for _ in range(KILLS):
                time.sleep(chance.uniform(0, 0.5))
                victims = chance.choice([["server"], ["agent"], ["server", "agent"]])
                for victim in victims:
                    getattr(cluster, f"kill_{victim}")()
                time.sleep(chance.uniform(0, 0.1))
                if "agent" in victims and not own_agent:
                    cluster.start_agent()
                if "server" in victims:
                    cluster.start_server()
        finally:
            enough.set()
        codes = stream.result()

    cluster.touch("go")
    assert first_line + attached.stdout.read() == numbered_lines(int(cluster.read_when_written("counted")))
    assert attached.wait(DEADLINE) == 0
    eventually(lambda: not cluster.call("GET", "runs"), "every run to end")
    runs = cluster.json("ps", "-a")
    assert sorted((run["name"], run["exit_code"]) for run in runs) == sorted({**codes, "long": 0}.items())
    assert not (cluster.work / "broken").exists(), (cluster.work / "broken").read_text()
    assert {run["jobs"][0]["attempts"] for run in runs} == {1}
    whole = numbered_lines(40000)
    assert [name for name in codes if cluster.log(name) != whole] == []
    eventually(lambda: not any(cluster.agent_data.glob("attempts/*")), "the agent to forget every attempt")


@pytest.mark.cluster(own_agent=False, gpus="A100:40GB:1")
def test_a_silent_nodes_job_is_unknown_and_keeps_its_grant(cluster):
    run = cluster.submit("echo $$ >pid", "sleep 1000", resources={"gpu": 1})
    pid = int(cluster.read_when_written("pid"))
    cluster.kill_agent()
    assert cluster.until(run, "unknown")["jobs"][0]["used"]["cpus"] is None
    node = cluster.node()
    assert (node["status"], node["available"]["gpus"]) == ("unknown", 0)

    cluster.cli("stop", run, "-y", "-d")
    cluster.kill_server()
    cluster.start_server()
    assert cluster.show(run)["status"] == "terminating" and is_alive(pid)
    cluster.start_agent()
    cluster.until(run, "terminated")
    assert not is_alive(pid)


def test_the_time_that_the_server_was_down_after_a_jobs_end_is_not_listed_as_its_run_time(cluster):
    run = cluster.submit(until_exists("go"))
    cluster.until(run, "running")
    cluster.stop_server()
    cluster.touch("go")
    eventually(lambda: not cluster.processes("inspan-supervisor"), "the job to end")
    time.sleep(2)
    (job,) = cluster.start().until(run, "done")["jobs"]
    ran = datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["started_at"])
    minutes, amount, unit = re.search(r" (?:(\d+)m)?([\d.]+)(ms|s) ", cluster.cli("ps", "-a").stdout).groups()
    assert 60 * int(minutes or 0) + float(amount) / (1000 if unit == "ms" else 1) < ran.total_seconds() + 1


def test_a_new_server_waits_for_the_old_servers_agent_to_let_go(cluster):
    run = cluster.submit(until_exists("go"))
    cluster.until(run, "running")
    (agent,) = cluster.processes("inspan-agent")
    agent.suspend()
    cluster.kill_server()
    threading.Timer(2, agent.kill).start()
    cluster.start().touch("go")
    cluster.until(run, "done")


@pytest.mark.cluster(own_agent=False)
@pytest.mark.parametrize("agent_watches", [True, False])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_whose_supervisor_is_killed_is_ended_and_keeps_its_log(cluster, how, agent_watches):
    run = cluster.submit("seq 1000", "setsid sleep 1000 &", "echo $$ $! >pids", "sleep 1000", stop_duration="1s")
    pids = [int(pid) for pid in cluster.read_when_written("pids").split()]
    eventually(lambda: cluster.log(run) == numbered_lines(1000))
    if not agent_watches:
        cluster.kill_agent()
    (supervisor,) = cluster.processes("inspan-supervisor")
    supervisor.send_signal(how)
    if not agent_watches:
        cluster.start_agent()
    assert cluster.until(run, "failed")["reason"].startswith("interrupted: its supervisor was")
    assert not any(map(is_alive, pids))
    assert cluster.log(run) == numbered_lines(1000)
    assert cluster.cli("wait", run, code=None).returncode != 0


@pytest.mark.cluster(own_agent=False)
def test_an_attempt_whose_record_a_loss_of_power_took_ends_and_harms_nobody(cluster):
    bystander = cluster.spawn([sys.executable, "-c", BLANKED])
    assert bystander.stdout.readline() == "blanked\n"
    run = cluster.submit("echo $$ >pid", "exec sleep 1000")
    job = int(cluster.read_when_written("pid"))
    cluster.kill_agent()
    (supervisor,) = cluster.processes("inspan-supervisor")
    supervisor.kill()
    os.kill(job, signal.SIGKILL)
    (record,) = cluster.agent_data.glob("attempts/*/record.json")
    record.write_text("")
    for group in cluster.cgroups():
        remove_cgroup(group)
    cluster.start_agent()
    assert cluster.until(run, "failed")["reason"].startswith("interrupted: its supervisor was")
    assert bystander.poll() is None
