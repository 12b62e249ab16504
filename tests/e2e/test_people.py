"""Users, projects, roles, tokens, logins and secrets."""

import json
import re

import pytest

from cluster import until_exists

ROLES = [
    "nobody",
    "ticket",
    "joiner",
    "node",
    "broker",
    "scraper",
    "outsider",
    "read-only",
    "member",
    "manager",
    "admin",
]
USERS = ROLES[6:]


def from_role(role):
    return ROLES[ROLES.index(role) :]  # noqa: E203


# Who gets past the door of each route. A route that is not listed fails the test.
ALLOWED = {
    **dict.fromkeys("getHealth getPage getPageFile".split(), ROLES),
    "redeemTicket": ["ticket"],
    **dict.fromkeys("getOverview getLedger createTicket".split(), from_role("outsider")),
    **dict.fromkeys("getTask getLargest".split(), from_role("read-only")),
    **dict.fromkeys("placePod tellOfPods watchPods".split(), ["broker"]),
    "joinNode": ["joiner"],
    "getProgram": ["joiner"],
    "openAgentLink": ["node"],
    "scrape": from_role("scraper"),
    **dict.fromkeys(
        "getOpenApi getClusterState getMe listTokens createToken revokeToken listProjects getUsage findOffers".split(),
        from_role("outsider"),
    ),
    **dict.fromkeys("getLogExtent getLogRange queryLogLines".split(), from_role("read-only")),
    **dict.fromkeys(
        "listRuns getRun listAttempts getLog getMetrics listEvents explainRun listVolumes".split(),
        from_role("read-only"),
    ),
    **dict.fromkeys("submitRun planRun stopRun createEntrance listSecrets".split(), from_role("member")),
    **dict.fromkeys("getOutputs getOutputChunks".split(), from_role("read-only")),
    **dict.fromkeys("openSessions getUploadLimits findMissingChunks putChunks purgeRun".split(), from_role("member")),
    **dict.fromkeys(
        "setSecret deleteSecret setMember removeMember setVolume deleteVolume".split(), from_role("manager")
    ),
    **dict.fromkeys(
        """disableUser enableUser resumeFleet
        listUsers addUser changeUser removeUser addProject changeProject removeProject createJoinToken drainNode
        resumeNode drainGpu resumeGpu removeNode getFleetHosts setFleetHosts setTerms getTerms getTrace setFleet
        deleteFleet priceNode resetNode getRestore resumeCluster allowUnisolated forbidUnisolated""".split(),
        ["admin"],
    ),
}


def add_user(cluster, name, *flags):
    return cluster.cli("user", "add", name, *flags).stdout.strip()


def as_user(token):
    return {"env": {"INSPAN_TOKEN": token}}


def held(cluster, token, project="main"):
    """A run of that user's that waits for a GPU, whatever the node's agent may run."""
    task = cluster.task("true", resources={"gpu": 1}, retry={"on_events": ["no-capacity"]})
    return cluster.call("POST", f"runs?project={project}", task, token=token)["name"]


def test_every_route_as_every_role(cluster):
    tokens = {role: add_user(cluster, role, "--role", role) for role in ("read-only", "member", "manager")}
    tokens |= {"nobody": "", "admin": cluster.token, "outsider": add_user(cluster, "outsider", "--project", "other")}
    tokens |= {"joiner": cluster.cli("node", "token").stdout.strip()}
    tokens |= {"scraper": cluster.cli("token", "create", "--metrics").stdout.strip()}
    tokens |= {"broker": cluster.cli("token", "create", "--kubernetes").stdout.strip()}
    tokens |= {"node": (cluster.data / "agent-token").read_text().strip()}
    paths = cluster.call("GET", "openapi.json")["paths"]
    operations = [(method, path, each) for path, methods in paths.items() for method, each in methods.items()]
    assert {each["operationId"] for _, _, each in operations} == set(ALLOWED)

    for method, path, operation in operations:
        # Names of nothing and bodies that are no JSON, so that whoever gets in changes nothing.
        target = re.sub(r"\{\w+\}", "999999", path)
        target += "?project=main" if any(each["name"] == "project" for each in operation["parameters"]) else ""
        tokens["ticket"] = cluster.call("POST", "tickets")["token"]
        for role in ROLES:
            status = cluster.api(method.upper(), target, b"?", token=tokens[role]).status
            allowed = ALLOWED[operation["operationId"]]
            if role in allowed:
                assert status in (200, 400, 404, 409), (role, operation["operationId"])
            else:
                takes_users = "admin" in allowed
                assert status == (403 if role in USERS and takes_users else 401), (role, operation["operationId"])


