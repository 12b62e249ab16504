"""What a container can reach: GPUs, the node's files, other containers and blocked addresses."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from cluster import NOBODY, until_exists
from containers import ITS_GPUS, failure, member, notices, output, running_on, until_engine_lets_go, until_logged
from engine import GPUS, OPEN
from machine import DEADLINE, GB, eventually
from services import ask, serve

pytestmark = [pytest.mark.heavy, pytest.mark.root]

BLOCKED = json.dumps({"nodes": {"blocked_addresses": ["127.0.0.77", "::1"]}})
# Where the machine has no driver, an open() that the cgroup allows fails in some other way.
OPENS = "for file in {}; do [ -e $file ] && ! (: <$file) 2>&1 | grep -q 'not permitted' && echo $file; done; true"
OPENS_CHANNELS = OPENS.format("/dev/nvidia-caps-imex-channels/*")


def minors(cluster) -> dict[str, int]:
    return {gpu["uuid"]: gpu["device_minor"] for gpu in cluster.node()["gpus"]}


def granted(cluster, run: str) -> list[str]:
    return [device["uuid"] for device in cluster.show(run)["jobs"][0]["devices"]]


@pytest.mark.cluster(gpus=ITS_GPUS)
def test_a_container_has_exactly_its_gpus(cluster, engine):
    cluster.needs_enforced("devices")
    minor = minors(cluster)
    engine.describe_gpus({uuid: [n] for uuid, n in minor.items()})
    greedy = engine.publish("greedy:1", Env=["NVIDIA_VISIBLE_DEVICES=all"])
    for fields in ({"resources": {"gpu": 2}}, {"resources": {"gpu": 1}, "privileged": True}, {}):
        run = cluster.submit("echo $NVIDIA_VISIBLE_DEVICES", OPENS.format("/dev/nvidia[0-9]"), image=greedy, **fields)
        visible, *nodes = output(cluster, run)
        uuids = granted(cluster, run)
        assert visible == (",".join(uuids) or "void")
        assert nodes == sorted(f"/dev/nvidia{minor[uuid]}" for uuid in uuids)
        if uuids and engine.kind == "docker":
            assert engine.hook_note.read_text() == f"NVIDIA_VISIBLE_DEVICES={visible}\n"


@pytest.mark.cluster(gpus=ITS_GPUS)
def test_a_containers_gpu_is_measured(cluster, engine, image):
    engine.describe_gpus({uuid: [n] for uuid, n in minors(cluster).items()})
    run = cluster.submit("sleep 500", image=image, resources={"gpu": 1})
    cluster.until(run, "running")
    cluster.set_gpu(granted(cluster, run)[0], f"70 {3 * GB}")
    eventually(lambda: (70, 3 * GB) in cluster.gpu_figures(run), "a sample of the GPU")


@pytest.fixture
def cuda_container(cluster, engine, build) -> dict:
    """The fields of a task whose container has share-job and the stand-in driver."""
    engine.describe_gpus({uuid: [n] for uuid, n in minors(cluster).items()})
    listed = subprocess.run(["ldd", build / "bin/libinspan-share.so", sys.executable], capture_output=True, text=True)
    libraries = [*re.findall(r"(/\S+) \(0x", listed.stdout), build / "test-gpu/libcuda.so.1"]
    files = {f"lib/{Path(path).name}": Path(path).read_bytes() for path in libraries}
    files |= {path[1:]: Path(path).read_bytes() for path in libraries[:-1] if "/ld-linux" in path}
    image = engine.publish("cuda:1", files | {"bin/share-job": Path(cluster.share_job).read_bytes()})
    cluster.gpu_state.chmod(0o777)
    return {"image": image, "volumes": [f"{cluster.gpu_state}:{cluster.gpu_state}"], "env": cluster.driver_env}


@pytest.mark.cluster(gpus="T4:16GB,A100:40GB,A100:80GB,L4:24GB")
@pytest.mark.parametrize("privileged", [False, True])
def test_a_containers_gpus_are_numbered_from_zero(cluster, cuda_container, privileged):
    cluster.needs_enforced("devices")
    script = ["echo $CUDA_VISIBLE_DEVICES", "share-job device 0 info device 1 info"]
    run = cluster.submit(*script, resources={"gpu": "A100:2"}, privileged=privileged, **cuda_container)
    assert [line.split()[-1] for line in output(cluster, run)] == ["0,1", "40960", "81920"]


@pytest.mark.cluster(gpus=ITS_GPUS, driver={"MIG": "1g.5gb,3g.20gb"})
def test_a_mig_instance_has_a_number_only_in_a_container_that_can_have_no_other(cluster, engine, image):
    cluster.needs_enforced("devices")
    engine.describe_gpus({uuid: [n] for uuid, n in minors(cluster).items()})
    for privileged in (False, True):
        fields = {"image": image, "privileged": privileged, "resources": {"gpu": "A100-3g.20gb"}}
        run = cluster.submit("echo $CUDA_VISIBLE_DEVICES", **fields)
        assert output(cluster, run) == (granted(cluster, run) if privileged else ["0"])


@pytest.mark.cluster(gpus="T4:16GB,L4:22.5GB", driver={"DRIVER": "wsl"})
def test_under_wsl2_a_container_asks_for_all_gpus_and_has_its_own_by_number(cluster, engine, image):
    engine.make_device("nvidiactl", 195, 255)
    engine.describe_gpus({"all": ["ctl"]})
    run = cluster.submit("echo $CUDA_VISIBLE_DEVICES $NVIDIA_VISIBLE_DEVICES", image=image, resources={"gpu": "L4"})
    assert output(cluster, run) == [f"1 {cluster.gpu_uuids()[1]}"]
    if engine.kind == "docker":
        assert engine.hook_note.read_text() == "NVIDIA_VISIBLE_DEVICES=all\n"


@pytest.mark.cluster(gpus=ITS_GPUS)
def test_a_container_is_held_to_its_share_with_or_without_the_preload(cluster, cuda_container):
    fields = cuda_container | {"user": "ada", "resources": {"gpu": {"share": {"memory": "2GB"}}}}
    held = cluster.submit(
        "share-job runtime device 0 info take plain 1024 take async 1024 time 1 >/tmp/out",
        "head -n 3 /tmp/out",
        "! touch /.inspan/gpu/link 2>/dev/null",
        **fields,
    )
    assert output(cluster, held) == ["1748 2048 2048", "ok", "refused"]
    escaped = cluster.submit("env -u LD_PRELOAD share-job device 0 take plain 3796 await never", **fields)
    assert "it held 4GB of GPU" in failure(cluster, escaped)


@pytest.mark.cluster(gpus=ITS_GPUS)
def test_a_job_fails_if_the_engine_gives_it_another_gpu(cluster, engine, image):
    engine.describe_gpus({uuid: [n] for uuid, n in minors(cluster).items()})
    try:
        for n in range(GPUS):
            engine.make_device(f"nvidia{n}", 195, (n + 1) % GPUS)
        run = cluster.submit("echo ran", image=image, resources={"gpu": 1})
        reason = failure(cluster, run)
    finally:
        for n in range(GPUS):
            engine.make_device(f"nvidia{n}", 195, n)
    assert f"cannot open /dev/nvidia{minors(cluster)[granted(cluster, run)[0]]} (GPU" in reason
    assert cluster.log(run) == ""
    if engine.kind == "podman":
        engine.describe_gpus({"another": [0]})
        assert "nvidia-ctk cdi generate" in failure(cluster, cluster.submit("true", image=image, resources={"gpu": 1}))


def test_an_ordinary_users_volumes_are_used_as_their_account(cluster, image):
    shared = cluster.root / "shared"
    for name, mode in (("", 0o755), ("mine", 0o700), ("theirs", 0o700)):
        (shared / name).mkdir(mode)
    os.chown(shared / "mine", NOBODY, NOBODY)
    (shared / "link").symlink_to(shared / "mine")
    cluster.call("PATCH", "projects/main", {"mount_prefixes": [str(shared)]})
    submit = member(cluster)

    def mounting(name: str, *commands: str, **fields) -> str:
        absent = {"instance_path": f"{shared}/absent", "path": "/absent", "optional": True}
        return submit(*commands, image=image, volumes=[f"{shared}/{name}:/data", absent], **fields)

    rights = "echo $(id -u) $USER $(grep -E 'NoNewPrivs|CapEff' /proc/self/status | cut -f 2)"
    run = mounting(
        "mine/new",
        rights,
        "touch /data/made ~/home here",
        "! ls /absent /proc/1/fd/* 2>/dev/null",
        user="root",
        working_dir="/w",
    )
    assert output(cluster, run) == [f"{NOBODY} nobody 0000000000000000 1"]
    assert (shared / "mine/new/made").stat().st_uid == NOBODY and "runs as nobody" in notices(cluster, run)
    assert "Permission denied" in failure(cluster, mounting("theirs", "true"))
    assert "symbolic link" in failure(cluster, mounting("link/new", "true"))
    assert "may not create working_dir" in failure(cluster, mounting("", "true", working_dir="/data/made"))
    assert not (shared / "made").exists()


@pytest.mark.cluster(gpus=ITS_GPUS)
def test_only_a_privileged_container_may_mount(cluster, image):
    script = "mount -t tmpfs new /tmp 2>/dev/null && echo mounted || echo refused"
    plain, privileged = (cluster.submit(script, image=image, privileged=flag) for flag in (False, True))
    assert output(cluster, plain) == ["refused"]
    assert output(cluster, privileged) == ["mounted"]


def test_a_container_cannot_reach_another(cluster, image):
    address = "$(ip -4 -o address show eth0 | awk '{print $4}' | cut -d/ -f1)"
    script = [
        "echo page >/tmp/index.html",
        "httpd -h /tmp",
        f"wget -qO- {address}",
        f"echo {address} ready",
        "sleep 500",
    ]
    page, own, _ = until_logged(cluster, cluster.submit(*script, image=image), "ready").split()
    assert page == "page"
    assert "not permitted" in output(cluster, cluster.submit(f"! wget -qO- {own}", image=image))[0]


def test_a_replica_that_listens_on_every_address_cannot_be_reached_from_its_node(cluster, engine, image):
    address = "$(ip -4 -o address show eth0 | awk '{print $4}' | cut -d/ -f1)"
    script = [f"echo {address} >/tmp/index.html", "httpd -h /tmp -p 8001", "httpd -f -h /tmp -p 8000"]
    serve(cluster, image=image, port=8000, commands=script)
    own = ask(cluster).body.decode().strip()
    assert engine.run_beside("bash", "-c", f": < /dev/tcp/{own}/8001") == 0
    assert engine.run_beside("timeout", "2", "bash", "-c", f": < /dev/tcp/{own}/8000") == 124


@pytest.mark.cluster(config=BLOCKED)
def test_blocked_addresses_hold_for_an_ordinary_users_container(cluster, image):
    script = ["echo page >/tmp/index.html", "httpd -h /tmp -p 127.0.0.77:80", "httpd -h /tmp -p 127.0.0.78:80"]
    script += ["for n in 77 78; do wget -qO- 127.0.0.$n 2>/dev/null || echo refused; done"]
    ordinary, administrators = member(cluster)(*script, image=image), cluster.submit(*script, image=image)
    assert output(cluster, ordinary) == ["refused", "page"]
    assert output(cluster, administrators) == ["page", "page"]


def test_blocked_addresses_hold_for_an_ordinary_users_host_job(make_cluster):
    cluster = make_cluster(config=BLOCKED)
    cluster.root.chmod(0o755)
    cluster.start()
    probe = """
