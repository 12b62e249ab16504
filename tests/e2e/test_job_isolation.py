"""What a host job has to itself, and that none of it outlasts the job: processes, /dev/shm, IPC and TMPDIR."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cluster import until_exists
from jobs import hold_memory, python
from machine import DEADLINE, MB, eventually, own_cgroups, remove_cgroup

# The nodes of these tests see a /dev/shm and System V objects of their own, so nothing is left on this machine.
OWN_MEMORY = "mount -t tmpfs -o mode=1777 shm /dev/shm && mount -t tmpfs -o mode=1777,size=400m shared $0"


THREADS = """
import os, threading, time
threading.stack_size(1 << 16)
started = 0
try:
    for _ in range({count}):
        threading.Thread(target=time.sleep, args=(1000,), daemon=True).start()
        started += 1
except RuntimeError:
    pass
print(started, file=open({report!r}, "w"), flush=True)
while not os.path.exists({until!r}):
    time.sleep(0.05)
os._exit(started < {count})
"""


def start_threads(count: int, report: str = os.devnull, until: str = ".") -> str:
    """Starts at most that many, writes how many it could, waits for a file, and fails if they were too few."""
    return python(THREADS.format(count=count, report=report, until=until))


def on_node(cluster, script: str) -> str:
    """Runs a shell's line where the agent is."""
    enter = ["nsenter", "--mount", "--ipc", "--target", str(cluster.agent.pid)]
    return subprocess.run([*enter, "sh", "-ec", script], check=True, text=True, stdout=subprocess.PIPE).stdout


@pytest.fixture
def start_node(make_cluster):
    """Starts a cluster whose node has a tmpfs at `work/shared`, as some systems have at /tmp."""

    def start(propagation="private", **options):
        cluster = make_cluster(own_agent=False, **options)
        (shared := cluster.work / "shared").mkdir()
        cluster.start_server()
        # Its mounts are made private first, so that they are never shared with this machine's.
        script = f'mount --make-r{propagation} / && {OWN_MEMORY} && exec "$@"'
        cluster.daemon_prefix = ["unshare", "--mount", "--ipc", "sh", "-c", script, str(shared)]
        cluster.start_agent()
        cluster.until_connected()
        return cluster

    return start


@pytest.mark.root
@pytest.mark.parametrize(
    "leave",
    [
        "head -c 60M /dev/zero >/dev/shm/$INSPAN_JOB_ID",
        python(
            "import ctypes as c; l = c.CDLL(None); l.shmat.restype = c.c_void_p; n = 60 << 20;"
            "c.memset(c.c_void_p(l.shmat(l.shmget(0, c.c_size_t(n), 0o600), None, 0)), 1, n)"
        ),
        "head -c 60M /dev/zero >shared/$INSPAN_JOB_ID",
    ],
    ids=["shm", "segment", "tmpfs"],
)
def test_what_jobs_leave_in_memory_takes_nothing_from_a_reservation(start_node, leave):
    cluster = start_node(memory="256MB")
    cluster.needs_enforced("memory")
    for _ in range(3):
        job = cluster.until(cluster.submit(leave, resources={"memory": "100MB"}), "done")["jobs"][0]
        if (os.cpu_count() or 1) < 200:
            assert ("that is kept in memory" in "".join(job["notices"])) == ("shared/" in leave)
    assert on_node(cluster, "ls /dev/shm; tail -n +2 /proc/sysvipc/shm") == ""
    run = cluster.submit(hold_memory(150), resources={"memory": "200MB"})
    eventually(lambda: (cluster.work / "holding").exists() or cluster.until(run, "running") is None)


@pytest.mark.root
def test_a_job_and_its_sessions_share_what_no_other_job_sees(start_node):
    cluster = start_node()
    make = "echo mine >/dev/shm/a; echo mine >${TMPDIR:?}/a; ipcmk -Q; ipcmk -S 1; echo $TMPDIR >made"
    run = cluster.submit(make, until_exists("go"), resources={"memory": "300MB"})
    folder = Path(cluster.read_when_written("made"))
    look = "cat /dev/shm/* ${TMPDIR:?}/* 2>/dev/null; tail -qn +2 /proc/sysvipc/msg /proc/sysvipc/sem | wc -l"
    assert cluster.cli("exec", run, "--", "sh", "-c", look).stdout.split() == ["mine", "mine", "2"]
    assert cluster.cli("run", "--", "sh", "-c", look).stdout.split() == ["0"]
    assert cluster.cli("exec", run, "--", "df", "-B1", "--output=size", "/dev/shm").stdout.split()[1] == str(300 * MB)
    # Ray adds 68 bytes for the path of a socket.
    assert len(str(folder)) + 68 <= 107 and folder.stat().st_mode & 0o777 == 0o700
    cluster.touch("go")
    cluster.until(run, "done")
    assert on_node(cluster, "ls /dev/shm; tail -qn +2 /proc/sysvipc/*") == "" and not (folder / "a").exists()
    eventually(lambda: not folder.exists(), "the empty folder to go")


