"""The browser check must find each kind of fault, once it is put into the built site."""

import pytest
from build_site import SITE
from check_site import DASHBOARD, faults_of, views
from playwright.sync_api import Page, Route


@pytest.mark.parametrize(
    ("html", "fault"),
    [
        ('<img src="missing.png">', "failed request"),
        ('<img src="/_static/file.png">', "failed request"),  # Right, but for the sub-path.
        ('<script src="ELSEWHERE_static/doctools.js"></script>', "failed request"),
        ("<script>missing()</script>", "script error"),
        (r'<span class="math">\(x^^2\)</span>', "formula not drawn"),
        (r'<span class="math">\(\missing\)</span>', "formula not drawn"),
        ('<span class="math">x^2</span>', "formula not drawn"),
        ('<div style="width: 400px">wide</div>', "scrolls sideways"),
        ('<div style="overflow: auto"><table class="table" style="width: 400px"><td>', "cut off"),
        ('<div class="highlight-sh"><pre><p style="width: 400px">ls</p></pre></div>', "cut off"),
        ('<p class="cell_output"><img src="_static/file.png" width="4"></p>', "picture too small"),
    ],
)
def test_fault_in_a_page(page: Page, root: str, html: str, fault: str) -> None:
    # The same server under another name stands for another host.
    html = html.replace("ELSEWHERE", root.replace("127.0.0.1", "localhost"))
    body = (SITE / "expand.html").read_text().replace("</article>", f"{html}</article>")
    page.route("**/expand.html", lambda route: route.fulfill(body=body, content_type="text/html"))
    [found] = faults_of(page, f"{root}expand.html", None)
    assert found.startswith(fault)


def test_dashboard_with_a_failed_request(page: Page, root: str) -> None:
    page.route("**/regressions.json*", lambda route: route.fulfill(status=404))
    [found] = faults_of(page, f"{root}{DASHBOARD}#/regressions", None)
    assert found.startswith("failed request")


@pytest.mark.parametrize("graphs", [".benchmark-plot", "#main-graph"])
def test_dashboard_with_no_graph(page: Page, root: str, graphs: str) -> None:
    def no_points(route: Route) -> None:
        route.fulfill(json=[])

    [view] = [view for view, selector in views(SITE).items() if selector == graphs]
    page.route("**/graphs/**", no_points)
    assert faults_of(page, root + view, graphs, patience=1000) == ["no graph"]
