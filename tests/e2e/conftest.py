"""Options and fixtures of the end-to-end tests, which drive the built programs as a user would."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster", "containers", "engine", "lab")

from browser import DRIVER, Browser  # noqa: E402
from cluster import REPOSITORY, Cluster  # noqa: E402
from containers import running_on  # noqa: E402
from engine import KINDS, Engine, missing_program  # noqa: E402
from lab import Lab  # noqa: E402
from machine import DEADLINE  # noqa: E402
from postgres import Postgres, programs  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=REPOSITORY / "build", help="the folder with bin/ and test-gpu/")
    parser.addoption("--no-skips", action="store_true", help="a test that would be skipped fails instead")
    parser.addoption("--postgres", action="store_true", help="the `cluster` fixture keeps its store in PostgreSQL")
    parser.addoption("--unprivileged", action="store_true", help="when root, run every program as nobody")


def pytest_configure():
    """A shell starts a background command deaf to SIGINT, and every program that a test starts would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and (os.geteuid() != 0 or item.config.getoption("unprivileged")):
        pytest.skip("needs root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips forbids this: {report.longrepr[-1]}"
    if report.failed:
        report.sections += [("daemons", cluster.daemon_log()) for cluster in getattr(item, "clusters", [])]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call():
    """Reading a program's output has no deadline of its own."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(DEADLINE * 6)
    yield
    signal.alarm(0)


@pytest.fixture(scope="session")
def build(pytestconfig) -> Path:
    return pytestconfig.getoption("build").resolve()


@pytest.fixture
def make_cluster(request, build):
    """Makes clusters that are not yet started, and clears them away after the test."""
    request.node.clusters = []

    def make(kind=Cluster, **options) -> Cluster:
        cluster = kind(build, **{"unprivileged": request.config.getoption("unprivileged"), **options})
        request.node.clusters.append(cluster)
        request.addfinalizer(cluster.close)
        return cluster

    return make


@pytest.fixture(scope="module", params=KINDS)
def engine(request, build):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    if missing := missing_program(request.param, build):
        pytest.skip(f"needs {missing}")
    with Engine(request.param, build) as started:
        started.ask_only_for_held_capabilities()
        yield started


@pytest.fixture(scope="module")
def image(engine) -> str:
    return engine.publish("busybox:1")


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("needs PostgreSQL")
    with Postgres() as started:
        yield started


@pytest.fixture
def cluster(request, make_cluster):
    """A running one-node cluster. In a test that uses `engine` or `image`, its node has that engine."""
    marker = request.node.get_closest_marker("cluster")
    cluster = make_cluster(**(marker.kwargs if marker else {}))
    if request.config.getoption("postgres"):
        cluster.daemon_env["INSPAN_DATABASE"] = request.getfixturevalue("postgres").new_database()
    if "engine" in request.fixturenames:
        with running_on(request.getfixturevalue("engine"), cluster):
            yield cluster
    else:
        yield cluster.start()


@pytest.fixture
def offline(make_cluster) -> Cluster:
    """A home in which no server has run yet."""
    return make_cluster()


@pytest.fixture
def lab(request, make_cluster) -> Lab:
    """A running TLS server with no nodes yet. A test that uses it is marked `root`."""
    marker = request.node.get_closest_marker("cluster")
    return make_cluster(Lab, **(marker.kwargs if marker else {})).start()


@pytest.fixture
def free_address():
    """Gives addresses on loopback, each kept for a program that shares it."""
    with contextlib.ExitStack() as stack:

        def reserve() -> str:
            held = stack.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            held.bind(("127.0.0.1", 0))
            return f"127.0.0.1:{held.getsockname()[1]}"

        yield reserve


@pytest.fixture
def browser(tmp_path):
    if not DRIVER.exists():
        pytest.skip("needs the Chromium that ./dev test --all installs")
    made = Browser(tmp_path)
    yield made
    made.close()
