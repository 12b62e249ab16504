"""The REST API: tokens, idempotency keys, and its description."""

import re
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from cluster import REPOSITORY
from machine import DEADLINE, eventually

HEADERS = "".join(path.read_text() for path in sorted((REPOSITORY / "src/protocol/api").glob("*.h")))
DECLARED = re.findall(r'\{"([A-Z]+)",\s+"(/[^"]*)"', HEADERS)
AGENT_LINK = "/api/v1/agent/link"


def schema_of(part: dict, description: dict) -> dict:
    """The schema of a request or an answer, with the named schemas that it may refer to."""
    return part["content"]["application/json"]["schema"] | {"components": description["components"]}


def test_every_route_but_health_needs_the_right_token(cluster):
    run = cluster.submit("sleep 1000")
    agent_token = (cluster.data / "agent-token").read_text().strip()
    for method, path in [*DECLARED, ("GET", "/no/such/route")]:
        other_kind = cluster.token if path == AGENT_LINK else agent_token
        start, secret, fingerprint = cluster.token.rsplit("_", 2)
        near_misses = [f"{start}_{other}_{fingerprint}" for other in (secret[:-1], secret + "0")]
        for token in ("", "wrong", *near_misses, other_kind):
            body = cluster.task("true") if method == "POST" else None
            answer = cluster.api(method, path.format(run=run, name="main", id=1, gpu=0), body, token=token)
            assert answer.status == {"/healthz": 200, "/": 200, "/assets/{name}": 404}.get(path, 401), (
                method,
                path,
                token,
            )
    assert [shown["name"] for shown in cluster.json("ps", "-a")] == [run]
    cluster.until(run, "running")


