"""Build the book with the asv dashboard inside it, in book/_build/html."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from _website import dashboard, extension, repository, vendor

BOOK = Path(__file__).resolve().parent
SITE, PACKAGES = BOOK / "_build/html", BOOK.parent / "build/npm"
ASV = BOOK.parent / "asv"
CONFIG, RESULTS = ASV / "site.conf.json", ASV / ".asv/site"


def run(program: str, *arguments: object, allowed: tuple[int, ...] = (0,)) -> None:
    command = [f"{sysconfig.get_path('scripts')}/{program}", *map(str, arguments)]
    print(shlex.join(command), flush=True)
    status = subprocess.run(command, env=os.environ | {extension.IN_SITE: "1"}).returncode
    if status not in allowed:
        sys.exit(status)


def configure_asv() -> dict[str, Any]:
    """Write asv's configuration for the site, which has results of its own and links to commits."""
    address = repository.address()
    config: dict[str, Any] = json.loads((ASV / "asv.conf.json").read_text())
    config["results_dir"] = str(RESULTS)
    config["show_commit_url"] = f"{address}/commit/" if address else dashboard.NO_COMMIT_URL
    CONFIG.write_text(json.dumps(config))
    return config


def measure(commits: str, for_asv: list[str]) -> None:
    if not Path("~/.asv-machine.json").expanduser().exists():
        run("asv", "machine", "--yes", "--config", CONFIG)
    # A machine's speed drifts, so times from an earlier run would show as changes.
    shutil.rmtree(RESULTS, ignore_errors=True)
    if commits == "INSTALLED":
        which = ["--environment", "existing", "--set-commit-hash", "HEAD"]
    else:
        which = ["--interleave-rounds", commits]
    # Status 2 means that a commit or a benchmark failed, which the dashboard shows as a gap.
    run("asv", "run", "--config", CONFIG, *which, *for_asv, allowed=(0, 2))
    dashboard.forget_unmeasured(RESULTS)


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `asv run`, such as --bench softmax."
    )
    parser.add_argument(
        "commits",
        help="a range as git takes it, such as HEAD~5..HEAD; or INSTALLED, to measure the "
        "installed package as HEAD and compile nothing",
    )
    parser.add_argument(
        "--reuse-outputs",
        action="store_true",
        help="keep the book's last build, and run only the pages that have changed since",
    )
    return parser.parse_known_args()


def main() -> None:
    options, for_asv = parse_options()
    vendor.download(PACKAGES)  # First, since measuring can take an hour.

    threshold = configure_asv()["regressions_thresholds"][".*"]
    measure(options.commits, for_asv)
    if not (times := dashboard.statistics_of_times(RESULTS)):
        sys.exit("Nothing was timed, so there is no dashboard. --show-stderr shows any errors.")
    level, words = dashboard.notice(times, threshold, "--no-interleave-rounds" not in for_asv)

    shutil.rmtree(SITE if options.reuse_outputs else SITE.parent, ignore_errors=True)
    run("jupyter-book", "build", BOOK, "-W", "--keep-going")
    run("asv", "publish", "--config", CONFIG, "--html-dir", SITE / "dashboard")
    dashboard.finish(SITE / "dashboard", level, words)
    vendor.copy(PACKAGES, SITE)
    (SITE / ".nojekyll").touch()  # Or GitHub Pages would drop the folders that start with "_".
    print(f"{words}\nTo look at it: python -m http.server --bind localhost --directory {SITE}")


if __name__ == "__main__":
    main()
