"""A full disk under the server or the node loses nothing, and work goes on once there is room."""

from pathlib import Path

import pytest

from cluster import until_exists
from jobs import numbered_lines
from machine import DEADLINE, eventually, fill_disk

pytestmark = pytest.mark.root
LINES = 1_000_000


class SmallDisk:
    """A tmpfs over `folder` that only the cluster's daemons see, and that goes when they do."""

    def __init__(self, cluster, folder: Path):
        folder.mkdir(exist_ok=True)
        script = 'mount -t tmpfs -o size=32m tmpfs "$0" && echo mounted && exec sleep 100000'
        holder = cluster.spawn(["unshare", "--mount", "--propagation", "private", "sh", "-c", script, folder])
        if holder.stdout.readline() != "mounted\n":
            pytest.skip(f"needs a mount namespace: {holder.stderr.read()}")
        cluster.daemon_prefix = ["nsenter", "--mount", "--target", str(holder.pid)]
        cluster.daemon_home = Path(f"/proc/{holder.pid}/root{cluster.home}")
        self._filler = cluster.daemon_home / folder.name / "filler"

    def fill(self) -> None:
        fill_disk(self._filler)

    def take_ballast(self) -> None:
        """As when earlier jobs have used up the room that the agent sets aside."""
        self._filler.with_name("ballast").unlink()

    def free(self) -> None:
        self._filler.unlink()


def test_a_full_server_refuses_new_runs_and_keeps_the_rest(offline):
    disk = SmallDisk(offline, offline.data)
    cluster = offline.start()
    talker = cluster.submit(until_exists("go"), f"seq {LINES}")
    quiet = cluster.submit("sleep 1000")
    for run in (talker, quiet):
        cluster.until(run, "running")
    disk.fill()

    assert "the server's disk is full" in cluster.cli("run", "-n", "refused", "--", "true", code=125).stderr
    assert cluster.json("stop", quiet, "-y")[0]["status"] == "terminated"
    cluster.touch("go")
    eventually(lambda: "logs wait on their nodes" in cluster.cli("status").stdout, "a warning")
    assert "server's disk" in cluster.until(talker, "running")["reason"]

    disk.free()
    cluster.until(talker, "done")
    assert cluster.log(talker) == numbered_lines(LINES)
    cluster.cli("run", "-n", "taken", "--", "true")
    assert {run["name"] for run in cluster.json("ps", "-a")} == {talker, quiet, "taken"}


def test_a_change_that_cannot_be_recorded_is_refused_and_has_no_effect(offline):
    disk = SmallDisk(offline, offline.data)
    cluster = offline.start()
    deaf = cluster.submit("trap '' INT", "echo >ready", until_exists("go"), stop_duration="off", resources={"cpu": 8})
    waiter = cluster.submit("echo ran >>runs")
    cluster.read_when_written("ready")
    disk.fill()
    # Each is an event, and they use up the room that the server keeps for a full disk.
    refusals = (answer for _ in range(20_000) if (answer := cluster.api("POST", f"runs/{deaf}/stop")).status != 200)
    assert next(refusals).json() == {"kind": "no_space", "message": "the server's disk is full"}

    assert "disk is full" in cluster.cli("stop", waiter, "-y", code=1).stderr
    cluster.touch("go")
    eventually(lambda: not cluster.processes("inspan-supervisor"), "the job to end")
    assert cluster.show(waiter)["status"] == "pending" and not (cluster.work / "runs").exists()

    disk.free()
    cluster.until(deaf, "terminated")
    cluster.until(waiter, "done")
    assert cluster.read_when_written("runs") == "ran"


def test_a_server_that_cannot_start_on_a_full_disk_says_so(offline):
    disk = SmallDisk(offline, offline.data)
    offline.start().stop_server()
    disk.fill()
    again = offline.spawn([*offline.daemon_prefix, "inspan", "server", "--listen", offline.address])
    assert again.stdout.readline() == "" and "disk is full" in again.stderr.read()


@pytest.mark.parametrize("ending", ["kill_server", "stop_server"])
def test_a_server_that_ends_on_a_full_disk_loses_nothing(offline, ending):
    disk = SmallDisk(offline, offline.data)
    cluster = offline.start()
    run = cluster.submit(until_exists("go"), f"seq {LINES}")
    cluster.until(run, "running")
    disk.fill()
    cluster.touch("go")
    eventually(lambda: cluster.call("GET", "cluster/state")["warnings"], "the log to stall")
    getattr(cluster, ending)()

    disk.fill()
    again = cluster.spawn([*cluster.daemon_prefix, "inspan", "server", "--listen", cluster.address])
    if again.stdout.readline():
        assert cluster.show(run)["status"] == "running"
        again.terminate()
    else:
        assert "disk is full" in again.stderr.read()
    again.wait(DEADLINE)

    disk.free()
    cluster.start().until(run, "done")
    assert cluster.log(run) == numbered_lines(LINES)


def test_on_a_full_node_a_job_that_has_ended_gets_room_for_its_last_output(offline):
    disk = SmallDisk(offline, offline.agent_data)
    cluster = offline.start()
    run = cluster.submit(until_exists("go"), "seq 5000")
    cluster.until(run, "running")
    disk.fill()
    cluster.touch("go")
    cluster.until(run, "done")
    assert cluster.log(run) == numbered_lines(5000)
    disk.free()


def test_on_a_full_node_output_waits_and_so_do_new_jobs(offline):
    disk = SmallDisk(offline, offline.agent_data)
    cluster = offline.start()
    talker = cluster.submit(until_exists("go"), f"seq {LINES}")
    quiet = cluster.submit(until_exists("end"), "exit 6")
    for run in (talker, quiet):
        cluster.until(run, "running")
    disk.fill()

    later = cluster.submit("touch started")
    eventually(lambda: "is unhealthy: its data disk" in (cluster.show(later)["reason"] or ""), "the cause")
    assert not (cluster.work / "started").exists()
    cluster.touch("go")
    assert "node's disk" in eventually(lambda: cluster.show(talker)["reason"], "the reason that it waits")
    cluster.kill_agent()
    cluster.touch("end")
    assert "exited with code 6 while its node's disk" in cluster.until(quiet, "failed")["reason"]

    disk.free()
    cluster.until(talker, "done")
    assert cluster.log(talker) == numbered_lines(LINES)
    cluster.until(later, "done")


def test_on_a_full_node_a_job_that_has_ended_frees_its_grant_and_can_be_aborted(offline):
    disk = SmallDisk(offline, offline.agent_data)
    cluster = offline.start()
    kept, aborted = (cluster.submit(until_exists("go"), "seq 5000", "exit 5") for _ in range(2))
    for run in (kept, aborted):
        cluster.until(run, "running")
    disk.take_ballast()
    disk.fill()
    cluster.touch("go")

    eventually(lambda: (node := cluster.node())["available"]["cpus"] == node["total"]["cpus"], "the grants to be free")
    assert "until the node's disk can take it" in cluster.show(kept)["reason"]
    assert "until the node's disk can take it" in " ".join(cluster.cli("why", kept).stdout.split())
    cluster.cli("stop", "-x", "-y", aborted)
    disk.free()
    assert cluster.until(kept, "failed")["exit_code"] == 5
    assert cluster.log(kept) == numbered_lines(5000)
