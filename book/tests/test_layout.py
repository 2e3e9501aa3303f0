"""Tables, code and formulas must read rightly, and whole, on a phone and on a laptop."""

import pytest
from check_site import CLIPPED, DASHBOARD, faults_of
from playwright.sync_api import Page, expect

# For each cell with text, its column's heading and what a reader sees as its heading.
HEADINGS = """cells => cells.filter(cell => cell.textContent).map(cell => {
    const heading = cell.closest("table").rows[0].cells[cell.cellIndex];
    const label = getComputedStyle(cell, "::before").content;
    const above = [...heading.parentElement.cells].filter(each => each.offsetWidth
        && each.getBoundingClientRect().x == cell.getBoundingClientRect().x);
    const seen = label == "none" ? above.map(each => each.textContent).join() : JSON.parse(label);
    return [heading.textContent, seen];
})"""
# Spaces may hang past the end of a line, so this measures the words.
TEXT_END = """code => Math.max(...[...code.childNodes].filter(node => node.textContent.trim()).map(
    word => {
        const range = new Range();
        range.selectNode(word);
        return range.getBoundingClientRect().right;
    }))"""


@pytest.mark.parametrize("width", [390, 1280])
@pytest.mark.parametrize("name", ["migrating", "performance", "programs"])
def test_cells_have_their_own_headings(page: Page, root: str, name: str, width: int) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{root}{name}.html")
    page.evaluate("document.querySelectorAll('main details').forEach(each => each.open = true)")
    headings = page.locator("article td").evaluate_all(HEADINGS)
    assert headings
    assert not [(own, seen) for own, seen in headings if own != seen]
    assert not page.evaluate(CLIPPED)


def test_a_table_is_stacked_only_while_it_lacks_room(page: Page, root: str) -> None:
    page.goto(f"{root}migrating.html")
    heading = page.locator("#pytorch thead")
    expect(heading).to_be_hidden()
    page.set_viewport_size({"width": 1280, "height": 800})
    expect(heading).to_be_visible()


def test_commands_end_before_the_copy_button(page: Page, root: str) -> None:
    page.goto(f"{root}contributing.html")
    blocks = page.locator(".highlight-sh").all()
    assert blocks
    for block in blocks:
        button = block.locator(".copybtn").bounding_box()
        assert button
        assert block.locator("pre").evaluate(TEXT_END) <= button["x"]


@pytest.mark.parametrize(
    ("view", "width", "selector"),
    [
        ("attention.html", 390, "div.math mjx-container"),
        ("programs.html", 1280, "section > .highlight-default pre"),
        ("kmeans.html", 1280, ".cell_output pre"),
        (f"{DASHBOARD}#/summarylist", 390, "#summarylist-body"),
    ],
)
def test_needs_no_scrolling(page: Page, root: str, view: str, width: int, selector: str) -> None:
    page.set_viewport_size({"width": width, "height": 800})
    assert not faults_of(page, root + view, None)
    hidden = "boxes => boxes.map(box => box.scrollWidth - box.clientWidth)"
    assert set(page.locator(selector).evaluate_all(hidden)) == {0}
