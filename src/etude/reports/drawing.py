"""The look that all figures share, and a grid of panels to draw on."""

import io
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#8c6d31")
_STYLE: Any = {
    "text.parse_math": False,  # names are the user's text
    "font.size": 9,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titley": 1.0,
    "lines.linewidth": 1.2,
}
_UNSTAMPED = {"svg": ("Date", "Creator", "Type", "Format"), "pdf": ("CreationDate",)}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


@contextmanager
def grid_of(count: int, columns: int, height: float, **layout: Any) -> Iterator[list[Any]]:
    """Panels `height` inches high, to draw on within. `layout` goes to the GridSpec."""
    rows = math.ceil(count / columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(10, height * rows))
        # Margins are fixed because Matplotlib's automatic layout doubles the time to draw.
        margins = {"top": 1 - 0.3 / (height * rows), "bottom": 0.5 / (height * rows)}
        spacing = {"hspace": 0.85 / max(height - 0.8, 0.1), "wspace": 0.1 * columns}
        sides = {"left": 0.06, "right": 0.98}
        grid = figure.add_gridspec(rows, columns, **sides | margins | spacing | layout)
        panels = [figure.add_subplot(grid[i]) for i in range(count)]
        for panel in panels:
            panel.xaxis.set_major_locator(MaxNLocator(12 // columns))
            panel.yaxis.set_major_locator(MaxNLocator(5))
        yield panels


def rendered(figure: Figure, kind: str, legend: Mapping[str, Any] | None = None) -> bytes:
    """As an svg, pdf or png file. A `legend` of labels and what they mark goes below."""
    options: dict[str, Any] = {"metadata": dict.fromkeys(_UNSTAMPED.get(kind, ())), "dpi": 100}
    with matplotlib.rc_context(_STYLE):
        if legend is not None:
            options |= {"bbox_inches": "tight", "dpi": 300}
        if legend:
            place: dict[str, Any] = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "ncols": 4}
            figure.legend(list(legend.values()), list(legend), frameon=False, **place)
        figure.savefig(out := io.BytesIO(), format=kind, **options)
    return out.getvalue()
