"""The web page, in a real Chromium."""

import gzip
import json
import re

import pytest

from busy import BANNER, TINY_KERNELS, Busy
from cluster import until_exists
from kube import PodCluster
from machine import eventually
from services import ask, serve

# Users' and the server's own sentences aside, a percentage is in a link, and the link or its column's heading says what
# it is of.
BARE_PERCENTAGES = r"""
const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
const bare = [];
while (texts.nextNode()) {
  const holder = texts.currentNode.parentElement;
  if (!texts.currentNode.data.includes("%") || holder.closest(".said, .notice, .log")) continue;
  const whole = holder.closest("a[href]")?.textContent ?? "";
  const cell = holder.closest("td");
  const heading = cell?.closest("table").tHead.rows[0].cells[cell.cellIndex].textContent ?? "";
  if (/^\d+%$/.test(whole) && /, of the \w+$/.test(heading)) continue;
  if (!/\d(\w?B)? of [\d<][\d.,]*\w* [a-zA-Z]/.test(whole)) bare.push(holder.parentElement.textContent);
}
return bare;
"""
UNNAMED_CONTROLS = """
return [...document.querySelectorAll("input, select, textarea, button")]
  .filter((each) => !each.labels?.length && !each.ariaLabel && !each.textContent).map((each) => each.outerHTML);
"""


def walk(browser, cluster, label, pages):
    for look, scheme, width in (("light", "light", 1400), ("dark", "dark", 1400), ("phone", "light", 390)):
        browser.prefer(scheme)
        browser.resize(width, 900)
        for address, texts in pages.items():
            browser.go(address)
            browser.until(*texts, within="main")
            eventually(lambda: "Loading" not in browser.text(), f"{address} to load")
            assert browser.script("return document.documentElement.dataset.theme") == scheme
            assert browser.script("return document.documentElement.scrollWidth") <= width, address
            assert browser.script(BARE_PERCENTAGES) + browser.script(UNNAMED_CONTROLS) == [], address
            browser.photograph(f"{label}-{re.sub(r'[^a-z0-9]+', '-', address) or 'overview'}-{look}")
    assert browser.complaints() == []
    loaded = browser.script("return performance.getEntriesByType('resource').map((each) => each.name)")
    assert loaded and all(name.startswith(cluster.url + "/") for name in loaded)


@pytest.mark.heavy
def test_every_page_of_a_busy_cluster(make_cluster, browser):
    busy = make_cluster(Busy).start()
    browser.log_in(busy, busy.tokens["ann"])
    browser.until(BANNER)
    eventually(lambda: busy.call("GET", "runs/probe?project=speech")["advice"], "the short run to end")
    tiny_kernels_node = busy.call("GET", "runs/eval-harness?project=language")["jobs"][0]["node"]
    pages = {
        "": ["Rack r1", "h100-1", "held for guarantees", "asr-large", "given back in 2", "$86.70", "× H100"],
        "runs?project=vision": ["segmenter", "bad-config", "failed"],
        "runs/language/pretrain-7b": [
            "Use against grant",
            "GPU activity",
            "GPU power",
            "(made up)",
            "attempt 1 placed on",
        ],
        "runs/speech/asr-large": ["Why it waits", "Held by", "Would start with"],
        "runs/speech/probe": ["peaked at 9.2GB of 80GB and", "% busy; gpu: H100:0.2 would do"],
        "new?project=vision&gpu=A100:2": ["It would start now", "an hour", "in a guaranteed cell"],
        "usage": ["The whole cluster", "GPU-hours by project", "language", "in each hour"],
        "usage?by=waste&hours=720": ["Idle GPUs", "asr-finetune", "Low SM", "in each day"],
        "usage?from=2020-01-01&to=2020-01-31": ["No job ran in this period"],
        "projects": ["vision", "2 x H100:8", "a stop after 8h", "Guaranteed"],
        "nodes": ["training", "1 machine rented, of 0..4", "is set aside"],
        "gpus?part=unused": ["asr-finetune", "unused in all"],
        "runs/language/reward-model": ["GPU memory", "GPUs throttled"],
        f"gpus?node={tiny_kernels_node}": ["SMs active", "Each GPU", "120W", "Reset"],
        "gpus?node=l40s-1": ["Each GPU", "Xid 79", "Resume"],
        "gpus?part=unhealthy": ["l40s-1", "Xid 79"],
        "offers": ["A100", "prices of here"],
        "secrets": ["has no secrets"],
        "tokens": ["(this login)"],
        "users": ["bob", "language (member)"],
    }
    walk(browser, busy, "busy", pages)

    browser.resize(1400, 900)
    browser.go("usage")
    browser.until("GPU energy", "Wh")
    browser.go(f"gpus?node={tiny_kernels_node}")
    browser.until("Bandwidth", "°C", "\t3%\t0%\t1%\t120W")
    browser.go("")
    tiles = "return [...document.querySelectorAll('.tenant')]"
    tiles += ".map((each) => [each.title, each.style.width, each.firstChild.style.height])"
    browser.until("Rack r1")
    drawn = [(title.split()[0], width, height != "0%") for title, width, height in browser.script(tiles)]
    assert sorted(drawn.count(("asr-finetune", "100%", busy)) for busy in (True, False)) == [1, 3]
    assert ("plots", "70%", False) in drawn
    granted = busy.call("GET", "overview")["capacity"]["granted"]
    browser.click("Granted")
    browser.until(f"with {granted:g} GPUs granted in all")