@pytest.mark.root
@pytest.mark.parametrize("propagation", ["shared", "private"])
def test_the_nodes_later_mounts_reach_a_job_and_the_jobs_stay_its_own(start_node, propagation):
    cluster = start_node(propagation)
    own = "mkdir late own; mount -t tmpfs own own; touch own/file; echo >started"
    run = cluster.submit(own, until_exists("late/file"), "echo >seen", "while [ -e late/file ]; do sleep 0.05; done")
    cluster.read_when_written("started")
    assert on_node(cluster, f"cd {cluster.work}; ls own; mount -t tmpfs late late; touch late/file") == ""
    cluster.read_when_written("seen")
    on_node(cluster, f"umount --lazy {cluster.work}/late")
    cluster.until(run, "done")


@pytest.mark.root
def test_a_job_keeps_the_nodes_shm_where_it_needs_it(start_node):
    cluster = start_node(gpus="A100:40GB:1")
    on_node(cluster, "mkdir /dev/shm/data; echo there >/dev/shm/data/file")
    run = cluster.submit("cat file", working_dir="/dev/shm/data")
    assert "a folder that it needs is there" in cluster.until(run, "done")["jobs"][0]["notices"][-1]

    # A file stands in for the socket of an MPS daemon that was started outside the job.
    cluster.touch("control")
    gpu = {"resources": {"gpu": 1}}
    run = cluster.submit("cat /dev/shm/data/file", env={"CUDA_MPS_PIPE_DIRECTORY": str(cluster.work)}, **gpu)
    assert "the node runs MPS" in cluster.until(run, "done")["jobs"][0]["notices"][-1]
    cluster.until(cluster.submit('test "$CUDA_MPS_PIPE_DIRECTORY" = "$TMPDIR"', "! ls /dev/shm/data", **gpu), "done")


@pytest.mark.parametrize("unprivileged", [False, True])
def test_tmpdir_goes_whatever_is_in_it_and_what_it_links_to_stays(make_cluster, unprivileged):
    cluster = make_cluster(**({"unprivileged": True} if unprivileged else {})).start()
    deep = python("import os\nfor _ in range(100): os.mkdir('d' * 99); os.chdir('d' * 99)")
    fill = ["mkdir kept; touch kept/file", 'cd "${TMPDIR:?}"', "ln -s $OLDPWD/kept link", deep]
    run = cluster.submit(*fill, "mkdir -p a/b; touch a/b/c; chmod 500 a/b; chmod 0 a; pwd")
    cluster.until(run, "done")
    eventually(lambda: not os.path.exists(cluster.log(run).strip()), "the folder to go")
    assert (cluster.work / "kept/file").exists()


@pytest.mark.root
def test_what_is_mounted_in_tmpdir_is_not_emptied(cluster):
    bind = 'mkdir -p data "${TMPDIR:?}/a/b"; touch data/file; mount --bind data $TMPDIR/a/b; echo $TMPDIR'
    folder = cluster.cli("run", "--", "sh", "-ec", bind).stdout.strip()
    eventually(lambda: not cluster.processes("inspan-supervisor"), "the supervisor to end")
    assert (cluster.work / "data/file").exists() and not os.path.exists(folder)


@pytest.mark.parametrize("with_agent", [False, True], ids=["supervisor", "node"])
def test_tmpdir_goes_after_a_crash(make_cluster, with_agent):
    cluster = make_cluster(own_agent=False).start()
    run = cluster.submit('touch "${TMPDIR:?}/file"', "echo $TMPDIR $$ >made", "exec sleep 1000")
    folder, pid = cluster.read_when_written("made").split()
    cluster.until(run, "running")
    if with_agent:
        cluster.kill_agent()
    job = psutil.Process(int(pid))
    job.parent().kill()
    if with_agent:
        job.kill()
        cluster.start_agent()
    cluster.until(run, "failed")
    assert not os.path.exists(folder) and list(cluster.home.glob("*-work/*.hosts")) == []


