"""Runs of several attempts: time limits, the bound on retries, the story, the first cause and ranges of nodes."""

import json
import re
from datetime import datetime

import pytest

from cluster import until_exists
from machine import DEADLINE, eventually

ON_TIMEOUT = {"on_events": ["timeout"]}
SAY_ATTEMPT = "echo attempt $INSPAN_ATTEMPT"


def retries_of(cluster, run: str) -> list[str]:
    return [event["message"] for event in cluster.json("event", "--run", run) if event["kind"] == "run.retrying"]


def until_attempt(cluster, run: str, number: int) -> dict:
    def runs():
        shown = cluster.show(run)
        return shown["status"] == "running" and shown["jobs"][0]["attempts"] == number and shown

    return eventually(runs, f"attempt {number} of {run} to run")


def guarantee_the_gpu_to_another_project(cluster) -> None:
    cluster.cli("apply", "-y", "-f", cluster.write("owner.yml", "type: project\nname: owner\nguarantees: [A100:1]"))


def evict_the_borrower(cluster) -> None:
    cluster.cli("run", "--project", "owner", "--gpu", "1", "--", "true")


def length_ms(attempt: dict) -> int:
    started, finished = (datetime.fromisoformat(attempt[key]) for key in ("started_at", "finished_at"))
    return round((finished - started).total_seconds() * 1000)


def words_of(text: str) -> str:
    return " ".join(text.split())


def test_a_run_is_queued_again_at_its_time_limit_and_when_it_exits_with_75(cluster):
    script = "case $INSPAN_ATTEMPT in 1) sleep 1000;; 2) exit 75;; esac"
    task = {"type": "task", "name": "long", "commands": [SAY_ATTEMPT, script], "max_duration": "2s"}
    cluster.write("inspan.yml", str(task))
    plan = words_of(cluster.cli("apply", "--dry-run", "--retry", "timeout").stdout)
    assert "Retry on timeout (max_duration, or exit code 75); at most 100 attempts" in plan

    output = cluster.cli("apply", "-y", "--retry", "timeout").stdout
    assert re.findall(r"^attempt (\d)$", output, re.MULTILINE) == ["1", "2", "3"]
    assert retries_of(cluster, "long") == [
        "reached its max_duration of 2s; trying again at once",
        "exited with code 75, which means saved but not finished; trying again at once",
    ]
    assert [attempt["cause"] for attempt in cluster.show("long")["attempts"]] == ["timeout", "timeout", None]


def test_retry_covers_timeouts_only_by_name(cluster):
    unfinished = cluster.submit("exit 75", retry=True)
    too_long = cluster.submit("sleep 1000", retry=True, max_duration="1s")
    assert cluster.until(unfinished, "failed")["exit_code"] == 75
    assert cluster.until(too_long, "terminated")["attempts"] == []
    assert retries_of(cluster, unfinished) + retries_of(cluster, too_long) == []


def test_max_attempts_bounds_errors_and_timeouts_together(cluster):
    retry = {"on_events": ["timeout", "error"], "max_attempts": 3}
    run = cluster.until(cluster.submit("[ $INSPAN_ATTEMPT = 3 ] || exit 75; exit 4", retry=retry), "failed")
    assert run["reason"] == "exited with code 4; not tried again, since retry.max_attempts allows 3 attempts"
    assert (run["exit_code"], run["jobs"][0]["attempts"]) == (4, 3)


@pytest.mark.heavy
def test_a_run_that_never_finishes_ends_by_default_and_its_story_stays_short(cluster):
    name = cluster.submit("exit 75", retry=ON_TIMEOUT)
    for attempts in range(10, 100, 10):
        eventually(lambda least=attempts: cluster.show(name)["jobs"][0]["attempts"] >= least, f"{attempts} attempts")
    run = cluster.until(name, "failed")
    assert run["reason"].endswith("retry.max_attempts allows 100 attempts")
    assert [attempt["attempt"] for attempt in run["attempts"]] == list(range(81, 101))
    assert "80 attempts came before these" in cluster.cli("show", name).stdout
    (listed,) = cluster.call("GET", "runs?all=true")
    assert (listed["attempts"], listed["running_ms"]) == (run["attempts"][-1:], run["running_ms"])


