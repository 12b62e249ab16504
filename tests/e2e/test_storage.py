"""Promise 10 on the server's disk: logs, files and history are bounded, and a stuck log holds up nothing else."""

import contextlib
import getpass
import hashlib
import http.server
import json
import os
import re
import sqlite3
import subprocess
import threading
from datetime import datetime

import pytest

from cluster import until_exists
from jobs import numbered_lines
from machine import MB, eventually, fill_disk

TWO_GPUS = {"gpus": "A100:40GB:2"}


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.heavy)])
def start(request, make_cluster):
    """Starts a cluster with these settings, on each kind of store."""

    def make(settings=None, **options):
        cluster = make_cluster(config=json.dumps(settings or {}), **options)
        if request.param == "postgres":
            cluster.daemon_env["INSPAN_DATABASE"] = request.getfixturevalue("postgres").new_database()
        return cluster.start()

    return make


@pytest.fixture
def mount(make_cluster):
    """Mounts a tmpfs of so many megabytes. It is unmounted before its cluster is cleared away."""
    mounted = []

    def mount_at(folder, megabytes):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}M,mode=700", "tmpfs", folder], check=True)
        mounted.append(folder)
        return folder

    yield mount_at
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


def colleague(cluster, name="bob") -> dict:
    """The environment of a second user whose jobs need no new Unix account."""
    token = cluster.cli("user", "add", name, "--admin", "--unix-user", getpass.getuser()).stdout.strip()
    return {"INSPAN_TOKEN": token}


def apply(cluster, name, *commands, env=None, code=0, **fields):
    cluster.write("task.yml", json.dumps({"type": "task", "name": name, "commands": commands, **fields}))
    return cluster.cli("apply", "-f", "task.yml", "-y", "-d", env=env, code=code)


def finish(cluster, name, *commands, **fields) -> dict:
    apply(cluster, name, *commands, **fields)
    return cluster.until(name, "done")


def existing(*paths) -> list[dict]:
    """Outputs that the test has written, and the job need not."""
    return [{"path": path, "optional": True} for path in paths]


def until_outputs_wait(cluster, run) -> str:
    return eventually(lambda: "wait" in (why := cluster.show(run)["reason"] or "") and why, "the outputs to wait")


def random_file(cluster, name, megabytes) -> bytes:
    (cluster.work / name).write_bytes(content := os.urandom(int(megabytes * MB)))
    return content


def printing(megabytes) -> str:
    return f"yes 0123456789 | head -c {int(megabytes * MB)}"


def events(cluster, kind, run=None) -> list[str]:
    found = cluster.call("GET", "events?limit=1000" + (f"&run={run}" if run else ""))
    return [event["message"] for event in found if event["kind"] == kind]


def is_announced(cluster, run, kind, cause) -> bool:
    """Waits for the event, and says whether `show` and the event both give the cause."""
    said = eventually(lambda: events(cluster, kind, run), f"the event {kind} of {run}")
    return cause in said[-1] and cause in " ".join(cluster.cli("show", run).stdout.split())


def usage_by_run(cluster) -> dict:
    rows = cluster.call("GET", "ledger?by=run&limit=1000&since=2000-01-01T00:00:00Z")["rows"]
    return {row["name"]: row for row in rows}


def size_of(folder) -> int:
    sizes = {}
    for top, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(f"{top}/{name}")
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


# Logs


@pytest.mark.root
def test_by_default_logs_do_not_fill_a_small_disk(offline, mount):
    mount(offline.data / "logs", 40)
    cluster = offline.start()
    finish(cluster, "modest", "seq 1000", env=colleague(cluster))
    for number in range(6):
        finish(cluster, f"large-{number}", printing(8))
    assert is_announced(cluster, "large-0", "log.deleted", "admin had the most")
    assert re.fullmatch(r"\[inspan: 8388608 bytes of output are missing here: .*10MB.*\]\n", cluster.log("large-0"))
    assert len(cluster.log("large-5")) == 8 * MB and cluster.log("modest") == numbered_lines(1000)


def test_the_largest_users_finished_logs_go_first_and_then_the_middle_of_a_live_one(start):
    cluster = start({"logs": {"max_size": "4MB"}})
    finish(cluster, "modest", "seq 100000", env=colleague(cluster))
    finish(cluster, "earlier", printing(1))
    apply(cluster, "flood", "echo first", printing(12), "echo last", until_exists("go"))
    assert is_announced(cluster, "earlier", "log.deleted", "logs.max_size")
    eventually(lambda: cluster.log("flood").endswith("last\n"), "the end of the flood")
    cluster.touch("go")
    cluster.until("flood", "done")
    assert events(cluster, "log.cut", "flood") and "its log is not all there" in cluster.cli("show", "flood").stdout
    log = cluster.log("flood")
    assert log.startswith("first\n") and "bytes of output are missing here" in log and len(log) < 4 * MB
    assert cluster.log("modest") == numbered_lines(100000)


