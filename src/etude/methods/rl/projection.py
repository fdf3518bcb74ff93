"""A narrow linear layer inside the policy: an expert's components, or ones learned from scratch."""

from collections.abc import Sequence

import numpy as np

from etude.core.decoding import action_stages
from etude.core.errors import UsageError, unknown
from etude.core.stages import Stage, linear_stage
from etude.core.synergies import Synergies
from etude.core.task import Task
from etude.methods.rl.settings import AgentSettings
from etude.numerics.arrays import Weights
from etude.numerics.layers import init_dense

_GAIN = 0.01  # as in the head, so that a novice starts from the mean action


class Projection:
    """Says which layer it follows, and makes the stages that go there.

    Components of the `action` come after a layer with an output for each actuator, and the head
    then maps them back, so noise is added to every actuator.
    """

    def __init__(self, settings: AgentSettings, components: Synergies | None, task: Task) -> None:
        self.components, self.actions, self.size = components, task.actions, settings.bottleneck
        layers = ["normalised", *["lstm"] * (settings.net == "lstm")]
        layers += [f"hidden{i + 1}" for i in range(len(settings.hidden))]
        signal = components.signal if components else layers[-1]
        self.after = settings.projection_after or (signal if signal in layers else layers[-1])
        if self.after not in layers:
            raise unknown("layer to put the projection after", self.after, layers)
        self.head: Weights = {}
        """What replaces the head's own weights."""
        self.frozen: dict[str, Sequence[str]] = {}
        if components is None:
            return
        if components.encoder is None:
            raise UsageError("A projection is linear, and NMF is not. Use --method pca or ica.")
        self.encoder = components.encoder
        if signal == "action":
            if self.after != layers[-1] or settings.actions not in (None, "torque"):
                raise UsageError(
                    "Components of the action go at the end of a network that drives the actuators "
                    "itself. Leave projection_after and actions unset, or use a hidden layer's."
                )
            encoder, decoder = action_stages(components, task)
            self.encoder, self.head = encoder.arrays["encoder"], decoder.arrays
        elif not signal.startswith(("normalised", "lstm", "hidden")):
            raise UsageError(
                f"These are components of {signal!r}, which no layer gives. Extract them with "
                "--signal action, normalised, lstm, hidden1 and so on."
            )
        if settings.projection_weights == "frozen":
            names = ("projection", *["sample"] * bool(self.head))
            self.frozen = dict.fromkeys(names, ("weight", "bias"))

    def stages(self, rng: np.random.Generator, inputs: int) -> list[Stage]:
        if self.components is None:
            return [linear_stage("projection", **init_dense(rng, inputs, self.size or 0, 1.0))]
        weight, bias = self.encoder[:-1], self.encoder[-1]
        if self.head:
            outputs = linear_stage("outputs", **init_dense(rng, inputs, len(weight), _GAIN))
            inwards = self.actions.half_range[:, None] * weight
            return [outputs, linear_stage("projection", inwards, 0 * bias)]
        if len(weight) != inputs:
            raise UsageError(
                f"The projection is of {len(weight)} values of {self.components.signal!r}, but "
                f"this policy's {self.after} has {inputs}. Give that layer the same width, or "
                "choose another with projection_after."
            )
        return [linear_stage("projection", weight, bias)]
