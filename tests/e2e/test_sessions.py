"""`inspan exec` and `inspan attach`."""

import contextlib
import fcntl
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from cluster import until_exists
from machine import DEADLINE, MB, eventually, is_alive, open_terminal

# Answers only once a connection's input has ended, with that input reversed.
HOLDER = """
import pathlib, socket
server, held = socket.create_server(("127.0.0.1", 0)), []
pathlib.Path("port").write_text(f"{server.getsockname()[1]}\\n")
while True:
    held.append(server.accept()[0])
    held[-1].sendall(b"!")
"""
REVERSER = """
import socketserver
class Reverse(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])
socketserver.TCPServer.request_queue_size = 100
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Reverse)
print(server.server_address[1], file=open("port", "w"), flush=True)
server.serve_forever()
"""


@pytest.fixture
def job(cluster) -> str:
    cluster.submit(until_exists("end"), name="job", env={"GREETING": "hello"})
    cluster.until("job", "running")
    return "job"


class Terminal:
    """`inspan ARGS` with a controlling terminal, and the user at it."""

    def __init__(self, cluster, *args):
        self.ours, self.theirs = open_terminal(columns=100)
        self.modes = self.state()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.theirs)
        self.child = cluster.spawn(["inspan", *args], preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY), **streams)
        self.unread = ""

    def state(self):
        return termios.tcgetattr(self.theirs), os.get_blocking(self.theirs)

    def type(self, text: str) -> None:
        os.write(self.ours, text.encode())

    def expect(self, text: str) -> None:
        while text not in self.unread:
            assert select.select([self.ours], [], [], DEADLINE)[0], f"{text!r} is not in {self.unread!r}"
            self.unread += os.read(self.ours, 4096).decode(errors="replace")
        self.unread = self.unread.partition(text)[2]

    def exit_code(self) -> int:
        code = self.child.wait(DEADLINE)
        assert self.state() == self.modes
        os.close(self.ours)
        os.close(self.theirs)
        return code


def test_a_command_runs_as_the_job_does(cluster):
    facts = 'echo "$(id -u) $PWD $GREETING $INSPAN_RUN_NAME"; cat /proc/self/cgroup'
    cluster.submit(f"({facts}) > draft", "mv draft facts", "sleep 1000", name="job", env={"GREETING": "hello"})
    assert cluster.cli("exec", "job", "--", "sh", "-c", facts).stdout.strip() == cluster.read_when_written("facts")
    (event,) = [event for event in cluster.json("event") if event["kind"] == "run.exec"]
    assert (event["actor"], event["run"], event["message"]) == ("admin", "job", "ran a command in job 0")


def test_arguments_and_streams_carry_any_bytes(cluster, job):
    words = [b"", b"a b", b"--job", b"--", b"\xff\xfe"]
    assert cluster.cli("exec", job, "--", "printf", r"%s\0", *words, text=False).stdout.split(b"\0")[:-1] == words
    noise = os.urandom(20 * MB)
    result = cluster.cli("exec", job, "--", "sh", "-c", "cat; printf oops >&2", input=noise, text=False)
    assert (result.stdout == noise, result.stderr) == (True, b"oops")


def test_exits_with_the_commands_code(cluster, job):
    assert cluster.cli("exec", job, input="echo $GREETING; exit 7", code=7).stdout == "hello\n"
    cluster.cli("exec", job, "--", "sh", "-c", "kill -SEGV $$", code=139)
    assert "cannot run no-such-program" in cluster.cli("exec", job, "--", "no-such-program", code=127).stderr
    assert "Permission denied" in cluster.cli("exec", job, "--", "/etc/passwd", code=126).stderr
    assert cluster.show(job)["status"] == "running"


def test_says_why_there_is_no_job_to_enter(cluster, job):
    assert "job has 1 job, numbered from 0" in cluster.cli("exec", job, "--job", "1", "--", "true", code=125).stderr
    assert "nothing" in cluster.cli("exec", "nothing", "--", "true", code=125).stderr
    assert "not both" in cluster.cli("exec", job, "-t", "-T", code=2).stderr
    cluster.touch("end")
    cluster.until(job, "done")
    assert "job is over (done" in cluster.cli("exec", job, "--", "true", code=125).stderr
    assert "job is over (done" in cluster.cli("attach", job, "-p", "80", code=1).stderr


def test_waits_for_a_run_in_the_queue(cluster):
    cluster.submit(until_exists("end"), resources={"cpu": 8})
    cluster.submit("sleep 1000", name="next", resources={"cpu": 8})
    child = cluster.spawn(["inspan", "exec", "next", "--", "echo", "in"])
    assert "waiting for next to start" in child.stderr.readline()
    cluster.touch("end")
    assert (child.communicate(timeout=DEADLINE)[0], child.returncode) == ("in\n", 0)


