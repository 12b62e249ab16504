"""A real Docker or Podman with registries on loopback, in network, mount and PID namespaces of their own. Needs root.

    with Engine("docker", build) as engine:
        image = engine.publish("busybox:1")
        cluster.daemon_env |= engine.env
        subprocess.run(engine.run_argv(image, "true"))

For the benchmark, `engine.py BUILD FILE` runs Docker until SIGTERM, and writes in FILE how to use it.
"""

import contextlib
import http.client
import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import registry
from machine import DEADLINE, MB, cgroup_for_engines, engine_cgroups, eventually, remove_cgroup

KINDS = ("docker", "podman")
OPEN, PRIVATE, SLOW = "127.0.0.1:5000", "127.0.0.1:5001", "127.0.0.1:5002"  # the last leads to the first
GPUS = 4
UNUSED_MAJOR = 4001

# The engines' own files and rules go no further than these namespaces. The shell stays, to reap orphans.
NAMESPACE = """set -e
ip link set lo up
mount --rbind "$1/dev" /dev; mount -t devpts -o newinstance devpts /dev/pts; mount -t tmpfs shm /dev/shm
mount -t tmpfs run /run; mount -t tmpfs lib /var/lib
mkdir /run/cdi; mount --bind "$1/cdi" /run/cdi
echo ready
while :; do sleep 3600 & wait; done
"""

# All that Docker asks of NVIDIA's toolkit is a program of this name. It runs in the container's bundle.
HOOK = """#!/bin/sh
grep -o 'NVIDIA_VISIBLE_DEVICES=[^"]*' config.json | tail -n 1 > {}
"""

# Docker 20.10 asks for every capability for a privileged container, and runc fails if one is not there to be had.
RUNC = """#!/bin/sh
case " $* " in *" create "*) sed -i -E 's/"CAP_({})",?//g; s/,]/]/g' config.json;; esac
exec /usr/sbin/runc "$@"
"""


def lacking_capabilities() -> list[str]:
    held = int(re.search(r"CapBnd:\s*(\w+)", Path("/proc/self/status").read_text())[1], 16)
    names = subprocess.run(["setpriv", "--list-caps"], capture_output=True, text=True, check=True).stdout.split()
    return [name.upper() for number, name in enumerate(names) if not held >> number & 1]


def missing_program(kind: str, build: Path) -> str | None:
    needed = ["runc", "docker-registry", "busybox", "iptables", "ip"]
    needed += ["podman"] if kind == "podman" else [str(build / "tools/docker/usr/sbin/dockerd")]
    return next((name for name in needed if not shutil.which(name, path="/usr/sbin:/usr/bin:/sbin:/bin")), None)


