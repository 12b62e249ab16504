"""Measures of the web page."""

import contextlib
import gzip
import json
import sqlite3
import statistics
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.inspan import Inspan
from bench.rigs import rig
from bench.table import Row, at_most

NODES = 1000
GPUS = 8

# Calls back in the frame after the one in which the selector first has so many matches, with the time since navigation.
DRAWN = """
const [selector, count, done] = arguments;
const finish = () => done(performance.now());
const look = () => requestAnimationFrame(document.querySelectorAll(selector).length < count ? look : finish);
look();
"""


def copy_the_node(database: Path) -> None:
    """With its jobs, until there are enough. The copies have no agents, so the server takes them for silent."""
    with contextlib.closing(sqlite3.connect(database)) as db, db:
        (node,) = (json.loads(record) for (record,) in db.execute("SELECT record FROM nodes"))
        runs = [run for (run,) in db.execute("SELECT run FROM live_runs")]
        for copy in range(1, NODES):
            name, shift = f"node-{copy}", {"shift": 100 * copy, "last": max(runs), "first": min(runs)}
            node["name"], node["hardware"]["labels"] = name, {"rack": f"r{copy // 20}"}
            db.execute("INSERT INTO nodes VALUES (?, ?)", (name, json.dumps(node)))
            for table, key, columns in (
                (
                    "runs",
                    "id",
                    "project, name || :shift, user_name, NULL, submitted_at, spec, origin, parent, 0, words",
                ),
                ("run_states", "run", "state, status"),
                ("live_runs", "run", "project, parent, sealed"),
                (
                    "attempts",
                    "run",
                    "job, number, json_set(record, '$.key.run', run + :shift, '$.node', :node), NULL, NULL",
                ),
            ):
                sql = f"INSERT INTO {table} SELECT {key} + :shift, {columns} FROM {table}"
                sql += f" WHERE {key} BETWEEN :first AND :last"
                db.execute(sql, shift | {"node": name})


@contextlib.contextmanager
def browser_at(inspan: Inspan, folder: Path) -> Iterator[tuple[Any, str]]:
    with contextlib.closing(rig("browser").Browser(folder / "chromium")) as browser:
        link = inspan.call("ui", "--print").strip()
        browser.driver.get(link)
        browser.until("Log out")
        yield browser.driver, link.partition("#")[0]


def time_to_draw(driver: Any, address: str, selector: str, count: int) -> float:
    def once() -> float:
        driver.get("about:blank")
        driver.get(address)
        return float(driver.execute_async_script(DRAWN, selector, count))

    return statistics.median(once() for _ in range(5))


def load_times(inspan: Inspan, folder: Path, long_run: str) -> Iterator[Row]:
    with browser_at(inspan, folder) as (driver, url):
        request = urllib.request.Request(f"{url}assets/app.js", headers={"Accept-Encoding": "gzip"})
        with urllib.request.urlopen(request) as answer:
            script = answer.read()
        gzip.decompress(script)
        yield Row("The page's script, as it is sent", "KB", [len(script) / 1024], at_most(200, "KB"), 0)
        overview = time_to_draw(driver, url, ".small i", NODES * GPUS)
        yield Row("The overview of 1,000 nodes and 8,000 jobs, drawn", "ms", [overview], at_most(1000, "ms"), 0)
        log = time_to_draw(driver, f"{url}#/runs/main/{long_run}", ".log", 1)
        yield Row("A run's page with the end of a 1GB log, drawn", "ms", [log], at_most(1000, "ms"), 0)
