"""Build the book with the asv dashboard inside it, in book/_build/html."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

BOOK = Path(__file__).resolve().parent
SITE = BOOK / "_build/html"
CONFIG = BOOK.parent / "asv/asv.conf.json"


def run(program: str, *arguments: object, allowed: tuple[int, ...] = (0,)) -> None:
    command = [f"{sysconfig.get_path('scripts')}/{program}", *map(str, arguments)]
    print(shlex.join(command), flush=True)
    status = subprocess.run(command, env=os.environ | {"CYKERNELS_DASHBOARD": "1"}).returncode
    if status not in allowed:
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options go to `asv run`, such as --bench softmax."
    )
    parser.add_argument("commits", help="a range as git takes it, such as HEAD~5..HEAD")
    options, for_asv = parser.parse_known_args()

    if not Path("~/.asv-machine.json").expanduser().exists():
        run("asv", "machine", "--yes", "--config", CONFIG)
    # Status 2 means that a commit or a benchmark failed, which the dashboard shows as a gap.
    measure = ["run", "--config", CONFIG, "--skip-existing-successful", *for_asv, options.commits]
    run("asv", *measure, allowed=(0, 2))
    # Sphinx would keep pages that it wrote without the link to the dashboard.
    shutil.rmtree(SITE.parent, ignore_errors=True)
    run("jupyter-book", "build", BOOK, "-W", "--keep-going", "--all")
    run("asv", "publish", "--config", CONFIG, "--html-dir", SITE / "dashboard")
    (SITE / ".nojekyll").touch()  # Or GitHub Pages would drop the folders that start with "_".
    print(f"To look at it: python -m http.server --bind localhost --directory {SITE}")


if __name__ == "__main__":
    main()
