"""An attempt starts with what the last one saved, on any node, and never with half of a file."""

import hashlib
import os
import shutil
import subprocess
import textwrap
import time

import pytest

from cluster import until_exists
from containers import notices, until_logged
from jobs import python
from lab import Lab
from machine import MB, eventually
from renting import Renting
from saving import (
    FIRST,
    OFTEN,
    REQUEUE,
    SHOW_FILES,
    host_of,
    last_words,
    saved,
    stored_bytes,
    submit,
    twice,
    until_problem,
    until_saved,
    waits_for,
)


def test_an_evicted_run_gets_its_outputs_back_without_asking(cluster):
    first = f"mkdir out; echo 7 >out/step; echo >{cluster.work}/ready; sleep 1000"
    run = submit(cluster, f"if {FIRST}; then {first}; fi", SHOW_FILES, outputs=["out"], preemptible=True)
    cluster.read_when_written("ready")
    cluster.submit("true", priority=50, resources={"cpu": 8})
    assert last_words(cluster, run) == ["out/step=7"]
    assert "it starts with the files that attempt 1 saved at its end" in notices(cluster, run)


def test_a_restart_on_the_same_node_moves_the_files_that_were_saved_and_no_others(cluster):
    first = "mkdir -p ckpt/a; echo 1 >ckpt/a/w; chmod 640 ckpt/a/w; ln -s a ckpt/last; echo x >junk"
    describe = "stat -c %i:%a:%y ckpt/last/w | tr -d ' '"
    run = twice(cluster, f"{first}; {describe}; exit 75", f"{describe}; ls")
    words = last_words(cluster, run)
    assert words == [cluster.cli("logs", run, "--attempt", "1").stdout.strip(), "ckpt"]


def test_each_attempt_starts_at_the_same_path_and_leaves_a_folder_of_its_own(cluster):
    ends = f"case $INSPAN_ATTEMPT in 1) exit 75;; 2) echo >{cluster.work}/ready; sleep 1000;; esac"
    run = submit(cluster, f"pwd -P; touch junk$INSPAN_ATTEMPT; ls; {ends}", checkpoint="ckpt", retry=REQUEUE)
    cluster.read_when_written("ready")
    for supervisor in cluster.processes("inspan-supervisor"):
        supervisor.kill()
    path, *files = last_words(cluster, run)
    assert files == ["junk3"]
    assert cluster.cli("logs", run, "--attempt", "1").stdout.split() == [path, "junk1"]
    assert [os.listdir(f"{path}-{attempt}") for attempt in (1, 2, 3)] == [["junk1"], ["junk2"], ["junk3"]]
    assert not os.path.lexists(path)


def test_a_checkpoint_can_be_one_file_and_can_be_copied_until_the_run_is_purged(cluster):
    run = twice(cluster, "echo 1 >model.pt; exit 75", "echo 2 >>model.pt", checkpoint="model.pt")
    cluster.until(run, "done")
    assert "saved no outputs" in cluster.cli("cp", run, "--attempt", "1", code=1).stderr
    cluster.cli("cp", run, "--checkpoint")
    assert (cluster.work / "model.pt").read_text() == "1\n2\n"
    cluster.cli("purge", run, "-y")
    assert "has been purged" in cluster.cli("cp", run, "--checkpoint", code=1).stderr
    eventually(lambda: stored_bytes(cluster) == 0, "the saved files to go")


def test_in_the_users_own_folder_only_missing_files_are_put_back(cluster):
    first = f"mkdir ckpt; echo old | tee ckpt/kept ckpt/lost ckpt/edited; {until_exists('go')}; exit 75"
    run = cluster.submit(f"if {FIRST}; then {first}; fi", SHOW_FILES, checkpoint=OFTEN, retry=REQUEUE)
    until_saved(cluster, run, {"ckpt/edited": 4, "ckpt/kept": 4, "ckpt/lost": 4})
    cluster.cli("node", "drain", cluster.node()["name"])
    cluster.touch("go")
    cluster.until(run, "pending")
    (cluster.work / "ckpt/lost").unlink()
    cluster.write("ckpt/edited", "mine\n")
    cluster.cli("node", "resume", cluster.node()["name"])
    assert last_words(cluster, run) == ["ckpt/edited=mine", "ckpt/kept=old", "ckpt/lost=old"]
    assert "it keeps 1 file that it found in place of the saved one, such as 'ckpt/edited'" in notices(cluster, run)


