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
      - run: bash .ci/run
      - run: .ci/wheel
      - uses: actions/upload-artifact@v4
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
            pins: numpy==2.0.0 cython==3.1.0 setuptools==77.0.1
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
    # pyproject.toml says which wheels, and runs the suite on each.
    if: startsWith(github.ref, 'refs/tags/') || github.event_name == 'workflow_dispatch'
    needs: checks
    runs-on: ${{ matrix.runner }}
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: sdist
      - run: pipx run 'cibuildwheel>=3.2' --output-dir wheelhouse cykernels-*.tar.gz
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
          if-no-files-found: error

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
      - uses: actions/upload-pages-artifact@v4
        with:
          path: book/_build/html
      - id: deploy
        uses: actions/deploy-pages@v4
