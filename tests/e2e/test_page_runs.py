"""Writing, finding and waiting for runs on the web page, in a real Chromium."""

import re

import pytest

from machine import eventually

pytestmark = pytest.mark.heavy

# The lowest contrast of any kind of badge, on a card or on the page itself, as WCAG defines it.
LOWEST_CONTRAST = """
const canvas = new OffscreenCanvas(1, 1).getContext("2d");
const luminance = (...layers) => {
  for (canvas.fillStyle of layers) canvas.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => ((byte / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
};
const contrast = (parent, status) => {
  const badge = Object.assign(document.createElement("span"), { className: `badge ${status}` });
  const { color, backgroundColor } = getComputedStyle(parent.appendChild(badge));
  const ratio = luminance(color) / luminance(getComputedStyle(parent).backgroundColor, backgroundColor);
  return Math.max(ratio, 1 / ratio);
};
const statuses = ["running", "done", "pending", "failed", "terminated"];
const parents = [document.body, document.querySelector(".card")];
return Math.min(...parents.flatMap((parent) => statuses.map((status) => contrast(parent, status))));
"""


def listed(browser):
    return browser.script("return [...document.querySelectorAll('td:first-child a')].map((a) => a.textContent)")


def log_out(browser):
    browser.driver.find_element("xpath", "//button[.='Log out']").click()


def may_run(browser):
    return browser.script("return !document.querySelector('button.primary').disabled")


def test_an_arrays_failures_come_first_and_one_is_run_again_with_its_index(cluster, browser):
    script = "echo index $INSPAN_ARRAY_INDEX; case $INSPAN_ARRAY_INDEX in 1|4|7) exit 3;; esac"
    cluster.until(cluster.submit(script, name="sweep", array={"range": "0..29"}), "failed")
    browser.log_in(cluster)
    browser.go("runs/main/sweep")
    eventually(lambda: listed(browser)[:4] == ["sweep.7", "sweep.4", "sweep.1", "sweep.29"], "the failures first")
    browser.photograph("array-light")
    browser.click("3 failed")
    eventually(lambda: listed(browser) == ["sweep.7", "sweep.4", "sweep.1"], "only the failures")

    browser.go("runs?search=sweep.7")
    eventually(lambda: listed(browser) == ["sweep.7"], "the search to find the element")
    browser.click("sweep.7")
    browser.click("Part of sweep")
    browser.until("Failed and latest elements")
    browser.click("sweep.7")
    browser.until("index 7", within=".log")
    browser.click("Run again")
    browser.until("It would start now")
    browser.click("Run")
    browser.until("1 failed")
    eventually(lambda: listed(browser) == ["sweep.7"], "only that element")
    browser.click("sweep.7")
    browser.until("index 7", within=".log")


def test_a_waiting_run_names_and_links_what_it_waits_behind(make_cluster, browser):
    cluster = make_cluster(gpus="A100:40GB:2").start()
    ann = cluster.cli("user", "add", "ann").stdout.strip()
    cluster.until(cluster.submit("sleep 1000", name="endless", resources={"gpu": 2}), "running")
    cluster.call("POST", "runs", {"name": "next", "commands": ["true"], "resources": {"gpu": 1}}, token=ann)
    for token in (None, ann):
        browser.log_in(cluster, token)
        browser.go("runs/main/next")
        browser.until("unknown: it cannot be worked out", "2 GPUs", "for endless (no time limit)")
        browser.photograph("waiting-light")
        browser.click("endless")
        browser.until("endless", "running", "sleep 1000", within="main")

    cluster.cli("stop", "-y", "next", "endless")
    cluster.until(cluster.submit("sleep 1000", name="timed", resources={"gpu": 2}, max_duration="3h"), "running")
    browser.go("new?gpu=1")
    browser.until("It would wait", "for timed (the first ends in ", "unless other runs come ahead of it")


def test_a_draft_outlives_a_reload_and_another_page_but_not_its_run_or_a_logout(cluster, browser):
    def until_named(name):
        browser.until("It would start now")
        assert browser.value("name") == name

    browser.log_in(cluster)
    browser.click("New run")
    browser.type("name", "draft")
    eventually(lambda: may_run(browser), "the plan")
    browser.find("[name=name]").send_keys("\n")
    browser.driver.refresh()
    until_named("draft")
    browser.go("nodes")
    browser.until("Nodes and fleets")
    browser.driver.back()
    until_named("draft")
    assert cluster.call("GET", "runs?all=true") == []
    browser.click("Discard the draft")
    eventually(lambda: browser.value("name") == "", "the example to be back")

    browser.type("name", "sent")
    browser.click("Run")
    browser.until("hello from", within=".log")
    browser.go("new")
    until_named("")
    browser.type("name", "private")
    log_out(browser)
    browser.until("paste your token")
    assert browser.script("return sessionStorage.length") == 0