def test_tokens_are_private_and_stored_only_as_hashes(cluster):
    assert (cluster.data / "admin-token").read_text().strip() == cluster.token
    files = [cluster.data / name for name in ("admin-token", "agent-token", "secret-key")]
    # The harness has made the server's folder with an ordinary mode, as someone who writes a config.yml first does.
    for path in (*cluster.data.iterdir(), cluster.agent_data, *cluster.home.glob("contexts/*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    stored = b"".join(path.read_bytes() for path in cluster.data.glob("*.db*"))
    commands = str(cluster.of_each_process(lambda process: process.cmdline())).encode()
    assert not any(path.read_bytes().strip() in stored + commands for path in files)


def test_deleting_the_token_file_replaces_the_token(cluster):
    old = cluster.token
    cluster.stop_server()
    (cluster.data / "admin-token").unlink()
    assert cluster.start().api("GET", "runs", token=old).status == 401
    assert cluster.json("ps") == []


def test_an_agent_of_another_protocol_is_told_what_to_upgrade(cluster):
    answer = cluster.api("GET", f"{AGENT_LINK}?protocol=999", token=(cluster.data / "agent-token").read_text().strip())
    assert answer.status == 409 and "upgrade the server" in answer.json()["message"]


def test_a_repeated_update_changes_nothing_and_starts_nothing(cluster):
    def apply(key: str, priority: int) -> dict:
        task = cluster.task("sleep 1000", name="train", priority=priority)
        return cluster.call("POST", "runs?update=true", task, headers={"Idempotency-Key": key})

    run = apply("first", 1)["id"]
    assert [apply(key, priority)["priority"] for key, priority in [("second", 2), ("third", 3), ("second", 2)]] == [
        2,
        3,
        3,
    ]
    cluster.cli("stop", "-y", "-x", "train")
    assert apply("third", 3)["id"] == run


def test_an_idempotency_key_gives_one_run_for_good(cluster):
    def submit(key: str = "same") -> int:
        return cluster.call("POST", "runs", cluster.task("echo ran >>runs"), headers={"Idempotency-Key": key})["id"]

    with ThreadPoolExecutor(8) as pool:
        (run,) = set(pool.map(submit, ["same"] * 16))
    cluster.until(run, "done")
    assert submit() == run
    cluster.kill_server()
    cluster.start()
    assert submit() == run and cluster.read_when_written("runs") == "ran"
    assert submit("other") != run


def test_a_plain_configuration_is_all_that_a_submission_needs(cluster):
    run = cluster.call("POST", "runs", {"commands": ["echo $A"], "env": {"A": "1"}})["name"]
    assert cluster.cli("logs", "-f", run).stdout == "1\n"


def test_runs_come_in_pages(cluster):
    for _ in range(5):
        cluster.submit("true")
    pages = [cluster.call("GET", f"runs?all=true&limit=2{before}") for before in ("", "&before=4", "&before=2")]
    assert [[run["id"] for run in page] for page in pages] == [[5, 4], [3, 2], [1]]


@pytest.mark.cluster(gpus="A100:40GB:2")
def test_the_description_has_every_route_and_real_answers_follow_it(cluster):
    description = cluster.call("GET", "openapi.json")
    operations = {
        (method.upper(), path): it for path, item in description["paths"].items() for method, it in item.items()
    }
    assert operations.keys() == set(DECLARED)
    assert len({operation["operationId"] for operation in operations.values()}) == len(operations)

    task = cluster.task("sleep 1000", resources={"gpu": "1..2"}, env={"A": "1"}, retry=True)
    runs = [cluster.submit("exit 1"), *(cluster.submit("sleep 1000", resources={"gpu": 2}) for _ in range(2))]
    cluster.until(runs[0], "failed")
    eventually(lambda: cluster.json("metrics", runs[1])["jobs"][0]["samples"])
    checked = 0
    for (method, path), operation in sorted(operations.items()):
        in_path = [parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "path"]
        assert in_path == re.findall(r"{(\w+)}", path) and operation["summary"]
        reads = method == "GET" and not re.search("{name}|outputs|pods", path)
        if "content" not in operation["responses"]["200"] or not (reads or path.endswith(("/runs", "/plans", "/stop"))):
            continue
        body = None if method == "GET" else {"abort": True} if path.endswith("/stop") else task
        if body:
            jsonschema.validate(body, schema_of(operation["requestBody"], description))
        schema = schema_of(operation["responses"]["200"], description)
        for run in runs:
            jsonschema.validate(cluster.call(method, path.format(run=run), body), schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(
                dict.fromkeys(("name", "nodes", "run", "project", "projects", "runs", "max_upload", "rows"), [1]),
                schema,
            )
        refused = cluster.api(method, path.format(run="none") + "?misspelt=1", body)
        assert refused.status == 400
        jsonschema.validate(refused.json(), schema_of(operation["responses"]["default"], description))
        checked += 1
    assert checked >= 14


def test_the_description_requires_every_field_of_an_answer_and_none_of_a_request(cluster):
    description = cluster.call("GET", "openapi.json")
    stop = description["paths"]["/api/v1/runs/{run}/stop"]["post"]
    jsonschema.validate({}, schema_of(stop["requestBody"], description))
    answer = cluster.call("POST", f"runs/{cluster.submit('sleep 1000')}/stop", {})
    assert schema_of(stop["responses"]["200"], description)["$ref"] == "#/components/schemas/RunView"
    assert description["components"]["schemas"]["RunView"]["required"] == list(answer)

    # This route takes and gives the same struct.
    missing = next(item["post"] for path, item in description["paths"].items() if path.endswith("/missing"))
    jsonschema.validate({}, schema_of(missing["requestBody"], description))
    with pytest.raises(jsonschema.ValidationError, match="'hashes' is a required property"):
        jsonschema.validate({}, schema_of(missing["responses"]["200"], description))


def test_the_web_pages_types_are_those_of_the_description(cluster):
    command = ["node", REPOSITORY / "web/generate-types.js", next(cluster.home.glob("contexts/local-*.json"))]
    generated = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=DEADLINE, check=True).stdout
    committed = (REPOSITORY / "web/src/types.ts").read_text()
    assert committed.splitlines() == generated.splitlines(), "web/src/types.ts is stale: run ./dev web-types"
