"""The real server on cgroup v2, in a guest, so that it is tested whichever version the host has."""

import json
import re

import pytest

import guest
from machine import MB

SCRIPT = """
export PATH={build}/bin:$PATH
mkdir /dev/nvidia-caps-imex-channels; mknod /dev/nvidia-caps-imex-channels/channel0 c 4002 0
echo 4002 nvidia-caps-imex-channels >/tmp/devices; mount --bind /tmp/devices /proc/devices
echo 400 >/proc/sys/kernel/threads-max
LD_LIBRARY_PATH={build}/test-gpu INSPAN_TEST_GPUS=A100:40GB:4 inspan server -d --memory 200MB >&2 || exit
for minor in 0 1 2 3 255; do mknod /dev/nvidia$minor c 195 $minor; done
until inspan status | grep -q "idle.*4/4"; do sleep 1; done
report() {{ echo "@ $1"; shift; "$@"; echo "@"; }}
job() {{ name=$1; shift; inspan run -n $name "$@" >/tmp/$name 2>&1; report $name inspan show $name --json; }}
report status inspan status --json
report health wget -qO- http://127.0.0.1:3000/healthz
report data ls .local/state/inspan/guest

open_each='for minor in 0 1 2 3 255; do echo $minor $( (: </dev/nvidia$minor) 2>&1); done'
job two --gpu 2 -- sh -c "$open_each"
job none -- sh -c "$open_each"
report two-log cat /tmp/two
report none-log cat /tmp/none
job imex --gpu 1 -- sh -c 'cd /dev/nvidia-caps-imex-channels; for file in *; do echo $file $( (: <$file) 2>&1); done'
report imex-log cat /tmp/imex

job spin --cpu 0.1 --max-duration 4s --stop-duration 0 -- sh -c 'while :; do :; done & while :; do :; done'
job oom --memory 32MB -- sh -c 'dd if=/dev/zero of=/dev/null bs=100M count=1; sleep 1000'

hold() {{ echo "dd if=/dev/zero bs=$1 count=1 | (head -c 1 >/tmp/$2-holds; sleep 1000)"; }}
inspan run -d -n greedy --memory 8MB.. -- sh -c "$(hold 80M greedy)"
until [ -s /tmp/greedy-holds ]; do sleep 0.2; done
inspan run -d -n within --memory 180MB -- sh -c "$(hold 150M within)"
inspan wait greedy
until [ -s /tmp/within-holds ]; do sleep 0.2; done
report greedy inspan show greedy --json
report within inspan show within --json
inspan stop within -y --abort

job forks -- sh -c 'for each in $(seq 200); do sleep 1000 & done'
job shm -- sh -c 'echo >/dev/shm/left; echo >$TMPDIR/left'
job straggler -- sh -c 'setsid sleep 1000 &'
echo 'NVRM: Xid (PCI:7e57:03:00): 119, pid=8, name=python, Timeout after 6s of waiting' >/dev/kmsg
until inspan status | grep -q 'set aside'; do sleep 0.2; done
report faulty inspan status --json
inspan server stop
report left sh -c 'pidof sleep; ls -d /sys/fs/cgroup/inspan-*/ /dev/shm/* /tmp/inspan-*/left 2>/dev/null'
"""


@pytest.mark.heavy
@pytest.mark.as_released
def test_devices_cpu_and_memory_are_enforced(build):
    kernel = build / "tools/vmlinuz"
    if lacking := guest.missing(kernel):
        pytest.skip(f"needs {', '.join(lacking)}")
    programs = [build / f"bin/inspan{part}" for part in ("", "-server", "-agent", "-supervisor")]
    programs += [build / "bin/libinspan-share.so", *(build / "test-gpu").glob("*.so.1")]
    output = guest.run_in_guest(kernel, programs, SCRIPT.format(build=build), memory_mb=1024, timeout=600)
    print(output)
    reports = dict(re.findall(r"^@ (\S+)\n(.*?)^@$", output, re.MULTILINE | re.DOTALL))
    runs = {name: json.loads(text) for name, text in reports.items() if text.startswith("{")}

    # Only a guest can safely have the default port and folders.
    assert (reports["health"], reports["data"].split()) == ("ok\n", ["agent", "agent-work", "server"])
    (node,) = runs["status"]["nodes"]
    assert node["enforced"] == {"cpu": True, "memory": True, "devices": True, "processes": True, "cause": ""}
    for name, count in (("two", 2), ("none", 0)):
        granted = {device["uuid"] for device in runs[name]["jobs"][0]["devices"]}
        refused = re.findall(r"^(\d+) .*Operation not permitted", reports[f"{name}-log"], re.MULTILINE)
        assert len(granted) == count and len(reports[f"{name}-log"].splitlines()) == 5
        assert set(map(int, refused)) == {gpu["device_minor"] for gpu in node["gpus"] if gpu["uuid"] not in granted}

    channels = {line.split()[0]: "not permitted" not in line for line in reports["imex-log"].splitlines()}
    assert channels == {f"channel{number}": number == 1 + runs["imex"]["id"] for number in (0, 2, 4)}

    # Only a guest can safely write to the real kernel's log.
    causes = [gpu["set_aside"] for gpu in runs["faulty"]["nodes"][0]["gpus"]]
    assert causes == [None, None, "Xid 119, its firmware does not answer", None]

    assert 0 < runs["spin"]["jobs"][0]["used"]["cpus"] < 0.15
    assert re.fullmatch(r"out of memory: limit 32MB, peak 3\dMB", runs["oom"]["reason"])
    assert 30 * MB < runs["oom"]["jobs"][0]["used"]["memory_bytes"] <= 32 * MB
    assert re.search(r"after it reached its limit of 1\d\d processes and threads$", runs["forks"]["reason"])
    assert runs["shm"]["status"] == "done"
    assert runs["greedy"]["reason"].startswith("out of memory: the node ran out")
    assert (runs["within"]["status"], runs["straggler"]["status"], reports["left"]) == ("running", "done", "")
