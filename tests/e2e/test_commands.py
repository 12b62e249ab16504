"""Each command's help, JSON and exit code."""

import json
import re

import pytest

from cluster import until_exists
from machine import DEADLINE, GB, MB, eventually

WITH_JSON = ["run", "apply", "validate", "ps", "show", "logs", "metrics", "wait", "stop", "status", "event"]
WITH_JSON += ["why", "usage", "simulate", "offer", "volume", "top", "import"]
ADMINISTRATION = ["login", "context", "secret", "token", "project", "user", "fleet", "node", "delete"]
COMMANDS = [*WITH_JSON, "exec", "attach", "cp", "ui", *ADMINISTRATION, "server", "agent", "doctor", "completion"]
COMMANDS += ["purge"]
AMOUNTS = {"cpus", "memory_bytes", "gpus"}


def test_help_lists_every_command(offline):
    text = offline.cli("--help").stdout
    assert sorted(re.findall(r"^  (\w+)  ", text, re.MULTILINE)) == sorted(COMMANDS)
    assert offline.cli().stdout == text
    assert re.fullmatch(r"inspan \d+\.\d+\.\d+\n", offline.cli("--version").stdout)


def test_every_command_is_in_exactly_one_group(offline, tmp_path):
    sections = re.findall(r"^(\w.*):\n((?:  .*\n)+)", offline.cli("--help").stdout, re.MULTILINE)
    groups = {heading: re.findall(r"^  (\w+)  ", lines, re.MULTILINE) for heading, lines in sections}
    groups = {heading: names for heading, names in groups.items() if names}
    # A command that was given no group would be listed under the default heading.
    assert "Commands" not in groups and groups["Work inside a run"] == ["exec", "attach", "cp"]
    grouped = [name for names in groups.values() for name in names]
    assert sorted(grouped) == sorted(set(offline.cli("__complete", "").stdout.split()))

    offline.cli("__manual", tmp_path / "man")
    index = (tmp_path / "man/inspan.1").read_text().replace("\\&", "").replace("\\-", "-")
    listed = re.findall(r"^\.SS (.*)|^\.B inspan-(\w+)\(1\)", index, re.MULTILINE)
    assert ["".join(entry) for entry in listed] == [line for group, names in groups.items() for line in (group, *names)]


@pytest.mark.parametrize("command", COMMANDS)
def test_command_has_help_that_fits_80_columns(offline, command):
    text = offline.cli(command, "--help").stdout
    assert f"Usage: inspan {command}" in text
    assert max(map(len, text.splitlines())) <= 80
    if command in WITH_JSON:
        assert "--json" in text and f"\n  inspan {command} " in text


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_show_and_ps_have_the_promised_keys(cluster):
    cluster.submit("sleep 1000", name="job", resources={"gpu": 1, "cpu": 2, "memory": "1GB.."})
    cluster.until("job", "running")
    eventually(lambda: cluster.json("show", "job")["jobs"][0]["used"]["memory_bytes"], "a sample")
    for run in (cluster.json("show", "job"), *cluster.json("ps")):
        expected = {"name": "job", "project": "main", "user": "admin", "status": "running"}
        assert run.items() >= (expected | {"exit_code": None, "reason": None}).items()
        (job,) = run["jobs"]
        assert job.items() >= {"job": 0, "node": cluster.node()["name"], "status": "running", "attempts": 1}.items()
        assert job["requested"] == job["granted"] == {"cpus": 2, "memory_bytes": GB, "gpus": 1}
        assert (job["used"].keys(), job["grant_reasons"]) == (AMOUNTS, [])
        (device,) = job["devices"]
        assert device.items() >= {"index": 0, "memory_bytes": 40 * GB, "compute_percent": 100}.items()
        assert device["uuid"].startswith("GPU-")
    text = cluster.cli("show", "job").stdout
    assert re.search(r"REQUESTED +GRANTED +LIMIT +USED\n +cpu +2 +2 +2 +\S+\n +memory +1GB +1GB +none +\d+[KM]B", text)


