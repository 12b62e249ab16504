"""What the programs need from a host, and what each folder of src/ may include."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from cluster import REPOSITORY
from machine import needs_program

SOURCE = REPOSITORY / "src"
PROGRAMS = {"server", "agent", "share", "cli", "kube", "simulate", "sshd"}
MAX_UNITS = 27
NEWEST_GLIBC = (2, 35)
STATIC_PROGRAMS = ["inspan-init", "inspan-rsh"]
DYNAMIC_PROGRAMS = [
    "inspan",
    *(f"inspan-{name}" for name in ["server", "agent", "supervisor", "kube", "simulate", "sshd"]),
]
GLIBC_LIBRARIES = re.compile(r"libc\.so\.6|libm\.so\.6|ld-linux-[\w-]+\.so\.\d")


def objdump(flag: str, program: Path) -> str:
    return subprocess.run([needs_program("objdump"), flag, program], capture_output=True, text=True, check=True).stdout


def permissions() -> dict[str, set[str]]:
    """Returns the libraries in the order of their declarations, each with those that it may include from."""
    declared = re.findall(
        r"inspan_(?:share_|page_)?library\((\S+?)(\s[^)]*)?\)", (SOURCE / "CMakeLists.txt").read_text()
    )
    allowed = {folder: {folder, *rest.split("LINKS")[0].split()[1:]} for folder, rest in declared}
    for folder in allowed.keys() - {"base/types", "share"}:
        allowed[folder] |= {"base/types", "base/text"}
    return allowed


LIBRARIES = permissions()


def library_of(path: Path) -> str:
    return next(name for folder in path.relative_to(SOURCE).parents if (name := str(folder)) in LIBRARIES)


def includes() -> list[tuple[str, Path, str]]:
    """Returns each #include: the library and the file that have it, and what it names, with its quotes or brackets."""
    return [
        (library_of(path), path, named)
        for path in [*SOURCE.rglob("*.cpp"), *SOURCE.rglob("*.h")]
        for named in re.findall(r"^\s*#\s*include\s*(\S+)", path.read_text(), re.MULTILINE)
    ]


@pytest.mark.as_released
@pytest.mark.parametrize("program", ["inspan", "inspan-agent", "inspan-supervisor"])
def test_program_needs_only_glibc_and_nothing_newer_than_the_limit(build, program):
    symbols = objdump("-T", build / "bin" / program)
    versions = {tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", symbols)}
    assert max(versions) <= NEWEST_GLIBC
    headers = objdump("-p", build / "bin" / program)
    assert "GLIBC_PRIVATE" not in headers and "GLIBC_ABI" not in headers
    needed = re.findall(r"NEEDED +(\S+)", headers)
    assert needed and all(map(GLIBC_LIBRARIES.fullmatch, needed)), needed


@pytest.mark.as_released
@pytest.mark.parametrize("name", [*DYNAMIC_PROGRAMS, *STATIC_PROGRAMS, "libinspan-share.so"])
def test_program_is_hardened(build, name):
    program = build / "bin" / name
    command = [needs_program("readelf"), "--wide", "--file-header", "--segments", "--dynamic", program]
    headers = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"Type: +DYN", headers), "it is not position-independent"
    assert "TEXTREL" not in headers
    assert "GNU_RELRO" in headers and "BIND_NOW" in headers
    assert re.search(r"GNU_STACK.* RW +(0x)?[0-9a-f]+$", headers, re.MULTILINE), "its stack is executable"
    assert ("INTERP" in headers) == (name in DYNAMIC_PROGRAMS)
    assert ("NEEDED" in headers) == (name not in STATIC_PROGRAMS)
    if name in STATIC_PROGRAMS:
        return  # These have no symbol table. The next test checks how their code is compiled.
    assert "__stack_chk_fail" in objdump("-t", program)
    entry = objdump("--disassemble=" + ("dlsym" if name.endswith(".so") else "main"), program)
    assert re.search(r"\b(endbr64|bti|paciasp)\b", entry), "it has no branch protection"


@pytest.mark.as_released
def test_all_shipped_code_is_compiled_with_the_hardening_flags(build):
    """The distribution's archives leave the marks of these flags in any program, so the commands are checked too."""
    commands = [entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())]
    shipped = [each for each in commands if re.search(r" -o (src/)?CMakeFiles/(inspan|fmt_static|kubelet)", each)]
    flags = {"-D_FORTIFY_SOURCE=2", "-fstack-protector-strong", "-fstack-clash-protection"}
    assert shipped and [each for each in shipped if not flags <= set(each.split())] == []
    assert [each for each in shipped if not re.search("-fcf-protection|-mbranch-protection", each)] == []


