"""Today's programs open all that each release's programs wrote. docs/formats.md describes the fixtures."""

import base64
import contextlib
import json
import os
import re
import socket
import stat
import sys
from datetime import timedelta

import pytest

from cluster import REPOSITORY
from machine import DEADLINE, GB, eventually

sys.path.append(str(REPOSITORY / "tests/formats"))

import archive  # noqa: E402
from compare import api_differences, differences, field_differences  # noqa: E402
from link import Peer  # noqa: E402
from released import HERE, Released, describe_fields  # noqa: E402

# The programs' version and the time for which the proxy has counted requests do not come from the store.
NOT_STORED = [r"\.version was '[\d.]+' and is '", r"\.traffic\.span_ms was \d+ and is \d+$"]

# What a later version does differently on purpose. Each entry is a pattern for the line that the test prints, with a
# comment that says why nothing is lost. CHANGELOG.md must tell users of the change.
CHANGED_ON_PURPOSE = [
    # The API gives null for a GPU that has no device file, as under WSL2. Every other GPU has its number as before.
    r"^the default of api::ClusterState\.nodes\.gpus\.device_minor was 0 and is None$",
    r"^api::ClusterState\.nodes\.gpus\.device_minor had the type int32 and has optional int32$",
    r"/cluster/state\.get\..*\.device_minor\.type is gone$",
    # The warning about a faulty GPU names `inspan node reset` as well.
    r"warnings\[0\] was 'GPU 5 is set aside: Xid 95.* and is 'GPU 5 is set aside: Xid 95.*node resume gpu-b --gpu 5",
    # A task's `nodes` may also be a range.
    r"\.properties\.nodes\.pattern was '\^\[0-9\]\+\$' and is ",
    # The task file of an array's element has the element's index.
    r"^runs/[45]/task\?project=main was 'type: task\\nname: sweep\\n",
    # A run's name may also have capitals, `_` and `.`.
    r"\.properties\.name\.pattern was '\^\[a-z\]\[a-z0-9-\]\{0,40\}\$' and is '\^\[A-Za-z\]",
]


@pytest.fixture(params=sorted(path.parent.name for path in HERE.glob("*/facts.json")))
def fixtures(request):
    return HERE / request.param


@pytest.fixture
def site(make_cluster, fixtures) -> Released:
    return make_cluster(Released, fixtures=fixtures)


def check_nothing_differs(found) -> None:
    if lines := [line for line in found if not re.search("|".join(NOT_STORED + CHANGED_ON_PURPOSE), line)]:
        pytest.fail(
            "\n".join(["this differs from the release; see docs/formats.md:", *dict.fromkeys(lines)]), pytrace=False
        )


def check_answers(site: Released, released: dict) -> None:
    def ask(question: str):
        """A project's terms are one text, in which a limit that was added since has a line of its own."""
        return json.loads(re.sub(r" +waiting_runs: null\\n", "", json.dumps(site.ask(question))))

    check_nothing_differs(
        line for question, answer in released.items() for line in differences(answer, ask(question), question)
    )


def test_the_fixtures_have_rows_in_every_table_and_no_key(fixtures, tmp_path):
    archive.unpack(fixtures / "server", tmp_path)
    tables = {table: rows for path in tmp_path.glob("*.db") for table, rows in archive.rows_of(path).items()}
    assert {"runs", "chunks", "totals"} < tables.keys() and [table for table, rows in tables.items() if not rows] == []
    files = [path for path in fixtures.rglob("*") if path.is_file()]
    assert [
        path for path in files if archive.WITHHELD.fullmatch(path.name) or b"PRIVATE KEY" in path.read_bytes()
    ] == []


def test_no_field_or_value_is_renamed_removed_or_given_another_type_or_default(fixtures, build):
    check_nothing_differs(field_differences(json.loads((fixtures / "fields.json").read_text()), describe_fields(build)))


