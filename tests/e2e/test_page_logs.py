"""A job's log on the web page, in a real Chromium."""

import shlex

import pytest

from cluster import until_exists
from machine import eventually

pytestmark = pytest.mark.heavy

# Whether a line with the text can be seen without scrolling the log or the page.
IN_VIEW = """
const screen = document.querySelector(".screen")?.getBoundingClientRect();
return [...document.querySelectorAll(".log > div")].some((line) => {
  const { top, bottom } = line.getBoundingClientRect();
  return line.textContent.includes(arguments[0]) && top >= screen.top && bottom <= Math.min(screen.bottom, innerHeight);
});
"""
STYLE_OF = """
const span = [...document.querySelectorAll(".log span")].find((each) => each.textContent === arguments[0]);
return getComputedStyle(span)[arguments[1]];
"""
# Writes what tqdm does for a bar within a bar.
NESTED_BARS = r"""
def bars(epochs, steps):
    for epoch in range(1, epochs + 1):
        print(f"\repoch {epoch}/{epochs}", end="")
        for step in range(1, steps + 1):
            print(f"\n\rbatch |{'█' * (40 * step // steps):40}| {step}/{steps}\033[A", end="")
    print("\n")
"""


def python(cluster, program):
    return f"/usr/bin/python3 -u {cluster.write('job.py', program)}"


def open_log(cluster, browser, command, status="done"):
    run = cluster.submit(command, name="job")
    cluster.until(run, status)
    browser.log_in(cluster)
    browser.go(f"runs/main/{run}")
    browser.find(".log > div")


def until_in_view(browser, text):
    eventually(lambda: browser.script(IN_VIEW, text), f"'{text}' to be in view")


def lines(browser):
    return browser.script("return [...document.querySelectorAll('.log > div')].map((line) => line.textContent)")


def scroll_log(browser, top):
    browser.script("document.querySelector('.screen').scrollTop = arguments[0]", top)


def photograph_each_look(browser, name):
    for scheme in ("light", "dark"):
        browser.prefer(scheme)
        for width in (390, 1280):
            browser.resize(width, 800)
            assert browser.script("return document.documentElement.scrollWidth") <= width
            browser.photograph(f"{name}-{scheme}-{width}")


def test_colours_and_nested_bars_look_as_they_do_in_a_terminal(cluster, browser):
    program = r"""
print("above the bars")
bars(3, 3000)
print("\033[1;31mred\033[0m \033[38;5;208mcube\033[38;5;244mgrey\033[0m \033[48;2;1;2;3mtrue\033[0m 日本語 end")
print("a long line " * 100)
print("half done\r\033[Kwhole\tx")
"""
    open_log(cluster, browser, python(cluster, NESTED_BARS + program))
    assert lines(browser) == [
        "above the bars",
        "epoch 3/3",
        f"batch |{'█' * 40}| 3000/3000",
        "red cubegrey true 日本語 end",
        "a long line " * 100,
        "whole   x",
    ]
    assert [browser.script(STYLE_OF, "red", key) for key in ("color", "fontWeight")] == ["rgb(255, 123, 114)", "700"]
    assert browser.script(STYLE_OF, "cube", "color") == "rgb(255, 135, 0)"
    assert browser.script(STYLE_OF, "grey", "color") == "rgb(128, 128, 128)"
    assert browser.script(STYLE_OF, "true", "backgroundColor") == "rgb(1, 2, 3)"
    photograph_each_look(browser, "log-bars")
    assert browser.complaints() == []


def test_output_stays_text_and_cannot_clear_the_log_or_hang_the_page(cluster, browser):
    program = r"""
print("first \033]0;a title\a\033]52;c;aGVsbG8=\a\033]8;;javascript:alert(1)\alink\033]8;;\a <a href=x>markup</a>")
print("\033Pa sequence that is never closed\nafter it")
print("\033[H\033[2J\033[3J\033c\033[?1049hsecond\033[?1049l")
print("x" + "".join(f"\033[2000000000{final}" for final in "bILMSTZ") + "\033[8;1;1t\033[8mthird")
"""
    open_log(cluster, browser, python(cluster, program))
    assert [line for line in lines(browser) if line] == [
        "first link <a href=x>markup</a>",
        "after it",
        "second",
        "xthird",
    ]
    assert browser.driver.title == "job · inspan"
    assert browser.script("return document.querySelectorAll('.log :not(div, span, br)').length") == 0
    assert browser.complaints() == []


