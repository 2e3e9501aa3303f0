"""A Sphinx extension that lets pages link to the dashboard only in a site that holds it."""

import os

from sphinx.application import Sphinx


def setup(app: Sphinx) -> dict[str, bool]:
    if os.environ.get("CYKERNELS_DASHBOARD"):
        app.tags.add("dashboard")
    return {"parallel_read_safe": True}