@pytest.mark.heavy
def test_every_page_of_an_empty_cluster_and_of_one_that_has_gone(make_cluster, browser):
    empty = make_cluster(own_agent=False)
    empty.start_server()
    browser.log_in(empty)
    pages = {
        "": ["No node has joined yet", "inspan node token", "Nothing waits", "No whole GPU"],
        "runs": ["Project main has had no runs"],
        "usage": ["No job ran in this period"],
        "projects": ["main", "Guaranteed"],
        "nodes": ["No node has joined yet"],
        "gpus": ["No job has such GPUs"],
        "offers": ["No offer matches", "no backend"],
        "secrets": ["has no secrets"],
        "tokens": ["(this login)"],
        "users": ["admin"],
        "nowhere": ["There is no such page"],
    }
    walk(browser, empty, "empty", pages)
    browser.resize(1400, 900)
    for name, address, text in (("new", "new", "the cluster has no nodes"), ("run", "runs/main/7", "has no run '7'")):
        browser.go(address)
        browser.until(text, within="[role=alert]")
        browser.photograph(f"empty-{name}-light")
    browser.go("")
    browser.until("Nothing waits")
    empty.stop_server()
    browser.until("the server cannot be reached; this is as it last was", "Nothing waits")
    empty.start_server()
    eventually(lambda: "cannot be reached" not in browser.text("main > .notice:last-of-type"), "the page to recover")


@pytest.mark.heavy
def test_a_run_is_written_planned_followed_stopped_and_run_again(make_cluster, browser):
    cluster = make_cluster(gpus="A100:40GB:4", own_agent=False)
    cluster.agent_flags = ["--blocks", "2"]
    cluster.start().cli("node", "price", "local", "4")
    browser.log_in(cluster)
    browser.click("New run")
    browser.type("name", "first")
    browser.type("gpu", "1")
    browser.type("commands", f"echo \\\n  one\n{until_exists(cluster.work / 'go')}\necho two\nsleep 1000")
    assert "name: first" in browser.value("yaml") and "  - echo two\n" in browser.value("yaml")
    browser.until("It would start now", "$2.00 an hour", "block", within="[aria-label=Plan]")

    browser.find("[name=yaml]").send_keys("\ue009\ue010\ue000max_duraton: 1h")  # at its end
    browser.until("task:12: unknown key 'max_duraton'; did you mean 'max_duration'?")
    browser.find("[name=yaml]").send_keys("\ue003" * 6 + "ion: 1h # enough")
    eventually(lambda: browser.value("max_duration") == "1h", "the form to follow the YAML")
    browser.type("memory", "1GB")
    assert "1h # enough" in browser.value("yaml")
    browser.click("Run")
    browser.until("one", within=".log")
    assert "two" not in browser.text(".log")
    cluster.touch("go")
    browser.until("one\ntwo", within=".log")
    browser.click("Stop", agree=True)
    browser.until("terminated", "stopped by admin")
    browser.click("Purge", agree=True)
    browser.until("admin purged the run", within="[aria-label=Output]")

    browser.click("Run again")
    eventually(lambda: browser.value("name") == "first", "the form to be filled")
    assert [browser.value(name) for name in ("gpu", "memory", "max_duration")] == ["1", "1GB", "1h"]
    browser.click("Run")
    browser.until("one\ntwo", within=".log")
    cluster.submit("true", name="other")
    browser.go("runs")
    browser.until("other", "first", "terminated")
    browser.type("search", "ECHO TWO")
    eventually(lambda: "other" not in browser.text("tbody"), "the search to narrow the list")
    browser.driver.get(browser.driver.current_url + "&status=running")
    browser.driver.refresh()
    browser.until("first", "running", within="tbody")
    assert "terminated" not in browser.text("tbody") and browser.value("search") == "ECHO TWO"


