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
