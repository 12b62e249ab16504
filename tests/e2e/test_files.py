"""`files`, `repos`, `outputs` and `inspan cp`."""

import base64
import functools
import hashlib
import http.server
import json
import os
import re
import struct
import subprocess
import threading

import pytest

from cluster import FINAL, until_exists
from machine import eventually

MB = 1 << 20


def write(cluster, files: dict) -> None:
    for name, content in files.items():
        (path := cluster.work / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    hand_over(cluster, cluster.work)


def hand_over(cluster, folder) -> None:
    owner = cluster.root.stat()
    for path in (folder, *folder.rglob("*")):
        os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)


def shell(cluster, script: str) -> str:
    who = {f"GIT_{role}_{part}": "t" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    child = cluster.spawn(["sh", "-ec", script], env=who)
    out, err = child.communicate()
    assert child.returncode == 0, err
    return out.strip()


def apply(cluster, *commands, code=0, name="t", **fields):
    cluster.write("task.yml", json.dumps({"type": "task", "name": name, "commands": commands, **fields}))
    return cluster.cli("apply", "-f", "task.yml", "-y", "-d", code=code)


def output_of(cluster, *commands, **fields) -> str:
    apply(cluster, *commands, **fields)
    cluster.until("t", "done")
    return cluster.log("t")


def tree(folder) -> dict:
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def ended(cluster, run) -> dict:
    return eventually(lambda: (now := cluster.show(run))["status"] in FINAL and now, f"{run} to end")


def test_files_reach_the_job_and_unchanged_content_is_sent_once(cluster):
    large = os.urandom(9 * MB)
    write(cluster, {"d/large": large, "d/run.sh": "echo ran", "one": "1", **{f"d/s/{i}": str(i) for i in range(300)}})
    shell(cluster, "chmod 4755 d/run.sh; touch -d @1000000 d/run.sh; ln -s run.sh d/link; mkfifo d/fifo")
    commands = ("cd in", "./link", "stat -c '%a %Y' run.sh", "ls s | wc -l", "sha256sum <large", "cat s/7 ../a/two")

    def send() -> str:
        said = apply(cluster, *commands, files=["d:in", "one:a/two"]).stderr
        cluster.until("t", "done")
        return said

    said = send()
    assert "303 files" in said and "sent 9MB" in said and "left out" in said and "fifo" in said
    assert cluster.log("t").split() == ["ran", "755", "1000000", "300", hashlib.sha256(large).hexdigest(), "-", "71"]
    assert "the server already had everything" in send()

    def cached() -> dict:
        return {path.name: path.stat().st_ino for path in cluster.agent_data.glob("cache/*/chunks/*")}

    before = cached()
    write(cluster, {"d/s/7": "changed"})
    assert re.search(r"sent \d+KB", send()) and cluster.log("t").endswith("changed1")
    assert len(cached().items() - before.items()) == 3, "the file, the manifest and its root"


def test_a_local_repo_is_sent_as_it_is_now(cluster):
    names = ("edited", "deleted", "was/folder", "r.log", "nested/a", "nested/b.tmp")
    write(cluster, {f"r/{name}": "old" for name in names} | {"lib/code": "lib", "secrets/folder": "secret"})
    shell(
        cluster,
        """(cd lib; git init -q; git add .; git commit -qm a)
        cd r; git init -q; echo '*.log' >.gitignore; git add edited deleted was
        git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm a
        git -C nested init -q; echo '*.tmp' >nested/.gitignore
        echo new >edited; rm -r deleted was; ln -s ../secrets was; touch untracked lib/untracked""",
    )
    listed = output_of(
        cluster,
        "cat edited",
        "find . -name .git -prune -o ! -type d -print | LC_ALL=C sort",
        repos=["r"],
        files=["lib/code:extra"],
    )
    expected = ".gitignore .gitmodules edited extra lib/code lib/untracked nested/.gitignore nested/a untracked was"
    assert listed.replace("./", "").split() == ["new", *expected.split()]
    assert "`files` sends any folder" in apply(cluster, "true", repos=["secrets"], code=2).stderr


def test_a_repo_needs_an_empty_folder(cluster):
    write(cluster, {"r/a": "new", "taken/a": "old"})
    shell(cluster, "git -C r init -q")
    repo = {"local_path": "r", "path": str(cluster.work / "taken")}
    apply(cluster, "true", repos=[repo])
    assert "already has files" in cluster.until("t", "failed")["reason"]
    assert output_of(cluster, f"cat {repo['path']}/a", repos=[repo | {"if_exists": "skip"}]) == "old"


@pytest.fixture
def git_host(cluster):
    """Serves `work` to the user me with the password hunter2."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode():
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=cluster.work)) as host:
        threading.Thread(target=host.serve_forever, args=(0.05,)).start()
        yield f"127.0.0.1:{host.server_port}"
        host.shutdown()


def test_a_url_is_cloned_and_its_credentials_stay_here(cluster, git_host):
    first = shell(
        cluster,
        """git init -qb main r; cd r; echo main >a; git add a; git commit -qm a; git checkout -qb side
        echo first >a; git commit -qam b; git rev-parse HEAD; echo second >a; git commit -qam c
        git checkout -q main; git update-server-info""",
    )
    url = f"http://me:hunter2@{git_host}/r/.git"
    show = ("cat a", "git remote get-url origin", "! grep -r 'hunter[2]' .")
    assert output_of(cluster, *show, repos=[{"url": url}]).split() == ["main", f"http://{git_host}/r/.git"]
    assert output_of(cluster, "cat a", repos=[{"url": url, "branch": "side"}]) == "second\n"
    assert output_of(cluster, "cat a", repos=[{"url": url, "hash": first}]) == "first\n"
    for bad, cause in (({"branch": "nope"}, "nope"), ({"hash": "abcdef"}, "no commit"), ({"url": url + "x"}, "found")):
        said = apply(cluster, "true", repos=[{"url": url} | bad], code=2)
        assert "cannot clone" in said.stderr and cause in said.stderr and "hunter2" not in said.stderr + said.stdout
    assert not [path for path in cluster.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


@pytest.mark.cluster(config="files: {max_upload: 1MB, max_outputs: 1MB}")
def test_limits_and_missing_paths(cluster):
    shell(cluster, "truncate -s 100G huge; truncate -s 600K half")
    assert "limit of 1MB" in apply(cluster, "true", files=["huge"], code=2).stderr
    assert "limit of 1MB" in apply(cluster, "true", files=["half:a", "half:b"], code=2).stderr
    assert "does not exist" in apply(cluster, "true", files=["gone"], code=2).stderr
    run = cluster.submit("true", outputs=["huge"])
    assert "limit of 1MB (the server's files.max_outputs)" in json.dumps(ended(cluster, run))
    assert "saved no outputs" in cluster.cli("cp", run, code=1).stderr


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def entry(kind: str, path: str, size=0, content="") -> bytes:
    return f"{kind}\x00644\x000\0{size}\0{path}\0{content}\0".encode()


def put_chunks(cluster, *chunks: bytes):
    body = b"".join(digest(chunk).encode() + struct.pack(">I", len(chunk)) + chunk for chunk in chunks)
    return cluster.api("POST", "uploads/chunks", body)


def forge(cluster, *entries: bytes) -> str:
    manifest = b"".join(entries)
    root = entry("f", "inspan-manifest-1", len(manifest), digest(manifest))
    assert put_chunks(cluster, manifest, root).status == 200
    return digest(root)


def submit_bundle(cluster, bundle: str, *commands):
    uploads = [{"bundle": bundle, "path": "in"}]
    files = [{"local_path": "/in", "path": "in"}]
    return cluster.api("POST", "runs", cluster.task(*commands or ["true"], files=files, uploads=uploads))


def test_a_bad_bundle_is_refused_at_submission(cluster):
    block, top = b"x" * 4 * MB, entry("d", "a")
    assert put_chunks(cluster, block).status == 200
    for cause, entries in {
        "'a/../../x' does not stay inside": (top, entry("f", "a/../../x")),
        "'/x' does not stay inside": (entry("f", "/x"),),
        "which is not a folder": (top, entry("l", "a/l", content=cluster.work), entry("f", "a/l/x")),
        "listed twice": (top, entry("l", "a/l", content=cluster.work), entry("d", "a/l")),
        "limit of 2GB": (entry("f", "a", 4000 * MB, digest(block) * 1000),),
        "not of its stated size": (entry("f", "a", 1, digest(block)),),
        "lacks some of their content": (entry("f", "a", 1, digest(b"?")),),
    }.items():
        answer = submit_bundle(cluster, forge(cluster, *entries))
        assert answer.status in (400, 413) and cause in answer.json()["message"]
    assert submit_bundle(cluster, "../../secret-key").status == 400
    assert cluster.api("POST", "uploads/chunks", digest(b"a").encode() + b"\0\0\0\1b").status == 400
    assert cluster.call("GET", "runs?all=true") == []

    good = forge(cluster, entry("f", "a", 8 * MB, digest(block) * 2))
    cluster.kill_server()
    cluster.start_server()
    run = submit_bundle(cluster, good, "wc -c <in").json()["name"]
    cluster.until(run, "done")
    assert cluster.log(run) == f"{8 * MB}\n"


def test_cp_works_like_cp(cluster):
    make = "mkdir -p out/sub; echo a >out/a; echo b >out/sub/b; ln -s /nowhere out/link; mkfifo out/fifo; exit 3"
    run = cluster.submit(make, outputs=["out", "missing"])
    notices = " ".join(cluster.until(run, "failed")["jobs"][0]["notices"])
    assert "'out/fifo'" in notices and "'missing'" in notices
    listed = cluster.json("cp", run, "--list")
    assert [item["path"] for item in listed] == ["out", "out/a", "out/link", "out/sub", "out/sub/b"]
    assert "out/link -> /nowhere" in cluster.cli("cp", run, "--list").stdout

    assert "2 files" in cluster.cli("cp", run, "got").stdout
    for source, destination in (
        ("out/sub", "got"),
        ("./out/sub/", "got/named"),
        ("out/a", "got/c"),
        ("out/a", "got/d/"),
    ):
        cluster.cli("cp", f"{run}:{source}", destination)
    got = cluster.work / "got"
    assert set(tree(got)) == {"out/a", "out/sub/b", "sub/b", "named/b", "c", "d/a"}
    assert os.readlink(got / "out/link") == "/nowhere"
    assert "have no 'nope'" in cluster.cli("cp", f"{run}:nope", code=1).stderr

    shell(cluster, "mkdir away; rm -r got/out/sub; ln -s ../../away got/out/sub; echo mine >got/out/a")
    assert "--force" in cluster.cli("cp", run, "got", code=1).stderr
    assert (got / "out/a").read_text() == "mine\n"
    cluster.cli("cp", run, "got", "--force")
    assert tree(got / "out") == {"a": "a\n", "sub/b": "b\n"} and tree(cluster.work / "away") == {}


def test_a_chunk_is_read_only_through_its_own_outputs(cluster):
    mine, other = (cluster.submit(f"printf {name} >{name}", outputs=[name]) for name in ("mine", "other"))
    cluster.until(mine, "done")
    bundle = cluster.until(other, "done")["jobs"][0]["outputs"]
    assert cluster.api("POST", f"runs/{mine}/outputs/chunks", {"hashes": [digest(b"mine")]}).body.endswith(b"mine")
    assert cluster.api("POST", f"runs/{mine}/outputs/chunks", {"hashes": [digest(b"other")]}).status == 404
    assert submit_bundle(cluster, bundle).status == 400


def test_outputs_of_a_stopped_run_outlast_server_and_agent(make_cluster):
    cluster = make_cluster(own_agent=False).start()
    plain = cluster.submit("true")
    assert "list the paths to save under `outputs`" in cluster.cli("cp", plain, code=1).stderr
    stopped = cluster.submit("echo so far >a", "sleep 600", outputs=["a"])
    late = cluster.submit("head -c 20000000 /dev/urandom >b", "echo >ready", until_exists("go"), outputs=["b"])
    cluster.read_when_written("a")
    cluster.read_when_written("ready")
    assert "has not ended" in cluster.cli("cp", stopped, code=1).stderr
    cluster.cli("stop", stopped, "-y")
    cluster.until(stopped, "terminated")

    cluster.kill_server()
    cluster.touch("go")
    eventually(lambda: not cluster.processes("inspan-supervisor"), "the job to end")
    cluster.kill_agent()
    cluster.start()
    cluster.until(late, "done")
    for run, name in ((stopped, "a"), (late, "b")):
        cluster.cli("cp", run, "got")
        assert (cluster.work / "got" / name).read_bytes() == (cluster.work / name).read_bytes()


def test_files_expire_unless_a_live_run_needs_them(cluster):
    write(cluster, {"kept": "kept", "old": "old"})
    gate = cluster.submit(until_exists("go"))
    apply(cluster, "cat kept", name="waits", files=["kept"], after=[gate])
    output_of(cluster, "cp old out", files=["old"], outputs=["out"])
    cluster.stop_server()
    for path in (cluster.data / "files").rglob("*"):
        os.utime(path, (0, 0))
    cluster.start_server()
    eventually(lambda: not list(cluster.data.glob(f"files/*/*/chunks/{digest(b'old')}")), "the sweep")
    assert "expired: the server keeps files for 30d" in cluster.cli("cp", "t", code=1).stderr
    cluster.touch("go")
    cluster.until("waits", "done")
    assert cluster.log("waits") == "kept"


@pytest.fixture
def small_disk(make_cluster):
    """Mounts 40MB, of which 8MB are past the reserve, and gives a function that enlarges it."""
    mounted = []

    def mount(folder):
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40M,mode=700", "tmpfs", folder], check=True)
        mounted.append(folder)
        return lambda: subprocess.run(["mount", "-o", "remount,size=100M", folder], check=True)

    yield mount
    for folder in mounted:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.root
def test_a_full_server_refuses_uploads_and_outputs_wait(offline, small_disk):
    enlarge = small_disk(offline.data / "files")
    cluster = offline.start()
    write(cluster, {"large": os.urandom(12 * MB)})
    assert "the server's disk is full" in apply(cluster, "true", files=["large"], code=1).stderr
    run = cluster.submit("touch large", outputs=["large"])
    eventually(lambda: "the server's disk is full" in (cluster.show(run)["reason"] or ""), "the outputs to wait")
    cluster.until(cluster.submit("true"), "done")
    enlarge()
    cluster.until(run, "done")
    cluster.cli("cp", f"{run}:large", "back")
    assert (cluster.work / "back").read_bytes() == (cluster.work / "large").read_bytes()


@pytest.mark.root
def test_a_full_node_fails_only_the_job_that_does_not_fit(offline, small_disk):
    small_disk(offline.agent_data / "cache")
    small_disk(offline.work / "disk")
    cluster = offline.start()
    write(cluster, {"large": os.urandom(12 * MB), "zeros": bytes(48 * MB), "small": "fits"})
    for files in (["large"], [f"zeros:{cluster.work}/disk/zeros"]):
        apply(cluster, "true", files=files)
        assert "the node's disk is full" in cluster.until("t", "failed")["reason"]
    assert list((cluster.work / "disk").iterdir()) == []
    assert output_of(cluster, "cat small", files=["small"]) == "fits"


def test_progress_shows_on_a_terminal(cluster):
    write(cluster, {"a": "text"})
    apply(cluster, "true", files=["a"], name=None)
    assert "uploading 0MB of 4B" in cluster.on_terminal("apply", "-f", "task.yml", "-y", "-d")
