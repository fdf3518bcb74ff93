"""From a study file to its jobs. Every mistake is found here, and named by its place."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from etude.api.configuration import EVERY_SETTING, overlay
from etude.api.diagnosing import Request
from etude.core.errors import UsageError, prefixed, unknown
from etude.core.files import check_version, read_toml
from etude.core.seeds import generator
from etude.core.settings import checked, spelled
from etude.methods.catalogue import METHODS

MAX_JOBS = 100_000
SHIPPED = {x.stem: x for x in sorted(Path(__file__).parent.glob("*.toml"))}
_KEYS = (
    "format",
    "tasks",
    "seeds",
    "files",
    "settings",
    "task",
    "grid",
    "variant",
    "search",
    "analyze",
)
_SETTINGS = ["algo", *(name for name in dict.fromkeys(EVERY_SETTING) if name != "seed")]
_WHOLE = {x.name for kind in METHODS.values() for x in fields(kind) if "int" in str(x.type)}
_WITHOUT_EFFECT = ("threads", "workers", "checkpoint_seconds", "tensorboard")
_SCALES = ("uniform", "log", "choice")


class Layer(NamedTuple):
    place: str
    values: dict[str, Any]


class Trial(NamedTuple):
    """One method on one task, with one draw of any search. It is run once for each seed."""

    task: str
    method: str
    factors: dict[str, str]
    """The variant and the cell of the grid that make up the method."""
    draw: int
    layers: tuple[Layer, ...]

    @property
    def settings(self) -> dict[str, Any]:
        values: dict[str, Any] = {"threads": 1}
        for layer in self.layers:
            values = overlay(values, layer.values)
        return values

    def blamed(self, error: UsageError) -> UsageError:
        """The error, with the tables that set what it speaks of."""
        words = set(re.findall(r"\w+", str(error)))
        places = [x.place for x in self.layers if words & x.values.keys()]
        where = f" ({', '.join(places)})" if places else ""
        return UsageError(f"{self.method} on {self.task}{where}: {error}")


class Job(NamedTuple):
    trial: Trial
    seed: int
    analyses: tuple[Request, ...]
    folder: str
    """Within the study's. It changes with any setting, so a run is never taken for another."""


def _at(place: str) -> AbstractContextManager[None]:
    return prefixed(f"in {place}:")


def _table(value: Any, keys: Sequence[str], what: str = "setting") -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise UsageError(f"it must be a table of names and values, not {value!r}.")
    table = spelled(value)
    for key in table.keys() - set(keys):
        raise unknown(what, key, keys, "Give seeds at the top of the file." * (key == "seed"))
    return table


def _distinct(name: str, values: Any) -> list[Any]:
    if not isinstance(values, list) or not values:
        raise UsageError(f"{name} must be a list of one or more values, such as [{values!r}].")
    if len(set(map(_shown, values))) < len(values):
        raise UsageError(f"{name} has a value twice. Remove one.")
    return values


