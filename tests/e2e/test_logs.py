"""No byte of a job's output is lost or repeated, and past the quota the gap is marked."""

import re
from pathlib import Path

import pytest

from cluster import until_exists
from jobs import numbered_lines, python
from machine import MB, eventually

DEAF_COUNTER = """
import itertools, os, signal, time
signal.signal(signal.SIGINT, lambda *_: os.write(2, b"ignored\\n"))
copy = os.open("copy", os.O_WRONLY | os.O_CREAT)
for number in itertools.count(1):
    os.write(copy, b"%d\\n" % number)
    os.write(1, b"%d\\n" % number)
    time.sleep(0.001)
"""


def test_the_log_of_a_job_that_ignores_the_signal_includes_its_grace_period(cluster):
    run = cluster.submit("exec " + python(DEAF_COUNTER), stop_duration="off")
    cluster.read_when_written("copy")
    cluster.cli("stop", run, "-y", "-d")
    eventually(lambda: re.search(r"ignored\n(\d+\n){50}", cluster.log(run)), "output after the signal")
    cluster.cli("stop", run, "-y", "--abort")
    log, copy = cluster.log(run).replace("ignored\n", "", 1), (cluster.work / "copy").read_text()
    # The kill can fall between a line's two writes.
    assert log in (copy, numbered_lines(copy.count("\n") - 1))


def test_a_job_that_ignores_the_signal_is_killed_after_its_stop_duration(cluster):
    run = cluster.submit("trap '' INT", "seq 1000", "echo >ready", "sleep 1000", stop_duration="300ms")
    cluster.read_when_written("ready")
    assert cluster.json("stop", run, "-y")[0]["exit_code"] == 137
    assert cluster.log(run) == numbered_lines(1000)


@pytest.mark.cluster(config="logs: {quota: 8MB}")
@pytest.mark.as_released
def test_a_flood_of_output_holds_up_no_other_job_and_fills_no_memory(cluster):
    flood = cluster.submit("yes")
    stored = cluster.data / "logs"
    eventually(lambda: any(stored.glob("1-*/*")), "the flood to arrive")
    for _ in range(5):
        assert cluster.cli("run", "--", "echo", "prompt").stdout == "prompt\n"
        assert cluster.json("stop", "-y", "--abort", cluster.submit("sleep 1000"))[0]["status"] == "terminated"
    # A segment is named for its position in the log.
    eventually(lambda: any(int(path.name) > 400 * MB for path in stored.glob("1-*/*")), "400MB of output")
    for daemon in (*cluster.processes("inspan-server"), *cluster.processes("inspan-agent")):
        peak = re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{daemon.pid}/status").read_text())
        assert int(peak[1]) * 1024 < 100 * MB, daemon.name()
    assert cluster.json("stop", "-y", flood)[0]["status"] == "terminated"
    assert sum(path.stat().st_size for path in stored.glob("1-*/*")) < 11 * MB


@pytest.mark.cluster(config="logs: {quota: 1MB}")
def test_past_the_quota_the_start_and_end_are_kept_and_the_gap_is_marked(cluster):
    run = cluster.submit("seq 1000000")
    cluster.until(run, "done")
    whole = numbered_lines(1000000)
    marker = r"\n\[inspan: (\d+) bytes of output are missing here: the log is past its quota\]\n"
    start, missing, end = re.split(marker, cluster.log(run))
    assert whole.startswith(start) and whole.endswith(end)
    assert len(start) + int(missing) + len(end) == len(whole)
    assert MB // 3 < len(start) < MB and MB // 3 < len(end) < MB


def test_the_api_pages_through_a_log(cluster):
    run = cluster.submit("seq 500000")
    cluster.until(run, "done")
    pages = [cluster.api("GET", f"runs/{run}/logs")]
    while pages[-1].headers["inspan-complete"] == "false":
        pages.append(cluster.api("GET", f"runs/{run}/logs?cursor={pages[-1].headers['inspan-cursor']}"))
    assert len(pages) > 1 and b"".join(page.body for page in pages).decode() == numbered_lines(500000)


def test_output_of_a_helper_that_outlives_the_first_process_is_kept(cluster):
    run = cluster.submit("(echo helper; echo >written; sleep 1000) &", until_exists("written"))
    cluster.until(run, "done")
    assert cluster.log(run) == "helper\n"


def test_a_log_that_the_server_has_lost_is_said_to_be_missing(cluster):
    cluster.cli("run", "-n", "job", "--", "echo", "hello")
    for segment in cluster.data.glob("logs/*/*"):
        segment.unlink()
    assert cluster.log("job") == "[inspan: 6 bytes of output are missing here: the server no longer has them]\n"