@pytest.mark.heavy
def test_a_running_job_that_hardly_works_is_flagged_and_a_burst_hides_no_waste(make_cluster, browser):
    cluster = make_cluster(gpus="H100:80GB,H100:80GB,H100:80GB").start()
    cluster.cli("node", "price", "local", "3600")
    name = cluster.node()["name"]
    cluster.submit("sleep 1000", name="tiny", resources={"gpu": 1})
    cluster.submit("sleep 1000", name="idle", resources={"gpu": 1})
    work = f"exec {cluster.share_job} device 0 work plain 20000000 count"
    cluster.submit(work, name="burster", resources={"gpu": 0.25}, env=cluster.driver_env)
    loads = {"tiny": f"100 9000000000 {TINY_KERNELS}", "idle": "0 0", "burster": "0 0 sm=80 bandwidth=40"}
    for run, state in loads.items():
        cluster.set_gpu(cluster.until(run, "running")["jobs"][0]["devices"][0]["uuid"], state)
    browser.log_in(cluster)
    browser.until("Busy but hardly working", "1 of that is busy but hardly working")
    assert re.findall("tiny|burster", browser.text("[aria-label='Busy but hardly working']")) == ["tiny"]
    (striped,) = browser.script("return [...document.querySelectorAll('.tenant:has(.low-sm)')].map((a) => a.title)")
    assert striped.startswith("tiny of")
    pages = {
        "": ["Busy but hardly working"],
        "runs/main/tiny": ["It is busy but hardly working", "of the SMs active"],
        f"gpus?node={name}": ["beyond the grants", "busy but hardly working", "100%\t3%"],
        "usage?by=run": ["burster", "The other links show the GPUs as they are now"],
        "usage?by=waste": ["Waste cost"],
    }
    walk(browser, cluster, "waste", pages)

    def row_of(run):
        rows = browser.script("return [...document.querySelector('table').rows].map((row) => row.innerText)")
        cells = next(row for row in rows if row.startswith(run))
        return dict(zip(rows[0].split("\t"), cells.split("\t")))

    browser.resize(1400, 900)
    browser.until("Whole cost", "Waste cost")
    browser.go(f"gpus?node={name}")
    browser.until("Of which burst")
    now = eventually(lambda: (row := row_of("burster"))["SMs active, in GPUs"] == "0.8" and row, "the share's SMs")
    assert float(now["Used"]) == pytest.approx(0.25 + float(now["Of which burst"])) and now["Unused"] == "0"
    browser.go("projects")
    browser.until("1.25 of 2.25 GPUs")

    cluster.cli("stop", "-y", *loads)
    browser.go("usage?by=run")
    browser.until("Burst is what jobs used")
    percent_of = {
        run: int(re.search(r"(\d+)%", row_of(run)["Used, of the grant that was measured"])[1])
        for run in ("burster", "total")
    }
    # Of 2.25 GPUs one is idle, which leaves 56%. With the burst counted, the total would be near 89%.
    assert 50 < percent_of["burster"] <= 100 and percent_of["total"] < 65