def test_show_says_why_a_grant_is_not_what_was_requested(cluster):
    (job,) = cluster.json("run", "-n", "job", "--", "true")["jobs"]
    assert (job["requested"]["cpus"], job["granted"]) == (None, {"cpus": 1, "memory_bytes": 512 * MB, "gpus": 0})
    assert "reserved 512MB, the default for a job without a GPU" in cluster.cli("show", "job").stdout


def test_ps_lists_active_runs_newest_first(cluster):
    assert "No runs yet" in cluster.cli("ps").stdout
    cluster.cli("run", "-n", "old", "--", "false", code=1)
    assert "No run is active" in cluster.cli("ps").stdout and cluster.json("ps") == []
    for name in ("first", "second"):
        cluster.until(cluster.submit("sleep 1000", name=name), "running")
    assert [run["name"] for run in cluster.json("ps")] == ["second", "first"]
    assert [run["name"] for run in cluster.json("ps", "-n", "1")] == ["second"]
    rows = [line.split()[:4] for line in cluster.cli("ps", "-a").stdout.splitlines()]
    assert rows == [
        ["ID", "NAME", "USER", "STATUS"],
        ["3", "second", "admin", "running"],
        ["2", "first", "admin", "running"],
        ["1", "old", "admin", "failed"],
    ]


def test_ps_watches(cluster):
    watch = cluster.spawn(["inspan", "ps", "-w", "--json"])
    assert json.loads(watch.stdout.readline()) == []
    cluster.submit("sleep 1000", name="job")
    assert eventually(lambda: json.loads(watch.stdout.readline()))[0]["name"] == "job"


def test_a_name_means_its_latest_run_and_an_id_any(cluster):
    first, second = (cluster.json("run", "-n", "job", "--", "echo", word) for word in ("one", "two"))
    assert (cluster.log("job"), cluster.log(str(first["id"]))) == ("two\n", "one\n")
    assert cluster.json("show", "job")["id"] == second["id"]


@pytest.mark.parametrize("command, code", [("show", 1), ("logs", 1), ("metrics", 1), ("stop", 1), ("wait", 125)])
def test_a_misspelt_run_gets_a_suggestion(cluster, command, code):
    cluster.submit("true", name="train")
    said = cluster.cli(command, "trian", code=code).stderr
    assert said == "inspan: project main has no run 'trian'; did you mean train?\n"


def test_logs_follows_to_the_end(cluster):
    cluster.submit("echo one", until_exists("go"), "echo two >&2", "exit 3", name="job")
    follow = cluster.spawn(["inspan", "logs", "job", "-f"])
    assert follow.stdout.readline() == "one\n"
    assert cluster.log("job") == "one\n"
    cluster.touch("go")
    assert (follow.stdout.read(), follow.wait(DEADLINE)) == ("two\n", 0)
    pieces = map(json.loads, cluster.cli("logs", "job", "--json").stdout.splitlines())
    assert [(piece["stream"], piece["text"]) for piece in pieces] == [("stdout", "one\n"), ("stderr", "two\n")]
    assert "has 1 job" in cluster.cli("logs", "job", "--job", "1", code=1).stderr
    assert "has had 1 attempt" in cluster.cli("logs", "job", "--attempt", "2", code=1).stderr


def test_wait_exits_with_the_first_failing_code(cluster):
    cluster.submit(until_exists("go"), name="good")
    cluster.submit("exit 5", name="bad")
    wait = cluster.spawn(["inspan", "wait", "good", "bad"])
    cluster.until("bad", "failed")
    assert wait.poll() is None
    cluster.touch("go")
    assert (wait.stdout.read(), wait.wait(DEADLINE)) == ("good done\nbad failed: exited with code 5\n", 5)
    assert [run["status"] for run in cluster.json("wait", "good")] == ["done"]


