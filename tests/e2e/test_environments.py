"""Dev environments, with real OpenSSH."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from cluster import until_exists
from containers import notices, until_logged
from machine import DEADLINE, MB, eventually
from services import in_background, serve


def start(cluster, name="dev", **fields):
    file = cluster.write(f"{name}.yml", json.dumps({"type": "dev-environment", "name": name, **fields}))
    cluster.cli("apply", "-y", "-d", "-f", file)
    until_logged(cluster, name, "is ready")
    return cluster.cli("attach", name)


def client(cluster, program, *arguments):
    """OpenSSH finds its configuration by the account, and not by HOME."""
    config = str(cluster.root / ".ssh/config")
    return [program, *(["-e", f"ssh -F {config}"] if program == "rsync" else ["-F", config]), *arguments]


def run(cluster, *command, input="", code=0, **options):
    child = cluster.spawn(client(cluster, *command), stdin=subprocess.PIPE, **options)
    out, err = child.communicate(input, DEADLINE)
    assert child.returncode == code, err
    return out + err


def copies_both_ways(cluster, program, flag):
    (tree := cluster.work / f"{program}-sent" / "deep").mkdir(parents=True)
    (tree / "a b").write_bytes(data := os.urandom(6 * MB))
    (tree / "a b").chmod(0o750)
    run(cluster, program, flag, f"{program}-sent", "dev:")
    run(cluster, program, flag, f"dev:{program}-sent/deep", f"{program}-back/" if program == "rsync" else "scp-back")
    (back,) = (cluster.work / f"{program}-back").rglob("a b")
    assert back.read_bytes() == data and back.stat().st_mode & 0o777 == 0o750


def test_ssh_reaches_an_environment_whose_name_has_an_underscore(cluster):
    assert "log in with: ssh my_box\n" in start(cluster, name="my_box").stderr
    assert run(cluster, "ssh", "my_box", "echo $INSPAN_RUN_NAME") == "my_box\n"


def test_ssh_scp_and_rsync(cluster):
    (cluster.root / ".ssh").mkdir()
    (cluster.root / ".ssh/config").write_text("Host taken\n  HostName 127.0.0.1\n")
    said = start(cluster, ide="cursor", init=["echo set up > note"]).stderr
    folder = cluster.show("dev")["environment"]["folder"]
    assert f"cursor://vscode-remote/ssh-remote+dev.inspan{folder}" in said
    assert (
        run(cluster, "ssh", "dev", "cat note; pwd; echo $INSPAN_RUN_NAME >&2; exit 3", code=3)
        == f"set up\n{folder}\ndev\n"
    )
    assert "/dev/pts/" in run(cluster, "ssh", "-tt", "dev.inspan", input="tty; exit\n")
    assert run(cluster, "ssh", "dev", "cat", input=(data := os.urandom(20 * MB)), text=False) == data
    copies_both_ways(cluster, "scp", "-rp")
    copies_both_ways(cluster, "rsync", "-a")
    batch = "mkdir d\nrename note d/moved\nsymlink moved d/link\nchmod 600 d/link\nls -l d\nrm d/link\n-get gone\n"
    listing = run(cluster, "sftp", "-b", "-", "dev", input=batch)
    assert "-rw-------" in listing and "lrwx" in listing and "not found" in listing

    assert "ssh taken.inspan" in start(cluster, "taken").stderr
    assert (cluster.root / ".ssh/config").read_text().count("Include") == 1
    assert "hostname 127.0.0.1" in run(cluster, "ssh", "-G", "taken")


def test_an_editor_can_start_a_server_and_reach_it_through_the_same_connection(cluster, free_address):
    """As VS Code does: a script on the standard input of a shell, and a SOCKS port."""
    start(cluster, init=["echo served > index.html"])
    socks = free_address()
    editor = cluster.spawn(client(cluster, "ssh", "-T", "-D", socks, "dev", "sh"), stdin=subprocess.PIPE)
    print(f"{sys.executable} -um http.server -b 127.0.0.1 0", file=editor.stdin, flush=True)
    port = int(editor.stdout.readline().split()[5])

    def fetch(host):
        with socket.create_connection(("127.0.0.1", int(socks.split(":")[1])), DEADLINE) as connection:
            connection.sendall(b"\4\1" + port.to_bytes(2) + socket.inet_aton(host) + b"\0")
            connection.recv(8)
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read()

    assert all(each.result().endswith(b"served\n") for each in [in_background(fetch, "127.0.0.1") for _ in range(4)])


def test_only_the_owner_logs_in(cluster):
    start(cluster)
    other = {"INSPAN_TOKEN": cluster.cli("user", "add", "boss", "--admin").stdout.strip()}
    assert "only they may" in cluster.cli("attach", "dev", env=other, code=1).stderr
    assert "only they may" in run(cluster, "ssh", "dev", "touch entered", env=other, code=255)
    assert run(cluster, "ssh", "dev", "ls") == ""
    assert [event["actor"] for event in cluster.json("event", "--run", "dev") if event["kind"] == "run.ssh"] == [
        "admin"
    ]


def test_the_working_folder_survives_on_its_node_and_without_it(cluster):
    cluster.write("given", "as sent\n")
    fields = {"files": ["given:given"], "init": ["echo start >> starts"]}
    start(cluster, **fields)
    folder = cluster.show("dev")["environment"]["folder"]
    run(cluster, "ssh", "dev", "echo edited > given; mkdir -p a/b; ln -s ../../given a/b/link; mkfifo unsaved")
    cluster.cli("stop", "-y", "dev")
    assert "is over" in run(cluster, "ssh", "dev", "true", code=255)
    start(cluster, **fields)
    assert run(cluster, "ssh", "dev", "cat a/b/link starts; ls unsaved") == "edited\nstart\nstart\nunsaved\n"

    cluster.cli("stop", "-y", "--abort", "dev")
    shutil.rmtree(os.path.dirname(folder))
    start(cluster, **fields)
    assert run(cluster, "ssh", "dev", "cat a/b/link; wc -l < starts; pwd") == f"edited\n3\n{folder}\n"
    start(cluster, "another")
    assert run(cluster, "ssh", "another", "ls") == ""


@pytest.mark.cluster(config="files: {work_retention: 2s}", gpus="A100:40GB:1")
def test_a_folder_that_is_taken_up_again_does_not_expire(cluster):
    start(cluster, init=["echo start >> starts"], resources={"gpu": 1}, preemptible=True)
    folder = cluster.show("dev")["environment"]["folder"]
    cluster.cli("run", "--gpu", "1", "--priority", "9", "--", "true")
    eventually(lambda: cluster.show("dev")["jobs"][0]["attempts"] == 2)
    until_logged(cluster, "dev", "is ready")
    start(cluster, "later")
    later = cluster.show("later")["environment"]["folder"]
    cluster.cli("stop", "-y", "later")
    eventually(lambda: not os.path.exists(later), "a folder that was left later to expire")
    assert run(cluster, "ssh", "dev", f"cat {folder}/starts") == "start\nstart\n"


@pytest.mark.cluster(config="files: {max_outputs: 1MB}")
def test_a_folder_too_large_to_save_is_still_on_its_node_and_its_loss_is_told(cluster):
    start(cluster, init=["test -e big || head -c 2M /dev/urandom > big"])
    folder, before = cluster.show("dev")["environment"]["folder"], run(cluster, "ssh", "dev", "cksum big")
    cluster.cli("stop", "-y", "dev")
    assert "not saved" in notices(cluster, "dev")
    start(cluster)
    assert run(cluster, "ssh", "dev", "cksum big") == before
    cluster.cli("stop", "-y", "dev")
    shutil.rmtree(os.path.dirname(folder))
    start(cluster)
    assert "its working folder is new" in notices(cluster, "dev")


def test_inactivity_stops_it_once_nobody_is_connected_and_is_set_in_place(cluster):
    start(cluster, "left"), start(cluster)
    visit = cluster.spawn(client(cluster, "ssh", "dev", f"echo in; {until_exists(str(cluster.work / 'leave'))}"))
    assert visit.stdout.readline() == "in\n"
    for name in ("dev", "left"):
        file = json.dumps({"type": "dev-environment", "name": name, "inactivity_duration": "2s"})
        assert "without a restart" in cluster.cli("apply", "-y", "-d", "-f", cluster.write("d.yml", file)).stdout
    assert cluster.until("left", "terminated")["reason"] == "nobody was connected for 2s, its inactivity_duration"
    assert cluster.show("dev")["status"] == "running"
    cluster.touch("leave")
    cluster.until("dev", "terminated")


@pytest.mark.cluster(gpus="A100:40GB:4")
def test_an_idle_rule_stops_only_the_untouched_environment_and_keeps_its_files(cluster):
    cluster.set_gpu(cluster.gpu_uuids()[0], "unsupported")
    for name in ("unmeasured", "used", "untouched"):
        start(cluster, name, resources={"gpu": 1}, init=["echo draft > notes"])
    assert cluster.spawn(client(cluster, "ssh", "used", "echo in; sleep 1000")).stdout.readline() == "in\n"
    rule = "{type: project, name: main, idle_gpus: {stop_after: 4s, warn_after: 2s}}"
    cluster.cli("apply", "-y", "-f", cluster.write("p.yml", rule))
    cluster.until("untouched", "terminated")
    assert [event["run"] for event in cluster.json("event") if event["kind"] == "run.idle"] == ["untouched"]
    assert {each["name"] for each in cluster.json("ps")} == {"unmeasured", "used"}
    cluster.cli("cp", "untouched:notes", "kept")
    assert (cluster.work / "kept").read_text() == "draft\n"


@pytest.mark.heavy
@pytest.mark.root
def test_an_image_with_no_sshd_sftp_or_rsync(cluster, image):
    start(cluster, image=image, user="ada", ide="vscode")
    assert cluster.show("dev")["environment"]["link"] == "vscode://vscode-remote/ssh-remote+dev.inspan/work"
    assert run(cluster, "ssh", "dev", "id -un; pwd; echo kept > note") == "ada\n/work\n"
    copies_both_ways(cluster, "scp", "-rp")
    copies_both_ways(cluster, "rsync", "-a")
    for forgets in (False, True):
        cluster.cli("stop", "-y", "dev")
        if forgets:
            (mark,) = cluster.home.glob("*-work/*/last")
            shutil.rmtree(mark.parent)
        start(cluster, image=image, user="ada")
        assert run(cluster, "ssh", "dev", "cat note; stat -c %U note") == "kept\nada\n"


@pytest.mark.heavy
@pytest.mark.root
def test_replicas_in_containers_share_a_node_and_a_port_that_is_open_to_nobody(cluster, image):
    commands = ["mkdir /site", "echo $INSPAN_RUN_NAME > /site/index.html", "exec httpd -f -p 127.0.0.1:80 -h /site"]
    serve(cluster, image=image, port=80, replicas=2, commands=commands)
    assert {cluster.api("GET", "/proxy/services/main/web/").body for _ in range(2)} == {b"web.1\n", b"web.2\n"}
    cluster.cli("stop", "-y", "web")
    eventually(lambda: not cluster.json("ps"))


def test_a_folder_of_the_node_keeps_its_edits_too_and_the_saved_copy_can_always_be_fetched(cluster):
    start(cluster, init=["echo mine > note"], resources={"cpu": 8})
    assert "nothing" in cluster.cli("apply", "-y", "-d", "-f", "dev.yml").stdout
    cluster.cli("stop", "-y", "dev")
    (there := cluster.work / "there").mkdir()
    for _ in range(2):
        start(
            cluster,
            files=[f"{cluster.write('given', 'sent ')}:given"],
            working_dir=str(there),
            init=["echo -n x >> given"],
        )
        cluster.cli("stop", "-y", "dev")
    assert (there / "given").read_text() == "sent xx"

    cluster.submit("sleep 1000")
    cluster.cli("stop", "-y", cluster.submit(type="dev-environment", name="dev", resources={"cpu": 8}))
    cluster.cli("cp", "dev:note", "back")
    assert (cluster.work / "back").read_text() == "mine\n"
    start(cluster)
    assert notices(cluster, "dev") == ""
