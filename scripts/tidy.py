"""Runs clang-tidy on the C++ files given, from the top of the checkout, except where it has passed on the same input.

A source's key covers clang-tidy, its settings, the compiler's flags and the bytes of every file that the preprocessor
reads. The preprocessor's output would not do, since it drops the macros and NOLINT comments that checks look at.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path.cwd()
TIDY = ["clang-tidy-22", "-p", "build/lint", "--quiet"]
PASSED = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "inspan", "clang-tidy")


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    inputs: frozenset[Path]  # empty when it cannot be preprocessed


def unit_of(entry: dict[str, str]) -> Unit:
    command = shlex.split(entry["command"])
    output = command.index("-o")
    del command[output : output + 2]
    rule = subprocess.run([*command, "-M"], cwd=entry["directory"], capture_output=True, text=True)
    words = re.findall(r"(?:\\ |[^\s\\])+", rule.stdout)[1:] if rule.returncode == 0 else []
    inputs = (os.path.normpath(os.path.join(entry["directory"], word.replace("\\ ", " "))) for word in words)
    return Unit(Path(entry["file"]), "\0".join(command), frozenset(map(Path, inputs)))


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def key_of(unit: Unit) -> str:
    settings = [path for folder in unit.source.parents if (path := folder / ".clang-tidy").is_file()]
    program = Path(shutil.which(TIDY[0]) or TIDY[0])
    files = [f"{path} {digest_of(path)}" for path in (program, *settings, *unit.inputs)]
    lines = sorted(line.replace(f"{ROOT}/", "./") for line in (" ".join(TIDY), unit.command, *files))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


def check(unit: Unit, key: str) -> bool:
    tidy = subprocess.run([*TIDY, str(unit.source)], capture_output=True, text=True)
    passed = tidy.returncode == 0
    if passed and unit.inputs:
        (PASSED / key).touch()
    report = "" if passed else tidy.stdout + tidy.stderr
    print(f"{'passed' if passed else 'FAILED'} {os.path.relpath(unit.source)}\n{report}", end="", flush=True)
    return passed


def main(files: set[Path]) -> int:
    entries: list[dict[str, str]] = json.loads(Path("build/lint/compile_commands.json").read_text())
    # A header is checked through the sources that include it, and any source may.
    if all(file.suffix == ".cpp" for file in files):
        entries = [entry for entry in entries if Path(entry["file"]) in files]
    PASSED.mkdir(parents=True, exist_ok=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = [unit for unit in pool.map(unit_of, entries) if unit.source in files or unit.inputs & files]
        due = {unit: key for unit in units if not (PASSED / (key := key_of(unit))).exists()}
        failures = list(pool.map(check, due.keys(), due.values())).count(False)

    for file in sorted(files.difference(*({unit.source, *unit.inputs} for unit in units))):
        print(f"skipped {os.path.relpath(file)}, which is not in this build")
    print(f"{len(units)} sources: {len(units) - len(due)} as they last passed, {len(due)} checked, {failures} at fault")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main({ROOT / name for name in sys.argv[1:]}))