def test_stop_asks_first_and_returns_when_the_run_is_over(cluster):
    cluster.until(cluster.submit("sleep 1000", name="job"), "running")
    assert "nothing was stopped" in cluster.cli("stop", "job", input="n\n", code=1).stderr
    assert "add -y" in cluster.cli("stop", "job", code=1).stderr
    assert cluster.show("job")["status"] == "running"
    assert cluster.cli("stop", "job", input="y\n").stdout == "job terminated: stopped by admin\n"
    assert [run["status"] for run in cluster.json("stop", "job")] == ["terminated"]


def test_stop_can_abort_without_a_grace_period(cluster):
    cluster.submit("trap '' INT", "echo >ready", "sleep 1000", name="job", stop_duration="off")
    cluster.read_when_written("ready")
    (run,) = cluster.json("stop", "job", "-y", "--abort")
    assert (run["exit_code"], run["reason"]) == (137, "aborted by admin")


def test_status_shows_nodes_and_the_queue(cluster):
    (node,) = cluster.json("status")["nodes"]
    assert node.items() >= {"fleet": "local", "status": "idle", "activity": []}.items()
    assert node["total"] == node["available"] == {"cpus": 8, "memory_bytes": 8 * GB, "gpus": 0}
    assert node["idle_duration_ms"] >= 0
    for name in ("holder", "waiter"):
        cluster.submit("sleep 1000", name=name, resources={"cpu": 5, "memory": "1GB"})
    state = cluster.json("status")
    assert state == cluster.call("GET", "cluster/state")
    assert state["nodes"][0].items() >= {"status": "running", "activity": ["run holder"], "idle_duration_ms": 0}.items()
    assert ([run["name"] for run in state["pending"]], state["launches"]) == (["waiter"], [])
    text = cluster.cli("status").stdout
    assert re.search(r"running +3/8 +7GB/8GB", text) and re.search(r"waiter .* needs 5 cores; \S+ has 3 free", text)


def test_event_tells_each_runs_story(cluster):
    for name in ("other", "job"):
        cluster.until(cluster.submit("sleep 1000", name=name), "running")
    cluster.cli("stop", "job", "-y")
    story = [(event["kind"], event["actor"]) for event in cluster.json("event", "--run", "job")]
    assert story == [
        ("run.submitted", "admin"),
        ("run.placed", None),
        ("run.running", None),
        ("run.stopping", "admin"),
        ("run.terminated", None),
    ]
    assert cluster.json("event", "--since", "1h")[0]["kind"] == "node.joined"
    assert cluster.json("event", "--since", "2200-01-01T00:00:00Z") == []
    assert cluster.cli("event", "-n", "1").stdout.split()[2:4] == ["run.terminated", "job:"]
    watch = cluster.spawn(["inspan", "event", "-w", "-n", "1", "--json"])
    assert json.loads(watch.stdout.readline())["kind"] == "run.terminated"
    cluster.submit("true", name="later")
    assert json.loads(watch.stdout.readline())["run"] == "later"


def test_server_detaches_and_stops_and_its_jobs_go_on(offline):
    assert f"listening at {offline.url}" in offline.cli("server", "-d", "--listen", offline.address).stdout
    offline.until(offline.submit(until_exists("go"), "echo survived", name="job"), "running")
    offline.cli("server", "stop")
    assert "no server is running" in offline.cli("server", "stop", code=1).stderr
    offline.start().touch("go")
    assert offline.cli("logs", "job", "-f").stdout == "survived\n"


def test_variables_override_the_saved_login(cluster):
    elsewhere = {"INSPAN_HOME": str(cluster.root / "elsewhere"), "INSPAN_SERVER": cluster.url}
    assert "INSPAN_TOKEN" in cluster.cli("ps", env=elsewhere, code=1).stderr
    assert cluster.json("ps", env=elsewhere | {"INSPAN_TOKEN": cluster.token}) == []
    assert "does not accept this token" in cluster.cli("ps", env={"INSPAN_TOKEN": "wrong"}, code=1).stderr
    assert "no project 'vision'" in cluster.cli("ps", env={"INSPAN_PROJECT": "vision"}, code=1).stderr
