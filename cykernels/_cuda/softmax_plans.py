"""Which softmax kernels a call runs, and how they are launched.

The order of summation follows from the shape, the strides and the dtypes. For a contiguous last
axis it follows from the row's length and the dtypes alone. Addresses only change the accesses.
"""

import math
from typing import NamedTuple

from . import thresholds
from .arrays import WIDEST_ACCESS, Layout
from .kernels import Chip, Launch, type_name
from .walks import (
    EXTRA,
    INPUT,
    OUTPUT,
    Dimension,
    access,
    broadcast_strides,
    ceil_div,
    ceil_power_of_two,
    divisor,
    length,
    merged,
    walk_words,
)


class Options(NamedTuple):
    axes: int  # A bit for each.
    log: bool
    clip: float
    scale: float
    causal: bool
    wide: bool  # Whether to compute in float64.


class Plan(NamedTuple):
    launches: list[Launch]
    scratch_bytes: int = 0


class _Tile(NamedTuple):
    """The constants of softmax_registers.cu."""

    along: bool
    vector: int
    items: int
    team: int
    teams: int

    @property
    def row_length(self) -> int:
        return self.team * self.items * (self.vector if self.along else 1)

    @property
    def rows(self) -> int:
        return self.teams * (1 if self.along else self.vector)


def plan_softmax(chip: Chip, x: Layout, mask: Layout | None, out: Layout, options: Options) -> Plan:
    call = _Call(x, mask, out, options)
    widest = max(x.dtype.itemsize, out.dtype.itemsize, 8 * options.wide)
    if call.along[-1].output != out.dtype.itemsize and not options.causal:
        return call.in_registers(_tile_across(call, widest))
    tile = _tile_along(call, widest)
    if tile.row_length < call.length and (launch := call.in_shared_memory(chip)):
        return Plan([launch])
    return call.in_registers(tile)