@pytest.mark.cluster(gpus="A100:40GB:1")
def test_evictions_and_interruptions_do_not_count_as_attempts(cluster):
    guarantee_the_gpu_to_another_project(cluster)
    script = "case $INSPAN_ATTEMPT in 1|2) sleep 1000;; 3) kill -9 $PPID; sleep 1000;; 4) exit 75;; esac"
    retry = {"on_events": ["timeout", "interruption"], "max_attempts": 2}
    # A run with a checkpoint does not back off after an interruption.
    name = cluster.submit(script, resources={"gpu": 1}, preemptible=True, retry=retry, checkpoint="ckpt")
    for attempt in (1, 2):
        until_attempt(cluster, name, attempt)
        evict_the_borrower(cluster)
    causes = [attempt["cause"] for attempt in cluster.until(name, "done")["attempts"]]
    assert causes == ["eviction", "eviction", "interruption", "timeout", None]


@pytest.mark.cluster(gpus="A100:40GB:1")
def test_the_story_says_which_attempts_were_useful(cluster):
    guarantee_the_gpu_to_another_project(cluster)
    script = f"case $INSPAN_ATTEMPT in 1) sleep 1000;; 2) sleep 0.2; exit 75;; *) {until_exists('go')};; esac"
    name = cluster.submit(script, resources={"gpu": 1}, preemptible=True, retry=ON_TIMEOUT)
    first = until_attempt(cluster, name, 1)
    assert (first["attempts"], first["useful_ms"]) == ([], None)
    evict_the_borrower(cluster)

    run = until_attempt(cluster, name, 3)
    evicted, paused, running = run["attempts"]
    assert (evicted["cause"], evicted["useful_ms"]) == ("eviction", 0)
    assert (paused["cause"], paused["useful_ms"]) == ("timeout", length_ms(paused))
    assert (running["attempt"], running["finished_at"]) == (3, None)
    assert run["useful_ms"] == paused["useful_ms"] + running["useful_ms"]
    assert run["running_ms"] == run["useful_ms"] + length_ms(evicted)
    assert re.search(r"^3 +1: \S+ .* running$", cluster.cli("show", name).stdout, re.MULTILINE)

    cluster.stop_server()
    cluster.start_server()
    cluster.touch("go")
    done = cluster.until(name, "done")
    assert done["attempts"][:2] == [evicted, paused]
    assert done["useful_ms"] == paused["useful_ms"] + length_ms(done["attempts"][2])
    shown = words_of(cluster.cli("show", name).stdout)
    assert re.search(r"Useful time \S+ of \S+ running \(\d+%\), in 3 attempts", shown)
    assert re.search(r"USEFUL OUTCOME 1 .* 0s evicted for .* 2 .* saved but not finished 3 .* done$", shown)


def test_an_arrays_elements_may_not_share_a_checkpoint(cluster):
    refused = cluster.api("POST", "runs", cluster.task("true", array=2, checkpoint="ckpt"))
    assert "would all have the same checkpoint 'ckpt'" in refused.json()["message"]
    cluster.until(cluster.submit("true", array=2, checkpoint="ckpt-$INSPAN_ARRAY_INDEX"), "done")


@pytest.mark.cluster(config="files: {max_outputs: 1MB}")
def test_show_has_the_last_save_and_why_there_is_no_later_one(cluster):
    script = f"""mkdir ckpt; head -c 2048 /dev/zero > ckpt/weights; {until_exists('grow')}
        head -c 2M /dev/urandom > ckpt/more; {until_exists('end')}"""
    name = cluster.submit(script, checkpoint={"path": "ckpt", "every": "1s"})
    eventually(lambda: cluster.show(name)["jobs"][0]["saved_bytes"] == 2048, "the checkpoint to be saved")
    assert "its last save has 2KB, as of" in cluster.cli("show", name).stdout

    follower = cluster.spawn(["inspan", "logs", "-f", name])
    cluster.touch("grow")
    problem = eventually(lambda: cluster.show(name)["jobs"][0]["save_problem"], "the checkpoint to be too large")
    assert follower.stderr.readline() == f"inspan: its latest files are not saved: {problem}\n"
    shown = words_of(cluster.cli("show", name).stdout)
    assert "its last save has 2KB" in shown and f"its latest files are not saved: {problem}" in shown
    cluster.touch("end")
    assert cluster.until(name, "done")["jobs"][0]["saved_bytes"] == 2048
    assert "not saved" not in "".join(follower.communicate(timeout=DEADLINE))