def test_the_share_library_needs_only_glibc_2_28_and_exports_only_what_it_wraps(build):
    symbols = objdump("-T", build / "bin/libinspan-share.so")
    assert max(tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", symbols)) <= (2, 28)
    needed = re.findall(r"NEEDED +(\S+)", objdump("-p", build / "bin/libinspan-share.so"))
    # On Arm, the stack protector's canary is a symbol of the loader.
    assert sorted(set(needed) - {"ld-linux-aarch64.so.1"}) == ["libc.so.6", "libdl.so.2", "libpthread.so.0"]
    exported = {line.split()[-1] for line in symbols.splitlines() if ".text" in line}
    assert {name for name in exported if not re.match("cu[A-Z]|nvml", name)} == {"dlsym"}


@pytest.mark.heavy
def test_the_share_library_loads_on_a_real_glibc_2_28(build):
    roots = list(build.glob("tools/glibc/*/sysroot")) or pytest.skip("needs the glibc that ./dev test --all fetches")
    loader = [*roots[0].glob("lib64/ld-linux*"), "--library-path", roots[0] / "lib64"]
    env = {"LD_PRELOAD": str(build / "bin/libinspan-share.so"), "LD_BIND_NOW": "1"}
    ran = subprocess.run([*loader, roots[0] / "usr/bin/getconf", "GNU_LIBC_VERSION"], env=env, capture_output=True)
    assert (ran.stdout, ran.stderr) == (b"glibc 2.28\n", b"")


def test_each_library_includes_from_exactly_those_that_it_declares():
    quoted = [(library, path, SOURCE / named[1:-1]) for library, path, named in includes() if named[0] == '"']
    assert [(path, named) for _, path, named in quoted if not named.exists()] == []
    assert [(path, named) for library, path, named in quoted if library_of(named) not in LIBRARIES[library]] == []
    used = {(library, library_of(named)) for library, _, named in quoted}
    declared = {(library, other) for library, others in LIBRARIES.items() for other in others - {library}}
    assert {edge for edge in declared - used if edge[1] not in ("base/types", "base/text")} == set()


def test_dependencies_run_one_way():
    order = list(LIBRARIES)
    for library, others in LIBRARIES.items():
        top = library.split("/")[0]
        for other in others:
            assert order.index(other) <= order.index(library), f"{library} uses {other}, which is declared after it"
            is_of_another_program = other.split("/")[0] in PROGRAMS - {top} and other not in ("share/api", "kube/api")
            assert not is_of_another_program, f"{library} uses {other}"
            assert top != "base" or other.startswith("base/"), f"{library} uses {other}"
    deciders = {library for library, others in LIBRARIES.items() if "core/control" in others}
    assert deciders == {"core/control", "server", "simulate"}


def test_only_the_control_core_writes_its_journal():
    assert {library for library, _, named in includes() if named == '"core/control/journal.h"'} == {"core/control"}


def test_only_the_startup_code_knows_the_whole_server():
    users = {str(path.relative_to(SOURCE)) for _, path, named in includes() if named == '"server/server.h"'}
    assert users == {"server/server.cpp", "server/process.h"}


def test_no_folder_has_grown_into_a_heap():
    folders = {path.parent for path in SOURCE.rglob("*.h")}
    units = {folder: len({path.stem for path in folder.glob("*.[ch]*")}) for folder in folders}
    assert {folder: count for folder, count in units.items() if count > MAX_UNITS} == {}


def test_the_pure_core_uses_only_itself_and_has_no_io_or_threads():
    core = {"base/types", "base/text", "protocol/agent_sync", *(name for name in LIBRARIES if name.startswith("core/"))}
    assert all(LIBRARIES[library] <= core for library in core)
    impure = re.compile(r"<(thread|mutex|atomic|fstream|iostream|filesystem|random|ctime|unistd\.h|sys/.*)>")
    assert [(path, named) for library, path, named in includes() if library in core and impure.fullmatch(named)] == []


def test_only_net_includes_asio_or_beast_and_none_of_its_headers_does():
    users = {(folder, path.suffix) for folder, path, named in includes() if re.match(r".boost/(asio|beast)", named)}
    assert users == {("base/net", ".cpp")}
