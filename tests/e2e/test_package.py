"""The packages, in a root that has only glibc and busybox."""

import io
import re
import subprocess
import tarfile
from pathlib import Path

import pytest

import registry
from kubelet import with_libraries
from machine import DEADLINE

pytestmark = [pytest.mark.heavy, pytest.mark.root, pytest.mark.as_released]

ENTER = """set -e
ip link set lo up
mount -t proc proc proc
for device in null urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
exec chroot . /bin/env -i HOME=/tmp PATH=/usr/bin:/bin /bin/sh -ec "$0"
"""
USE = "inspan server -d >&2; inspan run -- echo it ran; wget -qO- http://127.0.0.1:3000/; inspan server stop"


def test_each_package_runs_a_job_and_serves_the_page(build, tmp_path):
    def run(*argv, **options):
        done = subprocess.run(argv, capture_output=True, text=True, timeout=3 * DEADLINE, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    (deb,), (tarball,) = tmp_path.glob("*.deb"), tmp_path.glob("*.tar.gz")
    assert re.findall(r"lib[\w.+-]+", run("dpkg-deb", "--field", deb, "Depends").stdout) == ["libc6", "libssh-4"]
    for name, unpack in {
        "deb": ["dpkg-deb", "-x", deb, "."],
        "tar": ["tar", "-xf", tarball, "--strip=1", "-C", "usr"],
    }.items():
        for folder in ("usr", "proc", "dev", "tmp"):
            ((root := tmp_path / name) / folder).mkdir(parents=True)
        glibc = with_libraries({"lib/libm.so.6": next(Path("/usr/lib").glob("*/libm.so.6"))})
        for layer in (registry.busybox_layer(), registry.layer_of(glibc)):
            tarfile.open(fileobj=io.BytesIO(layer)).extractall(root)
        run(*unpack, cwd=root)
        said = run(*"unshare --net --mount --pid --fork --kill-child sh -c".split(), ENTER, USE, cwd=root).stdout
        assert said.startswith("it ran\n") and "<title>inspan" in said
        assert (root / "usr/share/bash-completion/completions/inspan").read_text().endswith("_inspan inspan\n")

    pages = sorted((root / "usr/share/man/man1").iterdir())
    shown = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", *pages)
    assert shown.stderr == "" and "--gpu-memory SIZE" in shown.stdout and "inspan server backup" in shown.stdout
