"""Mistakes get one clear sentence and change nothing, and no request harms the server."""

import contextlib
import json
import socket

import pytest

from machine import DEADLINE, MB

HEAD = "type: task\ncommands: [make]\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))

FILES = {
    "misspelt": ("type: task\ncomands: [make]\n", "t.yml:2: unknown key 'comands'; did you mean 'commands'?"),
    "inner": (HEAD + "resources:\n  memroy: 1GB\n", "t.yml:4: ", "did you mean 'memory'?"),
    "misplaced": (HEAD + "gpu: 1\n", "t.yml:3: unknown key 'gpu'; it goes under 'resources'"),
    "twice": (HEAD + "name: a\nname: b\n", "t.yml:4: 'name' is given twice, here and on line 3"),
    "conflict": (HEAD + "argv: [make]\n", "t.yml:3: ", "'commands' (line 2) and 'argv' (line 3) cannot both be given"),
    "unsupported": (HEAD + "instances: [a]\n", "t.yml:3: 'instances' is not supported"),
    "value": (HEAD + "resources:\n  gpu: 4..2\n", "t.yml:4: ", "put the smaller bound first"),
    "syntax": ("type: task\ncommands: [make\n", "t.yml:2: a bracket opened here is not closed"),
    "empty": ("", "t.yml:1: the file is empty"),
    "large": (HEAD + "#" * 2 * MB, "t.yml:1: ", "limit of 1MB"),
    "deep": (HEAD + "env: " + "[" * 100_000, "t.yml:3: ", "limit of 32 levels"),
    "deep-json": ('{"a":' * 100_000, "t.yml:1: ", "limit of 32 levels"),
    "bomb": (HEAD + BOMB, "t.yml:", "limit of 100"),
}

FLAGS = [
    (["pss"], "unknown command 'pss'; did you mean ps?"),
    (["ps", "--al"], "unknown flag '--al'; did you mean --all?"),
    (["ps", "-n", "x"], "--last: 'x' is not a whole number"),
    (["ps", "-n", "0"], "-n takes 1 or more"),
    (["token", "--json", "create"], "flags go after the command, as in `inspan token create ...`"),
    (["show"], "RUN is required"),
    (["show", "a", "b"], "unexpected argument 'b'"),
    (["event", "--since", "yesterday"], "--since: give an age such as 2h"),
    (["run"], "give a command to run"),
    (["run", "--gpus", "1", "--", "true"], "unknown flag '--gpus'; did you mean --gpu?"),
    (["ps", "--status", "over"], "--status: 'over' is not a status; write pending, "),
    (["ps", "--since", "12:00:00"], "--since: give an age such as 2h"),
    (["ps", "--since", "2026-01"], "--since: give an age such as 2h"),
    (["ps", "--mine", "-u", "ann"], "give --mine or --user, not both"),
    (["ps", "--all-projects", "--project", "main"], "give --all-projects or --project, not both"),
    (["ps", "--me"], "`inspan ps --mine`"),
    (["stop"], "RUN is required, or --all"),
    (["stop", "--all", "a"], "give runs or --all, not both"),
    (["stop", "--all-users"], "need --all"),
    (["stop", "--all", "--user", ""], "--user: the name is empty"),
    (["stop", "--all", "--status", "done"], "a run that is done has ended"),
    (["wait", "a", "--timeout", "soon"], "--timeout: 'soon' is not a duration"),
    (["run", "--max-duration", "4:00", "--", "true"], "write 4m for minutes and seconds, as Slurm reads it, or 4h"),
    (["run", "--time", "4:00:00", "--", "true"], "unknown flag '--time'; write --max-duration 4h"),
    (["run", "-t", "30", "true"], "write --max-duration 30m"),
    (["run", "--time", "--", "true"], "write --max-duration, as in"),
    (["apply", "--gres=gpu:a100:2"], "unknown flag '--gres'; write --gpu a100:2"),
    (["run", "--gpu", "1", "--mem", "4000", "python", "a.py"], "write --memory 4000MB"),
    (["run", "--mem=0", "--", "true"], "without it, a job has no limit"),
    (["run", "-N2", "--", "true"], "write --nodes 2"),
    (["run", "-c", "8", "--", "true"], "write --cpu 8"),
    (["run", "-J", "ResNet_50", "--", "true"], "write --name ResNet_50"),
    (["run", "--partition", "gpu", "--", "true"], "choose nodes with --fleet"),
    (["run", "-p", "gpu", "--", "true"], "not Slurm's partition"),
    (["run", "-n", "4", "--", "true"], "not Slurm's tasks"),
    (["run", "--output", "slurm-%j.out", "--", "true"], "not Slurm's log"),
    (["run", "-e", "job.err", "--", "true"], "not Slurm's file for errors"),
    (["run", "--warning", "5m", "--", "true"], "before 'max_duration', which must be set"),
    (["run", "--repo", "nowhere", "--", "true"], "does not exist"),
    (["run", "--gpu"], "--gpu needs a value"),
    (["run", "--gpu", "1", "--gpu", "2", "--", "true"], "--gpu is given twice"),
    (["run", "--memory", "8XB", "--", "true"], "--memory: '8XB' is not a size"),
    (["run", "-n", "Bad name", "--", "true"], "try 'Bad-name'"),
    (["run", "-e", "UNSET", "--", "true"], "'UNSET' has no value"),
    (["apply", "-y"], "name a file with -f"),
    (["apply", "-y", "-f", "none.yml"], "cannot open none.yml"),
]