def test_a_tmpdir_that_the_user_set_is_kept_if_it_is_valid(cluster):
    show = ("--", "sh", "-c", 'touch "$TMPDIR/file" && echo $TMPDIR')
    assert cluster.cli("run", *show, env={"TMPDIR": str(cluster.work)}).stdout == f"{cluster.work}\n"
    assert (cluster.work / "file").exists()
    inherited = cluster.cli("run", *show, env={"TMPDIR": "/var/folders/on/a/laptop"})
    assert inherited.stdout.startswith("/tmp/inspan-") and inherited.stderr == ""
    stated = cluster.cli("run", "-e", "TMPDIR=/proc", *show)
    assert stated.stdout.startswith("/tmp/inspan-") and "cannot write in '/proc'" in stated.stderr


@pytest.fixture
def few_processes(make_cluster):
    """A cluster whose agent may have 400 processes. Its jobs may then have 300 together, and a small one 100."""
    if "pids" not in own_cgroups():
        pytest.skip("needs the pids controller of cgroup v1; test_cgroup_v2.py has the other")
    cluster = make_cluster(own_agent=False)
    (group := own_cgroups()["pids"] / cluster.root.name).mkdir()
    (group / "pids.max").write_text("400")
    cluster.start_server()
    cluster.daemon_prefix = ["sh", "-c", f'echo $$ >{shlex.quote(str(group))}/cgroup.procs && exec "$@"', "sh"]
    cluster.start_agent()
    cluster.until_connected()
    yield cluster
    for run in cluster.call("GET", "runs"):
        cluster.cli("stop", "-xy", run["name"])
    cluster.agent.terminate()
    cluster.agent.wait(DEADLINE)
    cluster.agent = None
    remove_cgroup(group)


@pytest.mark.root
def test_a_job_that_reaches_its_process_limit_is_told_so_and_hurts_no_other(few_processes):
    cluster = few_processes
    greedy = cluster.submit(f"exec {start_threads(500, 'count', until='go')}")
    assert int(cluster.read_when_written("count")) == 99
    cluster.until(cluster.submit(start_threads(90)), "done")
    cluster.touch("go")
    reason = "exited with code 1 after it reached its limit of 100 processes and threads"
    assert cluster.until(greedy, "failed")["reason"] == reason

    coping = cluster.until(cluster.submit(f"{start_threads(500)} || true"), "done")
    assert coping["jobs"][0]["notices"] == ["it reached its limit of 100 processes and threads"]
    cluster.until(cluster.submit(start_threads(200), resources={"cpu": 6}), "done")


@pytest.mark.root
def test_when_the_node_runs_out_of_processes_the_largest_jobs_go(few_processes):
    cluster = few_processes
    modest = cluster.submit(f"exec {start_threads(10, 'count', until='go')}")
    cluster.read_when_written("count")
    greedy = [cluster.submit(f"exec {start_threads(500, until='go')}") for _ in range(3)]
    reason = eventually(lambda: [now for now in map(cluster.show, greedy) if now["status"] == "failed"])[0]["reason"]
    assert re.fullmatch(r"too many processes: the node ran out, and it had \d+ processes and threads", reason)
    cluster.touch("go")
    cluster.until(modest, "done")


@pytest.mark.root
def test_without_cgroup_rights_jobs_leave_some_processes_for_the_agent(make_cluster):
    cluster = make_cluster(unprivileged=True)
    cluster.daemon_prefix = ["prlimit", "--nproc=4000"]
    if cluster.start().node()["enforced"].get("processes"):
        pytest.skip("needs a user to whom no cgroup is delegated")
    assert cluster.cli("run", "--", "bash", "-c", "ulimit -Hu").stdout == "3000\n"


@pytest.mark.root
@pytest.mark.cluster(config="nodes: {blocked_addresses: [127.0.0.77]}")
def test_a_pod_that_can_reach_a_blocked_address_takes_no_ordinary_users_job(lab):
    pod = lab.add_node("pod", "--in-pod")
    hers = lab.add_user("ann")["INSPAN_TOKEN"]
    lab.until(lab.call("POST", "runs", {"commands": ["true"]}, token=hers)["name"], "done")
    listen = "import socket, signal; s = socket.create_server(('127.0.0.77', 80)); print(flush=True); signal.pause()"
    lab.spawn([sys.executable, "-c", listen], host=pod).stdout.readline()
    refused = lab.call("POST", "runs", {"commands": ["true"]}, token=hers)["name"]
    assert "its pod can reach 127.0.0.77" in lab.until(refused, "failed")["reason"]
    lab.until(lab.submit("true"), "done")
