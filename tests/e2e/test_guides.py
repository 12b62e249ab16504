"""The guides' commands work as they are written, and the manual's links resolve.

A guide's code blocks run in order, in one folder. A `sh` block is a script that must succeed. A `yaml` block is a file,
named by a comment on its first line, which is saved and validated. HTML comments, which readers do not see, say more.

`<!-- test: CLAUSE; CLAUSE -->` on the line before a block:

    on NAME...      Runs the block on each of those machines, and not on the head. Each has its own INSPAN_HOME.
    stays           The command stays in the foreground, so the test does not wait for it.
    exits CODE...   The exit codes that are right, in place of 0.
    prints REGEX    The block's output must contain a match.
    skip, REASON    The block needs what a test cannot have. A file is only validated; a script's syntax and the flags
                    of its inspan commands are checked.

`<!-- check: COMMAND -->` anywhere is repeated on the head until it succeeds. It stands for a reader who waits.
"""

import contextlib
import itertools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import psutil
import pytest

from cluster import REPOSITORY, Cluster
from machine import DEADLINE, cgroups_named, eventually, needs_program

GUIDES = REPOSITORY / "docs/guides"
PAGES = [REPOSITORY / "README.md", REPOSITORY / "CHANGELOG.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]

# The stand-in GPUs on each machine of a guide. Every guide but those for people who come from other tools is listed.
GPUS = {"first-run": "A100:40GB:2", "lab": "H100:80GB:4", "serving": "A100:40GB:2", "renting": None, "training": None}
MAX_SKIPPED_STEPS = 3

STEP = re.compile(
    r"^(?:<!-- test: (?P<clauses>[^\n]*) -->\n)?```(?P<language>\w*)\n(?P<text>.*?)^```$"
    r"|^<!-- check: (?P<check>[^\n]*) -->$",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Step:
    place: str  # the page and line, for messages
    kind: str  # "sh", "yaml" or "check"
    text: str
    machines: list[str] = field(default_factory=lambda: ["head"])
    exit_codes: list[int] = field(default_factory=lambda: [0])
    prints: list[str] = field(default_factory=list)
    stays: bool = False
    skipped: bool = False


def read_steps(page: Path) -> list[Step]:
    markdown = page.read_text()
    steps = []
    for found in STEP.finditer(markdown):
        line = markdown.count("\n", 0, found.start()) + 1
        kind, text = ("check", found["check"]) if found["check"] else (found["language"], found["text"])
        assert found["check"] or kind in ("sh", "yaml"), f"{page.name}:{line}: a block must be sh or yaml"
        steps.append(step := Step(f"{page.name}:{line}", kind, text))
        for clause in found["clauses"].split("; ") if found["clauses"] else []:
            match clause.split(" "):
                case ["on", *machines]:
                    step.machines = machines
                case ["exits", *codes]:
                    step.exit_codes = [int(code) for code in codes]
                case ["prints", *words]:
                    step.prints.append(" ".join(words))
                case ["stays"]:
                    step.stays = True
                case ["skip,", _, *_]:
                    step.skipped = True
                case _:
                    pytest.fail(f"{step.place}: unknown clause '{clause}'")
    unread = re.search(r".*(```|~~~|<!--).*", STEP.sub("", markdown))
    assert not unread, f"{page.name}: the test would ignore this line: {unread[0]}"
    return steps


class Reader(Cluster):
    """Follows a guide. The guide itself starts the server and the agents, all on this machine's loopback."""

    def __init__(self, build: Path, **options):
        super().__init__(build, **options)
        self.root.chmod(0o711)  # so that jobs under another account reach their folders
        self.work.chmod(0o777)
        self.tools, self.scratch = self.root / "tools", self.root / "tmp"
        for folder in (self.tools, self.scratch):
            folder.mkdir()
        self.scratch.chmod(0o777)
        shutil.copytree(REPOSITORY / "examples", self.work / "examples")
        shutil.copy(Path(__file__).with_name("replica.py"), self.tools)
        self._add_tool("sudo", 'exec "$@"')
        self._add_tool("vllm", f'echo vllm "$@"; exec {sys.executable} {self.tools}/replica.py')
        self.env |= self.daemon_env | {"PATH": f"{self.tools}:{self.env['PATH']}", "TMPDIR": str(self.scratch)}
        # The guides are also tested on machines that have no device cgroup.
        self.env |= {"BROWSER": "true", "INSPAN_ALLOW_UNISOLATED": "1"}
        self._outputs = (self.scratch / f"output-{number}" for number in itertools.count())

    def _add_tool(self, name: str, script: str) -> None:
        (self.tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.tools / name).chmod(0o755)

    def localize(self, script: str, machine: str) -> str:
        """Replaces a guide's addresses, host names and Unix accounts with the test's own."""
        for theirs, ours in [
            (r"--listen 0\.0\.0\.0:3000\b", f"--listen {self.address}"),
            (r"\binspan server -d\b(?!.*--listen)", f"inspan server -d --listen {self.address}"),
            (r"\b(https://head|http://127\.0\.0\.1):3000\b", self.url),
            (r"\binspan agent\b", f"inspan agent --name {machine}"),
            (r"--unix-user \w+", "--unix-user nobody"),
        ]:
            script = re.sub(theirs, ours, script)
        for address in re.findall(r"(?:://|--listen )([^\s/]+)", script):
            assert address in (self.address, "127.0.0.1:0"), f"{address} is not an address of this test's"
        return script

    def start_shell(self, script: str, machine: str, output: Path) -> subprocess.Popen:
        """A machine's variables last from one script to the next, as they do in the reader's terminal."""
        variables = self.scratch / f"{machine}.variables"
        before = f"if [ -e {variables} ]; then . {variables}; fi; set -a"
        whole = f"{before}\n{self.localize(script, machine)}\nexport -p > {variables}"
        env = {"INSPAN_HOME": str(self.home / machine), "INSPAN_TEST_GPU_SEED": machine}
        # The output goes to a file, because a daemon that the script starts could keep a pipe open.
        with output.open("a") as file:
            return self.spawn(["bash", "-eu", "-o", "pipefail", "-c", whole], env=env, stdout=file, stderr=file)

    def shell(self, script: str, machine: str = "head") -> tuple[int, str]:
        output = next(self._outputs)
        return self.start_shell(script, machine, output).wait(DEADLINE), output.read_text()

    def follow(self, step: Step) -> None:
        print(f"{step.place}\n{step.text}")
        if step.kind == "check":
            eventually(lambda: self.shell(step.text)[0] == 0, f"{step.place}: {step.text}", every=0.1)
        elif step.kind == "yaml":
            self._save(step)
        elif step.skipped:
            self._check_without_running(step)
        else:
            for machine in step.machines:
                self._run(step, machine)

    def _run(self, step: Step, machine: str) -> None:
        if step.stays:
            self.start_shell(step.text, machine, self.root / "daemons.log")
            return
        code, output = self.shell(step.text, machine)
        print(output)
        assert code in step.exit_codes, f"{step.place} exited with {code}:\n{output}"
        for pattern in step.prints:
            assert re.search(pattern, output), f"{step.place} did not print '{pattern}':\n{output}"

    def _save(self, step: Step) -> None:
        named = re.match(r"# (\S+\.yml)\n", step.text)
        assert named, f"{step.place}: the first line must be a comment with the file's name"
        if named[1].endswith("config.yml"):
            self._validate_settings(step)
        else:
            self.cli("validate", "-f", "-", input=step.text)
        if not step.skipped:
            assert self.shell(f'printf %s {shlex.quote(step.text)} > "{named[1]}"')[0] == 0, step.place

    def _validate_settings(self, step: Step) -> None:
        """A server would call the cloud that its settings name. A backup only reads them, and then finds no store."""
        home = self.scratch / "settings"
        (home / "server").mkdir(parents=True, exist_ok=True)

        def complaint(settings: str) -> str:
            (home / "server/config.yml").write_text(settings)
            return self.cli("server", "backup", home / "backup", env={"INSPAN_HOME": str(home)}, code=None).stderr

        assert complaint(step.text) == complaint("{}") != complaint("no_such_key: 1"), step.place

    def _check_without_running(self, step: Step) -> None:
        subprocess.run(["bash", "-n"], input=step.text, text=True, check=True)
        for line in re.findall(r"^inspan (.*)", step.text, re.MULTILINE):
            words = list(itertools.takewhile(lambda word: word != "--", shlex.split(line, comments=True)))
            command = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
            described = self.cli(*command, "--help").stdout
            assert f"inspan {' '.join(command)} " in described, f"{step.place}: no such command: {line}"
            unknown = {word for word in words if word.startswith("-")} - set(re.findall(r"--?[\w-]+", described))
            assert not unknown, f"{step.place}: no such flag: {unknown}"

    def cgroups(self) -> set[Path]:
        """Finds agents wherever the guide put them. os.walk skips the folders that they remove meanwhile."""
        identities = []
        for folder, _, _ in os.walk(self.root):
            with contextlib.suppress(FileNotFoundError):
                identities.append(json.loads(Path(folder, "identity.json").read_text()))
        return {group for identity in identities for group in cgroups_named(f"inspan-{identity['incarnation']}")}

    def _stop_all(self, program: str) -> None:
        for process in self.processes(program):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
        eventually(lambda: not self.processes(program), f"{program} to stop")

    def close(self) -> None:
        """Daemons that the guide left running may clear up after themselves, before whatever remains is killed."""
        try:
            self._stop_all("inspan-server")
            self._stop_all("inspan-agent")
        finally:
            super().close()


# Only an agent that is root takes ordinary users' jobs, or may read any process's stack.
MARKS = {"lab": [pytest.mark.root], "training": [pytest.mark.root, pytest.mark.heavy]}


@pytest.mark.parametrize("guide", [pytest.param(name, marks=MARKS.get(name, [])) for name in GPUS])
def test_a_guide_works_as_written(make_cluster, build, guide):
    steps = read_steps(GUIDES / f"{guide}.md")
    assert sum(step.skipped for step in steps) <= MAX_SKIPPED_STEPS < len(steps)
    if any("curl " in step.text for step in steps):
        needs_program("curl")
    reader = make_cluster(Reader, gpus=GPUS[guide])
    if guide == "training":
        needs_program("torchrun")
        (reader.tools / "py-spy").symlink_to(needs_program(str(build / "tools/py-spy/bin/py-spy")))
    for step in steps:
        reader.follow(step)


def test_every_guide_is_followed():
    assert {page.stem for page in GUIDES.glob("*.md") if not page.name.startswith("from-")} == set(GPUS)


def prose_of(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors_of(page: Path) -> set[str]:
    """The anchors that GitHub gives the page's headings. It numbers a heading that is repeated."""
    anchors: set[str] = set()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        words = re.sub(r"\]\([^)]*\)", "", heading).strip().lower()
        slug = re.sub(r"[^\w -]", "", words).replace(" ", "-")
        numbered = (f"{slug}-{number}" for number in itertools.count(1))
        anchors.add(next(anchor for anchor in itertools.chain([slug], numbered) if anchor not in anchors))
    return anchors


def test_every_relative_link_resolves():
    broken = []
    for page in PAGES:
        text = re.sub(r"`[^`\n]*`", "", prose_of(page))
        for link in re.findall(r"\]\(([^)\s]+)", text) + re.findall(r"^\[[^]]+\]: +(\S+)", text, re.MULTILINE):
            if re.match(r"[a-z]+:", link):
                continue
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(REPOSITORY)}: {link}")
    assert not broken, "these links lead nowhere:\n" + "\n".join(broken)