def test_an_attempt_that_crashed_was_useful_until_its_last_save(cluster):
    script = f"[ -e ckpt ] && exit 0; sleep 0.3; echo weights > ckpt; sleep 0.3; {until_exists('crash')}; exit 1"
    name = cluster.submit(script, checkpoint={"path": "ckpt", "every": "1s"}, retry=True)
    eventually(lambda: cluster.show(name)["jobs"][0]["saved_at"], "the checkpoint to be saved")
    cluster.touch("crash")
    crashed, _ = cluster.until(name, "done")["attempts"]
    assert 0 < crashed["useful_ms"] < length_ms(crashed)


def test_the_story_says_which_files_each_attempt_started_with(cluster):
    script = "case $INSPAN_ATTEMPT in 1) sleep 0.1; exit 75;; 2) echo weights > ckpt; exit 75;; 3) exit 75;; esac"
    name = cluster.submit(script, checkpoint="ckpt", retry=ON_TIMEOUT)
    first, second, third, _ = (attempt["started_with"] for attempt in cluster.until(name, "done")["attempts"])
    assert first is None and second.startswith("no saved files, since ")
    assert third == "the files that attempt 2 saved at its end"
    shown = words_of(cluster.cli("show", name).stdout)
    assert f"Attempt 2 started with {second}. Attempt 3 started with {third}. Attempt 4" in shown


def test_a_plan_warns_of_a_time_limit_that_retry_does_not_cover(cluster):
    def plan(**fields) -> str:
        task = {"type": "task", "commands": ["true"], "checkpoint": "ckpt", "max_duration": "1h"} | fields
        return words_of(cluster.cli("apply", "--dry-run", "-f", cluster.write("task.yml", json.dumps(task))).stderr)

    warned = plan(retry=True)
    assert "ends for good at its max_duration of 1h" in warned
    assert "`retry: {on_events: [no-capacity, interruption, error, timeout]}`" in warned
    assert "[error, timeout]" in plan(retry={"on_events": ["error"]})
    for fields in ({"retry": ON_TIMEOUT}, {"retry": True, "max_duration": "off"}, {}):
        assert "ends for good" not in plan(**fields)


# Job 1 crashes once both jobs have written something, and job 0 is left to be stopped.
CRASH = f"""seq -f "job $INSPAN_NODE_RANK, line %g" 5000
    if [ $INSPAN_NODE_RANK = 0 ]; then touch up; sleep 1000; fi
    {until_exists('up')}; echo the real cause >&2; exit 7"""


@pytest.mark.root
def test_a_failed_gang_shows_the_log_of_its_first_cause(lab):
    for node in ("one", "two"):
        lab.add_node(node)
    attached = lab.cli("run", "--name", "gang", "--nodes", "2", "--", "bash", "-c", CRASH, code=7)
    assert "job 1" not in attached.stdout
    assert "job 1 was the first to fail, and its output ends:\njob 1, line 4942\n" in attached.stderr
    assert "job 1, line 5000\nthe real cause\n" in attached.stderr

    assert lab.show("gang")["failed_job"] == 1
    assert "First cause job 1; `inspan logs gang --job 1`" in words_of(lab.cli("show", "gang").stdout)
    logs = lab.cli("logs", "gang")
    assert logs.stdout.startswith("job 1, line 1\n") and logs.stdout.endswith("the real cause\n")
    assert "showing job 1, which was the first to fail" in logs.stderr
    chosen = lab.cli("logs", "gang", "--job", "0")
    assert chosen.stdout.startswith("job 0, line 1\n") and chosen.stderr == ""


