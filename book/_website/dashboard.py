"""Fits the pages that `asv publish` writes into the site."""

import json
import re
import shutil
from pathlib import Path
from statistics import median
from typing import Any

from asv.results import iter_results

from .vendor import FOR_ASV

# asv always links to commits. With no repository it is given this, and those links are removed.
NO_COMMIT_URL = "#no-commit/"
MIN_SAMPLES = 20  # What `Rounds` in asv/benchmarks/timing.py gives.


def forget_unmeasured(results_dir: Path) -> None:
    """Or each benchmark that `--bench` left out would be a blank graph and a failed request."""
    index = results_dir / "benchmarks.json"
    kept = {name for each in iter_results(str(results_dir)) for name in each.get_all_result_keys()}
    entries = json.loads(index.read_text())
    index.write_text(json.dumps({name: entries[name] for name in ["version", *sorted(kept)]}))


def statistics_of_times(results_dir: Path) -> list[dict[str, Any]]:
    """asv's statistics of each time that was measured, with its `median`."""
    found, benchmarks = [], json.loads((results_dir / "benchmarks.json").read_text())
    for results in iter_results(str(results_dir)):
        for name in results.get_all_result_keys():
            params = benchmarks[name]["params"]
            medians = results.get_result_value(name, params)
            statistics = results.get_result_stats(name, params)
            found += [s | {"median": m} for m, s in zip(medians, statistics, strict=True) if s]
    return found


def notice(times: list[dict[str, Any]], threshold: float, interleaved: bool) -> tuple[str, str]:
    """How far the times can be trusted: a class of Bootstrap's alerts, and the words."""
    samples = min(time["repeat"] for time in times)
    distrust = "Do not trust these times, or their changes:"
    if samples < MIN_SAMPLES:
        return "danger", f"{distrust} some have only {samples} of {MIN_SAMPLES} samples."
    if not interleaved:
        return "danger", f"{distrust} the commits were not measured in turns."
    noise = median((time["ci_99_b"] - time["ci_99_a"]) / time["median"] for time in times)
    words = (
        f"A change is listed if it exceeds {threshold:.0%} and the two commits' 99% confidence "
        f"intervals do not overlap. The typical interval here spans {noise:.0%} of its time."
    )
    if noise > threshold:
        return "warning", f"{words} That is noisy: smaller moves in the graphs mean nothing."
    return "info", words


def _own_copy(attributes: re.Match[str]) -> str:
    name = attributes["name"]
    if name not in FOR_ASV:
        raise LookupError(f"asv now loads {name}: add it to package.json and vendor.py")
    return f'{attributes["key"]}="../_static/vendor/{FOR_ASV[name]}"'


def _keep_out_of_history(script: Path) -> None:
    """Make a list's page replace its entry in the browser's history, and not add one.

    Such a page writes its sort order into the address as it opens. With an entry for that, Back
    would open the page again, which would add the entry again.
    """
    assignment = r"window\.location\.hash = (.*);"
    text, count = re.subn(assignment, r"window.location.replace(\1);", script.read_text())
    if not count:
        raise LookupError(f"asv's {script.name} has changed: check that Back leaves its page")
    script.write_text(text)


def finish(folder: Path, level: str, words: str) -> None:
    """Give the dashboard in `folder` its own scripts, a layout for phones and a notice."""
    for name in "dashboard.css", "dashboard.js":
        shutil.copy(Path(__file__).with_name(name), folder)
    for name in "regressions.js", "summarylist.js":
        _keep_out_of_history(folder / name)
    index, feed = folder / "index.html", folder / "regressions.xml"

    elsewhere = r'(?P<key>src|href)="https://[^"]*/(?P<name>[^"/]+)" integrity="[^"]*"'
    page = re.sub(elsewhere, _own_copy, index.read_text())
    head = (
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<link rel="stylesheet" href="dashboard.css">\n<script src="dashboard.js"></script>\n'
    )
    page = page.replace('href="swallow.ico"', 'href="../_static/favicon.svg"')
    page = page.replace("</head>", f"{head}</head>")
    page = page.replace("</nav>", f'</nav>\n<p id="notice" class="alert alert-{level}">{words}</p>')
    index.write_text(page)

    link = f'&lt;a href="{NO_COMMIT_URL}\\w+"&gt;(.*?)&lt;/a&gt;'
    feed.write_text(re.sub(link, r"\1", feed.read_text()))