@pytest.mark.parametrize(
    "name, old, new, complaint",
    [
        ("fields", '"avoided_zones"', '"shunned_zones"', "Rental.avoided_zones is gone"),
        ("fields", '"creating": true', '"making": true', "VolumeRecord.status.creating is gone"),
        ("fields", '"default": 300000', '"default": 600000', "default of FleetRecord.spec.idle_duration was 300000"),
        ("fields", '"optional bytes"', '"optional int64"', "shm_size had the type optional bytes"),
        ("fields", '"list string"', '"string"', "RunSpec.commands had the type list string"),
        ("fields", '"Kind::exit": 12', '"Kind::exit": 13', "Kind::exit was 12 and is 13"),
        ("fields", '"uuid": {', '"added": {"type": "bool", "default": true}, "uuid": {', None),
        ("fields", "inspan::Outsider", "inspan::Stranger", None),
        ("openapi", '"/api/v1/trace"', '"/api/v1/traces"', "/api/v1/trace is gone"),
        ("openapi", '"name": "after_version"', '"name": "after"', "parameters.after_version is gone"),
        ("openapi", '"exit_code"', '"code"', "properties.exit_code is gone"),
        ("openapi", '"draining"', '"drained"', "enum has lost 'draining'"),
        ("openapi", '"required": false', '"required": true', "now requires project"),
        ("openapi", '"properties": {"abort"', '"required": ["abort"], "properties": {"abort"', "now requires abort"),
        ("openapi", '"properties": {"kind"', '"required": ["kind"], "properties": {"kind"', None),
        ("openapi", '"enum": [', '"enum": ["added", ', None),
    ],
)
def test_the_comparisons_notice_each_kind_of_change_and_allow_additions(name, old, new, complaint):
    released = (HERE / f"1/{name}.json").read_text()
    assert old in released
    today = json.loads(released.replace(old, new))
    found = list({"fields": field_differences, "openapi": api_differences}[name](json.loads(released), today))
    assert any(complaint in line for line in found) if complaint else found == []


def test_the_server_gives_the_releases_answers(site):
    site.open().start_server()
    check_answers(site, site.recorded("answers"))
    check_filters_find_the_releases_runs(site)


def check_filters_find_the_releases_runs(site: Released) -> None:
    """The release had no index of finished runs, so the migration must have made it."""
    released = site.recorded("answers")["inspan ps -a --json"]
    assert {run["status"] for run in released} >= {"done", "failed", "terminated"}
    for user, status in {(run["user"], run["status"]) for run in released if run["finished_at"]}:
        wanted = [run["id"] for run in released if (run["user"], run["status"]) == (user, status)]
        found = site.call("GET", f"runs?user={user}&status={status}&since=2000-01-01T00:00:00Z")
        assert [run["id"] for run in found] == wanted


def test_the_backup_restores_and_gives_the_releases_answers(site):
    site.restore().start_server()
    check_answers(site, site.recorded("answers") | site.recorded("answers_after_restore"))


@pytest.mark.heavy
@pytest.mark.parametrize("moved_by", ["the release", "today's server"])
def test_the_store_gives_the_releases_answers_in_postgresql(site, postgres, moved_by):
    if moved_by == "the release":
        site.open_postgres(postgres)
    else:
        site.open().daemon_env["INSPAN_DATABASE"] = postgres.new_database()
        site.server_command("migrate")
    site.start_server()
    answers = site.recorded("answers")
    del answers["tokens"]  # a server on PostgreSQL makes two tokens for itself
    check_answers(site, answers)
    check_filters_find_the_releases_runs(site)


def test_the_ledger_and_the_samples_keep_their_sums_as_they_are_merged_with_age(site):
    """Merging reads the release's tallies and chunks, and writes them in today's form."""
    site.stop_clock(later=timedelta(days=10))
    site.open().start_server()
    answers, run = site.recorded("answers"), site.run_id("train")
    question = next(question for question in answers if "waste=true" in question)
    was, now = (
        [row for row in each["rows"] if row["run_id"] == run] for each in (answers[question], site.ask(question))
    )
    assert was[0]["gpus"] and was[0]["unused_cost"] > 0
    check_nothing_differs(differences(was, now, question))

    def peaks(metrics: dict) -> list:
        samples = metrics["jobs"][0]["samples"]
        levels = [
            (gpu["peak_utilization_percent"], gpu["peak_memory_bytes"]) for each in samples for gpu in each["gpus"]
        ]
        return [max(each["peak_memory_bytes"] for each in samples), *map(max, zip(*levels))]

    question = f"runs/{run}/metrics?project=main"
    eventually(lambda: len(site.ask(question)["jobs"][0]["samples"]) <= 2, "the samples to be merged")
    assert peaks(site.ask(question)) == peaks(answers[question])