def test_a_run_is_its_owners_and_its_projects(cluster):
    ann, bob = add_user(cluster, "ann"), add_user(cluster, "bob")
    boss, eve = add_user(cluster, "boss", "--role", "manager"), add_user(cluster, "eve", "--project", "other")
    run = held(cluster, ann)
    assert cluster.json("show", run, **as_user(bob))["user"] == "ann"
    assert "is ann's" in cluster.cli("stop", "-y", run, code=1, **as_user(bob)).stderr
    for token in (bob, boss):
        assert "is ann's" in cluster.cli("exec", run, "--", "id", code=125, **as_user(token)).stderr
    assert cluster.json("ps", "-a", **as_user(eve)) == []
    assert (
        "not in a project named 'main'" in cluster.cli("show", run, "--project", "main", code=1, **as_user(eve)).stderr
    )
    cluster.cli("show", str(cluster.show(run)["id"]), code=1, **as_user(eve))
    assert run not in cluster.cli("status", "--json", **as_user(eve)).stdout
    assert "ann" not in cluster.cli("event", **as_user(eve)).stdout

    assert "unfinished runs" in cluster.cli("user", "remove", "ann", code=1).stderr
    cluster.cli("stop", "-y", run, **as_user(boss))
    assert cluster.show(run)["reason"] == "stopped by boss"
    cluster.cli("project", "add-member", "eve", "--role", "read-only", **as_user(boss))
    cluster.cli("show", run, "--project", "main", **as_user(eve))
    cluster.cli("project", "remove-member", "eve", **as_user(boss))
    cluster.cli("show", run, "--project", "main", code=1, **as_user(eve))
    cluster.cli("user", "remove", "ann")
    cluster.cli("ps", code=1, **as_user(ann))

    done = {(event["kind"], event["actor"]) for event in cluster.json("event")}
    assert done >= {("user.added", "admin"), ("run.submitted", "ann"), ("run.stopping", "boss"), ("member.set", "boss")}


def test_tokens_are_revocable_and_stored_hashed(cluster):
    ann, bob = add_user(cluster, "ann"), add_user(cluster, "bob")
    second = json.loads(
        cluster.cli("token", "create", "--json", "--label", "laptop", "--expires", "1h", **as_user(ann)).stdout
    )
    assert [token["label"] for token in cluster.call("GET", "tokens", token=ann)] == ["first", "laptop"]
    third = cluster.call("POST", "tokens", {}, token=second["token"])
    assert third["expires_at"] is not None, "a token that expires cannot make one that does not"
    cluster.cli("token", "create", "--user", "ann", code=1, **as_user(bob))
    cluster.cli("token", "revoke", str(second["id"]), code=1, **as_user(bob))
    cluster.cli("ps", **as_user(second["token"]))
    cluster.cli("token", "revoke", str(second["id"]), **as_user(ann))
    assert "revoked" in cluster.cli("ps", code=1, **as_user(second["token"])).stderr
    cluster.cli("ps", **as_user(ann))
    stored = b"".join(path.read_bytes() for path in cluster.data.glob("state.db*"))
    assert b"laptop" in stored and ann.split("_")[2].encode() not in stored


def test_a_login_outlasts_a_local_server(cluster, make_cluster):
    ann = add_user(cluster, "ann", "--project", "vision")
    laptop = make_cluster()
    laptop.cli(
        "login",
        "--server",
        cluster.url,
        "--token",
        ann[:20] + ("1" if ann[20] == "0" else "0") + ann[21:],
        "--name",
        "lab",
        code=1,
    )
    assert "as ann (project vision" in laptop.cli("login", "--server", cluster.url, "--name", "lab", input=ann).stdout
    assert (laptop.home / "contexts/lab.json").stat().st_mode & 0o077 == 0
    laptop.start()
    assert [project["name"] for project in laptop.json("project")] == ["vision"]
    assert [project["name"] for project in laptop.json("project", env={"INSPAN_CONTEXT": "local"})] == ["main"]
    laptop.cli("context", "use", "local")
    assert [each["server"] for each in laptop.json("context") if each["current"]] == [laptop.url]


