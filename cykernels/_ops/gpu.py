"""Calls on a GPU, once their arguments are checked: results, `out` and bad ids."""

from typing import Any, NoReturn

import numpy as np

from .._cuda import gather
from .._cuda.arrays import DeviceArray
from .._cuda.softmax import softmax as softmax_kernel
from .._cuda.softmax_plans import Options
from .arguments import Array, DType, Operand, on_gpu, require_same_device
from .ids import report_bad_id, whole_numbers
from .results import require_fit, too_large


def look_up(
    op: str, ids: Operand, table: DeviceArray, padding: int | None, shape: tuple[int, ...], out: Any
) -> Array:
    ids, target = _beside(ids, table), _as_out(op, out, shape, table.dtype, table)
    result = _result_for(op, target, shape, table.dtype, table, table, ids)
    if gather.look_up(table, ids, padding, result, result is target):
        _report_bad_id(op, "ids", ids, table.shape[0], padding)
    return _deliver(result, target)


def index_sample(op: str, x: DeviceArray, index: Operand, axis: int, out: Any) -> Array:
    index, target = _beside(index, x), _as_out(op, out, index.shape, x.dtype, x)
    result = _result_for(op, target, index.shape, x.dtype, x, x, index)
    if gather.index_sample(x, index, axis, result, result is target):
        _report_bad_id(op, "index", index, x.shape[axis], None)
    return _deliver(result, target)


def expand(op: str, x: DeviceArray, shape: tuple[int, ...], out: Any) -> Array:
    target = _as_out(op, out, shape, x.dtype, x)
    result = _result_for(op, target, shape, x.dtype, x, x)
    gather.copy(x, result)
    return _deliver(result, target)


def softmax(
    op: str, x: DeviceArray, mask: Operand | None, options: Options, dtype: DType, out: Any
) -> Array:
    mask, target = None if mask is None else _beside(mask, x), _as_out(op, out, x.shape, dtype, x)
    avoided = None if target and target.has_same_places(x) else x
    result = _result_for(op, target, x.shape, dtype, x, avoided, mask)
    softmax_kernel(x, mask, options, result)
    return _deliver(result, target)


def _beside(value: Operand, lead: DeviceArray) -> DeviceArray:
    """An ndarray here was made from a Python list or number."""
    return value if type(value) is DeviceArray else gather.upload(value, lead)


def _as_out(
    op: str, out: Any, shape: tuple[int, ...], dtype: DType, lead: DeviceArray
) -> DeviceArray | None:
    if out is None:
        return None
    target = require_same_device(op, "out", on_gpu(op, "out", out), lead)
    require_fit(op, target, not target.layout.repeats, shape, dtype)
    return target


def _result_for(
    op: str,
    target: DeviceArray | None,
    shape: tuple[int, ...],
    dtype: DType,
    lead: DeviceArray,
    *inputs: DeviceArray | None,
) -> DeviceArray:
    """A C-ordered array that shares nothing with `inputs`: `target` itself if it is one."""
    if (
        target
        and target.layout.contiguous
        and target.layout.aligned
        and not any(each and target.may_overlap(each) for each in inputs)
    ):
        return target
    try:
        return lead.new(shape, dtype)
    except MemoryError:
        raise too_large(op, shape, dtype) from None


def _deliver(result: DeviceArray, target: DeviceArray | None) -> Array:
    """The library's own array. The public signatures cannot name its type, and say ndarray."""
    if target:
        if result is not target:
            gather.copy(result, target)
        target.library.note_write(target.owner)
    delivered: Array = (target or result).owner
    return delivered


def _report_bad_id(
    op: str, name: str, ids: DeviceArray, bound: int, padding: int | None
) -> NoReturn:
    """The CPU's checks word the error, from a copy of the ids."""
    copy: Array = gather.download(ids)
    if copy.dtype.kind == "V":  # bfloat16, which NumPy may know as no more than two bytes
        copy = (copy.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    if copy.dtype.kind == "f":
        copy = whole_numbers(op, copy, bound, padding)
    report_bad_id(op, name, copy, bound, padding)
