"""Each figure of a page as a file of its own, with its numbers beside it, for a paper."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from etude.core.destinations import View
from etude.core.errors import UsageError
from etude.core.settings import checked

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Kind: TypeAlias = Literal["pdf", "svg"]
_MOST_IN_A_LEGEND = 24
_drawn: ContextVar[list[tuple[str, "Figure"]] | None] = ContextVar("drawn", default=None)


def checked_kind(kind: str | None, page: object = True) -> Kind | None:
    """`page` is falsy if none is to be written."""
    if kind is not None and not page:
        raise UsageError(
            "figures are those of the page, and none is written. Give --out, or --report."
        )
    return checked("figures", kind, Kind | None, 0, 0)


@contextmanager
def saved_beside(page: Path, kind: Kind | None) -> Iterator[None]:
    """Write the figures of the page that is made within, into the folder PAGE-figures."""
    token = _drawn.set(drawn := list[tuple[str, Any]]())
    try:
        yield
    finally:
        _drawn.reset(token)
    for number, (description, figure) in enumerate(drawn if kind else (), 1):
        name = f"{number:02d}-{re.sub(r'[^a-z0-9]+', '-', description.lower())}"
        path = page.with_name(f"{page.stem}-figures") / f"{name}.{kind}"
        _save(figure, View(path, description, chosen=False))


def keep(description: str, figure: "Figure") -> None:
    if (drawn := _drawn.get()) is not None:
        drawn.append((description, figure))


def _save(figure: "Figure", view: View) -> None:
    """A page has its key in HTML, so the legend is added here."""
    import polars as pl

    from etude.core.tables import write_table
    from etude.reports.drawing import rendered

    parts = [
        pl.DataFrame(x) for number, panel in enumerate(figure.axes, 1) for x in _rows(number, panel)
    ]
    table = pl.concat(parts) if parts else pl.DataFrame({"panel": []})
    write_table(view.path.with_suffix(".csv"), [(x.name, x) for x in table])
    pairs = (zip(*panel.get_legend_handles_labels(), strict=True) for panel in figure.axes)
    entries = {label: handle for own in pairs for handle, label in own}
    legend = entries if 1 < len(entries) <= _MOST_IN_A_LEGEND else {}
    view.write(rendered(figure, view.path.suffix[1:], legend))


def _rows(number: int, panel: Any) -> Iterator[dict[str, Any]]:
    import polars as pl

    if not panel.get_visible() or panel.get_label() == "<colorbar>":
        return
    about = {
        "title": panel.get_title("left"),
        "x_axis": panel.get_xlabel(),
        "y_axis": panel.get_ylabel(),
    }
    for item, (artist, mark, *numbers) in enumerate(_marks(panel), 1):
        columns = np.broadcast_arrays(*(np.ma.filled(x, np.nan) for x in numbers))
        label = artist.get_text() if mark == "text" else artist.get_label()
        series = artist.get_gid() or ("" if str(label).startswith("_") else str(label))
        if columns[0].size:
            cells = (pl.Series(x.ravel().astype(float), nan_to_null=True) for x in columns)
            drawn = {"series": series, "mark": mark, "item": item}
            yield (
                {"panel": number}
                | about
                | drawn
                | dict(zip(("x", "y", "value"), cells, strict=True))
            )


def _marks(panel: Any) -> Iterator[tuple[Any, ...]]:
    """Each thing drawn, with its x, y and any third number."""
    from matplotlib.patches import Rectangle, StepPatch

    def along(transform: Any, x: Any, y: Any) -> tuple[Any, Any, float]:
        """A rule or a band that spans an axis has no number on it."""
        spans_x, spans_y = (
            transform is a for a in (panel.get_yaxis_transform(), panel.get_xaxis_transform())
        )
        return np.nan if spans_x else x, np.nan if spans_y else y, np.nan

    for line in panel.lines:
        yield line, "line", *along(line.get_transform(), *line.get_xydata().T)
    bars = {bar for container in panel.containers for bar in container}
    for patch in panel.patches:
        if patch in bars:
            yield patch, "bar", patch.get_center()[0], patch.get_height(), np.nan
        elif isinstance(patch, StepPatch):
            yield patch, "steps", patch.get_data()[1][:-1], patch.get_data()[0], np.nan
        elif isinstance(patch, Rectangle):
            yield (
                patch,
                "span",
                *along(patch.get_data_transform(), *patch.get_bbox().get_points().T),
            )
    for image in panel.images:
        values, extent = image.get_array(), np.reshape(image.get_extent(), (2, 2))
        across = np.linspace(extent[0, 0], extent[0, 1], 2 * values.shape[1] + 1)[1::2]
        up = np.linspace(extent[1, 0], extent[1, 1], 2 * values.shape[0] + 1)[1::2, None]
        yield image, "image", across, up if image.origin == "lower" else up[::-1], values
    for drawn in panel.collections:
        yield drawn, *_collected(drawn)
    for text in panel.texts:
        yield text, "text", *text.get_position(), np.nan


def _collected(drawn: Any) -> tuple[Any, ...]:
    if hasattr(drawn, "get_coordinates"):
        middles = (drawn.get_coordinates()[1:, 1:] + drawn.get_coordinates()[:-1, :-1]) / 2
        return "image", middles[..., 0], middles[..., 1], drawn.get_array()
    if type(drawn).__name__ == "PathCollection":
        return "points", *drawn.get_offsets().T, np.nan
    outlines = [np.zeros((0, 2)), *(x.vertices for x in drawn.get_paths())]
    shades = np.full(len(outlines) - 1, np.nan) if drawn.get_array() is None else drawn.get_array()
    return (
        "outline",
        *np.vstack(outlines).T,
        np.repeat(shades, np.array([*map(len, outlines[1:])], int)),
    )
