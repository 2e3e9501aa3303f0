"""The book's Sphinx extension."""

import os
import re

from docutils import nodes
from sphinx.addnodes import pending_xref
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import SphinxError
from sphinx.util.docutils import SphinxDirective

from . import repository, vendor

IN_SITE = "CYKERNELS_DASHBOARD"  # build_site.py sets this variable.


class GitClone(SphinxDirective):
    """The command that clones the repository. If its address is unknown, the reader fills it in."""

    def run(self) -> list[nodes.Node]:
        address = repository.address()
        text = "Get the source:" if address else "Get the source, from the repository's URL:"
        command = f"git clone {address or 'URL'} cykernels && cd cykernels"
        return [nodes.paragraph(text=text), nodes.literal_block(command, command, language="sh")]


def link_calls(app: Sphinx, doctree: nodes.document) -> None:
    """Link each `ck.name(...)` of the migration tables to the API. An unknown name is an error."""
    if app.env.docname != "migrating":
        return
    for code in list(doctree.findall(nodes.literal)):
        if call := re.match(r"ck\.([\w.]+)", code.astext()):
            target = f"cykernels.{call[1]}"
            link = pending_xref("", refdomain="py", reftype="func", reftarget=target)
            link += code.deepcopy()
            code.parent.replace(code, link)


def refuse_taken_name(app: Sphinx, docname: str, source: list[str]) -> None:
    if docname in ("search", "genindex", "py-modindex"):
        raise SphinxError(f"Rename {docname}.md: Sphinx would write a page of its own over it.")


def join_site(app: Sphinx, config: Config) -> None:
    """Link to the dashboard, and load the site's own MathJax."""
    app.tags.add("dashboard")
    config.mathjax_path = vendor.MATHJAX


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("git-clone", GitClone)
    app.connect("source-read", refuse_taken_name)
    app.connect("doctree-read", link_calls)
    if os.environ.get(IN_SITE):
        app.connect("config-inited", join_site)
    return {"parallel_read_safe": True}