@pytest.mark.heavy
def test_an_unhealthy_node_shows_its_cause_and_its_disk(make_cluster, browser):
    cluster = make_cluster(own_agent=False)
    cluster.agent_flags = ["--health-check", f"echo no link; [ ! -e {cluster.work}/bad ]", "--health-check-interval=1s"]
    cluster.start().touch("bad")
    browser.log_in(cluster)
    browser.go("nodes")
    browser.until("unhealthy", "its health check exited with code 1: no link", within="table")
    assert re.search(r"\d\w?B of [\d.]+\w?B", browser.text("td:has(div[title])"))
    browser.photograph("node-unhealthy-light")
    (cluster.work / "bad").unlink()


def test_a_nodes_gpus_have_their_notes_and_an_administrator_drains_and_resets(make_cluster, browser):
    cluster = make_cluster(gpus="H100:80GB,GB10:128GB", own_agent=False).start()
    cluster.set_gpu(cluster.gpu_uuids()[0], "mode=exclusive")
    name = cluster.node()["name"]
    run = cluster.submit("sleep 1000", resources={"gpu": "H100:1"})
    cluster.until(run, "running")
    browser.log_in(cluster)
    browser.go(f"gpus?node={name}")
    browser.until("granted only whole: ", "its memory is a part of the machine's")
    browser.click("Drain")
    browser.until("drained by admin")
    browser.click("Resume")
    eventually(lambda: "drained" not in browser.text("main"), "the GPU to be back")
    browser.click("Reset", agree=True)
    browser.until("GPU 0", within="[role=alert]")  # which has a job
    browser.photograph("node-gpus-light")

    cluster.cli("stop", run, "-y")
    browser.go("nodes")
    browser.until("Nodes and fleets")
    browser.click("Reset", agree=True)
    browser.until(f"The reset of {name} is done")
    browser.photograph("node-reset-light")
    cluster.call("POST", f"nodes/{name}/reset", {"pause_ms": 3_600_000})
    browser.go(f"gpus?node={name}")
    browser.until(f"The reset of {name} is under way", "it waits for ")
    cluster.kill_agent()
    cluster.start_agent()
    browser.until(f"The reset of {name} failed", within="[role=alert]")

    browser.driver.find_element("xpath", "//button[.='Log out']").click()
    browser.until("paste your token")
    browser.log_in(cluster, cluster.cli("user", "add", "member").stdout.strip())
    browser.go(f"gpus?node={name}")
    browser.until("Each GPU")
    assert not re.search("Reset|Drain", browser.text("main"))


@pytest.mark.heavy
def test_markup_and_escapes_stay_text_and_a_long_log_opens_at_its_end(cluster, browser):
    markup = "<img src=x onerror=alert(1)><script>alert(2)</script>"
    run = cluster.submit("yes early | head -c 40M", f"printf '{markup}\\033]0;title\\007\\033[31mred\\nhalf\\rwhole'")
    cluster.call("POST", "tokens", {"label": markup})
    cluster.until(run, "done")
    browser.log_in(cluster)
    for address, text in (
        (f"runs/main/{run}", f"{markup}red\nwhole"),
        ("runs", markup),
        ("tokens", markup),
        ("runs/main/<b>x", "has no run '"),
        (f"usage?user={markup}", markup),
    ):
        browser.go(address)
        browser.until(text)
        assert browser.script("return document.querySelectorAll('main img, main script').length") == 0
    fetched = "return performance.getEntriesByType('resource').reduce((all, each) => all + each.decodedBodySize, 0)"
    assert browser.script(fetched) < 2_000_000
    with pytest.raises(Exception, match="TrustedHTML"):
        browser.script("document.body.innerHTML = '<b>x</b>'")


