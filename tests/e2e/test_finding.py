"""Finding runs with `ps`, stopping many at once, and the flags and hints of a day's work."""

import json
import os
import subprocess
import sys
from datetime import datetime, timedelta, timezone

import pytest

from cluster import until_exists
from machine import DEADLINE, open_terminal


def add_member(cluster, name: str, *flags) -> dict:
    return {"INSPAN_TOKEN": cluster.cli("user", "add", name, *flags).stdout.strip()}


def queue(cluster, name: str, *flags, **options) -> None:
    """Submits a run that waits for the run named gate."""
    cluster.cli("run", "-d", "-n", name, "--after", "gate", *flags, "--", "true", **options)


def names(cluster, *flags, **options) -> list[str]:
    return [run["name"] for run in cluster.json("ps", *flags, **options)]


@pytest.fixture
def ann(cluster) -> dict:
    """A member with a run that waits and one that was stopped, among the administrator's runs."""
    ann = add_member(cluster, "ann")
    cluster.until(cluster.submit("true", name="good"), "done")
    cluster.until(cluster.submit("false", name="bad"), "failed")
    cluster.until(cluster.submit(until_exists("never"), name="gate"), "running")
    queue(cluster, "given-up", env=ann)
    cluster.cli("stop", "-y", "given-up", env=ann)
    queue(cluster, "hers", env=ann)
    queue(cluster, "later")
    return ann


def test_ps_filters_by_user_status_and_text(cluster, ann):
    assert names(cluster, "--mine") == ["later", "gate"]
    assert names(cluster, "--mine", env=ann) == ["hers"]
    assert names(cluster, "-a", "--user", "ann") == ["hers", "given-up"]
    assert names(cluster, "-a", "--mine") == ["later", "gate", "bad", "good"]
    assert names(cluster, "--status", "PENDING") == ["later", "hers"]
    assert names(cluster, "--status", "failed") == ["bad"]
    assert names(cluster, "--status", "terminated", "-u", "ann") == ["given-up"]
    assert names(cluster, "--status", "terminated", "--mine") == names(cluster, "--status", "unknown") == []
    assert names(cluster, "-a", "--search", "FALSE") == ["bad"]
    assert cluster.cli("ps", "--user", "nobody").stdout == "No run matches.\n"
    assert cluster.api("GET", "runs?mine=true&user=ann").status == 400


def test_pages_have_each_run_once_whatever_its_status(cluster, ann):
    found, before = [], ""
    while page := cluster.call("GET", f"runs?all=true&limit=2{before}"):
        found += [run["name"] for run in page]
        before = f"&before={page[-1]['id']}"
    assert found == ["later", "hers", "given-up", "gate", "bad", "good"]


def test_since_takes_finished_and_unfinished_runs_from_that_time_on(cluster, ann):
    assert len(names(cluster, "--since", "1h")) == 6
    assert names(cluster, "--since", cluster.show("bad")["submitted_at"], "--mine") == ["later", "gate", "bad"]
    assert names(cluster, "--since", cluster.show("hers")["submitted_at"]) == ["later", "hers"]
    assert names(cluster, "--since", f"{datetime.now(timezone.utc) + timedelta(days=2):%Y-%m-%d}") == []


def test_all_projects_are_those_that_the_caller_can_see(cluster):
    ann = add_member(cluster, "ann")
    for project in ("vision", "closed"):
        cluster.cli("project", "add", project)
    cluster.cli("project", "add-member", "ann", "--project", "vision", "--role", "read-only")
    for name, project in (("a", "vision"), ("b", "main"), ("c", "closed"), ("d", "vision")):
        cluster.cli("run", "-n", name, "--project", project, "--", "true")
    assert names(cluster, "-a", "--all-projects") == ["d", "c", "b", "a"]
    assert names(cluster, "-n", "2", "--all-projects", env=ann) == ["d", "b"]
    rows = [line.split()[:3] for line in cluster.cli("ps", "-a", "--all-projects", env=ann).stdout.splitlines()]
    assert rows == [["ID", "NAME", "PROJECT"], ["4", "d", "vision"], ["2", "b", "main"], ["1", "a", "vision"]]


def test_an_id_reaches_an_earlier_run_of_a_reused_name(cluster):
    for word in ("first", "second"):
        cluster.cli("run", "-n", "train", "--output", "out", "--", "sh", "-c", f"echo {word} | tee out")
    first = cluster.cli("ps", "-a").stdout.splitlines()[-1].split()[0]
    assert cluster.cli("logs", first).stdout == "first\n"
    cluster.cli("cp", f"{first}:out", "copy")
    assert (cluster.work / "copy").read_text() == "first\n"
    for command in ("show", "why", "metrics", "wait", "stop", "event --run", "ps --of", "purge -y"):
        cluster.cli(*command.split(), first)
    assert cluster.log("train") == "second\n" and "purged" in cluster.log(first)


def test_an_element_is_found_by_its_name_and_can_be_run_again(cluster):
    cluster.cli("run", "-n", "Sweep", "--array", "3-4%1", "--", "true")
    [element] = cluster.json("ps", "-a", "--search", "Sweep.4")
    assert (element["name"], element["parent"]) == ("Sweep.4", cluster.show("Sweep")["id"])
    assert names(cluster, "--search", "Sweep.4") == names(cluster, "--search", "Sweep.4", "--status", "failed") == []
    file = cluster.write("again.yml", cluster.api("GET", "runs/Sweep.4/task").body.decode())
    assert cluster.json("validate", "-f", file)["array"]["range"] == "4..4"


