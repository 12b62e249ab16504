"""`inspan apply` and `validate`, and what each field of a task does."""

import json
import re
from datetime import datetime

import jsonschema
import pytest
import yaml

from cluster import REPOSITORY, until_exists
from machine import GB, MB, eventually

TASK = "type: task\nname: train\ncommands: [echo hello, exit 3]\nresources: {cpu: 2, memory: 1GB}\n"


def test_apply_plans_asks_and_follows(cluster):
    cluster.write("inspan.yml", TASK)
    result = cluster.cli("apply", input="y\n", code=3)
    plan, output = result.stdout.split("Submitted train\n")
    for line in (r"Run +train", rf"on the host, in {cluster.work}", r"Starts +now", r"memory +1GB +1GB +1GB"):
        assert re.search(line, plan)
    assert output == "hello\n"
    assert result.stderr.startswith("Submit it? [y/N]") and "train failed: exited with code 3" in result.stderr


@pytest.mark.parametrize(
    "flags, typed, code", [([], "n\n", 1), ([], "\n", 1), ([], "", 125), (["--dry-run"], "y\n", 0)]
)
def test_apply_submits_nothing_unless_told_to(cluster, flags, typed, code):
    assert "Starts" in cluster.cli("apply", "-f", cluster.write("t.yml", TASK), *flags, input=typed, code=code).stdout
    assert cluster.json("ps", "-a") == []


def test_flags_replace_fields_and_a_file_can_come_from_stdin(cluster):
    run = cluster.json("apply", "-f", "-", "-y", "-d", "-n", "other", "--cpu", "0.5", input=TASK)
    assert (run["name"], run["jobs"][0]["requested"]) == ("other", {"cpus": 0.5, "memory_bytes": GB, "gpus": 0})


def test_the_plan_says_what_a_run_would_wait_for(cluster):
    cluster.submit("sleep 1000", resources={"cpu": 7})
    plan = cluster.json("apply", "-f", cluster.write("t.yml", TASK), "--dry-run")
    assert re.fullmatch(r"needs 2 cores; \S+ has 1 free", plan["waits_for"])
    assert plan["jobs"][0]["granted"]["cpus"] == 2


def test_an_active_name_is_replaced_only_by_force(cluster):
    old = cluster.until(cluster.submit("sleep 1000", name="train"), "running")
    cluster.write("inspan.yml", TASK)
    assert "add --force" in cluster.cli("apply", "-y", code=125).stderr
    assert "still active" in cluster.cli("run", "-n", "train", "--", "true", code=125).stderr
    assert "Replaces" in cluster.cli("apply", "--force", input="n\n", code=1).stdout
    assert cluster.show("train")["status"] == "running"
    cluster.cli("apply", "-y", "--force", code=3)
    assert cluster.show(old["id"])["status"] == "terminated"