class Design:
    def __init__(self, path: Path) -> None:
        self.path, table = path, read_toml(path)
        with prefixed(f"{path},"):
            self._read(table)

    def _read(self, table: Mapping[str, Any]) -> None:
        with _at("its top level"):
            top = _table(table, _KEYS, "key")
            check_version(self.path, "study", top.get("format", 1))
            if "tasks" not in top:
                raise UsageError('there must be a line such as tasks = ["Pendulum-v1"].')
            names = checked("tasks", top["tasks"], tuple[str, ...], 0, 0)
            self.tasks: list[str] = _distinct("tasks", list(names))
            self.seeds = _seeds(top.get("seeds", 3))
            self.files = checked("files", top.get("files", ()), tuple[str, ...], 0, 0)
        with _at("[settings]"):
            self.common = Layer("[settings]", _table(top.get("settings", {}), _SETTINGS))
        with _at("[grid]"):
            self.grid = {
                k: _distinct(k, x) for k, x in _table(top.get("grid", {}), _SETTINGS).items()
            }
        with _at("[search]"):
            search = _table(top.get("search", {}), ["draws", "seed", *_SETTINGS])
            self.draws = checked("draws", search.pop("draws", 8), int, 1, 1000)
            self.search_seed = checked("seed", search.pop("seed", 0), int, 0, 2**63 - 1)
            self.ranges = {name: _range(name, x) for name, x in search.items()}
        self.by_task = self._by_task(top.get("task", {}))
        self.variants = self._variants(top.get("variant", [{}]))
        self.analyses = self._analyses(top.get("analyze", {}))
        self.searched = list(
            dict.fromkeys(k for *_, own in self.variants for k in self.ranges | own)
        )
        if "search" in top and not self.searched:
            raise UsageError("in [search]: no setting has a range. Give one, or remove the table.")
        if self.searched and len(self.seeds) < 2:
            raise UsageError("in [search]: a draw is chosen on other seeds, so give two or more.")
        self.draws = self.draws if self.searched else 1
        sizes: Any = (self.tasks, self.seeds, self.variants, range(self.draws), *self.grid.values())
        if (count := math.prod(map(len, sizes))) > MAX_JOBS:
            raise UsageError(f"there are {count:,} jobs, and the limit is {MAX_JOBS:,}. Split it.")
        self._refuse_overruled()

    def _by_task(self, tables: Any) -> dict[str, Layer]:
        if not isinstance(tables, Mapping):
            raise UsageError(
                'at task: name the tasks with tasks = [...], and use [task."NAME"] for settings.'
            )
        layers = {}
        for name, values in tables.items():
            with _at(place := f'[task."{name}"]'):
                if name not in self.tasks:
                    raise unknown("task of this study", name, self.tasks)
                layers[name] = Layer(place, _table(values, _SETTINGS))
        return layers

    def _variants(self, tables: Any) -> list[tuple[str, Layer, dict[str, Any]]]:
        if not isinstance(tables, list) or not tables:
            raise UsageError("at variant: write each as a [[variant]] table.")
        variants: list[tuple[str, Layer, dict[str, Any]]] = []
        for i, table in enumerate(tables, 1):
            with _at(place := f"[[variant]] {i}"):
                values = _table(table, ["name", "search", *_SETTINGS])
                own = {
                    k: _range(k, x) for k, x in _table(values.pop("search", {}), _SETTINGS).items()
                }
                for name in values.keys() & own.keys():
                    raise UsageError(f"{name} is both set and searched. Remove one.")
                name = checked("name", values.pop("name", None) or _label(values), str, 0, 0)
                if name in (x[0] for x in variants):
                    raise UsageError(f"another variant is also called {name!r}. Give it a name.")
                variants.append((name, Layer(place, values), own))
        return variants

    def _analyses(self, tables: Any) -> list[tuple[Request, int]]:
        with _at("[analyze]"):
            kinds = _table(tables, ("landscape", "gradients"), "analysis")
        analyses = []
        for kind, table in kinds.items():
            with _at(f"[analyze.{kind}]"):
                options = _table(table, ["seeds", *Request.names()[1:]], "option")
                count = checked(
                    "seeds", options.pop("seeds", len(self.seeds)), int, 1, len(self.seeds)
                )
                analyses.append((Request.of(kind, **options), count))
        return analyses

    def _refuse_overruled(self) -> None:
        """What is varied must not also be fixed, or runs that look different would be the same."""
        fixed = [self.common, *self.by_task.values(), *(x[1] for x in self.variants)]
        for layer in (*fixed, Layer("[search]", dict.fromkeys(self.searched))):
            for name in layer.values.keys() & self.grid.keys():
                raise UsageError(f"in {layer.place}: {name} is also in [grid]. Remove one.")
        for layer in fixed:
            for name in layer.values.keys() & self.ranges.keys():
                raise UsageError(f"in {layer.place}: {name} is also in [search]. Remove one.")

    def trials(self) -> Iterator[Trial]:
        """Every method gets the same draws, spread over the ranges as a Latin hypercube."""
        rngs = {name: generator(self.search_seed, name) for name in self.searched}
        shares = {
            k: (x.permutation(self.draws) + x.random(self.draws)) / self.draws
            for k, x in rngs.items()
        }
        cells = [
            dict(zip(self.grid, x, strict=True)) for x in itertools.product(*self.grid.values())
        ]
        for task, (name, variant, own), cell in itertools.product(self.tasks, self.variants, cells):
            factors = ({"variant": name} if name else {}) | {k: _shown(x) for k, x in cell.items()}
            method = ", ".join(filter(None, (name, _label(cell)))) or "default"
            layers = (
                self.common,
                self.by_task.get(task, Layer("", {})),
                variant,
                Layer("[grid]", cell),
            )
            for draw in range(self.draws if self.ranges or own else 1):
                drawn = {
                    k: _drawn(x[0], x[1], shares[k][draw], k in _WHOLE)
                    for k, x in (self.ranges | own).items()
                }
                yield Trial(task, method, factors, draw, (*layers, Layer("[search]", drawn)))

    def jobs(self, trial: Trial, digest: str) -> Iterator[Job]:
        """`digest` stands for the contents of the files that the trial reads."""
        decisive = {k: x for k, x in trial.settings.items() if k not in _WITHOUT_EFFECT}
        about = json.dumps(
            [trial.task, trial.method, trial.draw, decisive, digest],
            sort_keys=True,
            default=str,
        )
        code = hashlib.sha256(about.encode()).hexdigest()[:8]
        task, method = (
            re.sub(r"[^\w-]+", "-", x).strip("-")[:60] for x in (trial.task, trial.method)
        )
        for i, seed in enumerate(self.seeds):
            analyses = tuple(request for request, count in self.analyses if i < count)
            yield Job(trial, seed, analyses, f"runs/{task}/{method}-{code}/seed{seed}")


def _seeds(given: Any) -> list[int]:
    if not isinstance(given, list):
        return list(range(checked("seeds", given, int, 1, MAX_JOBS)))
    return [checked("seeds", x, int, 0, 2**63 - 1) for x in _distinct("seeds", given)]


def _range(name: str, given: Any) -> tuple[str, list[Any]]:
    if not isinstance(given, Mapping) or len(given) != 1:
        raise UsageError(
            f"{name} must be like {{ log = [1e-4, 1e-2] }}, with one of {', '.join(_SCALES)}."
        )
    ((scale, values),) = _table(given, _SCALES, f"scale for {name}").items()
    if scale != "choice":
        least = 0.0 if scale == "log" else -math.inf
        ends = [checked(name, x, float, least, math.inf, True) for x in _distinct(name, values)]
        if len(ends) != 2 or ends[0] > ends[1]:
            raise UsageError(f"{name} needs two numbers, the lower first.")
    return scale, _distinct(name, values)


def _drawn(scale: str, values: list[Any], share: float, whole: bool) -> Any:
    if scale == "choice":
        return values[int(share * len(values))]
    low, high = values
    value = low * (high / low) ** share if scale == "log" else low + share * (high - low)
    return round(value) if whole else float(f"{value:.4g}")


def _shown(value: Any) -> str:
    return "+".join(map(_shown, value)) or "none" if isinstance(value, list) else str(value)


def _label(values: Mapping[str, Any]) -> str:
    plain = ("algo", "net", "actions")
    return ", ".join(_shown(x) if k in plain else f"{k} {_shown(x)}" for k, x in values.items())
