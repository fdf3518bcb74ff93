"""From raw EMG to envelopes over movement cycles, as in Santuz 2022 (musclesyneRgies)."""

from dataclasses import replace

import numpy as np

from etude.analysis import raw_emg
from etude.analysis.signals import Series
from etude.core.errors import UsageError, few
from etude.numerics.arrays import Array

HIGH_PASS, LOW_PASS, ORDER = 50.0, 20.0, 4
"""Butterworth filters, in Hz, each run forward and backward."""
CYCLE_POINTS = 200
_SHORTEST = raw_emg.FEWEST_ROWS


def prepared(series: Series, raw: bool, chosen: bool) -> Series:
    """Envelopes, if the series behaves like EMG that needs filtering or is declared `raw`.

    Unless the user has `chosen` the columns, smooth ones among raw EMG are left out.
    """
    rate = 1 / series.dt if series.dt else None
    usable = rate if rate and rate > 2 * HIGH_PASS else None
    state = raw_emg.emg_state(series.values, usable)
    in_ms = bool(rate and 1 <= round(rate, 6) <= 10)
    if state and rate and not usable:
        if in_ms and 1000 * rate > 3 * raw_emg.likely_rate(series.values, state == "rectified"):
            state = None  # it swings too fast for EMG even then, so the clock is in seconds
        elif state == "rectified" and not in_ms:
            state = None  # a noisy envelope
    if not (state or raw):
        if series.is_emg and len(series.values) < _SHORTEST and series.values.min() < 0:
            return _noted(series, "The table is too short to filter, and is taken as it is.")
        return series
    if state == "raw" and not chosen and (smooth := raw_emg.smooth_columns(series.values)).any():
        names, others = (tuple(np.array(series.names)[x].tolist()) for x in (~smooth, smooth))
        series = replace(series, values=series.values[:, ~smooth], names=names)
        series = _noted(series, f"Left out, as too smooth for raw EMG: {few(others)}.")
    if state and not rate:
        usable = raw_emg.likely_rate(series.values, state == "rectified")
        note = (
            f"No sampling rate is given, so the filters assume {usable:g} Hz. Set it with --rate."
        )
        series = _noted(series, note)
    elif state and rate and in_ms:
        usable = 1000 * rate
        note = f"The time is taken to be in ms, which makes {usable:.5g} Hz. --rate overrules that."
        series = _noted(replace(series, dt=1 / usable), note)
    if not usable:
        known = f"comes to {rate:.3g} Hz, too slow for raw EMG" if rate else "is not known"
        other = "" if raw else " If it only looks like raw EMG, add --no-filter."
        raise UsageError(
            f"The sampling rate of {series.origin} {known}. Give it with --rate.{other}"
        )
    steps = "rectified" if state == "rectified" else f"high-passed at {HIGH_PASS:g} Hz, rectified"
    return _noted(
        envelopes(series, usable, state == "rectified"),
        f"Filtered as raw EMG: {steps}, low-passed at {LOW_PASS:g} Hz, and scaled to 0 to 1.",
    )


def _noted(series: Series, note: str) -> Series:
    return replace(series, notes=(*series.notes, note))


def envelopes(series: Series, rate: float, rectified: bool) -> Series:
    """High-pass and rectify, unless that is done; low-pass; and scale each group to 0 to 1."""
    from scipy.signal import butter, sosfiltfilt

    high, low = (
        butter(ORDER, corner, kind, fs=rate, output="sos")
        for corner, kind in ((HIGH_PASS, "highpass"), (LOW_PASS, "lowpass"))
    )

    def envelope(raw: Array) -> Array:
        size = raw if rectified else np.abs(sosfiltfilt(high, raw - raw.mean()))
        return sosfiltfilt(low, size).clip(0)

    values = np.empty(series.values.shape)
    for rows in [np.arange(len(values))] if series.groups is None else series.parts().values():
        # Trials may differ in offset, and a filter would ring at the step between them.
        starts = (
            np.flatnonzero(np.diff(rows if series.clock is None else series.clock[rows]) < 0) + 1
        )
        if (shortest := np.diff([0, *starts, len(rows)]).min()) < _SHORTEST:
            raise UsageError(
                f"{series.origin} has a stretch of {shortest} rows, too few to filter."
            )
        for i in range(values.shape[1]):
            raw = series.values[rows, i]
            smooth = np.concatenate([envelope(x) for x in np.split(raw, starts)])
            # Scaling would turn a dead channel's rounding errors into a signal.
            values[rows, i] = (smooth - smooth.min()) / np.ptp(smooth) if np.ptp(raw) else 0
    return replace(series, values=values)


def over_cycles(series: Series, events: Array, origin: str) -> Series:
    """Resample each whole cycle to the same points, shared equally between its phases.

    `events` has a row for each cycle, and a column for the time at which each phase begins. A cycle
    ends where the next begins, so the last row only closes the one before.
    """
    clock = series.clock
    if clock is None:
        if not series.dt:
            raise UsageError(
                f"{series.origin} has no time column. Give its --rate, for the cycles."
            )
        clock = np.arange(len(series.values)) * series.dt
    if not (np.diff(clock) >= 0).all():
        raise UsageError(f"Cycles need one trial, but the time in {series.origin} starts again.")
    marks = events.ravel()[: events.size - events.shape[1] + 1]
    if len(events) < 2 or not (np.diff(marks) > 0).all():
        raise UsageError(
            f"{origin} needs two or more rows, one for each cycle, with the times at which its "
            "phases begin. They must rise from left to right and from row to row."
        )
    if marks[0] < clock[0] or marks[-1] > clock[-1]:
        raise UsageError(
            f"The events in {origin} run from {marks[0]:g} to {marks[-1]:g}, but the time in "
            f"{series.origin} from {clock[0]:g} to {clock[-1]:g}. Give them in the same units."
        )
    points = CYCLE_POINTS // events.shape[1]
    times = np.linspace(marks[:-1], marks[1:], points, endpoint=False, axis=1).ravel()
    values = np.column_stack([np.interp(times, clock, column) for column in series.values.T])
    cycles = np.repeat(np.arange(1, len(events)), points * events.shape[1])
    return replace(series, values=values, dt=None, clock=None, groups=cycles, grouping="cycle")