def test_stop_all_says_what_it_will_stop_and_takes_only_ones_own_runs(cluster, ann):
    said = cluster.cli("stop", "--all", input="n\n", code=1).stderr
    assert "this stops 2 runs in project main:\n  later (id 6), admin's, pending\n  gate (id 3)" in said
    assert "nothing was stopped" in said and names(cluster) == ["later", "hers", "gate"]
    assert cluster.cli("stop", "--all", input="y\n", env=ann).stdout.endswith("hers terminated: stopped by ann\n")
    assert "you have no unfinished run" in cluster.cli("stop", "--all", env=ann).stderr
    assert "only they or a manager" in cluster.cli("stop", "--all", "--all-users", "-y", env=ann, code=1).stderr
    assert names(cluster) == ["later", "gate"]


def test_a_manager_stops_all_of_a_users_runs_or_of_a_status(cluster, ann):
    assert [run["name"] for run in cluster.json("stop", "--all", "-u", "ann", "-y")] == ["hers"]
    queue(cluster, "again", env=ann)
    cluster.cli("stop", "--all", "--all-users", "--status", "pending", "-y")
    assert names(cluster) == ["gate"]
    cluster.cli("stop", "--all", "-y")
    assert names(cluster) == []


def test_names_may_have_capitals_underscores_and_dots(cluster):
    cluster.cli("run", "-n", "lr_0", "--array", "2", "--", "true")
    for name in ("ResNet50", "resnet50", "lr_0.001"):
        cluster.cli("run", "-n", name, "--output", "out", "--", "sh", "-c", "echo $INSPAN_RUN_NAME | tee out")
    for name in ("ResNet50", "resnet50", "lr_0.001"):
        assert cluster.log(name) == f"{name}\n"
        cluster.cli("cp", f"{name}:out", name)
        cluster.cli("run", "--after", name, "--", "true")
    assert "element 1 of an array" in cluster.cli("run", "-n", "lr_0.1", "--", "true", code=2).stderr
    refused = cluster.api("POST", "runs", cluster.task("true", type="service", port=80, name="My_Web"))
    assert refused.status == 400 and "try 'my-web'" in refused.json()["message"]


def test_wait_gives_up_at_its_timeout_and_leaves_the_run(cluster):
    cluster.until(cluster.submit("true", name="quick"), "done")
    cluster.until(cluster.submit(until_exists("go"), name="slow"), "running")
    for timeout in ("0", "0.2s"):
        said = cluster.cli("wait", "slow", "quick", "slow", "--timeout", timeout, code=124)
        assert said.stdout == "quick done\n" and said.stderr.count("slow is still running after") == 2
    assert [run["status"] for run in cluster.json("wait", "slow", "--timeout", "0", code=124)] == ["running"]
    cluster.touch("go")
    assert cluster.cli("wait", "slow", "--timeout", "1:00:00").stdout == "slow done\n"


def test_run_takes_a_repo_with_its_changes_and_a_warning(cluster):
    cluster.write("code.txt", "committed\n")
    identity = "-c user.name=a -c user.email=a@example.com"
    git = cluster.spawn(["sh", "-c", f"git init -q && git add code.txt && git {identity} commit -qm first"])
    assert git.wait(DEADLINE) == 0
    cluster.write("code.txt", "changed\n")
    said = cluster.cli("run", "--repo", ".", "--", "sh", "-c", "cat code.txt; echo job >code.txt")
    assert said.stdout == (cluster.work / "code.txt").read_text() == "changed\n"

    script = "trap 'echo warned; exit' USR1; while :; do sleep 0.1; done"
    flags = ("--max-duration", "1:00:00", "--warning", "0:59:57")
    assert cluster.cli("run", *flags, "--", "sh", "-c", script).stdout == "warned\n"


def test_a_job_that_dies_in_a_debugger_gets_a_hint_and_show_has_its_folder(cluster):
    assert "`inspan run --pty`" in cluster.cli("run", "--", sys.executable, "-c", "breakpoint()", code=1).stderr
    shown = cluster.cli("show", "1").stdout
    assert "`inspan run --pty`" in shown and f"its working folder is {cluster.work}" in shown
    assert cluster.cli("run", "--", "false", code=1).stderr == ""


def test_a_refusal_says_which_key_asks_for_a_container(cluster):
    refusal = cluster.api("POST", "runs", {"commands": ["true"], "python": "3.12"}).json()["message"]
    assert refusal.endswith("Docker or Podman; without `python` it would run on the host")


def test_project_remove_asks_a_person_but_not_a_script(cluster):
    def remove_on_terminal(answer: bytes, *flags) -> subprocess.Popen:
        ours, theirs = open_terminal(80)
        os.write(ours, answer)
        child = cluster.spawn(["inspan", "project", "remove", "old", *flags], stdin=theirs)
        child.wait(DEADLINE)
        os.close(ours)
        os.close(theirs)
        return child

    cluster.cli("project", "add", "old")
    refused = remove_on_terminal(b"n\n")
    assert refused.returncode == 1 and "Remove project old" in refused.stderr.read()
    assert remove_on_terminal(b"y\n").returncode == 0
    cluster.cli("project", "add", "old")
    assert remove_on_terminal(b"n\n", "-y").returncode == 0
    cluster.cli("project", "add", "old")
    cluster.cli("project", "remove", "old")
    assert [project["name"] for project in json.loads(cluster.cli("project", "--json").stdout)] == ["main"]
