"""A method and a way to choose the count; and the synergies that they find in a signal."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from etude.analysis.extraction import EXTRACTORS, Extractor, suits_nmf
from etude.analysis.signals import Series
from etude.analysis.survival import Trial
from etude.core.errors import UsageError, few
from etude.core.settings import Settings, setting
from etude.core.synergies import MUSCLE_SIGNALS, Synergies

_USUAL_RULES = {"task": "score", "nmf": "linear-fit", "pca": "variance", "ica": "variance"}
_USUAL_KEEP = 0.9
_CURVE_POINTS = 5


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    method: Literal["task", "pca", "nmf", "ica"] | None = setting(None, "")
    count: int | None = setting(None, "", 1)
    rule: Literal["variance", "linear-fit", "score"] | None = setting(None, "")
    keep: float | None = setting(None, "", 0, 1, strict=True)
    seed: int = setting(0, "", 0, 2**63 - 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.count and (self.rule or self.keep):
            raise UsageError("A count leaves nothing to choose. Give count, or rule and keep.")
        if self.keep and self.rule == "linear-fit":
            raise UsageError("The linear-fit rule has no share to keep. Leave keep unset.")

    def settled(self, series: Series, trial: Trial | None) -> "Recipe":
        """With a method, and a count or a rule. `trial` is None if the signal cannot be played."""
        playable = trial is not None and series.signal == "action"
        method = self.method or ("task" if playable else _by_sign(series))
        if method == "task" and not playable:
            raise UsageError(
                "The task method plays a policy, and works on the whole of its action. Give a "
                "policy with no other signal or columns, or choose the method pca, nmf or ica."
            )
        rule: Any = None if self.count else self.rule or _USUAL_RULES[method]
        if rule == "linear-fit" and self.keep:
            rule = "variance"
        if rule == "score" and trial is None:
            raise UsageError(
                "The score rule plays a policy through the synergies, so it needs a policy, and "
                "the whole of its action, its excitation or a layer. Choose another rule."
            )
        if method == "task" and rule not in (None, "score"):
            raise UsageError("The task method does not aim at variance. Give count, or rule score.")
        return replace(self, method=method, rule=rule)  # type: ignore[arg-type]

    def without_play(self) -> "Recipe":
        """The nearest recipe that needs only the signal."""
        method = "pca" if self.method == "task" else self.method
        return replace(self, method=method, rule=None if self.rule == "score" else self.rule)

    def at(self, count: int) -> "Recipe":
        return replace(self, count=count, rule=None, keep=None)

    def extract(
        self, series: Series, trial: Trial | None = None, curves: bool = False
    ) -> Synergies:
        """`curves` also measures other counts than the choice needs, for a figure."""
        recipe = self.settled(series, trial)
        extractor = recipe._extractor(series, trial)
        count = recipe._count(extractor, trial)
        synergies = extractor.fit(count)
        others = (
            _spaced(extractor.most if trial else max(extractor.usual_counts()), count)
            if curves
            else []
        )
        findings: dict[str, Any] = {"rule": recipe.rule, "notes": list(extractor.series.notes)}
        if extractor.constant:
            findings["notes"].append(f"Constant throughout: {few(extractor.constant)}.")
        if trial is not None:
            for other in others:
                trial.try_out(extractor.fit(other))
            findings["survival"] = trial.verdict(synergies)
        findings["r2_curve"] = sorted((extractor.curve(others) | {count: synergies.r2}).items())
        if synergies.activations is None:
            synergies = replace(synergies, activations=synergies.encode(series.values))
        return replace(synergies, findings=findings)

    def _extractor(self, series: Series, trial: Trial | None) -> Extractor:
        if self.method == "task" and trial:
            from etude.analysis.weighted import TaskWeighted
            from etude.methods.compute import configure_jax

            configure_jax()
            return TaskWeighted(series, self.seed, trial)
        return EXTRACTORS[str(self.method)](series, self.seed)

    def _count(self, extractor: Extractor, trial: Trial | None) -> int:
        if self.count:
            extractor.check(self.count)
            return self.count
        if self.rule == "score" and trial:
            return trial.fewest(extractor.fit, extractor.most, self.keep or _USUAL_KEEP)
        if self.rule == "linear-fit":
            return extractor.by_linear_fit()
        return extractor.by_variance(self.keep or _USUAL_KEEP)


def _by_sign(series: Series) -> str:
    return "nmf" if series.signal in MUSCLE_SIGNALS and suits_nmf(series) else "pca"


def _spaced(most: int, count: int) -> list[int]:
    return sorted(
        {count, *np.geomspace(max(1, most / 8), most, _CURVE_POINTS).round().astype(int).tolist()}
    )
