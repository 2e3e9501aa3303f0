"""Open the built site in Chromium, at the widths of a phone and a laptop, and list its faults.

The site is served under a sub-path, as GitHub Pages serves it, and no other host can be reached.
"""

import argparse
import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from playwright.sync_api import Browser, Page, Response, sync_playwright
from playwright.sync_api import TimeoutError as PageTimeout

WIDTHS = 390, 1280
DASHBOARD = "dashboard/index.html"
PATIENCE = 120_000  # Milliseconds. Only a broken page waits so long, however busy the machine.

# Only the dashboard asks for more after "load". Playwright's "networkidle" may never come.
DATA_LOADED = "!window.jQuery || (jQuery.asv?.main_json && !jQuery.active)"
UNDRAWN_FORMULAS = """async () => {
    await window.MathJax?.startup?.promise;
    await document.fonts.ready;
    // MathJax shows bad syntax as an error, and an unknown command in red.
    const drawn = "mjx-math:not(:has(mjx-merror, mjx-mtext[style*=red]))";
    return [...document.querySelectorAll(".math")]
        .filter(formula => !formula.querySelector(drawn))
        .map(formula => formula.textContent.trim());
}"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
# The pictures' text is 16 px at their own size, so this allows it down to 10 px.
SHRUNK_PICTURES = """() => [...document.querySelectorAll(".cell_output img")]
    .filter(picture => picture.width < picture.naturalWidth * 10 / 16)
    .map(picture => picture.alt)"""
CLIPPED = """() => [...document.querySelectorAll("main div:has(> .table), .highlight-sh pre")]
    .filter(box => box.scrollWidth > box.clientWidth)
    .map(box => box.textContent.trim().replace(/\\s+/g, " ").slice(0, 60))"""
HAS_GRAPH = """selector => window.jQuery?.(selector).toArray().some(
    graph => jQuery(graph).data("plot")?.getData().some(line => line.data.some(p => p[1] > 0)))"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serve(site: Path) -> Iterator[str]:
    """Serve `site` under a sub-path, and give its address."""
    with TemporaryDirectory() as root:
        Path(root, "project").symlink_to(site.resolve())
        with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=root)) as server:
            Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}/project/"
            finally:
                server.shutdown()


@contextmanager
def chromium(program: str = "chromium") -> Iterator[Browser]:
    if not (path := shutil.which(program)):
        sys.exit(f"There is no {program} on the PATH. Install it, or name another with --browser.")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[offline, "--no-proxy-server"])


def views(site: Path) -> dict[str, str | None]:
    """What to open, each with the selector of the graphs that it must draw."""
    found: dict[str, str | None] = {page.name: None for page in sorted(site.glob("*.html"))}
    found[DASHBOARD] = ".benchmark-plot"
    found[f"{DASHBOARD}#/summarylist"] = found[f"{DASHBOARD}#/regressions"] = None
    for summary in sorted(site.glob("dashboard/graphs/summary/*.time_*.json")):
        if json.loads(summary.read_text()):
            found[f"{DASHBOARD}#{summary.stem}"] = "#main-graph"
            break
    return found


def faults_of(page: Page, url: str, graphs: str | None, patience: int = PATIENCE) -> list[str]:
    """Open `url` in a new `page`. A graph may take `patience` milliseconds to appear."""
    faults = []

    def note_status(response: Response) -> None:
        if response.status >= 400:
            faults.append(f"failed request: {response.url} ({response.status})")

    page.on("requestfailed", lambda request: faults.append(f"failed request: {request.url}"))
    page.on("response", note_status)
    page.on("pageerror", lambda error: faults.append(f"script error: {error.message}"))
    page.goto(url, timeout=PATIENCE)
    page.wait_for_function(DATA_LOADED, timeout=PATIENCE)
    if graphs:
        try:
            page.wait_for_function(HAS_GRAPH, arg=graphs, timeout=patience)
        except PageTimeout:
            faults.append("no graph")
    faults += [f"formula not drawn: {text}" for text in page.evaluate(UNDRAWN_FORMULAS)]
    page.evaluate("document.querySelectorAll('main details').forEach(each => each.open = true)")
    faults += [f"picture too small to read: {alt}" for alt in page.evaluate(SHRUNK_PICTURES)]
    faults += [f"cut off: {text}" for text in page.evaluate(CLIPPED)]
    if (pixels := page.evaluate(OVERFLOW)) > 0:
        faults.append(f"scrolls sideways: {pixels} px")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", nargs="?", type=Path, default=Path(__file__).parent / "_build/html")
    parser.add_argument("--browser", default="chromium", help="the name or path of Chromium")
    options = parser.parse_args()
    if not (options.site / DASHBOARD).exists():
        parser.error(f"{options.site} has no {DASHBOARD}: run build_site.py first")

    count, opened = 0, views(options.site)
    with serve(options.site) as root, chromium(options.browser) as browser:
        for width in WIDTHS:
            context = browser.new_context(viewport={"width": width, "height": 800})
            for view, graphs in opened.items():
                with context.new_page() as page:
                    for fault in faults_of(page, root + view, graphs):
                        print(f"{view} at {width} px: {fault}")
                        count += 1
    print(f"{len(opened)} pages at {len(WIDTHS)} widths: {count} faults")
    sys.exit(count > 0)


if __name__ == "__main__":
    main()
