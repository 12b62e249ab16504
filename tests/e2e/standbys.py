"""A cluster of two servers that share PostgreSQL, with one node whose agent and CLI know both."""

import contextlib
import http.client
import shutil
import signal
import subprocess

from cluster import Cluster
from machine import DEADLINE, eventually
from postgres import Link, reserve_port


class Server:
    """It reaches the database through a link of its own."""

    def __init__(self, cluster: "Pair", name: str, postgres, database: str):
        self.cluster, self.home = cluster, cluster.root / name
        self.data = self.home / "server"
        self.data.mkdir(parents=True)
        self.link = Link(postgres.port)
        self.database = database.replace(f":{postgres.port}/", f":{self.link.port}/")
        self.reservation = reserve_port()
        self.port = self.reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.process: subprocess.Popen | None = None

    def start(self) -> None:
        argv = ["inspan", "server", "--no-agent", "--listen", f"127.0.0.1:{self.port}", "--database", self.database]
        with (self.cluster.root / "daemons.log").open("a") as log:
            self.process = self.cluster.spawn(argv, env={"INSPAN_HOME": str(self.home)}, stdout=log, stderr=log)
        eventually(self.health, "the server to answer")

    def health(self) -> tuple[int, str] | None:
        with contextlib.suppress(OSError, http.client.HTTPException):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=0.5)) as connection:
                connection.request("GET", "/healthz")
                answer = connection.getresponse()
                return answer.status, answer.read().decode()

    def leads(self) -> bool:
        return (self.health() or [0])[0] == 200


class Pair(Cluster):
    def __init__(self, build, postgres, **options):
        super().__init__(build, own_agent=False, **{**options, "unprivileged": False})
        self.database = postgres.new_database()
        self.servers = [Server(self, name, postgres, self.database) for name in ("first", "second")]
        self.url = ",".join(server.url for server in self.servers)

    def start(self) -> "Pair":
        first, second = self.servers
        first.start()
        eventually(first.leads, "the first server to lead")
        shutil.copy(first.data / "secret-key", second.data)
        second.start()
        self.data = first.data
        self.env |= {"INSPAN_SERVER": self.url, "INSPAN_TOKEN": self.token}
        self.start_agent()
        self.until_connected()
        return self

    @property
    def token(self) -> str:
        return (self.servers[0].data / "admin-token").read_text().strip()

    def leader(self) -> Server:
        return eventually(lambda: next(filter(Server.leads, self.servers), None), "a server to lead")

    def standby(self) -> Server:
        return self.servers[self.servers.index(self.leader()) - 1]

    def connection(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.leader().port, timeout=DEADLINE)

    def close(self) -> None:
        for server in self.servers:
            if server.process:
                server.process.send_signal(signal.SIGKILL)
            server.link.close()
            server.reservation.close()
        super().close()
