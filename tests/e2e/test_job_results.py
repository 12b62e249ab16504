"""A run is `done` only if what it made can be fetched."""

import json
from pathlib import Path

import pytest

from cluster import until_exists


def saved(cluster, run: str) -> set[str]:
    return {item["path"] for item in cluster.json("cp", run, "--list")}


@pytest.mark.parametrize("command", ["mkfifo model", "ln -s /dev/null model"])
def test_an_output_that_has_no_content_to_save_fails_the_run(cluster, command):
    run = cluster.submit(command, outputs=["model"])
    cluster.cli("wait", run, code=None)
    assert cluster.show(run)["reason"] == "it did not make its output 'model' as a file or a folder"


def test_a_missing_output_fails_the_run_and_holds_back_what_follows(cluster):
    run = cluster.submit("touch log", outputs=["log", "model", {"path": "plots", "optional": True}])
    dependent = cluster.submit("true", after=[run])
    assert cluster.until(run, "failed")["reason"] == "it did not make its output 'model'"
    cluster.cli("wait", run, code=125)
    assert cluster.cli("wait", dependent, code=None).returncode != 0
    assert cluster.show(dependent)["jobs"][0]["started_at"] is None and saved(cluster, run) == {"log"}


def test_an_optional_output_is_saved_if_it_is_there(cluster):
    task = (
        "type: task\nname: t\ncommands: [touch a c]\noutputs: [a, {path: b, optional: true}, {path: c, optional: on}]"
    )
    cluster.cli("apply", "-y", "-f", cluster.write("task.yml", task))
    assert cluster.until("t", "done")["jobs"][0]["notices"] == [] and saved(cluster, "t") == {"a", "c"}
    both = task.replace("path: b", "path: a")
    assert "both as optional and not" in cluster.cli("validate", "-f", "-", input=both, code=2).stderr


def test_a_link_to_what_is_not_saved_is_named(cluster):
    run = cluster.submit(
        "mkdir out; touch out/a cached; ln -s a out/latest; ln -s ../cached out/model", outputs=["out", "out/latest"]
    )
    notices = " ".join(cluster.until(run, "done")["jobs"][0]["notices"])
    assert "'out/model' is saved only as a link to '../cached'" in notices and notices.count("only as a link") == 1


def test_an_output_that_cannot_be_read_fails_the_run(make_cluster):
    cluster = make_cluster(unprivileged=True).start()
    run = cluster.submit("mkdir out; touch out/a out/b; chmod 0 out/b; mkfifo out/fifo", outputs=["out"])
    reason = cluster.until(run, "failed")["reason"]
    assert "cannot read 'out/b'" in reason and "fifo" not in reason and saved(cluster, run) == {"out", "out/a"}


@pytest.mark.cluster(config="files: {max_outputs: 1MB}")
def test_past_the_limit_what_fits_is_saved_and_the_rest_is_named(cluster):
    make = "mkdir out; truncate -s 100G out/huge; truncate -s 600K extra out/model; echo 1 >out/score"
    run = cluster.submit(make, outputs=[{"path": "extra", "optional": True}, "out"])
    reason = cluster.until(run, "failed")["reason"]
    assert "files.max_outputs" in reason and "'out/huge'" in reason and "'extra'" in reason
    assert saved(cluster, run) == {"out", "out/model", "out/score"}


@pytest.mark.root
def test_only_the_first_job_of_a_gang_must_make_the_outputs(lab):
    for name in ("one", "two"):
        lab.add_node(name)
    make = "[ $INSPAN_NODE_RANK != {0} ] || touch model-{0}"
    lab.until(lab.submit(make.format(0), nodes=2, outputs=["model-0"], caller={}), "done")
    assert "job 0" in lab.until(lab.submit(make.format(1), nodes=2, outputs=["model-1"], caller={}), "failed")["reason"]


def test_what_a_job_leaves_in_place_of_the_callers_folder_can_be_fetched(cluster):
    caller = {"environment": cluster.env, "directory": "/Users/ann/project"}
    run = cluster.submit("mkdir runs; echo 0.93 >runs/score", caller=caller)
    (job,) = cluster.until(run, "done")["jobs"]
    cluster.cli("cp", run, "got")
    assert (cluster.work / "got/runs/score").read_text() == (Path(job["folder"]) / "runs/score").read_text() == "0.93\n"
    assert "`inspan cp` fetches" in json.dumps(job["notices"])
    assert f"its working folder is {job['folder']}\n" in cluster.cli("show", run).stdout

    assert cluster.until(cluster.submit("true", caller=caller), "done")["jobs"][0]["outputs"] is None
    (job,) = cluster.until(cluster.submit("touch mine"), "done")["jobs"]
    assert (job["folder"], job["outputs"]) == (str(cluster.work), None)


def test_a_file_from_before_the_job_is_not_its_output(cluster):
    (cluster.work / "plots").mkdir()
    for name in ("model", "plots/loss"):
        cluster.write(name, "old")
    run = cluster.submit("touch plots/lock; rm plots/lock", outputs=["model", "plots"])
    assert "did not write its outputs 'model' and 'plots'" in cluster.until(run, "failed")["reason"]
    # It writes the same bytes, and gives the file its old time back.
    again = "cp -p model copy; printf old >model; touch -r copy model; printf new >plots/loss"
    cluster.until(cluster.submit(again, outputs=["model", "plots"]), "done")
    run = cluster.submit("true", outputs=[{"path": "model", "optional": True}])
    assert cluster.until(run, "done") and saved(cluster, run) == {"model"}


