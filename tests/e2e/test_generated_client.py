"""A client that an outside generator makes from the OpenAPI description."""

import subprocess

import pytest

from machine import DEADLINE

PROGRAM = """
import * as api from "./api.js";

async function main(url: string, token: string) {
  Object.assign(api.defaults, { baseUrl: url, headers: { Authorization: `Bearer ${token}` } });
  let run = await api.submitRun({ name: "made", commands: ["echo by a generated client"] });
  while (!run.finished_at) run = await api.getRun("made", { afterVersion: run.version });
  console.log(run.status, await api.getLog("made"));
}
"""


@pytest.mark.heavy
def test_it_submits_a_run_and_reads_its_log(cluster, build):
    if not (modules := build / "tools/generator/node_modules").exists():
        pytest.skip("needs the generator that ./dev test --all fetches")

    def run(*argv):
        done = subprocess.run(argv, cwd=cluster.work, capture_output=True, text=True, timeout=DEADLINE)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (cluster.work / "node_modules").symlink_to(modules)
    (cluster.work / "openapi.json").write_bytes(cluster.api("GET", "openapi.json").body)
    cluster.write("package.json", '{"type": "module"}')
    cluster.write("use.ts", f"{PROGRAM}main({cluster.url!r}, {cluster.token!r});")
    run(modules / ".bin/oazapfts", "--optimistic", "openapi.json", "api.ts")
    run(modules / ".bin/tsc", "--strict", "--skipLibCheck", "--module", "node16", "use.ts")
    assert run("node", "use.js") == "done by a generated client\n\n"
