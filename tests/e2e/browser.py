"""Debian's Chromium, which can reach nothing but loopback."""

import contextlib
import os
from pathlib import Path

from machine import eventually

CHROMIUM, DRIVER = Path("/usr/bin/chromium"), Path("/usr/bin/chromedriver")
FLAGS = """headless=new no-sandbox disable-gpu disable-quic no-first-run disable-background-networking disable-sync
disable-component-update disable-dev-shm-usage no-proxy-server hide-scrollbars""".split()


class Browser:
    def __init__(self, profile: Path):
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = str(CHROMIUM)
        for flag in (*FLAGS, f"user-data-dir={profile}", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
            options.add_argument(f"--{flag}")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(str(DRIVER)), options=options)
        self.resize(1400, 900)

    def close(self):
        self.driver.quit()

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def block(self, *patterns):
        """Requests for these addresses fail as they do with the network cut, until the next call."""
        self.driver.execute_cdp_cmd("Network.enable", {})
        self.driver.execute_cdp_cmd("Network.setBlockedURLs", {"urls": patterns})

    def fetched(self):
        """The addresses that the page has loaded, with the size of each answer."""
        return self.script("return performance.getEntriesByType('resource').map((a) => [a.name, a.decodedBodySize])")

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def log_in(self, cluster, token=None):
        self.driver.get(cluster.cli("ui", "--print", env={"INSPAN_TOKEN": token} if token else {}).stdout.strip())
        self.until("Log out")

    def go(self, address):
        self.script("location.hash = arguments[0]", f"#/{address}")

    def text(self, selector="body"):
        return self.script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def until(self, *texts, within="body"):
        try:
            eventually(
                lambda: (now := self.text(within)) and all(text in now for text in texts), f"the page to say {texts}"
            )
        except BaseException as error:
            error.add_note(self.text()[:3000])
            raise

    def find(self, selector):
        return eventually(lambda: self.driver.find_elements("css selector", selector), f"the page to have {selector}")[
            0
        ]

    def click(self, text, agree=False):
        """The first link or button that has the text. The page may be drawn again at any moment."""
        from selenium.common.exceptions import StaleElementReferenceException

        def clicked():
            with contextlib.suppress(StaleElementReferenceException):
                for element in self.driver.find_elements(
                    "xpath", f"//main//*[self::a or self::button][contains(., '{text}')]"
                ):
                    if element.is_enabled():
                        element.click()
                        return True

        eventually(clicked, f"'{text}' to be there to click")
        if agree:
            self.driver.switch_to.alert.accept()

    def type(self, name, text):
        field = self.find(f"[name={name}]")
        field.send_keys("\ue009a\ue000\ue003")  # Ctrl-A, and a backspace
        field.send_keys(text)

    def value(self, name):
        return self.script("return document.querySelector(`[name=${arguments[0]}]`)?.value ?? ''", name)

    def complaints(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def photograph(self, name):
        """The whole page, into the folder INSPAN_SCREENSHOTS if that is set."""
        if folder := os.environ.get("INSPAN_SCREENSHOTS"):
            width, height, whole = self.script("return [innerWidth, innerHeight, document.body.scrollHeight]")
            self.resize(width, whole)
            self.driver.save_screenshot(f"{folder}/{name}.png")
            self.resize(width, height)
