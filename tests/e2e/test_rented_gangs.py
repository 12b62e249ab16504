"""A gang on rented machines outlives a spot notice and a machine's death, and leaves nothing rented behind."""

import contextlib
import os
import signal

import psutil
import pytest

from clouds import Web
from cluster import until_exists
from machine import eventually
from renting import Renting

# Each machine asks a metadata service of its own on loopback, in the order in which the machines are made.
WITH_SPOT_NOTICES = """for slot in slots/?; do mkdir "$slot.taken" 2>/dev/null && break; done
echo "$request" > "$slot.taken/request"
request=$(echo "$request" | sed "s/\\"agent_args\\": *\\[/&\\"--spot-notices\\",\\"$(cat $slot)\\",/")
"""


@pytest.fixture
def cloud(make_cluster):
    cluster = make_cluster(Renting)
    catalog = cluster.backend / "catalog.csv"
    catalog.write_text(catalog.read_text() + "small,here,0.03,2,8,0,,,True,,,,x86,{}\n")
    cluster.start_server()
    return cluster


def submit_gang(cloud, first: str, **fields) -> str:
    """A later attempt notes every shard that it was given, and waits for the test."""
    script = f"""mkdir -p ckpt; me=$INSPAN_NODE_RANK
        if [ $INSPAN_ATTEMPT = 1 ]; then {first}; fi
        echo $(cat ckpt/shard*) > {cloud.work}/resumed$me; {until_exists(str(cloud.work / 'go'))}"""
    fields |= {"nodes": 2, "retry": {"on_events": ["interruption"]}, "caller": {"environment": cloud.env}}
    return cloud.submit(script, **fields)


def nodes_of(cloud, run: str) -> list[str]:
    return [job["node"] for job in cloud.until(run, "running")["jobs"]]


def instance_of(cloud, node: str) -> str:
    return next(call["id"] for call in cloud.calls("create") if node in call["agent_args"])


def kill_machine(cloud, node: str) -> None:
    """Ends the agent, its supervisors and their jobs at once. The backend still lists the machine."""
    (folder,) = [each for each in cloud.machines() if each.name == instance_of(cloud, node)]
    doomed = []
    for process, words in cloud.of_each_process(lambda each: (each, each.cmdline())):
        if any(word.startswith(str(folder)) for word in words):
            doomed += [process, *process.children(recursive=True)]
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(sent)


def finish(cloud, run: str, shards: str) -> None:
    assert [cloud.read_when_written(f"resumed{rank}") for rank in (0, 1)] == [shards, shards]
    cloud.touch("go")
    assert [attempt["cause"] for attempt in cloud.until(run, "done")["attempts"]] == ["interruption", None]
    cloud.until_empty()
    assert len({call["id"] for call in cloud.calls("create")}) == 3


@pytest.mark.parametrize("taken", [0, 1])
def test_every_job_saves_at_one_machines_spot_notice_and_the_gang_goes_on_from_there(cloud, request, taken):
    noticed = set()

    def metadata_of(slot: str):
        return lambda method, *_: (200, "yes") if method == "PUT" or slot in noticed else (404, "")

    (slots := cloud.backend / "slots").mkdir(mode=0o777)
    os.chown(slots, cloud.data.stat().st_uid, -1)
    for slot in "abc":
        request.addfinalizer((web := Web(metadata_of(slot))).close)
        (slots / slot).write_text(web.address)
    (cloud.backend / "before-create").write_text(WITH_SPOT_NOTICES)
    cloud.fleet("0..2", idle_duration=0, placement="cluster", spot_policy="spot")

    # A job idles before it saves, for longer than one that is stuck on a dead peer may.
    work = cloud.work
    save = f"echo > {work}/signalled$me; sleep 3; {until_exists(f'{work}/save$me')}; echo late$me > ckpt/shard$me; exit"
    first = f"echo early$me > ckpt/shard$me; trap '{save}' INT; echo > {work}/ready$me; while :; do sleep 0.1; done"
    run = submit_gang(cloud, first, checkpoint="ckpt", spot_policy="spot", stop_duration="10m")
    nodes = nodes_of(cloud, run)
    for rank in (0, 1):
        cloud.read_when_written(f"ready{rank}")
    instance = instance_of(cloud, nodes[taken])
    noticed |= {each.parent.stem for each in slots.glob("*/request") if instance in each.read_text()}
    for rank in (0, 1):
        cloud.read_when_written(f"signalled{rank}")

    # The job on the healthy machine keeps its grace period even once its peer has saved and gone.
    cloud.touch(f"save{taken}")
    eventually(lambda: instance not in [each.name for each in cloud.machines()], "the machine to be given back")
    cloud.touch(f"save{1 - taken}")
    cloud.read_when_written("resumed0")
    assert nodes_of(cloud, run)[1 - taken] == nodes[1 - taken]
    assert instance_of(cloud, nodes[1 - taken]) not in [call["id"] for call in cloud.calls("delete")]
    finish(cloud, run, "late0 late1")


@pytest.mark.parametrize("dead", [0, 1])
def test_a_gang_keeps_its_healthy_machine_while_a_dead_ones_replacement_boots(cloud, dead):
    cloud.fleet("0..2", idle_duration=0, placement="cluster")
    first = "echo step$me > ckpt/shard$me; sleep 1000"
    run = submit_gang(cloud, first, checkpoint={"path": "ckpt", "every": "1s"})
    nodes = nodes_of(cloud, run)
    healthy = nodes[1 - dead]

    def is_saved(job: str) -> bool:
        return f"shard{job}" in cloud.cli("cp", run, "--checkpoint", "--job", job, "--list", code=None).stdout

    eventually(lambda: is_saved("0") and is_saved("1"), "both shards to be saved", every=0.2)
    (cloud.backend / "before-create").write_text(f"touch asked; {until_exists('boot')}")
    kill_machine(cloud, nodes[dead])
    eventually((cloud.backend / "asked").exists, "a replacement to be rented")

    def idle_ms() -> int:
        (node,) = [node for node in cloud.state()["nodes"] if node["name"] == healthy]
        return node["idle_duration_ms"] or 0

    eventually(lambda: idle_ms() > 3000, "the healthy machine to outlast its fleet's idle_duration", every=0.2)
    assert {call["id"] for call in cloud.calls("delete")} == {instance_of(cloud, nodes[dead])}
    (cloud.backend / "boot").touch()
    cloud.read_when_written("resumed0")
    assert nodes_of(cloud, run)[1 - dead] == healthy
    finish(cloud, run, "step0 step1")
