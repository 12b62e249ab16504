"""A cluster of several machines: a TLS server and its agents, each in namespaces of its own, joined by a bridge."""

import contextlib
import ctypes
import http.client
import os
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cluster import Answer, Cluster
from machine import DEADLINE, eventually, needs_program

CLONE_NEWNET = 0x40000000
NETWORK = "10.77.0"
IPV6_NETWORK = "fd77::"

# What a host writes to these stays its own, so that accounts and installed agents leave no trace on this machine.
OWN_FOLDERS = """
mount -t tmpfs layers "$1"
for folder in /etc /home /var; do
  mkdir -p "$1$folder/upper" "$1$folder/work"
  mount -t overlay -o "lowerdir=$folder,upperdir=$1$folder/upper,workdir=$1$folder/work" layer $folder
done
mount -t tmpfs run /run
ip link set lo up
echo ready
exec sleep infinity
"""


class Host:
    """One machine of the lab. It lives for as long as the process that holds its namespaces."""

    def __init__(self, lab: "Lab", name: str, number: int):
        self.lab, self.name, self.address = lab, name, lab.address_of(number)
        self.data = lab.home / name
        self.agent = None
        self._flags: list = []
        self._env: dict = {}
        (layers := lab.root / "layers" / name).mkdir(parents=True)
        holder = Cluster.spawn(lab, ["unshare", "--net", "--mount", "sh", "-ec", OWN_FOLDERS, "sh", layers])
        assert holder.stdout.readline() == "ready\n", holder.stderr.read()
        self.pid = holder.pid

    def enter(self, cwd=None) -> list[str]:
        return ["nsenter", "--target", str(self.pid), "--net", "--mount", f"--wd={cwd or self.lab.work}"]

    def sh(self, script: str) -> str:
        done = subprocess.run([*self.enter(), "sh", "-ec", script], env=self.lab.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def mount_small_disk(self, folder: Path, size: int) -> Path:
        """A tmpfs that only this host has. Returns where it can be seen from outside."""
        self.sh(f"mkdir -p {folder}; mount -t tmpfs -o size={size} small {folder}")
        return Path(f"/proc/{self.pid}/root{folder}")

    def add_address(self, address: str, device: str = "eth0") -> None:
        size = "64 nodad" if ":" in address else "24"
        self.sh(f"ip addr add {address}/{size} dev {device}; ip link set {device} up")

    def agent_command(self, token: str) -> list:
        return ["agent", "--server", self.lab.url, "--token", token, "--name", self.name, "--data-dir", self.data]

    def join(self, *flags, gpus=None, fleet="default", env=None) -> "Host":
        token = self.lab.cli("node", "token", "--fleet", fleet).stdout.strip()
        offer = [] if "--cpus" in flags else self.lab.offer
        self._flags = [*self.agent_command(token), *offer, *flags]
        self._env = self.lab.daemon_env | {"INSPAN_TEST_GPU_SEED": self.name} | (env or {})
        self._env |= {"INSPAN_TEST_GPUS": gpus} if gpus else {}
        return self.start_agent()

    def spawn_agent(self) -> None:
        with (self.lab.root / "daemons.log").open("a") as log:
            self.agent = self.lab.spawn(["inspan", *self._flags], host=self, env=self._env, stdout=log, stderr=log)

    def start_agent(self) -> "Host":
        self.spawn_agent()
        self.lab.until_node(self.name, "idle", "running", "draining")
        return self

    def kill_agent(self) -> None:
        self.agent.kill()
        self.agent.wait(DEADLINE)

    def bytes_sent(self) -> int:
        (line,) = [line for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines() if "eth0:" in line]
        return int(line.partition(":")[2].split()[8])

    def cut(self) -> None:
        """Its packets vanish, with no reset and no error for either side."""
        self.lab.head.sh(f"ip link set {self.name} nomaster")

    def pids(self) -> list[int]:
        """The processes on this host, but for the one that holds its namespaces."""
        own, found = os.readlink(f"/proc/{self.pid}/ns/net"), []
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(OSError):
                if pid != self.pid and os.readlink(f"/proc/{pid}/ns/net") == own:
                    found.append(pid)
        return found

    def die(self) -> None:
        """As at a loss of power, its packets vanish and all its processes end. `mend` and `start_agent` boot it."""
        self.cut()
        while pids := self.pids():
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def mend(self) -> None:
        self.lab.head.sh(f"ip link set {self.name} master lab")


class Lab(Cluster):
    """The server, the CLI and `api` are on the head, which is no node. `add_node` gives it some."""

    def __init__(self, build: Path, ipv6: bool = False, **options):
        self.ipv6 = ipv6
        for program in ("ip", "nsenter", "unshare"):
            needs_program(program)
        super().__init__(build, **options | {"own_agent": False})
        # Jobs under other accounts must get to their working folders, and find nothing else.
        self.root.chmod(0o711)
        self.env["PATH"] += ":/usr/sbin:/sbin"
        self.hosts: list[Host] = []
        self.head = Host(self, "head", 1)
        # Left to itself a bridge borrows a port's address, and cutting that host off would cut off the others too.
        self.head.sh("ip link add lab address 02:00:00:00:00:01 type bridge")
        self.head.add_address(self.head.address, "lab")
        self.address = f"[{self.head.address}]:{self.port}" if self.ipv6 else f"{self.head.address}:{self.port}"
        self.url = f"https://{self.address}"

    def address_of(self, number: int) -> str:
        return f"{IPV6_NETWORK}{number}" if self.ipv6 else f"{NETWORK}.{number}"

    def start(self) -> "Lab":
        self.start_server()
        return self

    def add_host(self, name: str) -> Host:
        host = Host(self, name, len(self.hosts) + 2)
        self.hosts.append(host)
        self.head.sh(f"ip link add {name} type veth peer eth0 netns {host.pid}; ip link set {name} master lab up")
        host.add_address(host.address)
        return host

    def add_node(self, name: str, *flags, **options) -> Host:
        return self.add_host(name).join(*flags, **options)

    def spawn(self, argv, env=None, host: Host | None = None, **options) -> subprocess.Popen:
        return super().spawn([*(host or self.head).enter(options.get("cwd")), *argv], env=env, **options)

    def add_user(self, name: str, *flags) -> dict:
        """The environment in which the CLI is that user's."""
        return {"INSPAN_TOKEN": self.cli("user", "add", name, *flags).stdout.strip()}

    def nodes(self) -> dict[str, dict]:
        return {node["name"]: node for node in self.call("GET", "cluster/state")["nodes"]}

    def until_node(self, name: str, *statuses: str) -> None:
        eventually(lambda: self.nodes().get(name, {}).get("status") in statuses, f"{name} to be {statuses}")

    def until_job(self, run: str, job: int, status: str) -> None:
        eventually(lambda: self.show(run)["jobs"][job]["status"] == status, f"job {job} of {run} to be {status}")

    def dial(self, host: str, port: int) -> socket.socket:
        def on_head() -> socket.socket:
            with open(f"/proc/{self.head.pid}/ns/net") as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.create_connection((host, port), DEADLINE)

        # A namespace is entered by one thread, which then ends.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(on_head).result()

    def connect(self, ca: Path | None = None) -> ssl.SSLSocket:
        plain = self.dial(self.head.address, self.port)
        context = ssl.create_default_context(cafile=ca or self.data / "ca.pem")
        return context.wrap_socket(plain, server_hostname=self.head.address)

    def api(self, method: str, path: str, body=None, token: str | None = None, headers=None) -> Answer:
        if not list(self.home.glob("contexts/*.json")):
            raise ConnectionError("the server has not made its certificates yet")
        return super().api(method, path, body, token, headers)

    def connection(self) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection(self.head.address, self.port)
        connection.sock = self.connect()
        return connection

    def close(self) -> None:
        crashed = self.server is not None and self.server.poll() is not None
        log = self.daemon_log()
        with contextlib.suppress(Exception):
            for project in self.call("GET", "projects"):
                for run in self.call("GET", f"runs?project={project['name']}"):
                    self.call("POST", f"runs/{run['id']}/stop?project={project['name']}", {"abort": True})
        self.server = None
        super().close()
        assert not crashed, f"the server ended by itself:\n{log}"
