"""The actor of a Stable-Baselines3 checkpoint, as stages."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from etude.core.spaces import Actions
from etude.core.stages import Stage, last_stage, linear_stage
from etude.numerics.arrays import Array, Weights

FAMILIES = {
    "stable_baselines3.common.policies": "on-policy",
    "sb3_contrib.common.recurrent.policies": "on-policy",
    "stable_baselines3.sac.policies": "soft",
    "sb3_contrib.tqc.policies": "soft",
    "stable_baselines3.td3.policies": "deterministic",
    "stable_baselines3.dqn.policies": "greedy",
    "sb3_contrib.qrdqn.policies": "greedy",
}
"""The kind of actor that each module's policies have. DDPG uses TD3's."""
_HIDDEN = ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "actor.latent_pi")
_WITH_HEAD = {
    "deterministic": ("actor.mu",),
    "greedy": ("q_net.q_net", "quantile_net.quantile_net"),
}


@dataclass
class Actor:
    """Takes each array that it uses out of `arrays`, so that any left over can be reported."""

    arrays: dict[str, Array]
    family: str
    activation: str
    data: dict[str, Any]
    """The checkpoint's attributes."""
    options: dict[str, Any]
    """Its `policy_kwargs`."""
    actions: Actions
    binary: bool
    """Whether the actions are MultiBinary."""

    def stages(self) -> list[Stage]:
        """From the network's input to the action."""
        recurrent, layers = self._recurrent(), self._layers(_WITH_HEAD.get(self.family, _HIDDEN))
        head = layers.pop() if self.family in _WITH_HEAD else None
        hidden = [
            Stage(f"hidden{i}", "dense", {"activation": self.activation}, weights)
            for i, weights in enumerate(layers, 1)
        ]
        if self.actions.discrete:
            ending = self._choices(head or self._linear("action_net"))
        elif head:
            ending = [linear_stage("sample", **head), last_stage(self.actions, True)]
        else:
            ending = self._gaussian()
        return [*recurrent, *hidden, *ending]

    def _recurrent(self) -> list[Stage]:
        stages: list[Stage] = []
        while f"lstm_actor.weight_ih_l{len(stages)}" in self.arrays:
            weight, recurrent, *biases = (
                self.arrays.pop(f"lstm_actor.{name}_l{len(stages)}")
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            arrays = {"weight": weight.T, "recurrent": recurrent.T, "bias": sum(biases)}
            stages.append(Stage(f"lstm{len(stages) + 1}" if stages else "lstm", "lstm", {}, arrays))
        return stages

    def _layers(self, chains: tuple[str, ...]) -> list[Weights]:
        layers = []
        for chain in chains:
            place = 0  # each linear layer is followed by its activation
            while f"{chain}.{place}.weight" in self.arrays:
                layers.append(self._linear(f"{chain}.{place}"))
                place += 2
        return layers

    def _linear(self, name: str) -> Weights:
        take = self.arrays.pop
        return {"weight": take(f"{name}.weight").T, "bias": take(f"{name}.bias")}

    def _choices(self, head: Weights) -> list[Stage]:
        counts = self.actions.choices
        settings: dict[str, Any] = {"exploration": "categorical"}
        if self.family == "greedy":  # QR-DQN has several quantiles of each value
            head = {k: x.reshape(*x.shape[:-1], -1, counts[0]).mean(-2) for k, x in head.items()}
            head["epsilon"] = np.float32(self.data["exploration_rate"])
            settings = {"exploration": "epsilon-greedy"}
        elif self.binary:  # a switch has one logit, of on against off
            head = {k: np.kron(x, np.array([0, 1], "f")) for k, x in head.items()}
        if len(counts) > 1:
            settings["choices"] = counts
        # The library sends the index of a choice, whatever the space's `start`.
        return [Stage("sample", "explore", settings, head), Stage("action", "shift", {"by": 0}, {})]

    def _gaussian(self) -> list[Stage]:
        soft, sde = self.family == "soft", self.data.get("use_sde")
        clipped = "actor.mu.0.weight" in self.arrays
        head = self._linear("actor.mu" + ".0" * clipped if soft else "action_net")
        if sde:
            kind, log_sd = "sde", self.arrays.pop("actor.log_std" if soft else "log_std")
            sd = np.exp(log_sd)
            if self.options.get("use_expln"):
                sd = np.where(log_sd > 0, np.log1p(np.abs(log_sd)) + 1, sd)
            head["log_sd"] = np.log(np.broadcast_to(sd, head["weight"].shape))
            if clipped:
                head["limit"] = np.float32(self.options.get("clip_mean", 2.0))
        elif soft:
            kind, spread = "state-gaussian", self._linear("actor.log_std")
            head |= {"sd_weight": spread["weight"], "log_sd": spread["bias"]}
        else:
            kind, head["log_sd"] = "gaussian", self.arrays.pop("log_std")
        # Without gSDE, which versions before 2.2 allowed, squash_output rescales with no tanh.
        rescaled = soft or self.options.get("squash_output")
        head = head if rescaled else _in_half_ranges(head, self.actions)
        sample = Stage("sample", "explore", {"exploration": kind}, head)
        return [sample, last_stage(self.actions, bool(soft or (rescaled and sde)))]


def _in_half_ranges(head: Weights, actions: Actions) -> Weights:
    """A head whose outputs are the actions themselves, as one that spans them with [-1, 1]."""
    middle, half = actions.middle, actions.half_range
    return {
        "weight": head["weight"] / half,
        "bias": (head["bias"] - middle) / half,
        "log_sd": head["log_sd"] - np.log(half),
    }
