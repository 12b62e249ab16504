"""The proxy in front of services: what it passes on, whom it lets in, and what it survives."""

import asyncio
import hashlib
import http.client
import json
import os
import socket
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
import websockets

from machine import DEADLINE, MB, eventually
from services import ask, hold, in_background, serve

WEB = "/proxy/services/main/web"

ECHO = """
import asyncio, os, websockets
async def echo(socket):
    await socket.send(str(socket.request_headers.get("Authorization")))
    async for message in socket:
        await socket.send(message)
async def main():
    async with websockets.serve(echo, "127.0.0.1", os.environ["PORT"], max_size=None):
        await asyncio.Future()
asyncio.run(main())
"""

CLIENT = """
import pathlib, sys, openai
client = openai.OpenAI(base_url=sys.argv[1], api_key=sys.argv[2], max_retries=0)
print(sorted(model.id for model in client.models.list()), client.models.retrieve("org/large").owned_by)
ask = {"messages": [{"role": "user", "content": "who are you?" * 50_000}]}
print(client.chat.completions.create(model="small", **ask).choices[0].message.content)
for chunk in client.chat.completions.create(model="org/large", stream=True, **ask):
    print(chunk.choices[0].delta.content, end="|")
    pathlib.Path("heard").touch()
for model, key in (("other", sys.argv[2]), ("org/large", "wrong")):
    try:
        client.with_options(api_key=key).chat.completions.create(model=model, **ask)
    except openai.APIStatusError as error:
        print(type(error).__name__, error.body["message"])
"""


def raw(cluster, text):
    connection = socket.create_connection(("127.0.0.1", cluster.port), DEADLINE)
    connection.sendall(text.encode())
    return connection


def begin(cluster, path):
    connection = cluster.connection()
    connection.request("GET", WEB + path, headers={"Authorization": f"Bearer {cluster.token}"})
    return connection.getresponse()


@pytest.mark.cluster(config="url: https://first.test:3000,https://second.test:3000")
def test_a_service_is_addressed_at_the_one_of_several_servers_that_leads(cluster):
    serve(cluster)
    assert cluster.show("web")["service"]["url"] == f"{cluster.url}{WEB}/"


def test_a_request_arrives_without_the_prefix_and_without_any_token(cluster):
    assert f"{cluster.url}{WEB}/" in serve(cluster).stdout
    sent = {
        "X-Api-Key": cluster.token,
        "X-Forwarded-For": "10.0.0.1",
        "Cookie": "a=1; inspan-pass-1=x; b=2",
        "Own": "kept",
    }
    seen = ask(cluster, "/a%2Fb?x=1&x=2", headers=sent).json()
    assert (
        seen["path"] == "/a%2Fb?x=1&x=2" and cluster.token not in str(seen) and "authorization" not in seen["headers"]
    )
    expected = {"own": "kept", "cookie": "a=1; b=2", "x-forwarded-for": "127.0.0.1", "x-forwarded-prefix": WEB}
    assert seen["headers"].items() >= expected.items()
    assert [ask(cluster, path).status for path in (f"/?key={cluster.token}", "/inspan_user_guide")] == [400, 200]
    assert ask(cluster, "?x").headers["location"] == f"{WEB}/?x"
    assert ask(cluster, "/moved").headers["location"] == f"{WEB}/there"
    head = ask(cluster, method="HEAD")
    assert head.body == b"" and int(head.headers["content-length"]) > 0

    serve(cluster, auth=False, strip_prefix=False)
    assert ask(cluster, "/x", token="its-own").json()["headers"]["authorization"] == "Bearer its-own"
    seen = ask(cluster, "/x").json()
    assert (seen["name"], seen["path"]) == ("web.1", f"{WEB}/x") and "authorization" not in seen["headers"]


def test_only_members_of_the_project_get_in(cluster):
    serve(cluster)
    member, viewer, outsider = (
        cluster.cli("user", "add", *flags).stdout.strip()
        for flags in (["ann"], ["bob", "--role", "read-only"], ["eve", "--project", "other"])
    )
    assert [ask(cluster, token=token).status for token in (member, viewer, outsider, "", "wrong")] == [
        200,
        403,
        403,
        401,
        401,
    ]
    assert [ask(cluster, name="none", token=token).status for token in (member, outsider, "")] == [404, 403, 401]
    cluster.cli("project", "remove-member", "ann")
    eventually(lambda: ask(cluster, token=member).status == 403, "the proxy to refuse a former member")


def test_one_connection_serves_the_api_and_a_service_in_turn(cluster):
    serve(cluster)
    connection = cluster.connection()
    for path, key in [(f"{WEB}/", "sha256"), ("/api/v1/me", "admin")] * 3:
        connection.request("GET", path, headers={"Authorization": f"Bearer {cluster.token}"})
        assert key in json.load(connection.getresponse())


