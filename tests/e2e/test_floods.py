"""No member or stranger can use up the server's connections, memory, queue or time."""

import json
import resource
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest

from floods import allow_open_files, crowd, dial, peak_memory, ready, request_head, send_what_is_taken, until_at_rest
from machine import KB, MB, eventually
from services import ask, hold, serve

SUBMIT = "POST /api/v1/runs"
FEW_FILES = 256
# No node of these tests has a GPU, so such a run waits.
WAITING = {"commands": ["true"], "resources": {"gpu": 1}, "retry": True}


def add_user(cluster, name: str, *flags) -> str:
    return cluster.cli("user", "add", name, *flags).stdout.strip()


def needs_open_files(count: int) -> None:
    if not allow_open_files(count):
        pytest.skip(f"needs a limit of {count} open files")


def leave_few_files(pid: int) -> None:
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (FEW_FILES, FEW_FILES))


def status_of(connection) -> int:
    return int(connection.recv(KB).split()[1])


def counter(cluster, name: str) -> float:
    lines = cluster.api("GET", "/metrics").body.decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


def test_a_token_is_checked_before_the_body_is_asked_for(cluster):
    ann, reader = add_user(cluster, "ann"), add_user(cluster, "bob", "--role", "read-only")
    body = json.dumps(WAITING).encode().ljust(MB)

    def announce(token: str):
        return dial(cluster.port, request_head(SUBMIT, token, len(body), "expect: 100-continue\r\n"))

    for token, status in [("", 401), ("inspan_user_wrong", 401), (reader, 403)]:
        with announce(token) as connection:
            assert status_of(connection) == status
    with announce(ann) as connection:
        assert status_of(connection) == 100
        connection.sendall(body)
        assert status_of(connection) == 200

    (issued,) = (each for each in cluster.call("GET", "tokens") if each["subject"] == "ann")
    cluster.call("DELETE", f"tokens/{issued['id']}")
    with announce(ann) as connection:
        assert status_of(connection) == 401


@pytest.mark.as_released
@pytest.mark.parametrize("member", [False, True])
def test_unfinished_bodies_take_little_memory_and_hold_up_nobody_else(cluster, member):
    head = request_head(SUBMIT, add_user(cluster, "ann") if member else "", 8 * MB)
    before = peak_memory(cluster.server.pid)
    with crowd(cluster.port, 20, head) as connections:
        send_what_is_taken(connections, 8 * MB - 1)
        assert peak_memory(cluster.server.pid) - before < (60 if member else 20) * MB
        cluster.call("POST", "plans", json.dumps(WAITING).encode().ljust(MB))


def test_bodies_that_wait_for_room_are_read_in_their_turn(cluster):
    body = json.dumps(WAITING).encode()
    with crowd(cluster.port, 6, request_head("POST /api/v1/plans", cluster.token, 8 * MB) + body) as connections:

        def finish(connection) -> int:
            connection.sendall(b" " * (8 * MB - len(body)))
            return status_of(connection)

        assert list(ThreadPoolExecutor(6).map(finish, connections)) == [200] * 6


def test_strangers_have_a_limit_and_the_address_with_the_most_pays(cluster):
    needs_open_files(6000)
    with dial(cluster.port, b"GET /healthz", source="127.0.0.2") as slow, crowd(cluster.port, 2500, b"GET /") as many:
        cluster.cli("run", "--", "true")
        assert len(many) - len(ready(many)) <= 1024
        assert psutil.Process(cluster.server.pid).num_fds() < 2300
        slow.sendall(b" HTTP/1.1\r\n\r\n")
        assert status_of(slow) == 200


def test_a_user_has_a_limit_on_requests_under_way(cluster):
    needs_open_files(6000)
    ann = add_user(cluster, "ann")
    cluster.call("GET", "runs", token=ann)
    with crowd(cluster.port, 2010, request_head(SUBMIT, ann, 10)) as connections:
        eventually(lambda: len(ready(connections)) >= 10, "the last to be refused")
        refused = cluster.api("GET", "runs", token=ann)
        assert (refused.status, refused.headers["retry-after"]) == (503, "1")
        assert "user ann already has 2000 requests" in refused.json()["message"]
        cluster.cli("run", "--", "true")
    eventually(lambda: cluster.api("GET", "runs", token=ann).status == 200, "ann to be let in again")


