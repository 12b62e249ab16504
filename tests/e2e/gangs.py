"""What the tests of a gang's fence and of its healing share."""

from leases import beats
from machine import eventually

# One job fills such a node.
ONE_CORE = ("--cpus", "1", "--memory", "1GB")
RETRY = {"on_events": ["interruption", "error"]}

# Each job notes its process and writes its attempt's number to the gang's one file, until the test ends it.
RANK = """me=$INSPAN_ATTEMPT.$INSPAN_NODE_RANK; echo $$ > pid$me
    until [ -e go ] || [ -e finish$me ]; do
        [ ! -e crash$me ] || exit 1
        echo $INSPAN_ATTEMPT >> beats; echo >> beats$me; sleep 0.1
    done"""


def add_nodes(lab, count: int, *flags, **options) -> dict:
    return {f"n{number}": lab.add_node(f"n{number}", *ONE_CORE, *flags, **options) for number in range(count)}


def until_attempt(lab, run: str, attempt: int) -> list[str]:
    """Returns the node of each job, once every job of that attempt is running."""

    def running():
        shown = lab.show(run)
        assert shown["status"] not in ("done", "failed", "terminated"), shown["reason"]
        assert all(job["attempts"] <= attempt for job in shown["jobs"]), shown
        return shown["status"] == "running" and shown["jobs"][0]["attempts"] == attempt and shown["jobs"]

    jobs = eventually(running, f"attempt {attempt} of {run} to run", every=0.1)
    for rank in range(len(jobs)):
        until_job_beats(lab, attempt, rank)
    return [job["node"] for job in jobs]


def start_gang(lab, nodes, **fields) -> tuple[str, list[str]]:
    run = lab.submit(RANK, **{"nodes": nodes, "retry": RETRY} | fields)
    return run, until_attempt(lab, run, 1)


def pid_of(lab, attempt: int, rank: int) -> int:
    return int(lab.read_when_written(f"pid{attempt}.{rank}"))


def beats_of(lab, attempt: int, rank: int) -> int:
    path = lab.work / f"beats{attempt}.{rank}"
    return path.stat().st_size if path.exists() else 0


def until_job_beats(lab, attempt: int, rank: int, seconds: float = 0.1) -> None:
    """Waits until the job has run for at least that much longer."""
    wanted = beats_of(lab, attempt, rank) + round(seconds * 10)
    eventually(lambda: beats_of(lab, attempt, rank) >= wanted, f"job {rank} of attempt {attempt} to go on", every=0.1)


def finish(lab, run: str, attempts: int) -> list[str]:
    """Lets the run end, checks that its attempts took turns, and returns its jobs' notices."""
    lab.touch("go")
    jobs = lab.until(run, "done")["jobs"]
    assert {job["attempts"] for job in jobs} == {attempts}
    written = beats(lab)
    assert written == sorted(written) and set(written) == set(range(1, attempts + 1))
    return [notice for job in jobs for notice in job["notices"]]
