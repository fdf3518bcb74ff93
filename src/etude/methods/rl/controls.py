"""What a policy network's outputs command: the task's actuators, or synergies over them.

A command is an output once it is bounded to [-1, 1], times its gain.
"""

import numpy as np

from etude.core.errors import UsageError
from etude.core.stages import Stage, bounding_stage, decoding_stage, last_stage, run_stages
from etude.core.synergies import MUSCLE_SIGNALS, Synergies
from etude.core.task import Task, excitation_curve
from etude.numerics.arrays import Array

TAILS, HEADROOM = 0.02, 0.05
"""A synergy's range is the expert's, without this share of activations at each end, and then wider
by this share of itself at each. A novice learns sooner where little else is possible."""


class Controls:
    """One output for each actuator."""

    def __init__(self, task: Task, squash: bool) -> None:
        self.actions, self.squash = task.actions, squash
        self.size = len(task.actions.names)
        self.rest = np.zeros(self.size, np.float32)
        """The outputs that a novice starts from."""

    def gains(self, residual: float | None) -> Array:
        return np.ones(self.size, np.float32)

    def stages(self, residual: float | None) -> list[Stage]:
        """From a sample to the action."""
        return [last_stage(self.actions, self.squash)]

    def commands(self, action: Array, residual: float | None) -> Array:
        """Those that come nearest to these actions. A discrete action's is its index."""
        return (
            action - self.actions.low[0] if self.actions.discrete else self.actions.scaled(action)
        )


class SynergyControls(Controls):
    """One output for each synergy; then, if `full`, a residual one for each actuator.

    `residual` is the size of those at the time, as a share of half the action range.
    """

    def __init__(self, task: Task, squash: bool, synergies: Synergies, full: bool) -> None:
        super().__init__(task, squash)
        self.synergies, self.extra = synergies, self.size * full
        self.size = synergies.count + self.extra
        self.order = _match(synergies, task)
        weight, bias = synergies.weights[:, self.order], synergies.mean[self.order]
        self.curve = None if synergies.signal == "action" else excitation_curve(task)
        if self.curve is None:
            weight, bias = weight / self.actions.half_range, self.actions.scaled(bias)
        self.decoder = decoding_stage(weight, bias, self.curve)

        used = synergies.encode(synergies.spread)
        low, high = np.quantile(used, (TAILS, 1 - TAILS), 0)
        margin = HEADROOM * (high - low) + 1e-6
        self.low, self.high = low - margin, high + margin
        if synergies.encoder is None:
            self.low = np.zeros_like(low)
        usual = np.clip(self._scaled(used.mean(0)), -0.9, 0.9)
        self.rest = np.pad(np.arctanh(usual) if squash else usual, (0, self.extra)).astype("f")

    def _scaled(self, activations: Array) -> Array:
        return 2 * (activations - self.low) / (self.high - self.low) - 1

    def gains(self, residual: float | None) -> Array:
        return np.array([1.0] * self.synergies.count + [residual] * self.extra, np.float32)

    def stages(self, residual: float | None) -> list[Stage]:
        reach = np.full(self.extra, residual or 0.0)
        low, high = np.append(self.low, -reach), np.append(self.high, reach)
        bounded = bounding_stage("synergy", low, high, self.squash)
        return [bounded, self.decoder, last_stage(self.actions, False)]

    def commands(self, action: Array, residual: float | None) -> Array:
        wanted = self.actions.scaled(action)
        if self.curve is not None:
            action = np.interp(wanted, self.curve, np.linspace(0, 1, len(self.curve)))
        activations = self.synergies.encode(action[:, np.argsort(self.order)])
        activations = np.clip(activations, self.low, self.high)
        if not self.extra:
            return self._scaled(activations)
        given = run_stages(np, [self.decoder], activations, activations[:, :0])[0]["decoded"]
        reach = residual or 0.0
        return np.hstack([self._scaled(activations), np.clip(wanted - given, -reach, reach)])


def _match(synergies: Synergies, task: Task) -> Array:
    if task.actions.discrete:
        raise UsageError(f"The actions of {task.name} are discrete, so they have no synergies.")
    if synergies.signal not in ("action", *MUSCLE_SIGNALS):
        raise UsageError(
            f"These are synergies of {synergies.signal!r}, which cannot drive actuators. Extract "
            "them from action, excitation or activation; a hidden layer's go in --projection."
        )
    order = synergies.columns_for(
        task.actions.names, task.name, "Extract synergies from a policy of this body."
    )
    if (
        synergies.signal == "table"
        and not 0 <= synergies.sample.min() <= synergies.sample.max() <= 1
    ):
        raise UsageError(
            "These synergies come from a table with values outside 0 to 1, so they are not "
            "excitations. Scale each muscle to a peak of 1, or extract them with --signal action."
        )
    return order