@pytest.mark.cluster(own_agent=False)
@pytest.mark.parametrize("holder", ["stranger", "idle member", "busy member"])
def test_members_and_agents_get_in_at_the_limit_of_open_files(cluster, holder):
    ann = add_user(cluster, "ann")
    first_bytes = {
        "stranger": b"",
        "idle member": request_head("GET /api/v1/runs", ann),
        "busy member": request_head(SUBMIT, ann, 10),
    }
    leave_few_files(cluster.server.pid)
    with crowd(cluster.port, 2 * FEW_FILES, first_bytes[holder]):
        cluster.cli("run", "--", "true")
        assert "node.silent" not in [event["kind"] for event in cluster.call("GET", "events")]
        cluster.kill_agent()
        cluster.start_agent()
        cluster.cli("run", "--", "true")


@pytest.mark.root
def test_unfinished_handshakes_keep_nobody_out(lab):
    leave_few_files(lab.server.pid)
    silent = [lab.dial(lab.head.address, lab.port) for _ in range(FEW_FILES)]
    lab.add_node("n1")
    lab.cli("run", "--", "true")
    # They are closed to make room, and do not merely run out of time.
    assert psutil.Process(lab.server.pid).num_fds() < FEW_FILES * 3 // 4
    for each in silent:
        each.close()


def test_an_agents_metrics_port_reads_no_body_and_keeps_few_connections(make_cluster, free_address):
    cluster, address = make_cluster(own_agent=False), free_address()
    cluster.agent_flags = ["--metrics-listen", address]
    cluster.start()
    port = int(address.split(":")[1])
    with crowd(port, 300), dial(
        port, request_head("GET /metrics", length=MB, more="expect: 100-continue\r\n")
    ) as asker:
        assert status_of(asker) == 200
        assert psutil.Process(cluster.agent.pid).num_fds() < 150


@pytest.mark.as_released
def test_answers_that_are_not_read_take_little_memory(cluster):
    ann = add_user(cluster, "ann")
    cluster.cli("run", "-n", "long", "--", "head", "-c", "2M", "/dev/zero")
    before = peak_memory(cluster.server.pid)
    # The kernel takes the first few answers of each connection.
    with crowd(cluster.port, 200, request_head("GET /api/v1/runs/long/logs", ann) * 6, window=4 * KB):
        until_at_rest(cluster.server.pid)
        assert peak_memory(cluster.server.pid) - before < 100 * MB
        assert len(cluster.log("long")) == 2 * MB
    cluster.call("GET", "runs", token=ann)


def test_waiting_runs_have_a_limit_for_each_user_and_for_the_project(cluster):
    ann = add_user(cluster, "ann")
    terms = "type: project\nname: main\nlimits: {waiting_runs: 3, per_user: {waiting_runs: 2}}\n"
    cluster.cli("apply", "-y", "-f", cluster.write("main.yml", terms))
    assert "3 waiting runs; each user 2 waiting runs" in cluster.cli("project").stdout
    first = cluster.call("POST", "runs", WAITING, token=ann, headers={"Idempotency-Key": "first"})
    cluster.call("POST", "runs", WAITING | {"array": 1000}, token=ann)

    for route in ("plans", "runs"):
        refused = cluster.api("POST", route, WAITING, token=ann)
        assert refused.status == 409 and "user ann has 2 runs waiting, and the limit is 2" in refused.json()["message"]
    assert cluster.call("POST", "runs", WAITING, token=ann, headers={"Idempotency-Key": "first"})["id"] == first["id"]
    cluster.cli("run", "--", "true")
    cluster.call("POST", "runs", WAITING)

    cluster.stop_server()
    cluster.start_server()
    assert "raise `limits.waiting_runs` of project main" in cluster.cli("run", "--", "true", code=125).stderr
    cluster.call("POST", f"runs/{first['id']}/stop")
    cluster.call("POST", "runs", WAITING, token=ann)


