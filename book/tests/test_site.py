"""What a reader does on the built site."""

import pytest
from build_site import SITE
from check_site import DASHBOARD, DATA_LOADED, faults_of, views
from playwright.sync_api import Page, expect

NOTE = "getComputedStyle(document.querySelector('.regression-div'), '::before').content"
OPS = {
    "embedding": "embedding",
    "bags": "bags",
    "quantized": "quantize",
    "picking": "picking",
    "expand": "expand",
    "softmax": "softmax",
    "cross_entropy": "cross-entropy",
    "linear": "linear",
    "nearest": "search",
    "linear_cross_entropy": "fused-loss",
    "sample": "sample",
    "optim": "optim",
    "gradients": "gradients",
}


@pytest.mark.parametrize("name", ["regressions", "summarylist"])
def test_back_leaves_a_list(page: Page, root: str, name: str) -> None:
    page.goto(root + DASHBOARD)
    page.wait_for_function(DATA_LOADED)
    page.click(f"#nav-li-{name} a")
    page.wait_for_function("location.hash.includes('sort=')")
    page.wait_for_timeout(1000)  # Each table sorts itself on a timer, and writes the address again.
    page.go_back()
    expect(page.locator("#summarygrid-display")).to_be_visible()
    assert page.url == root + DASHBOARD


def test_no_regressions(page: Page, root: str) -> None:
    page.route("**/regressions.json*", lambda route: route.fulfill(json={"regressions": []}))
    page.goto(f"{root}{DASHBOARD}#/regressions")
    page.wait_for_selector(".regression-div")
    assert page.evaluate(NOTE) == '"No regressions were found."'
    page.evaluate("jQuery('.regression-div tbody').first().append('<tr><td>slower</td></tr>')")
    assert page.evaluate(NOTE) == "none"
    expect(page.get_by_text("slower")).to_be_visible()


def test_legend_is_below_the_graph(page: Page, root: str) -> None:
    [view] = [view for view, selector in views(SITE).items() if selector == "#main-graph"]
    assert not faults_of(page, root + view, "#main-graph")
    graph = page.locator("#main-graph").bounding_box()
    legend = page.locator(".legendLabel").first.bounding_box()
    assert graph
    assert legend
    assert legend["y"] >= graph["y"] + graph["height"]


def copied(page: Page, url: str, block: str) -> tuple[str, str]:
    """The text of the first `block` of a page, and what its button copies."""
    page.context.grant_permissions(["clipboard-read"])
    page.goto(url)
    code = page.locator(block).first
    code.locator(".copybtn").click()
    return code.locator("pre").inner_text(), page.evaluate("navigator.clipboard.readText()")


def test_copying_an_example_leaves_out_prompts_and_output(page: Page, root: str) -> None:
    shown, text = copied(page, f"{root}api.html", ".doctest")
    code = [line[4:] for line in shown.splitlines() if line.startswith((">>> ", "... "))]
    assert 0 < len(code) < len(shown.splitlines())
    assert text.splitlines() == code


def test_copying_commands_takes_them_all(page: Page, root: str) -> None:
    shown, text = copied(page, f"{root}quickstart.html", ".highlight-sh")
    assert text.strip() == shown.strip()


@pytest.mark.parametrize("view", ["index.html", DASHBOARD])
def test_favicon(page: Page, root: str, view: str) -> None:
    page.goto(root + view)
    assert page.evaluate("document.querySelector('link[rel~=icon]').href").endswith("favicon.svg")
    assert (SITE / "_static/favicon.svg").exists()


@pytest.mark.parametrize(("chapter", "chart"), OPS.items())
def test_chapter_links_to_its_chart(chapter: str, chart: str) -> None:
    link = f'href="performance.html#speed-{chart}"'
    assert (SITE / f"{chapter}.html").read_text().count(link) == 1


@pytest.mark.parametrize("name", ["ops.gone.time_small", "constructor", "%"])
def test_unknown_benchmark(page: Page, root: str, name: str) -> None:
    message = page.get_by_text(f'There is no benchmark "{name}"')
    assert not faults_of(page, f"{root}{DASHBOARD}#{name}", ".benchmark-plot", patience=10_000)
    expect(message).to_be_visible()
    page.locator(".benchmark-plot").first.click()
    expect(message).to_be_hidden()
    page.evaluate("name => location.hash = name", name)
    expect(message).to_be_visible()
    expect(page.locator("#summarygrid-display")).to_be_visible()
