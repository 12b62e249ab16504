"""A real PostgreSQL on loopback, and a link to it that can be cut."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from pathlib import Path

NOBODY = 65534


def programs() -> Path | None:
    """Those that are installed, or else those that ./dev test --all unpacks."""
    roots = (Path("/"), Path(__file__).resolve().parents[2] / "build/tools/postgresql")
    return next((path.parent for root in roots for path in root.glob("usr/lib/postgresql/*/bin/initdb")), None)


def reserve_port() -> socket.socket:
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held


class Postgres:
    """With PostgreSQL's own defaults. Its databases belong to a role with no special rights."""

    def __init__(self, machine=None):
        """On loopback, or else in the network of a lab's machine."""
        self._host = machine.address if machine else "127.0.0.1"
        self._enter = []
        self.root = Path(tempfile.mkdtemp(prefix="inspan-postgres-"))
        self._bin = programs()
        self._account = {}
        if os.geteuid() == 0:
            # It refuses root, and the checkout may be in a home that others cannot enter.
            self._account = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            os.chown(self.root, NOBODY, NOBODY)
            if not self._bin.is_relative_to("/usr"):
                shutil.copytree(self._bin.parents[3], self.root / "usr", symlinks=True)
                self._bin = self.root / "usr" / self._bin.relative_to(self._bin.parents[3])
        if machine:
            self._enter = [shutil.which("nsenter"), f"--net=/proc/{machine.pid}/ns/net", f"-S{NOBODY}", f"-G{NOBODY}"]
            self._account = {}
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        self.password = secrets.token_hex(8)
        self.server_url = f"postgresql://postgres@127.0.0.1:{self.port}"

    def __enter__(self):
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all all scram-sha-256\n"
        (self.root / "data/pg_hba.conf").write_text(rules)
        self.start()
        self.sql(f"CREATE ROLE inspan LOGIN PASSWORD '{self.password}'")
        return self

    def __exit__(self, *_):
        with contextlib.suppress(AssertionError):
            self.stop()
        self._reservation.close()
        shutil.rmtree(self.root)

    def _run(self, program, *args) -> str:
        options = {"cwd": self.root, "env": {}, "capture_output": True, "text": True, **self._account}
        done = subprocess.run([*self._enter, self._bin / program, *args], **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def start(self) -> None:
        self._run(
            "pg_ctl",
            "start",
            "-D",
            "data",
            "-l",
            "log",
            "-o",
            f"-h {','.join({self._host, '127.0.0.1'})} -p {self.port} -k ''",
        )

    def stop(self, mode="immediate") -> None:
        self._run("pg_ctl", "stop", "-D", "data", "-m", mode)

    def sql(self, statement: str, url: str | None = None) -> str:
        return self._run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", "-c", statement, url or self.server_url).strip()

    def new_database(self) -> str:
        name = "inspan_" + secrets.token_hex(4)
        self.sql(f"CREATE DATABASE {name} OWNER inspan")
        return f"postgresql://inspan:{self.password}@{self._host}:{self.port}/{name}"


class Link:
    """Passes connections on to a port. While it is cut, bytes wait, with no error for either side."""

    def __init__(self, port: int):
        self.whole = threading.Event()
        self.whole.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, args=[port], daemon=True).start()

    def _accept(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while near := self._listener.accept()[0]:
                if (far := socket.socket()).connect_ex(("127.0.0.1", port)) != 0:
                    near.close()
                    continue
                for ends in ((near, far), (far, near)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source: socket.socket, target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while (data := source.recv(1 << 16), self.whole.wait())[0]:
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.whole.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