import socket, sys
for target in sys.argv[1:]:
    host, port = target.rsplit(":", 1)
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, kind) as s:
            try:
                s.connect((host, int(port))) if kind == socket.SOCK_STREAM else s.sendto(b"x", (host, int(port)))
                print("sent")
            except PermissionError:
                print("refused")
"""
    cluster.write("probe.py", probe)
    with (
        socket.create_server(("127.0.0.77", 0)) as blocked,
        socket.create_server(("::1", 0), family=socket.AF_INET6) as blocked6,
        socket.create_server(("127.0.0.78", 0)) as other,
    ):
        targets = ["{}:{}".format(*server.getsockname()) for server in (blocked, blocked6, other)]
        command = f"{sys.executable} probe.py ::ffff:{targets[0]} {' '.join(targets)}"
        assert output(cluster, member(cluster)(command)) == ["refused"] * 6 + ["sent"] * 2
        assert output(cluster, cluster.submit(command)) == ["sent"] * 8


@contextlib.contextmanager
def second_node(cluster, prefix: list[str]):
    """Another agent on the same engine, started by the prefix."""
    token = cluster.call("POST", "nodes/tokens", {})["token"]
    joining = ["--server", cluster.url, "--token", token, "--name", "second", "--data-dir", cluster.home / "second"]
    second = cluster.spawn([*prefix, "inspan", "agent", *joining, *cluster.offer], env=cluster.daemon_env)
    eventually(
        lambda: [n["status"] for n in cluster.call("GET", "cluster/state")["nodes"]] == ["idle"] * 2, "two nodes"
    )
    yield
    until_engine_lets_go(cluster)
    second.terminate()
    assert second.wait(DEADLINE) == 0
    eventually(lambda: cluster.api("DELETE", "nodes/second").status == 200, "the node to be removed")


def test_a_gang_has_the_nodes_network_and_infiniband(cluster, engine, image):
    """The second agent alone has the engine's /dev."""
    script = [
        f"wget -qO /dev/null {OPEN}/v2/",
        "test -x /.inspan/inspan-rsh",
        "grep -c . $INSPAN_MPI_HOSTFILE",
        "ulimit -l",
    ]
    with second_node(cluster, engine.with_its_devices()):
        run = cluster.submit(*script, "ls /dev/infiniband 2>/dev/null || echo none", image=image, nodes=2)
        for job in cluster.until(run, "done")["jobs"]:
            hosts, locked, *devices = cluster.cli("logs", run, "--job", str(job["job"])).stdout.split()
            assert hosts == "2" and ("uverbs0" in devices or job["node"] != "second")
            assert (locked == "unlimited") != any("locked memory is limited" in notice for notice in job["notices"])


