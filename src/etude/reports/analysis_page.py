"""The page of a landscape or of gradient accuracy."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from etude.analysis.losses import LOSSES
from etude.reports.drawing import colour, grid_of
from etude.reports.markup import figure, key, note, page, table
from etude.reports.numbers import cosine, rounded, share

Row = Mapping[str, Any]


def analysis_page(found: Mapping[str, Any]) -> str:
    title = f"{found['task']}{', ' + found['actions'] if found['actions'] else ''}: {found['kind']}"
    sections = _landscapes if found["kind"] == "landscape" else _gradients
    return page(title, *sections(found["snapshots"], found["request"]))


def _landscapes(rows: Sequence[Row], request: Mapping[str, Any]) -> Iterator[str]:
    yield note(
        f"The plane is spanned by two random directions, each as long as the weights of each "
        f"{request['normalise']}. The policy is at its centre. Every point has the same start "
        "states and exploration noise. Ruggedness is the root mean square of the second "
        "differences, with sampling noise removed; compare it only between equal grids."
    )
    for row in rows:
        surfaces = row["surfaces"]
        yield f"<h2>Step {row['steps']:,}</h2>"
        yield figure(surface_maps(surfaces, request["radius"]), "surfaces and standard errors")
        header = [
            "",
            "at the centre",
            "range",
            "ruggedness",
            "standard error: mean",
            "largest",
            "draws",
        ]
        shares = ("ruggedness", "mean_error", "largest_error")
        cells = (
            [
                name,
                f"{x['centre']:.4g}",
                f"{x['range']:.4g}",
                *(share(x[k]) for k in shares),
                x["draws"],
            ]
            for name, x in surfaces.items()
        )
        yield table(header, cells) + note(
            "Percentages are of the range. A draw is an episode, or for a loss a block of the "
            "centre's experience."
        )


def draw_surface(panel: Any, values: Any, radius: float, shades: str) -> None:
    image = panel.imshow(np.transpose(values), shades, origin="lower", extent=(-radius, radius) * 2)
    panel.figure.colorbar(image, ax=panel, fraction=0.046, pad=0.03, format=lambda x, _: rounded(x))
    panel.plot(0, 0, "+", color="#d55e00")
    panel.set(xticks=(-radius, 0, radius), yticks=(-radius, 0, radius))


def surface_maps(surfaces: Mapping[str, Row], radius: float) -> Figure:
    """Bright is better, in a loss as in the return."""
    with grid_of(8, 4, 2.1, wspace=0.55, hspace=0.3, right=0.94, left=0.04) as panels:
        for panel in panels:
            panel.set_visible(False)
        for above, below, (name, x) in zip(panels, panels[4:], surfaces.items(), strict=False):
            draw_surface(above, x["values"], radius, "viridis" if name == "return" else "viridis_r")
            draw_surface(below, x["errors"], radius, "Greys")
            above.set_title(name if name == "return" else f"{name} loss")
            below.set_title("its standard error")
            above.set_visible(True)
            below.set_visible(True)
    return panels[0].figure


def _gradients(rows: Sequence[Row], request: Mapping[str, Any]) -> Iterator[str]:
    how = (
        "A large sample's gradient stands for the true one; its own noise lowers the cosines."
        if request["reference"]
        else "It is estimated from independent rollouts. Unresolved means that the true gradient "
        "could not be told from zero; a triangle then marks about the most that the cosine can be."
    )
    yield note(
        f"The mean cosine between the gradient of a minibatch of {rows[0]['batch']:,} and the true "
        f"gradient of PPO's loss, with 95% intervals. {how}"
    )
    yield key(LOSSES) + figure(_cosines(rows), "gradient accuracy")
    header = ["steps", "return", *LOSSES, "samples"]
    cells = (
        [
            f"{row['steps']:,}",
            "" if row["return"] is None else f"{row['return']:.4g}",
            *(cosine(row[name]) for name in LOSSES),
            f"{row['samples']:,}",
        ]
        for row in rows
    )
    yield table(header, cells)
    if not request["reference"]:
        yield "<h2>Signal and noise</h2>" + note(
            "The true gradient's squared length, and a minibatch's squared distance from it. Near "
            "an optimum the cosine falls because the signal does."
        )
        header = [
            "steps",
            *(f"{name} {part}" for name in LOSSES[:2] for part in ("signal", "noise")),
        ]
        parts = [(name, part) for name in LOSSES[:2] for part in ("signal", "noise")]
        yield table(
            header, ([f"{x['steps']:,}", *(f"{x[a][b]:.3g}" for a, b in parts)] for x in rows)
        )


def _cosines(rows: Sequence[Row]) -> Figure:
    with grid_of(2, 2, 3.0) as panels:
        for panel, against in zip(panels, ("steps", "return"), strict=True):
            x = np.array([row[against] for row in rows], float)
            for i, name in enumerate(LOSSES):
                y = np.array([row[name]["cosine"] for row in rows], float)
                low, high = np.transpose([row[name]["interval"] for row in rows])
                panel.plot(x, y, "o-", color=colour(i), markersize=4, label=name)
                known, shade = ~np.isnan(y), colour(i)
                panel.vlines(x[known], low[known], high[known], shade, gid=f"{name}, interval")
                hollow = {"color": shade, "fillstyle": "none", "gid": f"{name}, at most"}
                panel.plot(x[~known], high[~known], "v", **hollow)
            panel.set(xlabel=against, ylim=(0, None))
            panel.set_title("cosine")
        panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    return panels[0].figure
