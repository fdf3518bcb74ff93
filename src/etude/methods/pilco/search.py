"""Lesson: a model of the trials so far, and the best policy that can be found on it."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from etude.methods.compute import together
from etude.methods.pilco import matching, particles, planning
from etude.methods.pilco.layout import Layout, Trial
from etude.methods.pilco.planning import Plans
from etude.methods.pilco.starts import Starts
from etude.methods.pilco.system import System
from etude.numerics import pathwise
from etude.numerics.arrays import Array, Weights
from etude.numerics.feedback import embed

_OPTIMISM = 0.3
"""Policies are also judged as if the model's mean were the truth, by this weight. That favours one
that may work, whose trial teaches the most, over one that is sure to do little."""
_STALE = 0.05
"""The handicap of a policy whose trial was just aborted. Repeating it would teach little."""
_JURY = 4
"""Batches of particles on which policies are compared; four times as many if starts vary widely."""
_LONGEST = 300
"""Decisions that are imagined to compare policies, unless there are safe ranges to watch."""
QUANTILES = (0.05, 0.5, 0.95)


class Entrant(NamedTuple):
    policy: Weights
    plan: Weights | None = None
    handicap: float = 0.0
    """For a plan that came out worse than the best. It decides when no policy seems to work."""


class Lesson:
    """Use it inside `jax.enable_x64`. Policies are the arrays of `feedback.act`."""

    def __init__(self, system: System, trials: Sequence[Trial]) -> None:
        self.system, self.settings = system, system.settings
        self.layout = layout = Layout(system.known, trials)
        steps = layout.joined(trials)
        self.data = data = steps.whole
        self.model = system.model(layout, data)
        self.objective = system.objective(layout, steps)
        self.starts = Starts(system, self.model, trials, data)
        self.embedding = layout.embedding(data.states)
        self.form = particles.Form(self.settings.form, system.choices)
        self.span = system.decisions if self.settings.safe else min(system.decisions, _LONGEST)
        early = len(trials[-1].actions) < system.horizon and not trials[-1].terminated
        self.was_aborted = self.settings.abort and early
        self.lookahead = max(2, min(system.decisions, self.settings.lookahead))

    def search(
        self, earlier: dict[str, Any], rng: np.random.Generator, threads: int
    ) -> dict[str, Any]:
        """The `policy` to try next. Beside it are the best `plan` and the `refined` policy, which
        the next search goes on from, as this one does from those that are `earlier`."""
        rngs, carried = rng.spawn(3), earlier.get("refined")
        jobs = [
            partial(self._refine, carried, rngs[0]),
            partial(self._plan, earlier.get("plan"), rngs[1]),
        ]
        if self.starts.is_wide and self.settings.updates and self.settings.method == "particles":
            jobs[1] = partial(self._generalise, rngs[1])
        refined, others = together(threads, *map(_in_float64, jobs))
        entrants = [*others, *refined]
        if "policy" in earlier and self.settings.method == "particles":
            timed = np.any(earlier["policy"].get("times"))
            plan, handicap = earlier.get("plan") if timed else None, _STALE * self.was_aborted
            entrants.append(Entrant(earlier["policy"], plan, handicap))
        jury = self._batches(self.starts.or_visited, _JURY * (1 + 3 * self.starts.is_wide), rngs[2])
        hopeful = [jury[0].on_the_mean(self.model)]
        merits = [
            self._cost(x.policy, jury) + _OPTIMISM * self._cost(x.policy, hopeful) + x.handicap
            for x in entrants
        ]
        ranked = [entrants[i] for i in np.argsort(merits, kind="stable")]
        plan = next((x.plan for x in ranked if x.plan), None)
        best = next((x.policy for x in ranked if not x.plan), None)
        found = {"policy": ranked[0].policy, "plan": plan, "refined": best}
        return {name: x for name, x in found.items() if x}

    def _batches(self, starts: Callable[..., Array], count: int, rng: Any) -> list[particles.Batch]:
        supply = particles.batches(self.model, starts, self.settings.particles, self.span, rng)
        return list(itertools.islice(supply, count))

    def _imagine(self, policy: Weights, batch: particles.Batch) -> tuple[Array, Array, Array]:
        policy = {name: x for name, x in policy.items() if name not in self.layout.sight}
        return particles.imagine(self.form, policy, self.model.dynamics, self.objective, batch)

    def _cost(self, policy: Weights, jury: Sequence[particles.Batch]) -> float:
        """Of a step. In a short trial, later ones weigh more: they show whether it will last."""
        found = jax.device_get([self._imagine(policy, batch)[1:] for batch in jury])
        weights = np.linspace(1 if self.starts.revisits else 0.2, 1, self.span) ** 2
        return float(np.mean([np.average(x.mean(1), None, weights) + y / 50 for x, y in found]))

    def _refine(self, policy: Weights | None, rng: np.random.Generator) -> list[Entrant]:
        return [Entrant(self._refined(policy, rng))] if self.settings.updates else []

    def _refined(self, policy: Weights | None, rng: np.random.Generator) -> Weights:
        settings = self.settings
        if policy is None or self._has_outgrown(policy):
            policy = self.novice(rng)
        if settings.method == "moments":
            start = self.starts.mean, self.starts.covariance
            predict = matching.Prediction.of(self.model, self.objective, *start)
            return matching.optimise(
                settings.form, policy, predict, self.lookahead, settings.updates
            )
        starts, problem = self.starts.or_visited, (self.model.dynamics, self.objective)
        supply = particles.batches(self.model, starts, settings.particles, self.lookahead, rng)
        return particles.refine(
            self.form, policy, *problem, supply, settings.updates, settings.step_size
        )

    def _generalise(self, rng: np.random.Generator) -> list[Entrant]:
        """One plan cannot serve all starts. But its controllers can be half of a policy that does,
        which then knows from the outset how to stay at the goal."""
        policy = self.novice(rng)
        for best in self._plan(None, rng)[:1]:
            for name in ("centres", "heights", "gains"):
                policy[name][::2] = best.policy[name][::2]
            policy["log_lengths"] -= np.log(2)
        return self._refine(policy, rng)

    def _has_outgrown(self, policy: Weights) -> bool:
        """Whether the data now spans far more than the policy was laid out for."""
        then, now = (np.abs(x["scaling"]).sum(0) for x in (policy, self.embedding))
        return bool((np.maximum(then / now, now / then) > 4).any())

    def novice(self, rng: np.random.Generator) -> Weights:
        count, width, form = self.settings.centres, self.layout.width, self.settings.form
        seen = embed(np, self.embedding, rng.choice(self.data.states, count))
        features = seen.shape[1]
        if form == "linear":
            own = {"gains": rng.normal(0, 0.1, (features, width)), "heights": np.zeros(width)}
            return self.embedding | own
        own = {
            "centres": seen + rng.normal(0, 0.5, seen.shape),
            "heights": rng.normal(0, 1.0 if form == "local" else 0.3, (count, width)),
            "log_lengths": np.full(features, np.log(max(1, features / 5)) / 2),
        }
        if form == "local":
            own |= {"gains": np.zeros((count, features, width)), "times": np.zeros(count)}
        return self.embedding | own

    def _plan(self, earlier: Weights | None, rng: np.random.Generator) -> list[Entrant]:
        settings, model = self.settings, self.model
        if not settings.plans or settings.form != "local":
            return []
        moving = 1.0 * self.starts.velocities
        mean = pathwise.means(model.groups, model.size)
        caution = np.float64(settings.caution)
        problem = planning.Problem(
            model.dynamics, mean, self.objective, self.embedding, moving, caution
        )
        shape = min(self.lookahead, max(2, settings.centres * 4 // 3 - 1)), settings.plans
        start, before = self.starts.mean, Plans(**earlier) if earlier else None
        plans, costs = planning.plan(problem, start, before, shape, settings.plan_iterations, rng)
        entrants, handicaps = [], np.fmin(costs - costs.min(), 100) / 1000
        for k, style in enumerate(planning.STYLES):
            styled = planning.restyled(problem, plans, style)
            for i in np.argsort(costs)[: 3 if k else None]:
                policy = planning.as_policy(styled, i, self.embedding, settings.centres)
                plan = {name: x[:, [i]] for name, x in styled._asdict().items()}
                entrants.append(Entrant(policy, plan, handicaps[i]))
        return entrants

    def forecast(
        self, policy: Weights, rng: np.random.Generator, start: Array | None = None
    ) -> dict[str, Array]:
        """What a trial of the policy would bring, from this observation or from any start.

        `observations` and `costs` have a row for each decision, and then one for each quantile.
        Angles are not wrapped.
        """
        there = None if start is None else self.layout.at_rest(start[None])
        starts = self.starts if there is None else lambda rng, count: np.repeat(there, count, 0)
        jury = self._batches(starts, -(-256 // self.settings.particles), rng)
        found = zip(*(self._imagine(policy, batch)[:2] for batch in jury), strict=True)
        states, costs = (np.concatenate(x, 1) for x in found)
        states = states + rng.standard_normal(states.shape) * self.model.dynamics.sensor
        unsafe = self.system.is_unsafe(self.layout.shown(np, states[1:])).any(0)
        return {
            "observations": _quantiles(self.layout.shown.unwrapped(np, states[:-1])),
            "costs": _quantiles(costs),
            "cost": np.append(np.quantile(costs.sum(0), QUANTILES), costs.sum(0).mean()),
            "risk": unsafe.mean(),
        }


def _quantiles(values: Array) -> Array:
    return np.quantile(values, QUANTILES, axis=1).swapaxes(0, 1)


def _in_float64(job: Callable[[], Any]) -> Callable[[], Any]:
    """JAX keeps its precision for each thread."""

    def scoped() -> Any:
        with jax.enable_x64():
            return job()

    return scoped
