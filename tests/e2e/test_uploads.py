"""Uploads arrive as they were, or the difference is named. The real git is the judge of what concerns it."""

import json
import os
import re

import pytest

from test_files import MB, apply, git_host, output_of, shell, write  # noqa: F401

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"
ADD_SUBMODULE = "git -c protocol.file.allow=always submodule -q add"

# What experiment trackers ask. A repo with no commit has no HEAD.
QUESTIONS = (
    "git rev-parse -q --verify HEAD; git symbolic-ref -q HEAD; git status --porcelain; git diff --full-index;"
    " git diff --cached --full-index; git log -1 --format='%an %s' 2>/dev/null;"
    " git tag --points-at HEAD 2>/dev/null; true"
)
WITH_HISTORY = """git init -qb main r; cd r; mkdir sub; echo 1 >kept; echo 1 >edited; echo 1 >staged; echo 1 >gone
    echo 1 >sub/a; echo 1 >sub/b; seq 99 >moved; ln -s kept link; git add .; git commit -qm first
    echo 2 >kept; git commit -qam second; git tag -am release v1; cd .."""
EDITS = "echo 3 >edited; echo 3 >staged; git add staged; echo 4 >>staged; rm gone; git mv moved 'new é'; touch new"


def send(cluster, *commands, **fields) -> tuple[str, str]:
    """Gives what the CLI said, and the job's output."""
    said = apply(cluster, *commands, **fields).stderr
    cluster.until("t", "done")
    return said, cluster.log("t").strip()


def bytes_sent(said: str) -> int:
    size, unit = re.search(r"; sent (\d+)(K|M)B", said).groups()
    return int(size) * (MB if unit == "M" else 1024)


@pytest.mark.parametrize(
    "folder, script",
    [
        pytest.param("r", WITH_HISTORY, id="clean"),
        pytest.param("r", f"{WITH_HISTORY}; cd r; {EDITS}", id="edited"),
        pytest.param("r", f"{WITH_HISTORY}; cd r; git checkout -q HEAD~; {EDITS}", id="detached"),
        pytest.param("w", f"{WITH_HISTORY}; git -C r worktree add -qb side ../w; cd w; {EDITS}", id="work tree"),
        pytest.param("c", f"{WITH_HISTORY}; git clone -q --depth 1 file://$PWD/r c; cd c; {EDITS}", id="shallow"),
        pytest.param("r", "git init -qb main r; cd r; echo 1 >a; git add a; echo 2 >a; touch b", id="no commit"),
        pytest.param("r", "git init -q r", id="empty"),
        pytest.param("r", WITH_HISTORY.replace("init", "init --object-format=sha256"), id="sha256"),
        pytest.param(
            "r",
            f"{WITH_HISTORY}; cd r; git checkout -qb side HEAD~; echo 5 >kept; git commit -qam other; ! git merge main",
            id="conflict",
        ),
        pytest.param(
            "top",
            f"{WITH_HISTORY}; git init -q top; cd top; {ADD_SUBMODULE} ../r r; git commit -qm a; echo 7 >r/kept",
            id="submodule",
        ),
        pytest.param(
            "r",
            f"""{WITH_HISTORY}; cd r; git config filter.f.clean 'tr a b'; echo 'big filter=f' >.gitattributes
            echo a >big; git add .; git commit -qm filtered""",
            id="filter",
        ),
    ],
)
def test_git_answers_in_the_job_as_it_does_here(cluster, folder, script):
    shell(cluster, script)
    said, answers = send(cluster, f"exec 2>&1; {QUESTIONS}", repos=[folder])
    assert answers == shell(cluster, f"set +e; cd {folder}; {QUESTIONS}")
    assert said.count("\n") == 1, said


def test_git_in_the_job_is_whole_and_has_no_history_or_credential(cluster):
    shell(
        cluster,
        f"""{WITH_HISTORY}; cd r; git remote add origin https://me:hunter2@git.invalid/r.git?token=hunter2
        git remote add other 'ext::helper hunter2'; git config http.extraHeader 'Authorization: hunter2'
        echo hunter2 >.git/hooks/pre-push; echo hunter2 >kept; git stash -q
        echo hunter2 >key; git add key; git commit -qm oops; git rm -q key; git commit -qm mended""",
    )
    commands = ["git fsck --strict", "git remote -v | head -1", "git rev-list --count HEAD", "echo 9 >kept"]
    commands += ["git diff --numstat", "git -c user.name=a -c user.email=a commit -qam more"]
    commands += ["! grep -r 'hunter[2]' .", "! git cat-file --batch-all-objects --batch | grep 'hunter[2]'"]
    answers = output_of(cluster, *commands, repos=["r"])
    assert answers.split() == ["origin", "https://git.invalid/r.git", "(fetch)", "1", "1", "1", "kept"]


