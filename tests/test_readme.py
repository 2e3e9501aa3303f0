"""The README's example runs, and its figures are the recorded ones."""

import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def readme():
    if not (ROOT / "book").exists():
        pytest.skip("needs a clone")
    return (ROOT / "README.md").read_text("utf-8")


def test_the_example_prints_what_its_comment_says(readme, capsys):
    (code,) = re.findall(r"(?s)```python\n(.*?)\n```", readme)
    exec(code, {})
    assert capsys.readouterr().out.strip() == code.rpartition("# ")[2]


@pytest.mark.parametrize("name", ["program_figures.jobs", "figures.by_peer", "figures.headline"])
def test_the_figures_are_the_recorded_ones(readme, monkeypatch, name):
    for package in ("IPython", "matplotlib"):
        pytest.importorskip(package)
    monkeypatch.syspath_prepend(ROOT / "book")
    module, function = name.split(".")
    text = getattr(importlib.import_module(f"_support.{module}"), function)().data.strip()
    assert text in readme, f"README.md should have:\n{text}"
