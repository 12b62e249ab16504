"""The folder of `./dev gpu-check`, run on the stand-in driver.

Each part runs once on a sound machine and then on broken ones, and every check that passed must fail on one of those.
Figures that depend on timing are replaced by tests/stand_ins/tamper.sh, so that no verdict here does.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import REPOSITORY
from machine import eventually

pytestmark = pytest.mark.as_released
STAND_INS = REPOSITORY / "tests/stand_ins"
FILES = {"report.txt", "results.jsonl", "nvml.jsonl", "nvidia-smi.txt", "machine.txt", "server.log", "commands.log"}

# The stand-in computes nothing, and a round of its kernels takes a nanosecond.
SOUND_CUDA = [r"s/(verify) = .*/\1 = ok/", r"s/(time \w+ ([0-9]+) .*) = .*/\1 = \2/"]


def field(key: str, value) -> str:
    """A line of sed that changes a key wherever inspan's JSON has it."""
    return rf's/("{key}": )("[^"]*"|[^,]*)/\1{json.dumps(value)}/'


def rates(by_worker: dict[str, float]) -> list[str]:
    return [rf"s/^({name}: rate)\b.*/\1 = {rate}/" for name, rate in by_worker.items()]


class Check:
    """A machine with two GPUs, of which the check takes the second, and a packed folder with a space in its path."""

    def __init__(self, machine, packed: Path):
        self.machine = machine
        self.pack, self.scratch = machine.root / "gpu check", machine.root / "tmp"
        self.scratch.mkdir()
        shutil.copytree(packed, self.pack)
        shutil.copy(STAND_INS / "nvidia_smi.py", machine.work / "nvidia-smi")
        self.env = machine.daemon_env | {"PATH": f"{machine.work}:/usr/bin:/bin", "TMPDIR": str(self.scratch)}
        self.env |= {"PYTHON": "false"}
        listing = machine.spawn(["nvidia-smi", "--id=1", "--query-gpu=uuid"], env=self.env)
        self.uuid = listing.communicate()[0].strip()
        self.runs = 0

    def tamper(self, program: str, *script: str) -> None:
        path = self.pack / "bin" / program
        if not Path(f"{path}.sed").exists():
            packed = ".gz" if Path(f"{path}.gz").exists() else ""
            Path(f"{path}{packed}").rename(f"{path}.real{packed}")
            shutil.copy(STAND_INS / "tamper.sh", path)
        Path(f"{path}.sed").write_text("\n".join(script) + "\n")

    def tamper_cuda(self, *script: str) -> None:
        self.tamper("cuda-job", *SOUND_CUDA, *script)

    def script_torch(self, *script: str) -> None:
        """In place of PyTorch, something that answers each request with "ok" unless the script has another answer."""
        self.env["PYTHON"] = "scripted-torch"
        program = self.pack / "bin/scripted-torch"
        if not program.exists():
            program.write_text("#!/bin/sh\nif [ \"$1\" = -c ]; then echo cuda; else sed -u 's/$/ = ok/'; fi\n")
            program.chmod(0o755)
        self.tamper(program.name, *script)

    def start(self, *arguments: str, **variables) -> subprocess.Popen:
        self.runs += 1
        self.out = self.machine.work / f"results-{self.runs}"
        options = ["--gpu", "1", "--window", "0.1", "--budget", "3000", "--out", self.out]
        command = ["bash", self.pack / "check.sh", *options, *arguments]
        return self.machine.spawn(command, env=self.env | variables, stderr=subprocess.STDOUT)

    def finish(self, script: subprocess.Popen) -> dict[str, set[str]]:
        """The checks that had each verdict."""
        self.report = script.communicate()[0]
        print(self.report)
        self.code = script.returncode
        eventually(lambda: self.machine.processes() == [], "the check's processes to end")
        assert list(self.scratch.iterdir()) == []
        verdicts = {verdict: set() for verdict in ("passed", "FAILED", "unclear", "skipped", "measured")}
        for line in self.lines("results.jsonl"):
            verdicts[line["verdict"]].add(line["check"])
        return verdicts

    def lines(self, name: str) -> list[dict]:
        return [json.loads(line) for line in (self.out / name).read_text().splitlines()]

    def run(self, part: str, **variables) -> dict[str, set[str]]:
        return self.finish(self.start(f"{part}=600", **variables))

    def passes(self, part: str) -> set[str]:
        verdicts = self.run(part)
        assert verdicts["passed"] and not verdicts["FAILED"] | verdicts["unclear"]
        assert verdicts["skipped"] <= {"device-cgroup"} and self.code == (3 if verdicts["skipped"] else 0)
        return verdicts["passed"]

    def fails(self, part: str, **variables) -> set[str]:
        failed = self.run(part, **variables)["FAILED"]
        assert self.code == 1
        return failed


