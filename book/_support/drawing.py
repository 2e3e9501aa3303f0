"""Small arrays drawn as grids of cells, with arrows between them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

INK, PLAIN = "#333333", "#f1f1f1"
TINTS = ["#a8d0ee", "#fbc98e", "#a9dfbf", "#dcc1e8"]
_INCHES_PER_CELL = 0.42
Point = tuple[float, float]


@contextmanager
def canvas(width: float, height: float) -> Iterator[Axes]:
    """Axes measured in cells, with y running down, shown on leaving."""
    figure = plt.figure(figsize=(width * _INCHES_PER_CELL, height * _INCHES_PER_CELL))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.axis("off")
    yield axes
    plt.show()


@dataclass
class Grid:
    left: float
    top: float
    columns: int

    def west(self, row: float) -> Point:
        return self.left, self.top + row + 0.5

    def east(self, row: float) -> Point:
        return self.left + self.columns, self.top + row + 0.5


def grid(axes: Axes, corner: Point, title: str, values: ArrayLike, tints: ArrayLike = -1) -> Grid:
    """Draw 2-D `values`. `tints` broadcasts to them, and holds a colour's number or -1."""
    values, (left, top) = np.asarray(values), corner
    tints = np.broadcast_to(tints, values.shape)
    for (row, column), value in np.ndenumerate(values):
        color = PLAIN if tints[row, column] < 0 else TINTS[tints[row, column]]
        axes.add_patch(Rectangle((left + column, top + row), 1, 1, fc=color, ec="white", lw=1.5))
        text = value if isinstance(value, str) else f"{round(float(value), 2):g}"
        label(axes, (left + column + 0.5, top + row + 0.5), text.replace("-inf", "-∞"), 9)
    label(axes, (left + values.shape[1] / 2, top - 0.45), title)
    return Grid(left, top, values.shape[1])


def label(axes: Axes, center: Point, text: str, size: int = 10) -> None:
    axes.text(*center, text, ha="center", va="center", size=size, color=INK)


def arrow(axes: Axes, start: Point, end: Point, text: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": INK, "lw": 0.8, "shrinkA": 3, "shrinkB": 3}
    axes.annotate("", end, start, arrowprops=style)
    label(axes, ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2 - 0.4), text, 9)