def test_a_log_past_its_quota_is_announced(start):
    cluster = start({"logs": {"quota": "1MB"}})
    finish(cluster, "long", printing(3))
    assert is_announced(cluster, "long", "log.cut", "past its quota")


def test_a_log_expires_only_once_its_run_has_ended(start):
    cluster = start({"logs": {"retention": "1s"}})
    cluster.until(cluster.submit("echo live", until_exists("go"), name="live"), "running")
    finish(cluster, "old", "echo old")
    assert is_announced(cluster, "old", "log.deleted", "keeps a log for 1s")
    assert "keeps a log for 1s" in cluster.log("old") and cluster.log("live") == "live\n"


def test_a_log_that_cannot_be_written_gets_a_gap_and_holds_up_no_other(cluster):
    (cluster.data / "logs").mkdir(exist_ok=True)
    (cluster.data / "logs/1-0-1").write_text("a file is in the way of the first log's folder")
    cluster.until(cluster.submit("seq 200000", name="unlucky"), "done")
    assert cluster.cli("run", "--", "echo", "fine").stdout == "fine\n"
    assert is_announced(cluster, "unlucky", "log.cut", "the server could not write")
    assert f"{len(numbered_lines(200000))} bytes of output are missing here" in cluster.log("unlucky")


@pytest.fixture
def stuck(make_cluster, mount):
    """A cluster whose disk for logs is full, and a run `talker` that has ended there on both GPUs."""
    cluster = make_cluster(**TWO_GPUS)
    fill_disk(mount(cluster.data / "logs", 32) / "filler")
    cluster.start().submit("seq 500000", "exit 3", name="talker", resources={"gpu": 2})
    eventually(lambda: "its log waits on its node" in (cluster.show("talker")["reason"] or ""), "the log to be stuck")
    return cluster


@pytest.mark.root
def test_a_job_whose_log_is_stuck_frees_its_gpus_and_ends_once_the_log_has_come(stuck):
    stuck.until(stuck.submit("true", resources={"gpu": 2}), "done")
    stuck.kill_server()
    stuck.start().until(stuck.submit("true", resources={"gpu": 2}), "done")
    assert stuck.show("talker")["status"] == "running" and stuck.node()["idle_duration_ms"] == 0
    usage_by_run(stuck)  # The ledger is brought up to date while the log is still stuck.

    (stuck.data / "logs/filler").unlink()
    (job,) = stuck.until("talker", "failed")["jobs"]
    assert (job["exit_code"], job["granted"]["gpus"]) == (3, 2) and stuck.log("talker") == numbered_lines(500000)
    held = datetime.fromisoformat(job["finished_at"]) - datetime.fromisoformat(job["assigned_at"])
    assert usage_by_run(stuck)["talker"]["gpu_hours"]["granted"] * 3600 == pytest.approx(
        2 * held.total_seconds(), abs=2
    )


@pytest.mark.root
def test_an_abort_ends_a_run_whose_log_is_stuck(stuck):
    assert stuck.json("stop", "-y", "-x", "talker")[0]["status"] == "terminated"
    assert "missing here: the run was aborted" in stuck.log("talker")
    eventually(lambda: not list((stuck.agent_data / "attempts").iterdir()), "the node to let go of the attempt")


# Uploads and outputs


def test_the_largest_users_outputs_wait_without_their_gpus_and_nobodys_are_deleted(start):
    cluster = start({"files": {"max_size": "8MB"}}, **TWO_GPUS)
    first, second, small = (random_file(cluster, name, size) for name, size in (("a", 5), ("b", 4), ("c", 1)))
    finish(cluster, "first", "true", outputs=existing("a"))
    apply(cluster, "second", "true", outputs=existing("b"), resources={"gpu": 2})
    reason = until_outputs_wait(cluster, "second")
    assert "files.max_size" in reason and "inspan purge" in reason
    assert "files.max_size" in apply(cluster, "third", "true", files=["b"], code=1).stderr
    finish(cluster, "other", "true", outputs=existing("c"), resources={"gpu": 2}, env=colleague(cluster))

    def fetched(run, name):
        cluster.cli("cp", f"{run}:{name}", f"got-{name}")
        return (cluster.work / f"got-{name}").read_bytes()

    assert fetched("first", "a") == first and fetched("other", "c") == small
    cluster.cli("purge", "-y", "first")
    cluster.until("second", "done")
    assert fetched("second", "b") == second


