"""What becomes of the jobs that a restored backup lacks."""

import json

import pytest

from cluster import until_exists
from leases import BEATING, RETRY, beats, until_it_beats
from machine import eventually, is_alive

pytestmark = pytest.mark.cluster(gpus="A100:40GB:2", own_agent=False)


def server(cluster, *args):
    return cluster.cli("server", *args, env=cluster.daemon_env).stdout


@pytest.fixture(autouse=True)
def only_sqlite(cluster):
    """A restore to PostgreSQL needs a new database, which test_backups.py covers."""
    if cluster.daemon_env.pop("INSPAN_DATABASE", None):
        pytest.skip("restores to SQLite")


def restore(cluster) -> None:
    cluster.stop_server()
    server(cluster, "restore", "backup")
    cluster.start_server()
    cluster.until_connected()


def start_newer(cluster) -> int:
    """Makes a backup, and then starts a job that it lacks."""
    server(cluster, "backup", "backup")
    commands = ["echo before", "echo $$ > pid", until_exists("go"), "echo after", "exit 3"]
    cluster.until(cluster.submit(*commands, name="newer", resources={"gpu": 1}), "running")
    return int(cluster.read_when_written("pid"))


def test_a_job_that_the_backup_lacks_is_named_and_adopted_while_the_rest_goes_on(cluster):
    start_newer(cluster)
    (was,) = cluster.show("newer")["jobs"]
    restore(cluster)
    listing = server(cluster, "resume", "-y")
    assert "main/newer of admin" in listing and "They will be adopted" in listing

    now = cluster.until("newer", "running")
    assert now["user"] == "admin"
    assert [now["jobs"][0][field] for field in ("devices", "started_at")] == [was["devices"], was["started_at"]]
    both = cluster.submit("true", resources={"gpu": 2})
    beside = cluster.until(cluster.submit("true", resources={"gpu": 1}, priority=1), "done")
    assert beside["jobs"][0]["devices"] != was["devices"] and cluster.show(both)["status"] == "pending"

    cluster.kill_server()
    cluster.start_server()
    cluster.touch("go")
    assert cluster.until("newer", "failed")["exit_code"] == 3
    assert cluster.log("newer") == "before\nafter\n"
    cluster.until(both, "done")


def test_such_a_job_is_killed_if_the_administrator_says_so(cluster):
    pid = start_newer(cluster)
    restore(cluster)
    assert "will be killed" in server(cluster, "resume", "-y", "--kill")
    cluster.until(cluster.submit("true", resources={"gpu": 2}), "done")
    assert not is_alive(pid)


def test_a_job_on_a_node_that_connects_after_the_resume_is_adopted_too(cluster):
    pid = start_newer(cluster)
    cluster.kill_agent()
    cluster.stop_server()
    server(cluster, "restore", "backup")
    cluster.start_server()
    server(cluster, "resume", "-y")
    cluster.start_agent()
    cluster.until_connected()
    cluster.until("newer", "running")
    cluster.cli("stop", "-y", "newer")
    eventually(lambda: not is_alive(pid), "the adopted job to stop")


def test_a_run_that_waited_in_the_backup_and_has_started_since_does_not_start_again(cluster):
    cluster.until(cluster.submit(until_exists("first"), resources={"gpu": 2}, name="first"), "running")
    run = cluster.submit(*BEATING, resources={"gpu": 1}, retry=RETRY)
    server(cluster, "backup", "backup")
    cluster.touch("first")
    pid = cluster.read_when_written("pid1")
    restore(cluster)
    assert json.loads(server(cluster, "resume", "-y", "--json"))["pending"] == []
    cluster.until(run, "running")
    until_it_beats(cluster)
    cluster.touch("go")
    cluster.until(run, "done")
    assert cluster.read_when_written("pid1") == pid and set(beats(cluster)) == {1}


