"""Half of a file, or half of a save, never takes the place of the last whole checkpoint."""

import os
import signal
import sys

import pytest

from containers import notices
from jobs import python
from lab import Lab
from saving import (
    OFTEN,
    SHOW_FILES,
    host_of,
    last_words,
    saved,
    submit,
    twice,
    until_checked_again,
    until_problem,
    until_saved,
    waits_for,
)

ANY_END = {"on_events": ["timeout", "error", "interruption"]}

# Runs a program on which PIDFD_GET_INFO fails, as it does before Linux 6.13. The filter tests only an argument.
ON_OLDER_KERNEL = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 24), (0x15, 0, 1, 0xC040FF0B), (0x06, 0, 0, 0x50000 | 25), (0x06, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execvp(sys.argv[1], sys.argv[1:])
"""


def thrice(cluster, first: str, second: str, third: str = SHOW_FILES, **fields) -> str:
    script = f"case $INSPAN_ATTEMPT in 1) mkdir ckpt; {first}; exit 75;; 2) {second};; *) {third};; esac"
    return submit(cluster, script, **({"checkpoint": OFTEN, "retry": ANY_END} | fields))


def test_a_file_that_is_still_open_is_not_saved_and_keeps_no_other_from_being_saved(cluster):
    write = "mkdir ckpt; exec 3>ckpt/new 4>>ckpt/log; echo half >&3; echo line >&4; echo whole >ckpt/done"
    run = submit(cluster, write, waits_for(cluster, "go"), "echo rest >&3; exec 3>&-; sleep 1000", checkpoint=OFTEN)
    until_saved(cluster, run, {"ckpt/done": 6})
    until_checked_again(cluster, run)
    assert saved(cluster, run) == {"ckpt/done": 6}
    cluster.touch("go")
    until_saved(cluster, run, {"ckpt/done": 6, "ckpt/new": 10})


@pytest.mark.parametrize("death", ["crash", "kill after the grace period"])
def test_a_save_that_was_cut_short_leaves_the_last_whole_checkpoint(cluster, death):
    good = "mkdir ckpt; echo 1 >ckpt/model; echo 1 >ckpt/optimizer"
    torn = "echo 2 >ckpt/model; exec 3>ckpt/optimizer; sleep 2; printf 2 >&3"
    end = "kill -9 $$" if death == "crash" else f"trap '' INT; echo >{cluster.work}/torn; sleep 1000"
    script = f"case $INSPAN_ATTEMPT in 1) {good}; exit 75;; 2) {torn}; {end};; *) {SHOW_FILES};; esac"
    fields = {"checkpoint": "ckpt", "retry": {"on_events": ["timeout", "error"]}, "stop_duration": "1s"}
    run = submit(cluster, script, preemptible=True, **fields)
    if death != "crash":
        cluster.read_when_written("torn")
        cluster.submit("true", priority=50, resources={"cpu": 8})
    assert last_words(cluster, run) == ["ckpt/model=1", "ckpt/optimizer=1"]
    said = notices(cluster, run)
    assert "the files that attempt 1 saved at its end" in said and "may have been half written" in said


def overwrite_until_killed(cluster) -> str:
    """A script lives on after its trainer, which has a log open too. The test kills the trainer."""
    trainer = python(
        "import os, time\n"
        "log = open('ckpt/metrics.csv', 'w', 1); log.write('row\\n'); time.sleep(1.5)\n"
        "model = open('ckpt/model', 'wb', 0); model.write(b'half'); time.sleep(2)\n"
        f"open('{cluster.work}/pid', 'w').write(f'{{os.getpid()}}\\n'); time.sleep(1000)"
    )
    return f"{trainer} || {{ code=$?; sleep 2; exit $code; }}"


def test_a_file_is_torn_when_its_writer_dies_even_if_the_job_goes_on_for_a_while(cluster):
    script = (
        f"case $INSPAN_ATTEMPT in 1) mkdir ckpt; echo 1 >ckpt/model; exit 75;; 2) {overwrite_until_killed(cluster)};;"
    )
    fields = {"checkpoint": OFTEN, "retry": {"on_events": ["timeout", "error"]}}
    run = submit(cluster, f"{script} *) cat ckpt/model;; esac", **fields)
    os.kill(int(cluster.read_when_written("pid")), signal.SIGKILL)
    assert last_words(cluster, run) == ["1"]


def test_a_crash_keeps_the_log_that_was_open(cluster):
    first = f"mkdir ckpt; {overwrite_until_killed(cluster)}"
    run = twice(cluster, first, retry={"on_events": ["error"]})
    os.kill(int(cluster.read_when_written("pid")), signal.SIGKILL)
    assert last_words(cluster, run) == ["ckpt/metrics.csv=row"]


@pytest.mark.parametrize("is_saved", [True, False])
def test_half_of_a_save_in_the_users_own_folder_is_set_aside_for_the_next_attempt(cluster, is_saved):
    good = "echo 1 | tee ckpt/model >ckpt/optimizer" if is_saved else "true"
    tear = "echo 2 >ckpt/model; exec 3>ckpt/optimizer; sleep 2; printf ha >&3; kill -9 $$"
    script = f"case $INSPAN_ATTEMPT in 1) mkdir ckpt; {good}; exit 75;; 2) {tear};; *) {SHOW_FILES};; esac"
    run = cluster.submit(script, checkpoint={"path": "ckpt", "every": "24h"}, retry=ANY_END)
    assert last_words(cluster, run) == (["ckpt/model=1", "ckpt/optimizer=1"] if is_saved else ["ckpt/model=2"])
    assert (cluster.work / "ckpt.torn/before-attempt-3/ckpt/optimizer").read_text() == "ha"
    assert "an earlier attempt had not finished saving" in notices(cluster, run)
    assert not list(cluster.work.glob(".ckpt*"))


def test_half_of_a_numbered_folder_is_set_aside_but_nothing_that_was_there_before_the_run(cluster):
    (cluster.work / "ckpt").mkdir()
    (cluster.work / "ckpt/old.pt").write_bytes(b"PK\3\4")
    os.utime(cluster.work / "ckpt/old.pt", (1e9, 1e9))
    save = "mkdir ckpt/step-1; touch ckpt/step-1/model ckpt/step-1/state; mkdir ckpt/step-2; touch ckpt/step-2/model"
    script = f"case $INSPAN_ATTEMPT in 1) sleep 0.1; {save}; exit 1;; *) ls ckpt;; esac"
    assert last_words(cluster, cluster.submit(script, checkpoint="ckpt", retry=ANY_END)) == ["old.pt", "step-1"]


def test_another_runs_unfinished_work_in_the_same_folder_stays_where_it_is(cluster):
    ends = "mkdir -p ckpt/1 ckpt/2; touch ckpt/1/last ckpt/1/best ckpt/2/last; exit 1"
    script = f"case $INSPAN_ATTEMPT in 1) {waits_for(cluster, 'ckpt/other.pt')}; {ends};; *) ls ckpt;; esac"
    run = cluster.submit(script, checkpoint="ckpt", retry=ANY_END)
    cluster.submit("mkdir -p ckpt; exec >ckpt/other.pt; while printf 'PK\\3\\4'; do sleep 0.5; done")
    assert last_words(cluster, run) == ["1", "2", "other.pt"]


@pytest.mark.parametrize("folder", ["inspan's", "the user's"])
def test_records_come_back_without_the_half_line_that_a_kill_left(cluster, folder):
    write = "mkdir ckpt; exec 3>>ckpt/results.jsonl; printf 'first\\nsec' >&3; sleep 2; kill -9 $$"
    script = f"case $INSPAN_ATTEMPT in 1) {write};; *) {SHOW_FILES};; esac"
    fields = {"checkpoint": "ckpt", "retry": ANY_END}
    run = submit(cluster, script, **fields) if folder == "inspan's" else cluster.submit(script, **fields)
    assert last_words(cluster, run) == ["ckpt/results.jsonl=first"]


def test_a_file_that_was_open_for_appending_is_torn_too_unless_it_is_a_log(cluster):
    run = thrice(cluster, "echo 1 >ckpt/w", "exec 3>>ckpt/w; printf ha >&3; sleep 2; kill -9 $$")
    assert last_words(cluster, run) == ["ckpt/w=1"]


@pytest.mark.parametrize(
    "opening", ["ln ckpt/w link; exec 3>link", "rm ckpt/w; echo >ckpt/settings; exec 3>ckpt/other"], ids=["link", "new"]
)
def test_a_save_that_stalls_under_another_name_leaves_the_last_whole_one(cluster, opening):
    run = thrice(cluster, "echo whole >ckpt/w", f"{opening}; printf ha >&3; sleep 4; kill -9 $$")
    assert last_words(cluster, run) == ["ckpt/w=whole"]


def test_a_finished_file_of_another_fold_is_not_taken_for_the_other_half_of_a_save(cluster):
    first = "echo 1 >ckpt/fold0; sleep 1; echo 1 >ckpt/fold1"
    run = thrice(cluster, first, "echo 2 >ckpt/fold1; sleep 0.5; kill -9 $$", checkpoint="ckpt")
    assert last_words(cluster, run) == ["ckpt/fold0=1", "ckpt/fold1=2"]


def test_a_smaller_folder_that_was_renamed_into_place_is_whole(cluster):
    second = "mkdir new; echo 2 >new/w; sleep 0.1; mv new ckpt/step-2; exit 1"
    run = thrice(
        cluster, "mkdir ckpt/step-1; touch ckpt/step-1/w ckpt/step-1/best", second, "cat ckpt/step-2/w || true"
    )
    assert last_words(cluster, run) == ["2"]


def test_a_snapshot_that_is_given_up_is_not_taken_for_a_part_of_the_job(cluster):
    # The job ends while a packer is at work, or soon after it if the machine is too busy to notice.
    packed = f"$(ls {cluster.agent_data}/attempts/*/snapshots/*/chunks 2>/dev/null | wc -l)"
    wait = f"for try in $(seq 200); do [ {packed} -lt 600 ] || break; sleep 0.05; done"
    run = submit(cluster, "mkdir ckpt; head -c 200000000 /dev/urandom >ckpt/w", wait, checkpoint=OFTEN)
    cluster.until(run, "done")
    assert "killed" not in notices(cluster, run)


def test_a_kill_that_a_script_hides_gets_a_notice(cluster):
    trainer = python("import os, time; file = open('w', 'w'); time.sleep(2); os.kill(os.getpid(), 9)")
    run = submit(cluster, f"{trainer} || true", checkpoint="ckpt")
    cluster.until(run, "done")
    assert "was killed by signal 9 (Killed), though the job exited with code 0" in notices(cluster, run)


@pytest.mark.root
def test_a_folder_into_which_only_one_job_of_a_gang_had_saved_is_not_put_back(lab):
    for name in ("one", "two"):
        lab.add_node(name)
    save = "mkdir -p ckpt/step-$step; echo >ckpt/step-$step/shard$INSPAN_NODE_RANK"
    ahead = f"step=2; {save}; echo >{lab.work}/ahead; sleep 1000"
    first = f"step=1; {save}; [ $INSPAN_NODE_RANK = 0 ] || {{ {ahead}; }}; {waits_for(lab, 'ahead')}; sleep 1; exit 1"
    run = twice(lab, first, "ls ckpt", nodes=2, checkpoint={"path": "ckpt", "every": "24h"}, retry=ANY_END)
    assert [last_words(lab, run, job) for job in (0, 1)] == [["step-1"], ["step-1"]]


@pytest.mark.parametrize("kernel", ["this", pytest.param("older", marks=pytest.mark.root)])
def test_a_script_cannot_hide_that_its_trainer_was_killed_in_mid_save(make_cluster, kernel):
    cluster = make_cluster()
    if kernel == "older":
        cluster.daemon_prefix = [sys.executable, "-c", ON_OLDER_KERNEL, *cluster.daemon_prefix]
    cluster.start()
    trainer = python(
        "import os, time\n"
        "open('ckpt/step', 'w').write('2')\n"
        "model = open('ckpt/model', 'wb', 0)\n"
        "for count in range(600):\n"
        "    model.write(bytes(1_100_000)); time.sleep(0.1)\n"
        f"    if count == 20: open('{cluster.work}/pid', 'w').write(f'{{os.getpid()}}\\n')"
    )
    hide = f"{trainer} || true; {waits_for(cluster, 'go')}; exit 75"
    run = thrice(cluster, "echo 1 | tee ckpt/step >ckpt/model", hide, checkpoint={"path": "ckpt", "every": "4s"})
    os.kill(int(cluster.read_when_written("pid")), signal.SIGKILL)
    assert "'ckpt/model' is only half written" in until_problem(cluster, run)
    cluster.touch("go")
    assert last_words(cluster, run) == ["ckpt/model=1", "ckpt/step=1"]


def test_a_file_whose_writer_exits_without_closing_it_is_whole(cluster):
    writer = python("import os, time; os.write(os.open('ckpt/w', os.O_WRONLY), b'2'); time.sleep(0.5); os._exit(0)")
    run = thrice(cluster, "echo 1 >ckpt/w", f"{writer}; sleep 0.5; kill -9 $$", checkpoint="ckpt")
    assert last_words(cluster, run) == ["ckpt/w=2"]


def test_a_long_save_that_is_killed_is_not_mixed_with_the_one_before(cluster):
    write = python(
        "import os, time\n"
        "optimizer = open('ckpt/optimizer', 'wb', 0)\n"
        "for _ in range(30): optimizer.write(bytes(1_100_000)); time.sleep(0.1)\n"
        "os.kill(os.getpid(), 9)"
    )
    run = thrice(cluster, "echo 1 | tee ckpt/model >ckpt/optimizer", f"echo 2 >ckpt/model; exec {write}")
    assert last_words(cluster, run) == ["ckpt/model=1", "ckpt/optimizer=1"]


def test_a_zip_file_without_its_end_is_never_saved(cluster):
    save = python("import zipfile; z = zipfile.ZipFile('ckpt/model.pt', 'w'); z.writestr('w', 'x' * 99); z.close()")
    run = thrice(
        cluster, save, "truncate -s 120 ckpt/model.pt; exit 75", f"{sys.executable} -m zipfile -t ckpt/model.pt"
    )
    assert last_words(cluster, run) == ["Done", "testing"]


def test_a_kill_between_two_files_that_are_overwritten_brings_back_the_earlier_pair(cluster):
    first = "echo 1 >ckpt/model; sleep 5; echo 1 >ckpt/optimizer"
    run = thrice(cluster, first, "echo 2 >ckpt/model; sleep 0.3; kill -9 $$", checkpoint="ckpt")
    assert last_words(cluster, run) == ["ckpt/model=1", "ckpt/optimizer=1"]
    assert "before it had written 'ckpt/optimizer'" in notices(cluster, run)


def test_a_first_save_that_was_cut_short_is_dropped_once_the_job_has_failed_to_load_it(cluster):
    half = "mkdir -p ckpt/step-1; echo 1 >ckpt/step-1/model; sleep 0.3; kill -9 $$"
    load = "if [ -e ckpt/step-1 ]; then echo try >>ckpt/train.log; cat ckpt/step-1/optimizer; else echo afresh; fi"
    run = twice(cluster, half, load, checkpoint="ckpt", retry=ANY_END)
    assert last_words(cluster, run) == ["afresh"]
    assert "attempt 2 failed as if the later save had been cut short" in notices(cluster, run)


def test_a_save_that_was_not_cut_short_is_kept_though_the_job_fails_to_load_it(cluster):
    run = thrice(cluster, "echo 1 >ckpt/model", "cat ckpt/misspelt")
    assert last_words(cluster, run) == ["ckpt/model=1"]


@pytest.mark.root
def test_the_whole_lines_of_an_open_log_survive_the_death_of_its_node(make_cluster):
    lab = make_cluster(Lab, config="nodes: {lost_after: 5s}").start()
    for name in ("one", "two"):
        lab.add_node(name)
    run = twice(lab, "mkdir ckpt; exec 3>>ckpt/results.jsonl; printf 'first\\nsec' >&3; sleep 1000")
    until_saved(lab, run, {"ckpt/results.jsonl": 6})
    host_of(lab, run).die()
    assert last_words(lab, run) == ["ckpt/results.jsonl=first"]