def test_an_abort_gives_up_outputs_that_the_server_refuses(start):
    cluster = start({"files": {"max_size": "1MB"}})
    random_file(cluster, "large", 2)
    apply(cluster, "job", "echo kept", outputs=existing("large"))
    until_outputs_wait(cluster, "job")
    assert cluster.json("stop", "-y", "-x", "job")[0]["status"] == "terminated"
    assert "the run was aborted" in cluster.cli("cp", "job", code=1).stderr and cluster.log("job") == "kept\n"


def test_uploads_of_finished_runs_make_room_and_those_of_live_runs_stay(start):
    cluster = start({"files": {"max_size": "8MB"}})
    needed = random_file(cluster, "needed", 2)
    gate = cluster.submit(until_exists("go"))
    apply(cluster, "waits", "sha256sum <needed", files=["needed"], after=[gate])
    for number in range(4):
        random_file(cluster, "data", 3)
        finish(cluster, f"run-{number}", "true", files=["data"])
    assert "that admin had uploaded" in events(cluster, "uploads.deleted")[0]
    assert size_of(cluster.data / "files") <= 8 * MB
    cluster.touch("go")
    cluster.until("waits", "done")
    assert cluster.log("waits").startswith(hashlib.sha256(needed).hexdigest())


def test_outputs_that_expire_are_announced(start):
    cluster = start({"files": {"retention": "1s"}})
    finish(cluster, "job", "echo result >out", outputs=["out"])
    assert is_announced(cluster, "job", "outputs.deleted", "keeps files for 1s")
    assert "keeps files for 1s" in cluster.cli("cp", "job", code=1).stderr


@pytest.mark.root
def test_a_nodes_cache_keeps_to_a_tenth_of_its_disk(offline, mount):
    cache = mount(offline.agent_data / "cache", 60)
    cluster = offline.start()
    for number in range(8):
        content = random_file(cluster, "data", 4)
        finish(cluster, f"run-{number}", "sha256sum <data", files=["data"])
        assert cluster.log(f"run-{number}").startswith(hashlib.sha256(content).hexdigest())
    eventually(lambda: size_of(cache) <= 6 * MB, "the cache to shrink")


# Purging


def test_purge_deletes_a_runs_log_and_files_and_spares_what_another_run_has_too(start):
    cluster = start()
    random_file(cluster, "own", 2)
    shared = random_file(cluster, "shared", 1)
    finish(cluster, "kept", "echo kept", files=["shared"], outputs=existing("shared"))
    finish(cluster, "twin", "true", files=["shared"], outputs=existing("shared"))
    finish(cluster, "gone", "echo secret", files=["own", "shared"], outputs=existing("own", "shared"))
    cluster.cli("purge", "gone", code=None)
    assert cluster.log("gone") == "secret\n"

    gone, twin = cluster.json("purge", "-y", "gone", "twin")
    assert 4 * MB <= gone["freed_bytes"] < 5 * MB and twin["freed_bytes"] < MB
    assert size_of(cluster.data / "files") < 2.1 * MB and not list(cluster.data.glob("logs/3-*"))
    assert cluster.log("gone") == "[inspan: 7 bytes of output are missing here: admin purged the run]\n"
    for run in ("gone", "twin"):
        assert "admin purged the run" in cluster.cli("cp", run, code=1).stderr
        assert "its outputs are gone: admin purged the run" in cluster.cli("show", run).stdout
    cluster.cli("purge", "-y", "gone")
    assert len(events(cluster, "run.purged", "gone")) == 1
    cluster.cli("cp", "kept:shared", "got")
    assert (cluster.work / "got").read_bytes() == shared and cluster.log("kept") == "kept\n"


def test_purge_deletes_the_working_folder_on_the_node(cluster):
    random_file(cluster, "input", 0.1)
    finish(cluster, "job", "pwd", files=["input:input"])
    folder = cluster.log("job").strip()
    assert os.path.exists(f"{folder}/input") and folder != str(cluster.work)
    cluster.cli("purge", "-y", "job")
    eventually(lambda: not os.path.exists(folder), "the working folder to go")