@pytest.mark.cluster(own_agent=False)
def test_a_silent_node_ends_a_session_and_a_new_agent_finds_the_door(cluster, job):
    child = cluster.spawn(["inspan", "exec", job, "--", "sh", "-c", "echo $$; exec sleep 1000"])
    command = int(child.stdout.readline())
    cluster.kill_agent()
    assert "is silent" in child.communicate(timeout=DEADLINE)[1]
    assert child.returncode == 125
    eventually(lambda: not is_alive(command), "the command to be hung up on")
    assert "is silent" in cluster.cli("exec", job, "--", "true", code=125).stderr
    cluster.start_agent()
    cluster.until(job, "running")
    assert cluster.cli("exec", job, "--", "echo", "in").stdout == "in\n"


@pytest.mark.parametrize("stop, said", [(False, "the session ended because"), (True, "the session ended because job ")])
def test_the_caller_is_told_when_the_jobs_end_kills_its_session(cluster, job, stop, said):
    child = cluster.spawn(["inspan", "exec", job, "--", "sh", "-c", "echo in; exec sleep 1000"])
    assert child.stdout.readline() == "in\n"
    cluster.cli("stop", "-y", job) if stop else cluster.touch("end")
    assert said in child.communicate(timeout=DEADLINE)[1]
    assert child.returncode != 0
    cluster.until(job, "terminated" if stop else "done")


def test_unread_data_holds_its_sender_back_but_not_a_hang_up(cluster, job):
    with open("/dev/zero") as endless:
        child = cluster.spawn(["inspan", "exec", job, "--", "sh", "-c", "echo $$ > pid; exec yes"], stdin=endless)
    command = psutil.Process(int(cluster.read_when_written("pid")))
    eventually(lambda: command.io_counters().write_chars > MB, "the window to fill")
    for _ in range(5):
        assert cluster.cli("exec", job, "--", "echo", "meanwhile").stdout == "meanwhile\n"
    assert command.io_counters().write_chars < 4 * MB
    assert psutil.Process(child.pid).io_counters().read_chars < 4 * MB
    child.terminate()
    assert child.wait(DEADLINE) == 128 + signal.SIGTERM
    eventually(lambda: not is_alive(command.pid), "the command to be hung up on")


def test_a_reader_that_leaves_ends_the_command(cluster, job):
    pipeline = cluster.spawn(["bash", "-o", "pipefail", "-c", f"inspan exec {job} -- yes | head -1"])
    assert (*pipeline.communicate(timeout=DEADLINE), pipeline.returncode) == ("y\n", "", 128 + signal.SIGPIPE)
    eventually(lambda: not cluster.processes("yes"), "the command to end")


def test_a_terminal_has_its_size_type_and_keys(cluster, job):
    terminal = Terminal(cluster, "exec", job, "--", "env", "PS1=ready>", "sh")
    terminal.expect("ready>")
    terminal.type('echo "$TERM $(stty size)"\n')
    terminal.expect("xterm 50 100")
    terminal.type("sh -c 'trap \"stty size; exit\" WINCH; echo set$?; while sleep 0.05; do :; done'\n")
    terminal.expect("set0")
    fcntl.ioctl(terminal.ours, termios.TIOCSWINSZ, struct.pack("HHHH", 30, 70, 0, 0))
    terminal.expect("30 70")
    terminal.type("cat -n\nline\n")
    terminal.expect("1\tline")
    terminal.type("\x03")
    terminal.expect("ready>")
    terminal.type("sleep 1000 & exit 5\n")
    assert terminal.exit_code() == 5


@pytest.mark.parametrize("ending, code", [("signal", 128 + signal.SIGTERM), ("stop", 125), ("server", 125)])
def test_the_terminal_is_restored_however_the_session_ends(cluster, job, ending, code):
    terminal = Terminal(cluster, "exec", job, "--", "sh", "-c", "trap '' INT; echo $$ > pid; exec sleep 1000")
    command = int(cluster.read_when_written("pid"))
    assert terminal.state() != terminal.modes
    if ending == "signal":
        terminal.child.terminate()
    elif ending == "stop":
        cluster.cli("stop", "-y", job)
        terminal.expect("the session ended because job ")
    else:
        cluster.kill_server()
        terminal.expect("the server was lost")
        cluster.start_server()
    assert terminal.exit_code() == code
    eventually(lambda: not is_alive(command), "the command to be hung up on")


def test_flags_choose_whether_there_is_a_terminal(cluster, job):
    assert cluster.cli("exec", job, "-t", "--", "tty").stdout.startswith("/dev/pts/")
    terminal = Terminal(cluster, "exec", job, "-T", "--", "tty")
    terminal.expect("not a tty")
    assert terminal.exit_code() == 1