@pytest.mark.root
def test_an_earlier_attempt_shows_its_own_first_cause(lab):
    for node in ("one", "two"):
        lab.add_node(node)
    name = lab.submit(f"[ $INSPAN_ATTEMPT = 1 ] || exit 0; {CRASH}", nodes=2, retry=True)
    run = lab.until(name, "done")
    assert (run["failed_job"], [attempt["failed_job"] for attempt in run["attempts"]]) == (None, [1, None])
    assert lab.cli("logs", name, "--attempt", "1").stdout.endswith("the real cause\n")


@pytest.mark.root
def test_show_names_the_spares(lab):
    for node in ("one", "two", "three"):
        lab.add_node(node)
    name = lab.submit(until_exists("go"), nodes=2, spares=1, retry=True)
    (spare,) = {"one", "two", "three"} - {job["node"] for job in lab.until(name, "running")["jobs"]}
    eventually(lambda: lab.show(name)["spares"] == [spare], "the spare to be held")
    assert f"Spares {spare}" in words_of(lab.cli("show", name).stdout)


@pytest.mark.root
def test_every_command_follows_a_run_that_shrinks_and_grows(lab):
    for node in ("one", "two", "three"):
        lab.add_node(node)
    script = f"""echo attempt $INSPAN_ATTEMPT, job $INSPAN_NODE_RANK of $INSPAN_NODES_NUM
        {until_exists('end$INSPAN_ATTEMPT')}; [ $INSPAN_ATTEMPT = 3 ] || exit 75"""
    task = lab.task(script, name="elastic", nodes="2..4", retry=ON_TIMEOUT, ports=[8080])
    assert len(lab.call("POST", "plans", task)["jobs"]) == 3
    lab.call("POST", "runs", task)
    third_node = until_attempt(lab, "elastic", 1)["jobs"][2]["node"]
    follower = lab.spawn(["inspan", "attach", "elastic", "--job", "2", "--logs"])
    assert follower.stdout.readline() == "attempt 1, job 2 of 3\n"

    lab.cli("node", "drain", third_node)
    lab.touch("end1")
    until_attempt(lab, "elastic", 2)
    # A server that starts must not take job 2 of the first attempt for a part of the second.
    lab.stop_server()
    lab.start_server()
    run = until_attempt(lab, "elastic", 2)
    assert (run["job_count"], [job["attempts"] for job in run["jobs"]]) == (2, [2, 2])
    assert lab.cli("exec", "elastic", "--job", "1", "--", "printenv", "INSPAN_NODES_NUM").stdout == "2\n"
    assert "has 2 jobs" in lab.cli("exec", "elastic", "--job", "2", "--", "true", code=125).stderr
    dropped = lab.cli("logs", "elastic", "--job", "2")
    assert dropped.stdout == "attempt 1, job 2 of 3\n" and "attempt 1, the last that had a job 2" in dropped.stderr
    assert lab.cli("logs", "elastic", "--job", "2", "--attempt", "1").stdout == dropped.stdout
    assert [len(lab.json("metrics", "elastic", "--attempt", number)["jobs"]) for number in "12"] == [3, 2]

    lab.cli("node", "resume", third_node)
    lab.until_node(third_node, "idle")
    lab.touch("end2")
    until_attempt(lab, "elastic", 3)
    assert lab.cli("exec", "elastic", "--job", "2", "--", "printenv", "INSPAN_NODES_NUM").stdout == "3\n"
    lab.touch("end3")
    assert [attempt["nodes"] for attempt in lab.until("elastic", "done")["attempts"]] == [3, 2, 3]
    output, notes = follower.communicate(timeout=DEADLINE)
    assert (follower.returncode, output) == (0, "attempt 3, job 2 of 3\n")
    assert "attempt 2 of elastic has 2 jobs" in notes
    missing = lab.cli("logs", "elastic", "--job", "2", "--attempt", "2", code=None)
    assert missing.returncode != 0 and "attempt 2 of elastic has 2 jobs" in missing.stderr
    assert [row["nodes"] for row in lab.call("GET", "trace")["runs"]] == [3]
