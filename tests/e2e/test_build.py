"""What the programs need from a host, and what each folder of src/ may include."""

import re
import subprocess
from pathlib import Path

import pytest

from cluster import REPOSITORY
from machine import needs_program

SOURCE = REPOSITORY / "src"
NEWEST_GLIBC = (2, 35)
GLIBC_LIBRARIES = re.compile(r"libc\.so\.6|libm\.so\.6|ld-linux-[\w-]+\.so\.\d")


def objdump(flag: str, program: Path) -> str:
    return subprocess.run([needs_program("objdump"), flag, program], capture_output=True, text=True, check=True).stdout


def includes() -> list[tuple[str, Path, str]]:
    """Each #include: the folder and the file that have it, and what it names, with its quotes or brackets."""
    return [
        (str(path.parent.relative_to(SOURCE)), path, named)
        for path in [*SOURCE.rglob("*.cpp"), *SOURCE.rglob("*.h")]
        for named in re.findall(r"^\s*#\s*include\s*(\S+)", path.read_text(), re.MULTILINE)
    ]


def permissions() -> dict[str, set[str]]:
    libraries = re.findall(
        r"inspan_(?:share_|page_)?library\((\S+?)(\s[^)]*)?\)", (SOURCE / "CMakeLists.txt").read_text()
    )
    return {folder: {folder, *rest.split("LINKS")[0].split()[1:]} for folder, rest in libraries}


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


def test_the_share_library_needs_only_glibc_2_28_and_exports_only_what_it_wraps(build):
    symbols = objdump("-T", build / "bin/libinspan-share.so")
    assert max(tuple(map(int, version.split("."))) for version in re.findall(r"GLIBC_([\d.]+)", symbols)) <= (2, 28)
    needed = re.findall(r"NEEDED +(\S+)", objdump("-p", build / "bin/libinspan-share.so"))
    assert sorted(needed) == ["libc.so.6", "libdl.so.2", "libpthread.so.0"]
    exported = {line.split()[-1] for line in symbols.splitlines() if ".text" in line}
    assert {name for name in exported if not re.match("cu[A-Z]|nvml", name)} == {"dlsym"}


@pytest.mark.heavy
def test_the_share_library_loads_on_a_real_glibc_2_28(build):
    roots = list(build.glob("tools/glibc/*/sysroot")) or pytest.skip("needs the glibc that ./dev test --all fetches")
    loader = [*roots[0].glob("lib64/ld-linux*"), "--library-path", roots[0] / "lib64"]
    env = {"LD_PRELOAD": str(build / "bin/libinspan-share.so"), "LD_BIND_NOW": "1"}
    ran = subprocess.run([*loader, roots[0] / "usr/bin/getconf", "GNU_LIBC_VERSION"], env=env, capture_output=True)
    assert (ran.stdout, ran.stderr) == (b"glibc 2.28\n", b"")


def test_each_folder_includes_only_from_those_it_uses():
    allowed = permissions()
    ours = [(folder, path, named) for folder, path, named in includes() if (SOURCE / named[1:-1]).exists()]
    assert {folder for folder, _, _ in ours} == allowed.keys() - {"share/api"}
    assert [(path, named) for folder, path, named in ours if str(Path(named[1:-1]).parent) not in allowed[folder]] == []
    assert [
        (path, named) for _, path, named in includes() if named[0] == '"' and not (SOURCE / named[1:-1]).exists()
    ] == []


def test_the_pure_core_uses_only_itself_and_has_no_io_or_threads():
    core = {"model", "scheduler", "autoscaler", "control"}
    assert all(permissions()[folder] <= core for folder in core)
    impure = re.compile(r"<(thread|mutex|atomic|fstream|iostream|filesystem|random|ctime|unistd\.h|sys/.*)>")
    assert [(path, named) for folder, path, named in includes() if folder in core and impure.fullmatch(named)] == []


def test_only_net_includes_asio_or_beast_and_none_of_its_headers_does():
    users = {(folder, path.suffix) for folder, path, named in includes() if re.match(r".boost/(asio|beast)", named)}
    assert users == {("net", ".cpp")}