def test_purge_takes_an_array_whole_and_only_when_it_has_finished_and_only_for_who_may(start):
    cluster = start()
    array = cluster.submit("echo element", until_exists("go"), name="sweep", array="0..2")
    assert "has not finished" in cluster.cli("purge", "-y", array, code=1).stderr
    assert cluster.api("POST", f"runs/{array}/purge").status == 409
    cluster.touch("go")
    cluster.until(array, "done")
    member = {"INSPAN_TOKEN": cluster.cli("user", "add", "ann").stdout.strip()}
    assert "only they or a manager" in cluster.cli("purge", "-y", array, env=member, code=1).stderr
    assert cluster.log("sweep.1") == "element\n"

    manager = {"INSPAN_TOKEN": cluster.cli("user", "add", "max", "--role", "manager").stdout.strip()}
    assert cluster.json("purge", "-y", array, env=manager)[0]["elements"] == 3
    assert all("max purged the run" in cluster.log(f"sweep.{index}") for index in range(3))


# History


def flood_history(cluster, count=40) -> list[str]:
    """Finishes runs that take about 50KB each, and gives their names."""
    names = [cluster.submit("true " + "x" * 24_000) for _ in range(count)]
    eventually(lambda: not set(names) & {run["name"] for run in cluster.call("GET", "runs?limit=1000")}, "the runs")
    return names


def is_pruned(cluster, run) -> bool:
    return cluster.api("GET", f"runs/{run}").status == 404


def test_past_its_cap_history_loses_the_largest_users_oldest_runs_and_no_usage(start):
    cluster = start({"history": {"max_size": "1MB"}})
    finish(cluster, "modest", "echo modest", env=colleague(cluster))
    finish(cluster, "saved", "echo result >out", outputs=["out"])
    cluster.until(cluster.submit(until_exists("go"), name="live"), "running")
    oldest = finish(cluster, "oldest", "echo old")
    names = flood_history(cluster)
    eventually(lambda: is_pruned(cluster, "oldest"), "the oldest run to go")
    eventually(lambda: sum(is_pruned(cluster, name) for name in names) >= 19, "history to fit its cap")
    assert "admin had the most" in events(cluster, "history.pruned")[0]
    for flags in (["-a"], ["-a", "--mine"]):
        assert {"oldest", "saved"} & {run["name"] for run in cluster.json("ps", *flags)} == {"saved"}
    assert not list(cluster.data.glob(f"logs/{oldest['id']}-*")) and not is_pruned(cluster, names[-1])
    assert cluster.log("modest") == "modest\n" and cluster.show("live")["status"] == "running"
    cluster.cli("cp", "saved:out", "got")
    assert {"oldest", *names} <= usage_by_run(cluster).keys()


def test_history_expires_but_no_id_or_name_is_given_again(start):
    cluster = start({"history": {"retention": "1s"}})
    ann = cluster.cli("user", "add", "ann").stdout.strip()
    never = cluster.task("true", after=[gate := cluster.submit(until_exists("go"))])
    last = cluster.call("POST", "runs", never, token=ann)
    cluster.api("POST", f"runs/{last['id']}/stop")
    eventually(lambda: is_pruned(cluster, last["id"]), "the run to expire")
    cluster.cli("user", "remove", "ann")
    assert "a removed user had the name" in cluster.cli("user", "add", "ann", code=1).stderr
    cluster.stop_server()
    assert cluster.start().call("POST", "runs", cluster.task("true", after=[gate]))["id"] > last["id"]


def test_events_expire_only_once_the_webhooks_have_sent_them(start, request):
    taken, accepts = [], threading.Event()

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_taken = accepts.is_set()
            taken.extend(event["run"] for event in body["events"] if is_taken)
            self.send_response(200 if is_taken else 500)
            self.end_headers()

    receiver = http.server.HTTPServer(("127.0.0.1", 0), Hook)
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    request.addfinalizer(receiver.shutdown)
    hook = {"url": f"http://127.0.0.1:{receiver.server_port}", "events": ["run.terminated"]}
    cluster = start({"history": {"retention": "1s"}, "webhooks": [hook]})
    gate = cluster.submit(until_exists("go"))
    cluster.api("POST", f"runs/{cluster.submit('true', name='first', after=[gate])}/stop")
    for number in range(300):
        cluster.call("PUT", "secrets/WORD", {"value": str(number)})
    cluster.api("POST", f"runs/{cluster.submit('true', name='later', after=[gate])}/stop")
    eventually(lambda: is_pruned(cluster, "later"), "the runs to expire")
    assert len(events(cluster, "run.terminated")) == 2

    accepts.set()
    eventually(lambda: len(events(cluster, "run.terminated")) == 1, "the oldest events to expire")
    assert taken == ["first", "later"]


