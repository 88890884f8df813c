"""A report in headless Chromium, watched for errors and requests. The tests use it too."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Locator, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# WebGL in software, and no name that resolves.
_FLAGS = ["--enable-unsafe-swiftshader", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as driver, driver.chromium.launch(executable_path=CHROMIUM, args=_FLAGS) as browser:
        yield browser


class Visit:
    def __init__(self, browser: Browser, path: Path) -> None:
        self.errors: list[str] = []
        self.requests: list[str] = []
        self.page = page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.on("console", lambda message: self.errors.extend([message.text] * (message.type == "error")))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.requests.extend([request.url] * (request.url != path.as_uri())))
        page.goto(path.as_uri())

    def inspect(self, row: Locator) -> int:
        """Click a row, and wait until its first structure is drawn. Returns that structure's id."""
        first = str(row.get_attribute("data-structures")).split()[0]
        row.locator("td").first.click()
        self.page.wait_for_selector(f'#stage[data-structure="{first}"]')
        return int(first)
