"""The report of the whole screen, which `screening` measures once it has made that store."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.browser import CHROMIUM, Visit, chromium
from benchmarks.common import Result, timed_command


def measure_report(store: Path) -> Iterator[Result]:
    out = store.with_suffix(".html")
    seconds, peak = timed_command("report", out, "--db", store)
    size = out.stat().st_size / 1e6
    yield Result("`report` of that screen", f"{seconds:.1f} s, {peak:.0f} MB of memory")
    yield Result("Its file", f"{size:.1f} MB", "< 15", size < 15)
    what = "Its console errors and requests in Chromium, after sorting and a click"
    if not CHROMIUM:
        yield Result(what, "not measured: chromium is not on PATH")
        return
    with chromium() as browser:
        began = time.perf_counter()
        visit = Visit(browser, out)
        opening = time.perf_counter() - began
        visit.page.get_by_role("button", name="Alloy").click()
        visit.inspect(visit.page.locator("[data-structures]").last)
    yield Result("Opening it in Chromium", f"{opening:.1f} s")
    yield Result(what, f"{len(visit.errors)} and {len(visit.requests)}", "none", not visit.errors + visit.requests)
