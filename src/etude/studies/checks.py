"""Trying a study's settings on their tasks, before any run starts."""

import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from etude.api.inputs import content_digest
from etude.api.learners import new_sitting, planned
from etude.api.materials import digest_of, gather
from etude.api.playing import EXPERTS
from etude.bodies.catalogue import batched_class
from etude.core.errors import UsageError
from etude.core.files import has_suffix
from etude.core.materials import files_named
from etude.methods.rl.settings import ALGORITHMS
from etude.numerics.servo import GAINS
from etude.studies import labour
from etude.studies.design import Design, Trial
from etude.studies.processes import at_home

_PILCO_EPISODES = {"eval_episodes": 10, "test_episodes": 20}
"""A study's tasks are simulated, so PILCO may play the extra episodes that hardware is spared."""


def load(
    home: Path, design: Design, trials: Sequence[Trial], declared: str
) -> list[tuple[dict[str, Any], str]]:
    """Return each trial's settings with files loaded, and a digest of those and `declared`."""
    with at_home(home):
        loader, own = _Loader(design), {task: _files_digest(task) for task in design.tasks}
        loaded = zip(trials, map(loader.loaded, trials), strict=True)
        return [(settings, code + declared + own[x.task]) for x, (settings, code) in loaded]


def _files_digest(task: str) -> str:
    """Of a task file and its model, so that a change to either starts new runs."""
    design = getattr(batched_class(task), "design", None) if has_suffix(task, ".toml") else None
    return labour.digest(design.files) if design else ""


class _Loader:
    def __init__(self, design: Design) -> None:
        self.design = design
        self._files: dict[str, tuple[Any, str]] = {}

    def loaded(self, trial: Trial) -> tuple[dict[str, Any], str]:
        """The trial's settings with each file's contents in its place, and a digest of those."""
        settings, digest = trial.settings, ""
        try:
            for name in files_named(settings):
                settings[name], code = self._file(name, settings[name])
                digest += code
            given = gather(settings).given
            plan = planned(trial.task, given)
            plan.refuse_idle(given, discrete=False)
            if plan.algo == "pilco" and plan.settings.eval_episodes is None:
                settings = _PILCO_EPISODES | settings
            if plan.algo != "ppo" and any(x.kind == "gradients" for x, _ in self.design.analyses):
                raise UsageError(f"[analyze.gradients] needs algo ppo, not {plan.algo}.")
            if plan.algo not in ALGORITHMS and self.design.analyses:
                raise UsageError(f"[analyze] needs algo ppo or sac, not {plan.algo}.")
        except UsageError as error:
            raise trial.blamed(error) from error
        return settings, digest

    def _file(self, name: str, source: Any) -> tuple[Any, str]:
        if (key := f"{name} {source}") not in self._files:
            gathered = gather({name: source})
            material = getattr(gathered.materials, name)
            if name == "demonstrations":
                code = digest_of(material)
            else:  # a copy's bytes would change with the format, and the runs' folders with them
                code = str(content_digest((gathered.files or [EXPERTS[source]])[0]))
            self._files[key] = material, code
        return self._files[key]


def rehearse(home: Path, trials: Sequence[tuple[Trial, dict[str, Any]]]) -> None:
    """Build each trial's task and learner, unless that was done with only other real numbers."""
    distinct: dict[str, tuple[Trial, dict[str, Any]]] = {}
    for trial, settings in trials:
        coarse = {k: bool(x) if isinstance(x, float) else x for k, x in trial.settings.items()}
        key = json.dumps([trial.task, coarse], sort_keys=True, default=str)
        distinct.setdefault(key, (trial, settings))
    for trial, settings in distinct.values():
        untuned = GAINS.get(str(settings.get("actions")).lower(), ())
        settings = dict.fromkeys(untuned, 1.0) | settings
        try:
            with at_home(home), ExitStack() as stack:
                if not new_sitting(stack, trial.task, settings, time.monotonic()).judge.metrics:
                    raise UsageError("a study compares evaluations, and this run would have none.")
        except UsageError as error:
            raise trial.blamed(error) from error
