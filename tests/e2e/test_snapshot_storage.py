"""How the server keeps snapshots: their disk space, purges, backups and restores."""

import contextlib
import hashlib
import os
import random
import shutil
import signal

import pytest

from cluster import until_exists
from machine import KB, MB, eventually

OFTEN = {"path": "ckpt", "every": "1s"}
both_stores = pytest.mark.parametrize("kind", ["sqlite", pytest.param("postgres", marks=pytest.mark.heavy)])


def start(cluster, request, kind="sqlite"):
    if kind == "postgres":
        cluster.daemon_env["INSPAN_DATABASE"] = request.getfixturevalue("postgres").new_database()
    return cluster.start()


def sql(cluster, request, statement: str) -> str:
    return request.getfixturevalue("postgres").sql(statement, cluster.daemon_env["INSPAN_DATABASE"])


def server(cluster, *args, **options):
    return cluster.cli("server", *args, env=cluster.daemon_env, **options)


def restore(cluster, backup: str = "backup") -> None:
    cluster.stop_server()
    cluster.daemon_env.pop("INSPAN_DATABASE", None)
    server(cluster, "restore", backup)
    cluster.start_server()
    cluster.until_connected()


def save(cluster, run: str, content: bytes, path: str = "ckpt") -> None:
    """Replaces the run's checkpoint, which must change its size, and waits for the snapshot."""
    (cluster.work / "next").write_bytes(content)
    (cluster.work / "next").rename(cluster.work / path)
    eventually(lambda: cluster.show(run)["jobs"][0]["saved_bytes"] == len(content), "a snapshot")


def checkpoint_of(cluster, run: str, path: str = "ckpt") -> bytes:
    folder = cluster.root / "fetched"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    cluster.cli("cp", run, "--checkpoint", cwd=folder)
    return (folder / path).read_bytes()


def stored_files(cluster) -> list:
    return list(cluster.data.glob("files/*/*/*/*"))


def disk_use(cluster) -> int:
    packs = {}
    for path in stored_files(cluster):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            packs[status.st_ino] = status.st_blocks * 512
    return sum(packs.values())


