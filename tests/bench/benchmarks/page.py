"""The HTML page's size, and the time until each of its tabs is drawn in headless Chromium."""
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "cli"))
from browser import open_browser
from harness import MB

NEXT_FRAME = "requestAnimationFrame(() => setTimeout(arguments[0]))"


def seconds_to_open(browser, page, tab):
    browser.get("about:blank")
    start = time.perf_counter()
    browser.get(f"{page.as_uri()}#{tab}")
    browser.execute_async_script(NEXT_FRAME)
    return time.perf_counter() - start


def run(bench):
    page = Path("page.html").resolve()
    with open_browser() as browser:
        for name in bench.workloads(["sqlite", "cc1", "indexer", "lua-long"]):
            recording = bench.recording(name)
            instructions = bench.rows(f"summary -i {recording}")[0]["instructions"]
            making = bench.execute(f"vtrace report -i {recording} --html {page}")
            bench.figure(f"page size {name}", page.stat().st_size / MB, "MB",
                         f"{instructions / 1e9:.1f} G instructions, made in {making:.1f} s",
                         at_most=10)
            slowest = max((seconds_to_open(browser, page, tab), tab)
                          for tab in ("overview", "flame", "timeline", "functions"))
            bench.figure(f"page opens {name}", slowest[0], "s", f"slowest tab: {slowest[1]}",
                         at_most=2)