def one_sentence(result, *parts: str) -> None:
    assert result.stdout == "" and result.stderr.count("\n") == 1, result
    assert all(part in result.stderr for part in parts), result.stderr


def test_a_wrong_file_exits_2_with_its_line_and_submits_nothing(cluster):
    for text, start, *rest in FILES.values():
        for command in (["validate"], ["apply", "-y"]):
            result = cluster.cli(*command, "-f", cluster.write("t.yml", text), code=2)
            one_sentence(result, start, *rest)
            assert result.stderr.startswith(start)
    assert cluster.json("ps", "-a") == []


def test_a_wrong_flag_exits_2_and_submits_nothing(cluster):
    for args, message in FLAGS:
        one_sentence(cluster.cli(*args, code=2), message)
    assert cluster.json("ps", "-a") == []


def test_a_server_that_is_not_running(offline):
    one_sentence(offline.cli("ps", code=1), "no server is running here", "inspan server -d")
    offline.start().stop_server()
    one_sentence(offline.cli("ps", code=1), f"no server answers at {offline.url}", "inspan server -d")
    one_sentence(offline.cli("run", "--", "true", code=125), "no server answers")


@pytest.mark.parametrize("flags", [[], ["-d"]])
def test_a_port_in_use_and_a_second_server_on_the_same_data(cluster, make_cluster, flags):
    other = make_cluster()
    one_sentence(other.cli("server", "--listen", cluster.address, *flags, code=1), "is already in use", "--listen")
    second = cluster.cli("server", "--listen", other.address, *flags, code=1)
    one_sentence(second, f"another server (process {cluster.server.pid}) is already using {cluster.data}")
    cluster.cli("run", "--", "true")


def test_wrong_server_settings_exit_2(offline):
    listen = ["server", "--listen", offline.address]
    one_sentence(offline.cli("server", "--listen", "nonsense", code=2), "--listen", "HOST:PORT")
    one_sentence(offline.cli(*listen, "--memory", "lots", code=2), "--memory")
    (offline.data / "config.yml").write_text("logs:\n  qouta: 1GB\n")
    one_sentence(offline.cli(*listen, code=2), "config.yml:2: ", "did you mean 'quota'?")