@pytest.mark.as_released
def test_bodies_stream_both_ways_in_bounded_memory(cluster):
    serve(cluster, auth=False)
    data = os.urandom(40 * MB)
    for body in (data, (data[at : at + 70_001] for at in range(0, len(data), 70_001))):  # noqa: E203
        connection = cluster.connection()
        connection.request("POST", f"{WEB}/", body)
        assert json.load(connection.getresponse())["sha256"] == hashlib.sha256(data).hexdigest()

    events = begin(cluster, "/events/go")
    assert events.readline() == b"data: first\n"
    cluster.touch("go")
    assert events.read() == b"\ndata: last\n\n"

    download = begin(cluster, "/zeros/300")
    for _ in range(20):
        assert ask(cluster).status == 200
    assert not (cluster.work / "sent").exists() and psutil.Process(cluster.server.pid).memory_info().rss < 100 * MB
    assert sum(map(len, iter(lambda: download.read(MB), b""))) == 300 * MB


def test_websockets(cluster):
    serve(cluster, commands=[f"exec {sys.executable} {cluster.write('echo.py', ECHO)}"])

    async def talk():
        headers = {"Authorization": f"Bearer {cluster.token}"}
        async with websockets.connect(f"ws://{cluster.address}{WEB}/", extra_headers=headers, max_size=None) as peer:
            assert await peer.recv() == "None"
            for message in ("hello", os.urandom(5 * MB), "again"):
                await peer.send(message)
                assert await peer.recv() == message

    asyncio.run(talk())


def test_a_request_goes_to_the_least_busy_replica(cluster):
    serve(cluster, replicas=3)
    assert {ask(cluster).json()["name"] for _ in range(3)} == {"web.1", "web.2", "web.3"}
    (first, one), (second, other) = hold(cluster, "go"), hold(cluster, "go")
    (free,) = {"web.1", "web.2", "web.3"} - {one, other}
    assert {ask(cluster).json()["name"] for _ in range(10)} == {free}
    eventually(
        lambda: (traffic := cluster.show("web")["service"]["traffic"])["in_flight"] == 2 and traffic["requests"] == 15
    )
    shown = cluster.cli("show", "web").stdout
    assert "requests/s, median" in shown and "2 in flight" in shown and "requests/s" in cluster.cli("ps").stdout
    cluster.touch("go")
    assert first.result().status == second.result().status == 200


def test_rate_limits_go_by_the_longest_prefix_and_by_caller(cluster):
    by_key = {"prefix": "/api/keyed", "rps": 0.001, "key": {"type": "header", "header": "X-Key"}}
    serve(cluster, rate_limits=[{"prefix": "/api", "rps": 0.001, "burst": 2}, by_key])
    assert [ask(cluster, "/api/x").status for _ in range(4)] == [200, 200, 200, 429]
    assert [ask(cluster, path).status for path in ("/%61pi/x", "/free/../api", "//api", "/free")] == [
        429,
        429,
        429,
        200,
    ]
    assert [ask(cluster, "/api/keyed", headers={"x-key": key}).status for key in "abab"] == [200, 200, 429, 429]
    assert int(ask(cluster, "/api").headers["retry-after"]) > 900


