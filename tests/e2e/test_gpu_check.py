"""The folder of `./dev gpu-check`, run with stand-ins for the driver, nvidia-smi and the CUDA job."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import REPOSITORY

pytestmark = pytest.mark.as_released
STAND_INS = REPOSITORY / "tests/stand_ins"


class Check:
    """A machine with two GPUs, and a packed folder at a path with a space in it."""

    def __init__(self, machine, build: Path):
        self.machine = machine
        self.pack, self.scratch = machine.root / "gpu check", machine.root / "tmp"
        self.scratch.mkdir()
        subprocess.run(["bash", REPOSITORY / "tests/gpu/pack.sh", build, self.pack], check=True)
        shutil.copy(STAND_INS / "cuda_job.sh", self.pack / "bin/cuda-job")
        shutil.copy(STAND_INS / "nvidia_smi.py", machine.work / "nvidia-smi")

    def start(self, parts=("whole",), **variables) -> subprocess.Popen:
        env = self.machine.daemon_env | {"PATH": f"{self.machine.work}:/usr/bin:/bin", "TMPDIR": str(self.scratch)}
        return self.machine.spawn(
            ["bash", self.pack / "check.sh", *parts], env=env | variables, stderr=subprocess.STDOUT
        )

    def finish(self, script: subprocess.Popen, code: int) -> str:
        report = script.communicate(timeout=120)[0]
        assert script.returncode == code, report
        assert self.machine.processes() == []
        assert list(self.scratch.iterdir()) == []
        return report

    def failures(self, **variables) -> str:
        report = self.finish(self.start(**variables), 1)
        return "\n".join(line for line in report.splitlines() if line.startswith("FAILED"))


@pytest.fixture
def check(make_cluster, build) -> Check:
    return Check(make_cluster(gpus="A100:40GB,L4:22.5GB"), build)


def test_it_passes_where_inspan_and_the_driver_agree(check):
    report = check.finish(check.start(), 0)

    assert "ok      GPU 0: the device minor is '1', against '1'" in report
    assert "ok      GPU 1: memory in MB is 23040, against nvidia-smi's 23040" in report
    assert "ok      used memory in MB is 1424, against nvidia-smi's 1424" in report
    assert " passed, 0 failed" in report


def test_it_tries_shares_and_tells_when_they_do_not_hold(check):
    report = check.finish(check.start(["memory", "pytorch"], PYTHON="false"), 0)
    assert "36 passed, 0 failed, 1 skipped" in report

    (check.pack / "bin/libinspan-share.so").write_bytes((check.pack / "glibc/libdl.so.2").read_bytes())
    report = check.finish(check.start(["memory", "time"], SPLIT_SECONDS="0.2"), 1)
    assert "FAILED  taking graph memory by runtime" in report and report.count("of the work") == 3


def test_it_names_each_figure_that_nvidia_smi_contradicts(check):
    answers = {"uuid": "GPU-other", "index": 7, "name": "NVIDIA H100", "minor": 9, "memory.total": 40000}
    answers |= {"memory.used": 2000, "utilization.gpu": "[N/A]"}

    failures = check.failures(INSPAN_TEST_SMI_ANSWERS=json.dumps(answers))

    for figure in ("set of UUIDs", "index", "name", "device minor", "0: memory in MB", "used memory", "utilisation"):
        assert figure in failures


@pytest.mark.parametrize(
    "fault, claims",
    [
        ("sees-all", ["a job with 0 GPUs", "a job with 1 GPUs"]),
        ("stays-idle", ["a busy GPU's", "covers the 1024MB", "peak of 0MB"]),
        ("wrong-result", ["ends with 0", "the CPU confirms"]),
        ("no-start", ["its kernel runs"]),
    ],
)
def test_it_fails_when_the_job_goes_wrong(check, fault, claims):
    failures = check.failures(INSPAN_TEST_CUDA_FAULT=fault)

    assert [claim for claim in claims if claim not in failures] == []


def test_it_fails_on_a_machine_without_a_gpu(check):
    assert "lists no GPU" in check.finish(check.start(INSPAN_TEST_GPUS=""), 1)


def test_the_programs_run_on_the_packed_glibc_where_the_machine_has_an_older_one(check):
    (check.pack / "glibc/oldest").write_text("2.999\n")
    script = check.start()
    until_the_job_is_busy(script)

    (agent,) = check.machine.processes("inspan-agent")
    libraries = {Path(mapping.path).resolve() for mapping in agent.memory_maps() if "libc.so" in mapping.path}

    assert libraries == {check.pack / "glibc/libc.so.6"}
    check.finish(script, 0)


def test_an_interrupt_leaves_nothing_behind(check):
    script = check.start()
    until_the_job_is_busy(script)

    script.send_signal(signal.SIGINT)

    check.finish(script, 128 + signal.SIGINT)


def until_the_job_is_busy(script: subprocess.Popen) -> None:
    assert "ok      its kernel runs\n" in script.stdout
