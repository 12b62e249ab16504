"""A container that restarts on the same node gets its files from the last one, and not from the server.

The server does not save a file's sticky bit, so a file that still has it was not downloaded. One that was moved keeps
its inode too.
"""

import itertools
import os

import pytest

from containers import member, running_on, until_logged
from engine import Engine
from machine import eventually

pytestmark = [pytest.mark.heavy, pytest.mark.root]

REQUEUE = {"on_events": ["timeout"]}
NAMES = (f"restarts:{number}" for number in itertools.count())
CODE = {"app/train.py": "code"}

# For each case: the image's files, its WORKDIR, the task's fields, and a file that is saved.
CASES = {
    "empty-workdir": ({"workspace/": ""}, "/workspace", {"checkpoint": "ckpt"}, "ckpt/a/w"),
    "root": ({}, "/", {"checkpoint": "ckpt"}, "ckpt/w"),
    "working-dir": ({}, "/", {"checkpoint": "ckpt", "working_dir": "/new/place", "user": "ada"}, "ckpt/w"),
    "absolute": ({}, "/", {"checkpoint": "/ckpt/run1"}, "/ckpt/run1/w"),
    "beside-code": (CODE, "/app", {"checkpoint": "ckpt"}, "ckpt/w"),
    "one-file": (CODE, "/app", {"checkpoint": "last.pt"}, "last.pt"),
    "outputs": (CODE, "/app", {"outputs": ["out"]}, "out/w"),
    "in-outputs": (CODE, "/app", {"outputs": ["out"], "checkpoint": "out/ckpt"}, "out/ckpt/w"),
    "outputs-in-run": ({}, "/", {"outputs": ["out"], "working_dir": "/inspan/run"}, "out/w"),
}


def script(file: str, then: str = "true") -> str:
    """Each of three attempts describes the file, which the first one writes, and what else it sees."""
    return f"""
        if [ $INSPAN_ATTEMPT = 1 ]; then mkdir -p $(dirname {file}); echo weights >{file}; chmod 1644 {file}; fi
        stat -c %i {file}; stat -c %a {file}; cat {file}; pwd; ls -A; cat /app/train.py 2>/dev/null || true
        [ $INSPAN_ATTEMPT = 3 ] || exit 75
        {then}"""


def sights(cluster, run: str) -> list[list[str]]:
    cluster.until(run, "done")
    seen = [cluster.cli("logs", run, "--attempt", str(number)).stdout.splitlines() for number in (1, 2, 3)]
    assert seen[0][1:3] == ["1644", "weights"]
    return seen


def submit_case(cluster, engine, case: str, **more) -> str:
    files, start, fields, file = CASES[case]
    image = engine.publish(next(NAMES), files, WorkingDir=start)
    # A trainer may rename and delete its checkpoint, and rename a temporary file into it.
    path = fields.get("checkpoint", "out")
    then = f"mv {path} {path}.old; rm -r {path}.old; echo >/tmp/new; ln /tmp/new {path}"
    return cluster.submit(script(file, then=then), image=image, retry=REQUEUE, **fields | more)


def left_on_node(cluster) -> list[str]:
    """The names of the files in the node's working folders."""
    return [name for _, _, names in os.walk(f"{cluster.agent_data}-work") for name in names]


@pytest.mark.parametrize("case", CASES)
def test_files_are_moved_to_the_next_container(cluster, engine, case):
    first, *later = sights(cluster, submit_case(cluster, engine, case))
    assert later == [first, first]
    assert not left_on_node(cluster)


def test_files_are_copied_where_the_engine_has_a_disk_of_its_own(make_cluster, engine, build):
    with Engine(engine.kind, build, disk="200m") as own, running_on(own, make_cluster()) as cluster:
        for case in ("working-dir", "absolute", "one-file", "in-outputs"):
            first, *later = (seen[1:] for seen in sights(cluster, submit_case(cluster, own, case)))
            assert later == [first, first], case
        assert not left_on_node(cluster)


def test_files_are_carried_for_a_container_that_runs_as_its_owner(cluster, image):
    cluster.work.chmod(0o755)
    cluster.cli("project", "set", "main", "--mount", str(cluster.work))
    fields = {"image": image, "volumes": [f"{cluster.work}:/data"], "working_dir": "/new", "retry": REQUEUE}
    run = member(cluster)(script("w"), outputs=["."], **fields)
    first, *later = (seen[1:] for seen in sights(cluster, run))
    assert later == [first, first]


@pytest.mark.parametrize("link", ["/ckpt", "/ckpt/run1"])
def test_a_link_of_the_jobs_making_moves_nothing_of_the_nodes(cluster, image, link):
    (theirs := cluster.root / "theirs/run1").mkdir(parents=True)
    (theirs / "w").write_text("the node's")
    target = theirs.parent if link == "/ckpt" else theirs
    first = f"mkdir -p {theirs} $(dirname {link}); ln -s {target} {link}; echo own >/ckpt/run1/w; exit 75"
    run = cluster.submit(
        f"[ $INSPAN_ATTEMPT = 2 ] || {{ {first}; }}; cat /ckpt/run1/w",
        image=image,
        retry=REQUEUE,
        checkpoint="/ckpt/run1",
    )
    cluster.until(run, "done")
    assert cluster.cli("logs", run, "--attempt", "2").stdout == "own\n"
    assert (theirs / "w").read_text() == "the node's"


def test_a_file_that_was_not_saved_does_not_stay_in_the_next_container(cluster, image):
    first = "mkdir ckpt; echo 1 >ckpt/w; mkfifo ckpt/pipe; exit 75"
    then = "find /.inspan/moved /.inspan/copied /ckpt -mindepth 1"
    run = cluster.submit(
        f"[ $INSPAN_ATTEMPT = 2 ] || {{ {first}; }}; {then}", image=image, retry=REQUEUE, checkpoint="ckpt"
    )
    cluster.until(run, "done")
    assert cluster.cli("logs", run, "--attempt", "2").stdout == "/ckpt/w\n"


def stop_with_a_checkpoint(cluster, image) -> str:
    saving = "mkdir ckpt; trap 'echo 1 >ckpt/w; exit 0' INT TERM; echo ready; while :; do sleep 0.1; done"
    run = cluster.submit(saving, image=image, retry=REQUEUE, checkpoint="ckpt")
    until_logged(cluster, run, "ready")
    cluster.cli("stop", run, "-y")
    eventually(lambda: left_on_node(cluster) == ["w"], "the file to be kept")
    return run


def test_a_purge_deletes_the_files(cluster, image):
    run = stop_with_a_checkpoint(cluster, image)
    cluster.until(run, "terminated")
    cluster.cli("purge", run, "-y")
    eventually(lambda: not left_on_node(cluster), "the files to be deleted")


@pytest.mark.cluster(config="files: {work_retention: 3s}")
def test_the_files_expire(cluster, image):
    stop_with_a_checkpoint(cluster, image)
    eventually(lambda: not left_on_node(cluster), "the files to expire")
