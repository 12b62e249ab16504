"""Measures of the proxy, beside nginx in front of the same program."""

import json
import os
import re
import signal
import statistics
import sys
import time
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.inspan import Inspan
from bench.measures import seconds_of
from bench.processes import BenchError, Programs, listens
from bench.table import Row, Target, at_most, ratio_at_least

# Only the proxy can connect to a replica, so nginx is given twins of the two replicas.
REPLICA, STREAMER, PEER, REPLICA_TWIN, STREAMER_TWIN = 8001, 8002, 8003, 8004, 8005
ROLLOUTS = 20
CHUNKS = 200

CONFIG = """daemon off; pid %s.pid; user root; worker_processes %s; events { worker_connections 4096; }
http { access_log off; keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .; %s }"""
ANSWERING = "server { listen 127.0.0.1:PORT; return 200 'a short answer'; }"
PROXYING = f"""upstream replica {{ server 127.0.0.1:{REPLICA_TWIN}; keepalive 128; keepalive_requests 100000000; }}
server {{ listen 127.0.0.1:{PEER}; proxy_http_version 1.1; proxy_set_header Connection "";
  location / {{ proxy_pass http://replica; }}
  location /events {{ proxy_pass http://127.0.0.1:{STREAMER_TWIN}; proxy_buffering off; }} }}"""

# Each line is the time at which it was sent.
STREAMING = f"""
import http.server, sys, time
class Lines(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for _ in range({CHUNKS}):
            time.sleep(0.005)
            self.wfile.write(b"%f\\n" % time.time())
http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Lines).serve_forever()
"""


@dataclass(frozen=True)
class Load:
    per_second: float
    median_ms: float
    requests: int
    failures: int

    @staticmethod
    def of(report: str) -> "Load":
        def figures(pattern: str) -> tuple[str, ...]:
            found = re.search(pattern, report)
            if not found:
                raise BenchError(f"wrk said: {report}")
            return found.groups()

        median, unit = figures(r"50%\s+([\d.]+)(\w+)")
        troubles = " ".join(re.findall(r"(?:Socket errors|Non-2xx or 3xx responses):(.*)", report))
        return Load(
            float(figures(r"Requests/sec:\s+([\d.]+)")[0]),
            float(median) * {"us": 0.001, "ms": 1, "s": 1000}[unit],
            int(figures(r"(\d+) requests in")[0]),
            sum(map(int, re.findall(r"\d+", troubles))),
        )


class Front:
    def __init__(self, inspan: Inspan, folder: Path, nginx: Path) -> None:
        self.inspan, self.folder, self.nginx, self.programs = inspan, folder, nginx, Programs(folder)
        self.authorization = "Bearer " + (folder / "server" / "admin-token").read_text().strip()
        (folder / "replica.conf").write_text(CONFIG % ("PORT", 1, ANSWERING))
        (folder / "streamer.py").write_text(STREAMING)

    def serve(self, name: str, port: int | str, *flags: str) -> str:
        nginx = f'sed "s/PORT/$PORT/" replica.conf > $PORT.conf; exec {self.nginx} -e stderr -p . -c $PORT.conf'
        command = f"exec {sys.executable} streamer.py $PORT" if port == STREAMER else nginx
        file = self.folder / f"{name}.yml"
        file.write_text(json.dumps({"type": "service", "name": name, "port": port, "commands": [command]}))
        return str(json.loads(self.inspan.call("apply", "-y", "--json", "-f", str(file), *flags))["service"]["url"])

    def wrk(self, url: str, connections: int, seconds: int) -> list[str]:
        flags = f"--latency --threads 1 --connections {connections} --duration {seconds}s --timeout 10s"
        return ["wrk", *flags.split(), "--header", f"Authorization: {self.authorization}", url]

    def load(self, url: str, connections: int) -> Load:
        load = Load.of(self.programs.call(*self.wrk(url, connections, 3)))
        if load.failures:
            raise BenchError(f"{load.failures} requests to {url} failed")
        return load

    @contextmanager
    def under_load(self, url: str) -> Iterator[list[Load]]:
        """The list has the load's figures afterwards."""
        loads: list[Load] = []
        with self.programs.stream(*self.wrk(url, 64, 600)) as (pid, output):
            yield loads
            os.kill(pid, signal.SIGINT)
            loads.append(Load.of(b"".join(iter(lambda: os.read(output, 4096), b"")).decode()))

    def chunk_delay(self, url: str) -> float:
        request = urllib.request.Request(url, headers={"Authorization": self.authorization})
        with urllib.request.urlopen(request) as answer:
            return statistics.median(1000 * (time.time() - float(line)) for line in answer)

    def run_time(self, url: str) -> float:
        with self.under_load(url):
            return statistics.median(1000 * seconds_of(lambda: self.inspan.run("true")) for _ in range(50))


@contextmanager
def start_peer(front: Front) -> Iterator[None]:
    (front.folder / "peer.conf").write_text(CONFIG % ("peer", "auto", PROXYING))
    (front.folder / "twin.conf").write_text(CONFIG % ("twin", 1, ANSWERING.replace("PORT", str(REPLICA_TWIN))))
    daemon, nginx = front.programs.daemon, (front.nginx, "-e", "stderr", "-p", ".", "-c")
    with (
        daemon(*nginx, "twin.conf", ready=lambda: listens(REPLICA_TWIN)),
        daemon(sys.executable, "streamer.py", str(STREAMER_TWIN), ready=lambda: listens(STREAMER_TWIN)),
        daemon(*nginx, "peer.conf", ready=lambda: listens(PEER)),
    ):
        yield


def beside_nginx(front: Front) -> Iterator[Row]:
    urls = [front.serve("fixed", REPLICA), f"http://127.0.0.1:{PEER}/"]
    streams = [front.serve("streamer", STREAMER), f"{urls[1]}events"]
    busy = zip(*([front.load(url, 64) for url in urls] for _ in range(3)))
    rates, medians = zip(*((median(loads, "per_second"), median(loads, "median_ms")) for loads in busy))
    yield Row("Requests on 64 connections", "a second", rates, ratio_at_least(0.5), 0)
    close_behind = Target("at most 1 ms more", lambda figures: figures[0] - figures[1] <= 1)
    yield Row("Their median latency", "ms", medians, close_behind, 2)
    direct = front.load(f"http://127.0.0.1:{REPLICA_TWIN}/", 1).median_ms
    added = [front.load(url, 1).median_ms - direct for url in urls]
    yield Row("Added to the median, on one connection", "ms", added, at_most(1, "ms"), 3)
    yield Row(
        "A streamed chunk's delay, median", "ms", [front.chunk_delay(url) for url in streams], at_most(1, "ms"), 2
    )
    yield Row("`inspan run -- true` under that load, median", "ms", [front.run_time(url) for url in urls])


def median(loads: Sequence[Load], figure: str) -> float:
    return float(statistics.median(getattr(load, figure) for load in loads))


def rollouts(front: Front) -> Iterator[Row]:
    with front.under_load(front.serve("rolled", "auto")) as loads:
        for _ in range(ROLLOUTS):
            front.serve("rolled", "auto", "--restart")
    yield Row(
        f"Failed in {ROLLOUTS} rollouts, of {loads[0].requests:,}",
        "requests",
        [loads[0].failures],
        at_most(0, "requests"),
        0,
    )
