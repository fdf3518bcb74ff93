"""A narrow linear layer inside the policy: an expert's components, or ones learned from scratch."""

from collections.abc import Sequence

import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.spaces import Actions
from etude.core.stages import Stage, linear_stage
from etude.core.synergies import Synergies
from etude.methods.rl.settings import AgentSettings
from etude.numerics.arrays import Weights
from etude.numerics.layers import init_dense

_GAIN = 0.01  # as in the head, so that a novice starts from the mean action


class Projection:
    """Says which layer it follows, and makes the stages that go there.

    Components of the `action` come after a layer with an output for each actuator, and the head
    then maps them back, so noise is added to every actuator.
    """

    def __init__(self, settings: AgentSettings, components: Synergies | None, actions: Actions):
        self.components, self.actions, self.size = components, actions, settings.bottleneck
        layers = ["normalised", *["lstm"] * (settings.net == "lstm")]
        layers += [f"hidden{i + 1}" for i in range(len(settings.hidden))]
        self.of_action = bool(components and components.signal == "action")
        own = components.signal if components and components.signal in layers else layers[-1]
        self.after = settings.projection_after or own
        if self.after not in layers:
            raise unknown("layer to put the projection after", self.after, layers)
        if self.of_action and (self.after != layers[-1] or actions.discrete or settings.actions):
            raise UsageError(
                "Components of the action go at the end of a network that drives the actuators "
                "itself. Leave projection_after and actions unset, or use a hidden layer's."
            )
        if components and components.encoder is None:
            raise UsageError("A projection is linear, and NMF is not. Use --method pca or ica.")
        self.frozen: dict[str, Sequence[str]] = {}
        if components and settings.projection_weights == "frozen":
            names = ("projection", *["sample"] * self.of_action)
            self.frozen = dict.fromkeys(names, ("weight", "bias"))

    def stages(self, rng: np.random.Generator, inputs: int) -> list[Stage]:
        components = self.components
        if components is None:
            return [linear_stage("projection", **init_dense(rng, inputs, self.size or 0, 1.0))]
        encoder, offset = np.asarray(components.encoder)[:-1], np.asarray(components.encoder)[-1]
        if self.of_action:
            order, half = self._order(components), self.actions.half_range
            outputs = linear_stage("outputs", **init_dense(rng, inputs, len(order), _GAIN))
            inwards = half[:, None] * encoder[order]
            return [outputs, linear_stage("projection", inwards, np.zeros(components.count))]
        if len(encoder) != inputs:
            raise UsageError(
                f"The projection is of {len(encoder)} values of {components.signal!r}, but this "
                f"policy's {self.after} has {inputs}. Give that layer the same width, or choose "
                "another with projection_after."
            )
        return [linear_stage("projection", encoder, offset)]

    def head(self) -> Weights:
        """What replaces the head's own weights, if anything."""
        if not (self.components and self.of_action):
            return {}
        order = self._order(self.components)
        outwards = self.components.weights[:, order] / self.actions.half_range
        return linear_stage("", outwards, self.actions.scaled(self.components.mean[order])).arrays

    def _order(self, components: Synergies) -> Sequence[int]:
        remedy = "Extract them from a policy of this body."
        return components.columns_for(self.actions.names, "the task", remedy)
