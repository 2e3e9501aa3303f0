"""The scripts of others that the site carries, so that it loads nothing from another host."""

import shutil
import subprocess
import sys
from pathlib import Path

MATHJAX = "vendor/mathjax/es5/tex-chtml.js"  # From _static.
# By the last part of the address that asv's page gives, the file among the npm packages.
FOR_ASV = {
    "jquery-3.3.1.min.js": "jquery/dist/jquery.min.js",
    "jquery.flot.min.js": "flot/jquery.flot.js",
    "jquery.flot.time.min.js": "flot/jquery.flot.time.js",
    "jquery.flot.selection.min.js": "flot/jquery.flot.selection.js",
    "jquery.flot.categories.min.js": "flot/jquery.flot.categories.js",
    "jquery.flot.orderBars.js": "flot-orderbars/js/jquery.flot.orderBars.js",
    "stupidtable.min.js": "stupid-table-plugin/stupidtable.min.js",
    "md5.min.js": "blueimp-md5/js/md5.min.js",
    "bootstrap.min.js": "bootstrap/dist/js/bootstrap.min.js",
    "bootstrap.min.css": "bootstrap/dist/css/bootstrap.min.css",
}
# MathJax and Bootstrap load more of their files when a page needs them.
_PATTERNS = [*FOR_ASV.values(), "mathjax/es5/**/*.*", "bootstrap/dist/fonts/*", "*/LICENSE*"]


def download(folder: Path) -> None:
    """Install the packages of package.json in `folder`."""
    if not (npm := shutil.which("npm")):
        sys.exit("The site needs npm. The book alone does not: jupyter-book build book")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).parents[1] / "package.json", folder)
    flags = ["--ignore-scripts", "--no-package-lock", "--no-audit", "--no-fund"]
    subprocess.run([npm, "install", *flags], cwd=folder, check=True)


def copy(folder: Path, site: Path) -> None:
    """Copy what the pages use of the packages in `folder`."""
    packages = folder / "node_modules"
    for pattern in _PATTERNS:
        for source in packages.glob(pattern):
            target = site / "_static/vendor" / source.relative_to(packages)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target)
