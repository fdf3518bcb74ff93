"""Model: Gaussian processes that predict the next state, with their scales taken from the data."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from etude.core.errors import UsageError
from etude.methods.pilco.layout import Layout, Transitions
from etude.numerics import pathwise
from etude.numerics.arrays import Array, Namespace, Weights
from etude.numerics.feedback import embed
from etude.numerics.gaussian_process import Posterior, choose_centres, fit_kernel, rescale_kernel

_PAIRED = 0.5
"""A column is another's velocity if it explains at least this share of that one's changes."""


class Dynamics(NamedTuple):
    """With y = [state, action], the next state is y @ carry + f(embed(y)) @ mixing."""

    embedding: Weights
    carry: Array
    mixing: Array
    disturbance: Array
    """The sd of the noise that is added to f, and lasts."""
    growth: Array
    """That is multiplied by 1 + embed(y)^2 @ growth."""
    sensor: Array
    """The sd of the noise through which each column of the state is seen."""
    low: Array
    high: Array
    """States are kept within these, as a poor model can run away."""

    def advance(self, xp: Namespace, f: Any, state: Array, action: Array, noise: Array) -> Array:
        """`f` is a basis and its draws."""
        y = xp.concatenate([state, action], 1)
        z = embed(xp, self.embedding, y)
        change = pathwise.evaluate(xp, f[0], f[1], z) + noise * self.disturbance * (
            1 + z**2 @ self.growth
        )
        return xp.clip(y @ self.carry + change @ self.mixing, self.low, self.high)


class Model:
    """There is a kernel for each column that changes, except a position whose velocity is known.

    That moves by a mix of its velocity before and after the step. What this leaves is learned with
    the velocity's own lengths and centres, which costs almost nothing in a rollout. The kernel sees
    such a position as it will be halfway through the step, where the forces act on average.
    """

    def __init__(
        self,
        layout: Layout,
        data: Transitions,
        size: int,
        pairing: bool,
        sloped: bool,
    ) -> None:
        """`size` is the most centres."""
        self.layout, self.size, n = layout, size, layout.modelled
        change = (data.reached - data.states)[:, :n]
        rounding = layout.precision * np.abs(data.states[:, :n]).max(0, initial=0)
        moving = np.abs(change).max(0, initial=0) > rounding
        if not moving.any():
            raise UsageError(
                "No observation changed from one step to the next, so there is nothing to model. "
                "Check that the actions reach the system, and that a trial lasts several steps."
            )
        self.pairs = _pairs(data, np.flatnonzero(moving)) if pairing else {}
        positions = [position for position, _ in self.pairs.values()]
        self.drivers = drivers = np.setdiff1d(np.flatnonzero(moving), positions)
        """The columns that have a kernel."""
        carry, halfway, self._mixing = self._structure(drivers)
        self._carry, self._unmixing = carry, np.linalg.pinv(self._mixing)
        embedding = layout.embedding(data.inputs, self._felt())
        turns = embedding["turns"].T  # the angles between links bear on the forces between them
        between = [a - b for a, b in itertools.combinations(turns, 2)] * sloped * (len(turns) < 4)
        embedding["turns"] = np.reshape([*turns, *between], (-1, turns.shape[1])).T
        self._embedding = embedding | {k: halfway @ embedding[k] for k in ("scaling", "turns")}
        z, targets = self._regression(data)
        self.sizes = np.sqrt(np.mean(targets**2, 0)) + 1e-12 * np.abs(targets).max()
        own = np.split((targets / self.sizes).T, len(drivers))
        self.groups = [fit_group(z, y, size, sloped) for y in own]
        self.members = [member for group in self.groups for member in group]
        self.dynamics = self._dynamics(data)

    def _structure(self, drivers: Array) -> tuple[Array, Array, Array]:
        layout, members = self.layout, 1 + bool(self.pairs)
        n, size, width = layout.modelled, layout.size, layout.width
        carry, halfway = np.zeros((size + width, size)), np.eye(size + width)
        carry[:n, :n] = np.eye(n)
        carry[self._actions()[: size - n], np.arange(n, size)] = 1
        mixing = np.zeros((len(drivers), members, size))
        for k, velocity in enumerate(drivers):
            mixing[k, 0, velocity] = 1
            if velocity in self.pairs:
                position, (before, after) = self.pairs[velocity]
                carry[velocity, position] = before + after
                halfway[velocity, position] = (before + after) / 2
                mixing[k, :, position] = after, 1
        return carry, halfway, mixing.reshape(-1, size)

    def _actions(self) -> Array:
        """Where in [state, action] the actions are, from the newest to the oldest."""
        layout = self.layout
        return np.roll(np.arange(layout.modelled, layout.size + layout.width), layout.width)

    def _felt(self) -> Array:
        """The columns that can bear on the next state: not actions still on their way."""
        waiting = int(self.layout.known.delay + 1e-6) * self.layout.width
        return np.concatenate([np.arange(self.layout.modelled), self._actions()[waiting:]])

    def _regression(self, data: Transitions) -> tuple[Array, Array]:
        z = embed(np, self._embedding, data.inputs)
        return z, (data.reached - data.inputs @ self._carry) @ self._unmixing

    def _dynamics(self, data: Transitions) -> Dynamics:
        """A sensor's error enters two changes in a row, with opposite signs; a disturbance, one."""
        noise = np.array([member.kernel.noise for member in self.members])
        errors = np.transpose([np.divide(*x.left_out) for x in self.members]).clip(-3, 3)
        follows = np.isclose(data.states[1:], data.reached[:-1]).any(1)
        echo = (errors[1:] * errors[:-1])[follows].sum(0) / (np.square(errors).sum(0) + 1e-12)
        share = np.clip(-2 * echo, 0, 0.95)
        sensor = np.zeros(self.layout.size)
        for k in np.flatnonzero(self._mixing.any(1)).tolist():
            sensor[self._column(k)] = self.sizes[k] * noise[k] * np.sqrt(share[k] / 2)
        states = np.vstack([data.states, data.reached])
        room = 2 * np.ptp(states, axis=0) + 1e-9
        room[self.layout.angles], room[self.layout.modelled :] = np.inf, 2
        room[[position for position, _ in self.pairs.values()]] *= 10
        return Dynamics(
            self._embedding,
            self._carry,
            self.sizes[:, None] * self._mixing,
            noise * np.sqrt(1 - share),
            np.transpose([member.kernel.growth**2 for member in self.members]),
            sensor,
            states.min(0) - room,
            states.max(0) + room,
        )

    def _column(self, member: int) -> int:
        """That of the state which a member is about."""
        driver = int(self.drivers[member // len(self.groups[0])])
        return self.pairs[driver][0] if member % len(self.groups[0]) else driver

    def errors(self, data: Transitions | None = None) -> tuple[Array, Array]:
        """For each of the drivers: as a share of its usual change, and in the sds that the model
        expects. They are of other transitions; or else of each of its own, were that left out."""
        heads = [group[0] for group in self.groups]
        if data is None:
            errors, sds = np.transpose([x.left_out for x in heads], (1, 2, 0))
            return errors, errors / sds
        z, targets = self._regression(data)
        means, variances = np.transpose([x.predict(z) for x in heads], (1, 2, 0))
        errors = (targets / self.sizes)[:, :: len(self.groups[0])] - means
        noise = np.transpose([x.kernel.scatter(z) for x in heads])
        return errors, errors / np.sqrt(variances + noise**2)

    def make_room(self, states: Array) -> None:
        """Let rollouts go well past these states, which may have NaN for any column."""
        low, high = self.dynamics.low, self.dynamics.high
        margin = (high - low) / 4
        low, high = np.fmin(low, states - margin).min(0), np.fmax(high, states + margin).max(0)
        self.dynamics = self.dynamics._replace(low=low, high=high)


def fit_group(z: Array, targets: Array, size: int, sloped: bool) -> list[Posterior]:
    """Posteriors that share the lengths and the centres of the first."""
    kernel = fit_kernel(z, targets[0], sloped)
    centres = choose_centres(kernel, z, size)
    kernels = [kernel, *(rescale_kernel(kernel, z, y) for y in targets[1:])]
    return [Posterior(own, centres, z, y) for own, y in zip(kernels, targets, strict=True)]


def _pairs(data: Transitions, moving: Array) -> dict[int, tuple[int, Array]]:
    """For each velocity: its position, and how far that moves for its value before and after."""
    fits = []
    for position in moving:
        change = data.reached[:, position] - data.states[:, position]
        for velocity in moving[moving != position]:
            speeds = np.column_stack([data.states[:, velocity], data.reached[:, velocity]])
            mix = np.linalg.lstsq(speeds, change)[0]
            if abs(mix.sum()) > 0.5 * np.abs(mix).sum():  # not the column's change, but its value
                fits.append(
                    (
                        np.sum((change - speeds @ mix) ** 2) / np.sum(change**2),
                        position,
                        velocity,
                        mix,
                    )
                )
    pairs: dict[int, tuple[int, Array]] = {}
    taken: set[int] = set()
    for left, position, velocity, mix in sorted(fits, key=lambda x: x[0]):
        if left < 1 - _PAIRED and not taken & {position, velocity}:
            pairs[int(velocity)] = int(position), mix
            taken |= {position, velocity}
    return pairs
