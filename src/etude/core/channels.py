"""Columns that were sampled on clocks of their own, and one clock to put them on."""

import bisect
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from etude.core.blocks import Block
from etude.core.columns import is_clock, name_words
from etude.core.errors import UsageError
from etude.core.units import SECONDS
from etude.numerics.arrays import Array

_MOST_CELLS = 5e8
_DROPOUT = 5
"""Across a wait of this many usual intervals, a channel has a gap and is not interpolated."""


class Channel(NamedTuple):
    block: Block
    column: int
    rows: Array
    """The block's rows that hold this channel's samples."""
    time: Array
    """Of each of those rows, in seconds."""

    @property
    def interval(self) -> float:
        return float(np.ptp(self.time) / (len(self.time) - 1)) if len(self.time) > 1 else np.inf

    @property
    def is_dead(self) -> bool:
        """Whether it never changes, as an unplugged sensor's does not."""
        return not np.ptp(self.block.column(self.column)[self.rows])

    def at(self, time: Array) -> Array:
        """Interpolated linearly; NaN at gaps, and from one interval beyond either end."""
        own, values = self.time, self.block.column(self.column)[self.rows]
        if len(own) == len(time) and np.array_equal(own, time):
            return values
        found, reach = np.interp(time, own, values), np.nan_to_num(self.interval, posinf=0)
        if self.is_dead:
            return found
        found[(time < own[0] - reach) | (time > own[-1] + reach)] = np.nan
        for i in np.flatnonzero(np.diff(own) > _DROPOUT * reach):
            found[np.searchsorted(time, own[i], "right") : np.searchsorted(time, own[i + 1])] = (
                np.nan
            )
        return found


def channels_of(blocks: Sequence[Block]) -> list[Channel]:
    """Every signal with its own times. Empty if each row of the table is already one instant."""
    if len(blocks) > 1:
        return [x for block in blocks for x in _on_the_blocks_clock(block)]
    block = blocks[0]
    clocks = [i for i in block.numeric if is_clock(block.names[i]) or _is_numbered_clock(block, i)]
    if _each_has_a_clock(block, clocks):
        return _on_their_clocks(block, clocks)
    rates = {i: x for i in block.numeric if (x := block.header.rates[i])}
    if len(set(rates.values())) < 2:
        return []
    if clocks:  # the slower channels leave cells empty
        time = _seconds(block, clocks[0])
        rows = {i: np.flatnonzero(np.isfinite(block.column(i) + time)) for i in rates}
        channels = [Channel(block, i, x, time[x]) for i, x in rows.items() if i not in clocks]
        return channels if (np.diff(time) > 0).all() else []
    rows = {i: _until_padding(np.isfinite(block.column(i))) for i in rates}
    return [Channel(block, i, x, x / rates[i]) for i, x in rows.items() if len(x)]


def _on_the_blocks_clock(block: Block) -> list[Channel]:
    if (time := block.stated_time()) is None or not (np.diff(time) > 0).all():
        raise UsageError(
            f"The block at row {block.line(0)} of {block.path} needs its rate three rows above "
            "its names, and frames in rising order. Export the trial again."
        )
    return [Channel(block, i, np.arange(len(time)), time) for i in block.numeric[2:]]


def _is_numbered_clock(block: Block, column: int) -> bool:
    """A name such as t2 may as well be a signal's, so the column must also tick evenly."""
    name = block.names[column]
    return (
        name[-1:].isdigit() and is_clock(name.rstrip("0123456789")) and bool(_step(block, column))
    )


def _step(block: Block, column: int) -> float:
    """The step by which a column's first rows rise, give or take rounding; or else 0."""
    steps = np.diff(block.column(column)[:200])
    steps = steps[np.isfinite(steps)]
    return float(steps.mean()) if len(steps) > 4 and np.ptp(steps) < 0.2 * steps.mean() else 0.0


