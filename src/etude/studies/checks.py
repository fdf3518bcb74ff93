"""Trying a study's settings on their tasks, before any run starts."""

import json
import time
from contextlib import ExitStack
from typing import Any

from etude.api.learners import new_sitting, planned
from etude.api.materials import digest_of, gather
from etude.core.errors import UsageError
from etude.core.materials import files_named
from etude.methods.rl.settings import ALGORITHMS
from etude.numerics.servo import GAINS
from etude.studies.design import Design, Trial


class Checker:
    """Use it in the study file's folder."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._files: dict[str, tuple[Any, str]] = {}
        self._rehearsed: set[str] = set()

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
            if plan.algo != "ppo" and any(x.kind == "gradients" for x, _ in self.design.analyses):
                raise UsageError(f"[analyze.gradients] needs algo ppo, not {plan.algo}.")
            if plan.algo not in ALGORITHMS and self.design.analyses:
                raise UsageError(f"[analyze] needs algo ppo or sac, not {plan.algo}.")
        except UsageError as error:
            raise trial.blamed(error) from error
        return settings, digest

    def _file(self, name: str, source: Any) -> tuple[Any, str]:
        if (key := f"{name} {source}") not in self._files:
            material = getattr(gather({name: source}).materials, name)
            self._files[key] = material, digest_of(material)
        return self._files[key]

    def rehearse(self, trial: Trial, settings: dict[str, Any]) -> None:
        """Build the task and the learner, unless that was done with only other real numbers."""
        coarse = {k: bool(x) if isinstance(x, float) else x for k, x in trial.settings.items()}
        if (
            key := json.dumps([trial.task, coarse], sort_keys=True, default=str)
        ) in self._rehearsed:
            return
        self._rehearsed.add(key)
        untuned = GAINS.get(str(settings.get("actions")).lower(), ())
        settings = dict.fromkeys(untuned, 1.0) | settings
        try:
            with ExitStack() as stack:
                if not new_sitting(stack, trial.task, settings, time.monotonic()).judge.metrics:
                    raise UsageError("a study compares evaluations, and this run would have none.")
        except UsageError as error:
            raise trial.blamed(error) from error
