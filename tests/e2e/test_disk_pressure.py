"""On a node whose disk runs out, the one who fills it pays, is told, and the others run on."""

import copy
import json

import pytest

from cluster import until_exists
from hung_disks import mount_freezable_disk
from machine import MB, eventually, fill_disk

pytestmark = pytest.mark.root


@pytest.fixture
def node(lab):
    """Its data and working folders share a disk of 64MB, which is `disk` from outside."""
    host = lab.add_host("one")
    host.disk = host.mount_small_disk(lab.root / "small", 64 * MB)
    host.data = lab.root / "small/data"
    return host.join()


def in_own_folder(lab, *commands, token=None) -> str:
    return lab.call("POST", "runs", {"commands": list(commands)}, token=token)["name"]


def removals(lab) -> dict[str, str]:
    events = lab.call("GET", "events?limit=1000")
    return {event["run"]: event["message"] for event in events if event["kind"] == "run.folder_removed"}


def files_on(node) -> set[str]:
    return {path.name for path in node.disk.glob("data-work/*/*")}


def test_the_largest_users_finished_folder_goes_when_the_disk_runs_low_and_that_is_announced(lab):
    node = lab.add_host("one")
    node.disk = node.mount_small_disk(lab.root / "small", 64 * MB)
    node.join("--work-dir", lab.root / "small/data-work")
    hers = in_own_folder(lab, "head -c 20M /dev/zero >hers", token=lab.add_user("ann")["INSPAN_TOKEN"])
    large = in_own_folder(lab, "head -c 30M /dev/zero >large")
    for run in (hers, large):
        lab.until(run, "done")
    eventually(lambda: not list(node.data.glob("attempts/*")), "the node to have let go of both")
    node.kill_agent()
    node.start_agent()
    assert files_on(node) == {"hers", "large"}

    (node.disk / "other").write_bytes(bytes(11 * MB))
    assert list(eventually(lambda: removals(lab), "an announcement")) == [large]
    assert "on one (30MB) was deleted, since the disk was running out of room" in removals(lab)[large]
    assert files_on(node) == {"hers"}


@pytest.mark.parametrize(
    "filling",
    ["cat /dev/zero >filler; sleep 1000", "exec 3>filler; rm filler; cat /dev/zero >&3; sleep 1000"],
    ids=["file", "deleted-file"],
)
def test_a_job_that_fills_the_disk_is_killed_and_the_others_run_on(lab, node, filling):
    kept = in_own_folder(lab, "head -c 5M /dev/zero >kept", token=lab.add_user("ann")["INSPAN_TOKEN"])
    lab.until(kept, "done")
    talker = lab.submit(until_exists("go"), "seq 100000")
    lab.until(talker, "running")

    offender = in_own_folder(lab, filling)
    assert "killed for filling its node's disk" in lab.until(offender, "failed")["reason"]
    lab.touch("go")
    lab.until(talker, "done")
    assert len(lab.log(talker).split()) == 100000
    lab.cli("run", "--", "true")
    assert files_on(node) == {"kept"}


def test_a_job_that_fills_the_disk_of_its_tmpdir_is_killed_too(lab):
    host = lab.add_host("one")
    host.sh("mkdir /run/small; mount -t tmpfs -o size=16m,mode=1777 small /run/small")
    host.join(env={"TMPDIR": "/run/small"})
    # It writes only if its TMPDIR is on the small disk.
    run = in_own_folder(lab, 'cd "/run/small/${TMPDIR#/run/small/}"', "cat /dev/zero >filler; sleep 1000")
    assert "on /run/small, which has 16MB in all" in lab.until(run, "failed")["reason"]
    assert host.sh("ls /run/small") == "" and lab.nodes()["one"]["status"] == "idle"


def test_a_gangs_job_that_fills_its_tmpdir_does_not_cost_its_peer_on_the_same_machine_its_own(lab):
    host = lab.add_host("one")
    host.sh("mkdir /run/small; mount -t tmpfs -o size=16m,mode=1777 small /run/small")
    twin = copy.copy(host)
    twin.name, twin.data = "two", lab.home / "two"
    for agent in (host, twin):
        agent.join(env={"TMPDIR": "/run/small"})
    # The job that starts second has a suffix on its TMPDIR. The first outlasts the order to stop.
    second = f"{until_exists('ready')}; cat /dev/zero >$TMPDIR/filler; sleep 1000"
    first = f"trap '' INT; echo kept >$TMPDIR/file; touch ready; {until_exists('go')}; (cat $TMPDIR/file; echo) >found"
    run = lab.submit(f"case $TMPDIR in /run/small/*.*) {second};; *) {first};; esac", nodes=2, stop_duration="10m")
    eventually(lambda: (lab.work / "ready").exists(), "the first job to start")
    eventually(lambda: "killed for filling" in (lab.root / "daemons.log").read_text(), "the second job to be killed")
    eventually(lambda: "." not in host.sh("ls /run/small"), "the second job's TMPDIR to go")
    lab.touch("go")
    assert "killed for filling its node's disk" in lab.until(run, "failed")["reason"]
    assert (lab.work / "found").read_text().strip() == "kept"


