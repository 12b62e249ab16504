"""Taking a right away: revoked tokens, members who leave, disabled users and demoted administrators."""

import contextlib
import http.client
import signal
import sqlite3
import subprocess
from urllib.parse import urlsplit

import pytest

from cluster import until_exists
from machine import DEADLINE, eventually
from postgres import programs
from services import ask, serve
from test_people import add_user, as_user, held
from test_standbys import own_postgres, pair  # noqa: F401


def make(cluster, token, **fields) -> dict:
    return cluster.call("POST", "tokens", fields, token=token)


def log_in(cluster, token) -> dict:
    return cluster.call("POST", "tickets/redeem", token=cluster.call("POST", "tickets", token=token)["token"])


def works(cluster, token) -> bool:
    return cluster.api("GET", "me", token=token).status == 200


def first_id(cluster, token) -> str:
    name = cluster.call("GET", "me", token=token)["name"]
    return str(next(each["id"] for each in cluster.call("GET", "tokens", token=token) if each["subject"] == name))


def add_member(cluster, name, *flags) -> str:
    """Their jobs run under an account that every machine has, in a folder that it can use."""
    cluster.root.chmod(0o755)
    cluster.work.chmod(0o777)
    return add_user(cluster, name, "--unix-user", "nobody", *flags)


def submit(cluster, token, *commands, **fields) -> str:
    return cluster.call("POST", "runs", cluster.task(*commands, **fields), token=token)["name"]


def test_a_token_ends_with_the_one_that_it_was_made_with(cluster):
    ann = add_user(cluster, "ann")
    laptop, other = make(cluster, ann), make(cluster, ann)
    login = log_in(cluster, laptop["token"])
    deep = make(cluster, make(cluster, login["token"])["token"])
    ticket = cluster.call("POST", "tickets", token=deep["token"])["token"]
    assert works(cluster, login["token"]) and works(cluster, deep["token"])

    said = cluster.cli("token", "revoke", str(laptop["id"]), **as_user(ann)).stdout
    assert not works(cluster, login["token"]) and not works(cluster, deep["token"])
    assert cluster.api("POST", "tickets/redeem", token=ticket).status == 401
    assert works(cluster, ann) and works(cluster, other["token"]) and "web page" in said


def test_a_token_can_be_replaced_by_one_that_it_made(cluster):
    first = add_user(cluster, "ann")
    old = make(cluster, first)
    new, login = make(cluster, old["token"]), log_in(cluster, old["token"])
    assert "--keep" in cluster.cli("token", "revoke", str(old["id"]), code=1, **as_user(old["token"])).stderr
    cluster.cli("token", "revoke", str(old["id"]), "--keep", str(new["id"]), **as_user(old["token"]))
    assert [works(cluster, each["token"]) for each in (old, login, new)] == [False, False, True]

    newer = make(cluster, new["token"])
    cluster.cli("token", "revoke", str(new["id"]), **as_user(newer["token"]))
    assert works(cluster, newer["token"])
    cluster.cli("token", "revoke", first_id(cluster, first))
    assert not works(cluster, newer["token"]), "a replacement is no way out of the line that it came from"


@pytest.mark.parametrize("flag", ["--keep-issued", "--all"])
def test_what_an_administrators_token_made_for_others_goes_only_on_purpose(cluster, flag):
    boss = add_user(cluster, "boss", "--admin")
    login = log_in(cluster, boss)
    ann = cluster.cli("user", "add", "ann", **as_user(login["token"])).stdout.strip()
    cluster.call("DELETE", f"tokens/{login['id']}?issued=keep", token=login["token"])
    cluster.cli("node", "token", **as_user(boss))
    hers, own, revoke = make(cluster, ann), make(cluster, boss), ["token", "revoke", first_id(cluster, boss)]

    refusal = cluster.cli(*revoke, code=1).stderr
    assert "ann's" in refusal and "join" in refusal and works(cluster, boss)
    cluster.cli(*revoke, flag)
    kept = flag == "--keep-issued"
    assert [works(cluster, each) for each in (boss, own["token"], ann, hers["token"])] == [False, False, kept, kept]
    assert any(each["kind"] == "join" for each in cluster.call("GET", "tokens")) == kept


def test_a_new_token_file_lets_admin_back_in_and_locks_nobody_else_out(cluster):
    boss, login = add_user(cluster, "boss", "--admin"), log_in(cluster, cluster.token)
    cluster.cli("user", "disable", "admin", "-y", **as_user(boss))
    assert not works(cluster, cluster.token)
    for change in (["disable", "boss", "-y"], ["set", "boss", "--admin", "no"], ["remove", "boss"]):
        assert "last administrator" in cluster.cli("user", *change, code=1, **as_user(boss)).stderr

    cluster.stop_server()
    (cluster.data / "admin-token").unlink()
    cluster.start()
    assert [works(cluster, each) for each in (cluster.token, boss, login["token"])] == [True, True, False]