def test_an_attempt_says_that_there_was_no_checkpoint_to_start_from(cluster):
    run = twice(cluster, "mkdir elsewhere; echo 1 >elsewhere/w; sleep 0.1; exit 75", "true")
    cluster.until(run, "done")
    assert "no earlier attempt left a whole one in its checkpoint 'ckpt'" in notices(cluster, run)


def test_a_checkpoint_past_the_limit_names_it_and_leaves_the_last_good_copy(make_cluster):
    cluster = make_cluster(config="files: {max_outputs: 1MB}").start()
    grow = f"head -c 2000000 /dev/zero >ckpt/big; {waits_for(cluster, 'end')}; exit 75"
    run = twice(cluster, f"mkdir ckpt; echo 1 >ckpt/w; {waits_for(cluster, 'go')}; echo 2 >ckpt/w; {grow}")
    until_saved(cluster, run, {"ckpt/w": 2})
    cluster.touch("go")
    assert "pass the limit of 1MB (the server's files.max_outputs)" in until_problem(cluster, run)
    cluster.touch("end")
    assert last_words(cluster, run) == ["ckpt/w=1"]
    assert "files.max_outputs" in notices(cluster, run)


def test_the_server_keeps_only_the_latest_two_snapshots(cluster):
    save = "head -c 4000000 /dev/urandom >new; mv new ckpt/$step; rm -f ckpt/$((step - 1))"
    run = submit(
        cluster,
        f"mkdir ckpt; for step in 1 2 3 4 5; do {save}; {waits_for(cluster, 'go$step')}; done",
        checkpoint=OFTEN,
    )
    for step in range(1, 6):
        until_saved(cluster, run, {f"ckpt/{step}": 4_000_000})
        if step == 5:
            eventually(lambda: stored_bytes(cluster) < 9_000_000, "the old snapshots to go")
        cluster.touch(f"go{step}")
    cluster.until(run, "done")
    eventually(lambda: stored_bytes(cluster) < 5_000_000, "the spare snapshot to go")
    assert saved(cluster, run) == {"ckpt/5": 4_000_000}


def test_the_spare_snapshot_makes_room_for_a_new_one(make_cluster):
    cluster = make_cluster(config="files: {max_size: 30MB}").start()
    save = "head -c $((10500000 + step)) /dev/urandom >new; mv new ckpt/w"
    loop = f"for step in 1 2 3; do {save}; {waits_for(cluster, 'go$step')}; done"
    run = submit(cluster, "mkdir ckpt", loop, checkpoint=OFTEN)
    for step in (1, 2, 3):
        until_saved(cluster, run, {"ckpt/w": 10_500_000 + step})
        cluster.touch(f"go{step}")
    cluster.until(run, "done")


def test_content_that_the_server_has_lost_is_sent_again_though_no_file_changes(cluster):
    run = submit(cluster, "mkdir ckpt; echo precious >ckpt/w; sleep 1000", checkpoint=OFTEN)
    until_saved(cluster, run, {"ckpt/w": 9})
    (chunk,) = cluster.data.glob("**/chunks/" + hashlib.sha256(b"precious\n").hexdigest())
    chunk.unlink()
    eventually(chunk.exists, "the chunk to come again")
    eventually(lambda: cluster.show(run)["jobs"][0]["save_problem"] is None, "the problem to be over")


