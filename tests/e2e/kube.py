"""A real Kubernetes control plane beside a cluster of inspan's, with inspan-kube between them."""

import contextlib
import http.client
import json
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml

from cluster import REPOSITORY, Cluster
from machine import DEADLINE, eventually
from postgres import reserve_port

CHART = REPOSITORY / "deploy/helm/inspan"
TOKENS = {"admin": "system:masters", "guest": "guests"}


def gpu_pod(name: str, annotations=None, cpu=None, spec=None, **asks) -> dict:
    """`asks` are gpu, gpumem, gpumem_percentage and gpucores."""
    limits = {f"nvidia.com/{key.replace('_', '-')}": str(value) for key, value in asks.items()}
    container = {"name": "work", "image": "none", "resources": {"limits": limits | ({"cpu": cpu} if cpu else {})}}
    metadata = {"name": name, "annotations": annotations or {}}
    return {"metadata": metadata, "spec": {"containers": [container], "restartPolicy": "Never", **(spec or {})}}


class ControlPlane:
    """etcd and the API server, whose programs `cluster` starts. Each user's token is their name."""

    def __init__(self, cluster: Cluster, build: Path, host="127.0.0.1"):
        self.cluster, self.host = cluster, host
        self.bin = build / "tools/kubernetes/bin"
        if not (self.bin / "kube-apiserver").exists():
            pytest.skip("needs the Kubernetes that ./dev test --all fetches")
        (folder := cluster.root / "kube").mkdir()
        self.folder = folder
        self._reserved = []
        self.port = self.free_port() if host == "127.0.0.1" else 443
        self._context = None

    def free_port(self) -> int:
        self._reserved.append(reserve_port())
        return self._reserved[-1].getsockname()[1]

    def daemon(self, program, *args, **options) -> subprocess.Popen:
        with (self.folder / f"{Path(program).name}.log").open("a") as log:
            return self.cluster.spawn([self.bin / program, *args], stdout=log, stderr=log, cwd=self.folder, **options)

    def run(self, *argv, code=0, **options) -> str:
        env = {"KUBECONFIG": self.kubeconfig(), "PATH": f"{self.bin}:{self.cluster.env['PATH']}"}
        child = self.cluster.spawn(argv, env=env, **options)
        out, err = child.communicate(timeout=DEADLINE)
        assert child.returncode == code, out + err
        return out if code == 0 else err

    def start(self, *flags: str) -> "ControlPlane":
        clients, peers = (f"http://127.0.0.1:{self.free_port()}" for _ in range(2))
        self.daemon(
            "etcd", "--listen-client-urls", clients, "--advertise-client-urls", clients, "--listen-peer-urls", peers
        )
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "sa.key", "2048"], check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(
            "".join(f"{user},{user},{user},{group}\n" for user, group in TOKENS.items())
        )
        self._flags = [
            f"--etcd-servers={clients}",
            "--cert-dir=.",
            f"--bind-address={self.host}",
            f"--secure-port={self.port}",
        ]
        self._flags += [
            f"--advertise-address={self.host}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
        ]
        self._flags += [
            "--service-account-key-file=sa.key",
            "--service-account-signing-key-file=sa.key",
            "--service-account-issuer=https://test",
        ]
        self._flags += ["--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--allow-privileged"]
        self._flags += flags or ["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition"]
        self.start_api_server()
        return self

    def start_api_server(self) -> None:
        self.api_server = self.daemon("kube-apiserver", *self._flags)

        def is_ready() -> bool:
            assert self.api_server.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-3000:]
            with contextlib.suppress(OSError, http.client.HTTPException):
                return all(self.request("GET", path)[0] == 200 for path in ("/readyz", "/api/v1/namespaces/default"))

        eventually(is_ready, "the API server")

    def kubeconfig(self, user="admin", **context) -> str:
        cluster = {"server": f"https://{self.host}:{self.port}", "certificate-authority": "apiserver.crt"}
        config = {"apiVersion": "v1", "kind": "Config", "current-context": "test"}
        config |= {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": user}}],
        }
        config |= {"contexts": [{"name": "test", "context": {"cluster": "test", "user": user, **context}}]}
        if not (path := self.folder / f"{user}.yml").exists():
            path.write_text(yaml.safe_dump(config))
        return str(path)

    def connection(self) -> http.client.HTTPConnection:
        self._context = self._context or ssl.create_default_context(cafile=self.folder / "apiserver.crt")
        connection = http.client.HTTPConnection(self.host, self.port)
        connection.sock = self._context.wrap_socket(self.cluster.dial(self.host, self.port), server_hostname=self.host)
        return connection

    def request(self, method: str, path: str, body=None) -> tuple[int, bytes]:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with contextlib.closing(self.connection()) as connection:
            headers = {"Authorization": "Bearer admin", "Content-Type": kind}
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            return response.status, response.read()

    def call(self, method: str, path: str, body=None):
        """`path` is below /api/v1 unless it begins with a slash."""
        status, answer = self.request(method, path if path.startswith("/") else f"/api/v1/{path}", body)
        assert status < 300, answer
        return json.loads(answer)

    def create(self, pod: dict, namespace="default") -> str:
        return self.call("POST", f"namespaces/{namespace}/pods", pod)["metadata"]["name"]

    def pod(self, name: str, namespace="default") -> dict | None:
        status, answer = self.request("GET", f"/api/v1/namespaces/{namespace}/pods/{name}")
        return json.loads(answer) if status == 200 else None

    def grant(self, name: str, namespace="default") -> tuple[str, list[tuple[str, int, int]]]:
        """Once it is bound: its node, and each GPU's UUID, megabytes and percent."""
        pod = eventually(
            lambda: (now := self.pod(name, namespace))["spec"].get("nodeName") and now, f"{name} to be bound"
        )
        cards = [card.split(",") for card in pod["metadata"]["annotations"]["inspan.io/devices"].split(":")[:-1]]
        return pod["spec"]["nodeName"], [(uuid, int(memory), int(cores)) for uuid, _, memory, cores in cards]

    def until_event(self, name: str, words: str, namespace="default") -> None:
        def said():
            events = self.call("GET", f"namespaces/{namespace}/events?fieldSelector=involvedObject.name={name}")
            return any(words in event["message"] for event in events["items"])

        eventually(said, f"an event on {name} with '{words}'")

    def close(self) -> None:
        for reserved in self._reserved:
            reserved.close()