@pytest.mark.as_released
def test_one_users_waiting_runs_take_bounded_memory_whatever_their_size(cluster):
    ann = add_user(cluster, "ann")
    variables = {name: "x" * 120 * KB for name in "ABCD"}
    large = {"argv": list(variables.values()), "env": variables, "caller": {"environment": variables}}
    body = json.dumps(large | {"resources": {"gpu": 1}, "retry": True}).encode()
    answers = (cluster.api("POST", "runs", body, token=ann) for _ in range(250))
    refused = next((answer for answer in answers if answer.status != 200), None)
    assert refused and "of the server's memory" in refused.json()["message"]
    assert peak_memory(cluster.server.pid) < 400 * MB
    cluster.cli("run", "--", "true")


def test_a_list_has_only_the_start_of_a_waiting_runs_jobs_and_variables(cluster):
    names = [f"V{number:04}" for number in range(2000)]
    commands = [f"echo {number} {'x' * 50}" for number in range(100)]
    run = cluster.submit(*commands, nodes=1000, retry=True, env=dict.fromkeys(names, "1"))

    def check() -> None:
        whole, (listed,) = cluster.show(run), cluster.call("GET", "runs?all=true")
        assert (len(whole["jobs"]), whole["env"]) == (1000, names)
        assert listed == whole | {"jobs": whole["jobs"][:8], "env": names[:100]}
        assert (listed["job_count"], listed["env_count"]) == (1000, 2000)

    check()
    cluster.stop_server()
    cluster.start_server()
    check()
    cluster.call("POST", f"runs/{run}/stop")
    check()


def test_callers_share_one_snapshot_of_the_scheduler(cluster):
    runs = [cluster.call("POST", "runs", WAITING)["name"] for _ in range(10)]
    questions = [("GET", f"runs/{run}/why") for run in runs] + [("GET", "largest"), ("POST", "plans", WAITING)]
    list(ThreadPoolExecutor(20).map(lambda question: cluster.call(*question), questions * 20))
    # Each of the two kinds of snapshot is made again only after a change, or after some seconds without a question.
    assert 2 <= counter(cluster, "inspan_server_snapshots_total") <= 20


def test_a_user_sees_their_own_new_run_while_others_share_answers(cluster):
    ann = add_user(cluster, "ann", "--project", "vision")
    theirs = cluster.call("POST", "runs", WAITING, token=ann)["name"]
    is_over = False

    def keep_asking(path: str) -> None:
        while not is_over:
            assert "mine-" not in json.dumps(cluster.call("GET", path, token=ann))

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(keep_asking, path) for path in (f"runs/{theirs}/why", "cluster/state", "overview")]
        try:
            for number in range(10):
                name = cluster.call("POST", "runs", WAITING | {"name": f"mine-{number}"})["name"]
                assert cluster.call("GET", f"runs/{name}/why")["reasons"]
                for path in ("cluster/state", "overview"):
                    assert name in [each["name"] for each in cluster.call("GET", path)["pending"]]
        finally:
            is_over = True
    for asker in askers:
        asker.result()


@pytest.mark.parametrize("auth", [True, False])
def test_strangers_at_a_services_port_cut_no_request_that_is_under_way(cluster, auth):
    serve(cluster, auth=auth)
    port = urlsplit(cluster.show("web")["service"]["own_url"]).port
    held, _ = hold(cluster, "go")
    leave_few_files(cluster.server.pid)
    with crowd(port, FEW_FILES, request_head("POST /echo", length=MB)), crowd(port, FEW_FILES):
        # Until its token is checked, a caller is one of this address's strangers, and later ones can push it out.
        until_at_rest(cluster.server.pid)
        assert ask(cluster).status == 200
        cluster.cli("run", "--", "true")
        assert psutil.Process(cluster.server.pid).num_fds() < FEW_FILES * 3 // 4
        cluster.touch("go")
        assert held.result().status == 200