def test_a_snapshot_that_no_run_has_is_swept_away(make_cluster):
    cluster = make_cluster(config="files: {retention: 1d}").start()
    run = submit(cluster, "mkdir ckpt; echo 1 >ckpt/w", checkpoint="ckpt")
    cluster.until(run, "done")
    (bundle,) = cluster.data.glob("files/outputs/*/bundles/*")
    stray = shutil.copytree(bundle.parent.parent, bundle.parent.parent.with_name("other")) / "bundles" / bundle.name
    for each in (bundle, stray):
        os.utime(each, (time.time() - 7200,) * 2)
    subprocess.run(["chown", "-R", f"--reference={bundle}", stray.parent.parent], check=True)
    cluster.stop_server()
    cluster.start()
    eventually(lambda: not stray.exists(), "the stray snapshot to go")
    assert saved(cluster, run) == {"ckpt/w": 2}


def test_a_checkpoint_that_stays_empty_gets_a_notice_until_it_is_filled(cluster):
    run = submit(cluster, waits_for(cluster, "go"), "mkdir ckpt; echo >ckpt/w; sleep 1000", checkpoint=OFTEN)
    eventually(lambda: "its checkpoint 'ckpt' has no finished file" in notices(cluster, run), "a notice")
    cluster.touch("go")
    eventually(lambda: "no finished file" not in notices(cluster, run), "the notice to go")


@pytest.mark.root
def test_a_folder_that_cannot_be_read_does_not_count_as_deleted(make_cluster):
    cluster = make_cluster(unprivileged=True).start()
    lock = "echo 2 >ckpt/other; chmod 0 ckpt/d; exit 75"
    script = (
        f"case $INSPAN_ATTEMPT in 1) mkdir -p ckpt/d; echo 1 >ckpt/d/w; exit 75;; 2) {lock};; *) {SHOW_FILES};; esac"
    )
    run = submit(cluster, script, checkpoint="ckpt", retry=REQUEUE)
    assert last_words(cluster, run) == ["ckpt/d/w=1"]
    assert "cannot read 'ckpt/d'" in notices(cluster, run)


def test_saving_goes_on_through_restarts_of_the_agent_and_the_server(make_cluster):
    cluster = make_cluster(own_agent=False).start()
    steps = f"for step in 1 2; do echo >ckpt/$step; {waits_for(cluster, 'go$step')}; done; sleep 1000"
    run = submit(cluster, "mkdir ckpt", steps, checkpoint=OFTEN)
    until_saved(cluster, run, {"ckpt/1": 1})
    cluster.kill_agent()
    cluster.kill_server()
    cluster.touch("go1")
    eventually(lambda: list(cluster.agent_data.glob("attempts/*/snapshots/" + "?" * 64)), "a snapshot to wait")
    cluster.start_agent()
    cluster.start_server()
    until_saved(cluster, run, {"ckpt/1": 1, "ckpt/2": 1})
    eventually(lambda: not list(cluster.agent_data.glob("attempts/*/snapshots/*/chunks")), "the node's copy to go")


def test_a_checkpoint_moves_between_rented_machines(make_cluster):
    cloud = make_cluster(Renting)
    cloud.start_server()
    cloud.fleet(nodes="0..2")
    run = twice(cloud, f"mkdir ckpt; echo 5 >ckpt/step; {waits_for(cloud, 'go')}; exit 75")
    until_saved(cloud, run, {"ckpt/step": 2})
    first = cloud.show(run)["jobs"][0]["node"]
    cloud.cli("node", "drain", first)
    cloud.touch("go")
    assert last_words(cloud, run) == ["ckpt/step=5"]
    assert cloud.show(run)["jobs"][0]["node"] != first
    cloud.cli("fleet", "delete", "cloud", "-y")
    cloud.until_empty()


@pytest.mark.heavy
@pytest.mark.root
@pytest.mark.parametrize("place", [{}, {"working_dir": "/inspan/run"}])
def test_a_container_starts_with_its_checkpoint(cluster, engine, image, place):
    first = "mkdir ckpt; echo 1 >ckpt/w; stat -c %i ckpt/w; until [ -e /tmp/go ]; do sleep 0.1; done; echo 2 >ckpt/x"
    run = twice(cluster, f"{first}; exit 75", f"{SHOW_FILES}; stat -c %i ckpt/w", image=image, **place)
    until_saved(cluster, run, {"ckpt/w": 2})
    inode = until_logged(cluster, run, "\n").strip()
    cluster.cli("exec", run, "--", "touch", "/tmp/go", code=None)
    *files, moved = last_words(cluster, run)
    assert files == ["ckpt/w=1", "ckpt/x=2"]
    assert not place or moved == inode


