"""Backups, the pause after a restore, and the move from SQLite to PostgreSQL."""

import re
import json
import os
import shutil

import pytest

from cluster import until_exists
from machine import eventually, is_alive
from renting import Renting

in_postgres = pytest.param("postgres", marks=pytest.mark.heavy)


def use(cluster, request, kind):
    cluster.daemon_env.pop("INSPAN_DATABASE", None)
    if kind == "postgres":
        cluster.daemon_env["INSPAN_DATABASE"] = request.getfixturevalue("postgres").new_database()
    return cluster


def server(cluster, *args, **options):
    return cluster.cli("server", *args, env=cluster.daemon_env, **options)


def fill(cluster):
    """Gives a function that returns all that a user can see of what was stored."""
    cluster.cli("secret", "set", "WORD", input="hush")
    ann = {"INSPAN_TOKEN": cluster.cli("user", "add", "ann").stdout.strip()}
    (cluster.work / "input").write_bytes(content := os.urandom(9 << 20))
    task = {"type": "task", "name": "job", "files": ["input:input"], "outputs": [{"path": "input", "optional": True}]}
    task["commands"] = ["sleep 1.2", "seq 300000"]
    cluster.cli("apply", "-y", "-f", cluster.write("task.yml", json.dumps(task)))

    def seen():
        (cluster.work / "copy").unlink(missing_ok=True)
        cluster.cli("cp", "job:input", "copy")
        assert (cluster.work / "copy").read_bytes() == content
        usage = [row for row in cluster.json("usage", "--since", "1h", "--by", "run")["rows"] if row["name"] == "job"]
        events = cluster.call("GET", "events?run=job")
        mine = cluster.show("job"), cluster.log("job"), cluster.json("metrics", "job"), events, usage
        return mine, cluster.json("secret"), cluster.json("project", env=ann)

    return seen


@pytest.mark.parametrize(
    "source, target",
    [
        ("sqlite", "sqlite"),
        pytest.param("postgres", "sqlite", marks=pytest.mark.heavy),
        pytest.param("sqlite", "postgres", marks=pytest.mark.heavy),
    ],
)
def test_a_backup_of_a_running_server_has_everything(offline, request, source, target):
    seen = fill(use(offline, request, source).start())
    before = seen()
    assert "1 run and 1 log" in server(offline, "backup", "backup").stdout
    assert "exists" in server(offline, "backup", "backup", code=2).stderr
    assert "already using" in server(offline, "restore", "backup", code=1).stderr
    offline.stop_server()
    shutil.rmtree(offline.data)
    server(use(offline, request, target), "restore", "backup")
    assert "do not differ" in server(offline.start(), "resume", "-y").stdout
    assert seen() == before
    task = offline.submit("echo $WORD", env={"WORD": "${{ secrets.WORD }}"})
    offline.until(task, "done")
    assert offline.log(task) == "hush\n"


@pytest.mark.heavy
def test_migrating_loses_nothing_and_jobs_run_on(cluster, request):
    seen = fill(cluster)
    cluster.until(cluster.submit("echo before", until_exists("go"), "echo after", name="long"), "running")
    before = seen()
    use(cluster, request, "postgres")
    assert "already using" in server(cluster, "migrate", code=1).stderr
    cluster.stop_server()
    assert "inspan server migrate" in server(cluster, "--listen", cluster.address, code=1).stderr
    assert "2 runs and 2 logs" in server(cluster, "migrate").stdout
    assert "has no cluster in SQLite" in server(cluster, "migrate", code=1).stderr
    cluster.start().touch("go")
    cluster.until("long", "done")
    assert seen() == before and cluster.log("long") == "before\nafter\n"


