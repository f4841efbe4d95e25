"""Headless Chromium, driven through ChromeDriver with the standard library.

    with browser() as page:
        page.open(url)
        page.click("#stop")
        page.wait_for_text("#state", "Stopped")
        assert page.errors() == []

The test is skipped where either program is missing (Debian: chromium and chromium-driver).
"""

import base64
import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_WAIT = """
const [selector, text, done] = arguments;
const check = () => [...document.querySelectorAll(selector)].some((each) => each.innerText.includes(text)) && done();
new MutationObserver(check).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
check();
"""  # noqa: E501


class BrowserError(AssertionError):
    pass


class Page:
    def __init__(self, port, session):
        self._port, self._session = port, session

    def open(self, address):
        """A URL, or the path of a file."""
        self._call("POST", "url", url=address.resolve().as_uri() if isinstance(address, Path) else address)

    def run(self, script, *arguments):
        """What the body of a function returns. A promise is awaited."""
        return self._call("POST", "execute/sync", script=script, args=arguments)

    def texts(self, selector):
        """The text of each element that fits the selector and is shown."""
        shown = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
        return self.run(f"return {shown}.map((each) => each.innerText)", selector)

    def wait_for_text(self, selector, text):
        try:
            self._call("POST", "execute/async", script=_WAIT, args=[selector, text])
        except BrowserError as error:
            raise BrowserError(f"{selector} never showed {text!r}, but {self.texts(selector)}") from error

    def click(self, selector):
        self._call("POST", f"element/{self._find(selector)}/click")

    def type(self, selector, text):
        self._call("POST", f"element/{self._find(selector)}/value", text=text)

    def resize(self, width, height):
        self._call("POST", "window/rect", width=width, height=height)

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self._call("GET", "screenshot")))

    def errors(self):
        """Exceptions, failed loads and policy violations since the last call."""
        return [each["message"] for each in self._call("POST", "se/log", type="browser")]

    def _find(self, selector):
        (element,) = self._call("POST", "element", using="css selector", value=selector).values()
        return element

    def _call(self, method, route, **body):
        return _call(self._port, method, f"/session/{self._session}/{route}", body)


@contextmanager
def browser(width=1280, height=900):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    chromedriver = shutil.which("chromedriver")
    if not (chromium and chromedriver):
        pytest.skip("needs chromium and chromedriver on PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with (
        tempfile.TemporaryDirectory(prefix="replay-browser-", ignore_cleanup_errors=True) as profile,
        subprocess.Popen([chromedriver, "--port=0"], stdout=subprocess.PIPE, text=True) as driver,
    ):
        try:
            announced = (re.search(r"successfully on port (\d+)", line) for line in driver.stdout)
            port = int(next(filter(None, announced))[1])
            flags = [*_FLAGS, f"--user-data-dir={profile}", f"--window-size={width},{height}"]
            wanted = {
                "goog:chromeOptions": {"binary": chromium, "args": flags + ["--no-sandbox"] * is_root},
                "goog:loggingPrefs": {"browser": "SEVERE"},
            }
            session = _call(port, "POST", "/session", {"capabilities": {"alwaysMatch": wanted}})["sessionId"]
            try:
                yield Page(port, session)
            finally:
                _call(port, "DELETE", f"/session/{session}", {})
        finally:
            driver.terminate()


def _call(port, method, path, body):
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(method, path, json.dumps(body) if method == "POST" else None)
        response = connection.getresponse()
        value = json.load(response)["value"]
    if response.status != 200:
        raise BrowserError(value["message"])
    return value