def test_only_the_owner_enters(cluster, job):
    token = cluster.cli("user", "add", "eve", "--project", "main").stdout.strip()
    for command in (["exec", job, "--", "touch", "entered"], ["attach", job, "-p", "*:1"]):
        refused = cluster.cli(*command, env={"INSPAN_TOKEN": token}, code=None)
        assert refused.returncode != 0 and "admin" in refused.stderr
    assert not (cluster.work / "entered").exists()


def test_revoking_a_token_ends_its_sessions_and_no_others(cluster, job):
    token = cluster.call("POST", "tokens", {})
    command = ["inspan", "exec", job, "--", "sh", "-c", f"echo in; {until_exists('leave')}"]
    revoked, kept = cluster.spawn(command, env={"INSPAN_TOKEN": token["token"]}), cluster.spawn(command)
    assert revoked.stdout.readline() == kept.stdout.readline() == "in\n"
    cluster.cli("token", "revoke", str(token["id"]))
    assert revoked.wait(DEADLINE) == 125 and "revoked" in revoked.stderr.read()
    cluster.touch("leave")
    assert kept.wait(DEADLINE) == 0 and cluster.show(job)["status"] == "running"


@contextlib.contextmanager
def held_port():
    """A port that stays ours, on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def attach(cluster, *args) -> tuple[subprocess.Popen, int]:
    child = cluster.spawn(["inspan", "attach", *args])
    said = child.stderr.readline()
    found = re.search(r"forwarding 127.0.0.1:(\d+) to port", said)
    assert found, said
    return child, int(found[1])


def exchange(port: int, data: bytes) -> bytes:
    with socket.create_connection(("127.0.0.1", port), DEADLINE) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def test_attach_forwards_many_connections_and_outlasts_the_server(cluster):
    cluster.submit(f"{sys.executable} {cluster.write('reverser.py', REVERSER)}", name="job")
    child, port = attach(cluster, "job", "-p", f"*:{cluster.read_when_written('port')}")
    cluster.until("job", "running")
    messages = [os.urandom(size) for size in (0, 1, 10 * MB, *[100_000] * 30)]
    with ThreadPoolExecutor(len(messages)) as pool:
        assert all(pool.map(lambda message: exchange(port, message) == message[::-1], messages))
    assert [event["actor"] for event in cluster.json("event") if event["kind"] == "run.attach"] == ["admin"]

    cluster.kill_server()
    cluster.start_server()
    cluster.until("job", "running")
    assert exchange(port, b"again") == b"niaga"
    child.send_signal(signal.SIGINT)
    assert "job keeps running" in child.communicate(timeout=DEADLINE)[1]
    assert (child.returncode, cluster.show("job")["status"]) == (130, "running")


def test_attach_takes_the_declared_ports_and_ends_with_the_run(cluster):
    with held_port() as deaf:
        cluster.submit("echo hello", until_exists("end"), name="job", ports=[f"*:{deaf}"])
        cluster.until("job", "running")
        child, port = attach(cluster, "job", "--logs")
        assert exchange(port, b"") == b""
        assert f"nothing answers on the job's port {deaf}" in child.stderr.readline()
    cluster.touch("end")
    assert (*child.communicate(timeout=DEADLINE), child.returncode) == ("hello\n", "inspan: job done\n", 0)


def test_attach_refuses_ports_that_it_cannot_forward(cluster, job):
    assert "declares no ports" in cluster.cli("attach", job, code=2).stderr
    assert "--port" in cluster.cli("attach", job, "-p", "70000", code=2).stderr
    with held_port() as taken:
        assert f"local port {taken} is in use" in cluster.cli("attach", job, "-p", f"{taken}:1", code=1).stderr


@pytest.mark.root
def test_a_forwarded_port_is_closed_to_other_accounts(cluster):
    cluster.submit(f"{sys.executable} {cluster.write('reverser.py', REVERSER)}", name="job")
    _, port = attach(cluster, "job", "-p", f"*:{cluster.read_when_written('port')}")
    os.seteuid(65534)
    try:
        theirs = socket.socket()
    finally:
        os.seteuid(0)
    with theirs, contextlib.suppress(OSError):
        theirs.connect(("127.0.0.1", port))
        theirs.sendall(b"abc")
        theirs.shutdown(socket.SHUT_WR)
        assert theirs.recv(3) == b""
    assert exchange(port, b"abc") == b"cba"


def test_one_users_sessions_have_a_limit_over_all_their_connections(cluster):
    cluster.submit(f"{sys.executable} {cluster.write('holder.py', HOLDER)}", name="job")
    (_, first), (child, second) = (attach(cluster, "job", "-p", f"*:{cluster.read_when_written('port')}") for _ in "12")
    with contextlib.ExitStack() as held:
        for _ in range(256):
            assert held.enter_context(socket.create_connection(("127.0.0.1", first), DEADLINE)).recv(1) == b"!"
        with socket.create_connection(("127.0.0.1", second), DEADLINE) as one_more:
            assert one_more.recv(1) == b""
        assert "no more than 256" in child.stderr.readline()
