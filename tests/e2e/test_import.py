"""`inspan import`: what it prints works here, and what it leaves out is named."""

import json
import re
import shlex
import textwrap
from pathlib import Path

import pytest
import yaml

from clouds import GPUHUNT, Ec2, Lambda

SAMPLES = {path.stem: path.read_text() for path in (Path(__file__).parent / "import").iterdir()}
JOB = """protocolVersion: 2
name: job
type: job
prerequisites: [{type: dockerimage, name: base, uri: busybox}]
taskRoles:
  main:
    dockerImage: base
    resourcePerInstance: {gpu: 0, cpu: 1, memoryMB: 64}
    commands: [echo <% $parameters.word %>]
"""


def imported(cluster, text: str) -> dict:
    return cluster.json("import", cluster.write("in.yml", text))


def noted(result: dict) -> dict[str, str]:
    """The notes, by "LINE KEY"."""
    notes = {}
    for line, key, text in (re.fullmatch(r"in\.yml:(\d+): (\S+): (.+)", note).groups() for note in result["notes"]):
        notes[f"{line} {key}"] = notes.get(f"{line} {key}", "") + text
    return notes


def on_the_host(cluster, result: dict) -> str:
    cluster.cli("validate", "-f", cluster.write("task.yml", result["yaml"]))
    task = {
        key: value for key, value in yaml.safe_load(result["yaml"]).items() if key not in ("image", "registry_auth")
    }
    return cluster.write("task.yml", json.dumps(task))


@pytest.mark.parametrize("sample, kind", [("dstack", "dstack-server"), ("hived", "hived"), ("openpai", "openpai-job")])
def test_yaml_goes_to_stdout_and_notes_to_stderr_and_no_credential_to_either(offline, sample, kind):
    result = imported(offline, SAMPLES[sample])
    plain = offline.cli("import", "in.yml")
    assert (result["kind"], result["yaml"]) == (kind, plain.stdout)
    assert [line.removeprefix("inspan: ") for line in plain.stderr.splitlines()] == result["notes"]
    assert "hush" not in plain.stdout + plain.stderr
    assert offline.cli("import", "-", input=SAMPLES[sample]).stdout == plain.stdout


def mappings(value, path=""):
    if isinstance(value, dict):
        yield path, value
        for key, child in value.items():
            yield from mappings(child, f"{path}.{key}".lstrip("."))
    elif isinstance(value, list):
        for index, child in enumerate(value):
            yield from mappings(child, f"{path}[{index}]")


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_strange_key_is_named_wherever_it_is(offline, sample):
    document = json.loads(json.dumps(yaml.safe_load(SAMPLES[sample])))
    for path, mapping in list(mappings(document)):
        mapping["strange"] = "hush"
        said = offline.cli("import", offline.write("in.yml", json.dumps(document)), code=None)
        del mapping["strange"]
        key = f"{path}.strange".lstrip(".")
        named = re.findall(r"in\.yml:1: (\S+): ", said.stderr)
        assert said.returncode == 2 or (said.returncode == 0 and "hush" not in said.stdout + said.stderr), key
        assert any(key == each or key.startswith((each + ".", each + "[")) for each in named), key


def test_dstacks_backends_become_the_clusters_and_a_server_starts_with_them(offline):
    result = imported(offline, SAMPLES["dstack"])
    settings = yaml.safe_load(result["yaml"])
    assert settings["backends"] == [
        {"type": "aws", "regions": ["us-east-1"], "profile": "inspan-aws", "vpc": "vpc-0a1", "public_ips": False}
        | {"iam_instance_profile": "trainer", "image": "team-gpu"},
        {"type": "lambda", "api_key_file": "~/.lambda-key"},
        {"type": "aws", "name": "aws-speech-lab", "vpc": "speech"},
    ]
    notes = noted(result)
    assert "--profile inspan-aws" in notes["12 projects[0].backends[0].creds"]
    assert "no backend for 'gcp'" in notes["16 projects[0].backends[2]"]
    assert notes["17 projects[1].name"] == "run `inspan project add speech-lab`"
    assert "same as the backend lambda" in notes["19 projects[1].backends[0]"]
    assert {"9 projects[0].backends[0].tags", "23 encryption", "25 default_permissions"} <= notes.keys()

    clouds = {"aws": Ec2(), "lambda": Lambda()}
    catalog = offline.work / offline.write("catalog.csv", GPUHUNT + "small,us-east-1,0.5,4,16,0,,,False,,,,x86\n")
    for backend in settings["backends"]:
        backend |= {"endpoint": clouds[backend["type"]].web.url, "catalog": str(catalog)}
    (offline.data / "config.yml").write_text(json.dumps(settings))
    offline.daemon_env |= {"AWS_EC2_METADATA_DISABLED": "true"}
    try:
        offline.start().cli("project", "add", "speech-lab")
    finally:
        for cloud in clouds.values():
            cloud.web.close()


