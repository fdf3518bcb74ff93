"""Rows of totals, means and the like, which would otherwise pass for samples."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from etude.numerics.arrays import Array

_STATISTICS = (
    r"(sub)?totals?|sums?|means?|averages?|avg|medians?|std|st\.? ?dev\w*|standard (dev|err)\w*"
    r"|variance|rms|mvi?c|summe|gesamt|mittelwert|somme|moyenne|[ée]cart.type|promedio|totale"
)
_AMBIGUOUS = (
    r"ave|sd|sem?|var|cv|max(imum|ima)?|min(imum|ima)?|peaks?|range|count|n|\d\d ?%|mittel|suma"
    r"|soma|m[eé]dia"
)
"""Statistics that may as well name a person, an event or a level of effort."""
_AROUND = r"(?i)^((grand|overall|column|col)[ _.]?)?({})([ _:.(\[].*)?$"
_TRAILING = r"|\s(total|average)$"
LABEL = _AROUND.format(f"{_STATISTICS}|{_AMBIGUOUS}")
"""Matches labels such as "Avg", "Grand total" and "Mean (mV)"."""
MOST_AT_AN_END = 10
_MOST_COLUMNS, _FEWEST_ROWS = 8, 5
_MOST_ROWS = 200_000
"""Among more rows than this, only a total could change a result, and `far_out` finds those."""


def is_summary_name(name: str) -> bool:
    """Whether a column is named only by a statistic, as "Total" and "Mean (mV)" are."""
    found = re.fullmatch(LABEL, name)
    return bool(found and len(found[3]) > 2) and not re.search(
        r"\w", re.sub(r"[(\[].*", "", name[found.end(3) :] if found else "")
    )


def labelled(cells: pl.Series, among_numbers: bool) -> Array:
    """Marks the rows whose cell names a statistic.

    In a column of text, a label that the next row shares names a group. One such as "Max" or "SD"
    counts only among groups of many rows, or in a run of summaries with a label such as "Mean".
    """
    named = cells.str.contains(LABEL + _TRAILING)
    if among_numbers or not named.any():
        return named.to_numpy()
    named &= cells.ne_missing(cells.shift(1)) & cells.ne_missing(cells.shift(-1))
    if cells.rle_id().n_unique() * _FEWEST_ROWS < (cells != "").sum():
        return named.to_numpy()
    runs, sure = named.rle_id(), cells.str.contains(_AROUND.format(_STATISTICS) + _TRAILING)
    return (named & runs.is_in(runs.filter(named & sure).implode())).to_numpy()


def subtotals(values: Array) -> Array:
    """Marks each row that is the sum of those since the last such row, in every column."""
    found, start = np.zeros(len(values), bool), 0
    if values.shape[1] < 2 or len(values) > _MOST_ROWS:
        return found
    column = np.nan_to_num(values[:, -1], posinf=0, neginf=0)
    sums = np.append(0, column.cumsum())
    large = np.flatnonzero(np.abs(column) > 2 * np.abs(column).mean())
    while len(large := large[large >= start + _FEWEST_ROWS]):
        likely = large[np.isclose(sums[large] - sums[start], column[large], 1e-3, 0)][:10]
        row = next((i for i in likely if _is_sum(values[i], values[start:i])), None)
        if row is None:
            break
        found[row], start = True, row + 1
    return found


def _is_sum(row: Array, rows: Array) -> bool:
    """Whether `row` adds up `rows`, and does not just repeat the one of them that is not 0."""
    return np.allclose(rows.sum(0), row, 1e-3, 0) and rows.any(1).sum() >= _FEWEST_ROWS


def at_the_ends(odd: Array) -> Array:
    """Marks the short runs of `odd` rows at the top and bottom, if no row between is odd."""
    ends = np.logical_and.accumulate(odd) | np.logical_and.accumulate(odd[::-1])[::-1]
    few = ends.sum() <= min(2 * MOST_AT_AN_END, len(odd) // 2)
    return ends & few & (odd.sum() - ends.sum() <= 0.01 * len(odd))


def far_out(values: Array) -> Array:
    """Marks the first and last rows, from one that lies far outside the rest in every column.

    Such a row is a total of some kind, and so are any between it and the table's end.
    """
    found, edge = np.zeros(len(values), bool), MOST_AT_AN_END
    if len(values) < 4 * edge:
        return found
    for rows, marks in ((values, found), (values[::-1], found[::-1])):
        low, high = rows[edge:-edge][:200].min(0), rows[edge:-edge][:200].max(0)
        live = np.flatnonzero(high > low)
        for i in range(edge if len(live) > 2 else 0):
            row = rows[i, live]
            if _is_far(row, low[live], high[live]):
                rest = rows[i + 1 : -edge, live]
                marks[: i + 1] |= _is_far(row, rest.min(0), rest.max(0))
    return found


def _is_far(row: Array, low: Array, high: Array) -> bool:
    return bool((np.maximum(row - high, low - row) > 5 * (high - low)).all())


@np.errstate(all="ignore")
def computed(values: Array) -> Array:
    """Marks the first and last rows of `values` that each hold a statistic of all the others."""
    found, count = np.zeros(len(values), bool), len(values)
    edge = min(MOST_AT_AN_END, (count - _FEWEST_ROWS) // 2)
    if edge < 1 or count > _MOST_ROWS:
        return found
    head = values[edge : count - edge][:2000]
    usable = np.flatnonzero(np.isfinite(head).all(0) & (head != head[0]).any(0))
    if len(usable) < 2:
        return found
    values = values.T[usable[-(_MOST_COLUMNS if count < 20_000 else 4) :]]  # each takes time
    ends = np.hstack([values[:, :edge], values[:, count - edge :]]).T
    matches = np.zeros((edge + 1, edge + 1, 2 * edge), bool)
    rounding = _rounding(ends)
    for statistic, slack, limit in _statistics(values, edge):
        tolerance = slack[:, :, None] + np.minimum(rounding, limit[:, :, None])
        close = np.abs(ends - statistic[:, :, None]) <= tolerance
        matches |= (close | np.isnan(ends)).all(-1) & (close.sum(-1) > 1)
    for top, bottom in sorted(itertools.product(range(edge + 1), repeat=2), key=sum, reverse=True):
        own, body = matches[top, bottom], values.T[top : count - bottom]
        if own[:top].all() and own[2 * edge - bottom :].all():
            found[:top] = top and not _are_samples(ends[top - 1 :: -1], body)
            found[count - bottom :] = bottom and not _are_samples(ends[-bottom:], body[::-1])
            break
    return found


def _statistics(values: Array, edge: int) -> Iterator[tuple[Array, Array, Array]]:
    """Each statistic of `values` (columns, rows), with its slack and the most rounding allowed.

    Entry [i, j] of each leaves out the first i and the last j rows, up to `edge` of them.
    """
    core = values[:, edge:-edge]
    centre = np.nanmean(core[:, :2000], 1)
    first, last = values[:, :edge].T - centre, values[:, : -edge - 1 : -1].T - centre
    core = core - centre[:, None]

    def over(join: np.ufunc, neutral: float, first: Array, core: Array, last: Array) -> Array:
        def inwards(rows: Array) -> Array:
            rows = np.vstack([np.nan_to_num(rows, nan=neutral), np.full(len(centre), neutral)])
            return join.accumulate(rows[::-1])[::-1]

        return join(join(inwards(first)[:, None], inwards(last)), core)

    known = np.isfinite(core)
    core = core if known.all() else np.where(known, core, 0)
    n = over(np.add, 0, np.isfinite(first) * 1.0, known.sum(1), np.isfinite(last) * 1.0)
    mean = over(np.add, 0, first, core.sum(1), last) / n
    squares = over(np.add, 0, first**2, np.einsum("ij,ij->i", core, core), last**2) / n
    high = over(np.maximum, -np.inf, first, core.max(1), last) + centre
    low = over(np.minimum, np.inf, first, core.min(1), last) + centre
    variance, mean = np.maximum(squares - mean**2, 0), mean + centre
    sd, unbiased = np.sqrt(variance), variance * n / (n - 1)
    # The fewer the columns, the likelier is a match by chance.
    chance = 0.05 if len(centre) > 3 else 0.002
    for statistic in (mean, high, low, _medians(values, edge)):
        yield statistic, 1e-3 * sd, chance * sd
    spreads = (sd, variance, unbiased, np.sqrt(unbiased), np.sqrt(unbiased / n), high - low)
    for statistic in (n * mean, n, np.sqrt(variance + mean**2), *spreads):
        size = np.abs(statistic)
        rms = np.allclose(size, np.abs(mean), rtol=0.05)  # of a signal far from zero
        yield statistic, 1e-3 * (sd if rms else size), chance * (sd if rms else size)


def _medians(values: Array, edge: int) -> Array:
    """As `_statistics`. Only the core's middle values can become the median, so the rest go."""
    core = np.sort(values[:, edge:-edge], 1)
    spare = max(core.shape[1] // 2 - 2 * edge - 1, 0)
    rows = np.hstack([values[:, :edge], core[:, spare : core.shape[1] - spare], values[:, -edge:]])
    cuts, places = np.arange(edge + 1), np.arange(rows.shape[1])
    kept = (places >= cuts[:, None, None]) & (places < rows.shape[1] - cuts[:, None])
    ordered = np.sort(np.where(kept[:, :, None], rows, np.inf))
    count = kept.sum(-1)[..., None, None]
    middle = (np.take_along_axis(ordered, x, -1)[..., 0] for x in ((count - 1) // 2, count // 2))
    return sum(middle) / 2


def _rounding(rows: Array) -> Array:
    """For each row, half of the last decimal place that it uses. Shape (rows, 1)."""
    places = 10.0 ** np.arange(10)[:, None, None]
    scaled = np.nan_to_num(rows, posinf=0, neginf=0) * places
    whole = (np.abs(scaled - scaled.round()) < 1e-5).all(-1)
    return np.where(whole, 0.5001 / places[..., 0], 0).max(0)[:, None]


def _are_samples(rows: Array, body: Array) -> bool:
    """Whether `rows`, which lead away from `body[0]`, are zeros, recur in it or continue it."""
    path, slack = np.vstack([body[2::-1], rows]), 0.02 * np.nanstd(body, 0)
    steps = np.diff(path, axis=0)
    bends = np.abs(np.diff(steps, axis=0))
    if (bends[0] <= slack).all() and (bends <= np.abs(steps[1]) + slack).all():
        return True
    recurs = ((np.abs(body - row) <= 1e-3 * slack).all(1).any() for row in rows if row.any())
    return all(recurs)
