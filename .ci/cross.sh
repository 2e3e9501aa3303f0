# shellcheck shell=bash
# Sourced by the stages that build for another operating system. This machine's Python runs
# setup.py on a copy of the source, with the headers of the other's Python of the same version.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# shellcheck disable=SC2034
version=$(python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
python3 -m venv "$scratch/tools"
PATH=$scratch/tools/bin:$PATH
pip install --quiet --no-compile --upgrade setuptools cython numpy

copy_source
# Cython's output suits every platform, so what a build in the checkout has left is reused, where it
# is up to date. Cython goes by file times, by which the files just installed would outdate it all.
if [[ -d build/cython ]]; then
    cp --archive --parents build/cython "$scratch/source"
    find "$scratch/tools" -name '*.pxd' -exec touch --date 2000-01-01 {} +
fi

# Installs packages for a wheel platform into a folder. The arguments are those three.
from_pypi() {
    pip install --quiet --no-compile --only-binary :all: --platform "$1" --target "$2" "${@:3}"
}

# Builds a wheel into $scratch/built, for a platform and with a suffix for the modules. CC, CFLAGS,
# LDSHARED and LDFLAGS say how.
cross_build() {
    _PYTHON_HOST_PLATFORM=$1 SETUPTOOLS_EXT_SUFFIX=$2 pip wheel --quiet --no-deps \
        --no-build-isolation --wheel-dir "$scratch/built" "$scratch/source"
}
