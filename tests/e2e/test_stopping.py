"""A stop reaches the program that saves, and spares what that program needs in order to save."""

import sys

import psutil
import pytest

from clouds import Web
from cluster import until_exists
from containers import in_work
from machine import eventually, is_alive
from ranks import tool, torchrun

# It saves only when the test says so, by which time any process that was wrongly signalled has had its signal.
SAVER = """
import os, signal, sys, time
got = []
for each in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(each, lambda number, _: got.append(signal.Signals(number).name))
name = os.environ.get("RANK", "")

def note(file, text=""):
    with open(file + name, "w") as out:
        out.write(text + "\\n")

def main(use_helpers=lambda: None):
    note("ready", str(os.getpid()))
    while not got:
        time.sleep(0.01)
    note("signalled")
    while not os.path.exists("go" + name):
        time.sleep(0.01)
    use_helpers()
    print("saving", flush=True)
    note("saved", " ".join(got))

if __name__ == "__main__":
    main()
    sys.exit(int(os.environ.get("CODE", 0)))
"""
SAVE = f"{sys.executable} saver.py"


def start(cluster, *commands, **fields) -> str:
    cluster.write("saver.py", SAVER)
    return cluster.submit(*commands, **{"stop_duration": "10m", **fields})


def stop(cluster, run: str) -> None:
    cluster.read_when_written("ready")
    cluster.cli("stop", "-y", "-d", run)
    cluster.read_when_written("signalled")


def let_it_save(cluster, run: str, status="terminated") -> str:
    """Returns the signals that the saver got."""
    cluster.touch("go")
    cluster.until(run, status)
    assert "saving" in cluster.log(run)
    return (cluster.work / "saved").read_text().strip()


@pytest.mark.parametrize(
    "command",
    [
        f"{SAVE} 2>&1 | tee log",
        f"{SAVE} | grep --line-buffered sav | sed -u s/x/y/",
        f'{SAVE} | while read line; do echo "$line"; done',
        f"{SAVE} | {sys.executable} -c 'import sys; print(sys.stdin.read())'",
        f"exec > >(cat); {SAVE}",
        f"yes | {SAVE}",
        f"timeout 1h {SAVE}",
        f'echo "$({SAVE})"',
    ],
)
def test_the_saver_gets_the_signal_once_and_its_output_arrives(cluster, command):
    run = start(cluster, command, "touch next")
    stop(cluster, run)
    assert let_it_save(cluster, run) == "SIGINT"
    assert not (cluster.work / "next").exists()


@pytest.mark.heavy
def test_uv_run_does_not_pass_on_a_second_signal(cluster, build):
    uv = tool(build, "uv")
    run = start(cluster, f"{uv} run --offline --no-project --python {sys.executable} saver.py", stop_signal="TERM")
    stop(cluster, run)
    assert let_it_save(cluster, run) == "SIGTERM"


@pytest.mark.parametrize("signal", ["INT", "TERM"])
@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_wrapper_script_waits_for_the_saver_and_does_not_go_on(cluster, shell, signal):
    cluster.write("wrapper.sh", f"trap 'rm -r scratch' EXIT\nmkdir scratch\n( {SAVE}; touch next )\ntouch next\n")
    run = start(cluster, f"{shell} wrapper.sh", "touch next", stop_signal=signal)
    stop(cluster, run)
    assert (cluster.work / "scratch").exists()
    assert let_it_save(cluster, run) == f"SIG{signal}"
    assert not (cluster.work / "next").exists()
    assert shell == "sh" or not (cluster.work / "scratch").exists()


@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_the_trap_of_a_wrapper_script_runs_and_its_commands_are_spared(cluster, signal):
    trap = f"trap 'sleep 0.2 && cp saved copied; exit' {signal}\ntrap 'echo bye' EXIT"
    cluster.write("wrapper.sh", f"{trap}\n{SAVE}\ntouch next\n")
    run = start(cluster, "bash wrapper.sh", stop_signal=signal)
    stop(cluster, run)
    let_it_save(cluster, run)
    assert (cluster.work / "copied").read_text() == f"SIG{signal}\n" and not (cluster.work / "next").exists()


def test_a_script_whose_command_dies_of_the_signal_has_the_code_of_a_stop(cluster):
    cluster.write("wrapper.sh", "sh -c 'echo >ready; exec sleep 1000'\ntouch next\n")
    run = start(cluster, "exec bash wrapper.sh")
    cluster.read_when_written("ready")
    cluster.cli("stop", "-y", run)
    assert cluster.show(run)["jobs"][0]["exit_code"] == 130


def test_a_python_wrapper_neither_kills_the_saver_nor_goes_on(cluster):
    cluster.write("sweep.py", f"import subprocess\nsubprocess.run({SAVE.split()})\nopen('next', 'w')\n")
    run = start(cluster, f"{sys.executable} sweep.py")
    saver = psutil.Process(int(cluster.read_when_written("ready")))
    stop(cluster, run)
    eventually(lambda: saver.parent().status() == psutil.STATUS_STOPPED, "the wrapper to be paused")
    assert let_it_save(cluster, run) == "SIGINT" and not (cluster.work / "next").exists()