@pytest.mark.root
def test_a_member_who_leaves_starts_nothing_more(cluster):
    ann = add_member(cluster, "ann")
    going = submit(cluster, ann, until_exists("go"), "exit 3", retry=True)
    one_by_one = {"range": "1..9", "limit": 1}
    array = submit(cluster, ann, "echo $INSPAN_ARRAY_INDEX >>began", until_exists("go"), array=one_by_one)
    waiting = submit(cluster, ann, "touch leaked", after=[array])
    cluster.until(going, "running")
    cluster.until(array + ".1", "running")

    cluster.cli("project", "remove-member", "ann")
    assert cluster.show(waiting)["reason"] == "ann may no longer submit runs here"
    assert cluster.show(going)["status"] == "running"
    cluster.touch("go")
    assert "not tried again" in cluster.until(going, "failed")["reason"]
    cluster.until(array, "terminated")
    assert (cluster.work / "began").read_text() == "1\n" and not (cluster.work / "leaked").exists()


@pytest.mark.root
def test_a_run_does_not_start_for_one_who_left_under_an_earlier_release(cluster):
    if "INSPAN_DATABASE" in cluster.daemon_env:
        pytest.skip("edits the store as SQLite")
    ann = add_member(cluster, "ann")
    waiting = submit(cluster, ann, "touch leaked", after=[cluster.submit(until_exists("go"))], retry=True)
    with contextlib.closing(sqlite3.connect(cluster.data / "state.db", DEADLINE)) as store, store:
        store.execute("DELETE FROM members WHERE user_name = 'ann'")
    cluster.touch("go")
    shown = eventually(lambda: (now := cluster.show(waiting))["finished_at"] and now, "the run to end")
    assert "may no longer submit" in shown["reason"] and not (cluster.work / "leaked").exists()


def test_a_privilege_that_is_taken_away_is_gone_from_old_runs_too(cluster):
    def wait_for_gpu(token, **fields):
        return submit(cluster, token, "true", resources={"gpu": 1}, retry={"on_events": ["no-capacity"]}, **fields)

    boss, ann = add_user(cluster, "boss", "--admin", "--unix-user", "root"), add_user(cluster, "ann")
    as_root = wait_for_gpu(boss)
    cluster.cli("user", "set", "boss", "--unix-user", "nobody")
    plain, privileged = wait_for_gpu(boss), wait_for_gpu(boss, image="x", privileged=True)
    cluster.cli("project", "set", "main", "--mount", "/data")
    mounting = wait_for_gpu(ann, image="x", volumes=["/data:/data"])

    cluster.cli("user", "set", "boss", "--admin", "no")
    statuses = [cluster.show(run)["status"] for run in (as_root, privileged, plain, mounting)]
    assert statuses == ["terminated", "terminated", "pending", "pending"]
    cluster.cli("project", "set", "main", "--no-mounts")
    assert "may not mount /data" in cluster.until(mounting, "terminated")["reason"]


@pytest.mark.root
def test_a_demoted_administrator_gets_no_shell_in_their_job_as_root(cluster):
    boss = add_user(cluster, "boss", "--admin", "--unix-user", "root")
    cluster.until(run := submit(cluster, boss, until_exists("go")), "running")
    cluster.cli("user", "set", "boss", "--admin", "no", "--unix-user", "nobody")
    assert "no longer an administrator" in cluster.cli("exec", run, "--", "id", code=125, **as_user(boss)).stderr


@pytest.mark.root
def test_a_disabled_user_is_locked_out_at_once_and_can_be_let_in_again(cluster):
    ann = add_member(cluster, "ann", "--admin")
    login, metrics = log_in(cluster, ann)["token"], make(cluster, ann, metrics=True)["token"]
    going = submit(cluster, ann, "until [ -e go ]; do echo tick; sleep 0.1; done")
    waiting, nightly = held(cluster, ann), submit(cluster, ann, "true", schedule={"cron": "0 0 29 2 *"})
    cluster.until(going, "running")
    shell = cluster.spawn(["inspan", "exec", going, "--", "sh", "-c", "echo in; sleep 600"], **as_user(ann))
    follower = cluster.spawn(["inspan", "logs", "-f", going], **as_user(ann))
    assert (shell.stdout.readline(), follower.stdout.readline()) == ("in\n", "tick\n")

    cluster.cli("user", "disable", "ann", code=None)
    assert works(cluster, ann), "it asks first"
    ended, running = cluster.cli("user", "disable", "ann", "-y").stdout.split("Still running")
    assert waiting in ended and nightly in ended and going in running
    assert not works(cluster, ann) and not works(cluster, login)
    assert cluster.api("GET", "/metrics", token=metrics).status == 401
    for stream in (shell, follower):
        assert "disabled ann" in stream.communicate(timeout=DEADLINE)[1] and stream.returncode != 0
    assert [cluster.show(run)["status"] for run in (going, waiting, nightly)] == ["running", "terminated", "terminated"]
    assert "ann (disabled)" in cluster.cli("user").stdout

    cluster.cli("user", "enable", "ann", "-y")
    cluster.cli("exec", going, "--", "true", **as_user(ann))
    assert {"user.disabled", "user.enabled"} <= {event["kind"] for event in cluster.json("event")}


