"""Scripts for Slurm, PBS and LSF get a notice that names the flags to use."""

import json

import pytest

SCRIPT = "#!/bin/bash\n#SBATCH --gres=gpu:2\n#SBATCH -t 90\n\necho $CUDA_VISIBLE_DEVICES\n"
FLAGS = "inspan: these flags ask for the same: "


def notices(offline, *args) -> str:
    """They come before the server is called, so none is needed."""
    return offline.cli(*args, code=None).stderr


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_the_flags_of_the_notice_get_what_the_script_asks_for(cluster):
    cluster.write("job.sh", SCRIPT)
    first, second = cluster.cli("run", "--", "bash", "job.sh").stderr.splitlines()
    assert "'job.sh' has #SBATCH lines, which inspan does not read" in first and "no SLURM_ variables" in first
    assert second == FLAGS + "--gpu 2 --max-duration 1h30m"
    assert cluster.cli("run", *second.removeprefix(FLAGS).split(), "--", "bash", "job.sh").stdout == "0,1\n"


@pytest.mark.parametrize(
    "marker, lines, flags, others",
    [
        ("#SBATCH", "--gres=gpu:a100:2|-c 8|--mem=64G", "--gpu a100:2 --cpu 8 --memory 64GB", ""),
        ("#SBATCH", "--gres gpu -c4 --mem 4000  # for now", "--gpu 1 --cpu 4 --memory 4000MB", ""),
        ("#SBATCH", "-N 2|--gpus=8|-n 8 -c 2|--mem-per-cpu=1G", "--gpu 4 --cpu 8 --memory 8GB --nodes 2", ""),
        ("#SBATCH", "-J ResNet_50|--array=0-99%8", "--array 0..99 --array-limit 8 --name ResNet_50", ""),
        ("#SBATCH", "--time=2-12|-p long|--array=1,5|--nice", "--max-duration 60h", "-p, --array and --nice"),
        ("#SBATCH", "--nodes=4-8|--gpus-per-node=8|--requeue", "--gpu 8 --nodes 4..8 --retry interruption", ""),
        ("#SBATCH", "--nodes=4-8|--gpus=8|--no-requeue", "--gpu 2 --nodes 4", ""),
        ("#SBATCH", "--time=4:00:30", "--max-duration 4h30s", ""),
        ("#SBATCH", "-t 10:30|--mem=0", "--max-duration 10m30s", "--mem"),
        ("#SBATCH", "-t 1-0:05|-N 99999999999999999999", "--max-duration 24h5m", "-N"),
        ("#PBS", "-l select=2:ncpus=4:ngpus=1:mem=8gb|-q gpu", "--gpu 1 --cpu 4 --memory 8GB --nodes 2", "-q"),
        ("#PBS", "-l nodes=1:ppn=4:gpus=2,walltime=01:30:00", "--gpu 2 --cpu 4 --max-duration 1h30m", ""),
        ("#BSUB", '-gpu "num=2:mode=shared"|-n 4|-W 4:00|-M 8', "--gpu 2 --cpu 4 --max-duration 4h", "-M"),
        ("#BSUB", '-J "fit[1-10]%2"', "--array 1..10 --array-limit 2 --name fit", ""),
    ],
)
def test_each_schedulers_options_become_flags(offline, marker, lines, flags, others):
    header = "".join(f"{marker} {line}\r\n" for line in lines.split("|"))
    offline.write("job.sh", f"#!/bin/sh\n#{marker} -N 7\n{header}true\n{marker} -N 9\n")
    said = notices(offline, "run", "--", "sh", "job.sh")
    assert f"has {marker} lines" in said and f"{FLAGS}{flags}\n" in said
    assert f"no matching flag for {others};" in said if others else "no matching flag" not in said
    assert offline.cli("run", *flags.split(), "--", "true", code=125).stderr.startswith("inspan: no server")


def test_a_script_is_found_however_it_is_started(offline):
    (offline.work / "jobs").mkdir()
    offline.write("jobs/a.sh", SCRIPT)
    for command in (["jobs/a.sh"], ["env", "A=1", "bash", "-e", "jobs/a.sh", "x"], ["sh", "-c", "true && . jobs/a.sh"]):
        assert "has #SBATCH lines" in notices(offline, "run", "--", *command), command
    for command in (["cat", "jobs/a.sh"], ["sbatch", "jobs/a.sh"], ["bash", "/dev/stdin"], ["bash", "jobs"]):
        assert "#SBATCH" not in notices(offline, "run", "--", *command), command
    for task in (
        {"commands": ["date", "bash jobs/a.sh"]},
        {"commands": [SCRIPT]},
        {"commands": ["sh in/a.sh"], "files": ["jobs:in"], "image": "any"},
        {"commands": ["./b.sh"], "files": ["jobs/a.sh:b.sh"], "image": "any"},
    ):
        offline.write("inspan.yml", json.dumps({"type": "task", **task}))
        assert FLAGS + "--gpu 2" in notices(offline, "apply", "--dry-run"), task
    said = offline.cli("apply", "-f", "jobs/a.sh", code=2).stderr
    assert "try `inspan run -d --gpu 2 --max-duration 1h30m -- bash jobs/a.sh`" in said
