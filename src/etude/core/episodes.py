"""Playing a policy through a fixed list of seeded episodes, to score or to record it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from etude.core.breakdown import breakdown
from etude.core.errors import TrainingError
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.seeds import generator
from etude.core.spaces import Actions
from etude.core.task import Signal, Step, Task
from etude.numerics.arrays import Array
from etude.numerics.intervals import FRACTION, SUCCESS, UNBOUNDED, Scale, mean_interval

ENDLESS_HORIZON = 10_000
"""Where episodes are cut on a task that declares no time limit."""
_MOST_SEEN = 200


class Outcomes(NamedTuple):
    """One entry for each episode."""

    returns: Array
    lengths: Array
    diverged: Array
    scores: Array | None
    terminated: Array
    last_rewards: Array
    drawn: dict[str, Array]
    seen: dict[str, Array]
    """The task's `conditions`, and its first observations."""
    binary_score: bool = False
    """Whether a score is a success or a failure, and never anything between."""

    def _measures(self) -> dict[str, tuple[Array, Scale]]:
        measures = {"return": (self.returns, UNBOUNDED)}
        if self.scores is not None:
            measures["score"] = self.scores, SUCCESS if self.binary_score else FRACTION
        return measures

    def details(self) -> dict[str, Any]:
        """The summary, and a breakdown of the score or else the return, if anything varied."""
        *_, (outcomes, scale) = self._measures().values()
        found = breakdown(self.drawn, self.seen, outcomes, self.terminated, scale)
        return self.summary() | ({"breakdown": found} if found else {})

    def summary(self) -> dict[str, Any]:
        """Means with 95% intervals, ready for JSON."""
        summary: dict[str, Any] = {}
        for name, (values, scale) in self._measures().items():
            interval = [*mean_interval(values, scale)] if len(values) > 1 else None
            summary |= {name: float(values.mean()), f"{name}_interval": interval}
        return summary | {
            "length": float(self.lengths.mean()),
            "episodes": len(self.returns),
            "diverged": int(self.diverged.sum()),
        }


def play(
    task: Task,
    policy: Policy,
    seeds: Sequence[int],
    rng: np.random.Generator | None = None,
    noise: float = 0.0,
    watch: Callable[[dict[str, Signal], Array], None] | None = None,
    look: Callable[[Array], dict[str, Signal]] | None = None,
    most_steps: int | None = None,
) -> Outcomes:
    """Play each seed's first episode to its end, so that short episodes are not favoured.

    `noise` is the sd of a disturbance to each action, as a share of half its range; or the
    chance that a discrete action is replaced by a random one.
    `watch` is given each step's signals, and each copy's episode number (-1 if it is idle).
    `look(action)` adds signals that must be taken before the action is applied.
    """
    policy.require_fit(task)
    disturb = _disturbance(task.actions, noise, generator(seeds[0], "disturbance"))
    n, waves, drawn, seen = task.copies, [], [], []
    for first in range(0, len(seeds), n):
        episode = np.arange(first, first + n)
        running = episode < len(seeds)
        observation = task.reset([seeds[i % len(seeds)] for i in range(first, first + n)])
        drawn.append({name: np.array(x, float) for name, x in task.conditions().items()})
        seen.append(observation[:, : min(len(task.observations.names), _MOST_SEEN)].copy())
        memory = policy.reset(n)
        returns, scores, last, lengths, diverged, terminated = (np.zeros(n, x) for x in "dddi??")
        for t in range(most_steps or task.horizon or ENDLESS_HORIZON):
            outputs, memory = policy.trace(observation, memory, rng)
            if not np.isfinite(outputs["action"]).all():
                raise TrainingError(f"The policy's action is not finite at step {t} of an episode.")
            body = look(outputs["action"]) if look else {}
            step = task.carry_out(policy.stages, outputs, disturb(outputs["action"]))
            counted, ending = running & step.valid, running & step.ended
            if watch:
                told = _signals(task, observation, outputs, step) | body
                watch(told, np.where(counted, episode, -1))
            returns += counted * step.reward
            lengths += counted
            scores += ending * step.score
            last += ending * step.reward
            diverged |= running & step.diverged
            terminated |= running & step.terminated
            observation, running = step.observation, running & ~step.ended
            if not running.any():
                break
        waves.append((returns, lengths, diverged, scores, terminated, last))
    returns, lengths, diverged, scores, terminated, last = (
        np.concatenate(x)[: len(seeds)] for x in zip(*waves, strict=True)
    )
    always = (name for name in drawn[0] if all(name in x for x in drawn))
    conditions = {name: np.concatenate([x[name] for x in drawn])[: len(seeds)] for name in always}
    starts = dict(zip(task.observations.names, np.vstack(seen)[: len(seeds)].T, strict=False))
    scored = scores if task.scored else None
    binary = task.binary_score or step.score.dtype == bool
    return Outcomes(
        returns, lengths, diverged, scored, terminated, last, conditions, starts, binary
    )


def _disturbance(
    actions: Actions, noise: float, rng: np.random.Generator
) -> Callable[[Array], Array]:
    if not noise:
        return lambda action: action
    low, high = np.array([actions.low, actions.high], np.float32)
    if actions.discrete:
        return lambda action: np.where(
            rng.random(action.shape) < noise,
            np.floor(rng.uniform(low, high + 1, action.shape)),
            action,
        )
    sd = noise * (high - low) / 2
    return lambda action: np.clip(action + sd * rng.standard_normal(action.shape, "f"), low, high)


def distinct(task: Task, episodes: int, by_chance: bool) -> int:
    """How many of these episodes are worth playing: repeats of one would feign certainty."""
    return episodes if task.varies or by_chance else 1


def _signals(
    task: Task, observation: Array, outputs: dict[str, Array], step: Step
) -> dict[str, Signal]:
    seen = task.observations.names
    signals = {"observation": Signal(seen, observation[:, : len(seen)])}
    for name, values in outputs.items():
        is_action = name in ("action", "target", "decoded" if "decoded" in outputs else "sample")
        columns = task.actions.names if is_action else [str(i) for i in range(values.shape[1])]
        signals[name] = Signal(columns, values)
    return signals | {
        "reward": Signal(["reward"], step.reward[:, None]),
        "terminated": Signal(["terminated"], step.terminated[:, None]),
        "next_observation": Signal(seen, step.reached[:, : len(seen)]),
    }


def record(
    task: Task,
    policy: Policy,
    seeds: Sequence[int],
    rng: np.random.Generator | None = None,
    noise: float = 0.0,
    most_steps: int | None = None,
) -> Recording:
    """Play, and keep every signal of the policy and the body."""
    rows: dict[str, list[Array]] = defaultdict(list)
    names: dict[str, tuple[str, ...]] = {}
    episodes = []

    def keep(signals: dict[str, Signal], episode: Array) -> None:
        active = episode >= 0
        episodes.append(episode[active])
        for name, signal in signals.items():
            if name not in names:
                names[name] = tuple(signal.names)
            rows[name].append(signal.values[active])

    lengths = play(task, policy, seeds, rng, noise, keep, task.signals, most_steps).lengths
    order = np.argsort(np.concatenate(episodes), kind="stable")
    signals = {name: np.concatenate(rows.pop(name))[order] for name in names}
    return Recording(signals, names, tuple(lengths.tolist()), task.name, task.dt)