def test_validate_needs_no_server_and_its_output_is_a_valid_file(offline):
    long_form = offline.cli("validate", "-f", offline.write("t.yml", TASK)).stdout
    assert offline.cli("validate", "-f", "-", input=long_form).stdout == long_form
    fields = offline.json("validate", "-f", "t.yml")
    assert fields == yaml.safe_load(long_form) and fields["resources"]["memory"] == {"min": 1, "max": 1}
    schema = json.loads(offline.cli("validate", "--schema").stdout)
    for good in (fields, yaml.safe_load(TASK)):
        jsonschema.validate(good, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(fields | {"comands": []}, schema)


def test_the_documented_task_is_valid(offline):
    example = re.search(r"```yaml\n(.*?)```", (REPOSITORY / "docs/users/tasks.md").read_text(), re.DOTALL)[1]
    assert offline.json("validate", "-f", "-", input=example)["name"] == "train"


def test_commands_share_one_shell_and_stop_at_the_first_failure(cluster):
    run = cluster.submit("cd /usr", "A=1 # a comment", "cat <<END\n$A $PWD\nEND", "(exit 9)", "echo unreachable")
    assert (cluster.until(run, "failed")["exit_code"], cluster.log(run)) == (9, "1 /usr\n")


def test_env_keeps_values_as_typed_and_takes_bare_names_from_the_caller(cluster):
    env = "env:\n  VERSION: 3.10\n  PORTS: 80:22\n  AGENT: 007\n  FLAG: true\n  MINE:\n"
    cluster.write("inspan.yml", f"type: task\n{env}commands: [echo $VERSION $PORTS $AGENT $FLAG $MINE]\n")
    assert cluster.cli("apply", "-y", env={"MINE": "yes"}).stdout.endswith("\n3.10 80:22 007 true yes\n")
    assert "MINE" in cluster.cli("apply", "-y", code=2).stderr


@pytest.mark.parametrize("shell, program", [(None, "/bin/bash"), ("sh", "/bin/sh"), ("/usr/bin/bash", "/usr/bin/bash")])
def test_shell(cluster, shell, program):
    assert cluster.cli("logs", "-f", cluster.submit("echo $0", shell=shell)).stdout == f"{program}\n"


def test_working_dir(cluster):
    assert cluster.cli("logs", "-f", cluster.submit("pwd", working_dir="/usr/lib")).stdout == "/usr/lib\n"
    said = cluster.cli("wait", cluster.submit("pwd", working_dir="/no/such"), code=125).stdout
    assert "cannot enter working_dir /no/such" in said


@pytest.mark.parametrize("field, size", [("disk", "1000TB.."), ("shm_size", "1000TB")])
def test_a_job_does_not_start_without_the_room_it_asked_for(cluster, field, size):
    run = cluster.until(cluster.submit("true", resources={field: size}), "failed")
    assert run["reason"].startswith(f"{field} asks for 1024000GB") and run["jobs"][0]["started_at"] is None


def test_resources_reserve_the_lower_bound_and_limit_at_the_upper(cluster):
    (job,) = cluster.until(cluster.submit("true", resources={"cpu": "0.5..2", "memory": "256MB.."}), "done")["jobs"]
    assert job["granted"] == {"cpus": 0.5, "memory_bytes": 256 * MB, "gpus": 0}
    assert job["limit"] == {"cpus": 2, "memory_bytes": None, "gpus": 0}


def test_max_duration_ends_a_run_and_is_not_retried(cluster):
    run = cluster.until(cluster.submit("sleep 1000", max_duration="1s", retry=True), "terminated")
    assert (run["reason"], run["jobs"][0]["attempts"]) == ("reached its max_duration of 1s", 1)
    started, finished = (datetime.fromisoformat(run["jobs"][0][key][:-1]) for key in ("started_at", "finished_at"))
    assert (finished - started).total_seconds() > 0.99


def test_stop_duration_off_lets_a_job_take_its_time(cluster):
    cluster.submit(
        f"trap '{until_exists('go')}; exit 0' INT", "echo >ready", until_exists("never"), stop_duration="off"
    )
    cluster.read_when_written("ready")
    cluster.cli("stop", "1", "-y", "-d")
    assert cluster.show("1")["status"] == "terminating"
    cluster.touch("go")
    assert cluster.until("1", "terminated")["jobs"][0]["exit_code"] == 0


# One test for all, since the first wait before a retry is long.
def test_retry_covers_only_its_events_and_only_for_its_duration(cluster):
    say = "echo attempt $INSPAN_ATTEMPT"
    cluster.submit(say, "[ $INSPAN_ATTEMPT = 2 ] || { kill -9 $PPID; sleep 1000; }", name="interrupted", retry=True)
    cluster.submit(say, "exit 4", name="hopeless", retry={"on_events": ["error"], "duration": "1s"})
    cluster.submit(say, "exit 4", name="uncovered", retry={"on_events": ["interruption"]})
    cluster.submit(say, "exit 4", name="stopped", retry=True)
    eventually(lambda: "exited with code 4; trying again in" in (cluster.show("stopped")["reason"] or ""))
    cluster.cli("stop", "stopped", "-y")
    cluster.write("inspan.yml", f"type: task\nretry: true\ncommands: [{say}, test $INSPAN_ATTEMPT = 2]\n")
    assert cluster.cli("apply", "-y", "-n", "flaky").stdout.endswith("attempt 1\nattempt 2\n")

    ends = {
        "flaky": "done",
        "interrupted": "done",
        "hopeless": "failed",
        "uncovered": "failed",
        "stopped": "terminated",
    }
    attempts = [cluster.until(name, status)["jobs"][0]["attempts"] for name, status in ends.items()]
    assert attempts == [2, 2, 2, 1, 1]
    assert (cluster.log("flaky"), cluster.cli("logs", "flaky", "--attempt", "1").stdout) == (
        "attempt 2\n",
        "attempt 1\n",
    )
    assert re.search(r"\n1 +1: .* exited with code 1\n2 +1: .* done", cluster.cli("show", "flaky").stdout)


def test_retry_on_no_capacity_waits_for_a_node_and_then_gives_up(make_cluster):
    cluster = make_cluster(own_agent=False)
    cluster.start_server()
    assert "the cluster has no nodes" in cluster.cli("run", "--", "true", code=125).stderr
    patient = cluster.submit("true", retry={"on_events": ["no-capacity"]})
    hasty = cluster.submit("true", retry={"on_events": ["no-capacity"], "duration": "1s"})
    assert cluster.until(hasty, "failed")["reason"] == "no capacity within 1s: the cluster has no nodes"
    cluster.start_agent()
    cluster.until(patient, "done")