def test_the_api_still_has_every_route_parameter_field_and_value(site):
    site.open().start_server()
    released = json.loads((site.fixtures / "openapi.json").read_text())
    check_nothing_differs(api_differences(released, site.call("GET", "openapi.json")))


@pytest.mark.parametrize("source", ["folder", "backup"])
def test_outputs_secrets_and_saved_folders_come_back(site, source):
    site.run_clock()
    (site.open() if source == "folder" else site.restore()).start_server()
    if source == "backup":
        site.server_command("resume", "-y")
    site.cli("cp", "train")
    results = site.work / "results"
    assert (results / "model.txt").read_text().split() == [str(number) for number in range(1, 501)]
    assert stat.S_IMODE((results / "model.txt").stat().st_mode) == 0o750
    assert (os.readlink(results / "latest"), os.listdir(results / "empty")) == ("model.txt", [])

    token = site.call("POST", "nodes/tokens", {"fleet": "new"})["token"]
    site.start_node("new", "L4:24GB", "--token", token, *site.offer)
    eventually(lambda: "new" in site.nodes(), "a new node to join")
    run = site.submit("echo $WORD | tr h H", env={"WORD": "${{ secrets.WORD }}"}, fleets=["new"])
    assert site.until(run, "done")["id"] > max(each["id"] for each in site.facts["runs"])
    assert site.log(run) == "HusH, Zoë\n"

    desk = {"type": "dev-environment", "name": "old-desk", "init": ["cat notes.txt"], "fleets": ["new"]}
    site.cli("apply", "-y", "-d", "-f", site.write("desk.yml", json.dumps(desk)))
    site.until("old-desk", "running")
    eventually(lambda: "kept\n" in site.log("old-desk"), "the environment's saved folder to come back")


@pytest.mark.root
def test_agents_take_over_their_folders(site):
    site.run_clock()
    site.open().unpack_agents()
    supervisor = site.stand_in_for_supervisor("gpu-a", "steady")
    site.start_server()
    for name, (gpus, flags) in site.facts["nodes"].items():
        site.start_node(name, gpus, *flags.split())

    # This job ended while no agent ran, so only its attempt's folder has its ending, its last line and its output.
    site.until("unsent", "done")
    assert site.log("unsent") == "before\nafter\n"
    site.cli("cp", "unsent")
    assert (site.work / "last").read_text() == "after\n"

    # This run waited for that one, with its variables sealed and its upload on the server.
    site.until("waits", "done")
    # The job prints a secret, which is masked.
    assert site.log("waits") == "***, sealed too\nuploaded\n"

    # This job's supervisor is gone, so the agent clears up by the attempt's record and keeps the samples' sum.
    (job,) = site.until("share", "failed")["jobs"]
    assert "supervisor" in job["reason"]
    assert site.json("metrics", "share")["jobs"][0]["overall"]["gpus"][0]["peak_memory_bytes"] > GB
    eventually(lambda: not list(site.home.glob("gpu-a-work/*.share")), "the share's folder to be removed")

    # This job's supervisor lives, and takes the new agent's order.
    assert site.until("steady", "running")["jobs"][0]["attempts"] == 1
    site.call("POST", "runs/steady/stop", {})
    assert supervisor.communicate(timeout=DEADLINE)[0] == "s"

    eventually(lambda: all(site.nodes()[name]["status"] != "unknown" for name in site.facts["nodes"]), "every agent")
    assert [gpu["index"] for gpu in site.nodes()["gpu-b"]["gpus"] if gpu["set_aside"]] == [5, 6]
    (pod,) = site.call("GET", "pods", token=site.facts["tokens"]["kubernetes"])["pods"]
    assert (pod["uid"], pod["phase"], pod["attempt"]) == ("uid-notebook", "prepared", 1)