def test_a_lost_inventory_is_made_again(cluster):
    cluster.cli("run", "-n", "old", "--", "echo", "old")
    cluster.stop_server()
    (cluster.data / "inventory.db").write_bytes(b"\xa5" * 4096)
    (cluster.data / "config.yml").write_text("logs: {retention: 1s}")
    assert is_announced(cluster.start(), "old", "log.deleted", "keeps a log for 1s")


def test_a_projects_events_are_read_without_going_through_those_of_the_others(cluster):
    cluster.cli("run", "-n", "job", "--", "true")
    expected = cluster.call("GET", "events")
    cluster.stop_server()
    with contextlib.closing(sqlite3.connect(cluster.data / "state.db")) as database, database:
        newest = "(SELECT max(time) FROM events)"
        rows = [("x" * 2000,)] * 2000
        database.executemany(f"INSERT INTO events (time, kind, project, message) VALUES ({newest}, 'x', 'b', ?)", rows)
    cluster.start()

    def bytes_read() -> int:
        """By the threads that answer requests, which are not the only ones that read the database."""
        return min(read_while(lambda: cluster.call("GET", "events")) for _ in range(20))

    def read_while(action) -> int:
        before = cluster.processes("inspan-server")[0].io_counters().read_chars
        action()
        return cluster.processes("inspan-server")[0].io_counters().read_chars - before

    eventually(lambda: bytes_read() < MB, "a page of events that costs little")
    assert cluster.call("GET", "events")[: len(expected)] == expected


# The server's own log, and backups


def test_the_servers_own_log_is_rotated(offline):
    (offline.data / "server.log").write_text("an old line\n" * MB)
    offline.cli("server", "-d", "--listen", offline.address, "--no-agent")
    offline.cli("server", "stop")
    assert (offline.data / "server.log").stat().st_size < MB
    assert 3 * MB < (offline.data / "server.log.1").stat().st_size <= 4 * MB


@pytest.mark.root
def test_a_backup_to_a_full_disk_names_that_disk_and_leaves_nothing(start, mount):
    cluster = start()
    finish(cluster, "job", printing(3))
    disk = mount(cluster.root / "small", 2)
    for target in (disk / "daily/monday", disk):
        said = cluster.cli("server", "backup", target, env=cluster.daemon_env, code=1).stderr
        assert f"the disk of {target} is full: {disk} has" in said and "server's disk" not in said
        assert list(disk.iterdir()) == []


@pytest.mark.root
def test_a_restore_to_a_full_disk_names_that_disk_and_leaves_the_folder_as_it_was(cluster, make_cluster, mount):
    finish(cluster, "job", printing(30))
    cluster.cli("server", "backup", backup := cluster.work / "backup")
    other = make_cluster()
    mount(other.data, 24)

    def refused():
        assert f"the disk of {other.data} is full" in other.cli("server", "restore", backup, code=1).stderr

    refused()
    assert {path.name for path in other.data.iterdir()} <= {"lock"}
    other.start().cli("run", "-n", "own", "--", "echo", "own")
    other.stop_server()
    before = {path: path.read_bytes() for path in other.data.rglob("*") if path.is_file() and path.name != "lock"}
    refused()
    assert {
        path: path.read_bytes() for path in other.data.rglob("*") if path.is_file() and path.name != "lock"
    } == before
    assert other.start().log("own") == "own\n"
    other.stop_server()


@pytest.mark.heavy
def test_a_migration_to_a_full_database_names_it_and_leaves_nothing_there(offline, make_cluster, postgres):
    """The database is made to answer as it does on a full disk, once the logs are in."""
    url = postgres.new_database()
    offline.start()
    finish(offline, "job", "echo hello", "echo result >out", outputs=["out"])
    offline.stop_server()
    # This makes the tables, and fails for want of a cluster.
    make_cluster().cli("server", "restore", "--in-place", "--database", url, code=1)
    raising = "BEGIN RAISE EXCEPTION USING ERRCODE = '53100'; END"
    postgres.sql(f"CREATE FUNCTION inspan.fill() RETURNS trigger LANGUAGE plpgsql AS $${raising}$$", url)
    postgres.sql("CREATE TRIGGER fill BEFORE INSERT ON inspan.runs EXECUTE FUNCTION inspan.fill()", url)
    said = offline.cli("server", "migrate", "--database", url, code=1).stderr
    assert re.search(f"the disk of .*{url.rsplit('/')[-1]} at .* is full; the cluster is still in {offline.data}", said)
    for table in ("keys", "log_pieces", "file_chunks", "chunks", "jobs"):
        assert postgres.sql(f"SELECT count(*) FROM inspan.{table}", url) == "0", table
    assert offline.start().log("job") == "hello\n"