def test_a_checkpoint_that_changes_piecemeal_takes_bounded_space_even_across_crashes(offline, request):
    cluster = start(offline, request)
    run = cluster.submit("sleep 1000", checkpoint=OFTEN)
    chance, piece = random.Random(1), 256 * KB
    content = bytearray(chance.randbytes(12 * MB))
    for count in range(14):
        for index in chance.sample(range(len(content) // piece), 5):
            content[index * piece : (index + 1) * piece] = chance.randbytes(piece)
        content += b"."
        save(cluster, run, content)
        if count in (6, 7):
            cluster.kill_server()
            cluster.start_server()
    # Two snapshots have about 14MB of chunks, and each crash can leave a snapshot for the hourly sweep.
    eventually(lambda: disk_use(cluster) < 30 * MB, "the space of old chunks to be freed")
    assert checkpoint_of(cluster, run) == content


@both_stores
def test_a_purge_deletes_the_snapshots_and_chunks_that_a_crash_has_left(offline, request, kind):
    cluster = start(offline, request, kind)
    run = cluster.submit(until_exists("end"), checkpoint=OFTEN)
    save(cluster, run, os.urandom(MB))
    save(cluster, run, os.urandom(MB + 1))
    outputs, aside = cluster.data / "files/outputs/main", cluster.root / "aside"
    if kind == "sqlite":
        shutil.copytree(outputs, aside, ignore=shutil.ignore_patterns("drafts"))
    else:
        sql(cluster, request, "CREATE TABLE inspan.c AS TABLE inspan.file_chunks")
        sql(cluster, request, "CREATE TABLE inspan.b AS SELECT * FROM inspan.bundles LIMIT 1")
    save(cluster, run, b"last")
    cluster.touch("end")
    cluster.until(run, "done")
    cluster.stop_server()
    # One earlier snapshot comes back whole, and the other as a delivery that was cut short.
    if kind == "sqlite":
        next(aside.glob("bundles/*")).unlink()
        for bundle in outputs.glob("bundles/*"):
            if (aside / "chunks" / bundle.name).exists():
                bundle.unlink()
        shutil.copytree(aside, outputs, dirs_exist_ok=True)
        (outputs / "drafts/torn").write_bytes(b"half of a pack")
    else:
        sql(cluster, request, "INSERT INTO inspan.file_chunks TABLE inspan.c ON CONFLICT DO NOTHING")
        sql(cluster, request, "INSERT INTO inspan.bundles TABLE inspan.b ON CONFLICT DO NOTHING")
    cluster.start_server()

    cluster.cli("purge", run, "-y")
    assert stored_files(cluster) == []
    if kind == "postgres":
        assert sql(cluster, request, "SELECT hash FROM inspan.file_chunks UNION SELECT hash FROM inspan.bundles") == ""


def test_a_purge_leaves_no_byte_beside_content_that_another_run_shares(offline, request):
    cluster = start(offline, request)
    shared, secret = os.urandom(2 * MB), b"the secret of the first run"
    for name in ("first", "second"):
        (cluster.work / name).mkdir()
        (cluster.work / name / "shared").write_bytes(shared)
    (cluster.work / "first/own").write_bytes(secret)
    cluster.until(cluster.submit("true", name="first", checkpoint="first"), "done")
    cluster.submit("sleep 1000", name="second", checkpoint={"path": "second", "every": "1s"})
    eventually(lambda: cluster.show("second")["jobs"][0]["saved_bytes"], "a snapshot")
    assert any(secret in path.read_bytes() for path in stored_files(cluster))

    cluster.cli("purge", "first", "-y")
    assert not any(secret in path.read_bytes() for path in stored_files(cluster))
    assert checkpoint_of(cluster, "second", "second/shared") == shared


@both_stores
def test_a_backup_names_the_files_that_it_lacks_and_has_the_rest(offline, request, kind):
    cluster = start(offline, request, kind)
    cluster.until(cluster.submit("mkdir a; echo lost >a/w; echo kept >a/v", name="holed", checkpoint="a"), "done")
    cluster.until(cluster.submit("echo rotten >result", name="damaged", outputs=["result"]), "done")
    cluster.until(cluster.submit("echo torn >c", name="torn", checkpoint="c"), "done")
    cluster.until(cluster.submit("echo whole >ckpt", name="whole", checkpoint="ckpt"), "done")
    cluster.until(cluster.submit("echo gone >b", name="purged", checkpoint="b"), "done")
    cluster.cli("purge", "purged", "-y")
    server(cluster, "backup", "sound")
    lost, rotten, torn = (hashlib.sha256(text).hexdigest() for text in (b"lost\n", b"rotten\n", b"torn\n"))
    if kind == "sqlite":
        chunks = cluster.data / "files/outputs/main/chunks"
        (chunks / lost).unlink()
        os.truncate(chunks / torn, 10)
        (chunks / rotten).write_bytes((chunks / rotten).read_bytes().replace(b"rotten\n", b"rottex\n"))
    else:
        sql(cluster, request, f"DELETE FROM inspan.file_chunks WHERE hash IN ('{lost}', '{torn}')")
        sql(cluster, request, f"UPDATE inspan.file_chunks SET bytes = 'rottex' WHERE hash = '{rotten}'")

    backup = server(cluster, "backup", "backup", code=1)
    assert "Backed up 5 runs" in backup.stdout
    assert [line.strip() for line in backup.stderr.splitlines()[1:]] == [
        "main/holed (id 1): 'a/w' in the last snapshot of job 0",
        "main/damaged (id 2): 'result' in the outputs of job 0, attempt 1",
        "main/torn (id 3): 'c' in the last snapshot of job 0",
    ]
    restore(cluster)
    assert checkpoint_of(cluster, "whole") == b"whole\n"


def halted_backup(cluster):
    """Returns a backup's process, stopped after it has fixed its view of the state and before it has copied a file."""
    folder = cluster.work / "backup"
    shutil.rmtree(folder, ignore_errors=True)
    process = cluster.spawn(["inspan", "server", "backup", "backup"], env=cluster.daemon_env)
    eventually((folder / "samples.db").exists, "the backup to begin", every=0.0002)
    process.send_signal(signal.SIGSTOP)
    if not (folder / "logs").exists() and not (folder / "files").exists():
        return process
    process.kill()
    process.wait()
    return None


@both_stores
def test_a_slow_backup_has_the_snapshot_that_its_run_has_replaced_meanwhile(offline, request, kind):
    cluster = start(offline, request, kind)
    run = cluster.submit("echo started", "sleep 1000", checkpoint=OFTEN)
    save(cluster, run, first := os.urandom(MB))
    backup = eventually(lambda: halted_backup(cluster), "a backup that is stopped in time")
    for size in range(1, 8):
        save(cluster, run, os.urandom(size))
    backup.send_signal(signal.SIGCONT)
    assert backup.wait() == 0
    if kind == "sqlite":
        eventually(lambda: disk_use(cluster) < MB, "the old snapshots to go after the backup")
    else:
        eventually(lambda: sql(cluster, request, "SELECT count(*) FROM inspan.bundles") == "2", "the old ones to go")
    cluster.cli("stop", "-y", run)
    eventually(lambda: cluster.show(run)["finished_at"], "the run to end")
    restore(cluster)
    assert checkpoint_of(cluster, run) == first
    server(cluster, "resume", "-y")


def test_an_adopted_attempt_sends_its_whole_checkpoint_again_and_its_retry_starts_from_it(offline, request):
    cluster = start(offline, request)
    frozen = os.urandom(2 * MB)
    (cluster.work / "frozen").write_bytes(frozen)
    cluster.until(cluster.submit(until_exists("start"), name="before", resources={"cpu": 8}), "running")
    first = f"mkdir ckpt; cp {cluster.work}/frozen ckpt; {until_exists(str(cluster.work / 'go'))}; echo 2 >ckpt/step"
    run = cluster.submit(
        f'if [ "$INSPAN_ATTEMPT" = 1 ]; then {first}; exit 75; fi',
        f"cmp ckpt/frozen {cluster.work}/frozen && cat ckpt/step",
        checkpoint={"path": "ckpt", "every": "10s"},
        retry={"on_events": ["timeout"]},
        caller={"environment": cluster.env},
    )
    server(cluster, "backup", "backup")
    cluster.touch("start")
    eventually(lambda: (jobs := cluster.show(run)["jobs"]) and jobs[0]["saved_bytes"], "a snapshot")
    restore(cluster)
    server(cluster, "resume", "-y")
    cluster.until(run, "running")

    def job_with_news():
        (job,) = cluster.show(run)["jobs"]
        return (job["save_problem"] or job["saved_bytes"]) and job

    job = eventually(job_with_news, "word of the job's snapshot")
    # The server must not count on a snapshot that only its lost store had.
    if job["saved_bytes"]:
        assert checkpoint_of(cluster, run, "ckpt/frozen") == frozen
    cluster.touch("go")
    cluster.until(run, "done")
    assert cluster.cli("logs", run, "--attempt", "2").stdout == "2\n"


def test_an_adopted_run_that_the_backup_lacks_keeps_its_checkpoint(offline, request):
    cluster = start(offline, request)
    server(cluster, "backup", "backup")
    run = cluster.submit(until_exists("end"), "exit 75", checkpoint=OFTEN, retry={"on_events": ["timeout"]})
    save(cluster, run, content := os.urandom(2 * MB))
    restore(cluster)
    server(cluster, "resume", "-y")
    cluster.until(run, "running")
    save(cluster, run, content + b"more")
    assert checkpoint_of(cluster, run) == content + b"more"
    cluster.touch("end")
    assert cluster.until(run, "failed")["jobs"][0]["attempts"] == 1
    assert checkpoint_of(cluster, run) == content + b"more"