def test_a_job_from_an_older_agent_is_left_to_end_and_its_node_waits(cluster):
    pid = start_newer(cluster)
    cluster.kill_agent()
    (path,) = cluster.agent_data.glob("attempts/*/record.json")
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "provenance"})
    )
    cluster.start_agent()
    restore(cluster)
    listing = server(cluster, "resume", "-y")
    assert "main/newer" in listing and "left to end" in listing
    waiting = cluster.submit(f"! kill -0 {pid}")
    cluster.kill_server()
    cluster.start_server()
    cluster.until_connected()
    assert is_alive(pid) and cluster.show(waiting)["status"] == "pending"
    cluster.touch("go")
    cluster.until(waiting, "done")


def test_a_job_that_ends_before_the_resume_keeps_its_outputs_and_its_log(cluster):
    server(cluster, "backup", "backup")
    commands = ["echo $$ > pid", until_exists("go"), "echo made > result", "echo end"]
    cluster.until(cluster.submit(*commands, name="newer", outputs=["result"]), "running")
    restore(cluster)
    cluster.touch("go")
    eventually(lambda: b"exit_code" in next(cluster.agent_data.glob("attempts/*/ending.json")).read_bytes(), "its end")
    assert "main/newer" in server(cluster, "resume", "--dry-run")
    server(cluster, "resume", "-y")

    cluster.until("newer", "done")
    cluster.cli("cp", "newer:result", "fetched")
    assert (cluster.log("newer"), (cluster.work / "fetched").read_text()) == ("end\n", "made\n")


def test_an_array_takes_back_the_elements_that_it_has_made_since(cluster):
    commands = ["echo $INSPAN_ARRAY_INDEX >>started", until_exists("end-$INSPAN_ARRAY_INDEX")]
    cluster.submit(*commands, name="sweep", array={"range": "0..4", "limit": 2})
    eventually(lambda: cluster.show("sweep")["elements"]["made"] == 2, "two elements")
    cluster.until("sweep.1", "running")
    server(cluster, "backup", "backup")
    for index in (0, 2):
        cluster.touch(f"end-{index}")
    eventually(lambda: cluster.show("sweep")["elements"]["made"] == 4, "two more")
    cluster.until("sweep.3", "running")
    restore(cluster)
    server(cluster, "resume", "-y")
    cluster.until("sweep.3", "running")
    for index in (1, 3, 4):
        cluster.touch(f"end-{index}")
    eventually(lambda: cluster.show("sweep")["finished_at"], "the array to end")
    assert cluster.show("sweep.3")["status"] == cluster.show("sweep.4")["status"] == "done"
    # Element 2 began and ended after the backup, so nothing is left to show that it has run.
    assert sorted((cluster.work / "started").read_text().split()) == ["0", "1", "2", "2", "3", "4"]


def test_a_restore_gives_back_no_right_that_was_taken_away_since(cluster):
    tokens = {name: cluster.cli("user", "add", name).stdout.strip() for name in ("ann", "bob", "cy", "dee", "eve")}
    server(cluster, "backup", "backup")
    cluster.cli("user", "disable", "ann", "-y")
    cluster.cli("user", "remove", "bob")
    cluster.cli("project", "remove-member", "cy", "--project", "main")
    (hers,) = (token["id"] for token in cluster.call("GET", "tokens", token=tokens["dee"]))
    cluster.cli("token", "revoke", str(hers))
    # The second restore finds only what the first has left.
    for _ in range(2):
        restore(cluster)
        statuses = {name: cluster.api("GET", "runs?project=main", token=token).status for name, token in tokens.items()}
        assert {name for name, status in statuses.items() if status == 200} == {"eve"}

    cluster.stop_server()
    (cluster.data / "state.db").write_bytes(b"damaged")
    assert "Disable or revoke again" in server(cluster, "restore", "backup")


@pytest.mark.root
def test_an_adopted_gang_still_ends_with_its_first_job(lab):
    for name in ("one", "two"):
        lab.add_node(name)
    server(lab, "backup", "backup")
    run = lab.submit(until_exists("end-$INSPAN_NODE_RANK"), nodes=2, stop_criteria="master-done")
    lab.until(run, "running")
    lab.stop_server()
    server(lab, "restore", "backup")
    lab.start_server()
    eventually(lambda: all(node["jobs"] for node in lab.call("GET", "restore")["nodes"]), "both nodes to report")
    server(lab, "resume", "-y")
    lab.touch("end-0")
    lab.until(run, "done")
