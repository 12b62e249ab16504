"""A cluster that rents from the example's backend, whose machines are real agents."""

import json
import os
import shutil

from cluster import REPOSITORY, Cluster
from machine import cgroups_named, eventually

EXAMPLE = REPOSITORY / "examples/autoscale"

# Before and after the example's own work, it runs whatever the test has put in a file.
WRAPPER = """#!/bin/sh
cd "$(dirname "$0")"
request=$(cat)
echo "$1 $request" >> calls
if [ -e "before-$1" ]; then . "./before-$1"; fi
echo "$request" | ./provision.py "$1"
if [ -e "after-$1" ]; then . "./after-$1"; fi
"""


class Renting(Cluster):
    def __init__(self, build, config="", backend_settings=None, **options):
        backend = {"name": "here", "type": "command", "program": "./backend/run", "catalog": "./backend/catalog.csv"}
        config += f"backends: [{json.dumps(backend | (backend_settings or {}))}]"
        super().__init__(build, own_agent=False, config=config, **options)
        self.backend = shutil.copytree(EXAMPLE, self.data / "backend")
        (self.backend / "run").write_text(WRAPPER)
        (self.backend / "run").chmod(0o755)
        os.chown(self.backend, self.data.stat().st_uid, -1)

    def fleet(self, nodes="0..4", idle_duration="1h", code=0, **fields):
        file = {"type": "fleet", "name": "cloud", "nodes": nodes, "idle_duration": idle_duration, **fields}
        return self.cli("apply", "-y", "-f", self.write("fleet.yml", json.dumps(file)), code=code)

    def state(self):
        return self.call("GET", "cluster/state")

    def machines(self):
        return list(self.home.glob("inspan-example-machines-*/*"))

    def calls(self, verb):
        lines = (self.backend / "calls").read_text().splitlines()
        return [json.loads(line.split(" ", 1)[1]) for line in lines if line.startswith(verb)]

    def until_empty(self):
        eventually(lambda: not (state := self.state())["nodes"] + state["launches"], "every machine to be gone")
        assert self.machines() == []

    def cgroups(self):
        identities = [json.loads(path.read_text()) for path in self.home.glob("*/*/data/identity.json")]
        return super().cgroups() | {
            group for each in identities for group in cgroups_named(f"inspan-{each['incarnation']}")
        }