def test_the_server_takes_a_released_agents_messages_and_gives_it_work(site):
    site.open().start_server()
    identity = json.loads((site.fixtures / "agents/gpu-a/identity.json").read_text())
    hello = site.messages("agent", "hello")[-1]
    with contextlib.closing(Peer.as_agent(site.port, identity["token"], hello["message"]["protocol"])) as server:
        welcome = server.receive("welcome")["message"]
        check_nothing_differs(
            differences(site.messages("server", "welcome")[0]["message"]["welcome"], welcome["welcome"])
        )
        leader = welcome["leader"]
        server.send(hello, leader=leader)
        site.until("steady", "running")

        # The server hangs up on a message that it cannot read, and all of these are safe to repeat.
        for sequence, each in enumerate(site.messages("agent", "report"), 1):
            server.send(each, leader=leader, report=each["message"]["report"] | {"sequence": sequence})
        for part, answer in (("log", "log_stored"), ("samples", "samples_stored")):
            for each in site.messages("agent", part):
                server.send(each, leader=leader)
                server.receive(answer)
        for each in site.messages("agent", "wanted"):
            server.send(each)
            assert server.receive("wanted")["message"]["id"] == each["message"]["id"]
        gauges = site.messages("agent", "gauges")[-1]

        def shows_gauges() -> bool:
            server.send(gauges, leader=leader)
            (node,) = (node for node in site.call("GET", "overview")["nodes"] if node["name"] == "gpu-a")
            return [gpu["used_bytes"] for gpu in node["gpus"]] == [gpu["memory"] for gpu in gauges["message"]["gauges"]]

        eventually(shows_gauges, "the GPUs' gauges to be shown", every=0.5)

        run = site.submit("true", resources={"gpu": 1}, fleets=["lab"])
        while (assignment := server.receive("assignment")["message"]["assignment"])["run"] != run:
            pass
        assert len(assignment["grant"]["devices"]) == 1
    questions = [question for question in site.recorded("answers") if re.match("runs/1/(logs|metrics)", question)]
    check_answers(site, {question: site.recorded("answers")[question] for question in questions})


@pytest.mark.root
def test_an_agent_carries_out_a_released_servers_orders(site):
    site.run_clock()
    identity = json.loads((site.fixtures / "agents/gpu-a/identity.json").read_text())
    (site.home / "gpu-a").mkdir()
    (site.home / "gpu-a/identity.json").write_text(json.dumps(identity | {"incarnation": os.urandom(6).hex()}))
    gpus, flags = site.facts["nodes"]["gpu-a"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        site.start_node("gpu-a", gpus, *flags.split(), url=f"http://127.0.0.1:{listener.getsockname()[1]}")
        agent = Peer.as_server(listener)
    with contextlib.closing(agent):
        agent.send(site.messages("server", "welcome")[0])
        hardware = site.messages("agent", "hello")[0]["message"]["hello"]["hardware"]
        uuids = [gpu["uuid"] for gpu in agent.receive("hello")["message"]["hello"]["hardware"]["gpus"]]
        assert uuids == [gpu["uuid"] for gpu in hardware["gpus"]]

        # The first job fetches its upload, prints, and then fails for want of a script of the generator's.
        agent.send(assignment := site.messages("server", "assignment")[0])
        agent.send(site.messages("server", "orders")[0])
        answers = {each["message"]["id"]: each for each in site.messages("server", "wanted")}
        for released in site.messages("agent", "wanted")[:3]:
            check_nothing_differs(differences(released["message"], agent.receive("wanted")["message"]))
            agent.send(answers[released["message"]["id"]])
        output = b""
        while b"pretend.py" not in output:
            piece = agent.receive("log")
            assert piece["message"]["log"]["key"] == assignment["message"]["assignment"]["key"]
            output += base64.b64decode(piece["bytes"])
            stored = {"key": piece["message"]["log"]["key"], "position": len(output)}
            agent.send(site.messages("server", "log_stored")[0], log_stored=stored)
        assert b"warning\n" in output