@pytest.mark.heavy
@pytest.mark.parametrize("signal", ["INT", "TERM"])
def test_data_loaders_and_managers_still_work_for_the_saver(cluster, signal):
    pytest.importorskip("torch")
    script = """
import multiprocessing, saver, torch
shared = multiprocessing.Manager().dict(step=7)
batches = iter(torch.utils.data.DataLoader(range(1000), num_workers=2))
next(batches)
saver.main(lambda: print("got", sum(1 for _ in batches), shared["step"]))
"""
    run = start(cluster, f"{sys.executable} {cluster.write('train.py', script)}", stop_signal=signal)
    stop(cluster, run)
    assert let_it_save(cluster, run) == f"SIG{signal}" and cluster.log(run) == "got 999 7\nsaving\n"


@pytest.mark.parametrize("wait", ["worker.join()", "multiprocessing.connection.wait([worker.sentinel])"])
def test_a_worker_gets_the_signal_if_its_parent_only_waits_for_it(cluster, wait):
    script = (
        "import multiprocessing.connection, saver\n(worker := multiprocessing.Process(target=saver.main)).start()\n"
    )
    run = start(cluster, f"{sys.executable} {cluster.write('train.py', script + wait)}", stop_duration="6s")
    cluster.touch("go")
    stop(cluster, run)
    assert let_it_save(cluster, run) == "SIGINT"


def test_the_warning_skips_forks_that_have_inherited_the_handler(cluster):
    script = """
import os, saver, time
if (child := os.fork()) == 0:
    while not os.path.exists("signalled"):
        time.sleep(0.01)
    time.sleep(0.2)
    os._exit(len(saver.got))
saver.main(lambda: print("the fork got", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
"""
    cluster.write("wrapper.sh", f"trap 'echo bye' EXIT\n{sys.executable} {cluster.write('train.py', script)}\n:")
    run = start(cluster, "bash wrapper.sh", max_duration="1h", warning="59m55s")
    assert let_it_save(cluster, run, "done") == "SIGUSR1"
    assert cluster.log(run) == "the fork got 0\nsaving\nbye\n"


@pytest.mark.heavy
def test_ranks_save_while_torchrun_has_no_signal_and_cannot_end_the_slower_one(cluster):
    run = start(cluster, torchrun("saver.py", 2) + " 2>&1 | tee log", env={"CODE": "1"})
    ranks = [psutil.Process(int(cluster.read_when_written(f"ready{rank}"))) for rank in (0, 1)]
    launcher = ranks[0].parent()
    cluster.cli("stop", "-y", "-d", run)
    for rank in (0, 1):
        cluster.read_when_written(f"signalled{rank}")
    cluster.touch("go1")
    eventually(lambda: launcher.status() == psutil.STATUS_STOPPED, "torchrun to be paused")
    assert "death signal" not in cluster.log(run)
    cluster.touch("go0")
    cluster.until(run, "terminated")
    assert [(cluster.work / f"saved{rank}").read_text() for rank in (0, 1)] == ["SIGINT\n"] * 2


def test_a_server_with_workers_that_it_does_not_stop_ends_as_a_whole(cluster):
    server = (
        "import os, time; os.fork() and time.sleep(0.1); print(os.getpid(), file=open('pids', 'a')); time.sleep(999)"
    )
    run = start(cluster, f'{sys.executable} -c "{server}"')
    pids = eventually(lambda: len(words := cluster.read_when_written("pids").split()) == 2 and words)
    cluster.cli("stop", "-y", run)
    assert not any(is_alive(int(pid)) for pid in pids)


@pytest.mark.cluster(gpus="A100:40GB:1", config="scheduler: {eviction_grace: 10m}")
def test_an_evicted_job_has_its_grace_period(cluster):
    run = start(cluster, f"{SAVE} | grep sav", resources={"gpu": 1}, preemptible=True, stop_signal="TERM")
    cluster.read_when_written("ready")
    urgent = cluster.submit("cp saved seen", resources={"gpu": 1}, priority=1)
    cluster.read_when_written("signalled")
    assert cluster.show(urgent)["status"] != "running"
    cluster.touch("go")
    cluster.until(urgent, "done")
    assert (cluster.work / "seen").read_text() == "SIGTERM\n"
    assert cluster.cli("logs", run, "--attempt", "1").stdout == "saving\n"


def test_a_job_has_its_grace_period_after_a_spot_notice(make_cluster, request):
    notice = []

    def metadata(method, path, headers, body):
        return (200, "ticket") if method == "PUT" else (200, notice[0]) if notice else (404, "")

    request.addfinalizer((web := Web(metadata)).close)
    cluster = make_cluster(own_agent=False)
    cluster.agent_flags = ["--spot-notices", web.address]
    cluster.start()
    # It idles for longer than a job that is stuck on a dead peer may.
    slow = "import saver, time; saver.main(lambda: time.sleep(2))"
    run = start(cluster, f"{sys.executable} -c '{slow}' | grep sav")
    cluster.read_when_written("ready")
    notice.append('{"action": "terminate"}')
    assert let_it_save(cluster, run, "failed") == "SIGINT"
    cluster.kill_agent()


@pytest.mark.heavy
def test_a_saver_in_a_container_is_reached_behind_a_wrapper_and_a_pipe(cluster, image):
    saving = f"echo >signalled; {until_exists('go')}; echo saving; echo TERM >>saved; exit"
    cluster.write("saver.sh", f"trap '{saving}' TERM\nsleep 1000 & echo >ready\nwait\n")
    cluster.write("wrapper.sh", "sh saver.sh | grep .\ntouch next\n")
    run = cluster.submit("sh wrapper.sh", image=image, stop_signal="TERM", stop_duration="10m", **in_work(cluster))
    stop(cluster, run)
    assert let_it_save(cluster, run) == "TERM" and not (cluster.work / "next").exists()