def _tile_along(call: "_Call", widest: int) -> _Tile:
    vector = WIDEST_ACCESS // widest
    if call.along[-1].size % vector:
        vector = 1
    longest = thresholds.REGISTER_LENGTH if vector > 1 else thresholds.ODD_REGISTER_LENGTH
    values = thresholds.ALONG_VALUES
    if call.options.wide:
        longest, values = longest // 2, values // 2
    vectors = min(call.length, longest) // vector
    items = thresholds.ALONG_ITEMS if vector > 1 else 4
    # Within a warp the reductions need no barrier, so a team stays one warp while it can.
    team = min(ceil_power_of_two(ceil_div(vectors, items)), 32)
    while team * (values // vector if vector > 1 else values // 2) < vectors:
        team *= 2
    items = max(items, ceil_div(vectors, team))
    items += items % 2 * (items > 4)  # Fewer kernels to compile.
    return _Tile(True, vector, items, team, max(thresholds.ALONG_THREADS // team, 1))


def _tile_across(call: "_Call", widest: int) -> _Tile:
    threads, vector = thresholds.ACROSS_THREADS, WIDEST_ACCESS // widest
    vector = min(vector, thresholds.ACROSS_VECTOR)
    if call.across[-1].size % vector:
        vector = 1
    usual_items = thresholds.ACROSS_VALUES // (2 if call.options.wide else 1) // vector
    # Enough teams side by side for a warp to read long runs of bytes.
    fewest_teams = min(8 if vector > 1 else 32, ceil_power_of_two(call.rows // vector))
    team = min(ceil_power_of_two(ceil_div(call.length, usual_items)), threads // fewest_teams)
    items = ceil_div(call.length, 3 * team) * 3  # Fewer kernels to compile.
    if items > 2 * usual_items:
        items = usual_items
    return _Tile(False, vector, items, team, threads // team)


class _Call:
    """A call as rows: `across` finds a row, and `along` a place in it."""

    def __init__(self, x: Layout, mask: Layout | None, out: Layout, options: Options) -> None:
        self.x, self.mask, self.out, self.options = x, mask, out, options
        steps = x.strides, broadcast_strides(mask, len(x.shape)), out.strides
        dimensions = list(enumerate(map(Dimension, x.shape, *steps)))
        self.along = merged(each for axis, each in dimensions if options.axes >> axis & 1)
        self.across = merged(each for axis, each in dimensions if not options.axes >> axis & 1)
        self.length, self.rows = length(self.along), length(self.across)
        self.arithmetic: dict[str, int | str] = {
            "Real": "double" if options.wide else "float",
            "LOG": options.log,
        }

    def in_registers(self, tile: _Tile) -> Plan:
        pieces = ceil_div(self.length, tile.row_length)
        walk = self.across + self.along if tile.along else self.along + self.across

        def access_to(array: int, layout: Layout) -> str:
            return access(walk, array, layout.alignment, layout.dtype.itemsize, tile.vector)

        def stage(name: str) -> Launch:
            constants: dict[str, int | str] = {
                **{field.upper(): value for field, value in tile._asdict().items()},
                "STAGE": name,
                "X_ACCESS": access_to(INPUT, self.x),
                "MASK_ACCESS": access_to(EXTRA, self.mask) if self.mask else "REPEATED",
                "OUT_ACCESS": access_to(OUTPUT, self.out),
            }
            blocks, threads = ceil_div(self.rows, tile.rows) * pieces, tile.team * tile.teams
            return self._launch("softmax_registers", constants, blocks, threads, pieces)

        if pieces == 1:
            return Plan([stage("WHOLE")])
        summary_bytes = 16 if self.options.wide else 8
        launches = [stage("SUMMARIZE"), self._merge(pieces), stage("NORMALIZE")]
        return Plan(launches, self.rows * (1 + pieces) * summary_bytes)

    def in_shared_memory(self, chip: Chip) -> Launch | None:
        itemsize = self.x.dtype.itemsize
        if chip.capability < 80 or len(self.along) > 1 or self.along[0].input != itemsize:
            return None
        cluster = min(
            ceil_div(self.length * itemsize, thresholds.SHARED_PIECE_BYTES),
            thresholds.LARGEST_CLUSTER if chip.capability >= 90 else 1,
        )
        room = ceil_div(self.length, 64 * cluster) * 64 * itemsize + WIDEST_ACCESS
        if room > chip.shared_bytes - 1024:  # The reductions need a little too.
            return None
        threads = thresholds.SHARED_THREADS
        if self.length > cluster * threads * thresholds.SHARED_VALUES:
            threads *= 2
        constants: dict[str, int | str] = {"THREADS": threads, "CLUSTER": cluster}
        launch = self._launch("softmax_shared", constants, self.rows * cluster, threads, cluster)
        return launch._replace(shared_bytes=room)

    def _merge(self, pieces: int) -> Launch:
        threads = thresholds.MERGE_THREADS
        team = 1 if pieces <= 8 else 32 if pieces <= threads else threads
        constants = {**self.arithmetic, "TEAM": team, "TEAMS": threads // team}
        blocks = ceil_div(self.rows * team, threads)
        return Launch("merge_summaries", constants, blocks, threads, [self.rows, pieces])

    def _launch(
        self, kernel: str, constants: dict[str, int | str], blocks: int, threads: int, pieces: int
    ) -> Launch:
        options = self.options
        constants = {
            **constants,
            **self.arithmetic,
            "In": type_name(self.x.dtype),
            "Mask": type_name(self.mask.dtype) if self.mask else "boolean",
            "Out": type_name(self.out.dtype),
            "CLIPPED": options.clip < math.inf,
            "SCALED": options.scale != 1,
            "MASKED": self.mask is not None,
            "CAUSAL": options.causal,
            "ALONG_RANK": len(self.along),
            "ACROSS_RANK": len(self.across),
        }
        queries = self.x.shape[-2] if len(self.x.shape) > 1 else 1
        words = [self.rows, self.length, pieces, options.clip, options.scale, *divisor(queries)]
        words += walk_words(self.along) + walk_words(self.across)
        return Launch(kernel, constants, blocks, threads, words)
