"""PostgreSQL as the store, and servers that share it."""

import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cluster import until_exists
from machine import DEADLINE, eventually
from postgres import Postgres
from standbys import Pair

pytestmark = pytest.mark.heavy


@pytest.fixture
def own_postgres(postgres):
    with Postgres() as started:
        yield started


@pytest.fixture
def pair(own_postgres, make_cluster):
    return make_cluster(Pair, postgres=own_postgres).start()


@pytest.mark.parametrize("program", ["store_test", "accounting_test"])
def test_the_stores_own_tests_pass(build, postgres, program):
    argv = [build / "tests" / program, "--gtest_also_run_disabled_tests"]
    ran = subprocess.run(argv, env={"INSPAN_TEST_POSTGRES": postgres.server_url}, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert int(postgres.sql("SELECT count(*) FROM pg_database WHERE datname ~ '^inspan_.{16}$'")) > 0


@pytest.mark.parametrize("file", ["api", "people", "ledger"])
def test_what_users_do_works_the_same(build, postgres, file):
    tests = [f"test_{file}.py", "-m", "not root and not heavy", "-k", "not stored_hashed"]
    argv = [sys.executable, "-m", "pytest", "-q", "--postgres", "--build", build, *tests]
    ran = subprocess.run(argv, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-5000:]


def kill(leader, _):
    leader.process.kill()
    leader.process.wait(DEADLINE)
    return leader.start


def pause(leader, _):
    leader.process.send_signal(signal.SIGSTOP)
    return lambda: leader.process.send_signal(signal.SIGCONT)


def cut_off(leader, _):
    leader.link.whole.clear()
    return leader.link.whole.set


def restart_postgres(_, postgres):
    postgres.stop()
    postgres.start()


@pytest.mark.parametrize("fault", [kill, pause, cut_off, restart_postgres])
def test_under_a_stream_of_jobs_no_run_is_lost_or_started_twice(pair, own_postgres, fault):
    counter = f"i=0; until [ -e go ]; do i=$((i+1)); echo $i; sleep 0.02; done; echo $i >{pair.work}/count"
    pair.until(pair.submit(counter, name="long"), "running")
    follower = pair.spawn(["inspan", "logs", "-f", "long"], stdout=(pair.work / "followed").open("w"))
    sent, enough = [], threading.Event()

    def stream(lane):
        while not enough.wait(0.1):
            mark = f"{lane}-{len(sent)}"
            sent.append(
                (mark, pair.cli("run", "-d", "--", "sh", "-c", f"echo {mark} >>starts; echo {mark}", code=None))
            )

    def more_jobs():
        before = len(sent)
        eventually(lambda: len(sent) > before + 10, "submissions")

    lanes = [threading.Thread(target=stream, args=[lane]) for lane in range(3)]
    for lane in lanes:
        lane.start()
    try:
        for _ in range(2):
            more_jobs()
            leader, standby = pair.leader(), pair.standby()
            if mend := fault(leader, own_postgres):
                eventually(standby.leads, "the standby to lead")
                assert pair.cli("run", "--", "echo", "served").stdout == "served\n"
                mend()
                eventually(lambda: standby.url in (leader.health() or ("", ""))[1], "the old leader to stand by")
        more_jobs()
    finally:
        enough.set()
        for lane in lanes:
            lane.join()

    pair.touch("go")
    assert [ran.stderr for _, ran in sent if ran.returncode != 0] == []
    pair.cli("wait", "long", *(ran.stdout.strip() for _, ran in sent))
    assert sorted((pair.work / "starts").read_text().split()) == sorted(mark for mark, _ in sent)
    assert all(pair.log(ran.stdout.strip()) == f"{mark}\n" for mark, ran in sent)
    whole = "".join(f"{line + 1}\n" for line in range(int(pair.read_when_written("count"))))
    assert follower.wait(DEADLINE) == 0 and (pair.work / "followed").read_text() == pair.log("long") == whole


def test_a_standby_has_the_keys_the_files_and_the_samples_and_sends_its_own_cli_to_the_leader(pair):
    first, second = pair.servers
    pair.cli("secret", "set", "WORD", input="hush")
    pair.write("input", "uploaded\n")
    task = {"type": "task", "name": "job", "files": ["input:input"], "outputs": ["made"]}
    task |= {"env": {"WORD": "${{ secrets.WORD }}"}, "commands": ["sleep 1.2", "cat input", "echo $WORD >made"]}
    pair.cli("apply", "-y", "-f", pair.write("task.yml", json.dumps(task)))
    its_own = {"INSPAN_HOME": str(second.home), "INSPAN_SERVER": "", "INSPAN_TOKEN": ""}
    assert pair.cli("logs", "job", env=its_own).stdout == "uploaded\n"
    assert not {"state.db", "samples.db", "ledger.db", "logs", "files"} & {path.name for path in first.data.iterdir()}

    first.process.terminate()
    assert first.process.wait(DEADLINE) == 0
    assert (second.data / "ca-key.pem").read_text() == (first.data / "ca-key.pem").read_text()
    pair.cli("cp", "job:made", "copy")
    assert (pair.work / "copy").read_text() == "hush\n"
    assert pair.json("metrics", "job")["jobs"][0]["samples"]
    assert "uploaded" in pair.cli("apply", "-y", "-f", "task.yml").stdout


def test_a_submission_that_is_retried_at_the_next_leader_is_one_run(pair):
    key = {"Idempotency-Key": "once"}
    run = pair.call("POST", "runs", pair.task("true"), headers=key)
    pair.until(run["name"], "done")
    kill(pair.leader(), None)
    assert pair.call("POST", "runs", pair.task("true"), headers=key)["id"] == run["id"]


def test_while_the_database_is_read_only_or_away_the_cause_is_given_and_jobs_run_on(pair, own_postgres):
    pair.until(pair.submit(until_exists("go"), "echo survived", name="job"), "running")

    def all_say(words):
        eventually(lambda: all(words in (server.health() or ("", ""))[1] for server in pair.servers), words)

    own_postgres.sql("ALTER SYSTEM SET default_transaction_read_only = on")
    own_postgres.sql("SELECT pg_reload_conf()")
    all_say("read-only")
    refused = pair.cli("run", "-d", "--", "true", code=125).stderr
    assert "read-only" in refused and own_postgres.password not in refused + pair.daemon_log()
    own_postgres.sql("ALTER SYSTEM RESET default_transaction_read_only")
    pair.touch("go")
    for server in pair.servers:
        server.link.whole.clear()
    all_say("timeout")
    own_postgres.sql("SELECT pg_reload_conf()")
    for server in pair.servers:
        server.link.whole.set()
    pair.cli("wait", "job")
    assert pair.log("job") == "survived\n" and len(pair.json("ps", "-a")) == 1


def test_a_server_that_cannot_use_its_database_says_why_and_starts_nothing_empty(offline, postgres, free_address):
    def refusal(url, code=1):
        said = offline.cli("server", "--listen", offline.address, "--database", url, code=code).stderr
        assert said.count("\n") == 1 and postgres.password not in said
        return said

    url = postgres.new_database()
    name = url.rsplit("/", 1)[1]
    assert "Connection refused" in refusal(url.replace(f"127.0.0.1:{postgres.port}", free_address()))
    assert "password authentication failed" in refusal(url.replace("inspan:", "inspan:x"))
    assert "does not exist" in refusal(url + "x")
    assert "must be a URL" in refusal(url.replace("postgresql", "mysql"), 2)
    postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    assert "read-only" in refusal(url)
    postgres.sql(f"ALTER DATABASE {name} RESET ALL")

    offline.daemon_env["INSPAN_DATABASE"] = url
    offline.start().stop_server()
    assert "give --database" in offline.cli("server", "--listen", offline.address, code=1).stderr
    assert "has no cluster, though this server had one" in refusal(postgres.new_database())
    key = (offline.data / "secret-key").rename(offline.root / "key")
    assert "copy it from another" in refusal(url)
    key.rename(offline.data / "secret-key")
    postgres.sql("UPDATE inspan.formats SET version = 999", url)
    assert "run a newer inspan" in refusal(url)


def test_a_lone_server_outlasts_its_database(own_postgres, offline):
    offline.daemon_env["INSPAN_DATABASE"] = own_postgres.new_database()
    offline.start().until(offline.submit(until_exists("go"), name="job"), "running")
    own_postgres.stop("fast")
    eventually(lambda: "stepping down" in offline.daemon_log(), "the lease to lapse")
    offline.touch("go")
    time.sleep(0.5)
    own_postgres.start()
    offline.cli("wait", "job")