@pytest.mark.root
class TestOnSeveralNodes:
    def test_a_node_that_was_given_up_publishes_nothing(self, make_cluster):
        lab = make_cluster(Lab, config="nodes: {lost_after: 5s}").start()
        for name in ("one", "two"):
            lab.add_node(name)
        late = f"{waits_for(lab, 'cut')}; echo late >ckpt/w; echo >{lab.work}/written; sleep 1000"
        then = f"{SHOW_FILES}; echo >{lab.work}/again; {waits_for(lab, 'end')}"
        run = twice(lab, f"mkdir ckpt; echo 1 >ckpt/w; {late}", then)
        until_saved(lab, run, {"ckpt/w": 2})
        first = host_of(lab, run)
        first.cut()
        lab.touch("cut")
        lab.read_when_written("again")
        assert "what attempt 1 last had on" in eventually(lambda: notices(lab, run))
        first.mend()
        lab.until_node(first.name, "idle")
        assert saved(lab, run) == {"ckpt/w": 2}
        lab.touch("end")
        assert last_words(lab, run) == ["ckpt/w=1"]

    def test_each_job_of_a_gang_gets_its_own_files_and_those_of_its_peers(self, lab):
        for name in ("one", "two", "three"):
            lab.add_node(name)
        own = "mkdir ckpt; echo $INSPAN_NODE_RANK | tee ckpt/mine >ckpt/shard$INSPAN_NODE_RANK"
        run = twice(lab, f"{own}; sleep 1000", f"{SHOW_FILES}; rm ckpt/shard0", nodes=2)
        for job in (0, 1):
            until_saved(lab, run, {"ckpt/mine": 2, f"ckpt/shard{job}": 2}, job)
        host_of(lab, run, 1).die()
        for job in (0, 1):
            assert last_words(lab, run, job) == [f"ckpt/mine={job}", "ckpt/shard0=0", "ckpt/shard1=1"]
        # What a job only got from its peer is not saved a second time.
        assert [set(saved(lab, run, job)) for job in (0, 1)] == [{"ckpt/mine"}, {"ckpt/mine", "ckpt/shard1"}]

    def test_a_job_gets_all_its_peers_shards_though_together_they_pass_the_limit_of_one(self, make_cluster):
        lab = make_cluster(Lab, config="files: {max_outputs: 1MB}").start()
        for name in ("one", "two"):
            lab.add_node(name)
        save = "mkdir ckpt; head -c 700000 /dev/urandom >ckpt/shard$INSPAN_NODE_RANK"
        run = twice(lab, f"{save}; {waits_for(lab, 'go')}; exit 75", "ls ckpt", nodes=2)
        for job in (0, 1):
            until_saved(lab, run, {f"ckpt/shard{job}": 700_000}, job)
        lab.touch("go")
        assert last_words(lab, run) == ["shard0", "shard1"]

    def test_a_shard_is_kept_while_a_gang_is_smaller_and_gives_way_when_it_has_grown_again(self, lab):
        for name in ("one", "two"):
            lab.add_node(name)
        write = "mkdir -p ckpt; echo $INSPAN_ATTEMPT >ckpt/shard$INSPAN_NODE_RANK"
        write += f"; echo >{lab.work}/at$INSPAN_ATTEMPT-$INSPAN_NODE_RANK"
        script = (
            f"{SHOW_FILES}; [ $INSPAN_ATTEMPT != 4 ] || exit 0; {write}; {waits_for(lab, 'go$INSPAN_ATTEMPT')}; exit 75"
        )
        run = submit(lab, script, nodes="1..2", checkpoint="ckpt", retry=REQUEUE)
        for attempt, jobs, change in ((1, 2, "drain"), (2, 1, "resume"), (3, 2, None)):
            for job in range(jobs):
                lab.read_when_written(f"at{attempt}-{job}")
            if change:
                lab.cli("node", change, "two")
            lab.touch(f"go{attempt}")
        assert last_words(lab, run) == ["ckpt/shard0=3", "ckpt/shard1=3"]
        assert lab.cli("logs", run, "--attempt", "3").stdout.split() == ["ckpt/shard0=2", "ckpt/shard1=1"]

    def test_only_what_has_changed_is_sent_and_another_node_gets_it_all(self, lab):
        first, second = lab.add_node("one"), lab.add_host("two")
        # The second version has a longer header, which moves everything, and a tenth of it is new.
        source = textwrap.dedent(
            """
            import os, random, sys
            content = bytearray(random.Random(1).randbytes(60_000_000))
            for start in range(0, len(content), 20_000_000) if sys.argv[1] == "22" else []:
                content[start : start + 2_000_000] = random.Random(start).randbytes(2_000_000)
            open("new", "wb").write(sys.argv[1].encode() + content)
            os.rename("new", "ckpt/w")
            """
        )
        save = python(source)
        steps = f"mkdir ckpt; {save} 1; {waits_for(lab, 'go')}; {save} 22; {waits_for(lab, 'end')}"
        run = twice(lab, f"{steps}; sha256sum ckpt/w; exit 75", "sha256sum ckpt/w")
        until_saved(lab, run, {"ckpt/w": 60_000_001})
        before = first.bytes_sent()
        lab.touch("go")
        until_saved(lab, run, {"ckpt/w": 60_000_002})
        assert 6_000_000 < first.bytes_sent() - before < 12_000_000
        second.join()
        lab.cli("node", "drain", "one")
        lab.touch("end")
        assert last_words(lab, run) == lab.cli("logs", run, "--attempt", "1").stdout.split()

    def test_a_damaged_copy_is_named_and_the_one_before_it_is_used(self, lab):
        lab.add_node("one")
        second = f"echo a second state >ckpt/w; {waits_for(lab, 'end')}; exit 75"
        run = twice(lab, f"mkdir ckpt; echo first >ckpt/w; {waits_for(lab, 'go')}; {second}")
        until_saved(lab, run, {"ckpt/w": 6})
        lab.touch("go")
        until_saved(lab, run, {"ckpt/w": 15})
        lab.cli("node", "drain", "one")
        lab.touch("end")
        lab.until(run, "pending")
        (pack,) = lab.data.glob("**/chunks/" + hashlib.sha256(b"a second state\n").hexdigest())
        pack.write_bytes(pack.read_bytes().replace(b"a second state", b"a rotten state"))
        lab.add_node("two")
        assert last_words(lab, run) == ["ckpt/w=first"]
        assert "stored content was damaged" in notices(lab, run)

    @pytest.mark.parametrize("side", ["node", "server"])
    def test_a_full_disk_is_named_and_leaves_the_last_good_copy(self, make_cluster, side):
        lab = make_cluster(Lab)
        host = lab.add_host("one")
        if side == "server":
            disk = lab.head.mount_small_disk(lab.data / "files", 100 * MB)
        else:
            disk = host.mount_small_disk(host.data, 400 * MB)
        lab.start()
        host.join()
        grow = "head -c 30000000 /dev/urandom >new; mv new ckpt/w; sleep 1000"
        run = submit(lab, "mkdir ckpt; echo 1 >ckpt/w", waits_for(lab, "go"), grow, checkpoint=OFTEN)
        until_saved(lab, run, {"ckpt/w": 2})
        with (disk / "filler").open("wb") as filler:
            os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(disk).free - 40 * MB)
        lab.touch("go")
        assert f"the {side}'s disk is full" in until_problem(lab, run)
        assert saved(lab, run) == {"ckpt/w": 2}
        (disk / "filler").unlink()
        until_saved(lab, run, {"ckpt/w": 30_000_000})
        assert lab.until(run, "running")["jobs"][0]["save_problem"] is None
