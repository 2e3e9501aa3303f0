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
# A phone shrinks a picture to its own width. These keep the text there at about 11 px.
_MAX_WIDTH, _FONT_SIZE = 12, 12
Point = tuple[float, float]


@contextmanager
def canvas(width: float, height: float) -> Iterator[Axes]:
    """Axes measured in cells, with y running down, shown on leaving."""
    if width > _MAX_WIDTH:
        raise ValueError(f"A picture over {_MAX_WIDTH} cells wide is too small to read on a phone")
    figure = plt.figure(figsize=(width * _INCHES_PER_CELL, height * _INCHES_PER_CELL))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.axis("off")
    yield axes
    plt.show()


@dataclass
class Grid:
    left: float
    top: float
    width: float
    height: float

    def west(self, row: float) -> Point:
        return self.left, self.top + row + 0.5

    def east(self, row: float) -> Point:
        return self.left + self.width, self.top + row + 0.5


def grid(
    axes: Axes, corner: Point, title: str, values: ArrayLike, tints: ArrayLike = -1, cell: float = 1
) -> Grid:
    """Draw 2-D `values`, each `cell` wide.

    `tints` broadcasts to them, and holds a colour's number or -1.
    """
    values, (left, top) = np.asarray(values), corner
    tints = np.broadcast_to(tints, values.shape)
    for (row, column), value in np.ndenumerate(values):
        color = PLAIN if tints[row, column] < 0 else TINTS[tints[row, column]]
        x, y = left + column * cell, top + row
        axes.add_patch(Rectangle((x, y), cell, 1, fc=color, ec="white", lw=1.5))
        text = value if isinstance(value, str) else f"{round(float(value), 2):g}"
        label(axes, (x + cell / 2, y + 0.5), text.replace("-inf", "-∞"))
    height, width = len(values), values.shape[1] * cell
    label(axes, (left + width / 2, top - 0.15), title, va="bottom")
    return Grid(left, top, width, height)


def label(axes: Axes, place: Point, text: str, ha: str = "center", va: str = "center") -> None:
    axes.text(*place, text, ha=ha, va=va, size=_FONT_SIZE, color=INK)


def arrow(axes: Axes, start: Point, end: Point, text: str = "") -> None:
    style = {"arrowstyle": "-|>", "color": INK, "lw": 0.8, "shrinkA": 3, "shrinkB": 3}
    axes.annotate("", end, start, arrowprops=style)
    label(axes, ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2 - 0.15), text, va="bottom")


def arrow_down(axes: Axes, upper: Grid, lower: Grid, text: str, title: str) -> None:
    """An arrow between two grids. It takes the place of the lower's `title`, which goes beside."""
    x, start = upper.left + upper.width / 2, upper.top + upper.height
    arrow(axes, (x, start), (x, lower.top))
    label(axes, (x - 0.25, (start + lower.top) / 2), text, ha="right")
    label(axes, (lower.left - 0.25, lower.top + lower.height / 2), title, ha="right")