def test_a_job_that_has_filled_the_disk_and_ended_holds_nobody_up(lab, node):
    offender = in_own_folder(lab, "cat /dev/zero >filler")
    lab.until(offender, "failed")
    assert lab.cli("run", "--", "echo", "room").stdout == "room\n"
    assert list(eventually(lambda: removals(lab), "an announcement")) == [offender]


def test_a_flood_of_output_while_the_server_is_away_costs_only_its_own_job(lab, node):
    flooder = lab.submit(until_exists("flood"), "yes")
    talker = lab.submit(until_exists("go"), "seq 100000", "echo >said")
    for run in (flooder, talker):
        lab.until(run, "running")
    lab.stop_server()
    lab.touch("flood")
    eventually(lambda: "killed for filling" in lab.daemon_log(), "the flood to be stopped")
    lab.touch("go")
    lab.read_when_written("said")

    lab.start_server()
    lab.until(talker, "done")
    assert len(lab.log(talker).split()) == 100000
    shown = lab.until(flooder, "failed")
    assert "killed for filling its node's disk" in shown["reason"]
    assert "part of its output was dropped" in " ".join(shown["jobs"][0]["notices"])


def folder_on(node, name: str) -> dict:
    """The `caller` of a run that is submitted from a folder on the small disk."""
    (node.disk / name).mkdir(exist_ok=True)
    return {"directory": str(node.lab.root / "small" / name), "environment": node.lab.env}


def test_a_job_that_fills_the_disk_from_the_folder_that_it_was_submitted_from_is_killed(lab, node):
    beside = lab.submit(f"cd {lab.root}/small/home", until_exists(lab.work / "go"), caller=folder_on(node, "home"))
    lab.until(beside, "running")
    fill = "mkdir -p runs/1; for step in $(seq 99); do head -c 1M /dev/zero >runs/1/$step; done; sleep 1000"
    offender = lab.submit(fill, caller=folder_on(node, "home"))
    assert "killed for filling its node's disk" in lab.until(offender, "failed")["reason"]
    assert len(list(node.disk.glob("home/runs/1/*"))) > 50, "the user's own files are not the agent's to delete"
    lab.touch("go")
    assert lab.until(beside, "done")["jobs"][0]["attempts"] == 1


def test_a_job_that_fails_on_a_disk_that_something_else_has_filled_runs_again(lab, node):
    run = in_own_folder(lab, until_exists(lab.work / "go"), "head -c 1M /dev/zero >checkpoint")
    lab.until(run, "running")
    fill_disk(node.disk / "filler")
    lab.touch("go")
    eventually(lambda: "while its node's disk" in json.dumps(lab.call("GET", "events")), "the cause to be named")
    (node.disk / "filler").unlink()
    assert lab.until(run, "done")["jobs"][0]["attempts"] == 2


def test_a_job_that_fails_on_a_disk_that_it_has_filled_does_not(lab, node):
    shown = lab.until(lab.submit("cat /dev/zero >filler", caller=folder_on(node, "home")), "failed")
    assert "its node's disk" in shown["reason"] and shown["jobs"][0]["attempts"] == 1


@pytest.mark.cluster(config="files: {max_size: 20MB}")
def test_one_users_waiting_outputs_give_way_to_a_neighbours_job(lab):
    host = lab.add_host("one")
    mount_freezable_disk(lab, host, lab.root / "disk", "1G")
    host.data = lab.root / "disk/data"
    host.join()
    make = "head -c 60M /dev/urandom >out"
    hog = lab.submit(make, outputs=["out"], caller={"environment": lab.env, "directory": str(lab.work)})
    eventually(lambda: "its outputs wait on its node" in (lab.show(hog)["reason"] or ""), "the server to refuse them")
    host.sh(f"fallocate -l $(($(df --output=avail -BM {host.data} | tr -dc 0-9) - 72))M {lab.root}/disk/other")

    hers = {"commands": ["head -c 28M /dev/zero >scratch; head -c 12M /dev/urandom >out"], "outputs": ["out"]}
    lab.until(lab.call("POST", "runs", hers, token=lab.add_user("ann")["INSPAN_TOKEN"])["name"], "done")
    assert "on its node, the disk was running out of room" in lab.until(hog, "failed")["reason"]


def test_a_larger_user_who_has_stopped_writing_is_not_taken_for_the_one_who_fills_the_disk(lab, node):
    resting = in_own_folder(
        lab, "head -c 40M /dev/zero >model", f"echo >{lab.work}/ready", until_exists(lab.work / "go"), "rm model"
    )
    lab.read_when_written("ready")
    # A failure has the agent read its disks.
    lab.until(lab.submit("false"), "failed")
    offender = in_own_folder(lab, "cat /dev/zero >filler; sleep 1000", token=lab.add_user("ann")["INSPAN_TOKEN"])
    assert "killed for filling its node's disk" in lab.until(offender, "failed")["reason"]
    lab.touch("go")
    assert lab.until(resting, "done")["jobs"][0]["attempts"] == 1
