"""Whose Unix account a host job has, and what that keeps it from."""

import json

import pytest

from cluster import until_exists
from machine import eventually

pytestmark = pytest.mark.root


def sh(lab, user, script, *flags, **options):
    return lab.cli("run", *flags, "--", "sh", "-c", script, env=user, **options)


def test_a_job_has_the_mapped_account_with_its_groups_or_one_of_its_own(lab):
    node = lab.add_node("one")
    node.sh("groupadd lab; useradd --create-home --groups lab --key HOME_MODE=0700 annie")
    ann, bob = lab.add_user("ann", "--unix-user", "annie"), lab.add_user("bob")
    assert sh(lab, ann, "id -un; id -Gn; echo $HOME").stdout == "annie\nannie lab\n/home/annie\n"
    assert sh(lab, bob, "id -un; id -Gn; touch ~/mine; echo $HOME").stdout == "inspan-bob\n" * 2 + "/home/inspan-bob\n"
    assert sh(lab, {}, "id -un").stdout == "root\n"

    lab.cli("user", "set", "ann", "--unix-user", "gone")
    assert "the node has no account gone" in sh(lab, ann, "true", code=125).stderr
    lab.cli("user", "set", "ann", "--unix-user", "root", code=2)
    node.sh("useradd --non-unique --uid 0 toor")
    lab.cli("user", "set", "ann", "--unix-user", "toor")
    assert "root account" in sh(lab, ann, "true", code=125).stderr


def test_a_job_reads_neither_our_files_nor_another_users(lab):
    node = lab.add_node("one")
    lab.data.chmod(0o755)
    lab.work.chmod(0o700)
    ann, bob = lab.add_user("ann"), lab.add_user("bob")
    hers = sh(
        lab, ann, f"echo private > file; echo $PWD $$; {until_exists('go')}", "-d", "-e", "KEY=hers"
    ).stdout.strip()
    folder, pid = eventually(lambda: lab.log(hers).split())
    assert node.sh(f"stat -c %U {folder}/file") == "inspan-ann\n"

    (attempt,) = (node.data / "attempts").iterdir()
    files = [f"{folder}/file", f"/proc/{pid}/environ", node.data / "identity.json", *attempt.glob("log/*")]
    files += [lab.data / name for name in ("admin-token", "agent-token", "secret-key", "ca-key.pem", "state.db")]
    for file in files:
        node.sh(f"head -c 1 {file} > /dev/null")
        assert "Permission denied" in sh(lab, bob, f"cat {file}", code=1).stderr
    assert "not permitted" in sh(lab, bob, f"kill {pid}", code=1).stderr


def test_folders_are_entered_as_the_account(lab):
    lab.add_node("one")
    ann = lab.add_user("ann")
    lab.work.chmod(0o700)
    moved = sh(lab, ann, "touch result; pwd")
    assert f"the account inspan-ann cannot enter {lab.work}, so the job starts in {moved.stdout}" in moved.stderr
    task = lab.write("task.yml", f"type: task\ncommands: [ls]\nworking_dir: {lab.work}\n")
    assert "Permission denied" in lab.cli("apply", "-y", "-f", task, env=ann, code=125).stderr


@pytest.mark.cluster(config="files:\n  work_retention: 1s\n")
def test_a_working_folder_is_removed_after_its_time(lab):
    node = lab.add_node("one")
    lab.work.chmod(0o700)
    folder = sh(lab, lab.add_user("ann"), f"ln -s {lab.work} link; touch result; pwd").stdout.strip()
    lab.touch("kept")
    eventually(lambda: node.sh(f"ls -d {folder} || true") == "", "the folder to go")
    assert (lab.work / "kept").exists()


@pytest.mark.cluster(config="nodes:\n  blocked_addresses: [127.0.0.77]\n")
def test_an_ordinary_users_job_cannot_reach_a_blocked_address(lab):
    node = lab.add_node("one")
    listen = "import socket, time; s = socket.create_server(('', 8000)); print('up', flush=True); time.sleep(1000)"
    assert lab.spawn(["/usr/bin/python3", "-c", listen], host=node).stdout.readline() == "up\n"

    def reaches(user, address):
        return lab.cli("run", "--", "bash", "-c", f": < /dev/tcp/{address}/8000", env=user, code=None).returncode == 0

    ann = lab.add_user("ann")
    assert reaches({}, "127.0.0.77") and reaches(ann, "127.0.0.78")
    assert not reaches(ann, "127.0.0.77") and not reaches(ann, "::ffff:127.0.0.77")


@pytest.mark.parametrize("listens_on", ["127.0.0.1", "::"])
def test_a_replica_answers_only_the_proxy_and_its_own_processes(lab, listens_on):
    lab.add_node("one")
    ann, bob = lab.add_user("ann"), lab.add_user("bob")
    server = f"/usr/bin/python3 -m http.server 8000 --bind {listens_on}"
    file = lab.write("web.yml", json.dumps({"type": "service", "name": "web", "port": 8000, "commands": [server]}))
    lab.cli("apply", "-y", "-f", file, env=ann)
    assert lab.api("GET", "/proxy/services/main/web/").status == 200

    for address in ["127.0.0.1", "::1"] if listens_on == "::" else ["127.0.0.1"]:
        connect = ["--", "timeout", "2", "bash", "-c", f": < /dev/tcp/{address}/8000"]
        lab.cli("exec", "web.1", *connect, env=ann)
        lab.cli("run", *connect, env=bob, code=124)
