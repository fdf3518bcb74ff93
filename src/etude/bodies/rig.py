"""Rig: a real system with no simulator, declared in a TOML file and known only by its logs."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.columns import TIME_UNITS
from etude.core.errors import UsageError, prefixed, unknown
from etude.core.files import check_version, has_suffix, read_toml
from etude.core.settings import checked, spelled
from etude.core.spaces import Actions, Observations
from etude.core.task import Step, Task
from etude.numerics.arrays import Array

LABEL = "rig "
"""Begins the name by which files know a rig."""
_OWN = ("format", "rate", "seconds", "observations", "actions", "time", "time_unit", "logs")
_LEARNER = ("angles", "turn", "speeds_of", "delay", "hold", "goal", "widths", "safe", "start")
_NEEDED = {
    "rate": "rate = 20, the actions in a second",
    "seconds": "seconds = 4, the length of a trial",
    "observations": 'observations = ["angle", "speed"], the columns that a policy sees',
    "actions": "actions = { torque = [-2, 2] }, the columns that it sets and their limits",
}


def is_rig(source: object) -> bool:
    """Any other TOML file that is given as a task is a model's."""
    if not has_suffix(source, ".toml"):
        return False
    table = {key.lower(): x for key, x in read_toml(Path(str(source)), "task").items()}
    goal = table.get("goal")
    return "model" not in table and not (isinstance(goal, dict) and "kind" in map(str.lower, goal))


def no_simulator(name: str) -> UsageError:
    return UsageError(
        f"The {name} has no simulator, so only you can run a policy on it. `etude pilco` learns "
        "from its logs, `etude ask` gives the policy, and `etude tell` takes the new log."
    )


def _any_case(pattern: str) -> str:
    """Return a glob pattern whose suffix matches in any letter case, as loggers write LOG1.CSV."""
    stem, dot, suffix = pattern.rpartition(".")
    if not (dot and suffix.isalnum()):
        return pattern
    return stem + dot + "".join(f"[{x.lower()}{x.upper()}]" for x in suffix)


class Rig(Task):
    copies = 1
    dt: float
    horizon: int

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.name, table = path, LABEL + path.stem, read_toml(path)
        with prefixed(f"{path}:"):
            self._read(spelled(table))

    def _read(self, table: Mapping[str, Any]) -> None:
        check_version(self.path, "rig", table.get("format", 1))
        for key in table.keys() - {*_OWN, *_LEARNER}:
            raise unknown("key", key, [*_OWN[1:], *_LEARNER], "Other settings go in --config.")
        for key in _NEEDED.keys() - table.keys():
            raise UsageError(f"a rig needs a line such as {_NEEDED[key]}, above any [table].")
        self.dt = 1 / checked("rate", table["rate"], float, 0, 1e5, strict=True)
        seconds = checked("seconds", table["seconds"], float, 2 * self.dt, 1e5 * self.dt)
        self.horizon = round(seconds / self.dt)
        seen = checked("observations", table["observations"], tuple[str, ...], 0, 0)
        limits = checked("actions", table["actions"], dict[str, tuple[float, ...]], -1e12, 1e12)
        for name, ends in limits.items():
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise UsageError(f"in actions, {name} needs two numbers, the lower first.")
        names = [name.casefold() for name in (*seen, *limits)]
        if not seen or not limits or len(set(names)) < len(names):
            raise UsageError("name at least one observation and one action, and no column twice.")
        self.observations = Observations.vector(list(seen))
        self.actions = Actions.vector(list(limits), *np.transpose(list(limits.values())))
        self.time: str | None = checked("time", table.get("time"), str | None, 0, 0)
        if (unit := table.get("time_unit")) not in [None, *TIME_UNITS]:
            raise unknown("time_unit", unit, TIME_UNITS)
        self.tick = TIME_UNITS[unit] if unit else None
        self.patterns = checked("logs", table.get("logs", ()), tuple[str, ...], 0, 0)
        told = {key: table[key] for key in _LEARNER if key in table}
        self.recommended_settings = {"pilco": told | {"trials": None, "vigour": 0.3}}

    def logs(self) -> list[Path]:
        """Those that the file names, from its own folder."""
        found = []
        for pattern in self.patterns:
            whole = self.path.parent / pattern
            matches = sorted(glob.glob(_any_case(pattern), root_dir=self.path.parent))  # noqa: PTH207
            if not whole.exists() and not (
                (glob.has_magic(pattern) and whole.parent.is_dir()) or matches
            ):
                raise UsageError(f"{self.path} names the logs {pattern!r}, and there are none.")
            found += [whole] if whole.exists() else [self.path.parent / x for x in matches]
        return found

    def reset(self, seeds: Sequence[int]) -> Array:
        raise no_simulator(self.name)

    def step(self, action: Array) -> Step:
        raise no_simulator(self.name)
