"""The performance page's charts. They are HTML, so that text keeps its size on a narrow screen.

_static/charts.css draws them.
"""

import math
from collections.abc import Iterable
from html import escape
from typing import Any


def _row(name: str, plot: str, result: str, kind: str = "") -> str:
    return (
        f'<div class="case {kind}"><span class="name">{escape(name)}</span>'
        f'<span class="result">{result}</span><span class="plot">{plot}</span></div>'
    )


def _chart(rows: Iterable[str]) -> str:
    return f'<div class="chart">{"".join(rows)}</div>'


def leads(cases: dict[str, dict[str, float]], peers: dict[str, str]) -> str:
    """For each case who wins, and a mark at each peer's time over cykernels'."""
    octaves = [math.log2(ratio) for ratios in cases.values() for ratio in ratios.values()]
    low, high = min(-1, math.floor(min(octaves))), max(1, math.ceil(max(octaves)))

    def at(ratio: float) -> str:
        return f"{(math.log2(ratio) - low) / (high - low):.1%}"

    def row(name: str, ratios: dict[str, float]) -> str:
        best = min(ratios, key=ratios.__getitem__)
        lead = ratios[best]
        plot = f'<i class="behind" style="width:{at(1)}"></i>' + "".join(
            f'<i class="peer {peer}" style="left:{at(ratio)}" '
            f'title="{peers[peer]}: {ratio:.2f}"></i>'
            for peer, ratio in ratios.items()
        )
        if lead < 1:  # Rounding must not turn a loss into 1.00.
            return _row(name, plot, f"<b>loses, {min(lead, 0.99):.2f}</b> to {peers[best]}", "lost")
        return _row(name, plot, f"<b>wins, {lead:.2f}</b> over {peers[best]}")

    legend = "".join(
        f'<span><i class="peer {peer}"></i>{title}</span>'
        for peer, title in peers.items()
        if any(peer in ratios for ratios in cases.values())
    )
    step = math.ceil((high - low) / 6)
    ticks = "".join(
        f'<span class="tick" style="left:{at(2**octave)}">{2**octave:g}</span>'
        for octave in range(low, high + 1)
        if octave % step == 0
    )
    heading = _row("Case", ticks, "cykernels and its lead", "axis")
    heading = f'<div class="heading"><div class="legend">{legend}</div>{heading}</div>'
    return _chart([heading, *(row(name, ratios) for name, ratios in cases.items())])


def memory_shares(speeds: dict[str, dict[str, Any]]) -> str:
    """For each case, cykernels' rate as a bar within the plain loop's."""
    bars = {"loop": "loop_bytes_per_second", "ours": "bytes_per_second"}
    fastest = max(speed[key] for speed in speeds.values() for key in bars.values())

    def row(name: str, speed: dict[str, Any]) -> str:
        limit, rate = (speed[key] for key in bars.values())
        plot = "".join(
            f'<i class="{bar}" style="width:{speed[key] / fastest:.1%}"></i>'
            for bar, key in bars.items()
        )
        share = f"<b>{rate / 1e9:.0f} GB/s</b> {rate / limit:.0%} of a {speed['loop']}"
        return _row(name, plot, share)

    return _chart(row(name, speed) for name, speed in speeds.items())


def times(
    cases: dict[str, dict[str, float]], titles: dict[str, str], winners: dict[str, str]
) -> str:
    """A table of microseconds, with a column for each of `titles`. The first is cykernels."""

    def cell(name: str, library: str) -> str:
        if (time := cases[name].get(library)) is None:
            return "<td></td>"
        text = f"{time * 1e6:.{int(time < 1e-4)}f}"
        text = f"<b>{text}</b>" if library == winners[name] else text
        return f'<td data-label="{titles[library]}">{text}</td>'

    ours = next(iter(titles))
    header = "".join(f"<th>{title.replace('/', '/<wbr>')}</th>" for title in titles.values())
    rows = "".join(
        f'<tr class="{"" if winners[name] == ours else "lost"}"><th>{escape(name)}</th>'
        f"{''.join(cell(name, library) for library in titles)}</tr>"
        for name in cases
    )
    return (
        f'<details class="times" style="--libraries:{len(titles)}">'
        "<summary>Show the table</summary>"
        f"<table><thead><tr><th>Case</th>{header}</tr></thead><tbody>{rows}</tbody></table></details>"
    )