class PodCluster(Cluster):
    """Its nodes have real agents and no kubelets, so pods are bound and never start. The test is the webhook."""

    def __init__(self, build: Path, **options):
        super().__init__(build, own_agent=False, **{**options, "unprivileged": False})
        self.kube = ControlPlane(self, build)
        self.extender = f"127.0.0.1:{self.kube.free_port()}"

    def start(self, with_scheduler=True) -> "PodCluster":
        self.start_server()
        self.kube.start()
        (self.root / "token").write_text(self.cli("token", "create", "--kubernetes").stdout)
        self.start_broker()
        if with_scheduler:
            self.start_scheduler()
        return self

    def start_broker(self, user="admin") -> None:
        flags = ["--server", self.url, "--token-file", self.root / "token", "--kubeconfig", self.kube.kubeconfig(user)]
        with (self.root / "daemons.log").open("a") as log:
            self.broker = self.spawn(["inspan-kube", "scheduler", *flags, "--extender", self.extender], stderr=log)

    def start_scheduler(self, plain=False) -> subprocess.Popen:
        config = yaml.safe_load((CHART / "scheduler.yaml").read_text().replace("127.0.0.1:8080", self.extender))
        config["clientConnection"] = {"kubeconfig": self.kube.kubeconfig(), "qps": 5000, "burst": 10000}
        for key in ("extenders", "profiles", "percentageOfNodesToScore") if plain else ():
            del config[key]
        (path := self.kube.folder / "scheduler.yml").write_text(json.dumps(config))
        return self.kube.daemon("kube-scheduler", "--config", path, "--secure-port=0")

    def describe_node(self, name: str, labels=None, gpus=512, **spec) -> None:
        room = {"cpu": "64", "memory": "512Gi", "pods": "110", "nvidia.com/gpu": str(gpus)}
        status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
        self.kube.call("POST", "nodes", {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})

    def add_agent(self, name: str, gpus: str, mode="beside") -> None:
        env = self.daemon_env | {"INSPAN_TEST_GPUS": gpus, "INSPAN_TEST_GPU_SEED": name}
        env["INSPAN_JOIN_TOKEN"] = self.cli("node", "token").stdout.strip()
        flags = ["--server", self.url, "--name", name, "--data-dir", self.home / name, "--kubernetes", mode]
        with (self.root / "daemons.log").open("a") as log:
            self.spawn(["inspan", "agent", *flags, *self.offer], env=env, stderr=log)

    def add_node(self, name: str, gpus="A100:40GB:2", **node) -> list[str]:
        """Gives its GPUs' UUIDs."""
        self.describe_node(name, **node)
        self.add_agent(name, gpus)
        uuids = [gpu["uuid"] for gpu in eventually(lambda: self.nodes().get(name), f"{name} to join")["gpus"]]
        eventually(lambda: not self.call("GET", "cluster/state")["warnings"], "its pods to be counted")
        return uuids

    def nodes(self) -> dict[str, dict]:
        return {node["name"]: node for node in self.call("GET", "cluster/state")["nodes"]}

    def create(self, name: str, namespace="default", spec=None, **options) -> str:
        pod = gpu_pod(name, spec={"schedulerName": "inspan", **(spec or {})}, **{"gpu": 1, **options})
        return self.kube.create(pod, namespace)

    def remove(self, name: str, namespace="default") -> None:
        self.kube.call("DELETE", f"namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0")

    def until_pod(self, name: str, status: str, project="default") -> dict:
        def shown():
            answer = self.api("GET", f"runs/{name}?project={project}")
            return answer.status == 200 and answer.json()["status"] == status and answer.json()

        return eventually(shown, f"{name} to be {status}")

    def close(self) -> None:
        self.server = None
        super().close()
        self.kube.close()