def _each_has_a_clock(block: Block, clocks: Sequence[int]) -> bool:
    """Whether columns of time take turns with signals, and are not just two ways to tell it."""
    numeric = block.numeric
    places = [numeric.index(i) for i in clocks]
    if len(clocks) < 2 or 1 in np.diff(clocks):
        return False
    names = [block.names[i] for i in clocks]
    alike = len({re.sub(r"[\W\d_]|duplicated", "", x).casefold() for x in names}) == 1
    after = (name_words([*block.names, ""][i + 1]) for i in clocks)
    paired = all(name_words(x) & words for x, words in zip(names, after, strict=True))
    grouped = len({block.header.devices[i] for i in clocks}) == len(clocks)
    if all(steps := [_step(block, i) for i in clocks]):
        ratios = np.log10(np.divide(steps, steps[0]))
        if (np.abs(ratios - ratios.round()) > 0.01).any():  # not one clock in two units
            return True
    return alike or paired or grouped or places == [*range(0, len(numeric), 2)] != [0, 2]


def _on_their_clocks(block: Block, clocks: Sequence[int]) -> list[Channel]:
    block.require_numbers(clocks, gaps=True)
    times = {i: _seconds(block, i) for i in clocks}
    if all(np.array_equal(x, times[clocks[0]]) for x in times.values()):
        return []
    channels, owners = [], dict[int, int]()
    trailing = block.numeric[0] not in clocks and clocks[-1] == len(block.names) - 1
    for i in (i for i in block.numeric if i not in clocks):
        owners[i] = clocks[max(bisect.bisect(clocks, i) - (not trailing), 0)]
    for clock in clocks:
        time = times[clock]
        rows = _until_padding(np.isfinite(time) & (time != 0))  # some recorders pad with zeros
        rows = rows[np.isfinite(time[rows])]
        for row in rows[1:][np.diff(time[rows]) < 0][:1]:
            raise UsageError(
                f"The time in column {clock + 1} of {block.path} runs backwards in row "
                f"{block.line(row)}. Where each channel has its own clock, give one trial a file."
            )
        for i in (i for i, owner in owners.items() if owner == clock):
            own = rows[_until_padding(np.isfinite(block.column(i)[rows]))]
            channels += [Channel(block, i, own, time[own])] * bool(len(own))
    return channels


def _seconds(block: Block, column: int) -> Array:
    return block.column(column) * SECONDS.get(block.header.units[column] or "s", 1.0)


def _until_padding(filled: Array) -> Array:
    """The rows up to the last one that is `filled`."""
    return np.arange(len(filled) - filled[::-1].argmax() if filled.any() else 0)


def shared_clock(channels: Sequence[Channel], overlap: bool) -> tuple[Channel, Array]:
    """The fastest channel, and its times over all channels' spans, or only their `overlap`."""
    channels = [x for x in channels if not x.is_dead] or channels
    lead = min(channels, key=lambda x: x.interval)
    firsts, lasts = np.array([x.time[[0, -1]] for x in channels]).T
    step, path = lead.interval, lead.block.path
    if overlap:
        reach = np.nan_to_num([x.interval for x in channels], posinf=0) * 0.999
        start, end = (firsts - reach).max(), (lasts + reach).min()
        time = lead.time[(lead.time >= start) & (lead.time <= end)]
    elif 0 < step < np.inf and (lasts.max() - firsts.min()) / step * len(channels) < _MOST_CELLS:
        before = np.arange(int((firsts.min() - lead.time[0]) / step), 0)
        after = np.arange(1, 1 + int((lasts.max() - lead.time[-1]) / step))
        time = np.r_[lead.time[0] + step * before, lead.time, lead.time[-1] + step * after]
    else:
        time = np.empty(0)
    if not len(time):
        raise UsageError(
            f"The channels of {path} share no stretch of time: one ends at {lasts.min():g} s, and "
            f"one begins at {firsts.max():g} s. Give their times in one unit, from one start."
        )
    return lead, time
