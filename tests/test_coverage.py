"""Every public op has a benchmark, and a row in the comparison with the peers."""

import ast
import json
import runpy
from pathlib import Path

import pytest
from cases import OPS

import cykernels

ROOT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not (ROOT / "asv").exists(), reason="needs a clone")


def public_classes(path):
    """Read, and not imported, since that module needs scikit-learn."""
    found = [each for each in ast.parse(path.read_text()).body if isinstance(each, ast.ClassDef)]
    return [each.name for each in found if not each.name.startswith("_")]


TRANSFORMERS = public_classes(Path(cykernels.__file__).with_name("sklearn.py"))
every_op = pytest.mark.parametrize(
    "op", [*OPS, "SearchIndex", *cykernels.optim.__all__, *TRANSFORMERS]
)


@pytest.fixture(scope="module")
def cases():
    return runpy.run_path(str(ROOT / "asv/benchmarks/cases.py"))


@pytest.fixture(scope="module")
def measured():
    return json.loads((ROOT / "asv/comparison.json").read_text())["cases"]


@every_op
def test_an_op_has_an_asv_benchmark(cases, op):
    assert op in {case.op for case in cases["CASES"]}
    assert op in public_classes(ROOT / "asv/benchmarks/ops.py")


@every_op
def test_an_op_has_been_timed_beside_a_peer_and_has_a_chart(cases, measured, op):
    names = [case.name for case in cases["COMPARED"] if case.op == op and case.name in measured]
    libraries = {library for name in names for library in measured[name]["seconds"]}
    assert libraries > {"cykernels", "cykernels-unpooled"}
    assert f'"{op}"' in (ROOT / "book/performance.md").read_text()
