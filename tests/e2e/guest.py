"""Runs a shell script as root in a throw-away qemu guest that has only cgroup v2, whatever the host has."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

TOOLS = ("qemu-system-x86_64", "busybox", "cpio")

# The script writes to the second serial port and the kernel to the first, so that a report of an out-of-memory kill
# never lands in the middle of a line.
INIT = """#!/bin/busybox sh
/bin/busybox mkdir -p /proc /sys /dev /tmp /run /root /etc /sbin /usr/bin /usr/sbin
/bin/busybox mount -t proc proc /proc
/bin/busybox --install -s
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
mount -t sysfs sysfs /sys
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t devpts devpts /dev/pts
ln -s /proc/self/fd /dev/fd
chmod 755 /
chmod 1777 /tmp
printf 'root:x:0:0::/root:/bin/sh\\nnobody:x:65534:65534::/tmp:/bin/sh\\n' >/etc/passwd
printf 'root:x:0:\\nnogroup:x:65534:\\n' >/etc/group
echo '127.0.0.1 localhost guest' >/etc/hosts
hostname guest
ip link set lo up
"""
RUN = """
exec 3<>/dev/ttyS1
stty raw <&3
(cd /root && sh /script) </dev/null >&3 2>&3 3>&-
echo "guest script exited with $?" >&3
# Changing the port's settings waits until its output is sent.
stty -echo <&3
poweroff -f
"""
# The same, as the one service that a real systemd starts.
SYSTEMD = [Path("/lib/systemd/systemd"), Path("/bin/systemctl")]
UNDER_SYSTEMD = """
mkdir -p /etc/systemd/system /var/lib; cd /etc/systemd/system
for name in sysinit basic shutdown multi-user; do printf '[Unit]\\nDefaultDependencies=no\\n' >$name.target; done
printf '[Unit]\\nWants=script.service\\n' >default.target
printf '[Service]\\nExecStart=/bin/sh /run-script\\n' >script.service
echo ID=guest >/etc/os-release
exec /lib/systemd/systemd
"""
LAST_LINE = re.compile(r"guest script exited with (\d+)\n")


class GuestError(Exception):
    """The script failed or did not finish. The message has all that the guest wrote."""


def missing(kernel: Path) -> list[str]:
    """What this host lacks to boot a guest, for the reason of a skipped test."""
    return [tool for tool in TOOLS if shutil.which(tool) is None] + ([] if kernel.is_file() else [str(kernel)])


def run_in_guest(
    kernel: Path, programs: Iterable[Path], script: str, memory_mb=512, cpus=2, timeout: float = 300, systemd=False
) -> str:
    """Returns the script's stdout and stderr together, and raises GuestError unless it exits with 0.

    Each of `programs`, which may be libraries or plain files too, is at its host path in the guest, with the shared
    libraries that it needs. Everything else is busybox's, and loopback is the only network.
    """
    if lacking := missing(kernel):
        raise GuestError(f"cannot boot a guest without {', '.join(lacking)}")
    with tempfile.TemporaryDirectory(prefix="inspan-guest-") as scratch:
        root, initrd, console, output = (Path(scratch, name) for name in ("root", "initrd", "console", "output"))
        _fill_root(root, [*programs, *SYSTEMD * systemd], script, systemd)
        _pack(root, initrd)
        command = ["qemu-system-x86_64", "-accel", "tcg", "-m", str(memory_mb), "-smp", str(cpus)]
        command += ["-nodefaults", "-display", "none", "-no-reboot", "-nic", "none"]
        command += ["-serial", f"file:{console}", "-serial", f"file:{output}"]
        command += ["-kernel", str(kernel), "-initrd", str(initrd), "-append", "console=ttyS0 quiet panic=-1"]
        try:
            qemu = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=timeout)
            ending = f"the guest stopped before the script ended {qemu.stderr}".strip()
        except subprocess.TimeoutExpired:
            ending = f"the script did not end within {timeout:g} seconds"
        text = _read(output)
        if last := LAST_LINE.search(text):
            if last[1] == "0":
                return text[: last.start()]
            ending = f"the script exited with {last[1]}"
        raise GuestError(f"{ending}\n--- output\n{text}\n--- kernel\n{_read(console)}")


def _fill_root(root: Path, programs: Iterable[Path], script: str, systemd: bool) -> None:
    def copy(source: Path, inside: Path) -> None:
        target = root / inside.absolute().relative_to("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
        for library in _libraries_of(source):
            if not (root / library.relative_to("/")).exists():
                copy(library, library)

    copy(Path(shutil.which("busybox") or "busybox"), Path("/bin/busybox"))
    for program in programs:
        copy(program, program)
    (root / "script").write_text(script)
    (root / "run-script").write_text(RUN)
    (root / "init").write_text(INIT + (UNDER_SYSTEMD if systemd else RUN))
    # Whatever the host's umask, a script may drop to another user.
    for path in root.rglob("*"):
        path.chmod(0o755)


def _libraries_of(program: Path) -> list[Path]:
    """With the loader. ldd fails on a static program or a plain file, which need none."""
    listing = subprocess.run(["ldd", str(program)], capture_output=True, text=True).stdout
    return [Path(path) for path in re.findall(r"(?:=> |^\s+)(/.*) \(0x", listing, re.MULTILINE)]


def _pack(root: Path, initrd: Path) -> None:
    names = b"".join(bytes(path.relative_to(root)) + b"\0" for path in sorted(root.rglob("*")))
    with initrd.open("wb") as archive:
        command = ["cpio", "--create", "--null", "--format=newc", "--owner=0:0", "--quiet"]
        subprocess.run(command, input=names, stdout=archive, cwd=root, check=True)


def _read(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""