@pytest.mark.heavy
def test_a_runs_page_tells_its_story_and_opens_on_the_job_that_failed_first(make_cluster, browser):
    cluster = make_cluster(own_agent=False)
    cluster.start_server()
    for node in ("one", "two", "three"):
        token = cluster.call("POST", "nodes/tokens", {"fleet": "default"})["token"]
        flags = ["--server", cluster.url, "--token", token, "--name", node, "--data-dir", cluster.home / node]
        with (cluster.root / "daemons.log").open("a") as log:
            cluster.spawn(["inspan", "agent", *flags, *cluster.offer], env=cluster.daemon_env, stdout=log, stderr=log)
    eventually(
        lambda: [node["status"] for node in cluster.call("GET", "cluster/state")["nodes"]] == ["idle"] * 3, "nodes"
    )
    script = f"""echo job $INSPAN_NODE_RANK of attempt $INSPAN_ATTEMPT; {until_exists('go')}
        [ $INSPAN_ATTEMPT = 2 ] || exit 75; [ $INSPAN_NODE_RANK = 1 ] || sleep 1000; exit 7"""
    run = cluster.submit(script, nodes="2..3", retry={"on_events": ["timeout"]}, checkpoint="ckpt")
    cluster.cli("node", "drain", cluster.until(run, "running")["jobs"][2]["node"])
    cluster.touch("go")
    cluster.until(run, "failed")

    browser.log_in(cluster)
    story = ["Useful time:", "saved but not finished", "exited with code 7", "Started with no saved files"]
    walk(browser, cluster, "story", {f"runs/main/{run}": [*story, "was the first to fail", "job 1 of attempt 2"]})
    browser.go(f"runs/main/{run}?attempt=1&job=2")
    browser.until("job 2 of attempt 1", "The latest attempt has no job 2")
    assert browser.complaints() == []


@pytest.mark.heavy
def test_logins_roles_and_the_keyboard(cluster, browser):
    token = cluster.cli("user", "add", "reader", "--role", "read-only").stdout.strip()
    run = cluster.submit("sleep 1000")
    browser.driver.get(f"{cluster.url}/#/runs/main/{run}")
    browser.type("token", "inspan_user_wrong\n")
    browser.until("does not accept this token")
    browser.photograph("login-light")
    browser.type("token", token + "\n")
    browser.until(run, "Requested, granted and used")
    assert not re.search("Stop|Run again|Users", browser.text()) and token not in browser.script(
        "return JSON.stringify(localStorage)"
    )
    browser.go("users")
    browser.until("only an administrator may do this")

    browser.script("document.querySelector('.brand').focus()")
    browser.driver.switch_to.active_element.send_keys("\t")
    browser.driver.switch_to.active_element.send_keys("\t")
    browser.driver.switch_to.active_element.send_keys("\n")
    browser.until(run, within="tbody")
    for _ in range(5):
        browser.driver.switch_to.active_element.send_keys("\t")
    assert browser.driver.switch_to.active_element.text == run
    browser.driver.find_element("xpath", "//button[.='Log out']").click()
    browser.until("paste your token")
    assert [each["label"] for each in cluster.call("GET", "tokens", token=token)] == ["first"]

    browser.log_in(cluster)
    browser.go("secrets")
    browser.until("has no secrets")
    browser.type("name", "HF_TOKEN")
    browser.type("value", "hush\n")
    browser.until("HF_TOKEN", within="tbody")
    browser.go("users")
    browser.until("New user")
    browser.type("name", "newcomer\n")
    browser.until("inspan_user_", within=".token")
    assert cluster.call("GET", "me", token=browser.text(".token"))["name"] == "newcomer"
    browser.go("projects")
    browser.find("[aria-label='Remove newcomer']").click()
    browser.driver.switch_to.alert.accept()
    eventually(lambda: "newcomer" not in browser.text("main"), "the member to go")
    browser.go("nodes")
    browser.click("Drain")
    browser.until("draining")
    browser.click("Resume")
    browser.until("running", within="tbody")


