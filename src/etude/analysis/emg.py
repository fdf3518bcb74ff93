"""From raw EMG to envelopes over movement cycles, as in Santuz 2022 (musclesyneRgies)."""

from dataclasses import replace

import numpy as np

from etude.analysis.signals import Series
from etude.core.errors import UsageError
from etude.numerics.arrays import Array

HIGH_PASS, LOW_PASS, ORDER = 50.0, 20.0, 4
"""Butterworth filters, in Hz, each run forward and backward."""
CYCLE_POINTS = 200
_SHORTEST = 50


def refuse_raw(series: Series, cycled: bool) -> None:
    """Raw EMG swings about zero in every column, from one sample to the next."""
    head, dt = series.values[:5000], series.dt or np.inf
    fast = cycled or dt <= 1 / 500 or (dt <= 1 and (1 / dt) % 1 < 1e-6 and dt >= 0.2)  # or in ms
    if fast and len(head) > _SHORTEST and head.size:
        crossings = np.mean(np.diff(np.sign(head - head.mean(0)), axis=0) != 0, 0)
        if head.min() < 0 and np.median(crossings) > 0.1:
            raise UsageError(
                f"{series.origin} looks like raw EMG: it swings about zero from row to row. Add "
                "--raw to filter it, or --method pca to take it as it is."
            )


def envelopes(series: Series) -> Series:
    """High-pass, rectify and low-pass; then bring each muscle's range to 0 to 1, in each group."""
    from scipy.signal import butter, sosfiltfilt

    rate = 1 / series.dt if series.dt else 0.0
    if rate <= 2 * HIGH_PASS:
        known = f"comes to {rate:.3g} Hz, too slow for raw EMG" if rate else "is not known"
        raise UsageError(f"The sampling rate of {series.origin} {known}. Give it with --rate.")
    high, low = (
        butter(ORDER, corner, kind, fs=rate, output="sos")
        for corner, kind in ((HIGH_PASS, "highpass"), (LOW_PASS, "lowpass"))
    )
    values = np.empty(series.values.shape)
    for rows in [np.arange(len(values))] if series.groups is None else series.parts().values():
        if len(rows) < _SHORTEST:
            raise UsageError(
                f"{series.origin} has a stretch of {len(rows)} rows, too few to filter."
            )
        for i in range(values.shape[1]):
            raw = series.values[rows, i]
            smooth = sosfiltfilt(low, np.abs(sosfiltfilt(high, raw - raw.mean()))).clip(0)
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