def test_a_long_log_is_searched_read_in_parts_and_downloaded(cluster, browser, tmp_path):
    program = """
def steps(first, last):
    print("".join(f"step {step:06} {'.' * 58}\\n" for step in range(first, last)), end="")
steps(0, 100_000)
print("Traceback (most recent call last):\\n  File train.py\\nValueError: a needle")
steps(100_000, 200_000)
print("another Needle")
"""
    open_log(cluster, browser, python(cluster, program))
    until_in_view(browser, "another Needle")
    assert sum(size for _, size in browser.fetched()) < 1_000_000

    first = lines(browser)[0]
    scroll_log(browser, 0)
    browser.click("Show earlier output")
    eventually(lambda: lines(browser)[0] != first, "earlier lines")
    until_in_view(browser, first)
    numbers = [int(line.split()[1]) for line in lines(browser) if line.startswith("step")]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))

    browser.click("First error")
    browser.until("Traceback", within=".marked")
    for text in ("step 099999", "ValueError: a needle", "step 100000"):
        until_in_view(browser, text)
    browser.photograph("log-error")

    browser.type("grep", "needle\n")
    browser.until("Match 1 of 2")
    browser.until("ValueError", within=".marked")
    browser.click("Next")
    browser.until("another Needle", within=".marked")
    browser.type("grep", "Needle\n")
    browser.until("Match 1 of 1")
    browser.type("grep", "haystack\n")
    browser.until("No match was found")
    browser.type("grep", "step\n")
    browser.until("Match 1 of", "or more")

    browser.click("Start")
    until_in_view(browser, "step 000000")
    assert "Show earlier" not in browser.text(".screen")
    while (last := lines(browser)[-1]) < "step 004000":
        scroll_log(browser, 10**9)
        eventually(lambda: lines(browser)[-1] != last, "later lines")
        until_in_view(browser, last)
    assert len(lines(browser)) <= 3000

    saving = {"behavior": "allow", "downloadPath": str(tmp_path / "saved")}
    browser.driver.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
    browser.click("Download")
    saved = tmp_path / "saved/job-job0-attempt1.log"
    eventually(saved.exists, "the download")
    assert saved.read_text() == cluster.log("job")
    assert browser.complaints() == []


def test_a_log_past_its_quota_says_what_is_missing_and_its_start_can_be_read(make_cluster, browser):
    cluster = make_cluster(config="logs: {quota: 4MB}\n").start()
    open_log(cluster, browser, "seq 5000000")
    until_in_view(browser, "5000000")
    (gap,) = cluster.call("GET", "runs/job/logs/extent")["gaps"]
    before = cluster.api("GET", f"runs/job/logs/range?offset={gap['offset'] - 100}").body.decode().split("\n")[-2]
    browser.type("grep", before + "\n")
    browser.until(before, within=".marked")
    browser.until("of output is missing here: the log is past its quota", within=".log")
    assert int(lines(browser)[-2]) > 4_000_000


def test_a_growing_log_holds_still_while_it_is_scrolled_or_selected(cluster, browser):
    writer = "import time\nfor n in range(10**9): print('line', n); time.sleep(0.01)"
    open_log(cluster, browser, python(cluster, writer), "running")

    def written():
        return int(cluster.log("job").split("\n")[-2].split()[1])

    def check_that_it_holds_still(state):
        before, count = state(), written()
        eventually(lambda: written() > count + 200, "the job to write more")
        assert state() == before
        return count + 200

    def until_it_follows(count):
        eventually(lambda: int(lines(browser)[-1].split()[1]) > count, "the log to follow again")

    until_it_follows(100)
    scroll_log(browser, 50)
    count = check_that_it_holds_still(
        lambda: (lines(browser), browser.script("return document.querySelector('.screen').scrollTop"))
    )
    scroll_log(browser, 10**9)
    until_it_follows(count)

    browser.script("getSelection().selectAllChildren(document.querySelector('.log').lastChild)")
    count = check_that_it_holds_still(lambda: (lines(browser), browser.script("return `${getSelection()}`")))
    assert browser.script("return `${getSelection()}`").strip() == lines(browser)[-1]
    browser.script("getSelection().removeAllRanges()")
    until_it_follows(count)

    browser.resize(800, 600)
    until_it_follows(written())

    browser.type("grep", f"line {written()}\n")
    browser.find(".marked")
    count = check_that_it_holds_still(lambda: lines(browser))
    browser.click("End")
    until_it_follows(count)

    browser.block("*/logs/*")
    browser.until("the server cannot be reached", within="[aria-label=Output]")
    browser.block()
    until_it_follows(written())
    numbers = [int(line.split()[1]) for line in lines(browser) if line != "line"]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))


def test_a_flood_is_followed_to_its_end_and_the_terminal_is_loaded_only_for_a_log(cluster, browser):
    run = cluster.submit(f"{until_exists('go')}; yes flood | head -c 30M; echo the last line")
    browser.log_in(cluster)
    browser.go("runs")
    browser.until(run)
    assert not [name for name, _ in browser.fetched() if "terminal" in name]
    browser.click(run)
    browser.until("No output yet")
    cluster.touch("go")
    until_in_view(browser, "the last line")
    assert [name for name, _ in browser.fetched() if "terminal" in name]


def test_a_failed_run_opens_on_the_end_of_its_log_and_names_the_command_for_it(make_cluster, browser):
    cluster = make_cluster(gpus="A100:40GB:1").start()
    script = "seq 500; echo the end of attempt $INSPAN_ATTEMPT; [ $INSPAN_ATTEMPT = 2 ] || exit 75; exit 3"
    run = cluster.submit(script, resources={"gpu": 1}, retry={"on_events": ["timeout"]})
    cluster.until(run, "failed")
    browser.resize(1280, 800)
    browser.log_in(cluster)
    browser.go(f"runs/main/{run}")
    browser.until("Output of attempt 2", "Use against grant")
    until_in_view(browser, "the end of attempt 2")
    photograph_each_look(browser, "log-failed")

    browser.go(f"runs/main/{run}?attempt=1")
    browser.until("Output of attempt 1", "the end of attempt 1")
    _, *arguments = shlex.split(browser.text("[aria-label^=Output] code"))
    assert cluster.cli(*arguments).stdout.endswith("the end of attempt 1\n")