def test_the_page_is_small_strict_and_gives_other_sites_nothing(cluster):
    page = cluster.api("GET", "/", token="")
    assert "default-src 'none'; script-src 'self'" in page.headers["content-security-policy"]
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"] and "unsafe" not in str(page.headers)
    script = cluster.api("GET", "/assets/app.js", token="", headers={"Accept-Encoding": "gzip"})
    assert len(script.body) < 200 * 1024 and b"inspan.login" in gzip.decompress(script.body)
    assert cluster.api("GET", "/assets/..%2Fconfig.yml", token="").status == 404

    ticket = re.search("ticket=(.*)", cluster.cli("ui", "--print").stdout)[1]
    assert cluster.api("GET", "me", token=ticket).status == 401
    login = cluster.api("POST", "tickets/redeem", token=ticket, headers={"Origin": "https://other.example"})
    assert not [name for name in login.headers if name.lower().startswith(("set-cookie", "access-control"))]
    assert cluster.call("GET", "me", token=login.json()["token"])["name"] == "admin"
    assert cluster.api("POST", "tickets/redeem", token=ticket).status == 401
    assert cluster.api("OPTIONS", "runs", token="").status == 401

    brief = cluster.call("POST", "tokens", {"lasts_ms": 60_000})
    traded = cluster.call(
        "POST", "tickets/redeem", token=cluster.call("POST", "tickets", token=brief["token"])["token"]
    )
    assert traded["expires_at"] == brief["expires_at"]


def test_ui_starts_a_browser_with_no_ticket_in_its_arguments(cluster):
    (cluster.work / "open").write_text('#!/bin/sh\n(echo "$1"; cat "$1"; echo) > draft; mv draft opened')
    (cluster.work / "open").chmod(0o755)
    link = cluster.cli("ui", env={"BROWSER": "./open"}).stdout.strip()
    path, page = cluster.read_when_written("opened").split("\n")
    assert link.startswith(cluster.url + "/#/login?ticket=") and link in page and "ticket" not in path


# A service's page that tries to be the web page's user, and to reach its neighbour.
PRYING = """<body>inside<script>
const tried = (url) => fetch(url, {credentials: "include", mode: "no-cors"}).then(() => 0, () => 0);
fetch("/who").then((answer) => answer.json()).then(async (seen) => {
  await tried("%s/hold/x");
  document.body.innerText = JSON.stringify({stored: localStorage.length, cookie: document.cookie, seen});
});
</script>"""


@pytest.mark.heavy
def test_a_service_and_an_environment_on_the_page_and_a_service_in_an_origin_of_its_own(cluster, browser):
    serve(cluster, replicas=2, model="org/model")
    serve(cluster, name="other")
    cluster.submit(type="dev-environment", name="dev", ide="vscode")
    own, other = (cluster.show(name)["service"]["own_url"] for name in ("web", "other"))
    cluster.write("page.html", PRYING % other.rstrip("/"))
    cluster.touch("x")
    for _ in range(20):
        ask(cluster)
    browser.driver.get(other)
    browser.until("Log in")
    browser.log_in(cluster)
    pages = {
        "runs/main/web": ["2 of 2", "20 requests", "web.2", "/proxy/models/main/"],
        "runs/main/dev": ["Open in VS Code"],
    }
    walk(browser, cluster, "serving", pages)

    browser.driver.get(other + "first")
    browser.until("other.1", "/first")
    browser.driver.get(f"{cluster.url}/proxy/services/main/web/page")
    browser.until("stored")
    found = json.loads(browser.text())
    assert browser.driver.current_url == own + "page"
    assert (found["stored"], found["cookie"]) == (0, "") and not {"cookie", "authorization"} & found["seen"][
        "headers"
    ].keys()
    assert not (cluster.work / "held").exists(), "its neighbour took a request that its page made"
    (login,) = (token for token in cluster.json("token") if token["label"] == "web page")
    cluster.cli("token", "revoke", str(login["id"]))
    browser.driver.get(own)
    browser.until("Log in")


@pytest.mark.heavy
def test_a_pod_is_shown_as_a_run_is(make_cluster, browser):
    site = make_cluster(PodCluster).start()
    site.add_node("a", "A100:40GB:1")
    site.kube.grant(site.create("trainer", gpumem=30000))
    site.kube.until_event(site.create("waiter", gpumem=30000), "at most")
    browser.log_in(site)
    pages = {
        "": ["0.73 of 1 GPU", "waiter"],
        "runs?project=default": ["trainer", "k8s:pod"],
        "runs/default/trainer": ["A100", "kubectl logs"],
        "runs/default/waiter": ["Why it waits", "at most"],
    }
    for address, texts in pages.items():
        browser.go(address)
        browser.until(*texts, within="main")