def test_wrong_requests_are_refused_with_the_reason(cluster):
    cluster.cli("run", "-n", "job", "--", "echo", "hello")
    good = {"commands": ["true"]}
    for method, path, body, status, message in [
        ("POST", "runs", b"", 400, "not valid JSON"),
        ("POST", "runs", b'{"commands": ["true"', 400, "not valid JSON"),
        ("POST", "runs", b"[" * MB, 400, "nested more than 32 deep"),
        ("POST", "runs", b" " * 9 * MB, 413, "limit of 8MB"),
        ("POST", "runs", [], 400, ""),
        ("POST", "runs", {"comands": []}, 400, "did you mean 'commands'?"),
        ("POST", "runs", {"commands": ["a\0b"]}, 400, "NUL"),
        ("POST", "runs", {"commands": ["true"] * 1001}, 400, "1000"),
        ("POST", "runs", good | {"env": ["BARE"]}, 400, "BARE"),
        ("POST", "runs", good | {"nodes": 2**70}, 400, "nodes"),
        ("POST", "runs", good | {"resources": {"memory": 1e300}}, 400, "memory"),
        ("POST", "runs", good | {"caller": {"directory": "relative"}}, 400, "absolute"),
        ("POST", "runs", good | {"caller": {"environment": {"A": "x" * MB}}}, 413, "512KB"),
        ("POST", "runs?project=none", good, 404, "no project"),
        ("POST", "runs/job/stop", {"abort": "yes"}, 400, "abort"),
        ("GET", "runs?limit=many", None, 400, "limit"),
        ("GET", "runs/" + "9" * 40, None, 404, "no run"),
        ("GET", "runs/%00%ff", None, 404, "no run"),
        ("GET", "runs/job/logs?cursor=-1.0", None, 400, "cursor"),
        ("GET", "runs/job/logs?job=-1", None, 404, "1 job"),
        ("GET", "runs/job/metrics?job=2147483647", None, 404, "1 job"),
        ("GET", "events?since=then", None, 400, "since"),
        ("DELETE", "runs", None, 404, "no route"),
    ]:
        answer = cluster.api(method, path, body)
        assert answer.status == status and message in answer.json()["message"], (path, answer)
    assert len(cluster.json("ps", "-a")) == 1


def exchange(cluster, request: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", cluster.port), DEADLINE) as connection:
        with contextlib.suppress(ConnectionError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_malformed_http_is_refused(cluster):
    token = f"authorization: Bearer {cluster.token}\r\n".encode()
    for request, status in [
        (b"\x16\x03\x01\x02\x00\x01\r\n\r\n", 400),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400),
        (b"GET /healthz HTTP/9.9\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\nx: " + b"y" * MB + b"\r\n\r\n", 413),
        (b"POST /api/v1/runs HTTP/1.1\r\ncontent-length: -1\r\n\r\n", 400),
        (b"POST /api/v1/runs HTTP/1.1\r\ncontent-length: 99999999999\r\n\r\n", 413),
        (b"POST /api/v1/runs HTTP/1.1\r\n" + token + b"transfer-encoding: chunked\r\n\r\nzz\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\n" + b"x: y\r\n" * 101 + b"\r\n", 413),
    ]:
        assert exchange(cluster, request).startswith(b"HTTP/1.1 %d " % status), request[:80]
    with contextlib.ExitStack() as stalled:
        for _ in range(50):
            stalled.enter_context(socket.create_connection(("127.0.0.1", cluster.port))).sendall(b"GET /hea")
        cluster.cli("run", "--", "true")


ODD = [
    None,
    True,
    -1,
    0,
    0.5,
    2**31 - 1,
    2**63 - 1,
    -(2**63),
    1e308,
    "",
    "..",
    "1..",
    "é",
    "9" * 30,
    [],
    [[]],
    {},
]


def test_odd_values_in_any_field_or_parameter_never_fail_the_server(cluster):
    cluster.cli("run", "-n", "job", "--", "sh", "-c", "echo hello; sleep 0.3")
    long_form = cluster.json("validate", "-f", "-", input=HEAD + "resources: {gpu: 0, cpu: 1, memory: 1}\nretry: true")

    def variants(value):
        yield from ODD
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield from (value | {key: variant} for variant in variants(inner))

    for task in variants(long_form | {"caller": {"umask": 18, "directory": "/", "environment": {"A": "1"}}}):
        assert cluster.api("POST", "plans", json.dumps(task).encode()).status < 500, task
    for path, item in cluster.call("GET", "openapi.json")["paths"].items():
        names = [it["name"] for it in item.get("get", {}).get("parameters", []) if it["name"] not in ("run", "wait")]
        for name in names:
            for value in (*ODD[:9], "", "1", "2", f"{2**63 - 1}.0", f"0.{2**63 - 1}", "9999-99-99T99:99:99Z"):
                query = f"{name}={str(value).lower()}"
                assert cluster.api("GET", f"{path.format(run='job', name='main')}?{query}").status < 500, (path, query)
