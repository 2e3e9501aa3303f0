name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - &micromamba
        name: Install micromamba
        run: |
          conda create --yes --prefix "$RUNNER_TEMP/mamba" --override-channels -c conda-forge micromamba
          sudo ln -s "$RUNNER_TEMP/mamba/bin/micromamba" /usr/local/bin
      - run: bash .ci/run
        env:
          # The default build of PyTorch brings gigabytes of CUDA. pip prefers X+cpu to X, and as a
          # page of links, not an index, this offers it no other package.
          PIP_FIND_LINKS: https://download.pytorch.org/whl/cpu/torch/
      - run: .ci/sanitizers # On every case.
      - run: .venv/bin/pip install playwright && .ci/site
      - run: .ci/wheel
      - run: .ci/macos
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  variants:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Clang
            python: "3.13"
            cc: clang
          - name: free threading
            python: "3.14t"
          - name: oldest requirements, no OpenMP
            python: "3.12"
            openmp: "0"
            pins: numpy==2.2.5 cython==3.2.0 setuptools==77.0.1
    env:
      CC: ${{ matrix.cc || 'gcc' }}
      CYKERNELS_OPENMP: ${{ matrix.openmp }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.cc == 'clang'
        run: sudo apt-get update && sudo apt-get install --yes libomp-dev
      - run: .ci/variant ${{ matrix.pins }}

  wheels:
    # pyproject.toml says which wheels, and runs the suite on each. On macOS it also imports
    # PyTorch before and after cykernels.
    if: startsWith(github.ref, 'refs/tags/') || github.event_name == 'workflow_dispatch'
    needs: checks
    runs-on: ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'macOS'
        run: brew install micromamba
      - run: pipx run 'cibuildwheel>=3.2' --output-dir wheelhouse
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  windows-wheels:
    # Windows' own compiler cannot build them.
    if: startsWith(github.ref, 'refs/tags/') || github.event_name == 'workflow_dispatch'
    needs: checks
    runs-on: ubuntu-24.04
    strategy: &windows-pythons
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13", "3.14"]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - *micromamba
      - run: sudo apt-get update && sudo apt-get install --yes clang lld gcc-mingw-w64-x86-64-win32
      - run: .ci/windows --build-only
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-windows-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error

  windows-tests:
    needs: windows-wheels
    runs-on: windows-2025
    strategy: *windows-pythons
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v7
        with:
          name: wheels-windows-${{ matrix.python }}
      - run: pip install "$(echo ./*.whl)[test]"
      - run: python -P -m cykernels && pytest

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: [variants, wheels, windows-tests]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: "{sdist,wheels-*}"
          merge-multiple: true
      # A release made in the browser exists before its tag is pushed.
      - run: gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --generate-notes
      - run: gh release upload "$GITHUB_REF_NAME" --clobber ./*.whl ./*.tar.gz

  site:
    if: github.ref == 'refs/heads/main'
    needs: checks
    runs-on: ubuntu-24.04
    concurrency: pages
    permissions:
      contents: read
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: pip install -e ".[book,bench]"
      # Runners differ, so every commit on the dashboard is measured again on this one.
      - run: python book/build_site.py HEAD~5..HEAD
      - uses: actions/upload-pages-artifact@v5
        with:
          path: book/_build/html
      - id: deploy
        uses: actions/deploy-pages@v5