class Engine:
    """`network_of` is a process whose network it shares, such as a lab's host. `disk` is the size of its storage."""

    def __init__(self, kind: str, build: Path, network_of: int | None = None, disk: str | None = None):
        self.kind, self._disk = kind, disk
        self._network = ["nsenter", "--target", str(network_of), "--net"] if network_of else ["unshare", "--net"]
        self.root = Path(tempfile.mkdtemp(prefix=f"inspan-{kind}-")).resolve()
        self.socket = self.root / "engine.sock"
        self.dev = self.root / "dev"  # its /dev, with nodes for GPUs and InfiniBand that have no driver behind them
        self.hook_note = self.root / "hook.txt"
        self.env = {"DOCKER_HOST": f"unix://{self.socket}"}
        self._tools = build / "tools/docker/usr"
        self._env = {"PATH": f"{self.root}/bin:{self._tools}/bin:{self._tools}/sbin:/usr/sbin:/usr/bin:/sbin:/bin"}
        self._env |= {"HOME": str(self.root)} | dict.fromkeys(("TMPDIR", "DOCKER_TMPDIR"), f"{self.root}/downloads")
        self._cgroup = cgroup_for_engines() / self.root.name
        self._cgroups = [path / self.root.name for path in engine_cgroups()]
        self._new_parents = [parent for path in self._cgroups for parent in path.parents if not parent.exists()]
        self._holder = self._daemon = None
        self._children: list[subprocess.Popen] = []

    def __enter__(self) -> "Engine":
        try:
            self._make_namespaces()
            self._start_registries()
            if self.kind == "docker":
                self._start_containerd()
            self.start()
            eventually(self._registries_listen, "the registries to listen")
        except BaseException:
            print(self.log())
            self.__exit__()
            raise
        return self

    def __exit__(self, *_) -> None:
        if self._holder:
            # With the first process of the PID namespace, the kernel ends all the others.
            for first in psutil.Process(self._holder.pid).children():
                first.kill()
            for child in (*self._children, self._holder):
                child.communicate(timeout=DEADLINE)
        for path in self._cgroups:
            remove_cgroup(path)
        for parent in self._new_parents:
            with contextlib.suppress(OSError):
                parent.rmdir()
        shutil.rmtree(self.root)

    def publish(self, name: str, files: dict | None = None, at: str = OPEN, **config) -> str:
        """Puts busybox and `files` in a registry, with an image's Env, Cmd and so on. Returns the image's full name."""
        registry.publish(self.root / ("private" if at == PRIVATE else "open"), name, files or {}, config)
        return f"{at}/{name}"

    def run_argv(self, image: str, *command: str) -> list[str]:
        """`docker run --rm`, by Docker's own client."""
        client = [f"{self._tools}/bin/docker", "--config", str(self.root / "client"), "--host", self.env["DOCKER_HOST"]]
        return [
            *client,
            "run",
            "--rm",
            f"--cgroup-parent={self._cgroup}",
            "--ulimit=nofile=4096",
            "--ulimit=nproc=4096",
            image,
            *command,
        ]

    def api(self, method: str, path: str):
        with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(DEADLINE)
            connection.sock.connect(str(self.socket))
            connection.request(method, path)
            response = connection.getresponse()
            body = response.read()
        assert response.status < 400, body
        return json.loads(body) if body.strip() else None

    def containers(self) -> list[dict]:
        return self.api("GET", "/containers/json?all=1")

    def describe_gpus(self, minors_by_uuid: dict[str, list[int | str]]) -> None:
        """As `nvidia-ctk cdi generate` does for Podman."""
        nodes = {uuid: [{"path": f"/dev/nvidia{n}"} for n in minors] for uuid, minors in minors_by_uuid.items()}
        devices = [{"name": uuid, "containerEdits": {"deviceNodes": paths}} for uuid, paths in nodes.items()]
        spec = {"cdiVersion": "0.4.0", "kind": "nvidia.com/gpu", "devices": devices}
        (self.root / "cdi/nvidia.json").write_text(json.dumps(spec))

    def ask_only_for_held_capabilities(self) -> None:
        """As Podman does by itself. It matters where the tests run without some, as in a container."""
        if self.kind == "docker" and (lacking := lacking_capabilities()):
            (runc := self.root / "bin/runc").write_text(RUNC.format("|".join(lacking)))
            runc.chmod(0o755)

    def make_device(self, name: str, major: int, minor: int) -> None:
        (self.dev / name).unlink(missing_ok=True)
        os.mknod(self.dev / name, stat.S_IFCHR, os.makedev(major, minor))
        (self.dev / name).chmod(0o666)

    def with_its_devices(self) -> list[str]:
        """A prefix that gives a command the engine's /dev."""
        return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /dev && exec "$@"', str(self.dev)]

    @contextlib.contextmanager
    def full_disk(self):
        """Needs an engine with a `disk`."""
        assert self._disk
        filler = Path(f"/proc/{self._first.pid}/root{self.root}/data/filler")
        with contextlib.suppress(OSError), filler.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(MB))
        try:
            yield
        finally:
            filler.unlink()

    def start(self) -> None:
        self._daemon = self._spawn(*(self._dockerd() if self.kind == "docker" else self._podman()))

        def answers() -> bool:
            assert self._daemon.poll() is None, self.log()
            with contextlib.suppress(OSError):
                return self.api("GET", "/version")

        eventually(answers, f"{self.kind} to answer")

    def stop(self) -> None:
        for daemon in psutil.Process(self._daemon.pid).children():
            daemon.terminate()
        self._daemon.wait(DEADLINE)

    def log(self) -> str:
        log = self.root / "engine.log"
        return log.read_text(errors="replace")[-5000:] if log.exists() else ""

    def _make_namespaces(self) -> None:
        for folder in ("dev/pts", "dev/shm", "dev/infiniband", "bin", "cdi", "data", "downloads"):
            (self.root / folder).mkdir(parents=True)
        for name in ("null", "zero", "full", "random", "urandom", "tty"):
            device = os.stat(f"/dev/{name}").st_rdev
            self.make_device(name, os.major(device), os.minor(device))
        (self.dev / "fd").symlink_to("/proc/self/fd")
        self.make_device("infiniband/uverbs0", 231, 192)
        for minor in range(GPUS):
            self.make_device(f"nvidia{minor}", 195, minor)
        # An agent asks its engine for those of these that the machine has. They lead to no driver here.
        optional = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset", "dxg", "infiniband/*")
        for minor, path in enumerate(path for pattern in optional for path in Path("/dev").glob(pattern)):
            if path.is_char_device():
                self.make_device(str(path.relative_to("/dev")), UNUSED_MAJOR, minor)
        (hook := self.root / "bin/nvidia-container-runtime-hook").write_text(HOOK.format(self.hook_note))
        hook.chmod(0o755)
        unshare = [*self._network, "unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        argv = ["setpriv", "--pdeathsig", "KILL", *unshare, "sh", "-c", NAMESPACE, "sh", self.root]
        self._holder = subprocess.Popen(
            argv, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert (said := self._holder.stdout.readline()) == "ready\n", said
        (self._first,) = psutil.Process(self._holder.pid).children()
        if self._disk:
            mount = self._spawn("mount", "-t", "tmpfs", "-o", f"size={self._disk}", "disk", self.root / "data")
            assert mount.wait(DEADLINE) == 0

    def _spawn(self, *argv) -> subprocess.Popen:
        enter = ["nsenter", "--target", str(self._first.pid), "--mount", "--net", "--pid"]
        with (self.root / "engine.log").open("a") as log:
            options = {"env": self._env, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._children.append(subprocess.Popen([*enter, *argv], **options))
        return self._children[-1]

    def run_beside(self, *argv) -> int:
        """Runs a command in the engine's own network, where its containers' addresses lead to them."""
        return self._spawn(*argv).wait(DEADLINE)

    def _file(self, name: str, text: str) -> str:
        (self.root / name).write_text(text)
        return str(self.root / name)

    def _start_registries(self) -> None:
        auth = {"auth": {"htpasswd": {"realm": "tests", "path": self._file("htpasswd", registry.HTPASSWD)}}}
        for name, address, extra in (("open", OPEN, {}), ("private", PRIVATE, auth)):
            config = {"version": 0.1, "log": {"level": "error", "accesslog": {"disabled": True}}, **extra}
            config |= {"storage": {"filesystem": {"rootdirectory": str(self.root / name)}}, "http": {"addr": address}}
            self._spawn("docker-registry", "serve", self._file(f"{name}.yml", json.dumps(config)))
        self._spawn(sys.executable, "-I", registry.__file__, SLOW.split(":")[1], OPEN.split(":")[1])

    def _registries_listen(self) -> bool:
        sockets = Path(f"/proc/{self._first.pid}/net/tcp").read_text()
        return all(f":{int(address.split(':')[1]):04X} 00000000:0000" in sockets for address in (OPEN, PRIVATE, SLOW))

    def _start_containerd(self) -> None:
        unused = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
        config = self._file("containerd.toml", f"version = 2\ndisabled_plugins = {json.dumps(unused)}\n")
        self._spawn("containerd", "--config", config, "--log-level", "warn")
        eventually(Path(f"/proc/{self._first.pid}/root/run/containerd/containerd.sock").exists, "containerd to listen")

    def _dockerd(self) -> list[str]:
        config = {
            "hosts": [self.env["DOCKER_HOST"]],
            "containerd": "/run/containerd/containerd.sock",
            "data-root": str(self.root / "data"),
            "deprecated-key-path": str(self.root / "key.json"),
            "exec-opts": ["native.cgroupdriver=cgroupfs"],
            "cgroup-parent": str(self._cgroup),
            "log-level": "warn",
        }
        return ["dockerd", "--config-file", self._file("daemon.json", json.dumps(config))]

    def _podman(self) -> list[str]:
        insecure = "".join(f'[[registry]]\nlocation = "{at}"\ninsecure = true\n' for at in (OPEN, PRIVATE, SLOW))
        self._env["CONTAINERS_REGISTRIES_CONF"] = self._file("registries.conf", insecure)
        settings = '[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "file"\n'
        settings += f'[network]\nnetwork_config_dir = "{self.root}/networks"\n'
        self._env["CONTAINERS_CONF"] = self._file("containers.conf", settings)
        storage = ["--root", str(self.root / "data"), "--storage-driver", "overlay"]
        return ["podman", *storage, "system", "service", "--time", "0", self.env["DOCKER_HOST"]]


def serve(build: Path, note: Path) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Engine("docker", build) as engine:
        image = engine.publish("busybox:1")
        facts = {"name": "Docker " + engine.api("GET", "/version")["Version"].partition("+")[0], "image": image}
        facts |= {"host": engine.env["DOCKER_HOST"], "run_argv": engine.run_argv(image)}
        (draft := note.with_suffix(".draft")).write_text(json.dumps(facts))
        draft.rename(note)
        signal.pause()


if __name__ == "__main__":
    serve(*map(Path, sys.argv[1:]))
