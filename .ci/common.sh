# shellcheck shell=bash
# Sourced by every stage: starts in the checkout, with its .venv first on the path and $scratch.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PWD/.venv/bin:$PATH
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Prints pytest's default choice of markers, less those given: a second -m would replace the first.
markers_without() {
    sed -n "s/^addopts = .* -m '\(.*\)'.*/\1/p" pyproject.toml | tr '\n' ' '
    printf 'and not %s ' "$@"
}

# Prints what the given extras require. Asking pip for them by name would compile the package.
requirements() {
    python3 - "$@" <<'PYTHON'
import sys, tomllib
with open("pyproject.toml", "rb") as file:
    extras = tomllib.load(file)["project"]["optional-dependencies"]
print(*(line for name in sys.argv[1:] for line in extras[name]), sep="\n")
PYTHON
}

# Copies the working tree to $scratch/source, so that a build meets no other build's files.
copy_source() {
    mkdir "$scratch/source"
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --files-from - --ignore-failed-read | tar --extract -C "$scratch/source"
}

# Builds that copy and installs it, with the tests' tools, in a new environment of $PYTHON, which
# then leads the path. The arguments are more requirements, which hold for the build too.
install_afresh() {
    copy_source
    "${PYTHON:-python3}" -m venv "$scratch/venv"
    PATH=$scratch/venv/bin:$PATH
    pip install --quiet --no-compile --upgrade setuptools cython numpy "$@"
    pip install --quiet --no-compile --no-build-isolation "$scratch/source[test]" "$@"
}

# Installs packages for a conda platform into a folder. The arguments are those three.
from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        echo "$0 needs micromamba on the path, to install packages from conda-forge" >&2
        exit 1
    fi
    CONDA_OVERRIDE_OSX=11.0 micromamba create --quiet --yes --override-channels \
        --channel conda-forge --platform "$1" --prefix "$2" "${@:3}"
}