@pytest.mark.parametrize("change", ["revoke", "remove", "disable"])
def test_a_proxied_stream_and_a_cookie_end_with_their_callers_right(cluster, change):
    serve(cluster)
    ann = add_user(cluster, "ann")
    entrance = urlsplit(cluster.call("POST", "runs/web/entrances", {}, token=log_in(cluster, ann)["token"])["url"])

    def get(address, path, **headers):
        connection = http.client.HTTPConnection(address, timeout=DEADLINE)
        connection.request("GET", path, headers=headers)
        return connection.getresponse()

    cookie = get(entrance.netloc, f"{entrance.path}?{entrance.query}").headers["set-cookie"].split(";")[0]
    path = "/proxy/services/main/web/events/go"
    ours, *hers = streams = [
        get(cluster.address, path, Authorization=f"Bearer {cluster.token}"),
        get(cluster.address, path, Authorization=f"Bearer {ann}"),
        get(entrance.netloc, "/events/go", Cookie=cookie),
    ]
    assert [stream.readline() for stream in streams] == [b"data: first\n"] * 3

    changes = {"revoke": ["token", "revoke", first_id(cluster, ann)], "disable": ["user", "disable", "ann", "-y"]}
    cluster.cli(*changes.get(change, ["project", "remove-member", "ann"]))
    assert ask(cluster, token=ann).status in (401, 403) and get(entrance.netloc, "/", Cookie=cookie).status == 401
    for stream in hers:
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
    cluster.touch("go")
    assert ours.read() == b"\ndata: last\n\n"


@contextlib.contextmanager
def locked(database: str, table: str, mode: str):
    with subprocess.Popen(
        [programs() / "psql", "-XqAt", database], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as psql:
        print(f"BEGIN; LOCK inspan.{table} IN {mode} MODE; SELECT 'locked';", file=psql.stdin, flush=True)
        assert psql.stdout.readline() == "locked\n"
        yield


def until_one_waits_for_a_lock(postgres):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    eventually(lambda: int(postgres.sql(waiting)) > 0, "a statement to wait for the lock")


@pytest.mark.heavy
def test_the_proxy_serves_others_while_the_store_keeps_one_token_waiting(own_postgres, offline):  # noqa: F811
    offline.daemon_env["INSPAN_DATABASE"] = database = own_postgres.new_database()
    serve(offline.start(), auth=False, name="open")
    serve(offline)
    ann = add_user(offline, "ann")
    with locked(database, "members", "ACCESS EXCLUSIVE"):
        slow = offline.connection()
        slow.request("GET", "/proxy/services/main/web/", headers={"Authorization": f"Bearer {ann}"})
        until_one_waits_for_a_lock(own_postgres)
        assert ask(offline, name="open", token="").status == 200
    assert slow.getresponse().status == 200


@pytest.mark.heavy
def test_a_standby_that_is_paused_as_it_writes_its_tokens_does_not_hold_the_leader_up(own_postgres, pair):  # noqa: F811
    leader, standby = pair.servers
    standby.process.terminate()
    standby.process.wait(DEADLINE)
    (standby.data / "admin-token").unlink()
    argv = ["inspan", "server", "--no-agent", "--listen", f"127.0.0.1:{standby.port}", "--database", standby.database]
    with locked(pair.database, "used_ids", "EXCLUSIVE"):
        standby.process = pair.spawn(argv, env={"INSPAN_HOME": str(standby.home)})
        until_one_waits_for_a_lock(own_postgres)
        standby.process.send_signal(signal.SIGSTOP)
    assert works(pair, make(pair, pair.token)["token"]) and "stepping down" not in pair.daemon_log()

    standby.process.send_signal(signal.SIGCONT)
    eventually(standby.health, "the standby to answer")
    assert works(pair, (standby.data / "admin-token").read_text().strip()) and leader.leads()


@pytest.mark.heavy
def test_the_page_disables_a_user_and_says_what_ends_with_a_token(cluster, browser):
    boss = add_user(cluster, "boss", "--admin")
    waiting = held(cluster, boss)
    ann = cluster.cli("user", "add", "ann", **as_user(boss)).stdout.strip()
    browser.log_in(cluster)

    def click(row, button):
        path = f"//tr[{row}]//button[.='{button}']"
        eventually(lambda: browser.driver.find_elements("xpath", path + "[not(@disabled)]"), button)[0].click()

    browser.go("users")
    click(".//a[.='boss']", "Disable")
    browser.driver.switch_to.alert.accept()
    browser.until(f"Ended: {waiting} (in main)")
    assert not works(cluster, boss)
    click(".//a[.='boss']", "Enable")
    browser.until("accepted again")
    assert works(cluster, boss)

    browser.go("tokens")
    click("td[.='boss']", "Revoke")
    assert "stay:\n" in browser.driver.switch_to.alert.text and "(ann)" in browser.driver.switch_to.alert.text
    browser.driver.switch_to.alert.accept()
    eventually(lambda: not works(cluster, boss), "the token to be revoked")
    assert works(cluster, ann)