@pytest.fixture(scope="session")
def packed(build, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("gpu-check") / "pack"
    subprocess.run(["bash", REPOSITORY / "tests/gpu/pack.sh", build, folder], check=True)
    return folder


@pytest.fixture
def check(make_cluster, packed) -> Check:
    return Check(make_cluster(gpus="L4:22.5GB,H100:80GB"), packed)


def test_the_driver_part_saves_every_answer_of_nvml_and_can_fail(check):
    check.tamper_cuda()
    check.tamper("nvml-record", r's/("microseconds":)[^,]*/\1 5/g')
    passed = check.passes("driver")

    calls = check.lines("nvml.jsonl")
    declared = set(re.findall(r"EACH\((nvml\w+)", (REPOSITORY / "src/gpu/api/nvml_api.h").read_text()))
    only_with_mig = {"nvmlGpuInstanceGetInfo", "nvmlGpmMigSampleGet"}
    for moment in ("idle", "under load"):
        called = {call["function"] for call in calls if call["moment"] == moment}
        assert declared - only_with_mig - called <= ({"nvmlDeviceRegisterEvents"} if moment != "idle" else set())
    assert ["NVIDIA H100 80GB HBM3"] in [call["outputs"] for call in calls if call["function"] == "nvmlDeviceGetName"]
    assert re.search(r"context-size: it adds 30\dMB to the card's used memory, and 30\dMB", check.report)
    assert "of another process adds 0MB" in check.report
    assert (check.out / "nvidia-smi.txt").read_text().count(check.uuid) == 2

    check.tamper_cuda(r"s/(pid) = .*/\1 = 1/", r"s/(time .*) = .*/\1 = 1000000/")
    check.tamper("nvml-record", r's/("microseconds":)[^,]*/\1 2e6/g', r's/GetName"/GetOther"/g')
    assert check.fails("driver") == passed


def test_the_whole_part_can_fail(check):
    check.machine.set_gpu(check.uuid, "100 0 sm=98 watts=500")
    check.tamper_cuda()
    passed = check.passes("whole")
    assert {path.name for path in check.out.iterdir()} == FILES - {"nvml.jsonl"}

    check.tamper_cuda(r"s/(devices|getenv .*|verify) = .*/\1 = wrong/", "/^busy: start/{s/^[^ ]* //; q1}")
    check.tamper("inspan", field("peak_memory_bytes", None), field("sm_percent", 2), field("utilization_percent", 40))
    answers = {"uuid": "GPU-other", "index": 7, "name": "NVIDIA B200", "minor": 9, "memory.total": 40000}
    answers |= {"memory.used": 9000, "utilization.gpu": "[N/A]", "power.draw": 5}
    failed = check.fails("whole", INSPAN_TEST_SMI_ANSWERS=json.dumps(answers))

    check.machine.set_gpu(check.uuid, "0 0 cuda=wrong")
    check.tamper("inspan", field("whole_only", "the limit does not hold"))
    assert passed <= failed | check.fails("whole")


def test_the_memory_part_can_fail(check):
    passed = check.passes("memory")

    (check.pack / "bin/share-job").write_text(f'#!/bin/sh\nexec env -u LD_PRELOAD {check.machine.share_job} "$@"\n')
    check.tamper_cuda(r"s/(allocate 64|run .*) [=!] .*/\1 ! CUDA_ERROR_UNKNOWN/")
    check.tamper("inspan", "s/over its share/stopped/")
    assert check.fails("memory", INSPAN_TEST_SMI_ANSWERS='{"memory.total": 81920}') == passed


SOUND_SPLIT = {"alone": 100, "outside-.": 46, "share-30": 31, "share-70": 60, "strict": 28}


def test_the_time_part_can_fail(check):
    check.tamper_cuda(*rates(SOUND_SPLIT))
    check.tamper("inspan", field("utilization_percent", 33))
    passed = check.passes("time")

    # The split alone would not show that half of the GPU's time is lost.
    check.tamper_cuda(*rates(SOUND_SPLIT | {"share-30": 15, "share-70": 35}))
    assert check.fails("time") == {"total"}

    check.tamper_cuda(*rates(SOUND_SPLIT | {"share-30": 36, "share-70": 64, "strict": 100}))
    assert check.fails("time") | {"total"} == passed


def test_the_light_part_can_fail(check):
    sound = {".*light.*": 5000, "heavy-alone": 100, ".*-heavy": 78}
    check.tamper_cuda(*rates(sound))
    passed = check.passes("light")

    check.tamper_cuda(*rates(sound | {"share-light-b": 4700, "share-heavy": 72}))
    assert check.fails("light") == passed

    check.tamper_cuda(*rates(sound | {".*light.*": 4000}))
    assert check.run("light")["unclear"] == {"light-alone"} and check.code == 3


def times_in_shares(by_pair: dict[str, int]) -> list[str]:
    times = {"outside-[0-9]+": 1000} | {f"share-{pair}": each for pair, each in by_pair.items()}
    return [rf"s/^({name}: time .*) = .*/\1 = {each}/" for name, each in times.items()]


@pytest.mark.parametrize("part", ["overhead", "pytorch-overhead"])
def test_the_overhead_parts_can_fail_and_do_not_pass_on_noise(check, part):
    tamper = check.tamper_cuda if part == "overhead" else check.script_torch
    tamper(*times_in_shares({".*": 1009}))
    assert check.passes(part) == {"overhead"}

    tamper(*times_in_shares({".*": 1011}))
    assert check.fails(part) == {"overhead"}

    tamper(*times_in_shares({".*": 990, "[0-2]": 1020}))
    verdicts = check.run(part)
    assert (verdicts["unclear"], verdicts["passed"], check.code) == ({"overhead"}, set(), 3)
    assert "interval: -1.00% to +2.00%" in check.report


def test_the_confidence_interval_is_the_sign_tests():
    def interval(count: int) -> str:
        program = f"import overhead; print(*overhead.median_interval(range({count})), end='')"
        return subprocess.check_output([sys.executable, "-Bc", program], cwd=REPOSITORY / "tests/gpu/check", text=True)

    # The two-sided critical values at 1% are 0 for 8, 1 for 12, 3 for 20 and 7 for 30. There is none for 7.
    assert [interval(count) for count in (7, 8, 12, 20, 30)] == ["-inf inf", "0 7", "1 10", "3 16", "7 22"]


def test_the_training_part_can_fail(check):
    def reports(**figures) -> None:
        check.script_torch(rf"s/(example .*) = .*/\1 = {json.dumps(own | figures)}/")

    own = {"gpus": 1, "first_accuracy": 10, "last_accuracy": 99, "cpu_seconds": 1}
    own |= {"resident_megabytes": 1000, "gpu_megabytes": 500}
    figures = {"cpu_percent": 100, "span_ms": 1000, "memory_bytes": 1 << 30, "peak_utilization_percent": 20}
    check.tamper("inspan", *(field(*each) for each in figures.items()))
    reports()
    passed = check.passes("training")

    check.tamper("inspan", *(field(*each) for each in (figures | {"peak_utilization_percent": 0}).items()))
    reports(gpus=0, last_accuracy=12, cpu_seconds=2, resident_megabytes=500, gpu_megabytes=2000)
    assert check.fails("training") == passed


def test_the_pytorch_part_can_fail(check):
    check.script_torch(*rates(SOUND_SPLIT), r"s/(fill .*) = ok/\1 = held/")
    check.tamper("inspan", field("tensor_percent", 80), field("memory_bandwidth_percent", 80))
    passed = check.passes("pytorch")

    check.script_torch(*rates(SOUND_SPLIT | {"share-70": 31}), r"s/(fill .*) = ok/\1 = took 9000MB/")
    check.tamper("inspan", field("tensor_percent", 0), field("memory_bandwidth_percent", None))
    assert check.fails("pytorch") == passed


@pytest.mark.heavy
def test_the_real_pytorch_trains_on_the_cpu_and_the_gpus_checks_are_skipped(check):
    verdicts = check.finish(check.start("training=600", "pytorch=600", "pytorch-overhead=600", PYTHON="python3"))

    assert verdicts["passed"] == {"learns", "training-cpu", "training-memory"} and check.code == 3
    assert "6 passed, 0 failed, 0 unclear, 6 skipped" in check.report


@pytest.mark.heavy
def test_the_pytorch_job_runs_its_loads_on_the_cpu():
    requests = ["open", "time 2", "start train", "rate", "start multiply", "rate", "start copy", "rate", "release"]
    job = ["/usr/bin/python3", "-B", REPOSITORY / "tests/gpu/torch_job.py", "cpu"]
    answers = subprocess.check_output(job, input="\n".join(requests), text=True).splitlines()
    assert [answer.partition(" = ")[0] for answer in answers] == requests


def test_the_waste_part_can_fail(check):
    check.machine.set_gpu(check.uuid, "100 0 sm=1 bandwidth=0")
    check.tamper_cuda()
    counter = r's/(EnergyConsumption"[^}]*"outputs":\[)[0-9]+/\1'
    check.tamper("nvml-record", f"1{counter}0/", f"2{counter}3600000/")
    check.tamper("inspan", field("energy_kwh", 0.0011))
    passed = check.passes("waste")

    check.machine.set_gpu(check.uuid, "100 0 sm=90")
    check.tamper("inspan", field("energy_kwh", 0.0013), field("utilization_percent", 50))
    assert check.fails("waste") == passed


def test_the_reset_part_can_fail(check):
    check.tamper_cuda()
    passed = check.passes("reset")

    def run_in_place_of_reset(commands: str) -> set[str]:
        wrapper = (STAND_INS / "tamper.sh").read_text()
        replaced = f"[[ $2 != reset ]] || {{ {commands}; }}\nset -o pipefail"
        (check.pack / "bin/inspan").write_text(wrapper.replace("set -o pipefail", replaced))
        return check.fails("reset")

    check.tamper("inspan")
    check.tamper_cuda(r"s/(verify) = .*/\1 = wrong/")
    failed = run_in_place_of_reset("sleep 1; exit 1")
    assert passed == failed | run_in_place_of_reset('inspan node drain "$3" --gpu 1; exit')


def raises_xid(check, xid: int) -> list[str]:
    events = check.machine.gpu_state / f"{check.uuid}.xids"
    return [f"/run bad-pointer/e echo {xid} >>{events}", r"s/(bad-pointer) = ok/\1 ! CUDA_ERROR_ILLEGAL_ADDRESS/"]


def test_the_fault_part_can_fail(check):
    check.tamper_cuda(*raises_xid(check, 31))
    passed = check.passes("fault")
    events = [call["outputs"] for call in check.lines("nvml.jsonl") if call["function"] == "nvmlEventSetWait_v2"]
    assert [outputs[0][2] for outputs in events if outputs] == [31]

    check.tamper_cuda(r"s/(verify) = .*/\1 = wrong/")
    failed = check.fails("fault")
    check.tamper_cuda(*raises_xid(check, 79))
    assert passed <= failed | check.fails("fault")


def test_a_part_that_hangs_or_finds_no_pytorch_does_not_stop_the_next(check):
    check.tamper_cuda(*rates({".*": 100}), "/^busy: open/e sleep 600")

    verdicts = check.finish(check.start("driver=1", "training=600", "light=600"))

    assert verdicts["FAILED"] == {"time-limit"} and "two-light" in verdicts["passed"] and check.code == 1
    assert verdicts["skipped"] == {"training-on-a-whole-gpu", "training-in-a-share"}


def test_parts_past_the_budget_are_named_as_skipped(check):
    verdicts = check.finish(check.start("--budget", "1"))

    assert (verdicts["skipped"], verdicts["passed"], check.code) == ({"budget"}, set(), 3)
    assert "`check.sh pytorch-overhead`" in check.report


def test_it_fails_on_a_machine_without_a_gpu(check):
    assert check.fails("whole", INSPAN_TEST_GPUS="") == {"start"}
    assert "lists no GPU 1" in check.report


@pytest.mark.parametrize(
    "arguments, words",
    [(["wole"], "no part 'wole'"), (["whole=0"], "invalid"), (["--out", "old"], "cannot start a new report")],
)
def test_bad_arguments_are_refused(check, arguments, words):
    (check.machine.work / "old").mkdir()
    check.machine.touch("old/report.txt")
    script = check.start(*arguments)
    assert words in script.communicate()[0] and script.returncode == 2


def until_a_job_is_held(check) -> subprocess.Popen:
    held = check.machine.work / "held"
    check.tamper_cuda(f"/^busy: verify/e touch {held}; sleep 600")
    script = check.start("whole=600")
    eventually(held.exists, "a job to start")
    return script


def test_the_programs_run_on_the_packed_glibc_where_the_machine_has_an_older_one(check):
    (check.pack / "glibc/oldest").write_text("2.999\n")
    script = until_a_job_is_held(check)

    programs = check.machine.processes("inspan-agent") + check.machine.processes("cuda-job.real")
    libraries = {Path(each.path).resolve() for one in programs for each in one.memory_maps() if "libc.so" in each.path}

    assert len(programs) >= 2 and libraries == {check.pack / "glibc/libc.so.6"}
    script.terminate()
    check.finish(script)


def test_an_interrupt_leaves_nothing_behind_but_the_results_so_far(check):
    script = until_a_job_is_held(check)

    script.send_signal(signal.SIGINT)

    assert "uuids" in check.finish(script)["passed"] and check.code == 128 + signal.SIGINT
