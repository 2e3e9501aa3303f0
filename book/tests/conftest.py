"""Tests of the site's scripts. They need the built site, so `.ci/site` runs them."""

import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page

sys.path.insert(0, str(Path(__file__).parents[1]))

from build_site import SITE
from check_site import chromium, serve


@pytest.fixture(scope="session")
def root() -> Iterator[str]:
    with serve(SITE) as address:
        yield address


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    with browser.new_page(viewport={"width": 390, "height": 800}) as opened:
        yield opened