def test_bad_requests_and_bad_answers_hurt_only_themselves(cluster):
    serve(cluster, auth=False)
    start = f"POST {WEB}/ HTTP/1.1\r\nHost: x\r\n"
    slow = [raw(cluster, start), raw(cluster, start + "Content-Length: 100\r\n\r\nonly part")]
    fine = f"GET {WEB}/ HTTP/1.1\r\nHost: x\r\n\r\n"
    for text, status in (
        (start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", b"400"),
        (start + "Transfer-Encoding: gzip\r\n\r\n", b"501"),
        (start + f"Big: {'x' * 70_000}\r\n\r\n", b"431"),
        ("\0garbage\r\n\r\n", b"400"),
    ):
        answers = raw(cluster, fine + text).makefile("rb").read()
        assert answers.startswith(b"HTTP/1.1 200") and b"HTTP/1.1 " + status in answers
    assert raw(cluster, start + "Transfer-Encoding: chunked\r\n\r\nnot hex\r\n").recv(1) == b""

    assert ask(cluster, "/nonsense").status == 502
    assert ask(cluster, "/drop", "POST").status == 502
    assert (cluster.work / "held").read_text() == "web.1\n", "a request that was heard is not sent again"
    assert ask(cluster).status == 200 and cluster.show("web.1")["jobs"][0]["attempts"] == 1 and slow
    serve(cluster, auth=False, response_timeout="1s")
    assert (hung := ask(cluster, "/hold/never")).status == 504 and "response_timeout" in hung.json()["error"]["message"]


def test_a_replica_that_dies_mid_reply_cuts_that_reply_and_is_replaced(cluster):
    serve(cluster)
    events = begin(cluster, "/events/die")
    assert events.readline() == b"data: first\n"
    cluster.touch("die")
    with pytest.raises(http.client.IncompleteRead):
        events.read()
    assert ask(cluster).status == 200 and cluster.show("web.1")["jobs"][0]["attempts"] == 2


def test_a_caller_who_leaves_frees_the_replica(cluster):
    serve(cluster, auth=False)
    caller = raw(cluster, f"GET {WEB}/hold/never HTTP/1.1\r\nHost: x\r\n\r\n")
    eventually(lambda: cluster.show("web")["service"]["replicas"][0]["in_flight"] == 1)
    caller.close()
    eventually(lambda: cluster.show("web")["service"]["replicas"][0]["in_flight"] == 0)


def test_a_browser_is_sent_to_another_origin(cluster):
    serve(cluster, auth=False)
    own = cluster.show("web")["service"]["own_url"]
    assert urlsplit(own).port != cluster.port
    for use in ("document", "iframe", "script", "serviceworker"):
        assert ask(cluster, "/x?y", headers={"Sec-Fetch-Dest": use}).headers["location"] == own + "x?y"
    assert ask(cluster).headers["content-security-policy"] == "sandbox"
    there = http.client.HTTPConnection(urlsplit(own).netloc, timeout=DEADLINE)
    there.request("GET", "/api/v1/me", headers={"Authorization": f"Bearer {cluster.token}"})
    answer = there.getresponse()
    assert json.load(answer)["path"] == "/api/v1/me" and "content-security-policy" not in answer.headers


def test_with_a_domain_each_service_has_its_name_and_the_given_certificate(offline):
    chain, key = offline.root / "chain.pem", offline.root / "key.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=apps -addext subjectAltName=DNS:*.apps.test"
    subprocess.run([*making.split(), "-out", chain, "-keyout", key], check=True, capture_output=True)
    key.chmod(0o644)
    (offline.data / "config.yml").write_text(f"services: {{domain: apps.test, certificate: {chain}, key: {key}}}")
    offline.server = offline.spawn(
        ["inspan", "server", "--listen", offline.address, *offline.offer], env=offline.daemon_env
    )
    eventually(lambda: offline.cli("run", "--", "true", code=None).returncode == 0, "the server to start")
    assert f"https://web.apps.test:{offline.port}/" in serve(offline).stdout

    def get(host, path, token=offline.token):
        connection = http.client.HTTPConnection(host)
        plain = socket.create_connection(("127.0.0.1", offline.port), DEADLINE)
        connection.sock = ssl.create_default_context(cafile=chain).wrap_socket(plain, server_hostname=host)
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        answer = connection.getresponse()
        return answer.status, answer.read()

    status, body = get("web.apps.test", "/api/v1/me")
    assert status == 200 and json.loads(body)["headers"]["x-forwarded-proto"] == "https"
    assert len(get("web.apps.test", "/zeros/20")[1]) == 20 * MB
    assert (get("web.apps.test", "/", "wrong")[0], get("none.apps.test", "/")[0]) == (401, 404)
    offline.cli("project", "add", "other")
    assert "host name" in serve(offline, "--project", "other", code=125).stderr
    offline.cli("stop", "-y", "web")
    offline.stop_server()
    offline.server = None  # which the harness cannot speak TLS to


def test_requests_for_models_are_routed_by_name(cluster):
    serve(cluster, name="small", model="small", auth=False)
    serve(cluster, name="large", model={"name": "org/large", "format": "openai", "prefix": "/api/v1"})
    assert "already serves" in serve(cluster, name="twin", model="small", code=125).stderr

    def call(path, body=None, **options):
        return cluster.api("POST" if body else "GET", f"/proxy/models/main{path}", body, **options)

    assert [model["id"] for model in call("/models", token="").json()["data"]] == ["small"]
    assert call("/v1/embeddings?x", {"model": "org/large"}).json()["path"] == "/api/v1/embeddings?x"
    assert [call("/embeddings", {"model": name}, token="").status for name in ("small", "org/large")] == [200, 401]
    assert call("/embeddings", {"input": "x"}).status == 400
    huge = raw(cluster, f"POST /proxy/models/main/x HTTP/1.1\r\nHost: x\r\nContent-Length: {40 * MB}\r\n\r\n")
    assert huge.recv(12) == b"HTTP/1.1 413"


@pytest.mark.heavy
def test_the_official_openai_client(cluster, build):
    python = build / "tools/openai/bin/python"
    if not python.exists():
        pytest.skip("needs the client that ./dev test --all fetches")
    started = in_background(serve, cluster, name="small", model="small")
    serve(cluster, name="large", model="org/large")
    started.result()
    url = cluster.show("small")["service"]["model_url"]
    said = subprocess.run(
        [python, "-c", CLIENT, url, cluster.token], cwd=cluster.work, env={}, capture_output=True, text=True
    )
    assert said.stdout.startswith(
        "['org/large', 'small'] main\nI am small.1\nI| am| large.1|NotFoundError no service"
    ), said.stderr
    assert "AuthenticationError" in said.stdout
