"""Tail, since, timestamps, search and all jobs together, and the API's ranges and lines."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from cluster import until_exists
from jobs import numbered_lines, python
from machine import DEADLINE, MB, eventually

TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.heavy)])
def on_each_store(request, make_cluster):
    """A cluster that keeps 4MB of a log."""
    cluster = make_cluster(config="logs: {quota: 4MB}")
    if request.param == "postgres":
        cluster.daemon_env["INSPAN_DATABASE"] = request.getfixturevalue("postgres").new_database()
    return cluster.start()


def finished(cluster, *commands: str, **fields) -> str:
    run = cluster.submit(*commands, **fields)
    cluster.until(run, "done")
    return run


def logs(cluster, run: str, *flags: str) -> str:
    return cluster.cli("logs", run, *flags).stdout


def records(cluster, run: str, *flags: str) -> list[dict]:
    return [json.loads(line) for line in logs(cluster, run, "--json", *flags).splitlines()]


def query(cluster, run: str, **fields) -> list[dict]:
    lines, page = [], {"cursor": None, "complete": False}
    while not page["complete"]:
        page = cluster.call("POST", f"runs/{run}/logs/lines", fields | {"cursor": page["cursor"]})
        lines += page["lines"]
    return lines


def test_tail_grep_since_and_timestamps_combine(on_each_store):
    cluster = on_each_store
    run = cluster.submit("seq 300000", until_exists("go"), "echo Late 777", "printf 'no ending'")
    eventually(lambda: logs(cluster, run, "--tail", "2") == "299999\n300000\n", "the early output")
    cluster.touch("go")
    cluster.until(run, "done")
    whole = cluster.log(run).splitlines(keepends=True)
    matches = [line for line in whole if "777" in line]
    assert logs(cluster, run, "--tail", "0") == ""
    assert logs(cluster, run, "--tail", "100000") == "".join(whole[-100000:])
    assert logs(cluster, run, "--tail", "1000000") == logs(cluster, run, "--since", "1h") == "".join(whole)
    assert logs(cluster, run, "--grep", "777") == "".join(matches)
    assert logs(cluster, run, "--grep", "777", "--tail", "500") == "".join(matches[-500:])
    assert logs(cluster, run, "--grep", "7.7") == logs(cluster, run, "--grep", "lATE") == ""
    assert logs(cluster, run, "--grep", "lATE", "-i") == "Late 777\n"

    (late,) = records(cluster, run, "--grep", "Late")
    assert logs(cluster, run, "--since", late["time"]) == "Late 777\nno ending"
    assert logs(cluster, run, "--since", late["time"], "--grep", "777", "--tail", "9", "-t", "--job", "all", "-f") == (
        f"{late['time']} [0] Late 777\n"
    )


def test_a_log_whose_middle_was_dropped_says_so_in_every_view(on_each_store):
    cluster = on_each_store
    run, whole = finished(cluster, "seq 2000000"), numbered_lines(2000000).encode()
    extent = cluster.call("GET", f"runs/{run}/logs/extent")
    (gap,) = extent["gaps"]
    assert extent == {"size": len(whole), "complete": True, "gaps": [gap], "gap_reason": "the log is past its quota"}

    def read(offset: int, length: int) -> tuple[int, bytes]:
        answer = cluster.api("GET", f"runs/{run}/logs/range?offset={offset}&length={length}")
        assert answer.headers["inspan-size"] == str(len(whole))
        start = int(answer.headers["inspan-offset"])
        assert (answer.headers["inspan-complete"] == "true") == (start + len(answer.body) == len(whole))
        return start, answer.body

    resumes = gap["offset"] + gap["length"]
    for offset in (0, 700_001, resumes, len(whole) - MB - 5, len(whole) - 5, len(whole)):
        assert read(offset, MB) == (offset, whole[offset : offset + MB])
    assert read(gap["offset"] - 5, 100) == (gap["offset"] - 5, whole[gap["offset"] - 5 : gap["offset"]])
    assert read(gap["offset"] + 1, 100) == (resumes, whole[resumes : resumes + 100])

    note = f"[inspan: {gap['length']} bytes of output are missing here: the log is past its quota]\n"
    found = cluster.cli("logs", run, "--grep", "1000000")
    assert (found.stdout, found.stderr) == ("", note)
    assert [each["stream"] for each in records(cluster, run, "--grep", "2000000")] == ["inspan", "stdout"]
    # The whole log has a line feed before the note even where the gap follows one.
    assert logs(cluster, run, "--since", "1h") == cluster.log(run).replace("\n\n", "\n")
    for line in query(cluster, run, grep="99999", offset=resumes):
        assert whole[line["offset"] :].startswith(line["text"].encode()) and whole[line["match"] :].startswith(b"99999")


def test_json_records_are_whole_lines_of_one_stream(cluster):
    run = cluster.submit("printf 'half a \\342\\202'", "echo warning >&2", until_exists("go"), "printf '\\254\\nend'")
    follow = cluster.spawn(["inspan", "logs", run, "-f", "--json"])
    assert json.loads(follow.stdout.readline())["text"] == "warning\n"
    cluster.touch("go")
    rest = [json.loads(line) for line in follow.stdout]
    assert [(each["job"], each["attempt"], each["stream"], each["text"]) for each in rest] == [
        (0, 1, "stdout", "half a €\n"),
        (0, 1, "stdout", "end"),
    ]
    assert follow.wait(DEADLINE) == 0


def test_following_a_tail_or_a_search_goes_on_through_retries(cluster):
    steps = ["echo old", "echo try $INSPAN_ATTEMPT", "printf 'ready? '", until_exists("go"), "echo yes"]
    run = cluster.submit(*steps, "[ $INSPAN_ATTEMPT = 2 ]", retry=True)
    search = cluster.spawn(["inspan", "logs", run, "-f", "--grep", "y"])
    eventually(lambda: cluster.log(run).endswith("ready? "), "the prompt")
    tail = cluster.spawn(["inspan", "logs", run, "-f", "--tail", "2"])
    assert tail.stdout.read(13) == "try 1\nready? "
    cluster.touch("go")
    assert tail.stdout.read() == "yes\nold\ntry 2\nready? yes\n"
    assert search.stdout.read() == "try 1\nready? yes\ntry 2\nready? yes\n"


def test_a_range_waits_for_output(cluster):
    run = cluster.submit("echo one", until_exists("go"), "echo two", until_exists("end"))
    eventually(lambda: cluster.log(run), "the first line")

    def next_bytes() -> bytes:
        version = cluster.show(run)["version"]
        return cluster.api("GET", f"runs/{run}/logs/range?offset=4&after_version={version}").body

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(eventually, next_bytes)
        cluster.touch("go")
        assert waiting.result() == b"two\n"
    cluster.touch("end")


def test_binary_output_progress_bars_and_a_line_without_end(cluster):
    binary = finished(cluster, "printf 'a\\000\\377 hit\\nmiss\\n'")
    assert cluster.cli("logs", binary, "--grep", "hit", text=False).stdout == b"a\0\xff hit\n"
    assert records(cluster, binary)[0]["text"] == "a\0\ufffd hit\n"

    bar = finished(cluster, "echo before", "echo above", "printf '\\rstep %d' $(seq 3000)", "echo")
    assert cluster.cli("logs", bar, "--tail", "2", text=False).stdout.startswith(b"above\n\rstep 1\rstep 2\r")
    assert cluster.cli("logs", bar, "--grep", "step 300", text=False).stdout == b"step 300\nstep 3000\n"
    assert re.search(f"step 2999\r\x1b\\[K{TIME} step 3000\n$", cluster.on_terminal("logs", bar, "-t"))

    endless = finished(cluster, python("print('x' * 20_000_000 + 'needle' + 'x' * 20_000_000, end='')"))
    (line,) = query(cluster, endless, grep="needle")
    assert line["match"] == 20_000_000 and len(line["text"]) < 200_000
    assert 0 < len(logs(cluster, endless, "--tail", "1")) < 400_000


def test_the_first_error_is_found_past_measurements(cluster):
    run = finished(cluster, "seq -f 'test error: %g' 100000", python("1 / 0") + " 2>&1 || true", "seq 1000")
    first, last = query(cluster, run, errors=True)
    assert (first["text"], first["offset"]) == ("Traceback (most recent call last):\n", cluster.log(run).index("Trace"))
    assert last["text"].startswith("ZeroDivisionError")


def test_a_search_cannot_find_a_masked_secret(cluster):
    cluster.cli("secret", "set", "KEY", input="hunter2-hunter3-hunter4")
    run = finished(cluster, 'echo "key $KEY"', env={"KEY": "${{ secrets.KEY }}"})
    assert logs(cluster, run, "--grep", "hunter") == ""
    assert logs(cluster, run, "--grep", "***") == "key ***\n"


def test_a_lost_or_unstarted_log_is_explained(cluster):
    run = finished(cluster, "echo hello")
    for segment in cluster.data.glob("logs/*/*"):
        segment.unlink()
    assert logs(cluster, run, "--tail", "1") == cluster.log(run) != ""
    assert cluster.call("GET", f"runs/{run}/logs/extent")["gaps"] == [{"offset": 0, "length": 6}]
    waiting = cluster.submit("true", resources={"gpu": 1}, retry={"on_events": ["no-capacity"]})
    assert "has not started" in cluster.cli("logs", waiting, "--job", "all", "--grep", "x").stderr
    assert query(cluster, waiting, tail=1) == []


def test_bad_queries_are_refused_with_the_reason(cluster):
    run = finished(cluster, "seq 100000")
    for flags, reason in [
        ("--grep ''", "from 1 to 1024 bytes"),
        ("--grep " + "x" * 1025, "from 1 to 1024 bytes"),
        ("--grep 'a\nb'", "one line"),
        ("--tail -1", "whole number"),
        ("--tail 1000001", "from 0 to 1000000"),
        ("--since soon", "--since"),
        ("--job every", "nor `all`"),
        ("-i", "needs --grep"),
    ]:
        assert reason in cluster.cli("logs", run, *shlex.split(flags), code=2).stderr, flags
    for body in [
        {"cursor": "1.2"},
        {"limit": 0},
        {"offset": -1},
        {"offset": 1, "tail": 1},
        {"errors": True, "grep": "x"},
    ]:
        assert cluster.api("POST", f"runs/{run}/logs/lines", body).status == 400, body
    for body in [{"job": 1}, {"job": -1}, {"attempt": 2}, {"all_jobs": True, "attempt": 0}]:
        assert cluster.api("POST", f"runs/{run}/logs/lines", body).status == 404, body
    for parameters in ["offset=-1", "length=0", f"length={MB + 1}"]:
        assert cluster.api("GET", f"runs/{run}/logs/range?{parameters}").status == 400, parameters
    # A cursor that no answer gave may point into a frame, or past the end.
    for cursor in ["2.7.0.0.0.0.0.", f"2.{2**56}.0.0.0.0.0.", f"1.0.0.0.0.5.{2**56}.", f"2.0.{2**56}.0.0.0.0."]:
        assert cluster.api("POST", f"runs/{run}/logs/lines", {"cursor": cursor}).status == 200, cursor


@pytest.mark.root
def test_all_jobs_are_merged_by_time_with_a_prefix(lab):
    for name in ("one", "two"):
        lab.add_node(name)
    turn = f"{until_exists('$INSPAN_NODE_RANK-$step')}; echo step $step of $INSPAN_NODE_RANK"
    run = lab.submit(f"for step in a b; do {turn}; done", until_exists("end"), nodes=2)
    follow = lab.spawn(["inspan", "logs", run, "--job", "all", "-f"])
    expected = []
    for job, step in ("1a", "0a", "0b", "1b"):
        lab.touch(f"{job}-{step}")
        expected.append(f"[{job}] step {step} of {job}\n")
        assert follow.stdout.readline() == expected[-1]
    lab.touch("end")
    assert (follow.stdout.read(), follow.wait(DEADLINE)) == ("", 0)
    assert logs(lab, run, "--job", "all") == "".join(expected)
    assert logs(lab, run, "--job", "all", "--tail", "1") == "".join(expected[2:])
    assert [each["job"] for each in records(lab, run, "--job", "all", "--grep", "step a")] == [1, 0]
    assert [each["job"] for each in records(lab, run, "--job", "1")] == [1, 1]