@pytest.mark.parametrize("kind", ["sqlite", in_postgres])
def test_after_a_restore_nothing_starts_or_is_killed_until_the_differences_are_seen(offline, request, kind):
    cluster = use(offline, request, kind).start()
    steady = ["echo one", until_exists("two"), "echo two", until_exists("three"), "echo three"]
    cluster.until(cluster.submit(*steady, name="steady"), "running")
    cluster.until(cluster.submit(until_exists("end"), name="ends"), "running")
    cluster.submit("echo ran >>runs", name="waits", after="ends")
    cluster.submit("true", name="queued", resources={"cpu": 7})
    server(cluster, "backup", "backup")
    cluster.cli("stop", "-y", "queued")
    cluster.touch("two")
    cluster.touch("end")
    cluster.until("waits", "done")
    eventually(lambda: "two" in cluster.log("steady"), "more output")
    cluster.submit("echo $$ >pid", until_exists("never"), name="newer")
    pid, newer = int(cluster.read_when_written("pid")), cluster.show("newer")["id"]
    cluster.stop_server()

    server(use(cluster, request, kind), "restore", "backup")
    cluster.start().stop_server()
    late = cluster.start().submit("true")
    assert cluster.show(late)["id"] > newer
    assert "paused after a restore" in cluster.cli("status").stdout and "paused" in cluster.cli("why", late).stdout
    differences = json.loads(server(cluster, "resume", "--dry-run", "--json").stdout)
    assert differences["nodes"][0]["unknown"] == [f"main/newer of admin (attempt {newer}-0-1)"]
    assert (differences["nodes"][0]["missing"], differences["pending"]) == (
        ["main/ends"],
        ["main/waits", "main/queued"],
    )
    assert "main/waits" in server(cluster, "resume", code=None).stdout
    cluster.cli("stop", "-y", "waits", "queued")
    assert is_alive(pid) and [cluster.show(run)["status"] for run in (late, "ends")] == ["pending", "running"]

    server(cluster, "resume", "-y", "--kill")
    cluster.until(late, "done")
    assert not is_alive(pid) and "no longer has it" in cluster.until("ends", "failed")["reason"]
    cluster.touch("three")
    cluster.until("steady", "done")
    assert cluster.log("steady") == "one\ntwo\nthree\n" and cluster.read_when_written("runs") == "ran"


@pytest.mark.parametrize("kills", [True, False])
def test_a_machine_rented_since_the_backup_stays_until_an_administrator_gives_it_back(make_cluster, kills):
    cluster = make_cluster(Renting)
    cluster.start_server()
    server(cluster, "backup", "backup")
    cluster.fleet(nodes=1)
    eventually(lambda: cluster.state()["nodes"], "a machine")
    cluster.stop_server()
    assert "before-restore" in server(cluster, "restore", "backup").stdout
    cluster.start_server()
    eventually(lambda: cluster.call("GET", "restore")["machines"], "the machine to be listed")
    assert cluster.calls("delete") == [] and len(cluster.machines()) == 1
    if kills:
        assert "They will be deleted" in server(cluster, "resume", "-y", "--kill").stdout
    else:
        assert "so they stay" in server(cluster, "resume", "-y").stdout
        cluster.kill_server()
        cluster.start_server()
        eventually(lambda: "machine.stranded" in json.dumps(cluster.call("GET", "events")), "a warning")
        advice = re.search(r"`inspan (node remove [^`]+)`", " ".join(cluster.cli("status").stdout.split()))
        assert cluster.calls("delete") == []
        cluster.cli(*advice[1].split())
    eventually(lambda: not cluster.machines(), "the sweep")


def test_a_folder_that_was_put_back_by_hand_is_paused_in_place_and_half_a_backup_is_refused(cluster):
    server(cluster, "backup", "backup")
    cluster.stop_server()
    cluster.start().stop_server()
    shutil.copy(cluster.work / "backup/state.db", cluster.data)
    assert "restore --in-place" in server(cluster, "--listen", cluster.address, code=1).stderr
    (cluster.work / "backup/backup-is-whole").unlink()
    assert "not a whole backup" in server(cluster, "restore", "backup", code=2).stderr
    server(cluster, "restore", "--in-place")
    assert cluster.start().call("GET", "restore")["restored_from"]
    server(cluster, "resume", "-y")


def test_a_damaged_backup_is_refused_before_anything_is_moved(cluster):
    run = cluster.submit("true")
    assert "own folder" in server(cluster, "backup", cluster.home / "server/logs/backup", code=2).stderr
    server(cluster, "backup", "backup")
    cluster.stop_server()
    os.truncate(cluster.work / "backup/state.db", 8192)
    assert "damaged" in server(cluster, "restore", "backup", code=1).stderr
    cluster.start_server()
    assert cluster.cli("wait", run).returncode == 0


@pytest.mark.heavy
def test_a_restore_elsewhere_never_leads_to_the_database_that_was_backed_up(make_cluster, postgres):
    first, second = make_cluster(), make_cluster()
    (first.home / "server").mkdir(parents=True, exist_ok=True)
    (first.home / "server/config.yml").write_text(f"nodes: {{lost_after: 7m}}\ndatabase: {postgres.new_database()}\n")
    first.start()
    server(first, "backup", backup := first.work / "backup")
    first.stop_server()
    refusal = server(first, "restore", backup, "--database", postgres.new_database(), code=1).stderr
    assert "has another `database`" in refusal
    assert f"to {second.home}/server." in server(second, "restore", backup).stdout
    assert (second.home / "server/config.yml").read_text().startswith("nodes: {lost_after: 7m}\n# database:")