def test_a_secret_reaches_the_job_and_nothing_else(cluster):
    value = "hunter2 'quoted' ${{ secrets.OTHER }}"
    task = "type: task\nname: it\nenv: {KEY: 'is ${{ secrets.HF }}'}\ncommands: ['echo \"$KEY\" > key', '%s']\n"
    cluster.write("task.yml", task % until_exists("go"))
    assert "no secret HF" in cluster.cli("apply", "-y", "-d", "-f", "task.yml", code=2).stderr
    cluster.cli("secret", "set", "HF", input=value + "\n")
    shown = cluster.cli("apply", "-y", "-d", "-f", "task.yml").stdout
    assert cluster.read_when_written("key") == f"is {value}"

    for args in (["show", "it"], ["ps"], ["event"], ["secret"], ["metrics", "it"], ["status"]):
        shown += cluster.cli(*args, "--json").stdout
    shown += json.dumps(cluster.of_each_process(lambda process: process.cmdline())) + cluster.daemon_log()
    stored = b"".join(path.read_bytes() for path in cluster.home.rglob("*") if path.is_file())
    assert '"HF"' in shown and "hunter2" not in shown and b"hunter2" not in stored

    cluster.cli("project", "add", "other")
    assert "no secret HF" in cluster.cli("apply", "--dry-run", "--project", "other", "-f", "task.yml", code=2).stderr
    later = cluster.submit("true", env={"KEY": "${{ secrets.HF }}"}, after=["it"])
    cluster.cli("secret", "delete", "HF")
    cluster.touch("go")
    assert "no secret HF" in cluster.until(later, "failed")["reason"]


@pytest.mark.parametrize(
    "fields, allow",
    [
        ({"privileged": True, "image": "x"}, ["--privileged", "yes"]),
        ({"docker": True}, ["--privileged", "yes"]),
        ({"volumes": ["/data/set:/set"], "image": "x"}, ["--mount", "/data/"]),
    ],
)
def test_privileges_and_host_paths_need_an_administrators_leave(cluster, fields, allow):
    ann = add_user(cluster, "ann", "--role", "manager")

    def status(token, **own):
        task = {"commands": ["true"], "retry": {"on_events": ["no-capacity"]}, **fields, **own}
        return cluster.api("POST", "plans", task, token=token).status

    assert (status(cluster.token), status(ann)) == (200, 403)
    cluster.cli("project", "set", "main", *allow, code=1, **as_user(ann))
    cluster.cli("project", "set", "main", *allow)
    assert status(ann) == 200
    assert status(ann, volumes=["/database:/set"]) == 403
    assert status(ann, volumes=["/data/../etc:/set"]) in (400, 403)


@pytest.mark.cluster(unprivileged=True)
def test_an_agent_that_is_not_root_runs_only_administrators_jobs(cluster):
    refused = cluster.cli("run", "--", "true", code=125, **as_user(add_user(cluster, "ann")))
    assert "only an agent that runs as root" in refused.stderr
    cluster.cli("run", "--", "true", **as_user(add_user(cluster, "second", "--admin")))


@pytest.mark.root
@pytest.mark.parametrize("change", [["remove-member", "ann"], ["add-member", "ann", "--role", "read-only"]])
def test_schedules_end_with_the_right_to_submit(cluster, change):
    ann = add_user(cluster, "ann")
    task = "type: task\nname: {}\ncommands: [date]\nschedule: {{cron: '0 0 29 2 *'}}\n"
    cluster.cli("apply", "-y", "-f", cluster.write("hers.yml", task.format("hers")), **as_user(ann))
    cluster.cli("apply", "-y", "-f", cluster.write("ours.yml", task.format("ours")))
    cluster.cli("project", *change)
    assert cluster.until("hers", "terminated")["reason"].startswith("ann may no longer submit runs here")
    assert cluster.show("ours")["status"] == "pending"
