"""From defaults, a task's recommendations, a config file and keywords to one set of settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from etude.core.errors import UsageError, prefixed, unknown
from etude.core.files import migrate, read_toml
from etude.core.materials import files_named
from etude.core.policy import Policy
from etude.core.settings import LearnerSettings, spelled
from etude.methods.catalogue import BUDGET, DEFAULTS, METHODS
from etude.methods.rl.settings import ALGORITHMS, DISTILLING, DISTILLING_PILCO, DISTILLING_STEPS

EVERY_SETTING = [name for kind in METHODS.values() for name in kind.names()]
_VARIANTS = ("lstm", "mlp", "published")
"""Tables of defaults that go with a `net` or a `method`."""
_FOR_ALL = ("eval_episodes", "test_episodes")
"""Of what a task recommends outside any table, the rest is for PPO and SAC alone."""


class Plan(NamedTuple):
    """All that decides a run."""

    task: str
    algo: str
    settings: Any
    """Of the class that `METHODS` has for the algo."""

    def config(self, discrete: bool) -> dict[str, Any]:
        """As written to config.toml."""
        idle = self.settings.idle(discrete)
        values = {name: x for name, x in self.settings.to_dict().items() if name not in idle}
        return {"task": self.task, "algo": self.algo, **values}

    def refuse_idle(self, given: Mapping[str, Any], discrete: bool) -> None:
        """A setting that was asked for is never ignored."""
        for name, reason in self.settings.idle(discrete).items():
            if name in given:
                raise UsageError(f"The setting {name!r} would have no effect: {reason}. Remove it.")


def read_config(path: Path) -> dict[str, Any]:
    """Settings from a user's file. A run's config.toml serves too; the task given replaces its."""
    table = read_toml(path)
    with prefixed(f"{path}:"):
        config = spelled(table)
    for name in config.keys() & {"algo", "net", "preset"}:  # these choose the other defaults
        config[name] = config[name].lower() if isinstance(config[name], str) else config[name]
    if "format" in config:
        migrate(path, "config", config.pop("format"), config)
    config.pop("task", None)
    for name in files_named(config):  # a file's paths start from its own folder
        config[name] = _beside(path, config[name])
    return config


def _beside(path: Path, named: Any) -> Any:
    if isinstance(named, list):
        return [_beside(path, x) for x in named]
    found = isinstance(named, str) and (path.parent / named).exists()
    return path.parent / named if found else named


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with those of `changes` that have a value. A new budget replaces the whole old one."""
    changes = {name: value for name, value in changes.items() if value is not None}
    dropped = BUDGET if any(name in changes for name in BUDGET) else ()
    return {name: value for name, value in base.items() if name not in dropped} | changes


def new_plan(
    task: str,
    recommended: Mapping[str, Any],
    given: Mapping[str, Any],
    expert: Policy | None = None,
) -> Plan:
    teaching, usual_algo = [DISTILLING] * ("expert" in given), recommended.get("algo", "ppo")
    if expert and any(stage.kind == "pilco" for stage in expert.stages):
        teaching, usual_algo = (
            [*teaching, DISTILLING_PILCO],
            "ppo" if expert.actions.discrete else "sac",
        )
    elif "expert" in given and usual_algo not in ALGORITHMS:
        usual_algo = "ppo"
    recurrent = str(given.get("net")).lower() == "lstm"  # which names a learner: recurrent PPO
    algo = given.get("algo", "ppo" if recurrent else usual_algo)
    names = _settings_class(algo).names()
    values: dict[str, Any] = {}
    for layer in (DEFAULTS, recommended, *teaching):
        general = layer if algo in ALGORITHMS else {k: layer[k] for k in _FOR_ALL if k in layer}
        variants = (layer.get(str(given.get(x)).lower(), {}) for x in ("net", "method"))
        for table in (general, layer.get(algo, {}), *variants):
            if strays := table.keys() - {"algo", *_VARIANTS, *METHODS, *EVERY_SETTING}:
                raise unknown(f"setting recommended by {task}", min(strays), EVERY_SETTING)
            values |= {name: value for name, value in table.items() if name in names}
    if "expert" in given and "steps" in values:
        values["steps"] = min(values["steps"], DISTILLING_STEPS)
    if "preset" not in given and ("expert" in given or given.get("parameters")):
        values.pop("curriculum", None)  # it leads a beginner up to the task as it usually is
    asked, usual = given.get("parameters"), values.get("training_parameters")
    if usual and isinstance(asked, Mapping):  # these hold in training too
        values["training_parameters"] = {name: usual[name] for name in usual if name not in asked}
    return stored_plan(overlay(values, given) | {"task": task, "algo": algo})


def stored_plan(config: Mapping[str, Any]) -> Plan:
    values = dict(config)
    task, algo = str(values.pop("task")), values.pop("algo", None)
    kind = _settings_class(algo)
    for name in values:
        if name not in kind.names():
            if owners := [other for other, x in METHODS.items() if name in x.names()]:
                raise UsageError(
                    f"{name!r} is a setting of {owners[0]}, and this run uses {algo}. Remove it, "
                    f'or choose algo "{owners[0]}".'
                )
            flat = "Settings go at the top level, not in tables." * isinstance(values[name], dict)
            raise unknown("setting", name, ["algo", *kind.names()], flat)
    return Plan(task, algo, kind(**values))


def _settings_class(algo: Any) -> type[LearnerSettings]:
    if not isinstance(algo, str) or algo not in METHODS:
        raise unknown("algo", algo, METHODS)
    return METHODS[algo]