def test_a_subfolder_has_its_repos_commit_and_nothing_from_outside_it(cluster):
    shell(cluster, f"{WITH_HISTORY}; cd r; echo 3 >sub/a; echo 3 >edited; mkdir fresh; touch sub/new fresh/a")
    head, outside = shell(cluster, "git -C r rev-parse HEAD HEAD:kept").split()
    commands = [
        "git rev-parse HEAD",
        "git status --porcelain",
        "git diff HEAD --numstat",
        f"! git cat-file -e {outside}",
    ]
    assert output_of(cluster, *commands, repos=["r/sub"]) == f"{head}\n M a\n?? new\n1\t1\ta\n"
    assert output_of(cluster, *commands, repos=["r/fresh"]) == f"{head}\n?? a\n"


def test_neither_history_nor_one_change_sends_much(cluster):
    write(cluster, {"r/old": os.urandom(8 * MB)} | {f"r/{number}": os.urandom(20_000) for number in range(100)})
    shell(cluster, "cd r; git init -q; git add .; git commit -qm a; git rm -q old; git commit -qm b")
    assert bytes_sent(send(cluster, "git rev-parse HEAD", repos=["r"])[0]) <= 4 * MB
    shell(cluster, "cd r; git gc -q; git status")
    assert "the server already had everything" in send(cluster, "true", repos=["r"])[0]
    shell(cluster, "cd r; echo more >>7; git commit -qam c")
    said, answers = send(cluster, "git log --format=%s", repos=["r"])
    assert answers == "c" and bytes_sent(said) < 150_000


@pytest.mark.cluster(config="files: {max_upload: 40MB}")
def test_large_files_are_not_sent_twice_and_git_never_takes_the_room_of_a_file(cluster):
    shell(cluster, "git init -q r; cd r; truncate -s 33M large; echo 1 >small; git add .; git commit -qm a")
    said, answers = send(cluster, "echo 2 >small", "git status --porcelain", "git diff --numstat", repos=["r"])
    assert "assumes that these stay unchanged: 'r/large'" in said and answers == "M small\n1\t1\tsmall"
    write(cluster, {"r/small": os.urandom(4 * MB)})
    shell(cluster, "cd r; git commit -qam b")
    said, answers = send(cluster, "ls -A", repos=["r"])
    assert "git will not work in the job's copy of 'r' (" in said and answers.split() == ["large", "small"]


