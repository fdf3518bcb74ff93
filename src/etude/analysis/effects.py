"""What a change of action does for the task, learned by disturbing a policy as it plays.

Two small networks are fitted. One predicts how the observations and the reward change next, from
the state and the excitations. The other predicts later rewards from a state; the size of its slope
says how much each observation matters. Together they give, in each state, a matrix M such that a
change d of the excitations costs about d M d'.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from etude.core.errors import UsageError
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds, generator
from etude.core.task import Task
from etude.numerics import layers
from etude.numerics.arrays import Array

PROBE_STEPS = 16_000
DISTURBANCES = (0.03, 0.25, 0.25, 0.12)
"""Of successive episodes, as shares of half the action range."""
LAG = 2
"""Steps over which an action's effect is taken, since muscles answer slowly."""
FLEETING = 0.2
"""The weight of earlier effects. They decide only where nothing lasts that long."""
LOOKAHEAD = (0, 1, 2, 4, 8)
"""Steps from a state to the rewards that it is judged by."""


class Probe(NamedTuple):
    """(steps, copies, ...)"""

    observation: Array
    wanted: Array
    applied: Array
    reached: Array
    reward: Array
    ended: Array
    valid: Array
    disturbance: Array


def probe(task: Task, policy: Policy, seed: int) -> Probe:
    n, seen, rng = task.copies, len(task.observations.names), generator(seed, "probe")
    actions, memory, rows = task.actions, policy.reset(n), []
    observation, episode = task.reset(episode_seeds(seed, "probe", n)), np.arange(n)
    for _ in range(max(PROBE_STEPS // n, 4 * LOOKAHEAD[-1], min(task.horizon or 0, 250))):
        outputs, memory = policy.trace(observation, memory)
        wanted, sd = outputs["action"], np.take(DISTURBANCES, episode, mode="wrap")
        noise = sd[:, None] * actions.half_range * rng.standard_normal(wanted.shape)
        applied = np.clip(wanted + noise, actions.low, actions.high).astype("f")
        step = task.step(applied)
        outcome = (step.reached[:, :seen], step.reward, step.ended, step.valid, sd)
        rows.append((observation[:, :seen], wanted, applied, *outcome))
        observation, episode = step.observation, episode + step.ended
        memory[step.ended] = 0
    return Probe(*map(np.array, zip(*rows, strict=True)))


def descend(loss: Callable[..., Array], start: Any, rule: Any, batches: Array) -> Any:
    """One step of an Optax rule on loss(weights, rows) for each row of `batches`."""

    def update(state: Any, rows: Array) -> tuple[Any, None]:
        change, inner = rule.update(jax.grad(loss)(state[0], rows), state[1], state[0])
        return (optax.apply_updates(state[0], change), inner), None

    return jax.lax.scan(update, (start, rule.init(start)), batches)[0][0]


def _network(weights: Any, x: Array) -> Array:
    for layer in weights[:-1]:
        x = layers.dense(jnp, layer, x, "silu")
    return layers.linear(weights[-1], x)


@jax.jit
def _regress(weights: Any, x: Array, y: Array, batches: Array) -> Any:
    def loss(weights: Any, rows: Array) -> Array:
        return optax.huber_loss(_network(weights, x[rows]), y[rows]).mean()

    rule = optax.adamw(optax.linear_schedule(4e-3, 1e-4, len(batches)), weight_decay=0.05)
    return descend(loss, weights, rule, batches)


def _fitted(rng: np.random.Generator, x: Array, y: Array, width: int, gain: float) -> Any:
    shapes = ((x.shape[1], width, gain), (width, width, 1.0), (width, y.shape[1], 1.0))
    weights = [layers.init_dense(rng, *shape) for shape in shapes]
    return _regress(weights, x.astype("f"), y.astype("f"), rng.integers(len(x), size=(2500, 128)))


@partial(jax.jit, static_argnames="count")
def _slopes(weights: Any, x: Array, count: int) -> Array:
    """Of each output, with respect to the last `count` inputs: (rows, outputs, count)."""

    def one(row: Array) -> Array:
        return jax.jacfwd(lambda last: _network(weights, row.at[-count:].set(last)))(row[-count:])

    return jax.lax.map(one, x, batch_size=256)


class Effects:
    def __init__(self, task: Task, policy: Policy, seed: int) -> None:
        self.task, self.probe, rng = task, probe(task, policy, seed), generator(seed, "effects")
        states = self.probe.observation[self.probe.valid]
        self.centre, self.scale = (
            states.mean(0),
            states.std(0) + 1e-6 * (1 + np.abs(states).mean(0)),
        )
        start, applied, change = self._changes()
        each = self._importance(rng) / self.scale
        at_once = np.append(np.tile(each, LAG - 1), 1 / (len(LOOKAHEAD) * self.probe.reward.std()))
        # Scaled by what they matter, the changes also get that share of the network's care.
        effects = (change - change.mean(0)) * np.append(each, FLEETING * at_once)
        effects /= np.quantile(effects.std(0), 0.95) or 1.0
        self.motion = _fitted(rng, self._inputs(start, applied), effects, 128, 1.0)

    def _inputs(self, observation: Array, action: Array) -> Array:
        standard = (observation - self.centre) / self.scale
        return np.hstack([standard, 3 * self.task.excitation(action)], dtype="f")

    def _changes(self) -> tuple[Array, Array, Array]:
        """States; actions; and the changes after `LAG` steps, after fewer, and of the reward."""
        played, first = self.probe, slice(1 - LAG)
        later = _held(played.reached, played.ended, LAG - 1)
        sound = np.all(_held(played.valid, played.ended, LAG - 1), 0)
        start, usual = played.observation[first][sound], played.reward.mean()
        before = np.where(np.roll(played.ended, 1, 0), usual, np.roll(played.reward, 1, 0))
        changes = [x[sound] - start for x in later[::-1]] + [(played.reward - before)[first][sound]]
        return start, played.applied[first][sound], np.column_stack(changes)

    def _importance(self, rng: np.random.Generator) -> Array:
        """How much later rewards move with each standardised observation."""
        played = self.probe
        later = _held(played.reward, played.ended, LOOKAHEAD[-1])
        sound = played.valid[: len(later[0])]
        rewards = np.stack([later[k] for k in LOOKAHEAD], -1)[sound]
        if not rewards.std():
            raise UsageError(
                f"The reward of {self.task.name} never changed under this policy, so nothing shows "
                "which directions matter. Use --method pca."
            )
        states = (played.reached[: len(sound)][sound] - self.centre) / self.scale
        worth = _fitted(rng, states, (rewards - rewards.mean()) / rewards.std(), 64, 0.1)
        some = states[rng.integers(len(states), size=1024)].astype("f")
        return np.sqrt(np.square(_slopes(worth, some, states.shape[1])).mean((0, 1)))

    def roots(self, observation: Array, action: Array) -> Array:
        """R, (rows, actuators, actuators), such that M = R R' in each of these states."""
        slopes = _slopes(self.motion, self._inputs(observation, action), action.shape[1])
        costs = np.asarray(slopes.mT @ slopes, float)
        ridge = 1e-5 * np.trace(costs, axis1=1, axis2=2) + 1e-30
        return np.linalg.cholesky(costs + ridge[:, None, None] * np.eye(action.shape[1])).astype(
            "f"
        )


def _held(values: Array, ended: Array, most: int) -> list[Array]:
    """`values` 0 to `most` steps later. Past an episode's end, they stay as they were there."""
    n = len(values) - most
    later, over = [values[:n]], ended[:n]
    for k in range(1, most + 1):
        later.append(np.where(over.T, later[-1].T, values[k : k + n].T).T)
        over = over | ended[k : k + n]
    return later
