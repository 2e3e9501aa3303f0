"""The four ways to write bags of ids, brought to one."""

from typing import Any, NamedTuple, NoReturn

import numpy as np

from .arguments import INT64, Array, as_array, as_choice, as_flag, computed_dtype, require_shape
from .id_arrays import as_int64, first_bad_id, first_bad_offset, flatten_bags
from .ids import as_ids, bad_id_error, check_ids, report_bad_id
from .lod import LoDTensor
from .pooling import MODES


class Bags(NamedTuple):
    ids: Array
    starts: Array | None  # Of each bag, then the number of ids. None if a bag is a row of `ids`.
    weights: Array | None = None
    listed: bool = False  # Whether the caller passed a list of bags.

    @property
    def number(self) -> int:
        return len(self.ids) if self.starts is None else len(self.starts) - 1

    def check_ids(self, op: str, bound: int) -> None:
        if not self.listed or self.starts is None:
            check_ids(op, "ids", self.ids, bound)
        elif (position := first_bad_id(self.ids, bound, None)) >= 0:
            bag = self.starts.searchsorted(position, "right") - 1
            place = f"ids[{bag}, {position - self.starts[bag]}]"
            raise bad_id_error(op, place, self.ids[position], bound)

    def report_bad_id(self, op: str, bound: int) -> NoReturn:
        self.check_ids(op, bound)
        report_bad_id(op, "ids", self.ids, bound)


def as_bags(
    op: str, ids: Any, offsets: Any, include_last_offset: bool, mode: str, weights: Any
) -> Bags:
    as_choice(op, "mode", mode, MODES)
    include_last_offset = as_flag(op, "include_last_offset", include_last_offset)
    listed = isinstance(ids, list | tuple) and (_has_length(ids[0]) if ids else offsets is None)
    if offsets is not None and (listed or isinstance(ids, LoDTensor)):
        raise ValueError(f"{op}: ids are grouped into bags already, so offsets must be None")
    if listed:
        flat_ids, starts = flatten_bags(ids, lambda bag: _one_bag(op, bag))
        bags = Bags(flat_ids, starts, listed=True)
    elif isinstance(ids, LoDTensor):
        bags = _sequences(op, ids)
    else:
        array = as_ids(op, "ids", ids)
        if array.ndim != (2 if offsets is None else 1):
            raise ValueError(
                f"{op}: ids has shape {array.shape}; it must be 1-D with offsets, or 2-D without"
            )
        if offsets is None:
            bags = Bags(array, None)
        else:
            bags = Bags(array, _starts(op, offsets, len(array), include_last_offset))
    if weights is None:
        return bags
    if mode == "max":
        raise ValueError(f"{op}: mode is 'max', so per_sample_weights must be None")
    return bags._replace(weights=_weights(op, weights, bags))


def _has_length(value: Any) -> bool:
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _one_bag(op: str, bag: Any) -> Array:
    ids = as_ids(op, "a bag of ids", bag)
    if ids.ndim != 1:
        raise ValueError(f"{op}: a bag of ids has shape {ids.shape}; it must be 1-D")
    return as_int64(ids)


def _sequences(op: str, tensor: LoDTensor) -> Bags:
    ids, lod = as_ids(op, "ids", tensor.data), tensor.lod
    if not lod or ids.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{op}: ids is a LoDTensor of shape {ids.shape} with {len(lod)} levels; it must have "
            "shape (N,) or (N, 1), and a level"
        )
    return Bags(ids, _starts(op, lod[-1], len(ids), True))


def _starts(op: str, value: Any, total: int, include_last_offset: bool) -> Array:
    offsets = as_ids(op, "offsets", value, too_large=ValueError)
    if offsets.ndim != 1:
        raise ValueError(f"{op}: offsets has shape {offsets.shape}; it must be 1-D")
    if not offsets.size and (total or include_last_offset):
        raise ValueError(f"{op}: offsets is empty; it must start at 0")
    # A copy, so that no other thread can change what has been checked.
    starts = np.empty(len(offsets) + (not include_last_offset), INT64)
    starts[-1] = total
    starts[: len(offsets)] = as_int64(offsets)
    if starts[0] != 0:
        raise ValueError(f"{op}: offsets[0] is {offsets[0]}; it must be 0")
    if (position := first_bad_offset(starts, total)) >= 0:
        raise ValueError(
            f"{op}: offsets[{position}] is {offsets[position]}; it must lie between the offset "
            f"before it, {starts[position - 1]}, and the number of ids, {total}"
        )
    if starts[-1] != total:
        raise ValueError(
            f"{op}: the last of the offsets is {starts[-1]}; with include_last_offset it must be "
            f"the number of ids, {total}"
        )
    return starts


def _weights(op: str, value: Any, bags: Bags) -> Array:
    name = "per_sample_weights"
    if isinstance(value, LoDTensor):
        value = value.data
    elif bags.listed and bags.starts is not None:
        sizes = np.diff(bags.starts).tolist()
        if not isinstance(value, list | tuple):
            value = as_array(op, name, value)
        if not _has_length(value) or sizes != [len(b) if _has_length(b) else -1 for b in value]:
            raise ValueError(f"{op}: {name} must list the same bags as ids, with a weight an id")
        value = [weight for bag in value for weight in bag]
    weights = as_array(op, name, value)
    computed_dtype(op, name, weights.dtype)
    if bags.starts is None or weights.shape != (len(bags.ids),):
        require_shape(op, name, weights.shape, bags.ids.shape)
    return weights