@pytest.mark.parametrize("field", ["files", "repos"])
def test_links_that_lead_out_are_named_and_never_followed(cluster, field):
    write(cluster, {"d/sub/a": "a", "private/key": "hunter2"})
    shell(
        cluster,
        """cd d; git init -q; ln -s sub/a inside; ln -s ../inside sub/chain; ln -s nowhere dangling; ln -s loop loop
        ln -s ../private/key key; ln -s "$PWD/../private" home; ln -s .. sub/up; ln -s sub/up/../private/key through""",
    )
    said, answers = send(cluster, "cat sub/chain", "readlink key", **{field: ["d:."]})
    named = re.search(r"these links lead out of what is sent.*", said)[0]
    assert re.findall(r"'d/(\S+)' ->", named) == ["home", "key", "through"] and "more" not in named
    assert answers == "a../private/key"
    assert not [path for path in cluster.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_link_that_files_names_is_replaced_by_its_content(cluster):
    write(cluster, {"store/data/a": "sent"})
    shell(cluster, 'git init -q r; ln -s "$PWD/store/data" r/data')
    original = (cluster.work / "store/data/a").stat().st_ino
    said, answers = send(cluster, "test ! -L data", "cat data/a", repos=["r"], files=["r/data:data"])
    assert answers == "sent" and "links" not in said
    assert (cluster.work / "store/data/a").stat().st_ino == original


def test_what_a_work_tree_lacks_is_named(cluster):
    write(cluster, {"r/model.bin": POINTER, "r/in/a": "", "r/far/a": "", "r/.gitignore": "data\n__pycache__\n"})
    shell(
        cluster,
        f"""git init -q lib; git -C lib commit -qm a --allow-empty; cd r; git init -q; {ADD_SUBMODULE} ../lib in/lib
        git add .; git commit -qm a; git submodule -q deinit in/lib; git sparse-checkout set in
        mkdir data logs __pycache__; touch data/a __pycache__/a; ln -s data/a latest; ln in/a in/b""",
    )
    said, answers = send(cluster, "ls", "git status --porcelain", repos=["r"])
    assert answers.split() == ["in", "latest", "logs", "model.bin", "??", "in/b", "??", "latest"]
    for difference in (
        "Git LFS pointers, and not the content, for 'r/model.bin';",
        "submodules are empty in the job, since they are not checked out: 'r/in/lib'\n",
        "outside the sparse checkout: 'r/far/a'\n",
        "git ignores them: 'r/data/';",
        "separate copies: 'r/in/b'\n",
        "'r/latest' -> 'data/a'",
    ):
        assert difference in said


@pytest.mark.cluster(unprivileged=True)
@pytest.mark.parametrize("field", ["files", "repos"])
def test_what_cannot_be_read_is_an_error(cluster, field):
    shell(cluster, "git init -q r; mkdir r/folder; touch r/file r/folder/a")
    for name in ("file", "folder"):
        shell(cluster, f"chmod 0 r/{name}")
        said = apply(cluster, "true", code=None, **{field: ["r"]})
        shell(cluster, f"chmod 700 r/{name}")
        assert said.returncode == 2 and name in said.stderr and "Permission denied" in said.stderr


def test_a_url_comes_with_the_submodules_that_can_be_had(cluster, git_host):  # noqa: F811
    shell(
        cluster,
        f"""for name in deep lib lost local r; do
            git init -qb main $name; echo $name >$name/file; git -C $name add .; git -C $name commit -qm a
        done
        cd lib; {ADD_SUBMODULE} ../deep deep; git config -f .gitmodules submodule.deep.url ../../deep/.git
        git commit -qam b; cd ../r
        for name in lib lost local; do {ADD_SUBMODULE} "$PWD/../$name" $name; done
        for name in lib lost; do git config -f .gitmodules submodule.$name.url ../../$name/.git; done
        git commit -qam b; cd ..; rm -rf lost
        for name in deep lib r; do git -C $name update-server-info; done""",
    )
    commands = ("cat lib/file lib/deep/file", "find lost local -type f", "! grep -r 'hunter[2]' .", "git status -s")
    said, answers = send(cluster, *commands, repos=[{"url": f"http://me:hunter2@{git_host}/r/.git"}])
    assert answers == "lib\ndeep" and "hunter2" not in said
    assert re.search(r"submodules are empty in the job.* 'local' \(.*not allowed.* and 'lost' \(.*not found", said)
    # A local repo has its own copy even of the submodule whose origin is gone.
    assert send(cluster, "cat lost/file", repos=[{"local_path": "r", "branch": "main"}])[1] == "lost"


@pytest.mark.parametrize("name", [".inspanignore", ".dstackignore"])
def test_files_leaves_out_what_git_would_with_the_same_rules(cluster, name):
    top = "\ufeff.env\r\n# note\n*.log  \n!keep.log\n/top\nbuild/\ndocs/**/*.pdf\n"
    top += "cache/**\n!cache/keep\n\\#odd\n[ab]?.x\n**/tmp/x"
    paths = """.env a/.env a.log a/b.log a/keep.log top a/top build/x a/build/x b/build docs/x.pdf docs/a/b/x.pdf
        a/docs/x.pdf cache/x cache/keep #odd a1.x c1.x tmp/x a/tmp/x a/tmp/y a/own b/own a/b/again.log""".split()
    rules = {f"d/{name}": top, f"d/a/{name}": "own\n!again.log\n", "d/.gitignore": "/b\n"}
    write(cluster, {f"d/{path}": "" for path in paths} | rules)
    kept = shell(cluster, f"git init -q g; git -C d --git-dir=../g/.git ls-files -o --exclude-per-directory={name}")
    said, answers = send(cluster, "find . -type f | cut -c3-", files=["d:."])
    assert sorted(answers.split()) == sorted(kept.split()) and ".env" not in kept.split()
    assert "are not sent, since an ignore file lists them" in said
    assert "although .gitignore lists them: 'd/b';" in said
    write(cluster, {f"d/{name}": ".env\n".encode("utf-16")})
    assert "save it as UTF-8" in apply(cluster, "true", files=["d"], code=2).stderr


def test_files_sends_no_credential_of_git_and_follows_gitignore_in_a_dstack_file(cluster):
    write(cluster, {"d/.env": "hunter2", "d/.gitignore": ".env\n"})
    shell(cluster, "git init -q d; git -C d remote add origin https://me:hunter2@git.invalid/r; git init -q d/plain")
    task = {"type": "task", "name": "t", "container": False, "files": ["d:."], "commands": ["ls plain/.git/config"]}
    said = cluster.cli("apply", "-y", "-f", cluster.write("t.dstack.yml", json.dumps(task))).stderr
    assert "an ignore file lists them: 'd/.env'" in said and "git's credentials: 'd/.git/config';" in said
    assert not [path for path in cluster.home.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