@pytest.mark.parametrize("command, code", [("'true'", 125), ("printf new >model", 0)])
def test_nor_is_a_file_that_was_sent_with_it(cluster, command, code):
    cluster.write("model", "old")
    task = f"type: task\nname: t\ncommands: [{command}]\nfiles: [model]\noutputs: [model]"
    cluster.cli("apply", "-y", "-f", cluster.write("task.yml", task), code=code)


def test_what_an_earlier_attempt_wrote_is_the_runs_own(cluster):
    first = f"[ -e model ] || {{ echo $PPID >model; {until_exists('never')}; }}"
    run = cluster.submit(first, outputs=["model"], resources={"gpu": 0}, preemptible=True, name="low")
    cluster.read_when_written("model")
    cores = cluster.node()["total"]["cpus"]
    cluster.until(cluster.submit("true", resources={"cpu": cores}, priority=50), "done")
    assert cluster.until(run, "done")["jobs"][0]["attempts"] == 2


def test_a_link_to_what_goes_with_the_job_is_saved_as_its_content(cluster):
    make = (
        "mkdir out steps $TMPDIR/cache; echo 1 >$TMPDIR/blob; ln -s ../blob $TMPDIR/cache/weights; echo 2 >steps/9",
        "ln -s $TMPDIR/cache out/cache; ln -s ../steps/9 out/best; ln -s /bin/sh out/shell; ln -s .. out/up",
    )
    run = cluster.submit(*make, outputs=["out"], caller={"environment": cluster.env | {"TMPDIR": "/none"}})
    cluster.until(run, "done")
    cluster.cli("cp", run, "got")
    got = cluster.work / "got/out"
    assert [(got / name).read_text() for name in ("cache/weights", "best")] == ["1\n", "2\n"]
    assert {path.name for path in got.iterdir() if path.is_symlink()} == {"shell", "up"}


def test_the_elements_of_an_array_cannot_have_the_same_output(cluster):
    refusal = cluster.api("POST", "runs", cluster.task("echo $INSPAN_ARRAY_INDEX >score", array=3, outputs=["score"]))
    assert refusal.status == 400 and "put $INSPAN_ARRAY_INDEX in the path" in refusal.json()["message"]
    assert (
        "only $INSPAN_ARRAY_INDEX" in cluster.api("POST", "runs", cluster.task("true", outputs=["$OUT"])).body.decode()
    )
    path = "score-$INSPAN_ARRAY_INDEX"
    cluster.until(cluster.submit(f"touch {path}", array=2, outputs=[path], name="own"), "done")
    assert [saved(cluster, f"own.{index}") for index in (0, 1)] == [{"score-0"}, {"score-1"}]
    cluster.until(cluster.submit("touch score", array=2, outputs=["score"], caller={}), "done")


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_tee_does_not_hide_a_failure_and_other_pipes_are_left_alone(cluster, shell):
    run = cluster.submit("(echo saved; exit 3) 2>&1 | tee log", "touch evaluated", shell=shell)
    assert cluster.until(run, "failed")["exit_code"] == 3 and cluster.log(run) == "saved\n"
    assert not (cluster.work / "evaluated").exists()
    fails = "sh -c 'sleep 0.1; exit 3'"
    for rest in ("| tee log &", "| grep -v x | LC_ALL=C tee log && true", "| # no pipefail\n tee log"):
        assert cluster.until(cluster.submit(f"{fails} {rest}", shell=shell), "failed")["exit_code"] in (1, 3)
    for sound in ("last=$(ls none 2>&- | tail -1) && echo $last | tee log", "seq 1000000 | head -1 | tee log"):
        cluster.until(cluster.submit(sound, shell=shell), "done")
    run = cluster.submit("echo a | tee log", "yes | head -1", "false || tee </dev/null", shell=shell)
    assert cluster.until(run, "done") and cluster.log(run) == "a\ny\n"
    cluster.until(cluster.submit("set +o pipefail", "false | tee log"), "done")


def test_a_last_loop_that_starts_its_work_in_the_background_is_waited_for(cluster):
    run = cluster.submit("sleep 1000 &", "for seed in 1 2; do (sleep 1; touch $seed) & done", outputs=["1", "2"])
    cluster.until(run, "done")


def test_a_job_behind_tee_can_still_write_when_it_is_stopped(cluster):
    saves = "trap 'sleep 0.2; echo saving; echo >saved; exit' INT; echo >ready; while :; do sleep 0.1; done"
    run = cluster.submit(f"sh {cluster.write('train.sh', saves)} | tee log")
    cluster.read_when_written("ready")
    cluster.cli("stop", "-y", run)
    assert (cluster.work / "saved").exists() and cluster.log(run) == "saving\n"


@pytest.mark.cluster(gpus="A100:40GB:1")
def test_a_jobs_gpu_is_free_while_its_outputs_are_packed(cluster):
    run = cluster.submit("truncate -s 40G model", outputs=["model"], resources={"gpu": 1})
    cluster.until(cluster.submit("true", resources={"gpu": 1}), "done")
    assert "being saved" in cluster.show(run)["reason"]
    assert not list(cluster.agent_data.glob("attempts/*/outputs/bundles/*"))
    (reader,) = [each for each in cluster.processes("inspan-supervisor") if each.parent().name() == each.name()]
    reader.kill()
    assert "its outputs were not saved" in cluster.until(run, "failed")["reason"]