def test_a_dstack_server_without_backends_gives_the_defaults(offline, make_cluster):
    result = imported(offline, "projects: [{name: main, backends: []}]\n")
    assert result["notes"] == []
    make_cluster(config=result["yaml"]).start()


def test_virtual_clusters_become_projects(offline):
    result = imported(offline, SAMPLES["hived"])
    assert {each["name"]: each["guarantees"] for each in yaml.safe_load_all(result["yaml"])} == {
        "vision": [{"gpu": "A100:4", "nodes": 2, "within": "rack"}],
        "lab": [{"gpu": "A100:2", "count": 2}],
        "sales": [{"gpu": "A100:4"}],
    }
    offline.cli("validate", "-f", "-", input=result["yaml"])
    notes = noted(result)
    assert notes["16 physicalCluster.physicalCells[0].cellChildren[1]"] == "join n3 and n4 with `--label rack=r2`"
    assert "only GPUs" in notes["24 virtualClusters.Lab.virtualCells[1]"]
    assert "line 16" in notes["26 virtualClusters.sales.pinnedCells[0]"]
    assert "1 webServerAddress" in notes


@pytest.mark.root
def test_nodes_that_are_labelled_as_the_notes_say_can_honour_the_guarantees(lab):
    result = imported(lab, SAMPLES["hived"])
    for *nodes, label in re.findall(r"join (\w+) and (\w+) with `--label (\S+)`", "\n".join(result["notes"])):
        for node in nodes:
            lab.add_node(node, "--label", label, gpus="A100:40GB:4")
    lab.cli("apply", "-y", "-f", lab.write("projects.yml", result["yaml"]))


@pytest.mark.parametrize(
    "head", ["hivedscheduler:\n  config: |", "hivedscheduler:\n  config:", "data:\n  hivedscheduler.yaml: |"]
)
def test_a_wrapped_configuration_keeps_its_lines(offline, head):
    result = imported(offline, f"other: {{password: hush}}\n{head}\n" + textwrap.indent(SAMPLES["hived"], "    "))
    assert result["yaml"] == imported(offline, SAMPLES["hived"])["yaml"]
    assert "1 other" in noted(result) and "hush" not in str(result)
    assert any(re.fullmatch(r"4 (\S+\.)?webServerAddress", place) for place in noted(result))


@pytest.mark.parametrize("sku, gpu", [("rtx-4090", "RTX4090:4"), ("A100_80G", "A100:80GB:4"), ("gpu-machine", 4)])
def test_a_skus_name_gives_its_gpu_or_else_any(offline, sku, gpu):
    result = imported(offline, SAMPLES["hived"].replace("DGX-A100", sku))
    assert next(yaml.safe_load_all(result["yaml"]))["guarantees"][0]["gpu"] == gpu
    assert sku in noted(result)["7 physicalCluster.cellTypes.PAIR.childCellType"]


def test_roles_become_groups_and_the_one_that_ends_the_job_goes_first(offline):
    result = imported(offline, SAMPLES["openpai"])
    offline.cli("validate", "-f", "-", input=result["yaml"])
    task = yaml.safe_load(result["yaml"])
    worker, store = task.pop("groups")
    assert task == {
        "type": "task",
        "name": "tagger-train",
        "stop_criteria": "master-done",
        "image": "registry.example/trainer:3",
        "registry_auth": {"username": "${{ secrets.login }}", "password": "${{ secrets.registry_password }}"},
        "shell": "bash",
        "retry": {"on_events": ["interruption", "error"], "max_attempts": 3},
        "priority": 100,
        "env": {"SECRET_token": "${{ secrets.token }}"},
    }
    assert worker["resources"] == {"cpu": 2, "memory": "1024MB", "gpu": "A100:2", "shm_size": "256MB"}
    assert (store["name"], store["ports"]) == ("store", [20000])
    notes = noted(result)
    assert "inspan secret set token" in notes["13 secrets.token"]
    assert "PAI_USER_NAME" in notes["30 taskRoles.worker.commands[1]"]
    assert {"4 description", "12 parameters.spare", "13 secrets.old", "38 deployments[1]"} <= notes.keys()