@pytest.fixture
def imex_cluster(make_cluster, engine):
    """A node that has the engine's /dev, with the first of eight IMEX channels in it."""
    cluster = make_cluster(gpus=ITS_GPUS)
    (channels := engine.dev / "nvidia-caps-imex-channels").mkdir()
    engine.make_device(f"{channels.name}/channel0", 4002, 0)
    (devices := cluster.root / "devices").write_text(f"Character devices:\n4002 {channels.name}\n")
    (driver := cluster.root / "driver/nvidia").mkdir(parents=True)
    (driver / "params").write_text('EnableMSI: 1\nImexChannelCount: 8\nRegistryDwords: ""\n')
    cluster.show_daemons({"/proc/devices": devices, "/proc/driver": driver.parent, "/dev": engine.dev})
    with running_on(engine, cluster):
        cluster.needs_enforced("devices")
        engine.describe_gpus({uuid: [n] for uuid, n in minors(cluster).items()})
        yield cluster
    shutil.rmtree(channels)


def test_each_run_can_open_one_imex_channel_of_its_own(imex_cluster, image):
    cluster, opens = imex_cluster, OPENS_CHANNELS
    one_gpu = {"resources": {"gpu": 1}}
    earlier = cluster.submit(until_exists("go"), opens, **one_gpu)
    cluster.until(earlier, "running")
    containers = [cluster.submit(opens, image=image, privileged=flag, **one_gpu) for flag in (False, True)]
    channels = [output(cluster, run) for run in containers]
    cluster.touch("go")
    channels.append(output(cluster, earlier))
    expected = [1 + cluster.show(run)["id"] % 7 for run in (*containers, earlier)]
    assert channels == [[f"/dev/nvidia-caps-imex-channels/channel{number}"] for number in expected]
    assert output(cluster, cluster.submit(opens)) == []


def test_no_two_live_runs_have_the_same_imex_channel_whatever_their_ids(imex_cluster):
    cluster, one_gpu = imex_cluster, {"resources": {"gpu": 1}}
    earlier = cluster.submit(until_exists("go"), OPENS_CHANNELS, **one_gpu)
    for _ in range(6):
        cluster.submit("true")
    later = output(cluster, cluster.submit(OPENS_CHANNELS, **one_gpu))
    cluster.touch("go")
    assert len(later) == 1 and later != output(cluster, earlier)


def test_a_gangs_containers_have_the_same_imex_channel(imex_cluster, image):
    with second_node(imex_cluster, imex_cluster.daemon_prefix):
        run = imex_cluster.submit(OPENS_CHANNELS, image=image, nodes=2, resources={"gpu": 1})
        imex_cluster.until(run, "done")
        first, second = (imex_cluster.cli("logs", run, "--job", job).stdout.split() for job in "01")
    assert first == second and len(first) == 1