def test_the_plan_says_what_cannot_be_submitted_and_a_refusal_goes_with_the_next_edit(cluster, browser):
    cluster.submit("sleep 1000", name="taken")
    browser.log_in(cluster)
    browser.go("new")
    browser.type("name", "taken")
    browser.until("It cannot be submitted", "A run named taken is still active")
    assert "would start" not in browser.text() and not may_run(browser)
    browser.photograph("new-taken-light")
    browser.type("yaml", "type: task\ncommands: [ls]\nfiles: [data]\n")
    browser.until("It cannot be submitted", "cannot upload")
    assert not may_run(browser)

    browser.type("yaml", "type: task\ncommands: [ls]\n")
    browser.block("*/runs?*")
    browser.click("Run")
    browser.until("the server cannot be reached")
    browser.type("name", "free")
    eventually(lambda: not browser.text("[role=alert]") and may_run(browser), "the refusal to go")


def test_only_its_owner_can_run_again_with_a_runs_files(cluster, browser):
    cluster.write("data", "as it was\n")
    cluster.cli(
        "apply", "-y", "-f", cluster.write("t.yml", "type: task\nname: up\ncommands: [cat data]\nfiles: [data]")
    )
    browser.log_in(cluster, cluster.cli("user", "add", "ann").stdout.strip())
    browser.go("runs/main/up")
    browser.click("Run again")
    browser.until("It cannot be submitted", "The uploads of up are admin's")
    browser.log_in(cluster)
    browser.go("runs/main/up")
    browser.click("Run again")
    browser.until("It would start now")
    browser.click("Run")
    browser.until("as it was", within=".log")


def test_a_used_link_and_a_failed_logout_leave_the_user_logged_in_and_told(cluster, browser):
    browser.log_in(cluster)
    link = cluster.cli("ui", "--print").stdout.strip()
    cluster.call("POST", "tickets/redeem", token=link.partition("ticket=")[2])
    browser.driver.get(link)
    eventually(lambda: "ticket" not in browser.driver.current_url, "the link to be left behind")
    browser.until("Log out", "Nothing waits")

    token = browser.script("return JSON.parse(localStorage['inspan.login']).token")
    browser.block("*/api/*")
    log_out(browser)
    browser.until("You are still logged in: the server cannot be reached")
    browser.block()
    log_out(browser)
    browser.until("paste your token")
    assert cluster.api("GET", "me", token=token).status == 401
    browser.driver.get(link)
    browser.until("A link works once")


def test_a_finished_runs_cards_ask_again_after_a_failure(cluster, browser):
    cluster.until(cluster.submit("true", name="over"), "done")
    browser.log_in(cluster)
    browser.block("*/events?*", "*/attempts?*", "*/metrics?*")
    browser.go("runs/main/over")
    eventually(lambda: browser.text().count("cannot be reached") == 3, "three cards to fail")
    browser.block()
    eventually(lambda: "cannot be reached" not in browser.text(), "the cards to recover")
    browser.until("run.done", within="[aria-label=Events]")


def test_a_reader_is_offered_nothing_to_start_and_sees_whose_runs_are_listed(cluster, browser):
    browser.log_in(cluster, cluster.cli("user", "add", "reader", "--role", "read-only").stdout.strip())
    for address, text in (("", "in project main"), ("runs", "has had no runs"), ("new", "Plan")):
        browser.go(address)
        browser.until(text)
        assert browser.script("return document.querySelector('a[href^=\"#/new\"], .primary')") is None, address
    cluster.until(cluster.submit(type="dev-environment", name="dev", ide="vscode"), "running")
    browser.go("runs/main/dev")
    browser.until("Only admin can")
    assert not re.search("Open in|Stop|Run again", browser.text())

    browser.go("runs?user=admin")
    browser.until("dev", within="tbody")
    assert "admin" in browser.script("return [...document.querySelectorAll('select')].map((each) => each.value)")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_badge_has_enough_contrast(cluster, browser, scheme):
    browser.prefer(scheme)
    browser.log_in(cluster)
    browser.until("Nothing waits")
    assert browser.script(LOWEST_CONTRAST) >= 4.5