@pytest.mark.root
def test_an_imported_job_runs_with_its_parameters_secrets_and_variables(lab):
    lab.add_node("gpu", gpus="A100:40GB:2")
    plain = lab.add_node("plain")
    lab.cli("secret", "set", "token", input="it's")
    lab.cli("apply", "-y", "-f", on_the_host(lab, imported(lab, SAMPLES["openpai"])))
    assert lab.log("tagger-train") == f"before\n12 0.10 /data/b\n{plain.address}:20000\nit's it's a it's $b\n"
    assert lab.read_when_written("store") == "store 0 store,worker"


def test_a_users_text_stays_text(cluster):
    text = "${{ secrets.x }} $${{ ${{\n---\nimage: [&a #é <% $parameters.word %> %>"
    result = imported(cluster, JOB + f"parameters: {{word: {json.dumps(shlex.quote(text))}}}\n")
    cluster.cli("apply", "-y", "-f", on_the_host(cluster, result))
    assert cluster.log("job") == text + "\n"
    assert "left as it is" in noted(result)["9 taskRoles.main.commands[0]"]


def test_an_opportunistic_job_is_preemptible_and_masked_secrets_are_still_named(offline):
    more = "secrets: '******'\nextras: {hivedScheduler: {jobPriorityClass: oppo}}\n"
    task = yaml.safe_load(imported(offline, JOB.replace("parameters.word", "secrets.api-key") + more)["yaml"])
    assert (task["preemptible"], task["env"]) == (True, {"SECRET_api_key": "${{ secrets.api_key }}"})


@pytest.mark.parametrize(
    "text, said",
    [
        ("", "1: expected dstack's server config.yml"),
        ("- projects", "1: expected dstack's server config.yml"),
        ("a: 1\nb: [", "2: "),
        ("type: task\n", "1: type: dstack's task, fleet and volume files need no import"),
        ('{"jobName": "old", "taskRoles": []}', "1: this is a job of OpenPAI's protocol v1"),
        ("projects: [{name: a b}, {name: A-B}]", "1: projects[1]: this too would be the project a-b"),
        ("projects: main", "1: projects: expected a list"),
        ("projects:\n- {name: main, token: hush}", "2: projects[0].token: this is the file of dstack's CLI"),
        ("projects:\n- name: a\n  backends: [{creds: hush}]", "3: projects[0].backends[0]: 'type' is missing"),
        (SAMPLES["hived"].replace("Type: DGX-A100", "Type: PAIR"), "7: physicalCluster.cellTypes.PAIR: it contains"),
        (SAMPLES["hived"].replace("ROOM.RACK,", "ROOM.NODE,"), "20: virtualClusters.vision.virtualCells[0].cellType"),
        (SAMPLES["hived"].replace("[{pinnedCellId: demo", "[{pinnedCellId: x"), "26: virtualClusters.sales"),
        (SAMPLES["hived"].replace("sales", "LAB"), "25: virtualClusters.LAB: this too would be the project lab"),
        (JOB.replace("Version: 2", "Version: 3"), "1: protocolVersion: only version 2"),
        (JOB.replace("Image: base", "Image: x"), "7: taskRoles.main.dockerImage: 'prerequisites' has no dockerimage"),
        (JOB.replace("cpu: 1", "cpu: many"), "8: taskRoles.main.resourcePerInstance.cpu: "),
        (JOB.replace("busybox", "'no image'"), "5: taskRoles: image: "),
        (JOB + "defaults: {deployment: x}", "10: defaults.deployment: 'deployments' has none"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_file_is_refused_with_its_line(offline, text, said):
    refused = offline.cli("import", offline.write("in.yml", text), code=2)
    assert refused.stdout == "" and f"in.yml:{said}" in refused.stderr and "hush" not in refused.stderr
